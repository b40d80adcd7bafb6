"""A program's memory on the CPU, and on devices whose buffers have no addresses: one range for all.

The range is reserved in the host's address space, so its addresses are no other object's. On the
CPU it is the memory itself. Elsewhere it stands for one buffer, which grows, and only managed and
pinned allocations have host pages, which are copied around each launch that may use them.
"""

from __future__ import annotations

import bisect
import ctypes
import mmap
import os

from .._format.datatypes import align
from ..driver import LaunchError, Processor
from .memory import ALIGNMENT, Allocation, Kind, ProgramMemory

_MARGIN = 1 << 18
"""The bytes before the first allocation and after the last. Programs that read a row too far run
on GPUs, whose pages are large."""

_libc = ctypes.CDLL(None)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = (ctypes.c_size_t,) * 2 + (ctypes.c_int,) * 3 + (ctypes.c_long,)
_libc.mprotect.argtypes = _libc.madvise.argtypes = (ctypes.c_size_t, ctypes.c_size_t, ctypes.c_int)


class ArenaMemory(ProgramMemory):
    def __init__(self, processor: Processor) -> None:
        super().__init__(processor)
        self._capacity = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
        self.origin = int(_libc.mmap(0, self._capacity, 0, flags, -1, 0))
        if self.origin == -1:
            raise LaunchError(f"cannot reserve {self._capacity:,} bytes of address space")
        self._buffer: int = self.origin
        self._buffer_size = 0
        self._holes = [(_MARGIN, self._capacity - _MARGIN)]
        """The start and the end of each free part, as offsets, in order."""
        self._grow(2 * _MARGIN)

    def room(self) -> tuple[int, int]:
        return sum(end - start for start, end in self._holes), self._capacity

    def reaches(self, address: int) -> bool:
        return self._processor.uses_host_memory or 0 <= address - self.origin < self._buffer_size

    def on_device(self, address: int) -> int:
        return self._buffer + address - self.origin

    def _unit(self, kind: Kind) -> int:
        has_own_pages = kind is not Kind.DEVICE and not self._processor.uses_host_memory
        return mmap.PAGESIZE if has_own_pages else ALIGNMENT

    def _obtain(self, size: int, kind: Kind) -> Allocation:
        unit = self._unit(kind)
        for k, (first, last) in enumerate(self._holes):
            if (end := (start := align(first, unit)) + align(size, unit)) <= last:
                self._grow(end + _MARGIN)
                self._holes[k : k + 1] = [(a, b) for a, b in ((first, start), (end, last)) if a < b]
                made = Allocation(self.origin + start, size, kind)
                if unit == mmap.PAGESIZE:
                    _allow(made.start, end - start)
                    made.mirror = made.start
                return made
        raise LaunchError(f"{self._processor.description} has no room for {size:,} more bytes")

    def _grow(self, needed: int) -> None:
        if needed <= (old := self._buffer_size):
            return
        processor = self._processor
        size = min(align(max(needed, old + old // 4), _MARGIN), self._capacity)
        if processor.uses_host_memory:
            _allow(self.origin, size)
        else:
            buffer = processor.allocate(size)
            processor.fill(buffer + old, bytes(4), (size - old) // 4, 0)
            if old:
                processor.copy(buffer, self._buffer, old, 0)
                processor.free(self._buffer)
            self._buffer = buffer
        self._buffer_size = size

    def _release(self, allocation: Allocation) -> None:
        start = allocation.start - self.origin
        end = start + align(allocation.size, self._unit(allocation.kind))
        first, last = align(start, mmap.PAGESIZE), end - end % mmap.PAGESIZE
        if last - first >= _MARGIN:
            _libc.madvise(self.origin + first, last - first, mmap.MADV_DONTNEED)
        k = bisect.bisect(self._holes, (start, end))
        if k < len(self._holes) and self._holes[k][0] == end:
            end = self._holes.pop(k)[1]
        if k and self._holes[k - 1][1] == start:
            start = self._holes.pop(k := k - 1)[0]
        self._holes.insert(k, (start, end))


def _allow(start: int, size: int) -> None:
    if _libc.mprotect(start, size, mmap.PROT_READ | mmap.PROT_WRITE):
        raise LaunchError(f"the host is out of memory: {size:,} bytes were asked for")
