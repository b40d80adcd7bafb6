"""The driver for OpenCL devices."""

from ._processor import OpenclDriver

__all__ = ["OpenclDriver"]
