"""Rewrites a kernel so that each variable merges the paths into one place, as a phi does.

Afterwards a variable has one `Read`, which comes straight after an `If`, a `Block` or a `Loop`, or
first in a loop's body. Its `Write`s come straight before the ways into that place. So a variable is
uniform, affine or varying as a whole, and needs masking only where lanes really meet.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeAlias

from gpubuild import ir

_Values: TypeAlias = dict[ir.Variable, ir.Value]


@dataclass(eq=False)
class _Join:
    """A place where paths meet, with a new temp for each variable that may differ among them."""

    temps: dict[ir.Variable, ir.Temp]
    reached: bool = False


@dataclass(frozen=True)
class _Edge:
    """Stands for the writes on one way into a join, until it is known which are needed."""

    values: dict[ir.Temp, ir.Value]


@dataclass(frozen=True)
class _Nest:
    """An `If`, a `Block` or a `Loop`, with its new bodies."""

    statement: ir.If | ir.Block | ir.Loop
    bodies: list[list[_Item]] = field(default_factory=list)


_Item: TypeAlias = ir.Statement | _Join | _Edge | _Nest


def to_phis(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel in that form, without unreachable code or unused values."""
    renamer = _Renamer(kernel.location)
    items: list[_Item] = []
    renamer.rename(kernel.body, {}, items)
    renamer.mark_live()
    return dataclasses.replace(kernel, body=tuple(renamer.assemble(items)))


def _is_removable(statement: ir.Statement) -> bool:
    return ir.is_pure(statement) or (isinstance(statement, ir.Load) and not statement.volatile)


class _Renamer:
    def __init__(self, location: ir.Location) -> None:
        self._location = location
        self._same: dict[ir.Value, ir.Value] = {}
        self._joins: dict[tuple[ir.Label, bool], _Join] = {}
        self._sources: dict[ir.Value, list[ir.Value]] = {}
        self._roots: list[ir.Value] = []
        self._live: set[ir.Value] = set()
        self._variables: dict[ir.Temp, ir.Variable] = {}

    def rename(self, body: ir.Body, values: _Values, items: list[_Item]) -> bool:
        """Add a body to `items`, and tell whether control reaches its end."""
        for original in body:
            statement = ir.map_operands(original, lambda value: self._same.get(value, value))
            match statement:
                case ir.Read(temp, variable):
                    if variable not in values:
                        self._arrive(self._join_of([variable]), values, items)
                    self._same[temp] = values[variable]
                case ir.Write(variable, value):
                    values[variable] = value
                case ir.If() | ir.Block() | ir.Loop():
                    if not self._nest(statement, values, items):
                        return False
                case ir.Break() | ir.Continue():
                    join = self._joins[statement.label, isinstance(statement, ir.Continue)]
                    items += [self._edge(join, values), statement]
                    return False
                case ir.Return():
                    items.append(statement)
                    return False
                case _:
                    result = ir.result(statement)
                    if result and _is_removable(statement):
                        self._sources[result] = list(ir.operands(statement))
                    else:
                        self._roots += ir.operands(statement)
                    items.append(statement)
        return True

    def _nest(
        self, statement: ir.If | ir.Block | ir.Loop, values: _Values, items: list[_Item]
    ) -> bool:
        self._roots += ir.operands(statement)
        written = [s.variable for s in ir.walk((statement,)) if isinstance(s, ir.Write)]
        end = bottom = self._join_of(written)
        if not isinstance(statement, ir.If):
            self._joins[statement.label, False] = end
        if isinstance(statement, ir.Loop):
            bottom = self._joins[statement.label, True] = self._join_of(written)
            items.append(self._edge(bottom, values))
        nest = _Nest(statement)
        for body in ir.bodies(statement):
            inner: list[_Item] = []
            inner_values = dict(values)
            if bottom is not end:
                self._arrive(bottom, inner_values, inner)
            if self.rename(body, inner_values, inner):
                inner.append(self._edge(bottom, inner_values))
            nest.bodies.append(inner)
        items.append(nest)
        if end.reached:
            self._arrive(end, values, items)
        return end.reached

    def _join_of(self, variables: list[ir.Variable]) -> _Join:
        return _Join({v: ir.Temp(v.type, v.name) for v in dict.fromkeys(variables)})

    def _edge(self, join: _Join, values: _Values) -> _Edge:
        join.reached = True
        edge = _Edge({temp: values[v] for v, temp in join.temps.items() if v in values})
        for temp, value in edge.values.items():
            self._sources.setdefault(temp, []).append(value)
        return edge

    def _arrive(self, join: _Join, values: _Values, items: list[_Item]) -> None:
        values.update(join.temps)
        items.append(join)

    def mark_live(self) -> None:
        """Find the values that some effect depends on."""
        pending = self._roots
        while pending:
            value = pending.pop()
            if value not in self._live:
                self._live.add(value)
                pending += self._sources.get(value, ())

    def _variable(self, temp: ir.Temp) -> ir.Variable:
        return self._variables.setdefault(temp, ir.Variable(temp.type, temp.name))

    def assemble(self, items: list[_Item]) -> Iterator[ir.Statement]:
        """The statements that the items stand for."""
        for item in items:
            match item:
                case _Join():
                    for temp in item.temps.values():
                        if temp in self._live:
                            yield ir.Read(temp, self._variable(temp), self._location)
                case _Edge():
                    for temp, value in item.values.items():
                        if temp in self._live:
                            yield ir.Write(self._variable(temp), value, self._location)
                case _Nest(statement, bodies):
                    first, *rest = (tuple(self.assemble(body)) for body in bodies)
                    if isinstance(statement, ir.If):
                        yield dataclasses.replace(statement, then=first, otherwise=rest[0])
                    else:
                        yield dataclasses.replace(statement, body=first)
                case _:
                    if not _is_removable(item) or ir.result(item) in self._live:
                        yield item
