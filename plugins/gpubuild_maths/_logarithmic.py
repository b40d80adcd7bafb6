"""The logarithms, the inverse hyperbolic functions and the power."""

from __future__ import annotations

from math import inf, nan

from ._exponential import exp_of_sum
from ._expression import Expression, decompose, scale, select, sum_and_error


def _reduce(x: Expression) -> tuple[Expression, Expression, Expression]:
    """(e, f, t) with log x = e * ln 2 + f - t, where e and f are exact and t is below f / 5."""
    mantissa, exponent = decompose(x)
    f = mantissa - 1
    # log(1 + f) = 2 * atanh(s), and 2 * s = f - s * f.
    s = f / (mantissa + 1)
    square = s * s
    return exponent, f, s * (f - square * square.polynomial("log"))


def _with_special_values(x: Expression, logarithm: Expression) -> Expression:
    return select(x > 0, select(x < inf, logarithm, x), select(x.equals(0), -inf, x.constant(nan)))


def log(x: Expression) -> Expression:
    high, low = x.format.numbers["ln2"]
    e, f, t = _reduce(x)
    return _with_special_values(x, e * high + (f + (e * low - t)))


def _log_to_base(x: Expression, of_two: tuple[float, ...], of_e: tuple[float, ...]) -> Expression:
    """The leading terms are exact, so that a power of the base gives a whole number."""
    e, f, t = _reduce(x)
    f_high = f.leading()
    total, error = sum_and_error(e * of_two[0], f_high * of_e[0])
    small = ((f - f_high) - t) * sum(of_e) + (f_high * of_e[1] + (e * of_two[1] + error))
    return _with_special_values(x, total + small)


def log2(x: Expression) -> Expression:
    return _log_to_base(x, (1, 0), x.format.numbers["log2_e"])


def log10(x: Expression) -> Expression:
    return _log_to_base(x, x.format.numbers["log10_2"], x.format.numbers["log10_e"])


def _log1p(x: Expression, doubled: Expression | None = None) -> Expression:
    """log(1 + x), or log(2 * (1 + x)) where `doubled` holds."""
    high, low = x.format.numbers["ln2"]
    rounded = 1 + x
    e, f, t = _reduce(rounded)
    if doubled is not None:
        e = select(doubled, e + 1, e)
    lost = (x - (rounded - 1)) / rounded
    return _with_special_values(rounded, e * high + (f + ((e * low + lost) - t)))


def log1p(x: Expression) -> Expression:
    return _log1p(x).with_sign_of(x)


def asinh(x: Expression) -> Expression:
    size = abs(x)
    huge, square = size > 16 * x.format.integers_from, size * size
    excess = select(huge, size, size + square / (1 + (1 + square).sqrt()))
    return _log1p(excess, huge).with_sign_of(x)


def acosh(x: Expression) -> Expression:
    huge, t = x > 16 * x.format.integers_from, x - 1
    return select(x < 1, nan, _log1p(select(huge, x, t + (t * t + 2 * t).sqrt()), huge))


def atanh(x: Expression) -> Expression:
    size = abs(x)
    twice, near = size + size, size < 0.5
    ratio = select(near, twice * size, twice) / (1 - size)
    half = 0.5 * _log1p(select(near, twice + ratio, ratio))
    return select(size > 1, nan, half).with_sign_of(x)


def long_log(x: Expression) -> tuple[Expression, Expression]:
    """The logarithm of a positive, finite x as a sum, to about 1.4 times a float's digits.

    The first term has half a float's digits.
    """
    ln2_high, ln2_low = x.format.numbers["ln2"]
    third_high, third_low = x.format.numbers["two_thirds"]
    mantissa, e = decompose(x)
    f, divisor = mantissa - 1, mantissa + 1
    whole = f / divisor
    # atanh(whole) = atanh(s) + atanh(rest), where s is short enough for exact products.
    s, f_high = whole.leading(), f.leading()
    residual = ((f - 2 * s) - s * f_high) - s * (f - f_high)
    rest = residual / (divisor * (1 - whole * s))
    square = s * s
    square_high = square.leading()
    cube = square_high * s
    cube_high = cube.leading()
    cube_low = (cube - cube_high) + (square - square_high) * s
    higher = square * square * s * square.polynomial("long_log")
    low = 2 * rest + (higher + (cube_low * (2 / 3) + (cube_high * third_low + e * ln2_low)))
    total, first_error = sum_and_error(e * ln2_high, 2 * s)
    total, second_error = sum_and_error(total, cube_high * third_high)
    high = total.leading()
    return high, (total - high) + (low + (first_error + second_error))


def pow(x: Expression, y: Expression) -> Expression:
    size = abs(x)
    high, low = long_log(size)
    # Past this, every base but 1 overflows or underflows.
    limit = x.format.integers_from * 4096
    factor = y.at_most(limit).at_least(-limit)
    factor_high = factor.leading()
    power = scale(*exp_of_sum(factor_high * high, (factor - factor_high) * high + factor * low))

    edge = select((y < 0) ^ (size > 1), inf, x.constant(0))
    power = select(size.equals(0) | size.equals(inf), edge, power)
    whole, half = y.rint().equals(y), y * 0.5
    power = select(whole & ~half.rint().equals(half), power.with_sign_of(x), power)
    undefined = ((x < 0) & (x > -inf) & ~whole) | ~x.equals(x) | ~y.equals(y)
    return select(x.equals(1) | y.equals(0), 1, select(undefined, nan, power))
