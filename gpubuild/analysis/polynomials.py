"""Polynomials with integer coefficients, over atoms of any kind."""

from __future__ import annotations

import functools
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from gpubuild import ir

Atom = TypeVar("Atom", bound=Hashable)
Monomial: TypeAlias = frozenset[tuple[Atom, int]]
"""Atoms, each with its power."""


def _product(a: Monomial[Atom], b: Monomial[Atom]) -> Monomial[Atom]:
    if not (a and b):
        return a or b
    powers = dict(a)
    for atom, power in b:
        powers[atom] = powers.get(atom, 0) + power
    return frozenset(powers.items())


@dataclass(frozen=True)
class Polynomial(Generic[Atom]):
    """A sum of multiples of products of atoms. Its terms are in no fixed order."""

    terms: frozenset[tuple[Monomial[Atom], int]] = frozenset()

    @staticmethod
    def collect(terms: Iterable[tuple[Monomial[Atom], int]]) -> Polynomial[Atom]:
        total: dict[Monomial[Atom], int] = {}
        for monomial, times in terms:
            total[monomial] = total.get(monomial, 0) + times
        return Polynomial(frozenset([term for term in total.items() if term[1]]))

    @staticmethod
    def of(value: Atom | int) -> Polynomial[Atom]:
        if isinstance(value, ir.Const):
            value = int(value.value)
        if isinstance(value, int):
            return Polynomial.collect([(frozenset(), value)])
        return Polynomial.collect([(frozenset({(value, 1)}), 1)])

    def __add__(self, other: Polynomial[Atom] | int) -> Polynomial[Atom]:
        if isinstance(other, int):
            return self.collect([*self.terms, (frozenset(), other)]) if other else self
        return self.collect([*self.terms, *other.terms])

    def __neg__(self) -> Polynomial[Atom]:
        return self * -1

    def __sub__(self, other: Polynomial[Atom] | int) -> Polynomial[Atom]:
        if isinstance(other, int):
            return self + -other
        return self.collect([*self.terms, *[(m, -k) for m, k in other.terms]])

    def __mul__(self, other: Polynomial[Atom] | int) -> Polynomial[Atom]:
        if isinstance(other, int):
            return self if other == 1 else self.collect([(m, k * other) for m, k in self.terms])
        return self.collect(
            [(_product(a, b), p * q) for a, p in self.terms for b, q in other.terms]
        )

    def __floordiv__(self, divisor: int) -> Polynomial[Atom]:
        """Each coefficient divided, and rounded down."""
        return self if divisor == 1 else self.collect([(m, k // divisor) for m, k in self.terms])

    @functools.cached_property
    def atoms(self) -> frozenset[Atom]:
        return frozenset([atom for monomial, _ in self.terms for atom, _ in monomial])

    @property
    def constant(self) -> int:
        """The constant term."""
        return next((times for monomial, times in self.terms if not monomial), 0)

    @functools.cached_property
    def variable_part(self) -> Polynomial[Atom]:
        """All but the constant term. Indices that agree in it lie a known distance apart."""
        return Polynomial(frozenset([term for term in self.terms if term[0]]))

    @property
    def content(self) -> int:
        """The greatest common divisor of its coefficients, or 0 if it is zero."""
        return math.gcd(*[times for _, times in self.terms])

    @property
    def degree(self) -> int:
        return max((sum(power for _, power in monomial) for monomial, _ in self.terms), default=0)

    @property
    def is_small(self) -> bool:
        """Whether it is a constant, and as a stride would stay within a line or two of memory."""
        return not self.atoms and abs(self.constant) <= 8

    def wrapped(self, bits: int) -> Polynomial[Atom]:
        """The same modulo 2**bits, with each coefficient as near to zero as it can be."""
        half = 1 << bits - 1
        return self.collect((m, (k + half) % (2 * half) - half) for m, k in self.terms)

    def coefficient(self, atom: Atom) -> Polynomial[Atom]:
        """What the first power of an atom is multiplied by."""
        return self.collect((m - {(atom, 1)}, k) for m, k in self.terms if (atom, 1) in m)

    def quotient(self, atom: Atom) -> Polynomial[Atom]:
        """The `q` for which it is `q * atom` plus terms without the atom."""
        return self.collect(
            (frozenset([(a, n - (a == atom)) for a, n in monomial if a != atom or n > 1]), times)
            for monomial, times in self.terms
            if any(a == atom for a, _ in monomial)
        )
