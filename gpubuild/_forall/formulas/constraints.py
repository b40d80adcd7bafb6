"""Systems of integer constraints, solved by Fourier-Motzkin elimination with the GCD test.

Elimination only ever loses constraints. So a system that is found to have no solution has none, and
a projection holds for every solution. A product of symbols counts as one more unknown.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

Monomial: TypeAlias = tuple[int, ...]
"""The numbers of the symbols that are multiplied, sorted. Numbers keep builds reproducible."""

_MAX_PAIRS = 400
"""An unknown whose elimination would make more constraints is dropped with its own."""


@dataclass(frozen=True, order=True)
class Term:
    """A polynomial with integer coefficients."""

    parts: tuple[tuple[Monomial, int], ...] = ()

    @classmethod
    def collect(cls, parts: Iterable[tuple[Monomial, int]]) -> Term:
        total: dict[Monomial, int] = {}
        for monomial, times in parts:
            total[monomial] = total.get(monomial, 0) + times
        return cls(tuple(sorted(part for part in total.items() if part[1])))

    @classmethod
    def symbol(cls, number: int) -> Term:
        return cls((((number,), 1),))

    @classmethod
    def of(cls, value: Term | int) -> Term:
        return value if isinstance(value, Term) else cls.collect([((), value)])

    def __add__(self, other: Term | int) -> Term:
        return self.collect(self.parts + self.of(other).parts)

    def __neg__(self) -> Term:
        return Term(tuple((monomial, -times) for monomial, times in self.parts))

    def __sub__(self, other: Term | int) -> Term:
        return self + -other

    def __mul__(self, other: Term | int) -> Term:
        pairs = itertools.product(self.parts, self.of(other).parts)
        return self.collect((tuple(sorted(a + b)), p * q) for (a, p), (b, q) in pairs)

    @property
    def symbols(self) -> set[int]:
        return {symbol for monomial, _ in self.parts for symbol in monomial}

    @property
    def constant(self) -> int:
        """The constant part."""
        return self.parts[0][1] if self.parts and not self.parts[0][0] else 0

    @property
    def is_constant(self) -> bool:
        return not (self.parts and self.parts[-1][0])

    def times(self, monomial: Monomial) -> int:
        """A monomial's coefficient."""
        return next((times for each, times in self.parts if each == monomial), 0)

    def over(self, symbol: int) -> Term:
        """What a symbol is multiplied by."""
        return self.collect(
            (m[: m.index(symbol)] + m[m.index(symbol) + 1 :], times)
            for m, times in self.parts
            if symbol in m
        )

    def substitute(self, symbol: int, value: Term) -> Term:
        if not any(symbol in monomial for monomial, _ in self.parts):
            return self
        rest = Term(tuple(part for part in self.parts if symbol not in part[0]))
        return rest + self.over(symbol).substitute(symbol, value) * value

    def rename(self, change: Callable[[int], int]) -> Term:
        return self.collect((tuple(sorted(map(change, m))), times) for m, times in self.parts)


@dataclass(frozen=True, order=True)
class Constraint:
    """`term >= 0`, or `term == 0`; with a modulus, that the term is a multiple of it."""

    term: Term
    is_equality: bool = False
    modulus: int = 0
    is_hint: bool = False
    """It helps to rule solutions out, but stays out of projections, which it would only clutter."""
    is_lemma: bool = False
    """It bounds a product, and was derived from the signs of the factors."""

    def implies(self, other: Constraint) -> bool:
        """Whether that follows from this alone."""
        gap = other.term - self.term
        if other.is_equality or self.modulus:
            return self == other
        opposite = other.term + self.term
        return (gap.is_constant and gap.constant >= 0) or (
            self.is_equality and opposite.is_constant and opposite.constant >= 0
        )


@dataclass(frozen=True)
class AnyOf:
    """A disjunction."""

    cases: tuple[Formula, ...]


Formula: TypeAlias = tuple[Constraint | AnyOf, ...]
"""A conjunction. The empty one is true."""
NEVER: Formula = (AnyOf(()),)


def at_least(a: Term, b: Term | int) -> Formula:
    gap = a - b
    return (Constraint(gap),) if not gap.is_constant else NEVER if gap.constant < 0 else ()


def less(a: Term | int, b: Term | int) -> Formula:
    return at_least(Term.of(b) - 1, a)


def equal(a: Term, b: Term | int) -> Formula:
    gap = a - b
    return (Constraint(gap, True),) if not gap.is_constant else NEVER if gap.constant else ()


def unequal(a: Term, b: Term | int) -> Formula:
    return any_of(less(a, b), less(b, a))


