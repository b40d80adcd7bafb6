"""Finds what a launch must guarantee for runs of adjacent iterations to make wide accesses.

Four iterations of `y[i, j] = x[i, j]` from a `j` that is a multiple of 4 can be one load and one
store, if both arrays start on 16 bytes and their rows' length is a multiple of 4.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

from gpubuild import ir
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.transforms.cloning import substitute

from .arithmetic import all_of

_MAX_RUN = 8
_MAX_STEP = 4


def are_aligned(host: ir.Builder, pointers: Iterable[ir.Value], size: int) -> ir.Value:
    addresses = (host.apply("address_bits", pointer) for pointer in pointers)
    bits = reduce(lambda a, b: host.apply("or", a, b), addresses)
    return is_multiple(host, bits, size)


def is_multiple(host: ir.Builder, value: ir.Value, power_of_two: int) -> ir.Value:
    return host.apply("eq", host.apply("and", value, power_of_two - 1), 0)


@dataclass(frozen=True)
class Wide:
    """The conditions for `run` iterations at a time."""

    run: int
    pointers: tuple[ir.Value, ...]
    """They must be multiples of the widest access."""
    strides: tuple[ir.Value, ...]
    """They must be multiples of `run`."""
    is_complete: bool
    """Whether every access that moves with the index is then wide."""

    def divides(self, host: ir.Builder, extents: Iterable[ir.Value]) -> ir.Value:
        """Whether the shapes allow it, wherever the arrays lie."""
        return all_of(host, [is_multiple(host, v, self.run) for v in (*self.strides, *extents)])

    def assume(self, body: ir.Body) -> ir.Body:
        """A body whose strides are seen to be multiples."""
        b, bits = ir.Builder(body[0].location), self.run.bit_length() - 1
        known = {v: b.apply("mul_nowrap", b.apply("shr", v, bits), self.run) for v in self.strides}
        return b.finish() + substitute(body, known)


def find_wide(
    loops: Iterable[tuple[ir.Temp, ir.Body]],
    subscripts: Subscripts,
    varying: Collection[object],
    fixed: Sequence[ir.Value],
    size: int,
) -> Wide | None:
    """For some loops, each an index and a body. The host knows the `fixed` values.

    `varying` is what depends on those indices, and `size` the bytes of the widest access.
    """
    found: list[tuple[ir.Access, list[ir.Value], int]] = []
    is_complete = True
    for index, body in loops:
        for access in (a for a in ir.accesses(body) if a.address.index in varying):
            base, rest = access.address.base, subscripts.of(access.address.index)
            # With a step of 2, `x[2 * j]` and `x[2 * j + 1]` fill a run between them.
            step = min(max(rest.coefficient(index).constant, 1), _MAX_STEP)
            rest -= Polynomial.of(index) * step + rest.constant % step
            choices = [[v for v in fixed if v in dict(m)] for m, _ in rest.variable_part.terms]
            if (
                not isinstance(access, ir.Atomic)
                and any(access is statement for statement in body)
                and base in fixed
                and ir.pointer_type(base).element is ir.accessed_type(access)
                and not any(atom in varying for atom in rest.atoms)
                and all(choices)
                and all(ir.scalar_type(each[-1]).is_signed for each in choices)
            ):
                found.append((access, [each[-1] for each in choices], rest.constant))
            else:
                is_complete = False
    if not found:
        return None
    run = min(size // min(ir.accessed_type(access).size for access, _, _ in found), _MAX_RUN)
    kept = [each for each in found if each[2] % run == 0]
    pointers = {access.address.base: None for access, _, _ in kept}
    strides = [value for value in fixed if any(value in own for _, own, _ in kept)]
    is_complete = is_complete and len(kept) == len(found)
    return Wide(run, tuple(pointers), tuple(strides), is_complete) if kept else None
