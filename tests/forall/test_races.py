"""A `forall` gives the sequential result, and stays parallel wherever that can be shown safe."""

import contextlib
import json
import warnings
from unittest import mock

import numpy as np
import pytest

import gpubuild as gb
from forall.building import assert_as_in_python, built, lowered, main_stages, reasons, whole
from gpubuild import ir

Ints, Floats, Grid = gb.Array[gb.i32], gb.Array[gb.f32], gb.Array2D[gb.i32]
Flags, Matrix = gb.Array[bool], gb.Array2D[gb.f32]


def in_order_stages(function, **options):
    """How many stages hold a whole loop for one thread."""
    return sum(
        stage.block == (1, 1, 1) and any(isinstance(s, ir.Loop) for s in ir.walk(stage.body))
        for stage in main_stages(function, **options)
    )


def has_inspector(function, **options):
    return '"reserve"' in json.dumps(lowered(function, **options).plan)


def proved(a: Ints, b: Ints, g: Grid, n: int, m: int):
    for i, j in gb.forall(n, m):
        a[i * m + j] = 2 * a[i * m + j] + 1
    for i in gb.forall(n):
        for j in range(m):
            a[j * n + i] = 2 * a[j * n + i] + 1
    for i, j, k in gb.forall(n, m, 3):
        a[(i * m + j) * 3 + k] = i - a[(i * m + j) * 3 + k]
    for i in gb.forall(n):
        b[(i + 5) % n] = a[i]
    for i in gb.forall(n):
        if (other := i ^ 4) > i:
            a[i], a[other] = a[other], a[i]
    for i in gb.forall(n):
        low = i // 8 * 16 + i % 8
        a[low], a[low + 8] = a[low] + a[low + 8], a[low] - a[low + 8]
    for i in gb.forall(n):
        for j in range(1, m):
            g[i, j] = g[i, j - 1] + g[i, b[j] & 3]
    for i in gb.forall(n):
        out = a if b[i] > 0 else b
        out[i] = i


@pytest.mark.parametrize("checked", [False, True])
def test_loops_that_are_proved_independent_need_no_test(checked):
    assert not reasons(proved, checked=checked)
    assert not in_order_stages(proved, checked=checked)


@pytest.mark.long
def test_proved_loops_give_the_sequential_result(cpu):
    arrays = whole(3000, np.int32), whole(99, np.int32), whole((77, 9), np.int32)
    assert_as_in_python(lambda f: built(f, False), proved, *arrays, 77, 9)


def commuting(k: Ints, x: Floats, o: Matrix, c: Grid, seen: Flags):
    for i in gb.forall(len(k) - 1):
        a, b, v = k[i], k[i + 1], x[i]
        o[0, a] = np.maximum(o[0, a], v)
        o[1, a] = v if v > o[1, a] else o[1, a]
        o[2, a] = np.fmin(v, o[2, a])
        o[3, a], o[4, a] = o[3, a] + v, o[4, a] + 1
        seen[a] = seen[a] or v > 800
        c[0, a] = min(c[0, a] + 1, 100)
        c[1, a], c[1, b] = c[1, a] + 1, c[1, b] - 1
        if c[2, a] < 90:
            c[2, a] += 2
        c[3, a] = c[3, a] + 1 if v > 0 else c[3, a] - b


@pytest.mark.parametrize("checked", [False, True])
def test_updates_that_commute_are_atomic_however_they_are_spelled(device, checked):
    assert not reasons(commuting, checked=checked)
    assert not in_order_stages(commuting, checked=checked)
    k, x = whole(3000, np.int32, 0, 8), whole(3000, low=-900, high=803)
    x[np.flatnonzero(k == 5)[[3, 40]]] = np.nan
    o = np.zeros((5, 8), "f4")
    o[:, 6] = np.nan
    arrays = k, x, o, np.ones((4, 8), "i4"), np.zeros(8, bool)
    assert_as_in_python(lambda f: built(f, False, checked=checked), commuting, *arrays)


def rows_at_once(k: Ints, x: Floats, o: Matrix):
    for i in gb.forall(len(k)):
        o[k[i]] = o[k[i], 0] + x[i], o[k[i], 1] + 1


