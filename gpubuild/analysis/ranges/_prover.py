"""Proves that a polynomial is not negative, from the facts that hold at one place in a kernel."""

from __future__ import annotations

import enum
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .. import guards
from ..polynomials import Polynomial
from ._facts import (
    ALWAYS,
    Fact,
    Poly,
    Proviso,
    Slack,
    bounds,
    eliminated,
    floor_quotient,
    is_invariant,
    last_symbol,
    sign_of,
    tightened,
)
from ._provisos import both, either

_FACTS_OF_A_SYMBOL = 10
_MAX_FACTS = 400
"""In a scope, each of which is a copy. It is always right to know less."""
_DEEPEST_PROJECTION = 4
_STEPS_OF_A_PROOF = {False: 50, True: 200}
"""Without a guard and with one, where every way that succeeds is wanted and not just the first."""
_STEPS_OF_A_KERNEL = 15_000
"""After so many only intervals are used, so that a huge kernel still builds quickly."""
_MAX_TERMS = 32
_HUGE = 1 << 30
"""A goal with such a constant says that something fits its type."""


class Demand(enum.Enum):
    """What a proof may ask of a launch. A guard that ordinary launches fail only slows them."""

    NOTHING = enum.auto()
    SAFETY = enum.auto()
    """What a correct program most likely meets, since a check may fail otherwise."""
    CONVENIENCE = enum.auto()
    """Only that something is large enough, since a correct program need not meet the goal."""


