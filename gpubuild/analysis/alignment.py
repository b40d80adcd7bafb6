"""Alignment analysis: the powers of two that are known to divide integers and addresses.

If `i` is a multiple of 4, then `x[i]` in an array of floats that starts on 16 bytes is aligned to
16, and one wide access can serve `x[i]` to `x[i + 3]`.
"""

from __future__ import annotations

import math
from collections.abc import Mapping

from gpubuild import ir

from .affine import Polynomial, Subscripts

WIDEST = 16
"""The bytes of the widest access. Greater factors are not tracked."""


def _factor(number: int) -> int:
    """The greatest power of two, up to `WIDEST`, that divides a number."""
    number |= WIDEST
    return number & -number


class Alignments:
    """The alignments in one kernel.

    `multiples` holds what the launch guarantees: a power of two that divides an integer argument,
    or an address.
    """

    def __init__(self, kernel: ir.Kernel, multiples: Mapping[ir.Value, int]) -> None:
        self.subscripts = Subscripts(ir.definitions(kernel.body))
        self._factors: dict[ir.Value | ir.Variable, int] = {
            p.slots[0]: p.alignment for p in kernel.parameters if p.slots
        }
        self._factors.update(multiples.items())
        statements = [
            s for s in ir.walk(kernel.body) if isinstance(s, ir.Apply | ir.Read | ir.Write)
        ]
        while self._lower_factors(statements):
            pass

    def of_integer(self, value: ir.Value) -> int:
        """A power of two, up to `WIDEST`, that divides an integer."""
        return self._of_polynomial(self.subscripts.of(value))

    def of_address(self, address: ir.Address) -> int:
        """A power of two, up to `WIDEST`, that divides an address."""
        base, element = address.base, ir.pointer_type(address.base).element
        if isinstance(base, ir.Allocation):
            start = allocation_alignment(base)
        else:
            start = max(element.alignment, self._factors.get(base, 1))
        offset = self.subscripts.of(address.index) * Polynomial.of(element.size)
        return min(start, self._of_polynomial(offset + Polynomial.of(address.offset)))

    def _of_polynomial(self, polynomial: Polynomial) -> int:
        terms = (
            _factor(times) * math.prod(self._factors.get(v, 1) ** power for v, power in monomial)
            for monomial, times in polynomial.terms
        )
        return min([WIDEST, *terms])

    def _lower_factors(self, statements: list[ir.Apply | ir.Read | ir.Write]) -> bool:
        """One step towards the fixed point. A variable that is not yet written counts as zero."""
        changed, of = False, self.of_integer
        for statement in statements:
            match statement:
                case ir.Write(variable, value) if _is_integer(variable):
                    if (factor := of(value)) < self._factors.get(variable, WIDEST):
                        self._factors[variable], changed = factor, True
                case ir.Read(temp, variable) if _is_integer(variable):
                    self._factors[temp] = self._factors.get(variable, WIDEST)
                case ir.Apply(ir.Temp() as temp, "convert", (a,)) if _is_integer(temp):
                    self._factors[temp] = of(a) if _is_integer(a) else 1
        return changed


def _is_integer(value: ir.Value | ir.Variable) -> bool:
    return isinstance(value.type, ir.Scalar) and value.type.is_integer


def allocation_alignment(allocation: ir.Allocation) -> int:
    """As much alignment as costs no padding, and enough for the word of a narrow atomic."""
    free = _factor(allocation.size) if allocation.type.space is not ir.Space.LOCAL else 1
    return max(allocation.alignment, allocation.type.element.alignment, free, 4)
