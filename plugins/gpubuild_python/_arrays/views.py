"""Anything like an array as a shape and a function from indices to elements, and parts of one."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence

from gpubuild import ir

from .._library import arrays
from .._values import integers
from .._values.complexes import real_or_complex
from .._values.emitter import Emitter
from .._values.kinds import (
    Access,
    Array,
    Indices,
    Lazy,
    Record,
    Refusal,
    Selection,
    Struct,
    Value,
    describe,
    items_of,
    plural,
)
from .._values.numbers import integer, known, own_value, wrap
from .hazards import require_fresh, watched


def lazy(out: Emitter, value: Value) -> Lazy:
    """An array, a view, an expression, nested tuples or a number, which is about to be read."""
    if isinstance(value, Lazy):
        require_fresh(out, value)
        return value
    if isinstance(value, Selection):
        raise Selection.refusal()
    if array := arrays.as_array(out, value):
        return _whole(out, array)
    if not isinstance(value, tuple):
        number = value if isinstance(value, Struct | Record) else real_or_complex(value)
        return made(out, (), lambda _: number)
    rows = [lazy(out, item) for item in value]
    if len({row.shape for row in rows}) > 1 or any(row.reads for row in rows):
        raise Refusal(f"{describe(value)} can be an array only if it holds numbers, in equal rows")

    def at(indices: Indices) -> Value:
        item = value
        for index in indices:
            item = arrays.subscript(out, item, wrap(index))[0]
        return item

    whole = made(out, (ir.const(out.integer, len(rows)), *(rows[0].shape if rows else ())), at)
    return dataclasses.replace(whole, identities=getattr(value, "identities", frozenset()))


def made(out: Emitter, shape: Indices, at: Callable[[Indices], Value]) -> Lazy:
    """Elements that come from no memory, until `reads` is set."""
    return Lazy(shape, at, lambda whole, k: part(out, whole, (k,)))


def _whole(out: Emitter, array: Array) -> Lazy:
    def address(indices: Indices) -> ir.Address:
        return out.element(array.view, indices)

    view = made(
        out, array.parts[2:], lambda indices: arrays.element_at(out, array, address(indices))
    )
    return dataclasses.replace(view, reads=(Access(array, ()),), address=address)


def mapped(source: Lazy, shape: Indices, step: Hashable, to: Callable[[Indices], Indices]) -> Lazy:
    """The same elements under other indices. `step` names the change, as `Access` needs it."""
    address = source.address
    return dataclasses.replace(
        source,
        shape=shape,
        at=lambda indices: source.at(to(indices)),
        reads=tuple(access.after(step) for access in source.reads),
        address=address and (lambda indices: address(to(indices))),
    )


def transposed(source: Lazy, axes: Sequence[int] = ()) -> Lazy:
    order = tuple(axes or reversed(range(len(source.shape))))
    if order == tuple(sorted(order)):
        return source

    def to(indices: Indices) -> Indices:
        return tuple(indices[order.index(axis)] for axis in range(len(order)))

    return mapped(source, tuple(source.shape[k] for k in order), ("transposed", order), to)


def axes_of(out: Emitter, axis: Value, rank: int) -> tuple[int, ...]:
    """An axis or a tuple of them, each counted from the start."""
    given = [known(integer(out, each, "an axis")) for each in items_of(axis) or (axis,)]
    axes = tuple(int(each) % rank for each in given if each is not None and -rank <= each < rank)
    if len(set(axes)) < len(given):
        raise Refusal(f"an axis must be a constant from {-rank} to {rank - 1}, and be given once")
    return axes


def part(out: Emitter, value: Value, parts: Sequence[Value]) -> Value:
    """What some integers, slices, `...` and `None` pick: an element, or else a `Lazy`."""
    picked = select(out, lazy(out, value), parts)
    return picked if picked.shape else picked.at(())


def select(out: Emitter, source: Lazy, parts: Sequence[Value]) -> Lazy:
    rank, used = len(source.shape), sum(p is not None and p is not ... for p in parts)
    name = f"`{source.reads[0].array.name}`" if source.address else "this array"
    if used > rank:
        given = plural(used, "index", "indices")
        raise Refusal(f"{name} has {plural(rank, 'dimension')}, but is given {given}")
    gap = next((k for k, each in enumerate(parts) if each is ...), len(parts))
    parts = (*parts[:gap], *[slice(None)] * (rank - used), *parts[gap + 1 :])
    shape: list[ir.Value] = []
    axes: list[tuple[int | None, ir.Value, ir.Value | None]] = []
    """For each of the source's: the result's axis that moves along it, its start and its step."""
    for each in parts:
        if each is None:
            shape.append(ir.const(out.integer, 1))
        elif isinstance(each, slice):
            start, step, count = _slice(out, each, source.shape[len(axes)])
            axes.append((len(shape), start, step))
            shape.append(count)
        else:
            where = f"axis {len(axes)} of {name}" if rank > 1 else name
            axes.append((None, arrays.position_in(out, each, source.shape[len(axes)], where), None))

    def to(indices: Indices) -> Indices:
        return tuple(
            start
            if axis is None or step is None
            else out.apply("add_nowrap", start, out.apply("mul_nowrap", indices[axis], step))
            for axis, start, step in axes
        )

    # Two parts that differ only in a fixed index are the same elements, or else share none.
    pattern = tuple(None if axis[0] is None else axis for axis in axes)
    return mapped(source, tuple(shape), pattern, to)


def _slice(out: Emitter, cut: slice, extent: ir.Value) -> tuple[ir.Value, ir.Value, ir.Value]:
    """A slice's first position, its step and its length."""
    zero, one = ir.const(out.integer, 0), ir.const(out.integer, 1)
    given = 1 if cut.step is None else integer(out, cut.step, "a slice's step")
    if known(given) == 0:
        raise Refusal("the step of a slice cannot be zero")
    step = out.convert(own_value(out, given), out.integer)
    low, high = out.bounds(step)
    if low <= 0 <= high:
        require(out, out.apply("ne", step, 0), "the step of a slice is zero")
    is_backwards = out.apply("lt", step, 0) if low < 0 <= high else ir.const(ir.BOOL, high < 0)

    def bound(value: Value, default: ir.Value) -> ir.Value:
        """Going backwards, it is a position in the reversed axis."""
        if value is None:
            return default
        forwards = arrays.clamp(out, value, extent)
        if is_backwards == ir.FALSE:
            return forwards
        own = own_value(out, integer(out, value, "a slice's bound"))
        signed = own if ir.scalar_type(own).is_signed else out.convert(own, ir.I64)
        backwards = arrays.clamp(out, wrap(out.apply("not", signed)), extent)
        either = out.apply("select", is_backwards, backwards, forwards)
        return out.within(either, 0, out.bounds(extent)[1])

    start, stop = bound(cut.start, zero), bound(cut.stop, extent)
    count = integers.extreme(out, "max", integers.ring(out, "-", stop, start), zero)
    if (size := integers.absolute(out, step)) != one:
        gaps = integers.divide(out, "//", integers.ring(out, "-", count, one), size)
        count = out.within(out.apply("add_nowrap", gaps, one), 0, out.bounds(count)[1])
    out.cut_from[count] = extent
    last = out.apply("sub_nowrap", out.apply("sub_nowrap", extent, one), start)
    return out.apply("select", is_backwards, last, start), step, count


