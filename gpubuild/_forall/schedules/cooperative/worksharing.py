"""Finds the inner loops whose iterations a group of threads can share.

Outside those loops all of the group's threads compute the same, and only its leader writes memory.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, reduce

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.analysis.alias import changes
from gpubuild.analysis.loops import bounds
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.transforms.cloning import clone

from ...arrays import KernelArrays, is_blind, is_owned
from ...dependence.parallelise import ParallelLoop
from ...ownership import Ownership
from ...reductions.kinds import widened
from ..arithmetic import Invariants, all_of, product
from .groups import Group
from .shared_loops import Finder, SharedLoop


class _Unsuitable(Exception):
    """All of a group's threads would have to repeat some long piece of work."""


class Worksharing:
    """A parallel loop's body, and those of its loops that are shared.

    It holds only if the arrays of each pair in `distinct` are not one.
    """

    def __init__(
        self,
        loop: ParallelLoop,
        memory: KernelArrays,
        distinct: Sequence[tuple[ir.Value, ir.Value]] = (),
    ) -> None:
        self.nest, self.memory, self._distinct = loop.nest, memory, distinct
        self._finder = Finder(loop, memory)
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
            elif isinstance(statement, ir.Loop) and (shared := self._finder.shared(statement)):
                self.loops.append(shared)
                self.outside += ir.accesses(shared.setup + shared.after)
            else:
                count = len(self.loops)
                for inner in ir.bodies(statement):
                    self._search(inner)
                if isinstance(statement, ir.Loop) and len(self.loops) == count:
                    limits = (bound.limit for bound in bounds(statement))
                    if not any(isinstance(n, ir.Const) and n.value <= ir.WARP_SIZE for n in limits):
                        raise _Unsuitable

    @property
    def bodies(self) -> list[ir.Body]:
        return [loop.nest.body for loop in self.loops]

    @property
    def has_fixed_extents(self) -> bool:
        """Whether the host knows the length of every shared loop."""
        return all(self.invariants.inputs(loop.extent) is not None for loop in self.loops)

    def is_guarded(self, loop: SharedLoop) -> bool:
        """Whether each iteration must test for itself that a loop can be shared."""
        return self.invariants.inputs(loop.conflicts) is None

    @cached_property
    def column_updates(self) -> bool:
        """Whether all iterations add to one row, as `dw[j] += ...` does in a backward pass."""
        return any(
            isinstance(update, ir.Atomic)
            and is_blind(update, self.nest.body, self.memory)
            and self.subscripts.of(update.address.index) == Polynomial.of(loop.nest.indices[0])
            for loop in self.loops
            for update in changes(loop.nest.body)
        )

    @property
    def tested(self) -> list[ir.Value]:
        """What the host needs for `holds`."""
        values = [v for loop in self.loops for v in itertools.chain(loop.factors, *loop.equal)]
        values += (loop.conflicts for loop in self.loops)
        inputs = (each for value in values for each in self.invariants.inputs(value) or ())
        return [*inputs, *itertools.chain(*self._distinct)]

    def holds(self, host: ir.Builder) -> ir.Value:
        """Emit the test of what it assumes."""

        def known(values: Sequence[ir.Value]) -> list[ir.Value]:
            return [self.invariants.on_host(host, value) for value in values]

        addresses = ([host.apply("address_bits", p) for p in pair] for pair in self._distinct)
        conditions = [host.apply("ne", *pair) for pair in addresses]
        for loop in self.loops:
            conditions += (host.apply("eq", *known(pair)) for pair in loop.equal)
            conditions.append(product(host, known(loop.factors))[1])
            if not self.is_guarded(loop):
                conditions.append(host.apply("not", *known([loop.conflicts])))
        return all_of(host, conditions)

    def emit(
        self,
        group: Group,
        share: Callable[[SharedLoop], None],
        writes: ir.Value | None = None,
        body: ir.Body | None = None,
        tested: SharedLoop | None = None,
    ) -> None:
        """Write the body for a group. `share` writes each shared loop, after its setup.

        Effects outside those loops happen only if `writes` is true, by default in the leader.
        """
        b, shared = group.builder, {each.counted.loop.label: each for each in self.loops}
        writes = writes or group.is_leader

        def nested(inner: ir.Body) -> ir.Body:
            with b.collect() as made:
                self.emit(group, share, writes, inner, tested)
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
                if self.is_guarded(loop) and loop is not tested:
                    with b.when(loop.conflicts):
                        _in_the_leader(group, loop)
                    with b.otherwise():
                        _with_right_zeros(b, loop, share)
                else:
                    _with_right_zeros(b, loop, share)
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


def _in_the_leader(group: Group, loop: SharedLoop) -> None:
    """Run a loop in order, and give every thread its results."""
    b = group.builder
    with b.when(group.is_leader):
        b.emit(*clone((loop.counted.loop,), {}))
    if loop.results:
        values = group.broadcast([*map(b.read, loop.results)], ir.const(ir.I32, 0))
        for variable, value in zip(loop.results, values, strict=True):
            b.write(variable, value)


def _with_right_zeros(b: ir.Builder, loop: SharedLoop, share: Callable[[SharedLoop], None]) -> None:
    """Share a loop. If the sign of an extreme is then open, each thread runs it again, in order."""
    original = (loop.counted.loop,) if loop.signed_zeros else ()
    starts = {variable: b.read(variable) for variable in dataflow.writes(original)}
    share(loop)
    b.emit(*loop.after)
    if original:
        extremes = (b.convert(b.read(v), widened(ir.scalar_type(v))) for v in loop.signed_zeros)
        zeros = [b.apply("eq", extreme, 0) for extreme in extremes]
        with b.when(reduce(lambda p, q: b.apply("or", p, q), zeros)):
            for variable, start in starts.items():
                b.write(variable, start)
            b.emit(*clone(original, {}))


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
    nest = loop.nest
    if loop.is_minor or not dataflow.holds(nest.body, ir.Loop):
        return None
    if nest.independent and not _sees_own_values(nest, memory):
        return None
    with suppress(_Unsuitable):
        if (found := Worksharing(loop, memory)).loops:
            return found
    return with_distinct_arrays(loop, memory)


def with_distinct_arrays(loop: ParallelLoop, memory: KernelArrays) -> Worksharing | None:
    """For launches that give no array twice, in which fewer accesses need to keep their order."""
    if not memory.same:
        return None
    twins = [pair for pair in itertools.combinations(memory.shapes, 2) if memory.may_overlap(*pair)]
    (apart := copy.copy(memory)).forbid_same()
    with suppress(_Unsuitable):
        if (found := Worksharing(loop, apart, twins)).loops:
            return found
    return None
