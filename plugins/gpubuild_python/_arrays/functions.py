"""The table of NumPy's functions of whole arrays, and of the methods of the same names."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpubuild import ir

from .._library import arrays
from .._library.builtin.intrinsics import INTRINSICS
from .._library.builtin.iterators import ndindex
from .._library.comparisons import compare
from .._library.operators import binary
from .._library.series import forall, make_range
from .._values import complexes
from .._values.emitter import Emitter
from .._values.kinds import Complex, Indices, Refusal, Value, Vector, is_array, items_of
from .._values.numbers import integer, is_numeric, truth
from . import (
    arranging,
    counting,
    creation,
    fields,
    indexing,
    linear_algebra,
    products,
    reductions,
    routines,
    sorting,
)
from .elementwise import (
    assign,
    broadcast_shape,
    element_type,
    elementwise,
    equal_extent,
    expression,
    over,
    stretched,
)
from .hazards import note_store, require_no_overlap, watched
from .storage import lack_of_room
from .views import axes_of, lazy, part, require, reshaped, transposed

_Handler = Callable[..., Value]


def _conjugate(out: Emitter, a: Value, /) -> Value:
    return elementwise(out, functools.partial(complexes.conjugate, out), a)


def _vdot(out: Emitter, a: Value, b: Value, /) -> Value:
    return products.dot(out, _conjugate(out, reshaped(out, a, (-1,))), reshaped(out, b, (-1,)))


def complex_part(name: str, out: Emitter, value: Value, /) -> Value:
    """`.real` or `.imag`. That of complex numbers in memory is a view, which can be assigned."""
    if not is_array(value):
        return complexes.part_of(out, value, name)
    source = lazy(out, value)
    if source.address and isinstance(element := source.reads[0].array.element, ir.Complex):
        return fields.view(out, source, element.fields[name == "imag"])
    if source.address and name == "real":
        return value
    half = elementwise(out, lambda item: complexes.part_of(out, item, name), value)
    if isinstance(half, Vector):  # It is a view in NumPy, so a change to either must reach both.
        half.identities = source.identities or half.identities
    return half


def _cross(out: Emitter, a: Value, b: Value, /) -> Value:
    return elementwise(out, lambda item: item, out.inline(routines.cross, a, b))


def _running(
    symbol: str, emitter: Emitter, a: Value, /, axis: Value = None, *, out: Value = None
) -> Value:
    """`cumsum` or `cumprod`."""
    source = lazy(emitter, reshaped(emitter, a, (-1,)) if axis is None else a)
    (axis,) = axes_of(emitter, axis or 0, len(source.shape))
    if out is None:
        if lack_of_room(emitter, source.shape):
            raise Refusal(
                "the running results need memory, and their number is not known at build time",
                "Pass it, as in `np.cumsum(x, out=y)`.",
            )
        kind = element_type(emitter, source)
        if isinstance(kind, ir.Scalar):
            kind = {ir.BOOL: emitter.integer, ir.U32: ir.U64}.get(kind, kind.compute)
        out = creation.zeros(emitter, creation.shape_of(emitter, source), kind.dtype)
    if len(source.shape) > 1:
        running = np.cumsum if symbol == "+" else np.cumprod
        return emitter.inline(routines.running_along, running, source, axis, out)
    target = lazy(emitter, out)
    if (address := target.address) is None or len(target.shape) != 1:
        assign(emitter, out, source)
        raise Refusal("`out` must be an array of one dimension")
    (place,), length = target.reads, equal_extent(emitter, *target.shape, *source.shape)
    arrays.require_writable(emitter, place.array)
    require_no_overlap(emitter, place, source.reads)

    def step(total: Value, at: Indices) -> Value:
        total = binary(emitter, symbol, total, reductions.as_term(emitter, source.at(at)))
        arrays.store_at(emitter, place.array, address(at), total)
        return total

    over(emitter, (length,), int(symbol == "*"), step)
    note_store(emitter, place.array)
    return out


def _positions(out: Emitter, count: Value, independent: Value = False) -> Value:
    out.wants_launches = True
    if out.is_outside_threads:
        return forall(out, count, independent=independent)
    return (ndindex if isinstance(count, tuple) else make_range)(out, count)


def _for_each(
    out: Emitter, routine: _Handler, values: Value, *fixed: Value, is_costly: bool = False
) -> Value:
    """A routine whose last argument is a number, for a number or for each element of an array."""
    compute = functools.partial(out.inline, routine, *fixed)
    if not is_array(values):
        return compute(values)
    source, tables = lazy(out, values), [lazy(out, each) for each in fixed if is_array(each)]
    for table in tables:
        out.findings.move_to_memory(table.costly)
    return expression(
        out, source.shape, lambda at: compute(source.at(at)), tables, [source], is_costly
    )


def _searchsorted(out: Emitter, a: Value, v: Value, side: Value = "left") -> Value:
    if side not in ("left", "right"):
        raise Refusal('`side` must be "left" or "right"')
    return _for_each(out, routines.searchsorted, v, a, side == "right")


def _unravel_index(out: Emitter, indices: Value, shape: Value) -> Value:
    rest, found = integer(out, indices, "the position"), []
    for extent in reversed(items_of(shape) or (shape,)):
        found.append(binary(out, "%", rest, extent))
        rest = binary(out, "//", rest, extent)
    require(out, truth(out, compare(out, "==", rest, 0)), "the position is outside the shape")
    return tuple(reversed(found))


def _reshape(out: Emitter, a: Value, /, *shape: Value) -> Value:
    return reshaped(out, a, items_of(shape[0]) or shape if len(shape) == 1 else shape)


def _transpose(out: Emitter, a: Value, /, *order: Value, axes: Value = None) -> Value:
    source = lazy(out, a)
    given = (order[0] if len(order) == 1 else order or axes) or range(len(source.shape))[::-1]
    found = axes_of(out, tuple(given) if isinstance(given, range) else given, len(source.shape))
    if len(found) != len(source.shape):
        raise Refusal("`transpose` needs each of the array's axes once")
    return transposed(source, found)


def _squeeze(out: Emitter, a: Value, /, axis: Value = None) -> Value:
    shape = lazy(out, a).shape
    if axis is None:
        raise Refusal("in a kernel, `squeeze` needs to be told which `axis`")
    axes = axes_of(out, axis, len(shape))
    for each in axes:
        equal_extent(out, shape[each], ir.const(out.integer, 1))
    return part(out, a, [0 if k in axes else slice(None) for k in range(len(shape))])


def _broadcast_to(out: Emitter, array: Value, shape: Value) -> Value:
    source, wanted = lazy(out, array), creation.extents_of(out, shape)
    whole = broadcast_shape(out, [wanted, source.shape])
    if len(whole) > len(wanted):
        raise Refusal(f"{len(whole)} dimensions cannot be broadcast to {len(wanted)}")
    whole = tuple(equal_extent(out, *pair) for pair in zip(wanted, whole, strict=True))
    return watched(out, dataclasses.replace(stretched(out, source, whole), address=None), True)


def _reduce(reduction: _Handler, out: Emitter, array: Value, axis: Value = 0) -> Value:
    return reduction(out, array, axis)


def _outer(ufunc: np.ufunc, out: Emitter, a: Value, b: Value, /) -> Value:
    return out.inline(routines.each_with_each, ufunc, a, b)


def _refuse(out: Emitter, message: str) -> Value:
    raise Refusal(message)


def _ravel(out: Emitter, a: Value, /) -> Value:
    return reshaped(out, a, (-1,), is_view=False)


def _flatten(out: Emitter, a: Value, /) -> Value:
    return elementwise(out, lambda item: item, reshaped(out, a, (-1,)))


def _item(out: Emitter, a: Value, /) -> Value:
    flat = lazy(out, _ravel(out, a))
    require(out, out.apply("eq", *flat.shape, 1), "an array of {} elements is no item", *flat.shape)
    return flat.at((ir.const(out.integer, 0),))


def _written(routine: _Handler) -> _Handler:
    """A function that is written in the kernel language."""
    return lambda out, *arguments, **keywords: out.inline(routine, *arguments, **keywords)


def _of_each(routine: _Handler) -> _Handler:
    return lambda out, *operands: elementwise(
        out, functools.partial(out.inline, routine), *operands
    )


_SHARED: dict[str, _Handler] = {
    "dot": products.dot,
    "cumsum": functools.partial(_running, "+"),
    "cumprod": functools.partial(_running, "*"),
    "searchsorted": _searchsorted,
    "argsort": sorting.argsort,
    "copy": creation.copy,
    "ravel": _ravel,
    "reshape": _reshape,
    "transpose": _transpose,
    "squeeze": _squeeze,
    **{
        name: _written(getattr(arranging, name))
        for name in ("take", "trace", "diagonal", "swapaxes", "repeat")
    },
}
METHODS: dict[str, _Handler] = {
    **_SHARED,
    **reductions.METHODS,
    **dict.fromkeys(("conj", "conjugate"), _conjugate),
    "sort": sorting.sort,
    "astype": creation.astype,
    "fill": lambda out, a, value, /: assign(out, a, value),
    "flatten": _flatten,
    "item": _item,
}
_ROUTINES = (
    "outer inner linspace logspace eye identity ndenumerate array_equal allclose average trapezoid "
    "cov corrcoef kron hanning hamming blackman"
)
_ARRANGING = (
    "moveaxis expand_dims roll flip flipud fliplr tile pad stack hstack vstack column_stack append "
    "meshgrid diag tril triu diff gradient convolve correlate select ravel_multi_index rot90 "
    "fill_diagonal ediff1d"
)
_REDUCED = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.minimum: np.min,
    np.maximum: np.max,
    np.logical_and: np.all,
    np.logical_or: np.any,
}
FUNCTIONS: dict[Any, _Handler] = {
    **{getattr(np, name): handler for name, handler in _SHARED.items()},
    **creation.CREATION,
    **reductions.REDUCTIONS,
    **{getattr(np, name): _written(getattr(routines, name)) for name in _ROUTINES.split()},
    **{getattr(np, name): _written(getattr(arranging, name)) for name in _ARRANGING.split()},
    **{
        ufunc.reduce: functools.partial(_reduce, reductions.REDUCTIONS[function])
        for ufunc, function in _REDUCED.items()
    },
    **{
        ufunc.outer: functools.partial(_outer, ufunc)
        for ufunc in INTRINSICS
        if isinstance(ufunc, np.ufunc) and (ufunc.nin, ufunc.nout) == (2, 1)
    },
    **{
        getattr(np.linalg, name): _written(getattr(linear_algebra, name))
        for name in ("det", "slogdet", "solve", "inv", "cholesky", "matrix_power", "eigvalsh")
    },
    **{
        ufunc.at: functools.partial(indexing.update_at, INTRINSICS[ufunc])
        for ufunc in (np.add, np.subtract, np.multiply, np.minimum, np.maximum)
    },
    np.matmul: products.matmul,
    np.einsum: products.einsum,
    np.broadcast_to: _broadcast_to,
    np.isin: lambda out, element, test_elements: _for_each(
        out, routines.isin, element, test_elements
    ),
    np.isscalar: lambda out, element: is_numeric(element) or isinstance(element, Complex),
    **{
        getattr(np, name): _written(getattr(counting, name))
        for name in ("flatnonzero", "nonzero", "argwhere", "unique", "bincount", "histogram")
    },
    counting.positions: _positions,
    arranging.refuse: _refuse,
    arranging.tabulate: functools.partial(_for_each, is_costly=True),
    np.vdot: _vdot,
    np.iscomplexobj: lambda out, x, /: isinstance(element_type(out, x), ir.Complex),
    np.isrealobj: lambda out, x, /: not isinstance(element_type(out, x), ir.Complex),
    np.real: functools.partial(complex_part, "real"),
    np.imag: functools.partial(complex_part, "imag"),
    np.cross: _cross,
    np.sort: sorting.sorted_copy,
    np.unravel_index: _unravel_index,
    np.shape: creation.shape_of,
    np.ndim: lambda out, a: len(lazy(out, a).shape),
    np.size: lambda out, a: arrays.extent_value(arrays.size(out, lazy(out, a).shape)),
    np.i0: _of_each(routines.i0),
    np.polyval: lambda out, p, x: _for_each(out, routines.polyval, x, p),
    np.interp: lambda out, x, xp, fp, left=None, right=None: _for_each(
        out, routines.interp, x, xp, fp, left, right
    ),
    np.digitize: lambda out, x, bins, right=False: _for_each(
        out, routines.digitize, x, bins, right
    ),
    np.nan_to_num: lambda out, x, *, nan=0.0, posinf=None, neginf=None: _for_each(
        out, routines.nan_to_num, x, nan, posinf, neginf
    ),
}
SCIPY: dict[str, _Handler] = {
    "erf": INTRINSICS[math.erf],
    "erfc": INTRINSICS[math.erfc],
    "gamma": INTRINSICS[math.gamma],
    "gammaln": INTRINSICS[math.lgamma],
    **{name: INTRINSICS[getattr(np, name)] for name in ("cbrt", "exp2", "expm1", "log1p")},
    **{
        name: _of_each(getattr(routines, name))
        for name in ("i0", "expit", "logit", "ndtr", "xlogy")
    },
    "softmax": _written(routines.softmax),
    "logsumexp": reductions.logsumexp,
}
"""The functions of `scipy.special`, by name."""
