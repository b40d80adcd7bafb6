"""`np.linalg` for the small matrices of one thread, written in the kernel language."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .arranging import refuse

_MAX_SWEEPS = 60
"""Jacobi's method converges quadratically, so only a NaN takes so many."""


def _square(a: Any) -> Any:
    rows, columns = a.shape
    assert rows == columns, "the matrix must be square"
    return np.array(a * 1.0)


def _eliminate(a: Any, b: Any) -> Any:
    """Gaussian elimination with partial pivoting, on `b` too. Gives the sign of its exchanges."""
    sign = 1
    for k in range(len(a)):
        pivot = k
        for i in range(k + 1, len(a)):
            pivot = i if abs(a[i, k]) > abs(a[pivot, k]) else pivot
        if pivot != k:
            sign = -sign
            for j in range(len(a)):
                a[k, j], a[pivot, j] = a[pivot, j], a[k, j]
            if b is not None:
                for j in range(b.shape[1]):
                    b[k, j], b[pivot, j] = b[pivot, j], b[k, j]
        for i in range(k + 1, len(a)):
            factor = a[i, k] / a[k, k] if a[k, k] != 0 else a[k, k]
            for j in range(k + 1, len(a)):
                a[i, j] -= factor * a[k, j]
            if b is not None:
                for j in range(b.shape[1]):
                    b[i, j] -= factor * b[k, j]
    return sign


def det(a: Any) -> Any:
    lu = _square(a)
    product = lu.dtype.type(_eliminate(lu, None))
    for k in range(len(lu)):
        product *= lu[k, k]
    return product


def solve(a: Any, b: Any) -> Any:
    assert len(a) == len(b), "the two sides must have as many rows"
    lu = _square(a)
    x = np.array(b + lu.dtype.type(0))
    lu = lu if lu.dtype == x.dtype else np.array(lu, x.dtype)
    columns = x.reshape(len(x), 1) if x.ndim == 1 else x
    _eliminate(lu, columns)
    for i in range(len(lu) - 1, -1, -1):
        if lu[i, i] == 0:
            raise np.linalg.LinAlgError("Singular matrix")
        for j in range(columns.shape[1]):
            for k in range(i + 1, len(lu)):
                columns[i, j] -= lu[i, k] * columns[k, j]
            columns[i, j] /= lu[i, i]
    return x


def inv(a: Any) -> Any:
    return solve(a, np.eye(len(a), dtype=np.bool_))


def cholesky(a: Any) -> Any:
    low = _square(a)
    for i in range(len(low)):
        for j in range(i + 1):
            rest = low[i, j]
            for k in range(j):
                rest -= low[i, k] * np.conj(low[j, k])
            if j == i and not rest.real > 0:
                raise np.linalg.LinAlgError("Matrix is not positive definite")
            low[i, j] = np.sqrt(rest.real) if j == i else rest / low[j, j]
        for j in range(i + 1, len(low)):
            low[i, j] = 0
    return low


def slogdet(a: Any) -> Any:
    lu = _square(a)
    sign, size = lu.dtype.type(_eliminate(lu, None)), abs(lu.dtype.type(0))
    for k in range(len(lu)):
        sign *= np.sign(lu[k, k])
        size += np.log(abs(lu[k, k]))
    return sign, size


def matrix_power(a: Any, n: Any) -> Any:
    assert a.shape[0] == a.shape[1], "the matrix must be square"
    assert n >= 0, "in a kernel, write a negative power as that of the inverse"
    power = np.array(np.eye(len(a), dtype=a.dtype))
    for _ in range(n):
        power[:] = np.array(power @ a)
    return power


def _rotate(a: Any, p: Any, q: Any) -> None:
    """A Jacobi rotation, after which `a[p, q]` is zero."""
    ratio = (a[q, q] - a[p, p]) / (2 * a[p, q])
    tangent = math.copysign(1, ratio) / (abs(ratio) + math.hypot(ratio, 1))
    cosine, shift = 1 / math.hypot(tangent, 1), tangent * a[p, q]
    sine, first, second = tangent * cosine, a[p, p] - shift, a[q, q] + shift
    for k in range(len(a)):
        u, v = cosine * a[k, p] - sine * a[k, q], sine * a[k, p] + cosine * a[k, q]
        if k != p and k != q:
            a[k, p] = a[p, k] = u
            a[k, q] = a[q, k] = v
    a[p, p], a[q, q], a[p, q], a[q, p] = first, second, 0, 0


def eigvalsh(a: Any, UPLO: Any = "L") -> Any:
    if np.iscomplexobj(a) or UPLO not in ("L", "U"):
        return refuse("in a kernel, `eigvalsh` takes a real matrix, and 'L' or 'U'")
    m = _square(a if UPLO == "L" else a.T)
    for i in range(len(m)):
        for j in range(i):
            m[j, i] = m[i, j]
    for _ in range(_MAX_SWEEPS):
        is_diagonal = True
        for q in range(len(m)):
            for p in range(q):
                least = min(abs(m[p, p]), abs(m[q, q]))
                if least + abs(m[p, q]) != least:
                    _rotate(m, p, q)
                    is_diagonal = False
        if is_diagonal:
            break
    return np.sort(np.diagonal(m))
