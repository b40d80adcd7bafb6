"""The arrays that a kernel makes outside its parallel loops, and which operations are launches."""

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild_runtime._launch.stage import LoadedStage
from python_frontend.translating import translate

Line, Grid = gb.Array[float], gb.Array2D[float]


def body_of(function):
    (kernel,) = translate(gb.kernel(function), checked=True).kernels
    return kernel.body


def launches(body):
    """How many parallel loops are in no other."""
    return sum(1 if isinstance(s, ir.Forall) else sum(map(launches, ir.bodies(s))) for s in body)


def product(a: Grid, b: Grid, c: Grid):
    c[:] = a @ b


def time_loop(u: Line, v: Line, steps: int):
    for _ in range(steps):
        v[1:-1] = u[2:] + u[:-2]
        u, v = v, u


def batches(a: gb.Array3D[float], w: Grid, out: gb.Array3D[float]):
    for k in range(len(a)):
        out[k] = a[k] @ w


def pairs(p: Grid, out: Grid):
    out[:] = 0
    for i in range(len(p)):
        total = np.zeros(p.shape[1])
        for j in range(len(p)):
            total += np.dot(p[i], p[j]) * p[j]
        out[i] = total


def windows(x: Line, width: int, out: Line):
    for i in range(width, len(x)):
        out[i] = np.sort(x[i - width : i])[0] + np.ones(2 * width + 1).sum()


def counting(x: Line, count: gb.Array[int]):
    gb.atomic_add(count, 0, int(x.sum()))


@pytest.mark.parametrize(
    ("function", "count"),
    [(product, 1), (time_loop, 1), (batches, 1), (pairs, 1), (windows, 0), (counting, 0)],
)
def test_whole_arrays_get_launches_and_rows_do_not(function, count):
    assert launches(body_of(function)) == count


@pytest.mark.long
def test_a_time_loop_over_a_small_array_is_one_launch(cpu, monkeypatch):
    kernel, bind, made = gb.kernel(time_loop), LoadedStage.bind, []
    monkeypatch.setattr(LoadedStage, "bind", lambda *given: made.append(1) or bind(*given))
    for n, count in ((20, 1), (2000, 7)):
        found, wanted = (np.cos(np.arange(2.0 * n)).reshape(2, n) for _ in "12")
        made.clear()
        kernel(*found, 7)
        time_loop(*wanted, 7)
        assert (found == wanted).all() and count <= len(made) <= 2 * count


def test_a_loop_over_windows_has_its_room_before_it_starts(cpu):
    outermost = tuple(s for s in body_of(windows) if not ir.bodies(s))
    assert len(ir.reservations(outermost)) == 2
    gb.kernel(windows)(x := np.cos(np.arange(400.0)), 300, found := np.zeros(400))
    windows(x, 300, wanted := np.zeros(400))
    assert (found == wanted).all()


def test_a_reduction_that_is_broadcast_is_computed_once():
    def centred(x: Grid, y: Grid):
        y[:] = x - x.mean(axis=0)

    assert launches(body := body_of(centred)) == 2 and len(ir.reservations(body)) == 1


@gb.kernel
def mirrored(x: Line, rows: int, out: Line):
    work = np.zeros((rows, len(x)))
    work[-1] += x[::-1]
    out[:] = work.sum(axis=0)


@pytest.mark.long
def test_each_launch_has_zeros_of_its_own_size(device):
    for n in (3, 70_000, 0, 5, 90_000):
        x, out = device.to_device(np.arange(float(n))), device.zeros(n, float)
        mirrored(x, 2, out)
        assert (out.to_numpy() == np.arange(n)[::-1]).all()
    mirrored[1, 1](x := np.arange(4.0), 1, out := np.zeros(4))
    assert out.tolist() == [3, 2, 1, 0]
    with pytest.warns(RuntimeWarning, match="overlap"):
        mirrored(out[:3], 1, out[1:])
    assert out.tolist() == [3, 1, 2, 3]
    with pytest.raises(gb.LaunchError, match="takes no grid"):
        mirrored[1, 2](x, 1, out)
    with pytest.raises(gb.LaunchError, match=r"test_work_arrays.py:\d+ would have more than"):
        mirrored(x, 2**30, out)
    with pytest.raises(gb.KernelError, match="cannot have the length -1"):
        mirrored(x, -1, out)


@pytest.mark.long
def test_a_command_list_outlives_a_larger_launch(device):
    x, out = device.to_device(np.arange(300.0)), device.zeros(300, float)
    with device.record() as commands:
        mirrored(x, 1, out)
    commands.run()
    mirrored(device.zeros(500_000, float), 3, device.zeros(500_000, float))
    x.copy_from(np.arange(300.0) * 2)
    commands.run()
    assert (out.to_numpy() == np.arange(300)[::-1] * 2).all()


@pytest.mark.long
def test_data_may_decide_the_size_and_which_array_is_used(device):
    @gb.kernel(strided=True)
    def padded(x: Line, out: Line) -> float:
        total = 0.0
        for extra in range(3):
            total += np.ones(np.count_nonzero(x > 0) + 300 * extra).sum()
        work = np.full(len(x), total)
        chosen = work if x[0] > 0 else x
        for i in gb.forall(len(out)):
            out[i] = chosen[i]
        return total

    for x in (np.arange(-3.0, 9)[::2], np.arange(1.0, 5)):
        found, wanted = np.zeros((2, 3))
        assert padded(x, found) == padded.definition(x, wanted)
        assert (found == wanted).all()


def fill(y, value):
    for i, j in gb.forall(y.shape):
        y[i, j] += value


@gb.kernel
def along_axes(x: Grid, sums: Grid, ordered: Grid):
    sums[:] = np.cumsum(x, axis=0)
    ordered[:] = x
    ordered.sort()
    fill(sums, 1.0)  # The first sign that it needs no grid.


def test_scans_and_sorts_along_an_axis_are_launches(device):
    x = np.random.default_rng(0).integers(99, size=(9, 70)).astype(float)
    along_axes(x, sums := x * 0, ordered := x * 0)
    np.testing.assert_array_equal(sums, x.cumsum(axis=0) + 1)
    np.testing.assert_array_equal(ordered, np.sort(x))
    assert launches(body_of(along_axes.function)) == 6
