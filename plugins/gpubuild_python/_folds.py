"""The functions that reduce an iterable to one value: `sum`, `min`, `any` and their like."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

from gpubuild import ir

from . import _library
from ._emitter import Emitter
from ._joins import pick
from ._numbers import known, truth, wrap
from ._operators import binary, extreme, unary
from ._series import series_of, zip_
from ._values import Fold, Generator, Intrinsic, Refusal, Value


def fold(out: Emitter, items: Value, how: Fold) -> Value:
    if isinstance(items, Generator):
        return out.inline(items, how)
    step, stops = Intrinsic(how.step, "step"), how.stops and Intrinsic(how.stops, "stops")
    return out.inline(_library.fold, series_of(out, items), how.start, step, stops)


def _sum(out: Emitter, items: Value, /, start: Value = 0) -> Value:
    return fold(out, items, Fold(start, lambda out, total, item: binary(out, "+", total, item)))


def _prod(out: Emitter, items: Value, /, *, start: Value = 1) -> Value:
    return fold(out, items, Fold(start, lambda out, total, item: binary(out, "*", total, item)))


def _sumprod(out: Emitter, p: Value, q: Value, /) -> Value:
    pairs = zip_(out, p, q, strict=True)
    products = dataclasses.replace(pairs, item=lambda k: binary(out, "*", *pairs.item(k)))
    return _sum(out, products)


def _fsum(out: Emitter, items: Value, /) -> Value:
    step = Fold((0.0, 0.0), lambda out, sums, item: out.inline(_library.add_exactly, *sums, item))
    return out.inline(_library.corrected, *fold(out, items, step))


def _any(out: Emitter, items: Value, /) -> Value:
    how = Fold(False, lambda out, _, item: wrap(truth(out, item)), lambda out, found: found)
    return fold(out, items, how)


def _all(out: Emitter, items: Value, /) -> Value:
    how = Fold(
        True, lambda out, _, item: wrap(truth(out, item)), lambda out, ok: unary(out, "not", ok)
    )
    return fold(out, items, how)


def _extreme(name: str, out: Emitter, first: Value, /, *others: Value) -> Value:
    if others:
        return functools.reduce(lambda a, b: extreme(out, name, a, b), others, first)

    def step(out: Emitter, so_far: Value, item: Value) -> Value:
        is_started, best = truth(out, so_far[0]), so_far[1]
        if is_started == ir.FALSE:
            return True, item
        best = extreme(out, name, best, item)
        return True, best if is_started == ir.TRUE else pick(out, is_started, (item, best))

    if isinstance(first, Generator):
        some, result = fold(out, first, Fold((False, False), step))
    else:
        series = series_of(out, first)
        if known(some := series.count) != 0:
            if out.checked:  # Before the first item is read.
                out.check(truth(out, some), f"{name}() is given nothing to compare")
            how = Fold(series.item(0), lambda out, best, item: extreme(out, name, best, item))
            return fold(out, series, how)
    if known(some) == 0:
        raise Refusal(f"`{name}` is given nothing to compare")
    if out.checked:
        out.check(truth(out, some), f"{name}() is given nothing to compare")
    return result


FOLDS: dict[Any, Callable[..., Value]] = {
    sum: _sum,
    any: _any,
    all: _all,
    min: functools.partial(_extreme, "min"),
    max: functools.partial(_extreme, "max"),
    math.prod: _prod,
    math.fsum: _fsum,
    getattr(math, "sumprod", _sumprod): _sumprod,
}
