"""Balances rows of unequal lengths, as in the product of a CSR matrix and a vector.

A row gets as many lanes as the average length calls for. A far longer one would hold up the others,
so it is left to a second stage, where a whole warp or a whole block takes it.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import changes
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.transforms.cloning import clone

from ...dependence.inner_loops import has_large_stride, slides, walks_own_rows
from ...dependence.slicing import executable_slice
from ...stages import Stage
from ..arithmetic import clamp, divide_up, log2_up, product, saturated
from ..replication import copies_that_fit
from ..strategy import Launches, Site, Strategy
from .frame import Frame
from .groups import Group, Lanes, ScatteredLanes, WholeBlock
from .shared_loops import SharedLoop
from .sweeps import Layout, share
from .worksharing import Worksharing

_BLOCK = 256
_SHORT_ROWS_BLOCK = 512
"""Neighbouring rows often gather the same elements, which a block then finds in its cache."""
_COPIES, _BLOCK_COPIES = 4, 8
_LANES_PASSES, _WARP_PASSES = 4, 16
"""A row that would take its lanes or a warp more goes to the next larger group."""
_BLOCKS_PER_UNIT, _MAX_SPAN = 16, 2048
"""The second stage aims at so many blocks, each of which looks at no more than so many rows."""


@dataclass(frozen=True)
class Ragged(Strategy):
    work: Worksharing
    shape: tuple[ir.Value, ...]
    """That of an array whose longest axis the rows divide among them."""
    probe: ir.Body
    """The part of an iteration that finds its row's `length`, which is vast if it needs order."""
    length: ir.Variable

    @property
    def tested(self) -> list[ir.Value]:
        return [*self.shape]

    def plan(self, site: Site) -> Launches:
        host, location = site.host, self.work.nest.location
        rows, fits = product(host, site.loop.nest.extents)
        fits = host.apply("and", fits, host.apply("le", rows, ir.I32.maximum - _MAX_SPAN))
        writer = _Writer(self, site, rows)
        if site.loop.reductions:  # Only one stage can publish them.
            return Launches(fits, [writer.stage(_BLOCK, with_long=True)])
        first = writer.stage(min(_SHORT_ROWS_BLOCK, site.target.max_block), with_long=False)
        blocks = host.apply("mul", site.device.units, _BLOCKS_PER_UNIT)
        span, frame = clamp(host, host.apply("quot", rows, blocks), 1, _MAX_SPAN), Frame(site, [0])
        with frame.each_tile(tiles := divide_up(host, rows, span)) as tile:
            writer.long_rows(frame, tile, span)
        second = Stage(frame.builder.finish(), location, ir.const(ir.I32, _BLOCK), [tiles])
        return Launches(fits, [first, second])


