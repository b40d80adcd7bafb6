"""Python's integer operators in the IR, for operands that already have one type.

Bounds that are known of the operands prove that sums do not wrap and that divisions need no fixing.
They also decide types, so they cannot wait for the range analysis, which needs the finished IR.
"""

from __future__ import annotations

from gpubuild import ir
from gpubuild.analysis.ranges import intervals

from .emitter import Emitter
from .numbers import UNSIGNED

_RING = {"+": "add", "-": "sub", "*": "mul"}


def _bounded(out: Emitter, name: str, *operands: ir.Value) -> ir.Value:
    """An operation's result, whose bounds follow from those of its operands."""
    bounds = intervals.interval(name, [*map(out.bounds, operands)], ir.scalar_type(operands[0]))
    return out.within(out.apply(name, *operands), *bounds)


def _may_overflow(out: Emitter, value: ir.Value) -> bool:
    """Note an operation that is not proved to fit, and say whether to check it."""
    out.unproved += 1
    is_int = value.type is out.integer or (out.is_unbounded and ir.scalar_type(value).bits == 64)
    return out.checked and is_int


def _check_fits(
    out: Emitter, fits: ir.Value, result: ir.Value, expression: str, *values: ir.Value
) -> ir.Value:
    """Check an operation's result. It is kept from folding, so that its uses can be found."""
    if fits == ir.TRUE:
        return result
    fits, result = (out.copy(v) if isinstance(v, ir.Const) else v for v in (fits, result))
    if (bits := ir.scalar_type(result).bits) == 32:
        remedy = "write gb.i64(...) around an operand, or gb.u32(...) if it is meant to wrap"
    else:
        remedy = "write gb.u64(...) around an operand if it is meant to wrap"
    out.check(fits, f"{expression} overflows a {bits}-bit int: {remedy}", *values)
    out.overflows[fits] = result
    return result


def _position(out: Emitter, symbol: str, a: ir.Value, b: ir.Value) -> str | None:
    """The name of a result that spells out `global_idx` or `global_dim`, which always fit."""
    if a not in out.positions or b not in out.positions:
        return None
    (first, axis), (second, other_axis) = sorted(out.positions[v].split(".") for v in (a, b))
    name = {
        ("block_dim", "*", "block_idx"): "block_start",
        ("block_dim", "*", "grid_dim"): "global_dim",
        ("block_start", "+", "thread_idx"): "global_idx",
    }.get((first, symbol, second))
    return f"{name}.{axis}" if name and axis == other_axis else None


