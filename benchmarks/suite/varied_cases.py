"""Sizes, inputs and NumPy's answers for the kernels of varied.cu."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .problem import (
    Array,
    Dim3,
    Expected,
    Problem,
    Scale,
    floats,
    line,
    pick,
    random_bytes,
    read_only,
    sample,
)

F32 = np.float32
ALL = slice(None)
VARIED_CASES: dict[str, Callable[[Scale], Problem]] = {}


def case(function: Callable[[Scale], Problem]) -> Callable[[Scale], Problem]:
    VARIED_CASES[function.__name__] = function
    return function


def size(scale: Scale, gpu: int, test: int) -> int:
    """These kernels are timed only on a GPU."""
    return pick(scale, gpu, test, test)


def table(*shape: int, seed: int = 0) -> Array:
    return floats(math.prod(shape), seed).reshape(shape)


def plane(width: int, height: int, block: tuple[int, int] = (16, 16)) -> tuple[Dim3, Dim3]:
    return (-(-width // block[0]), -(-height // block[1]), 1), (*block, 1)


def places(*shape: int) -> tuple[Array, Any]:
    """A sample of flat indices, and their coordinates."""
    at = sample(math.prod(shape), 2**14)
    return at, np.unravel_index(at, shape)


@case
def layer_norm(scale: Scale) -> Problem:
    rows, width = size(scale, 32768, 9), size(scale, 768, 700)
    x, gain, bias = table(rows, width), floats(width, 1), floats(width, 2)

    def expected() -> dict[int, Expected]:
        some = sample(rows, 64)
        gaps = x[some] - x[some].mean(1, float, keepdims=True)
        want = gaps / np.sqrt(gaps.var(1, keepdims=True) + 1e-5) * gain + bias
        return {3: Expected(want, some[:, None] * width + np.arange(width), 1e-4, 1e-5)}

    return Problem((x, gain, bias, np.zeros_like(x)), *line(rows * 256), expected, (width,))


@case
def box_blur(scale: Scale) -> Problem:
    h, w = size(scale, 4001, 67), size(scale, 6003, 131)
    image = table(h, w)

    def expected() -> dict[int, Expected]:
        at, (y, x) = places(h, w)
        near = [(y + i - 1, x + j - 1) for i, j in np.ndindex(3, 3)]
        total: Any = sum(image[i.clip(0, h - 1), j.clip(0, w - 1)] for i, j in near)
        return {1: Expected(total / 9, at, 1e-5)}

    return Problem((image, np.zeros_like(image)), *plane(w, h), expected, (h, w), over=(w, h))


@case
def laplacian(scale: Scale) -> Problem:
    d, h, w = shape = size(scale, 100, 21), size(scale, 500, 35), size(scale, 500, 70)
    u = table(*shape)

    def expected() -> dict[int, Expected]:
        at, centre = places(*shape)
        steps = np.r_[np.eye(3, dtype=int), -np.eye(3, dtype=int)][:, :, None]
        near = (np.ravel_multi_index(tuple(centre + step), shape, "clip") for step in steps)
        return {1: Expected(sum(map(u.take, near)) - 6 * u[centre], at, atol=1e-5)}

    return Problem((u, np.zeros_like(u)), *plane(w, h, (32, 8)), expected, (d, h, w))


@case
def resize(scale: Scale) -> Problem:
    h, w = size(scale, 2160, 30), size(scale, 3840, 60)
    image, (new_h, new_w) = table(h, w), (h * 8 // 5, w * 8 // 5)

    def expected() -> dict[int, Expected]:
        at, (y, x) = places(new_h, new_w)
        (b, y0), (a, x0) = ((v * 5 % 8 / 8, v * 5 // 8) for v in (y, x))
        x1, y1 = np.minimum(x0 + 1, w - 1), np.minimum(y0 + 1, h - 1)
        top, bottom = (image[r, x0] * (1 - a) + image[r, x1] * a for r in (y0, y1))
        return {1: Expected(top * (1 - b) + bottom * b, at, 1e-5)}

    arguments = image, np.zeros((new_h, new_w), F32), F32(0.625)
    return Problem(arguments, *plane(new_w, new_h), expected, (h, w, new_h, new_w))


@case
def brighten(scale: Scale) -> Problem:
    shape = size(scale, 4320, 37), size(scale, 7680, 70), 3
    image, at = random_bytes(math.prod(shape)).reshape(shape), sample(math.prod(shape))

    def expected() -> dict[int, Expected]:
        return {1: Expected(np.minimum(image.take(at) * 1.25, 255).astype(int), at)}

    arguments = image, np.zeros_like(image), F32(1.25)
    return Problem(arguments, *plane(shape[1], shape[0]), expected, shape)


@case
def monte_carlo(scale: Scale) -> Problem:
    n, samples = size(scale, 1_000_000, 1003), size(scale, 500, 50)

    def expected() -> dict[int, Expected]:
        at = sample(n, 1024)
        state, inside = at.astype(np.uint32) * np.uint32(2654435761), np.zeros(at.size, int)
        for _ in range(samples):
            first = state * 1664525 + 1013904223
            state = first * 1664525 + 1013904223
            inside += np.hypot(first >> 8, state >> 8) < 2**24
        return {0: Expected(inside, at, outliers=0.005)}

    return Problem((np.zeros(n, np.int32), samples), *line(n), expected, (n,), over=(n,))


@case
def digit_counts(scale: Scale) -> Problem:
    n = size(scale, 30_000_001, 5003)
    keys, (grid, block) = random_bytes(4 * n).view(np.uint32), line(n)

    def expected() -> dict[int, Expected]:
        some = sample(grid[0], 64)
        want = [np.bincount(keys[k * 256 :][:256] >> 8 & 15, minlength=16) for k in some]
        return {1: Expected(np.array(want), some[:, None] + np.arange(16) * grid[0])}

    return Problem((keys, np.zeros(16 * grid[0], np.int32), 8), grid, block, expected, (n,))


@case
def batched_matvec(scale: Scale) -> Problem:
    n = size(scale, 2_000_000, 1003)
    a, x = floats(16 * n), floats(4 * n, 1)

    def expected() -> dict[int, Expected]:
        at, (i, r) = places(n, 4)
        return {2: Expected((a.reshape(n, 4, 4)[i, r] * x.reshape(n, 4)[i]).sum(1), at, 1e-5)}

    return Problem((a, x, np.zeros(4 * n, F32)), *line(n, 128), expected, (n,))


@case
def embedding(scale: Scale) -> Problem:
    tokens, words, width = size(scale, 32768, 21), size(scale, 32768, 50), size(scale, 768, 700)
    vectors = table(words, width)
    ids = read_only(np.random.default_rng(0).integers(0, words, tokens, np.int32))

    def expected() -> dict[int, Expected]:
        at, (token, k) = places(tokens, width)
        return {2: Expected(vectors[ids[token], k], at)}

    arguments = vectors, ids, np.zeros((tokens, width), F32)
    return Problem(arguments, *line(tokens * 128, 128), expected, (width,))


@case
def max_pool(scale: Scale) -> Problem:
    planes, side = size(scale, 4096, 9), size(scale, 112, 30)
    x, half = floats(planes * side * side), side // 2

    def expected() -> dict[int, Expected]:
        at, (p, r, c) = places(planes, half, half)
        return {1: Expected(x.reshape(planes, half, 2, half, 2)[p, r, :, c].max((1, 2)), at)}

    n = x.size // 4
    return Problem((x, np.zeros(n, F32), side), *line(n), expected, (n,), over=(n,))


@case
def distances(scale: Scale) -> Problem:
    n, m, dims = size(scale, 3000, 37), size(scale, 2500, 70), 24
    a, b = table(n, dims), table(m, dims, seed=1)

    def expected() -> dict[int, Expected]:
        at, (i, j) = places(n, m)
        return {2: Expected(np.linalg.norm(a[i] - b[j], axis=1), at, 1e-5)}

    return Problem((a, b, np.zeros((n, m), F32)), *plane(m, n), expected, (n, m, dims))


@case
def search_step(scale: Scale) -> Problem:
    """One level of a breadth-first search, with a quarter of the nodes in the frontier."""
    n, random = size(scale, 2_000_000, 5003), np.random.default_rng(0)
    counts = random.integers(1, 16, n)
    starts = read_only(np.r_[0, counts.cumsum()].astype(np.int32))
    neighbours = read_only(random.integers(0, n, starts[-1], np.int32))
    levels = random.integers(-1, 3, n, np.int32)

    def expected() -> dict[int, Expected]:
        want, reached = levels.copy(), neighbours[(levels == 2).repeat(counts)]
        want[reached[levels[reached] < 0]] = 3
        return {2: Expected(want, ALL)}

    return Problem((starts, neighbours, levels.copy(), 2), *line(n), expected, (n,))


@case
def triad(scale: Scale) -> Problem:
    n = size(scale, 20_000_003, 50_003)
    a, b, at = floats(n, 0, np.float64), floats(n, 1, np.float64), sample(n)
    return Problem(
        (a, b, np.zeros(n), np.float64(3)),
        *line(size(scale, 1024, 4) * 256),
        lambda: {2: Expected(a[at] + 3 * b[at], at, 1e-14)},
        (np.int64(n),),
    )


@case
def normal_density(scale: Scale) -> Problem:
    n = size(scale, 20_000_003, 5003)
    x, at = floats(n, 0, np.float64), sample(n)

    def expected() -> dict[int, Expected]:
        return {1: Expected(np.exp(-0.5 * x[at] ** 2) / math.sqrt(math.tau), at, 1e-14)}

    return Problem((x, np.zeros(n)), *line(n), expected, (n,))


@case
def small_product(scale: Scale) -> Problem:
    n, inner, m = size(scale, 250, 37), size(scale, 1001, 41), size(scale, 301, 70)
    a, b = table(n, inner), table(inner, m, seed=1)
    return Problem(
        (a, b, np.zeros((n, m), F32)),
        *plane(m, n),
        lambda: {2: Expected((a.astype(float) @ b).ravel(), ALL, 1e-5)},
        (n, inner, m),
    )


@case
def column_means(scale: Scale) -> Problem:
    rows, cols = size(scale, 4001, 67), size(scale, 6003, 301)
    x = table(rows, cols)
    return Problem(
        (x, np.zeros(cols, F32)),
        *line(cols, 128),
        lambda: {1: Expected(x.mean(0, float), ALL, 1e-4)},
        (rows, cols),
    )


@case
def row_argmax(scale: Scale) -> Problem:
    rows, cols = size(scale, 250_000, 1003), 100
    x, at = table(rows, cols), sample(rows)
    return Problem(
        (x, np.zeros(rows, np.int32)),
        *line(rows),
        lambda: {1: Expected(x[at].argmax(1), at)},
        (rows, cols),
    )


@case
def adam(scale: Scale) -> Problem:
    n = size(scale, 12_000_001, 5003)
    start, gradient, at = floats(n), floats(n, 1), sample(n)

    def expected() -> dict[int, Expected]:
        m, v = 0.9 * start[at] + 0.1 * gradient[at], 0.999 * start[at] + 0.001 * gradient[at] ** 2
        wanted = {0: start[at] - 0.01 * m / np.sqrt(v), 2: m, 3: v}
        return {position: Expected(values, at, 1e-5) for position, values in wanted.items()}

    arguments = start.copy(), gradient, start.copy(), start.copy(), F32(0.01)
    return Problem(arguments, *line(n), expected, (n,))


@case
def advance(scale: Scale) -> Problem:
    n = size(scale, 8_000_000, 5003)
    start, some = table(n, 4), sample(n)

    def expected() -> dict[int, Expected]:
        x, y, vx, vy = start[some].T
        want = np.c_[x + vx * 0.01, y + (vy - 0.0981) * 0.01, vx * 0.99, vy - 0.0981]
        return {0: Expected(want, some[:, None] * 4 + np.arange(4), 1e-5)}

    records = start.ravel().copy().view([(name, F32) for name in ("x", "y", "vx", "vy")])
    return Problem((records, F32(0.01)), *line(n), expected, (n,))


@case
def life(scale: Scale) -> Problem:
    h, w = size(scale, 5000, 67), size(scale, 5000, 131)
    cells = read_only(random_bytes(h * w).reshape(h, w) & 1)

    def expected() -> dict[int, Expected]:
        at, (y, x) = places(h, w)
        nine = sum(cells[(y + i - 1) % h, (x + j - 1) % w] for i, j in np.ndindex(3, 3))
        return {1: Expected(((nine == 3) | (nine == 4) & (cells[y, x] == 1)).astype(int), at)}

    return Problem((cells, np.zeros_like(cells)), *plane(w, h), expected, (h, w))


@case
def lower_bound(scale: Scale) -> Problem:
    count, n = size(scale, 100_000, 1000), size(scale, 4_000_000, 5003)
    ordered, queries, at = read_only(np.sort(floats(count, 1))), floats(n), sample(n)
    return Problem(
        (ordered, queries, np.zeros(n, np.int32)),
        *line(n),
        lambda: {2: Expected(ordered.searchsorted(queries[at]), at)},
        (count, n),
    )


@case
def partial_dots(scale: Scale) -> Problem:
    n = size(scale, 30_000_001, 5200)
    x, y, (grid, block) = floats(n), floats(n, 1), line(n)

    def expected() -> dict[int, Expected]:
        some = sample(grid[0], 256)
        want = [x[k * 256 :][:256] @ y[k * 256 :][:256] for k in some]
        return {2: Expected(np.array(want), some, 1e-5)}

    return Problem((x, y, np.zeros(grid[0], F32)), grid, block, expected, (n,))
