"""Conditions on a launch under which a proof holds, and the guard that tests them.

A proviso is a set of conditions. Each is an invariant polynomial that must not be negative,
a guard's term that must be true, an `Either` or an `Induction`. None stands for a failed proof.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import cast

from .. import guards
from ..polynomials import Polynomial
from ._facts import ALWAYS, Poly, Proviso, bounds, sides, sort_key

__all__ = ["ALWAYS", "Induction", "Proviso", "as_guard", "both", "either"]

_MAX_ALTERNATIVES = 6
_MAX_COMPARED = 60


@dataclass(frozen=True)
class Either:
    alternatives: frozenset[Proviso]


@dataclass(eq=False)
class Induction:
    """That a loop keeps an invariant. What that takes is known only after the loop's body."""

    proviso: Proviso = ALWAYS


def both(*provisos: Proviso | None) -> Proviso | None:
    found = ALWAYS
    for proviso in provisos:
        if proviso is None:
            return None
        found |= proviso
    return found


def either(provisos: Iterable[Proviso | None]) -> Proviso | None:
    """The weakest that some proofs of one thing give. It takes no more once one is `ALWAYS`."""
    found: list[Proviso] = []
    for proviso in provisos:
        if proviso == ALWAYS:
            return ALWAYS
        if proviso is not None and not any(other <= proviso for other in found):
            found = [*(other for other in found if not proviso <= other), proviso]
    if len(found := found[:_MAX_ALTERNATIVES]) < 2:
        return found[0] if found else None
    common = frozenset.intersection(*found)
    alternatives: set[Proviso] = set()
    for proviso in found:
        match [*(rest := proviso - common)]:
            case [Either(inner)]:
                alternatives |= inner
            case _:
                alternatives.add(rest)
    return common | {Either(frozenset(alternatives))}


def as_guard(provisos: Iterable[Proviso]) -> list[guards.Term]:
    """Conditions that together imply the provisos, in an order that is the same in every build."""
    return _terms(_settled(ALWAYS.union(*provisos), ALWAYS), [])


def _settled(proviso: Proviso, assumed: Proviso) -> Proviso:
    """It without `Induction`s. Each holds by induction within its own proof."""
    found, pending, seen = set[Hashable](), list(proviso), set(assumed)
    choices: list[Either] = []
    while pending:
        if isinstance(condition := pending.pop(), Either):
            choices.append(condition)
        elif not isinstance(condition, Induction):
            found.add(condition)
        elif condition not in seen:
            seen.add(condition)
            pending += condition.proviso
    for choice in dict.fromkeys(choices):
        alternatives = {_settled(each, frozenset(seen)) for each in choice.alternatives}
        if ALWAYS not in alternatives:
            found.add(Either(frozenset(alternatives)))
    return frozenset(found)


def _terms(proviso: Proviso, known: list[Poly]) -> list[guards.Term]:
    """Its conditions, but for those that others imply. `known` are tested elsewhere."""
    ordered = sorted((c for c in proviso if isinstance(c, Polynomial)), key=sort_key)
    polys = {guards.at_most(*sides(poly)[::-1]): poly for poly in ordered}
    for term, poly in list(polys.items()):
        others = [*known, *(other for other in polys.values() if other is not poly)]
        if any(bounds(poly - o, only_inputs=True)[0] >= 0 for o in others[:_MAX_COMPARED]):
            del polys[term]
    rest: set[guards.Term] = set()
    for condition in proviso:
        if isinstance(condition, Either):
            options = [_terms(each, [*known, *polys.values()]) for each in condition.alternatives]
            if all(options):
                distinct = {guards.all_of(option) for option in options}
                rest.add(guards.any_of(sorted(distinct, key=lambda t: (guards.size(t), repr(t)))))
        elif not isinstance(condition, Polynomial):
            rest.add(cast(guards.Term, condition))
    return [*polys, *sorted(rest, key=repr)]
