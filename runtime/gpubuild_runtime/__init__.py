"""What launches kernels, and the names that kernels are written with. It holds no compiler."""

from ._errors import ArgumentError, ArtifactError, CompileError, Error, KernelError, LaunchError

__all__ = ["ArgumentError", "ArtifactError", "CompileError", "Error", "KernelError", "LaunchError"]
