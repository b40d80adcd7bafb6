"""Deals a shared loop's iterations out to a group's threads.

The group goes through the loop in passes. In one pass each thread takes several chunks, a whole
group apart, and each chunk is a run of adjacent iterations.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

from gpubuild import ir

from ...arrays import KernelArrays
from ...reductions.kinds import State
from ..arithmetic import divide_up
from ..replication import Place, is_idempotent, replicate, replicate_apart
from .groups import Group, Own, Strided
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
    overlaps: bool = False
    """Whether what is left over may be a whole pass, if that only stores some elements again."""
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
                self._last_pass(self._op("mul", passes, self._span))

    def _last_pass(self, start: ir.Value) -> None:
        b, body = self._b, self._loop.nest.body
        if self._loop.reductions or not (
            self._layout.overlaps and is_idempotent(body, self._memory)
        ):
            self._remainder(start)
            return
        with b.when(b.apply("lt", start, self._count)):
            with b.when(b.apply("gt", start, 0)):
                self._pass(self._op("sub", self._count, self._span))
            with b.otherwise():
                self._remainder(start)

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
    """For a scan, or for a reduction that need not commute.

    In a pass each thread reduces its runs, and the group scans their totals. The thread then goes
    through each run with the loop's own body, from the values that all earlier iterations leave.
    """

    def __init__(
        self,
        loop: SharedLoop,
        group: Group,
        layout: Layout,
        memory: KernelArrays,
        part: Part = WHOLE,
    ) -> None:
        run = layout.run if layout.is_adjacent == ir.TRUE else 1
        copies = min(layout.copies, _SCAN_RUN) if loop.uses_running_values else layout.copies
        super().__init__(loop, group, Layout(copies // run, run), memory)
        assert loop.scan
        b, self._group, self._scan = self._b, group, loop.scan
        self._first: ir.Value = ir.const(self._scalar, 0)
        self._own = self._passes(self._count)
        """How many passes it makes from the first. A part takes one stretch of them."""
        if part is not WHOLE:
            number, count = (b.convert(n, self._scalar) for n in (part.number, part.count))
            passes, each = self._own, divide_up(b, self._own, count)
            self._first = b.apply("min", self._op("mul", number, each), passes)
            self._own = b.apply("min", self._op("sub", passes, self._first), each)
        self._lead = self._op("mul", self._rank, self._layout.chunks)
        self._stripe: ir.Value = ir.const(self._scalar, 1)

    def _offsets(self) -> list[ir.Value]:
        steps = (self._op("mul", self._stripe, k) for k in range(self._layout.chunks))
        return [self._op("add", self._lead, step) for step in steps]

    def _start(self, step: ir.Operand) -> ir.Value:
        return self._op("mul", self._op("add", self._first, step), self._span)

    def total(self) -> State:
        """In every thread, the join of the iterations. The loop's variables keep their values."""
        b, states, share = self._b, self._loop.states, self._scan.share
        starts = [*map(b.read, self._scan.variables)]
        if isinstance(self._group, Strided):
            # Its threads' accesses are apart in any case, so each can keep to one long stretch.
            first, chunks = self._op("mul", self._lead, self._own), self._layout.chunks
            with b.count(self._own, "pass") as step:
                self._lead = self._op("add", first, self._op("mul", step, chunks))
                self._replicate(share, self._places(self._start(0)), self.state)
            states.write(b, self.state, self._group.reduce(states, self.state))
        else:
            with b.count(self._own, "pass") as step:
                self._replicate(share, self._places(self._start(step)), own := states.fresh(b))
                states.absorb(b, self.state, self._group.scan(states, own)[1])
        states.write(b, {variable: variable for variable in self._scan.variables}, starts)
        return states.read(b, self.state)

    def _scan_pass(self, start: ir.Value, starts: State) -> None:
        b, states, variables = self._b, self._loop.states, self._scan.variables
        places, index = self._places(start), self._loop.nest.indices[0]
        size = len(places) if isinstance(self._group, Strided) else self._layout.run
        runs = [places[k : k + size] for k in range(0, len(places), size)]

        def replicate_runs(body: ir.Body, owns: list[Own]) -> None:
            pairs = zip(runs, owns, strict=True)
            copies: list[Place] = [({index: k}, real, own) for run, own in pairs for k, real in run]
            b.emit(*replicate_apart(body, copies, self._memory))

        replicate_runs(self._scan.share, shares := [states.fresh(b) for _ in runs])
        (within, total), running = self._group.scan_runs(states, shares), []
        for earlier in within:
            states.write(b, {variable: variable for variable in variables}, starts)
            states.deliver(b, states.join(b, states.read(b, self.state), earlier))
            running.append({v: b.variable(b.read(v), v.name) for v in variables})
        replicate_runs(self._loop.nest.body, running)
        for run, own in zip(runs, running, strict=True):
            with b.when(run[0][1]):
                states.write(b, {variable: variable for variable in own}, states.read(b, own))
        states.absorb(b, self.state, total)

    def scan(self) -> ir.Value:
        """Run the loop's body, after the iterations that `state` stands for.

        It gives whether this part had the last iteration, whose values the variables then hold.
        """
        b, states, chunks = self._b, self._loop.states, self._layout.chunks
        # Neighbouring lanes take neighbouring runs, so that their stores fill whole lines.
        self._stripe = stripe = b.convert(self._group.stripe, self._scalar)
        mask = self._op("sub", stripe, 1)
        lane = b.apply("and", self._rank, mask)
        self._lead = self._op(
            "add", self._op("mul", self._op("sub", self._rank, lane), chunks), lane
        )
        variables = {variable: variable for variable in self._scan.variables}
        starts = states.read(b, variables)
        with b.count(self._own, "pass") as step:
            self._scan_pass(self._start(step), starts)
        # The last iteration's own values, since a float total might round otherwise.
        last = self._op("sub", b.apply("max", self._count, 1), 1)
        offset = b.apply("rem", last, self._span)
        first = b.apply("and", b.apply("quot", offset, chunks), b.apply("not", mask))
        rank = b.apply("or", first, b.apply("and", offset, mask))
        values = self._group.broadcast(states.read(b, variables), b.convert(rank, ir.I32))
        states.write(b, variables, values)
        step = b.apply("sub", b.apply("quot", last, self._span), self._first)
        return b.apply("and", b.apply("ge", step, 0), b.apply("lt", step, self._own))


