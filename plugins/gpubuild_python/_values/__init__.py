"""The values that a kernel's expressions have during translation, and their conversions."""