@dataclass(frozen=True)
class Scope:
    """What holds at one place."""

    facts: tuple[Fact, ...] = ()
    """In the order in which they were learnt."""
    index: Mapping[Hashable, Any] = field(default_factory=dict)
    """The facts and their consequences, latest first, by last symbol; and what checks showed."""
    premises: tuple[guards.Term, ...] = ()
    """Conditions on the launch without which the place is not reached."""
    is_obscure: bool = False
    """Whether a condition that the facts do not capture decides if the place is reached."""

    def noting(self, key: Hashable, value: object) -> Scope:
        index = {**self.index, key: value}
        if len(index) > _MAX_FACTS:  # The first are about the kernel's own tests, which last.
            index = dict([*index.items()][: _MAX_FACTS // 4] + [*index.items()][-_MAX_FACTS // 4 :])
        return replace(self, index=index)

    def assuming(self, facts: Iterable[Fact]) -> Scope:
        new = tuple(fact for fact in facts if bounds(fact.poly)[0] < 0)
        if not new or len(self.facts) > _MAX_FACTS:
            return self
        index = dict(self.index)
        for fact in new:
            _insert(index, fact, _DEEPEST_PROJECTION)
        return replace(self, facts=self.facts + new, index=index)


def _insert(index: dict[Hashable, Any], fact: Fact, depth: int) -> None:
    """File a fact, and what it implies of earlier symbols: `k < n` and `0 <= k` give `0 < n`."""
    if not fact.poly.atoms or bounds(fact.poly)[0] >= 0:
        return
    fact = replace(fact, poly=tightened(fact.poly))
    symbol = last_symbol(fact.poly)
    if symbol.is_sparse and fact.sign < 0 and is_invariant(fact.poly + symbol.poly):
        fact = replace(fact, slack=max(fact.slack, Slack.WIDE))
    known = index.get(symbol, ())
    if symbol in fact.slope.atoms or any(other.implies(fact) for other in known):
        return
    index[symbol] = (fact, *(f for f in known if not fact.implies(f)))[:_FACTS_OF_A_SYMBOL]
    if depth and (sign := fact.sign):
        own = [f for f in (*known[:2], *symbol.facts) if f.sign == -sign]
        if sign < 0 and symbol.interval[0] >= 0 and not symbol.facts:
            own.append(Fact(symbol.poly - symbol.interval[0]))
        for other in own:
            if not other.slope.atoms:
                poly = fact.poly * abs(other.slope.constant) + fact.slope * sign * other.poly
                derived = Fact(poly, fact.proviso | other.proviso, max(fact.slack, other.slack))
                _insert(index, derived, depth - 1)


class Prover:
    """With `may_guard`, a proof may rest on a proviso."""

    def __init__(self, may_guard: bool) -> None:
        self._may_guard = may_guard
        self._left_in_all, self._left = _STEPS_OF_A_KERNEL, 0
        self._known: dict[tuple[Poly, Demand], Proviso | None] = {}
        self._known_in = Scope()

    def prove(self, goal: Poly, scope: Scope, demand: Demand) -> Proviso | None:
        """The proviso under which `goal >= 0`, or None if no proof was found."""
        last, self._known_in = self._known_in, scope
        if scope.facts is not last.facts or scope.is_obscure != last.is_obscure:
            self._known = {}
        self._left = min(_STEPS_OF_A_PROOF[self._may_guard], self._left_in_all)
        budget = self._left
        found = self._prove(goal, scope, demand if self._may_guard else Demand.NOTHING)
        self._left_in_all -= budget - self._left
        return found

    def _prove(self, goal: Poly, scope: Scope, demand: Demand) -> Proviso | None:
        low, high = bounds(goal)
        if low >= 0 or high < 0:
            return ALWAYS if low >= 0 else None
        if scope is self._known_in and (goal, demand) in self._known:
            return self._known[goal, demand]
        if demand is not Demand.NOTHING and is_invariant(goal):
            found = self._prove(goal, scope, Demand.NOTHING)
            if found != ALWAYS and _is_likely(goal, scope, demand):
                found = frozenset({goal // goal.variable_part.content})
        elif self._left <= 0 or len(goal.terms) > _MAX_TERMS:
            return None
        else:
            self._left -= 1
            found = either(self._attempts(goal, scope, demand))
        if scope is self._known_in and self._left > 0:
            self._known[goal, demand] = found
        return found

    def _attempts(self, goal: Poly, scope: Scope, demand: Demand) -> Iterator[Proviso | None]:
        """One for each way of doing without the goal's last symbol."""
        symbol = last_symbol(goal)
        slope = goal.quotient(symbol)
        sign, signed = self._signed(slope, scope, demand)
        is_fit = goal.constant >= _HUGE
        has_proof = False
        for fact, is_last_resort in (
            self._bounds_on(goal, sign, scope) if signed is not None else ()
        ):
            if not (has_proof and is_last_resort) and (step := eliminated(goal, slope, fact)):
                weaker, scale = step
                is_tight = fact.slack <= (Slack.WIDE if is_fit else Slack.NONE)
                inner = demand if is_tight else Demand.NOTHING
                proof = self._prove(weaker + (scale - 1), scope, inner)
                has_proof |= proof is not None and not any(map(_is_doubtful, proof))
                yield both(proof, signed, fact.proviso)
        if symbol.cases and not any(fact.sign == sign for fact in symbol.facts):
            found: Proviso | None = ALWAYS
            for poly, proviso, facts in symbol.cases:
                if found is not None:
                    instance = goal + slope * (poly - symbol.poly)
                    found = both(
                        found, proviso, self._prove(instance, scope.assuming(facts), demand)
                    )
            yield found

    def _signed(self, slope: Poly, scope: Scope, demand: Demand) -> tuple[int, Proviso | None]:
        """The sign of a coefficient, which may also be zero, and its proof."""
        likely = 1 if sum(times for _, times in slope.terms) >= 0 else -1
        mild = Demand.NOTHING if demand is Demand.NOTHING else Demand.CONVENIENCE
        if (sign := sign_of(slope)) != 0:
            return sign, ALWAYS
        if (proof := self._prove(slope * likely, scope, mild)) is not None:
            return likely, proof
        return -likely, self._prove(slope * -likely, scope, Demand.NOTHING)

    def _bounds_on(self, goal: Poly, sign: int, scope: Scope) -> Iterator[tuple[Fact, bool]]:
        """The lower (1) or upper (-1) bounds of the goal's last symbol that are worth trying.

        Each comes with whether it is worth it only if those before it have led to no proof.
        """
        symbol, roundabout, is_matched = last_symbol(goal), [], False
        learnt = [fact for fact in scope.index.get(symbol, ()) if fact.sign == sign]
        for fact in learnt:
            varying = {each for each in fact.poly.atoms if each.term is None}
            if varying <= goal.atoms:
                # A test of `block_idx * block_dim + thread_idx` says more than its parts' limits.
                is_matched |= len(varying) > 1 and fact.slack is Slack.NONE
                yield fact, False
            else:
                roundabout.append(fact)
        own = [fact for fact in symbol.facts if fact.sign == sign]
        if sign < 0 and symbol.division and symbol.term is None and self._may_guard:
            dividend, divisor, proviso = symbol.division
            for most, proof in self._invariant_bounds(dividend, scope):
                yield Fact(floor_quotient(most, divisor) - symbol.poly, proviso | proof), False
        yield from ((fact, is_matched) for fact in own)
        if not any(len(fact.poly.atoms) == 1 and not fact.proviso for fact in learnt + own):
            # The limit of a type says nothing about the data that a program is given.
            limit = symbol.interval[sign < 0]
            slack = Slack((abs(limit) > 1) + (abs(limit) > 1 << 16))
            yield Fact((symbol.poly - limit) * sign, slack=slack), is_matched or bool(slack)
        yield from ((fact, True) for fact in roundabout)

    def _invariant_bounds(self, poly: Poly, scope: Scope) -> Iterator[tuple[Poly, Proviso]]:
        """Some upper bounds that are the same throughout a launch."""
        if is_invariant(poly):
            yield poly, ALWAYS
            return
        self._left -= 1
        symbol = last_symbol(poly)
        slope = -poly.quotient(symbol)
        sign, signed = self._signed(slope, scope, Demand.CONVENIENCE)
        for fact, is_last_resort in self._bounds_on(poly, sign, scope):
            if self._left <= 0 or signed is None:
                return
            step = None if fact.slack or is_last_resort else eliminated(-poly, slope, fact)
            if step is not None and step[1] == 1:
                for most, proof in self._invariant_bounds(-step[0], scope):
                    yield most, proof | signed | fact.proviso


def _is_doubtful(condition: object) -> bool:
    """Whether it asks for something to be small, which only a proof that lost much would do."""
    return (
        isinstance(condition, Polynomial)
        and condition.constant < _HUGE // 1024
        and all(times < 0 for monomial, times in condition.terms if monomial)
    )


def _is_likely(goal: Poly, scope: Scope, demand: Demand) -> bool:
    """Whether launches of a correct program can be expected to meet an invariant goal."""
    if goal.constant >= _HUGE // 1024:
        return True
    signs = [times > 0 for monomial, times in goal.terms if monomial]
    kinds = {s.term.kind if isinstance(s.term, guards.Input) else "" for s in goal.atoms}
    if not any(signs):  # It asks for something to be small.
        return goal.constant > 0 and (demand is Demand.SAFETY or kinds == {"block"})
    # What the facts miss may be just what keeps `a[i + 1]`, or a thread past the end, in bounds.
    is_plain = all(signs) or (len(signs) == 2 and goal.constant >= 0 and "grid" not in kinds)
    return is_plain or not scope.is_obscure
