"""NumPy's functions that move elements about, written in the kernel language."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np


def refuse(message: str) -> Any:
    """A build error, where it is reached."""
    raise NotImplementedError


def tabulate(routine: Any, values: Any, *tables: Any) -> Any:
    """The array of `routine(*tables, v)` for each of some values."""
    raise NotImplementedError


def _along(a: Any, axis: Any, index: Any) -> Any:
    if not -a.ndim <= axis < a.ndim:
        return refuse("the array has no such axis")
    return a[(slice(None),) * (axis % a.ndim) + (index,)]


def _each(value: Any) -> Any:
    return value if isinstance(value, (tuple, list)) else (value,)


def swapaxes(a: Any, axis1: Any, axis2: Any) -> Any:
    axes = tuple(range(a.ndim))
    one, other = axes[axis1], axes[axis2]
    return a.transpose([other if k == one else one if k == other else k for k in axes])


def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    axes = tuple(range(a.ndim))
    rest = axes[: axes[source]] + axes[axes[source] + 1 :]
    return a.transpose((*rest[: axes[destination]], axes[source], *rest[axes[destination] :]))


def expand_dims(a: Any, axis: Any) -> Any:
    return _along(a, axis, None) if 0 <= axis < a.ndim else moveaxis(a[None], 0, axis)


def take(a: Any, indices: Any, axis: Any = None) -> Any:
    return a.ravel()[indices] if axis is None else _along(a, axis, indices)


def _rolled(a: Any, how: Any) -> Any:
    shift, axis = how
    count = a.size if axis is None else a.shape[axis]
    k = np.arange(count) - shift % max(count, 1)
    return take(a, k.reshape(a.shape) if axis is None else k, axis)


def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    shifts, axes = _each(shift), _each(axis)
    if len(shifts) == 1 or len(axes) == 1:
        shifts, axes = shifts * len(axes), axes * len(shifts)
    return functools.reduce(_rolled, tuple(zip(shifts, axes, strict=True)), a)


def flip(m: Any, axis: Any = None) -> Any:
    for each in tuple(range(m.ndim)) if axis is None else _each(axis):
        m = _along(m, each, slice(None, None, -1))
    return m


def flipud(m: Any) -> Any:
    return m[::-1]


def fliplr(m: Any) -> Any:
    return m[:, ::-1]


def rot90(m: Any, k: Any = 1) -> Any:
    for _ in tuple(range(k % 4)):
        m = swapaxes(m[:, ::-1], 0, 1)
    return m


def repeat(a: Any, repeats: Any, axis: Any = None) -> Any:
    if np.ndim(repeats):
        return refuse("a kernel repeats every element the same number of times")
    assert repeats >= 0, "repeats may not be negative"
    count = a.size if axis is None else a.shape[axis]
    return take(a, np.arange(count * repeats) // repeats, axis)


def tile(A: Any, reps: Any) -> Any:
    counts = _each(reps)
    tiled = A[(None,) * (len(counts) - A.ndim)] if len(counts) > A.ndim else A
    for axis, count in enumerate(counts, -len(counts)):
        length = tiled.shape[axis]
        tiled = take(tiled, np.arange(length * count) % length, axis)
    return tiled


def pad(array: Any, pad_width: Any, mode: Any = "constant", constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "wrap", "reflect", "symmetric"):
        return refuse("a kernel pads as 'constant', 'edge', 'wrap', 'reflect' or 'symmetric'")
    if np.ndim(constant_values):
        return refuse("a kernel pads with one constant")
    widths = pad_width if np.ndim(pad_width) == 2 else (pad_width,)
    for axis in tuple(range(array.ndim)):
        pair, n = _each(widths[axis if len(widths) > 1 else 0]), array.shape[axis]
        assert min(pair) >= 0, "a width may not be negative"
        k = np.arange(n + pair[0] + pair[-1]) - pair[0]
        if mode == "constant" or mode == "edge":
            array = take(array, np.clip(k, 0, n - 1), axis)
        elif mode == "wrap":
            array = take(array, k % n, axis)
        else:
            period = 2 * n if mode == "symmetric" else max(2 * n - 2, 1)
            back = period - (mode == "symmetric") - k % period
            array = take(array, np.minimum(k % period, back), axis)
        if mode == "constant":
            is_inside = ((k >= 0) & (k < n))[(slice(None),) + (None,) * (array.ndim - 1 - axis)]
            array = np.where(is_inside, array, array.dtype.type(constant_values))
    return array


def _with_rank(a: Any, rank: Any) -> Any:
    whole = np.asarray(a) if np.ndim(a) else np.array([a])
    return whole[None] if whole.ndim < rank else whole


def stack(arrays: Any, axis: Any = 0) -> Any:
    if not np.ndim(arrays[0]):
        return np.array(arrays)
    return np.concatenate([expand_dims(np.asarray(a), axis) for a in arrays], axis)


def hstack(tup: Any) -> Any:
    return np.concatenate([_with_rank(a, 1) for a in tup], int(np.ndim(tup[0]) > 1))


def vstack(tup: Any) -> Any:
    return np.concatenate([_with_rank(a, 2) for a in tup])


def column_stack(tup: Any) -> Any:
    return np.concatenate([a if a.ndim > 1 else a[:, None] for a in tup], 1)


def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return np.concatenate((_with_rank(arr, 1), _with_rank(values, 1)), axis)


def meshgrid(*xi: Any, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        return refuse("`indexing` must be 'xy' or 'ij'")
    rank = len(xi)
    axes = (1, 0, *range(2, rank)) if indexing == "xy" and rank > 1 else tuple(range(rank))
    lines = [np.ravel(x) for x in xi]
    shape = [len(lines[axis]) for axis in axes]
    spread = [x[(slice(None),) + (None,) * (rank - 1 - axes[k])] for k, x in enumerate(lines)]
    return tuple(np.broadcast_to(x, shape).astype(x.dtype) for x in spread)


def diagonal(a: Any, offset: Any = 0) -> Any:
    """It is a copy."""
    (rows, columns), down, across = a.shape, max(-offset, 0), max(offset, 0)
    k = np.arange(min(rows - down, columns - across))
    return a[k + down, k + across]


def fill_diagonal(a: Any, val: Any) -> None:
    if a.ndim < 2:
        refuse("a diagonal needs two axes or more")
    assert a.ndim == 2 or min(a.shape) == max(a.shape), "the axes must be of equal length"
    k = np.arange(min(a.shape) if np.size(val) else 0)
    a[(k,) * a.ndim] = np.ravel(val)[k % np.size(val)] if np.ndim(val) else val


def trace(a: Any, offset: Any = 0) -> Any:
    return diagonal(a, offset).sum()


def diag(v: Any, k: Any = 0) -> Any:
    if v.ndim > 1:
        return diagonal(v, k)
    count = len(v) + abs(k)
    rows, columns = np.arange(count)[:, None], np.arange(count)
    nearest = np.minimum(np.minimum(rows, columns), len(v) - 1)
    return np.where(rows + k == columns, v[nearest], v.dtype.type(0))


def tril(m: Any, k: Any = 0) -> Any:
    is_kept = np.arange(m.shape[-2])[:, None] + k >= np.arange(m.shape[-1])
    return np.where(is_kept, m, m.dtype.type(0))


def triu(m: Any, k: Any = 0) -> Any:
    is_kept = np.arange(m.shape[-2])[:, None] + k <= np.arange(m.shape[-1])
    return np.where(is_kept, m, m.dtype.type(0))


def diff(a: Any, n: Any = 1, axis: Any = -1) -> Any:
    for _ in tuple(range(n)):
        later, earlier = _along(a, axis, slice(1, None)), _along(a, axis, slice(None, -1))
        a = later != earlier if a.dtype == np.bool_ else later - earlier
    return a


def ediff1d(ary: Any) -> Any:
    return diff(ary.ravel())


def _slopes(f: Any, spacing: Any, axis: Any) -> Any:
    if np.ndim(spacing):
        return refuse("in a kernel, `np.gradient` takes only an even spacing, as a number")
    count = f.shape[axis]
    assert count > 1, "a gradient needs two elements along each axis"
    k = np.arange(count)
    later, earlier = np.minimum(k + 1, count - 1), np.maximum(k - 1, 0)
    steps = (later - earlier)[(slice(None),) + (None,) * (f.ndim - 1 - axis % f.ndim)]
    return (take(f, later, axis) * 1.0 - take(f, earlier, axis)) / (steps * spacing)


def gradient(f: Any, *spacings: Any, axis: Any = None) -> Any:
    axes = tuple(range(f.ndim)) if axis is None else _each(axis)
    steps = spacings if len(spacings) > 1 else (spacings or (1.0,)) * len(axes)
    slopes = tuple(_slopes(f, step, each) for step, each in zip(steps, axes, strict=True))
    return slopes if len(axes) > 1 else slopes[0]


def _convolved(a: Any, v: Any, n: Any) -> Any:
    total = 0
    for k in range(max(n - len(a) + 1, 0), min(n + 1, len(v))):
        total += a[n - k] * v[k]
    return total


def _convolution(a: Any, v: Any, mode: Any, rounds_up: Any) -> Any:
    if mode not in ("full", "same", "valid"):
        return refuse("`mode` must be 'full', 'same' or 'valid'")
    short, long = min(len(a), len(v)), max(len(a), len(v))
    assert short > 0, "an empty array has no convolution"
    first = 0 if mode == "full" else short - 1 if mode == "valid" else (short - 1 + rounds_up) // 2
    count = long + short - 1 if mode == "full" else long - short + 1 if mode == "valid" else long
    return tabulate(_convolved, first + np.arange(count), a, v)


def convolve(a: Any, v: Any, mode: Any = "full") -> Any:
    return _convolution(np.asarray(a), np.asarray(v), mode, False)


def correlate(a: Any, v: Any, mode: Any = "valid") -> Any:
    return _convolution(np.asarray(a), np.conj(np.asarray(v)[::-1]), mode, len(a) < len(v))


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    for condition, choice in reversed(tuple(zip(condlist, choicelist, strict=True))):
        default = np.where(condition, choice, default)
    return default


def ravel_multi_index(multi_index: Any, dims: Any) -> Any:
    position = 0
    for k, extent in enumerate(dims):
        assert 0 <= multi_index[k] < extent, "the position is outside the shape"
        position = position * extent + multi_index[k]
    return position
