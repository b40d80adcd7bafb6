"""The operators, constants, conversions and bit functions of the numeric types.

Generic maths reaches these too: `T.Zero` or `a + b` on a type parameter is a call on the type.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

import numpy as np

from gpubuild import ir

from ..._machine import arithmetic, layout
from ..._machine.emitter import Emitter
from ..._machine.values import Struct, Value
from ..._metadata.types import name_of
from ..registry import Call, provides, scalar_type

PRIMITIVES = (*layout.PRIMITIVES, *(f"enum {scalar}" for scalar in ir.Scalar))
MATH = (*PRIMITIVES, "System.Math", "System.MathF", "GpuBuild.Gpu")
_BIT_OPERATIONS = (*MATH, "System.Numerics.BitOperations")
BITS = {1: ir.U8, 2: ir.U16, 4: ir.U32, 8: ir.U64}
"""The unsigned type of each size."""

Formula = Callable[..., ir.Value | tuple[ir.Value, ...] | None]


def promote(e: Emitter, value: ir.Value) -> ir.Value:
    """A value in a type that the IR computes in."""
    scalar = ir.scalar_type(value)
    return value if scalar.bits >= 32 else e.convert(value, ir.F32 if scalar.is_float else ir.I32)


def formula(
    names: str, arity: int, owners: Iterable[str] = MATH, floats: bool | None = None
) -> Callable[[Formula], Formula]:
    """Register a function of a call and its promoted arguments: of floats, integers or either."""

    def register(function: Formula) -> Formula:
        @provides(owners, names)
        def implementation(c: Call) -> Value | None:
            scalars = [layout.scalar_of(c.type(k)) for k in range(len(c.arguments))]
            if len(scalars) != arity or None in scalars or floats is (not own_type(c).is_float):
                return None
            result = function(c, *(promote(c.m, c.scalar(k)) for k in range(arity)))
            if not isinstance(result, tuple):
                return result and c.give(result)
            return Struct(tuple(c.m.fit(item, own_type(c)) for item in result), c.result)

        return function

    return register


def own_type(c: Call) -> ir.Scalar:
    """The type that a method works on: that of its first argument, or else of its result."""
    return scalar_type(c.type(0) if c.arguments else c.result)


def sign_bit(e: Emitter, x: ir.Value) -> ir.Value:
    """Whether a number is negative, which includes -0.0."""
    scalar = ir.scalar_type(x)
    if scalar.is_float:
        x = e.op("bitcast", x, result=ir.I32 if scalar.bits == 32 else ir.I64)
    return e.op("lt", x, 0)


def extreme(e: Emitter, name: str, a: ir.Value, b: ir.Value) -> ir.Value:
    """.NET's `min` or `max`: a NaN wins, and -0.0 is less than 0.0."""
    if not ir.scalar_type(a).is_float:
        return e.op(name, a, b)
    a, b = (b, a) if isinstance(a, ir.Const) else (a, b)
    beats, ties = ("gt", "ge") if name == "max" else ("lt", "le")
    if isinstance(b, ir.Const) and not math.isnan(b.value):
        wins_ties = b.value == 0 and (math.copysign(1, b.value) > 0) == (name == "max")
        return e.op("select", e.op(ties if wins_ties else beats, b, a), b, a)
    favoured = sign_bit(e, a if name == "max" else b)
    takes_b = e.op("or", e.op(beats, b, a), e.op("and", e.op("eq", a, b), favoured))
    return e.op("select", e.op("or", takes_b, e.op("ne", b, b)), b, a)


# fmt: off
_OPERATORS = {
    "Addition": "add", "Subtraction": "sub", "Multiply": "mul", "BitwiseAnd": "and",
    "BitwiseOr": "or", "ExclusiveOr": "xor", "Equality": "eq", "Inequality": "ne",
    "LessThan": "lt", "LessThanOrEqual": "le", "GreaterThan": "gt", "GreaterThanOrEqual": "ge",
    "Increment": "add", "Decrement": "sub", "UnaryNegation": "sub",
}
_CONSTANTS = {
    "Zero": 0, "One": 1, "NegativeOne": -1, "AdditiveIdentity": 0, "MultiplicativeIdentity": 1,
    "E": math.e, "Pi": math.pi, "Tau": math.tau, "NaN": math.nan, "NegativeZero": -0.0,
    "PositiveInfinity": math.inf, "NegativeInfinity": -math.inf, "Radix": 2, "Size": 8,
}
# fmt: on


