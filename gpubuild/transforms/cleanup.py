"""The clean-up that every kernel gets before it is analysed and compiled.

It lets frontends keep every local in a variable. What remain afterwards are the variables that
merge values from several paths.
"""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace

from gpubuild.ir import _nodes as n
from gpubuild.ir._builder import shortcut
from gpubuild.ir._cfg.jumps import tidy_jumps
from gpubuild.ir._operations import OPERATIONS, Effect
from gpubuild.ir._traversal import (
    bodies,
    falls_through,
    map_bodies,
    map_operands,
    operands,
    result,
    rewrite,
    walk,
)


def simplify(kernel: n.Kernel) -> n.Kernel:
    """Forward variables, fold constants, share equal operations and remove dead code.

    It never moves or merges a memory access, and never changes a result.
    """
    body = tidy_jumps(kernel.body)
    while True:
        forwarder = _Forwarder()
        body = tidy_jumps(_sweep(forwarder.body(body, ChainMap())))
        if not forwarder.pruned:
            break
    if body and isinstance(body[-1], n.Return) and not body[-1].values:
        body = body[:-1]
    return replace(kernel, body=_sweep(body))


class _Forwarder:
    """One walk in program order, with what is known of variables and operations at each point."""

    def __init__(self) -> None:
        self.pruned = False
        self._same: dict[n.Value, n.Value] = {}
        self._negated: dict[n.Value, n.Value] = {}
        self._written: dict[int, frozenset[n.Variable]] = {}

    def body(self, body: n.Body, outer: ChainMap[Hashable, n.Value | None]) -> n.Body:
        known = outer.new_child()
        kept: list[n.Statement] = []
        pending = list(reversed(body))
        while pending:
            original = pending.pop()
            statement = map_operands(original, lambda value: self._same.get(value, value))
            match statement:
                case n.Read(temp, variable):
                    if (value := known.get(variable)) is not None:
                        self._same[temp] = value
                        continue
                    known[variable] = temp
                case n.Write(variable, value):
                    known[variable] = value
                case n.Apply(n.Temp() as temp, name, values):
                    if OPERATIONS[name].effect is Effect.PURE:
                        key = (name, values, temp.type)
                        if value := shortcut(name, values, temp.type) or known.get(key):
                            self._same[temp] = value
                            continue
                        known[key] = temp
                        if name == "not":
                            self._negated[temp] = values[0]
                case n.Check(n.Const(value=True)):
                    continue
                case n.If(n.Const(value=taken), then, otherwise):
                    self.pruned = True
                    pending += reversed(then if taken else otherwise)
                    continue
                case n.If():
                    statement, rest = self._branch(statement)
                    pending += reversed(rest)
                    self._compound(statement, known, kept)
                    continue
                case n.Block() | n.Loop() | n.Forall():
                    self._compound(statement, known, kept)
                    continue
            kept.append(statement)
            if isinstance(statement, n.Break | n.Continue | n.Return):
                break
        return tuple(kept)

    def _branch(self, branch: n.If) -> tuple[n.If, n.Body]:
        """Test no negation, and lift an arm out if the other never ends, to keep what it knows."""
        condition, then, otherwise = branch.condition, branch.then, branch.otherwise
        while condition in self._negated:
            condition, then, otherwise = self._negated[condition], otherwise, then
        if not falls_through(then):
            return n.If(condition, then, (), branch.location), otherwise
        if not falls_through(otherwise):
            return n.If(condition, (), otherwise, branch.location), then
        return n.If(condition, then, otherwise, branch.location), ()

    def _compound(
        self,
        statement: n.Statement,
        known: ChainMap[Hashable, n.Value | None],
        kept: list[n.Statement],
    ) -> None:
        is_loop = isinstance(statement, n.Loop | n.Forall)
        forgotten: dict[Hashable, n.Value | None] = {
            variable: None
            for inner in bodies(statement)
            if not isinstance(statement, n.If) or falls_through(inner)
            for variable in self._writes(inner)
        }
        if is_loop:
            known.update(forgotten)
        kept.append(map_bodies(statement, lambda inner: self.body(inner, known)))
        known.update(forgotten)

    def _writes(self, body: n.Body) -> frozenset[n.Variable]:
        # By identity: the input tree outlives this walk, and hashing a body would walk all of it.
        if id(body) not in self._written:
            own = frozenset(s.variable for s in body if isinstance(s, n.Write))
            nested = (self._writes(inner) for s in body for inner in bodies(s))
            self._written[id(body)] = own.union(*nested)
        return self._written[id(body)]


def _is_removable(statement: n.Statement) -> bool:
    if isinstance(statement, n.Apply):
        effect = OPERATIONS[statement.operation].effect
        return statement.result is not None and effect is not Effect.BARRIER
    if isinstance(statement, n.Load):
        return not statement.volatile
    return isinstance(statement, n.Read | n.Write)


def _sweep(body: n.Body) -> n.Body:
    """Remove what no effect depends on."""
    makers: dict[object, list[n.Statement]] = defaultdict(list)
    pending: list[n.Statement] = []
    for statement in walk(body):
        if not _is_removable(statement):
            pending.append(statement)
        else:
            made = statement.variable if isinstance(statement, n.Write) else result(statement)
            makers[made].append(statement)
    while pending:
        statement = pending.pop()
        for used in (statement.variable,) if isinstance(statement, n.Read) else operands(statement):
            pending += makers.pop(used, ())
    dead = {id(statement) for statements in makers.values() for statement in statements}

    def keep(statement: n.Statement) -> Iterator[n.Statement]:
        if id(statement) not in dead:
            yield statement

    return rewrite(body, keep) if dead else body
