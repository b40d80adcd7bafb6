"""Affine indices: integer values as polynomials of the values that cannot be taken apart.

`a[i, j + 1]` has the index `i*n + j + 1`. So it is one element past `a[i, j]`, and its stride along
`i` is the coefficient `n`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from gpubuild import ir

from . import polynomials

Polynomial: TypeAlias = polynomials.Polynomial[ir.Value]
_MAX_TERMS = 24


class Subscripts:
    """The polynomials of integer values, which hold modulo the range of each value's type.

    With `widening`, they also look through conversions to a wider type, and so hold only where
    nothing has wrapped. `equal` names values that are known to equal others.
    """

    def __init__(
        self,
        definitions: Mapping[ir.Value, ir.Statement],
        widening: bool = False,
        equal: Mapping[ir.Value, ir.Value] | None = None,
    ) -> None:
        self._definitions, self._widening = definitions, widening
        self._known = {a: Polynomial.of(b) for a, b in (equal or {}).items()}

    def of(self, value: ir.Value) -> Polynomial:
        """The polynomial of an integer value."""
        pending = [value]
        while pending:  # A chain of additions may be longer than Python's stack.
            if (top := pending[-1]) in self._known:
                pending.pop()
                continue
            name, operands = self._operation(top)
            if missing := [operand for operand in operands if operand not in self._known]:
                pending += missing
                continue
            found = _evaluate(name, [self._known[operand] for operand in operands])
            if found is not None and not self._widening:
                found = found.wrapped(ir.scalar_type(top).bits)
            small = found is not None and len(found.terms) <= _MAX_TERMS
            self._known[top] = found if found is not None and small else Polynomial.of(top)
        return self._known[value]

    def _operation(self, value: ir.Value) -> tuple[str, Sequence[ir.Value]]:
        statement = self._definitions.get(value)
        if not isinstance(statement, ir.Apply):
            return "", ()
        types = {value.type, *(operand.type for operand in statement.operands)}
        words = [t for t in types if isinstance(t, ir.Scalar) and t.is_integer and t.bits >= 32]
        if len(words) < len(types) or (len({t.bits for t in words}) > 1 and not self._widening):
            return "", ()
        return statement.operation.removesuffix("_nowrap"), statement.operands

    def axes(self, index: ir.Value) -> tuple[list[Polynomial], list[Polynomial]]:
        """A flat index as a subscript for each axis, and the offset and extents that join them."""
        name, operands = self._operation(index)
        joints = []
        if name == "add" and self._operation(operands[1])[0] == "flat_index":
            joints, index = [self.of(operands[0])], operands[1]
        subscripts = []
        while (step := self._operation(index))[0] == "flat_index":
            index, extent, column = step[1]
            joints.append(self.of(extent))
            subscripts.append(self.of(column))
        return [self.of(index), *reversed(subscripts)], joints


def _evaluate(name: str, operands: Sequence[Polynomial]) -> Polynomial | None:
    match name, operands:
        case "add", (a, b):
            return a + b
        case "sub", (a, b):
            return a - b
        case "mul", (a, b):
            return a * b
        case "neg", (a,):
            return Polynomial() - a
        case "flat_index", (row, extent, column):
            return row * extent + column
        case "shl", (a, count) if not count.atoms and 0 <= count.constant < 31:
            return a * Polynomial.of(1 << count.constant)
        case "convert" | "bitcast", (a,):
            return a
    return None
