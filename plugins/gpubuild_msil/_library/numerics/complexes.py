"""`System.Numerics.Complex`."""

from __future__ import annotations

import math

from gpubuild import ir

from ..._machine import layout
from ..._machine.values import Struct, Value
from ..._metadata.types import DOUBLE, Named
from ..registry import Call, provides
from .reals import Real, pack, reals

COMPLEX = "System.Numerics.Complex"
_CONSTANTS = {
    **dict.fromkeys(("Zero", "AdditiveIdentity"), (0, 0)),
    **dict.fromkeys(("One", "MultiplicativeIdentity"), (1, 0)),
    "ImaginaryOne": (0, 1),
    "NegativeOne": (-1, 0),
    "NaN": (math.nan, math.nan),
    "Infinity": (math.inf, math.inf),
}


def _parts(c: Call, position: int) -> list[Real]:
    if not layout.scalar_of(c.type(position)):
        return reals(c, position)
    real = Real(c.m, c.m.convert(c.scalar(position), ir.F64))
    return [real, real.constant(0)]


def _make(*parts: Real | float) -> Struct:
    return pack(Named(COMPLEX), parts, ir.F64)


def constant(name: str) -> Struct | None:
    """A static field, or the property of generic maths that has its name."""
    return _make(*_CONSTANTS[name]) if name in _CONSTANTS else None


provides(COMPLEX, " ".join(f"get_{name}" for name in _CONSTANTS))(lambda c: constant(c.name[4:]))


@provides(COMPLEX, ".ctor op_Implicit op_UnaryPlus CreateChecked CreateSaturating CreateTruncating")
def _create(c: Call) -> Value:
    return _make(*(reals(c) if c.name == ".ctor" else _parts(c, 0)))


def _polar(size: Real, angle: Real) -> Struct:
    return _make(size * angle.apply("cos"), size * angle.apply("sin"))


provides(COMPLEX, "FromPolarCoordinates")(lambda c: _polar(*reals(c)))


@provides(COMPLEX, "get_Real get_Imaginary get_Magnitude Abs get_Phase")
def _measure(c: Call) -> Value:
    x, y = reals(c)
    if c.name in ("get_Real", "get_Imaginary"):
        return (x if c.name == "get_Real" else y).value
    size = y.apply("atan2", x) if c.name == "get_Phase" else x.apply("hypot", y)
    return size.value if c.result == DOUBLE else _make(size, 0)  # The `Abs` of generic maths.


@provides(COMPLEX, "Conjugate Negate op_UnaryNegation Exp Log Sin Cos Sinh Cosh")
def _unary(c: Call) -> Value | None:
    if len(c.arguments) > 1:
        return None
    x, y = reals(c)
    match c.name:
        case "Exp":
            return _polar(x.apply("exp"), y)
        case "Log":
            return _make(x.apply("hypot", y).apply("log"), y.apply("atan2", x))
        case "Sin":
            return _make(x.apply("sin") * y.apply("cosh"), x.apply("cos") * y.apply("sinh"))
        case "Cos":
            return _make(x.apply("cos") * y.apply("cosh"), -x.apply("sin") * y.apply("sinh"))
        case "Sinh":
            return _make(y.apply("cos") * x.apply("sinh"), y.apply("sin") * x.apply("cosh"))
        case "Cosh":
            return _make(y.apply("cos") * x.apply("cosh"), y.apply("sin") * x.apply("sinh"))
        case _:
            return _make(x if c.name == "Conjugate" else -x, -y)


def _is_zero(x: Real, y: Real) -> ir.Value:
    return x.e.op("and", x.apply("eq", 0).value, y.apply("eq", 0).value)


