"""Complex numbers, which are pairs of floats: their types, conversions and arithmetic.

A real operand gets an imaginary part of zero, as in NumPy, so that zeros come out with its signs.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from gpubuild import ir

from .conversions import convert
from .emitter import Emitter
from .kinds import POISON, Complex, Number, PickedConstant, Refusal, Value
from .numbers import (
    Numeric,
    cast,
    float_kind,
    float_operation,
    kind_of,
    numeric,
    own_value,
    typed,
    widen,
    wrap,
)


def has_complex(values: Iterable[Value]) -> bool:
    return any(isinstance(value, Complex) for value in values)


def real_or_complex(value: Value) -> Value:
    """A value that must be a number of either sort."""
    return value if isinstance(value, Complex) else numeric(value)


def parts(*values: Value) -> list[Numeric]:
    """The real and the imaginary part of each of some numbers."""
    pairs = (each.items if isinstance(each, Complex) else (each, 0.0) for each in values)
    return [numeric(part) for pair in pairs for part in pair]


def made(out: Emitter, real: Value, imag: Value) -> Complex:
    """A complex number of the type in which two real ones meet."""
    kind = float_kind(out, pair := (numeric(real), numeric(imag)))

    def in_kind(part: Numeric) -> Numeric:
        if kind_of(out, part) == kind and not getattr(part, "stored", None):
            return part
        if kind.weak and isinstance(part, PickedConstant):
            return PickedConstant(tuple(map(float, part.constants)), part.build)
        return typed(cast(out, part, kind.type), kind, [part])

    return Complex(tuple(map(in_kind, pair)))


def type_of(out: Emitter, *values: Value) -> ir.Complex:
    """The complex type in which some numbers meet."""
    return ir.Complex.of_part(float_kind(out, parts(*values)).type)


def is_weak(out: Emitter, *values: Value) -> bool:
    return float_kind(out, parts(*values)).weak


def constant_of(value: Value) -> Any:
    """The Python number that a weak constant is, or None."""
    if not all(isinstance(part, int | float) for part in parts(value)):
        return None
    return complex(*value.items) if isinstance(value, Complex) else numeric(value)


def folded(function: Callable[..., Any], values: Sequence[Value]) -> Value:
    """What Python gives for weak constants, or None if it is left to the device."""
    if None in (constants := [*map(constant_of, values)]):
        return None
    try:
        result = function(*constants)
    except (ArithmeticError, ValueError):
        return None
    if isinstance(result, complex):
        return Complex((float(result.real), float(result.imag)))
    return float(result) if isinstance(result, float) else bool(result)


def converted(out: Emitter, value: Value, datatype: ir.Complex) -> Complex:
    """A call of `gb.c64` or `gb.c128`."""
    return Complex(tuple(convert(out, part, datatype.part) for part in parts(value)))


def stored_as(out: Emitter, value: Value, datatype: ir.Complex) -> Complex:
    """A number as the type of the place that it is put in."""
    return from_parts(out, (cast(out, part, datatype.part) for part in parts(value)))


def from_parts(out: Emitter, values: Iterable[ir.Value]) -> Complex:
    return Complex(tuple(widen(out, value) for value in values))


def _operation(out: Emitter, values: Sequence[Value], compute: Callable[..., Value]) -> Value:
    """`compute` is given each operand's two parts, in the type in which they all meet."""
    results: list[Value] = []

    def in_one_type(*ready: ir.Value) -> ir.Value:
        results.append(compute(*ready))
        return ready[0]

    model = float_operation(out, parts(*values), in_one_type)
    if (result := results[0]) is POISON:
        raise Refusal("")
    kind = kind_of(out, model)

    def like_operands(number: Numeric) -> Numeric:
        if not kind_of(out, number).type.is_float:
            return number
        return typed(cast(out, number, kind.type), kind, [model])

    if isinstance(result, Complex):
        return Complex(tuple(map(like_operands, result.items)))
    return like_operands(result)


def inlined(out: Emitter, function: Callable[..., Any], *values: Value) -> Value:
    """A function of `complex_prelude`, in the type in which its arguments meet."""

    def compute(*ready: ir.Value) -> Value:
        pairs = zip(ready[::2], ready[1::2], strict=True)
        return out.inline(function, *(from_parts(out, pair) for pair in pairs))

    return _operation(out, values, compute)


def ring(out: Emitter, symbol: str, left: Value, right: Value) -> Value:
    """`+`, `-` or `*`."""

    def compute(a: ir.Value, b: ir.Value, c: ir.Value, d: ir.Value) -> Complex:
        if symbol != "*":
            name = "add" if symbol == "+" else "sub"
            return from_parts(out, (out.apply(name, a, c), out.apply(name, b, d)))
        real = out.apply("sub", out.apply("mul", a, c), out.apply("mul", b, d))
        imag = out.apply("add", out.apply("mul", a, d), out.apply("mul", b, c))
        return from_parts(out, (real, imag))

    return _operation(out, (left, right), compute)


def are_equal(out: Emitter, left: Value, right: Value) -> Value:
    def compute(a: ir.Value, b: ir.Value, c: ir.Value, d: ir.Value) -> Value:
        return wrap(out.apply("and", out.apply("eq", a, c), out.apply("eq", b, d)))

    return _operation(out, (left, right), compute)


def negated(out: Emitter, part: Numeric) -> Numeric:
    """The opposite of one part."""
    if isinstance(part, PickedConstant):
        return PickedConstant(tuple(-float(each) for each in part.constants), part.build)
    if isinstance(part, Number):
        return typed(out.apply("neg", own_value(out, part)), kind_of(out, part), [part])
    return -part


def conjugate(out: Emitter, value: Value, /) -> Value:
    if not isinstance(value, Complex):
        return numeric(value)
    real, imag = made(out, *value.items).items
    return Complex((real, negated(out, imag)))


def part_of(out: Emitter, value: Value, name: str) -> Numeric:
    """`.real` or `.imag`, of a real number too."""
    if isinstance(value, Complex):
        return numeric(made(out, *value.items).items[name == "imag"])
    if name == "real":
        return numeric(value)
    kind = kind_of(out, numeric(value))
    return typed(ir.const(kind.type, 0), kind)
