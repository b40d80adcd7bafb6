"""Reductions whose running values are used on the way: scans, and compaction."""

import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pytest

import gpubuild as gb
from forall.building import (
    WAITING_GPU,
    assert_as_in_python,
    built,
    main_stages,
    reasons,
    translated,
    whole,
)
from gpubuild import _forall
from gpubuild.plugin import Target

Ints, Floats = gb.Array[gb.i32], gb.Array[gb.f32]


@pytest.fixture(
    params=[
        "own",
        pytest.param("gpu-like", marks=pytest.mark.long),
        pytest.param("single-pass", marks=pytest.mark.long),
    ]
)
def build(request, device):
    schedules = {"own": False, "gpu-like": True, "single-pass": WAITING_GPU}[request.param]
    return functools.partial(built, as_for_gpu=schedules)


def running(x: Floats, k: Ints, out: gb.Array2D[gb.f32]):
    total, count, best, where, last = 5.0, 7, -99.0, -1, 0.5
    for i in gb.forall(len(x)):
        out[0, i] = count
        count += k[i]
        total += x[i]
        if x[i] + k[i] > best:
            best, where = x[i] + k[i], i
        if k[i] == 9:
            last = x[i]
        out[1, i], out[2, i], out[3, i] = best, where, last
        x[i] = total
    return total, count, best, where, last


def test_running_values_are_those_of_the_loop_in_order(build):
    assert not reasons(running)
    for size in (0, 1, 4, 130, 1025, 4097, 33_000):
        arrays = whole(size), whole(size, np.int32, seed=1), np.zeros((4, size), "f4")
        assert_as_in_python(build, running, *arrays)


def partition(x: Floats, low: Floats, high: Ints, first: int):
    lows, highs = 0, first
    for i in gb.forall(len(x)):
        if x[i] == 0:
            continue
        if x[i] < 0:
            low[lows] = x[i]
            lows += 1
        else:
            high[highs], high[highs + 1] = i, -i
            highs += 2
    return lows, highs


def kept(x: Floats, out: Floats):
    n = 0
    for i in gb.forall(len(x)):
        if x[i] > 2:
            out[n] = x[i]
            n += 1
    return n


def test_compaction_keeps_the_order(build):
    assert not reasons(partition) and not reasons(partition, checked=True)
    for size, first in ((0, 0), (700, 3), (700, -9), (33_000, 0)):
        arrays = whole(size), np.zeros(size, "f4"), np.zeros(size + 9, "i4")
        assert_as_in_python(build, partition, *arrays, first)


def test_a_long_compaction_with_checks(build):
    assert len(main_stages(kept, checked=True)) == 4  # Three passes, and the result.
    x = np.resize(whole(100_003), 2_200_001)
    wanted = x[x > 2]
    out = np.zeros_like(wanted)
    assert build(kept, checked=True)(x, out) == len(wanted)
    np.testing.assert_array_equal(out, wanted)
    with pytest.raises(gb.KernelError, match="out of bounds"):
        build(kept, checked=True)(x, out[1:])


def nonzero(a: gb.Array2D[gb.i32], places: gb.Array2D[gb.i32]):
    n = 0
    for i, j in gb.forall(a.shape[0], range(1, a.shape[1])):
        if a[i, j] > 4:
            places[n] = i, j
            n += 1
    return n


def test_compaction_over_two_indices(build):
    assert not reasons(nonzero)
    for shape in ((0, 5), (5, 1), (131, 257)):
        arrays = whole(shape, np.int32), np.zeros((12_000, 2), np.int32)
        assert_as_in_python(build, nonzero, *arrays)


def positives(x: Floats, sums: Floats, out: Floats):
    total, n = 0.0, 0
    for i in gb.forall(len(x)):
        total += x[i]
        sums[i] = total
        if x[i] > 0:
            out[n] = x[i]
            n += 1
    return n


def test_an_element_may_be_read_again_after_a_store_to_another_array():
    assert not reasons(positives)


def cumulative(x: Floats, y: Floats):
    total = 0.0
    for i in gb.forall(len(x)):
        total += x[i]
        y[i] = total
    return total


