"""The functions of complex numbers, in the kernel language. The arguments of a call have one type.

The branch cuts are C's, and the sign of a zero picks the side. The inverse functions follow
Kahan's "Branch Cuts for Complex Elementary Functions".
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

_select: Any = np.where


def divide(z: Any, w: Any) -> Any:
    """By Smith's method, in which no square can overflow."""
    is_wide = abs(w.real) >= abs(w.imag)
    large, small = _select(is_wide, w.real, w.imag), _select(is_wide, w.imag, w.real)
    ratio = small / large
    scale = 1 / _select(large == 0, abs(small), large + small * ratio)
    real = _select(is_wide, z.real + z.imag * ratio, z.real * ratio + z.imag)
    imag = _select(is_wide, z.imag - z.real * ratio, z.imag * ratio - z.real)
    return _select(w == 0, _scaled(z, scale), complex(real * scale, imag * scale))


def power(z: Any, w: Any) -> Any:
    if (w.imag == 0) & (np.trunc(w.real) == w.real) & (abs(w.real) < 100):
        result, count = z.dtype.type(1), int(abs(w.real))
        while count != 0:
            result = _select(count & 1, result * z, result)
            z *= z
            count >>= 1
        return 1 / result if w.real < 0 else result
    if z == 0:
        return z.dtype.type(_select(w.real > 0, 0j, complex(math.nan, math.nan)))
    return sqrt(z) if w == 0.5 else exp(w * log(z))


def _scaled(z: Any, factor: Any) -> Any:
    return complex(z.real * factor, z.imag * factor)


def _turned_left(z: Any) -> Any:
    """`z * 1j`, with the signs of its zeros."""
    return complex(-z.imag, z.real)


def _turned_right(z: Any) -> Any:
    return complex(z.imag, -z.real)


def absolute(z: Any) -> Any:
    return math.hypot(z.real, z.imag)


def phase(z: Any) -> Any:
    return math.atan2(z.imag, z.real)


def sign(z: Any) -> Any:
    is_far = np.isinf(z)
    x, y = (_select(is_far, np.sign(part) * math.isinf(part), part) for part in (z.real, z.imag))
    size = _select(z == 0, 1, math.hypot(x, y))
    return complex(x / size, y / size)


def sqrt(z: Any) -> Any:
    most = np.fmax(abs(z.real), abs(z.imag))
    scale = _select(most > 2.0**120, 0.25, _select(most < 2.0**-100, 2.0**60, 1.0))
    large = math.sqrt((abs(z.real * scale) + abs(_scaled(z, scale))) / 2) * (1 / math.sqrt(scale))
    small = _select(large == 0, 0, abs(z.imag) / (2 * large))
    real, imag = _select(z.real >= 0, large, small), _select(z.real >= 0, small, large)
    return _select(
        math.isinf(z.imag), complex(math.inf, z.imag), complex(real, math.copysign(imag, z.imag))
    )


def _product(size: Any, wave: Any, rest: Any) -> Any:
    """`size * wave * rest`, in which a zero beats an infinity or a NaN."""
    zero = math.copysign(0.0, size) * math.copysign(1.0, wave)
    return _select((size == 0) | (wave == 0), zero, size * wave * rest)


def _wave(z: Any, first: Any, second: Any, rest: Any) -> Any:
    """`(first * cos(y) + second * sin(y) * 1j) * rest`."""
    real = _product(first, math.cos(z.imag), rest)
    real = _select(math.isinf(z.real) & math.isnan(real), first, real)
    return complex(real, _product(second, math.sin(z.imag), rest))


def exp(z: Any) -> Any:
    is_large = z.real > 64  # Then the size may overflow where the parts do not.
    size = math.exp(_select(is_large, z.real * 0.5, z.real))
    size = _select(math.isfinite(z.real) > math.isfinite(z.imag), math.nan, size)
    return _wave(z, size, size, _select(is_large, size, 1))


def exp2(z: Any) -> Any:
    return exp(_scaled(z, math.log(2)))


def expm1(z: Any) -> Any:
    half = math.sin(z.imag / 2)
    real = math.expm1(z.real) * math.cos(z.imag) - 2 * half * half
    return complex(real, math.exp(z.real) * math.sin(z.imag))


def rect(z: Any) -> Any:
    """The parts of `z` are the size and the phase."""
    return _wave(z, z.real, z.real, 1)


def _log_of_size(z: Any) -> Any:
    size = abs(z)
    if 0.7 < size < 1.7:
        large, small = max(abs(z.real), abs(z.imag)), min(abs(z.real), abs(z.imag))
        return math.log1p((large - 1) * (large + 1) + small * small) / 2
    scale = _select(size > 2.0**120, 0.5, _select(size < 2.0**-120, 2.0**60, 1.0))
    return math.log(abs(_scaled(z, scale))) - math.log(scale)