def ring(out: Emitter, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """`+`, `-` or `*`."""
    scalar, name = ir.scalar_type(a), _RING[symbol]
    low, high = intervals.unwrapped(name, out.bounds(a), out.bounds(b))
    if position := _position(out, symbol, a, b):
        high = min(high, scalar.maximum)
    if scalar.minimum <= low and high <= scalar.maximum:
        result = out.apply(f"{name}_nowrap" if scalar.is_signed else name, a, b)
        if position:
            out.positions[result] = position
        return out.within(result, low, high)
    result = out.apply(name, a, b)
    if _may_overflow(out, a):
        if symbol == "*":
            sign = out.apply("shr", result, scalar.bits - 1) if scalar.is_signed else 0
            fits = out.apply("eq", out.apply("mul_high", a, b), sign)
        elif not scalar.is_signed:
            fits = out.apply("ge", result, a) if symbol == "+" else out.apply("ge", a, b)
        else:
            second = out.apply("xor", b, result if symbol == "+" else a)
            fits = out.apply("ge", out.apply("and", out.apply("xor", a, result), second), 0)
        return _check_fits(out, fits, result, f"{{}} {symbol} {{}}", a, b)
    return result


def absolute(out: Emitter, a: ir.Value) -> ir.Value:
    scalar, low = ir.scalar_type(a), out.bounds(a)[0]
    if low >= 0:
        return a
    if low > scalar.minimum:
        return _bounded(out, "abs", a)
    result = out.apply("abs", a)
    if _may_overflow(out, a):
        return _check_fits(out, out.apply("ne", a, scalar.minimum), result, "abs({})", a)
    return result


def extreme(out: Emitter, name: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """`min` or `max`."""
    (a_low, a_high), (b_low, b_high) = out.bounds(a), out.bounds(b)
    if a_high <= b_low or b_high <= a_low:
        out.compared.update((a, b))
        return a if (a_high <= b_low) == (name == "min") else b
    return _bounded(out, name, a, b)


def check_divisor(out: Emitter, symbol: str, a: ir.Value, b: ir.Value) -> None:
    low, high = out.bounds(b)
    if out.checked and low <= 0 <= high:
        out.check(out.apply("ne", b, 0), f"division by zero in {{}} {symbol} {{}}", a, b)


def divide(out: Emitter, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """`//` or `%`, which round towards minus infinity."""
    scalar, (a_low, a_high), (low, high) = ir.scalar_type(a), out.bounds(a), out.bounds(b)
    check_divisor(out, symbol, a, b)
    if low == high > 0 and low & (low - 1) == 0:
        shift = low.bit_length() - 1
        result = out.apply("shr", a, shift) if symbol == "//" else out.apply("and", a, low - 1)
        if symbol == "%":
            out.truncations.add(result)
    elif a_low >= 0 and low >= 0:
        unsigned = (out.convert(value, UNSIGNED[scalar]) for value in (a, b))
        result = out.convert(out.apply("quot" if symbol == "//" else "rem", *unsigned), scalar)
    else:
        result = _floor(out, symbol, a, b)
    if symbol == "//" and a_low == scalar.minimum and low < 0 and _may_overflow(out, a):
        fits = out.apply("or", out.apply("ne", a, a_low), out.apply("ne", b, -1))
        return _check_fits(out, fits, result, "{} // {}", a, b)
    if symbol == "%":
        return out.within(result, min(low + 1, 0), max(high - 1, 0))
    if low > 0:
        return out.within(result, min(a_low // low, a_low // high), max(a_high // low, 0))
    return out.within(result, 0, a_high) if a_low >= 0 and low == 0 else result


def _floor(out: Emitter, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    scalar, low = ir.scalar_type(a), out.bounds(b)[0]
    if symbol == "//" and low > 0:
        # For a < 0, a // b is ~(~a // b).
        sign = out.apply("shr", a, scalar.bits - 1)
        unsigned = (
            out.convert(value, UNSIGNED[scalar]) for value in (out.apply("xor", a, sign), b)
        )
        return out.apply("xor", out.convert(out.apply("quot", *unsigned), scalar), sign)
    remainder = out.apply("rem", a, b)
    if low >= 0:
        rounded_up = out.apply("lt", remainder, 0)
    else:
        opposed = out.apply("lt", out.apply("xor", remainder, b), 0)
        rounded_up = out.apply("and", out.apply("ne", remainder, 0), opposed)
    if symbol == "//":
        return out.apply("sub", out.apply("quot", a, b), out.convert(rounded_up, scalar))
    return out.apply("select", rounded_up, out.apply("add", remainder, b), remainder)


def shift(out: Emitter, symbol: str, a: ir.Value, count: ir.Value) -> ir.Value:
    """`<<` or `>>`. A count that is negative, or is the width or more, shifts every bit out."""
    scalar, (a_low, a_high), (low, high) = ir.scalar_type(a), out.bounds(a), out.bounds(count)
    in_range: ir.Value = ir.TRUE
    if low < 0 or high >= scalar.bits:
        in_range = out.apply("lt", out.convert(count, UNSIGNED[scalar]), scalar.bits)
        low, high = 0, scalar.bits
    if symbol == ">>":
        if scalar.is_signed:
            result = out.apply("shr", a, out.apply("select", in_range, count, scalar.bits - 1))
        else:
            result = out.apply("select", in_range, out.apply("shr", a, count), 0)
        return out.within(result, min(a_low >> low, 0), max(a_high >> low, 0))
    result = out.apply("select", in_range, out.apply("shl", a, count), 0)
    if scalar.minimum <= a_low << high and a_high << high <= scalar.maximum:
        return out.within(result, min(a_low << high, 0), max(a_high << high, 0))
    if _may_overflow(out, a):
        fits = out.apply("eq", out.apply("shr", result, count), a)
        return _check_fits(out, fits, result, "{} << {}", a, count)
    return result


def bitwise(out: Emitter, symbol: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """`&`, `|` or `^`."""
    result = _bounded(out, {"&": "and", "|": "or", "^": "xor"}[symbol], a, b)
    if symbol == "&" and any(out.bounds(operand)[0] >= 0 for operand in (a, b)):
        is_mask = ir.scalar_type(a).is_signed or any(isinstance(v, ir.Const) for v in (a, b))
        if is_mask and result not in (a, b):
            out.truncations.add(result)
    return result
