"""Lowers the IR's pure operations to LLVM, for the backends that are built on it.

It is a library and no plugin. What it writes suits both current LLVM and libNVVM's older dialect.
"""

from ._arithmetic import Arithmetic, constant, llvm_type, width_of
from ._loops import loop_metadata

__all__ = ["Arithmetic", "constant", "llvm_type", "loop_metadata", "width_of"]
