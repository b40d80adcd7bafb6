"""The cost model: which special versions of a kernel are worth making.

It looks only at what the IR does: which loads neighbouring blocks share, how neighbouring threads'
addresses differ, and how much would be held in registers.
"""

from __future__ import annotations

from collections.abc import Iterator

from gpubuild import ir

from ._cloning import accesses, computed_from, is_global
from ._merge import Factors, Merger
from ._unroll import load_words, short_length
from ._versions import Recipe

_MOST_STATEMENTS = 1500
"""In a kernel that gets special versions, and in the merged part of one."""
_THREADS_PER_UNIT = 1024
"""Merging leaves at least this many for each multiprocessor, and more if threads end soon."""
_MOST_SHARED_BYTES = 32 * 1024
_MOST_LOCAL_BYTES = 256
_MOST_LOADED_WORDS = 40


def recipes(kernel: ir.Kernel) -> list[Recipe]:
    """In the order that a launch should prefer them."""
    if kernel.origin.get("scheduled") or sum(1 for _ in ir.walk(kernel.body)) > _MOST_STATEMENTS:
        return []
    return [*_merging(kernel), Recipe(assume_sizes=True)]


def _merging(kernel: ir.Kernel) -> list[Recipe]:
    used = {s.operation for s in ir.walk(kernel.body) if isinstance(s, ir.Apply)}
    has_x, has_y = ("block_idx.x" in used), ("block_idx.y" in used)
    if not (has_x or has_y):
        return []
    merger = Merger(kernel, (1 + has_x, 1 + has_y))
    body = merger.interior.body
    loops = [s for s in ir.walk(body) if isinstance(s, ir.Loop)]
    if not merger.is_possible or any(map(merger.sharing.repeats, loops)):
        return []
    looping = _global_loads(*(loop for loop in loops if not short_length(loop)))
    choices, most, waves = [] if looping else _for_latency(body, has_x, has_y), 1, 2
    if not choices and (loads := looping or _global_loads(*loops)):
        choices, most, waves = _for_reuse(kernel, merger, loads, has_x, has_y), 2, 1
    fitting = [factors for factors in choices if _fits(kernel, factors)][:most]
    return [Recipe((x, y), x * y * waves * _THREADS_PER_UNIT) for x, y in fitting]


def _global_loads(*statements: ir.Statement) -> list[ir.Load]:
    return [a for a in accesses(*statements) if isinstance(a, ir.Load) and is_global(a)]


def _for_reuse(
    kernel: ir.Kernel, merger: Merger, loads: list[ir.Load], has_x: bool, has_y: bool
) -> list[Factors]:
    """A loop that loads gains if the blocks share some of its loads."""
    uniformity = ir.analyse_uniformity(kernel)

    def scatters(s: ir.Statement) -> bool:
        scales = isinstance(s, ir.Apply) and s.operation in ("mul", "mul_nowrap", "shl")
        temp = ir.result(s) if scales or isinstance(s, ir.Load) else None
        return temp is not None and uniformity.of(temp).x != 0

    # Threads that each walk memory of their own rely on the cache, which more would overflow.
    if not computed_from(kernel.body, scatters).isdisjoint(load.address.index for load in loads):
        return []
    differences = {merger.sharing.of(load.result) for load in loads}
    if {1, 2} <= differences:
        # Straight from global memory, the registers do more good holding loads that are under way.
        return [(4, 4), (2, 2)] if merger.needs_whole_grid else [(2, 2)]
    if has_y and differences & {0, 1}:
        return [(1, 4)]
    return [(4, 1)] if has_x and differences & {0, 2} else []


def _for_latency(body: ir.Body, has_x: bool, has_y: bool) -> list[Factors]:
    """Without such a loop a thread has few loads in flight, and a block too little to do."""
    if not any(map(is_global, accesses(*body))):
        return []
    words = sum(_loaded_words(body))
    choices = (
        [(2, 2), (1, 2)] if has_x and has_y else [(4, 1), (2, 1)] if has_x else [(1, 4), (1, 2)]
    )
    return [(x, y) for x, y in choices if x * y * words <= _MOST_LOADED_WORDS]


def _loaded_words(body: ir.Body) -> Iterator[int]:
    for statement in body:
        if isinstance(statement, ir.Load) and is_global(statement):
            yield load_words(statement)
        times = short_length(statement) if isinstance(statement, ir.Loop) else 1
        for inner in ir.bodies(statement):
            yield (times or 1) * sum(_loaded_words(inner))


def _fits(kernel: ir.Kernel, factors: Factors) -> bool:
    merger = Merger(kernel, factors)
    body, sharing = merger.interior.body, merger.sharing
    sizes = dict.fromkeys(ir.Space, 0)
    for allocation in ir.allocations(body):
        sizes[allocation.type.space] += allocation.size * len(merger.blocks(sharing.of(allocation)))
    return (
        sum(len(merger.blocks(sharing.repeats(s))) for s in ir.walk(body)) <= _MOST_STATEMENTS
        and sizes[ir.Space.SHARED] <= _MOST_SHARED_BYTES
        and sizes[ir.Space.LOCAL] <= _MOST_LOCAL_BYTES
    )
