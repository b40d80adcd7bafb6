"""`np.linalg` for the small matrices of one thread, written in the kernel language."""

from __future__ import annotations

from typing import Any

import numpy as np


def _square(a: Any) -> Any:
    rows, columns = a.shape
    assert rows == columns, "the matrix must be square"
    return np.array(a * 1.0)


def _eliminate(a: Any, b: Any) -> Any:
    """Gaussian elimination with partial pivoting, on `b` too. Gives the determinant."""
    product = a.dtype.type(1)
    for k in range(len(a)):
        pivot = k
        for i in range(k + 1, len(a)):
            pivot = i if abs(a[i, k]) > abs(a[pivot, k]) else pivot
        if pivot != k:
            product = -product
            for j in range(len(a)):
                a[k, j], a[pivot, j] = a[pivot, j], a[k, j]
            if b is not None:
                for j in range(b.shape[1]):
                    b[k, j], b[pivot, j] = b[pivot, j], b[k, j]
        product *= a[k, k]
        for i in range(k + 1, len(a)):
            factor = a[i, k] / a[k, k] if a[k, k] != 0 else a[k, k]
            for j in range(k + 1, len(a)):
                a[i, j] -= factor * a[k, j]
            if b is not None:
                for j in range(b.shape[1]):
                    b[i, j] -= factor * b[k, j]
    return product


def det(a: Any) -> Any:
    return _eliminate(_square(a), None)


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
