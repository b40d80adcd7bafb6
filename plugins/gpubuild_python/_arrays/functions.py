"""NumPy's functions of whole arrays, and the methods of the same names."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpubuild import ir

from .._library import arrays
from .._library.annotations import datatype
from .._library.comparisons import compare
from .._library.intrinsics import INTRINSICS, allocate
from .._library.operators import binary
from .._values import complexes, prelude
from .._values.emitter import Emitter
from .._values.kinds import (
    Array,
    Complex,
    Indices,
    Lazy,
    Refusal,
    Value,
    Vector,
    is_array,
    items_of,
)
from .._values.numbers import integer, known, numeric, stored_type, truth, wrap
from . import routines
from .elementwise import (
    assign,
    constant_shape,
    elementwise,
    equal_extent,
    expression,
    over,
    type_of_numbers,
)
from .hazards import nested
from .views import field_view, lazy, mapped, require, reshaped, transposed

_Handler = Callable[..., Value]


def _reduction(of_all: Callable[[Emitter, Lazy], Value]) -> _Handler:
    """A function of all elements, which can also be taken along one axis."""

    def handler(out: Emitter, a: Value, axis: Value = None, *, keepdims: Value = False) -> Value:
        source = lazy(out, a)
        rank, one = len(source.shape), ir.const(out.integer, 1)
        if axis is None and not keepdims:
            return of_all(out, source)
        number = None if axis is None else known(integer(out, axis, "`axis`"))
        if number is None or not -rank <= number < rank or known(keepdims) is None:
            raise Refusal(
                f"`axis` must be a constant from {-rank} to {rank - 1}, and `keepdims` too"
            )
        along, kept = int(number) % rank, bool(keepdims)

        def at(indices: Indices) -> Value:
            before, after = indices[:along], indices[along + kept :]
            line = source.shape[along : along + 1]
            return of_all(out, mapped(source, line, None, lambda k: (*before, *k, *after)))

        shape = (*source.shape[:along], *[one] * kept, *source.shape[along + 1 :])
        return expression(out, shape, at, [source])

    return handler


def _total(out: Emitter, source: Lazy, symbol: str = "+", term: _Handler = lambda x: x) -> Value:
    start = {"+": 0, "*": 1, "|": False, "&": True}[symbol]
    return over(
        out,
        source.shape,
        start,
        lambda so_far, at: binary(out, symbol, so_far, term(source.at(at))),
    )


def _truths(symbol: str, out: Emitter, source: Lazy) -> Value:
    return _total(out, source, symbol, lambda x: wrap(truth(out, x)))


def _count(out: Emitter, source: Lazy) -> Value:
    return arrays.extent_value(arrays.size(out, source.shape))


def _mean(out: Emitter, source: Lazy) -> Value:
    return binary(out, "/", _total(out, source), _count(out, source))


def _squares(out: Emitter, source: Lazy, centre: Value = 0) -> Value:
    def square(item: Value) -> Value:
        gap = binary(out, "-", item, centre)
        if isinstance(gap, Complex):
            return binary(out, "+", *(binary(out, "**", part, 2) for part in gap.items))
        return binary(out, "**", gap, 2)

    return _total(out, source, "+", square)


def _variance(out: Emitter, source: Lazy) -> Value:
    return binary(out, "/", _squares(out, source, _mean(out, source)), _count(out, source))


def _root(of_all: Callable[[Emitter, Lazy], Value]) -> Callable[[Emitter, Lazy], Value]:
    return lambda out, source: INTRINSICS[np.sqrt](out, of_all(out, source))


def _first(out: Emitter, source: Lazy) -> Value:
    is_filled = out.apply("gt", arrays.size(out, source.shape), 0)
    require(out, is_filled, "an empty array has no least, greatest or middle element")
    return source.at((ir.const(out.integer, 0),) * len(source.shape))


def _extreme(ufunc: np.ufunc, out: Emitter, source: Lazy) -> Value:
    better = INTRINSICS[ufunc]
    return over(
        out, source.shape, _first(out, source), lambda best, at: better(out, best, source.at(at))
    )


def _flat(routine: _Handler, *arguments: Value) -> Callable[[Emitter, Lazy], Value]:
    def of_all(out: Emitter, source: Lazy) -> Value:
        _first(out, source)
        return out.inline(routine, reshaped(out, source, (-1,)), *arguments)

    return of_all


def _dot(out: Emitter, a: Value, b: Value, /) -> Value:
    left, right = lazy(out, a), lazy(out, b)
    if not {len(left.shape), len(right.shape)} <= {1, 2}:
        raise Refusal("a product of arrays needs one or two dimensions on each side")
    inner, rows = equal_extent(out, left.shape[-1], right.shape[0]), len(left.shape) - 1

    def at(indices: Indices) -> Value:
        def step(total: Value, k: Indices) -> Value:
            factors = left.at((*indices[:rows], *k)), right.at((*k, *indices[rows:]))
            return binary(out, "+", total, binary(out, "*", *factors))

        return over(out, (inner,), 0, step)

    return expression(out, (*left.shape[:-1], *right.shape[1:]), at, [left, right])


def _conjugate(out: Emitter, a: Value, /) -> Value:
    return elementwise(out, functools.partial(complexes.conjugate, out), a)


def _vdot(out: Emitter, a: Value, b: Value, /) -> Value:
    return _dot(out, _conjugate(out, reshaped(out, a, (-1,))), reshaped(out, b, (-1,)))


def complex_part(name: str, out: Emitter, value: Value, /) -> Value:
    """`.real` or `.imag`. That of complex numbers in memory is a view, which can be assigned."""
    if not is_array(value):
        return complexes.part_of(out, value, name)
    source = lazy(out, value)
    if source.address and isinstance(element := source.reads[0].array.element, ir.Complex):
        return field_view(out, source, element.fields[name == "imag"])
    if source.address and name == "real":
        return value
    part = elementwise(out, lambda item: complexes.part_of(out, item, name), value)
    if isinstance(part, Vector):  # It is a view in NumPy, so a change to either must reach both.
        part.identities = source.identities or part.identities
    return part


def _cross(out: Emitter, a: Value, b: Value, /) -> Value:
    return elementwise(out, lambda item: item, out.inline(routines.cross, a, b))


def element_type(out: Emitter, value: Value) -> ir.DataType:
    source = lazy(out, value)
    if source.address:
        return source.reads[0].array.element
    if isinstance(value, tuple):
        numbers = [item for item in nested(value) if not isinstance(item, tuple)]
    elif constant_shape(source.shape) is None:
        raise Refusal("the type of an array expression is known only if its shape is")
    else:
        numbers = [_first(out, source)]
    narrow = None if complexes.has_complex(numbers) else stored_type(map(numeric, numbers))
    return narrow or type_of_numbers(out, numbers)


def _zeros(out: Emitter, shape: Value, dtype: Value = float) -> Array:
    return allocate(out, ir.Space.LOCAL, dtype, tuple(items_of(shape) or (shape,)), "this array")


def _full(out: Emitter, shape: Value, fill_value: Value, dtype: Value = None) -> Array:
    array = _zeros(out, shape, dtype or element_type(out, fill_value).dtype)
    assign(out, array, fill_value)
    return array


def _zeros_like(out: Emitter, a: Value, dtype: Value = None) -> Array:
    shape = tuple(map(arrays.extent_value, lazy(out, a).shape))
    return _zeros(out, shape, dtype or element_type(out, a).dtype)


def _array(out: Emitter, a: Value, /, dtype: Value = None) -> Array:
    array = _zeros_like(out, a, dtype)
    assign(out, array, _astype(out, a, dtype) if dtype else a)
    return array


def _astype(out: Emitter, a: Value, dtype: Value) -> Value:
    kind = datatype(out, dtype).dtype.type
    return elementwise(out, lambda item: out.inline(prelude.astype, item, kind), a)


def _cumsum(emitter: Emitter, a: Value, /, *, out: Value = None) -> Value:
    flat = reshaped(emitter, a, (-1,))
    if out is None and constant_shape(lazy(emitter, flat).shape) is None:
        raise Refusal(
            "the running sums need memory, and their number is not known at build time",
            "Write `np.cumsum(x, out=y)`.",
        )
    if out is None:
        kind = element_type(emitter, flat)
        wide = kind.compute if isinstance(kind, ir.Scalar) else kind
        out = _zeros_like(emitter, flat, int if kind is ir.BOOL else wide.dtype)
    assign(emitter, out, flat)
    emitter.inline(routines.accumulate, out)
    return out


def _sort(out: Emitter, a: Value, /) -> None:
    if len(lazy(out, a).shape) != 1:
        raise Refusal("a kernel sorts only an array of one dimension", "Sort each row in a loop.")
    out.inline(routines.sort, a)


def _sorted(out: Emitter, a: Value, /) -> Value:
    _sort(out, copy := _array(out, a))
    return copy


def _searchsorted(out: Emitter, a: Value, v: Value, side: Value = "left") -> Value:
    if side not in ("left", "right"):
        raise Refusal('`side` must be "left" or "right"')
    search = functools.partial(out.inline, routines.searchsorted, a, side == "right")
    if not is_array(v):
        return search(v)
    values = lazy(out, v)
    return expression(out, values.shape, lambda at: search(values.at(at)), [values, lazy(out, a)])


def _unravel_index(out: Emitter, indices: Value, shape: Value) -> Value:
    rest, found = integer(out, indices, "the position"), []
    for extent in reversed(items_of(shape) or (shape,)):
        found.append(binary(out, "%", rest, extent))
        rest = binary(out, "//", rest, extent)
    require(out, truth(out, compare(out, "==", rest, 0)), "the position is outside the shape")
    return tuple(reversed(found))


def _reshape(out: Emitter, a: Value, /, *shape: Value) -> Value:
    return reshaped(out, a, items_of(shape[0]) or shape if len(shape) == 1 else shape)


def _routine(function: _Handler) -> _Handler:
    return lambda out, x, /: elementwise(out, lambda item: out.inline(function, item), x)


_SHARED: dict[str, _Handler] = {
    "sum": _reduction(_total),
    "prod": _reduction(functools.partial(_total, symbol="*")),
    "any": _reduction(functools.partial(_truths, "|")),
    "all": _reduction(functools.partial(_truths, "&")),
    "mean": _reduction(_mean),
    "var": _reduction(_variance),
    "std": _reduction(_root(_variance)),
    "min": _reduction(functools.partial(_extreme, np.minimum)),
    "max": _reduction(functools.partial(_extreme, np.maximum)),
    "argmin": _reduction(_flat(routines.position_of_extreme, False)),
    "argmax": _reduction(_flat(routines.position_of_extreme, True)),
    "dot": _dot,
    "cumsum": _cumsum,
    "searchsorted": _searchsorted,
    "copy": _array,
    "ravel": lambda out, a, /: reshaped(out, a, (-1,)),
    "reshape": _reshape,
    "transpose": lambda out, a, /: transposed(lazy(out, a)),
}
METHODS: dict[str, _Handler] = {**_SHARED, "sort": _sort, "astype": _astype, "fill": assign}
METHODS |= dict.fromkeys(("conj", "conjugate"), _conjugate)
_norm = _reduction(_root(lambda out, source: _squares(out, source, 0.0)))
FUNCTIONS: dict[Any, _Handler] = {
    **{getattr(np, name): handler for name, handler in _SHARED.items()},
    np.amin: _SHARED["min"],
    np.amax: _SHARED["max"],
    np.count_nonzero: _reduction(functools.partial(_truths, "+")),
    np.median: _reduction(_flat(routines.median)),
    np.linalg.norm: lambda out, x, *, axis=None, keepdims=False: _norm(
        out, x, axis, keepdims=keepdims
    ),
    np.matmul: _dot,
    np.vdot: _vdot,
    np.real: functools.partial(complex_part, "real"),
    np.imag: functools.partial(complex_part, "imag"),
    np.cross: _cross,
    np.sort: _sorted,
    np.unravel_index: _unravel_index,
    np.i0: _routine(routines.i0),
    np.zeros: _zeros,
    np.empty: _zeros,
    np.ones: lambda out, shape, dtype=float: _full(out, shape, 1, dtype),
    np.full: _full,
    np.zeros_like: _zeros_like,
    np.empty_like: _zeros_like,
    np.array: _array,
}
SCIPY: dict[str, _Handler] = {
    "erf": INTRINSICS[math.erf],
    "erfc": INTRINSICS[math.erfc],
    "gamma": INTRINSICS[math.gamma],
    "gammaln": INTRINSICS[math.lgamma],
    "i0": FUNCTIONS[np.i0],
    "expit": _routine(routines.expit),
}
"""The ufuncs of `scipy.special`, by name."""
