"""The circular functions and their inverses."""

from __future__ import annotations

import functools
from math import inf, nan, pi

from gpubuild import ir

from ._coefficients import QUARTER_PI_BITS, TWO_OVER_PI_BITS
from ._expression import Expression, select, sum_and_error


def _reduce(size: Expression) -> tuple[Expression, Expression]:
    """(n, r) with size = n * pi / 2 + r. Of the integer n, only the last two bits are right."""
    builder, form = size.builder, size.format
    first, second, third, last = form.numbers["half_pi"]
    k = (size * (2 / pi)).rint()
    r, error = sum_and_error((size - k * first) - k * second, k * -third)
    quadrant = builder.variable(k.low_bits().value, "quadrant")
    angle = builder.variable((r + (error - k * last)).value, "angle")
    # Below this, k has at most half a float's digits, and the products above are exact.
    with builder.when((size > 1.5 * 2 ** ((form.fraction_bits + 1) // 2)).value):
        n, r = _reduce_large(size)
        builder.write(quadrant, n.value)
        builder.write(angle, select(size < inf, r, nan).value)
    return Expression(builder, builder.read(quadrant)), Expression(builder, builder.read(angle))


@functools.cache
def _table(word: ir.Scalar, count: int) -> ir.Allocation:
    """The bits of 2 / pi, highest first, after one word of zeros."""
    digits = (bytes(word.size) + bytes.fromhex(TWO_OVER_PI_BITS))[: count * word.size]
    words = (digits[at : at + word.size][::-1] for at in range(0, len(digits), word.size))
    return ir.Allocation("two_over_pi", ir.Pointer(word, ir.Space.GLOBAL), count, b"".join(words))


def _reduce_large(size: Expression) -> tuple[Expression, Expression]:
    """Payne and Hanek's reduction: multiply by just those bits of 2 / pi that matter modulo 4."""
    builder, form = size.builder, size.format
    width, one = form.unsigned.bits, 1 << form.fraction_bits

    def funnel(high: Expression, low: Expression, count: Expression) -> Expression:
        return (high << count) | ((low >> 1) >> (width - 1 - count))

    mantissa = (size.bits() & (one - 1)) | one
    offset = width - 2 - form.bias - form.fraction_bits
    start = (size.bits() >> form.fraction_bits) + offset
    table = _table(form.unsigned, (2 * form.bias + 1 + offset) // width + 4)
    index = (start >> (width.bit_length() - 1)).convert(ir.I32)
    words = [
        Expression(builder, builder.load(ir.Address(table, (index + k).value))) for k in range(4)
    ]
    a, b, c = (funnel(words[k], words[k + 1], start & (width - 1)) for k in range(3))
    partial = mantissa * b
    low = partial + mantissa.apply("mul_high", c)
    high = mantissa * a + mantissa.apply("mul_high", b) + (low < partial).convert(form.unsigned)

    quadrant = (high + (1 << (width - 3))) >> (width - 2)
    high, low = funnel(high, low, high.constant(2)), low << 2
    negative = high >= 1 << (width - 1)
    high, low = select(negative, ~high, high), select(negative, ~low, low)
    zeros = high.apply("clz").convert(form.unsigned)
    digits = funnel(high, low, zeros).apply("mul_high", QUARTER_PI_BITS >> (64 - width))
    unit = ((form.bias + 2 - width - zeros) << form.fraction_bits).as_float()
    angle = (digits >> 1).convert(form.signed).convert(form.real) * unit
    return quadrant, select(negative, -angle, angle)


def _flip(x: Expression, sign: Expression) -> Expression:
    """x, negated if the highest bit of the integer `sign` is set."""
    return (x.bits() ^ (sign & (1 << (x.format.unsigned.bits - 1)))).as_float()


def _sine(quadrant: Expression, r: Expression) -> Expression:
    square = r * r
    cosine = 1 + square * square.polynomial("cos")
    value = select((quadrant & 1).equals(0), r.odd_series("sin"), cosine)
    return _flip(value, quadrant << (r.format.unsigned.bits - 2))


def sin(x: Expression) -> Expression:
    return _flip(_sine(*_reduce(abs(x))), x.bits())


def cos(x: Expression) -> Expression:
    quadrant, r = _reduce(abs(x))
    return _sine(quadrant + 1, r)


def sin_pi(x: Expression) -> Expression:
    """sin(pi * x), for a finite x. It is zero at the integers."""
    x = x - 2 * (x * 0.5).rint()
    k = (x + x).rint()
    return _sine(k.low_bits(), (x - 0.5 * k) * pi)


def tan(x: Expression) -> Expression:
    quadrant, r = _reduce(abs(x))
    tangent = r.odd_series("tan")
    return _flip(select((quadrant & 1).equals(0), tangent, -1 / tangent), x.bits())


def _eighths(count: Expression, angle: Expression) -> Expression:
    """count * pi / 4 + angle."""
    high, low = angle.format.numbers["quarter_pi"]
    return count * high + (count * low + angle)


def _asin_parts(x: Expression) -> tuple[Expression, Expression]:
    """Whether |x| is small, and then asin |x|, or else acos |x|."""
    size = abs(x)
    small = size <= 0.5
    square = select(small, size * size, 0.5 - 0.5 * size)
    root = select(small, size, 2 * square.sqrt())
    return small, root + root * (square * square.polynomial("asin"))


def asin(x: Expression) -> Expression:
    small, angle = _asin_parts(x)
    return select(small, angle, _eighths(x.constant(2), -angle)).with_sign_of(x)


def acos(x: Expression) -> Expression:
    small, angle = _asin_parts(x)
    angle = angle.with_sign_of(x)
    count = select(small, 2, select(x < 0, 4, x.constant(0)))
    return _eighths(count, select(small, -angle, angle))


def _atan_parts(y: Expression, x: Expression) -> tuple[Expression, Expression]:
    """The arguments of `_eighths` for the angle of a point in the first quadrant."""
    flat, steep = y + y <= x, x + x < y
    top = select(flat, y, select(steep, -x, y - x))
    bottom = select(flat, x, select(steep, y, y + x))
    count = select(flat, 0, select(steep, 2, x.constant(1)))
    return count, (top / bottom).odd_series("atan")


def atan(x: Expression) -> Expression:
    return _eighths(*_atan_parts(abs(x), x.constant(1))).with_sign_of(x)


def atan2(y: Expression, x: Expression) -> Expression:
    rise, run = abs(y), abs(x)
    limit = 2.0 ** (x.format.bias - 1)
    factor = select((rise > limit) | (run > limit), 0.25, x.constant(1))
    diagonal = rise.equals(run)  # Two zeros and two infinities have no ratio.
    rise = select(diagonal, select(rise > 0, 1, rise), rise * factor)
    run = select(diagonal, 1, run * factor)
    count, angle = _atan_parts(rise, run)
    left = x.constant(1).with_sign_of(x) < 0
    return _eighths(select(left, 4 - count, count), select(left, -angle, angle)).with_sign_of(y)
