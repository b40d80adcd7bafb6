"""What a launch accepts and refuses. Each refusal is tried after the launch has its shortcut."""

import enum
import math
from typing import NamedTuple, TypeVar

import numpy as np
import pytest

import gpubuild as gb

T = TypeVar("T", gb.f32, gb.f64, gb.i32)


class Point(NamedTuple):
    x: gb.f32
    n: gb.u8


@gb.kernel
def saxpy(a: gb.f32, x: gb.Array[gb.f32], y: gb.Array[gb.f32]) -> None:
    i = gb.global_idx.x
    if i < len(y):
        y[i] += a * x[i]


@gb.kernel
def scalars(small: gb.u8, flag: bool, real: gb.f32, point: Point, out: gb.Array[gb.f64]) -> None:
    out[0], out[1], out[2], out[3], out[4] = small, flag, real, point.x, point.n


@gb.kernel
def narrow(small: gb.u8, real: gb.f32, out: gb.Array[gb.f64]) -> None:
    out[0], out[1] = small, real


@gb.kernel
def scale(a: T, x: gb.Array[T]) -> None:
    x[gb.global_idx.x] *= a


@gb.kernel
def halve(a: T, out: gb.Array[gb.f64]) -> None:
    out[0] = (a + a) / 3


@gb.kernel
def mark(out: gb.Array3D[gb.u8]) -> None:
    x, y, z = gb.global_idx.x, gb.global_idx.y, gb.global_idx.z
    if z < out.shape[0] and y < out.shape[1] and x < out.shape[2]:
        out[z, y, x] += 1


@gb.kernel
def with_shared(out: gb.Array[int]) -> None:
    cells = gb.shared(int)
    cells[0] = 5
    out[0] = cells[0]


@gb.kernel(block=(8, 4))
def fixed(out: gb.Array[int]) -> None:
    gb.atomic_add(out, 0, 1)


def ones(n=8):
    return np.ones(n, np.float32)


def read_only(array):
    array.flags.writeable = False
    return array


def warm(launch, *arguments):
    for _ in range(3):
        launch(*arguments)
    return launch


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.ones(8), "'y': expected an array of float32, got float64"),
        (np.ones(8, ">f4"), "'y'.*wrong byte order"),
        (read_only(ones()), "'y': the kernel writes it, but it is read-only"),
        (np.ones((2, 4), np.float32), "'y': expected a 1-dimensional array"),
        ([1.0] * 8, "'y': expected an array, got list"),
        (np.ma.array(ones()), "'y': a masked array"),
        (np.lib.stride_tricks.as_strided(ones(), strides=(0,)), "'y'.*overlap one another"),
    ],
)
def test_a_wrong_array_is_named_and_untouched(device, y, message):
    launch = warm(saxpy[1, 8], 2.0, ones(), ones())
    with pytest.raises(gb.ArgumentError, match=message) as caught:
        launch(2.0, ones(), y)
    assert isinstance(caught.value, TypeError)
    assert (np.asarray(y) == 1).all()


def test_a_wrong_device_array_is_refused(device):
    x, y = device.to_device(ones()), device.to_device(ones())
    launch = warm(saxpy[1, 8], 2.0, x, y)
    for wrong in (device.zeros(8, np.int32), device.zeros((8, 1), np.float32)):
        with pytest.raises(gb.ArgumentError, match="'y'"):
            launch(2.0, x, wrong)
    launch(1.0, x[:4], y[::2])
    assert y.to_numpy().tolist() == [8, 7] * 4


def test_counts_and_names(cpu):
    y = ones()
    launch = warm(saxpy[1, 8], 0.0, ones(), y)
    launch(2, y=y, x=read_only(ones()))
    assert y.tolist() == [3] * 8
    for given, named, message in [
        ((1.0, y), {}, r"saxpy\(a: f32, x: Array\[f32\], y: Array\[f32\]\) takes 3 .* lacks 'y'"),
        ((1.0, y, y, y), {}, "takes 3 arguments, not 4"),
        ((1.0, y, y), {"z": y}, "has no parameter 'z'"),
        ((1.0, y, y), {"x": y}, "got 'x' twice"),
    ]:
        with pytest.raises(gb.ArgumentError, match=message):
            launch(*given, **named)


def test_scalars_and_records(device):
    out = np.zeros(5)
    record = np.array([(1.5, 9)], scalars.parameters["point"].dtype)[0]
    level = enum.Enum("Level", {"HIGH": 200}).HIGH
    for given, wanted in [
        ((255, True, 0.1, (1.5, 9)), [255, 1, np.float32(0.1), 1.5, 9]),
        ((np.int64(3), np.False_, 7, Point(-2, 0)), [3, 0, 7, -2, 0]),
        ((level, 1, np.array(-math.inf), record), [200, 1, -math.inf, 1.5, 9]),
    ]:
        scalars[1, 1](*given, out)
        assert out.tolist() == wanted
    swapped = NamedTuple("Swapped", [("n", int), ("x", float)])(1, 2)
    for point, message in [((1.0,), "a tuple of"), ((1.0, 256), "field n"), (swapped, "fields")]:
        with pytest.raises(gb.ArgumentError, match=f"'point'.*{message}"):
            scalars[1, 1](0, False, 0.0, point, out)


