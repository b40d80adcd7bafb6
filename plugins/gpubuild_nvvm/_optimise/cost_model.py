"""The cost model: which special versions of a kernel are worth making.

It looks only at what the IR does: which loads neighbouring blocks share, how neighbouring threads'
addresses differ, and how much would be held in registers.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.alias import is_global
from gpubuild.analysis.control_flow import exit_test
from gpubuild.analysis.loops import bounds
from gpubuild.analysis.slices import data_dependents
from gpubuild.transforms import simplify
from gpubuild.transforms.loops.licm import hoist_invariants

from .assumptions import Counts, Stride
from .block_invariance import AXES
from .coarsening import Factors, Merger
from .multiversioning import Recipe
from .unroll import load_words, short_length

_MAX_STATEMENTS = 1500
"""In a kernel that gets special versions, and in the merged part of one."""
_THREADS_PER_UNIT = 384
"""Merging leaves at least this many for each multiprocessor. Threads that end soon need more."""
_MAX_SHARED_BYTES = 32 * 1024
_MAX_LOCAL_BYTES = 256
_MAX_LOADED_WORDS = 40
_USUAL_BLOCK = (256, 1, 1)
_SHORT_ROW = 1024
"""The elements of a row that a block is done with too soon, and of which the cache holds many."""


def recipes(kernel: ir.Kernel) -> list[Recipe]:
    """In the order that a launch should prefer them."""
    if not has_specialisations(kernel):
        return []
    kernel, unmerged = simplify(hoist_invariants(kernel)), Recipe(assume_sizes=True)
    # Merged blocks share the work of counting, and so gain nothing from knowing their size.
    usual = [replace(unmerged, block=_USUAL_BLOCK)] if _loops_by_block(kernel) else []
    return [*_merging(kernel), *usual, unmerged]


def _loops_by_block(kernel: ir.Kernel) -> bool:
    """Whether the size of a 1-D block decides how long a loop is, as in a tree of sums."""
    applied = {s.operation for s in ir.walk(kernel.body) if isinstance(s, ir.Apply)}
    if applied & {"thread_idx.y", "thread_idx.z"}:
        return False
    # A product with it is a position in the grid, or the grid's size.
    sized = data_dependents(
        kernel.body,
        lambda s: isinstance(s, ir.Apply) and s.operation == "block_dim.x",
        lambda s: (
            isinstance(s, ir.Load)
            or (isinstance(s, ir.Apply) and s.operation in ("mul", "mul_nowrap", "flat_index"))
        ),
    )
    loops = (s for s in ir.walk(kernel.body) if isinstance(s, ir.Loop))
    return any((test := exit_test(s)) and test[0] in sized for loop in loops for s in loop.body)


def has_specialisations(kernel: ir.Kernel) -> bool:
    size = sum(1 for _ in ir.walk(kernel.body))
    return not (kernel.hints.is_scheduled or kernel.hints.is_fallback) and size <= _MAX_STATEMENTS


def least_threads_per_unit(factors: Factors, waves: int = 8) -> int:
    return factors[0] * factors[1] * waves * _THREADS_PER_UNIT


def _merging(kernel: ir.Kernel) -> list[Recipe]:
    applied = [s for s in ir.walk(kernel.body) if isinstance(s, ir.Apply)]
    has_x, has_y = (any(s.operation == name for s in applied) for name in AXES)
    # Maths functions of doubles keep a multiprocessor busy as it is.
    if not (has_x or has_y) or any(map(_is_double_maths, applied)):
        return []
    merger = Merger(kernel, (1 + has_x, 1 + has_y))
    loops = [s for s in ir.walk(merger.interior.body) if isinstance(s, ir.Loop)]
    long = [loop for loop in loops if not short_length(loop)]
    if not merger.is_possible or any(map(merger.sharing.repeats, long)):
        return []
    model = _Model(merger, has_x, has_y)
    if loading := [loop for loop in long if _global_loads(loop)]:
        looping = _global_loads(*loading)
        # Rows that are read again must stay in the cache until then.
        bases = [{load.address.base for load in _global_loads(loop)} for loop in loading]
        rereads = any(a & b for a, b in itertools.combinations(bases, 2))
        rows = model.for_short_rows(loading)
        if rows and rereads:
            return rows
        return model.for_reuse(looping) or model.for_latency(looping) or rows
    return model.for_latency([]) or model.for_reuse(_global_loads(*loops))


def _is_double_maths(statement: ir.Apply) -> bool:
    is_maths = ir.OPERATIONS[statement.operation].capability is ir.Capability.MATHS
    return is_maths and statement.operands[0].type is ir.F64


def _global_loads(*statements: ir.Statement) -> list[ir.Load]:
    return [a for a in ir.accesses(statements) if isinstance(a, ir.Load) and is_global(a)]


class _Model:
    """The reasons for merging blocks."""

    def __init__(self, merger: Merger, has_x: bool, has_y: bool) -> None:
        self._kernel, self._merger = merger.original, merger
        self._has_x, self._has_y = has_x, has_y
        self._uniformity = ir.analyse_uniformity(self._kernel)

    def _recipes(self, choices: list[Factors], waves: int) -> list[Recipe]:
        return [
            Recipe((x, y), least_threads_per_unit((x, y), waves), 512 if x * y > 4 else 1024)
            for x, y in choices
            if can_merge(self._kernel, (x, y))
        ]

    def _scatter(self, some: Iterable[ir.Access], at_all: bool) -> bool:
        """Whether a warp's addresses are a row apart in any of these, or apart `at_all`."""
        # A quotient is the same in most neighbouring threads, and so is what it is multiplied to.
        quick = data_dependents(
            self._kernel.body,
            lambda s: isinstance(s, ir.Apply) and s.operation in ("thread_idx.x", "lane"),
            lambda s: isinstance(s, ir.Apply) and s.operation in ("quot", "shr", "lt", "ne"),
        )

        def spreads(s: ir.Statement) -> bool:
            if isinstance(s, ir.Apply) and s.operation in ("mul", "mul_nowrap", "shl"):
                counts = at_all or (
                    s.result in quick
                    and ir.scalar_type(s.operands[0]).is_integer
                    and not any(isinstance(value, ir.Const) for value in s.operands)
                )
            else:
                counts = at_all and isinstance(s, ir.Load)
            temp = ir.result(s)
            return counts and temp is not None and self._uniformity.of(temp).x != 0

        spread = data_dependents(self._kernel.body, spreads)
        return any(access.address.index in spread for access in some)

    def for_reuse(self, loads: list[ir.Load]) -> list[Recipe]:
        """A loop that loads gains if the blocks share some of its loads."""
        # Threads that each walk memory of their own rely on the cache, which more would overflow.
        differs = self._merger.sharing.of
        if scattered := [load for load in loads if self._scatter([load], at_all=True)]:
            if not self._has_y or any(differs(load.result) & 2 for load in scattered):
                return []
            shared = self._recipes([(1, 4)], 1)  # Along y they all walk the same memory.
            return [*(replace(recipe, assume_sizes=True) for recipe in shared), *shared]
        differences = {differs(load.result) for load in loads}
        if {1, 2} <= differences:
            # Straight from global memory, wide values need the registers for loads under way.
            roomy = self._merger.cooperates or sum(map(load_words, loads)) <= 2
            # A block at an edge does sixteen in turn, which only a long launch can hide.
            waves = 1 if self._merger.cooperates else 4
            return self._recipes([(4, 4)] * roomy, waves) + self._recipes([(2, 2)], 1)
        if self._has_x and self._has_y and 0 in differences:
            return self._recipes([(2, 2)], 1)
        if self._has_y and differences & {0, 1}:
            return self._recipes([(1, 4)], 1)
        return self._recipes([(4, 1)] if self._has_x and differences & {0, 2} else [], 1)

    def for_short_rows(self, loops: list[ir.Loop]) -> list[Recipe]:
        """A block that strides along a row of its own has little to do, if the row is short."""
        counts, slots = Counts(self._kernel), set()
        for loop in loops:
            limits = [
                counts.slot(bound.limit)
                for bound in bounds(loop)
                if counts.stride(bound.step) is Stride.BLOCK
                or getattr(bound.step, "value", 0) >= ir.WARP_SIZE
            ]
            if not limits or limits[0] is None or not self._has_x:
                return []
            slots.add(limits[0])
        if self._scatter(_global_loads(*loops), at_all=False):
            return []
        at_most = tuple((slot, _SHORT_ROW) for slot in sorted(slots))
        return [replace(r, ahead=0, at_most=at_most) for r in self._recipes([(4, 1)], 4)]

    def _writes_records(self, access: ir.Access) -> bool:
        """Whether each thread writes several words side by side, which keeps memory busy."""
        step = self._uniformity.of(access.address.index).x or 0
        element = ir.pointer_type(access.address.base).element
        if not isinstance(access, ir.Store):
            return False
        return step * element.size > max(ir.scalar_type(access.value).size, 4)

    def for_latency(self, looping: list[ir.Load]) -> list[Recipe]:
        """A thread has few loads in flight, and a block little to do, unless a loop is unrolled."""
        body = self._merger.interior.body
        touched = [access for access in ir.accesses(body) if is_global(access)]
        loops = [s for s in ir.walk(self._kernel.body) if isinstance(s, ir.Loop)]
        cooperates = self._merger.cooperates
        unconditional = {ir.result(statement) for loop in loops for statement in loop.body}
        if (
            not touched
            or any(map(self._writes_records, touched))
            # What threads that work together write, a few of them write for all.
            or self._scatter(_global_loads(*body) if cooperates else touched, at_all=False)
            or self._scatter(looping, at_all=True)
            or any(load.result in unconditional for load in looping)
        ):
            return []
        # A warp lies along x, so along y whole warps meet an edge, and far fewer of them do.
        choices = [(1, 4), (1, 2)] if self._has_y else [(4, 1), (2, 1)]
        if not (cooperates or looping or all(map(short_length, loops))):
            del choices[0]  # A loop that only computes has little latency to hide.
        words = sum(_loaded_words(body))
        choices = [(x, y) for x, y in choices if x * y * words <= _MAX_LOADED_WORDS]
        return self._recipes(choices, 4 if cooperates else 8)[:1]


def _loaded_words(body: ir.Body) -> Iterator[int]:
    for statement in body:
        if isinstance(statement, ir.Load) and is_global(statement):
            yield load_words(statement)
        times = short_length(statement) if isinstance(statement, ir.Loop) else 1
        for inner in ir.bodies(statement):
            yield (times or 1) * sum(_loaded_words(inner))


def can_merge(kernel: ir.Kernel, factors: Factors) -> bool:
    """Whether it is legal, and the result of a size that can be compiled and run."""
    merger = Merger(kernel, factors)
    body, sharing = merger.interior.body, merger.sharing
    sizes = dict.fromkeys(ir.Space, 0)
    for allocation in ir.allocations(body):
        sizes[allocation.type.space] += allocation.size * len(merger.blocks(sharing.of(allocation)))
    return (
        merger.is_possible
        and sum(len(merger.blocks(sharing.repeats(s))) for s in ir.walk(body)) <= _MAX_STATEMENTS
        and sizes[ir.Space.SHARED] <= _MAX_SHARED_BYTES
        and sizes[ir.Space.LOCAL] <= _MAX_LOCAL_BYTES
    )