def test_a_row_that_is_stored_as_a_tuple_is_updated_atomically(device):
    assert not in_order_stages(rows_at_once)
    arrays = whole(3000, np.int32, 0, 8), whole(3000), np.zeros((8, 2), "f4")
    assert_as_in_python(lambda f: built(f, False), rows_at_once, *arrays)


def counted(k: Ints, w: Ints, counts: Ints, sums: Ints):
    for i in gb.forall(len(k)):
        counts[k[i]] += 1
        sums[k[i]] += w[i]


def test_an_atomic_sum_is_checked_for_overflow(device):
    assert any(ir.shared_layout(stage).offsets for stage in main_stages(counted, checked=True))
    kernel, top = built(counted, False, checked=True), 2**31 - 1
    for size in (5, 9000):
        k, ones = np.zeros(size, np.int32), np.ones(size, np.int32)
        totals = np.full((2, 1), top - size, np.int32)
        kernel(k, ones, *totals)
        assert totals.tolist() == [[top], [top]]
        for w, starts in ((ones, (top - 4, 0)), (ones, (0, top - 4)), (ones << 30, (0, 0))):
            with pytest.raises(gb.KernelError, match="overflows"):
                kernel(k, w, *(np.array([start], np.int32) for start in starts))


def several_terms(k: Ints, u: Ints, v: Ints, sums: Ints, differences: Ints):
    for i in gb.forall(len(k)):
        sums[k[i]] = sums[k[i]] + u[i] + u[i]
        differences[k[i]] -= v[i]


def test_the_terms_of_an_atomic_sum_do_not_wrap(device):
    def run(u, v):
        totals = np.zeros((2, 1), np.int32)
        built(several_terms, False, checked=True)(*np.int32([[0], [u], [v]]), *totals)
        return totals.ravel().tolist()

    assert run(2**30 - 1, 1 - 2**31) == [2**31 - 2, 2**31 - 1]
    for u, v in ((2**30, 0), (0, -(2**31))):
        with pytest.raises(gb.KernelError, match="overflows"):
            run(u, v)


def doubling(a: Ints, b: Ints, k: int):
    d = 1
    while d < len(a):
        for i in gb.forall(range(d, len(a))):
            a[i] = (a[i] + a[i - d]) % 1000
        d *= 2


def chosen(a: Ints, b: Ints, k: int):
    out = a if k > 0 else b
    for i in gb.forall(range(1, len(a))):
        out[i] = a[i - 1] + 1


def blur(a: Ints, b: Ints, k: int):
    for i in gb.forall(range(k, len(a) - k)):
        total = 0
        for d in range(-k, k + 1):
            total += a[i + d]
        a[i] = total % 100


def offset(a: Ints, b: Ints, k: int):
    total = 0
    for i in gb.forall(200):
        a[2 * i] = a[2 * i + k] + 1
        total += a[2 * i]
    return total


def from_the_end(a: Ints, b: Ints, k: int):
    for i in gb.forall(range(-k, len(a))):
        a[i] += i


def pitch(a: Ints, b: Ints, k: int):
    for i, j in gb.forall(4, 7):
        a[i * k + j] = i


@pytest.mark.parametrize("function", [doubling, chosen, blur, offset, from_the_end, pitch])
def test_a_conflict_that_depends_on_arguments_is_guarded(device, function):
    assert not reasons(function) and not has_inspector(function)
    for k in (0, 1, 2, 7, 100):
        arrays = whole(500, np.int32), whole(500, np.int32, seed=1)
        assert_as_in_python(lambda f: built(f, False), function, *arrays, k)


@contextlib.contextmanager
def launches():
    """The block sizes of the stages that are launched."""
    from gpubuild_runtime._launch.stage import LoadedStage

    sizes, bind = [], LoadedStage.bind

    def noting(stage, grid, block, *rest):
        sizes.append(block[0])
        return bind(stage, grid, block, *rest)

    with mock.patch.object(LoadedStage, "bind", noting):
        yield sizes


