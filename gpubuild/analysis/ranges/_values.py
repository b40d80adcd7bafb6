"""What is known of one value, and what each operation makes of that."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from gpubuild import ir

from .. import guards
from . import intervals
from ._facts import (
    ALWAYS,
    Case,
    Fact,
    Poly,
    Proviso,
    Symbol,
    constant,
    division_facts,
    is_invariant,
)
from ._prover import Demand, Prover, Scope
from ._provisos import both
from .intervals import Interval

_MAX_TERMS, _MAX_DEGREE = 16, 5
_MAX_STEPS = 60
"""In the term of one value."""
_ON_THE_HOST = {"add", "sub", "mul", "neg", "abs", "quot", "rem", "min", "max", "mul_high"}
_ON_THE_HOST |= {"and", "or", "xor", "not", "shl", "shr", "convert", "select", "flat_index"}
_ON_THE_HOST |= {"eq", "ne", "lt", "le", "gt", "ge"}


@dataclass(frozen=True)
class Integer:
    """A value that equals a polynomial in launches that meet the proviso."""

    poly: Poly
    interval: Interval
    """This holds in every launch."""
    proviso: Proviso = ALWAYS
    term: guards.Term | None = None
    """How the host computes it, if it is the same throughout a launch."""
    signed: Integer | None = None
    """If it is unsigned, the signed integer with the same bits."""

    @classmethod
    def of(cls, symbol: Symbol) -> Integer:
        return cls(symbol.poly, symbol.interval, term=symbol.term)

    @classmethod
    def number(cls, value: int) -> Integer:
        return cls(constant(value), (value, value), term=value)

    @classmethod
    def unknown(cls, scalar: ir.Scalar) -> Integer:
        return cls.of(Symbol(intervals.limits(scalar), is_opaque=True))


def is_manageable(poly: Poly) -> bool:
    """Whether a polynomial is worth keeping as a value."""
    return len(poly.terms) <= _MAX_TERMS and poly.degree <= _MAX_DEGREE


def term_of(statement: ir.Apply, operands: Sequence[guards.Term | None]) -> guards.Term | None:
    """How the host computes an operation on integers or truth values, if it can."""
    known = [term for term in operands if term is not None]
    name = statement.operation.removesuffix("_nowrap")
    if statement.result is None or len(known) < len(operands) or name not in _ON_THE_HOST:
        return None
    term = guards.operation(name, ir.scalar_type(statement.result), *known)
    return term if guards.size(term) <= _MAX_STEPS else None


def merged(options: Sequence[tuple[Integer, Sequence[Fact]]], term: guards.Term | None) -> Integer:
    """A value that is one of several, each with the facts that then hold."""
    symbol = Symbol(intervals.hull([value.interval for value, _ in options]), term, is_opaque=True)
    symbol.cases += (Case(value.poly, value.proviso, (*facts,)) for value, facts in options)
    return Integer.of(symbol)


_Operands: TypeAlias = Sequence[Integer]


class Arithmetic:
    """Evaluates one operation on integers, where `scope` holds."""

    def __init__(self, prover: Prover, scope: Scope, result: ir.Scalar, blank: Symbol) -> None:
        self._prover, self._scope, self._result = prover, scope, result
        self._symbol = blank
        """It stands for the result, where no polynomial does."""

    def _at_least(self, value: Integer, least: int) -> Proviso | None:
        if value.interval[0] >= least:
            return value.proviso
        proof = self._prover.prove(value.poly - least, self._scope, Demand.CONVENIENCE)
        return both(value.proviso, proof)

    def _exact(self, poly: Poly, proviso: Proviso | None) -> Integer:
        if proviso is None or not is_manageable(poly):
            return Integer.of(self._symbol)
        return Integer(poly, self._symbol.interval, proviso, self._symbol.term)

    def fits(self, poly: Poly, interval: Interval) -> Proviso | None:
        """The proof that a whole number in an interval fits the result's type."""
        least, most = intervals.limits(self._result)
        found: Proviso | None = ALWAYS
        if interval[1] > most:
            found = self._prover.prove(-poly + most, self._scope, Demand.SAFETY)
        if interval[0] < least and found is not None:
            found = both(found, self._prover.prove(poly - least, self._scope, Demand.CONVENIENCE))
        return found

    def evaluate(self, operation: str, operands: _Operands) -> tuple[Integer, Proviso | None]:
        """The result; and for an operation that could wrap, the proof that it does not."""
        provisos = ALWAYS.union(*(operand.proviso for operand in operands))
        if (whole := unwrapped(operation, operands, self._result)) is None:
            return self._bounded(operation, operands), None
        if operation.endswith("_nowrap") or operation == "flat_index":
            return self._exact(whole[0], provisos), ALWAYS
        if intervals.contains(intervals.limits(self._result), whole[1]):
            return self._exact(whole[0], provisos), ALWAYS
        proof = both(provisos, self.fits(*whole))
        if proof == ALWAYS:
            self._symbol.interval = intervals.clamped(whole[1], self._result)
        return self._exact(whole[0], proof), proof

    def _bounded(self, name: str, operands: _Operands) -> Integer:
        symbol = self._symbol
        match name, operands:
            case "min" | "max", (a, b):
                bound, sign = (symbol.at_most, 1) if name == "min" else (symbol.at_least, -1)
                for own, other in ((a, b), (b, a)):
                    bound(own.poly, own.proviso)
                    wins = Fact((other.poly - own.poly) * sign, own.proviso | other.proviso)
                    symbol.cases.append(Case(own.poly, own.proviso, (wins,)))
                symbol.is_opaque = any(s.is_opaque for each in operands for s in each.poly.atoms)
            case "abs", (a,):
                negation = -a.poly, intervals.unwrapped("sub", (0, 0), a.interval)
                if (proof := both(a.proviso, self.fits(*negation))) is not None:
                    symbol.cases += (Case(p, proof, (Fact(p, proof),)) for p in (a.poly, -a.poly))
            case "shr", (a, Integer(interval=(count, same))) if count == same:
                return self.floor_div(a, Integer.number(1 << count % self._result.bits))
            case "shr", (a, _):
                symbol.at_least(0, natural := self._at_least(a, 0))
                symbol.at_most(a.poly, natural, is_loose=True)
            case "quot", (a, b) if (natural := self._at_least(a, 0)) is not None:
                return self.floor_div(replace(a, proviso=natural), b)
            case "rem", (a, b):
                symbol.at_most(b.poly - 1, positive := self._at_least(b, 1))
                symbol.at_least(-b.poly + 1, positive)
                symbol.at_least(0, self._at_least(a, 0) if symbol.interval[0] < 0 else ALWAYS)
            case "and", (a, b):
                for own, mask in ((a, b), (b, a)):
                    symbol.at_least(0, natural := self._at_least(mask, 0))
                    is_mask = is_invariant(mask.poly)
                    symbol.at_most(mask.poly, natural, is_loose=not is_mask)
                    if mask.interval[0] == mask.interval[1] < 0:  # It rounds down.
                        symbol.at_least(own.poly + (mask.interval[0] + 1), own.proviso)
                        symbol.at_most(own.poly, own.proviso)
            case "or" | "xor", (a, b):
                symbol.at_least(0, natural := both(self._at_least(a, 0), self._at_least(b, 0)))
                symbol.at_most(a.poly + b.poly, natural, is_loose=True)
        return Integer.of(symbol)

    def floor_div(self, a: Integer, b: Integer) -> Integer:
        """A result that is `a // b` if `b` is positive."""
        symbol, positive = self._symbol, self._at_least(b, 1)
        if positive is None:
            return Integer.of(symbol)
        proviso = a.proviso | positive
        symbol.is_opaque = any(s.is_opaque for s in a.poly.atoms | b.poly.atoms)
        if is_invariant(b.poly):
            symbol.division = a.poly, b.poly, proviso
        if not b.poly.atoms:
            divisor = b.poly.constant
            if a.poly.variable_part.content % divisor == 0:
                return self._exact(a.poly // divisor, proviso)
            symbol.facts += division_facts(symbol.poly, a.poly, divisor, proviso)
        else:
            symbol.at_least(0, natural := both(positive, self._at_least(a, 0)))
            symbol.at_most(a.poly, natural, is_loose=True)
        return Integer.of(symbol)

    def floor_mod(self, b: Integer) -> Integer:
        """A result that is some `a % b` if `b` is positive."""
        self._symbol.at_least(0, positive := self._at_least(b, 1))
        self._symbol.at_most(b.poly - 1, positive)
        return Integer.of(self._symbol)


def unwrapped(name: str, operands: _Operands, result: ir.Scalar) -> tuple[Poly, Interval] | None:
    """The whole number that an operation gives if it fits, where that is a polynomial."""
    match name.removesuffix("_nowrap"), operands:
        case "add", (a, b):
            return a.poly + b.poly, intervals.unwrapped("add", a.interval, b.interval)
        case "sub", (a, b):
            return a.poly - b.poly, intervals.unwrapped("sub", a.interval, b.interval)
        case "mul", (a, b):
            return a.poly * b.poly, intervals.unwrapped("mul", a.interval, b.interval)
        case "flat_index", (row, extent, column):
            return row.poly * extent.poly + column.poly, intervals.limits(result)
        case "neg", (a,):
            return unwrapped("sub", (Integer.number(0), a), result)
        case "not", (a,):
            ones = Integer.number(-1 if result.is_signed else result.maximum)
            return unwrapped("sub", (ones, a), result)
        case "shl", (a, Integer(interval=(count, same))) if count == same:
            return unwrapped("mul", (a, Integer.number(1 << count % result.bits)), result)
        case "convert" | "bitcast", (a,):
            return a.poly, a.interval
    return None
