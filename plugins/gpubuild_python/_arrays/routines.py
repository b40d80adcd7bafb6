"""NumPy's and SciPy's functions that are written in the kernel language. A NaN sorts last."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import gpubuild as gb

from .arranging import refuse
from .counting import packed, positions

_select: Any = np.where


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | ((b != b) & (a == a))


def cross(a: Any, b: Any) -> Any:
    if np.ndim(a) > 1 or np.ndim(b) > 1:
        a, b = np.asarray(a), np.asarray(b)
        assert a.shape[-1] == b.shape[-1] == 3, "a cross product needs vectors of three"
        return a[..., [1, 2, 0]] * b[..., [2, 0, 1]] - a[..., [2, 0, 1]] * b[..., [1, 2, 0]]
    (ax, ay, az), (bx, by, bz) = a, b
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx


def outer(a: Any, b: Any) -> Any:
    return np.ravel(a)[:, None] * np.ravel(b)


def inner(a: Any, b: Any) -> Any:
    return np.dot(a, np.swapaxes(b, -1, -2) if np.ndim(b) > 1 else b)


def each_with_each(ufunc: Any, a: Any, b: Any) -> Any:
    return ufunc(np.asarray(a)[(..., *(None,) * np.ndim(b))], b)


def logspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True, base: Any = 10.0) -> Any:
    return base ** linspace(start, stop, num, endpoint)


def isin(test_elements: Any, element: Any) -> Any:
    return element in test_elements


def arange_of_floats(first: Any, stop: Any = None, step: Any = 1) -> Any:
    start, stop = (0, first) if stop is None else (first, stop)
    return start + np.arange(math.ceil((stop - start) / step)) * (start + step - start * 1.0)


def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    k = np.arange(num)
    steps = k * ((stop - start) / max(num - endpoint, 1)) + start
    return np.where((k == num - 1) & (k > 0) & endpoint, stop, steps)


def eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return (np.arange(N)[:, None] + k == np.arange(N if M is None else M)).astype(dtype)


def identity(n: Any, dtype: Any = float) -> Any:
    return eye(n, dtype=dtype)


def ndenumerate(arr: Any) -> Any:
    return zip(np.ndindex(arr.shape), arr.flat)  # noqa: B905


def array_equal(a1: Any, a2: Any) -> Any:
    return np.shape(a1) == np.shape(a2) and np.all(np.equal(a1, a2))


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return np.all(np.isclose(a, b, rtol, atol) | (np.isnan(a) & np.isnan(b) & equal_nan))


def average(a: Any, axis: Any = None, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a, axis)
    if np.ndim(weights) == 1 and a.ndim > 1 and axis is not None:
        return np.sum(np.moveaxis(a, axis, -1) * weights, -1) / np.sum(weights)
    assert np.ndim(weights) == a.ndim, "the weights must have the array's shape"
    return np.sum(a * weights, axis) / np.sum(weights, axis)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    return ((dx if x is None else np.diff(x)) * (y[..., 1:] + y[..., :-1]) / 2).sum(-1)


def polyval(p: Any, x: Any) -> Any:
    total = x * 0
    for coefficient in p:
        total = total * x + coefficient
    return total


def interp(xp: Any, fp: Any, left: Any, right: Any, x: Any) -> Any:
    assert len(xp) == len(fp), "interp() is given tables of two lengths"
    if x < xp[0]:
        return (fp[0] if left is None else left) * 1.0
    if x >= xp[-1]:
        return (fp[-1] if right is None else _select(x > xp[-1], right, fp[-1])) * 1.0
    k = min(searchsorted(xp, True, x), len(xp) - 1)
    slope = (fp[k] * 1.0 - fp[k - 1]) / (xp[k] - xp[k - 1])
    return _select(x == xp[k - 1], fp[k - 1], slope * (x - xp[k - 1]) + fp[k - 1])


def digitize(bins: Any, right: Any, x: Any) -> Any:
    if len(bins) and bins[0] > bins[-1]:
        return len(bins) - searchsorted(bins[::-1], not right, x)
    return searchsorted(bins, not right, x)


def nan_to_num(nan: Any, posinf: Any, neginf: Any, x: Any) -> Any:
    most = np.finfo(x.dtype).max
    x = _select(x == math.inf, most if posinf is None else posinf, x)
    return _select(x != x, nan, _select(x == -math.inf, -most if neginf is None else neginf, x))


def norm(a: Any, order: Any) -> Any:
    sizes = abs(a * 1.0)
    if math.isinf(order):
        return sizes.max() if order > 0 else sizes.min()
    return (sizes != 0).sum() * 1.0 if order == 0 else (sizes**order).sum() ** (1 / order)


def matrix_norm(a: Any, order: Any) -> Any:
    sums = abs(a * 1.0).sum(int(math.isinf(order)))
    return sums.max() if order > 0 else sums.min()


def cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    given = (m,) if y is None else (m, y)
    if max([x.ndim for x in given]) > 2:
        return refuse("a covariance is of vectors or matrices")
    rows = np.vstack([x if rowvar or x.ndim == 1 else x.T for x in given]) * np.float64(1)
    gaps = rows - np.array(rows.mean(1))[:, None]
    count = max(rows.shape[1] - (1 - bias if ddof is None else ddof), 0)
    whole = np.array(gaps @ np.conj(gaps.T)) / count
    return whole[0, 0] if y is None and m.ndim == 1 else whole


def corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    if np.iscomplexobj(x) or (y is not None and np.iscomplexobj(y)):
        return refuse("in a kernel, `corrcoef` takes real numbers")
    whole = cov(x, y, rowvar)
    if not np.ndim(whole):
        return whole / whole
    deviations = np.sqrt(np.diagonal(whole))
    return np.clip(whole / deviations[:, None] / deviations, -1, 1)


def kron(a: Any, b: Any) -> Any:
    if a.ndim != b.ndim:
        return refuse("in a kernel, `kron` takes two arrays of one rank")
    left, right = a[(slice(None), None) * a.ndim], b[(None, slice(None)) * a.ndim]
    return (left * right).reshape([a.shape[k] * b.shape[k] for k in tuple(range(a.ndim))])


def _cosine_window(count: Any, *weights: Any) -> Any:
    angles = np.pi * (2 * np.arange(max(count, 0)) + 1 - count) / max(count - 1, 1)
    return weights[0] + weights[1] * np.cos(angles) + weights[2] * np.cos(2 * angles)


def hanning(M: Any) -> Any:
    return _cosine_window(M, 0.5, 0.5, 0.0)


def hamming(M: Any) -> Any:
    return _cosine_window(M, 0.54, 0.46, 0.0)


def blackman(M: Any) -> Any:
    return _cosine_window(M, 0.42, 0.5, 0.08)


def peak_to_peak(a: Any) -> Any:
    return a.max() - a.min()


def without_nans(routine: Any, a: Any, *options: Any) -> Any:
    return routine(a, a == a, *options)


def require_one_mask(a: Any, b: Any) -> None:
    assert array_equal(a, b), "in a kernel, selections that meet must have equal masks"


def selected_sum(a: Any, mask: Any) -> Any:
    return np.where(mask, a, 0).sum()


def selected_product(a: Any, mask: Any) -> Any:
    return np.where(mask, a, 1).prod()


def selected_mean(a: Any, mask: Any) -> Any:
    return selected_sum(a * 1.0, mask) / np.count_nonzero(mask)


def selected_variance(a: Any, mask: Any, ddof: Any = 0) -> Any:
    squares = abs(a - selected_mean(a, mask)) ** 2
    return selected_sum(squares, mask) / max(np.count_nonzero(mask) - ddof, 0)


def selected_deviation(a: Any, mask: Any, ddof: Any = 0) -> Any:
    return np.sqrt(selected_variance(a, mask, ddof))


def _padded(a: Any, mask: Any) -> Any:
    """With a selected element in place of each other one."""
    assert mask.any(), "an empty selection has no least or greatest element"
    return np.where(mask, a, a.flat[mask.argmax()])


def selected_min(a: Any, mask: Any) -> Any:
    return _padded(a, mask).min()


def selected_max(a: Any, mask: Any) -> Any:
    return _padded(a, mask).max()


def selected_median(a: Any, mask: Any) -> Any:
    kept = packed(a, mask)
    return median(kept) if len(kept) else math.nan


def nan_position(a: Any, is_greatest: Any) -> Any:
    assert (a == a).any(), "all the elements are NaN"
    worst = -math.inf if is_greatest else math.inf
    return position_of_extreme(np.where(a == a, a, worst), is_greatest)


def position_of_extreme(a: Any, is_greatest: Any) -> Any:
    """The first NaN wins."""
    best, position = a[0], 0
    for k, item in enumerate(a):
        if (item > best if is_greatest else item < best) | ((item != item) & (best == best)):
            best, position = item, k
    return position


def searchsorted(a: Any, is_right: Any, value: Any) -> Any:
    low, high = 0, len(a)
    while low < high:
        middle = low + (high - low) // 2
        if not _precedes(value, a[middle]) if is_right else _precedes(a[middle], value):
            low = middle + 1
        else:
            high = middle
    return low


def in_order(a: Any, b: Any) -> Any:
    are_reversed = _precedes(b, a)
    return _select(are_reversed, b, a), _select(are_reversed, a, b)


def in_order_unless_nan(a: Any, b: Any) -> Any:
    return _select(a < b, a, b), _select(a > b, a, b)


def sort(a: Any, precedes: Any = _precedes) -> None:
    """Shell's sort, which for up to a dozen elements is an insertion sort."""
    gap = 1
    while gap < len(a) // 12:
        gap = 3 * gap + 1
    while gap > 0:
        for end in range(gap, len(a)):
            item, k = a[end], end
            while k >= gap and precedes(item, a[k - gap]):
                a[k] = a[k - gap]
                k -= gap
            a[k] = item
        gap //= 3


