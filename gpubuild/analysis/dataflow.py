"""Which temps and variables a body uses, defines and needs from outside."""

from __future__ import annotations

from collections import defaultdict
from typing import TypeAlias

from gpubuild import ir

Jump: TypeAlias = ir.Break | ir.Continue | ir.Return
Labelled: TypeAlias = ir.Block | ir.Loop | ir.Forall
Holder: TypeAlias = ir.Value | ir.Variable


def holds(body: ir.Body, kinds: type | tuple[type, ...]) -> bool:
    """Whether a body has a statement of these kinds, at any depth."""
    return any(isinstance(statement, kinds) for statement in ir.walk(body))


def is_slow(statement: ir.Statement) -> bool:
    """Whether it is a loop or a maths function, and so costs far more than one instruction."""
    if isinstance(statement, ir.Apply):
        return ir.OPERATIONS[statement.operation].capability is ir.Capability.MATHS
    return isinstance(statement, ir.Loop)


def free_temps(body: ir.Body) -> list[ir.Temp]:
    """The temps that a body uses and does not define."""
    defined = ir.definitions(body)
    used = (value for statement in ir.walk(body) for value in ir.operands(statement))
    return list({v: None for v in used if isinstance(v, ir.Temp) and v not in defined})


def writes(body: ir.Body) -> dict[ir.Variable, ir.Write]:
    """A write of each variable that a body writes."""
    return {s.variable: s for s in ir.walk(body) if isinstance(s, ir.Write)}


def upward_exposed(body: ir.Body) -> dict[ir.Variable, ir.Read]:
    """The variables that may be read before the body has written them, each with such a read."""
    # A fact is a variable that has been written, or (condition, outcome, variable) if it has
    # been written provided that the condition had that outcome.
    found: dict[ir.Variable, ir.Read] = {}
    at_breaks: dict[ir.Label, list[set[object]]] = defaultdict(list)

    def visit(body: ir.Body, known: set[object]) -> list[set[object]]:
        for statement in body:
            ends = [known]
            match statement:
                case ir.Read(_, variable) if variable not in known:
                    found.setdefault(variable, statement)
                case ir.Write(variable):
                    known.add(variable)
                case ir.If():
                    ends = branch(statement, known)
                case ir.Block(label, inner):
                    ends = visit(inner, set(known)) + at_breaks[label]
                case ir.Loop(label, inner) | ir.Forall(label, _, _, inner):
                    visit(inner, set(known))
                    ends = at_breaks[label] if isinstance(statement, ir.Loop) else ends
                case ir.Break() | ir.Continue() | ir.Return():
                    if isinstance(statement, ir.Break):
                        at_breaks[statement.label].append(known)
                    ends = []
            if not ends:
                return []
            known = ends[0] if len(ends) == 1 else set.intersection(*ends)
        return [known]

    def branch(statement: ir.If, known: set[object]) -> list[set[object]]:
        ends: list[set[object]] = []
        provisos: set[object] = set()
        for outcome, arm in ((True, statement.then), (False, statement.otherwise)):
            given = (statement.condition, outcome)
            implied = {fact[2] for fact in known if isinstance(fact, tuple) and fact[:2] == given}
            for end in visit(arm, known | implied):
                ends.append(end)
                provisos |= {(*given, v) for v in end - known if isinstance(v, ir.Variable)}
        return [end | provisos for end in ends]

    visit(body, set())
    return found
