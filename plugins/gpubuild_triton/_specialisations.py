"""Chooses which of Triton's specialisations to build ahead of time.

At each launch Triton compiles for the integers that equal 1, and for the integers and addresses
that are multiples of 16. All 3ⁿ cases cannot be shipped, so these are, in order of preference:

1. Every array is aligned and in C order, and its strides and bounds are multiples of 16.
2. The same, but a bound may be anything if it is not on the contiguous axis: a count of rows.
3. As 2, with one input transposed, in a kernel that has at most two inputs with strides.
4. In a kernel with no strides of 1 among its parameters: as 2, with any bounds.
5. Every array is aligned and in C order, with any sizes.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from ._accesses import Accesses, Value

_MAX_TRANSPOSED = 2


class Specialisation(NamedTuple):
    """What one version assumes of the parameters, which are named by their positions."""

    ones: frozenset[int] = frozenset()
    multiples: frozenset[int] = frozenset()
    """Of 16: integers, and addresses."""


def specialisations(
    found: Accesses,
    pointers: Collection[int],
    hints: Mapping[int, int],
    never_one: Collection[int],
    never_aligned: Collection[int],
) -> list[Specialisation]:
    """`hints` says of some integers that they are usually 1, or multiples of 16."""
    ones = {k for k, hint in hints.items() if hint == 1}
    always = {*pointers, *(k for k, hint in hints.items() if hint == 16)}
    strides = _strides(found, {*found.sizes, *never_one, *always}, ones)
    usual = ones | {options[0] for options in strides.values()}
    inputs = [s for array, s in strides.items() if len(s) > 1 and not array & found.written]
    transposed = [usual - {s[0]} | {s[1]} for s in inputs if len(inputs) <= _MAX_TRANSPOSED]
    bounds = {bound for address in found.addresses for _, bound in address.bounds}
    wanted = [
        (usual, _needed(found, usual) | bounds),
        *((units, _needed(found, units)) for units in (usual, *transposed)),
        *[(usual, _needed(found, usual) - bounds)] * (not usual),
        (usual, set[int]()),
    ]
    made = (
        Specialisation(frozenset(units), frozenset((always | aligned) - units - {*never_aligned}))
        for units, aligned in wanted
    )
    return [each for each in dict.fromkeys(made) if each != Specialisation()]


def _strides(
    found: Accesses, excluded: Collection[int], ones: Collection[int]
) -> dict[frozenset[int], list[int]]:
    """For each array with no contiguous axis, the strides that may be 1, likeliest first.

    Strides are passed in the order of the axes, so in C order the last one is 1.
    """
    options: dict[frozenset[int], set[int]] = {}
    for address in found.addresses:
        if all(factors for _, factors in address.steps):
            alone = {k for _, factors in address.steps if len(factors) == 1 for k in factors}
            options.setdefault(address.pointers, set()).update(
                k for k in alone if k >= 0 and k not in excluded
            )
    return {
        array: sorted(strides.intersection(ones) or strides, reverse=True)
        for array, strides in sorted(options.items(), key=lambda item: sorted(item[0]))
        if strides
    }


def _needed(found: Accesses, ones: set[int]) -> set[int]:
    """The integers that must be multiples of 16 for the accesses to be vectors."""
    return {k for address in found.addresses for k in _needed_by(address, ones)}


def _needed_by(address: Value, ones: set[int]) -> Iterator[int]:
    if contiguous := {axis for axis, factors in address.steps if factors <= ones}:
        yield from address.terms
        yield from (bound for axis, bound in address.bounds if axis in contiguous)
