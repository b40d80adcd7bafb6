"""Scans: reductions whose running values the loop also uses, as in `t += x[i]; y[i] = t`.

The iterations are cut into segments, and the loop becomes three (reduce, then scan):

1. each segment reduces its iterations' shares of the running values,
2. the segments' totals are scanned, on a GPU in groups of one tile each,
3. each segment runs the loop's own body, from the values that the earlier segments leave.

Everything is joined in the loop's order, and the segments follow from the loop's length alone. So a
float scan has the same bits on every run.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from gpubuild import ir
from gpubuild.plugin import Target
from gpubuild.transforms.cloning import Cloner

from .. import words
from .kinds import Reduction, State, widened
from .partials import States

_Own: TypeAlias = dict[ir.Variable, ir.Variable]


@dataclass(frozen=True)
class _Shape:
    lanes: int
    """The threads that share a segment."""
    run: int
    """How many adjacent iterations each takes at a time, if there are several threads."""
    shortest: int
    """The fewest iterations of a segment: a multiple of what its threads take at a time."""
    max_segments: int

    @property
    def group(self) -> int:
        """How many segments' totals are scanned together. There is a lane for each group."""
        return self.max_segments // self.lanes


_GPU = _Shape(lanes=ir.WARP_SIZE, run=4, shortest=512, max_segments=4096)
_CPU = _Shape(lanes=1, run=0, shortest=16384, max_segments=64)


@dataclass(frozen=True)
class Scan:
    """What a loop carries from one iteration to the next."""

    variables: tuple[ir.Variable, ...]
    reductions: tuple[Reduction, ...]
    share: ir.Body
    """The part of an iteration that updates the reductions."""
    before: ir.Body


@dataclass(frozen=True)
class Passes:
    """The loops in which a block of `lanes` threads takes each iteration, and the code around."""

    before: ir.Body
    loops: tuple[ir.Forall, ...]
    after: ir.Body
    lanes: int
    buffer: tuple[ir.Temp, ir.Value]
    """The memory that they need: its address, which the plan provides, and its bytes."""


def reduce_then_scan(loop: ir.Forall, scan: Scan, target: Target) -> Passes:
    """The passes of a loop. The last has the loop's label."""
    return _Writer(loop, scan, _GPU if target.is_gpu else _CPU).passes()


