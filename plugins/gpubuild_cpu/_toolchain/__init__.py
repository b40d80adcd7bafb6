"""From LLVM IR to a shared library."""
