"""Deals a shared loop's iterations out to a group's threads.

The group goes through the loop in passes. In one pass each thread takes several chunks, a whole
group apart, and each chunk is a run of adjacent iterations.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from gpubuild import ir
from gpubuild.analysis import dataflow

from ...arrays import KernelArrays
from ...dependence.carried import Scan
from ..arithmetic import divide_up
from ..replication import replicate
from .groups import Group
from .shared_loops import SharedLoop
from .worksharing import Worksharing

_SCAN_RUN = 8
_Places: TypeAlias = list[tuple[ir.Value, ir.Value]]
"""A thread's iterations in one pass: each one's index, and whether it is real."""


@dataclass(frozen=True)
class Layout:
    """What a thread takes in one pass."""

    chunks: int
    run: int = 1
    is_adjacent: ir.Value = ir.TRUE
    """Whether a run's iterations are adjacent. If it is a constant, `run` divides the extent.

    If it turns out false they lie a group apart, which suits accesses that cannot be wide.
    """
    is_masked: bool = True
    """Whether the last pass is like the others. If not, what is left over goes one at a time."""
    peels: bool = False
    """Whether the first pass stands ahead of the loop, where later loops can reuse its loads."""
    later_chunks: Mapping[SharedLoop, int] = field(default_factory=dict)
    """With `peels`, each loop's `chunks` in its other passes; or 0 if no row needs another."""

    @property
    def copies(self) -> int:
        return self.chunks * self.run


@dataclass(frozen=True)
class Part:
    """Of `count` groups that take turns at a loop's passes, the one with this number."""

    number: ir.Value
    count: ir.Value


WHOLE = Part(ir.const(ir.I32, 0), ir.const(ir.I32, 1))


