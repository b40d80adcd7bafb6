"""The schedules that only a CPU gets, each at the shapes that select it."""

import numpy as np
import pytest

import gpubuild as gb
from forall.building import assert_as_in_python, built, main_stages, whole

Ints, Matrix, Images = gb.Array[gb.i32], gb.Array2D[gb.i32], gb.Array4D[gb.i32]


@pytest.fixture
def build(cpu):
    return lambda function: built(function, False, checked=True)


def add_bias(x: Images, bias: Ints, y: Images) -> None:
    for n, c, h, w in gb.forall(y.shape):
        y[n, c, h, w] = x[n, c, h, w] + bias[c]


@pytest.mark.parametrize("shape", [(2, 3, 5, 7), (2, 3, 40, 2), (3, 2, 2, 45), (2, 0, 3, 3)])
def test_four_indices_are_fused_unless_an_array_is_larger(build, shape):
    bias, y = whole(shape[1], np.int32), np.zeros(shape, np.int32)
    for margin in (0, 1):
        assert_as_in_python(build, add_bias, whole(np.add(shape, margin), np.int32), bias, y)
    x = whole(shape, np.int32)
    build(add_bias)(y := x.copy(), bias, y)
    np.testing.assert_array_equal(y, x + bias[:, None, None])


def shuffled(x: gb.Array5D[gb.i32], y: gb.Array5D[gb.i32]) -> None:
    for a, b, c, d, e in gb.forall(x.shape):
        y[e, c, a, d, b] = x[a, b, c, d, e] * 7 + a - c + 2 * d


def test_indices_that_cannot_be_fused_come_by_division(build):
    for shape in ((2, 3, 4, 5, 6), (1, 33, 3, 1, 40)):
        x = whole(shape, np.int32)
        assert_as_in_python(build, shuffled, x, x.transpose(4, 2, 0, 3, 1).copy())


def differences(x: Matrix, y: Matrix) -> None:
    for i, j in gb.forall(len(y), range(1, y.shape[1])):
        y[i, j] = x[i, j] - x[i, j - 1]


def raised(x: Matrix, y: Matrix) -> None:
    for i, j in gb.forall(x.shape, independent=True):
        y[i, j] = x[i, j] + i + 1


@pytest.mark.parametrize("width", [20, 33, 34, 64, 100])
def test_a_rows_last_tile_overlaps_only_where_that_changes_nothing(build, width):
    x = whole((5, width), np.int32)
    assert_as_in_python(build, differences, x, x * 0)
    build(raised)(y := x.copy(), y)
    np.testing.assert_array_equal(y, x + np.arange(1, 6)[:, None])


def turned(points: Matrix, out: Matrix) -> None:
    for i in gb.forall(len(points)):
        out[i, 0], out[i, 2] = -points[i, 2], points[i, 0]


def test_a_loop_that_only_scatters_has_no_vectors(build):
    assert_as_in_python(build, turned, whole((70, 3), np.int32), whole((70, 4), np.int32))
    assert [stage.block for stage in main_stages(turned, False)] == [(1, 1, 1)]


def every_third(x: Ints, y: Ints) -> None:
    for i in gb.forall(len(x)):
        y[3 * i + 1] = x[i]


def test_spaced_stores_leave_what_lies_between(build):
    for n in (31, 64, 101):
        assert_as_in_python(build, every_third, whole(n, np.int32), whole(3 * n - 1, np.int32))


def running(x: Matrix, sums: Matrix) -> None:
    for i in gb.forall(len(x)):
        total = 5
        for j in range(x.shape[1]):
            total += x[i, j]
            sums[i, j] = total


def compacted(x: Matrix, kept: Matrix, counts: Ints) -> None:
    for i in gb.forall(len(x)):
        n = 0
        for j in range(x.shape[1]):
            if x[i, j] > 0:
                kept[i, n] = x[i, j]
                n += 1
        counts[i] = n


@pytest.mark.parametrize("width", [0, 31, 32, 77, 256, 1001])
def test_scans_along_rows(build, width):
    x = whole((3, width), np.int32)
    assert_as_in_python(build, running, x, x * 0)
    assert_as_in_python(build, compacted, x, x * 0 - 1, np.zeros(3, np.int32))


def chased(links: Ints, path: Ints) -> None:
    at = 0
    for k in range(len(path)):
        path[k] = at = links[at]


def test_scalar_code_counts_from_the_end_and_keeps_its_checks(build):
    assert_as_in_python(build, chased, np.int32([-1, 0, -4, -2]), np.zeros(7, np.int32))
    for wrong in (-5, 4):
        with pytest.raises(gb.KernelError, match=f"index {wrong} "):
            build(chased)(np.int32([1, wrong, 0, 0]), np.zeros(7, np.int32))
