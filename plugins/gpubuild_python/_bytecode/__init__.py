"""Reads CPython's bytecode into one form for every version."""
