"""Chooses the temps that are written where they are used, and not on a line of their own."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from typing import NamedTuple

from gpubuild import ir

_MAX_OPERATIONS = 8
_MEMORY = "memory"


class _Use(NamedTuple):
    last: int
    """The last position at which it may be evaluated: within a loop, that loop's end."""
    is_beside: bool
    """Whether it is in the same body as the definition."""


def inlined_temps(body: ir.Body) -> set[ir.Temp]:
    """The temps whose expression has the same value, and no greater cost, at each of its uses."""
    survey = _Survey()
    survey.visit(body, ())
    inputs: dict[ir.Value, frozenset[object]] = {}
    sizes: dict[ir.Value, int] = {}
    for temp, (statement, position, _, _) in survey.definitions.items():
        operands, uses = ir.operands(statement), survey.uses(temp)
        own = frozenset[object]().union(*(inputs.get(value, ()) for value in operands))
        size = 1 + sum(sizes.get(value, 0) for value in operands)
        if isinstance(statement, ir.Read):
            own, size = frozenset({statement.variable}), 0
        elif isinstance(statement, ir.Load) and not statement.volatile:
            own |= {_MEMORY}
        elif not isinstance(statement, ir.Apply) or statement.operation in ("shuffle", "ballot"):
            continue
        is_free = isinstance(statement, ir.Read) or not operands
        is_single = len(uses) == 1 and uses[0].is_beside and size <= _MAX_OPERATIONS
        last = max((use.last for use in uses), default=position)
        # A named value gets its own line, unless it only goes into a variable of that name.
        is_anonymous = not temp.name or temp in survey.assigned
        if (is_free or (is_single and is_anonymous)) and not any(
            survey.changes_between(source, position, last) for source in own
        ):
            inputs[temp], sizes[temp] = own, size
    return {temp for temp in inputs if isinstance(temp, ir.Temp)}


class _Survey:
    """Numbers the statements in order, and notes where things are defined, used and changed."""

    def __init__(self) -> None:
        self.definitions: dict[ir.Temp, tuple[ir.Statement, int, object, int]] = {}
        self.assigned: set[ir.Temp] = set()
        self._uses: dict[ir.Value, list[tuple[int, object, tuple[ir.Label, ...]]]]
        self._uses = defaultdict(list)
        self._changes: dict[object, list[int]] = defaultdict(list)
        self._ends: dict[ir.Label, int] = {}
        self._position = 0

    def visit(self, body: ir.Body, loops: tuple[ir.Label, ...]) -> None:
        scope = object()
        for statement in body:
            self._position += 1
            for value in ir.operands(statement):
                self._uses[value].append((self._position, scope, loops))
            if (temp := ir.result(statement)) is not None:
                self.definitions[temp] = statement, self._position, scope, len(loops)
            match statement:
                case ir.Write(variable, value):
                    if isinstance(value, ir.Temp) and value.name == variable.name:
                        self.assigned.add(value)
                    self._changes[variable].append(self._position)
                case ir.Store() | ir.Atomic() | ir.Apply(None) | ir.Load(volatile=True):
                    self._changes[_MEMORY].append(self._position)
                case ir.Loop(label, inner):
                    self.visit(inner, (*loops, label))
                    self._ends[label] = self._position + 1
                case _:
                    for inner in ir.bodies(statement):
                        self.visit(inner, loops)

    def uses(self, temp: ir.Temp) -> list[_Use]:
        _, _, home, depth = self.definitions[temp]
        return [
            _Use(self._ends[loops[depth]] if len(loops) > depth else position, scope is home)
            for position, scope, loops in self._uses[temp]
        ]

    def changes_between(self, source: object, first: int, last: int) -> bool:
        changes = self._changes[source]
        following = bisect_right(changes, first)
        return following < len(changes) and changes[following] < last
