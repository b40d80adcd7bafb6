"""Rows, columns, ragged rows, transposes and wide runs, each at the shapes that select it."""

import numpy as np
import pytest

import gpubuild as gb
from benchmarks import loop_kernels as loops
from forall.building import assert_as_in_python, built, main_stages, whole
from gpubuild import ir
from gpubuild_runtime._launch.stage import LoadedStage

Ints, Matrix, Cube = gb.Array[gb.i32], gb.Array2D[gb.i32], gb.Array3D[gb.i32]
ROWS = [(3, 5), (9, 12), (70, 64), (4, 101), (5, 301), (3, 1024), (2, 4999), (20, 600), (1, 70_000)]
COLUMNS = [(5, 40), (40, 3), (300, 70), (3000, 33), (9000, 1)]


@pytest.fixture
def build(device):
    return lambda function: built(function, True, checked=True)


@pytest.fixture
def launched(monkeypatch):
    """The stages that have run."""
    stages, bind = set(), LoadedStage.bind
    monkeypatch.setattr(LoadedStage, "bind", lambda s, *rest: stages.add(s) or bind(s, *rest))
    return stages


def centre(x: Matrix, y: Matrix) -> None:
    rows, n = x.shape
    for i in gb.forall(rows):
        top, at = -99, 0
        for j in gb.forall(n):
            if x[i, j] > top:
                top, at = x[i, j], j
        below = 0
        for j in gb.forall(n):
            below += top - x[i, j]
        for j in gb.forall(n):
            y[i, j] = x[i, j] * 3 + below - at


@pytest.mark.long
def test_a_row_gets_lanes_a_block_or_several(build, launched):
    for shape in ROWS:
        x = whole(shape, np.int32, -90, 90)
        assert_as_in_python(build, centre, x, np.zeros_like(x))
    # One thread; lanes and a block, each wide or not; three stages; and where blocks are
    # small, one that keeps nothing.
    assert len(launched) in (8, 9)


def reverse_sums(x: Matrix, y: Matrix, skip: Ints) -> int:
    rows, n = x.shape
    total = 0
    for i in gb.forall(rows):
        if skip[i]:
            continue
        for j in gb.forall(n):
            y[i, j] = x[i, j] + (j & 7)
        own = 0
        for j in gb.forall(n):
            own += y[i, n - 1 - j] * (j & 3)
        total += own % 7
    return total


@pytest.mark.long
def test_rows_may_branch_read_their_own_stores_and_feed_a_reduction(build):
    for shape in [*ROWS, (5000, 13)]:
        x, skip = whole(shape, np.int32), np.arange(shape[0], dtype=np.int32) % 3 // 2
        assert_as_in_python(build, reverse_sums, x, np.zeros_like(x), skip)


def row_totals(x: gb.Array2D[gb.f32], y: gb.Array[gb.f32]) -> None:
    for i in gb.forall(len(x)):
        total = 0.0
        for j in gb.forall(x.shape[1]):
            total += x[i, j]
        y[i] = total


def test_a_float_sum_does_not_change_with_the_address(build):
    for rows, n in ((7, 128), (3, 2048)):
        values = np.random.default_rng(0).normal(size=rows * n).astype(np.float32)
        room, sums = np.zeros(rows * n + 3, np.float32), np.zeros((4, rows), np.float32)
        for shift in range(4):
            (x := room[shift : shift + rows * n])[:] = values
            build(row_totals)(x.reshape(rows, n), sums[shift])
        assert (sums == sums[0]).all()
        np.testing.assert_allclose(sums[0], values.reshape(rows, n).sum(1, float), atol=1e-4)


def spread(x: Matrix, out: Ints) -> None:
    rows, n = x.shape
    for j in gb.forall(n):
        least, at = 99, -1
        for i in gb.forall(rows):
            if x[i, j] <= least:
                least, at = x[i, j], i
        total = 0
        for i in gb.forall(rows):
            total += x[i, j] - least
        out[j] += total * 2 + at


def test_columns_are_shared_and_split(build, launched):
    for shape in COLUMNS:
        assert_as_in_python(build, spread, whole(shape, np.int32), whole(shape[1], np.int32))
    assert len(launched) == 5  # One thread, a block, and three stages.


def closest_pair(x: Ints, y: Ints) -> int:
    total = 0
    for i in gb.forall(len(x)):
        best = 1 << 30
        for j in gb.forall(len(y)):
            best = min(best, abs(x[i] - y[j]))
        total += best
    return total