@pytest.mark.parametrize(
    ("small", "real", "message"),
    [
        (256, 0.0, "'small': 256 is out of the range of u8"),
        (-1, 0.0, "'small': -1 is out of the range"),
        (1.0, 0.0, "'small': expected u8, got float"),
        (1, 1e39, "'real': 1e\\+39 is out of the range of f32"),
        (1, 10**400, "'real'.* is out of the range of f32"),
        (1, "2", "'real': expected f32, got str"),
        (1, 2j, "'real': expected f32, got complex"),
    ],
)
def test_a_scalar_must_fit(cpu, small, real, message):
    out = np.zeros(2)
    launch = warm(narrow[1, 1], 1, 0.5, out)
    with pytest.raises(gb.ArgumentError, match=message):
        launch(small, real, out)
    launch(1, math.nan, out)
    assert math.isnan(out[1])


def test_arguments_pick_the_variant(device):
    for dtype in (np.float32, np.float64, np.int32) * 3:
        x = np.arange(4, dtype=dtype)
        scale[1, 4](3, x)
        assert x.tolist() == [0, 3, 6, 9]
    with pytest.raises(gb.ArgumentError, match=r"no overload for \(int, int8 array\)(.|\n)*f64"):
        scale[1, 4](3, np.zeros(4, np.int8))
    out = np.zeros(1)
    for value in (0.1, np.float32(0.1), 5) * 3:
        halve[1, 1](value, out)
        assert out[0] == (value + value) / 3
    assert [str(v["a"]) for v in scale.variants] == ["a: f32", "a: f64", "a: i32"]


@pytest.mark.parametrize(
    "shape", [(1, 1, 1000), (1, 37, 5), (9, 2, 70), (1, 600_000, 2), (0, 4, 4)]
)
def test_over_covers_every_element_once(device, shape):
    out = np.zeros(shape, np.uint8)
    mark.over(*reversed(shape))(out)
    assert (out == 1).all()


def test_empty_launches_do_nothing(device):
    y = ones()
    saxpy[0, 32](2.0, ones(), y)
    saxpy.over(0)(2.0, ones(0), ones(0))
    saxpy[1, 32](2.0, device.empty(0, np.float32), device.empty(0, np.float32))
    assert y.tolist() == [1] * 8


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((1, 2048), "2048 threads"),
        ((1, 0), "no threads"),
        ((1, (1, 1, 128)), "past the device's limit"),
        (((1, 70000), 1), "past the device's limit"),
        ((2**23, 256), r"index=gb\.i64"),
        ((1, 1, None, 2**30), "bytes of shared memory"),
        ((2.5, 32), "divide with //"),
        ((-1, 32), "from 0 up"),
        (((1, 1, 1, 1), 32), "one to three"),
        (4, r"kernel\[grid, block\]"),
    ],
)
def test_a_wrong_shape_is_refused(device, shape, message):
    with pytest.raises(gb.LaunchError, match=message):
        saxpy[shape](2.0, ones(), ones())


def test_a_kernel_says_how_it_is_launched(cpu):
    out = np.zeros(1, np.int32)
    for launch, message in [
        (with_shared.over(4), "uses shared memory"),
        (with_shared[1, 1], "takes its size from the launch"),
        (fixed[1, 32], r"built for blocks of \(8, 4, 1\)"),
        (fixed, "needs a grid"),
    ]:
        with pytest.raises(gb.LaunchError, match=message):
            launch(out)
    fixed.over(9, 4)(out)
    fixed[[1], [8, 4]](out)
    assert out[0] == 96


def test_too_many_elements_for_32_bit_indices(cpu):
    huge = np.broadcast_to(np.float32(1), 2**31)
    with pytest.raises(gb.LaunchError, match=r"'x'.*index=gb\.i64"):
        saxpy[1, 1](1.0, huge, ones())


def test_a_kernel_with_no_position_is_simply_called(anywhere):
    @gb.kernel
    def count(x: gb.Array[int]) -> None:
        gb.atomic_add(x, 0, 1)

    x = anywhere.zeros(1, np.int32)
    for _ in range(4):
        count(x)
    count[2, 3](x)
    with pytest.raises(gb.LaunchError, match=r"never tests its position.*Call it as kernel\("):
        count.over(1)(x)
    assert x.to_numpy()[0] == 10


def test_shared_bytes_must_be_given_but_may_be_zero(cpu):
    @gb.kernel
    def room(x: gb.Array[int]) -> None:
        shared = gb.shared(int)
        for k in range(len(shared)):
            shared[k] = k
        x[0] = sum(shared)

    x = np.ones(1, np.int32)
    with pytest.raises(gb.LaunchError, match="takes its size from the launch"):
        room[1, 1](x)
    room[1, 1, None, 0](x)
    assert x[0] == 0
