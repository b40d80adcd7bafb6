"""Finds data races and reads of unset shared memory, by keeping each address's last accesses.

Two accesses are ordered if one thread makes both, a barrier lies between them, or a fence and
atomics do. Others race unless both read, both are atomic, or a write changes nothing.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

from .threads import Fault, Place, Thread, current, here, latest

READ, WRITE, ATOMIC = "reads", "writes", "atomically updates"
POLLED = "atomically sets"
"""An atomic whose address is, by custom, also read plainly: a lock, or a running maximum."""

_CONFLICTS = {
    READ: (WRITE, ATOMIC),
    WRITE: (READ, WRITE, ATOMIC, POLLED),
    ATOMIC: (READ, WRITE),
    POLLED: (WRITE,),
}


class _Access(NamedTuple):
    thread: Thread
    place: Place
    barriers: int
    clock: int

    def is_before(self, thread: Thread) -> bool:
        block, known = self.thread.block, thread.acquired
        return (
            self.thread is thread
            or (block is thread.block and self.barriers < block.barriers)
            or known.get(self.thread, -1) >= self.clock
            or known.get(block, -1) > self.barriers
        )


class Shadow:
    """Shadow memory for a launch's arguments, or for one array in shared memory."""

    def __init__(self, made_at: Place | None = None, by_bytes: bool = False) -> None:
        self.made_at = made_at
        """For shared memory, which starts unset, where it is allocated."""
        self._by_bytes = by_bytes
        """Whether arrays of different types may lie on it."""
        self._accesses: dict[int, dict[str, list[_Access]]] = defaultdict(dict)
        self._clocks: dict[int, Mapping[object, int]] = {}

    def note(
        self, kind: str, address: int, size: int, name: Callable[[], str], changes: bool = True
    ) -> None:
        """Record an access to an element, or raise if it races with an earlier one."""
        thread = current()
        if kind in (ATOMIC, POLLED):
            thread.acquired = latest(thread.acquired, known := self._clocks.get(address, {}))
            if thread.released:
                self._clocks[address] = latest(known, thread.released)
        access = _Access(thread, here(), thread.block.barriers, thread.clock)
        for byte in range(address, address + (size if self._by_bytes else 1)):
            earlier = self._accesses[byte]
            if self.made_at and WRITE not in earlier:
                if kind != WRITE and thread.block.suspicion is None:
                    thread.block.suspicion = Fault(
                        f"this {kind} `{name()}`, which no thread has set; it is shared memory "
                        f"from {self.made_at[0]}:{self.made_at[1]}, and starts undefined"
                    )
            elif not changes:
                continue
            for other_kind in _CONFLICTS[kind]:
                for other in earlier.get(other_kind, ()):
                    if not other.is_before(thread):
                        thread.block.suspicion = None
                        raise Fault(_race(kind, name(), other_kind, other, thread))
            # Two are enough: any later thread differs from one of them.
            unordered = [each for each in earlier.get(kind, ()) if not each.is_before(thread)]
            earlier[kind] = [*unordered[:1], access]


def _race(kind: str, name: str, other_kind: str, other: _Access, thread: Thread) -> str:
    cause = "no barrier lies between them"
    if other.thread.block is not thread.block:
        cause = "nothing orders two blocks"
    return (
        f"data race: this {kind} `{name}`, {other.thread} {other_kind} it at "
        f"{other.place[0]}:{other.place[1]}, and {cause}"
    )
