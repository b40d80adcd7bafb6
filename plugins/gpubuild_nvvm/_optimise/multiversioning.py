"""Makes a kernel's versions: the general one, and faster ones that are each behind a guard."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from gpubuild import ir
from gpubuild.analysis import guards
from gpubuild.analysis.alias import Aliases
from gpubuild.analysis.control_flow import collective_effects
from gpubuild.transforms import simplify
from gpubuild.transforms.check_elimination import remove_checks
from gpubuild.transforms.jumps import narrow_block
from gpubuild.transforms.loops.licm import hoist_invariants
from gpubuild.transforms.loops.scalar_replacement import keep_in_registers
from gpubuild.transforms.pipeline import Passes, on_body, run_passes, traced

from .._entry import Entry
from .assumptions import Stride, arrays_apart, least_lengths, orders_memory, useful_multiples
from .branches import join_exits
from .coarsening import Factors, Merger
from .full_unroll import unroll_short_loops
from .no_wrap import LIMITS, prove_no_wrap
from .ordering import checks_together
from .predication import lower_collectives
from .unroll import Unrolled, unroll_loads

_GRID, _BLOCK = ([guards.Input(kind, axis) for axis in range(3)] for kind in ("grid", "block"))
_THREADS_ALONG_X = {
    Stride.CONSTANT: ("", 1),
    Stride.GRID: (" a thread", guards.times(_GRID[0], _BLOCK[0])),
    Stride.BLOCK: (" for each thread of a block", _BLOCK[0]),
}
_WHOLE_PER_LEFTOVER = 8
"""Blocks that are left over from merging run one after another, so they must be few."""


@dataclass(frozen=True)
class Recipe:
    """The choices that make one special version."""

    merged: Factors = (1, 1)
    threads_per_unit: int = 0
    """The least threads for each multiprocessor at which enough are left after merging."""
    most_threads: int = 1024
    """The largest block. Loops that load first get all the registers that this leaves a thread."""
    assume_sizes: bool = False
    """Whether it may be only for sizes that are multiples of 2 or 4."""
    ahead: int | None = None
    """How many words a loop may load ahead, if that is not left to the loop's shape."""
    at_most: tuple[tuple[int, int], ...] = ()
    """Arguments, by slot, with the greatest value at which merging is worth it."""
    block: tuple[int, int, int] | None = None
    """The one shape of block that it is for, if the kernel itself allows others."""


@dataclass(frozen=True)
class Version:
    """An entry point, and when a launch may use it."""

    entry: Entry
    guard: tuple[guards.Term, ...] = ()
    merged: Factors = (1, 1)
    description: str = ""

    def to_json(self) -> dict[str, Any]:
        return {
            "symbol": self.entry.symbol,
            "description": self.description,
            "guard": guards.stored(self.guard),
            "merged": [*self.merged, 1],
        }


def prepared(kernel: ir.Kernel, with_ranges: bool = True) -> ir.Kernel:
    """The kernel in the form that all its versions start from. Range analysis is the slow part."""
    passes: Passes = {
        "known-block": lambda k: _with_block(k, k.block) if k.block else k,
        "narrow-blocks": on_body(lambda body: ir.rewrite(body, narrow_block)),
        "full-unroll": unroll_short_loops,
        "remove-unrolled-checks": lambda k: remove_checks(k, LIMITS),
        "split-variables": ir.split_variables,
        "no-wrap": prove_no_wrap,
    }
    skipped = () if with_ranges else ("remove-unrolled-checks", "no-wrap")
    return run_passes(kernel, {name: run for name, run in passes.items() if name not in skipped})


def _with_block(kernel: ir.Kernel, block: tuple[int, int, int]) -> ir.Kernel:
    """The kernel for one shape of block, whose extents are then constants."""
    known = {f"block_dim.{axis}": extent for axis, extent in zip("xyz", block, strict=True)}
    known |= {f"thread_idx.{axis}": 0 for axis, n in zip("xyz", block, strict=True) if n == 1}

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Apply) and statement.operation in known:
            value = ir.const(ir.I32, known[statement.operation])
            statement = replace(statement, operation="convert", operands=(value,))
        yield statement

    body = ir.rewrite(prove_no_wrap(kernel).body, change)
    return simplify(replace(kernel, body=body, block=block))


def _has_whole_warps(kernel: ir.Kernel) -> bool:
    return kernel.block is not None and math.prod(kernel.block) % ir.WARP_SIZE == 0


