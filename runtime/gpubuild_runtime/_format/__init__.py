"""The stored formats, which the compilers write and the runtime reads."""
