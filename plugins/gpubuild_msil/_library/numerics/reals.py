"""Floats with Python's operators, so that the formulas of geometry read as they do on paper."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from gpubuild import ir

from ..._machine.emitter import Emitter
from ..._machine.values import Struct, inside, number
from ..._metadata.types import Type
from ..registry import Call


@dataclass(frozen=True)
class Real:
    """A float. Each operator emits one operation, and a comparison gives an IR bool."""

    e: Emitter
    value: ir.Value

    def _operand(self, other: Real | float) -> ir.Value:
        if isinstance(other, Real):
            return other.value
        return ir.const(ir.scalar_type(self.value), other)

    def apply(self, name: str, *others: Real | float) -> Real:
        """An IR operation, with this as its first operand."""
        return Real(self.e, self.e.op(name, self.value, *map(self._operand, others)))

    def constant(self, value: float) -> Real:
        """A number of the same type."""
        return Real(self.e, self._operand(value))

    def unless(self, condition: ir.Value, other: Real | float) -> Real:
        """This, or the other where a condition holds."""
        return Real(self.e, self.e.op("select", condition, self._operand(other), self.value))

    def __add__(self, other: Real | float) -> Real:
        return self.apply("add", other)

    def __sub__(self, other: Real | float) -> Real:
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> Real:
        return self.constant(other) - self

    def __mul__(self, other: Real | float) -> Real:
        return self.apply("mul", other)

    def __truediv__(self, other: Real | float) -> Real:
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> Real:
        return self.constant(other) / self

    def __neg__(self) -> Real:
        return self.apply("neg")

    def __abs__(self) -> Real:
        return self.apply("abs")

    def __lt__(self, other: Real | float) -> ir.Value:
        return self.apply("lt", other).value

    def __gt__(self, other: Real | float) -> ir.Value:
        return self.apply("gt", other).value

    def __ge__(self, other: Real | float) -> ir.Value:
        return self.apply("ge", other).value


def reals(c: Call, *positions: int) -> list[Real]:
    """The numbers that some arguments are made of, in order. By default, it takes all of them."""
    given = (c.value(position) for position in positions or range(len(c.arguments)))
    parts = (part for value in given for part in inside(value) if not isinstance(part, Struct))
    return [Real(c.m, number(part)) for part in parts]


def pack(type_: Type, parts: Iterable[Real | float], scalar: ir.Scalar = ir.F32) -> Struct:
    """A struct of floats."""
    return Struct(
        tuple(p.value if isinstance(p, Real) else ir.const(scalar, p) for p in parts), type_
    )