class Sweep:
    """The code of one thread for one shared loop."""

    def __init__(
        self, loop: SharedLoop, group: Group, layout: Layout, memory: KernelArrays
    ) -> None:
        self._loop, self._layout, self._memory = loop, layout, memory
        self._b = b = group.builder
        self._scalar = ir.scalar_type(loop.extent)
        self._size, self._rank = (b.convert(n, self._scalar) for n in (group.size, group.rank))
        self.state = loop.states.fresh(b)
        """The thread's own variables for the loop's reductions."""
        self._is_wide = layout.is_adjacent == ir.TRUE
        # Positions are counted in whole runs if they can be, which shows their alignment.
        self._unit = layout.run if self._is_wide else 1
        self._count = b.apply("shr", b.apply("max", loop.extent, 0), self._unit.bit_length() - 1)
        self._span = self._op("mul", self._size, layout.copies // self._unit)

    def _op(self, name: str, a: ir.Operand, b: ir.Operand) -> ir.Value:
        return self._b.apply(name + "_nowrap" * self._scalar.is_signed, a, b)

    def emit(self, part: Part = WHOLE, backwards: bool = False) -> None:
        """Going `backwards` meets first what an earlier loop has left in the caches."""
        b, skipped = self._b, ir.const(self._scalar, 0)
        if not self._layout.peels:
            self._loop_of_passes(skipped, self._count, part, backwards)
            return
        self._pass(skipped)
        if chunks := self._layout.later_chunks[self._loop]:
            first, self._layout = self._span, replace(self._layout, chunks=chunks)
            with b.when(b.apply("gt", self._count, first)):
                self._span = self._op("mul", self._size, self._layout.copies // self._unit)
                self._loop_of_passes(first, self._op("sub", self._count, first), part, backwards)

    def _loop_of_passes(
        self, first: ir.Value, count: ir.Value, part: Part, backwards: bool
    ) -> None:
        b, is_masked = self._b, self._layout.is_masked
        number, stride = (b.convert(n, self._scalar) for n in (part.number, part.count))
        passes = self._passes(count) if is_masked else b.apply("quot", count, self._span)
        own = divide_up(b, self._op("sub", b.apply("max", passes, number), number), stride)
        with b.count(own, "pass") as step:
            if backwards and not self._loop.needs_order:
                step = self._op("sub", self._op("sub", own, 1), step)
            step = self._op("add", self._op("mul", step, stride), number)
            self._pass(self._op("add", self._op("mul", step, self._span), first))
        if not is_masked:
            with b.when(b.apply("eq", b.apply("rem", passes, stride), number)):
                self._remainder(self._op("mul", passes, self._span))

    def _passes(self, count: ir.Value) -> ir.Value:
        """Most rows take one, and are spared a division that costs as much as a few elements."""
        b = self._b
        passes = b.variable(b.apply("min", count, 1), "passes")
        with b.when(b.apply("gt", count, self._span)):
            b.write(passes, divide_up(b, count, self._span))
        return b.read(passes)

    def _offsets(self) -> list[ir.Value]:
        """The thread's positions in a pass, in rising order."""
        b, layout, size = self._b, self._layout, self._size
        if self._is_wide:
            return [
                self._op("add", self._op("mul", size, k), self._rank) for k in range(layout.chunks)
            ]
        first = b.apply(
            "select", layout.is_adjacent, self._op("mul", self._rank, layout.run), self._rank
        )
        step = b.apply("select", layout.is_adjacent, 1, size)
        starts = (
            self._op("add", self._op("mul", size, k * layout.run), first)
            for k in range(layout.chunks)
        )
        return [
            self._op("add", at, self._op("mul", step, k))
            for at in starts
            for k in range(layout.run)
        ]

    def _pass(self, start: ir.Value) -> None:
        self._run(self._places(start))

    def _places(self, start: ir.Value) -> _Places:
        b, places = self._b, list[tuple[ir.Value, ir.Value]]()
        last = self._op("sub", self._op("sub", self._count, start), 1)
        for offset in self._offsets():
            is_real: ir.Value = ir.TRUE
            if self._layout.is_masked:
                is_real, offset = b.apply("le", offset, last), b.apply("min", offset, last)
            first = self._op("mul", self._op("add", start, offset), self._unit)
            places += ((self._op("add", first, k), is_real) for k in range(self._unit))
        return places

    def _remainder(self, start: ir.Value) -> None:
        b, left = self._b, self._op("sub", self._count, start)
        with b.count(divide_up(b, left, self._size), "pass") as step:
            offset = self._op("add", self._op("mul", step, self._size), self._rank)
            with b.when(b.apply("lt", offset, left)):
                self._run([(self._op("add", start, offset), ir.TRUE)])

    def _run(self, places: _Places) -> None:
        self._replicate(self._loop.nest.body, places, self.state)

    def _replicate(
        self, body: ir.Body, places: _Places, state: dict[ir.Variable, ir.Variable]
    ) -> None:
        index = self._loop.nest.indices[0]
        copies = [(dict[ir.Value, ir.Value]({index: at}), real) for at, real in places]
        self._b.emit(*replicate(body, copies, state, self._memory))


class OrderedSweep(Sweep):
    """For a scan. In a pass each thread takes one stretch of iterations, after its neighbour's.

    It reduces its stretch, the group scans the threads' totals, and the thread then runs the loop's
    own body from the values that all earlier iterations leave.
    """

    def __init__(
        self, loop: SharedLoop, group: Group, layout: Layout, memory: KernelArrays
    ) -> None:
        run = layout.run if layout.is_adjacent == ir.TRUE else 1
        copies = min(layout.copies, _SCAN_RUN)
        super().__init__(loop, group, Layout(copies // run, run), memory)
        self._group = group

    def _offsets(self) -> list[ir.Value]:
        first = self._op("mul", self._rank, self._layout.chunks)
        return [self._op("add", first, k) for k in range(self._layout.chunks)]

    def scan(self, scan: Scan) -> None:
        b, states, body = self._b, self._loop.states, self._loop.nest.body
        variables = {variable: variable for variable in scan.variables}
        starts = states.read(b, variables)
        has_effects = dataflow.holds(body, (ir.Store, ir.Atomic, ir.Check))
        with b.count(self._passes(self._count), "pass") as step:
            places, own = self._places(self._op("mul", step, self._span)), states.fresh(b)
            self._replicate(scan.share, places, own)
            earlier, total = self._group.scan(states, own)
            if has_effects:
                states.write(b, variables, starts)
                states.deliver(b, states.join(b, states.read(b, self.state), earlier))
                self._replicate(body, places, variables)
            states.absorb(b, self.state, total)
        if not has_effects:
            states.write(b, variables, starts)
            states.deliver(b, states.read(b, self.state))
            return
        # The last iteration's own values, since a float total might round otherwise.
        last = b.apply("rem", self._op("sub", b.apply("max", self._count, 1), 1), self._span)
        rank = b.convert(b.apply("quot", last, self._layout.chunks), ir.I32)
        states.write(b, variables, self._group.broadcast(states.read(b, variables), rank))


def share(work: Worksharing, group: Group, layout: Layout, body: ir.Body | None = None) -> None:
    """Write a whole iteration for one group."""

    def sweep(loop: SharedLoop) -> None:
        if loop.scan:
            OrderedSweep(loop, group, layout, work.memory).scan(loop.scan)
            return
        own = Sweep(loop, group, layout, work.memory)
        own.emit(backwards=layout.copies > 1 and work.loops.index(loop) % 2 == 1)
        if loop.reductions:
            loop.states.deliver(group.builder, group.reduce(loop.states, own.state))

    work.emit(group, sweep, body=body)