def _operators(*names: str) -> str:
    return " ".join(f"op_{checked}{name}" for name in names for checked in ("", "Checked"))


def _operate(c: Call, a: ir.Value, b: ir.Value) -> ir.Value:
    operation = _OPERATORS[c.name.removeprefix("op_").removeprefix("Checked")]
    if "Checked" not in c.name:
        return c.m.op(operation, a, b)
    return arithmetic.convert(c.m, arithmetic.checked(c.m, operation, a, b), own_type(c), True)


formula(_operators(*list(_OPERATORS)[:-3]), 2, PRIMITIVES)(_operate)


@formula(_operators("Increment", "Decrement"), 1, PRIMITIVES)
def _step(c: Call, a: ir.Value) -> ir.Value:
    return _operate(c, a, ir.const(ir.scalar_type(a), 1))


@formula(_operators("UnaryNegation"), 1, PRIMITIVES)
def _negate(c: Call, a: ir.Value) -> ir.Value:
    scalar = ir.scalar_type(a)
    return c.m.op("neg", a) if scalar.is_float else _operate(c, ir.const(scalar, 0), a)


@formula("op_UnaryPlus", 1, PRIMITIVES)
def _plus(c: Call, a: ir.Value) -> ir.Value:
    return a


@formula(_operators("Division", "Modulus"), 2, PRIMITIVES)
def _divide(c: Call, a: ir.Value, b: ir.Value) -> ir.Value:
    return arithmetic.divide(c.m, "div" if "Division" in c.name else "rem", a, b)


@formula("DivRem", 2, floats=False)
def _div_rem(c: Call, a: ir.Value, b: ir.Value) -> tuple[ir.Value, ir.Value]:
    return arithmetic.divide(c.m, "div", a, b), c.m.op("rem", a, b)


@provides("System.Math", "DivRem")
def _div_rem_out(c: Call) -> Value:
    a, b = c.scalar(0), c.scalar(1)
    c.m.store(c.arguments[2], c.m.op("rem", a, b), c.type(2))
    return arithmetic.divide(c.m, "div", a, b)


@provides(MATH, "BigMul")
def _big_multiply(c: Call) -> Value | None:
    a, b = c.scalar(0), c.scalar(1)
    if len(c.arguments) == 3 and a.type is b.type:
        c.m.store(c.arguments[2], c.m.widen(c.m.op("mul", a, b)), c.type(2))
        return c.give(c.m.op("mul_high", a, b))
    wide = layout.scalar_of(c.result)
    return wide and c.give(c.m.op("mul", c.m.convert(a, wide), c.m.convert(b, wide)))


@formula("op_OnesComplement", 1, PRIMITIVES, floats=False)
def _complement(c: Call, a: ir.Value) -> ir.Value:
    return c.m.op("not", a)


def _unsigned(c: Call) -> ir.Value:
    """The first argument's bits, with zeros above them."""
    bits = c.m.convert(c.scalar(0), BITS[own_type(c).size])
    return c.m.convert(bits, BITS[max(own_type(c).size, 4)])


@formula("op_LeftShift op_RightShift op_UnsignedRightShift", 2, PRIMITIVES, floats=False)
def _shift(c: Call, a: ir.Value, count: ir.Value) -> ir.Value:
    if own_type(c).bits < 32:
        count = c.m.op("and", count, own_type(c).bits - 1)
    value = _unsigned(c) if "Unsigned" in c.name else a
    return arithmetic.shift(c.m, "shl" if "Left" in c.name else "shr", value, count)


