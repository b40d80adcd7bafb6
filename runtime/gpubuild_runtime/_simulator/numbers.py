"""The language's numbers: their types, how they combine, and how they convert.

Weak numbers are Python's own, `int` is `Int`, and every other type is NumPy's scalar. An `int` is
kept exact, since it has 64 bits if it heads for a 64-bit place. One that has passed 32 bits is
marked, and fails when it reaches an index or an i32.
"""

from __future__ import annotations

import enum
import functools
import math
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._format.datatypes import Scalar
from .threads import Fault, Place, current, fail, here


class Int(int):
    """A kernel's `int`."""

    bits = 32


class Long(Int):
    """An `int` that has 64 bits."""

    bits = 64


class Overflowed(Int):
    """An `int` that has overflowed, or was computed from one that has."""

    problem: tuple[str, Place]


_NARROW = (np.int8, np.int16, np.uint8, np.uint16)
_FLOATS = (float, np.float32, np.float64)
PARTS: dict[type, type] = {complex: float, np.complex64: np.float32, np.complex128: np.float64}
"""For each complex type, that of its parts."""
COMPLEX: dict[type, Any] = {part: kind for kind, part in PARTS.items()}
KINDS: dict[type, type] = {
    **dict.fromkeys((bool, np.bool_, int), int),
    **dict.fromkeys((*_NARROW, np.int32, Int, Overflowed), Int),
    **{kind: kind for kind in (Long, np.uint32, np.int64, np.uint64, *_FLOATS, *PARTS)},
    np.longlong: np.int64,
    np.ulonglong: np.uint64,
    np.float16: np.float32,
}
"""For each type of number, the one that arithmetic on it is done in."""

OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "<<": operator.lshift,
    ">>": operator.rshift,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "@": operator.matmul,
}


_EMULATED: dict[type, Scalar] = {}


def learn_emulated_types() -> None:
    """Take in bf16 and the 8-bit floats, once the program has imported their library."""
    if not _EMULATED and "ml_dtypes" in sys.modules:
        _EMULATED.update({scalar.dtype.type: scalar for scalar in Scalar if scalar.is_emulated})
        KINDS.update(dict.fromkeys(_EMULATED, np.float32))


def is_number(value: object) -> bool:
    return type(value) in KINDS or (isinstance(value, enum.Enum) and is_number(value.value))


def is_float(value: object) -> bool:
    return isinstance(value, float | np.floating) or type(value) in _EMULATED


def number(value: Any) -> Any:
    """An enum member's value, or else the value itself."""
    return value.value if isinstance(value, enum.Enum) else value


def integer(value: int) -> Int:
    """A position or a length."""
    return Long(value) if current().block.grid.is_wide else Int(value)


@functools.cache
def _combine(a: Any, b: Any) -> Any:
    if a is b or b is int:
        return a
    if a in PARTS or b in PARTS:
        return COMPLEX[_combine(PARTS.get(a, a), PARTS.get(b, b))]
    if a is int or (b in _FLOATS and a not in _FLOATS):
        return _combine(b, a)
    if b in _FLOATS:
        return max(a, b, key=_FLOATS.index)
    if a in _FLOATS:
        return np.float64 if a is np.float32 and b in (np.int64, np.uint64) else a
    if np.uint64 in (a, b):
        if np.uint32 not in (a, b):
            raise Fault("no integer type holds every u64 and every signed integer: convert one")
        return np.uint64
    return Long if {a, b} == {Int, Long} else np.int64


def common(values: Iterable[Any]) -> Any:
    """The type in which some numbers meet."""
    kinds = [KINDS[type(value)] for value in values]
    kinds.sort(key=lambda kind: PARTS.get(kind, kind) not in _FLOATS)
    return functools.reduce(_combine, [int, *kinds])


def _wrapped(value: int, kind: Any) -> Any:
    least, most = _range(kind)
    return kind((value - least) % (most - least + 1) + least)


