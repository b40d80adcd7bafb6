"""Counter-based random numbers, by Philox4x32-10 (Salmon and others, 2011).

These are written in the kernel language, and also run as plain Python. They use only operations
that round one way, and no product that a backend could fuse into a sum, so every device gives the
same bits.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .names import f32, f64, fma, u32, u64

_LOW = 0xFFFFFFFF
_KEY_STEPS = tuple((0x9E3779B9 * n & _LOW, 0xBB67AE85 * n & _LOW) for n in range(10))

# Taylor series, the highest power first, of 2 atanh(s) / s and sin(x) / x in the square.
_ATANH = tuple(2 / (2 * n + 1) for n in reversed(range(11)))
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in reversed(range(11)))
_LOG_2 = 0.6931471805599453


def _halves(value: int) -> tuple[u32, u32]:
    whole = u64(value)
    return u32(whole & _LOW), u32(whole >> 32)


def random_bits(seed: int, index: int, draw: int = 0) -> tuple[u32, u32, u32, u32]:
    """Four random 32-bit words, which depend only on three integers of up to 64 bits.

    Give each thread or element its own `index`, and count its successive numbers with `draw`.
    """
    (first_key, second_key), (a, b), (c, d) = _halves(seed), _halves(index), _halves(draw)
    for first_step, second_step in _KEY_STEPS:
        a_low, a_high = _halves(u64(a) * 0xD2511F53)
        c_low, c_high = _halves(u64(c) * 0xCD9E8D57)
        a, b = c_high ^ b ^ _halves(u64(first_key) + first_step)[0], c_low
        c, d = a_high ^ d ^ _halves(u64(second_key) + second_step)[0], a_low
    return a, b, c, d


def _fraction(high: u32, low: u32, kind: Any) -> Any:
    """Random words as a float in [0, 1), with no rounding."""
    if kind is f64:
        return f64(u64(high) << 21 | u64(low >> 11)) * 2.0**-53
    return f32(high >> 8) * 2.0**-24


def _series(terms: Any, square: Any, kind: Any) -> Any:
    terms = terms if kind is f64 else terms[4:]
    total = kind(terms[0])
    for term in terms[1:]:
        total = fma(total, square, term)
    return total


def random_uniform(seed: int, index: int, draw: int = 0, kind: type[float] = f32) -> float:
    """A random `gb.f32`, or `gb.f64`, that is at least 0 and below 1. See `random_bits`."""
    words = random_bits(seed, index, draw)
    result: float = _fraction(words[0], words[1], f64 if kind in (f64, float) else f32)
    return result


def random_normal(seed: int, index: int, draw: int = 0, kind: type[float] = f32) -> float:
    """A random `gb.f32`, or `gb.f64`, from the standard normal distribution. See `random_bits`."""
    real: Any = f64 if kind in (f64, float) else f32
    a, b, c, d = random_bits(seed, index, draw)
    # Box and Muller's method, with a logarithm and a sine of our own.
    if real is f64:
        uniform = fma(_fraction(a, b, real), 1, 2.0**-53)
    else:
        uniform = fma(f32(a), 2.0**-32, 2.0**-33)
    fraction, power = math.frexp(uniform)
    is_small = fraction < 0.7071
    scale = real(1 + is_small)
    s = fma(real(fraction), scale, -1) / fma(real(fraction), scale, 1)
    logarithm = fma(s, _series(_ATANH, s * s, real), real(power - is_small) * _LOG_2)
    angle = fma(_fraction(c, d, real), 2, -1) * (math.pi / 2)
    result: float = np.sqrt(logarithm * -2) * (angle * _series(_SINE, angle * angle, real))
    return result
