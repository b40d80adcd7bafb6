"""The functions that make an array: `np.zeros`, `np.array`, `np.arange` and their like."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gpubuild import ir

from .._library.annotations import datatype
from .._library.arrays import extent_value, size
from .._library.series import make_range, series_of
from .._values import integers, prelude
from .._values.emitter import Emitter
from .._values.kinds import Array, Indices, Intrinsic, Refusal, Value, is_array, items_of
from .._values.numbers import integer, kind_of, numeric, own_value, wrap
from . import arranging, routines
from .elementwise import (
    assign,
    common_type,
    element_type,
    elementwise,
    equal_extent,
    expression,
    over,
    stretched,
)
from .storage import local_array
from .views import axes_of, lazy, reshaped


def astype(out: Emitter, a: Value, /, dtype: Value, copy: Value = True) -> Value:
    kind = datatype(out, dtype).dtype.type
    return elementwise(out, lambda item: out.inline(prelude.astype, item, kind), a)


def extents_of(out: Emitter, shape: Value) -> Indices:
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
    array = local_array(out, kind, shape)
    if is_zeroed:
        _zero(out, array)
    elif contents is not None:
        assign(out, array, contents)
    if not array.record and array.parts[0] not in out.roots:
        out.made_at[array.parts] = site
    return array


def _zero(out: Emitter, array: Array) -> None:
    base, count = array.parts[0], size(out, array.parts[2:])
    if base in out.roots:
        over(out, (count,), None, lambda _, at: out.zero_element(base, at[0]))
    else:
        with out.count(count) as index:
            out.zero_element(base, index)


def _require_rows(order: Value) -> None:
    if order != "C":
        raise Refusal("the arrays that a kernel makes are in C's order", "Leave `order` out.")


def zeros(out: Emitter, shape: Value, dtype: Value = float, order: Value = "C") -> Value:
    _require_rows(order)
    return _new(out, extents_of(out, shape), dtype or float, None, True)


def _empty(out: Emitter, shape: Value, dtype: Value = float, order: Value = "C") -> Value:
    _require_rows(order)
    return _new(out, extents_of(out, shape), dtype or float, None, False)


def _full(out: Emitter, shape: Value, fill_value: Value, dtype: Value = None) -> Value:
    kind = dtype or kind_of_elements(out, fill_value)
    contents = astype(out, fill_value, dtype) if dtype else fill_value
    return _new(out, extents_of(out, shape), kind, contents, False)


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
        a = out.inline(arranging.stack, a)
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
        shape = extents_of(out, series.count)
        values = expression(out, shape, lambda at: series.item(wrap(at[0], True)), [])
    return astype(out, values, dtype) if dtype else values


def _concatenate(out: Emitter, arrays: Value, /, axis: Value = 0) -> Value:
    if is_array(arrays) or not (given := items_of(arrays)):
        raise Refusal("`np.concatenate` needs a tuple or a list of arrays")
    pieces = [lazy(out, reshaped(out, a, (-1,)) if axis is None else a) for a in given]
    if len(ranks := {len(piece.shape) for piece in pieces}) > 1 or 0 in ranks:
        raise Refusal("the arrays that are joined must have the same number of dimensions")
    (along,), shape = axes_of(out, axis or 0, *ranks), list(pieces[0].shape)
    starts: list[ir.Value] = [ir.const(out.integer, 0)]
    for piece in pieces:
        starts.append(integers.ring(out, "+", starts[-1], piece.shape[along]))
        for k in set(range(len(shape))) - {along}:
            shape[k] = equal_extent(out, shape[k], piece.shape[k])
    shape[along] = starts[-1]
    kinds = [element_type(out, piece) for piece in pieces]
    kind = functools.reduce(common_type, kinds).dtype

    def at(indices: Indices, number: int = 0) -> Value:
        def own(out: Emitter) -> Value:
            inside = out.apply("sub_nowrap", indices[along], starts[number])
            item = pieces[number].at((*indices[:along], inside, *indices[along + 1 :]))
            return item if len(set(kinds)) == 1 else astype(out, item, kind)

        if number == len(pieces) - 1:
            return own(out)
        is_own = wrap(out.apply("lt", indices[along], starts[number + 1]))
        later = Intrinsic(lambda _: at(indices, number + 1), "")
        return out.inline(prelude.either, is_own, Intrinsic(own, ""), later)

    return expression(out, tuple(shape), at, pieces)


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
    np.concatenate: _concatenate,
}
