"""NumPy's functions whose results have lengths that depend on data, in the kernel language."""

from __future__ import annotations

from typing import Any

import numpy as np

from .arranging import refuse


def positions(count: Any, independent: bool = False) -> Any:
    """A `forall` outside parallel loops, and else a `range`, or for a shape an `np.ndindex`."""
    raise NotImplementedError


def packed(a: Any, mask: Any) -> Any:
    """`a[mask]`, in memory."""
    kept, count, items, flags = np.empty(a.size, a.dtype), 0, a.flat, mask.flat
    for k in positions(a.size):
        if flags[k]:
            kept[count] = items[k]
            count += 1
    return kept[:count]


def flatnonzero(a: Any) -> Any:
    return packed(np.arange(a.size), a)


def nonzero(a: Any) -> Any:
    found = flatnonzero(a)
    if a.ndim == 1:
        return (found,)
    indices: Any = ()
    for extent in a.shape[::-1]:
        indices, found = (found % extent, *indices), found // extent
    return indices


def argwhere(a: Any) -> Any:
    return np.column_stack(nonzero(a))


def unique(ar: Any) -> Any:
    ordered = np.sort(ar, None)
    before = np.roll(ordered, 1)
    return packed(ordered, (ordered != before) & (before == before) | (np.arange(ar.size) == 0))


def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    assert (x >= 0).all(), "bincount() is given a negative number"
    length = max(int(x.max()) + 1 if len(x) else 0, minlength)
    counts = np.zeros(length, np.int64 if weights is None else np.float64)
    np.add.at(counts, x, 1 if weights is None else weights)
    return counts


def histogram(a: Any, bins: Any = 10, range: Any = None, *, weights: Any = None) -> Any:
    if isinstance(bins, str):
        return refuse("in a kernel, `bins` is a count or an array of edges")
    if np.ndim(bins):
        edges = np.array(bins)
    else:
        low, high = (a.min(), a.max()) if range is None else range
        assert low <= high, "the range of a histogram must be in order, with no NaN"
        spare = 0.5 if low == high else 0.0
        edges = np.array(np.linspace(low - spare, high + spare, bins + 1))
    counts, items = np.zeros(len(edges) - 1, np.int64 if weights is None else weights.dtype), a.flat
    for k in positions(a.size):
        if edges[0] <= items[k] <= edges[-1]:
            own = min(np.searchsorted(edges, items[k], "right"), len(counts)) - 1
            counts[own] += 1 if weights is None else weights.flat[k]
    return counts, edges
