"""Finds early that inlining will pass the limit, as when thirty methods each call the next twice.

Once a method has been inlined many times, a trial translation is made and thrown away. In it, a
call that is like an earlier one is not interpreted again, but is charged what that one cost.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from gpubuild import ir

from .._metadata.types import Method
from .control.flow import Edge, Loop
from .machine import Machine
from .values import NULL, Alternatives, Cell, CellRef, Compound, Held, Roots, Value, inside

if TYPE_CHECKING:
    from .program import Program

_MAX_STEPS_TAKEN = 30_000


class Inconclusive(Exception):
    """So few calls are alike that the trial would cost as much as the translation."""


class Sizer(Machine):
    """Inlines each kind of call once. The IR that it leaves is not valid."""

    def __init__(self, program: Program, location: ir.Location) -> None:
        super().__init__(program, location)
        self._known: dict[Hashable, tuple[int, list[Value]]] = {}
        """Each call's steps, then its result and what it left in the cells that it was given."""
        self._taken = 0

    def count_steps(self, count: int) -> None:
        super().count_steps(count)
        self._taken += count
        if self._taken > _MAX_STEPS_TAKEN:
            raise Inconclusive

    def inline(self, method: Method, arguments: Sequence[Value]) -> Value:
        cells: list[Cell] = []
        key = method, *(self._likeness(argument, cells) for argument in arguments)
        if key in self._known:
            steps, (result, *left) = self._known[key]
            super().count_steps(steps)
            self.state.update(zip(cells, left, strict=True))
            return result
        before = self.steps
        result = super().inline(method, arguments)
        effects = [result, *(self.state.get(cell, NULL) for cell in cells)]
        if not any(isinstance(part, CellRef) for value in effects for part in inside(value)):
            self._known[key] = self.steps - before, effects
        return result

    def loop(self, loop: Loop) -> None:
        before = self.steps

        def run_afresh(reached: bool) -> Sequence[Edge]:
            self.steps = before  # A real translation may need fewer passes, so only one counts.
            return loop.run(reached)

        super().loop(loop._replace(run=run_afresh))

    def _likeness(self, value: Value, cells: list[Cell]) -> Hashable:
        """All about a value that can decide which code is interpreted. It adds to `cells`."""
        match value:
            case ir.Temp() | ir.Variable():
                return value.type
            case ir.Allocation():
                return value if value.contents else value.type
            case Held():
                return value.variable.type
            case Roots():
                return None
            case CellRef() if value.cell in cells:
                return value.path, cells.index(value.cell)
            case CellRef():
                cells.append(value.cell)
                return value.path, self._likeness(self.state.get(value.cell, NULL), cells)
            case Compound():
                return value.kind, *(self._likeness(part, cells) for part in value.parts)
            case Alternatives():
                return tuple(self._likeness(p, cells) for p in (value.selector, *value.options))
        return value
