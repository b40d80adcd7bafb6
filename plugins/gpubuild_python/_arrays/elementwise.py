"""Broadcasting, and the loops that expressions on whole arrays are fused into.

A result with few elements, whose shape is known at build time, is computed at once and kept in
registers. Any other is a `Lazy`, which allocates nothing. Either is moved to a thread's own memory
by the next attempt at the kernel, if it turns out to be changed in place or to outlive an operand.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from gpubuild import ir
from gpubuild.plugin.python import datatype_of

from .._library import arrays
from .._values import complexes, prelude
from .._values.emitter import Emitter
from .._values.kinds import POISON, Indices, Intrinsic, Lazy, Refusal, Struct, Value, Vector
from .._values.numbers import meeting, numeric, own_value, stored_type, wrap
from .hazards import (
    are_harmless,
    is_likely_to_overlap,
    maybe_a_view,
    nested,
    note_store,
    require_no_overlap,
    watched,
)
from .storage import constant_shape, is_sure_to_fit, lack_of_room, local_array
from .views import lazy, made, mapped, require

SHORT = 32
"""The most elements that are kept in registers, or that a loop is unrolled for."""


def _is_short(shape: Indices) -> bool:
    return (extents := constant_shape(shape)) is not None and math.prod(extents) <= SHORT


def over(
    out: Emitter,
    shape: Indices,
    start: Value,
    step: Callable[[Value, Indices], Value],
    in_order: bool = False,
    independent: bool = False,
) -> Value:
    """Fold over every position of a shape. In a kernel of `forall` loops, these are too."""
    is_parallel = out.has_no_grid and not (in_order or out.serial_depth or out.recursing)
    out.wants_launches |= not _is_short(shape)

    def axis(result: Value, indices: Indices) -> Value:
        if not (rest := shape[len(indices) :]):
            return step(result, indices)
        if _is_short(rest) and isinstance(rest[0], ir.Const):
            for k in range(int(rest[0].value)):
                result = axis(result, (*indices, ir.const(out.integer, k)))
            return result
        inner = Intrinsic(
            lambda out, so_far, *ks: axis(so_far, (*indices, *(own_value(out, k) for k in ks))),
            "step",
        )
        if is_parallel:  # An outermost loop takes all the long axes, so that all are shared out.
            long = (
                1 if out.parallel_depth else sum(not _is_short(rest[k:]) for k in range(len(rest)))
            )
            counts = tuple(map(arrays.extent_value, rest[:long]))
            result = out.inline(prelude.fold_in_parallel, counts, result, inner, independent)
        else:
            result = out.inline(prelude.fold_in_order, arrays.extent_value(rest[0]), result, inner)
        if result is POISON:
            raise Refusal("")
        return result

    return axis(start, ())


def equal_extent(out: Emitter, a: ir.Value, b: ir.Value) -> ir.Value:
    """Two lengths that must be equal, as the one that more is known of."""
    if a is not b:
        require(out, out.apply("eq", a, b), "arrays of the lengths {} and {} do not match", a, b)
    return b if isinstance(b, ir.Const) else a


def broadcast_shape(out: Emitter, shapes: Sequence[Indices]) -> Indices:
    """Only a length that is known at build time to be 1 is stretched."""
    one = ir.const(out.integer, 1)
    shape: list[ir.Value] = [one] * max(map(len, shapes))
    for own in shapes:
        for axis, extent in enumerate(own, len(shape) - len(own)):
            if extent != one:
                shape[axis] = (
                    extent if shape[axis] == one else equal_extent(out, shape[axis], extent)
                )
    return tuple(shape)


def stretched(out: Emitter, source: Lazy, shape: Indices) -> Lazy:
    one, zero, rank = ir.const(out.integer, 1), ir.const(out.integer, 0), len(source.shape)
    if rank == len(shape) and all(
        a != one or b == one for a, b in zip(source.shape, shape, strict=True)
    ):
        return source

    out.findings.move_to_memory(source.costly)  # Each of its elements is used many times.

    def to(indices: Indices) -> Indices:
        pairs = zip(source.shape, indices[len(shape) - rank :], strict=True)
        return tuple(zero if extent == one else index for extent, index in pairs)

    return mapped(source, shape, None, to)


def expression(
    out: Emitter,
    shape: Indices,
    at: Callable[[Indices], Value],
    sources: Sequence[Lazy],
    aligned: Sequence[Lazy] = (),
    is_costly: bool = False,
) -> Value:
    """The array whose elements `at` computes. Of the `aligned`, it reads just the same position.

    One whose every element takes a loop `is_costly`, and is not computed twice if there is room.
    """
    site, identities = out.site, frozenset({(out.site, object())})
    if len(lengths := out.findings.in_registers.get(site, ())) == len(shape):
        pairs = zip(shape, lengths, strict=True)
        shape = tuple(equal_extent(out, own, ir.const(out.integer, n)) for own, n in pairs)
    if _is_short(shape):
        result = _vector(out, identities, constant_shape(shape) or (), at, ())
    else:
        reads = [access.after(None) for source in sources for access in source.reads]
        reads += (access for source in aligned for access in source.reads)
        identities = frozenset() if lack_of_room(out, shape) else identities
        costly = frozenset().union(*(source.costly for source in aligned))
        if (is_costly or costly) and is_sure_to_fit(out, shape):
            costly = identities
        result = dataclasses.replace(
            made(out, shape, at), reads=(*reads,), identities=identities, costly=costly
        )
        result = watched(out, result, is_sure_to_fit=is_sure_to_fit(out, shape))
    if shape and site in out.findings.in_memory:
        kind, out.site = element_type(out, result), (site, "memory")
        assign(out, array := local_array(out, kind.dtype, shape), result)
        result = array
    out.site = site, "next"  # One call may make several arrays.
    return result


def element_type(out: Emitter, value: Value) -> ir.DataType:
    source = lazy(out, value)
    if source.address:
        return source.reads[0].array.element
    if isinstance(value, tuple):
        numbers = [item for item in nested(value) if not isinstance(item, tuple)]
    else:
        with out.rehearsal():
            numbers = [source.at(tuple(ir.Temp(out.integer) for _ in source.shape))]
    if any(number is POISON for number in numbers):
        raise Refusal("")
    narrow = None if complexes.has_complex(numbers) else stored_type(map(numeric, numbers))
    return narrow or type_of_numbers(out, numbers)


def common_type(a: ir.DataType, b: ir.DataType) -> ir.DataType:
    """The type of an array that holds the elements of two."""
    wide = (kind.compute if isinstance(kind, ir.Scalar) else kind for kind in (a, b))
    return a if a == b else datatype_of(np.result_type(*(kind.dtype for kind in wide)))


def type_of_numbers(out: Emitter, numbers: Sequence[Value]) -> ir.DataType:
    """The type of an array that holds some numbers."""
    if complexes.has_complex(numbers):
        return complexes.type_of(out, *numbers)
    return meeting(out, [*map(numeric, numbers)] or [0.0]).type


def _vector(
    out: Emitter,
    identities: frozenset[tuple[Hashable, object]],
    shape: Sequence[int],
    at: Callable[[Indices], Value],
    indices: Indices,
) -> Value:
    if not shape:
        item = at(indices)
        return out.inline(prelude.copied, item) if isinstance(item, Struct) else item
    positions = (ir.const(out.integer, k) for k in range(shape[0]))
    vector = Vector(_vector(out, identities, shape[1:], at, (*indices, k)) for k in positions)
    vector.identities = identities
    return vector


def elementwise(out: Emitter, function: Callable[..., Value], *values: Value) -> Value:
    """A function of numbers, applied to arrays under NumPy's broadcasting."""
    sources = [lazy(out, value) for value in values]
    shape = broadcast_shape(out, [source.shape for source in sources])
    sources = [stretched(out, source, shape) for source in sources]
    return expression(out, shape, lambda at: function(*(s.at(at) for s in sources)), (), sources)