def test_a_float_scan_has_the_same_bits_on_every_run(build):
    x, found = np.random.default_rng(0).random(300_001, np.float32), np.zeros((3, 300_001), "f4")
    assert {build(cumulative)(x, y) for y in found} == {found[0, -1]}
    assert (found == found[0]).all()
    np.testing.assert_allclose(found[0], np.cumsum(x, dtype=float), rtol=2e-5)


def test_one_pass_gives_the_same_bits_at_any_address(device):
    run, values = built(cumulative, WAITING_GPU), np.random.default_rng(0).random(150_003, "f4")
    x, found = np.zeros(len(values) + 4, "f4"), np.zeros((4, len(values)), "f4")
    for shift, y in enumerate(found):
        (given := x[shift : shift + len(values)])[:] = values
        assert run(given, y) == y[-1]
    assert (found == found[0]).all()
    np.testing.assert_allclose(found[0], np.cumsum(values, dtype=float), rtol=2e-6)


def gathered(x: Ints, k: Ints, y: Ints):
    total = 0
    for i in gb.forall(len(k)):
        total += x[k[i]]
        y[i] = total


@pytest.mark.long
def test_no_tile_waits_for_one_whose_check_has_failed(device):
    x, k = whole(9, np.int32), np.zeros(30_000, np.int32)
    k[:5000] = 9
    with pytest.raises(gb.KernelError, match="out of bounds"):
        built(gathered, WAITING_GPU, checked=True)(x, k, k * 0)
    with pytest.raises(gb.KernelError, match="overflow"):
        built(offsets, WAITING_GPU, checked=True)(k + 2**30, k * 0)


@pytest.mark.long
@pytest.mark.vast
def test_tiles_look_back_through_three_levels(device):
    counts = np.resize(whole(100_003, np.int32), 4_500_002)
    starts, sums = np.zeros_like(counts), counts.cumsum()
    assert built(offsets, WAITING_GPU, checked=True)(counts, starts) == sums[-1]
    np.testing.assert_array_equal(starts, sums - counts)


def test_an_exact_kernel_keeps_the_order_of_a_float_scan():
    (kernel,) = translated(cumulative)
    (warning,) = _forall.lower(replace(kernel, exact=True), Target()).diagnostics
    assert "runs in order" in warning.message


def differences(a: Ints, b: Ints):
    before, best = 0, -100
    for i in gb.forall(len(a)):
        b[i] = a[i] - a[before]
        before = i
        if a[i] > best:
            b[i], best = 77, a[i]


def test_the_last_value_and_the_best_so_far_can_be_used(device):
    assert not reasons(differences, checked=True)
    arrays = whole(20_000, np.int32, 0, 9999), np.zeros(20_000, np.int32)
    assert_as_in_python(lambda f: built(f, False, checked=True), differences, *arrays)


def twice(x: Ints):
    first = second = 1
    for i in gb.forall(len(x)):
        first += x[i]
        x[i] = first & 7
    for i in gb.forall(len(x)):
        second += x[i]
        x[i] = second + first
    return first, second


def test_one_scan_after_another(device):
    assert_as_in_python(lambda f: built(f, False), twice, whole(40_000, np.int32))


def offsets(counts: Ints, starts: Ints):
    total = 0
    for i in gb.forall(len(counts)):
        starts[i] = total
        total += counts[i]
    return total


def test_a_scan_fails_where_the_loop_in_order_overflows(device):
    kernel, counts = built(offsets, False, checked=True), np.zeros(40_000, np.int32)
    counts[[3, 20_000, 20_001, 39_000]] = -(2**31), 2**31 - 1, 2**31 - 1, 1
    assert kernel(counts, np.zeros_like(counts)) == 2**31 - 1
    counts[[39_001, 39_002]] = 1, -1
    with pytest.raises(gb.KernelError, match="overflow"):
        kernel(counts, np.zeros_like(counts))


def in_place(x: Ints):
    n = 0
    for i in gb.forall(len(x)):
        if x[i] > 0:
            x[n] = x[i]
            n += 1
    return n


