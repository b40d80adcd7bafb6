"""The driver for NVIDIA GPUs."""

from ._processor import CudaDriver

__all__ = ["CudaDriver"]
