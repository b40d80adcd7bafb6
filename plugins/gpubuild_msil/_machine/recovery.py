"""Going on past a kernel's errors, so that one build reports all that are independent.

An instruction that is refused gives poison, and so does any that is given poison, in silence.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from gpubuild import ir
from gpubuild.plugin import Diagnostic

from .._metadata.code import Instruction, stack_effect
from .control.flow import Edge, PathEnded
from .frame import Frame
from .machine import Machine
from .values import POISON, CellRef, Refusal, Value

if TYPE_CHECKING:
    from .program import Program

_MOVES = ("stloc", "starg", "dup", "pop")


class Recovery(Machine):
    """Collects errors. The IR that it leaves is not valid."""

    def __init__(self, program: Program, location: ir.Location) -> None:
        super().__init__(program, location)
        self.errors: dict[Hashable, Diagnostic] = {}
        self._refusals = 0

    def refuse(self, refusal: Refusal) -> None:
        """Keep an error, unless it follows from another, or its statement already has one."""
        self._refusals += 1
        place = self.location
        key = (place.path, place.line, place.column) if self.frames else refusal.message
        if refusal.message != POISON.message:
            self.errors.setdefault(key, Diagnostic("error", refusal.message, place, refusal.remedy))

    def execute(self, frame: Frame, instruction: Instruction) -> None:
        pops, pushes = frame.definition.assembly.stack_effect(instruction)
        start, before = max(len(frame.stack) - pops, 0), self._refusals
        operands = frame.stack[start:]
        if instruction.name in _MOVES or not any(map(self._is_poison, operands)):
            try:
                return super().execute(frame, instruction)
            except Refusal as refusal:
                if self._refusals == before:  # Or else a lambda inside it has given poison.
                    self.refuse(refusal)
        if instruction.name == "throw":
            raise PathEnded
        if instruction.name.startswith(("st", "call", "newobj")):
            for operand in operands:
                if isinstance(operand, CellRef):
                    self.state[operand.cell] = POISON
        frame.stack[start:] = [POISON] * pushes
        return None

    def jump(self, frame: Frame, instruction: Instruction, count: int) -> Sequence[list[Edge]]:
        pops, _ = stack_effect(instruction)
        start = max(len(frame.stack) - pops, 0)
        if POISON not in frame.stack[start:]:
            try:
                return super().jump(frame, instruction, count)
            except Refusal as refusal:
                self.refuse(refusal)
        frame.stack[start:] = [ir.Temp(ir.I32) for _ in range(pops)]
        return super().jump(frame, instruction, count)

    def _is_poison(self, value: Value) -> bool:
        return (self.state.get(value.cell) if isinstance(value, CellRef) else value) is POISON
