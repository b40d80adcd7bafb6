"""Which loops run in order and why, which updates are atomic, and which arguments may overlap."""

import inspect
from typing import NamedTuple

import numpy as np
import pytest

import gpubuild as gb
from forall.building import assert_as_in_python, built, main_stages, reasons, whole
from gpubuild import ir

Ints, Floats, Grid = gb.Array[gb.i32], gb.Array[gb.f32], gb.Array2D[gb.i32]


def recurrence(a: Ints, b: Ints):
    for i in gb.forall(range(1, len(a))):
        a[i] = a[i - 1] + 1  # writes an element of `a` that another reads


def prefix_sum(a: Ints, b: Ints):
    for i in gb.forall(len(a)):
        if i >= 100:
            a[i] += a[i - 100]  # writes an element of `a` that another reads


def far_back(a: Ints, b: Ints):
    for i in gb.forall(range(20_000, len(a))):
        a[i] = a[i - 20_000] + 1  # writes an element of `a` that another reads


def reversal(a: Ints, b: Ints):
    for i in gb.forall(len(a)):
        a[i] = a[len(a) - 1 - i]  # writes an element of `a` that another reads


def fill_gaps(a: Ints, b: Ints):
    for i in gb.forall(range(1, len(a))):
        if b[i] == 0:
            b[i] = b[i - 1]  # writes an element of `b` that another reads


def compaction(a: Ints, b: Ints):
    b[0] = 1
    for i in gb.forall(len(a) - 1):
        if a[i] > 0:
            b[b[0]] = a[i]
            b[0] += 1  # writes an element of `b` that another reads


