"""Program slicing: what some values depend on (backward), and what depends on them (forward)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from gpubuild import ir

from .dataflow import Holder, Labelled


def uses(statement: ir.Statement) -> tuple[Holder, ...]:
    """The values that a statement itself takes, or the variable that it reads."""
    return (statement.variable,) if isinstance(statement, ir.Read) else ir.operands(statement)


def defines(statement: ir.Statement) -> Holder | None:
    """The temp that a statement defines, or the variable that it writes."""
    return statement.variable if isinstance(statement, ir.Write) else ir.result(statement)


def _reachable(edges: dict[Holder, list[Holder]], roots: Iterable[Holder]) -> set[Holder]:
    found, pending = set[Holder](), list(roots)
    while pending:
        if (holder := pending.pop()) not in found:
            found.add(holder)
            pending += edges.get(holder, ())
    return found


def backward_slice(body: ir.Body, roots: Iterable[Holder]) -> set[Holder]:
    """The roots, and the temps and variables whose values flow into them."""
    sources: dict[Holder, list[Holder]] = defaultdict(list)
    for statement in ir.walk(body):
        if (made := defines(statement)) is not None:
            sources[made] += uses(statement)
    return _reachable(sources, roots)


def data_dependents(
    body: ir.Body,
    is_source: Callable[[ir.Statement], bool],
    stops: Callable[[ir.Statement], bool] = lambda _: False,
) -> set[Holder]:
    """The forward slice of some statements' results through data alone, not passing `stops`."""
    users: dict[Holder, list[Holder]] = defaultdict(list)
    seeds: list[Holder] = []
    for statement in ir.walk(body):
        if (temp := ir.result(statement)) is not None and is_source(statement):
            seeds.append(temp)
        if (made := defines(statement)) is not None and not stops(statement):
            for used in uses(statement):
                users[used].append(made)
    return _reachable(users, seeds)


def without_checks(body: ir.Body) -> set[Holder]:
    """The backward slice of a body's effects, other than its checks."""
    effects = (s for s in ir.walk(body) if not (ir.is_pure(s) or isinstance(s, ir.Load | ir.Check)))
    return backward_slice(
        body, (value for statement in effects for value in ir.operands(statement))
    )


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
            depends = not self.values.isdisjoint(ir.operands(statement))
            match statement:
                case ir.Read(temp, variable) if variable in self.values:
                    self.values.add(temp)
                case ir.Write(variable) if depends or outside:
                    self.values.add(variable)
                case ir.Apply(ir.Temp() as temp) | ir.Load(temp) | ir.Atomic(temp) if depends:
                    self.values.add(temp)
                case ir.If():
                    for arm in ir.bodies(statement):
                        self._visit(arm, labels, len(labels) + 1 if depends else outside)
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
