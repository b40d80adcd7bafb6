"""Ranges with negative bounds, or with more values than their bounds' type can count."""

import numpy as np
import pytest

import gpubuild as gb
from forall.building import built

LEAST, MOST = -(2**31), 2**31 - 1


@gb.kernel
def count_the_last() -> gb.i64:
    found = gb.i64(0)
    for i in gb.forall(range(-(2**30) - 7, 2**30 + 9)):
        found += i > 2**30
    return found


@pytest.mark.vast
def test_a_constant_range_of_more_than_2_to_the_31_values(device):
    assert count_the_last() == 8


def ends(rows: int, start: int, stop: int, step: int):
    low, high, count = MOST, LEAST, gb.i64(0)
    for _, i in gb.forall(rows, range(start, stop, step)):
        low, high = min(low, i), max(high, i)
        count += 1
    return low, high, count


def test_a_parallel_loop_over_too_many_ints_is_refused(device):
    kernel, line = gb.kernel(ends), ends.__code__.co_firstlineno + 2
    for bounds in ((LEAST, MOST, 1), (-1, MOST, 1), (MOST, LEAST, -2)):
        with pytest.raises(gb.LaunchError, match=f":{line} has a range of {len(range(*bounds))} "):
            kernel(1, *bounds)
        assert kernel(0, *bounds) == (MOST, LEAST, 0)
    for bounds in ((LEAST, MOST, 100_003), (MOST, LEAST, -(2**20)), (MOST, LEAST, LEAST)):
        values = range(*bounds)
        assert kernel(2, *bounds) == (min(values), max(values), 2 * len(values))


@pytest.mark.vast
def test_a_product_of_extents_may_pass_2_to_the_31(device):
    assert gb.kernel(ends)(32_771, -9, 65_530, 1) == (-9, 65_529, 32_771 * 65_539)


def in_order(start: int, stop: int):
    last = first = paired = 0
    for i in gb.forall(range(start, stop)):
        last = i
        if i == stop:
            break
    for k, i in enumerate(reversed(range(start, stop))):
        first = i + k
        if k == 2:
            break
    for i, j in zip(reversed(range(start, stop)), range(start, stop), strict=False):
        paired = i + j
        break
    return last, first, paired


def test_loops_in_order_reach_the_end_of_any_range(monkeypatch):
    monkeypatch.setenv("GPUBUILD_DEVICE", "cpu")  # One thread of a GPU would take a minute.
    for start, stop in ((-3, 7), (-5, MOST - 1)):
        found = built(in_order, False)(start, stop)
        np.testing.assert_array_equal(found, (stop - 1, stop - 1, stop - 1 + start))


def down_to_zero(a: gb.Array[gb.i32], n: int):
    for i in gb.forall(range(n - 1, -1, -1)):
        a[a[i] & 7] ^= i


def from_below_zero(a: gb.Array[gb.i32], n: int):
    for i in gb.forall(range(-3, n)):
        a[a[i + 3] & 7] ^= i


def down_in_steps(a: gb.Array[gb.i32], n: int):
    for i in gb.forall(range(n, -2, -3)):
        a[i + 1] = a[i + 4] + 1


@pytest.mark.parametrize("checked", [True, False])
@pytest.mark.parametrize("function", [down_to_zero, from_below_zero, down_in_steps])
def test_a_negative_bound_hides_no_conflict(cpu, function, checked):
    a = np.random.default_rng(0).integers(-9, 10, 99, np.int32)
    function(expected := a.copy(), 64)
    built(function, False, checked=checked)(a, 64)
    np.testing.assert_array_equal(a, expected)