@formula("RotateLeft RotateRight", 2, _BIT_OPERATIONS, floats=False)
def _rotate(c: Call, _: ir.Value, count: ir.Value) -> ir.Value:
    mask, value = own_type(c).bits - 1, _unsigned(c)
    counts = [c.m.op("and", n, mask) for n in (count, c.m.op("neg", count))]
    left, right = counts if c.name == "RotateLeft" else counts[::-1]
    shifted = arithmetic.shift(c.m, "shl", value, left), arithmetic.shift(c.m, "shr", value, right)
    return c.m.op("or", *shifted)


@formula("PopCount LeadingZeroCount Clz TrailingZeroCount Log2", 1, _BIT_OPERATIONS, floats=False)
def _count_bits(c: Call, _: ir.Value) -> ir.Value:
    value, bits = _unsigned(c), own_type(c).bits
    width = ir.scalar_type(value).bits
    if c.name == "PopCount":
        return c.m.op("popcount", value)
    if c.name == "TrailingZeroCount":
        return c.m.op("ctz", value if bits == width else c.m.op("or", value, 1 << bits))
    if c.name == "Log2":
        return c.m.op("xor", c.m.op("clz", c.m.op("or", value, 1)), width - 1)
    return c.m.op("sub", c.m.op("clz", value), width - bits)


@formula("IsPow2", 1, _BIT_OPERATIONS, floats=False)
def _is_power_of_two(c: Call, a: ir.Value) -> ir.Value:
    single = c.m.op("eq", c.m.op("and", a, c.m.op("sub", a, 1)), 0)
    return c.m.op("and", single, c.m.op("gt", a, 0))


@formula("RoundUpToPowerOf2", 1, _BIT_OPERATIONS, floats=False)
def _round_up_to_power_of_two(c: Call, a: ir.Value) -> ir.Value:
    scalar, zeros = own_type(c), c.m.op("clz", c.m.op("sub", a, 1))
    power = arithmetic.shift(c.m, "shl", ir.const(scalar, 1), c.m.op("sub", scalar.bits, zeros))
    return c.m.op("select", c.m.op("eq", zeros, 0), 0, power)


@formula("ReverseEndianness", 1, ["System.Buffers.Binary.BinaryPrimitives"], floats=False)
def _reverse_endianness(c: Call, _: ir.Value) -> ir.Value:
    value, bits = _unsigned(c), own_type(c).bits
    result: ir.Value = ir.const(ir.scalar_type(value), 0)
    for shift in range(0, bits, 8):
        byte = c.m.op("and", c.m.op("shr", value, shift), 255)
        result = c.m.op("or", result, c.m.op("shl", byte, bits - 8 - shift))
    return result


@provides(
    PRIMITIVES,
    " ".join(f"get_{n}" for n in (*_CONSTANTS, "MinValue", "MaxValue", "Epsilon", "AllBitsSet")),
)
def _constant(c: Call) -> Value | None:
    scalar, name = scalar_type(c.result), c.name.removeprefix("get_")
    values: dict[str, float] = dict(_CONSTANTS)
    if scalar.is_float:
        limits = np.finfo(scalar.dtype)
        values["Epsilon"] = float(limits.smallest_subnormal)
        values |= {"MinValue": float(limits.min), "MaxValue": float(limits.max)}
    else:
        values |= {"MinValue": scalar.minimum, "MaxValue": scalar.maximum, "AllBitsSet": -1}
    return c.give(ir.const(scalar, values[name])) if name in values else None


@provides(PRIMITIVES, "op_Explicit op_Implicit op_CheckedExplicit")
def _cast(c: Call) -> Value | None:
    if not (layout.scalar_of(c.types[0]) and (target := layout.scalar_of(c.result))):
        return c.arguments[0] if "System.IntPtr" in map(name_of, (c.result, *c.types)) else None
    value = c.scalar(0)
    if target is ir.F16 and ir.scalar_type(value).is_integer:
        value = c.m.convert(value, ir.F32)
    value = promote(c.m, value) if value.type is ir.F16 else value
    return c.give(arithmetic.convert(c.m, value, target, overflows="Checked" in c.name))


