"""Chooses how a loop's iterations are dealt out to threads."""

from __future__ import annotations

from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.plugin import Target

from ..arrays import KernelArrays
from ..dependence.parallelise import ParallelLoop
from ..reductions.partials import GPU_BLOCK
from .collapse import Flattening, flatten
from .non_temporal import Outputs
from .privatisation import Tally, find_tallies
from .shared_tiling import Staging
from .traits import SHORT_BODY, Traits
from .warp_per_row import for_team

WIDE_BYTES = 16
"""The widest access that a GPU has."""

_PANEL_BYTES = 16 * 1024
"""The shared memory that every GPU has."""
_SPARE_BYTES = {True: 12 * 1024, False: 32 * 1024}
"""What is left of that beside a reduction's own, and what a CPU's first cache holds."""
_TILE_CHUNKS = (32, 16, 8, 4)
_ROW_CHUNKS = {True: (64, 32, 16, 8), False: (64, 32)}
"""How many rounds of an inner loop to stage at once, on a GPU and on a CPU."""
_LONG_ROW = {True: 24, False: 96}
"""The fewest rounds of an inner loop that are worth a whole warp, on a GPU and on a CPU."""


@dataclass(frozen=True)
class Schedule:
    """The tile of iterations that a block takes, and the part of it that each thread takes."""

    axes: tuple[int, ...]
    """Which of the loop's indices run along x, y and z."""
    block: int
    width: int | None = None
    """How many threads lie along x, the rest lying along y. With None, the extents decide."""
    adapts: bool = False
    """Whether a launch may have a smaller block, to suit the device and the extents."""
    run: int = 1
    """How many adjacent iterations along x a thread takes."""
    repeats: int = 1
    """How many such runs it takes, a row of threads apart."""
    rows: int = 1
    """How many adjacent iterations along y it takes."""
    aligned: tuple[ir.Value, ...] = ()
    """It is used only if these pointers are multiples of `WIDE_BYTES`."""
    flattening: Flattening | None = None
    """The loop to run in place of the given one. It is used only if that is the same."""
    folded: int | None = None
    """An index that each thread runs through by itself. It is used only if that index is short."""
    team: ir.Body = ()
    """If a whole block takes each iteration, the body that it runs."""
    needs_many: bool = False
    """It is used only if there are enough whole tiles to occupy the device."""
    repeats_edges: bool = False
    """Whether a thread at an edge repeats the last iteration, in place of taking a slower path."""
    stagings: tuple[Staging, ...] = ()
    """With `repeats_edges`, the inner loops whose loads go through shared memory."""
    at_least: tuple[tuple[ir.Value, int], ...] = ()
    """It is used only if each of these values is at least its number."""
    tallies: tuple[Tally, ...] = ()
    """It is used only if these arrays fit in their copies, and are far smaller than the loop."""
    outputs: Outputs | None = None
    """With `strides`, the arrays to write past the caches if they turn out to be large."""
    strides: bool = False
    """Whether a block takes many tiles even if the loop has no reductions or tallies."""
    on_gpu: bool = True

    @property
    def tested(self) -> list[ir.Value]:
        """The values, beside extents and shapes, that the host needs in order to choose it."""
        pairs = self.flattening.equal if self.flattening else ()
        bounded = (value for value, _ in self.at_least)
        return [*self.aligned, *bounded, *(value for pair in pairs for value in pair)]

    @property
    def copies(self) -> int:
        return self.run * self.repeats * self.rows


def choose(loop: ParallelLoop, memory: KernelArrays, target: Target) -> list[Schedule]:
    """The schedules to compile. A launch uses the first whose conditions hold, or the last."""
    traits, on_gpu = Traits(loop, memory), target.is_gpu
    if not target.cooperates:
        return [Schedule(traits.axes, GPU_BLOCK if on_gpu else ir.WARP_SIZE, on_gpu=on_gpu)]
    schedules = _for_gpu(traits) if on_gpu else _for_cpu(traits)
    if traits.is_short and (flattening := flatten(loop.nest)):
        flat = choose(replace(loop, nest=flattening.nest), memory, target)
        return [*(replace(schedule, flattening=flattening) for schedule in flat), schedules[-1]]
    if traits.can_copy and (team := for_team(loop, memory)):
        body, length = team
        at_least = ((length, _LONG_ROW[on_gpu]),) if length else ()
        together = Schedule(traits.axes, ir.WARP_SIZE, team=body, at_least=at_least, on_gpu=on_gpu)
        *others, general = schedules
        tiled = [schedule for schedule in others if schedule.needs_many and schedule.stagings]
        schedules = [*tiled, together, general]
    if tallies := find_tallies(loop.nest.body, memory, _SPARE_BYTES[on_gpu]):
        general = replace(schedules[-1], adapts=False, outputs=None)
        repeats = 8 if general.copies > 1 and general.rows == 1 else 1
        return [replace(general, run=1, repeats=repeats, tallies=tallies), *schedules]
    return schedules