def sort_along(a: Any, axis: Any) -> None:
    lines = np.moveaxis(a, axis, -1)
    for index in positions(lines.shape[:-1], independent=True):
        lines[index].sort()


def running_along(running: Any, a: Any, axis: Any, out: Any) -> Any:
    assert a.shape == out.shape, "`out` must have the array's shape"
    lines, results = np.moveaxis(a, axis, -1), np.moveaxis(out, axis, -1)
    for index in positions(lines.shape[:-1]):
        running(lines[index], out=results[index])
    return out


def argsort(a: Any) -> Any:
    """It is stable."""
    order = np.empty(len(a), int)
    for k in range(len(a)):
        order[k] = k
    sort(order, lambda i, j: _precedes(a[i], a[j]) | (not _precedes(a[j], a[i])) & (i < j))
    return order


def _of_rank(a: Any, rank: Any) -> Any:
    """The elements of this rank and the next, or a NaN twice. It is quickselect with no memory.

    A pass counts what is below the pivot, and draws the next pivot from each side.
    """
    pivot = low = high = a[len(a) // 2]
    has_low = has_high = False
    draw = gb.u32(1)
    while True:
        less = ties = 0
        below = above = following = pivot
        best_below = best_above = gb.u32(0)
        for item in a:
            if item != item:
                return item, item
            draw = draw * 1664525 + 1013904223
            less += item < pivot
            ties += item == pivot
            if (item > pivot) & ((item < following) | (following == pivot)):
                following = item
            if (item < pivot) & ((not has_low) | (item > low)) & (draw >= best_below):
                below, best_below = item, draw
            if (item > pivot) & ((not has_high) | (item < high)) & (draw >= best_above):
                above, best_above = item, draw
        if rank < less:
            pivot, high, has_high = below, pivot, True
        elif rank >= less + ties:
            pivot, low, has_low = above, pivot, True
        else:
            return pivot, pivot if rank + 1 < less + ties else following


def middle(lower: Any, upper: Any, is_odd: Any, items: Any = ()) -> Any:
    result = lower * 1.0 if is_odd else (lower * 1.0 + upper) / 2
    for item in items:
        result = _select(item != item, item, result)
    return result


def median(a: Any) -> Any:
    lower, upper = _of_rank(a, (len(a) - 1) // 2)
    return middle(lower, upper, len(a) % 2)


def quantile(a: Any, q: Any) -> Any:
    assert 0 <= q <= 1, "a quantile must be from 0 to 1, and a percentile from 0 to 100"
    place = q * (len(a) - 1)
    lower, upper = _of_rank(a, math.floor(place))
    return lower + (upper * 1.0 - lower) * (place - math.floor(place))


def i0(x: Any) -> Any:
    """The power series, all of whose terms are positive."""
    half, k = abs(x) / 2, 0
    total = term = half * 0 + 1
    while total + term > total:
        k += 1
        term *= (half / k) ** 2
        total += term
    return total


def expit(x: Any) -> Any:
    small = np.exp(-abs(x))
    return (1 if x >= 0 else small) / (1 + small)


def logit(p: Any) -> Any:
    return 2 * np.arctanh(2 * p - 1) if 0.3 < p < 0.65 else np.log(p / (1 - p))


def ndtr(x: Any) -> Any:
    return math.erfc(-x / math.sqrt(2)) / 2


def xlogy(x: Any, y: Any) -> Any:
    return _select((x == 0) & (y == y), 0, x * np.log(y))


def softmax(x: Any, axis: Any = None) -> Any:
    powers = np.exp(x - np.max(x, axis, keepdims=True))
    return powers / np.sum(powers, axis, keepdims=True)


def logsumexp(a: Any) -> Any:
    most = a.max()
    shift = _select(math.isfinite(most), most, 0)
    return np.log(np.exp(a - shift).sum()) + shift
