"""The functions that reduce an array, or one axis of it, to a number."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gpubuild import ir

from .._library import arrays
from .._library.builtin.intrinsics import INTRINSICS
from .._library.operators import binary
from .._values import prelude
from .._values.conversions import convert
from .._values.emitter import Emitter
from .._values.kinds import Complex, Indices, Lazy, Number, Refusal, Selection, Value
from .._values.numbers import known, truth, wrap
from . import routines
from .creation import astype
from .elementwise import expression, over
from .sorting import median, quantile
from .views import axes_of, lazy, mapped, require, reshaped

_Handler = Callable[..., Value]


def _reduction(of_all: _Handler, of_selection: _Handler | None = None) -> _Handler:
    """A function of all elements, which can also be taken along some axes."""

    def handler(
        out: Emitter, a: Value, axis: Value = None, *, keepdims: Value = False, **options: Value
    ) -> Value:
        if isinstance(a, Selection) and of_selection and axis is None and not keepdims:
            return out.inline(of_selection, a.values, a.mask, **options)
        source = lazy(out, a)
        rank, one = len(source.shape), ir.const(out.integer, 1)
        if axis is None and not keepdims:
            return of_all(out, source, **options)
        if known(keepdims) is None:
            raise Refusal("`keepdims` must be known at build time")
        along = sorted(range(rank) if axis is None else axes_of(out, axis, rank))
        kept = [k for k in range(rank) if keepdims or k not in along]

        def at(indices: Indices) -> Value:
            def to(inner: Indices) -> Indices:
                found = dict(zip((*kept, *along), indices + inner, strict=True))
                return tuple(found[k] for k in range(rank))

            line = mapped(source, tuple(source.shape[k] for k in along), None, to)
            return of_all(out, line, **options)

        shape = tuple(one if k in along else source.shape[k] for k in kept)
        return expression(out, shape, at, [source], is_costly=True)

    own = [*inspect.signature(handler).parameters.values()][:-1]
    more = [p for p in inspect.signature(of_all).parameters.values() if p.kind is p.KEYWORD_ONLY]
    signature = inspect.Signature([*own, *more])

    def checked(*arguments: Value, **keywords: Value) -> Value:
        signature.bind(*arguments, **keywords)
        return handler(*arguments, **keywords)

    checked.__signature__ = signature  # type: ignore[attr-defined]
    return checked


def _fold(out: Emitter, source: Lazy, symbol: str, term: _Handler) -> Value:
    start = {"+": 0, "*": 1, "|": False, "&": True}[symbol]
    return over(
        out,
        source.shape,
        start,
        lambda so_far, at: binary(out, symbol, so_far, term(source.at(at))),
    )


def as_term(out: Emitter, item: Value) -> Value:
    """NumPy adds and multiplies u32 in 64 bits. An `int` has checks, and so cannot wrap."""
    return convert(out, item, ir.U64) if isinstance(item, Number) and item.type is ir.U32 else item


def _total(symbol: str, out: Emitter, source: Lazy, *, dtype: Value = None) -> Value:
    if dtype is None:
        return _fold(out, source, symbol, functools.partial(as_term, out))
    total = _fold(out, source, symbol, lambda item: astype(out, item, dtype))
    return astype(out, total, dtype)


def _truths(symbol: str, out: Emitter, source: Lazy) -> Value:
    return _fold(out, source, symbol, lambda x: wrap(truth(out, x)))


def _count(out: Emitter, source: Lazy) -> Value:
    return arrays.extent_value(arrays.size(out, source.shape))


def _mean(out: Emitter, source: Lazy, *, dtype: Value = None) -> Value:
    if dtype is not None:
        return binary(out, "/", _total("+", out, source, dtype=dtype), _count(out, source))

    def term(item: Value) -> Value:  # NumPy adds in f64, so wide integers must not wrap.
        is_wide = isinstance(item, Number) and item.type in (ir.I64, ir.U64)
        return convert(out, item, ir.F64) if is_wide else as_term(out, item)

    return binary(out, "/", _fold(out, source, "+", term), _count(out, source))


def _squares(out: Emitter, source: Lazy, centre: Value = 0.0) -> Value:
    def square(item: Value) -> Value:
        gap = binary(out, "-", item, centre)
        if isinstance(gap, Complex):
            return binary(out, "+", *(binary(out, "**", part, 2) for part in gap.items))
        return binary(out, "**", gap, 2)

    return _fold(out, source, "+", square)


def _variance(out: Emitter, source: Lazy, *, ddof: Value = 0) -> Value:
    count = out.inline(prelude.maximum, binary(out, "-", _count(out, source), ddof), 0)
    return binary(out, "/", _squares(out, source, _mean(out, source)), count)


def _deviation(out: Emitter, source: Lazy, *, ddof: Value = 0) -> Value:
    return INTRINSICS[np.sqrt](out, _variance(out, source, ddof=ddof))


def _length(out: Emitter, source: Lazy, *, ord: Value = None) -> Value:
    if ord is None or ord == "fro" or (known(ord) == 2 and len(source.shape) == 1):
        return INTRINSICS[np.sqrt](out, _squares(out, source))
    if len(source.shape) == 2 and abs(known(ord) or 0) in (1, math.inf):
        return out.inline(routines.matrix_norm, source, known(ord))
    if len(source.shape) != 1 or known(ord) is None:
        raise Refusal(
            "`ord` must be a constant, and for a matrix 1, infinity or 'fro'",
            "Write the norm with `abs`, `sum` and `max`.",
        )
    return out.inline(routines.norm, source, known(ord))


def _first(out: Emitter, source: Lazy) -> Value:
    is_filled = out.apply("gt", arrays.size(out, source.shape), 0)
    require(out, is_filled, "an empty array has no least, greatest or middle element")
    return source.at((ir.const(out.integer, 0),) * len(source.shape))


def _extreme(ufunc: np.ufunc, out: Emitter, source: Lazy) -> Value:
    better = INTRINSICS[ufunc]
    return over(
        out, source.shape, _first(out, source), lambda best, at: better(out, best, source.at(at))
    )


def _flat(out: Emitter, source: Lazy) -> Value:
    _first(out, source)
    return reshaped(out, source, (-1,))


def _position(is_greatest: bool, out: Emitter, source: Lazy) -> Value:
    return out.inline(routines.position_of_extreme, _flat(out, source), is_greatest)


def _position_among_numbers(is_greatest: bool, out: Emitter, source: Lazy) -> Value:
    return out.inline(routines.nan_position, _flat(out, source), is_greatest)


def _quantile(out: Emitter, source: Lazy, *, q: Value) -> Value:
    return quantile(out, _flat(out, source), q)


def _ignoring_nan(routine: _Handler) -> _Handler:
    return _reduction(lambda out, source: out.inline(routines.without_nans, routine, source))


def _spread_ignoring_nan(routine: _Handler) -> _Handler:
    return _reduction(
        lambda out, source, *, ddof=0: out.inline(routines.without_nans, routine, source, ddof)
    )


_norm, _of_rank = _reduction(_length), _reduction(_quantile)
METHODS: dict[str, _Handler] = {
    "sum": _reduction(functools.partial(_total, "+"), routines.selected_sum),
    "prod": _reduction(functools.partial(_total, "*"), routines.selected_product),
    "any": _reduction(functools.partial(_truths, "|")),
    "all": _reduction(functools.partial(_truths, "&")),
    "mean": _reduction(_mean, routines.selected_mean),
    "var": _reduction(_variance, routines.selected_variance),
    "std": _reduction(_deviation, routines.selected_deviation),
    "min": _reduction(functools.partial(_extreme, np.minimum), routines.selected_min),
    "max": _reduction(functools.partial(_extreme, np.maximum), routines.selected_max),
    "argmin": _reduction(functools.partial(_position, False)),
    "argmax": _reduction(functools.partial(_position, True)),
}
REDUCTIONS: dict[Any, _Handler] = {
    **{getattr(np, name): handler for name, handler in METHODS.items()},
    np.amin: METHODS["min"],
    np.amax: METHODS["max"],
    np.ptp: _reduction(lambda out, source: out.inline(routines.peak_to_peak, source)),
    np.count_nonzero: _reduction(functools.partial(_truths, "+")),
    np.median: _reduction(
        lambda out, source: median(out, _flat(out, source)), routines.selected_median
    ),
    np.nanmedian: _ignoring_nan(routines.selected_median),
    np.nanargmin: _reduction(functools.partial(_position_among_numbers, False)),
    np.nanargmax: _reduction(functools.partial(_position_among_numbers, True)),
    np.quantile: lambda out, a, q, axis=None: _of_rank(out, a, axis, q=q),
    np.percentile: lambda out, a, q, axis=None: _of_rank(out, a, axis, q=binary(out, "/", q, 100)),
    np.linalg.norm: lambda out, x, ord=None, axis=None, keepdims=False: _norm(
        out, x, axis, keepdims=keepdims, ord=ord
    ),
    np.nansum: _ignoring_nan(routines.selected_sum),
    np.nanprod: _ignoring_nan(routines.selected_product),
    np.nanmean: _ignoring_nan(routines.selected_mean),
    np.nanvar: _spread_ignoring_nan(routines.selected_variance),
    np.nanstd: _spread_ignoring_nan(routines.selected_deviation),
    np.nanmin: _reduction(functools.partial(_extreme, np.fmin)),
    np.nanmax: _reduction(functools.partial(_extreme, np.fmax)),
}
logsumexp = _reduction(lambda out, source: out.inline(routines.logsumexp, source))