def back_and_forth(x: Ints):
    n = 0
    for i in gb.forall(len(x) // 2):
        x[n] = i
        n += 1 if i % 3 else -1
    return n


def without_a_branch(x: gb.Array2D[gb.i32], out: gb.Array2D[gb.i32]):
    for i in gb.forall(len(x)):
        n = 0
        for j in gb.forall(x.shape[1]):
            out[i, n] = x[i, j]
            n += x[i, j] > 0
    n = 0
    for j in gb.forall(x.shape[1]):
        out[0, n] = x[0, j]
        n += x[0, j] < 0


def test_where_a_cursor_stands_still_the_last_store_wins(device):
    assert reasons(without_a_branch)
    x = whole((3, 700), np.int32)
    assert_as_in_python(lambda f: built(f, True), without_a_branch, x, x * 0)


@pytest.mark.parametrize("function", [in_place, back_and_forth])
def test_a_cursor_that_may_conflict_runs_in_order(cpu, function):
    assert reasons(function)
    assert_as_in_python(lambda f: built(f, False), function, whole(999, np.int32))


class Affine(NamedTuple):
    scale: gb.i32
    shift: gb.i32


def then(f, g):
    return Affine(f.scale * g.scale % 1009, (f.shift * g.scale + g.shift) % 1009)


def longer(a, b):
    """Of two spans, the first that is the longest."""
    if b[1] - b[0] > a[1] - a[0]:
        return b
    return a


def combined(a: Ints, b: Ints, out: Ints):
    step, span, total = Affine(gb.i32(1), gb.i32(5)), (0, 0), 0
    for i in gb.forall(len(a)):
        step = gb.combine(then, step, Affine(a[i], b[i]))
        if a[i] & 1:
            span = gb.combine(longer, span, (i, i + b[i]))
        total += a[i]
        out[i] = step.shift
    return step.shift, span[0], span[1], total


def test_an_associative_operation_need_not_commute(build):
    assert not reasons(combined, checked=True)
    for size in (0, 1, 1025, 33_000):
        arrays = whole(size, np.int32, 1, 999), whole(size, np.int32, 0, 999, seed=1)
        assert_as_in_python(build, combined, *arrays, np.zeros(size, np.int32), checked=True)


def powers(a: Ints):
    total = 1
    for i in gb.forall(len(a)):
        total = gb.combine(lambda p, q: p * q % 1_000_003, total, a[i])
    return total


def test_an_overflow_in_another_grouping_is_no_wrong_result(cpu):
    with pytest.raises(gb.KernelError, match="overflow"):
        built(powers, False, checked=True)(np.full(50_000, 3, np.int32))


def then_exactly(f, g):
    return Affine(f.scale * g.scale, f.shift * g.scale + g.shift)


def unread_scale(a: Ints):
    step = Affine(gb.i32(1), gb.i32(0))
    for i in gb.forall(len(a)):
        step = gb.combine(then_exactly, step, Affine(a[i], a[i] - 2))
    return step.shift


def test_a_field_that_only_the_joins_read_is_checked_too(cpu):
    with pytest.raises(gb.KernelError, match="overflow"):
        built(unread_scale, False, checked=True)(np.full(50_000, 2, np.int32))


def item_from_the_state(a: Ints):
    total = 1
    for i in gb.forall(len(a)):
        total = gb.combine(lambda p, q: (p + q) % 1009, total, a[i] * total)
    return total


def sometimes_kept(a: Ints):
    total = 1
    for i in gb.forall(len(a)):
        new = gb.combine(lambda p, q: (p + q) % 1009, total, a[i])
        if a[i] > 3:
            total = new
    return total


@pytest.mark.parametrize("function", [item_from_the_state, sometimes_kept])
def test_a_combination_that_is_no_plain_fold_runs_in_order(cpu, function):
    assert reasons(function)
    assert_as_in_python(lambda f: built(f, False), function, whole(999, np.int32, 0, 9))


@gb.kernel
def outside_a_forall(a: Ints):
    a[gb.thread_idx.x] = gb.combine(max, a[gb.thread_idx.x], 3)


def test_elsewhere_combine_is_a_plain_call(device):
    outside_a_forall[1, 6](a := np.arange(6, dtype=np.int32))
    assert a.tolist() == [3, 3, 3, 3, 4, 5]