@pytest.mark.long
def test_few_iterations_with_long_loops_may_feed_a_reduction(build):
    for n, m in ((1, 9000), (45, 2100), (300, 50), (5, 3)):
        x, y = whole(n, np.int32, 0, 10**6), whole(m, np.int32, 0, 10**6, seed=1)
        assert_as_in_python(build, closest_pair, x, y)


@pytest.mark.parametrize("as_for_gpu", [True, False])
def test_ragged_rows(device, as_for_gpu):
    run = built(loops.sparse_product.function, as_for_gpu, checked=True)
    rng = np.random.default_rng(0)
    for usual in (2, 9, 150):
        lengths = rng.integers(0, 2 * usual, 600)
        lengths[[0, 17, 18, 599]] = 5000, 300, 2500, 0
        starts = np.r_[0, lengths.cumsum()].astype(np.int32)
        columns = rng.integers(-50, 50, starts[-1], np.int32)
        values, x, y = whole(starts[-1]), whole(50), np.full(600, np.nan, np.float32)
        run(starts, columns, values, x, y)
        sums = np.r_[0, (values * x[columns]).cumsum(dtype=float)]
        np.testing.assert_array_equal(y, np.diff(sums[starts]))
    starts[0] = -40  # Its row begins near the end.
    run(starts, columns, values, x, y)
    assert y[0] == sums[starts[1]] + sums[-1] - sums[-41]
    columns[3000] = 50
    with pytest.raises(gb.KernelError, match="index 50 is out of bounds for `x`"):
        run(starts, columns, values, x, y)


def permute(x: Cube, bias: Ints, y: Cube) -> None:
    for n, c, p in gb.forall(x.shape[0], x.shape[1], x.shape[2]):
        y[n, p, c] ^= x[n, c, p] ^ bias[c]


def test_a_permutation_goes_through_shared_memory(build, launched):
    for shape in ((2, 70, 33), (1, 12, 130), (3, 64, 64), (2, 3, 40)):
        y = whole((shape[0], shape[2], shape[1]), np.int32, seed=1)
        assert_as_in_python(build, permute, whole(shape, np.int32), whole(shape[1], np.int32), y)
    assert len(launched) == 2


def add_bias(x: gb.Array2D[gb.f16], bias: gb.Array[gb.f16], y: gb.Array2D[gb.f16]) -> None:
    for i, j in gb.forall(x.shape[0], x.shape[1]):
        y[i, j] = x[i, j] + bias[j]


def test_runs_of_a_row_are_wide_if_the_shapes_allow(build, launched):
    for shape, width in (((5, 24), 24), ((70, 64), 72), ((5, 24), 25), ((3, 7), 7)):
        x, y = whole(shape, np.float16), np.zeros((shape[0], width), np.float16)
        assert_as_in_python(build, add_bias, x, whole(shape[1], np.float16), y)
    assert len(launched) == 2


def to_shares(x: gb.Array2D[gb.f32], y: gb.Array2D[gb.f32]) -> None:
    rows, n = x.shape
    for i in gb.forall(rows):
        total = 0.0
        for j in gb.forall(n):
            total += x[i, j]
        for j in gb.forall(n):
            y[i, j] = x[i, j] / total


@pytest.mark.long
def test_rows_in_place(build):
    for shape in ROWS:
        x = whole(shape, low=1)
        expected = x / x.sum(1, keepdims=True)
        build(to_shares)(x, x)
        np.testing.assert_array_equal(x, expected)


def running(x: Matrix, sums: Matrix, kept: Matrix, counts: Ints) -> None:
    for i in gb.forall(len(x)):
        total, n = i, 0
        for j in gb.forall(x.shape[1]):
            total += x[i, j]
            sums[i, j] = total
            if x[i, j] > 2:
                kept[i, n] = j
                n += 1
        counts[i] = n + total


@pytest.mark.long
def test_scans_and_compaction_along_rows(build, launched):
    for shape in ROWS:
        x = whole(shape, np.int32)
        assert_as_in_python(build, running, x, x * 0, x * 0, np.zeros(len(x), np.int32))
    assert len(launched) == 8  # One thread; lanes and a block, each wide or not; three stages.
    x = np.zeros((2, 2000), np.int32)
    x[1, [5, 900, 901]] = 2**31 - 2, 1, -1
    with pytest.raises(gb.KernelError, match="overflow"):
        build(running)(x, x * 0, x * 0, np.zeros(2, np.int32))


