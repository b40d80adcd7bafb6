"""Cuts out the part of a loop's body that can run ahead of the loop, since it changes nothing."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.alias import changes
from gpubuild.analysis.slices import ForwardSlice, backward_slice, defines, uses
from gpubuild.transforms.marks import is_mark

from ..arrays import KernelArrays, is_private


def executable_slice(
    loop: ir.Forall,
    memory: KernelArrays,
    watched: Collection[int] = (),
    variables: Collection[ir.Variable] = (),
    updates: Collection[int] = (),
) -> ir.Body | None:
    """The watched accesses with what decides on their elements, and what computes some variables.

    It is None if that takes an iteration's own stores, or another carried variable. A branch that
    takes them goes both ways. Accesses are named by `id`; `updates` are those that commute.
    """
    written, stores = dataflow.writes(loop.body), changes(loop.body)
    exposed = dataflow.upward_exposed(loop.body)
    seeds: list[dataflow.Holder] = [v for v in exposed if v in written and v not in variables]
    earlier: list[ir.Access] = []
    changing: list[ir.Temp] = []
    for statement in ir.walk(loop.body):
        if isinstance(statement, ir.Loop | ir.Store | ir.Atomic):
            earlier += changes((statement,))
        if isinstance(statement, ir.Atomic):
            seeds.append(statement.result)
        elif isinstance(statement, ir.Load):
            is_racy = statement.volatile or id(statement) in updates or is_private(statement)
            if is_racy or any(memory.may_alias(statement, write) for write in earlier):
                seeds.append(statement.result)
            elif any(memory.may_alias(statement, write) for write in stores):
                changing.append(statement.result)
    # On values that the loop would have changed, an inner loop might never end.
    steered = ForwardSlice(loop.body, changing).labels
    if any(isinstance(s, ir.Loop) and s.label in steered for s in ir.walk(loop.body)):
        seeds += changing
    return _Slice(loop, watched, variables, ForwardSlice(loop.body, seeds)).body


class _Slice:
    def __init__(
        self,
        loop: ir.Forall,
        watched: Collection[int],
        variables: Collection[ir.Variable],
        unknown: ForwardSlice,
    ) -> None:
        self._watched, self._unknown = watched, unknown
        self._wanted = backward_slice(loop.body, variables)
        self._running = ForwardSlice(loop.body, variables)
        """The loop itself makes the checks on these, whose values here may be partial ones."""
        self._labels: set[ir.Label] = set()
        self._whole, self._is_blocked = loop.body, False
        self.body: ir.Body | None = None
        size = -1
        while size != (size := len(self._wanted) + len(self._labels)):
            body = tuple(self._kept(loop.body))
        if not self._is_blocked and self._wanted.isdisjoint(unknown.values):
            self.body = body

    def _want(self, *holders: dataflow.Holder) -> None:
        if not self._wanted.issuperset(holders):
            self._wanted |= backward_slice(self._whole, holders)

    def _kept(self, body: ir.Body) -> Iterator[ir.Statement]:
        unknown = self._unknown
        for statement in body:
            if isinstance(statement, ir.Access) and id(statement) in self._watched:
                self._want(*ir.operands(statement)[:2])
                yield statement
            elif isinstance(statement, ir.Break | ir.Continue):
                if statement.label in self._labels and statement.label not in unknown.labels:
                    yield statement
            elif isinstance(statement, ir.Check):
                is_own = unknown.controls(statement) or self._running.reaches(statement)
                if not is_own and self._is_free(statement.condition):
                    self._want(statement.condition)
                    yield statement
            elif ir.bodies(statement):
                yield from self._compound(statement)
            elif defines(statement) in self._wanted:
                self._want(*uses(statement))
                yield statement

    def _is_free(self, condition: ir.Value) -> bool:
        """Whether a condition takes no more than arithmetic on what is at hand."""
        sources = backward_slice(self._whole, [condition])
        return not any(
            (is_mark(s) or not ir.is_pure(s))
            and defines(s) in sources
            and defines(s) not in self._wanted
            for s in ir.walk(self._whole)
        )

    def _compound(self, statement: ir.Statement) -> Iterator[ir.Statement]:
        made = ir.map_bodies(statement, lambda inner: tuple(self._kept(inner)))
        parts = [s for inner in ir.bodies(made) for s in inner]
        if all(isinstance(s, ir.Check) for s in parts):
            return
        if isinstance(statement, ir.If) and self._unknown.reaches(statement):
            yield from parts
            return
        if isinstance(statement, ir.Block | ir.Loop):
            self._labels.add(statement.label)
            self._is_blocked |= isinstance(statement, ir.Loop) and self._unknown.reaches(statement)
        self._want(*ir.operands(statement))
        yield made