def any_of(*cases: Formula) -> Formula:
    possible = tuple(dict.fromkeys(case for case in cases if NEVER[0] not in case))
    if len(possible) == 1:
        return possible[0]
    return (AnyOf(possible),) if all(possible) else ()


def transform(formula: Formula, change: Callable[[Constraint], Constraint]) -> Formula:
    return tuple(
        AnyOf(tuple(transform(case, change) for case in part.cases))
        if isinstance(part, AnyOf)
        else change(part)
        for part in formula
    )


def as_hints(formula: Formula) -> Formula:
    return transform(formula, lambda constraint: replace(constraint, is_hint=True))


def symbols_of(formula: Formula) -> set[int]:
    found: set[int] = set()
    for part in formula:
        if isinstance(part, AnyOf):
            found.update(*map(symbols_of, part.cases))
        else:
            found |= part.term.symbols
    return found


_Row: TypeAlias = dict[Monomial, int]


class _Contradiction(Exception):
    pass


def _combined(a: Mapping[Monomial, int], p: int, b: Mapping[Monomial, int], q: int) -> _Row:
    row = {monomial: p * times for monomial, times in a.items()}
    for monomial, times in b.items():
        row[monomial] = row.get(monomial, 0) + q * times
    return {monomial: times for monomial, times in row.items() if times}


def _reduced(row: _Row, is_equality: bool) -> _Row:
    """A constraint over the GCD of its coefficients; empty if it always holds."""
    divisor, constant = math.gcd(*(k for monomial, k in row.items() if monomial)), row.get((), 0)
    if not divisor:
        if constant < 0 or (is_equality and constant):
            raise _Contradiction
        return {}
    if is_equality and constant % divisor:
        raise _Contradiction
    return row if divisor == 1 else {m: k // divisor for m, k in row.items() if k // divisor}


def _without_equalities(
    equalities: list[_Row], rows: list[_Row], is_unknown: Callable[[Monomial], bool]
) -> list[Constraint]:
    """Substitute into `rows`, and give what the equalities ask of the symbols that are kept."""
    kept = []
    while equalities:
        if not (row := _reduced(equalities.pop(), True)):
            continue
        unknowns = sorted(filter(is_unknown, row), key=lambda monomial: abs(row[monomial]))
        if not unknowns:
            kept.append(Constraint(Term.collect(row.items()), True))
            continue
        pivot, size = unknowns[0], row[unknowns[0]]
        scale, change = abs(size), {m: k if size < 0 else -k for m, k in row.items()}
        if scale > 1 and unknowns[1:]:  # A step of Euclid's algorithm, as a change of variables.
            scale, change = 1, {m: -(row[m] // size) for m in unknowns[1:]}
            equalities.append(row)
        elif scale > 1:
            rest = Term.collect((m, k) for m, k in row.items() if m != pivot)
            kept.append(Constraint(rest, True, scale))
        for group in (equalities, rows):
            group[:] = (
                _combined(each, scale, change, each[pivot]) if pivot in each else each
                for each in group
            )
    return kept


def _strongest(rows: Iterable[_Row]) -> list[_Row]:
    best: dict[frozenset[tuple[Monomial, int]], _Row] = {}
    for row in filter(None, (_reduced(row, False) for row in rows)):
        key = frozenset(part for part in row.items() if part[0])
        if key not in best or row.get((), 0) < best[key].get((), 0):
            best[key] = row
    return list(best.values())


def project(
    system: Sequence[Constraint], keeps: Callable[[int], bool] = lambda _: False
) -> list[Constraint] | None:
    """What a system asks of the symbols that are kept, or None if it has no solution."""

    def is_unknown(monomial: Monomial) -> bool:
        return not all(map(keeps, monomial))

    rows = [dict(c.term.parts) for c in system if not c.is_equality]
    try:
        equalities = [dict(c.term.parts) for c in system if c.is_equality and not c.modulus]
        kept = _without_equalities(equalities, rows, is_unknown)
        while True:
            rows = _strongest(rows)
            bounds: dict[Monomial, tuple[list[_Row], list[_Row]]] = {}
            for row in rows:
                for monomial in filter(is_unknown, row):
                    bounds.setdefault(monomial, ([], []))[row[monomial] < 0].append(row)
            if not bounds:
                return sorted(kept + [Constraint(Term.collect(row.items())) for row in rows])
            pivot = min(bounds, key=lambda m: len(bounds[m][0]) * len(bounds[m][1]))
            pairs = list(itertools.product(*bounds[pivot]))
            rows = [row for row in rows if pivot not in row]
            if len(pairs) <= _MAX_PAIRS:
                rows += (_combined(a, -b[pivot], b, a[pivot]) for a, b in pairs)
    except _Contradiction:
        return None
