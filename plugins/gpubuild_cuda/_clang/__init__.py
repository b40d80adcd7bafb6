"""Has clang turn a `.cu` file into LLVM IR."""
