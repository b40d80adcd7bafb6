"""Decides whether threads can share one inner loop, or one nest of them, and in what form."""

from __future__ import annotations

import itertools
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import changes
from gpubuild.analysis.loops import CountedLoop, counted_loop
from gpubuild.transforms.cloning import Cloner
from gpubuild.transforms.marks import without_marks

from ...arrays import KernelArrays, without_wraps
from ...dependence import inner_loops
from ...dependence.carried import Scan, find_scan
from ...dependence.parallelise import ParallelLoop
from ...dependence.slicing import executable_slice
from ...nests import with_signed_indices
from ...reductions.checked import Checked
from ...reductions.keys import recognise
from ...reductions.kinds import Accumulation, Reduction, Selection
from ...reductions.nans import with_second_try
from ...reductions.partials import States
from ...reductions.recognition import Carried, NeedsOrder
from ..arithmetic import Invariants
from ..flattening import fused, linearised
from .range_tests import with_range_test


@dataclass(frozen=True, eq=False)
class SharedLoop:
    """An inner loop as a `Forall` with one index, and the code that must come before that."""

    counted: CountedLoop
    setup: ir.Body
    nest: ir.Forall
    walk: ir.Forall
    """Its innermost index alone, which shows how it moves through memory."""
    factors: tuple[ir.Value, ...] = ()
    """If it stands for a nest, the extents of that. Their product must be positive, and fit."""
    equal: tuple[tuple[ir.Value, ir.Value], ...] = ()
    """It stands for the nest only if each pair is equal."""
    reductions: tuple[Reduction, ...] = ()
    scan: Scan | None = None
    """If there is one, the reductions are joined in order, and the body does not update them."""
    signed_zeros: tuple[ir.Variable, ...] = ()
    """Extremes of an ordinary loop. If one comes out as zero, only the order decides its sign."""
    conflicts: ir.Value = ir.FALSE
    """A result of the setup. If it is true, the loop must run in order after all."""
    results: tuple[ir.Variable, ...] = ()
    """The variables that it leaves for other code."""
    after: ir.Body = ()
    """The code that computes an extreme again, if a NaN has made its order matter."""

    @property
    def extent(self) -> ir.Value:
        return self.nest.extents[0]

    @property
    def needs_order(self) -> bool:
        return any(reduction.needs_order for reduction in self.reductions)

    @property
    def uses_running_values(self) -> bool:
        """Whether it is a scan whose body must run, and not just a reduction in order."""
        return bool(self.scan) and dataflow.holds(self.nest.body, (ir.Store, ir.Atomic, ir.Check))

    @property
    def is_exact(self) -> bool:
        """Whether its results are the same however its iterations are dealt out."""
        return all(map(_is_exact, self.reductions))

    @cached_property
    def states(self) -> States:
        return States(self.reductions)


