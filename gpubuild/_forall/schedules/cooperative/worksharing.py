"""Finds the inner loops whose iterations a group of threads can share.

Outside those loops all of the group's threads compute the same, and only its leader writes memory.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Subscripts
from gpubuild.analysis.alias import changes
from gpubuild.analysis.loops import CountedLoop, bounds, counted_loop
from gpubuild.analysis.slices import ForwardSlice

from ...arrays import KernelArrays, is_owned
from ...dependence.inner_loops import as_forall, is_independent
from ...dependence.parallelise import ParallelLoop
from ...ownership import Ownership
from ...reductions.checked import Checked
from ...reductions.kinds import Accumulation, Reduction, Selection
from ...reductions.partials import States
from ...reductions.recognition import Carried, NeedsOrder, Recogniser
from ..arithmetic import Invariants
from .groups import Group


class _Unsuitable(Exception):
    """All of a group's threads would have to repeat some long piece of work."""


@dataclass(frozen=True, eq=False)
class SharedLoop:
    """An inner loop as a `Forall` with one index, and the code that must come before that."""

    counted: CountedLoop
    setup: ir.Body
    nest: ir.Forall
    reductions: tuple[Reduction, ...]

    @property
    def extent(self) -> ir.Value:
        return self.nest.extents[0]

    @property
    def needs_order(self) -> bool:
        return any(reduction.needs_order for reduction in self.reductions)

    @cached_property
    def states(self) -> States:
        return States(self.reductions)


class Worksharing:
    """A parallel loop's body, and those of its loops that are shared."""

    def __init__(self, loop: ParallelLoop, memory: KernelArrays) -> None:
        self.nest, self.memory = loop.nest, memory
        memory.definitions |= ir.definitions((loop.nest,))
        self.kept = {variable for each in loop.reductions for variable in each.variables}
        """The variables of the parallel loop's own reductions."""
        self.loops: list[SharedLoop] = []
        self.outside: list[ir.Access] = []
        """The accesses that are in none of those loops."""
        self._used = {value for s in ir.walk(loop.nest.body) for value in ir.operands(s)}
        self._search(loop.nest.body)
        inside = (s for each in self.loops for s in (*each.setup, *each.nest.body))
        definitions = ir.definitions((*loop.nest.body, *inside))
        self.subscripts = Subscripts(definitions, widening=True)
        self.invariants = Invariants(loop.nest, definitions)
        self.by_iteration = ForwardSlice(loop.nest.body, loop.nest.indices)
        """What differs between the parallel loop's iterations."""

    def _search(self, body: ir.Body) -> None:
        for statement in body:
            if isinstance(statement, ir.Access):
                self.outside.append(statement)
                if isinstance(statement, ir.Atomic) and statement.result in self._used:
                    raise _Unsuitable
            elif isinstance(statement, ir.Loop) and (shared := self._shared(statement)):
                self.loops.append(shared)
            else:
                count = len(self.loops)
                for inner in ir.bodies(statement):
                    self._search(inner)
                if isinstance(statement, ir.Loop) and len(self.loops) == count:
                    limits = (bound.limit for bound in bounds(statement))
                    if not any(isinstance(n, ir.Const) and n.value <= ir.WARP_SIZE for n in limits):
                        raise _Unsuitable

    def _shared(self, loop: ir.Loop) -> SharedLoop | None:
        found, counted = as_forall(loop, self.nest, self.memory), counted_loop(loop)
        if not (found and counted and is_independent(found[1], self.memory)):
            return None
        (setup, inner), inside = found, ir.definitions(loop.body)
        reads = (s for s in ir.walk(self.nest.body) if isinstance(s, ir.Read))
        read_outside = self.kept | {s.variable for s in reads if s.result not in inside}
        try:
            recognised = Recogniser(inner, read_outside, self.memory)
        except (Carried, NeedsOrder):
            return None
        reductions = tuple(recognised.reductions)
        setup += recognised.before.finish()
        shared = SharedLoop(counted, setup, replace(inner, body=recognised.body), reductions)
        if (
            # The threads interleave their iterations, so a reduction must commute.
            all(isinstance(each, Accumulation | Selection | Checked) for each in reductions)
            and (loop.unordered or all(map(_is_exact, reductions)))
            and (ir.scalar_type(shared.extent).is_signed or not shared.needs_order)
        ):
            return shared
        return None

    def emit(
        self,
        group: Group,
        share: Callable[[SharedLoop], None],
        writes: ir.Value | None = None,
        body: ir.Body | None = None,
    ) -> None:
        """Write the body for a group. `share` writes each shared loop, after its setup.

        Effects outside those loops happen only if `writes` is true, by default in the leader.
        """
        b, shared = group.builder, {each.counted.loop.label: each for each in self.loops}
        writes = writes or group.is_leader

        def nested(inner: ir.Body) -> ir.Body:
            with b.collect() as made:
                self.emit(group, share, writes, inner)
            return tuple(made)

        for statement in self.nest.body if body is None else body:
            b.location = statement.location
            loop = shared.get(statement.label) if isinstance(statement, ir.Loop) else None
            if ir.bodies(statement) and not loop:
                b.emit(ir.map_bodies(statement, nested))
                continue
            is_ordered = self.may_conflict(statement)
            if is_ordered:
                group.wait()
            if loop:
                b.emit(*loop.setup)
                share(loop)
                counter = loop.counted.variable
                b.write(counter, b.apply("max", loop.counted.bound, b.read(counter)))
            elif isinstance(statement, ir.Store | ir.Atomic):
                with b.when(writes):
                    b.emit(statement)
            else:
                b.emit(statement)
            if is_ordered and statement is not self.nest.body[-1]:
                group.wait()

    def may_conflict(self, statement: ir.Statement) -> bool:
        """Whether a statement writes what another, or its own next run, may access."""
        own, written = set(map(id, ir.accesses((statement,)))), changes((statement,))
        if not any(statement is top for top in self.nest.body) and ir.bodies(statement):
            own = set()
        others = [access for access in ir.accesses(self.nest.body) if id(access) not in own]
        return any(self.memory.may_alias(a, b) for a in written for b in others)


def _is_exact(reduction: Reduction) -> bool:
    """Whether the order of the iterations makes no difference to a single bit."""
    return (isinstance(reduction, Selection) and bool(reduction.keys)) or not any(
        ir.scalar_type(variable).is_float for variable in reduction.variables
    )


def _sees_own_values(loop: ir.Forall, memory: KernelArrays) -> bool:
    """Whether no other iteration can change what one loads. Its threads might else disagree."""
    owners, touching = Ownership(loop, memory.definitions), ir.accesses(loop.body)
    loads = [access for access in touching if isinstance(access, ir.Load)]
    return all(
        is_owned(change, touching, owners, memory)
        for change in changes(loop.body)
        if any(memory.shares_array(change, load) for load in loads)
    )


def find_worksharing(loop: ParallelLoop, memory: KernelArrays) -> Worksharing | None:
    """It is None unless all of a loop's long inner loops can be shared, and there is one."""
    if not (dataflow.holds(loop.nest.body, ir.Loop) and _sees_own_values(loop.nest, memory)):
        return None
    try:
        found = Worksharing(loop, memory)
    except _Unsuitable:
        return None
    return found if found.loops else None
