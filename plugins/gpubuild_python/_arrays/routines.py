"""NumPy's and SciPy's functions that are written in the kernel language. A NaN sorts last."""

from __future__ import annotations

from typing import Any

import numpy as np


def _precedes(a: Any, b: Any) -> Any:
    return (a < b) | ((b != b) & (a == a))


def cross(a: Any, b: Any) -> Any:
    (ax, ay, az), (bx, by, bz) = a, b
    return ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx


def position_of_extreme(a: Any, is_greatest: Any) -> Any:
    """The first NaN wins."""
    best, position = a[0], 0
    for k, item in enumerate(a):
        if (item > best if is_greatest else item < best) | ((item != item) & (best == best)):
            best, position = item, k
    return position


def accumulate(a: Any) -> None:
    for k in range(1, len(a)):
        a[k] += a[k - 1]


def searchsorted(a: Any, is_right: Any, value: Any) -> Any:
    low, high = 0, len(a)
    while low < high:
        middle = low + (high - low) // 2
        if not _precedes(value, a[middle]) if is_right else _precedes(a[middle], value):
            low = middle + 1
        else:
            high = middle
    return low


def sort(a: Any) -> None:
    """Shell's sort, which for up to a dozen elements is an insertion sort."""
    gap = 1
    while gap < len(a) // 12:
        gap = 3 * gap + 1
    while gap > 0:
        for end in range(gap, len(a)):
            item, k = a[end], end
            while k >= gap and _precedes(item, a[k - gap]):
                a[k] = a[k - gap]
                k -= gap
            a[k] = item
        gap //= 3


def median(a: Any) -> Any:
    """By counting each element's rank, which needs no memory. It is meant for a filter's window."""
    lower = upper = a[0]
    for item in a:
        if item != item:
            return item * 1.0
        rank = sum(other < item for other in a)
        ties = sum(other == item for other in a)
        lower = item if rank <= (len(a) - 1) // 2 < rank + ties else lower
        upper = item if rank <= len(a) // 2 < rank + ties else upper
    return lower * 1.0 if lower == upper else (lower * 1.0 + upper) / 2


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
