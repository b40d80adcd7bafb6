"""A loop under one schedule: the host's arithmetic for its grid, and the code of its threads."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce

from gpubuild import ir

from . import _flow, _streaming
from ._jam import Copy, jam
from ._loops import ParallelLoop
from ._memory import Memory
from ._nests import capped_product, folded
from ._partials import MOST_BLOCKS, Partials
from ._schedules import WIDE_BYTES, Schedule
from ._script import Occupancy
from ._staging import Side
from ._tallies import redirect, tallying

_CPU_GRAIN = 512
"""The fewest tiles of a short body that are worth a core's while."""
_BLOCKS_TO_BALANCE = 4
"""With fewer blocks than this for each compute unit, some units idle while others finish."""
_SHORT_ROW = 32
"""Below this, starting a row costs a core more than gathering its elements does."""
_TALLY_GRAIN = 16
"""The fewest iterations for each element of an array that make copies of it worth their while."""


@dataclass(frozen=True)
class Device:
    """The values that the runtime provides."""

    units: ir.Temp
    origin: tuple[ir.Temp, ir.Temp, ir.Temp]
    """The first block of a launch, where a grid is so large that it takes several."""


@dataclass(frozen=True)
class _Axis:
    index: ir.Temp
    extent: ir.Value
    shift: ir.Value
    """The binary logarithm of the number of threads along it. All spans are powers of two."""
    share: int
    """The iterations that a thread takes along it."""
    span: ir.Value
    tiles: ir.Value


def _all(builder: ir.Builder, conditions: Sequence[ir.Value]) -> ir.Value:
    return reduce(lambda a, b: builder.apply("and", a, b), [ir.TRUE, *conditions])


