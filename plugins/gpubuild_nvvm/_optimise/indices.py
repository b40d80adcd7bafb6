"""What can be told about an index from the arithmetic that makes it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from gpubuild import ir

WIDEST = 16
"""The bytes of the widest access."""

_MAX_TERMS = 8


class Sum(NamedTuple):
    """An integer as a constant plus multiples of other values, modulo its type's range."""

    terms: frozenset[tuple[ir.Value, int]]
    constant: int


def _factor(number: int) -> int:
    """The greatest power of two, up to `WIDEST`, that divides a number."""
    number |= WIDEST
    return number & -number


class Indices:
    """The sums and the alignments in one kernel.

    `multiples` holds what the launch guarantees: a power of two that divides an integer argument,
    or an address.
    """

    def __init__(self, kernel: ir.Kernel, multiples: Mapping[ir.Value, int]) -> None:
        self._multiples = {p.slots[0]: p.alignment for p in kernel.parameters if p.slots} | {
            **multiples
        }
        self._sums: dict[ir.Value, Sum] = {}
        self._factors: dict[ir.Value | ir.Variable, int] = {}
        statements = [
            s for s in ir.walk(kernel.body) if isinstance(s, ir.Apply | ir.Read | ir.Write)
        ]
        for statement in statements:
            if isinstance(statement, ir.Apply):
                self._add_sum(statement)
        while self._lower_factors(statements):
            pass

    def sum(self, value: ir.Value) -> Sum:
        if isinstance(value, ir.Const) and value.type.is_integer:
            return Sum(frozenset(), int(value.value))
        return self._sums.get(value) or Sum(frozenset({(value, 1)}), 0)

    def _add_sum(self, statement: ir.Apply) -> None:
        temp, name = statement.result, statement.operation.removesuffix("_nowrap")
        if temp is None or temp.type not in (ir.I32, ir.I64, ir.U32, ir.U64):
            return
        scalar, sums = ir.scalar_type(temp), [self.sum(value) for value in statement.operands]
        if name in ("add", "sub"):
            parts = [(sums[0], 1), (sums[1], 1 if name == "add" else -1)]
        elif name in ("mul", "flat_index") and not (sums[0].terms and sums[1].terms):
            known, other = sorted(sums[:2], key=lambda each: bool(each.terms))
            parts = [(other, known.constant), *((column, 1) for column in sums[2:])]
        elif name == "shl" and not sums[1].terms:
            parts = [(sums[0], 1 << sums[1].constant % scalar.bits)]
        elif name in ("convert", "bitcast") and _same_bits(statement.operands[0], scalar):
            parts = [(sums[0], 1)]
        else:
            return
        terms: dict[ir.Value, int] = {}
        for part, scale in parts:
            for value, times in part.terms:
                terms[value] = terms.get(value, 0) + times * scale
        half = 1 << scalar.bits - 1

        def wrap(number: int) -> int:
            return (number + half) % (2 * half) - half

        if len(terms) <= _MAX_TERMS:
            kept = frozenset((value, wrap(times)) for value, times in terms.items() if wrap(times))
            self._sums[temp] = Sum(kept, wrap(sum(part.constant * scale for part, scale in parts)))

    def factor(self, value: ir.Value) -> int:
        """A power of two, up to `WIDEST`, that divides an integer."""
        terms, constant = self.sum(value)
        products = (
            _factor(times) * self._factors.get(term, self._multiples.get(term, 1))
            for term, times in terms
        )
        return min(_factor(constant), *products, WIDEST)

    def _lower_factors(self, statements: list[ir.Apply | ir.Read | ir.Write]) -> bool:
        """One round, in which a variable that is not yet written counts as zero."""
        changed = False
        for statement in statements:
            match statement:
                case ir.Write(variable, value) if _is_integer(variable):
                    if (factor := self.factor(value)) < self._factors.get(variable, WIDEST):
                        self._factors[variable], changed = factor, True
                case ir.Read(temp, variable) if _is_integer(variable):
                    self._factors[temp] = self._factors.get(variable, WIDEST)
                case ir.Apply(ir.Temp() as temp, "mul" | "mul_nowrap", (a, b)) if _is_integer(temp):
                    self._factors[temp] = min(self.factor(a) * self.factor(b), WIDEST)
                case ir.Apply(ir.Temp() as temp, "convert", (a,)) if _is_integer(temp):
                    self._factors[temp] = self.factor(a) if _is_integer(a) else 1
        return changed

    def alignment(self, address: ir.Address) -> int:
        """A power of two, up to `WIDEST`, that divides an address."""
        base, element = address.base, ir.pointer_type(address.base).element
        if isinstance(base, ir.Allocation):
            start = allocation_alignment(base)
        else:
            start = max(element.alignment, self._multiples.get(base, 1))
        terms, constant = self.sum(address.index)
        steps = (
            _factor(times * element.size) * self._factors.get(term, self._multiples.get(term, 1))
            for term, times in terms
        )
        return min(start, _factor(constant * element.size + address.offset), *steps)


def _is_integer(value: ir.Value | ir.Variable) -> bool:
    return isinstance(value.type, ir.Scalar) and value.type.is_integer


def _same_bits(value: ir.Value, scalar: ir.Scalar) -> bool:
    return _is_integer(value) and ir.scalar_type(value).bits == scalar.bits


def allocation_alignment(allocation: ir.Allocation) -> int:
    """As much alignment as costs no padding, and enough for the word of a narrow atomic."""
    free = _factor(allocation.size) if allocation.type.space is not ir.Space.LOCAL else 1
    return max(allocation.alignment, allocation.type.element.alignment, free, 4)
