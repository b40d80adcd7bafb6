"""The layout of a view, which tells a `strided` overload's code where each element is.

That code numbers the elements as if they were contiguous, and divides a number by the extents to
find its index along each axis. With 32-bit indices it divides by multiplying, as Granlund and
Montgomery do: `n // extent` is `mul_high(2 * n, multiplier) >> shift`.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from .datatypes import Record, Scalar
from .shapes import Group

FOLDED_AXES = 3
"""A leading `...` has so many strides, once the axes that lie evenly in memory are merged."""


class Layout(NamedTuple):
    """One view."""

    lead: int
    """The bytes from its lowest address, which the code is given, to its first element."""
    span: int
    """The bytes from its lowest address to the end of its highest element."""
    values: tuple[int, ...]
    """The fields of `layout_type` after `overlaps`."""


def axis_count(rank: int, group: Group | None) -> int:
    """How many strides an array parameter has."""
    return rank + (FOLDED_AXES - 1) * bool(group and group.folds)


@functools.cache
def layout_type(axes: int, index: Scalar) -> Record:
    """`overlaps` is 0, or 1 + the position of an array that it overlaps, if either is written and
    they are not the same view. `start` and the strides count elements."""
    fields = [("overlaps", Scalar.I32), ("start", index), ("stride0", index)]
    for axis in range(1, axes):
        fields += [(f"stride{axis}", index), (f"extent{axis}", index)]
        if index is Scalar.I32:
            fields += [(f"multiplier{axis}", Scalar.U32), (f"shift{axis}", Scalar.U32)]
    return Record.with_c_layout("layout", fields)


def layout_of(
    shape: Sequence[int], strides: Sequence[int], size: int, group: Group | None, index: Scalar
) -> Layout | None:
    """The layout of elements of `size` bytes with these strides in bytes, if one can say it."""
    axes = [(n, stride if n > 1 else 0) for n, stride in zip(shape, strides, strict=True)]
    if 0 in shape:
        axes, size = [(1, 0)] * len(axes), 0
    if group and group.folds:
        leading = len(axes) - len(group.extents)
        merged = _merged(axes[:leading])
        if len(merged) > FOLDED_AXES:
            return None
        axes[:leading] = [(1, 0)] * (FOLDED_AXES - len(merged)) + merged
    axes, unit = axes or [(1, 0)], size or 1
    lead = sum((1 - n) * stride for n, stride in axes if stride < 0)
    span = size + sum((n - 1) * abs(stride) for n, stride in axes)
    if any(stride % unit for _, stride in axes) or span // unit > index.maximum:
        return None
    values = [lead // unit, axes[0][1] // unit]
    for extent, stride in axes[1:]:
        values += stride // unit, extent
        if index is Scalar.I32:
            shift = (extent - 1).bit_length()
            values += -(-(1 << 31 + shift) // extent), shift
    return Layout(lead, span, tuple(values))


def _merged(axes: Sequence[tuple[int, int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for extent, stride in axes:
        if merged and merged[-1][1] == extent * stride:
            merged[-1] = merged[-1][0] * extent, stride
        elif extent > 1:
            merged.append((extent, stride))
    return merged
