"""Gives each iteration to a whole warp, whose lanes share its inner loops.

Outside those loops all the lanes compute the same, and only the first writes to memory.
"""

from __future__ import annotations

from gpubuild import ir
from gpubuild.analysis.alias import changes
from gpubuild.analysis.loops import counted_loop
from gpubuild.transforms.unroll_and_jam import Copy, jam

from ..arrays import KernelArrays, is_owned
from ..dependence.inner_loops import as_forall, is_independent, leaps, walks_rows
from ..dependence.parallelise import ParallelLoop
from ..ownership import Ownership
from ..reductions.kinds import Choice, Reduction
from ..reductions.partials import States
from ..reductions.recognition import Carried, NeedsOrder, Recogniser


class _Unsuitable(Exception):
    """The lanes would all have to run some long piece of work."""


def for_team(loop: ParallelLoop, memory: KernelArrays) -> tuple[ir.Body, ir.Value | None] | None:
    """A loop's body for a warp, and how long its first inner loop is, if that is known outside.

    It is None unless an inner loop walks along a row, and all can be shared.
    """
    if not _sees_own_values(loop.nest, memory):
        return None
    team = _Team(loop, memory)
    try:
        body = team.body(loop.nest.body)
    except (_Unsuitable, Carried, NeedsOrder):
        return None
    if not team.lengths:
        return None
    is_fixed = team.lengths[0] not in ir.definitions(body)
    return body, team.lengths[0] if is_fixed else None


def _sees_own_values(loop: ir.Forall, memory: KernelArrays) -> bool:
    """Whether no other iteration can change what one loads. Its lanes might otherwise disagree."""
    owners, touching = Ownership(loop, memory.definitions), ir.accesses(loop.body)
    loads = [access for access in touching if isinstance(access, ir.Load)]
    return all(
        is_owned(change, touching, owners, memory)
        for change in changes(loop.body)
        if any(memory.shares_array(change, load) for load in loads)
    )


def _is_exact(reduction: Reduction) -> bool:
    """Whether the order of the iterations makes no difference to a single bit."""
    return (isinstance(reduction, Choice) and bool(reduction.keys)) or not any(
        ir.scalar_type(variable).is_float for variable in reduction.variables
    )


class _Team:
    def __init__(self, loop: ParallelLoop, memory: KernelArrays) -> None:
        self._nest, self._memory = loop.nest, memory
        memory.definitions |= ir.definitions((loop.nest,))
        self._varying = Ownership(loop.nest, memory.definitions).varying
        self._kept = {variable for each in loop.reductions for variable in each.variables}
        self._used = {value for s in ir.walk(loop.nest.body) for value in ir.operands(s)}
        self.lengths: list[ir.Value] = []
        """The extents of the inner loops that walk along rows."""

    def body(self, body: ir.Body) -> ir.Body:
        builder = ir.Builder(self._nest.location)
        for statement in body:
            builder.location = statement.location
            writes = isinstance(statement, ir.Store | ir.Atomic | ir.Loop) and changes((statement,))
            if writes:
                builder.perform("warp_barrier")
            if isinstance(statement, ir.Loop):
                self._loop(builder, statement)
            elif writes:
                if ir.result(statement) in self._used:
                    raise _Unsuitable
                with builder.when(builder.apply("eq", builder.apply("thread_idx.x"), 0)):
                    builder.emit(statement)
            else:
                builder.emit(ir.map_bodies(statement, self.body))
            if writes and not builder.ended:
                builder.perform("warp_barrier")
        return builder.finish()

    def _loop(self, builder: ir.Builder, loop: ir.Loop) -> None:
        found, counting = as_forall(loop, self._nest, self._memory), counted_loop(loop)
        if (
            found
            and counting
            and counting.bound not in self._varying
            and walks_rows(found[1], self._nest, self._memory)
            and not leaps(found[1], self._memory)
            and is_independent(found[1], self._memory)
        ):
            builder.emit(*found[0])
            self._share(builder, found[1], loop)
            end = builder.apply("max", counting.bound, builder.read(counting.variable))
            builder.write(counting.variable, end)
            self.lengths.append(counting.bound)
            return
        shared = len(self.lengths)
        builder.emit(ir.map_bodies(loop, self.body))
        if len(self.lengths) == shared:
            raise _Unsuitable

    def _share(self, builder: ir.Builder, inner: ir.Forall, original: ir.Loop) -> None:
        inside = ir.definitions(original.body)
        reads = (s for s in ir.walk(self._nest.body) if isinstance(s, ir.Read))
        read_outside = self._kept | {s.variable for s in reads if s.result not in inside}
        found = Recogniser(inner, read_outside, self._memory)
        if not (original.unordered or all(map(_is_exact, found.reductions))):
            raise _Unsuitable
        builder.emit(*found.before.finish())
        states, (index,), (extent,) = States(found.reductions), inner.indices, inner.extents
        own, scalar = states.fresh(builder), ir.scalar_type(extent)
        lane = builder.convert(builder.apply("thread_idx.x"), scalar)
        turns = builder.apply("quot", builder.apply("max", extent, 0), ir.WARP_SIZE)

        def place(turn: ir.Value) -> ir.Value:
            return builder.apply(
                "add_nowrap", builder.apply("mul_nowrap", turn, ir.WARP_SIZE), lane
            )

        with builder.count(turns, "turn") as turn:
            builder.emit(*jam(found.body, [index], [Copy({index: place(turn)}, own)]))
        with builder.when(builder.apply("lt", last := place(turns), extent)):
            builder.emit(*jam(found.body, [index], [Copy({index: last}, own)]))
        if found.reductions:
            states.deliver(builder, states.over_warp(builder, own))
