"""Conversions that a kernel spells out, and those that a store or an annotation makes."""

from __future__ import annotations

import math

from gpubuild import ir

from . import widening
from .emitter import Emitter
from .kinds import Number, PickedConstant, Refusal, Value, describe
from .numbers import LONG, Kind, Numeric, cast, constant, kind_of, numeric, typed, widen


def check_range(out: Emitter, value: ir.Value, scalar: ir.Scalar, remedy: str) -> None:
    """Fail unless an integer type holds the value of an integer."""
    own, (low, high) = ir.scalar_type(value), out.bounds(value)
    if not out.checked or (scalar.minimum <= low and high <= scalar.maximum):
        return
    fits: ir.Value = ir.TRUE
    if low < scalar.minimum:
        fits = out.apply("ge", value, ir.const(own, scalar.minimum))
    if high > scalar.maximum:
        fits = out.apply("and", fits, out.apply("le", value, ir.const(own, scalar.maximum)))
    out.check(fits, f"{{}} does not fit in {scalar}: {remedy}", value)


def _truncated(out: Emitter, value: ir.Value, scalar: ir.Scalar) -> ir.Value:
    """A float as an integer, which must hold it."""
    if out.checked:
        below = ir.const(ir.scalar_type(value), scalar.minimum - 1)
        above = out.apply("gt" if below.value < scalar.minimum else "ge", value, below)
        fits = out.apply("and", above, out.apply("lt", value, scalar.maximum + 1))
        remedy = "clamp it with min() and max() first" if scalar.bits < 64 else "keep it a float"
        if scalar is ir.I32:
            remedy = f"convert it with gb.i64(...), or {remedy}"
        out.check(fits, f"{{}} does not fit in {scalar}: {remedy}", value)
    return out.convert(value, scalar)


def _constants(value: Numeric, scalar: ir.Scalar) -> list[ir.Const]:
    """A weak constant in a type, or each one of a choice. A float loses its fraction."""
    assert not isinstance(value, Number)
    numbers = value.constants if isinstance(value, PickedConstant) else (value,)
    if scalar.is_integer:
        return [constant(math.trunc(n) if abs(n) < math.inf else n, scalar) for n in numbers]
    is_huge = [isinstance(n, int) and abs(n) >= 2**1023 for n in numbers]
    return [
        (constant(n, scalar) if h else ir.const(scalar, n))
        for n, h in zip(numbers, is_huge, strict=True)
    ]


def convert(out: Emitter, value: Numeric, scalar: ir.Scalar) -> Numeric:
    """A call of one of NumPy's types. As there, an integer wraps, and a constant must fit."""
    if not isinstance(value, Number):
        constants = _constants(value, scalar)
        return widen(
            out, value.build(constants) if isinstance(value, PickedConstant) else constants[0]
        )
    if not scalar.is_integer or (scalar is ir.I64 and value.type.is_signed):
        return widen(out, cast(out, value, scalar))
    if value.type.is_float:
        return widen(out, _truncated(out, value.value, scalar))
    return widen(out, wrapped(out, value, scalar))


def wrapped(out: Emitter, value: Number, scalar: ir.Scalar) -> ir.Value:
    """An integer's low bits. Arithmetic that leads only to these may overflow."""
    result = cast(out, value, scalar)
    if scalar.bits > value.type.bits or isinstance(result, ir.Const):
        return result
    if result is value.value and out.checked:
        result = out.within(out.copy(result), *out.bounds(result))
    out.truncations.add(result)
    return result


def to_int(out: Emitter, value: Numeric) -> Numeric:
    """`int(value)`, which has 64 bits where 32 would change it or it heads for a 64-bit place."""
    narrow = Kind(out.integer)
    if not isinstance(value, Number):
        sizes = [int(each.value) for each in _constants(value, ir.I64)]
        kind = narrow if out.holds(min(sizes), max(sizes)) else LONG
        constants = _constants(value, kind.type)
        return typed(
            value.build(constants) if isinstance(value, PickedConstant) else constants[0], kind
        )
    if value.type.is_float:
        kind = LONG if out.site in out.findings.widened else narrow
        result = typed(_truncated(out, value.value, kind.type), kind)
        if kind.type is ir.I32 and isinstance(result, Number):
            result.origin = widening.Origin([], out.site, widening.FROM_FLOAT)
        return result
    kind = narrow if out.holds(*out.bounds(value.value)) else LONG
    check_range(out, value.value, kind.type, "keep it a gb.u64")
    result = typed(out.convert(value.value, kind.type), kind, [value])
    if isinstance(result, Number) and result.origin:
        result.origin.is_numpy = False
    return result


def require_integer(out: Emitter, value: Value, scalar: ir.Scalar, place: str) -> Numeric:
    """A number for a place whose type is not a float."""
    number = numeric(value)
    if kind_of(out, number).type.is_float:
        spelled = "int" if scalar is out.integer else f"gb.{scalar}"
        if out.is_generic:  # The other overloads have other types.
            spelled = "array.dtype.type"
        raise Refusal(
            f"{describe(number)} cannot be put in {place}, whose type is {scalar}",
            "Compare it with something."
            if scalar is ir.BOOL
            else f"Write `{spelled}(...)` to truncate it, or `round(...)`. To divide integers, "
            "use `//`.",
        )
    return number


def storable(out: Emitter, value: Value, scalar: ir.Scalar, place: str) -> ir.Value:
    """A number as the type of the place that it is put in. An i32 or an i64 must hold it."""
    number = numeric(value) if scalar.is_float else require_integer(out, value, scalar, place)
    if not (isinstance(number, Number) and scalar.is_integer and number.type.is_integer):
        return cast(out, number, scalar)
    if scalar not in (ir.I32, ir.I64):
        return wrapped(out, number, scalar)
    check_range(out, number.value, scalar, f"to wrap it, write gb.{scalar}(...)")
    return cast(out, number, scalar)
