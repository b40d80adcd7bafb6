"""Writes LLVM IR in which a vector's lanes are threads."""
