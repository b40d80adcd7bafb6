"""Where jumps go, and which statements make threads wait for each other."""

from __future__ import annotations

from typing import NamedTuple

from gpubuild import ir

from .dataflow import Jump


class Destination(NamedTuple):
    """Where a jump goes: past the statement with a label, or to its next iteration."""

    label: ir.Label | None
    """None stands for the end of the kernel."""
    repeats: bool = False

    @classmethod
    def of(cls, jump: Jump) -> Destination:
        if isinstance(jump, ir.Return):
            return EXIT
        return cls(jump.label, isinstance(jump, ir.Continue))

    def jump(self, location: ir.Location) -> Jump:
        """A statement that goes there."""
        if self.label is None:
            return ir.Return((), location)
        return (ir.Continue if self.repeats else ir.Break)(self.label, location)


EXIT = Destination(None)


def exits(*statements: ir.Statement) -> set[Destination]:
    """The places outside some statements that they jump to."""
    return set(map(Destination.of, ir.escapes(statements)))


def exit_labels(*statements: ir.Statement) -> set[ir.Label | None]:
    """The labels outside some statements that they jump to, and None if they return."""
    return {destination.label for destination in exits(*statements)}


def exit_test(statement: ir.Statement) -> tuple[ir.Value, bool] | None:
    """For an `If` that either jumps away or does nothing: its condition, and when that stays."""
    if isinstance(statement, ir.If):
        if not statement.otherwise and not ir.falls_through(statement.then):
            return statement.condition, False
        if not statement.then and not ir.falls_through(statement.otherwise):
            return statement.condition, True
    return None


def has_effect(statement: ir.Statement, effect: ir.Effect) -> bool:
    """Whether a statement is an operation with this effect."""
    return isinstance(statement, ir.Apply) and ir.OPERATIONS[statement.operation].effect is effect


def collective_effects(*statements: ir.Statement) -> set[ir.Effect]:
    """Which of barriers and warp operations some statements hold, at any depth."""
    found = {
        ir.OPERATIONS[s.operation].effect for s in ir.walk(statements) if isinstance(s, ir.Apply)
    }
    return found & {ir.Effect.BARRIER, ir.Effect.WARP}
