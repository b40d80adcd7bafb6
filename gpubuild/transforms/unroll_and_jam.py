"""Runs several iterations in one thread, statement by statement, doing once what they share."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.slices import ForwardSlice


@dataclass
class Copy:
    """One of the iterations."""

    values: dict[ir.Value, ir.Value]
    """Its indices, to which its other temps are added."""
    variables: Mapping[ir.Variable, ir.Variable]
    """Its own variables for the reductions."""
    is_real: ir.Value = ir.TRUE
    """If false, it repeats an iteration that belongs to another copy, and must write nothing."""
    labels: dict[ir.Label, ir.Label] = field(default_factory=dict)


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
    """The body of all the copies. Loads come out side by side, and those that agree only once.

    Each iteration's own statements keep their order, which is all that `forall` promises.
    """
    varied = [index for index in indices if len({c.values[index] for c in copies}) > 1]
    influences = {index: variation(body, index, [*copies[0].variables]) for index in varied}
    variables: dict[tuple[ir.Variable, tuple[ir.Value, ...]], ir.Variable] = {}

    def kind(statement: ir.Statement, copy: Copy) -> tuple[ir.Value, ...]:
        """Equal for the copies that can share a statement."""
        is_effect = _is_effect(statement)
        return tuple(
            copy.values[i] for i in varied if is_effect or influences[i].reaches(statement)
        )

    def emit(statement: ir.Statement, group: Sequence[Copy]) -> ir.Statement:
        first = group[0]
        made = ir.map_operands(statement, lambda value: first.values.get(value, value))
        if isinstance(made, dataflow.Labelled):
            old, made = made.label, replace(made, label=ir.Label(made.label.name))
            for copy in group:
                copy.labels[old] = made.label
        elif isinstance(made, ir.Break | ir.Continue):
            made = replace(made, label=first.labels[made.label])
        elif isinstance(made, ir.Read | ir.Write):
            key = made.variable, kind(statement, first)
            fresh = variables.setdefault(key, replace(made.variable))
            made = replace(made, variable=first.variables.get(made.variable, fresh))
        if isinstance(made, ir.Apply | ir.Read | ir.Load | ir.Atomic) and made.result:
            temp = replace(made.result)
            for copy in group:
                copy.values[made.result] = temp
            made = replace(made, result=temp)
        if _is_effect(made) and first.is_real != ir.TRUE:
            return ir.If(first.is_real, (made,), (), made.location)
        return ir.map_bodies(made, lambda inner: visit(inner, group))

    def visit(body: ir.Body, copies: Sequence[Copy]) -> ir.Body:
        made: list[ir.Statement] = []
        for statement in body:
            groups = defaultdict(list)
            for copy in copies:
                groups[kind(statement, copy)].append(copy)
            made += (emit(statement, group) for group in groups.values())
        return tuple(made)

    return visit(body, copies)
