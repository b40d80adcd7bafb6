"""What all contraction strategies share: the grid, a pipeline of panels, and the epilogue.

A block takes one tile of the product. While it multiplies one pair of panels, the copies of the
next few are under way. At the end its sums pass through shared memory, so that the epilogue runs
with neighbouring threads along a row, whatever registers the sums were in.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import ClassVar

from gpubuild import ir

from ...reductions.partials import MAX_BLOCKS
from ...stages import Requirement, Stage
from ..arithmetic import all_of, divide_up, product, saturated, unravel
from ..replication import replicate
from ..strategy import Launches, Site, Strategy
from .indices import Index, constant, counting, perform, thread_index
from .panels import Layout, Panels, Span
from .recognition import Contraction, Factor

_GROUP = 8
"""Blocks go down so many rows of tiles before the next column, which keeps both factors cached."""
_NARROWEST, _SMALLEST_AREA = 8, 1024
_FEW_BLOCKS, _LONG_SUM = 4, 2048
"""With fewer blocks and a longer sum, strategies that share out the sum are faster."""
_EPILOGUE_STATEMENTS = 320


@dataclass(frozen=True)
class Tile:
    """A block's share of the product."""

    rows: int
    columns: int
    depth: int
    """The steps of the sum in one panel."""
    slots: int
    """How many panels of each factor shared memory holds."""
    warps: tuple[int, int]
    """How many lie along the rows and along the columns."""
    resident: int
    """How many blocks a multiprocessor should have registers for."""
    percent: int = 0
    """The least share of the multiprocessors that must get a block, or else smaller tiles win."""

    @property
    def threads(self) -> int:
        return self.warps[0] * self.warps[1] * ir.WARP_SIZE

    @property
    def warp_shape(self) -> tuple[int, int]:
        return self.rows // self.warps[0], self.columns // self.warps[1]

    def warp_corner(self, b: ir.Builder) -> tuple[Index, Index]:
        warp, (rows, columns) = thread_index(b) // ir.WARP_SIZE, self.warp_shape
        return warp % self.warps[0] * rows, warp // self.warps[0] * columns


class Ring:
    """The slots of shared memory, which hold one pair of panels after another."""

    def __init__(self, b: ir.Builder, tile: Tile, panels: Sequence[Panels], length: ir.Value):
        self.panels, self._b, self._tile, self._length = panels, b, tile, length
        self._count = divide_up(b, length, tile.depth)
        self._wide = [each.allows_wide(b) for each in panels]
        self.is_all_wide = all_of(b, self._wide)
        self._fetched = b.variable(ir.const(ir.scalar_type(length), 0), "fetched")
        self._free = b.variable(ir.const(ir.I32, 0), "free")

    def after(self, slot: Index) -> Index:
        wraps = self._b.apply("eq", slot.value, self._tile.slots - 1)
        return Index(self._b, self._b.apply("select", wraps, 0, (slot + 1).value))

    def fetch(self) -> None:
        """Start the next pair's copies, as one group, which is empty after the last pair."""
        b = self._b
        number, slot = b.read(self._fetched), Index(b, b.read(self._free))
        with b.when(b.apply("lt", number, self._count)):
            steps = Span.of(b, number, self._tile.depth, self._length)
            for panels, is_wide in zip(self.panels, self._wide, strict=True):
                panels.fetch(b, slot, steps, is_wide)
        b.perform("commit_copies")
        b.write(self._fetched, b.apply("add_nowrap", number, 1))
        b.write(self._free, self.after(slot).value)

    def start(self, ahead: int) -> None:
        with counting(self._b, ahead, 1):
            self.fetch()

    def wait(self, pending: int) -> None:
        perform(self._b, "await_copies", ir.const(ir.I32, pending))

    @contextmanager
    def each_pair(self) -> Iterator[Index]:
        """The body of the main loop, given the slot of its panels."""
        b = self._b
        current = b.variable(ir.const(ir.I32, 0), "slot")
        with counting(b, Index(b, self._count), 1):
            slot = Index(b, b.read(current))
            yield slot
            b.write(current, self.after(slot).value)