@formula("CreateChecked CreateSaturating CreateTruncating ConvertToInteger", 1, PRIMITIVES)
def _create(c: Call, value: ir.Value) -> ir.Value:
    source, target = own_type(c), scalar_type(c.result)
    if target is ir.F16 and source.is_integer:
        return c.m.convert(value, ir.F32)
    if c.name == "CreateChecked":
        return arithmetic.convert(c.m, value, target, overflows=True)
    if c.name == "CreateSaturating" and source.is_integer and target.is_integer:
        value = c.m.op("max", value, target.minimum) if target.minimum > source.minimum else value
        value = c.m.op("min", value, target.maximum) if target.maximum < source.maximum else value
    return c.m.convert(value, target)


@formula(
    " ".join(f"To{name.removeprefix('System.')}" for name in layout.PRIMITIVES),
    1,
    ["System.Convert"],
)
def _system_convert(c: Call, value: ir.Value) -> ir.Value:
    target = scalar_type(c.result)
    if own_type(c).is_float and target.is_integer:
        value = c.m.op("rint", value)
    return arithmetic.convert(c.m, value, target, overflows=True)


@provides(
    "System.BitConverter",
    "SingleToInt32Bits SingleToUInt32Bits Int32BitsToSingle UInt32BitsToSingle "
    "DoubleToInt64Bits DoubleToUInt64Bits Int64BitsToDouble UInt64BitsToDouble "
    "HalfToInt16Bits HalfToUInt16Bits Int16BitsToHalf UInt16BitsToHalf",
)
@provides(["System.Runtime.CompilerServices.Unsafe", "GpuBuild.Gpu"], "BitCast")
def _bit_cast(c: Call) -> Value:
    return c.m.reinterpret(c.m.coerce(c.arguments[0], c.types[0]), c.types[0], c.result)


@formula("Abs", 1)
def _absolute(c: Call, a: ir.Value) -> ir.Value:
    scalar = own_type(c)
    if scalar.is_signed and c.m.checked:
        c.m.check(c.m.op("ne", a, scalar.minimum), "`Abs` of the least integer overflowed")
    return c.m.op("abs", a) if scalar.is_signed or scalar.is_float else a


@formula("Sign", 1)
def _sign(c: Call, a: ir.Value) -> ir.Value:
    if own_type(c).is_float and c.m.checked:
        c.m.check(c.m.op("eq", a, a), "NaN has no `Sign`")
    return c.m.op("sub", *(c.m.convert(c.m.op(name, a, 0), ir.I32) for name in ("gt", "lt")))


@formula("CopySign", 2)
def _copy_sign(c: Call, a: ir.Value, b: ir.Value) -> ir.Value:
    if own_type(c).is_float:
        return c.m.op("copysign", a, b)
    if own_type(c).is_signed and c.m.checked:
        fits = c.m.op("or", c.m.op("ne", a, own_type(c).minimum), c.m.op("lt", b, 0))
        c.m.check(fits, "`CopySign` of the least integer overflowed")
    differs = c.m.op("lt", c.m.op("xor", a, b), 0)
    return c.m.op("select", differs, c.m.op("sub", 0, a), a)


@formula("Min Max", 2)
def _min_max(c: Call, a: ir.Value, b: ir.Value) -> ir.Value:
    return extreme(c.m, c.name.lower(), a, b)


@formula("MinNative MaxNative", 2)
def _native_min_max(c: Call, a: ir.Value, b: ir.Value) -> ir.Value:
    return c.m.op(c.name[:3].lower(), a, b)


