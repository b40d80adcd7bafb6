"""Reductions, in the ways that people write them."""

import math

import numpy as np
import pytest

import gpubuild as gb
from forall.building import assert_as_in_python, assert_same, built, reasons, whole

Floats, Ints = gb.Array[gb.f32], gb.Array[gb.i32]
SIZES = (0, 1, 33, 1024, 4099)


def accumulations(x: Floats, k: Ints, start: gb.f32):
    total, dot, product, bits, parity = start, 0.0, 3, -1, 0
    mask, count, left, wide = 0, 0, 100, gb.i64(1 << 40)
    for i in gb.forall(len(x)):
        total += x[i]
        dot = x[i] * x[i] + dot
        product *= -1 if k[i] == 3 else 1
        bits &= k[i] | 0x55
        parity ^= k[i]
        mask |= 1 << (k[i] & 7)
        if x[i] > 2:
            count += 1
            left -= k[i]
        wide = wide + gb.i64(k[i]) * 1000000007 if k[i] > 0 else wide
    return total, dot, product, bits, parity, mask, count, left, wide


def larger(a, b):
    if a > b:
        return a
    return b


def extremes(x: Floats, k: Ints, start: gb.f32):
    high, low, by_if, by_choice, by_call = start, start, start, start, -50
    positive, size, loose, both = math.inf, 0.0, start, start
    for i in gb.forall(len(x)):
        high = max(high, x[i])
        low = min(low, x[i], x[i] * 2)
        if x[i] > by_if:
            by_if = x[i]
        by_choice = x[i] if x[i] < by_choice else by_choice
        by_call = larger(k[i], by_call)
        if k[i] > 0 and x[i] < positive and k[i] != 4:
            positive = x[i]
        if abs(x[i]) >= size:
            size = abs(x[i])
        loose = np.fmax(loose, x[i])
        both = np.maximum(both, x[i])
    return high, low, by_if, by_choice, by_call, positive, size, loose, both


def positions(x: Floats, k: Ints, start: gb.f32):
    best, first, worst, last, label = start, -1, start, -7, -3
    top, chosen, seen, where, latest = -100, -1, False, -1, 0.5
    for i in gb.forall(len(x)):
        if x[i] > best:
            best = x[i]
            first = i
        if x[i] <= worst:
            last, label, worst = i, k[i], x[i]
        chosen = i if k[i] > top else chosen
        top = max(top, k[i])
        if not seen and k[i] == 5:
            seen, where = True, i
        if k[i] == 2:
            latest = x[i] + gb.f32(i)
    return best, first, worst, last, label, top, chosen, seen, where, latest


def flags(x: Floats, k: Ints, start: gb.f32):
    every, some, found, odd, fine = True, False, False, False, True
    for i in gb.forall(len(x)):
        every = every and k[i] > -9
        some = some or x[i] > start
        if k[i] == 7:
            found = True
            odd = not odd
        fine &= k[i] < 100
    return every, some, found, odd, fine


def keyed(x: Floats, k: Ints, start: gb.f32):
    where, pivot, first, chosen, widest, latest = 0, 0, -1, 0, start, 7
    for i in gb.forall(len(x)):
        if x[i] > x[where]:
            where = i
        if abs(x[i]) >= abs(x[pivot]):
            pivot = i
        if first < 0 and k[i] == 5:
            first = i
        chosen = i if k[i] < k[chosen] else chosen
        if abs(x[i]) > abs(widest):
            widest = x[i]
        latest = k[i] + i
        latest *= latest & 3
    return where, pivot, first, chosen, widest, latest


KINDS = [accumulations, extremes, positions, flags, keyed]


@pytest.mark.parametrize("function", KINDS)
def test_reductions_match_python(build, function):
    assert not reasons(function)
    for size in SIZES:
        for start in (0, 100, -100):
            x, k = whole(size, seed=size), whole(size, np.int32, seed=size + 1)
            assert_as_in_python(build, function, x, k, np.float32(start))


@pytest.mark.parametrize("function", [extremes, positions, keyed])
def test_nan_and_infinities_are_treated_as_in_python(build, function):
    x, k = whole(3000), whole(3000, np.int32)
    x[[0, 77, 2999]] = np.nan
    for values in (x, np.full_like(x, np.nan), np.full_like(x, -np.inf), np.full_like(x, np.inf)):
        for start in (0, np.nan, -np.inf):
            assert_as_in_python(build, function, values, k, np.float32(start))


def test_many_blocks_and_any_alignment(build):
    size = 3_000_001
    x, k = whole(size + 1, low=-2, high=3), whole(size + 1, np.int32)
    for first in (0, 1):
        a, b = x[first:][:size].copy(), k[first:][:size]
        a[[1_234_567, 2_345_678]] = 50
        best, at, worst, last = build(positions)(a, b, 0)[:4]
        assert (best, at, worst, last) == (50, 1_234_567, -2, np.flatnonzero(a == -2)[-1])
        assert build(keyed)(a, b, 0)[:4] == (1_234_567, 2_345_678, (b == 5).argmax(), b.argmin())
        total, dot, _, _, parity = build(accumulations)(a, b, 7)[:5]
        assert (total, dot) == (7 + a.sum(dtype=float), np.square(a, dtype=float).sum())
        assert parity == np.bitwise_xor.reduce(b)


