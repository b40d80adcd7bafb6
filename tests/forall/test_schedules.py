"""Every iteration runs once, whatever the shape and the schedule."""

import numpy as np
import pytest

import gpubuild as gb
from forall.building import assert_as_in_python, built, main_stages, reasons, whole
from gpubuild import ir

Floats, Matrix = gb.Array[gb.f32], gb.Array2D[gb.f64]


def saxpy(a: gb.f32, x: Floats, y: Floats):
    for i in gb.forall(len(x)):
        y[i] += a * x[i]


@pytest.mark.parametrize("index", [int, gb.i64])
def test_one_dimension_at_every_alignment(build, device, index):
    for size in (0, 1, 3, 255, 1024, 1027, 2_000_003):
        for first in (0, 1, 4):
            x, y = whole(size + 8), whole(size + 8, seed=1)
            dx, dy, part = device.to_device(x), device.to_device(y), slice(first, first + size)
            build(saxpy, index=index)(3, dx[part], dy[part])
            y[part] += 3 * x[part]
            np.testing.assert_array_equal(dy.to_numpy(), y)


def visits(seen: gb.Array3D[gb.i32], start: int, stop: int, step: int):
    count = 0
    for i, j, k in gb.forall(seen.shape[0], range(start, stop, step), seen.shape[2]):
        seen[i, j, k] += i + 100 * k + 1
        count += j
    for i, j, k in gb.forall(seen.shape[0], seen.shape[1], seen.shape[2]):
        seen[i, j, k] += j
    for i in gb.forall(seen.shape[0]):
        for j in gb.forall(range(start, stop, step)):
            if j == 2:
                continue
            seen[i, j, 0] += 5
    for i in gb.forall(seen.shape[0]):
        for k in gb.forall(min(i, seen.shape[2])):
            seen[i, 0, k] += 7
    return count


@pytest.mark.long
@pytest.mark.parametrize("index", [int, gb.i64])
def test_three_dimensions_over_any_ranges(build, index):
    assert not reasons(visits)
    for shape in ((0, 9, 3), (1, 9, 1), (300, 9, 2), (2, 9, 300), (3, 70, 33)):
        for bounds in ((0, 9, 1), (8, -1, -3), (5, 2, 1), (1, shape[1], 4)):
            assert_as_in_python(build, visits, np.zeros(shape, np.int32), *bounds, index=index)


def corner(a: gb.Array3D[gb.i32], b: gb.Array3D[gb.i32], n: int, m: int, depth: int):
    total = 0
    for i, j, k in gb.forall(n, m, depth):
        b[i, j, k] += a[i, j, k]
        total += a[i, j, k]
    return total


def test_whole_arrays_and_parts_of_them(build):
    for other in ((9, 50, 7), (10, 50, 7), (9, 51, 7), (9, 50, 8)):
        for extents in ((9, 50, 7), (8, 50, 7), (9, 49, 7), (9, 50, 3), (-9, -50, 7)):
            arrays = whole((9, 50, 7), np.int32), whole(other, np.int32)
            assert_as_in_python(build, corner, *arrays, *extents)


def stencil(u: gb.Array2D[gb.f32], out: gb.Array2D[gb.f32]):
    for i, j in gb.forall(range(1, u.shape[0] - 1), range(1, u.shape[1] - 1)):
        out[i, j] = 0.25 * (u[i, j - 1] + u[i, j + 1] + u[i - 1, j] + u[i + 1, j])


@pytest.mark.parametrize(
    "shape", [(0, 0), (2, 9), (3, 3), (7, 1001), (1001, 7), (300, 258), (70_000, 4), (270_000, 131)]
)
def test_a_stencil_even_past_the_limits_of_a_grid(build, shape):
    u = np.resize(whole(100_003), shape)
    out, expected = np.full_like(u, 7), np.full_like(u, 7)
    build(stencil)(u, out)
    expected[1:-1, 1:-1] = 0.25 * (u[1:-1, :-2] + u[1:-1, 2:] + u[:-2, 1:-1] + u[2:, 1:-1])
    assert np.array_equal(out, expected)


def product(a: Matrix, b: Matrix, c: Matrix):
    for i, j in gb.forall(c.shape[0], c.shape[1]):
        total = 0.0
        for k in range(a.shape[1]):
            total += a[i, k] * b[k, j]
        c[i, j] += total


def product_in_memory(a: Matrix, b: Matrix, c: Matrix):
    for j, i in gb.forall(c.shape[1], c.shape[0]):
        for k in range(a.shape[1]):
            c[i, j] += a[i, k] * b[k, j]


