"""Runs a body at build time on many sample inputs at once, knowing only some of its values."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from typing import Any, TypeAlias

import numpy as np

from gpubuild import ir
from gpubuild.analysis import dataflow

Samples: TypeAlias = np.ndarray[Any, Any]

COMPARISONS: dict[str, Any] = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
_ROUNDS = 3


class Sampler(ABC):
    """None stands for a value that is not known. Both ways of a branch on one are followed.

    Loops are followed for their first few rounds.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.values: dict[dataflow.Holder, Samples | None] = {}
        self._jumped: dict[tuple[type, ir.Label], Samples] = defaultdict(self._nobody)
        self._guessed: set[object] = set()
        """The branches that were guessed, and the places that guesses have jumped to."""

    def _nobody(self) -> Samples:
        return np.zeros(self.count, bool)

    @property
    def is_certain(self) -> bool:
        """Whether the present statement was reached without a guess."""
        return not self._guessed

    @abstractmethod
    def value(self, value: ir.Value) -> Samples | None:
        """The samples of an operand."""

    @abstractmethod
    def step(self, statement: ir.Statement, active: Samples) -> Samples | None:
        """The result of a statement that is not about control or variables."""

    def run(self, body: ir.Body, active: Samples) -> Samples:
        """Run a body for the active samples, and tell which reach its end."""
        for statement in body:
            if not active.any():
                break
            match statement:
                case ir.Read(temp, variable):
                    self.values[temp] = self.values.get(variable)
                case ir.Write(variable, value):
                    new = self.value(value)
                    old = self.values.get(variable, new)
                    if new is not None and not active.all():
                        new = None if old is None else np.where(active, new, old)
                    self.values[variable] = new
                case ir.If():
                    active = self._branch(statement, active)
                case ir.Block(label, inner):
                    active = self.run(inner, active) | self._land(ir.Break, label, inner)
                case ir.Loop(label, inner):
                    for _ in range(_ROUNDS):
                        active = self.run(inner, active) | self._land(ir.Continue, label, inner)
                    if active.any():
                        self._guessed.add((ir.Break, label))
                    active = active | self._land(ir.Break, label, inner)
                case ir.Break(label) | ir.Continue(label):
                    place = type(statement), label
                    self._jumped[place] = self._jumped[place] | active
                    return self._nobody()
                case _:
                    found = self.step(statement, active)
                    if (made := ir.result(statement)) is not None:
                        self.values[made] = found
        return active

    def _forget(self, body: ir.Body) -> None:
        self.values.update(dict.fromkeys(dataflow.writes(body)))

    def _land(self, kind: type, label: ir.Label, body: ir.Body) -> Samples:
        if (kind, label) in self._guessed:
            self._guessed.remove((kind, label))
            self._forget(body)
        return self._jumped.pop((kind, label), self._nobody())

    def _branch(self, branch: ir.If, active: Samples) -> Samples:
        condition = self.value(branch.condition)
        if condition is not None:
            taken = condition != 0
            return self.run(branch.then, active & taken) | self.run(
                branch.otherwise, active & ~taken
            )
        self._guessed.add(id(branch))
        ends = self._nobody()
        for arm in ir.bodies(branch):
            ends |= self.run(arm, active)
            self._forget(arm)
        self._guessed.remove(id(branch))
        jumps = ir.escapes((branch,))
        self._guessed.update((type(j), j.label) for j in jumps if not isinstance(j, ir.Return))
        return ends
