"""Prepares a kernel for SIMD execution."""
