"""A scan in three stages, for devices whose blocks cannot wait for each other (reduce, then scan).

1. Each segment of the iterations reduces their shares of the running values.
2. The segments' totals are scanned, on a GPU in groups of one tile each.
3. Each segment runs the loop's own body, from the values that the earlier segments leave.

Everything is joined in the loop's order, and the segments follow from the loop's length alone. So a
float scan has the same bits on every run.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gpubuild import ir
from gpubuild.transforms.cloning import Cloner

from ... import words
from ...dependence.carried import Scan
from ...reductions.kinds import State
from ...stages import Stage
from ..arithmetic import divide_up
from ..cooperative.groups import Lanes, Own
from ..strategy import Launches, Site, Strategy
from .sequence import Sequence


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
_CPU = _Shape(lanes=ir.WARP_SIZE, run=1, shortest=16384, max_segments=1024)
_WITHOUT_WARPS = _Shape(lanes=1, run=0, shortest=16384, max_segments=64)


@dataclass(frozen=True)
class Segments(Strategy):
    scan: Scan

    @property
    def tested(self) -> list[ir.Value]:
        return []

    def plan(self, site: Site) -> Launches:
        sequence = Sequence(site, self.scan)
        shape = _GPU if site.target.is_gpu else _CPU if site.target.cooperates else _WITHOUT_WARPS
        writer = _Writer(site, sequence, shape)
        return Launches(ir.TRUE, writer.stages(), sequence.load_results())


class _Writer:
    def __init__(self, site: Site, sequence: Sequence, shape: _Shape) -> None:
        self._site, self._sequence, self._shape = site, sequence, shape
        self._states, self._count = sequence.states, sequence.count
        self._b = host = site.host
        units = divide_up(host, divide_up(host, self._count, shape.shortest), shape.max_segments)
        self._length = host.apply("mul", host.apply("max", units, 1), shape.shortest)
        size = sum(map(words.count, self._states.types)) * shape.max_segments
        site.scratch_bytes = max(site.scratch_bytes, 4 * (sequence.result_words + size))

    def stages(self) -> list[Stage]:
        host, location = self._site.host, self._sequence.nest.location
        segments = host.convert(divide_up(host, self._count, self._length), ir.I32)
        # Nothing needs the last segment's total.
        earlier = host.apply("max", host.apply("sub", segments, 1), 0)
        to_join = host.apply("select", host.apply("gt", earlier, 1), earlier, 0)
        stages, block = list[Stage](), ir.const(ir.I32, self._shape.lanes)
        in_lanes = self._shape is _CPU and self._sequence.scan.commutes
        for blocks, write in (
            (earlier, self._reduce_in_lanes if in_lanes else self._reduce),
            (divide_up(host, to_join, self._shape.group), lambda group: self._join(group, earlier)),
            (segments, self._finish),
        ):
            self._b = ir.Builder(location)
            write(self._b.apply("block_idx.x"))
            stages.append(Stage(self._b.finish(), location, block, [blocks]))
        return stages

    def _places(self, segment: ir.Value) -> list[ir.Value]:
        """Where a segment's state is kept."""
        b, skipped = self._b, self._sequence.result_words
        return [b.apply("add_nowrap", at, skipped) for at in self._states.places(b, segment)]

    def _load(self, segment: ir.Value) -> State:
        pairs = zip(self._places(segment), self._states.types, strict=True)
        return [words.load(self._b, self._site.scratch, *pair) for pair in pairs]

    def _store(self, segment: ir.Value, state: State) -> None:
        for at, value in zip(self._places(segment), state, strict=True):
            words.store(self._b, self._site.scratch, at, value)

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

    def _scan_lanes(self, carry: Own, own: Own) -> State:
        """The join of the carry and the earlier lanes' states. The carry takes in them all."""
        b, states, lanes = self._b, self._states, self._shape.lanes
        before, total = states.read(b, carry), states.read(b, own)
        if lanes > 1:
            earlier, total = Lanes(b, ir.const(ir.I32, lanes), lanes).scan(states, own)
            before = states.join(b, before, earlier)
        states.absorb(b, carry, total)
        return before

    def _tiles(self, segment: ir.Value, do: Callable[[Callable[..., None]], None]) -> None:
        """Code for each tile of a segment. `do` gets a function that visits a lane's iterations."""
        b, shape, scalar = self._b, self._shape, self._sequence.scalar
        start = b.apply("mul_nowrap", b.convert(segment, scalar), self._length)
        size = b.apply("min", b.apply("sub_nowrap", self._count, start), self._length)

        def visit(run: ir.Value, first: ir.Value) -> Callable[..., None]:
            def each(body: Callable[[ir.Value], None]) -> None:
                self._each(run, first, size, lambda k: body(b.apply("add_nowrap", start, k)))

            return each

        if shape.lanes == 1:
            return do(visit(size, ir.const(scalar, 0)))
        with b.count(divide_up(b, size, shape.lanes * shape.run), "tile") as tile:
            thread = b.apply("flat_index", tile, shape.lanes, self._lane(scalar))
            return do(visit(ir.const(scalar, shape.run), b.apply("mul_nowrap", thread, shape.run)))

    def _shares(self, each: Callable[..., None]) -> Own:
        """The state of a lane's iterations in one tile."""
        b, sequence, own = self._b, self._sequence, self._states.fresh(self._b)
        share = sequence.scan.share
        each(lambda at: b.emit(*Cloner({**own, **sequence.indices(b, at)}).body(share)))
        return own

    def _reduce(self, segment: ir.Value) -> None:
        b, carry = self._b, self._states.fresh(self._b)

        def tile(each: Callable[..., None]) -> None:
            self._scan_lanes(carry, self._shares(each))

        self._tiles(segment, tile)
        with b.when(b.apply("eq", self._lane(), 0)):
            self._store(segment, self._states.read(b, carry))

    def _reduce_in_lanes(self, segment: ir.Value) -> None:
        """Each lane has its own total. Only the last segment could end in part of a vector."""
        b, states, scalar = self._b, self._states, self._sequence.scalar
        lanes = Lanes(b, ir.const(ir.I32, ir.WARP_SIZE), ir.WARP_SIZE)
        start = b.apply("mul_nowrap", b.convert(segment, scalar), self._length)

        def each(body: Callable[[ir.Value], None]) -> None:
            with b.count(b.apply("quot", self._length, ir.WARP_SIZE), "step") as step:
                within = b.apply("flat_index", step, ir.WARP_SIZE, b.convert(lanes.rank, scalar))
                body(b.apply("add_nowrap", start, within))

        total = lanes.reduce(states, self._shares(each))
        with b.when(lanes.is_leader):
            self._store(segment, total)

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
        b, states, sequence = self._b, self._states, self._sequence
        starts, carry = sequence.values(b), states.fresh(b)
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
            sequence.run(b, at)
            if self._shape.lanes > 1:
                with b.when(b.apply("eq", at, b.apply("sub_nowrap", self._count, 1))):
                    sequence.store_results(b)

        def tile(each: Callable[..., None]) -> None:
            earlier = states.read(b, carry)
            if self._shape.lanes > 1:
                earlier = self._scan_lanes(carry, self._shares(each))
            sequence.resume(b, starts, earlier)
            each(iteration)

        self._tiles(segment, tile)
        if self._shape.lanes == 1:
            with b.when(b.apply("eq", b.apply("add", segment, 1), b.apply("grid_dim.x"))):
                sequence.store_results(b)
