"""Turns a strided copy into launches of a kernel, which the CUDA and OpenCL drivers each have."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..driver import Code, Program, Scalar, Slot, Strided

_RANK = 4
_WIDEST = 16


class _Axis(NamedTuple):
    extent: int
    target: int
    source: int


def copy_program(code: Code) -> Program:
    """The kernel, given one driver's code for it."""
    slots = (Slot(Scalar.U64, True),) * 2 + (Slot(Scalar.I64),) * (3 * _RANK + 1)
    return Program("a strided copy", slots, (code,))


def _merged(axes: Sequence[_Axis]) -> list[_Axis]:
    """The same elements on as few axes as can be, in the order that the target is laid out in."""
    merged: list[_Axis] = []
    for axis in sorted((a for a in axes if a.extent > 1), key=lambda a: abs(a.target)):
        last = merged[-1] if merged else None
        if last and axis[1:] == (last.target * last.extent, last.source * last.extent):
            merged[-1] = last._replace(extent=last.extent * axis.extent)
        else:
            merged.append(axis)
    return merged


def copy_arguments(
    target: Strided, source: Strided, shape: Sequence[int], itemsize: int
) -> Iterator[tuple[int, ...]]:
    """The arguments of each launch that a copy needs. The third is the number of elements."""
    if 0 in shape:
        return
    axes = list(map(_Axis, shape, target.strides, source.strides))
    axes = _merged([_Axis(itemsize, 1, 1), *axes])
    run = axes.pop(0).extent if axes and axes[0][1:] == (1, 1) else 1
    strides = [stride for axis in axes for stride in axis[1:]]
    width = math.gcd(_WIDEST, run, target.address, source.address, *strides)
    if run > width:
        axes.insert(0, _Axis(run // width, width, width))
    if len(axes) > _RANK:  # The shortest axes are left to a loop of launches.
        axes[1:] = sorted(axes[1:], reverse=True)
    inner, outer = (axes + [_Axis(1, 0, 0)] * _RANK)[:_RANK], axes[_RANK:]
    extents, target_strides, source_strides = zip(*inner, strict=True)
    for indices in itertools.product(*(range(axis.extent) for axis in outer)):
        yield (
            target.address + sum(i * axis.target for i, axis in zip(indices, outer, strict=True)),
            source.address + sum(i * axis.source for i, axis in zip(indices, outer, strict=True)),
            math.prod(extents),
            width,
            *extents[:-1],
            *target_strides,
            *source_strides,
        )
