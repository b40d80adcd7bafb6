"""Strided copies on an OpenCL device."""

from __future__ import annotations

from collections.abc import Sequence

from ...driver import Code, Processor, Strided
from ..strided import copy_arguments, copy_program

_BLOCK = 64
_MAX_BLOCKS = 1 << 16

_SOURCE = b"""
__kernel void copy_strided(
    __global uchar* target, ulong target_offset, __global uchar* source, ulong source_offset,
    long count, long width, long extent0, long extent1, long extent2,
    long target0, long target1, long target2, long target3,
    long source0, long source1, long source2, long source3)
{
    for (long at = get_global_id(0); at < count; at += get_global_size(0)) {
        long rest1 = at / extent0, rest2 = rest1 / extent1, i3 = rest2 / extent2;
        long i0 = at - rest1 * extent0, i1 = rest1 - rest2 * extent1, i2 = rest2 - i3 * extent2;
        __global uchar* to = target + target_offset
            + (i0 * target0 + i1 * target1 + i2 * target2 + i3 * target3);
        __global uchar* from = source + source_offset
            + (i0 * source0 + i1 * source1 + i2 * source2 + i3 * source3);
        if (width == 1) *to = *from;
        else if (width == 2) *(__global ushort*)to = *(__global ushort*)from;
        else if (width == 4) *(__global uint*)to = *(__global uint*)from;
        else if (width == 8) *(__global uint2*)to = *(__global uint2*)from;
        else *(__global uint4*)to = *(__global uint4*)from;
    }
}
"""
_DETAILS = {
    "extensions": [],
    "exact": False,
    "barriers": False,
    "grid_bytes": 0,
    "dynamic_shared": False,
    "thread_bytes": [],
}


class Copier:
    """The kernel, which takes the same arguments as CUDA's."""

    def __init__(self, processor: Processor) -> None:
        code = Code("cl", "", "copy_strided", _DETAILS, lambda: _SOURCE)
        self._kernel = processor.load(copy_program(code))
        self._block = min(_BLOCK, self._kernel.max_threads or _BLOCK)

    def copy(
        self, target: Strided, source: Strided, shape: Sequence[int], itemsize: int, stream: int
    ) -> None:
        """As `Processor.copy_strided`."""
        for arguments in copy_arguments(target, source, shape, itemsize):
            blocks = min(-(-arguments[2] // self._block), _MAX_BLOCKS)
            self._kernel.bind((blocks, 1, 1), (self._block, 1, 1), 0)(stream, *arguments)