def position_from(x: Floats, where: int):
    for i in gb.forall(len(x)):
        if x[i] > x[where]:
            where = i
    return where


def test_the_starting_position_is_checked_only_if_the_loop_runs(device):
    assert not reasons(position_from, checked=True)
    kernel, x = built(position_from, False, checked=True), whole(999)
    assert kernel(x[:0], 5) == 5
    assert kernel(x, 5) == position_from(x, 5)
    with pytest.raises(gb.KernelError, match=f":{position_from.__code__.co_firstlineno + 2}"):
        kernel(x, 999)


def plain_sum(x: Floats):
    total = 0.0
    for i in gb.forall(len(x)):
        total += x[i]
    return total


def test_a_float_sum_is_accurate_and_has_the_same_bits_wherever_its_array_is(build, device):
    x = np.random.default_rng(0).random(5_000_003, np.float32)
    shifted = device.to_device(np.r_[np.float32(0), x])[1:]
    found = {build(plain_sum)(array) for array in (device.to_device(x), shifted) for _ in range(5)}
    assert len(found) == 1
    assert found.pop() == pytest.approx(x.sum(dtype=float), rel=1e-6)


def in_a_plane(a: gb.Array2D[gb.f64]):
    best, row, column, total = -math.inf, -1, -1, 0.0
    for i, j in gb.forall(a.shape[0], a.shape[1]):
        total += a[i, j]
        if a[i, j] > best:
            best, row, column = a[i, j], i, j
    return best, row, column, total


def by_rows(a: gb.Array2D[gb.f64]):
    best, row, column, total = -math.inf, -1, -1, 0.0
    for i in gb.forall(a.shape[0]):
        for j in range(a.shape[1]):
            if a[i, j] == 0:
                continue
            total += a[i, j]
            if a[i, j] > best:
                best, row, column = a[i, j], i, j
    return best, row, column, total


@pytest.mark.parametrize("function", [in_a_plane, by_rows])
def test_the_first_extreme_of_a_matrix(build, function):
    assert not reasons(function)
    for shape in ((0, 5), (5, 0), (1, 1), (7, 700), (701, 3), (70, 65)):
        for high in (3, 1000):
            assert_as_in_python(build, function, whole(shape, np.float64, high=high))


def narrow(pixels: gb.Array[gb.u8], halves: gb.Array[gb.f16]):
    total, brightest, weight, top = 0, pixels[0], 0.0, halves[0]
    for i in gb.forall(len(pixels)):
        total += pixels[i]
        brightest = max(brightest, pixels[i])
        weight += halves[i]
        if halves[i] > top:
            top = halves[i]
    return total, brightest, weight, top


def test_narrow_elements(build):
    assert not reasons(narrow)
    pixels, halves = whole(10_007, np.uint8, 0, 250), whole(10_007, np.float16, 0, 9)
    expected = pixels.sum(), pixels.max(), halves.sum(dtype=float), halves.max()
    assert_same(build(narrow)(pixels, halves), expected)


def checked_totals(terms: gb.Array[int], factors: gb.Array[int]):
    total, product = 5, -1
    for i in gb.forall(len(terms)):
        total += int(terms[i])
        product *= int(factors[i])
    return total, product


@pytest.mark.parametrize(("index", "bits"), [(int, 32), (gb.i64, 64)])
def test_a_checked_build_checks_sums_and_products_as_a_whole(device, index, bits):
    assert not reasons(checked_totals, checked=True, index=index)
    kernel, top = built(checked_totals, False, checked=True, index=index), 2 ** (bits - 1)

    def run(terms, factors):
        arrays = np.zeros(40_000, f"int{bits}"), np.ones(40_000, f"int{bits}")
        for array, values in zip(arrays, (terms, factors), strict=True):
            array[::600][: len(values)] = values
        return kernel(*arrays)

    assert run([top - 1] * 3 + [-top] * 3, [3, -5, 7]) == (2, 105)
    assert run([top - 6], [2] * (bits - 1)) == (top - 1, -top)
    assert run([-top, -5], [top - 1] * 3 + [0]) == (-top, 0)
    for terms in ([top - 5], [-top, -6], [top // 2] * 4):
        with pytest.raises(gb.KernelError, match="overflow: the sum"):
            run(terms, [])
    for factors in ([-top], [-2] + [2] * (bits - 2), [2] * (bits + 1), [3] * bits):
        with pytest.raises(gb.KernelError, match="overflow: the product"):
            run([], factors)
