"""The simulator gives what the compiled kernel gives, and fails where that fails."""

import enum
import functools
import math
import re
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import pytest

import gpubuild as gb
from python_frontend.translating import load

Real = TypeVar("Real", gb.f32, gb.f64)
TABLE = np.float32([0.1, 0.2, 0.3])


class Mode(enum.Enum):
    OFF = 0
    ON = 1


class Vector(NamedTuple):
    x: gb.f32
    y: gb.u8

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    @property
    def ratio(self):
        return self.x / self.y


def low_byte(value: gb.u8) -> gb.f16:
    return value / 7


@gb.kernel(exact=True)
def numbers(
    x: Real, h: gb.f16, b: gb.u8, n: int, u: gb.u32, mode: Mode, v: Vector, out: gb.Array[gb.f64]
) -> None:
    total, checksum = 0.0, 0
    wrapping: gb.u8 = 250
    for k in range(10):
        total += x
        wrapping += k
        checksum = (checksum * 1_000_003 + n) & 0xFFFFFF
    found = (
        *(total, wrapping, checksum, 0.1 * x, 0.1 * n, x * n, h * h, h < 0.1, b + b, ~b >> 4),
        *(n * n, -n // 7, -n % 7, u * u, u - n, u << 5, gb.i32(u), gb.u8(n), int(x * 1000)),
        *(x / 0, math.sqrt(x), math.floor(-x), round(x * 25), x**3, 2**-2, abs(-n), min(n, x)),
        *(math.isnan(math.sqrt(-x)), np.maximum(x, 0.05), np.clip(n, 0, 9), math.gcd(n, 12)),
        *(gb.popcount(-n), gb.clz(b), gb.bitcast(gb.f32(x), gb.u32), gb.fma(x, x, 1), True + True),
        *(low_byte(n), mode == 1, mode is Mode.ON, (v + v).y, (v + v).ratio, v._replace(y=n).y),
        *(TABLE[-1] * 3, sum(t * x for t in TABLE), 0 < b < n, np.iinfo(type(b)).max),
        *(functools.reduce(lambda p, q: p * q, (b, b, b)), gb.random_uniform(7, n)),
    )
    for k, value in enumerate(found):
        out[k] = value


@pytest.mark.parametrize("x", [np.float32(0.1), np.float64(0.1)])
def test_numbers_are_the_compiled_kernels(x, monkeypatch):
    results = []
    for device in ("python", "cpu"):
        monkeypatch.setenv("GPUBUILD_DEVICE", device)
        numbers[1, 1](x, 300, 200, 100_003, 4_000_000_001, Mode.ON, (0.3, 200), out := np.zeros(50))
        results.append(out.tolist())
    assert results[0] == results[1]


def test_narrow_floats_widen_and_round_once():
    pytest.importorskip("ml_dtypes")

    @gb.kernel
    def narrow(x: gb.Array[gb.bf16], small: gb.Array[gb.f8e4m3], gain: gb.bf16 = 3) -> None:
        small[0] = x[0] * 1000
        x[1] = (x[0] + 2**-8) + 2**-8 + math.sqrt(x[1]) * gain * (x[0] < 1.001)

    narrow(x := np.array([1, 0], gb.bf16), small := np.zeros(1, gb.f8e4m3))
    assert (float(x[1]), float(small[0])) == (1 + 2**-7, 448)


def faulty(x: gb.Array[int], which: int) -> None:
    n = x[0]
    if which == 0:
        x[1] = x[n]
    elif which == 1:
        x[1] = 5 // x[1]
    elif which == 2:
        x[1] = n * n % 1000
    elif which == 3:
        x[1] = gb.i32(gb.f32(n) * 1e6)
    else:
        assert n < 5, "small"


@pytest.mark.parametrize(
    ("which", "words", "unchecked"),
    [
        (0, "index 100000 is out of bounds for `x`, whose length is 2", None),
        (1, "division by zero", 0),
        (2, r"100000 \* 100000 overflows", 10**10 % 2**32 % 1000),
        (3, "does not fit in i32", 2**31 - 1),
        (4, "assert n < 5 failed: small", 0),
    ],
)
def test_failures_name_the_line_and_the_thread(which, words, unchecked):
    line = faulty.__code__.co_firstlineno + 3 + 2 * which
    with pytest.raises(gb.KernelError, match=rf"py:{line}: .*{words}.*thread \(0, 0, 0\)"):
        gb.kernel(faulty)[1, 1](np.int32([100_000, 0]), which)
    if unchecked is not None:
        gb.kernel(faulty, checked=False)[1, 1](x := np.int32([100_000, 0]), which)
        assert x[1] == unchecked


def test_launches_are_checked_as_on_any_device():
    kernel, x = gb.kernel(faulty), np.int32([0, 1])
    with pytest.raises(gb.ArgumentError, match="expected an array of int32, got float64"):
        kernel[1, 1](np.zeros(2), 0)
    x.flags.writeable = False
    with pytest.raises(gb.ArgumentError, match="read-only"):
        kernel[1, 1](x, which=0)
    assert "python" not in [device.kind for device in gb.devices()]


@pytest.mark.parametrize("name", ["views", "updates", "vectors", "reductions"])
def test_whole_arrays_agree_with_numpy(name):
    function = getattr(pytest.importorskip("python_frontend.test_whole_arrays"), name)

    @gb.kernel
    def kernel(a: gb.Array2D[float], n: int, out: gb.Array3D[float]):
        function(a, n, out[gb.thread_idx.x])

    a, found = np.random.default_rng(1).integers(-9, 10, (5, 7)).astype(float), np.zeros((3, 8, 8))
    kernel[1, 2](a, 2, found)
    function(a, 2, found[2])
    np.testing.assert_allclose(found[:2], found[[2, 2]], rtol=1e-13, atol=1e-13)


@gb.kernel
def double(vectors: gb.Array[Vector]) -> None:
    for i in gb.forall(len(vectors)):
        vectors[i] += vectors[i]
        vectors[i].y += 1


@gb.kernel
def double_twice(vectors: gb.Array[Vector]) -> None:
    double.function(vectors)
    double(vectors)


def test_the_plain_function_takes_records_and_is_still_a_helper(monkeypatch):
    double_twice(vectors := np.array([(1.5, 100)], gb.dtype(Vector)))
    monkeypatch.setenv("GPUBUILD_DEVICE", "cpu")
    double.function(vectors)
    double_twice(vectors)
    assert vectors.tolist() == [(48, (100 * 32 + 31) % 256)]


@pytest.mark.long
def test_the_examples_of_the_language_run(tmp_path):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text("utf-8")
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    quick = [each.replace("10_000", "1000") for each in examples if "1_000_000" not in each]
    assert "".join(quick).count("\nassert ") >= 5
    load(tmp_path / "examples.py", "\n\n".join(quick))
