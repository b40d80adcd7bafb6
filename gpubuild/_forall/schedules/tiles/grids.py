"""The host's arithmetic for a loop under one schedule: whether it suits, and its grid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.plugin import Target

from ...dependence.parallelise import ParallelLoop
from ...nests import capped_product, folded
from ...reductions.partials import MAX_BLOCKS
from ...stages import Device, Occupancy
from ..arithmetic import all_of, divide_up
from ..wide import are_aligned
from . import non_temporal
from .schedule import Schedule

_CPU_GRAIN = 512
"""The fewest tiles of a short body that are worth a core's while."""
_BLOCKS_TO_BALANCE = 4
"""With fewer blocks than this for each compute unit, some units idle while others finish."""
_SHORT_ROW = 32
"""Below this, starting a row costs a core more than gathering its elements does."""
_PRIVATE_GRAIN = 16
"""The fewest iterations for each element of an array that make copies of it worth their while."""


@dataclass(frozen=True)
class Axis:
    index: ir.Temp
    extent: ir.Value
    shift: ir.Value
    """The binary logarithm of the number of threads along it. All spans are powers of two."""
    share: int
    """The iterations that a thread takes along it."""
    span: ir.Value
    tiles: ir.Value


class Grid:
    """Emits the host's arithmetic when it is made."""

    def __init__(
        self,
        host: ir.Builder,
        loop: ParallelLoop,
        schedule: Schedule,
        device: Device,
        target: Target,
        occupancy: Occupancy,
    ) -> None:
        conditions: list[ir.Value] = []
        if schedule.collapsed:
            nest, conditions = schedule.collapsed.on_host(host, loop.nest)
            loop = replace(loop, nest=nest)
        if schedule.folded is not None:
            loop = replace(
                loop, nest=replace(loop.nest, body=folded(loop.nest, schedule.folded).body)
            )
        self.loop, self.schedule, self.device = loop, schedule, device
        self.target, self._occupancy = target, occupancy
        self.strides = bool(loop.reductions or schedule.private_arrays or schedule.strides)
        """Whether a block takes many tiles, and not one."""
        self.streams: tuple[ir.Value, Sequence[ir.Value]] | None = None
        """A condition, and the arrays that are then best written past the caches."""
        if outputs := schedule.outputs:
            self.streams = self._is_large(host, outputs.size), outputs.bases
            self.phase = outputs.phase(host)
        self.axes: list[Axis] = []
        shares = (schedule.run * schedule.repeats, schedule.rows, 1)
        left = self._block_shift(host)
        self.block = host.apply("shl", 1, left)
        """The threads of a block."""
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
            tiles = divide_up(host, extent, span)
            if position == 0 and self.streams:  # Moving a row's tiles back uncovers its end.
                tiles = host.apply(
                    "add", tiles, host.convert(self.streams[0], ir.scalar_type(tiles))
                )
            self.axes.append(Axis(loop.nest.indices[k], extent, shift, share, span, tiles))
        self.suits = all_of(host, conditions + self._conditions(host))
        """Whether the schedule's conditions hold."""
        self.extents = self._bounded_grid(host) if self.strides else [a.tiles for a in self.axes]

    def _is_large(self, host: ir.Builder, size: int) -> ir.Value:
        """Whether the loop writes enough, in long enough rows, if an iteration writes so much."""
        extents = self.loop.nest.extents
        row, least = extents[self.schedule.axes[0]], non_temporal.LARGE_BYTES // size
        total: ir.Value = ir.const(ir.I64, 1)
        for extent in extents:
            count = host.apply("min", host.apply("max", host.convert(extent, ir.I64), 0), least)
            total = host.apply("min", host.apply("mul", total, count), least)
        conditions = [
            host.apply("eq", total, least),
            host.apply("ge", row, non_temporal.LONG_ROW_BYTES // size),
            host.apply("le", row, ir.scalar_type(row).maximum - 2 * ir.WARP_SIZE),
        ]
        return all_of(host, conditions)

    def _block_shift(self, host: ir.Builder) -> ir.Value:
        """The binary logarithm of a block's size."""
        threads: ir.Value = ir.const(ir.I32, self.schedule.block)
        if self.schedule.adapts:
            blocks = host.apply("mul", self.device.units, _BLOCKS_TO_BALANCE)
            iterations = capped_product(host, self.loop.nest.extents)
            share = host.apply("quot", iterations, host.convert(blocks, ir.I64))
            share = host.apply("min", share, host.convert(self._occupancy.threads, ir.I64))
            threads = host.apply("max", host.convert(share, ir.I32), ir.WARP_SIZE)
        return host.apply("sub", 31, host.apply("clz", threads))

    def _conditions(self, host: ir.Builder) -> list[ir.Value]:
        conditions = []
        if aligned := self.schedule.aligned:
            conditions.append(are_aligned(host, aligned, self.target.vector_bytes))
        if (short := self.schedule.folded) is not None:
            conditions.append(host.apply("lt", self.loop.nest.extents[short], _SHORT_ROW))
            conditions.append(host.apply("ge", self.axes[0].extent, _SHORT_ROW))
        if cores := self.schedule.one_core_up_to:
            conditions.append(host.apply("le", self.device.units, cores))
        if self.schedule.needs_many:
            tiles = capped_product(host, [axis.tiles for axis in self.axes])
            least = host.apply("mul", self.device.units, self.schedule.needs_many)
            least = host.convert(host.apply("quot", least, 100), ir.I64)
            conditions.append(host.apply("ge", tiles, least))
            conditions += (host.apply("ge", axis.extent, axis.span) for axis in self.axes)
        conditions += (host.apply("ge", n, least) for n, least in self.schedule.at_least)
        for private in self.schedule.private_arrays:
            size = host.convert(private.size(host), ir.I64)
            conditions.append(host.apply("le", size, private.copy.count or 0))
            iterations = capped_product(host, [axis.extent for axis in self.axes])
            conditions.append(host.apply("ge", iterations, host.apply("mul", size, _PRIVATE_GRAIN)))
        return conditions

    def _blocks_worth_copies(self, host: ir.Builder) -> ir.Value:
        """On a CPU. Each clears its copies, and ends with a locked update of each element."""
        most = host.convert(host.apply("mul", self.device.units, _BLOCKS_TO_BALANCE), ir.I64)
        iterations = host.convert(self.axes[0].extent, ir.I64)
        if self.axes[1:]:
            iterations = capped_product(host, [axis.extent for axis in self.axes])
        for private in self.schedule.private_arrays:
            size = host.apply("max", host.convert(private.size(host), ir.I64), 1)
            most = host.apply(
                "min", most, host.apply("quot", iterations, host.apply("mul", size, _PRIVATE_GRAIN))
            )
        return host.convert(host.apply("max", most, 1), ir.I32)

    def _bounded_grid(self, host: ir.Builder) -> list[ir.Value]:
        """At least one block, and so few that one more can join their results."""
        schedule, grid = self.schedule, dict[int, ir.Value]()
        if schedule.one_core_up_to:
            room: ir.Value = ir.const(ir.I32, 1)
        elif self.target.is_gpu:
            # Blocks have equal work, so any that had to wait for room would run on an idle device.
            resident: ir.Value = self._occupancy.blocks
            if schedule.adapts:
                threads = host.apply("mul", resident, self._occupancy.threads)
                resident = host.apply("quot", threads, self.block)
            room = host.apply("min", host.apply("mul", self.device.units, resident), MAX_BLOCKS)
        else:
            # The number of cores is left out, so that it cannot change the order of a sum.
            room = ir.const(ir.I32, MAX_BLOCKS // 8)
            if not any(map(dataflow.is_slow, ir.walk(self.loop.nest.body))):
                tiles = capped_product(host, [axis.tiles for axis in self.axes])
                worth = host.apply("min", host.apply("quot", tiles, _CPU_GRAIN), MAX_BLOCKS // 8)
                room = host.apply("max", host.convert(worth, ir.I32), 1)
        if schedule.private_arrays and not (self.target.is_gpu or self.loop.reductions):
            room = host.apply("min", room, self._blocks_worth_copies(host))
        order = list(enumerate(self.axes))
        for position, axis in order if self.target.is_gpu else reversed(order):
            most = host.convert(room, ir.scalar_type(axis.tiles))
            blocks = host.apply("max", host.apply("min", axis.tiles, most), 1)
            grid[position] = host.convert(blocks, ir.I32)
            room = host.apply("quot", room, grid[position])
        return [grid[position] for position, _ in order]
