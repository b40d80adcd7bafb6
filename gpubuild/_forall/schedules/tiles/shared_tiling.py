"""Shared-memory tiling: passes an inner loop's loads through shared memory, a chunk at a time.

It suits loads that a tile's rows or columns share, as in a matrix product, and those by which each
iteration walks its own row. A new loop runs the whole chunks, and leaves the remainder to the old
one. On a GPU, each thread fetches its part of the next chunk while it works on this one.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from operator import is_not

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Polynomial
from gpubuild.analysis.alias import changes
from gpubuild.analysis.loops import CountedLoop, counted_loop
from gpubuild.analysis.slices import ForwardSlice, backward_slice
from gpubuild.transforms.cloning import clone

from ...arrays import KernelArrays
from ...ownership import Ownership


@dataclass(frozen=True)
class _Panel:
    """The elements that one load reaches, for a tile and a chunk."""

    load: ir.Load
    direction: int
    """Whether it depends on the index along x (0) or on that along y (1)."""
    addressing: ir.Body
    runs_with_counter: bool
    """Whether its elements are adjacent from one iteration to the next, and not across the tile."""
    is_strided: bool
    """Whether, besides, neighbouring iterations are not known to read nearly the same elements."""


@dataclass(frozen=True)
class Side:
    """A tile along x or y."""

    index: ir.Temp
    extent: ir.Value
    corner: ir.Value
    span: int
    slot: ir.Temp
    """Stands for an iteration's place in the tile, as an I32."""


@dataclass(frozen=True)
class SharedTiling:
    """An inner loop that all threads run alike, and its panels."""

    counting: CountedLoop
    panels: tuple[_Panel, ...]
    chunk: int = 0

    def _layout(self, panel: _Panel, span: int) -> tuple[int, int, int]:
        """The steps across the tile and between iterations, and the count of elements."""
        if not panel.runs_with_counter:
            return 1, span, span * self.chunk
        pitch = self.chunk + (panel.direction == 0)  # An odd one spreads lanes over the banks.
        return pitch, 1, span * pitch

    @property
    def weight(self) -> int:
        """The bytes of its panels that one iteration reads in one iteration."""
        return sum(ir.scalar_type(panel.load.result).size for panel in self.panels)

    def of_own_rows(self) -> SharedTiling | None:
        """This, for only the loads in which neighbours along x walk rows that lie apart."""
        bound = self.counting.bound
        is_short = isinstance(bound, ir.Const) and bound.value < ir.WARP_SIZE
        panels = tuple(panel for panel in self.panels if panel.direction == 0 and panel.is_strided)
        if is_short or not panels or dataflow.holds(self.counting.rest, ir.Loop):
            return None
        return replace(self, panels=panels)

    def fitted(
        self, spans: Sequence[int], block: int, room: int, chunks: Sequence[int]
    ) -> SharedTiling | None:
        """This, with the longest chunk that fits a tile and gives every thread an equal part."""
        for chunk in chunks:
            tried, size = replace(self, chunk=chunk), 0
            for panel in self.panels:
                count = tried._layout(panel, spans[panel.direction])[2]
                size += count * ir.scalar_type(panel.load.result).size
            if size <= room and min(spans) * chunk >= block:
                return tried
        return None

    def apply(self, body: ir.Body, sides: Sequence[Side], block: int, on_gpu: bool) -> ir.Body:
        """The loop's body with the new loop. Every thread of the block must run it."""
        counting, chunk = self.counting, self.chunk
        builder = ir.Builder(counting.loop.location)
        scalar = ir.scalar_type(counting.counter)
        # The bound may be computed inside the loop.
        copies: dict[ir.Value, ir.Value] = {}
        builder.emit(*clone(counting.header, copies))
        bound = copies.get(counting.bound, counting.bound)

        def has_chunk(first: ir.Value) -> ir.Value:
            left = builder.apply("sub", bound, first)
            return builder.apply(
                "and", builder.apply("lt", first, bound), builder.apply("ge", left, chunk)
            )

        parts = [
            _Part(self, panel, sides[panel.direction], builder, block) for panel in self.panels
        ]
        # A core runs ahead by itself, and its block is one warp.
        ahead, barrier = (parts, "barrier") if on_gpu else ([], "warp_barrier")
        with builder.when(has_chunk(start := builder.read(counting.variable))):
            for part in ahead:
                part.fetch(start)
            with builder.loop("chunks") as label:
                first = builder.read(counting.variable)
                for part in parts:
                    part.share() if on_gpu else part.copy(first)
                builder.perform(barrier)
                following = builder.apply("add", first, chunk)
                with builder.when(goes_on := has_chunk(following)):
                    for part in ahead:
                        part.fetch(following)
                with builder.count(ir.const(ir.I32, chunk), "step") as step:
                    counter = builder.apply("add", first, builder.convert(step, scalar))
                    rest = _redirected(counting.header[1:] + counting.rest, parts, step)
                    builder.emit(*clone(rest, {counting.counter: counter}))
                builder.perform(barrier)
                builder.write(counting.variable, following)
                with builder.when(builder.apply("not", goes_on)):
                    builder.leave(label)

        def insert(statement: ir.Statement) -> Iterator[ir.Statement]:
            if isinstance(statement, ir.Loop) and statement.label is counting.loop.label:
                yield from builder.finish()
            yield statement

        return ir.rewrite(body, insert)


