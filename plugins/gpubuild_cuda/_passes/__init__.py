"""Passes over a translated kernel, which give it the meaning that CUDA has and the IR lacks."""
