"""Shares inner loops among a block's warps, whose lanes stay with neighbouring iterations.

That suits sums down columns, where neighbouring iterations read adjacent elements. It also suits
few iterations with long inner loops, as in a nearest-neighbour search. If the blocks are still too
few, each loop is split among several.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce

from gpubuild import ir

from ...reductions.partials import MAX_BLOCKS
from ...stages import Stage
from ..arithmetic import all_of, clamp, divide_up, log2_up, product, saturated
from ..replication import copies_that_fit
from ..strategy import Launches, Site, Strategy
from .frame import Frame
from .groups import Strided
from .splitting import Phase, Splitting, can_split
from .sweeps import Layout, share
from .worksharing import Worksharing

_BLOCK = 256
_COPIES = 8
_SHORTEST = 32
_ALWAYS_WORTH_IT = 256
"""Shorter inner loops are shared only if the iterations would not fill the device."""
_THREADS_PER_UNIT = 2048
_BLOCKS_PER_UNIT = 16
"""A split aims at so many, and is made if there would be under a quarter of that."""
_SPLIT_CAPACITY = 1 << 16


@dataclass(frozen=True)
class Columns(Strategy):
    work: Worksharing
    axes: tuple[int, ...]
    """The loop's indices, that along which accesses are adjacent first."""
    splits: bool

    @property
    def tested(self) -> list[ir.Value]:
        extents = (self.work.invariants.inputs(loop.extent) for loop in self.work.loops)
        return [value for inputs in extents for value in inputs or ()]

    def plan(self, site: Site) -> Launches:
        host, work, units = site.host, self.work, site.device.units
        total, fits = product(host, site.loop.nest.extents)
        lengths = (saturated(host, work.invariants.on_host(host, n.extent)) for n in work.loops)
        length = reduce(lambda a, b: host.apply("max", a, b), lengths)
        shift = clamp(host, log2_up(host, total), 0, 5)
        tiles = divide_up(host, total, host.apply("shl", 1, shift))
        are_few = host.apply("lt", total, host.apply("mul", units, _THREADS_PER_UNIT))
        least = host.apply("select", are_few, ir.const(ir.I32, _SHORTEST), _ALWAYS_WORTH_IT)
        conditions = [fits, host.apply("ge", length, least)]
        if any(loop.scan for loop in work.loops):  # Positions past the end must not overflow.
            conditions.append(host.apply("lt", length, 1 << 30))
        if site.loop.reductions:
            conditions.append(host.apply("le", tiles, MAX_BLOCKS))
        layout = Layout(copies_that_fit(work.bodies, _COPIES, site.target), is_masked=False)
        phases: list[Phase | None] = [None]
        if self.splits:
            blocks = host.apply("mul", units, _BLOCKS_PER_UNIT)
            passes = host.apply("quot", length, host.apply("shr", _BLOCK * layout.copies, shift))
            room = host.apply(
                "min", host.apply("quot", _SPLIT_CAPACITY, total), host.apply("shr", passes, 1)
            )
            parts = clamp(host, host.apply("quot", blocks, tiles), 1, room)
            conditions.append(host.apply("lt", tiles, host.apply("shr", blocks, 2)))
            conditions.append(host.apply("gt", parts, 1))
            phases = [*Splitting(work, site, total, parts, _SPLIT_CAPACITY).phases()]
        stages = [
            Stage(
                self._threads(site, layout, phase, total, shift),
                work.nest.location,
                ir.const(ir.I32, _BLOCK),
                [tiles, phase.parts] if phase else [tiles],
            )
            for phase in phases
        ]
        return Launches(all_of(host, conditions), stages)

    def _threads(
        self, site: Site, layout: Layout, phase: Phase | None, total: ir.Value, shift: ir.Value
    ) -> ir.Body:
        frame = Frame(site, self.axes)
        b = frame.builder
        group = Strided(b, _BLOCK, shift)
        tile = b.apply("add_nowrap", site.device.origin[0], b.apply("block_idx.x"))
        number = b.apply("add_nowrap", b.apply("shl", tile, shift), group.number)
        with b.when(b.apply("lt", number, total)), frame.iteration(number):
            if phase:
                phase.emit(group, layout, number)
            else:
                share(self.work, group, layout)
        is_last = phase is None or phase.is_last
        return frame.finish(group.is_leader, ir.WARP_SIZE) if is_last else b.finish()


def columns(work: Worksharing, axes: tuple[int, ...]) -> list[Strategy]:
    """The strategies, if every iteration meets the same barriers."""
    differs = work.by_iteration
    if any(
        work.invariants.inputs(loop.extent) is None
        or differs.controls(loop.counted.loop)
        or work.is_guarded(loop)
        for loop in work.loops
    ) or any(differs.controls(s) and work.may_conflict(s) for s in work.outside):
        return []
    if not any(loop.reductions for loop in work.loops):
        return []
    return [Columns(work, axes, splits) for splits in (True, False)[not can_split(work) :]]
