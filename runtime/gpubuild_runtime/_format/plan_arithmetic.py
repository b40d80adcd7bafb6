"""The operations that the host computes: in plans, in launch guards, and to fold constants.

Each means what the IR's of that name does. This is the one statement of the IR's integer semantics.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from .datatypes import Scalar

_Function = Callable[..., Any]


def _quot(a: int, b: int) -> int:
    if a >= 0 and b > 0:
        return a // b
    return 0 if b == 0 else abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


def _div(a: float, b: float) -> float:
    return a / b if b else a * math.copysign(math.inf, b)


_ANY_TYPE: dict[str, _Function] = {
    "copy": lambda a: a,
    "select": lambda condition, a, b: a if condition else b,
    **{name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
}
_RING = {name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs")}
_FITTING: dict[str, _Function] = {
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "min": min,
    "max": max,
}
_INTEGER: dict[str, _Function] = {
    **_RING,
    "not": operator.invert,
    "quot": _quot,
    "rem": lambda a, b: a - b * _quot(a, b) if b else 0,
    "flat_index": lambda row, extent, column: row * extent + column,
}
_BY_WIDTH: dict[str, Callable[[int], _Function]] = {
    "shl": lambda bits: lambda a, count: a << count % bits,
    "shr": lambda bits: lambda a, count: a >> count % bits,
    "mul_high": lambda bits: lambda a, b: a * b >> bits,
    "popcount": lambda bits: lambda a: (a % (1 << bits)).bit_count(),
    "clz": lambda bits: lambda a: bits - (a % (1 << bits)).bit_length(),
    "ctz": lambda bits: lambda a: (a & -a).bit_length() - 1 if a else bits,
    "reverse_bits": lambda bits: lambda a: int(f"{a % (1 << bits):0{bits}b}"[::-1], 2),
}
_FLOAT: dict[str, _Function] = {
    **_RING,
    "div": _div,
    "convert": float,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
}


def supports(name: str, operand: Scalar, result: Scalar) -> bool:
    """Whether a plan can compute an operation."""
    if operand.is_emulated or result.is_emulated:
        return False
    if name == "convert" and operand.is_integer and operand.bits == 64 and result.is_float:
        return result is Scalar.F64  # By way of a double, it would be rounded twice.
    try:
        find(name, str(result))
    except KeyError:
        return False
    return True


def rounding(scalar: Scalar) -> Callable[[float], float]:
    """The function that gives the nearest value of a float type."""
    kind, largest = scalar.dtype.type, float(np.finfo(scalar.dtype).max)

    def rounded(value: float) -> float:
        if -largest <= value <= largest:
            return float(kind(value))
        with np.errstate(over="ignore"):
            return float(kind(value))

    return float if scalar is Scalar.F64 else rounded


@functools.cache
def find(name: str, type_name: str) -> _Function:
    """The function of an operation, given its result's type. Raises `KeyError` if there is none.

    Those that count bits are given their operand's type instead.
    """
    if name in _ANY_TYPE:
        return _ANY_TYPE[name]
    scalar = Scalar(type_name)
    if scalar.is_float:
        # A double has so many digits that rounding its result again does no harm.
        exact, rounded = _FLOAT[name], rounding(scalar)
        return lambda *values: rounded(exact(*values))
    if name in _FITTING:
        return _FITTING[name]
    if scalar is Scalar.BOOL:
        return {"not": operator.not_, "convert": bool}[name]
    low, high, count = scalar.minimum, scalar.maximum, 1 << scalar.bits

    def converted(value: float) -> int:
        if isinstance(value, float):
            return 0 if math.isnan(value) else int(min(max(value, low), high))
        return (value - low) % count + low

    if name == "convert":
        return converted
    unbounded = _BY_WIDTH[name](scalar.bits) if name in _BY_WIDTH else _INTEGER[name]

    def wrapped(*values: int) -> int:
        value: int = unbounded(*values)
        return value if low <= value <= high else (value - low) % count + low

    return wrapped