def _for_cpu(traits: Traits) -> list[Schedule]:
    plain = Schedule(traits.axes, ir.WARP_SIZE, ir.WARP_SIZE, on_gpu=False)
    # Then only the last tile of a row needs a mask, which would cost as much as a short body.
    plain = replace(plain, strides=traits.is_short)
    if traits.can_copy and traits.shares_along(1) and not traits.loop.reductions:
        plain = replace(plain, rows=min(4, traits.room))
    along_rows = _along_rows(plain, traits)
    # Tiles that move with an address would change the order of a sum.
    if traits.is_short and traits.can_copy and not traits.loop.reductions:
        plain = replace(plain, outputs=traits.outputs())
    if len(traits.axes) == 1:
        return [*along_rows, plain]
    folded = replace(plain, axes=traits.axes[1:], folded=traits.axes[0], rows=1, outputs=None)
    return [folded, *along_rows, plain]


def _along_rows(plain: Schedule, traits: Traits) -> list[Schedule]:
    """Where each iteration walks a row of its own, a warp fetches pieces of its rows together."""
    if not (traits.can_copy and traits.can_repeat):
        return []
    found = [
        rows for staging in traits.stagings(1 + (plain.rows > 1)) if (rows := staging.of_own_rows())
    ]
    share = _SPARE_BYTES[plain.on_gpu] // max(sum(staging.weight for staging in found), 1)
    fitted = (
        staging.fitted(
            [ir.WARP_SIZE], ir.WARP_SIZE, share * staging.weight, _ROW_CHUNKS[plain.on_gpu]
        )
        for staging in found
    )
    if not (stagings := tuple(filter(None, fitted))):
        return []
    bound = stagings[0].counting.bound
    is_fixed = bound not in ir.definitions(traits.loop.nest.body)
    return [
        replace(
            plain,
            block=ir.WARP_SIZE,
            width=ir.WARP_SIZE,
            adapts=False,
            repeats_edges=True,
            stagings=stagings,
            at_least=((bound, stagings[0].chunk),) if is_fixed else (),
        )
    ]


def _for_gpu(traits: Traits) -> list[Schedule]:
    rank = len(traits.axes)
    plain = Schedule(traits.axes, GPU_BLOCK, GPU_BLOCK if rank == 1 else None)
    if traits.can_copy and traits.is_short:
        return _streaming(plain, traits) if rank == 1 else [replace(plain, rows=4)]
    general = replace(plain, width=None, adapts=True)
    along_rows = _along_rows(general, traits)
    if traits.loop.reductions or not (traits.can_copy and traits.can_repeat):
        return [*along_rows, general]
    columns = min(4, traits.room) if traits.shares_along(0) else 1
    rows = min(8, traits.room // columns) if traits.shares_along(1) else 1
    if rows * columns == 1 or (along_rows and rank == 1):
        return [*along_rows, general]
    width = GPU_BLOCK if rank == 1 else ir.WARP_SIZE
    tiled = replace(plain, width=width, repeats=columns, rows=rows)
    spans = width * columns, GPU_BLOCK // width * rows
    fitted = (
        staging.fitted(spans, GPU_BLOCK, _PANEL_BYTES, _TILE_CHUNKS)
        for staging in traits.stagings(2)
        if {panel.direction for panel in staging.panels} == {0, 1}
    )
    stagings = tuple(filter(None, fitted))[:1]
    tiled = replace(tiled, needs_many=True, repeats_edges=True, stagings=stagings)
    return [tiled, *along_rows, general]


def _streaming(plain: Schedule, traits: Traits) -> list[Schedule]:
    """Bandwidth comes from wide accesses, and from many loads under way at once."""
    streams = traits.streams()
    if not streams:
        return [replace(plain, repeats=4)]
    run = min(WIDE_BYTES // min(scalar.size for scalar in streams.values()), 8)
    most = min(16 // max(len(streams), traits.kept_words), SHORT_BODY * 2 // traits.size)
    repeats = max(most // run, 1) if traits.loop.reductions else 1
    repeats = 1 << repeats.bit_length() - 1
    general = replace(plain, run=run, repeats=repeats)
    # A float reduction must not change its order with the addresses of its arrays.
    if not traits.loop.reductions:
        general = replace(plain, repeats=4)
    return [replace(plain, run=run, repeats=repeats, aligned=tuple(streams)), general]
