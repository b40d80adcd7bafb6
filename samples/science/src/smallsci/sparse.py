"""Conjugate gradients on a matrix in compressed sparse rows."""

from typing import Any, NamedTuple

import numpy as np

import gpubuild as gb

Vector = gb.Array[float]


class Csr(NamedTuple):
    data: gb.Array[float]
    indices: gb.Array[int]
    indptr: gb.Array[int]

    def row_times(self, i: int, x: Any) -> Any:
        row = slice(self.indptr[i], self.indptr[i + 1])
        return self.data[row] @ x[self.indices[row]]


@gb.kernel
def _solve(a: Csr, r: Vector, x: Vector, p: Vector, q: Vector, tolerance: float, limit: int) -> int:
    """`r` starts as the right-hand side, and `x` as zeros."""
    p[:] = r
    rr = r @ r
    goal = tolerance**2 * rr
    for step in range(limit):
        if rr <= goal:
            return step
        for i in gb.forall(len(q)):
            q[i] = a.row_times(i, p)
        alpha = rr / (p @ q)
        x += alpha * p
        r -= alpha * q
        rr, before = r @ r, rr
        p[:] = r + rr / before * p
    return limit


def conjugate_gradients(
    matrix: Any, b: Any, tolerance: float = 1e-8, limit: int = 1000
) -> tuple[Any, int]:
    """Solve a positive definite system from SciPy. Gives the solution, and the steps it took."""
    rows = matrix.tocsr()
    x, p, q = np.zeros((3, len(b)))
    a = Csr(rows.data, rows.indices, rows.indptr)
    return x, _solve(a, np.array(b, float), x, p, q, tolerance, limit)
