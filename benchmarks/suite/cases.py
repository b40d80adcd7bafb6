"""Sizes, inputs and NumPy's answers for the ten kernels of baseline.cu."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .problem import Expected, Problem, Scale, floats, line, pick, random_bytes, sample, square

F32 = np.float32


def saxpy(scale: Scale) -> Problem:
    n = pick(scale, 2**27, 2**24, 5003)
    x, y, at = floats(n), floats(n, 1), sample(n)
    return Problem(
        (F32(2), x, y.copy(), n), *line(n), lambda: {2: Expected(2 * x[at] + y[at], at, 1e-6)}
    )


def matmul(scale: Scale) -> Problem:
    n = pick(scale, 2048, 512, 75)
    a, b = floats(n * n, 0, np.float64), floats(n * n, 1, np.float64)

    def expected() -> dict[int, Expected]:
        return {2: Expected((a.reshape(n, n) @ b.reshape(n, n)).ravel(), slice(None), 1e-12)}

    return Problem((a, b, np.zeros(n * n), n), *square(n), expected)


def mandelbrot(scale: Scale) -> Problem:
    n, limit = pick(scale, 4096, 1024, 75), 512

    def expected() -> dict[int, Expected]:
        at = sample(n * n, 2**14)
        cr = 3 * (at % n).astype(F32) / F32(n) - 2
        ci = 3 * (at // n).astype(F32) / F32(n) - F32(1.5)
        zr, zi, steps = np.zeros_like(cr), np.zeros_like(cr), np.zeros_like(at)
        for _ in range(limit):
            live = zr * zr + zi * zi <= 4
            zr, zi = (
                np.where(live, zr * zr - zi * zi + cr, zr),
                np.where(live, 2 * zr * zi + ci, zi),
            )
            steps += live
        return {0: Expected(steps, at, outliers=0.01)}

    return Problem((np.full(n * n, -1, np.int32), n, limit), *square(n), expected)


def jacobi(scale: Scale) -> Problem:
    n = pick(scale, 8192, 4096, 75)
    u = floats(n * n)

    def expected() -> dict[int, Expected]:
        at = sample(n * n, 2**18)
        inner = (at // n % (n - 1) != 0) & (at % n % (n - 1) != 0)
        total = sum(u.take(at + step, mode="clip") for step in (-1, 1, -n, n))
        return {1: Expected(np.where(inner, 0.25 * total, 0), at, 1e-6)}

    return Problem((u, np.zeros(n * n, F32), n), *square(n), expected)


def nbody(scale: Scale) -> Problem:
    n = pick(scale, 65536, 8192, 301)
    positions = [floats(n, seed) for seed in range(3)]

    def expected() -> dict[int, Expected]:
        at = sample(n, 64 if n > 1000 else n)
        gaps = [p.astype(float) - p[at, None] for p in positions]
        pull = (sum(gap * gap for gap in gaps) + 1e-3) ** -1.5
        return {3 + k: Expected((gaps[k] * pull).sum(1), at, 1e-4, 1e-4 * n) for k in range(3)}

    return Problem((*positions, *(np.zeros(n, F32) for _ in range(3)), n), *line(n), expected)


def histogram(scale: Scale) -> Problem:
    n, blocks = pick(scale, 2**28, 2**24, 50021), pick(scale, 1056, 1056, 5)
    data = random_bytes(n)

    def expected() -> dict[int, Expected]:
        pieces = np.array_split(data, -(-n // 2**18))
        counts = np.sum([np.bincount(piece, minlength=256) for piece in pieces], 0)
        return {1: Expected(counts, slice(None))}

    return Problem((data, np.zeros(256, np.int32), n), *line(blocks * 256), expected)


def warp_sum(scale: Scale) -> Problem:
    n, blocks = pick(scale, 2**27, 2**24, 50021), pick(scale, 1056, 1056, 5)
    x = floats(n)

    def expected() -> dict[int, Expected]:
        return {1: Expected(x.sum(dtype=float, keepdims=True), slice(None), 1e-4)}

    return Problem((x, np.zeros(1, F32), n), *line(blocks * 256), expected)


def black_scholes(scale: Scale) -> Problem:
    n = pick(scale, 2**27, 2**22, 5003)
    inputs = [floats(n, seed) for seed in range(3)]

    def expected() -> dict[int, Expected]:
        at, erf = sample(n), np.vectorize(math.erf)
        spot, strike, years = (values[at].astype(float) for values in inputs)
        spread = 0.3 * np.sqrt(years)
        d1 = (np.log(spot / strike) + (0.02 + 0.5 * 0.3**2) * years) / spread
        first, second = (0.5 + 0.5 * erf(d / math.sqrt(2)) for d in (d1, d1 - spread))
        return {3: Expected(spot * first - strike * np.exp(-0.02 * years) * second, at, 0, 2e-6)}

    return Problem((*inputs, np.full(n, -1, F32), n), *line(n), expected)


def fir(scale: Scale) -> Problem:
    n, width = pick(scale, 2**25, 2**22, 5003), pick(scale, 32, 32, 13)
    x, taps = floats(n), floats(width, 1)

    def expected() -> dict[int, Expected]:
        at = sample(n)
        windows = x.take(at[:, None] + np.arange(width), mode="clip").astype(float)
        return {2: Expected(np.where(at < n - width, windows @ taps, -1), at, 1e-5)}

    return Problem((x, taps, np.full(n, -1, F32), n, width), *line(n), expected)


CASES: dict[str, Callable[[Scale], Problem]] = {
    "saxpy": saxpy,
    "matmul": matmul,
    "matmul_tiled": matmul,
    "mandelbrot": mandelbrot,
    "jacobi": jacobi,
    "nbody": nbody,
    "histogram": histogram,
    "warp_sum": warp_sum,
    "black_scholes": black_scholes,
    "fir": fir,
}
"""By the kernel's name in CUDA C++ and Python. `csharp_name` gives the other."""


def csharp_name(name: str) -> str:
    """The name of a kernel's method in C#."""
    return name.title().replace("_", "")
