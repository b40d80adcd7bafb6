"""Interval arithmetic: constant bounds on an operation's result, from those on its operands."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TypeAlias

from gpubuild import ir

Interval: TypeAlias = tuple[int, int]
"""The least and the greatest value."""

_RING = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}


def limits(scalar: ir.Scalar) -> Interval:
    """Those of an integer type, or of truth values."""
    return (scalar.minimum, scalar.maximum) if scalar.is_integer else (0, 1)


def contains(outer: Interval, inner: Interval) -> bool:
    return outer[0] <= inner[0] and inner[1] <= outer[1]


def hull(intervals: Sequence[Interval]) -> Interval:
    return min(low for low, _ in intervals), max(high for _, high in intervals)


def clamped(interval: Interval, scalar: ir.Scalar) -> Interval:
    """The bounds of a result that is known to fit its type."""
    least, most = limits(scalar)
    return min(max(interval[0], least), most), max(min(interval[1], most), least)


def unwrapped(name: str, a: Interval, b: Interval) -> Interval:
    """The bounds of an `add`, a `sub` or a `mul` of whole numbers."""
    corners = [_RING[name](x, y) for x in a for y in b]
    return min(corners), max(corners)


def interval(operation: str, operands: Sequence[Interval], result: ir.Scalar) -> Interval:
    """The bounds of an operation's result, where that and its operands are integers."""
    name, found = operation.removesuffix("_nowrap"), limits(result)
    natural = [high for low, high in operands if low >= 0]
    match name, operands:
        case "add" | "sub" | "mul", (a, b):
            found = unwrapped(name, a, b)
        case "flat_index", _:
            found = 0, found[1]
        case "convert" | "bitcast", (a,):
            found = a
        case "neg", ((low, high),):
            found = -high, -low
        case "abs", ((low, high),):
            found = max(low, -high, 0), max(-low, high)
        case "min" | "max", (a, b):
            pick = min if name == "min" else max
            found = pick(a[0], b[0]), pick(a[1], b[1])
        case "select", (_, a, b):
            found = hull([a, b])
        case "and", _ if natural:
            found = 0, min(natural)
        case "or" | "xor", _ if len(natural) == 2:
            found = 0, (1 << max(natural).bit_length()) - 1
        case "shr", ((low, high), count):
            least, most = count if contains((0, result.bits - 1), count) else (0, result.bits - 1)
            found = min(low >> least, low >> most), max(high >> least, high >> most)
        case "shl", (a, (least, most)) if least >= 0 and most < result.bits:
            found = unwrapped("mul", a, (1 << least, 1 << most))
        case "quot", ((low, high), (least, _)) if least >= 0:
            found = -(max(-low, 0) // max(least, 1)), max(high, 0) // max(least, 1)
        case "rem", ((low, high), (least, most)):
            top = max(-least, most, 1) - 1
            found = max(min(low, 0), -top), min(max(high, 0), top)
        case "popcount" | "clz" | "ctz", _:
            found = 0, 64
    if name != operation:
        return clamped(found, result)
    return found if contains(limits(result), found) else limits(result)
