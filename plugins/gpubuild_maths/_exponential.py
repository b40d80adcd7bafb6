"""The exponential functions, and the hyperbolic ones that are made of them."""

from __future__ import annotations

from math import log

from ._expression import Expression, scale, select, sum_and_error

_LOG2_E = 1.4426950408889634


def _limit(x: Expression) -> float:
    """Far past overflow and underflow, and within what `scale` takes."""
    return float(x.format.bias * 5 // 4)


def _reduce(x: Expression) -> tuple[Expression, Expression]:
    """(k, r) with x = k * ln 2 + r."""
    high, low = x.format.numbers["ln2"]
    k = (x * _LOG2_E).rint()
    return k, (x - k * high) - k * low


def _exp_near_zero(r: Expression) -> Expression:
    return 1 + (r + r * r * r.polynomial("exp"))


def exp(x: Expression) -> Expression:
    k, r = _reduce(x.at_most(_limit(x)).at_least(-_limit(x)))
    return scale(_exp_near_zero(r), k)


def exp_of_sum(high: Expression, low: Expression) -> tuple[Expression, Expression]:
    """(m, k) with exp(high + low) = m * 2**k, where `low` is a small correction.

    m is rounded only once, so a result that a float can hold comes out exactly.
    """
    ln2_high, ln2_low = high.format.numbers["ln2"]
    total, limit = high + low, _limit(high)
    outside = abs(total) > limit
    total = total.at_most(limit).at_least(-limit)
    high, low = select(outside, total, high), select(outside, 0, low)
    k = (total * _LOG2_E).rint()
    r, r_low = sum_and_error(high - k * ln2_high, low - k * ln2_low)
    first, error = sum_and_error(r.constant(1), r)
    return first + (r * r * r.polynomial("expm1") + (error + r_low * first)), k


def exp2(x: Expression) -> Expression:
    limit = x.format.bias * 3 // 2
    x = x.at_most(limit).at_least(-limit)
    k = x.rint()
    r = x - k
    return scale(1 + r * r.polynomial("exp2"), k)


def expm1(x: Expression) -> Expression:
    form = x.format
    k, r = _reduce(x.at_most(round((form.bias + 2) * log(2), 1)).at_least(-form.fraction_bits))
    near = r + r * r * r.polynomial("expm1")
    # A quarter of 2**k, since that may overflow where the result does not.
    quarter = (k.low_bits(form.bias - 2) << form.fraction_bits).as_float()
    far = 4 * (quarter * near + (quarter - 0.25))
    return select(k.equals(0), near, far).with_sign_of(x)


def _half_exp(size: Expression) -> Expression:
    k, r = _reduce(size.at_most(_limit(size)))
    return scale(_exp_near_zero(r), k - 1)


def sinh(x: Expression) -> Expression:
    size = abs(x)
    half = _half_exp(size)
    return select(size < 1, size.odd_series("sinh"), half - 0.25 / half).with_sign_of(x)


def cosh(x: Expression) -> Expression:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Expression) -> Expression:
    form, size = x.format, abs(x)
    k, r = _reduce((size + size).at_most(form.fraction_bits))
    power = (k.low_bits(form.bias) << form.fraction_bits).as_float()
    far = 1 - 2 / (_exp_near_zero(r) * power + 1)
    return select(size < 0.625, size.odd_series("tanh"), far).with_sign_of(x)
