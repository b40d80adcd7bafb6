"""The driver for Vulkan, OpenGL, Direct3D 12 and Metal."""

from ._processor import WgpuDriver

__all__ = ["WgpuDriver"]