@dataclass(frozen=True)
class Pipelined(Strategy):
    """A contraction in tiles of one shape. A subclass says how a block multiplies its panels."""

    contraction: Contraction
    tile: Tile

    run: ClassVar[int] = 2
    """How many of a thread's sums are adjacent in a row."""
    swap: ClassVar[int] = 0
    """With 1, neighbouring sums change places in shared memory."""

    @abstractmethod
    def layout(self, factor: Factor, span: int) -> Layout: ...

    @abstractmethod
    def multiply(self, b: ir.Builder, ring: Ring, sums: ir.Allocation) -> None:
        """The main loop, which adds the whole product to each thread's array of sums."""

    def position(self, number: Index) -> tuple[Index, Index]:
        """The row and column, within its warp's part, of one of a thread's runs of sums.

        By default they are the results of tensor cores: fragments of 16 by 8, row after row.
        """
        lane, across = thread_index(number.builder) % ir.WARP_SIZE, self.tile.warp_shape[1] // 8
        row = lane // 4 + number % 2 * 8 + number // (2 * across) * 16
        return row, lane % 4 * 2 + number // 2 % across * 8

    @property
    def tested(self) -> list[ir.Value]:
        return self.contraction.inputs

    @property
    def _spans(self) -> list[tuple[Factor, int]]:
        return [*zip(self.contraction.factors, (self.tile.rows, self.tile.columns), strict=True)]

    @property
    def _pitch(self) -> int:
        """Of the sums in shared memory. With it, a warp's stores fall into different banks."""
        return self.tile.columns + 16 // self.run

    @property
    def _shared_bytes(self) -> int:
        tile = self.tile
        pair = sum(self.layout(each, span).count * each.type.size for each, span in self._spans)
        sums = tile.rows * self._pitch * ir.scalar_type(self.contraction.sum).size
        return max(pair * tile.slots, sums)

    def plan(self, site: Site) -> Launches:
        return replace(self, contraction=self.contraction.on_host(site.host)).on_host(site)

    def counts(self, host: ir.Builder) -> list[ir.Value]:
        """The tiles along the rows and the columns, and the batches."""
        extent, batches = self.contraction.extent, self.contraction.batches
        sides = [divide_up(host, extent(factor.index), span) for factor, span in self._spans]
        return [*sides, *map(extent, batches)]

    def on_host(self, site: Site) -> Launches:
        """As `plan`, for a contraction whose extents the host has computed."""
        host, contraction, tile = site.host, self.contraction, self.tile
        tiles, fits = product(host, counts := self.counts(host))
        requirement = Requirement(self._shared_bytes)
        suits = all_of(host, [requirement.is_met, fits, *self._is_worth_it(site, tiles)])

        b = ir.Builder(contraction.nest.location)
        state, block = site.partials.fresh(b), b.apply("block_idx.x")
        if site.loop.reductions:
            blocks = host.apply("min", tiles, MAX_BLOCKS)
            with b.count(divide_up(b, b.apply("sub", tiles, block), blocks), "tile") as turn:
                self._one_tile(b, site, b.apply("flat_index", turn, blocks, block), counts, state)
                b.perform("barrier")
            site.partials.publish(b, site.partials.read(b, state), constant(b, tile.threads).value)
        else:
            blocks, number = tiles, b.apply("add_nowrap", site.device.origin[0], block)
            self._one_tile(b, site, number, counts, state)
        stage = Stage(b.finish(), b.location, ir.const(ir.I32, tile.threads), [blocks])
        stage.requirement, stage.min_blocks = requirement, tile.resident
        return Launches(suits, [stage])

    def _is_worth_it(self, site: Site, tiles: ir.Value) -> Iterator[ir.Value]:
        host, length = site.host, self.contraction.length
        sides = [saturated(host, self.contraction.extent(f.index)) for f, _ in self._spans]
        yield from (host.apply("le", *pair) for pair in self.contraction.limits)
        yield host.apply("ge", length, _NARROWEST)
        yield host.apply("lt", length, ir.scalar_type(length).maximum)  # It may have been cut down.
        if percent := self.tile.percent:
            least = host.apply("quot", host.apply("mul", site.device.units, percent), 100)
            yield host.apply("ge", tiles, least)
            for side, (_, span) in zip(sides, self._spans, strict=True):
                yield host.apply("gt", side, span // 2)
            return
        yield host.apply("ge", host.apply("min", *sides), _NARROWEST)
        area = host.apply("mul", *(host.apply("min", side, _SMALLEST_AREA) for side in sides))
        yield host.apply("ge", area, _SMALLEST_AREA)
        is_short = host.apply("le", length, _LONG_SUM)
        yield host.apply("or", is_short, host.apply("ge", tiles, _FEW_BLOCKS))

    def _one_tile(
        self,
        b: ir.Builder,
        site: Site,
        number: ir.Value,
        counts: Sequence[ir.Value],
        state: Mapping[ir.Variable, ir.Variable],
    ) -> None:
        contraction, tile = self.contraction, self.tile
        down, across = (b.convert(count, ir.I32) for count in counts[:2])
        number, *others = unravel(b, number, [b.apply("mul", down, across), *counts[2:]])
        batch = dict[ir.Value, ir.Value](zip(contraction.batches, others, strict=True))
        element = contraction.factors[0].type
        shared = ir.Allocation("panels", ir.Pointer(element, ir.Space.SHARED), None, alignment=1024)
        panels, first = list[Panels](), 0
        corner, length = _grouped(b, number, down, across), contraction.length_in(b, batch)
        for (factor, span), place in zip(self._spans, corner, strict=True):
            layout, extent = self.layout(factor, span), contraction.extent(factor.index)
            rows, extents = Span.of(b, place, span, extent), (extent, length)
            panels.append(Panels(factor, layout, shared, first, tile.threads, batch, rows, extents))
            first += layout.count * tile.slots

        scalar, count = ir.scalar_type(contraction.sum), tile.rows * tile.columns // tile.threads
        sums = ir.Allocation("sums", ir.Pointer(scalar, ir.Space.LOCAL), count)
        with counting(b, count) as each:
            b.store(each.address(sums), 0)
        self.multiply(b, Ring(b, tile, panels, length), sums)
        b.perform("barrier")

        staged = ir.Allocation("staged", ir.Pointer(scalar, ir.Space.SHARED), None, alignment=16)
        top, left = tile.warp_corner(b)
        with counting(b, count // self.run) as each:
            row, column = self.position(each)
            start = (top + row) * self._pitch + left + column
            for k in range(self.run):
                b.store(
                    (start + (k ^ self.swap)).address(staged),
                    b.load((each * self.run + k).address(sums)),
                )
        b.perform("barrier")
        self._epilogue(b, site, staged, panels, state)

    def _epilogue(
        self,
        b: ir.Builder,
        site: Site,
        staged: ir.Allocation,
        panels: Sequence[Panels],
        state: Mapping[ir.Variable, ir.Variable],
    ) -> None:
        """A thread keeps to one column, and takes several rows at once where the tile has them."""
        contraction, tile, (rows, columns) = self.contraction, self.tile, panels
        room = _EPILOGUE_STATEMENTS // sum(1 for _ in ir.walk(contraction.epilogue))
        copies = next((count for count in (16, 8, 4, 2) if count <= room), 1)
        thread, step = thread_index(b), tile.threads // tile.columns * copies
        column, height = thread % tile.columns, rows.span.length

        def finish(top: Index, count: int) -> None:
            places = []
            for row in map(top.__add__, range(count)):
                total = b.load((row * self._pitch + (column ^ self.swap)).address(staged))
                at = {**rows.batch, rows.factor.index: rows.span.at(row), contraction.sum: total}
                at[columns.factor.index] = columns.span.at(column)
                places.append((at, ir.TRUE))
            b.emit(*replicate(contraction.epilogue, places, state, site.memory))

        turns = (height + step - 1) // step
        with b.when(column.is_below(columns.span.length)), counting(b, turns, 1) as turn:
            top = turn * step + thread // tile.columns * copies
            with b.when((top + (copies - 1)).is_below(height)):
                finish(top, copies)
            with b.otherwise(), counting(b, height - top, 1) as row:
                finish(top + row, 1)


def _grouped(
    b: ir.Builder, number: ir.Value, down: ir.Value, across: ir.Value
) -> tuple[ir.Value, ir.Value]:
    """The row and the column of the tile with a number."""
    height = b.apply("min", down, _GROUP)
    within, group = unravel(b, number, [b.apply("mul", height, across), down])
    top = b.apply("mul", group, height)
    row, column = unravel(b, within, [b.apply("min", b.apply("sub", down, top), height), across])
    return b.apply("add", top, row), column
