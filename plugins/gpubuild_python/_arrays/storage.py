"""The arrays that a kernel makes.

Outside its parallel loops, a kernel that needs no grid has the launch reserve a work array of any
size. Elsewhere an array is the thread's own, and gets room for a bound on its shape.
"""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Sequence

from gpubuild import ir

from .._library.annotations import datatype
from .._library.arrays import extent_value
from .._library.builtin.intrinsics import allocate
from .._limits import DEFAULT_ROOM, MAX_RANK, MAX_ROOM
from .._values import integers
from .._values.emitter import Emitter
from .._values.kinds import Array, Indices, Refusal, Value


def constant_shape(shape: Indices) -> tuple[int, ...] | None:
    extents = tuple(int(extent.value) for extent in shape if isinstance(extent, ir.Const))
    return extents if len(extents) == len(shape) else None


def _bound(out: Emitter, shape: Indices) -> int | None:
    most = math.prod(max(out.bounds(extent)[1], 1) for extent in shape)
    return most if most <= MAX_ROOM else None


def _can_reserve(out: Emitter) -> bool:
    return out.has_no_grid and not (out.parallel_depth or out.recursing)


def _bound_at_launch(out: Emitter, extents: Indices) -> list[ir.Value] | None:
    """Emit at the kernel's start some numbers whose product is at least that of some extents."""
    statements = (s for node in out.nodes for s in node.statements if isinstance(s, ir.Apply))
    made: dict[ir.Value | None, ir.Apply] = {s.result: s for s in statements if ir.is_pure(s)}

    @functools.cache
    def exactly(value: ir.Value) -> ir.Value | None:
        if isinstance(value, ir.Const) or value in out.given:
            return value
        if value not in made or None in (operands := [*map(exactly, made[value].operands)]):
            return None
        name = made[value].operation.removesuffix("_nowrap")
        return out.apply(name, *filter(None, operands), result=value.type)

    def factors(value: ir.Value) -> list[ir.Value | None]:
        if own := exactly(value):
            return [own]
        parts: Sequence[ir.Value] = [out.cut_from[value]] if value in out.cut_from else []
        if value in made and made[value].operation == "mul_nowrap":
            parts = made[value].operands
        if not parts or any(out.bounds(part)[0] < 0 for part in parts):
            return [None]
        return [factor for part in parts for factor in factors(part)]

    found = [factor for extent in extents for factor in factors(extent)]
    return None if None in found else [*filter(None, found)]


def is_sure_to_fit(out: Emitter, shape: Indices) -> bool:
    """Whether an array of some shape can be made here, with no failure for want of room."""
    return bool(_bound(out, shape)) or _can_reserve(out)


def lack_of_room(out: Emitter, shape: Indices) -> Refusal | None:
    """Why an array of some shape cannot be made here, if it cannot."""
    if constant_shape(shape) is not None or is_sure_to_fit(out, shape):
        return None
    out.wants_launches |= not out.parallel_depth
    if not out.checked:
        return Refusal(
            "without checks, the shape of this array needs a bound that is known at build time",
            "Make a larger one and slice it, as in `np.empty(64)[:n]`.",
        )
    return None


def _length(out: Emitter, extent: ir.Value) -> ir.Value:
    if out.bounds(extent)[0] >= 0:
        return extent
    if out.checked:
        out.check(out.apply("ge", extent, 0), "an array cannot have the length {}", extent)
    return integers.extreme(out, "max", extent, ir.const(out.integer, 0))


def _reserve(out: Emitter, element: ir.DataType, extents: Sequence[ir.Value]) -> ir.Value:
    """The count stops just past the most that can be reserved, so that it never wraps."""
    count: ir.Value = out.convert(extents[0], ir.I64)
    too_many = ir.MAX_RESERVED + 1
    for extent in (out.convert(each, ir.I64) for each in extents[1:]):
        fits = out.apply("le", count, out.apply("quot", too_many, out.apply("max", extent, 1)))
        product = out.apply("select", fits, out.apply("mul", count, extent), too_many)
        count = out.apply("select", out.apply("eq", extent, 0), extent, product)
    base = out.apply("reserve", count, result=ir.Pointer(element, ir.Space.GLOBAL))
    out.roots.add(base)
    return base


def _work_array(out: Emitter, kind: Value, shape: Indices) -> Array:
    if len(shape) > MAX_RANK:
        raise Refusal("an array can have at most six dimensions")
    element, extents = datatype(out, kind), tuple(_length(out, extent) for extent in shape)
    with out.at(out.entry):  # In a loop, the host would have to come between its iterations.
        bound = _bound_at_launch(out, extents) if out.loops else None
        base = _reserve(out, element, bound) if bound else None
    base = base or _reserve(out, element, extents)
    array = Array.of((base, ir.const(out.integer, 0), *extents), out.target or "local", kind)
    array.makers = frozenset({out.next_order()})
    return array


def local_array(out: Emitter, kind: Value, shape: Indices) -> Array:
    """A new array, which starts undefined."""
    if not _bound(out, shape) and _can_reserve(out):
        return _work_array(out, kind, shape)
    if constant_shape(shape) is not None:
        lengths = tuple(map(extent_value, shape))
        return allocate(out, ir.Space.LOCAL, kind, lengths, "this array", is_zeroed=False)
    if refusal := lack_of_room(out, shape):
        raise refusal
    room = _bound(out, shape) or DEFAULT_ROOM
    array = allocate(out, ir.Space.LOCAL, kind, room, "this array", is_zeroed=False)
    extents = [_length(out, extent) for extent in shape]
    if not _bound(out, shape):
        size: ir.Value = ir.const(out.integer, 1)
        for extent in extents:
            size = integers.ring(out, "*", size, extent)
        message = (
            f"this array of {{}} elements needs a thread's own memory, which holds {room} unless "
            "the shape is constant: slice a larger one, as in np.empty(4096)[:n], or pass one in"
        )
        out.check(out.apply("le", size, room), message, size)
    return dataclasses.replace(array, parts=(*array.parts[:2], *extents))