def _unaliased(kernel: ir.Kernel) -> frozenset[ir.Value]:
    """The arguments that LLVM may call `noalias`, given that none that is written overlaps another.

    It would move the accesses of such an argument past a barrier, so where threads work together,
    only those that nobody writes qualify.
    """
    atomics = any(isinstance(access, ir.Atomic) for access in ir.accesses(kernel.body))
    written = ir.written_parameters(kernel) if atomics or ir.is_ordered(kernel.body) else ()
    arrays = (p for p in kernel.parameters if p.kind != "value" and p.name not in written)
    return frozenset(() if orders_memory(kernel) else (p.slots[0] for p in arrays))


def general_version(kernel: ir.Kernel, symbol: str) -> Version:
    """The version that is right for every launch, of a `prepared` kernel."""
    promised = _unaliased(kernel) & {p.slots[0] for p in kernel.parameters if p.restrict}
    kernel, whole_barriers = lower_collectives(join_exits(kernel), _has_whole_warps(kernel))
    return Version(Entry(symbol, kernel, unaliased=promised, whole_barriers=whole_barriers))


def special_versions(kernel: ir.Kernel, symbol: str, recipes: Iterable[Recipe]) -> list[Version]:
    """The versions that recipes make of a `prepared` kernel, but for those that gain nothing."""
    versions: list[Version] = []

    def add(recipe: Recipe, unrolls: bool) -> bool:
        """Whether it made a version that is only for long loops."""
        specialiser = _Specialiser(kernel)
        version = specialiser.run(f"{symbol}_v{len(versions) + 1}", recipe, unrolls)
        if version and all(
            (v.guard, v.merged) != (version.guard, version.merged) for v in versions
        ):
            versions.append(version)
            traced("specialise", version.entry.kernel)
        return version is not None and specialiser.needs_long_loops

    for recipe in recipes:
        if add(recipe, True) and not recipe.block:
            add(recipe, False)  # Launches with short loops keep the other gains.
    return versions


