"""The arithmetic of `System.Numerics.Complex`."""

from __future__ import annotations

import math

from gpubuild import ir

from .._machine import layout
from .._machine.emitter import Emitter
from .._machine.values import Struct, Value, misuse, number
from .._metadata.types import DOUBLE, Named
from .registry import Call, provides

_COMPLEX = "System.Numerics.Complex"
_Pair = tuple[ir.Value, ir.Value]
_ZERO = ir.const(ir.F64, 0)


def _parts(c: Call, position: int) -> _Pair:
    if layout.scalar_of(c.type(position)):
        return c.m.convert(c.scalar(position), ir.F64), _ZERO
    if not isinstance(value := c.value(position), Struct) or len(value.parts) != 2:
        raise misuse(value, "a `Complex`")
    return number(value.parts[0]), number(value.parts[1])


def make(real: ir.Value, imaginary: ir.Value) -> Struct:
    return Struct((real, imaginary), Named(_COMPLEX))


@provides(_COMPLEX, ".ctor op_Implicit")
def _create(c: Call) -> Value:
    return make(*(map(c.scalar, (0, 1)) if c.name == ".ctor" else _parts(c, 0)))


@provides(_COMPLEX, "FromPolarCoordinates Exp")
def _polar(c: Call) -> Value:
    size, angle = _parts(c, 0) if c.name == "Exp" else (c.scalar(0), c.scalar(1))
    size = c.m.op("exp", size) if c.name == "Exp" else size
    return make(*(c.m.op("mul", size, c.m.op(name, angle)) for name in ("cos", "sin")))


@provides(_COMPLEX, "get_Real get_Imaginary get_Magnitude Abs get_Phase Conjugate op_UnaryNegation")
def _unary(c: Call) -> Value:
    real, imaginary = _parts(c, 0)
    match c.name:
        case "get_Real" | "get_Imaginary":
            return real if c.name == "get_Real" else imaginary
        case "get_Magnitude" | "Abs":
            return c.m.op("hypot", real, imaginary)
        case "get_Phase":
            return c.m.op("atan2", imaginary, real)
        case _:
            return make(
                real if c.name == "Conjugate" else c.m.op("neg", real), c.m.op("neg", imaginary)
            )


@provides(_COMPLEX, "op_Equality op_Inequality")
def _compare(c: Call) -> Value:
    same = c.m.op(
        "and", *(c.m.op("eq", *pair) for pair in zip(_parts(c, 0), _parts(c, 1), strict=True))
    )
    return same if c.name == "op_Equality" else c.m.negate(same)


@provides(_COMPLEX, "op_Addition op_Subtraction")
def _add(c: Call) -> Value:
    (a, b), (x, y), name = _parts(c, 0), _parts(c, 1), c.name[3:6].lower()
    if DOUBLE not in c.types:
        return make(c.m.op(name, a, x), c.m.op(name, b, y))
    imaginary = b if c.types[1] == DOUBLE else y if name == "add" else c.m.op("neg", y)
    return make(c.m.op(name, a, x), imaginary)


def _scale(e: Emitter, name: str, value: _Pair, by: ir.Value) -> Struct:
    """By a real number. As in .NET, one part that is not finite makes the other a NaN."""

    def scaled(part: ir.Value, other: ir.Value) -> ir.Value:
        defined = e.op("lt", e.op("abs", other), math.inf)
        defined = e.op("and", defined, e.op("ne", by, 0)) if name == "div" else defined
        return e.op("select", defined, e.op(name, part, by), math.nan)

    return make(scaled(*value), scaled(*value[::-1]))


@provides(_COMPLEX, "op_Multiply")
def _multiply(c: Call) -> Value:
    op, (a, b), (x, y) = c.m.op, _parts(c, 0), _parts(c, 1)
    if DOUBLE in c.types:
        return _scale(c.m, "mul", *(((a, b), x) if c.types[1] == DOUBLE else ((x, y), a)))
    return make(
        op("sub", op("mul", a, x), op("mul", b, y)), op("add", op("mul", b, x), op("mul", a, y))
    )


@provides(_COMPLEX, "op_Division")
def _divide(c: Call) -> Value | None:
    op, (a, b), (x, y) = c.m.op, _parts(c, 0), _parts(c, 1)
    if c.types[1] == DOUBLE:
        return _scale(c.m, "div", (a, b), x)
    # Smith's method, which scales by the divisor's larger part so that nothing overflows early.
    is_wide = op("lt", op("abs", y), op("abs", x))
    large, small, p, q = (op("select", is_wide, *pair) for pair in ((x, y), (y, x), (a, b), (b, a)))
    ratio = op("div", small, large)
    below, turned = op("add", large, op("mul", small, ratio)), op("mul", p, ratio)
    if c.types[0] == DOUBLE:
        real = op("select", is_wide, a, op("mul", a, ratio))
        imaginary = op("neg", op("select", is_wide, turned, a))
    else:
        real = op("add", p, op("mul", q, ratio))
        imaginary = op("select", is_wide, op("sub", q, turned), op("sub", turned, q))
    return make(op("div", real, below), op("div", imaginary, below))
