"""Writes NVVM IR."""
