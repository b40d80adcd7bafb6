"""Searches the cases of a formula about two iterations for those that may have a solution.

A product such as `n * (i - i')` is split into cases by the signs of its factors. That is what shows
`i * n + j` to be different in every iteration, if `0 <= j < n` (delinearisation).
"""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from .constraints import (
    AnyOf,
    Constraint,
    Formula,
    Term,
    as_hints,
    at_least,
    equal,
    project,
    transform,
)
from .symbols import Kind, Symbols

MAX_CASES = 400


class TooHard(Exception):
    """The search was given up."""


@dataclass(frozen=True)
class Solution:
    """A case that was not ruled out."""

    condition: tuple[Constraint, ...]
    """What it asks of the values that are known before the loop."""
    kinds: frozenset[Kind]
    """Those of the symbols that it involves."""
    is_linear: bool
    is_exotic: bool = False
    """Whether it is only that an assumption fails, such as that a divisor is positive."""


@dataclass(frozen=True)
class _Case:
    system: tuple[Constraint, ...] = ()
    solved: tuple[tuple[int, Term], ...] = ()
    """The symbols that were substituted, in order."""
    choices: tuple[AnyOf, ...] = ()
    products: frozenset[tuple[int, Term]] = frozenset()
    """Those that were split already."""
    written: tuple[tuple[int, Term], ...] = ()
    """The products as they came, which a substitution may have broken up."""
    kinds: frozenset[Kind] = frozenset()


