"""Walking and rewriting the tree without naming every kind of statement."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from . import _nodes as n

_WITH_BODY = n.Block, n.Loop, n.Forall
_COMPOUND = frozenset({n.If, *_WITH_BODY})
"""Every pass comes by here for every statement, and this is the quickest test."""


def bodies(statement: n.Statement) -> tuple[n.Body, ...]:
    """The bodies directly inside a statement."""
    if isinstance(statement, n.If):
        return statement.then, statement.otherwise
    return (statement.body,) if isinstance(statement, _WITH_BODY) else ()


def walk(body: n.Body) -> Iterator[n.Statement]:
    """Every statement, in order, each before those inside it."""
    pending = list(reversed(body))
    while pending:
        statement = pending.pop()
        yield statement
        if type(statement) in _COMPOUND:
            for inner in reversed(bodies(statement)):
                pending.extend(reversed(inner))


def operands(statement: n.Statement) -> tuple[n.Value, ...]:
    """The values that a statement itself uses, not counting its bodies."""
    match statement:
        case n.Apply():
            return statement.operands
        case n.Write():
            return (statement.value,)
        case n.Load():
            return statement.address.base, statement.address.index
        case n.Store():
            return statement.address.base, statement.address.index, statement.value
        case n.Atomic():
            return statement.address.base, statement.address.index, *statement.operands
        case n.If():
            return (statement.condition,)
        case n.Forall():
            return statement.extents
        case n.Check():
            return statement.condition, *statement.values
        case n.Return() | n.Print():
            return statement.values
        case _:
            return ()


def result(statement: n.Statement) -> n.Temp | None:
    """The value that a statement defines for those after it."""
    if isinstance(statement, n.Apply | n.Read | n.Load | n.Atomic):
        return statement.result
    return None


def map_operands(statement: n.Statement, change: Callable[[n.Value], n.Value]) -> n.Statement:
    """A statement with each of its `operands` changed."""
    old = operands(statement)
    new = tuple(map(change, old))
    if all(a is b for a, b in zip(old, new, strict=True)):
        return statement
    match statement:
        case n.Apply():
            return n.Apply(statement.result, statement.operation, new, statement.location)
        case n.Write():
            return n.Write(statement.variable, new[0], statement.location)
        case n.Load() | n.Store() | n.Atomic():
            address = n.Address(new[0], new[1], statement.address.offset)
            if isinstance(statement, n.Store):
                return replace(statement, address=address, value=new[2])
            if isinstance(statement, n.Atomic):
                return replace(statement, address=address, operands=new[2:])
            return replace(statement, address=address)
        case n.If():
            return replace(statement, condition=new[0])
        case n.Forall():
            return replace(statement, extents=new)
        case n.Check():
            return replace(statement, condition=new[0], values=new[1:])
        case n.Return() | n.Print():
            return replace(statement, values=new)
        case _:
            return statement


def map_bodies(statement: n.Statement, change: Callable[[n.Body], n.Body]) -> n.Statement:
    """A statement with each of its `bodies` changed."""
    if isinstance(statement, n.If):
        then, otherwise = change(statement.then), change(statement.otherwise)
        return n.If(statement.condition, then, otherwise, statement.location)
    if isinstance(statement, _WITH_BODY):
        return replace(statement, body=change(statement.body))
    return statement


def rewrite(body: n.Body, change: Callable[[n.Statement], Iterable[n.Statement]]) -> n.Body:
    """Replace every statement by those that `change` gives for it, innermost first."""
    changed: list[n.Statement] = []
    for statement in body:
        if type(statement) in _COMPOUND:
            statement = map_bodies(statement, lambda inner: rewrite(inner, change))
        changed.extend(change(statement))
    return tuple(changed)


def falls_through(body: n.Body) -> bool:
    """Whether control may reach the end of a body."""
    if not body:
        return True
    last = body[-1]
    if isinstance(last, n.If):
        return falls_through(last.then) or falls_through(last.otherwise)
    if isinstance(last, n.Block | n.Loop):
        return (isinstance(last, n.Block) and falls_through(last.body)) or any(
            isinstance(inner, n.Break) and inner.label is last.label for inner in walk(last.body)
        )
    return not isinstance(last, n.Break | n.Continue | n.Return)


def definitions(body: n.Body) -> dict[n.Value, n.Statement]:
    """The statement that defines each temp, and the `Forall` of each index."""
    found: dict[n.Value, n.Statement] = {}
    for statement in walk(body):
        if isinstance(statement, n.Forall):
            found |= dict.fromkeys(statement.indices, statement)
        elif (temp := result(statement)) is not None:
            found[temp] = statement
    return found


def variables(body: n.Body) -> list[n.Variable]:
    """The variables that a body reads or writes, in order of first appearance."""
    return list({s.variable: None for s in walk(body) if isinstance(s, n.Read | n.Write)})


def allocations(body: n.Body) -> list[n.Allocation]:
    """The allocations that a body uses, in order of first appearance."""
    return list({v: None for s in walk(body) for v in operands(s) if isinstance(v, n.Allocation)})
