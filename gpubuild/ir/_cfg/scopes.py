"""Passes values through variables where a temp is used outside the body that defines it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from .. import _nodes as n
from .._traversal import bodies, map_operands, operands, result, rewrite


def repair_scopes(body: n.Body) -> n.Body:
    """Make every temp visible at its uses. Its definition must run before them."""
    visible: set[n.Value] = set()
    defined_here: set[n.Value] = set()
    strays: dict[n.Value, None] = {}

    def scan(inner: n.Body, defined: list[n.Temp]) -> None:
        visible.update(defined)
        for statement in inner:
            strays.update((value, None) for value in operands(statement) if value not in visible)
            for nested in bodies(statement):
                scan(nested, list(statement.indices) if isinstance(statement, n.Forall) else [])
            if (temp := result(statement)) is not None:
                defined.append(temp)
                visible.add(temp)
        visible.difference_update(defined)
        defined_here.update(defined)

    def carry(statement: n.Statement) -> Iterator[n.Statement]:
        location = statement.location
        copies: dict[n.Value, n.Value] = {}
        for value in operands(statement):
            if value in carriers and value not in copies:
                copies[value] = copy = n.Temp(value.type, carriers[value].name)
                yield n.Read(copy, carriers[value], location)
        statement = map_operands(statement, lambda value: copies.get(value, value))
        if isinstance(statement, n.Forall):
            kept = [n.Write(carriers[i], i, location) for i in statement.indices if i in carriers]
            statement = replace(statement, body=(*kept, *statement.body))
        yield statement
        if (temp := result(statement)) is not None and temp in carriers:
            yield n.Write(carriers[temp], temp, location)

    scan(body, [])
    carriers: dict[n.Value, n.Variable] = {
        value: n.Variable(value.type, value.name)
        for value in strays
        if isinstance(value, n.Temp) and value in defined_here
    }
    return rewrite(body, carry) if carriers else body
