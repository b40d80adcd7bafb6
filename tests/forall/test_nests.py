"""Loops in loops: those that become one, that a warp shares, and that a thread folds."""

import numpy as np

import gpubuild as gb
from forall.building import assert_as_in_python, main_stages, reasons, whole
from gpubuild import ir

Ints, Grid = gb.Array[gb.i32], gb.Array2D[gb.i32]
Floats, Matrix = gb.Array[gb.f32], gb.Array2D[gb.f32]
SHAPES = ((0, 40), (3, 0), (1, 1), (70, 5), (3, 24), (5, 32), (37, 97), (2, 1301))


def count(function, operation, on_gpu=True, **options):
    """For each stage, how many times it has an operation."""
    return [
        sum(getattr(s, "operation", None) == operation for s in ir.walk(stage.body))
        for stage in main_stages(function, on_gpu, **options)
    ]


def inner_loops(function):
    return sum(isinstance(s, ir.Loop) for s in ir.walk(main_stages(function)[0].body))


def by_rows(a: Grid, scale: Ints, out: Grid):
    total, best, row, column = 0, -999, -1, -1
    for i in gb.forall(a.shape[0]):
        factor = scale[i]
        for j in range(1, a.shape[1]):
            out[i, j] = v = a[i, j] * factor - a[i, j - 1]
            total += v
            if v > best:
                best, row, column = v, i, j
    return total, best, row, column


def scaled_rows(a: Grid, scale: Ints, out: Grid):
    for i in gb.forall(a.shape[0]):
        factor = scale[i]
        for j in range(a.shape[1]):
            out[i, j] = a[i, j] * factor


def scaled_plane(a: Grid, scale: Ints, out: Grid):
    for i, j in gb.forall(a.shape[0], a.shape[1]):
        out[i, j] = a[i, j] * scale[i]


def test_a_walk_along_a_row_becomes_an_index(build):
    assert inner_loops(scaled_rows) == inner_loops(scaled_plane)
    assert not reasons(by_rows)
    for shape in SHAPES:
        arrays = whole(shape, np.int32), whole(shape[0], np.int32, seed=1), np.ones(shape, np.int32)
        assert_as_in_python(build, by_rows, *arrays)


def dependent_rounds(a: Grid, b: Grid, k: Ints):
    """`a` and `b` may be one array, since each iteration keeps to its row."""
    for i in gb.forall(a.shape[0]):
        for j in range(1, a.shape[1]):
            b[i, j] = a[i, j - 1] + 1
    for i in gb.forall(a.shape[0]):
        carry = 0
        for j in range(a.shape[1]):
            carry = (carry + a[i, j]) & 255
            a[i, j] = carry
    for i in gb.forall(a.shape[0]):
        for j in range(a.shape[1]):
            b[i, k[j]] = a[i, j] + j


def test_rounds_that_may_depend_on_each_other_keep_their_order(build):
    assert not reasons(dependent_rounds)
    a, k = whole((35, 131), np.int32), whole(131, np.int32, 0, 131)
    expected = a.copy()
    dependent_rounds(expected, expected, k)
    build(dependent_rounds)(a, a, k)
    np.testing.assert_array_equal(a, expected)


def row_statistics(a: Grid, x: Matrix, out: Grid, counts: Ints):
    highest, row = -1, -1
    for i in gb.forall(a.shape[0]):
        total, top, where, last, j = 0, -5.0, -1, -1, 2
        while j < a.shape[1]:
            total += a[i, j]
            if x[i, j] > top:
                top, where = x[i, j], j
            if a[i, j] == 3:
                last = j
            counts[a[i, j] & 7] += 1
            j += 1
        out[i, 0], out[i, 1], out[i, 2], out[i, 3] = total, where, last, j
        if total & 1:
            continue
        for k in range(a.shape[1]):
            a[i, k] -= total
        if a.shape[1]:
            out[i, 0] += a[i, a.shape[1] - 1]
        counts[8] += 1
        if total > highest:
            highest, row = total, i
    return highest, row


def test_a_warp_shares_the_rounds_of_a_row(build):
    assert not reasons(row_statistics)
    assert any(count(row_statistics, "shuffle")) and any(count(row_statistics, "shuffle", False))
    for shape in SHAPES:
        x = whole(shape, seed=1)
        x[:, ::7] = np.nan
        arrays = whole(shape, np.int32), x, np.zeros((shape[0], 4), np.int32), np.ones(9, np.int32)
        assert_as_in_python(build, row_statistics, *arrays)


def sums_in_order(a: Matrix, y: Floats):
    for i in gb.forall(len(y)):
        total = 0.0
        for j in range(a.shape[1]):
            total += a[i, j]
        y[i] = total


def sums_in_any_order(a: Matrix, y: Floats):
    for i in gb.forall(len(y)):
        total = 0.0
        for j in gb.forall(a.shape[1]):
            total += a[i, j]
        y[i] = total


def test_only_an_inner_forall_lets_a_float_sum_change_its_order(build):
    assert any(count(sums_in_any_order, "shuffle", index=gb.i64))
    for shape in ((0, 40), (3, 0), (70, 5), (37, 97), (301, 515)):
        a, y = whole(shape), np.ones(shape[0], np.float32)
        build(sums_in_any_order, index=gb.i64)(a, y)
        np.testing.assert_array_equal(y, a.sum(axis=1))
    a = np.random.default_rng(0).random(shape, np.float32)
    build(sums_in_order)(a, y)
    np.testing.assert_array_equal(y, np.cumsum(a, axis=1)[:, -1])


def relaxation(a: Grid, reach: Ints):
    for i in gb.forall(a.shape[0], independent=True):
        if reach[a[i, 0]] > 0:
            total = 0
            for j in range(a.shape[1]):
                total += a[i, j]
            reach[a[i, 1]] += total


def test_lanes_do_not_share_an_iteration_in_which_they_could_load_different_values():
    assert not reasons(relaxation)
    assert not any(count(relaxation, "shuffle"))


def margins(a: Matrix, rows: Floats, columns: Floats, seen: gb.Array[bool]):
    for i, j in gb.forall(a.shape[0], a.shape[1]):
        rows[i] += a[i, j]
    for i, j in gb.forall(a.shape[0], a.shape[1]):
        columns[j] -= a[i, j]
        seen[j & 1] |= a[i, j] > 50


def test_a_thread_folds_the_index_that_shares_an_element(build):
    assert not reasons(margins)
    for shape in ((0, 20_000), (2000, 0), (9, 7), (1023, 33), (1025, 99), (1500, 3), (5, 16_385)):
        a, seen = whole(shape), np.zeros(2, bool)
        a[2:3, 1:2] = 99
        rows, columns = (np.ones(size, np.float32) for size in shape)
        build(margins)(a, rows, columns, seen)
        np.testing.assert_array_equal(rows, 1 + a.sum(axis=1))
        np.testing.assert_array_equal(columns, 1 - a.sum(axis=0))
        assert seen.tolist() == [False, a.size > 0]


def test_a_folded_loop_has_no_atomics_and_never_writes_back_a_flag_that_it_read():
    statements = [list(ir.walk(stage.body)) for stage in main_stages(margins)]
    assert not any(isinstance(s, ir.Atomic) for s in statements[0])
    loads = [s for stage in statements for s in stage if isinstance(s, ir.Load)]
    assert not any(load.result.type is ir.BOOL for load in loads)
