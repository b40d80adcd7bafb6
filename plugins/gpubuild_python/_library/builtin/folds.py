"""The functions that reduce an iterable to one value: `sum`, `min`, `any` and their like."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

from gpubuild import ir

from ..._values import prelude
from ..._values.emitter import Emitter
from ..._values.joins import pick
from ..._values.kinds import POISON, Fold, Generator, Intrinsic, Refusal, Value, usable
from ..._values.numbers import known, truth, wrap
from ..comparisons import compare, extreme
from ..operators import binary, unary
from ..series import Series, all_items, series_of
from .iterators import zip_


def fold(out: Emitter, items: Value, how: Fold) -> Value:
    if isinstance(items, Generator):
        return out.inline(items, how)
    step, stops = Intrinsic(how.step, "step"), how.stops and Intrinsic(how.stops, "stops")
    return out.inline(prelude.fold, series_of(out, items), how.start, step, stops)


def _sum(out: Emitter, items: Value, /, start: Value = 0) -> Value:
    return fold(out, items, Fold(start, lambda out, total, item: binary(out, "+", total, item)))


def _prod(out: Emitter, items: Value, /, *, start: Value = 1) -> Value:
    return fold(out, items, Fold(start, lambda out, total, item: binary(out, "*", total, item)))


def _sumprod(out: Emitter, p: Value, q: Value, /) -> Value:
    pairs = zip_(out, p, q, strict=True)
    products = dataclasses.replace(pairs, item=lambda k: binary(out, "*", *pairs.item(k)))
    return _sum(out, products)


def _fsum(out: Emitter, items: Value, /) -> Value:
    step = Fold((0.0, 0.0), lambda out, sums, item: out.inline(prelude.add_exactly, *sums, item))
    return out.inline(prelude.corrected, *fold(out, items, step))


def _any(out: Emitter, items: Value, /) -> Value:
    how = Fold(False, lambda out, _, item: wrap(truth(out, item)), lambda out, found: found)
    return fold(out, items, how)


def _all(out: Emitter, items: Value, /) -> Value:
    how = Fold(
        True, lambda out, _, item: wrap(truth(out, item)), lambda out, ok: unary(out, "not", ok)
    )
    return fold(out, items, how)


class _Contest:
    """A search for the least or the greatest item. With a key, an entry is (the key, the item)."""

    def __init__(self, name: str, key: Value) -> None:
        self._name, self._key = name, key

    def entry(self, out: Emitter, item: Value) -> Value:
        if self._key is None:
            return item
        if (entry := out.inline(prelude.keyed, self._key, item)) is POISON:
            raise Refusal("")
        return entry

    def better(self, out: Emitter, best: Value, entry: Value) -> Value:
        if self._key is None:
            return extreme(out, self._name, best, entry)
        wins = truth(out, compare(out, "<" if self._name == "min" else ">", entry[0], best[0]))
        if isinstance(wins, ir.Const):
            return entry if wins.value else best
        return pick(out, wins, (best, entry))

    def step(self, out: Emitter, best: Value, item: Value) -> Value:
        return self.better(out, best, self.entry(out, item))

    def item(self, entry: Value) -> Value:
        return entry if self._key is None or entry is POISON else usable(entry)[1]

    def of_series(self, out: Emitter, series: Series) -> Value:
        rest = series
        if self._key is not None:  # It may have effects, so it sees the first item only once.
            count = binary(out, "-", series.count, 1)
            rest = Series(count, lambda k: series.item(binary(out, "+", k, 1)), series.is_unrolled)
        return self.item(fold(out, rest, Fold(self.entry(out, series.item(0)), self.step)))

    def of_generator(self, out: Emitter, items: Generator) -> tuple[Value, Value]:
        """Whether there is any item, and the best entry."""

        def step(out: Emitter, so_far: Value, item: Value) -> Value:
            is_started, entry = truth(out, so_far[0]), self.entry(out, item)
            if is_started == ir.FALSE:
                return True, entry
            if is_started == ir.TRUE:
                return True, self.better(out, so_far[1], entry)
            return True, pick(out, is_started, (entry, self.better(out, so_far[1], entry)))

        blank = False if self._key is None else (False, False)
        if (result := fold(out, items, Fold((False, blank), step))) is POISON:
            raise Refusal("")
        return result[0], result[1]


def _extreme(
    name: str,
    out: Emitter,
    first: Value,
    /,
    *others: Value,
    key: Value = None,
    default: Value = ...,
) -> Value:
    contest = _Contest(name, key)
    if others:
        if default is not ...:
            raise Refusal(f"`{name}` takes a `default` only with one iterable")
        step = functools.partial(contest.step, out)
        return contest.item(functools.reduce(step, others, contest.entry(out, first)))
    if isinstance(first, Generator):
        count, best = contest.of_generator(out, first)
        compute = Intrinsic(lambda out: contest.item(best), name)
    else:
        count = (series := series_of(out, first)).count
        compute = Intrinsic(lambda out: contest.of_series(out, series), name)
    if default is not ...:
        return out.inline(prelude.unless_empty, count, compute, default)
    if known(count) == 0:
        raise Refusal(f"`{name}` is given nothing to compare")
    if out.checked:  # Before the first item is read.
        out.check(truth(out, count), f"{name}() is given nothing to compare")
    return compute.handler(out)


def _reduce(out: Emitter, function: Value, items: Value, initial: Value = ..., /) -> Value:
    if initial is ...:
        if not (given := all_items(out, items)):
            raise Refusal("`reduce` needs a value to start from here", "Give it a third argument.")
        initial, items = given[0], given[1:]
    return fold(
        out, items, Fold(initial, lambda out, *pair: out.inline(prelude.called, function, *pair))
    )


FOLDS: dict[Any, Callable[..., Value]] = {
    sum: _sum,
    any: _any,
    all: _all,
    min: functools.partial(_extreme, "min"),
    max: functools.partial(_extreme, "max"),
    functools.reduce: _reduce,
    math.prod: _prod,
    math.fsum: _fsum,
    getattr(math, "sumprod", _sumprod): _sumprod,
}