class _Specialiser:
    """Changes a kernel step by step, and notes what each step gains and needs."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = simplify(hoist_invariants(kernel))
        self._guard: list[guards.Term] = []
        self._has_whole_warps = self._is_noalias = self.needs_long_loops = False
        self._gains: list[str] = []
        self._needs: list[str] = []

    def _note(self, gain: str, need: str, *conditions: guards.Term) -> None:
        self._gains += [gain] if gain else []
        self._needs += [need] if need else []
        self._guard += conditions

    def run(self, symbol: str, recipe: Recipe, unrolls: bool) -> Version | None:
        if recipe.block:
            self._kernel = _with_block(self._kernel, recipe.block)
            shape = " by ".join(map(str, recipe.block)).removesuffix(" by 1 by 1")
            self._note(
                "known block", f"the block is {shape}", *map(guards.equal, _BLOCK, recipe.block)
            )
        self._has_whole_warps = _has_whole_warps(self._kernel)
        if _counts_lanes(self._kernel) and self._kernel.block is None:
            whole = guards.divides(ir.WARP_SIZE, guards.times(*_BLOCK))
            self._note("no absent lanes", "the block is whole warps", whole)
            self._has_whole_warps = True
        unaliased = self._set_apart()
        if not (unrolls or self._gains):
            return None
        if self._is_noalias:
            self._note("loads pass stores", "")
        edges = self._merge(recipe) if recipe.merged != (1, 1) else frozenset()
        if edges is None:
            return None
        unrolled = self._unroll(edges, recipe) if unrolls else {}
        self._kernel = join_exits(prove_no_wrap(self._kernel))
        multiples = self._widen(recipe)
        if not self._gains:
            return None
        kernel, whole_barriers = lower_collectives(self._kernel, self._has_whole_warps)
        kernel = _with_checks_together(kernel, unrolled)
        most = math.prod(kernel.block) if kernel.block else recipe.most_threads
        roomy = unrolled and (recipe.ahead or all(loop.knows_step for loop in unrolled.values()))
        rolled = edges.union(unrolled)
        entry = Entry(
            symbol, kernel, multiples, unaliased, rolled, whole_barriers, most if roomy else None
        )
        condition = f"if {', '.join(self._needs)}" if self._needs else "always"
        description = f"{', '.join(self._gains)}; {condition}"
        return Version(entry, tuple(self._guard), recipe.merged, description)

    def _set_apart(self) -> frozenset[ir.Value]:
        kernel = self._kernel
        if not (arrays := arrays_apart(kernel)):
            return frozenset()
        self._kernel = simplify(
            promoted := replace(
                kernel, body=keep_in_registers(kernel.body, Aliases(kernel, noalias=True))
            )
        )
        written = ir.written_parameters(kernel)
        arrays = [p for p in arrays if not p.restrict]
        names = " or ".join(p.name for p in arrays if p.name in written and len(arrays) > 1)
        spans = [_span(kernel, p, p.name in written) for p in arrays]
        self._note("totals in registers" if promoted.body != kernel.body else "", "")
        if names:
            self._note("", f"no array overlaps {names}", guards.apart(spans))
        self._is_noalias = True
        return _unaliased(kernel)

    def _merge(self, recipe: Recipe) -> frozenset[ir.Label] | None:
        merger = Merger(self._kernel, recipe.merged, self._has_whole_warps)
        if not (made := merger.is_possible and merger.merged()):
            return None
        merged, whole_grid = made
        self._kernel = hoist_invariants(merged)
        shape = "{} by {}".format(*recipe.merged)
        self._note(
            f"{shape} blocks in one",
            "the grid is large" + f" and divides by {shape}" * whole_grid,
            *_grid_conditions(recipe, whole_grid),
        )
        for slot, most in recipe.at_most:
            is_short = guards.at_most(guards.slot(slot), most)
            self._note("", f"{merged.slots[slot].name} is at most {most}", is_short)
        return frozenset({merger.edge_loop})

    def _unroll(self, edges: frozenset[ir.Label], recipe: Recipe) -> dict[ir.Label, Unrolled]:
        before = self._kernel
        self._kernel, loops = unroll_loads(
            before, self._is_noalias, edges, recipe.ahead, recipe.merged != (1, 1)
        )
        # An inner loop is unrolled no further than libNVVM would, and gains only by wide accesses.
        if any(not loop.is_inner for loop in loops.values()):
            self._note("loads first", "")
        # The registers that such a loop holds would only cost a launch that never enters it.
        if recipe.merged == (1, 1) and (lengths := least_lengths(before, loops.values())):
            needs, tests = [], []
            for slot, least, stride in lengths:
                words, threads = _THREADS_ALONG_X[Stride(stride)]
                needs.append(f"{before.slots[slot].name} is at least {least}{words}")
                tests.append(guards.at_most(guards.times(least, threads), guards.slot(slot)))
            self._note("", " or ".join(needs), guards.any_of(tests))
            self.needs_long_loops = True
        return loops

    def _widen(self, recipe: Recipe) -> dict[ir.Value, int]:
        slots = self._kernel.slots
        if multiples := useful_multiples(self._kernel, recipe.assume_sizes):
            needs = ", ".join(_describe_multiple(slot, k) for slot, k in multiples.items())
            tests = (guards.divides(k, guards.slot(slots.index(s))) for s, k in multiples.items())
            self._note("wide accesses", needs, *tests)
        return multiples


def _with_checks_together(kernel: ir.Kernel, loops: Collection[ir.Label]) -> ir.Kernel:
    def change(statement: ir.Statement) -> ir.Body:
        if isinstance(statement, ir.Loop) and statement.label in loops:
            return (replace(statement, body=checks_together(statement.body)),)
        return (statement,)

    return replace(kernel, body=ir.rewrite(kernel.body, change))


def _span(
    kernel: ir.Kernel, array: ir.Parameter, is_written: bool
) -> tuple[guards.Term, guards.Term, bool]:
    """An argument's memory, for `guards.apart`."""
    first, *extents = map(kernel.slots.index, array.slots)
    size = guards.times(array.type.size, *map(guards.slot, extents))
    return guards.slot(first), size if extents else guards.Input("bytes", first), is_written


def _grid_conditions(recipe: Recipe, must_divide: bool) -> Iterator[guards.Term]:
    """That merging leaves enough threads, and few blocks over."""
    least = guards.times(recipe.threads_per_unit, guards.Input("units"))
    yield guards.at_most(least, guards.times(*_GRID, *_BLOCK))
    for blocks, k in zip(_GRID, recipe.merged, strict=False):
        if k > 1:
            is_long = 0 if must_divide else guards.at_most(_WHOLE_PER_LEFTOVER * k, blocks)
            yield guards.any_of([guards.divides(k, blocks), is_long])


def _counts_lanes(kernel: ir.Kernel) -> bool:
    return any(
        isinstance(s, ir.Apply)
        and s.result is not None
        and collective_effects(s)
        and s.operation != "ballot"
        for s in ir.walk(kernel.body)
    )


def _describe_multiple(slot: Any, multiple: int) -> str:
    if isinstance(slot.type, ir.Pointer):
        return f"{slot.name} is aligned to {multiple} bytes"
    return f"{slot.name} is a multiple of {multiple}"
