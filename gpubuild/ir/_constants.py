"""Constants, and the value of an operation on constants."""

from __future__ import annotations

import math
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpubuild_runtime._format import plan_arithmetic
from gpubuild_runtime._format.datatypes import Scalar

from ._nodes import Const

_SINGLE = struct.Struct("f")


def const(scalar: Scalar, value: float) -> Const:
    """A constant of a type: integers wrap to its width, and floats round to it once."""
    if scalar is Scalar.BOOL:
        return Const(scalar, bool(value))
    if scalar.is_integer:
        return Const(scalar, (int(value) - scalar.minimum) % (1 << scalar.bits) + scalar.minimum)
    if isinstance(value, int | np.integer) and scalar is not Scalar.F64:
        value = _round_to_odd(int(value))
    if scalar is Scalar.F64:
        return Const(scalar, float(value))
    if scalar.is_emulated:
        return Const(scalar, scalar.rounded(float(value)))
    if scalar is Scalar.F32 and type(value) in (int, float) and abs(value) < 1e38:  # It is quicker.
        return Const(scalar, _SINGLE.unpack(_SINGLE.pack(value))[0])
    with np.errstate(all="ignore"):
        return Const(scalar, float(scalar.dtype.type(value)))


TRUE = const(Scalar.BOOL, True)
FALSE = const(Scalar.BOOL, False)


def _round_to_odd(value: int) -> int:
    """Shorten an integer so that passing through a double does not round it a second time."""
    extra = max(abs(value).bit_length() - 52, 0)
    kept, lost = divmod(abs(value), 1 << extra)
    return ((kept | (lost != 0)) << extra) * (-1 if value < 0 else 1)


# Only what is exact, so that the build machine's maths library never shows in an artifact.
_FLOAT: dict[str, Callable[..., Any]] = {
    **{n: getattr(operator, n) for n in ("add", "sub", "mul", "neg", "abs")},
    **{n: getattr(operator, n) for n in ("eq", "ne", "lt", "le", "gt", "ge")},
    "div": operator.truediv,
    "min": np.fmin,
    "max": np.fmax,
    **{n: getattr(np, n) for n in ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fmod")},
}


def fold(operation: str, operands: Sequence[Const], result: Scalar) -> Const | None:
    """The value of a pure operation on constants, or None if it is left for run time."""
    if not operands:
        return None
    scalar = operands[0].type
    values: list[Any] = [operand.value for operand in operands]
    if operation == "convert":
        if scalar.is_float and result.is_integer:
            clamped = min(max(values[0], result.minimum), result.maximum)
            return const(result, 0 if math.isnan(values[0]) else clamped)
        return const(result, values[0])
    if operation == "bitcast":
        folded = np.array(values[0], scalar.dtype).view(result.dtype).item()
        # A Python float does not keep every NaN's bits.
        return None if folded != folded else const(result, folded)
    if scalar.is_float:
        if operation not in _FLOAT:
            return None
        with np.errstate(all="ignore"):
            return const(result, _FLOAT[operation](*map(scalar.dtype.type, values)))
    if operation == "select":
        return operands[1 if values[0] else 2]
    try:
        function = plan_arithmetic.find(operation.removesuffix("_nowrap"), scalar.value)
    except KeyError:
        return None
    return const(result, function(*values))
