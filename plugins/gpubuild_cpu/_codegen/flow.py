"""What a kernel's control flow means for a gang: where lanes wait, and what outlasts a barrier."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeAlias

from gpubuild import ir
from gpubuild.analysis.control_flow import has_effect
from gpubuild.transforms.reports import is_failure_exit

Place: TypeAlias = tuple[ir.Label, bool] | None
"""Where a jump goes: past a label's end, or with True to its next iteration. None is `Return`."""


@dataclass
class Region:
    """What happens inside an `If`, a `Block` or a `Loop`."""

    has_barrier: bool = False
    exits: set[Place] = field(default_factory=set)
    """The places outside it that it jumps to."""
    partial_exits: set[Place] = field(default_factory=set)
    """Those that some lanes may jump to while others still have code to run inside it."""


class Flow:
    """An analysis of a kernel in the form that `to_phis` gives."""

    def __init__(self, kernel: ir.Kernel, uniformity: ir.Uniformity) -> None:
        self._uniformity = uniformity
        self._regions: dict[int, Region] = {}
        self.waiting_places: set[Place] = set()
        """The places where some lanes may have to wait for others."""
        self.lasting: set[ir.Value] = set()
        """The temps that are used beyond a barrier."""
        self._phases: dict[ir.Value, int] = {}
        self._phase = 0
        if self._summarise(kernel.body, Region()).has_barrier:
            self._find_lasting(kernel.body)

    def region(self, statement: ir.Statement) -> Region:
        """What happens inside a statement that has bodies."""
        return self._regions[id(statement)]

    def _summarise(self, body: ir.Body, region: Region) -> Region:
        for statement in body:
            match statement:
                case ir.Break(label) if is_failure_exit(label):
                    pass  # The whole gang ends, so no lane is left to mask or to wait for.
                case ir.Break() | ir.Continue():
                    region.exits.add((statement.label, isinstance(statement, ir.Continue)))
                case ir.Return():
                    region.exits.add(None)
                case ir.If() | ir.Block() | ir.Loop():
                    inner = self._regions[id(statement)] = self._summarise_nest(statement)
                    region.has_barrier |= inner.has_barrier
                    region.exits |= inner.exits
                    region.partial_exits |= inner.partial_exits
                case _:
                    region.has_barrier |= has_effect(statement, ir.Effect.BARRIER)
        return region

    def _summarise_nest(self, statement: ir.If | ir.Block | ir.Loop) -> Region:
        region = Region()
        for body in ir.bodies(statement):
            self._summarise(body, region)
        if isinstance(statement, ir.If):
            if not self._uniformity.of(statement.condition).is_uniform:
                region.partial_exits |= region.exits
            return region
        for place in ((statement.label, True), (statement.label, False)):
            region.exits.discard(place)
            if place in region.partial_exits:
                self.waiting_places.add(place)
                region.partial_exits = set(region.exits)
        return region

    def _find_lasting(self, body: ir.Body) -> None:
        for statement in body:
            for operand in ir.operands(statement):
                if self._phases.get(operand, self._phase) != self._phase:
                    self.lasting.add(operand)
            if has_effect(statement, ir.Effect.BARRIER) or (
                isinstance(statement, ir.Loop) and self.region(statement).has_barrier
            ):
                self._phase += 1
            # Positions are worked out afresh whenever a gang resumes.
            if (result := ir.result(statement)) and (
                not isinstance(statement, ir.Apply) or statement.operands
            ):
                self._phases[result] = self._phase
            for inner in ir.bodies(statement):
                self._find_lasting(inner)
