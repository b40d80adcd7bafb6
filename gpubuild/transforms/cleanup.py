"""The clean-up that every kernel gets before it is analysed and compiled.

It lets frontends keep every local in a variable. What remain afterwards are the variables that
merge values from several paths.
"""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Hashable
from dataclasses import replace

from gpubuild import ir
from gpubuild.ir._builder import shortcut
from gpubuild.ir._cfg.jumps import tidy_jumps

from .dead_code import eliminate_dead_code


def simplify(kernel: ir.Kernel) -> ir.Kernel:
    """Forward variables, fold constants, share equal operations and remove dead code.

    It never moves or merges a memory access, and never changes a result.
    """
    body = tidy_jumps(kernel.body)
    while True:
        forwarder = _Forwarder()
        body = tidy_jumps(eliminate_dead_code(forwarder.body(body, ChainMap())))
        if not forwarder.pruned:
            break
    if body and isinstance(body[-1], ir.Return) and not body[-1].values:
        body = body[:-1]
    return replace(kernel, body=eliminate_dead_code(body))


class _Forwarder:
    """One walk in program order, with what is known of variables and operations at each point."""

    def __init__(self) -> None:
        self.pruned = False
        self._same: dict[ir.Value, ir.Value] = {}
        self._negated: dict[ir.Value, ir.Value] = {}
        self._written: dict[int, frozenset[ir.Variable]] = {}

    def body(self, body: ir.Body, outer: ChainMap[Hashable, ir.Value | None]) -> ir.Body:
        known = outer.new_child()
        kept: list[ir.Statement] = []
        pending = list(reversed(body))
        while pending:
            original = pending.pop()
            statement = ir.map_operands(original, lambda value: self._same.get(value, value))
            match statement:
                case ir.Read(temp, variable):
                    if (value := known.get(variable)) is not None:
                        self._same[temp] = value
                        continue
                    known[variable] = temp
                case ir.Write(variable, value):
                    known[variable] = value
                case ir.Apply(ir.Temp() as temp, name, values):
                    if ir.is_pure(statement):
                        key = (name, values, temp.type)
                        if value := shortcut(name, values, temp.type) or known.get(key):
                            self._same[temp] = value
                            continue
                        known[key] = temp
                        if name == "not":
                            self._negated[temp] = values[0]
                case ir.Check(ir.Const(value=True)):
                    continue
                case ir.If(ir.Const(value=taken), then, otherwise):
                    self.pruned = True
                    pending += reversed(then if taken else otherwise)
                    continue
                case ir.If():
                    statement, rest = self._branch(statement)
                    pending += reversed(rest)
                    self._compound(statement, known, kept)
                    continue
                case ir.Block() | ir.Loop() | ir.Forall():
                    self._compound(statement, known, kept)
                    continue
            kept.append(statement)
            if isinstance(statement, ir.Break | ir.Continue | ir.Return):
                break
        return tuple(kept)

    def _branch(self, branch: ir.If) -> tuple[ir.If, ir.Body]:
        """Test no negation, and lift an arm out if the other never ends, to keep what it knows."""
        condition, then, otherwise = branch.condition, branch.then, branch.otherwise
        while condition in self._negated:
            condition, then, otherwise = self._negated[condition], otherwise, then
        if not ir.falls_through(then):
            return ir.If(condition, then, (), branch.location), otherwise
        if not ir.falls_through(otherwise):
            return ir.If(condition, (), otherwise, branch.location), then
        return ir.If(condition, then, otherwise, branch.location), ()

    def _compound(
        self,
        statement: ir.Statement,
        known: ChainMap[Hashable, ir.Value | None],
        kept: list[ir.Statement],
    ) -> None:
        is_loop = isinstance(statement, ir.Loop | ir.Forall)
        forgotten: dict[Hashable, ir.Value | None] = {
            variable: None
            for inner in ir.bodies(statement)
            if not isinstance(statement, ir.If) or ir.falls_through(inner)
            for variable in self._writes(inner)
        }
        if is_loop:
            known.update(forgotten)
        kept.append(ir.map_bodies(statement, lambda inner: self.body(inner, known)))
        known.update(forgotten)

    def _writes(self, body: ir.Body) -> frozenset[ir.Variable]:
        # By identity: the input tree outlives this walk, and hashing a body would walk all of it.
        if id(body) not in self._written:
            own = frozenset(s.variable for s in body if isinstance(s, ir.Write))
            nested = (self._writes(inner) for s in body for inner in ir.bodies(s))
            self._written[id(body)] = own.union(*nested)
        return self._written[id(body)]