@pytest.mark.parametrize(
    ("function", "safe", "conflicting"),
    [(chosen, [0], [1]), (blur, [0], [1]), (from_the_end, [0], [1]), (pitch, [7, 9], [0, 6])],
)
def test_a_guard_lets_the_loop_run_in_parallel_where_it_can(cpu, function, safe, conflicting):
    for k in safe + conflicting:
        with launches() as sizes:
            built(function, False)(np.zeros(500, np.int32), np.zeros(500, np.int32), k)
        assert (max(sizes) > 1) == (k in safe), k


def test_a_launch_says_that_its_arguments_put_a_long_loop_in_order(cpu):
    kernel, a = gb.kernel(chosen), np.zeros(20_000, np.int32)
    with warnings.catch_warnings(action="error"):
        kernel(a, a.copy(), 0)
        kernel(a[:99], a.copy(), 1)
    line = chosen.__code__.co_firstlineno + 2
    with pytest.warns(RuntimeWarning, match=f"test_races.py:{line} runs in order"):
        kernel(a, a.copy(), 1)


def far_in_the_third_index(a: gb.Array3D[gb.i32]):
    for i, j, m in gb.forall(a.shape[0], a.shape[1], range(8, a.shape[2])):
        a[i, j, m] = a[i, j, m - 8] + 1


def test_a_distance_along_any_index_is_found(device):
    assert len(reasons(far_in_the_third_index)) == 1
    a = whole((2, 3, 70), np.int32)
    assert_as_in_python(lambda f: built(f, False), far_in_the_third_index, a)


def permuted(p: Ints, q: Ints, a: Ints, turns: Ints):
    for i in gb.forall(len(p)):
        a[p[i]] = (3 * a[p[i]] + i) % 1000
        turns[i] = gb.atomic_add(turns, len(p), 1)


def sweep(p: Ints, q: Ints, a: Ints, turns: Ints):
    total = 0
    for i in gb.forall(len(p)):
        a[p[i]] = (a[q[i]] + a[p[i]]) % 1000
        total += a[p[i]]
        turns[i] = gb.atomic_add(turns, len(p), 1)
    return total


def masked(p: Ints, q: Ints, a: Ints, turns: Ints):
    for i in gb.forall(range(1, len(p))):
        if q[i] & 1:
            a[i] = a[i - 1] + 1


def winners(p: Ints, q: Ints, a: Ints, turns: Ints):
    for i in gb.forall(len(p)):
        if q[i] > a[p[i]]:
            a[p[i]] = q[i]
            turns[p[i]] = i


def chased(p: Ints, q: Ints, a: Ints, turns: Ints):
    for i in gb.forall(len(p)):
        a[i] = a[abs(a[i])]


@pytest.mark.parametrize("function", [permuted, sweep, masked, winners, chased])
def test_a_conflict_that_depends_on_data_is_tested_on_the_device(device, function):
    assert not reasons(function) and has_inspector(function)
    assert '"fetch"' not in json.dumps(lowered(function).plan) or function is sweep
    for size in (0, 40, 700):  # The shadow array has to grow.
        order = np.random.default_rng(size).permutation(2 * size).astype(np.int32)
        apart, few = np.split(order, 2), whole((2, size), np.int32, 0, 9)
        once = apart[0].copy()
        once[-1:] = apart[0][:1]
        odd = np.arange(size, dtype=np.int32)
        for p, q in (apart, few, (once, apart[1]), (apart[0], np.roll(apart[0], 1)), (odd, odd)):
            a, turns = whole(2 * size + 9, np.int32), np.zeros(2 * size + 9, np.int32)
            expected, wanted = a.copy(), turns.copy()
            result = function(p, q, expected, wanted)
            assert built(function, False)(p, q, a, turns) == result
            np.testing.assert_array_equal(a, expected)
            np.testing.assert_array_equal(np.sort(turns), np.sort(wanted))


def red_black(p: Ints, q: Ints, a: Ints, marks: Ints):
    for i in gb.forall(len(p)):
        a[p[i]] = a[q[i]] + 1
        marks[i] = gb.atomic_add(marks, len(p), 1) - gb.atomic_add(marks, len(p), 0)


