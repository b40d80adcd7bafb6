"""Decides whether a launch may run one of a kernel's specialised versions.

docs/cuda.md describes the guards. One with a key that is not known here never holds.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from .slots import Dim3

_KEYS = {"whole_warps", "whole_grid", "threads_per_unit", "multiples", "apart", "lengths"}
_KEYS |= {"pointers_apart", "at_most", "block"}
_WHOLE_PER_LEFTOVER = 8
"""Blocks that are left over from merging run one after another, so they must be few."""


class Guard:
    """What one specialised version assumes.

    `sizes` says where, among a launch's values, the bytes of each pointer's array are.
    """

    def __init__(self, variant: Mapping[str, Any], sizes: Mapping[int, int]) -> None:
        self._guard = guard = variant["guard"]
        self.merged: Dim3 = tuple(variant["merged"])
        """How many of the launch's blocks one real block stands for, along each axis."""
        self._multiples = guard.get("multiples", ())
        self._apart = [
            (slot, slice(slot + 1, slot + 1 + rank), size, written)
            for slot, rank, size, written in guard.get("apart", ())
        ] + [
            (slot, slice(sizes[slot], sizes[slot] + 1), 1, written)
            for slot, written in guard.get("pointers_apart", ())
        ]
        self._lengths = guard.get("lengths", ())
        self._at_most = guard.get("at_most", ())
        slots = {slot for slot, *_ in (*self._multiples, *self._lengths, *self._at_most)}
        for slot, extents, *_ in self._apart:
            slots.update((slot, *range(extents.start, extents.stop)))
        self.slots = frozenset(slots)
        """The arguments that `allows_values` looks at."""

    def allows_shape(self, grid: Dim3, block: Dim3, compute_units: int) -> bool:
        """Whether the part of the guard that is about the launch's shape holds."""
        guard, threads = self._guard, math.prod(block)
        axes = list(zip(grid, self.merged, strict=True))
        return (
            guard.keys() <= _KEYS
            and tuple(guard.get("block", block)) == block
            and not (guard.get("whole_warps") and threads % 32)
            and not (guard.get("whole_grid") and any(blocks % k for blocks, k in axes))
            and all(blocks % k == 0 or blocks >= _WHOLE_PER_LEFTOVER * k for blocks, k in axes)
            and math.prod(grid) * threads >= guard.get("threads_per_unit", 0) * compute_units
        )

    def allows_values(self, values: Sequence[Any], grid: Dim3, block: Dim3) -> bool:
        """Whether the part that is about the arguments holds."""
        widths = 1, grid[0] * block[0], block[0]
        if self._lengths and not any(
            values[slot] >= least * widths[kind] for slot, least, kind in self._lengths
        ):
            return False
        if any(values[slot] > most for slot, most in self._at_most):
            return False
        for slot, divisor in self._multiples:
            if values[slot] % divisor:
                return False
        spans = []
        for slot, extents, size, written in self._apart:
            if length := size * math.prod(values[extents]):
                spans.append((values[slot], length, written))
        end_of_any = end_of_written = 0
        for start, length, written in sorted(spans):
            if start < (end_of_any if written else end_of_written):
                return False
            end_of_any = max(end_of_any, start + length)
            if written:
                end_of_written = start + length
        return True
