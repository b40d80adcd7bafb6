"""Roots and the remainder."""

from __future__ import annotations

from math import inf, nan

from ._expression import Expression, decompose, scale, select


def rsqrt(x: Expression) -> Expression:
    return 1 / x.sqrt()


def cbrt(x: Expression) -> Expression:
    size = abs(x)
    mantissa, exponent = decompose(size)
    third = (exponent * (1 / 3)).rint()
    rest = exponent - 3 * third

    def by_rest(ratio: float) -> Expression:
        return select(rest > 0, ratio, select(rest < 0, 1 / ratio, x.constant(1)))

    # The guess is so short that its cube, and so the residual, is exact.
    guess = ((mantissa - 1).polynomial("cbrt") * by_rest(2 ** (1 / 3))).leading(3)
    cube = guess * guess * guess
    u = (mantissa * by_rest(2) - cube) / cube
    root = guess + guess * (u * (1 / 3 + u * (-1 / 9 + u * (5 / 81 - u * (10 / 243)))))
    return select((size > 0) & (size < inf), scale(root, third).with_sign_of(x), x)


def hypot(x: Expression, y: Expression) -> Expression:
    form = x.format
    x, y = abs(x), abs(y)
    larger, limit = x.at_least(y), 2.0 ** (form.bias // 3)
    step = 2.0 ** (form.bias * 3 // 4)
    huge, tiny = larger > limit, larger < 1 / limit
    down = select(huge, 1 / step, select(tiny, step, x.constant(1)))
    up = select(huge, step, select(tiny, 1 / step, x.constant(1)))
    a, b = x * down, y * down
    return select(x.equals(inf) | y.equals(inf), inf, (a * a + b * b).sqrt() * up)


def fmod(x: Expression, y: Expression) -> Expression:
    """Long division, by digits of nearly half a float. A small quotient takes one step."""
    builder, form = x.builder, x.format
    divisor = abs(y)
    valid = (abs(x) < inf) & (divisor > 0)
    remainder = builder.variable(select(valid, abs(x), nan).value, "remainder")
    high_divisor = divisor.leading()
    digit_bits = form.fraction_bits // 2 - 1

    def reduce(left: Expression, by: Expression, high: Expression) -> Expression:
        quotient = (left / by).apply("trunc")
        left = (left - quotient * high) - quotient * (by - high)
        return select(left < 0, left + by, left)

    with builder.loop() as label:
        left = Expression(builder, builder.read(remainder))
        with builder.when((~(left > divisor * 2.0**digit_bits)).value):
            builder.leave(label)
        aligned = divisor / _power_below(divisor) * 2.0**-digit_bits * _power_below(left)
        aligned = aligned.at_least(divisor)
        builder.write(remainder, reduce(left, aligned, aligned.leading()).value)
    left = Expression(builder, builder.read(remainder))
    return select(left < divisor, left, reduce(left, divisor, high_divisor)).with_sign_of(x)


def _power_below(x: Expression) -> Expression:
    """The greatest power of two that is not above a positive, finite x."""
    form = x.format
    factor = select(x < form.least_normal, form.integers_from, x.constant(1))
    return ((x * factor).bits() & -(1 << form.fraction_bits)).as_float() / factor
