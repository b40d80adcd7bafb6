"""Host memory by its address."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from ...driver import LaunchError

ALIGNMENT = 64


class Buffer:
    """Aligned memory that lasts as long as this object. Untouched pages cost nothing."""

    __slots__ = ("_array", "address", "size")

    def __init__(self, size: int) -> None:
        try:
            self._array = np.empty(size + ALIGNMENT, np.uint8)
        except (MemoryError, ValueError):
            raise LaunchError(f"the host is out of memory: {size:,} bytes were asked for") from None
        start: int = self._array.__array_interface__["data"][0]
        self.address = start + -start % ALIGNMENT
        self.size = size


def view(
    address: int, shape: Sequence[int], itemsize: int = 1, strides: Sequence[int] | None = None
) -> np.ndarray[Any, Any]:
    """An array of opaque elements over memory that something else owns."""
    interface = {
        "version": 3,
        "data": (address, False),
        "shape": tuple(shape),
        "strides": strides and tuple(strides),
        "typestr": f"u{itemsize}" if itemsize in (1, 2, 4, 8) else f"V{itemsize}",
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))
