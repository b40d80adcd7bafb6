"""What CUDA C++ needs at run time: the runtime API of whole programs, and textures."""
