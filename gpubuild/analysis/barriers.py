"""The rule for barriers: threads that skip one must reach no other."""

from __future__ import annotations

from gpubuild.ir import _nodes as n
from gpubuild.ir._operations import OPERATIONS, Effect
from gpubuild.ir._traversal import walk
from gpubuild.ir._uniformity import Analysis, Place


def divergent_barriers(kernel: n.Kernel) -> list[tuple[n.Location, n.Location]]:
    """Each barrier that breaks the rule, as the place of the condition and that of the barrier.

    The same barrier in a later iteration of a loop counts as another.
    """
    if not any(map(_is_barrier, walk(kernel.body))):
        return []
    outlook = _Outlook()
    outlook.visit(kernel.body, False)
    found: dict[tuple[n.Location, n.Location], None] = {}
    for barrier, absences in Analysis(kernel, {}).absences.values():
        conditions = []
        for condition, (owner, part) in absences:
            if isinstance(owner, n.If):
                reaches_another = outlook.arms[id(owner), id(part)]
            else:
                reaches_another = outlook.places[owner, bool(part)]
            if reaches_another:
                conditions.append(condition)
        if conditions:
            first = min(conditions, key=lambda place: (place.path, place.line, place.column))
            found[first, barrier.location] = None
    return list(found)


def _is_barrier(statement: n.Statement) -> bool:
    return (
        isinstance(statement, n.Apply) and OPERATIONS[statement.operation].effect is Effect.BARRIER
    )


class _Outlook:
    """Whether a thread may still reach a barrier, from each arm of an `If` and each jump's goal."""

    def __init__(self) -> None:
        self.arms: dict[tuple[int, int], bool] = {}
        self.places: dict[Place, bool] = {}

    def visit(self, body: n.Body, ahead: bool) -> bool:
        """The outlook at a body's start, given that at its end."""
        for statement in reversed(body):
            match statement:
                case n.If():
                    arms = statement.then, statement.otherwise
                    outlooks = {(id(statement), id(arm)): self.visit(arm, ahead) for arm in arms}
                    self.arms |= outlooks
                    ahead = any(outlooks.values())
                case n.Block():
                    self.places[statement.label, False] = ahead
                    ahead = self.visit(statement.body, ahead)
                case n.Loop() | n.Forall():
                    self.places[statement.label, False] = ahead
                    head = statement.label, True
                    assumed = self.places.setdefault(
                        head, ahead and isinstance(statement, n.Forall)
                    )
                    ahead = self.visit(statement.body, assumed) or assumed
                    if ahead and not assumed:
                        self.places[head] = True
                        self.visit(statement.body, True)
                case n.Break() | n.Continue():
                    ahead = self.places[statement.label, isinstance(statement, n.Continue)]
                case n.Return():
                    ahead = False
                case _:
                    ahead = ahead or _is_barrier(statement)
        return ahead
