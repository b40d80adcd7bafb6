"""The questions that a pass asks before it moves, copies or drops statements."""

from __future__ import annotations

from typing import TypeAlias

from gpubuild_runtime._format.datatypes import Scalar

from . import _nodes as n
from ._builder import scalar_type
from ._operations import OPERATIONS, Effect
from ._traversal import walk

Access: TypeAlias = n.Load | n.Store | n.Atomic


def accesses(body: n.Body) -> list[Access]:
    """The loads, stores and atomics of a body, at any depth."""
    return [statement for statement in walk(body) if isinstance(statement, Access)]


def accessed_type(access: Access) -> Scalar:
    """The type in memory that is read or written."""
    return scalar_type(access.value if isinstance(access, n.Store) else access.result)


def is_pure(statement: n.Statement) -> bool:
    """Whether it is an operation that may run anywhere its operands are known."""
    return isinstance(statement, n.Apply) and OPERATIONS[statement.operation].effect is Effect.PURE


def is_ordered(body: n.Body) -> bool:
    """Whether a body has anything that orders accesses, or that involves other threads."""
    return any(
        (isinstance(s, n.Load | n.Store) and s.volatile)
        or (isinstance(s, n.Apply) and not is_pure(s))
        for s in walk(body)
    )


def escapes(body: n.Body) -> list[n.Break | n.Continue | n.Return]:
    """The jumps that leave a body."""
    statements = list(walk(body))
    inside = {s.label for s in statements if isinstance(s, n.Block | n.Loop | n.Forall)}
    return [
        s
        for s in statements
        if isinstance(s, n.Return)
        or (isinstance(s, n.Break | n.Continue) and s.label not in inside)
    ]
