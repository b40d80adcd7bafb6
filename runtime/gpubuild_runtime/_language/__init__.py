"""The names that Python kernels are written with."""