def in_registers(out: Emitter, array: Value) -> Value:
    """A copy of an array as a `Vector` if it is short, and else the array itself."""
    if not _is_short((source := lazy(out, array)).shape):
        return array
    return _vector(out, frozenset(), constant_shape(source.shape) or (), source.at, ())


def _snapshot(out: Emitter, source: Lazy, shape: Indices) -> Lazy:
    return lazy(out, _vector(out, frozenset(), constant_shape(shape) or (), source.at, ()))


def assign(out: Emitter, destination: Value, value: Value, mask: Lazy | None = None) -> None:
    """`destination[...] = value`, or `destination[mask] = value[mask]`."""
    if (target := lazy(out, destination)).address is None:
        if any(watch.may_be_view for watch in target.watches):
            raise maybe_a_view("this assignment")
        out.findings.move_to_memory(target.identities)
        raise Refusal(
            "the result of an array expression is in no memory, so its elements cannot be assigned",
            "Assign it to an array that you pass, as in `d[:] = a - b`, and change that.",
        )
    (place,) = target.reads
    arrays.require_writable(out, place.array)
    is_one_record = type(value) is tuple and place.array.record is not None
    source = made(out, (), lambda _: value) if is_one_record else lazy(out, value)
    shape = broadcast_shape(out, [target.shape, source.shape])
    if len(shape) > len(target.shape):
        raise Refusal(f"{len(shape)} dimensions cannot be assigned to {len(target.shape)}")
    for own, wanted in zip(target.shape, shape, strict=True):
        if own == ir.const(out.integer, 1):
            equal_extent(out, own, wanted)
    source = stretched(out, source, shape)
    if _is_short(shape):  # All of it is read before any is written.
        source = _snapshot(out, source, shape)
        mask = mask and _snapshot(out, mask, shape)
    reads = source.reads + (mask.reads if mask else ())
    near = [access for access in reads if is_likely_to_overlap(place, access)]
    near = [] if near and lack_of_room(out, shape) else near
    site = out.site

    def directly(out: Emitter) -> None:
        require_no_overlap(out, place, [a for a in reads if not any(a is b for b in near)])
        _store(out, target, shape, source, mask, independent=bool(near))

    def through_copies(out: Emitter) -> None:
        out.site, out.target = (site, "copy"), ""
        copy = _copied(out, source, shape, place.array.record or place.array.element.dtype)
        out.site = site, "mask"
        _store(out, target, shape, copy, mask and _copied(out, mask, shape, bool))

    if near:
        ways = Intrinsic(directly, ""), Intrinsic(through_copies, "")
        out.inline(prelude.either, wrap(are_harmless(out, place, near)), *ways)
    else:
        directly(out)
    note_store(out, place.array)


def _copied(out: Emitter, source: Lazy, shape: Indices, kind: Value) -> Lazy:
    _store(out, copy := lazy(out, local_array(out, kind, shape)), shape, source, None)
    return copy


def _store(
    out: Emitter,
    target: Lazy,
    shape: Indices,
    source: Lazy,
    mask: Lazy | None,
    independent: bool = False,
) -> None:
    def store(_: object, at: Indices) -> None:
        assert target.address is not None
        arrays.store_at(out, target.reads[0].array, target.address(at), source.at(at))

    def store_if_selected(_: None, at: Indices) -> None:
        assert mask is not None
        out.inline(prelude.unless_empty, mask.at(at), Intrinsic(lambda o: store(o, at), ""), None)

    over(out, shape, None, store_if_selected if mask else store, independent=independent)
