"""Times forall loops on the CPU beside the same loops under numba's `prange`.

    python -m benchmarks.forall_cpu

It needs numba. Each time is the best of its rounds. docs/forall.md has the figures.
"""

import os
import sys
import time

import numba
import numpy as np

from . import forall_kernels as ours

ROUNDS = 15
parallel = numba.njit(parallel=True)


@parallel
def saxpy(a, x, y):
    for i in numba.prange(len(x)):
        y[i] += a * x[i]


@parallel
def total(x):
    result = np.float32(0)
    for i in numba.prange(len(x)):
        result += x[i]
    return result


@parallel
def dot(x, y):
    result = np.float32(0)
    for i in numba.prange(len(x)):
        result += x[i] * y[i]
    return result


@parallel
def largest(x):
    best = x[0]
    for i in numba.prange(len(x)):
        best = max(best, x[i])
    return best


@numba.njit
def histogram(data, counts):
    """`prange` has no atomic updates, so this one is sequential."""
    for i in range(len(data)):
        counts[data[i]] += 1


@parallel
def stencil(u, out):
    for i in numba.prange(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            out[i, j] = np.float32(0.25) * (u[i, j - 1] + u[i, j + 1] + u[i - 1, j] + u[i + 1, j])


@parallel
def product(a, b, c):
    n = len(c)
    for i in numba.prange(n):
        for j in range(n):
            result = 0.0
            for k in range(n):
                result += a[i, k] * b[k, j]
            c[i, j] = result


@parallel
def matvec(a, x, y):
    for i in numba.prange(len(y)):
        result = np.float32(0)
        for k in range(len(x)):
            result += a[i, k] * x[k]
        y[i] = result


@parallel
def row_sums(a, y):
    for i in numba.prange(len(y)):
        result = np.float32(0)
        for k in range(a.shape[1]):
            result += a[i, k]
        y[i] = result


def cases():
    """numba's function, its arguments, and NumPy's answer: the result, or else the last array."""
    rng = np.random.default_rng(0)
    x, y = rng.random((2, 2**25), np.float32) + np.float32(0.5)
    yield saxpy, (np.float32(2), x, y.copy()), 2 * x + y
    yield total, (x,), x.sum(dtype=float)
    yield dot, (x, y), (x * y).sum(dtype=float)
    yield largest, (x,), x.max()
    data = rng.integers(0, 256, 2**25, np.uint8)
    yield histogram, (data, np.zeros(256, np.int32)), np.bincount(data)
    u = x[: 4096**2].reshape(4096, 4096)
    smooth = np.pad(0.25 * (u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1]), 1)
    yield stencil, (u, np.zeros_like(u)), smooth
    a, b = rng.random((2, 500, 500))
    yield product, (a, b, np.zeros_like(a)), a @ b
    yield matvec, (u, y[:4096], np.zeros(4096, np.float32)), u.astype(float) @ y[:4096]
    yield row_sums, (u, np.zeros(4096, np.float32)), u.sum(axis=1, dtype=float)


def main():
    os.environ["GPUBUILD_DEVICE"] = "cpu"
    print("| Loop | gpubuild, ms | numba, ms | Speed over numba |\n|---|---|---|---|")
    for theirs, arguments, expected in cases():
        name = theirs.__name__
        if sys.argv[1:] and name not in sys.argv:
            continue
        mine = getattr(ours, name)
        result = mine(*arguments)
        np.testing.assert_allclose(arguments[-1] if result is None else result, expected, 1e-5)
        times = [], []
        for _ in range(ROUNDS):
            for function, seconds in zip((mine, theirs), times, strict=True):
                time.sleep(0.02)  # Lets the other's threads stop spinning.
                function(*arguments)
                start = time.perf_counter()
                function(*arguments)
                seconds.append(time.perf_counter() - start)
        first, second = (1000 * min(seconds) for seconds in times)
        print(f"| {name} | {first:.2f} | {second:.2f} | {second / first:.2f} |", flush=True)


if __name__ == "__main__":
    main()
