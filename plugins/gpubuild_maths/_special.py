"""The error and gamma functions."""

from __future__ import annotations

from math import inf, nan, pi

from ._exponential import exp_of_sum
from ._expression import Expression, scale, select, sum_and_error
from ._logarithmic import log, long_log
from ._trigonometric import sin_pi

_STIRLING_FROM = 8


def _erf_near_zero(x: Expression) -> Expression:
    return x + x * (x * x).polynomial("erf")


def erf(x: Expression) -> Expression:
    size = abs(x)
    (end,) = x.format.numbers["erf_end"]
    # The fourth root of erfc falls gently enough for a short polynomial, which saves an `exp`.
    root = (size.at_most(end) - 1).polynomial("erfc_root")
    square = root * root
    return select(size < 1, _erf_near_zero(size), 1 - square * square).with_sign_of(x)


def erfc(x: Expression) -> Expression:
    (end,) = x.format.numbers["erfc_end"]
    size = abs(x).at_most(end)
    high = size.leading()
    gaussian, k = exp_of_sum(-high * high, (high - size) * (high + size))
    ratio = (1 + ((size - 2) / (size + 2)).polynomial("erfc")) / (1 + 2 * size)
    tail = scale(gaussian * ratio, k)
    return select(size < 0.5, 1 - _erf_near_zero(x), select(x < 0, 2 - tail, tail))


def _stirling(x: Expression) -> tuple[Expression, Expression]:
    """log(gamma(x)) as a sum of two floats, for x from `_STIRLING_FROM` up."""
    constant_high, constant_low = x.format.numbers["stirling_constant"]
    log_high, log_low = long_log(x)
    # (x - 1/2) * (log x - 1) + (log(2 pi) - 1) / 2 + a series in 1 / x.
    factor, log_high, inverse = x - 0.5, log_high - 1, 1 / x
    factor_high = factor.leading()
    high, error = sum_and_error(factor_high * log_high, constant_high)
    series = inverse * (inverse * inverse).polynomial("stirling") + (constant_low + error)
    return high, (factor - factor_high) * log_high + (factor * log_low + series)


def _recurrence(x: Expression) -> tuple[Expression, Expression, Expression]:
    """(z, p, q) with gamma(x) = gamma(2 + z) * p / q, for x from -1/2 to `_STIRLING_FROM`."""
    n = x.rint()
    product = x.constant(1)
    for k in range(1, _STIRLING_FROM - 1):
        product = select(n >= k + 2, product * (x - k), product)
    return x - n, product, select(n < 1, x * x + x, select(n < 2, x, 1))


def tgamma(x: Expression) -> Expression:
    reflected = x < -0.5
    size = select(reflected, -x, x).at_most(2 * x.format.bias)
    z, above, below = _recurrence(size)
    near = (1 + z * z.polynomial("gamma")) * above / below
    high, low = _stirling(size)
    far, k = exp_of_sum(select(reflected, -high, high), select(reflected, -low, low))
    small = size < _STIRLING_FROM
    sine = sin_pi(x)
    mirror = -pi / (x * sine)
    near = select(reflected, mirror / near, near)
    far = scale(select(reflected, mirror * far, far), k)
    value = select(x.equals(0), 1 / x, select(small, near, far))
    return select((x < 0) & x.rint().equals(x), nan, value)


def lgamma(x: Expression) -> Expression:
    reflected = x < -0.5
    size = select(reflected, -x, x)
    z, above, below = _recurrence(size)
    small = size < _STIRLING_FROM
    # One of the two is 1, and a ratio would be rounded.
    logarithm = log(abs(above * below))
    near = z * z.polynomial("lgamma") + select(size < 2, -logarithm, logarithm)
    high, low = _stirling(size)
    value = select(small, near, select(high < inf, high + low, high))
    value = select(reflected, -log(abs(x * sin_pi(x)) * (1 / pi)) - value, value)
    pole = ((x <= 0) & x.rint().equals(x)) | x.equals(inf)
    return select(pole, inf, select(x.equals(x), value, x))