class Finder:
    """Examines the inner loops of one parallel loop."""

    def __init__(self, outer: ParallelLoop, memory: KernelArrays) -> None:
        self._outer, self._is_exact = outer.nest, outer.is_exact
        self._memory = memory
        self._kept = {variable for each in outer.reductions for variable in each.variables}

    def shared(self, loop: ir.Loop) -> SharedLoop | None:
        found, counted = inner_loops.as_forall(loop, self._outer, self._memory), counted_loop(loop)
        if not (found and counted):
            return None
        inside = ir.definitions(loop.body)
        reads = (s for s in ir.walk(self._outer.body) if isinstance(s, ir.Read))
        read_outside = self._kept | {s.variable for s in reads if s.result not in inside}
        setup, inner = found
        deeper, whole = inner_loops.whole_nest(inner, read_outside, self._memory)
        if whole.indices[1:] and (flat := self._flattened(counted, setup + deeper, whole)):
            loops = (s for s in ir.walk((loop,)) if isinstance(s, ir.Loop))
            is_unordered = all(next(loops).unordered for _ in whole.indices)
            if made := self._recognised(flat, whole, is_unordered, read_outside):
                return made
        b = ir.Builder(loop.location)
        conflicts: ir.Value = ir.FALSE
        definitions = ir.definitions((*self._outer.body, *setup))
        if Invariants(self._outer, definitions).inputs(inner.extents[0]) is None:
            inner, conflicts = with_range_test(b, inner, self._memory.definitions | definitions)
        walk = replace(inner, body=without_wraps(inner.body))
        plain = SharedLoop(counted, setup + b.finish(), inner, walk, conflicts=conflicts)
        return self._recognised(plain, inner, loop.unordered, read_outside)

    def _flattened(
        self, counted: CountedLoop, setup: ir.Body, whole: ir.Forall
    ) -> SharedLoop | None:
        """A nest as one loop, unless that costs divisions and gains no adjacent accesses."""
        definitions = ir.definitions((*self._outer.body, *setup))
        flat = fused(whole, definitions, self._memory)
        walk = replace(flat.nest, indices=flat.nest.indices[-1:], extents=flat.nest.extents[-1:])
        if flat.nest.indices[1:] and not inner_loops.only_walks_rows(
            walk, self._outer, self._memory
        ):
            return None
        invariants = Invariants(self._outer, definitions)
        tested = (*whole.extents, *(value for pair in flat.equal for value in pair))
        if any(invariants.inputs(value) is None for value in tested):
            return None
        flat = linearised(flat)
        self._memory.definitions |= ir.definitions(flat.setup)
        return SharedLoop(counted, setup + flat.setup, flat.nest, walk, whole.extents, flat.equal)

    def _recognised(
        self,
        loop: SharedLoop,
        source: ir.Forall,
        is_unordered: bool,
        read_outside: Collection[ir.Variable],
    ) -> SharedLoop | None:
        """The loop with its reductions, if the iterations of its source are independent."""
        b, conflicts = ir.Builder(loop.nest.location), loop.conflicts
        made = self._as_reduction(loop, read_outside) or self._as_scan(loop, read_outside)
        if loop.extent.type is ir.U32 and (made is None or made.needs_order):
            conflicts = b.apply("or", conflicts, b.apply("gt", loop.extent, ir.I32.maximum))
            fitting, nest = with_signed_indices(loop.nest)  # A position may have to be -1.
            self._memory.definitions |= ir.definitions((*fitting, nest))
            loop = replace(loop, setup=loop.setup + fitting, nest=nest)
            made = self._as_reduction(loop, read_outside) or self._as_scan(loop, read_outside)
        if made is None or (made.needs_order and not ir.scalar_type(made.extent).is_signed):
            return None
        if not is_unordered and (inexact := [r for r in made.reductions if not _is_exact(r)]):
            leaders = [r.leader[0] for r in inexact if isinstance(r, Selection) and r.leader]
            if len(leaders) < len(inexact) or made.scan or changes(source.body):
                return None
            made = replace(made, signed_zeros=tuple(leaders))
        if not inner_loops.is_independent(source, self._memory):
            cursors = self._cursors(made)
            races = inner_loops.race_test(b, source, self._memory, cursors, is_unordered)
            if races is None:
                return None
            conflicts = b.apply("or", conflicts, races) if races != ir.FALSE else conflicts
        results = tuple(v for v in dataflow.writes((loop.counted.loop,)) if v in read_outside)
        if not all(isinstance(variable.type, ir.Scalar) for variable in results):
            return None
        return replace(made, setup=made.setup + b.finish(), conflicts=conflicts, results=results)

    def _cursors(self, loop: SharedLoop) -> dict[ir.Variable, ir.Value]:
        starts = {
            variable: inner_loops.value_before(loop.counted.loop, variable, self._outer.body)
            for variable in (loop.scan.variables if loop.scan else ())
            if variable.type in (ir.I32, ir.I64)
        }
        return {variable: start for variable, start in starts.items() if start}

    def _as_reduction(
        self, loop: SharedLoop, read_outside: Collection[ir.Variable]
    ) -> SharedLoop | None:
        source, memory = replace(loop.nest, body=without_marks(loop.nest.body)), self._memory
        try:
            keys, found = recognise(source, read_outside, memory)
        except (Carried, NeedsOrder):
            return None
        # The threads interleave their iterations, so a reduction must commute.
        if not all(isinstance(r, Accumulation | Selection | Checked) for r in found.reductions):
            return None
        # The body makes each iteration's share of a checked sum in the sum's own variable.
        shares = {r.target: replace(r.target) for r in found.reductions if isinstance(r, Checked)}
        nest = replace(source, body=Cloner(dict(shares.items())).body(found.body))
        reductions = tuple(found.reductions)
        start, after = ir.Body(), ir.Body()
        if leaders := found.restarting:
            body = executable_slice(source, memory, variables=leaders)
            pairs = itertools.product(ir.accesses(body or ()), changes(source.body))
            if body is None or any(itertools.starmap(memory.may_alias, pairs)):
                return None
            start, nest, flag, after = with_second_try(nest, leaders, replace(source, body=body))
            reductions += (flag,)
        setup = (*loop.setup, *start, *keys, *found.before.finish())
        return replace(loop, setup=setup, nest=nest, reductions=reductions, after=after)

    def _as_scan(
        self, loop: SharedLoop, read_outside: Collection[ir.Variable]
    ) -> SharedLoop | None:
        # A thread holds only its own share of the parallel loop's reductions.
        if not self._kept.isdisjoint(dataflow.writes(loop.nest.body)):
            return None
        if not (scan := find_scan(loop.nest, read_outside, self._memory, self._is_exact)):
            return None
        if not all(isinstance(variable.type, ir.Scalar) for variable in scan.variables):
            return None
        return replace(loop, setup=loop.setup + scan.before, reductions=scan.reductions, scan=scan)


def _is_exact(reduction: Reduction) -> bool:
    """Whether the order of the iterations makes no difference to a single bit."""
    return (isinstance(reduction, Selection) and bool(reduction.keys)) or not any(
        ir.scalar_type(variable).is_float for variable in reduction.variables
    )