@formula("MinNumber MaxNumber MinMagnitude MaxMagnitude MinMagnitudeNumber MaxMagnitudeNumber", 2)
def _other_min_max(c: Call, a: ir.Value, b: ir.Value) -> ir.Value:
    m, name, scalar = c.m, c.name[:3].lower(), ir.scalar_type(a)
    result = extreme(m, name, a, b)
    if "Magnitude" in c.name and (scalar.is_float or scalar.is_signed):
        x, y = (m.convert(m.op("abs", v), arithmetic.UNSIGNED.get(scalar, scalar)) for v in (a, b))
        beats = "gt" if name == "max" else "lt"
        result = m.op("select", m.op(beats, x, y), a, m.op("select", m.op(beats, y, x), b, result))
    if "Number" in c.name and scalar.is_float:
        result = m.op("select", m.op("ne", a, a), b, m.op("select", m.op("ne", b, b), a, result))
    return result


@formula("Clamp ClampNative", 3)
def _clamp(c: Call, value: ir.Value, low: ir.Value, high: ir.Value) -> ir.Value:
    m = c.m
    if m.checked:
        m.check(m.negate(m.op("gt", low, high)), "`Clamp` has the limits {} and {}", low, high)
    if not own_type(c).is_float or c.name == "ClampNative":
        return m.op("min", m.op("max", value, low), high)
    if name_of(c.method.owner) != "System.Math":
        return extreme(m, "min", extreme(m, "max", value, low), high)
    below_high = m.op("select", m.op("gt", value, high), high, value)
    return m.op("select", m.op("lt", value, low), low, below_high)


@formula(
    "IsNaN IsFinite IsInfinity IsPositiveInfinity IsNegativeInfinity IsNegative IsPositive IsZero "
    "IsInteger IsEvenInteger IsOddInteger IsNormal IsSubnormal IsRealNumber",
    1,
    PRIMITIVES,
)
def _classify(c: Call, a: ir.Value) -> ir.Value:
    m, scalar, test = c.m, own_type(c), c.name.removeprefix("Is")
    if test in ("Negative", "Positive"):
        return sign_bit(m, a) if test == "Negative" else m.negate(sign_bit(m, a))
    if test == "Zero" or (test == "Normal" and not scalar.is_float):
        return m.op("eq" if test == "Zero" else "ne", a, 0)
    if not scalar.is_float:
        if test in ("EvenInteger", "OddInteger"):
            return m.op("eq", m.op("and", a, 1), int(test == "OddInteger"))
        return ir.const(ir.BOOL, test in ("Finite", "Integer", "RealNumber"))
    size, least = m.op("abs", a), float(np.finfo(scalar.dtype).smallest_normal)
    finite = m.op("lt", size, math.inf)
    match test:
        case "NaN" | "RealNumber":
            return m.op("ne" if test == "NaN" else "eq", a, a)
        case "Finite":
            return finite
        case "Infinity":
            return m.op("eq", size, math.inf)
        case "PositiveInfinity" | "NegativeInfinity":
            return m.op("eq", a, math.inf if test[0] == "P" else -math.inf)
        case "Normal":
            return m.op("and", finite, m.op("ge", size, least))
        case "Subnormal":
            return m.op("and", m.op("gt", size, 0), m.op("lt", size, least))
        case "Integer":
            return m.op("and", finite, m.op("eq", m.op("trunc", a), a))
        case _:
            rest = m.op("sub", size, m.op("mul", m.op("trunc", m.op("mul", size, 0.5)), 2))
            return m.op("eq", rest, int(test == "OddInteger"))


# fmt: off
_ASCII = {
    "": ["\0\x7f"], "Digit": ["09"], "Letter": ["az", "AZ"], "LetterLower": ["az"],
    "LetterUpper": ["AZ"], "LetterOrDigit": ["az", "AZ", "09"], "HexDigit": ["09", "af", "AF"],
}
# fmt: on


@formula(" ".join(f"IsAscii{kind}" for kind in _ASCII), 1, ["System.Char"])
def _is_ascii(c: Call, code: ir.Value) -> ir.Value:
    m = c.m
    found: ir.Value = ir.FALSE
    for ends in _ASCII[c.name.removeprefix("IsAscii")]:
        within = m.op("and", m.op("ge", code, ord(ends[0])), m.op("le", code, ord(ends[1])))
        found = m.op("or", found, within)
    return found
