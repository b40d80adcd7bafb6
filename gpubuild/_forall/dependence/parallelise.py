"""Decides for each `Forall` whether it runs in parallel, and prepares those that do."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.plugin import Diagnostic, Target
from gpubuild.transforms.cloning import clone
from gpubuild.transforms.cse import share_loads
from gpubuild.transforms.licm import with_reads_first
from gpubuild.transforms.scalar_replacement import keep_in_registers

from .. import nests
from ..arrays import KernelArrays
from ..reductions.keys import recognise
from ..reductions.kinds import Reduction
from ..reductions.recognition import Carried, NeedsOrder
from ..reductions.totals import gather_totals
from . import warnings
from .inner_loops import with_row_index
from .make_atomic import make_atomic
from .races import find_conflict

_ENOUGH_TO_FOLD = 1024
"""With so many iterations of its other indices, a loop need not deal out the one that shares."""
_ENOUGH_TO_FOLD_ADJACENT = 16384
"""The same on a GPU, where neighbours update adjacent elements, which is the faster for it."""


@dataclass(frozen=True)
class ParallelLoop:
    """A loop whose body has no jump out, and shares no variable but those of its reductions."""

    nest: ir.Forall
    reductions: tuple[Reduction, ...]
    counts: tuple[ir.Value, ...] = ()
    """The true values of those extents that may have been cut down to fit an I32."""


class _InOrder(Exception):
    def __init__(self, warning: Diagnostic) -> None:
        super().__init__()
        self.warning = warning


class Analysis:
    """A kernel's body in which every `Forall` that is left is one of `loops`."""

    def __init__(self, kernel: ir.Kernel, memory: KernelArrays, target: Target) -> None:
        self.loops: dict[ir.Label, ParallelLoop] = {}
        self.warnings: list[Diagnostic] = []
        self._kernel, self._memory, self._target = kernel, memory, target
        self._reads = [s for s in ir.walk(kernel.body) if isinstance(s, ir.Read)]
        self.body = self._body(kernel.body)

    def _body(self, body: ir.Body) -> ir.Body:
        made: list[ir.Statement] = []
        for statement in body:
            if isinstance(statement, ir.Forall):
                made += self._loop(statement)
            else:
                made.append(ir.map_bodies(statement, self._body))
        return tuple(made)

    def _loop(self, loop: ir.Forall) -> ir.Body:
        loop, inner_warning = nests.with_few_indices(loop), None
        if merged := nests.merged(loop, self._memory):
            try:
                return merged[0] + self._parallel(merged[1])
            except _InOrder as reason:
                inner_warning = reason.warning
        try:
            made, warning = self._parallel(loop), inner_warning
        except _InOrder as reason:
            made = nests.ordinary(replace(loop, body=self._body(loop.body)))
            warning = reason.warning
        if warning and warning not in self.warnings:
            self.warnings.append(warning)
        return made

    def _parallel(self, loop: ir.Forall) -> ir.Body:
        memory = self._memory
        inside = ir.definitions(loop.body)
        read_outside = {read.variable for read in self._reads if read.result not in inside}
        counts = tuple(extent for extent in loop.extents if extent.type is ir.U32)
        fitting, loop = nests.with_signed_indices(loop)
        memory.definitions |= ir.definitions((*fitting, loop))
        body = nests.in_order(nests.iteration(loop))
        if jumps := ir.escapes(body):
            raise _InOrder(warnings.leaves_early(jumps[0], body))

        fixed, body = with_reads_first(body)
        body = share_loads(body, memory, unwritten_only=True)

        plain = replace(loop, body=body)
        loop, kinds = make_atomic(plain, memory)
        if conflict := find_conflict(loop, kinds, self._kernel, memory):
            raise _InOrder(warnings.conflicts(conflict, memory))
        start = (*fitting, *fixed)
        made = self._recognised(loop, read_outside, counts)
        if wider := with_row_index(loop, read_outside, memory):
            with suppress(_InOrder):
                return (*start, *wider[0], *self._recognised(wider[1], read_outside, counts))
        return start + self._with_folding(plain, made, read_outside)

    def _recognised(
        self, loop: ir.Forall, read_outside: Collection[ir.Variable], counts: tuple[ir.Value, ...]
    ) -> ir.Body:
        """A loop without conflicts, with the code around it that its reductions need."""
        memory = self._memory
        before, loop, after = gather_totals(loop, memory)
        loop = replace(loop, body=share_loads(keep_in_registers(loop.body, memory), memory))
        try:
            keys, found = recognise(loop, read_outside, memory)
        except Carried as carried:
            raise _InOrder(warnings.carries(carried)) from None
        except NeedsOrder as checked:
            raise _InOrder(warnings.is_checked(checked)) from None
        loop = replace(loop, body=found.body)
        self.loops[loop.label] = ParallelLoop(loop, tuple(found.reductions), counts)
        return (*before, *keys, *found.before.finish(), loop, *after)

    def _with_folding(
        self, plain: ir.Forall, made: ir.Body, read_outside: Collection[ir.Variable]
    ) -> ir.Body:
        """Where only one index shares elements, as `j` in `y[i] += a[i, j]`, a choice of two loops.

        In the second, a thread runs through that index by itself, and needs no atomic operation.
        """
        found, rank = self.loops[plain.label], len(plain.indices)
        if (
            rank == 1
            or found.reductions
            or found.counts
            or _has_atomics(plain.body)
            or not _has_atomics(found.nest.body)
            or any(a.type.space is ir.Space.LOCAL for a in ir.allocations(plain.body))
        ):
            return made
        for axis in reversed(range(rank)):
            (other,) = clone((nests.folded(plain, axis),), {})
            assert isinstance(other, ir.Forall)
            # Flags that iterations still share are set without an atomic operation.
            other, _ = make_atomic(other, self._memory)
            if _has_atomics(other.body):
                continue
            self._memory.definitions |= ir.definitions((other,))
            is_adjacent = self._target.is_gpu and axis < rank - 1
            least = _ENOUGH_TO_FOLD_ADJACENT if is_adjacent else _ENOUGH_TO_FOLD
            builder = ir.Builder(plain.location)
            enough = builder.apply("ge", nests.capped_product(builder, other.extents), least)
            with suppress(_InOrder):
                folded = self._recognised(other, read_outside, ())
                return (*builder.finish(), ir.If(enough, folded, made, plain.location))
        return made


def _has_atomics(body: ir.Body) -> bool:
    return dataflow.holds(body, ir.Atomic)
