"""The floating-point functions of `Math`, `MathF`, `float`, `double`, `Half` and `Gpu`."""

from __future__ import annotations

import math

from gpubuild import ir

from ..._machine.emitter import Emitter
from ..._machine.values import known_integer
from ..._metadata.types import name_of
from ..registry import Call
from .numbers import BITS, formula, own_type, sign_bit

# fmt: off
_UNARY = {
    **{name: name.lower() for name in (
        "Sqrt", "Cbrt", "Floor", "Exp", "Exp2", "ExpM1", "Log", "Log2", "Log10", "Sin", "Cos",
        "Tan", "Asin", "Acos", "Atan", "Sinh", "Cosh", "Tanh", "Asinh", "Acosh", "Atanh", "Rsqrt",
        "Erf", "Erfc",
    )},
    "Ceiling": "ceil", "Truncate": "trunc", "Round": "rint", "LogP1": "log1p",
    "ReciprocalSqrtEstimate": "rsqrt",
}
# fmt: on


@formula(" ".join(_UNARY), 1, floats=True)
def _unary(c: Call, x: ir.Value) -> ir.Value:
    return c.m.op(_UNARY[c.name], x)


@formula("Pow Atan2 Hypot", 2, floats=True)
def _binary(c: Call, x: ir.Value, y: ir.Value) -> ir.Value:
    if c.name == "Pow" and isinstance(y, ir.Const) and y.value == 2:
        return c.m.op("mul", x, x)
    return c.m.op(c.name.lower(), x, y)


@formula("FusedMultiplyAdd Fma MultiplyAddEstimate", 3, floats=True)
def _fused(c: Call, x: ir.Value, y: ir.Value, z: ir.Value) -> ir.Value:
    return c.m.op("fma", x, y, z)


@formula("MultiplyAddEstimate", 3, floats=False)
def _multiply_add(c: Call, x: ir.Value, y: ir.Value, z: ir.Value) -> ir.Value:
    return c.m.op("add", c.m.op("mul", x, y), z)


def lerp(e: Emitter, x: ir.Value, y: ir.Value, amount: ir.Value) -> ir.Value:
    return e.op("fma", x, e.op("sub", 1.0, amount), e.op("mul", y, amount))


@formula("Lerp", 3, floats=True)
def _lerp(c: Call, x: ir.Value, y: ir.Value, amount: ir.Value) -> ir.Value:
    return lerp(c.m, x, y, amount)


@formula("ReciprocalEstimate", 1, floats=True)
def _reciprocal(c: Call, x: ir.Value) -> ir.Value:
    return c.m.op("div", 1.0, x)


@formula("SinCos", 1, floats=True)
def _sin_cos(c: Call, x: ir.Value) -> tuple[ir.Value, ir.Value]:
    return c.m.op("sin", x), c.m.op("cos", x)


@formula("SinPi CosPi TanPi SinCosPi", 1, floats=True)
def _of_half_turns(c: Call, x: ir.Value) -> ir.Value | tuple[ir.Value, ir.Value]:
    # Reduced exactly to a quarter turn, so that whole and half arguments give exact results.
    m = c.m
    turns = m.op("sub", x, m.op("mul", m.op("rint", m.op("mul", x, 0.5)), 2.0))
    size = m.op("abs", turns)
    mirrored = m.op("copysign", m.op("min", size, m.op("sub", 1.0, size)), turns)
    sine = m.op("sin", m.op("mul", mirrored, math.pi))
    sine = m.op("select", m.op("eq", sine, 0), m.op("copysign", 0.0, x), sine)
    cosine = m.op("sin", m.op("mul", m.op("sub", 0.5, size), math.pi))
    if c.name == "SinCosPi":
        return sine, cosine
    return m.op("div", sine, cosine) if c.name == "TanPi" else sine if c.name == "SinPi" else cosine


@formula("AsinPi AcosPi AtanPi", 1, floats=True)
@formula("Atan2Pi", 2, floats=True)
def _in_half_turns(c: Call, *operands: ir.Value) -> ir.Value:
    return c.m.op("div", c.m.op(c.name[:-2].lower(), *operands), math.pi)


@formula("DegreesToRadians RadiansToDegrees", 1, floats=True)
def _angle(c: Call, x: ir.Value) -> ir.Value:
    above, below = (math.pi, 180.0) if c.name.startswith("Degrees") else (180.0, math.pi)
    return c.m.op("div", c.m.op("mul", x, above), below)


@formula("Exp10 Exp2M1 Exp10M1", 1, floats=True)
def _exponential(c: Call, x: ir.Value) -> ir.Value:
    power = c.m.op("exp2", x) if "2" in c.name else c.m.op("pow", 10.0, x)
    return c.m.op("sub", power, 1.0) if c.name.endswith("M1") else power


@formula("Log2P1 Log10P1", 1, floats=True)
def _logarithm_of_successor(c: Call, x: ir.Value) -> ir.Value:
    return c.m.op(c.name[:-2].lower(), c.m.op("add", x, 1.0))