class _Writer:
    def __init__(self, strategy: Ragged, site: Site, rows: ir.Value) -> None:
        host, self._strategy, self._work = site.host, strategy, strategy.work
        self._site, self._rows = site, rows
        self._layout = Layout(copies := copies_that_fit(self._work.bodies, _COPIES, site.target))
        elements = reduce(partial(host.apply, "max"), strategy.shape)
        average = host.apply("quot", saturated(host, elements), rows)
        wanted = host.apply("max", divide_up(host, average, copies), 1)
        self._shift = shift = clamp(host, log2_up(host, wanted), 0, 5)
        self._for_warp = ir.const(ir.I32, copies * _WARP_PASSES * ir.WARP_SIZE)
        few = host.apply("shl", copies * _LANES_PASSES, shift)
        self._for_lanes = host.apply("select", host.apply("lt", shift, 5), few, self._for_warp)

    def _exceeds(self, b: ir.Builder, most: ir.Value) -> ir.Value:
        length = self._strategy.length
        return b.apply("gt", b.read(length), b.convert(most, ir.scalar_type(length)))

    def stage(self, block: int, with_long: bool) -> Stage:
        host, frame, shift = self._site.host, Frame(self._site, [0]), self._shift
        b, each = frame.builder, host.apply("shr", block, shift)
        lanes = ScatteredLanes(b, b.apply("shl", 1, shift), block)
        with frame.each_tile(tiles := divide_up(host, self._rows, each)) as tile:
            row = b.apply("flat_index", tile, each, b.apply("shr", b.apply("thread_idx.x"), shift))
            # A thread past the end looks at the last row, so that there is only one branch.
            with frame.iteration(b.apply("min", row, b.apply("sub", self._rows, 1))):
                b.emit(*clone(self._strategy.probe, {}))
                is_short = b.apply("not", self._exceeds(b, self._for_lanes))
                with b.when(b.apply("and", is_short, b.apply("lt", row, self._rows))):
                    share(self._work, lanes, self._layout, tested=self._work.loops[0])
            if with_long:
                self.long_rows(frame, tile, each)
                b.perform("barrier")
        body, grid = frame.finish(lanes.is_leader, block), [frame.blocks(tiles, block)]
        return Stage(body, b.location, ir.const(ir.I32, block), grid)

    def long_rows(self, frame: Frame, tile: ir.Value, span: ir.Value) -> None:
        """Each thread looks at a few of a tile's rows. Neighbouring ones go to different warps."""
        b, thread = frame.builder, frame.builder.apply("thread_idx.x")
        first = b.apply("mul_nowrap", tile, span)
        end = b.apply("min", b.apply("add_nowrap", first, span), self._rows)

        def row_of(voter: ir.Value, turn: ir.Value) -> ir.Value:
            lane, warp = b.apply("and", voter, ir.WARP_SIZE - 1), b.apply("shr", voter, 5)
            within = b.apply("flat_index", lane, _BLOCK // ir.WARP_SIZE, warp)
            return b.apply("add", first, b.apply("flat_index", turn, _BLOCK, within))

        long, longer = (b.variable(ir.const(ir.U32, 0), "turns") for _ in range(2))
        with b.count(divide_up(self._site.host, span, _BLOCK), "turn") as turn:
            row = row_of(thread, turn)
            with b.when(b.apply("lt", row, end)), frame.iteration(row):
                b.emit(*clone(self._strategy.probe, {}))
                for bits, most in ((long, self._for_lanes), (longer, self._for_warp)):
                    bit = b.convert(self._exceeds(b, most), ir.U32)
                    bit = b.apply("shl", bit, b.convert(turn, ir.U32))
                    b.write(bits, b.apply("or", b.read(bits), bit))
        with _each_bit_of_warp(b, b.apply("xor", b.read(long), b.read(longer))) as place:
            warp = Lanes(b, ir.const(ir.I32, ir.WARP_SIZE), _BLOCK)
            self._row(frame, row_of(*place), warp, self._layout, self._work.loops[0])
        with _each_bit_of_block(b, b.read(longer)) as place:
            copies = copies_that_fit(self._work.bodies, _BLOCK_COPIES, self._site.target)
            row = row_of(*place)
            with b.when(b.apply("lt", row, end)):  # A thread whose check failed has left garbage.
                self._row(frame, row, WholeBlock(b), Layout(copies))

    def _row(
        self,
        frame: Frame,
        row: ir.Value,
        group: Group,
        layout: Layout,
        tested: SharedLoop | None = None,
    ) -> None:
        """A row out of its turn. It counts toward the reductions only in the group's leader."""
        b, partials = frame.builder, self._site.partials
        own = {variable: variable for variable in frame.reduced}
        with frame.iteration(row):
            before = partials.read(b, own)
            partials.reset(b, own)
            share(self._work, group, layout, tested)
            with b.when(b.apply("not", group.is_leader)):
                partials.reset(b, own)
            partials.absorb(b, own, before)


@contextmanager
def _each_bit(b: ir.Builder, word: ir.Value) -> Iterator[ir.Value]:
    bits = b.variable(word, "bits")
    with b.loop() as label:
        with b.when(b.apply("eq", b.read(bits), 0)):
            b.leave(label)
        left = b.read(bits)
        b.write(bits, b.apply("and", left, b.apply("sub", left, 1)))
        yield b.apply("ctz", left)


@contextmanager
def _each_bit_of_warp(b: ir.Builder, own: ir.Value) -> Iterator[tuple[ir.Value, ir.Value]]:
    """Code that the whole warp runs for each bit of each thread's word, given their numbers."""
    first = b.apply("and", b.apply("thread_idx.x"), -ir.WARP_SIZE)
    with (
        _each_bit(b, b.apply("ballot", b.apply("ne", own, 0))) as lane,
        _each_bit(b, b.apply("shuffle", own, lane)) as bit,
    ):
        yield b.apply("or", first, lane), bit


@contextmanager
def _each_bit_of_block(b: ir.Builder, own: ir.Value) -> Iterator[tuple[ir.Value, ir.Value]]:
    """The same for the whole block."""
    thread, warps = b.apply("thread_idx.x"), _BLOCK // ir.WARP_SIZE
    shared = ir.Pointer(ir.U32, ir.Space.SHARED)
    words, votes = ir.Allocation("words", shared, _BLOCK), ir.Allocation("votes", shared, warps)
    b.store(ir.Address(words, thread), own)
    vote = b.apply("ballot", b.apply("ne", own, 0))
    with b.when(b.apply("eq", b.apply("and", thread, ir.WARP_SIZE - 1), 0)):
        b.store(ir.Address(votes, b.apply("shr", thread, 5)), vote)
    b.perform("barrier")
    seen: Iterator[ir.Value] = (
        b.load(ir.Address(votes, ir.const(ir.I32, k))) for k in range(warps)
    )
    with (
        b.when(b.apply("ne", reduce(partial(b.apply, "or"), seen), 0)),
        b.count(ir.const(ir.I32, warps), "warp") as warp,
        _each_bit(b, b.load(ir.Address(votes, warp))) as lane,
    ):
        voter = b.apply("flat_index", warp, ir.WARP_SIZE, lane)
        with _each_bit(b, b.load(ir.Address(words, voter))) as bit:
            yield voter, bit


def _probe(work: Worksharing, length: ir.Variable) -> ir.Body | None:
    first, location, scalar = work.loops[0], work.nest.location, ir.scalar_type(length)

    end = ir.Label("probe")

    def note(statement: ir.Statement) -> ir.Body:
        if not (isinstance(statement, ir.Loop) and statement.label is first.counted.loop.label):
            return (statement,)
        b = ir.Builder(location)
        b.emit(*first.setup)
        b.write(length, b.apply("select", first.conflicts, scalar.maximum, first.extent))
        return (*b.finish(), ir.Break(end, location))

    start = ir.Write(length, ir.const(scalar, 0), location)
    rest = ir.Block(end, ir.rewrite(work.nest.body, note), location)
    noting = replace(work.nest, body=(start, rest))
    found = executable_slice(noting, work.memory, variables=[length])
    # A row is probed again after it has run.
    pairs = itertools.product(ir.accesses(found or ()), changes(work.nest.body))
    is_steady = not any(itertools.starmap(work.memory.may_alias, pairs))
    return found if found and is_steady and not dataflow.holds(found, ir.Loop) else None


def ragged(work: Worksharing) -> list[Strategy]:
    """The strategy, if each iteration finds a row's length and then walks part of an array."""
    first = work.loops[0]
    length = ir.Variable(first.extent.type, "length")
    if (
        len(work.nest.indices) > 1
        or work.invariants.inputs(first.extent) is not None
        or slides(first.walk, work.nest, work.memory)
        or any(has_large_stride(loop.walk, work.memory) for loop in work.loops)
        or walks_own_rows(first.walk, work.nest, work.memory)
        or not (probe := _probe(work, length))
    ):
        return []
    moving = ForwardSlice(first.nest.body, first.nest.indices).values
    for access in ir.accesses(first.nest.body):
        shape = work.memory.shapes.get(access.address.base, ())
        if shape and access.address.index in moving:
            return [Ragged(work, tuple(shape), probe, length)]
    return []