def recurrence(a: gb.Array2D[gb.f32], y: gb.Array2D[gb.f32], last: gb.Array[gb.f32]) -> None:
    for j in gb.forall(a.shape[1]):
        step = 1.0, 3.0
        for i in gb.forall(len(a)):
            sign = gb.f32(1 if a[i, j] > -7 else -1)
            step = gb.combine(lambda f, g: (f[0] * g[0], f[1] * g[0] + g[1]), step, (sign, a[i, j]))
            y[i, j] = step[1]
        last[j] = step[1]


def test_a_scan_down_columns_need_not_commute(build, launched):
    for shape in COLUMNS[:4]:
        a = whole(shape)
        assert_as_in_python(build, recurrence, a, a * 0, a[0] * 0)
    assert len(launched) == 5  # One thread, a block, and three stages.


def row_sums_so_far(x: gb.Array2D[gb.f32], y: gb.Array2D[gb.f32]) -> None:
    for i in gb.forall(len(x)):
        np.cumsum(x[i], out=y[i])


@pytest.mark.long
def test_a_float_scan_does_not_change_with_the_address(build):
    for rows, n in ((7, 128), (3, 2048)):
        values = np.random.default_rng(0).random((rows, n), np.float32)
        room, sums = np.zeros(rows * n + 3, np.float32), np.zeros((4, rows, n), np.float32)
        for shift in range(4):
            (x := room[shift : shift + rows * n].reshape(rows, n))[:] = values
            build(row_sums_so_far)(x, sums[shift])
        assert (sums == sums[0]).all()
        np.testing.assert_allclose(sums[0], values.cumsum(1, float), rtol=1e-6)


def searches(x: gb.Array2D[gb.f32], out: gb.Array2D[gb.f32]) -> None:
    for i in gb.forall(len(x)):
        top, at, first = x[i, 0], 0, -1
        for j in gb.forall(x.shape[1]):
            top = max(x[i, j], top)
            if x[i, j] < x[i, at]:
                at = j
            if first < 0 and x[i, j] > 90:
                first = j
        out[i, 0], out[i, 1], out[i, 2] = top, at, first


@pytest.mark.long
def test_rows_share_extremes_by_a_key_and_those_that_restart_after_a_nan(build, launched):
    for shape in ((9, 12), (4, 101), (3, 1501), (2, 70_000)):
        x = whole(shape, low=-99, high=99)
        x[0, [3, -4]] = 99, np.nan
        assert_as_in_python(build, searches, x, np.zeros((len(x), 3), np.float32))
    assert len(launched) >= 4


def segment_shares(starts: Ints, x: Ints, y: Ints, places: Ints) -> int:
    total = 0
    for i in gb.forall(len(places)):
        places[i], top, at = -1, -99, 0
        for k in gb.forall(range(starts[i], starts[i + 1])):
            if x[k] > top:
                top, at = x[k], k
        for k in gb.forall(range(starts[i], starts[i + 1])):
            y[k] = y[k] * 3 + top - x[k]
        places[i] = at
        total += at % 5
    return total


