"""Unroll and jam: thread coarsening, where the copies are iterations of a parallel loop."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

from gpubuild import ir
from gpubuild.analysis.slices import ForwardSlice

from ..coarsening import Coarsener


@dataclass
class Copy:
    """One of the iterations."""

    values: dict[ir.Value, ir.Value]
    """Its indices, to which its other temps are added."""
    variables: Mapping[ir.Variable, ir.Variable]
    """Its own variables for the reductions."""
    is_real: ir.Value = ir.TRUE
    """If false, it repeats an iteration that belongs to another copy, and must write nothing."""


def variation(body: ir.Body, index: ir.Value, own: Sequence[ir.Variable]) -> ForwardSlice:
    """What may differ between iterations that differ in one index."""
    olds = [statement.result for statement in ir.walk(body) if isinstance(statement, ir.Atomic)]
    return ForwardSlice(body, [index, *own, *olds])


def _is_effect(statement: ir.Statement) -> bool:
    """Shared memory is the schedule's, and so a store to it is the thread's and no iteration's."""
    if isinstance(statement, ir.Store):
        return ir.pointer_type(statement.address.base).space is not ir.Space.SHARED
    return isinstance(statement, ir.Atomic | ir.Print)


def jam(body: ir.Body, indices: Sequence[ir.Value], copies: Sequence[Copy]) -> ir.Body:
    """The body of all the copies. Loads come out side by side, and those that agree only once."""
    varied = [index for index in indices if len({c.values[index] for c in copies}) > 1]
    slices = {index: variation(body, index, [*copies[0].variables]) for index in varied}
    return _Jammer(slices).body(body, copies)


class _Jammer(Coarsener[Copy]):
    def __init__(self, slices: Mapping[ir.Value, ForwardSlice]) -> None:
        self._slices = slices
        self._variables: dict[Hashable, ir.Variable] = {}

    def key(self, statement: ir.Statement, copy: Copy) -> Hashable:
        is_effect = _is_effect(statement)
        pairs = self._slices.items()
        return tuple(copy.values[i] for i, each in pairs if is_effect or each.reaches(statement))

    def own(self, statement: ir.Statement, copy: Copy, thing: Any) -> Any:
        if not isinstance(thing, ir.Variable):
            return thing
        fresh = self._variables.setdefault((thing, self.key(statement, copy)), replace(thing))
        return copy.variables.get(thing, fresh)

    def run(self, statements: Sequence[ir.Statement], copies: Sequence[Copy]) -> ir.Body:
        """Copies of a check go under one branch. Else each load would wait for the last's check."""
        made = super().run(statements, copies)
        if not (made[1:] and all(isinstance(statement, ir.Check) for statement in made)):
            return made
        b = ir.Builder(made[0].location)
        passes = reduce(partial(b.apply, "and"), (ir.operands(check)[0] for check in made))
        with b.when(b.apply("not", passes)):
            b.emit(*made)
        return b.finish()

    def finish(self, statement: ir.Statement, copy: Copy) -> ir.Statement:
        if _is_effect(statement) and copy.is_real != ir.TRUE:
            return ir.If(copy.is_real, (statement,), (), statement.location)
        return statement