class Solver:
    """One search, with one budget. It raises `TooHard` when that is spent."""

    def __init__(self, symbols: Symbols, budget: int = MAX_CASES) -> None:
        self._symbols, self._budget = symbols, budget

    def solutions(self, formula: Formula) -> Iterator[Solution]:
        """Cases that cover every solution of a formula and of its symbols' definitions."""
        varying, fixed = self._symbols.definitions(formula)
        if assumptions := self._symbols.assumptions(formula):
            if not next(self._search(_Case(), formula, []), None):
                return
            certain = tuple(part for part in formula if isinstance(part, Constraint))
            for assumption in assumptions:
                broken = Constraint(-assumption.term - 1)
                if next(self._search(_Case(), (*certain, broken), []), None):
                    yield Solution((broken,), frozenset(), is_linear=True, is_exotic=True)
            formula += as_hints(tuple(assumptions))
        plain = tuple(part for part in fixed if isinstance(part, Constraint))
        found: list[tuple[Constraint, ...]] = []
        for case in self._search(_Case(), formula + varying + plain, found):
            # The cases of a value that is known outside would only repeat the same condition.
            if next(self._search(case, fixed, []), None):
                found.append(self._condition(case))
                mixed = (c for c in case.system if self._mixes(self._factors(c)[1]))
                yield Solution(found[-1], case.kinds, not any(mixed))

    def may_hold(self, formula: Formula) -> bool:
        """A quick test, which neither looks definitions up nor splits products."""

        def search(case: _Case, more: Formula) -> bool:
            case = self._with(case, more)
            if project(case.system) is None:
                return False
            self._budget -= 1
            if not case.choices or self._budget < 0:
                return True
            rest = replace(case, choices=case.choices[1:])
            return any(search(rest, each) for each in case.choices[0].cases)

        return search(_Case(), formula)

    def is_possible(self, formula: Formula) -> bool:
        """Whether a formula may hold, given the assumptions of its symbols' definitions."""
        whole = formula + sum(self._symbols.definitions(formula), ())
        return next(self._search(_Case(), whole, []), None) is not None

    def _condition(self, case: _Case) -> tuple[Constraint, ...]:
        system = [constraint for constraint in case.system if not constraint.is_hint]
        return tuple(project(system, lambda s: self._symbols.kind(s) is Kind.KNOWN) or ())

    def _search(
        self, case: _Case, formula: Formula, found: Sequence[Sequence[Constraint]]
    ) -> Iterator[_Case]:
        self._budget -= 1
        if self._budget < 0:
            raise TooHard
        case = self._with(case, formula)
        if AnyOf(()) in case.choices or project(case.system) is None:
            return
        if found:
            mine = self._condition(case)
            if any(all(any(a.implies(b) for a in mine) for b in other) for other in found):
                return
        if case.choices:
            cases = case.choices[0].cases
            case = replace(case, choices=case.choices[1:])
        elif product := self._product(case):
            cases = _by_signs(*product)
            case = replace(case, products=case.products | {product})
        else:
            yield case
            return
        for each in cases:
            yield from self._search(case, each, found)

    def _with(self, case: _Case, formula: Formula) -> _Case:
        """A case with more constraints, less the symbols that its equalities give."""
        system, solved, kinds = list(case.system), list(case.solved), set(case.kinds)
        written = case.written
        for part in formula:
            if isinstance(part, Constraint):
                written += (self._factors(part),) * (not part.is_equality)
                if not part.is_hint:
                    kinds.update(map(self._symbols.kind, part.term.symbols))
                term = part.term
                for symbol, value in solved:
                    term = term.substitute(symbol, value)
                system.append(replace(part, term=term))
        while step := next(filter(None, map(self._solve, system)), None):
            solved.append(step)
            system = [replace(c, term=c.term.substitute(*step)) for c in system]
        choices = tuple(part for part in formula if isinstance(part, AnyOf)) + case.choices
        kept = tuple(dict.fromkeys(c for c in system if c.term.parts))
        return _Case(kept, tuple(solved), choices, case.products, written, frozenset(kinds))

    def _solve(self, constraint: Constraint) -> tuple[int, Term] | None:
        if constraint.is_equality and not constraint.is_hint:
            term = constraint.term
            for symbol in sorted(filter(self._symbols.varies, term.symbols), reverse=True):
                if (times := term.over(symbol)).is_constant and abs(times.constant) == 1:
                    return symbol, Term.symbol(symbol) - term * times
        return None

    def _factors(self, constraint: Constraint) -> tuple[int, Term]:
        """The stride that most of a constraint's products have, and what it is multiplied by."""
        varies = self._symbols.varies
        counts = Counter(
            symbol
            for monomial, _ in constraint.term.parts
            if any(map(varies, monomial))
            for symbol in monomial
            if not varies(symbol)
        )
        if not counts or constraint.is_hint or constraint.is_lemma:
            return 0, Term()
        stride = counts.most_common(1)[0][0]
        factor = constraint.term.over(stride)
        divisor = math.gcd(*(times for _, times in factor.parts))
        divisor = divisor if factor.parts[-1][1] > 0 else -divisor
        return stride, Term(tuple((monomial, times // divisor) for monomial, times in factor.parts))

    def _mixes(self, term: Term) -> bool:
        return len({s & 1 for s in term.symbols if self._symbols.varies(s)}) == 2

    def _product(self, case: _Case) -> tuple[int, Term] | None:
        """The next to split: of the products that relate the iterations, the most telling."""
        products = (p for p in (*map(self._factors, case.system), *case.written) if p[1].parts)
        left = [product for product in dict.fromkeys(products) if product not in case.products]
        best, fewest = next(iter(left), None), math.inf
        for product in (product for product in left if self._mixes(product[1])):
            cases = (self._with(case, each).system for each in _by_signs(*product))
            if (count := sum(project(system) is not None for system in cases)) < fewest:
                best, fewest = product, count
            if not fewest:
                break
        return best


def _by_signs(symbol: int, factor: Term) -> tuple[Formula, ...]:
    def lemma(formula: Formula) -> Formula:
        return transform(formula, lambda constraint: replace(constraint, is_lemma=True))

    stride = Term.symbol(symbol)
    cases = [equal(zero, 0) + lemma(equal(stride * factor, 0)) for zero in (factor, stride)]
    for a, b in itertools.product((stride, -stride), (factor, -factor)):
        cases.append(at_least(a, 1) + at_least(b, 1) + lemma(at_least((a - 1) * (b - 1), 0)))
    return tuple(cases)
