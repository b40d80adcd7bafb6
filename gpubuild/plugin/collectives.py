"""Reductions and scans over a warp or a block with the author's own operation, for frontends.

They are written with shuffles, barriers and shared memory, so no backend needs to know them. Any
threads may be absent, and the others' values are joined in the order of their numbers, so the
operation need not commute. A warp makes Sklansky's scan; a block then joins its warps in turn.
"""

from __future__ import annotations

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import TypeAlias

from gpubuild import ir

Numbers: TypeAlias = Sequence[ir.Value]
"""The scalars of one value, each a BOOL or of at least 32 bits."""

_MAX_WARPS = 32
_LAST_LANE = ir.WARP_SIZE - 1


class Collective(ABC):
    """One call. The frontend provides the parts that involve its own control flow."""

    @property
    @abstractmethod
    def builder(self) -> ir.Builder:
        """Where the next statement goes."""

    @abstractmethod
    def merge(self, a: Numbers, b: Numbers) -> Numbers:
        """Inline the operation. Its result has the types of its operands."""

    @abstractmethod
    def choose(self, condition: ir.Value, then: Callable[[], Numbers], other: Numbers) -> Numbers:
        """What some code gives if a condition holds; else `other`, and the code does not run."""

    @abstractmethod
    def repeat(
        self, count: ir.Value, start: Numbers, step: Callable[[Numbers], Numbers]
    ) -> Numbers:
        """Apply a step as many times as an I32 says."""

    def warp_scan(self, value: Numbers) -> Numbers:
        return self._scan(value, self._apply("ballot", ir.TRUE))

    def warp_reduce(self, value: Numbers) -> Numbers:
        present = self._apply("ballot", ir.TRUE)
        return self._shuffled(self._scan(value, present), self._highest(present))

    def block_scan(self, value: Numbers) -> Numbers:
        own, totals, warps, bit = self._publish(value)
        earlier = self._apply("and", warps, self._apply("sub", bit, 1))
        result = self.choose(
            self._apply("ne", earlier, 0),
            lambda: self.merge(self._join(totals, earlier), own),
            own,
        )
        self.builder.perform("barrier")  # A loop's next call must not overwrite the totals yet.
        return result

    def block_reduce(self, value: Numbers) -> Numbers:
        _, totals, warps, _ = self._publish(value)
        result = self._join(totals, warps)
        self.builder.perform("barrier")
        return result

    def _apply(self, operation: str, *operands: ir.Operand) -> ir.Value:
        return self.builder.apply(operation, *operands)

    def _highest(self, bits: ir.Value) -> ir.Value:
        return self._apply("sub", _LAST_LANE, self._apply("clz", bits))

    def _bit(self, number: ir.Value) -> ir.Value:
        return self._apply("shl", 1, self.builder.convert(number, ir.U32))

    def _shuffled(self, value: Numbers, lane: ir.Value) -> Numbers:
        b = self.builder
        moved = [b.apply("shuffle", b.convert(each, _carrier(each)), lane) for each in value]
        return [*map(b.convert, moved, map(ir.scalar_type, value))]

    def _scan(self, value: Numbers, present: ir.Value) -> Numbers:
        """At each step, the upper half of each group of lanes takes in the lower half's total."""
        lane = self._apply("lane")
        for half in (1, 2, 4, 8, 16):
            ends = (self._bit(self._apply("and", lane, -size)) for size in (half, 2 * half))
            lower = self._apply("and", present, self._apply("sub", *ends))
            total = self._shuffled(value, self._highest(lower))
            joined = functools.partial(self.merge, total, value)
            value = self.choose(self._apply("ne", lower, 0), joined, value)
        return value

    def _publish(
        self, value: Numbers
    ) -> tuple[Numbers, Callable[[ir.Value], Numbers], ir.Value, ir.Value]:
        """Scan each warp, and share the warps' totals.

        It gives the scan, what reads a total, a bit for each warp that is present, and its own bit.
        """
        present = self._apply("ballot", ir.TRUE)
        own, types = self._scan(value, present), [*map(ir.scalar_type, value)]
        pointers = (ir.Pointer(_carrier(each), ir.Space.SHARED) for each in value)
        arrays = [ir.Allocation("totals", pointer, _MAX_WARPS) for pointer in pointers]
        b, thread = self.builder, self._apply("thread_idx.z")
        for axis in "yx":
            width, index = b.apply(f"block_dim.{axis}"), b.apply(f"thread_idx.{axis}")
            thread = b.apply("flat_index", thread, width, index)
        warp = b.apply("shr", thread, 5)
        is_last = b.apply("eq", b.apply("lane"), self._highest(present))
        with b.when(is_last):
            for array, each in zip(arrays, own, strict=True):
                b.store(ir.Address(array, warp), b.convert(each, _carrier(each)))
        warps = b.apply("block_sum", b.apply("select", is_last, bit := self._bit(warp), 0))

        def total(warp: ir.Value) -> Numbers:
            loaded = [self.builder.load(ir.Address(array, warp)) for array in arrays]
            return [*map(self.builder.convert, loaded, types)]

        return own, total, warps, bit

    def _join(self, total: Callable[[ir.Value], Numbers], warps: ir.Value) -> Numbers:
        """The totals of the warps whose bits are set. There is at least one."""

        def step(state: Numbers) -> Numbers:
            bits, *so_far = state
            bits = self._apply("and", bits, self._apply("sub", bits, 1))
            return [bits, *self.merge(so_far, total(self._apply("ctz", bits)))]

        later = self._apply("sub", self._apply("popcount", warps), 1)
        return self.repeat(later, [warps, *total(self._apply("ctz", warps))], step)[1:]


def _carrier(value: ir.Value) -> ir.Scalar:
    """The type in which a number passes between threads."""
    return ir.I32 if value.type is ir.BOOL else ir.scalar_type(value)
