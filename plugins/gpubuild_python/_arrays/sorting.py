"""Sorting and order statistics. Few elements go through a sorting network, which never branches."""

from __future__ import annotations

from collections.abc import Iterator

from .._library.series import all_items
from .._values.emitter import Emitter
from .._values.kinds import Refusal, Value, is_array
from . import routines
from .creation import copy
from .elementwise import assign
from .storage import constant_shape
from .views import axes_of, lazy, reshaped

_LARGEST_NETWORK = 64


def _comparators(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's odd-even merge sort."""
    for run in (1 << k for k in range((count - 1).bit_length())):
        for gap in (run >> k for k in range(run.bit_length())):
            for start in range(gap % run, count - gap, 2 * gap):
                for low in range(start, min(start + gap, count - gap)):
                    if low // (2 * run) == (low + gap) // (2 * run):
                        yield low, low + gap


def _by_network(out: Emitter, a: Value, exchange: Value) -> tuple[Value, ...] | None:
    shape = constant_shape(lazy(out, a).shape)
    if shape is None or shape[0] > _LARGEST_NETWORK:
        return None
    items, site = list(all_items(out, a) or ()), out.site
    for low, high in _comparators(len(items)):
        out.site = site, low, high
        if not isinstance(pair := out.inline(exchange, items[low], items[high]), tuple):
            raise Refusal("")
        items[low], items[high] = pair
    return tuple(items)


def _require_one_axis(out: Emitter, a: Value) -> None:
    if len(lazy(out, a).shape) != 1:
        raise Refusal("in a kernel, `argsort` takes one dimension", "Call it for each row.")


def sort(out: Emitter, a: Value, /, axis: Value = -1, kind: Value = None) -> None:
    (along,) = axes_of(out, axis, rank := len(lazy(out, a).shape))
    if rank > 1:
        out.inline(routines.sort_along, a, along)
    elif items := _by_network(out, a, routines.in_order):
        assign(out, a, items)
    else:
        out.inline(routines.sort, a)


def sorted_copy(out: Emitter, a: Value, /, axis: Value = -1, kind: Value = None) -> Value:
    result = copy(out, reshaped(out, a, (-1,)) if axis is None else a)
    sort(out, result, axis or 0)
    return result


def argsort(out: Emitter, a: Value, /, *, kind: Value = None, stable: Value = None) -> Value:
    _require_one_axis(out, a)
    return out.inline(routines.argsort, a)


def median(out: Emitter, flat: Value) -> Value:
    if items := _by_network(out, flat, routines.in_order_unless_nan):
        lower, upper = items[(len(items) - 1) // 2], items[len(items) // 2]
        return out.inline(routines.middle, lower, upper, len(items) % 2, flat)
    return out.inline(routines.median, flat)


def quantile(out: Emitter, flat: Value, q: Value) -> Value:
    if is_array(q) or isinstance(q, tuple):
        raise Refusal("a kernel finds one quantile at a time", "Call it once for each.")
    return out.inline(routines.quantile, flat, q)
