"""Chooses the shapes of a loop's tiles."""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.plugin import Target

from ...reductions.partials import GPU_BLOCK
from ..replication import is_idempotent
from .collapse import collapse
from .one_core import break_even_cores
from .privatisation import find_private_arrays
from .schedule import Schedule
from .traits import SHORT_BODY, Traits

_PANEL_BYTES = 16 * 1024
"""More shared memory would leave room for too few blocks."""
_LONG_ROW = 256
_TILE_CHUNKS = (32, 16, 8, 4)
_ROW_CHUNKS = {True: (64, 32, 16, 8), False: (64, 32)}
"""How many iterations of an inner loop to stage at once, on a GPU and on a CPU."""


def tile_schedules(traits: Traits, target: Target) -> list[Schedule]:
    """The schedules to compile. The last suits every launch."""
    loop, memory = traits.loop, traits.memory
    schedules = _for_gpu(traits, target) if target.is_gpu else _for_cpu(traits, target)
    if traits.is_short and (collapsed := collapse(loop.nest)):
        flat = tile_schedules(Traits(replace(loop, nest=collapsed.nest), memory), target)
        return [*(replace(schedule, collapsed=collapsed) for schedule in flat), schedules[-1]]
    if not target.is_gpu and (cores := break_even_cores(loop, memory)):
        alone = replace(schedules[-1], outputs=None, strides=True, one_core_up_to=cores)
        schedules = [alone, *schedules]
    if private_arrays := find_private_arrays(loop.nest.body, memory, _spare_bytes(target)):
        general = replace(schedules[-1], adapts=False, outputs=None)
        repeats = 8 if general.copies > 1 and general.rows == 1 else 1
        return [replace(general, run=1, repeats=repeats, private_arrays=private_arrays), *schedules]
    return schedules


def _spare_bytes(target: Target) -> int:
    """The shared memory that is left beside a reduction's own."""
    return min(target.shared_bytes, _PANEL_BYTES) * 3 // 4 if target.is_gpu else target.shared_bytes


def _for_cpu(traits: Traits, target: Target) -> list[Schedule]:
    single = Schedule(traits.axes, 1, 1, strides=True)
    if traits.is_ragged:  # Lanes would gather from rows far apart, and wait for the longest.
        return [single]
    if length := traits.own_row_length():
        # Several long rows at once hide the latency of their sums. Short ones overlap anyway.
        several = replace(single, run=min(4, traits.room), at_least=((length, _LONG_ROW),))
        is_fixed = length in dataflow.free_temps(traits.loop.nest.body)
        return [several, single] if traits.can_copy and is_fixed else [single]
    if traits.only_scatters:
        return [single]
    plain = Schedule(traits.axes, ir.WARP_SIZE, ir.WARP_SIZE)
    # Then only the last tile of a row needs a mask, which would cost as much as a short body.
    plain = replace(plain, strides=traits.is_short)
    if traits.can_copy and traits.shares_along(1) and not traits.loop.reductions:
        plain = replace(plain, rows=min(4, traits.room))
    along_rows = _along_rows(plain, traits, target)
    # Tiles that move with an address would change the order of a sum.
    if traits.is_short and traits.can_copy and not traits.loop.reductions:
        overlaps = len(traits.axes) > 1 and is_idempotent(traits.loop.nest.body, traits.memory)
        plain = replace(plain, outputs=traits.outputs(), overlaps=overlaps)
    if len(traits.axes) == 1:
        return [*along_rows, plain]
    folded = replace(
        plain, axes=traits.axes[1:], folded=traits.axes[0], rows=1, outputs=None, overlaps=False
    )
    return [folded, *along_rows, plain]


def _along_rows(plain: Schedule, traits: Traits, target: Target) -> list[Schedule]:
    """Where each iteration walks a row of its own, a warp fetches pieces of its rows together."""
    if not (traits.can_copy and traits.can_repeat):
        return []
    found = [
        rows for tiling in traits.tilings(1 + (plain.rows > 1)) if (rows := tiling.of_own_rows())
    ]
    share = _spare_bytes(target) // max(sum(tiling.weight for tiling in found), 1)
    fitted = (
        tiling.fitted(
            [ir.WARP_SIZE], ir.WARP_SIZE, share * tiling.weight, _ROW_CHUNKS[target.is_gpu]
        )
        for tiling in found
    )
    if not (tilings := tuple(filter(None, fitted))):
        return []
    bound = tilings[0].counting.bound
    is_fixed = bound not in ir.definitions(traits.loop.nest.body)
    return [
        replace(
            plain,
            block=ir.WARP_SIZE,
            width=ir.WARP_SIZE,
            adapts=False,
            repeats_edges=True,
            tilings=tilings,
            at_least=((bound, tilings[0].chunk),) if is_fixed else (),
        )
    ]


def _for_gpu(traits: Traits, target: Target) -> list[Schedule]:
    rank = len(traits.axes)
    plain = Schedule(traits.axes, GPU_BLOCK, GPU_BLOCK if rank == 1 else None)
    if traits.can_copy and traits.is_short:
        return _streaming(plain, traits, target) if rank == 1 else [replace(plain, rows=4)]
    general = replace(plain, width=None, adapts=True)
    along_rows = _along_rows(general, traits, target)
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
        tiling.fitted(spans, GPU_BLOCK, _PANEL_BYTES, _TILE_CHUNKS)
        for tiling in traits.tilings(2)
        if {panel.direction for panel in tiling.panels} == {0, 1}
    )
    tilings = tuple(filter(None, fitted))[:1]
    tiled = replace(tiled, needs_many=50, repeats_edges=True, tilings=tilings)
    return [tiled, *along_rows, general]


def _streaming(plain: Schedule, traits: Traits, target: Target) -> list[Schedule]:
    """Bandwidth comes from wide accesses, and from many loads under way at once."""
    streams = traits.streams()
    if not streams:
        return [replace(plain, repeats=4)]
    run = min(target.vector_bytes // min(scalar.size for scalar in streams.values()), 8)
    most = min(16 // max(len(streams), traits.kept_words), SHORT_BODY * 2 // traits.size)
    repeats = max(most // run, 1) if traits.loop.reductions else 1
    repeats = 1 << repeats.bit_length() - 1
    general = replace(plain, run=run, repeats=repeats)
    # A float reduction must not change its order with the addresses of its arrays.
    if not traits.loop.reductions:
        general = replace(plain, repeats=4)
    return [replace(plain, run=run, repeats=repeats, aligned=tuple(streams)), general]
