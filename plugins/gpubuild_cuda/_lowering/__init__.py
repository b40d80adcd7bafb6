"""Lowers LLVM IR to the kernel IR."""
