"""What the drivers share whose buffers are opaque objects, and whose library a fork breaks."""

from __future__ import annotations

import itertools
import os
from collections import deque
from typing import Generic, TypeVar

from ..driver import LaunchError

_Buffer = TypeVar("_Buffer")
_OFFSET_BITS = 40


def buffer_number(address: int) -> int:
    """What the addresses of one buffer have in common."""
    return address >> _OFFSET_BITS


class Addresses(Generic[_Buffer]):
    """Gives each buffer a range of addresses. It takes no lock, since finalizers call it."""

    def __init__(self) -> None:
        self._buffers: dict[int, _Buffer] = {}
        self._unused: deque[int] = deque()
        self._numbers = itertools.count(1)

    def add(self, buffer: _Buffer) -> int:
        """The address of a new buffer's first byte."""
        try:
            number = self._unused.popleft()
        except IndexError:
            number = next(self._numbers)
        self._buffers[number] = buffer
        return number << _OFFSET_BITS

    def remove(self, address: int) -> None:
        """Forget a buffer."""
        del self._buffers[buffer_number(address)]
        self._unused.append(buffer_number(address))

    def find(self, address: int) -> tuple[_Buffer, int] | None:
        """The buffer that holds an address, and the offset in it."""
        buffer = self._buffers.get(buffer_number(address))
        return None if buffer is None else (buffer, address & (1 << _OFFSET_BITS) - 1)

    def __getitem__(self, address: int) -> tuple[_Buffer, int]:
        if (found := self.find(address)) is None:
            raise LaunchError(f"{address:#x} is not an address in this device's memory")
        return found


class Process:
    """The process that started a library. In a forked child its threads are gone, and it hangs."""

    def __init__(self, library: str) -> None:
        self._library = library
        self._forked = False
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._disown)

    def _disown(self) -> None:
        self._forked = True

    def check(self) -> None:
        """Refuse to go on in a forked child."""
        if self._forked:
            raise LaunchError(
                f"{self._library} cannot be used in a process that was forked after its parent "
                'had used it; start workers with multiprocessing.get_context("spawn")'
            )