class Tiling:
    """Emits the host's arithmetic when it is made."""

    def __init__(
        self,
        host: ir.Builder,
        loop: ParallelLoop,
        schedule: Schedule,
        device: Device,
        occupancy: Occupancy,
    ) -> None:
        conditions: list[ir.Value] = []
        if schedule.flattening:
            nest, conditions = schedule.flattening.on_host(host, loop.nest)
            loop = replace(loop, nest=nest)
        if schedule.folded is not None:
            loop = replace(
                loop, nest=replace(loop.nest, body=folded(loop.nest, schedule.folded).body)
            )
        if schedule.team:
            loop = replace(loop, nest=replace(loop.nest, body=schedule.team))
        self._loop, self._schedule, self._device = loop, schedule, device
        self._occupancy = occupancy
        self._strides = bool(loop.reductions or schedule.tallies or schedule.strides)
        """Whether a block takes many tiles, and not one."""
        self.streams: tuple[ir.Value, Sequence[ir.Value]] | None = None
        """A condition, and the arrays that are then best written past the caches."""
        if outputs := schedule.outputs:
            self.streams = self._is_large(host, outputs.size), outputs.bases
            self._phase = outputs.phase(host)
        self._axes: list[_Axis] = []
        shares = (schedule.run * schedule.repeats, schedule.rows, 1)
        left = self._block_shift(host)
        self.block = host.apply("shl", 1, left)
        """The threads of a block."""
        if schedule.team:
            left = ir.const(ir.I32, 0)
        for position, (k, share) in enumerate(zip(schedule.axes, shares, strict=False)):
            extent = loop.nest.extents[k]
            shift = left
            if position == 0 and schedule.width:
                shift = ir.const(ir.I32, schedule.width.bit_length() - 1)
            elif position < len(schedule.axes) - 1 and not schedule.width:
                needed = host.apply(
                    "quot", host.apply("sub", host.apply("max", extent, 1), 1), share
                )
                bits = host.apply("sub", ir.scalar_type(extent).bits, host.apply("clz", needed))
                shift = host.apply("min", bits, left)
            left = host.apply("sub", left, shift)
            span = host.convert(host.apply("shl", share, shift), ir.scalar_type(extent))
            tiles = self._divide_up(host, extent, span)
            if position == 0 and self.streams:  # Moving a row's tiles back uncovers its end.
                tiles = host.apply(
                    "add", tiles, host.convert(self.streams[0], ir.scalar_type(tiles))
                )
            self._axes.append(_Axis(loop.nest.indices[k], extent, shift, share, span, tiles))
        self.suits = _all(host, conditions + self._conditions(host))
        """Whether the schedule's conditions hold."""
        self.grid = self._bounded_grid(host) if self._strides else [a.tiles for a in self._axes]

    def _is_large(self, host: ir.Builder, size: int) -> ir.Value:
        """Whether the loop writes enough, in long enough rows, if an iteration writes so much."""
        extents = self._loop.nest.extents
        row, least = extents[self._schedule.axes[0]], _streaming.LARGE_BYTES // size
        total: ir.Value = ir.const(ir.I64, 1)
        for extent in extents:
            count = host.apply("min", host.apply("max", host.convert(extent, ir.I64), 0), least)
            total = host.apply("min", host.apply("mul", total, count), least)
        conditions = [
            host.apply("eq", total, least),
            host.apply("ge", row, _streaming.LONG_ROW_BYTES // size),
            host.apply("le", row, ir.scalar_type(row).maximum - 2 * ir.WARP_SIZE),
        ]
        return _all(host, conditions)

    def _block_shift(self, host: ir.Builder) -> ir.Value:
        """The binary logarithm of a block's size."""
        threads: ir.Value = ir.const(ir.I32, self._schedule.block)
        if self._schedule.adapts:
            blocks = host.apply("mul", self._device.units, _BLOCKS_TO_BALANCE)
            iterations = capped_product(host, self._loop.nest.extents)
            share = host.apply("quot", iterations, host.convert(blocks, ir.I64))
            share = host.apply("min", share, host.convert(self._occupancy.threads, ir.I64))
            threads = host.apply("max", host.convert(share, ir.I32), ir.WARP_SIZE)
        return host.apply("sub", 31, host.apply("clz", threads))

    @staticmethod
    def _divide_up(host: ir.Builder, count: ir.Value, size: ir.Operand) -> ir.Value:
        """It is 0 for a count that is not positive."""
        whole = host.apply("add", host.apply("quot", host.apply("sub", count, 1), size), 1)
        return host.apply("select", host.apply("gt", count, 0), whole, 0)

    def _conditions(self, host: ir.Builder) -> list[ir.Value]:
        conditions = []
        if aligned := self._schedule.aligned:
            addresses = (host.apply("address_bits", pointer) for pointer in aligned)
            bits = reduce(lambda a, b: host.apply("or", a, b), addresses)
            conditions.append(host.apply("eq", host.apply("and", bits, WIDE_BYTES - 1), 0))
        if (short := self._schedule.folded) is not None:
            conditions.append(host.apply("lt", self._loop.nest.extents[short], _SHORT_ROW))
            conditions.append(host.apply("ge", self._axes[0].extent, _SHORT_ROW))
        if self._schedule.needs_many:
            tiles = capped_product(host, [axis.tiles for axis in self._axes])
            half = host.convert(host.apply("quot", self._device.units, 2), ir.I64)
            conditions.append(host.apply("ge", tiles, half))
            conditions += (host.apply("ge", axis.extent, axis.span) for axis in self._axes)
        conditions += (host.apply("ge", n, least) for n, least in self._schedule.at_least)
        for tally in self._schedule.tallies:
            size = host.convert(tally.size(host), ir.I64)
            conditions.append(host.apply("le", size, tally.copy.count or 0))
            iterations = capped_product(host, [axis.extent for axis in self._axes])
            conditions.append(host.apply("ge", iterations, host.apply("mul", size, _TALLY_GRAIN)))
        return conditions

    def _bounded_grid(self, host: ir.Builder) -> list[ir.Value]:
        """At least one block, and so few that one more can join their results."""
        schedule, grid = self._schedule, dict[int, ir.Value]()
        if schedule.on_gpu:
            # Blocks have equal work, so any that had to wait for room would run on an idle device.
            resident: ir.Value = self._occupancy.blocks
            if schedule.adapts:
                threads = host.apply("mul", resident, self._occupancy.threads)
                resident = host.apply("quot", threads, self.block)
            room = host.apply("min", host.apply("mul", self._device.units, resident), MOST_BLOCKS)
        else:
            # The number of cores is left out, so that it cannot change the order of a sum.
            room = ir.const(ir.I32, MOST_BLOCKS // 8)
            if not any(map(_flow.is_slow, ir.walk(self._loop.nest.body))):
                tiles = capped_product(host, [axis.tiles for axis in self._axes])
                worth = host.apply("min", host.apply("quot", tiles, _CPU_GRAIN), MOST_BLOCKS // 8)
                room = host.apply("max", host.convert(worth, ir.I32), 1)
        order = list(enumerate(self._axes))
        for position, axis in order if schedule.on_gpu else reversed(order):
            most = host.convert(room, ir.scalar_type(axis.tiles))
            blocks = host.apply("max", host.apply("min", axis.tiles, most), 1)
            grid[position] = host.convert(blocks, ir.I32)
            room = host.apply("quot", room, grid[position])
        return [grid[position] for position, _ in order]

    def threads(self, memory: Memory, partials: Partials) -> ir.Body:
        """The code that each thread runs."""
        loop, schedule = self._loop, self._schedule
        builder = ir.Builder(loop.nest.location)
        if schedule.strides:  # Without it, parts of the warp might each make their own pass.
            builder.perform("warp_barrier")
        sets = [partials.fresh(builder) for _ in range(schedule.copies)]
        with tallying(builder, schedule.tallies, schedule.block), ExitStack() as loops:
            corners: list[ir.Value] = []
            for position in reversed(range(len(self._axes))):
                corners.insert(0, loops.enter_context(self._each_tile(builder, position)))
            if schedule.outputs and self.streams:
                row: dict[ir.Value, ir.Value] = {
                    axis.index: at for axis, at in zip(self._axes, corners, strict=True)
                }
                lead = schedule.outputs.lead(builder, self._phase, row)
                lead = builder.apply("select", self.streams[0], lead, 0)
                corners[0] = builder.apply(
                    "sub", corners[0], builder.convert(lead, ir.scalar_type(corners[0]))
                )
            self._tile(builder, corners, sets, memory, partials)
        if schedule.team:  # Its threads all have the same state, which must count once.
            with builder.when(builder.apply("ne", builder.apply("thread_idx.x"), 0)):
                partials.reset(builder, sets[0])
        if loop.reductions:
            states = [partials.read(builder, own) for own in sets]
            while len(states) > 1:
                pairs = zip(states[::2], states[1::2], strict=True)
                states = [partials.join(builder, a, b) for a, b in pairs]
            partials.publish(builder, states[0], self.block)
        return builder.finish()

    @contextmanager
    def _each_tile(self, builder: ir.Builder, position: int) -> Iterator[ir.Value]:
        """Code for each of a block's tiles along one axis, given the tile's first index."""
        axis, name = self._axes[position], "xyz"[position]
        scalar = ir.scalar_type(axis.extent)
        block = builder.convert(builder.apply(f"block_idx.{name}"), scalar)
        if not self._strides:
            origin = builder.convert(self._device.origin[position], scalar)
            yield builder.apply("mul_nowrap", builder.apply("add_nowrap", origin, block), axis.span)
            return
        blocks = builder.convert(builder.apply(f"grid_dim.{name}"), scalar)
        each, extra = (builder.apply(part, axis.tiles, blocks) for part in ("quot", "rem"))
        count = builder.apply(
            "add", each, builder.convert(builder.apply("lt", block, extra), scalar)
        )
        with builder.count(count, "tile") as turn:
            if self._schedule.on_gpu:
                tile = builder.apply("add_nowrap", block, builder.apply("mul_nowrap", turn, blocks))
            else:  # A core reads one stretch of memory.
                start = builder.apply("mul_nowrap", block, each)
                start = builder.apply("add_nowrap", start, builder.apply("min", block, extra))
                tile = builder.apply("add_nowrap", start, turn)
            yield builder.apply("mul_nowrap", tile, axis.span)

    def _firsts(self, builder: ir.Builder, corners: Sequence[ir.Value]) -> list[ir.Value]:
        """The thread's first index along each axis."""
        schedule, firsts = self._schedule, []
        if schedule.team:
            return list(corners)
        rest = builder.apply("thread_idx.x")
        for position, (axis, corner) in enumerate(zip(self._axes, corners, strict=True)):
            scalar, place = ir.scalar_type(corner), rest
            if position == 0 and (schedule.width == schedule.block or len(self._axes) == 1):
                rest = ir.const(ir.I32, 0)
                if axis.share == 1 and not self._strides:
                    # In this form, a CPU backend can run neighbouring blocks as one.
                    origin = builder.convert(self._device.origin[0], scalar)
                    start = builder.apply("mul_nowrap", origin, axis.span)
                    firsts.append(
                        builder.apply("add_nowrap", start, builder.global_idx("x", scalar))
                    )
                    continue
            elif position < len(self._axes) - 1:
                mask = builder.apply("sub", builder.apply("shl", 1, axis.shift), 1)
                place, rest = (
                    builder.apply("and", rest, mask),
                    builder.apply("shr", rest, axis.shift),
                )
            step = (schedule.run, schedule.rows, 1)[position]
            offset = builder.apply("mul_nowrap", builder.convert(place, scalar), step)
            firsts.append(builder.apply("add_nowrap", corner, offset))
        return firsts

    def _offsets(self, builder: ir.Builder, copy: ir.Value) -> list[ir.Value]:
        """How far a copy's indices are from the thread's first. They rise with its number."""
        schedule, along_x = self._schedule, self._axes[0]
        column = builder.apply("and", copy, along_x.share - 1)
        repeat = builder.apply("shr", column, schedule.run.bit_length() - 1)
        apart = builder.apply("mul", repeat, builder.apply("shl", schedule.run, along_x.shift))
        offsets = (
            builder.apply("add", apart, builder.apply("and", column, schedule.run - 1)),
            builder.apply("shr", copy, along_x.share.bit_length() - 1),
            ir.const(ir.I32, 0),
        )
        pairs = zip(self._axes, offsets, strict=False)
        return [
            builder.convert(offset, scalar) if axis.share > 1 else ir.const(scalar, 0)
            for axis, offset in pairs
            if (scalar := ir.scalar_type(axis.extent))
        ]

    def _tile(
        self,
        builder: ir.Builder,
        corners: Sequence[ir.Value],
        sets: Sequence[dict[ir.Variable, ir.Variable]],
        memory: Memory,
        partials: Partials,
    ) -> None:
        loop, schedule, axes = self._loop, self._schedule, self._axes
        firsts, indices = self._firsts(builder, corners), [axis.index for axis in axes]
        moved: dict[tuple[ir.Value, ir.Value], ir.Value] = {}

        def place(copy: ir.Value) -> list[ir.Value]:
            pairs = list(zip(firsts, self._offsets(builder, copy), strict=True))
            return [moved.setdefault(pair, builder.apply("add_nowrap", *pair)) for pair in pairs]

        inside = partial(self._inside, builder)

        def run(copies: Sequence[Copy]) -> None:
            body = jam(loop.nest.body, indices, copies)
            body = memory.share_loads(body, positions) if copies[1:] else body
            builder.emit(*redirect(body, schedule.tallies))

        def copy_at(at: Sequence[ir.Value], own: dict[ir.Variable, ir.Variable]) -> Copy:
            return Copy(dict(zip(indices, at, strict=True)), own)

        places = [place(ir.const(ir.I32, number)) for number in range(schedule.copies)]
        positions = builder.finish()
        if schedule.repeats_edges:
            own = partials.fresh(builder)
            self._repeating_edges(builder, corners, places, own, memory)
            with builder.when(inside(firsts)):
                partials.absorb(builder, sets[0], partials.read(builder, own))
            return
        if schedule.copies == 1 and (schedule.on_gpu or not self._strides):
            with builder.when(inside(firsts)):
                run([copy_at(firsts, sets[0])])
            return

        last = places[-1]
        if not schedule.on_gpu and self._strides:  # A test that all lanes pass needs no mask.
            last = [
                builder.apply("add", corner, builder.apply("sub", axis.span, 1))
                for corner, axis in zip(corners, axes, strict=True)
            ]
        is_whole = inside(last)
        if self.streams:
            is_whole = builder.apply("and", is_whole, builder.apply("ge", corners[0], 0))
        with builder.when(is_whole):
            run([copy_at(at, own) for at, own in zip(places, sets, strict=True)])
        with (
            builder.otherwise(),
            builder.when(inside(firsts)),
            builder.count(ir.const(ir.I32, schedule.copies), "copy") as number,
        ):
            at = place(number)
            with builder.when(inside(at)):
                # Joining makes no demand on the order in which a thread meets these iterations.
                own = partials.fresh(builder)
                run([copy_at(at, own)])
                partials.absorb(builder, sets[0], partials.read(builder, own))

    def _inside(self, builder: ir.Builder, at: Sequence[ir.Value]) -> ir.Value:
        pairs = zip(at, self._axes, strict=True)
        tests = [builder.apply("lt", index, axis.extent) for index, axis in pairs]
        return _all(builder, tests + ([builder.apply("ge", at[0], 0)] if self.streams else []))

    def _repeating_edges(
        self,
        builder: ir.Builder,
        corners: Sequence[ir.Value],
        places: Sequence[Sequence[ir.Value]],
        own: dict[ir.Variable, ir.Variable],
        memory: Memory,
    ) -> None:
        """All of a thread's iterations together, those past an edge being the last one again."""
        body, schedule = self._loop.nest.body, self._schedule
        copies = [Copy({}, own, self._inside(builder, at)) for at in places]
        sides = []
        for position, (axis, corner) in enumerate(zip(self._axes, corners, strict=True)):
            last, slot = builder.apply("sub", axis.extent, 1), ir.Temp(ir.I32, "slot")
            values = {
                index: {
                    axis.index: builder.apply("min", index, last),
                    slot: builder.convert(builder.apply("sub_nowrap", index, corner), ir.I32),
                }
                for index in dict.fromkeys(at[position] for at in places)
            }
            for copy, at in zip(copies, places, strict=True):
                copy.values.update(values[at[position]].items())
            assert isinstance(axis.span, ir.Const)
            sides.append(Side(axis.index, axis.extent, corner, int(axis.span.value), slot))
        indices = [temp for side in sides for temp in (side.index, side.slot)]
        if schedule.stagings:
            for staging in schedule.stagings:
                body = staging.apply(body, sides, schedule.block, schedule.on_gpu)
            builder.emit(*jam(body, indices, copies))
            return
        body = memory.share_loads(jam(body, indices, copies), builder.finish())
        with builder.when(copies[0].is_real):
            builder.emit(*body)
