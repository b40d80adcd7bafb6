"""Decides for each `Forall` whether it runs in parallel, and prepares those that do.

A loop whose independence takes a test at run time becomes
`if <the test passes>: <the parallel loop> else: <the same loop in order>`.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import changes
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.plugin import Diagnostic, Target
from gpubuild.transforms.cse import share_loads
from gpubuild.transforms.dead_code import eliminate_dead_code
from gpubuild.transforms.loops.licm import with_reads_first
from gpubuild.transforms.loops.scalar_replacement import keep_in_registers
from gpubuild.transforms.loops.sequential import in_order, iteration, ordinary

from .. import nests
from ..arrays import KernelArrays
from ..reductions.elements import replace_fixed_elements
from ..reductions.keys import recognise
from ..reductions.kinds import Accumulation, Reduction
from ..reductions.nans import with_second_try
from ..reductions.recognition import Carried, NeedsOrder
from ..reductions.totals import gather_totals
from . import warnings
from .carried import Scan, find_scan
from .guards import conflicts_at_launch, offsets_test
from .inner_loops import with_row_index
from .inspector import inspector
from .make_atomic import Updates, make_atomic
from .races import Conflict, Dependences
from .slicing import executable_slice

_WORTH_A_WARNING = 16384
"""The fewest iterations for which a launch says that its arguments put a loop in order."""
_ENOUGH_TO_FOLD = 1024
"""With so many iterations of its other indices, a loop need not deal out the one that shares."""
_ENOUGH_TO_FOLD_SPREAD = 65536
"""The same on a GPU, where neighbours update different elements, which is the faster for it."""


@dataclass(frozen=True)
class ParallelLoop:
    """A loop whose body has no jump out, and shares no variable but those of its reductions."""

    nest: ir.Forall
    reductions: tuple[Reduction, ...]
    counts: tuple[ir.Value, ...] = ()
    """The true values of those extents that may have been cut down to fit an I32."""
    checked: Mapping[ir.Location, ir.Value] = field(default_factory=dict)
    """The place and the array of each atomic addition that must not overflow."""
    is_minor: bool = False
    """Whether it is a test or a fallback, and so is not worth several schedules."""
    shadows: tuple[tuple[ir.Temp, ir.Value], ...] = ()
    """Memory that must be reserved before it: the address of each piece, and its bytes."""
    scan: Scan | None = None
    """If there is one, the body uses the running values of its reductions, and has no others."""
    is_exact: bool = False
    """Whether a float scan in an inner loop must keep its order."""


@dataclass(frozen=True)
class _Setting:
    """What is known of a loop from the code around it."""

    read_outside: Collection[ir.Variable]
    counts: tuple[ir.Value, ...]
    constants: Mapping[ir.Variable, ir.Const]
    """The variables whose values are known as the loop starts."""


class _InOrder(Exception):
    def __init__(self, warning: Diagnostic) -> None:
        super().__init__()
        self.warning = warning


class Analysis:
    """A kernel's body in which every `Forall` that is left is one of `loops`."""

    def __init__(self, kernel: ir.Kernel, memory: KernelArrays, target: Target) -> None:
        self.loops: dict[ir.Label, ParallelLoop] = {}
        self.warnings: list[Diagnostic] = []
        self.tests: dict[ir.Value, ir.Value] = {}
        """Each condition that chooses a parallel loop over the same in order; and if it is long."""
        self._memory, self._target, self._is_exact = memory, target, kernel.exact
        self._reads = [s for s in ir.walk(kernel.body) if isinstance(s, ir.Read)]
        self.body = self._body(kernel.body)

    def _body(self, body: ir.Body) -> ir.Body:
        made: list[ir.Statement] = []
        for statement in body:
            if isinstance(statement, ir.Forall):
                made += self._loop(statement, _constants_after(made))
            else:
                made.append(ir.map_bodies(statement, self._body))
        return tuple(made)

    def _loop(self, loop: ir.Forall, constants: Mapping[ir.Variable, ir.Const]) -> ir.Body:
        before, whole = nests.merged(loop, self._memory, math.inf) or ((), loop)
        if made := self._with_all_indices(whole, constants):
            return before + made
        loop, inner_warning = nests.with_few_indices(loop), None
        if merged := nests.merged(loop, self._memory):
            try:
                return merged[0] + self._parallel(merged[1], constants)
            except _InOrder as reason:
                inner_warning = reason.warning
        try:
            made, warning = self._parallel(loop, constants), inner_warning
        except _InOrder as reason:
            self.loops.pop(loop.label, None)
            made = ordinary(replace(loop, body=self._body(loop.body)))
            warning = reason.warning
        if warning and warning not in self.warnings:
            self.warnings.append(warning)
        return made

    def _with_all_indices(
        self, loop: ir.Forall, constants: Mapping[ir.Variable, ir.Const]
    ) -> ir.Body | None:
        """A device deals out any number of indices, if the loop only maps elements to elements."""
        has_many = nests.with_few_indices(loop) is not loop
        if has_many and not dataflow.holds(loop.body, (ir.Loop, ir.Forall)):
            with suppress(_InOrder):
                made = self._parallel(loop, constants)
                found = self.loops[loop.label]
                if not (found.reductions or _has_atomics(found.nest.body)):
                    return made
        return None

    def _parallel(self, source: ir.Forall, constants: Mapping[ir.Variable, ir.Const]) -> ir.Body:
        memory = self._memory
        inside = ir.definitions(source.body)
        read_outside = {read.variable for read in self._reads if read.result not in inside}
        counts = tuple(extent for extent in source.extents if extent.type is ir.U32)
        setting = _Setting(read_outside, counts, constants)
        fitting, loop = nests.with_signed_indices(source)
        memory.definitions |= ir.definitions((*fitting, loop))
        body = in_order(iteration(loop))
        if jumps := ir.escapes(body):
            raise _InOrder(warnings.leaves_early(jumps[0], body))
        fixed, body = with_reads_first(body)
        loop = replace(loop, body=share_loads(body, memory, unwritten_only=True))

        if replaced := replace_fixed_elements(loop, memory):
            with suppress(_InOrder):
                kept = replace(setting, read_outside={*read_outside, *replaced.variables})
                tests, passed, made = self._tested(replaced.loop, kept)
                made = (*replaced.before, *made, *replaced.after)
                return (*fitting, *fixed, *tests, *self._if_passed(passed, made, source))
        tests, passed, made = self._tested(loop, setting)
        return (*fitting, *fixed, *tests, *self._if_passed(passed, made, source))

    def _if_passed(self, passed: ir.Value, made: ir.Body, source: ir.Forall) -> ir.Body:
        if passed == ir.TRUE:
            return made
        builder = ir.Builder(source.location)
        count = nests.capped_product(builder, source.extents)
        self.tests[passed] = builder.apply("ge", count, _WORTH_A_WARNING)
        builder.emit(ir.If(passed, made, in_order((nests.fresh(source),)), source.location))
        return builder.finish()

    def _tested(self, loop: ir.Forall, setting: _Setting) -> tuple[ir.Body, ir.Value, ir.Body]:
        """The code of a loop's tests, whether it passed them, and the code of the loop itself."""
        updates = make_atomic(loop, self._memory, setting.read_outside)
        builder, scan = ir.Builder(loop.location), None
        try:
            made = self._recognised(updates.atomic, setting, updates.checked)
        except _InOrder:
            if not (
                scan := find_scan(
                    updates.atomic, setting.read_outside, self._memory, self._is_exact
                )
            ):
                raise
            made = self._scanned(updates, scan, setting)
        cursors = {
            variable: setting.constants.get(variable) or builder.read(variable)
            for variable in (scan.variables if scan else ())
            if variable.type in (ir.I32, ir.I64)
        }
        try:
            conflicts = ir.FALSE if loop.independent else self._conflicts(builder, updates, cursors)
        except Conflict as conflict:
            raise _InOrder(warnings.conflicts(conflict, self._memory)) from None
        passed = builder.apply("not", conflicts)
        if scan:
            return builder.finish(), passed, made
        if wider := with_row_index(updates.atomic, setting.read_outside, self._memory):
            with suppress(_InOrder):
                made = wider[0] + self._recognised(wider[1], setting, updates.checked)
        else:
            made = self._with_folding(loop, made, setting)
        return builder.finish(), passed, made

    def _scanned(self, updates: Updates, scan: Scan, setting: _Setting) -> ir.Body:
        loop = updates.atomic
        self.loops[loop.label] = ParallelLoop(loop, (), setting.counts, updates.checked, scan=scan)
        return (*scan.before, loop)

    def _conflicts(
        self, builder: ir.Builder, updates: Updates, cursors: Mapping[ir.Variable, ir.Value]
    ) -> ir.Value:
        """Emit the tests, and give whether they find that iterations may conflict."""
        loop, memory = updates.plain, self._memory
        dependences = Dependences(loop, memory, cursors)
        if not (tests := dependences.tests(updates.kinds)):
            return ir.FALSE
        model = dependences.iteration
        at_launch = conflicts_at_launch(builder, loop, tests, model.symbols)
        if not (tests.offsets or tests.pairs):
            return at_launch
        found = builder.variable(at_launch, "conflict")
        loops = (
            [ParallelLoop(offsets_test(loop, tests, memory, found), ())] if tests.offsets else []
        )
        if tests.pairs:
            made = inspector(builder, loop, tests.pairs, updates.kinds, model, memory, found)
            loops.append(ParallelLoop(made.loops[0], (), shadows=made.shadows))
            loops += (ParallelLoop(each, ()) for each in made.loops[1:])
        for each in loops:
            flags = (Accumulation(found, "or"),) * (found in dataflow.writes(each.nest.body))
            self.loops[each.nest.label] = replace(each, reductions=flags, is_minor=True)
            memory.definitions |= ir.definitions((each.nest,))
            builder.emit(each.nest)
        return builder.read(found)

    def _recognised(
        self, source: ir.Forall, setting: _Setting, checked: Mapping[ir.Location, ir.Value]
    ) -> ir.Body:
        """A loop without conflicts, with the code around it that its reductions need."""
        memory = self._memory
        before, loop, after = gather_totals(source, memory, checked)
        loop = replace(loop, body=share_loads(keep_in_registers(loop.body, memory), memory))
        try:
            keys, found = recognise(loop, setting.read_outside, memory)
        except Carried as carried:
            raise _InOrder(warnings.carries(carried)) from None
        except NeedsOrder as needs:
            raise _InOrder(warnings.is_checked(needs)) from None
        reductions, nest = found.reductions, replace(loop, body=found.body)
        if leaders := found.restarting:
            if (body := executable_slice(loop, memory, variables=leaders)) is None:
                raise _InOrder(warnings.restarts(leaders[0], loop))
            alone, written = nests.fresh(replace(loop, body=body)), changes(loop.body)
            if any(memory.may_alias(a, b) for a in ir.accesses(body) for b in written):
                # A second try would find the arrays changed, so these get a loop of their own.
                first = self._recognised(alone, setting, {})
                return first + self._recognised(_without(source, leaders), setting, checked)
            start, nest, flag, again = with_second_try(nest, leaders, alone)
            before, reductions, after = before + start, [*reductions, flag], again + after
        self.loops[nest.label] = ParallelLoop(
            nest, tuple(reductions), setting.counts, checked, is_exact=self._is_exact
        )
        return (*before, *keys, *found.before.finish(), nest, *after)

    def _with_folding(self, plain: ir.Forall, made: ir.Body, setting: _Setting) -> ir.Body:
        """Where only one index shares elements, as `j` in `y[i] += a[i, j]`, a choice of two loops.

        In the second, a thread runs through that index by itself, and needs no atomic operation.
        """
        found, rank = self.loops[plain.label], len(plain.indices)
        if (
            rank == 1
            or not set(dataflow.writes(plain.body)).isdisjoint(setting.read_outside)
            or found.reductions
            or _has_atomics(plain.body)
            or not _has_atomics(found.nest.body)
            or any(a.type.space is ir.Space.LOCAL for a in ir.allocations(plain.body))
        ):
            return made
        for axis in reversed(range(rank)):
            other = nests.fresh(nests.folded(plain, axis))
            self._memory.definitions |= ir.definitions((other,))
            # Flags that iterations still share are set without an atomic operation.
            updates = make_atomic(other, self._memory, setting.read_outside)
            if _has_atomics(updates.atomic.body) or not self._needs_no_test(updates):
                continue
            moving = ForwardSlice(plain.body, [plain.indices[axis]]).values
            is_spread = axis < rank - 1 or any(
                update.address.index in moving for update in changes(plain.body)
            )
            least = _ENOUGH_TO_FOLD_SPREAD if self._target.is_gpu and is_spread else _ENOUGH_TO_FOLD
            builder = ir.Builder(plain.location)
            enough = builder.apply("ge", nests.capped_product(builder, other.extents), least)
            with suppress(_InOrder):
                folded = self._recognised(updates.atomic, setting, {})
                if self._target.is_gpu and self._target.cooperates and _only_reduces(folded):
                    return folded  # Threads can share that loop, however few the iterations are.
                return (*builder.finish(), ir.If(enough, folded, made, plain.location))
        return made

    def _needs_no_test(self, updates: Updates) -> bool:
        with suppress(Conflict):
            return not Dependences(updates.plain, self._memory).tests(updates.kinds)
        return False


def _constants_after(statements: Sequence[ir.Statement]) -> dict[ir.Variable, ir.Const]:
    constants: dict[ir.Variable, ir.Const] = {}
    for statement in statements:
        for variable in dataflow.writes((statement,)):
            constants.pop(variable, None)
        if isinstance(statement, ir.Write) and isinstance(statement.value, ir.Const):
            constants[statement.variable] = statement.value
    return constants


def _only_reduces(body: ir.Body) -> bool:
    """Whether a body's ordinary loops hold no other, and write no memory."""
    loops = [statement for statement in ir.walk(body) if isinstance(statement, ir.Loop)]
    return len(loops) == 1 and not changes(loops[0].body)


def _has_atomics(body: ir.Body) -> bool:
    return dataflow.holds(body, ir.Atomic)


def _without(loop: ir.Forall, variables: Collection[ir.Variable]) -> ir.Forall:
    """A loop that no longer keeps some variables, on which nothing else depends."""
    kept = [variable for variable in dataflow.writes(loop.body) if variable not in variables]
    body = ir.rewrite(
        loop.body, lambda s: () if isinstance(s, ir.Write) and s.variable in variables else (s,)
    )
    return replace(loop, body=eliminate_dead_code(body, kept))
