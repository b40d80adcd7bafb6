"""Sizes, inputs and NumPy's answers for the ten kernels of further.cu."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from .problem import (
    Expected,
    Problem,
    Scale,
    floats,
    line,
    pick,
    random_bytes,
    read_only,
    sample,
    square,
)

F32 = np.float32


def transpose(scale: Scale) -> Problem:
    n = pick(scale, 8192, 2048, 59)
    a, at = floats(n * n), sample(n * n)
    return Problem(
        (a, np.zeros(n * n, F32), n), *square(n), lambda: {1: Expected(a[at % n * n + at // n], at)}
    )


def convolve(scale: Scale) -> Problem:
    n, radius = pick(scale, 4096, 1024, 75), pick(scale, 3, 3, 5)
    steps = np.arange(-radius, radius + 1)
    image, weights = floats(n * n), floats(steps.size**2, 1)

    def expected() -> dict[int, Expected]:
        at = sample(n * n, 2**14)
        rows, cols = (np.clip(centre[:, None] + steps, 0, n - 1) for centre in divmod(at, n))
        windows = image[rows[:, :, None] * n + cols[:, None, :]].reshape(at.size, -1)
        return {2: Expected(windows.astype(float) @ weights, at, 1e-5)}

    return Problem((image, weights, np.zeros(n * n, F32), n, radius), *square(n), expected)


def sparse_product(scale: Scale) -> Problem:
    """Each row has 8 to 24 entries, within 2,048 columns of the diagonal."""
    n, random = pick(scale, 2**21, 2**19, 5003), np.random.default_rng(0)
    counts = random.integers(8, 25, n)
    starts = read_only(np.r_[0, counts.cumsum()].astype(np.int32))
    columns = np.arange(n, dtype=np.int32).repeat(counts)
    columns += random.integers(-2048, 2048, columns.size, np.int32)
    read_only(columns.clip(0, n - 1, out=columns))
    values, x = floats(columns.size), floats(n, 1)

    def expected() -> dict[int, Expected]:
        return {4: Expected(np.add.reduceat(values * x[columns], starts[:-1]), slice(None), 1e-5)}

    return Problem((starts, columns, values, x, np.zeros(n, F32), n), *line(n), expected)


def softmax(scale: Scale) -> Problem:
    rows, width = pick(scale, 16384, 1024, 8), pick(scale, 4096, 4096, 2501)
    x = floats(rows * width)

    def expected() -> dict[int, Expected]:
        at = sample(rows, 64)[:, None] * width + np.arange(width)
        powers = np.exp(x[at].astype(float))
        return {1: Expected(powers / powers.sum(1, keepdims=True), at, 1e-5)}

    return Problem((x, np.zeros(x.size, F32), width), *line(rows * 256), expected)


def kmeans(scale: Scale) -> Problem:
    n, clusters, dims = pick(scale, 2**21, 2**17, 1003), 32, pick(scale, 16, 16, 12)
    points, centres = floats(n * dims), floats(clusters * dims, 1)

    def expected() -> dict[int, Expected]:
        at = sample(n, 2**12)
        gaps = points.reshape(n, 1, dims)[at].astype(float) - centres.reshape(clusters, dims)
        return {2: Expected((gaps**2).sum(2).argmin(1), at, outliers=0.001)}

    return Problem(
        (points, centres, np.full(n, -1, np.int32), n, clusters, dims), *line(n), expected
    )


def scan(scale: Scale) -> Problem:
    n = pick(scale, 2**26, 2**22, 5003)
    x = read_only(random_bytes(n).astype(np.int32))

    def expected() -> dict[int, Expected]:
        at = sample(n // 256, 256)[:, None] * 256 + np.arange(256)
        return {1: Expected(x[at].cumsum(1), at)}

    return Problem((x, np.zeros(n, np.int32), n), *line(n), expected)


def greyscale(scale: Scale) -> Problem:
    n = pick(scale, 2**26, 2**24, 5003)
    rgb, at = random_bytes(3 * n), sample(n)

    def expected() -> dict[int, Expected]:
        return {1: Expected(rgb.reshape(n, 3)[at] @ [77, 150, 29] >> 8, at)}

    return Problem((rgb, np.zeros(n, np.uint8), n), *line(n), expected)


def matvec(scale: Scale) -> Problem:
    rows, cols = pick(scale, 16384, 4096, 61), pick(scale, 8192, 4096, 1003)
    a, x = floats(rows * cols), floats(cols, 1)

    def expected() -> dict[int, Expected]:
        return {2: Expected(a.reshape(rows, cols) @ x, slice(None), 1e-4)}

    return Problem((a, x, np.zeros(rows, F32), rows, cols), *line(rows * 32), expected)


def heat(scale: Scale) -> Problem:
    n = pick(scale, 512, 256, 37)
    u = floats(n**3)

    def expected() -> dict[int, Expected]:
        at = sample(n**3, 2**18)
        inner = (np.array(np.unravel_index(at, (n, n, n))) % (n - 1) != 0).all(0)
        around = sum(u.take(at + step, mode="clip") for step in (-1, 1, -n, n, -n * n, n * n))
        return {1: Expected(np.where(inner, 0.4 * u[at] + 0.1 * around, 0), at, 1e-6)}

    grid = (-(-n // 32), -(-n // 4), -(-n // 2))
    return Problem((u, np.zeros(n**3, F32), n), grid, (32, 4, 2), expected)


def bitonic_step(scale: Scale) -> Problem:
    n, run, gap = pick(scale, 2**26, 2**22, 5120), 1024, 64
    keys = floats(n)

    def expected() -> dict[int, Expected]:
        at = sample(n)
        pair, takes_less = (keys[at], keys[at ^ gap]), (at & gap == 0) == (at & run == 0)
        return {0: Expected(np.where(takes_less, np.minimum(*pair), np.maximum(*pair)), at)}

    return Problem((keys.copy(), n, run, gap), *line(n), expected)


FURTHER_CASES: dict[str, Callable[[Scale], Problem]] = {
    case.__name__: case
    for case in (
        transpose,
        convolve,
        sparse_product,
        softmax,
        kmeans,
        scan,
        greyscale,
        matvec,
        heat,
        bitonic_step,
    )
}
