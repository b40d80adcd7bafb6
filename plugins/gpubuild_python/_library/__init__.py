"""Python's operators, built-in functions and libraries, as IR."""