def test_only_a_real_conflict_runs_in_order(cpu):
    """In order, no iteration comes between another's two atomic operations."""
    evens = np.arange(0, 200, 2, dtype=np.int32)
    for q, is_parallel in ((evens + 1, True), (evens, True), (np.roll(evens, 1), False)):
        marks = np.zeros(101, np.int32)
        built(red_black, False)(evens, q, np.zeros(200, np.int32), marks)
        assert (marks[:-1] != -1).any() == is_parallel


def ragged(offsets: Ints, values: Floats, out: Floats):
    for i in gb.forall(len(offsets) - 1):
        top = -99.0
        for k in range(offsets[i], offsets[i + 1]):
            top = max(top, values[k])
        for k in range(offsets[i], offsets[i + 1]):
            values[k] = top - values[k]
        out[i] = top


@pytest.mark.parametrize("checked", [False, True])
def test_ragged_rows_need_only_their_offsets_tested(device, checked):
    assert not reasons(ragged, checked=checked) and not has_inspector(ragged, checked=checked)
    offsets = np.cumsum(whole(300, np.int32, 0, 5), dtype=np.int32)
    for given in (offsets, offsets % 50, offsets - 5, offsets[:1]):
        arrays = given, whole(offsets[-1] - 5 * (given[0] < 0)), np.zeros(300, "f4")
        assert_as_in_python(lambda f: built(f, False, checked=checked), ragged, *arrays)


def fixed_elements(x: Ints, out: Ints, n: int):
    for i in gb.forall(len(x)):
        if x[i] == 3:
            out[0] = i
        if x[i] > out[1]:
            out[1] = x[i]
            out[2] = i
        out[3] += x[i]
        if n > 0:
            out[99] = i


@pytest.mark.parametrize("checked", [False, True])
def test_an_element_that_is_always_the_same_is_a_reduction(device, checked):
    assert not reasons(fixed_elements, checked=checked)
    assert not in_order_stages(fixed_elements, checked=checked)
    for size in (0, 3000):
        arrays = whole(size, np.int32), np.zeros(4, np.int32)
        assert_as_in_python(lambda f: built(f, False, checked=checked), fixed_elements, *arrays, 0)


def replaced_by_nan(x: Floats, y: Floats, start: gb.f32):
    high = low = late = start
    for i in gb.forall(len(x)):
        if not x[i] <= high:
            high = x[i]
        low = min(x[i], low)
    for i in gb.forall(len(x)):
        late = max(abs(x[i] - y[i]), late)
        y[i] = x[i]
    return high, low, late


def test_an_extreme_that_forgets_at_a_nan_is_as_in_python(build):
    assert not reasons(replaced_by_nan)
    for places in ([], [0], [700], [5, 1400], [1499]):
        x = whole(1500, low=-5000, high=5000)
        x[places] = np.nan
        for start in (0, np.nan):
            assert_as_in_python(build, replaced_by_nan, x, whole(1500), np.float32(start))
    assert_as_in_python(build, replaced_by_nan, x[:0], x[:0], np.float32(np.nan))


def promised(p: Ints, x: Ints, y: Ints):
    for i in gb.forall(len(p), independent=True):
        y[p[i]] = 2 * y[p[i]] + 1
        y[p[i]] += x[p[i]]


def promised_in_vain(a: Ints):
    for i in gb.forall(range(1, len(a)), independent=True):
        a[i] = a[i - 1]


def test_a_promise_needs_no_proof_and_lets_arguments_overlap(device):
    assert not reasons(promised_in_vain)
    assert not has_inspector(promised) and not in_order_stages(promised)
    p, a = np.arange(0, 900, 3, dtype=np.int32), whole(901, np.int32)
    for shift in (0, 1):
        found, expected = a.copy(), a.copy()
        promised(p, expected[shift:], expected)
        with warnings.catch_warnings(action="error"), launches() as sizes:
            built(promised, False)(p, found[shift:], found)
        np.testing.assert_array_equal(found, expected)
        assert min(sizes) > 1
