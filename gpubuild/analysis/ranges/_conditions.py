"""Truth values, as the inequalities that follow from their being true, and their being false."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeAlias

from gpubuild import ir

from .. import guards
from ._facts import ALWAYS, Fact, Poly, Proviso, Symbol, is_invariant, last_symbol
from ._prover import Demand, Prover, Scope
from ._provisos import both, either
from ._values import Integer

_MAX_INEQUALITIES = 48
_MAX_PREMISES = 3


class Junction(NamedTuple):
    """All of some formulas, or at least one."""

    is_all: bool
    parts: tuple[Formula, ...]
    size: int


Formula: TypeAlias = Fact | Junction


def _junction(is_all: bool, parts: Sequence[Formula]) -> Junction:
    size = sum(part.size if isinstance(part, Junction) else 1 for part in parts)
    # Saying nothing is always right.
    return Junction(is_all, tuple(parts), size) if size <= _MAX_INEQUALITIES else ANYTHING


def all_of(*parts: Formula) -> Junction:
    return _junction(True, parts)


def any_of(*parts: Formula) -> Junction:
    return _junction(False, parts)


ANYTHING = Junction(True, (), 1)
IMPOSSIBLE = Junction(False, (), 1)


@dataclass(frozen=True, eq=False)
class Truth:
    """A truth value. Each formula is implied by that outcome, and may say less."""

    if_true: Formula
    if_false: Formula
    term: guards.Term | None = None
    """How the host computes it, if it is the same throughout a launch."""

    @classmethod
    def unknown(cls, term: guards.Term | None = None) -> Truth:
        bit = Symbol((0, 1), is_opaque=True).poly
        return cls(Fact(bit - 1), Fact(-bit), term)

    def given(self, outcome: bool) -> Formula:
        return self.if_true if outcome else self.if_false

    def term_for(self, outcome: bool) -> guards.Term | None:
        is_plain = outcome or self.term is None
        return self.term if is_plain else guards.operation("not", ir.BOOL, self.term or 0)


TRUE, FALSE = Truth(ANYTHING, IMPOSSIBLE, 1), Truth(IMPOSSIBLE, ANYTHING, 0)


def connective(name: str, operands: Sequence[Truth]) -> Truth:
    """The result of an operation on truth values."""
    match name, operands:
        case "not", (a,):
            return Truth(a.if_false, a.if_true)
        case "and", (a, b):
            return Truth(all_of(a.if_true, b.if_true), any_of(a.if_false, b.if_false))
        case "or", (a, b):
            return Truth(any_of(a.if_true, b.if_true), all_of(a.if_false, b.if_false))
        case "select", (test, a, b):
            return one_of([(a, test.if_true), (b, test.if_false)])
    return Truth.unknown()


def one_of(options: Sequence[tuple[Truth, Formula]]) -> Truth:
    """A truth value that is one of several, each with what then holds."""
    if_true, if_false = (
        any_of(*(all_of(truth.given(outcome), known) for truth, known in options))
        for outcome in (True, False)
    )
    return Truth(if_true, if_false)


def not_negative(poly: Poly, proviso: Proviso) -> Truth:
    return Truth(Fact(poly, proviso), Fact(-poly - 1, proviso))


def comparison(name: str, a: Integer, b: Integer, scalar: ir.Scalar) -> Truth:
    """The result of comparing two integers of a type."""
    if name in ("gt", "ge"):
        name, a, b = name.replace("g", "l"), b, a
    # A negative number is a huge one without its sign, so that one comparison tests both bounds.
    if name in ("lt", "le") and a.signed and b.interval[1] <= scalar.maximum // 2:
        natural = not_negative(a.signed.poly, a.signed.proviso)
        return connective("and", [natural, comparison(name, a.signed, b, scalar)])
    gap, proviso = b.poly - a.poly, a.proviso | b.proviso
    if name in ("lt", "le"):
        return not_negative(gap - (name == "lt"), proviso)
    equal = connective("and", [not_negative(gap, proviso), not_negative(-gap, proviso)])
    return equal if name == "eq" else connective("not", [equal])


def refute(formula: Formula, prover: Prover, scope: Scope, demand: Demand) -> Proviso | None:
    """The proviso under which a formula is false."""
    if isinstance(formula, Fact):
        return both(formula.proviso, prover.prove(-formula.poly - 1, scope, demand))
    proofs = (refute(part, prover, scope, demand) for part in formula.parts)
    if formula.is_all:
        return either(proofs)
    found = ALWAYS
    for proof in proofs:
        if proof is None:
            return None
        found |= proof
    return found


def consequences(formula: Formula, prover: Prover, scope: Scope) -> tuple[list[Fact], bool]:
    """The facts that follow from a formula, and whether they say all that it does."""
    if isinstance(formula, Fact):
        return [formula], True
    parts = formula.parts
    if not formula.is_all:
        parts = tuple(p for p in parts if refute(p, prover, scope, Demand.NOTHING) != ALWAYS)
        if len(parts) != 1:
            return [], False
    found = [consequences(part, prover, scope) for part in parts]
    return [fact for facts, _ in found for fact in facts], all(whole for _, whole in found)


def assume(truth: Truth, outcome: bool, prover: Prover, scope: Scope) -> Scope:
    """What holds in one arm of a branch."""
    facts, is_whole = consequences(truth.given(outcome), prover, scope)
    scope = scope.assuming(facts).noting(truth, outcome)
    if (premise := truth.term_for(outcome)) is not None:
        return replace(scope, premises=(*scope.premises, premise)[-_MAX_PREMISES:])
    varying = [last_symbol(fact.poly) for fact in facts if not is_invariant(fact.poly)]
    is_clear = is_whole and not any(symbol.is_opaque for symbol in varying)
    return scope if is_clear else replace(scope, is_obscure=True)
