"""The functions that make an array: `np.zeros`, `np.array`, `np.arange` and their like."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gpubuild import ir

from .._library.annotations import datatype
from .._library.arrays import extent_value
from .._library.series import all_items, make_range, series_of
from .._values import prelude
from .._values.emitter import Emitter
from .._values.kinds import Indices, Refusal, Value, is_array, items_of
from .._values.numbers import integer, kind_of, numeric, own_value, wrap
from . import routines
from .elementwise import assign, element_type, elementwise, equal_extent, expression, stretched
from .storage import local_array
from .views import lazy, reshaped


def astype(out: Emitter, a: Value, /, dtype: Value, copy: Value = True) -> Value:
    kind = datatype(out, dtype).dtype.type
    return elementwise(out, lambda item: out.inline(prelude.astype, item, kind), a)


def _extents(out: Emitter, shape: Value) -> Indices:
    lengths = (integer(out, n, "the shape of this array") for n in items_of(shape) or (shape,))
    return tuple(out.convert(own_value(out, n), out.integer) for n in lengths)


def _new(out: Emitter, shape: Indices, kind: Value, contents: Value, is_zeroed: bool) -> Value:
    """An array in memory, or in registers if it shares a variable with results that are there."""
    site, findings = out.site, out.findings
    if site in findings.in_registers and site not in findings.in_memory:
        lengths = (ir.const(out.integer, n) for n in findings.in_registers[site])
        shape = tuple(equal_extent(out, *pair) for pair in zip(shape, lengths, strict=True))
        source = stretched(out, lazy(out, astype(out, contents or 0, kind)), shape)
        out.site = site
        return expression(out, shape, source.at, [source])
    array = local_array(out, kind, shape, is_zeroed)
    if contents is not None:
        assign(out, array, contents)
    if not array.record:
        out.made_at[array.parts] = site
    return array


def zeros(out: Emitter, shape: Value, dtype: Value = float) -> Value:
    return _new(out, _extents(out, shape), dtype or float, None, True)


def _empty(out: Emitter, shape: Value, dtype: Value = float) -> Value:
    return _new(out, _extents(out, shape), dtype or float, None, False)


def _full(out: Emitter, shape: Value, fill_value: Value, dtype: Value = None) -> Value:
    kind = dtype or kind_of_elements(out, fill_value)
    contents = astype(out, fill_value, dtype) if dtype else fill_value
    return _new(out, _extents(out, shape), kind, contents, False)


def _ones(out: Emitter, shape: Value, dtype: Value = float) -> Value:
    return _full(out, shape, 1, dtype or float)


def kind_of_elements(out: Emitter, a: Value) -> Value:
    source = lazy(out, a)
    return (source.address and source.reads[0].array.record) or element_type(out, a).dtype


def shape_of(out: Emitter, a: Value) -> tuple[Value, ...]:
    return tuple(map(extent_value, lazy(out, a).shape))


def _like(make: Callable[..., Value]) -> Callable[..., Value]:
    return lambda out, a, dtype=None: make(out, shape_of(out, a), dtype or kind_of_elements(out, a))


def _full_like(out: Emitter, a: Value, fill_value: Value, dtype: Value = None) -> Value:
    return _full(out, shape_of(out, a), fill_value, dtype or kind_of_elements(out, a))


def copy(out: Emitter, a: Value, /, dtype: Value = None) -> Value:
    if not is_array(a) and items_of(a) and any(map(is_array, items_of(a) or ())):
        a = _stack(out, a)
    return _full(out, shape_of(out, a), a, dtype)


def _as_array(out: Emitter, a: Value, /, dtype: Value = None) -> Value:
    if not is_array(a):
        return copy(out, a, dtype)
    is_same = dtype is None or datatype(out, dtype) == element_type(out, a)
    return a if is_same else astype(out, a, dtype)


def _contiguous(out: Emitter, a: Value, /, dtype: Value = None) -> Value:
    return reshaped(out, a := _as_array(out, a, dtype), shape_of(out, a), is_view=False)


def _arange(out: Emitter, *bounds: Value, dtype: Value = None) -> Value:
    if any(kind_of(out, numeric(bound)).type.is_float for bound in bounds):
        values = out.inline(routines.arange_of_floats, *bounds)
    else:
        series = series_of(out, make_range(out, *bounds))
        shape = _extents(out, series.count)
        values = expression(out, shape, lambda at: series.item(wrap(at[0], True)), [])
    return astype(out, values, dtype) if dtype else values


def _joined(out: Emitter, arrays: Sequence[Value]) -> Value:
    """Arrays end to end along their first axis, as a vector."""
    rows = [all_items(out, array) for array in arrays]
    if any(row is None for row in rows):
        raise Refusal(
            "to join arrays, a kernel needs to know their lengths at build time",
            "Assign each to a slice of the result.",
        )
    return _stack(out, tuple(item for row in rows for item in row or ()))


def _stack(out: Emitter, arrays: Value, /) -> Value:
    def numbers(value: Value) -> Value:
        if not is_array(value) and items_of(value) is None:
            return value
        if (items := all_items(out, value)) is None:
            raise Refusal(
                "to make one array of others, a kernel needs to know their lengths at build time",
                "Assign each to a row of the result.",
            )
        return tuple(map(numbers, items))

    return elementwise(out, lambda item: item, numbers(arrays))


CREATION: dict[Any, Callable[..., Value]] = {
    np.zeros: zeros,
    np.empty: _empty,
    np.ones: _ones,
    np.full: _full,
    np.zeros_like: _like(zeros),
    np.empty_like: _like(_empty),
    np.ones_like: _like(_ones),
    np.full_like: _full_like,
    np.array: copy,
    np.asarray: _as_array,
    np.ascontiguousarray: _contiguous,
    np.arange: _arange,
    np.concatenate: lambda out, arrays, /: _joined(out, items_of(arrays) or (arrays,)),
    np.stack: _stack,
}
