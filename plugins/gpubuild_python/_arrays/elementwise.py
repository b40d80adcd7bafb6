"""Broadcasting, and the loops that expressions on whole arrays are fused into.

A result with few elements, whose shape is known at build time, is computed at once and kept in
registers. Any other is a `Lazy`, which allocates nothing.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Hashable, Sequence

from gpubuild import ir

from .._library import arrays
from .._library.intrinsics import allocate
from .._values import complexes, prelude
from .._values.emitter import Emitter
from .._values.kinds import POISON, Indices, Intrinsic, Lazy, Refusal, Value, Vector, Watch
from .._values.numbers import meeting, numeric, own_value
from .hazards import nested, note_store, require_no_overlap
from .views import lazy, made, mapped, require

SHORT = 32
"""The most elements that are kept in registers, or that a loop is unrolled for."""


def constant_shape(shape: Indices) -> tuple[int, ...] | None:
    extents = tuple(int(extent.value) for extent in shape if isinstance(extent, ir.Const))
    return extents if len(extents) == len(shape) else None


def _is_short(shape: Indices) -> bool:
    return (extents := constant_shape(shape)) is not None and math.prod(extents) <= SHORT


def over(
    out: Emitter,
    shape: Indices,
    start: Value,
    step: Callable[[Value, Indices], Value],
    in_order: bool = False,
) -> Value:
    """Fold over every position of a shape. In a kernel of `forall` loops, these are too."""
    is_parallel = (out.is_parallel or out.has_forall) and not in_order

    def axis(result: Value, indices: Indices) -> Value:
        if not (rest := shape[len(indices) :]):
            return step(result, indices)
        if _is_short(rest) and isinstance(rest[0], ir.Const):
            for k in range(int(rest[0].value)):
                result = axis(result, (*indices, ir.const(out.integer, k)))
            return result
        inner = Intrinsic(
            lambda out, so_far, k: axis(so_far, (*indices, own_value(out, k))), "step"
        )
        loop = prelude.fold_in_parallel if is_parallel else prelude.fold_in_order
        if (result := out.inline(loop, arrays.extent_value(rest[0]), result, inner)) is POISON:
            raise Refusal("")
        return result

    return axis(start, ())


def equal_extent(out: Emitter, a: ir.Value, b: ir.Value) -> ir.Value:
    """Two lengths that must be equal, as the one that more is known of."""
    if a is not b:
        require(out, out.apply("eq", a, b), "arrays of the lengths {} and {} do not match", a, b)
    return b if isinstance(b, ir.Const) else a


def _broadcast_shape(out: Emitter, shapes: Sequence[Indices]) -> Indices:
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


def _stretched(out: Emitter, source: Lazy, shape: Indices) -> Lazy:
    one, zero, rank = ir.const(out.integer, 1), ir.const(out.integer, 0), len(source.shape)
    if rank == len(shape) and all(
        a != one or b == one for a, b in zip(source.shape, shape, strict=True)
    ):
        return source

    def to(indices: Indices) -> Indices:
        pairs = zip(source.shape, indices[len(shape) - rank :], strict=True)
        return tuple(zero if extent == one else index for extent, index in pairs)

    return mapped(source, shape, None, to)


def expression(
    out: Emitter,
    shape: Indices,
    at: Callable[[Indices], Value],
    sources: Sequence[Lazy],
    is_aligned: bool = False,
) -> Value:
    """The array whose elements `at` computes. If it is aligned, it reads just the same position."""
    if _is_short(shape):
        site, extents = out.site, constant_shape(shape) or ()
        vector = _vector(out, site, extents, at, ())
        if not extents or site not in out.findings.in_memory:
            return vector
        numbers = [item for item in nested(vector) if not isinstance(item, tuple)]
        out.site, kind = site, type_of_numbers(out, numbers)
        assign(out, array := allocate(out, ir.Space.LOCAL, kind.dtype, extents), vector)
        return array
    reads = tuple(a if is_aligned else a.after(None) for source in sources for a in source.reads)
    watch = Watch([access.array for access in reads], out.variable(ir.TRUE))
    out.has_expressions = True
    return dataclasses.replace(made(out, shape, at), reads=reads, watches=(watch,))


def type_of_numbers(out: Emitter, numbers: Sequence[Value]) -> ir.DataType:
    """The type of an array that holds some numbers."""
    if complexes.has_complex(numbers):
        return complexes.type_of(out, *numbers)
    return meeting(out, [*map(numeric, numbers)] or [0.0]).type


def _vector(
    out: Emitter,
    site: Hashable,
    shape: Sequence[int],
    at: Callable[[Indices], Value],
    indices: Indices,
) -> Value:
    if not shape:
        return at(indices)
    positions = (ir.const(out.integer, k) for k in range(shape[0]))
    vector = Vector(_vector(out, site, shape[1:], at, (*indices, k)) for k in positions)
    vector.identities = frozenset({(site, object())})
    return vector


def move_to_memory(out: Emitter, vector: Vector | Lazy) -> None:
    """Have the next attempt keep a short result in a local array, where it can be changed."""
    if sites := {site for site, _ in vector.identities} - out.findings.in_memory:
        out.findings.in_memory |= sites
        out.findings.settled = False


def elementwise(out: Emitter, function: Callable[..., Value], *values: Value) -> Value:
    """A function of numbers, applied to arrays under NumPy's broadcasting."""
    sources = [lazy(out, value) for value in values]
    shape = _broadcast_shape(out, [source.shape for source in sources])
    sources = [_stretched(out, source, shape) for source in sources]
    return expression(out, shape, lambda at: function(*(s.at(at) for s in sources)), sources, True)


def assign(out: Emitter, destination: Value, value: Value) -> None:
    """`destination[...] = value`."""
    if (target := lazy(out, destination)).address is None:
        move_to_memory(out, target)
        raise Refusal(
            "the result of an array expression is in no memory, so its elements cannot be assigned",
            "Assign it to an array first, as in `d = np.empty(3); d[:] = a - b`.",
        )
    (place,), address = target.reads, target.address
    arrays.require_writable(out, place.array)
    source = lazy(out, value)
    shape = _broadcast_shape(out, [target.shape, source.shape])
    if len(shape) > len(target.shape):
        raise Refusal(f"{len(shape)} dimensions cannot be assigned to {len(target.shape)}")
    for own, wanted in zip(target.shape, shape, strict=True):
        if own == ir.const(out.integer, 1):
            equal_extent(out, own, wanted)
    source = _stretched(out, source, shape)
    if _is_short(shape):  # All of it is read before any is written.
        source = lazy(out, _vector(out, None, constant_shape(shape) or (), source.at, ()))
    require_no_overlap(out, place, source.reads)
    over(
        out,
        shape,
        None,
        lambda _, at: arrays.store_at(out, place.array, address(at), source.at(at)),
    )
    note_store(out, place.array)
