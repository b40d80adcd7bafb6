"""IR values with Python's operators, so that a formula reads as one.

A backend may fuse any product into any sum that uses it, and not into another. So where a rounding
error is recovered (`sum_and_error`), each operand is an exact product or no product at all.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from gpubuild import ir

from . import _coefficients

Operand: TypeAlias = "Expression | float"


@dataclass(frozen=True)
class Format:
    """A binary floating-point format, and the numbers that were derived for it."""

    real: ir.Scalar
    unsigned: ir.Scalar
    signed: ir.Scalar
    fraction_bits: int
    bias: int
    numbers: dict[str, tuple[float, ...]]

    @property
    def least_normal(self) -> float:
        return 2.0 ** (1 - self.bias)

    @property
    def integers_from(self) -> float:
        """From here to twice this, the floats are the integers."""
        return 2.0**self.fraction_bits


_FORMATS = {
    32: Format(ir.F32, ir.U32, ir.I32, 23, 127, _coefficients.F32),
    64: Format(ir.F64, ir.U64, ir.I64, 52, 1023, _coefficients.F64),
}


@dataclass(frozen=True)
class Expression:
    """A value, with the builder that operations on it are emitted to."""

    builder: ir.Builder
    value: ir.Value

    @property
    def format(self) -> Format:
        """The float format that is as wide as this value."""
        return _FORMATS[ir.scalar_type(self.value).bits]

    def apply(self, operation: str, *others: Operand) -> Expression:
        operands = (other.value if isinstance(other, Expression) else other for other in others)
        return Expression(self.builder, self.builder.apply(operation, self.value, *operands))

    def constant(self, number: float) -> Expression:
        """A constant of this value's type."""
        return Expression(self.builder, ir.const(ir.scalar_type(self.value), number))

    def __add__(self, other: Operand) -> Expression:
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> Expression:
        return self.apply("sub", other)

    def __mul__(self, other: Operand) -> Expression:
        return self.apply("mul", other)

    def __truediv__(self, other: Operand) -> Expression:
        return self.apply("div", other)

    __radd__, __rmul__ = __add__, __mul__

    def __rsub__(self, other: float) -> Expression:
        return self.constant(other) - self

    def __rtruediv__(self, other: float) -> Expression:
        return self.constant(other) / self

    def __neg__(self) -> Expression:
        return self.apply("neg")

    def __abs__(self) -> Expression:
        return self.apply("abs")

    def __and__(self, other: Operand) -> Expression:
        return self.apply("and", other)

    def __or__(self, other: Operand) -> Expression:
        return self.apply("or", other)

    def __xor__(self, other: Operand) -> Expression:
        return self.apply("xor", other)

    def __invert__(self) -> Expression:
        return self.apply("not")

    def __lshift__(self, other: Operand) -> Expression:
        return self.apply("shl", other)

    def __rshift__(self, other: Operand) -> Expression:
        return self.apply("shr", other)

    def __lt__(self, other: Operand) -> Expression:
        return self.apply("lt", other)

    def __le__(self, other: Operand) -> Expression:
        return self.apply("le", other)

    def __gt__(self, other: Operand) -> Expression:
        return self.apply("gt", other)

    def __ge__(self, other: Operand) -> Expression:
        return self.apply("ge", other)

    def equals(self, other: Operand) -> Expression:
        return self.apply("eq", other)

    def convert(self, scalar: ir.Scalar) -> Expression:
        return Expression(self.builder, self.builder.convert(self.value, scalar))

    def _bitcast(self, scalar: ir.Scalar) -> Expression:
        return Expression(self.builder, self.builder.apply("bitcast", self.value, result=scalar))

    def bits(self) -> Expression:
        """A float's bits, as an unsigned integer."""
        return self._bitcast(self.format.unsigned)

    def as_float(self) -> Expression:
        """The float with these bits."""
        return self._bitcast(self.format.real)

    def low_bits(self, offset: int = 0) -> Expression:
        """An integer whose low bits are those of this small, whole float plus `offset`.

        Few vector units convert doubles to integers, and none saturates as `convert` must.
        """
        return (self + (1.5 * self.format.integers_from + offset)).bits()

    def rint(self) -> Expression:
        return self.apply("rint")

    def sqrt(self) -> Expression:
        return self.apply("sqrt")

    def with_sign_of(self, other: Expression) -> Expression:
        return self.apply("copysign", other)

    def at_most(self, limit: Operand) -> Expression:
        """Unlike `min`, this keeps a NaN, and is one instruction on x86."""
        return select(self > limit, limit, self)

    def at_least(self, limit: Operand) -> Expression:
        return select(self < limit, limit, self)

    def leading(self, parts: int = 2) -> Expression:
        """The leading half (or third) of the digits: two (or three) such multiply exactly."""
        digits = self.format.fraction_bits + 1
        return (self.bits() & -(1 << (digits - digits // parts))).as_float()

    def polynomial(self, name: str) -> Expression:
        """The named polynomial at this value."""
        *rest, last = self.format.numbers[name]
        total = self.constant(last)
        for coefficient in reversed(rest):
            total = total * self + coefficient
        return total

    def odd_series(self, name: str) -> Expression:
        """x + x**3 * P(x**2), for the named polynomial P."""
        square = self * self
        return self + self * (square * square.polynomial(name))


def select(condition: Expression, if_true: Operand, if_false: Operand) -> Expression:
    """One of two values, of which at least one is an `Expression`."""
    return condition.apply("select", if_true, if_false)


def sum_and_error(large: Expression, small: Operand) -> tuple[Expression, Expression]:
    """The rounded sum and its rounding error, if `large` is zero or the larger in magnitude."""
    total = large + small
    return total, (large - total) + small


def scale(x: Expression, exponent: Expression) -> Expression:
    """x * 2**exponent, for a whole float up to twice the bias in magnitude, less two."""
    form = x.format
    both = exponent.low_bits(2 * form.bias)
    half = both >> 1
    first, second = half << form.fraction_bits, (both - half) << form.fraction_bits
    return x * first.as_float() * second.as_float()


def decompose(x: Expression) -> tuple[Expression, Expression]:
    """(m, e) with x = m * 2**e and m between sqrt(1/2) and sqrt(2), for a positive, finite x."""
    form = x.format
    subnormal = x < form.least_normal
    normal = select(subnormal, x * form.integers_from, x)
    least = x.constant(0.5**0.5).bits()
    shifted = normal.bits() + (x.constant(1).bits() - least)
    mantissa = ((shifted & ((1 << form.fraction_bits) - 1)) + least).as_float()
    biased = ((shifted >> form.fraction_bits) | x.constant(form.integers_from).bits()).as_float()
    bias = x.constant(form.integers_from + form.bias)
    return mantissa, biased - select(subnormal, bias + form.fraction_bits, bias)
