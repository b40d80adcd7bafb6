"""Parts of the kernel language that are written in it. They are inlined like any helper.

Their statements have the place of the call. The float arguments of one
call have one type, f32 or f64, and its integer arguments have one type.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import gpubuild as gb

_select: Any = np.where


def float_modulo(a: Any, b: Any) -> Any:
    rest = math.fmod(a, b)
    rest = _select((rest < 0) != (b < 0), _select(rest != 0, rest + b, rest), rest)
    return _select(rest == 0, math.copysign(0.0, b), rest)


def float_floor_divide(a: Any, b: Any) -> Any:
    # The quotient of what divides exactly is within rounding of a whole number.
    rest = math.fmod(a, b)
    near = (a - rest) / b - ((rest != 0) & ((rest < 0) != (b < 0)))
    whole = np.floor(near)
    whole = _select(near - whole > 0.5, whole + 1, whole)
    return _select(b == 0, a / b, _select(near == 0, math.copysign(0.0, a / b), whole))


def integer_power(base: Any, exponent: Any) -> Any:
    result = base.dtype.type((exponent >= 0) | (base == 1) | (~base == 0))
    exponent = _select(exponent < 0, exponent & 1, exponent)
    while exponent != 0:
        result *= _select(exponent & 1, base, 1)
        exponent >>= 1
        base *= _select(exponent, base, 1)
    return result


def _inverse(n: Any, modulus: Any) -> Any:
    """By the extended Euclidean algorithm."""
    a, b, factor, following = n, modulus, 1, 0
    while b != 0:
        quotient = a // b
        a, b, factor, following = b, a % b, following, factor - quotient * following
    assert a == 1, "pow() is given a negative exponent, and a base that has no inverse"
    return factor % modulus


def modular_power(base: Any, exponent: Any, modulus: Any) -> Any:
    size = abs(gb.i64(modulus))
    result = gb.u64(1 % size)
    factor = base % gb.u64(size) if base.dtype == gb.u64 else gb.u64(gb.i64(base) % size)
    if exponent < 0:
        factor = gb.u64(_inverse(gb.i64(factor), size))
    bits = gb.u64(_select(exponent < 0, ~exponent, exponent)) + gb.u64(exponent < 0)
    while bits > 0:
        if bits & 1:
            result = result * factor % gb.u64(size)
        factor = factor * factor % gb.u64(size)
        bits >>= 1
    return modulus.dtype.type(gb.i64(result) % gb.i64(modulus))


def in_range(item: Any, start: Any, stop: Any, step: Any) -> Any:
    inside = _select(step > 0, (start <= item) & (item < stop), (stop < item) & (item <= start))
    return inside & (item % step == start % step)


def has_items(start: Any, stop: Any, step: Any) -> Any:
    return _select(step > 0, start < stop, stop < start)


def position_in(items: Any, wanted: Any) -> Any:
    assert wanted in items, "index() is given something that is not in the tuple"
    for position, item in enumerate(items):
        if item == wanted:
            return position
    return 0


def count_in(items: Any, wanted: Any) -> Any:
    return sum(bool(item == wanted) for item in items)


def mapped(function: Any, items: Any) -> Any:
    return (function(item) for item in items)


def mapped_rows(function: Any, rows: Any) -> Any:
    return (function(*row) for row in rows)


def called(function: Any, *arguments: Any) -> Any:
    return function(*arguments)


def get_item(owner: Any, key: Any) -> Any:
    return owner[key]


def set_item(owner: Any, key: Any, value: Any) -> None:
    owner[key] = value


def copied(value: Any) -> Any:
    return value.copy()


def made(kind: Any, items: Any) -> Any:
    return kind(*items)


def has_flags(flags: Any, wanted: Any) -> Any:
    return flags & wanted == wanted


def astype(number: Any, kind: Any) -> Any:
    return kind(number)


def bit_length(n: Any) -> Any:
    bits = gb.u64 if n.dtype.itemsize == 8 else gb.u32
    return gb.clz(bits(0)) - gb.clz(bits(_select(n < 0, 0 - bits(n), bits(n))))


def is_integer(x: Any) -> Any:
    return math.isfinite(x) & (np.trunc(x) == x)


def in_array(item: Any, array: Any) -> Any:
    for element in array:  # noqa: SIM110
        if element == item:
            return True
    return False


def fold(items: Any, result: Any, step: Any, stops: Any) -> Any:
    for item in items:
        result = step(result, item)
        if stops is not None and stops(result):
            break
    return result


def fold_in_order(count: Any, result: Any, step: Any) -> Any:
    for k in range(count):
        result = step(result, k)
    return result


def fold_in_parallel(counts: Any, result: Any, step: Any, independent: Any) -> Any:
    for indices in gb.forall(counts, independent=independent):
        result = step(result, *indices)
    return result


def distance(p: Any, q: Any) -> Any:
    assert len(p) == len(q), "dist() is given points of two lengths"
    total = 0.0
    for k in range(len(p)):
        total = math.hypot(total, p[k] * 1.0 - q[k])
    return total


def keyed(key: Any, item: Any) -> Any:
    return key(item), item


def either(condition: Any, then: Any, otherwise: Any) -> Any:
    return then() if condition else otherwise()


def unless_empty(count: Any, compute: Any, default: Any) -> Any:
    return compute() if count else default


def add_exactly(total: Any, lost: Any, item: Any) -> Any:
    new = total + item
    return new, lost + _select(abs(total) >= abs(item), (total - new) + item, (item - new) + total)


def corrected(total: Any, lost: Any) -> Any:
    return _select(math.isfinite(total), total + lost, total)


def gcd(a: Any, b: Any) -> Any:
    while b != 0:
        a, b = b, a % b
    return abs(a)


def lcm(a: Any, b: Any) -> Any:
    return abs(a // max(gcd(a, b), 1) * b)


def isqrt(n: Any) -> Any:
    assert n >= 0, "isqrt() is given a negative number"
    root, bit = n * 0, (n * 0 + 1) << (n.dtype.itemsize * 8 - 2)
    while bit != 0:
        taken = n >= root + bit
        n -= _select(taken, root + bit, 0)
        root = (root >> 1) + _select(taken, bit, 0)
        bit >>= 2
    return root


def perm(n: Any, k: Any) -> Any:
    assert min(n, k) >= 0, "factorial() or perm() is given a negative number"
    result = n.dtype.type(k <= n)
    while k > 0 and result != 0:
        result *= n
        n -= 1
        k -= 1
    return result


def comb(n: Any, k: Any) -> Any:
    assert min(n, k) >= 0, "comb() is given a negative number"
    result = n.dtype.type(k <= n)
    steps, step = _select(k <= n, min(k, n - k), 0), n * 0
    while step < steps:
        step += 1
        shared = gcd(result, step)  # Dividing first keeps every product within the result.
        result = result // shared * ((n - steps + step) // (step // shared))
    return result


def _layout(x: Any) -> Any:
    """A float's bits as an integer type, how many are fraction, and the exponent's bias."""
    return (gb.i32, 23, 127) if x.dtype == gb.f32 else (gb.i64, 52, 1023)


def _power_of_two(x: Any, exponent: Any) -> Any:
    bits, fraction, bias = _layout(x)
    return gb.bitcast(bits(exponent + bias) << fraction, x.dtype)


def ldexp(x: Any, exponent: Any) -> Any:
    _, fraction, bias = _layout(x)
    mantissa, own = frexp(x)
    wanted = min(
        max(int(min(max(exponent, -5 * bias), 5 * bias)) + own, -bias - fraction - 8), bias + 8
    )
    half = wanted // 2  # Only the second product can round.
    return mantissa * _power_of_two(x, half) * _power_of_two(x, wanted - half)


def frexp(x: Any) -> Any:
    bits, fraction, bias = _layout(x)
    is_tiny = abs(x) < 2.0 ** (1 - bias)
    word = gb.bitcast(_select(is_tiny, x * 2.0**fraction, x), bits)
    field = (2 * bias + 1) << fraction
    exponent = int((word & field) >> fraction) - (bias - 1) - _select(is_tiny, fraction, 0)
    mantissa = gb.bitcast((word & ~field) | ((bias - 1) << fraction), x.dtype)
    is_plain = math.isfinite(x) & (x != 0)
    return _select(is_plain, mantissa, x), _select(is_plain, exponent, 0)


def modf(x: Any) -> Any:
    whole = np.trunc(x)
    return math.copysign(_select(math.isinf(x), 0.0, x - whole), x), whole


def nextafter(x: Any, towards: Any) -> Any:
    bits = (gb.i8, gb.i16)[x.dtype.itemsize - 1] if x.dtype.itemsize < 4 else _layout(x)[0]
    step = _select(_select(x > 0, x < towards, x > towards), 1, -1)
    moved = gb.bitcast(bits(gb.bitcast(_select(x == 0, 1, x), bits) + step), x.dtype)
    moved = _select(x == 0, math.copysign(gb.bitcast(bits(1), x.dtype), towards), moved)
    return _select(
        math.isnan(x) | math.isnan(towards), x + towards, _select(x == towards, towards, moved)
    )


def ulp(x: Any) -> Any:
    size = x.dtype.type(abs(x))
    above = math.nextafter(size, math.inf)
    gap = _select(math.isinf(above), size - math.nextafter(size, 0.0), above - size)
    return _select(math.isfinite(x), gap, size)


def remainder(x: Any, y: Any) -> Any:
    size = abs(y)
    rest = math.fmod(abs(x), size)
    other = size - rest
    is_odd = math.fmod(abs(x) - rest, size + size) != 0
    return math.copysign(1.0, x) * _select(
        (other < rest) | ((other == rest) & is_odd), -other, rest
    )


def isclose(a: Any, b: Any, relative: Any, absolute: Any) -> Any:
    allowed = max(relative * max(abs(a), abs(b)), absolute)
    return (a == b) | (math.isfinite(a) & math.isfinite(b) & (abs(a - b) <= allowed))


def numpy_isclose(a: Any, b: Any, relative: Any, absolute: Any) -> Any:
    return (a == b) | (math.isfinite(b) & (abs(a - b) <= absolute + relative * abs(b)))


def sinc(x: Any) -> Any:
    return _select(x == 0, 1.0, math.sin(math.pi * x) / (math.pi * x))


def round_to(x: Any, scale: Any) -> Any:
    scaled = x * scale
    return _select(math.isfinite(scaled), np.rint(scaled) / scale, x)


def round_to_multiple(x: Any, unit: Any) -> Any:
    return np.rint(x / unit) * unit


def round_integer(n: Any, unit: Any) -> Any:
    count, rest = divmod(n, unit)
    return (count + ((rest > unit - rest) | ((rest == unit - rest) & (count & 1 == 1)))) * unit


def minimum(a: Any, b: Any) -> Any:
    return _select((a < b) | (a != a), a, b)


def maximum(a: Any, b: Any) -> Any:
    return _select((a > b) | (a != a), a, b)


def sign(x: Any) -> Any:
    return _select(x > 0, 1, _select(x < 0, x.dtype.type(-1), abs(x)))


def heaviside(x: Any, at_zero: Any) -> Any:
    return _select(x > 0, 1.0, _select(x < 0, 0.0, _select(x == 0, at_zero, x)))


def logaddexp(a: Any, b: Any) -> Any:
    return _select(a == b, a + math.log(2), maximum(a, b) + math.log1p(math.exp(-abs(a - b))))


def logaddexp2(a: Any, b: Any) -> Any:
    return _select(a == b, a + 1, maximum(a, b) + math.log1p(math.exp2(-abs(a - b))) / math.log(2))


def spacing(x: Any) -> Any:
    return math.nextafter(x, _select(x < 0, -math.inf, math.inf)) - x
