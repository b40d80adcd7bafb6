"""Loop invariants: guesses about a variable at the start of each iteration, and their proofs.

A guess is assumed for one walk through the body, and must then hold again wherever the next
iteration starts. One that does not is dropped, and the body is walked again.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from gpubuild import ir

from . import intervals
from ._facts import ALWAYS, Poly, Proviso, Symbol, is_invariant
from ._prover import Demand, Prover, Scope
from ._provisos import Induction, both
from ._values import Integer
from .idioms import Idioms

_Kind: TypeAlias = Literal["linear", "multiple", "rises", "falls", "natural", "counts"]


@dataclass
class Guesses:
    """Those about one variable that have not failed yet. `t` counts the iterations so far.

    | Kind | Says that the variable |
    |---|---|
    | linear | is `start + step * t` |
    | multiple | is `start` plus a multiple of `step` |
    | rises, falls | is at least `start`; is at most `start` |
    | natural | is at least 0 |
    | counts | is at most `start + step * t` |
    """

    steps: dict[_Kind, int]
    is_additive: bool = True
    conditional: set[_Kind] = field(default_factory=set)
    """Those that hold only under a proviso of their own."""


def guess(
    variable: ir.Variable,
    loop: ir.Loop,
    writes: Sequence[ir.Write],
    idioms: Idioms,
    reads: Callable[[ir.Value], object],
    content: Callable[[ir.Value], int],
) -> Guesses:
    """From how a loop writes a variable. `reads` gives the variable that a value is read from."""
    steps: list[tuple[int, ir.Value]] = []
    for write in writes:
        match idioms.parts(write.value, "add", "add_nowrap"), idioms.parts(write.value, "sub"):
            case (own, step), _ if reads(own) is variable:
                steps.append((1, step))
            case (step, own), _ if reads(own) is variable:
                steps.append((1, step))
            case _, (own, step) if reads(own) is variable:
                steps.append((-1, step))
            case _:
                return Guesses({"rises": 0, "falls": 0, "natural": 0}, is_additive=False)
    known = [sign * int(step.value) for sign, step in steps if isinstance(step, ir.Const)]
    found: dict[_Kind, int] = {}
    if len(known) == len(steps) == 1 and any(s is writes[0] for s in loop.body):
        found["linear"] = known[0]
    falls = all(step < 0 for step in known) if known else steps[0][0] < 0
    found["falls" if falls else "rises"] = 0
    if (divisor := math.gcd(*(content(step) for _, step in steps))) > 1:
        found["multiple"] = divisor
    sources = [idioms.parts(step, "convert") for sign, step in steps if sign > 0]
    narrow = [t for each in sources for v in each if not (t := ir.scalar_type(v)).is_float]
    if not falls and len(known) + len(narrow) == len(steps):
        found["counts"] = sum(map(abs, known)) + sum(intervals.limits(t)[1] for t in narrow)
    return Guesses(found)


class Head:
    """A variable at the start of an iteration, if its guesses are right."""

    def __init__(self, guesses: Guesses, start: Integer, scalar: ir.Scalar, count: Symbol) -> None:
        self._guesses, self._start, self._count = guesses, start, count.poly
        steps = guesses.steps
        if start.interval[0] < 0:
            steps.pop("natural", None)
        self._assumed: dict[_Kind, int] = (
            {"linear": steps["linear"]} if "linear" in steps else dict(steps)
        )
        self._inductions = {kind: Induction() for kind in guesses.conditional}
        low, high = intervals.limits(scalar)
        certain = [kind for kind in self._assumed if not self._proviso(kind)]
        step = steps["linear"] if "linear" in certain else 0
        low = max(low, 0) if "natural" in certain else low
        low = max(low, start.interval[0]) if "rises" in certain or step > 0 else low
        high = start.interval[1] if "falls" in certain or step < 0 else high
        if "linear" in steps:
            poly = start.poly + self._count * steps["linear"]
            self.value = Integer(poly, (low, high), self._proviso("linear"))
        elif "multiple" in steps:
            reach = 1 << scalar.bits
            times = Symbol((-reach, reach))
            if "rises" in steps:
                times.at_least(0, self._proviso("rises") | self._proviso("multiple"))
            if "falls" in steps:
                times.at_most(0, self._proviso("falls") | self._proviso("multiple"))
            poly = start.poly + times.poly * steps["multiple"]
            self.value = Integer(poly, (low, high), self._proviso("multiple"))
        else:
            self.value = Integer.of(
                symbol := Symbol((low, high), is_sparse=not guesses.is_additive)
            )
            for kind in steps:
                bound, sign = self._bound(kind, self._count)
                if sign > 0:
                    symbol.at_least(bound, self._proviso(kind))
                else:
                    symbol.at_most(bound, self._proviso(kind), is_loose=kind == "counts")

    def _proviso(self, kind: _Kind) -> Proviso:
        return self._start.proviso.union(
            [self._inductions[kind]] if kind in self._inductions else []
        )

    def _bound(self, kind: _Kind, count: Poly) -> tuple[Poly, int]:
        """What a guess compares the variable with, and 1 if it is a lower bound or else -1."""
        start = self._start.poly * (kind != "natural") + count * self._assumed[kind]
        return start, 1 if kind in ("rises", "natural") else -1

    def _proofs(
        self, kind: _Kind, ends: Sequence[tuple[Integer, Scope]], prover: Prover
    ) -> Iterator[Proviso | None]:
        for value, scope in ends:
            if kind == "multiple":
                is_kept = (value.poly - self._start.poly).content % self._assumed[kind] == 0
                yield value.proviso if is_kept else None
                continue
            bound, sign = self._bound(kind, self._count + 1)
            if kind == "linear":
                yield value.proviso if value.poly == bound else None
                continue
            proof = prover.prove((value.poly - bound) * sign, scope, Demand.NOTHING)
            step = (value.poly - self.value.poly) * sign
            if proof is None and kind != "counts" and is_invariant(step):
                proof = both(prover.prove(step, scope, Demand.CONVENIENCE), self._proviso(kind))
                proof = both(proof, self.value.proviso)
            yield both(value.proviso, proof)

    def confirm(self, ends: Sequence[tuple[Integer, Scope]], prover: Prover) -> bool:
        """Whether all guesses hold again for these values. Those that do not are put right."""
        guesses, is_confirmed = self._guesses, True
        for kind in [kind for kind in guesses.steps if kind in self._assumed]:
            proof = both(ALWAYS, *self._proofs(kind, ends, prover))
            if proof is None:
                del guesses.steps[kind]
            elif kind in self._inductions:
                self._inductions[kind].proviso = proof
                continue
            elif proof <= self._start.proviso:
                continue
            else:
                guesses.conditional.add(kind)
            is_confirmed = False
        return is_confirmed
