"""Lists the strategies to compile for a loop. A launch takes the first that suits it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import replace

from gpubuild import ir
from gpubuild.plugin import Target
from gpubuild.transforms.loops.sequential import in_order

from ..arrays import KernelArrays
from ..dependence.inner_loops import walks_own_rows
from ..dependence.parallelise import ParallelLoop
from ..nests import with_few_indices
from ..reductions.partials import GPU_BLOCK
from .arithmetic import all_of, product
from .contractions.selection import contractions
from .cooperative.columns import Columns, columns
from .cooperative.ragged import ragged
from .cooperative.range_tests import with_range_tests
from .cooperative.rows import Rows, rows
from .cooperative.splitting import can_split
from .cooperative.worksharing import Worksharing, find_worksharing, with_distinct_arrays
from .flattening import Flattened, fused, with_three_indices
from .scans.segments import Segments
from .scans.single_pass import SinglePass, can_look_back
from .strategy import Restricted, Strategy
from .tiles.collapse import collapse
from .tiles.schedule import Schedule
from .tiles.selection import tile_schedules
from .tiles.strategy import Tiles
from .tiles.traits import Traits
from .transposed import transposed
from .vectorised import Numbered, vectorised


def choose(loop: ParallelLoop, memory: KernelArrays, target: Target) -> list[Strategy]:
    """The last suits every launch."""
    if scan := loop.scan:
        is_single = can_look_back(loop.nest, scan, target) and Traits(loop, memory).can_copy
        return [SinglePass(scan) if is_single and not loop.is_minor else Segments(scan)]
    if with_few_indices(loop.nest) is not loop.nest:
        return _with_many_indices(loop, memory, target)
    traits = Traits(loop, memory)
    if not target.cooperates:
        return [Tiles(Schedule(traits.axes, GPU_BLOCK if target.is_gpu else target.warp_size))]
    *special, general = tile_schedules(traits, target)
    work = find_worksharing(loop, memory) if traits.can_copy else None
    others = _cooperative(work, traits, target) if work else _others(traits, target)
    if work and others:
        copies_arrays = not (work.column_updates and target.is_gpu)
        # A tile shares some loads, but reads the rows of its iterations with a large stride.
        tiles = not any(walks_own_rows(each.walk, loop.nest, memory) for each in work.loops)
        special = [
            s for s in special if (s.needs_many and tiles) or (s.private_arrays and copies_arrays)
        ]
        if len(traits.axes) == 1:  # Such tiles are hardly the faster, and far fewer.
            special = [replace(s, needs_many=400) if s.needs_many else s for s in special]
    products = contractions(loop, memory, target) if traits.can_copy else []
    last: Strategy = Tiles(general)
    if traits.is_ragged and not target.is_gpu:
        last = Restricted(last, (), lambda _: ir.TRUE, with_range_tests(loop.nest, memory))
    return [*products, *map(Tiles, special), *others, last]


def _others(traits: Traits, target: Target) -> list[Strategy]:
    loop, memory = traits.loop, traits.memory
    if not traits.is_short or loop.reductions or len(traits.axes) == 1:
        return []
    if not traits.can_copy or collapse(loop.nest):
        return []
    found = transposed(loop.nest, memory, target)
    return found or (vectorised(loop.nest, traits.axes, target) if target.is_gpu else [])


def _cooperative(work: Worksharing, traits: Traits, target: Target) -> list[Strategy]:
    def sharing(work: Worksharing) -> list[Restricted]:
        found = ragged(work) if target.is_gpu and not work.has_fixed_extents else []
        found = found or rows(work, target)
        if target.is_gpu:
            found = found or ragged(work) or columns(work, traits.axes)
        return [Restricted(each, work.tested, work.holds) for each in found]

    found = sharing(work)
    if found and target.is_gpu and not can_split(work):
        apart = with_distinct_arrays(traits.loop, work.memory)
        splits = [each for each in (sharing(apart) if apart else ()) if _splits(each.strategy)]
        return [*splits, *found]
    return [*found]


def _splits(strategy: Strategy) -> bool:
    return isinstance(strategy, Rows | Columns) and strategy.splits


def _with_many_indices(loop: ParallelLoop, memory: KernelArrays, target: Target) -> list[Strategy]:
    """For more indices than a grid has axes. Only the last resort leaves some to each thread."""
    few = with_few_indices(loop.nest)
    few = replace(few, body=in_order(few.body))
    plain = Tiles(Schedule(Traits(replace(loop, nest=few), memory).axes, GPU_BLOCK))
    last, traits = Restricted(plain, (), lambda _: ir.TRUE, few), Traits(loop, memory)
    if loop.reductions or not (target.cooperates and traits.can_copy):
        return [last]

    def flattened(
        flat: Flattened, strategies: Callable[[ParallelLoop], list[Strategy]]
    ) -> list[Strategy]:
        @functools.cache
        def holds(host: ir.Builder) -> ir.Value:
            host.emit(*flat.setup)
            equal = [host.apply("eq", *pair) for pair in flat.equal]
            return all_of(host, [product(host, loop.nest.extents)[1], *equal])

        inputs = [value for pair in flat.equal for value in pair]
        found = strategies(replace(loop, nest=flat.nest))
        return [Restricted(each, inputs, holds, flat.nest) for each in found]

    flat = fused(loop.nest, {}, memory)
    if not target.is_gpu:
        general = functools.partial(choose, memory=memory, target=target)
        found = flattened(flat, general) if with_few_indices(flat.nest) is flat.nest else []
        if flat.equal or not found:
            found += flattened(with_three_indices(loop.nest, traits.axes[:2]), general)
        return [*found, last]
    if traits.is_short and collapse(loop.nest):
        found = [Tiles(each) for each in tile_schedules(traits, target) if each.aligned]
    else:
        found = flattened(flat, lambda fewer: _others(Traits(fewer, memory), target))
    return [*found, Numbered(traits.axes, 4 if traits.is_short else 1), last]