def one_cell(a: Ints, b: Ints):
    for i in gb.forall(len(a)):
        b[i // 2] = a[i]  # several iterations write the same element of `b`


def horner(a: Ints, b: Ints):
    value = 0
    for i in gb.forall(len(a)):
        value = -value + a[i]  # `value` carries a value
    return value


def horner_in_memory(a: Ints, b: Ints):
    for i in gb.forall(len(a)):
        b[0] *= -1  # update an element of `b` in two ways
        b[0] += a[i]


def generator(a: Ints, b: Ints):
    seed = 1
    for i in gb.forall(len(a)):
        seed = (seed * 75 + 74) & 0xFFFF  # `seed` carries a value
        b[i] = seed


def not_a_position(a: Ints, b: Ints):
    where = 0
    for i in gb.forall(len(a)):
        if a[i] > b[where]:
            where = i  # `where` carries a value
    return where


def not_a_maximum(a: Ints, b: Ints):
    best = -100
    for i in gb.forall(len(a)):
        if a[i] > best:
            best = b[i]  # `best` carries a value
    return best


def runner_up(a: Ints, b: Ints):
    best = second = -100
    for i in gb.forall(len(a)):
        if a[i] > best:
            second = best
            best = a[i]  # `best` carries a value
    return best, second


def stops(a: Ints, b: Ints):
    for i in gb.forall(len(a)):
        if a[i] == 9 and b[i] == 9:  # leaves it early
            break
        b[i] = 0
    for i in gb.forall(len(a)):
        a[i] += b[i]


def search(a: Ints, b: Ints):
    for i in gb.forall(len(a)):
        if a[i] == 9 and b[i] == 9:  # leaves it early
            return i
    for i in gb.forall(len(a)):
        b[i] = 1
    return -1


def shared_scratch(a: Ints, b: Ints):
    scratch = gb.local(gb.i32, 2)
    for i in gb.forall(len(a)):
        scratch[a[i] & 1] = 3
        scratch[0] += a[i]  # writes an element of
        b[i] = scratch[0]


@pytest.mark.parametrize(
    "function",
    [
        *(recurrence, prefix_sum, reversal, fill_gaps, compaction, one_cell, horner),
        *(not_a_maximum, runner_up, stops, search, shared_scratch),
        *(far_back, horner_in_memory, generator, not_a_position),
    ],
)
def test_a_dependent_loop_is_reported_at_its_line_and_runs_in_order(device, function):
    (marked,) = (line.strip() for line in inspect.getsourcelines(function)[0] if "#" in line)
    ((message, line),) = reasons(function)
    assert line == marked
    assert marked.partition("# ")[2] in message
    for size in (5, 1500):
        arrays = whole(size, np.int32), whole(size, np.int32, seed=1)
        assert_as_in_python(lambda f: built(f, False), function, *arrays)


def flat_rows(a: Ints, width: int):
    for i, j in gb.forall(range(1, len(a) // width), width):
        a[i * width + j] = a[(i - 1) * width + j] + 1


def test_a_dependence_is_found_where_some_sample_sizes_give_one_row(build):
    ((message, _),) = reasons(flat_rows)
    assert "writes an element of `a` that another reads" in message
    assert_as_in_python(build, flat_rows, whole(5003, np.int32), 77)


def test_the_warning_reaches_the_user(cpu):
    with pytest.warns(UserWarning, match=r"test_dependences.py:\d+:\d+: warning: .* runs in order"):
        gb.kernel(recurrence)(np.zeros(4, np.int32), np.zeros(4, np.int32))


def independent(a: Ints, b: Ints, g: Grid, k: int):
    n = g.shape[0]
    for i in gb.forall(len(a) // 2):
        a[2 * i] = a[2 * i + 1]
    for i in gb.forall(len(a) // 2):
        a[i], a[len(a) - 1 - i] = a[len(a) - 1 - i], a[i]
    for i in gb.forall(k):
        b[i] += b[i + k]
    for colour in range(2):
        for i, j in gb.forall(range(1, n - 1), range(1, n - 1)):
            if (i + j) % 2 == colour:
                g[i, j] = g[i - 1, j] + g[i, j + 1]
    for i, j in gb.forall(n, n):
        if i < j:
            g[i, j], g[j, i] = g[j, i], g[i, j]
    for i, j in gb.forall(range(k + 1, n), range(k + 1, n)):
        g[i, j] -= g[i, k] * g[k, j]
    for i in gb.forall(n):
        for j in range(1, n):
            g[i, j] += g[i, j - 1]
    for i in gb.forall(len(a)):
        if a[i] > 0:
            t = a[i] * 2
        else:
            t = 1
        a[i] = t
        b[0] = 5


def test_loops_that_only_look_dependent_stay_parallel(build):
    assert not reasons(independent)
    arrays = whole(1001, np.int32), whole(99, np.int32), whole((37, 37), np.int32)
    assert_as_in_python(build, independent, *arrays, 5)


class Cell(NamedTuple):
    count: gb.i32
    mass: gb.f64


def scatters(
    k: Ints,
    x: Floats,
    sums: Floats,
    ints: Grid,
    bytes_: gb.Array[gb.u8],
    tops: Floats,
    cells: gb.Array[Cell],
):
    for i in gb.forall(len(k)):
        sums[k[i]] += x[i]
        sums[k[i] + 1] -= 2 * x[i]
        ints[0, k[i]] = ints[0, k[i]] + 1
        ints[1, k[i]] ^= i
        ints[2, k[i]] = max(ints[2, k[i]], i % 1000)
        ints[3, k[i]] *= -1 if x[i] > 0 else 1
        bytes_[k[i]] += 3
        if x[i] + gb.f32(i) > tops[k[i]]:
            tops[k[i]] = x[i] + gb.f32(i)
        cells[k[i]].count += 1
        cells[k[i]].mass += x[i]


def test_updates_through_an_index_are_atomic(build):
    assert not reasons(scatters)
    size = 400_000
    k, x, i = whole(size, np.int32, 0, 7), whole(size), np.arange(size)
    found = np.zeros(8, "f4"), np.ones((4, 8), "i4"), np.zeros(8, "u1"), np.zeros(8, "f4")
    sums, ints, bytes_, tops = (array.copy() for array in found)
    cells = np.zeros(8, gb.dtype(Cell))
    build(scatters)(k, x, *found, cells)
    np.add.at(sums, k, x)
    np.add.at(sums, k + 1, -2 * x)
    np.add.at(ints[0], k, 1)
    np.bitwise_xor.at(ints[1], k, i)
    np.maximum.at(ints[2], k, i % 1000)
    np.multiply.at(ints[3], k, np.where(x > 0, -1, 1))
    np.add.at(bytes_, k, np.uint8(3))
    np.maximum.at(tops, k, x + i)
    for mine, expected in zip(found, (sums, ints, bytes_, tops), strict=True):
        np.testing.assert_array_equal(mine, expected)
    np.testing.assert_array_equal(cells["count"], np.bincount(k, minlength=8))
    np.testing.assert_array_equal(cells["mass"], np.bincount(k, x, minlength=8))


def in_steps(k: Ints, x: Floats, sums: Floats, ints: Grid, bytes_: gb.Array[gb.u8]):
    for i in gb.forall(len(k)):
        sums[k[i]] = sums[k[i]] + x[i] - 2
        ints[0, k[i]] = 3 * i + ints[0, k[i]] - k[i]
        ints[1, k[i]] = ints[1, k[i]] ^ i ^ 77
        held = ints[2, k[i]]
        if x[i] > 0:
            held += 5
        ints[2, k[i]] = held + 1
        bytes_[k[i]] = bytes_[k[i]] + 200 + 100


def test_updates_in_several_steps_are_atomic(build):
    assert not reasons(in_steps)
    statements = [*ir.walk(main_stages(in_steps)[-1].body)]
    assert not any(isinstance(statement, ir.Store) for statement in statements)
    for size in (0, 77, 5001):
        found = np.ones(8, "f4"), np.ones((3, 8), "i4"), np.ones(8, "u1")
        assert_as_in_python(build, in_steps, whole(size, np.int32, 0, 7), whole(size), *found)


def small_updates(
    k: Ints, h: gb.Array[gb.f16], halves: gb.Array2D[gb.f16], flags: gb.Array2D[bool]
):
    for i in gb.forall(len(k)):
        halves[0, k[i]] -= h[i]
        halves[1, k[i]] += gb.f32(i & 1)
        flags[0, k[i]] |= h[i] > 0 and k[i] > 3
        flags[1, k[i]] ^= h[i] > 0


def test_updates_of_halves_and_flags(build):
    k, h = whole(3000, np.int32, 0, 8), whole(3000, np.float16, -1, 2)
    assert_as_in_python(build, small_updates, k, h, np.ones((2, 8), "f2"), np.zeros((2, 8), bool))


def histograms(k: Ints, x: Floats, counts: Grid, sums: Floats):
    total = 0
    for i in gb.forall(len(k)):
        counts[k[i] & 1, k[i] >> 1] += 1
        sums[k[i]] += x[i]
        total += k[i] & 3
    return total


def test_histograms_of_every_size(build):
    for size, bins in ((0, 2), (10, 300), (5001, 2), (700_001, 1000), (700_001, 30_000)):
        k, x = whole(size, np.int32, 0, bins), whole(size)
        counts, sums = np.full((2, bins // 2), 5, np.int32), np.ones(bins, np.float32)
        assert build(histograms)(k, x, counts, sums) == (k & 3).sum()
        np.testing.assert_array_equal(counts.T.ravel(), 5 + np.bincount(k, minlength=bins))
        np.testing.assert_array_equal(sums, 1 + np.bincount(k, x, minlength=bins))


def overlapping_updates(g: Grid, rows: Ints, edges: Ints, total: Ints):
    for i, j in gb.forall(g.shape[0], g.shape[1]):
        rows[i] += g[i, j]
        total[1] += g[i, j]
        if g[i, j] > 1000:
            total[99] += 1
    for i in gb.forall(len(edges) - 1):
        edges[i] += 1
        edges[i + 1] -= i


def test_updates_that_neighbours_share(build):
    assert not reasons(overlapping_updates)
    arrays = (whole(shape, np.int32) for shape in ((50, 301), 50, 9001, 2))
    assert_as_in_python(build, overlapping_updates, *arrays)


def own_elements(a: Ints, g: Grid, total: Ints, n: int, m: int):
    for i in gb.forall(range(1, n, 2)):
        a[3 * i] += 1
        a[3 * i + 2] += 1
    for i, j in gb.forall(n, m):
        g[j, i] += 1
        a[i * m + j] += 1
    for i in gb.forall(n):
        for j in range(m):
            a[i * m + j] += 1
            g[i, a[j] & 1] += 1
    for i in gb.forall(n):
        total[0] += a[i]


def test_only_shared_elements_get_atomics():
    stages = main_stages(own_elements, on_gpu=False)
    atomics = [sum(isinstance(s, ir.Atomic) for s in ir.walk(stage.body)) for stage in stages]
    assert not any(atomics)


def doubled(x: Ints, y: Ints):
    for i in gb.forall(len(x)):
        y[i] = x[i] * 2
        y[i] += x[i]


def shifted(x: Ints, y: Ints):
    for i in gb.forall(len(x) - 1):
        y[i] = x[i + 1]


def test_one_view_may_be_input_and_output_if_iterations_keep_to_their_own(build, device):
    a = whole(5000, np.int32)
    on_device, expected = device.to_device(a), 4 * a
    for array in (a, on_device):
        build(doubled)(array, array)
    np.testing.assert_array_equal(a, expected)
    np.testing.assert_array_equal(on_device.to_numpy(), expected)


def test_other_overlaps_run_in_order(device):
    a = np.arange(100, dtype=np.int32)
    for function, x, y in ((doubled, np.s_[:-1], np.s_[1:]), (shifted, np.s_[:], np.s_[:])):
        kernel, expected = gb.kernel(function), a % 2
        function(expected[x][:9], expected[y][:9])
        for array in (a % 2, device.to_device(a % 2)):
            for _ in range(5):  # Repeated calls take a quicker path, which must notice as well.
                kernel(array[50:59], array[60:69])
            with pytest.warns(RuntimeWarning, match=r"'x' and 'y' overlap.*writes 'y'.* in order"):
                kernel(array[x][:9], array[y][:9])
            found = array if isinstance(array, np.ndarray) else array.to_numpy()
            np.testing.assert_array_equal(found[:50], expected[:50])
    gb.kernel(doubled)(a[::2], a[1::2])
    np.testing.assert_array_equal(a[1::2], 3 * a[::2])


def with_a_position(a: Ints):
    for i in gb.forall(len(a)):
        a[i] = gb.thread_idx.x


def with_a_barrier(a: Ints):
    for i in gb.forall(len(a)):
        a[i] = 0
        gb.barrier()


@pytest.mark.parametrize("function", [with_a_position, with_a_barrier])
def test_what_needs_a_grid_is_an_error(cpu, function):
    with pytest.raises(gb.CompileError, match=r"forall|without a grid"):
        gb.kernel(function)(np.zeros(4, np.int32))
