"""Keeps CuPy's arrays alive while launches use them, without an event for every launch.

CuPy hands a dropped array's memory back to the stream that allocated it, which need not be the
stream that is still using it.
"""

from __future__ import annotations

import threading
from typing import Any

from .streams import Stream

_MAX_ARRAYS = 64
_MAX_BYTES = 16 << 20
_outstanding: set[Loans] = set()


class Loans:
    """The arrays of recent launches on one stream. One event then serves for all of them."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._lock = threading.RLock()
        self._bytes = 0
        self.held: dict[int, Any] = {}
        """By `id`. A launch that has been queued, and then finds its arrays here, is covered."""

    def hold(self, *arrays: Any) -> None:
        """Keep the arrays of a launch that has been queued, and let earlier ones go if need be."""
        with self._lock:
            size = sum(array.data.mem.size for array in arrays)
            if self.held and (len(self.held) > _MAX_ARRAYS or self._bytes + size > _MAX_BYTES):
                self._stream.device._keep_until_done(self._stream, self.take())
            self.held.update((id(array), array) for array in arrays)
            self._bytes += size
            _outstanding.add(self)

    def take(self) -> list[Any]:
        """Give up all the arrays. The caller keeps them until the work queued by then is done."""
        with self._lock:
            arrays = list(self.held.values())
            self.held.clear()
            self._bytes = 0
            _outstanding.discard(self)
        return arrays
