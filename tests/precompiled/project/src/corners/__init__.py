"""Kernels that each take a less usual way through the Triton and NVRTC plugins."""