class _Writer:
    def __init__(self, loop: ir.Forall, scan: Scan, shape: _Shape) -> None:
        self._loop, self._scan, self._shape = loop, scan, shape
        self._states = States(scan.reductions)
        self._types = [ir.scalar_type(v) for each in scan.reductions for v in each.variables]
        self._results = [ir.scalar_type(variable) for variable in scan.variables]
        self._buffer = ir.Temp(words.POINTER, "totals")
        self._b = b = ir.Builder(loop.location)
        b.emit(*scan.before)
        self._starts = [b.read(variable) for variable in scan.variables]
        self._extents = [b.apply("max", extent, 0) for extent in loop.extents]
        if loop.extents[1:]:
            self._extents = [b.convert(extent, ir.I64) for extent in self._extents]
        self._count = functools.reduce(lambda p, q: b.apply("mul", p, q), self._extents)
        units = self._divided(self._divided(self._count, shape.shortest), shape.max_segments)
        self._length = b.apply("mul", b.apply("max", units, 1), shape.shortest)
        self._segments = b.convert(self._divided(self._count, self._length), ir.I32)

    def passes(self) -> Passes:
        b, location = self._b, self._loop.location
        earlier = b.apply("sub", self._segments, 1)  # Nothing needs the last segment's total.
        groups = self._divided(
            b.apply("select", b.apply("gt", earlier, 1), earlier, 0), self._shape.group
        )
        before, loops = b.finish(), []
        for extent, write in (
            (earlier, self._reduce),
            (groups, lambda group: self._join(group, earlier)),
            (self._segments, self._finish),
        ):
            self._b, index = ir.Builder(location), ir.Temp(ir.I32, "segment")
            write(index)
            loops.append(ir.Forall(ir.Label(), (index,), (extent,), self._b.finish(), location))
        loops[-1] = replace(loops[-1], label=self._loop.label)
        self._b = b = ir.Builder(location)
        with b.when(b.apply("gt", self._segments, 0)):
            for variable, value in zip(self._scan.variables, self._load(None), strict=True):
                b.write(variable, value)
        count = sum(map(words.count, [*self._results, *self._types * self._shape.max_segments]))
        buffer = self._buffer, ir.const(ir.I64, 4 * count)
        return Passes(before, tuple(loops), b.finish(), self._shape.lanes, buffer)

    def _divided(self, count: ir.Value, size: ir.Operand) -> ir.Value:
        """The quotient rounded up, by steps that cannot overflow."""
        b = self._b
        rest = b.convert(b.apply("gt", b.apply("rem", count, size), 0), ir.scalar_type(count))
        return b.apply("add", b.apply("quot", count, size), rest)

    def _places(self, segment: ir.Value | None) -> list[tuple[ir.Value, ir.Scalar]]:
        """Where a segment's state is kept; or for None, the variables' last values."""
        b, types = self._b, self._results
        place: ir.Value = ir.const(ir.I32, 0)
        if segment is not None:
            types, skipped = self._types, sum(map(words.count, self._results))
            size = sum(map(words.count, types))
            place = b.apply("add_nowrap", b.apply("mul_nowrap", segment, size), skipped)
        offsets = (sum(map(words.count, types[:k])) for k in range(len(types)))
        return [(b.apply("add_nowrap", place, k), t) for k, t in zip(offsets, types, strict=True)]

    def _load(self, segment: ir.Value | None) -> State:
        return [words.load(self._b, self._buffer, *place) for place in self._places(segment)]

    def _store(self, segment: ir.Value | None, state: State) -> None:
        for (at, _), value in zip(self._places(segment), state, strict=True):
            words.store(self._b, self._buffer, at, value)

    def _lane(self, scalar: ir.Scalar = ir.I32) -> ir.Value:
        if self._shape.lanes == 1:
            return ir.const(scalar, 0)
        return self._b.convert(self._b.apply("thread_idx.x"), scalar)

    def _each(self, run: ir.Value, first: ir.Value, stop: ir.Value, do: Callable[..., Any]) -> None:
        """Code for each of a run's positions that is below `stop`, in order."""
        b = self._b
        with b.count(run, "step") as step:
            position = b.apply("add_nowrap", first, step)
            with b.when(b.apply("lt", position, stop) if self._shape.lanes > 1 else ir.TRUE):
                do(position)

    def _moved(self, operation: str, state: State, lane: int) -> State:
        b = self._b
        wide = (b.convert(value, widened(t)) for value, t in zip(state, self._types, strict=True))
        return [*map(b.convert, [b.apply(operation, value, lane) for value in wide], self._types)]

    def _either(self, condition: ir.Value, a: State, b: State) -> State:
        return [self._b.apply("select", condition, *pair) for pair in zip(a, b, strict=True)]

    def _scan_lanes(self, carry: _Own, own: _Own) -> State:
        """The join of the carry and the earlier lanes' states. The carry takes in them all."""
        b, states, lane = self._b, self._states, self._lane()
        before, state = states.read(b, carry), states.read(b, own)
        if self._shape.lanes > 1:
            nothing = states.read(b, states.fresh(b))

            def earlier(state: State, distance: int) -> State:
                moved = self._moved("shuffle_up", state, distance)
                return self._either(b.apply("ge", lane, distance), moved, nothing)

            for distance in (1 << k for k in range(self._shape.lanes.bit_length() - 1)):
                state = states.join(b, earlier(state, distance), state)
            before = states.join(b, before, earlier(state, 1))
            state = self._moved("shuffle", state, self._shape.lanes - 1)
        states.absorb(b, carry, state)
        return before

    def _tiles(self, segment: ir.Value, do: Callable[[Callable[..., None]], None]) -> None:
        """Code for each tile of a segment. `do` gets a function that visits a lane's iterations."""
        b, shape, scalar = self._b, self._shape, ir.scalar_type(self._count)
        start = b.apply("mul_nowrap", b.convert(segment, scalar), self._length)
        size = b.apply("min", b.apply("sub_nowrap", self._count, start), self._length)

        def visit(run: ir.Value, first: ir.Value) -> Callable[..., None]:
            def each(body: Callable[[ir.Value], None]) -> None:
                self._each(run, first, size, lambda k: body(b.apply("add_nowrap", start, k)))

            return each

        if shape.lanes == 1:
            return do(visit(size, ir.const(scalar, 0)))
        with b.count(self._divided(size, shape.lanes * shape.run), "tile") as tile:
            thread = b.apply("flat_index", tile, shape.lanes, self._lane(scalar))
            return do(visit(ir.const(scalar, shape.run), b.apply("mul_nowrap", thread, shape.run)))

    def _indices(self, position: ir.Value) -> dict[Any, Any]:
        """The indices of the iteration at a position in the loop's order."""
        b, (first, *later), found = self._b, self._loop.indices, {}
        for index, extent in zip(reversed(later), reversed(self._extents), strict=False):
            found[index] = b.convert(b.apply("rem", position, extent), ir.scalar_type(index))
            position = b.apply("quot", position, extent)
        return {first: b.convert(position, ir.scalar_type(first)), **found}

    def _shares(self, each: Callable[..., None]) -> _Own:
        """The state of a lane's iterations in one tile."""
        own = self._states.fresh(self._b)
        each(lambda at: self._b.emit(*Cloner({**own, **self._indices(at)}).body(self._scan.share)))
        return own

    def _reduce(self, segment: ir.Value) -> None:
        b, carry = self._b, self._states.fresh(self._b)

        def tile(each: Callable[..., None]) -> None:
            self._scan_lanes(carry, self._shares(each))

        self._tiles(segment, tile)
        with b.when(b.apply("eq", self._lane(), 0)):
            self._store(segment, self._states.read(b, carry))

    def _join(self, group: ir.Value, count: ir.Value) -> None:
        """Replace each segment's total by the join of those of its group up to it."""
        b, states, shape = self._b, self._states, self._shape
        run = ir.const(ir.I32, shape.run) if shape.lanes > 1 else count
        own = states.fresh(b)
        first = b.apply("mul_nowrap", b.apply("flat_index", group, shape.lanes, self._lane()), run)
        if self._shape.lanes > 1:
            self._each(run, first, count, lambda k: states.absorb(b, own, self._load(k)))
            states.write(b, own, self._scan_lanes(states.fresh(b), own))

        def advance(segment: ir.Value) -> None:
            states.absorb(b, own, self._load(segment))
            self._store(segment, states.read(b, own))

        self._each(run, first, count, advance)

    def _finish(self, segment: ir.Value) -> None:
        b, states, variables = self._b, self._states, self._scan.variables
        carry = states.fresh(b)
        with b.when(b.apply("gt", segment, 0)):
            previous, size = b.apply("sub_nowrap", segment, 1), self._shape.group
            if self._shape.lanes > 1:
                own = states.fresh(b)
                with b.when(b.apply("lt", self._lane(), b.apply("quot", previous, size))):
                    states.write(
                        b, own, self._load(b.apply("flat_index", self._lane(), size, size - 1))
                    )
                self._scan_lanes(carry, own)
            states.absorb(b, carry, self._load(previous))

        def iteration(at: ir.Value) -> None:
            b.emit(*Cloner(self._indices(at)).body(self._loop.body))
            with b.when(b.apply("eq", at, b.apply("sub_nowrap", self._count, 1))):
                self._store(None, [b.read(variable) for variable in variables])

        def tile(each: Callable[..., None]) -> None:
            earlier = states.read(b, carry)
            if self._shape.lanes > 1:
                earlier = self._scan_lanes(carry, self._shares(each))
            states.write(b, {v: v for v in variables}, self._starts)
            states.deliver(b, earlier)
            each(iteration)

        self._tiles(segment, tile)
