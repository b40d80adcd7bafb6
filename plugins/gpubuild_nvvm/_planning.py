"""The cost model: which special versions of a kernel are worth making.

It looks only at what the IR does: which loads neighbouring blocks share, how neighbouring threads'
addresses differ, and how much would be held in registers.
"""

from __future__ import annotations

from collections.abc import Iterable

from gpubuild import ir

from ._cloning import accesses, computed_from, is_global
from ._merge import Factors, Merger
from ._versions import Recipe

_MOST_STATEMENTS = 1500
"""In a kernel that gets special versions, and in the merged part of one."""
_THREADS_PER_UNIT = 2048
_MOST_SHARED_BYTES = 32 * 1024
_MOST_LOCAL_BYTES = 256
_LOAD_REGISTERS = 32


def recipes(kernel: ir.Kernel) -> list[Recipe]:
    """In the order that a launch should prefer them."""
    if kernel.origin.get("scheduled") or sum(1 for _ in ir.walk(kernel.body)) > _MOST_STATEMENTS:
        return []
    return [*_merging(kernel), Recipe(load_registers=_LOAD_REGISTERS, assume_sizes=True)]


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
    repeated = [a for a in accesses(*loops) if isinstance(a, ir.Load) and is_global(a)]
    if repeated:
        choices, waves = _for_reuse(kernel, merger, repeated, has_x, has_y), 1
    else:
        choices, waves = _for_latency(body, has_x), 4
    return [
        Recipe(factors, factors[0] * factors[1] * waves * _THREADS_PER_UNIT // 2, _LOAD_REGISTERS)
        for factors in choices
        if _fits(kernel, factors)
    ][: 2 if repeated else 1]


def _for_reuse(
    kernel: ir.Kernel, merger: Merger, loads: list[ir.Load], has_x: bool, has_y: bool
) -> list[Factors]:
    """A loop that loads gains if the blocks share some of its loads."""
    uniformity = ir.analyse_uniformity(kernel)

    def scatters(s: ir.Statement) -> bool:
        scales = isinstance(s, ir.Apply) and s.operation in ("mul", "mul_nowrap", "shl")
        return (scales or isinstance(s, ir.Load)) and uniformity.of(s.result).x != 0

    # Threads that each walk memory of their own rely on the cache, which more would overflow.
    if not computed_from(kernel.body, scatters).isdisjoint(load.address.index for load in loads):
        return []
    differences = {merger.sharing.of(load.result) for load in loads}
    if {1, 2} <= differences:
        return [(4, 4), (2, 2)]
    if has_y and differences & {0, 1}:
        return [(1, 4)]
    return [(4, 1)] if has_x and differences & {0, 2} else []


def _for_latency(body: ir.Body, has_x: bool) -> list[Factors]:
    """Without such a loop a thread has few loads in flight, and a block too little to do."""
    touched = [access for access in accesses(*body) if is_global(access)]
    words = _words(access for access in touched if isinstance(access, ir.Load))
    counts = [k for k in (4, 2) if touched and k * words <= _LOAD_REGISTERS]
    return [(k, 1) if has_x else (1, k) for k in counts]


def _words(loads: Iterable[ir.Load]) -> int:
    return sum(-(-ir.scalar_type(load.result).size // 4) for load in loads)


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
