"""Reads LLVM IR and its debug information."""
