"""How control and values flow through a body."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

from gpubuild import ir

Jump: TypeAlias = ir.Break | ir.Continue | ir.Return
Labelled: TypeAlias = ir.Block | ir.Loop | ir.Forall
Holder: TypeAlias = ir.Value | ir.Variable


def holds(body: ir.Body, kinds: type | tuple[type, ...]) -> bool:
    """Whether a body has a statement of these kinds, at any depth."""
    return any(isinstance(statement, kinds) for statement in ir.walk(body))


def is_slow(statement: ir.Statement) -> bool:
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


def with_bodies(statement: ir.Statement, bodies: Iterable[Iterable[ir.Statement]]) -> ir.Statement:
    """A statement with other bodies, in the order of `ir.bodies`."""
    others = iter(bodies)
    return ir.map_bodies(statement, lambda _: tuple(next(others)))


def substitute(body: ir.Body, values: Mapping[ir.Value, ir.Value]) -> ir.Body:
    return ir.rewrite(body, lambda s: (ir.map_operands(s, lambda v: values.get(v, v)),))


def with_reads_first(body: ir.Body) -> tuple[ir.Body, ir.Body]:
    """One read of each variable that a body does not write, and the body that uses those."""
    written = writes(body)
    fixed: dict[ir.Variable, ir.Read] = {}
    same: dict[ir.Value, ir.Value] = {}
    for read in ir.walk(body):
        if isinstance(read, ir.Read) and read.variable not in written:
            same[read.result] = fixed.setdefault(read.variable, read).result
    body = ir.rewrite(body, lambda s: () if ir.result(s) in same else (s,))
    return tuple(fixed.values()), substitute(body, same)


def clone(body: ir.Body, values: dict[ir.Value, ir.Value]) -> ir.Body:
    """A copy with temps and labels of its own. The new temps are added to `values`."""
    labels = {s.label: ir.Label(s.label.name) for s in ir.walk(body) if isinstance(s, Labelled)}
    fresh = {temp: replace(temp) for temp in ir.definitions(body) if isinstance(temp, ir.Temp)}
    values.update(fresh.items())

    def rename(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, Labelled | ir.Break | ir.Continue):
            statement = replace(statement, label=labels.get(statement.label, statement.label))
        elif isinstance(statement, ir.Apply | ir.Read | ir.Load | ir.Atomic) and statement.result:
            statement = replace(statement, result=fresh[statement.result])
        if isinstance(statement, ir.Forall):
            statement = replace(statement, indices=tuple(fresh[i] for i in statement.indices))
        yield statement

    return substitute(ir.rewrite(body, rename), values)


def needed(body: ir.Body, roots: Iterable[Holder]) -> set[Holder]:
    """The roots, and the temps and variables whose values flow into them."""
    sources: dict[Holder | None, list[Holder]] = defaultdict(list)
    for statement in ir.walk(body):
        made = statement.variable if isinstance(statement, ir.Write) else ir.result(statement)
        sources[made] += ir.operands(statement)
        if isinstance(statement, ir.Read):
            sources[made].append(statement.variable)
    found, pending = set[Holder](), list(roots)
    while pending:
        if (holder := pending.pop()) not in found:
            found.add(holder)
            pending += sources[holder]
    return found


def without_unused(body: ir.Body) -> ir.Body:
    """A body less the loads and operations whose results nothing needs."""

    def is_idle(statement: ir.Statement) -> bool:
        is_load = isinstance(statement, ir.Load) and not statement.volatile
        return is_load or ir.is_pure(statement)

    used = needed(body, (v for s in ir.walk(body) if not is_idle(s) for v in ir.operands(s)))
    return ir.rewrite(body, lambda s: () if is_idle(s) and ir.result(s) not in used else (s,))


def essential(body: ir.Body) -> set[Holder]:
    """What a body needs if its checks are left out."""
    effects = (s for s in ir.walk(body) if not (ir.is_pure(s) or isinstance(s, ir.Load | ir.Check)))
    return needed(body, (value for statement in effects for value in ir.operands(statement)))


def exposed(body: ir.Body) -> dict[ir.Variable, ir.Read]:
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


class ForwardSlice:
    """Everything in a body that depends on some values, through data or through control."""

    def __init__(self, body: ir.Body, seeds: Iterable[Holder]) -> None:
        self.values: set[Holder] = set(seeds)
        self.labels: set[ir.Label] = set()
        """The blocks and loops whose way out depends on them."""
        self._controlled: set[int] = set()
        size = -1
        while size != (size := len(self.values) + len(self.labels)):
            self._visit(body, (), 0)

    def _visit(self, body: ir.Body, labels: tuple[ir.Label, ...], outside: int) -> None:
        """`outside` counts the labels around the innermost dependent branch, plus one; or is 0."""
        for statement in body:
            if outside:
                self._controlled.add(id(statement))
            uses = not self.values.isdisjoint(ir.operands(statement))
            match statement:
                case ir.Read(temp, variable) if variable in self.values:
                    self.values.add(temp)
                case ir.Write(variable) if uses or outside:
                    self.values.add(variable)
                case ir.Apply(ir.Temp() as temp) | ir.Load(temp) | ir.Atomic(temp) if uses:
                    self.values.add(temp)
                case ir.If():
                    for arm in ir.bodies(statement):
                        self._visit(arm, labels, len(labels) + 1 if uses else outside)
                case ir.Block(label, inner) | ir.Loop(label, inner) | ir.Forall(label, body=inner):
                    depth = len(labels) + 1 if label in self.labels else outside
                    self._visit(inner, (*labels, label), depth)
                case ir.Break(label) | ir.Continue(label) if outside:
                    if label in labels[: outside - 1]:
                        self.labels.add(label)

    def controls(self, statement: ir.Statement) -> bool:
        """Whether the values decide if a statement runs."""
        return id(statement) in self._controlled

    def reaches(self, statement: ir.Statement) -> bool:
        """Whether a statement itself, not counting its bodies, works with the values."""
        if isinstance(statement, ir.Read | ir.Write):
            return statement.variable in self.values
        if isinstance(statement, Labelled):
            return statement.label in self.labels
        return not self.values.isdisjoint(ir.operands(statement))


@dataclass(frozen=True)
class CountedLoop:
    """A loop that starts by leaving unless a variable is below a fixed bound."""

    loop: ir.Loop
    variable: ir.Variable
    counter: ir.Temp
    """The variable's value at the start of a round."""
    bound: ir.Value
    header: ir.Body
    """The read of the counter, and the operations before the test."""
    rest: ir.Body
    """What follows the test."""

    @property
    def step(self) -> ir.Write | None:
        """The write that adds one to the variable, if every round ends with that and no other."""
        uses = [
            s
            for s in ir.walk(self.rest)
            if isinstance(s, ir.Read | ir.Write) and s.variable is self.variable
        ]
        match () if ir.escapes(self.rest) else uses:
            case [ir.Write() as write] if any(s is write for s in self.rest):
                match ir.definitions(self.header + self.rest).get(write.value):
                    case ir.Apply(_, "add" | "add_nowrap", (self.counter, ir.Const(value=1))):
                        return write
        return None


def counting(loop: ir.Statement) -> CountedLoop | None:
    match loop:
        case ir.Loop(label, (ir.Read(counter, variable), *others)):
            header = (loop.body[0], *itertools.takewhile(ir.is_pure, others))
        case _:
            return None
    match loop.body[len(header) - 1 :]:
        case (
            ir.Apply(test, "lt" | "ge" as relation, (tested, bound)),
            ir.If(condition, then, otherwise),
            *rest,
        ) if tested is counter and condition is test and counter not in needed(header, [bound]):
            match (then, otherwise) if relation == "ge" else (otherwise, then):
                case (ir.Break(target),), () if target is label:
                    return CountedLoop(loop, variable, counter, bound, header, tuple(rest))
    return None
