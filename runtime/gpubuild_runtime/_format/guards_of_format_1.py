"""Reads the guards of nvvm's specialisations in manifests of format 1. Builds no longer write them.

docs/contributing/guards.md describes them. One with a key that is not known here never holds.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from .guards import Geometry, are_apart

_KEYS = {"whole_warps", "whole_grid", "threads_per_unit", "multiples", "apart", "lengths"}
_KEYS |= {"pointers_apart", "at_most", "block"}
_WHOLE_PER_LEFTOVER = 8
"""Blocks that are left over from merging run one after another, so they must be few."""


class Format1Guard:
    """What one specialised version assumes.

    `sizes` says where, among a launch's values, the bytes of each pointer's array are.
    """

    def __init__(self, specialisation: Mapping[str, Any], sizes: Mapping[int, int]) -> None:
        self._guard = guard = specialisation["guard"]
        self._merged = specialisation["merged"]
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

    def allows_shape(self, geometry: Geometry) -> bool:
        """Whether the part of the guard that is about the launch's shape holds."""
        grid, block, _, compute_units = geometry
        guard, threads = self._guard, math.prod(block)
        axes = list(zip(grid, self._merged, strict=True))
        return (
            guard.keys() <= _KEYS
            and tuple(guard.get("block", block)) == block
            and not (guard.get("whole_warps") and threads % 32)
            and not (guard.get("whole_grid") and any(blocks % k for blocks, k in axes))
            and all(blocks % k == 0 or blocks >= _WHOLE_PER_LEFTOVER * k for blocks, k in axes)
            and math.prod(grid) * threads >= guard.get("threads_per_unit", 0) * compute_units
        )

    def allows_values(self, values: Sequence[Any], geometry: Geometry) -> bool:
        """Whether the part that is about the arguments holds."""
        grid, block, *_ = geometry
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
        spans = (
            (values[slot], size * math.prod(values[extents]), written)
            for slot, extents, size, written in self._apart
        )
        return are_apart(*(number for span in spans for number in span))
