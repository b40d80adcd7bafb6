"""Device memory that is released, or used again, only when no stream can still touch it."""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict, deque

from ..._format.datatypes import align
from ...driver import LaunchError
from ._context import CudaContext, DriverError

_GRANULE = 512
_ATTACH_GLOBAL = 1
_MAX_KEPT = 64 << 20
"""The bytes that are kept for reuse. It is little, since other libraries share the device."""


class Allocator:
    """Keeps small freed blocks, which spares launches on NumPy arrays the driver's slow calls."""

    def __init__(self, context: CudaContext) -> None:
        self._context = context
        self._lock = threading.Lock()
        self._sizes: dict[int, int] = {}
        self._freed: deque[int] = deque()
        """Blocks that queued work may still use."""
        self._idle: defaultdict[int, list[int]] = defaultdict(list)
        self._kept_bytes = 0
        self._freed_sizes: set[int] = set()
        self.unified: set[int] = set()
        """The blocks that the host can use too. They are never kept for reuse."""
        self.paused = False
        """Set while a graph is captured."""

    def allocate(self, size: int) -> int:
        self._context.api.check_process()
        rounded = align(size, _GRANULE)
        with self._context.capture_lock, self._lock:
            if not self._idle.get(rounded) and rounded in self._freed_sizes and not self.paused:
                self._collect(_MAX_KEPT)
            if blocks := self._idle.get(rounded):
                self._kept_bytes -= rounded
                return blocks.pop()
            address = self._obtain("cuMemAlloc", rounded)
            self._sizes[address] = rounded
            return address

    def allocate_unified(self, size: int) -> int:
        self._context.api.check_process()
        with self._context.capture_lock, self._lock:
            address = self._obtain("cuMemAllocManaged", align(size, _GRANULE), _ATTACH_GLOBAL)
            self._sizes[address] = align(size, _GRANULE)
            self.unified.add(address)
            return address

    def _obtain(self, function: str, size: int, *flags: int) -> int:
        address = self._request(function, size, *flags)
        if address is None:
            self._collect(0)
            address = self._request(function, size, *flags)
        if address is None:
            with self._context as api:
                _, free, total = api.bindings.cuMemGetInfo()
            raise LaunchError(
                f"the GPU is out of memory: {size:,} bytes were asked for, and {free:,} of "
                f"{total:,} are free"
            )
        return address

    def _request(self, function: str, size: int, *flags: int) -> int | None:
        try:
            return int(self._context.call(function, size, *flags)) if size < 2**63 else None
        except DriverError as error:
            if error.out_of_memory:
                return None
            raise

    def free(self, address: int) -> None:
        """A finalizer may call this in the middle of anything, so it never waits for a lock."""
        size = self._sizes[address]
        self._kept_bytes += size
        self._freed.append(address)
        self._freed_sizes.add(size)
        if self._kept_bytes <= _MAX_KEPT or self.paused:
            return
        with contextlib.ExitStack() as held, contextlib.suppress(DriverError):
            for lock in (self._context.capture_lock, self._lock):
                if not lock.acquire(blocking=False):
                    return
                held.callback(lock.release)
            self._collect(_MAX_KEPT // 2)

    def _collect(self, kept: int) -> None:
        """Wait for the device, then give back the largest blocks until `kept` bytes are left."""
        self._freed_sizes.clear()
        count = len(self._freed)
        self._context.synchronize()
        for _ in range(count):
            address = self._freed.popleft()
            if address in self.unified:
                self.unified.remove(address)
                self._release(address)
            else:
                self._idle[self._sizes[address]].append(address)
        total = sum(size * len(blocks) for size, blocks in self._idle.items())
        for size in sorted(self._idle, reverse=True):
            blocks = self._idle[size]
            while blocks and total > kept:
                total -= size
                self._release(blocks.pop())
            if not blocks:
                del self._idle[size]
        self._kept_bytes = total

    def _release(self, address: int) -> None:
        del self._sizes[address]
        self._context.call("cuMemFree", address)