def log(z: Any) -> Any:
    return complex(_log_of_size(z), phase(z))


def log2(z: Any) -> Any:
    return _scaled(log(z), 1 / math.log(2))


def log10(z: Any) -> Any:
    return _scaled(log(z), 1 / math.log(10))


def log1p(z: Any) -> Any:
    return log(complex(1 + z.real, z.imag))


def log_to_base(z: Any, base: Any) -> Any:
    return log(z) / log(base)


def _hyperbolic(x: Any) -> Any:
    """`cosh(x)` and `sinh(x)`, each without the factor that comes third."""
    if abs(x) > 64:
        root = math.exp(abs(x) / 2)
        return root / 2, math.copysign(root / 2, x), root
    return math.cosh(x), math.sinh(x), 1


def cosh(z: Any) -> Any:
    even, odd, rest = _hyperbolic(z.real)
    return _wave(z, even, odd, rest)


def sinh(z: Any) -> Any:
    even, odd, rest = _hyperbolic(z.real)
    return _wave(z, odd, even, rest)


def tanh(z: Any) -> Any:
    x, y = z.real, z.imag
    if abs(x) > 20:
        limit = complex(np.sign(x), _product(math.exp(-2 * abs(x)), math.sin(y) * math.cos(y), 4))
        return _select(math.isinf(x) | math.isfinite(y), limit, complex(math.nan, math.nan))
    tangent, odd = math.tan(y), math.sinh(x)
    square = 1 + tangent * tangent
    divisor = 1 + square * odd * odd
    real = _select(x == 0, x, square * math.sqrt(1 + odd * odd) * odd / divisor)
    return complex(real, _select(y == 0, y, tangent / divisor))


def cos(z: Any) -> Any:
    return cosh(_turned_left(z))


def sin(z: Any) -> Any:
    return _turned_right(sinh(_turned_left(z)))


def tan(z: Any) -> Any:
    return _turned_right(tanh(_turned_left(z)))


def sinc(z: Any) -> Any:
    return _select(z == 0, 1, sin(math.pi * z) / (math.pi * z))


def _is_huge(z: Any) -> Any:
    return abs(z) > 2.0**60


def acos(z: Any) -> Any:
    x, y = z.real, z.imag
    if _is_huge(z):
        return complex(math.atan2(abs(y), x), math.copysign(_log_of_size(z) + math.log(2), -y))
    below, above = sqrt(complex(1 - x, -y)), sqrt(complex(1 + x, y))
    imag = math.asinh(above.real * below.imag - above.imag * below.real)
    return complex(_select(x == 0, math.pi / 2, 2 * math.atan2(below.real, above.real)), imag)


def acosh(z: Any) -> Any:
    angle = acos(z)
    return complex(abs(angle.imag), math.copysign(angle.real, z.imag))


def asinh(z: Any) -> Any:
    x, y = z.real, z.imag
    if _is_huge(z):
        return complex(math.copysign(_log_of_size(z) + math.log(2), x), math.atan2(y, abs(x)))
    above, below = sqrt(complex(1 + y, -x)), sqrt(complex(1 - y, x))
    real = math.asinh(above.real * below.imag - below.real * above.imag)
    imag = math.atan2(y, above.real * below.real - above.imag * below.imag)
    return complex(real, _select(y == 0, y, imag))


def asin(z: Any) -> Any:
    return _turned_right(asinh(_turned_left(z)))


def atanh(z: Any) -> Any:
    x, y = abs(z.real), abs(z.imag)
    if _is_huge(z):
        half = abs(_scaled(z, 0.5))
        real = _select(math.isinf(half), 0, x / 4 / half / half)
        imag = _select(math.isnan(y), y, math.pi / 2)
    elif (x == 1) & (y < 2.0**-60):
        real, imag = (math.log(2) - math.log(y)) / 2, _select(y == 0, y, math.pi / 4)
    else:
        real = _select(x == 0, x, math.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4)
        imag = math.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
    return complex(math.copysign(real, z.real), math.copysign(imag, z.imag))


def atan(z: Any) -> Any:
    return _turned_right(atanh(_turned_left(z)))


def isclose(z: Any, w: Any, relative: Any, absolute: Any) -> Any:
    allowed = max(relative.real * max(abs(z), abs(w)), absolute.real)
    return (z == w) | (np.isfinite(z) & np.isfinite(w) & (abs(z - w) <= allowed))


def numpy_isclose(z: Any, w: Any, relative: Any, absolute: Any) -> Any:
    return (z == w) | (np.isfinite(w) & (abs(z - w) <= absolute.real + relative.real * abs(w)))