@functools.cache
def _range(kind: Any) -> tuple[int, int]:
    limits = np.iinfo(f"int{kind.bits}" if issubclass(kind, Int) else kind)
    return limits.min, limits.max


def as_kind(value: Any, kind: Any, sources: Iterable[Any] = (), what: str = "") -> Any:
    """An exact result as a number of the type that it was computed in."""
    if kind in _FLOATS or kind is int or kind in PARTS:
        return kind(value)
    if not issubclass(kind, Int):
        return _wrapped(int(value), kind)
    least, most = _range(kind)
    problem = next((each.problem for each in sources if type(each) is Overflowed), None)
    if problem is None or kind is Long:
        if least <= value <= most:
            return kind(value)
        problem = f"{what or value} overflows a {kind.bits}-bit `int`", here()
    marked = Overflowed(_wrapped(int(value), Long))
    marked.problem = problem
    return marked


def settled(value: Any) -> Any:
    """An integer that must have only its type's bits."""
    if type(value) is not Overflowed:
        return value
    fail(*value.problem)
    return _wrapped(value, Long if current().block.grid.is_wide else Int)


def binary(symbol: str, a: Any, b: Any) -> Any:
    kind = _combine(KINDS[type(a)], KINDS[type(b)]) if symbol != "/" else common((a, b, 0.0))
    if kind in PARTS:
        return kind(_on_complex(symbol, a, b, np.complex128 if kind is complex else kind))
    if kind in _FLOATS or (symbol == "**" and type(b) is int and b < 0):
        kind = kind if kind in _FLOATS else float
        real = np.float64 if kind is float else kind
        x, y = real(a), real(b)
        if symbol == "**" and type(b) in (int, float) and b in (0.5, 2, 3, 4):
            return kind({0.5: np.sqrt(x), 2: x * x, 3: x * x * x, 4: (x * x) * (x * x)}[b])
        return kind(OPERATORS[symbol](x, y))
    if symbol in "&|^" and isinstance(a, bool | np.bool_) and isinstance(b, bool | np.bool_):
        return bool(OPERATORS[symbol](a, b))
    if symbol in ("//", "%", ">>") and not current().block.grid.checked:
        a, b = settled(a), settled(b)
    exact = _on_integers(symbol, int(a), int(b), kind)
    if kind is Int:
        is_masked = symbol == "&" and any(type(v) is not Overflowed and v >= 0 for v in (a, b))
        if is_masked and (Overflowed in (type(a), type(b)) or exact >= 2**31):
            return Int(exact) if exact < 2**31 else Long(exact)  # A mask undoes an overflow.
        if symbol in ("&", "|", "^", ">>", "//", "%") and type(a) in _NARROW:
            least, most = _range(a.__class__)
            if (
                type(b) in (int, type(a))
                and least <= min(int(b), exact) <= max(int(b), exact) <= most
            ):
                return type(a)(exact)
        if -(2**31) <= exact < 2**31 and Overflowed not in (type(a), type(b)):
            return Int(exact)
    return as_kind(exact, kind, (a, b), f"{a} {symbol} {b}")


def _on_complex(symbol: str, a: Any, b: Any, kind: Any) -> Any:
    return np.sqrt(kind(a)) if symbol == "**" and b == 0.5 else OPERATORS[symbol](kind(a), kind(b))


def _on_integers(symbol: str, a: int, b: int, kind: type) -> int:
    if symbol in ("//", "%") and b == 0:
        fail(f"integer division by zero in {a} {symbol} 0")
        return 0
    if symbol in ("<<", ">>"):
        if b < 0:
            fail(f"a shift has the negative count {b}")
        b = b if b >= 0 and (b < 128 or kind is int) else 128
    elif symbol == "**" and b < 0:
        fail(f"an integer has the negative power {b}: make the base a float")
        return (a if b % 2 else 1) * (abs(a) == 1)
    elif symbol == "**" and b > 128 and abs(a) > 1 and kind is not int:
        return pow(a, b, 2**64) + 2**64  # Its low bits, and too large for any type.
    exact: int = OPERATORS[symbol](a, b)
    return exact


