"""Triton kernels, and CUDA C++ that needs NVRTC, for benchmarks/precompiled.py and the tests."""
