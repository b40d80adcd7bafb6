"""Removes the jumps and labelled blocks that plain `If` statements make needless."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from typing import TypeAlias

from .. import _nodes as n
from .._traversal import falls_through

_Target: TypeAlias = tuple[type, n.Label]

_DEEPEST_ELSE = 32
"""Below this depth jumps stay, or a long run of guards or of `elif`s would nest as deep."""
_PLAIN = frozenset({n.Apply, n.Read, n.Write, n.Load, n.Store, n.Atomic, n.Check, n.Print})


def tidy_jumps(body: n.Body) -> n.Body:
    """An equal body, whose threads reconverge in the same places, with fewer jumps."""
    return _Tidier().body(body, frozenset())


def _reaches(body: n.Body, targets: frozenset[_Target]) -> bool:
    """Whether a body has one of these jumps where `_Tidier` could drop it."""
    for statement in body:
        if isinstance(statement, n.Break | n.Continue):
            return (type(statement), statement.label) in targets
        if isinstance(statement, n.If) and any(
            _reaches(arm, targets)
            for arm in (statement.then, statement.otherwise)
            if statement is body[-1] or not falls_through(arm)
        ):
            return True
    last = body[-1] if body else None
    return isinstance(last, n.Block) and _reaches(last.body, targets)


class _Tidier:
    def __init__(self) -> None:
        self._breaks: Counter[n.Label] = Counter()
        self._shorter: dict[_Target, n.Label] = {}
        self._depth = 0

    def body(self, body: n.Body, ends: frozenset[_Target]) -> n.Body:
        """`ends` are the jumps that do the same as reaching the end of this body."""
        tidy: list[n.Statement] = []
        for position, statement in enumerate(body):
            if type(statement) in _PLAIN:
                tidy.append(statement)
                continue
            following = body[position + 1] if position + 1 < len(body) else None
            after = ends if following is None else frozenset()
            if isinstance(following, n.Break | n.Continue):
                target = (type(following), following.label)
                after = ends if target in ends else after
            match statement:
                case n.Break() | n.Continue():
                    target = (type(statement), statement.label)
                    if target in ends:
                        break
                    if target in self._shorter:
                        statement = n.Break(self._shorter[target], statement.location)
                    if isinstance(statement, n.Break):
                        self._breaks[statement.label] += 1
                    tidy.append(statement)
                    break
                case n.Return():
                    tidy.append(statement)
                    break
                case n.If():
                    may_nest = following and ends and self._depth < _DEEPEST_ELSE
                    if may_nest and (joined := _absorb(statement, body, position + 1, ends)):
                        tidy += self.body((joined,), ends)
                        break
                    self._depth += 1
                    then = self.body(statement.then, after)
                    otherwise = self.body(statement.otherwise, after)
                    self._depth -= 1
                    if then or otherwise:
                        tidy.append(n.If(statement.condition, then, otherwise, statement.location))
                case n.Block():
                    inner = self.body(statement.body, after | {(n.Break, statement.label)})
                    if self._breaks[statement.label]:
                        tidy.append(replace(statement, body=inner))
                    else:
                        tidy += inner
                case n.Loop() | n.Forall():
                    tidy.append(self._loop(statement, after))
            if not falls_through(tuple(tidy[-1:])):
                break
        return tuple(tidy)

    def _loop(self, loop: n.Loop | n.Forall, after: frozenset[_Target]) -> n.Statement:
        outer = self._shorter
        self._shorter = outer | dict.fromkeys(after, loop.label)
        body = self.body(loop.body, frozenset({(n.Continue, loop.label)}))
        self._shorter = outer
        return replace(loop, body=body)


def _absorb(branch: n.If, body: n.Body, rest: int, ends: frozenset[_Target]) -> n.If | None:
    """`if c: a; jump` and then `body[rest:]`, as an `if` with an `else`, if that saves the jump."""
    if not falls_through(branch.then) and _reaches(branch.then, ends):
        return replace(branch, otherwise=branch.otherwise + body[rest:])
    if not falls_through(branch.otherwise) and _reaches(branch.otherwise, ends):
        return replace(branch, then=branch.then + body[rest:])
    return None