def sparse_product(a: Matrix, b: Matrix, c: Matrix):
    for i, j in gb.forall(c.shape[0], c.shape[1]):
        total = c[i, j]
        for k in range(a.shape[1]):
            if a[i, k] == 0:
                continue
            if b[k, j] != 0:
                total += a[i, k] * b[k, j]
        c[i, j] = total


@pytest.mark.parametrize("function", [product, product_in_memory, sparse_product])
def test_matrix_products_with_ragged_tiles(build, function):
    assert not reasons(function)
    for n, depth, m in ((1, 1, 1), (5, 0, 4), (67, 9, 131), (128, 32, 256), (1031, 43, 1101)):
        a, b, c = (whole(shape, np.float64, -2, 3) for shape in ((n, depth), (depth, m), (n, m)))
        expected = c + a @ b
        build(function)(a, b, c)
        assert np.array_equal(c, expected)


def distances(a: gb.Array3D[gb.f32], b: gb.Array2D[gb.f32], out: gb.Array3D[gb.f32], first: int):
    for batch, i, j in gb.forall(out.shape[0], out.shape[1], out.shape[2]):
        total = 0.0
        for k in range(first, b.shape[1] - 1):
            if a[batch, i, k] != b[j, k + 1]:
                total += abs(a[batch, i, k] - b[j, k + 1]) * gb.f32(k)
        out[batch, i, j] = total


@pytest.mark.parametrize("index", [int, gb.i64])
@pytest.mark.long
def test_tiles_of_a_batch_with_both_operands_in_rows(build, index):
    a, b, out = whole((15, 130, 40)), whole((260, 41), seed=1), np.zeros((15, 130, 260), "f4")
    for first in (0, 3, 39, 50):
        build(distances, index=index)(a, b, out, first)
        terms = (np.abs(a[:, :, None, k] - b[:, k + 1]) * k for k in range(first, 40))
        assert np.array_equal(out, sum(terms, np.zeros_like(out)))


def _innermost(stage):
    loops = [s for s in ir.walk(stage.body) if isinstance(s, ir.Loop)]
    return list(ir.walk(loops[-1].body))


@pytest.mark.parametrize("function", [product, product_in_memory, distances])
def test_a_gpus_tile_passes_both_operands_through_shared_memory(function):
    assert len(ir.shared_layout(main_stages(function)[0]).offsets) == 2


@pytest.mark.parametrize("function", [product, product_in_memory])
def test_a_tile_of_a_product_shares_its_loads_and_stays_in_registers(function):
    inner = _innermost(main_stages(function)[0])
    products = sum(isinstance(s, ir.Apply) and s.operation == "mul" for s in inner)
    assert products >= 2 * sum(isinstance(s, ir.Load) for s in inner)
    assert not any(isinstance(s, ir.Store) for s in inner)


def pairs(x: Floats, out: Floats):
    for i in gb.forall(len(out)):
        near = 0.0
        for j in range(len(x)):
            near += abs(x[j] - out[i])
        out[i] = near


def uneven(x: Floats, out: Floats):
    for i in gb.forall(len(out)):
        counts = gb.local(gb.f32, 4)
        for j in range(i % len(x)):
            counts[j & 3] += x[j]
        out[i] = counts[i & 3]


def test_inner_loops_in_one_dimension(build):
    x, out = whole(7), whole(150_001, seed=1)
    expected = np.abs(x[:, None] - out).sum(axis=0)
    build(pairs)(x, out)
    np.testing.assert_array_equal(out, expected)
    assert not reasons(uneven)
    assert_as_in_python(build, uneven, x, whole(1500))


def along_rows(a: Matrix, b: Matrix, x: gb.Array[gb.f64], out: gb.Array[gb.f64]):
    best, where = -1.0, -1
    for i in gb.forall(len(out)):
        dot = largest = 0.0
        for k in range(a.shape[1]):
            dot = dot / 3 + a[i, k] * x[k]
        for k in range(1, b.shape[1]):
            largest = max(largest, b[i, k] - b[i, k - 1])
        out[i] = dot
        if largest > best:
            best, where = largest, i
    return best, where


def test_rows_that_a_warp_fetches_together_keep_their_order(build):
    assert len(ir.shared_layout(main_stages(along_rows)[0]).offsets) == 3
    for n, m in ((0, 64), (1, 64), (33, 31), (70, 128), (95, 203), (7, 300)):
        a, b, x = whole((n, m), float), whole((n, m + 7), float, high=900), whole(m, float, seed=1)
        assert_as_in_python(build, along_rows, a, b, x, np.zeros(n))


