"""The benchmark kernels, in CUDA C++, Python and C#, with their inputs and checks."""
