"""Operators and conversions, with literals and with values that arrive at run time."""

import math
from typing import TypeVar

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from python_frontend.oracle import compare, pairs, run
from python_frontend.translating import operations, simplified, translate, types

INTEGER_OPERATORS = [
    lambda a, b: (a + b, a - b, a * b, -a, +a, ~a, abs(a)),
    lambda a, b: (a // b, a % b, a & b, a | b, a ^ b, a << b, a >> b),
    lambda a, b: (a // 4, a % 4, a // 7, a % 7, a // 1, a % 1, 100 // b, 100 % b),
    lambda a, b: (a // (b % 5 + 1), a % (b % 5 + 1), (a & 255) // (b & 7), (a & 255) % (b & 7)),
    lambda a, b: (a << 3, a >> 3, a << (b & 15), a >> (b & 15), a**2, a**5, a**0, a ** (b & 7)),
    lambda a, b: (a < b, a <= b, a == b, a != b, a > 7, min(a, b), max(a, b), min(a, 9)),
]
FLOAT_OPERATORS = [
    lambda a, b: (a + b, a - b, a * b, a / b, -a, abs(a), a * b - 1.1, a**2, 0.1 * a),
    lambda a, b: (a // b, a % b, a % 2.0, a // -2, min(a, b), max(a, b), max(a, 0.0)),
    lambda a, b: (a < b, a >= b, a == b, a != b, not a, not a < b, 5 if a >= 1 else 6),
]
FLOATS = [0.0, -0.0, 1.0, -1.0, 0.1, -5.5, 2.0, 7.25, 1e-3, 3e4, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("kind", [np.int32, np.uint32, np.int64, np.uint64])
def test_unchecked_integers_follow_numpy(device, kind):
    limits = np.iinfo(kind)
    values = [0, 1, 2, 4, 11, 31, 32, 33, 64, 1000003, limits.max, limits.max - 1]
    values += [-1, -4, -11, limits.min, limits.min + 1] * bool(limits.min)
    compare(INTEGER_OPERATORS, *pairs(values, values, kind), kind, plain=False, checked=False)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_floats_follow_numpy_to_the_bit_when_exact(device, kind):
    compare(FLOAT_OPERATORS, *pairs(FLOATS, FLOATS, kind), np.float64, plain=False, exact=True)


def test_floor_division_and_modulo(device):
    functions = [
        lambda a, b: (-11 // 4, 11 // -4, -11 % 4, 11 % -4, -5.5 % 2.0),
        lambda a, b: (-a // b, a // -b, -a % b, a % -b, gb.f64(-a) / 2 % 2.0),
    ]
    found = run(functions, *pairs([11], [4], np.int32), np.float64)
    assert found[0, :, :5].tolist() == [[-3, -3, 1, -1, 0.5]] * 2


def test_signed_and_unsigned_integers_meet_by_value(device):
    functions = [lambda a, b: (a + b, a < b, a >= b, b == a, b < a, a < gb.u64(b), a // b)]
    compare(functions, *pairs([-5, 0, 7, -1], [1, 7, 2**32 - 1], np.int32, np.uint32))


def test_an_integer_is_compared_with_a_weak_float_without_f64(device):
    def bounds(a, _):
        return a < 2.5, a <= 2.5, a > -2.5, a >= -2.5, -2.5 > a, 2.5 <= a, a == 2.0, a < 1e6  # noqa: SIM300

    @gb.kernel
    def kernel(x: gb.Array[int]):
        x[0] = sum(bounds(x[0], 0))

    assert ir.F64 not in types(simplified(kernel))
    compare([bounds], *pairs(range(-4, 5), [0], np.int32))


def test_narrow_integers_widen_when_read_and_wrap_when_stored(device):
    @gb.kernel
    def narrow(pixels: gb.Array[gb.u8], step: gb.i8, out: gb.Array[int]):
        total = 0
        for pixel in pixels:
            total += pixel
        wrapped: gb.u8 = pixels[0]

        def bump():
            nonlocal wrapped
            wrapped += 100

        bump()
        out[0], out[1], out[2], out[3] = total, pixels[0] * step, gb.u8(total) + 250, wrapped
        pixels[0] = total

    pixels, out = np.full(9, 200, np.uint8), np.zeros(4, np.int32)
    narrow[1, 1](pixels, -100, out)
    assert out.tolist() == [1800, -20000, 1800 % 256 + 250, 44]
    assert pixels[0] == 1800 % 256


def test_conversions_truncate(device):
    def wholes(a, _):
        return int(a), gb.i16(a), round(a), math.floor(a), gb.u8(abs(a) / 2), int(-2.5), gb.u8(9.9)

    compare([wholes], *pairs([-2.5, -0.9, 300.9, 511.9], [0], np.float32), np.int32)
    edges = [lambda a, _: (gb.i32(a), gb.u32(a + 2**31))]
    compare(edges, *pairs([-(2**31) - 0.9, 2**31 - 0.1], [0], np.float64))


def test_bits(device):
    functions = [
        lambda a, b: (gb.popcount(a), gb.clz(a), gb.popcount(gb.i64(a)), gb.clz(gb.i64(a))),
        lambda a, b: (gb.bitcast(b, gb.u32), gb.bitcast(gb.f16(b), gb.u16), gb.bitcast(1.0, int)),
        lambda a, b: gb.bitcast(gb.bitcast(gb.u16(a & 0x3FFF), gb.f16), gb.i16),
    ]
    inputs = pairs([0, 1, -1, 12345], [1.5, -0.0], np.int32, np.float32)
    compare(functions, *inputs, plain=False)


@gb.kernel
def absorbs(x: gb.f32, out: gb.Array[gb.f32]):
    out[0] = (x + 1.0) - x


@gb.kernel(exact=True)
def unfused(a: gb.f32, c: gb.f32, out: gb.Array[gb.f32]):
    out[0] = a * a - c


def test_f32_stays_f32(device):
    out = np.ones(2, np.float32)
    absorbs[1, 1](2**24, out[:1])
    unfused[1, 1](4097, 16785408, out[1:])
    assert out.tolist() == [0, 0]
    assert ir.F64 not in types(simplified(absorbs))


WEIGHTS = (0.1, 0.2, 0.3, 0.4, 0.5)


def half(x):
    return x / 2


def weak_floats_in_f32(x, _):
    third = half(2 / 3)
    chosen = 0.1 if x > 1 else -math.pi
    total = 0.0
    for weight in WEIGHTS:
        total += weight * x
    for k in range(5):
        total += WEIGHTS[k] * x
    best = float("-inf")
    for _ in range(2):
        best = max(best, x)
    return third * x, -chosen * 2 * x, total, best + 0.1, math.sqrt(2) * x


def test_weak_floats_take_the_type_that_they_meet(device):
    inputs = pairs([0.7, 3.3], [0], np.float32)
    compare([weak_floats_in_f32], *inputs, np.float64, plain=False, exact=True)

    @gb.kernel
    def kernel(x: gb.Array[gb.f32]):
        x[0] = sum(weak_floats_in_f32(x[0], 0)) + 0.5 * (x[1] > 0)

    assert ir.F64 not in types(simplified(kernel))


def test_weak_integers_take_the_type_that_they_meet(device):
    def fnv(a, b):
        state = 14695981039346656037
        for k in range(8):
            state = (state ^ ((a >> 8 * k) & 255)) * 1099511628211
        return state, (2**63 if b else 1) | a

    def grows_until_it_meets_64_bits(a, b):
        power, previous = 1, 0
        for _ in range(30):
            power, previous = power * 3 + previous, power
        return a % 2 + power

    inputs = pairs([0, 2**64 - 3, 123456789012345], [0, 1], np.uint64)
    compare([fnv], *inputs, np.uint64, plain=False)
    compare([grows_until_it_meets_64_bits], *inputs, np.uint64)


def test_a_float_of_integers_is_computed_in_f64_and_stays_weak(device):
    @gb.kernel
    def ratio(col: int, n: int, x: gb.f32, out: gb.Array[gb.f64]):
        out[0] = 3.0 * col / n
        out[1] = 3.0 * col / n * x
        out[2] = col * x

    out, x = np.zeros(3), np.float32(1.1)
    ratio[1, 1](2**24 + 1, 7, x, out)
    assert out.tolist() == [3.0 * (2**24 + 1) / 7, 3.0 * (2**24 + 1) / 7 * x, (2**24 + 1) * x]


def test_assignments_that_reach_one_use_share_a_type(device):
    @gb.kernel(exact=True)
    def sums(h: gb.Array[gb.f16], x: gb.f32, out: gb.Array[gb.f64]):
        total = 0.0
        fixed: gb.f16 = 0
        for value in h:
            total += value
            fixed += value
        out[0], out[1] = total, fixed
        mixed = len(h)
        if x > 0:
            mixed = x
        out[2] = mixed / 3
        total = 7
        out[3] = total // 2 << 1

    out = np.zeros(4)
    sums[1, 1](np.ones(3000, np.float16), -1, out)
    assert out.tolist() == [3000, 2048, 1000, 6]


Real = TypeVar("Real", gb.f32, gb.f64)


def tenth(x: Real) -> Real:
    return x * 0.1


@gb.kernel
def generic(x: gb.Array[Real], scale: Real):
    scratch = gb.local(Real, 1)
    third: Real = 1 / 3
    scratch[0] = tenth(x[0]) if x.dtype == gb.f32 else Real(2)
    x[0], x[1], x[2] = scratch[0], third * scale, np.finfo(Real).eps


def test_a_generic_kernel_has_a_variant_for_each_type(device):
    for kind, first in ((np.float32, np.float32(3) * 0.1), (np.float64, 2)):
        x = np.full(3, 3, kind)
        generic[1, 1](x, 7.0)
        assert x.tolist() == [first, kind(1 / 3) * 7, np.finfo(kind).eps]
    assert len(translate(generic).kernels) == 2


def test_index_i64_widens_int_positions_and_lengths(device):
    @gb.kernel(index=gb.i64)
    def wide(n: int, pixels: gb.Array[gb.u8], out: gb.Array[int]):
        i = gb.global_idx.x
        out[i] = (i << 33) + len(out) * 2**31 + n + pixels[i] * 2**30 + int(gb.f32(2**40))

    out = np.zeros(3, np.int64)
    wide[1, 3](2**35, np.full(3, 200, np.uint8), out)
    assert out.tolist() == [(i << 33) + 3 * 2**31 + 2**35 + 200 * 2**30 + 2**40 for i in range(3)]


def test_what_is_known_of_an_integer_makes_its_arithmetic_cheaper():
    @gb.kernel
    def lean(x: gb.Array[int]):
        i = gb.block_idx.x * gb.block_dim.x + gb.thread_idx.x
        for k in range(len(x) - 1):
            x[k + 1] = i // 3 % 5 ^ x[k] // 8 % 16 ^ x[k] >> (k & 7)

    assert not {"add", "sub", "mul", "select"} & set(operations(simplified(lean)))


def picked_constants(a, _):
    bits, side = (40, 100_000) if a else (3, 7)
    return 1 << bits, 2**bits, side * side


def test_arithmetic_on_a_picked_constant_does_not_wrap(device):
    compare([picked_constants], *pairs([0, 1], [0], np.int32))


def offsets_with_unsigned(a, _):
    low = high = quotients = remainders = gb.i64(0)
    for k in range(-3, 3):
        low += min(k, a)
        high += max(a, k)
        quotients += k // a
        remainders += k % a
    return low, high, quotients, remainders


def test_a_negative_loop_variable_keeps_its_sign_beside_an_unsigned_integer(device):
    compare([offsets_with_unsigned], *pairs([1, 2, 7, 2**32 - 1], [0], np.uint32))


def beyond_32_bits(a, _):
    state = 12345
    for _ in range(a):
        state = (state * 1664525 + 1013904223) % 2**32
    for k in range(10**10, 10**10 + 1):
        wide = k % a, k + a, max(k, a), np.maximum(k, a), k if a > 3 else a, (a, k)[a % 2]
    return state % a, state // a, state > a, *wide


def test_a_wide_weak_integer_is_not_cut_down_to_an_int(device):
    compare([beyond_32_bits], *pairs(range(1, 12), [0], np.int32))


def extremes_of_tuples(a, b):
    nearest = 99, -1
    for k in range(a % 4 + 1):
        nearest = min(nearest, (abs(a - k * b), k))
    return *min((a, 1), (b, 0)), *max((a, 1), (b, 2), (2, b)), *nearest


def test_min_and_max_compare_tuples(device):
    compare([extremes_of_tuples], *pairs(range(-3, 8), range(-2, 4), np.int32))
