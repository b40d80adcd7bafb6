"""What the analysis reasons with: symbols, and inequalities between polynomials in them."""

from __future__ import annotations

import enum
import functools
import itertools
import math
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from .. import guards
from ..polynomials import Monomial, Polynomial
from .intervals import Interval

Poly: TypeAlias = "Polynomial[Symbol]"
Proviso: TypeAlias = frozenset[Hashable]
"""Conditions on a launch, all of which must hold. `_provisos` has their kinds."""
ALWAYS: Proviso = frozenset()
UNBOUNDED = 1 << 256
"""More than any bound that matters."""

_serial_numbers = itertools.count()


class Slack(enum.IntEnum):
    """How far a bound may be from the truth. A guard made from a slack one would seldom hold."""

    NONE = 0
    WIDE = 1
    """It serves to show that something fits its type."""
    TOTAL = 2


@dataclass(frozen=True)
class Fact:
    """`poly >= 0`, in launches that meet the proviso."""

    poly: Poly
    proviso: Proviso = ALWAYS
    slack: Slack = Slack.NONE

    @functools.cached_property
    def slope(self) -> Poly:
        """The coefficient of its `last_symbol`."""
        return self.poly.quotient(last_symbol(self.poly))

    @functools.cached_property
    def sign(self) -> int:
        """1 if it bounds that symbol from below, -1 if from above, or else 0."""
        return sign_of(self.slope)

    def implies(self, other: Fact) -> bool:
        return (
            self.poly.variable_part == other.poly.variable_part
            and self.poly.constant <= other.poly.constant
            and self.proviso <= other.proviso
            and self.slack <= other.slack
        )


class Case(NamedTuple):
    """One of the values that a symbol may have, and what is then known."""

    poly: Poly
    proviso: Proviso
    facts: tuple[Fact, ...]


@dataclass(eq=False)
class Symbol:
    """An integer that is not a polynomial in others. What it holds is about earlier symbols."""

    interval: Interval
    term: guards.Term | None = None
    """How the host computes it, if it is the same throughout a launch."""
    is_opaque: bool = False
    """It comes from data, or in some other way that the facts about it do not capture."""
    is_sparse: bool = False
    """It leaps, as one that doubles does, and so stays well below a limit that it is tested for."""
    facts: list[Fact] = field(default_factory=list)
    cases: list[Case] = field(default_factory=list)
    """If there are any, one of them holds."""
    division: tuple[Poly, Poly, Proviso] | None = None
    """It is the first over the second, rounded down. The second is positive, and invariant."""
    rank: tuple[bool, int] = field(init=False)
    """Its place in the order of elimination. What varies in a launch is eliminated first."""

    def __post_init__(self) -> None:
        self.rank = self.term is None, next(_serial_numbers)
        self.poly: Poly = Polynomial.of(self)

    def at_least(self, poly: Poly | int, proviso: Proviso | None = ALWAYS) -> None:
        """Record a bound, unless its proviso is None: that of a proof which failed."""
        if proviso is not None:
            self.facts.append(Fact(self.poly - poly, proviso))

    def at_most(
        self, poly: Poly | int, proviso: Proviso | None = ALWAYS, is_loose: bool = False
    ) -> None:
        if proviso is not None:
            self.facts.append(Fact(-self.poly + poly, proviso, Slack(is_loose)))


def constant(number: int) -> Poly:
    return Polynomial.of(number)


def last_symbol(poly: Poly) -> Symbol:
    return max(poly.atoms, key=lambda symbol: symbol.rank)


def is_invariant(poly: Poly) -> bool:
    """Whether it is the same throughout a launch."""
    return all(symbol.term is not None for symbol in poly.atoms)


def bounds(poly: Poly, only_inputs: bool = False) -> Interval:
    """From its symbols' intervals. Only those of a launch's inputs hold in the whole kernel."""
    least = most = 0
    for monomial, times in poly.terms:
        low = high = times
        for symbol, power in monomial:
            is_known = not only_inputs or isinstance(symbol.term, guards.Input)
            a, b = symbol.interval if is_known else (-UNBOUNDED, UNBOUNDED)
            for _ in range(power):
                corners = low * a, low * b, high * a, high * b
                low, high = min(corners), max(corners)
        least, most = least + low, most + high
    return least, most


def sign_of(poly: Poly) -> int:
    """1 if it is never negative, -1 if it is never positive, or else 0."""
    low, high = bounds(poly)
    return 1 if low >= 0 else -1 if high <= 0 else 0


def _ranks(monomial: Monomial[Symbol]) -> list[tuple[tuple[bool, int], int]]:
    return sorted((symbol.rank, power) for symbol, power in monomial)


def sort_key(poly: Poly) -> list[Any]:
    """Orders polynomials in the same way in every build."""
    return sorted((_ranks(monomial), times) for monomial, times in poly.terms)


def sides(poly: Poly) -> tuple[guards.Term, guards.Term]:
    """An invariant polynomial as the first term less the second."""
    products: tuple[list[guards.Term], list[guards.Term]] = [], []
    for monomial, times in sorted(poly.terms, key=lambda term: _ranks(term[0])):
        powers = sorted(monomial, key=lambda pair: pair[0].rank)
        factors = [s.term for s, power in powers for _ in range(power) if s.term is not None]
        products[times < 0].append(guards.times(abs(times), *factors))
    return guards.plus(*products[0]), guards.plus(*products[1])


def floor_quotient(dividend: Poly, divisor: Poly) -> Poly:
    """Of invariant polynomials, rounded down. The divisor must be positive."""
    whole = 0 if divisor.atoms else divisor.constant
    if whole and dividend.variable_part.content % whole == 0:
        return dividend // whole
    low, high = bounds(dividend)
    term = guards.floor_div(guards.minus(*sides(dividend)), guards.minus(*sides(divisor)))
    symbol = Symbol((min(low, 0) // (whole or 1), max(high, 0) // (whole or 1)), term)
    if whole:
        symbol.facts += division_facts(symbol.poly, dividend, whole, ALWAYS)
    return symbol.poly


def division_facts(quotient: Poly, dividend: Poly, divisor: int, proviso: Proviso) -> list[Fact]:
    remainder = dividend - quotient * divisor
    return [Fact(remainder, proviso), Fact(-remainder + (divisor - 1), proviso)]


def tightened(poly: Poly) -> Poly:
    """An equivalent inequality between integers: `n - 1 - 4*i` gives `(n - 1) // 4 - i`."""
    varying = Polynomial.collect(t for t in poly.terms if any(s.term is None for s, _ in t[0]))
    step = varying.content or poly.variable_part.content
    if step < 2:
        return poly
    return varying // step + floor_quotient(poly - varying, constant(step))


def eliminated(goal: Poly, slope: Poly, fact: Fact) -> tuple[Poly, int] | None:
    """A polynomial without a fact's last symbol, that is at most a multiple of `goal`; and which.

    `slope` is the symbol's coefficient in the goal, and must have the sign that it has in the fact.
    """
    if fact.slope.atoms:
        times, rest = divmod(slope.content, fact.slope.content)
        return (goal - fact.poly * times, 1) if not rest and fact.slope * times == slope else None
    step = fact.slope.constant
    common = math.gcd(step, slope.content)
    scale = abs(step) // common
    return goal * scale - (slope if step > 0 else -slope) // common * fact.poly, scale
