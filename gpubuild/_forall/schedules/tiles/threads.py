"""The code that a loop's threads run, each for its part of a block's tiles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from gpubuild import ir
from gpubuild.transforms.cse import share_loads
from gpubuild.transforms.loops.unroll_and_jam import Copy, jam

from ...arrays import KernelArrays
from ...reductions.partials import Partials
from ..arithmetic import all_of
from .grids import Grid
from .one_core import without_locks
from .privatisation import privatised, redirect
from .shared_tiling import Side


class Tiling:
    """A loop's iterations, as a grid deals them out."""

    def __init__(self, grid: Grid) -> None:
        self._grid, self._loop, self._schedule, self._axes = (
            grid,
            grid.loop,
            grid.schedule,
            grid.axes,
        )

    def threads(self, memory: KernelArrays, partials: Partials) -> ir.Body:
        """The code that each thread runs."""
        loop, schedule = self._loop, self._schedule
        builder = ir.Builder(loop.nest.location)
        # Without it, parts of the warp might each make their own pass.
        if schedule.strides and schedule.block > 1:
            builder.perform("warp_barrier")
        sets = [partials.fresh(builder) for _ in range(schedule.copies)]
        with privatised(builder, schedule.private_arrays, schedule.block), ExitStack() as loops:
            corners: list[ir.Value] = []
            for position in reversed(range(len(self._axes))):
                corners.insert(0, loops.enter_context(self._each_tile(builder, position)))
            if schedule.outputs and self._grid.streams:
                row: dict[ir.Value, ir.Value] = {
                    axis.index: at for axis, at in zip(self._axes, corners, strict=True)
                }
                lead = schedule.outputs.lead(builder, self._grid.phase, row)
                lead = builder.apply("select", self._grid.streams[0], lead, 0)
                corners[0] = builder.apply(
                    "sub", corners[0], builder.convert(lead, ir.scalar_type(corners[0]))
                )
            if schedule.overlaps:
                corners[0] = self._moved_back(builder, corners[0])
            self._tile(builder, corners, sets, memory, partials)
        if loop.reductions:
            states = [partials.read(builder, own) for own in sets]
            while len(states) > 1:
                pairs = zip(states[::2], states[1::2], strict=True)
                states = [partials.join(builder, a, b) for a, b in pairs]
            partials.publish(builder, states[0], self._grid.block)
        return builder.finish()

    def _moved_back(self, builder: ir.Builder, corner: ir.Value) -> ir.Value:
        """A tile's first index along x, such that it ends within a row that is long enough."""
        axis = self._axes[0]
        moves = builder.apply("ge", axis.extent, axis.span)
        if self._grid.streams:
            moves = builder.apply("and", moves, builder.apply("not", self._grid.streams[0]))
        last = builder.apply("sub", axis.extent, axis.span)
        return builder.apply("select", moves, builder.apply("min", corner, last), corner)

    @contextmanager
    def _each_tile(self, builder: ir.Builder, position: int) -> Iterator[ir.Value]:
        """Code for each of a block's tiles along one axis, given the tile's first index."""
        axis, name = self._axes[position], "xyz"[position]
        scalar = ir.scalar_type(axis.extent)
        block = builder.convert(builder.apply(f"block_idx.{name}"), scalar)
        if not self._grid.strides:
            origin = builder.convert(self._grid.device.origin[position], scalar)
            yield builder.apply("mul_nowrap", builder.apply("add_nowrap", origin, block), axis.span)
            return
        blocks = builder.convert(builder.apply(f"grid_dim.{name}"), scalar)
        each, extra = (builder.apply(part, axis.tiles, blocks) for part in ("quot", "rem"))
        count = builder.apply(
            "add", each, builder.convert(builder.apply("lt", block, extra), scalar)
        )
        with builder.count(count, "tile") as step:
            if self._grid.target.is_gpu:
                tile = builder.apply("add_nowrap", block, builder.apply("mul_nowrap", step, blocks))
            else:  # A core reads one stretch of memory.
                start = builder.apply("mul_nowrap", block, each)
                start = builder.apply("add_nowrap", start, builder.apply("min", block, extra))
                tile = builder.apply("add_nowrap", start, step)
            yield builder.apply("mul_nowrap", tile, axis.span)

    def _firsts(self, builder: ir.Builder, corners: Sequence[ir.Value]) -> list[ir.Value]:
        """The thread's first index along each axis."""
        schedule, firsts = self._schedule, []
        rest = builder.apply("thread_idx.x")
        for position, (axis, corner) in enumerate(zip(self._axes, corners, strict=True)):
            scalar, place = ir.scalar_type(corner), rest
            if position == 0 and (schedule.width == schedule.block or len(self._axes) == 1):
                rest = ir.const(ir.I32, 0)
                if axis.share == 1 and not self._grid.strides:
                    # In this form, a CPU backend can run neighbouring blocks as one.
                    origin = builder.convert(self._grid.device.origin[0], scalar)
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
        memory: KernelArrays,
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
            body = share_loads(body, memory, positions) if copies[1:] else body
            body = without_locks(body) if schedule.one_core_up_to else body
            builder.emit(*redirect(body, schedule.private_arrays))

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
        if schedule.copies == 1 and (self._grid.target.is_gpu or not self._grid.strides):
            with builder.when(inside(firsts)):
                run([copy_at(firsts, sets[0])])
            return

        last = places[-1]
        if (
            not self._grid.target.is_gpu and self._grid.strides
        ):  # A test that all lanes pass needs no mask.
            last = [
                builder.apply("add", corner, builder.apply("sub", axis.span, 1))
                for corner, axis in zip(corners, axes, strict=True)
            ]
        is_whole = inside(last)
        if self._grid.streams:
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
        return all_of(
            builder, tests + ([builder.apply("ge", at[0], 0)] if self._grid.streams else [])
        )

    def _repeating_edges(
        self,
        builder: ir.Builder,
        corners: Sequence[ir.Value],
        places: Sequence[Sequence[ir.Value]],
        own: dict[ir.Variable, ir.Variable],
        memory: KernelArrays,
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
        if schedule.tilings:
            for tiling in schedule.tilings:
                body = tiling.apply(body, sides, schedule.block, self._grid.target.is_gpu)
            builder.emit(*jam(body, indices, copies))
            return
        body = share_loads(jam(body, indices, copies), memory, builder.finish())
        with builder.when(copies[0].is_real):
            builder.emit(*body)
