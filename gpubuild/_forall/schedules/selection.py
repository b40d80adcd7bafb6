"""Lists the strategies to compile for a loop. A launch takes the first that suits it."""

from __future__ import annotations

from gpubuild.plugin import Target

from ..arrays import KernelArrays
from ..dependence.parallelise import ParallelLoop
from ..reductions.partials import GPU_BLOCK
from .cooperative.columns import columns
from .cooperative.ragged import ragged
from .cooperative.rows import rows
from .cooperative.worksharing import find_worksharing
from .strategy import Strategy
from .tiles.collapse import collapse
from .tiles.schedule import Schedule
from .tiles.selection import tile_schedules
from .tiles.strategy import Tiles
from .tiles.traits import Traits
from .transposed import transposed
from .vectorised import vectorised


def choose(loop: ParallelLoop, memory: KernelArrays, target: Target) -> list[Strategy]:
    """The last suits every launch."""
    traits = Traits(loop, memory)
    if not target.cooperates:
        return [Tiles(Schedule(traits.axes, GPU_BLOCK if target.is_gpu else target.warp_size))]
    *special, general = tile_schedules(traits, target)
    others = _others(traits, target) if traits.can_copy else []
    if others and not traits.is_short:
        special = [each for each in special if each.needs_many or each.private_arrays]
    return [*map(Tiles, special), *others, Tiles(general)]


def _others(traits: Traits, target: Target) -> list[Strategy]:
    loop, memory = traits.loop, traits.memory
    if work := find_worksharing(loop, memory):
        found = rows(work, target)
        return found or (ragged(work) or columns(work, traits.axes) if target.is_gpu else [])
    if not (target.is_gpu and traits.is_short) or loop.reductions or len(traits.axes) == 1:
        return []
    if collapse(loop.nest):
        return []
    return transposed(loop.nest, memory, target) or vectorised(loop.nest, traits.axes, target)
