"""Copies statements, and replaces the values that they use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from gpubuild import ir

_T = TypeVar("_T")


def with_bodies(statement: ir.Statement, bodies: Iterable[Iterable[ir.Statement]]) -> ir.Statement:
    """A statement with other bodies, in the order of `ir.bodies`."""
    others = iter(bodies)
    return ir.map_bodies(statement, lambda _: tuple(next(others)))


def substitute(body: ir.Body, values: Mapping[ir.Value, ir.Value]) -> ir.Body:
    """A body that uses other values in place of some."""
    return ir.rewrite(body, lambda s: (ir.map_operands(s, lambda v: values.get(v, v)),))


class Cloner:
    """Copies statements with new temps and labels.

    `renamed` holds what stands for a value, a variable or a label in the copy, and grows as
    statements are copied. `outer` replaces whatever it lacks.
    """

    def __init__(
        self, renamed: dict[Any, Any] | None = None, outer: Callable[[Any], Any] = lambda it: it
    ) -> None:
        self.renamed = {} if renamed is None else renamed
        self._outer = outer

    def of(self, thing: _T) -> _T:
        """What stands for a value, a variable or a label in the copy."""
        return self.renamed.get(thing) or self._outer(thing)  # type: ignore[no-any-return]

    def body(self, body: ir.Body) -> ir.Body:
        return tuple(ir.map_bodies(self.head(statement), self.body) for statement in body)

    def head(self, original: ir.Statement) -> ir.Statement:
        """A copy of one statement that still has the original's bodies."""
        copy: Any = ir.map_operands(original, self.of)
        changes: dict[str, Any] = {}
        if isinstance(original, ir.Block | ir.Loop | ir.Forall):
            changes["label"] = self._fresh(original.label)
        elif isinstance(original, ir.Break | ir.Continue):
            changes["label"] = self.of(original.label)
        elif isinstance(original, ir.Read | ir.Write):
            changes["variable"] = self.of(original.variable)
        if isinstance(original, ir.Forall):
            changes["indices"] = tuple(map(self._fresh, original.indices))
        elif (temp := ir.result(original)) is not None:
            changes["result"] = self._fresh(temp)
        return replace(copy, **changes) if changes else copy  # type: ignore[no-any-return]

    def _fresh(self, thing: ir.Temp | ir.Label) -> ir.Temp | ir.Label:
        made = self.renamed[thing] = replace(thing)
        return made


def clone(body: ir.Body, values: dict[ir.Value, ir.Value]) -> ir.Body:
    """A copy with temps and labels of its own, that uses `values`. Its temps are added to those."""
    return Cloner(values).body(body)


def drop_no_wrap(statement: ir.Statement) -> ir.Body:
    """Drop the no-overflow flag, so that an operation is safe to execute speculatively."""
    if not isinstance(statement, ir.Apply) or statement.result is None:
        return (statement,)
    if statement.operation == "flat_index":
        (row, extent, column), product = statement.operands, ir.Temp(statement.result.type)
        return (
            ir.Apply(product, "mul", (row, extent), statement.location),
            ir.Apply(statement.result, "add", (product, column), statement.location),
        )
    return (replace(statement, operation=statement.operation.removesuffix("_nowrap")),)
