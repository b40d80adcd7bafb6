"""Copies of statements, and the questions that every pass which copies them asks."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from gpubuild import ir

_T = TypeVar("_T")


def _same(thing: _T) -> _T:
    return thing


class Cloner:
    """Copies statements with new temps and labels. `outer` replaces all else that they name."""

    def __init__(self, outer: Callable[[Any], Any] = _same) -> None:
        self._outer = outer
        self.renamed: dict[Any, Any] = {}

    def of(self, thing: _T) -> _T:
        """What stands for a value, a variable or a label in the copy."""
        return self.renamed.get(thing) or self._outer(thing)  # type: ignore[no-any-return]

    def body(self, body: ir.Body) -> ir.Body:
        return tuple(map(self.statement, body))

    def statement(self, original: ir.Statement) -> ir.Statement:
        copy: Any = ir.map_operands(original, self.of)
        changes: dict[str, Any] = {}
        if isinstance(original, ir.Block | ir.Loop):
            self.renamed[original.label] = ir.Label(original.label.name)
        if isinstance(original, ir.Block | ir.Loop | ir.Break | ir.Continue):
            changes["label"] = self.of(original.label)
        if isinstance(original, ir.Read | ir.Write):
            changes["variable"] = self.of(original.variable)
        if (temp := ir.result(original)) is not None:
            changes["result"] = self.renamed[temp] = ir.Temp(temp.type, temp.name)
        return ir.map_bodies(replace(copy, **changes) if changes else copy, self.body)


def is_global(access: ir.Access) -> bool:
    return ir.pointer_type(access.address.base).space is ir.Space.GLOBAL


def escapes(*statements: ir.Statement) -> set[ir.Label | None]:
    """The labels outside statements that they jump to, and None if they return."""
    return {getattr(jump, "label", None) for jump in ir.escapes(statements)}


def written_variables(*statements: ir.Statement) -> set[ir.Variable]:
    return {s.variable for s in ir.walk(statements) if isinstance(s, ir.Write)}


def exit_test(statement: ir.Statement) -> tuple[ir.Value, bool] | None:
    """For an `If` that either jumps away or does nothing: its condition, and when that stays."""
    if isinstance(statement, ir.If):
        if not statement.otherwise and not ir.falls_through(statement.then):
            return statement.condition, False
        if not statement.then and not ir.falls_through(statement.otherwise):
            return statement.condition, True
    return None


def redirected(body: ir.Body, kind: type, old: ir.Label, new: ir.Label | None) -> ir.Body:
    """Replace one kind of jump to a label by a `Break` to another, or with None by a `Return`."""

    def change(s: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(s, ir.Break | ir.Continue) and type(s) is kind and s.label is old:
            s = ir.Break(new, s.location) if new else ir.Return((), s.location)
        yield s

    return ir.rewrite(body, change)


def narrowed(statement: ir.Statement) -> ir.Body:
    """Take out of a `Block` what comes before its first jump, and so runs whatever that does."""
    if not isinstance(statement, ir.Block):
        return (statement,)
    for first, inner in enumerate(statement.body):
        if statement.label in escapes(inner):
            return (*statement.body[:first], replace(statement, body=statement.body[first:]))
    return statement.body


def computed_from(
    body: ir.Body,
    is_source: Callable[[ir.Statement], bool],
    stops: Callable[[ir.Statement], bool] = lambda _: False,
) -> set[object]:
    """The results of some statements, and the temps and variables that those flow into."""
    found: set[object] = {temp for s in ir.walk(body) if is_source(s) and (temp := ir.result(s))}
    while True:
        count = len(found)
        for s in itertools.filterfalse(stops, ir.walk(body)):
            if not found.isdisjoint((s.variable,) if isinstance(s, ir.Read) else ir.operands(s)):
                found.add(s.variable if isinstance(s, ir.Write) else ir.result(s))
        if len(found) == count:
            return found


def drop_no_wrap(statement: ir.Statement) -> ir.Body:
    """An operation that wraps, for running where the source would not have run it."""
    if not isinstance(statement, ir.Apply) or statement.result is None:
        return (statement,)
    if statement.operation == "flat_index":
        (row, extent, column), product = statement.operands, ir.Temp(statement.result.type)
        return (
            ir.Apply(product, "mul", (row, extent), statement.location),
            ir.Apply(statement.result, "add", (product, column), statement.location),
        )
    return (replace(statement, operation=statement.operation.removesuffix("_nowrap")),)
