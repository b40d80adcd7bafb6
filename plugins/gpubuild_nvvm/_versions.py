"""Makes a kernel's versions: the general one, and faster ones that are each behind a guard."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from gpubuild import ir

from ._assumptions import arrays_apart, orders_memory, useful_multiples
from ._branches import join_exits
from ._cloning import accesses, narrowed, synchronises
from ._emit import Entry
from ._lockstep import effects, lower_collectives
from ._loops import hoist_invariants, promote_cells
from ._merge import Factors, Merger
from ._ranges import prove_no_wrap
from ._unroll import unroll_loads
from ._webs import split_variables


@dataclass(frozen=True)
class Recipe:
    """The choices that make one special version."""

    merged: Factors = (1, 1)
    threads_per_unit: int = 0
    """The least threads for each multiprocessor at which enough are left after merging."""
    load_registers: int = 0
    """How many words an unrolled loop may load ahead."""
    block: tuple[int, int, int] | None = None
    most_threads: int | None = None
    """The largest block, if ptxas is to spend all the registers that this leaves a thread."""
    assume_sizes: bool = False
    """Whether it may be only for sizes that are multiples of 2 or 4."""


@dataclass(frozen=True)
class Version:
    """An entry point, and when a launch may use it. docs/cuda.md describes the guard's keys."""

    entry: Entry
    guard: Mapping[str, Any] = field(default_factory=dict)
    merged: Factors = (1, 1)
    description: str = ""

    def to_json(self) -> dict[str, Any]:
        return {
            "symbol": self.entry.symbol,
            "description": self.description,
            "guard": self.guard,
            "merged": [*self.merged, 1],
        }


def prepared(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel in the form that all its versions start from."""
    if kernel.block:
        kernel = _with_block(kernel, kernel.block)
    kernel = replace(kernel, body=ir.rewrite(kernel.body, narrowed))
    return prove_no_wrap(split_variables(kernel))


def _with_block(kernel: ir.Kernel, block: tuple[int, int, int]) -> ir.Kernel:
    known = {f"block_dim.{axis}": extent for axis, extent in zip("xyz", block, strict=True)}
    known |= {f"thread_idx.{axis}": 0 for axis, n in zip("xyz", block, strict=True) if n == 1}

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Apply) and statement.operation in known:
            value = ir.const(ir.I32, known[statement.operation])
            statement = replace(statement, operation="convert", operands=(value,))
        yield statement

    body = ir.rewrite(prove_no_wrap(kernel).body, change)
    return ir.simplify(replace(kernel, block=block, body=body))


def _has_whole_warps(kernel: ir.Kernel) -> bool:
    return kernel.block is not None and math.prod(kernel.block) % ir.WARP_SIZE == 0


def _unaliased(kernel: ir.Kernel) -> frozenset[ir.Value]:
    """The arguments that LLVM may call `noalias`, given that none that is written overlaps another.

    It would move the accesses of such an argument past a barrier, so where threads work together,
    only those that nobody writes qualify.
    """
    atomics = any(isinstance(access, ir.Atomic) for access in accesses(*kernel.body))
    written = ir.written_parameters(kernel) if atomics or synchronises(*kernel.body) else ()
    arrays = (p for p in kernel.parameters if p.kind != "value" and p.name not in written)
    return frozenset(() if orders_memory(kernel) else (p.slots[0] for p in arrays))


def general_version(kernel: ir.Kernel, symbol: str) -> Version:
    """The version that is right for every launch, of a `prepared` kernel."""
    kernel, whole_barriers = lower_collectives(join_exits(kernel), _has_whole_warps(kernel))
    return Version(Entry(symbol, kernel, whole_barriers=whole_barriers))


def special_version(kernel: ir.Kernel, symbol: str, recipe: Recipe) -> Version | None:
    """The version that a recipe makes of a `prepared` kernel, unless it gains nothing."""
    guard: dict[str, Any] = {}
    gains, needs = [], []
    if recipe.block:
        kernel = _with_block(kernel, recipe.block)
        guard["block"] = list(recipe.block)
        needs.append(f"the block is {recipe.block}")
    if _counts_lanes(kernel) and kernel.block is None:
        guard["whole_warps"] = True
        gains.append("no absent lanes")
        needs.append("the block is whole warps")
    kernel = ir.simplify(hoist_invariants(kernel))
    if apart := arrays_apart(kernel):
        kernel = ir.simplify(promote_cells(kernel))
        written = ir.written_parameters(kernel)
        guard["apart"] = [
            [kernel.slots.index(p.slots[0]), len(p.slots) - 1, p.type.size, p.name in written]
            for p in apart
        ]
        gains.append("loads pass stores")
        needs.append(f"no array overlaps {' or '.join(p.name for p in apart if p.name in written)}")
    unaliased = _unaliased(kernel) if apart else frozenset()
    edges: frozenset[ir.Label] = frozenset()
    if recipe.merged != (1, 1):
        merger = Merger(kernel, recipe.merged)
        if not merger.is_possible:
            return None
        kernel, edges = hoist_invariants(merger.merged()), frozenset({merger.edge_loop})
        shape = "{} by {}".format(*recipe.merged)
        guard |= {
            "threads_per_unit": recipe.threads_per_unit,
            "whole_grid": merger.needs_whole_grid,
        }
        gains.append(f"{shape} blocks in one")
        needs.append("the grid is large" + f" and divides by {shape}" * merger.needs_whole_grid)
    kernel, unrolled = unroll_loads(kernel, recipe.load_registers, bool(apart), edges)
    if unrolled:
        gains.append("loads first")
    kernel = join_exits(prove_no_wrap(kernel))
    if multiples := useful_multiples(kernel, recipe.assume_sizes):
        guard["multiples"] = [[kernel.slots.index(slot), k] for slot, k in multiples.items()]
        gains.append("wide accesses")
        needs += [_describe_multiple(slot, k) for slot, k in multiples.items()]
    if not gains:
        return None
    kernel, whole_barriers = lower_collectives(
        kernel, _has_whole_warps(kernel) or "whole_warps" in guard
    )
    entry = Entry(
        symbol, kernel, multiples, unaliased, unrolled | edges, whole_barriers, recipe.most_threads
    )
    description = f"{', '.join(gains)}; {'if ' + ', '.join(needs) if needs else 'always'}"
    return Version(entry, guard, recipe.merged, description)


def _counts_lanes(kernel: ir.Kernel) -> bool:
    return any(
        isinstance(s, ir.Apply) and s.result is not None and effects(s) and s.operation != "ballot"
        for s in ir.walk(kernel.body)
    )


def _describe_multiple(slot: Any, multiple: int) -> str:
    if isinstance(slot.type, ir.Pointer):
        return f"{slot.name} is aligned to {multiple} bytes"
    return f"{slot.name} is a multiple of {multiple}"