def fills(u: gb.Array2D[gb.f32], out: gb.Array2D[gb.f32], signs: gb.Array2D[gb.u8]):
    for i, j in gb.forall(u.shape[0], range(1, u.shape[1] - 2)):
        out[i, j] = u[i, j - 1] - u[i, j + 2]
        signs[i, j] = u[i, j] > 0


def test_outputs_that_pass_the_caches_by_at_every_alignment(monkeypatch):
    monkeypatch.setenv("GPUBUILD_DEVICE", "cpu")
    assert len(main_stages(fills, on_gpu=False)[-1].hints.non_temporal.arrays) == 2
    # Rows of an odd length start at every place in a line.
    for shape in ((8191, 1031), (8192, 1056), (3, 3_000_001)):
        u = np.resize(whole(100_003), shape)
        out, signs = np.full_like(u, 7), np.full(shape, 7, np.uint8)
        expected = out.copy(), signs.copy()
        built(fills, False)(u, out, signs)
        expected[0][:, 1:-2], expected[1][:, 1:-2] = u[:, :-3] - u[:, 3:], u[:, 1:-2] > 0
        assert np.array_equal(out, expected[0]) and np.array_equal(signs, expected[1])


def count_all(n: int, m: int):
    total = gb.i64(0)
    for i, j in gb.forall(n, m):
        total += 1 if i >= 0 and j >= 0 else 1000
    return total


def test_extents_at_the_limit_of_an_int(device):
    kernel = gb.kernel(count_all)
    assert kernel(1, 2**31 - 1) == 2**31 - 1
    assert kernel(-5, -7) == 0


def gather(x: Floats, k: gb.Array[gb.i32], out: Floats):
    for i in gb.forall(len(k)):
        out[i] = x[k[i]]


def test_a_checked_build_names_the_line(build):
    x, k, out = whole(50), whole(5000, np.int32, 0, 50), np.zeros(5000, np.float32)
    build(gather, checked=True)(x, k, out)
    np.testing.assert_array_equal(out, x[k])
    k[4321] = 50
    with pytest.raises(gb.KernelError, match=f":{gather.__code__.co_firstlineno + 2}"):
        build(gather, checked=True)(x, k, out)


def deposit(k: gb.Array[int], x: Floats, cells: Floats):
    for i in gb.forall(len(k)):
        cells[k[i]] += x[i]
        cells[(k[i] + 1) % len(cells)] -= 2 * x[i]


def deposit_atomically(k: gb.Array[int], x: Floats, cells: Floats):
    for i in gb.forall(len(k)):
        gb.atomic_add(cells, k[i], x[i])


def test_a_cpu_may_leave_scattered_updates_to_one_core(build):
    def has_no_locks(function, on_gpu):
        statements = (s for stage in main_stages(function, on_gpu) for s in ir.walk(stage.body))
        return {s.is_exclusive for s in statements if isinstance(s, ir.Atomic)}

    assert has_no_locks(deposit, False) == {False, True}
    assert has_no_locks(deposit, True) == has_no_locks(deposit_atomically, False) == {False}
    k = whole(300_000, np.int32, 0, 7)  # Two cores without locks would lose many updates.
    build(deposit)(k, x := whole(len(k)), cells := np.zeros(50_000, np.float32))
    sums = np.bincount(k, x, len(cells))
    np.testing.assert_array_equal(cells, sums - 2 * np.roll(sums, 1))


def ragged_remainders(ends: gb.Array[int], k: gb.Array[int], n: int, out: gb.Array2D[int]):
    for i in gb.forall(len(out)):
        for j in range(ends[i], ends[i + 1]):
            out[i, 0] += k[j] % n + 100 * (k[j] // n) + 10_000 * k[k[j]]
    for i in gb.forall(len(out)):
        out[i, 1] = k[i] % n + 100 * k[n] + 10_000 * k[n:][0]


@pytest.mark.parametrize("n", [7, 1, 30, -5])
def test_remainders_and_indices_inside_and_outside_their_usual_range(build, n):
    k = np.concatenate([whole(64, np.int32, 0, 7), whole(236, np.int32, -20, 20)])
    ends = np.arange(0, 301, 3, dtype=np.int32)
    assert_as_in_python(build, ragged_remainders, ends, k, n, np.zeros((100, 2), np.int32))
