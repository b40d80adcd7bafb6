"""A thread's own arrays. One whose shape is known only at run time gets room for a bound on it."""

from __future__ import annotations

import dataclasses
import math

from gpubuild import ir

from .._library.arrays import extent_value
from .._library.intrinsics import allocate
from .._limits import DEFAULT_ROOM, MAX_ROOM
from .._values import integers
from .._values.emitter import Emitter
from .._values.kinds import Array, Indices, Refusal, Value


def constant_shape(shape: Indices) -> tuple[int, ...] | None:
    extents = tuple(int(extent.value) for extent in shape if isinstance(extent, ir.Const))
    return extents if len(extents) == len(shape) else None


def _bound(out: Emitter, shape: Indices) -> int | None:
    most = math.prod(max(out.bounds(extent)[1], 1) for extent in shape)
    return most if most <= MAX_ROOM else None


def lack_of_room(out: Emitter, shape: Indices) -> Refusal | None:
    """Why an array of some shape cannot be made here, if it cannot."""
    if constant_shape(shape) is not None or _bound(out, shape):
        return None
    if (out.is_parallel or out.has_forall) and not out.parallel_depth:
        return Refusal(
            "outside its parallel loops, a kernel can make only arrays of a constant shape",
            "Pass the array as an argument. To have the launch make it and return it, list it "
            "after `->` in `@gb.kernel(shapes=...)`.",
        )
    if not out.checked:
        return Refusal(
            "without checks, the shape of this array needs a bound that is known at build time",
            "Make a larger one and slice it, as in `np.empty(64)[:n]`.",
        )
    return None


def local_array(out: Emitter, kind: Value, shape: Indices, is_zeroed: bool = False) -> Array:
    if constant_shape(shape) is not None:
        return allocate(out, ir.Space.LOCAL, kind, tuple(map(extent_value, shape)), "this array")
    if refusal := lack_of_room(out, shape):
        raise refusal
    room = _bound(out, shape) or DEFAULT_ROOM
    array = allocate(out, ir.Space.LOCAL, kind, room, "this array", is_zeroed=False)
    size: ir.Value = ir.const(out.integer, 1)
    extents = []
    for extent in shape:
        if out.bounds(extent)[0] < 0:
            if out.checked:
                out.check(out.apply("ge", extent, 0), "an array cannot have the length {}", extent)
            extent = integers.extreme(out, "max", extent, ir.const(out.integer, 0))
        extents.append(extent)
        size = integers.ring(out, "*", size, extent)
    if not _bound(out, shape):
        message = (
            f"this array of {{}} elements needs a thread's own memory, which holds {room} unless "
            "the shape is constant: slice a larger one, as in np.empty(4096)[:n], or pass one in"
        )
        out.check(out.apply("le", size, room), message, size)
    if is_zeroed:
        with out.count(size) as index:
            out.zero_element(array.parts[0], index)
    return dataclasses.replace(array, parts=(*array.parts[:2], *extents))