def unary(symbol: str, value: Any) -> Any:
    if is_float(value) or type(value) in PARTS:
        return KINDS[type(value)](-value if symbol == "-" else value)
    if symbol != "~":
        return binary(symbol, 0, value)
    if isinstance(value, bool | np.bool_):
        return not value
    return ~value if type(value) in _NARROW else as_kind(~int(value), common([value]), [value])


def comparable(a: Any, b: Any) -> tuple[Any, Any]:
    """Two numbers in the type that they are compared in. Integers are compared exactly."""
    if is_float(a) or is_float(b) or type(a) in PARTS or type(b) in PARTS:
        kind = common((a, b))
        return kind(a), kind(b)
    if not current().block.grid.checked:
        a, b = settled(a), settled(b)
    return int(a), int(b)


def require_real(value: Any) -> None:
    if type(value) in PARTS:
        raise Fault(f"a real number is needed here, and this is {value}")


def to_int(value: Any) -> Any:
    """`int(value)`."""
    require_real(value)
    if is_float(value):
        if not abs(value) < 2.0**63:
            return Int(convert(value, np.int32))
        whole = int(value)
        return (
            whole
            if type(value) is float and abs(whole) < 2**31
            else as_kind(whole, type(integer(0)))
        )
    if type(value) in (np.uint32, np.int64):
        return Long(value)
    return value if type(value) in (int, Long, Overflowed, np.uint64, *_NARROW) else integer(value)


def convert(value: Any, kind: Any) -> Any:
    """`gb.u8(value)` and its like."""
    if kind is np.bool_:
        return bool(value)
    if kind in PARTS:
        return kind(complex(*(convert(part, PARTS[kind]) for part in (value.real, value.imag))))
    require_real(value)
    learn_emulated_types()
    if kind in _EMULATED:
        return kind(_EMULATED[kind].rounded(float(value)))
    if issubclass(kind, np.floating):  # An integer must not be rounded twice, by way of an f64.
        return kind(np.int64(value) if isinstance(value, int) and abs(value) < 2**63 else value)
    if not is_float(value):
        return _wrapped(int(value), kind)
    least, most = _range(kind)
    if math.isfinite(value) and least <= int(value) <= most:
        return kind(int(value))
    fail(f"{value} does not fit in {_name(kind)}")
    return kind(0 if value != value else least if value < 0 else most)


def stored(value: Any, kind: Any) -> Any:
    """A number as a place of some NumPy type holds it."""
    if not is_number(value):
        raise Fault(f"a number is needed here, and this is {type(value).__name__}")
    value = number(value)
    if issubclass(kind, np.integer) and is_float(value):
        raise Fault(f"a float cannot be stored in {_name(kind)}: write `gb.{_name(kind)}(...)`")
    if kind in (np.int32, np.int64):
        value = settled(value) if kind is np.int32 else value
        least, most = _range(kind)
        if not least <= int(value) <= most:
            fail(f"{value} does not fit in {_name(kind)}")
    return convert(value, kind)


def _name(kind: Any) -> str:
    return f"{np.dtype(kind).kind}{8 * np.dtype(kind).itemsize}"


def numpy_value(value: Any) -> Any:
    """A number as the NumPy scalar that holds it while it meets no other type."""
    if type(value) is complex:
        return np.complex128(value)
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or isinstance(value, np.generic)
    ):
        return value
    if isinstance(value, float):
        return np.float64(value)
    is_long = type(value) is Long or (type(value) is int and not -(2**31) <= value < 2**31)
    return _wrapped(settled(value), np.int64 if is_long or type(integer(0)) is Long else np.int32)
