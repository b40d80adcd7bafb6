"""The functions that make one iterable of others: `zip`, `map`, `sorted` and their like."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gpubuild import ir

from ..._limits import MAX_UNROLLED
from ..._values import integers, prelude
from ..._values.emitter import Emitter
from ..._values.joins import pick
from ..._values.kinds import POISON, Array, List, Number, Refusal, Value, items_of, require_items
from ..._values.numbers import Numeric, integer, kind_of, known, own_value, truth, wrap
from ..comparisons import compare, extreme
from ..operators import binary
from ..series import Series, all_items, make_range, series_of

_STEPS_OF_AN_EXCHANGE = 10


def _enumerate(out: Emitter, iterable: Value, start: Value = 0) -> Series:
    series, first = series_of(out, iterable), integer(out, start, "the start of `enumerate`")
    kind = kind_of(out, series.count)

    def item(k: Numeric) -> Value:
        number = wrap(out.convert(own_value(out, k), kind.type), kind.weak) if series.exact else k
        return binary(out, "+", first, number), series.item(k)

    return replace(series, item=item)


def zip_(out: Emitter, *iterables: Value, strict: Value = False) -> Series:
    all_series = [series_of(out, iterable) for iterable in iterables]
    counts, exact = [series.count for series in all_series] or [0], None
    exacts = [series.exact for series in all_series if series.exact]
    if len(exacts) == len(counts) and len({value.type for value in exacts}) == 1:
        exact = functools.reduce(lambda a, b: integers.extreme(out, "min", a, b), exacts)
    elif any(kind_of(out, count).type is ir.I64 for count in counts):
        counts = [
            wrap(out.convert(s.exact, ir.I64)) if s.exact and s.exact.type is ir.U32 else s.count
            for s in all_series
        ]
    for count in counts[1:] if strict is True else ():
        lengths = [out.convert(own_value(out, n), ir.I64) for n in (counts[0], count)]
        if (equal := out.apply("eq", *lengths)) == ir.FALSE:
            raise Refusal(
                f"`zip` is strict, and is given {known(counts[0])} and {known(count)} items"
            )
        if out.checked:
            out.check(equal, "zip is strict, and is given {} and {} items", *lengths)
    count = functools.reduce(lambda a, b: extreme(out, "min", a, b), counts)
    is_unrolled = any(series.is_unrolled for series in all_series) and known(count) is not None
    copied = tuple(base for series in all_series for base in series.copied)
    return Series(
        count, lambda k: tuple(series.item(k) for series in all_series), is_unrolled, exact, copied
    )


def _reversed(out: Emitter, sequence: Value, /) -> Series:
    series = series_of(out, sequence)
    if series.exact:
        end, unsigned = out.apply("sub", series.exact, 1), ir.scalar_type(series.exact)

        def item(k: Numeric) -> Value:
            return series.item(
                wrap(out.apply("sub", end, out.convert(own_value(out, k), unsigned)))
            )

        return replace(series, item=item)
    last = binary(out, "-", series.count, 1)
    return Series(
        series.count, lambda k: series.item(binary(out, "-", last, k)), series.is_unrolled
    )


def _map(out: Emitter, function: Value, iterable: Value, /, *others: Value) -> Value:
    if others:
        return out.inline(prelude.mapped_rows, function, zip_(out, iterable, *others))
    return out.inline(prelude.mapped, function, iterable)


def _check_not_nan(out: Emitter, key: Value) -> None:
    """Where Python's sort leaves a NaN, and the items around it, depends on its algorithm."""
    if isinstance(key, Number) and key.type.is_float:
        out.check(
            out.apply("eq", key.value, key.value), "sorted() is given a NaN, which has no order"
        )
    for item in items_of(key) or ():
        _check_not_nan(out, item)


def _sorted(
    out: Emitter, iterable: Value, /, *, key: Value = None, reverse: Value = False
) -> tuple[Value, ...]:
    """Insertion sort as a network. It exchanges only neighbours, so it is stable."""
    if (items := all_items(out, iterable)) is None:
        raise Refusal(
            "`sorted` needs to know the number of items at build time",
            "For an array, write `np.sort`.",
        )
    if not isinstance(is_reversed := truth(out, reverse), ir.Const):
        raise Refusal("`reverse` must be known at build time")
    out.count_steps(_STEPS_OF_AN_EXCHANGE * math.comb(len(items), 2))
    entries = [(item,) if key is None else out.inline(prelude.keyed, key, item) for item in items]
    if any(entry is POISON for entry in entries):
        raise Refusal("")
    for entry in entries if out.checked else ():
        _check_not_nan(out, entry[0])
    for end in range(1, len(entries)):
        for k in range(end, 0, -1):
            first, second = entries[k - 1 : k + 1]
            keys = (first[0], second[0]) if is_reversed.value else (second[0], first[0])
            is_disordered = truth(out, compare(out, "<", *keys))
            entries[k - 1 : k + 1] = pick(out, is_disordered, ((first, second), (second, first)))
    return List(entry[-1] for entry in entries)


def _counts(out: Emitter, all_series: Sequence[Series]) -> list[Numeric]:
    """The counts of some series, in a type that holds their product."""
    counts = [series.exact or own_value(out, series.count) for series in all_series]
    if math.prod(out.bounds(count)[1] for count in counts) <= out.integer.maximum:
        return [series.count for series in all_series]
    return [wrap(out.convert(count, ir.I64)) for count in counts]


def _product(out: Emitter, *iterables: Value, repeat: Value = 1) -> Series:
    if (times := known(integer(out, repeat, "`repeat`"))) is None or times < 0:
        raise Refusal("`repeat` must be a constant that is not negative")
    require_items(len(iterables) * int(times))
    all_series = [series_of(out, iterable) for iterable in iterables] * int(times)
    counts = _counts(out, all_series)

    def item(k: Numeric) -> Value:
        positions = []
        for count in reversed(counts[1:]):
            positions.append(binary(out, "%", k, count))
            k = binary(out, "//", k, count)
        pairs = zip(all_series, (k, *reversed(positions)), strict=False)
        return tuple(series.item(position) for series, position in pairs)

    total: Numeric = 1
    for count in counts:
        total = binary(out, "*", total, count)
    is_short = (length := known(total)) is not None and length <= MAX_UNROLLED
    is_unrolled = is_short and (not length or any(s.is_unrolled for s in all_series))
    copied = tuple(
        each.parts[0] for each in iterables if isinstance(each, Array) and each.rank == 1
    )
    return Series(total, item, is_unrolled, copied=copied)


def _combinations(out: Emitter, iterable: Value, r: Value) -> tuple[Value, ...]:
    items, size = all_items(out, iterable), known(integer(out, r, "`r`"))
    if items is None or size is None or size < 0:
        raise Refusal(
            "`combinations` needs to know the number of items, and `r`, at build time",
            "Write `for i in range(n)`, and inside it `for j in range(i + 1, n)`.",
        )
    require_items(math.comb(len(items), int(size)))
    return tuple(itertools.combinations(items, int(size)))


def ndindex(out: Emitter, *shape: Value) -> Series:
    extents = items_of(shape[0]) if len(shape) == 1 else None
    return _product(out, *(make_range(out, n) for n in (shape if extents is None else extents)))


ITERATORS: dict[Any, Callable[..., Value]] = {
    enumerate: _enumerate,
    zip: zip_,
    reversed: _reversed,
    map: _map,
    sorted: _sorted,
    itertools.product: _product,
    itertools.combinations: _combinations,
    np.ndindex: ndindex,
}