def _scan(loop: SharedLoop, group: Group, layout: Layout, memory: KernelArrays) -> None:
    b = group.builder
    if not loop.uses_running_values:
        loop.states.deliver(b, OrderedSweep(loop, group, layout, memory).total())
    elif isinstance(layout.is_adjacent, ir.Const):
        OrderedSweep(loop, group, layout, memory).scan()
    else:  # Shapes that allow wide accesses get the same runs wherever the arrays lie.
        with b.when(layout.is_adjacent):
            _scan(loop, group, replace(layout, is_adjacent=ir.TRUE), memory)
        with b.otherwise():
            _scan(loop, group, replace(layout, is_adjacent=ir.FALSE), memory)


def share(
    work: Worksharing, group: Group, layout: Layout, tested: SharedLoop | None = None
) -> None:
    """Write a whole iteration for one group. A `tested` loop is known to have no conflicts."""

    def sweep(loop: SharedLoop) -> None:
        if loop.scan:
            _scan(loop, group, layout, work.memory)
            return
        own = Sweep(loop, group, layout, work.memory)
        own.emit(backwards=layout.copies > 1 and work.loops.index(loop) % 2 == 1)
        if loop.reductions:
            loop.states.deliver(group.builder, group.reduce(loop.states, own.state))

    work.emit(group, sweep, tested=tested)