@formula("Log", 2, floats=True)
def _logarithm(c: Call, x: ir.Value, base: ir.Value) -> ir.Value:
    m = c.m
    degenerate = m.op("or", m.op("eq", base, 0), m.op("eq", base, math.inf))
    undefined = m.op("or", m.op("eq", base, 1), m.op("and", degenerate, m.op("ne", x, 1)))
    return m.op("select", undefined, math.nan, m.op("div", m.op("log", x), m.op("log", base)))


@formula("RootN", 2, floats=True)
def _root(c: Call, x: ir.Value, n: ir.Value) -> ir.Value:
    m, x = c.m, c.m.convert(x, ir.F64)
    size = m.op("pow", m.op("abs", x), m.op("div", 1.0, m.convert(n, ir.F64)))
    odd = m.convert(m.op("and", n, 1), ir.BOOL)
    undefined = m.op("or", m.op("eq", n, 0), m.op("and", m.op("lt", x, 0), m.negate(odd)))
    return m.op("select", undefined, math.nan, m.op("select", odd, m.op("copysign", size, x), size))


@formula("IEEERemainder Ieee754Remainder", 2, floats=True)
def _remainder(c: Call, x: ir.Value, y: ir.Value) -> ir.Value:
    m = c.m
    near = m.op("fmod", x, y)
    other = m.op("sub", near, m.op("copysign", y, x))
    quotient = m.op("div", x, y)
    rounds_away = m.op("gt", m.op("abs", m.op("rint", quotient)), m.op("abs", quotient))
    sizes = m.op("abs", other), m.op("abs", near)
    better = m.op("or", m.op("lt", *sizes), m.op("and", m.op("eq", *sizes), rounds_away))
    return m.op("select", better, other, near)


@formula("Round", 2, floats=True)
@formula("Round", 3, floats=True)
def _round(c: Call, x: ir.Value, *options: ir.Value) -> ir.Value:
    m, scalar = c.m, ir.scalar_type(x)
    has_mode = name_of(c.types[-1]) == "System.MidpointRounding"
    mode = known_integer(options[-1], "the mode of `Round`") if has_mode else 0

    def to_integer(value: ir.Value) -> ir.Value:
        if mode != 1:
            return m.op({2: "trunc", 3: "floor", 4: "ceil"}.get(mode, "rint"), value)
        below_half = 0.5 - 2.0 ** (-25 if scalar is ir.F32 else -54)
        return m.op("trunc", m.op("add", value, m.op("copysign", below_half, value)))

    if len(options) == has_mode:
        return to_integer(x)
    scale: ir.Value = ir.const(scalar, 1)
    for bit in range(4):
        wanted = m.convert(m.op("and", options[0], 1 << bit), ir.BOOL)
        scale = m.op("select", wanted, m.op("mul", scale, 10.0 ** (1 << bit)), scale)
    rounded = m.op("div", to_integer(m.op("mul", x, scale)), scale)
    return m.op("select", m.op("lt", m.op("abs", x), 1e8 if scalar is ir.F32 else 1e16), rounded, x)


@formula("BitIncrement BitDecrement", 1, floats=True)
def _neighbour(c: Call, x: ir.Value) -> ir.Value:
    m, scalar, down = c.m, own_type(c), c.name == "BitDecrement"
    x = m.op("neg", x) if down else x
    bits = m.op("bitcast", m.convert(x, scalar), result=BITS[scalar.size])
    bits = m.convert(bits, BITS[max(scalar.size, 4)])
    stepped = m.op("select", sign_bit(m, x), m.op("sub", bits, 1), m.op("add", bits, 1))
    stepped = m.convert(m.op("select", m.op("eq", x, 0), 1, stepped), BITS[scalar.size])
    above = m.convert(m.op("bitcast", stepped, result=scalar), ir.scalar_type(x))
    result = m.op("select", m.op("lt", x, math.inf), above, x)
    return m.op("neg", result) if down else result


@formula("ScaleB", 2, floats=True)
def _scale(c: Call, x: ir.Value, n: ir.Value) -> ir.Value:
    m, x = c.m, c.m.convert(x, ir.F64)
    # Steps down stop 53 bits short of the subnormals, so that only the last can round.
    for _ in range(1 if own_type(c) is not ir.F64 else 3):
        last = m.op("min", m.op("max", n, -1022), 1023)
        step = m.op("select", m.op("lt", n, -1022), -969, last)
        exponent = m.op("shl", m.convert(m.op("add", step, 1023), ir.I64), 52)
        x, n = m.op("mul", x, m.op("bitcast", exponent, result=ir.F64)), m.op("sub", n, step)
    return x


@formula("ILogB", 1, floats=True)
def _exponent(c: Call, x: ir.Value) -> ir.Value:
    m, size = c.m, c.m.op("abs", c.m.convert(x, ir.F64))
    bits = m.op("bitcast", size, result=ir.I64)
    stored = m.convert(m.op("shr", bits, 52), ir.I32)
    subnormal = m.op("sub", -1011, m.op("clz", bits))
    result = m.op("select", m.op("eq", stored, 0), subnormal, m.op("sub", stored, 1023))
    result = m.op("select", m.op("eq", size, 0), ir.I32.minimum, result)
    return m.op("select", m.op("lt", size, math.inf), result, ir.I32.maximum)
