"""Copies of statements, and the questions that every pass which copies them asks."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeAlias, TypeVar

from gpubuild import ir

Access: TypeAlias = ir.Load | ir.Store | ir.Atomic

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


def accesses(*statements: ir.Statement) -> Iterator[Access]:
    """The loads, stores and atomics in statements, at any depth."""
    return (s for s in ir.walk(statements) if isinstance(s, Access))


def is_global(access: Access) -> bool:
    return ir.pointer_type(access.address.base).space is ir.Space.GLOBAL


def is_pure(statement: ir.Statement) -> bool:
    """Whether it is an operation that may run anywhere its operands are known."""
    return (
        isinstance(statement, ir.Apply)
        and ir.OPERATIONS[statement.operation].effect is ir.Effect.PURE
    )


def synchronises(*statements: ir.Statement) -> bool:
    """Whether statements hold anything that orders accesses, or that involves other threads."""
    return any(
        (isinstance(s, ir.Apply) and not is_pure(s)) or getattr(s, "volatile", False)
        for s in ir.walk(statements)
    )


def escapes(*statements: ir.Statement) -> set[ir.Label | None]:
    """The labels outside statements that they jump to, and None if they return."""
    inside = list(ir.walk(statements))
    goals = {
        getattr(s, "label", None)
        for s in inside
        if isinstance(s, ir.Break | ir.Continue | ir.Return)
    }
    return goals - {s.label for s in inside if isinstance(s, ir.Block | ir.Loop)}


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