class _Part:
    """The elements of a panel that one thread brings to shared memory."""

    def __init__(
        self, tiling: SharedTiling, panel: _Panel, side: Side, builder: ir.Builder, block: int
    ) -> None:
        self.load, self._panel, self._side, self._builder = panel.load, panel, side, builder
        self._chunk, self._block = tiling.chunk, block
        self._counter, element = tiling.counting.counter, ir.scalar_type(panel.load.result)
        self._across, self._along, count = tiling._layout(panel, side.span)
        self._array = ir.Allocation(
            "panel", ir.Pointer(element, ir.Space.SHARED), count, alignment=16
        )
        self._held: dict[ir.Variable, tuple[ir.Value, ir.Value]] = {}
        """Each element's variable, with its place in the tile and its iteration."""
        row = tiling.chunk if panel.runs_with_counter else side.span
        for first in range(0, side.span * tiling.chunk, block):
            number = builder.apply("add_nowrap", builder.apply("thread_idx.x"), first)
            fast = builder.apply("and", number, row - 1)
            slow = builder.apply("shr", number, row.bit_length() - 1)
            place = (slow, fast) if panel.runs_with_counter else (fast, slow)
            self._held[ir.Variable(element, "fetched")] = place

    def address(self, builder: ir.Builder, slot: ir.Value, step: ir.Value) -> ir.Address:
        terms = (
            builder.apply("mul_nowrap", slot, self._across),
            builder.apply("mul_nowrap", step, self._along),
        )
        return ir.Address(self._array, builder.apply("add_nowrap", *terms))

    def own_address(self, builder: ir.Builder, step: ir.Value) -> ir.Address:
        return self.address(builder, self._side.slot, step)

    def _element(self, first: ir.Value, slot: ir.Value, step: ir.Value) -> ir.Value:
        builder, side = self._builder, self._side
        index = builder.apply(
            "add_nowrap", side.corner, builder.convert(slot, ir.scalar_type(side.corner))
        )
        values: dict[ir.Value, ir.Value] = {
            side.index: builder.apply("min", index, builder.apply("sub", side.extent, 1)),
            self._counter: builder.apply(
                "add", first, builder.convert(step, ir.scalar_type(first))
            ),
        }
        builder.emit(*clone((*self._panel.addressing, self.load), values))
        return values[self.load.result]

    def copy(self, first: ir.Value) -> None:
        """Bring a chunk of each row to shared memory at once."""
        builder = self._builder
        with builder.count(ir.const(ir.I32, self._side.span), "row") as slot:
            for start in range(0, self._chunk, self._block):
                step = builder.apply("add_nowrap", builder.apply("thread_idx.x"), start)
                builder.store(self.address(builder, slot, step), self._element(first, slot, step))

    def fetch(self, first: ir.Value) -> None:
        for variable, (slot, step) in self._held.items():
            self._builder.write(variable, self._element(first, slot, step))

    def share(self) -> None:
        for variable, (slot, step) in self._held.items():
            self._builder.store(
                self.address(self._builder, slot, step), self._builder.read(variable)
            )


def _redirected(body: ir.Body, parts: Sequence[_Part], step: ir.Value) -> ir.Body:
    by_result: Mapping[ir.Value, _Part] = {part.load.result: part for part in parts}

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Load) and statement.result in by_result:
            builder = ir.Builder(statement.location)
            address = by_result[statement.result].own_address(builder, step)
            yield from builder.finish()
            statement = replace(statement, address=address)
        yield statement

    return ir.rewrite(body, change)


def find_shared_tilings(
    nest: ir.Forall, indices: Sequence[ir.Temp], own: Sequence[ir.Variable], memory: KernelArrays
) -> Iterator[SharedTiling]:
    """The inner loops that all of a tile runs alike. `indices` run along x, and perhaps along y.

    `own` are the variables of the reductions.
    """
    body, subscripts = nest.body, Ownership(nest, memory.definitions).subscripts
    definitions, written = ir.definitions(body), changes(body)
    influences = [ForwardSlice(body, [index]).values for index in indices]
    either = ForwardSlice(body, [*indices, *own])
    for counting in filter(None, map(counted_loop, ir.walk(body))):
        differs = (
            either.controls(counting.loop) or {counting.counter, counting.bound} & either.values
        )
        # A thread loads for other iterations, and so cannot rely on checks that only those make.
        through = itertools.takewhile(partial(is_not, counting.loop), ir.walk(body))
        is_checked = any(isinstance(s, ir.Check) for s in (*through, *ir.walk(counting.loop.body)))
        if differs or is_checked or not counting.step:
            continue
        panels = []
        for load in counting.rest:
            if not isinstance(load, ir.Load) or any(memory.may_alias(load, w) for w in written):
                continue
            reached = [load.result in influence for influence in influences]
            pure = tuple(filter(ir.is_pure, ir.walk(body)))
            wanted = backward_slice(pure, ir.operands(load))
            inputs = {v for v, step in definitions.items() if v in wanted and not ir.is_pure(step)}
            if (
                sum(reached) == 1
                and inputs == {counting.counter}
                and load.result.type is not ir.BOOL
            ):
                direction, subscript = reached.index(True), subscripts.of(load.address.index)
                in_order = subscript.coefficient(counting.counter) == Polynomial.of(1)
                is_near = subscript.coefficient(indices[direction]).is_small
                addressing = tuple(s for s in pure if ir.result(s) in wanted)
                panels.append(
                    _Panel(load, direction, addressing, in_order, in_order and not is_near)
                )
        yield SharedTiling(counting, tuple(panels))