def reshaped(out: Emitter, value: Value, shape: Sequence[Value], is_view: bool = True) -> Value:
    """The same elements in the same order.

    For a strided view, NumPy gives a view or a copy by the strides. With `is_view`, as for
    `reshape` and not for `ravel`, that of one axis is always a view.
    """
    source = lazy(out, value)
    total = arrays.size(out, source.shape)
    extents = [out.convert(own_value(out, integer(out, n, "a length")), out.integer) for n in shape]
    free = ir.const(out.integer, -1)
    if extents.count(free) > 1:
        raise Refusal("only one length can be -1")
    product: ir.Value = ir.const(out.integer, 1)
    for extent in (extent for extent in extents if extent != free):
        require(out, out.apply("ge", extent, 0), "an array cannot have the length {}", extent)
        product = integers.ring(out, "*", product, extent)
    if free in extents:
        extents[extents.index(free)] = rest = integers.divide(out, "//", total, product)
        product = out.apply("mul_nowrap", product, rest)
    if product is not total:
        message = "an array of {} elements cannot be given a shape of {}"
        require(out, out.apply("eq", total, product), message, total, product)
    if array := arrays.as_array(out, value):
        return dataclasses.replace(array, parts=(*array.parts[:2], *extents))
    result = _in_shape(out, source, tuple(extents))
    if not source.address or (is_view and len(source.shape) == 1):
        return result
    return watched(out, dataclasses.replace(result, address=None), may_be_view=True)


def _in_shape(out: Emitter, source: Lazy, shape: Indices) -> Lazy:
    def to(indices: Indices) -> Indices:
        position, found = indices[0], []
        for extent, index in zip(shape[1:], indices[1:], strict=True):
            position = out.apply("flat_index", position, extent, index)
        for extent in source.shape[:0:-1]:
            found.append(out.apply("rem", position, extent))
            position = out.apply("quot", position, extent)
        return position, *reversed(found)

    return source if len(shape) == len(source.shape) == 1 else mapped(source, shape, None, to)


def flat(out: Emitter, value: Value) -> Value:
    """`value.flat`, which is a view whatever the strides."""
    source = lazy(out, value)
    if not isinstance(value, Lazy | tuple):
        return reshaped(out, value, (-1,))
    return _in_shape(out, source, (arrays.size(out, source.shape),))


def require(out: Emitter, condition: ir.Value, message: str, *values: ir.Value) -> None:
    """Refuse what is sure to be false, and check what may be."""
    if condition == ir.FALSE and all(isinstance(value, ir.Const) for value in values):
        raise Refusal(message.format(*(known(wrap(value)) for value in values)))
    if out.checked:
        out.check(condition, message, *values)