@provides(COMPLEX, "Sqrt")
def _square_root(c: Call) -> Value:
    x, y = reals(c)
    # The larger part comes from a sum, in which nothing cancels, and the other from their product.
    is_huge = abs(x).apply("max", abs(y)) > 1e307
    u, v = (part.unless(is_huge, part * 0.25) for part in (x, y))
    large = ((u.apply("hypot", v) + abs(u)) * 0.5).apply("sqrt")
    large = large.unless(is_huge, large * 2)
    is_real, is_infinite = y.apply("eq", 0).value, abs(y).apply("eq", math.inf).value
    large = large.unless(is_real, abs(x).apply("sqrt"))
    small = (abs(y) / (large * 2)).unless(is_real, 0)
    real, size = large.unless(x < 0, small), small.unless(x < 0, large)
    real = real.unless(_is_zero(x, y), x)
    imaginary = size.unless(y < 0, -size)
    is_infinite = c.m.op("and", is_infinite, x.apply("eq", x).value)
    return _make(real.unless(is_infinite, math.inf), imaginary.unless(is_infinite, y))


@provides(COMPLEX, "Pow")
def _power(c: Call) -> Value:
    (x, y), (p, q) = _parts(c, 0), _parts(c, 1)
    size, angle = x.apply("hypot", y), y.apply("atan2", x)
    scale = size.apply("pow", p) * (-q * angle).apply("exp")
    turn = p * angle + q * size.apply("log")
    return _make(
        *(
            (scale * turn.apply(name)).unless(_is_zero(x, y), 0).unless(_is_zero(p, q), one)
            for name, one in (("cos", 1), ("sin", 0))
        )
    )


@provides(COMPLEX, "op_Equality op_Inequality")
def _compare(c: Call) -> Value:
    pairs = zip(_parts(c, 0), _parts(c, 1), strict=True)
    same = c.m.op("and", *(x.apply("eq", y).value for x, y in pairs))
    return same if c.name == "op_Equality" else c.m.negate(same)


@provides(COMPLEX, "op_Addition op_Subtraction Add Subtract")
def _add(c: Call) -> Value:
    (a, b), (x, y), name = _parts(c, 0), _parts(c, 1), "add" if "Add" in c.name else "sub"
    if DOUBLE not in c.types:
        return _make(a.apply(name, x), b.apply(name, y))
    return _make(a.apply(name, x), b if c.types[1] == DOUBLE else y if name == "add" else -y)


def _scale(name: str, a: Real, b: Real, by: Real) -> Struct:
    """By a real number. As in .NET, one part that is not finite makes the other a NaN."""

    def scaled(part: Real, other: Real) -> Real:
        result = part.constant(math.nan).unless(abs(other) < math.inf, part.apply(name, by))
        return result.unless(by.apply("eq", 0).value, math.nan) if name == "div" else result

    return _make(scaled(a, b), scaled(b, a))


@provides(COMPLEX, "op_Multiply Multiply")
def _multiply(c: Call) -> Value:
    (a, b), (x, y) = _parts(c, 0), _parts(c, 1)
    if DOUBLE in c.types:
        return _scale("mul", a, b, x) if c.types[1] == DOUBLE else _scale("mul", x, y, a)
    return _make(a * x - b * y, b * x + a * y)


@provides(COMPLEX, "op_Division Divide")
def _divide(c: Call) -> Value:
    (a, b), (x, y) = _parts(c, 0), _parts(c, 1)
    if c.types[1] == DOUBLE:
        return _scale("div", a, b, x)
    # Smith's method, which scales by the divisor's larger part so that nothing overflows early.
    is_wide = abs(y) < abs(x)
    large, small, p, q = (v.unless(is_wide, w) for v, w in ((y, x), (x, y), (b, a), (a, b)))
    ratio = small / large
    below, turned = large + small * ratio, p * ratio
    if c.types[0] == DOUBLE:
        real, imaginary = (a * ratio).unless(is_wide, a), -a.unless(is_wide, turned)
    else:
        real, imaginary = p + q * ratio, (turned - q).unless(is_wide, q - turned)
    return _make(real / below, imaginary / below)