@pytest.mark.long
def test_ragged_rows_may_store_and_feed_a_reduction(build):
    assert "ballot" in "".join(map(ir.format_kernel, main_stages(segment_shares, checked=True)))
    lengths = np.random.default_rng(0).integers(0, 30, 700)
    lengths[[0, 17, 18, 25, 699]] = 3000, 300, 900, 2100, 400
    starts = np.r_[0, lengths.cumsum()].astype(np.int32)
    x = whole(starts[-1], np.int32, -90, 90)
    assert_as_in_python(build, segment_shares, starts, x, x // 2, np.zeros(700, np.int32))


def scaled(starts: Ints, x: Ints, sums: Ints) -> None:
    for i in gb.forall(len(sums)):
        sums[i] = 1
        for k in range(starts[i], starts[i + 1]):
            sums[i] += x[k]
        for k in range(starts[i], starts[i + 1]):
            x[k] *= sums[i] % 3


@pytest.mark.long
def test_ordinary_loops_over_ragged_rows_are_shared_without_atomics(build):
    text = "".join(map(ir.format_kernel, main_stages(scaled, checked=True)))
    assert "ballot" in text and "atomic" not in text
    for starts in ([0, 3, 3, 90, 2500, 2503], [0, 40, 20, 60, -9, 5]):
        assert_as_in_python(build, scaled, np.int32(starts), whole(2503, np.int32), whole(5, "i4"))


def drained(starts: Ints, lengths: Ints, x: Ints, sums: Ints) -> None:
    for i in gb.forall(len(sums)):
        total = 0
        for k in gb.forall(range(starts[i], starts[i] + lengths[i])):
            total += x[k]
        sums[i] += total
        lengths[i] = 1000 - lengths[i]


@pytest.mark.long
def test_a_row_that_changes_its_own_length_runs_once(build):
    lengths, x = whole(300, np.int32, 0, 9), whole(1400, np.int32)
    assert_as_in_python(build, drained, np.arange(300, dtype=np.int32), lengths, x, lengths * 0)


def shifted(shifts: Ints, x: Matrix) -> None:
    for i in gb.forall(len(x)):
        shift, total = min(max(shifts[i], 0), 50), 0
        for j in gb.forall(range(50, 90)):
            x[i, j + shift] = x[i, j] + 1
            total += x[i, j]
        shifts[i] = total


@pytest.mark.long
def test_each_row_tests_its_own_dependences(build):
    assert "warp_barrier" in "".join(map(ir.format_kernel, main_stages(shifted, checked=True)))
    shifts = np.int32([0, 1, 40, 7, 39, 50])
    assert_as_in_python(build, shifted, shifts, whole((6, 140), np.int32))


def weighted(a: gb.Array2D[gb.f32], x: gb.Array[gb.f32], y: gb.Array[gb.f32]) -> None:
    for i in gb.forall(len(a)):
        y[i] = sum(a[i, k] * x[k] for k in gb.forall(len(x)))


@pytest.mark.long
def test_warps_split_a_few_long_rows(build, launched, device):
    for rows, n, shift in ((3, 70_000, 0), (3, 70_000, 1), (11, 66_001, 0), (1, 65_540, 0)):
        a, x, y = whole((rows, n)), whole(n + 1, seed=1)[shift:][:n], np.zeros(rows, np.float32)
        build(weighted)(a, x, y)
        np.testing.assert_array_equal(y, a.astype(float) @ x)
    # Two stages each: wide, narrow, and for the odd address, which a copy to a GPU does not keep.
    assert len(launched) == (6 if device.name.startswith("cpu") else 4)


def around(firsts: Ints, x: Matrix, sums: Ints) -> None:
    for i in gb.forall(len(x)):
        total = 0
        for j in gb.forall(range(firsts[i], x.shape[1])):
            x[i, j] = x[i, j] * 2 + 1
            total += x[i, j]
        sums[i] = total


@pytest.mark.long
def test_a_row_whose_indices_wrap_runs_in_order(build):
    assert "shuffle" in "".join(map(ir.format_kernel, main_stages(around, checked=True)))
    for n in (40, 900):
        firsts = np.int32([0, -1, 5, -n, -33, n])
        assert_as_in_python(build, around, firsts, whole((6, n), np.int32), firsts * 0)


def ordinary_maxima(x: gb.Array2D[gb.f32], out: gb.Array[gb.f32]) -> None:
    for i in gb.forall(len(x)):
        top = -99.0
        for j in range(i % 2 + x.shape[1] - 1):
            top = max(top, x[i, j])
        out[i] = top


def test_a_shared_ordinary_loop_keeps_the_sign_of_its_first_zero(build, launched):
    for shape in ((40, 50), (8, 700)):
        x, out = whole(shape, high=0), np.zeros(shape[0], np.float32)
        x[:6, [7, 20]] = [[-0.0, 0.0], [0.0, -0.0]] * 3
        build(ordinary_maxima)(x, out)
        expected = np.float32([max(row[: i % 2 + len(row) - 1]) for i, row in enumerate(x)])
        assert out.tobytes() == expected.tobytes()
    assert len(launched) == 2


def backward(x: gb.Array2D[gb.f32], dx: gb.Array2D[gb.f32], dw: gb.Array[gb.f32]) -> None:
    for i in gb.forall(len(x)):
        dx[i] += x[i]
        top = dx[i].max()
        for j in gb.forall(x.shape[1]):
            dw[j] += x[i, j] * top


@pytest.mark.long
def test_rows_add_to_a_common_one(build):
    for shape in ((3000, 16), (70, 101), (20, 1024), (3, 4999)):
        x = whole(shape)
        assert_as_in_python(build, backward, x, whole(shape, seed=1), whole(shape[1]))


def mirrored(x: Matrix, y: Matrix) -> None:
    rows, n = x.shape
    for i in gb.forall(rows):
        top = x[i, 0]
        for j in range(n):
            y[i, j] = x[i, n - 1 - j] + top


@pytest.mark.long
def test_an_inner_loop_keeps_its_order_if_one_array_is_given_twice(build, launched):
    x, expected = whole((5, 301), np.int32), whole((5, 301), np.int32)
    assert_as_in_python(build, mirrored, x, x * 0)
    build(mirrored)(x, x)
    mirrored(expected, expected)
    np.testing.assert_array_equal(x, expected)
    assert len(launched) == 2


def by_channel(x: gb.Array4D[gb.f32], y: gb.Array4D[gb.f32]) -> None:
    n, channels, height, width = x.shape
    for c in gb.forall(channels):
        total = 0.0
        for b, i, j in gb.forall(n, height, width):
            total += x[b, c, i, j]
        for b, i, j in gb.forall(n, height, width):
            y[b, c, i, j] = x[b, c, i, j] - total


def channels_last(x: gb.Array4D[gb.f32], y: gb.Array4D[gb.f32]) -> None:
    for b, c in gb.forall(x.shape[0], x.shape[1]):
        for i, j in gb.forall(x.shape[2], x.shape[3]):
            y[b, i, j, c] = x[b, c, i, j]


@pytest.mark.long
def test_a_nest_of_inner_loops_is_shared_as_one(build, launched):
    for shape, padding in (((2, 3, 5, 7), 0), ((9, 2, 11, 12), 0), ((2, 3, 5, 7), 1)):
        y = np.zeros(np.add(shape, padding), np.float32)
        assert_as_in_python(build, by_channel, whole(shape), y)
    assert len(launched) == 3  # Lanes, a block, and one thread where the rows of `y` have gaps.


def test_four_indices_are_all_dealt_out(build, launched):
    for (n, c, h, w), padding in (((2, 13, 5, 7), 0), ((3, 2, 9, 40), 0), ((2, 13, 5, 7), 1)):
        y = np.zeros((n, h, w + padding, c), np.float32)
        assert_as_in_python(build, channels_last, whole((n, c, h, w)), y)
    assert len(launched) == 2  # Through shared memory, and by number.


def cumulative(x: gb.Array4D[gb.f32], y: gb.Array4D[gb.f32]) -> None:
    for b, s, h in gb.forall(x.shape[0], x.shape[1], x.shape[2]):
        np.cumsum(x[b, s, h], out=y[b, s, h])


def test_a_view_of_a_row_is_proved_to_be_its_iterations_own(build, launched):
    x = whole((2, 3, 4, 40))
    assert_as_in_python(build, cumulative, x, x * 0)
    assert len(launched) == 1  # No inspector.
    assert "shuffle_up" in ir.format_kernel(main_stages(cumulative, checked=True)[0])


def heads_first(x: gb.Array4D[gb.i32], y: gb.Array4D[gb.i32], z: gb.Array4D[gb.i32]) -> None:
    for b, s, h in gb.forall(x.shape[0], x.shape[1], x.shape[2]):
        for d in gb.forall(x.shape[3]):
            y[b, h, s, d] = x[b, s, h, d] + d
        for d in gb.forall(x.shape[3] - 9):
            z[b, h, s, d] += x[b, s, h, d]


def test_a_cpu_repeats_part_of_a_row_only_where_that_changes_nothing(cpu):
    for n in (33, 64, 100):
        x, y = whole((2, 3, 4, n), np.int32), np.zeros((2, 4, 3, n + 1), np.int32)
        assert_as_in_python(lambda f: built(f, False), heads_first, x, y, y + 1)


def sorted_rows(x: Matrix) -> None:
    for i in gb.forall(len(x)):
        x[i].sort()


def test_any_index_into_a_view_of_a_row_stays_in_that_row(build):
    assert_as_in_python(build, sorted_rows, whole((70, 45), np.int32))
    assert [stage.block for stage in main_stages(sorted_rows, checked=True)] == [None]


def test_rows_of_two_arguments_need_no_test_of_their_own_for_overlap():
    for stage in main_stages(loops.rms_norm_of_rows.function, checked=True):
        assert not any(isinstance(s, ir.Check) for s in ir.walk(stage.body))
