"""bf16 and the 8-bit floats, beside ml_dtypes."""

import subprocess
import sys
from typing import NamedTuple, TypeVar

import ml_dtypes
import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir

KINDS = gb.bf16, gb.f8e4m3, gb.f8e5m2
Narrow = TypeVar("Narrow", *KINDS)


def every_value(kind):
    size = np.dtype(kind).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(kind)


def nearest(values, kind):
    with np.errstate(all="ignore"):
        return (np.clip(values, -448, 448) if kind is gb.f8e4m3 else values).astype(kind)


def assert_same(found, wanted):
    with np.errstate(all="ignore"):
        found, wanted = found.astype(np.float32), wanted.astype(np.float32)
    np.testing.assert_array_equal(found, wanted)
    assert (np.signbit(found) == np.signbit(wanted))[~np.isnan(wanted)].all()


@gb.kernel
def both_ways(x: gb.Array[Narrow], wide: gb.Array2D[gb.f32], narrow: gb.Array2D[Narrow]):
    i = gb.global_idx.x
    if i < len(x):
        for k in range(1, len(wide)):
            narrow[k, i] = wide[k, i]
        wide[0, i], narrow[0, i] = x[i], x[i]


@pytest.mark.parametrize("kind", KINDS)
def test_every_value_widens_and_every_tie_rounds(every_device, kind):
    x = every_value(kind)
    with np.errstate(all="ignore"):
        exact = x.astype(np.float32)
        halves = exact / 2 + np.roll(exact, 1) / 2
        around = [np.nextafter(halves, np.float32(side)) for side in (-np.inf, np.inf)]
        wide = np.stack([exact * 0, halves, *around, exact * np.float32(1.1), exact * 4])
    both_ways.over(len(x))(x, wide, narrow := np.zeros(wide.shape, kind))
    assert_same(wide[0], exact)
    assert narrow[0].tobytes() == x.tobytes()
    assert_same(narrow[1:], nearest(wide[1:], kind))
    scalar = ir.Scalar.of(x.dtype)
    some = wide[1:, :: len(x) // 256].ravel()
    assert_same(np.array([ir.const(scalar, v).value for v in some.tolist()]), nearest(some, kind))


def test_a_wider_number_rounds_once(device):
    @gb.kernel
    def narrow(x: gb.f64, n: gb.i64, m: int, out: gb.Array[gb.bf16]):
        out[0], out[1], out[2], out[3], out[4] = x, -x, n, m, 1 + 2**-8 + 2**-40

    out = np.zeros(5, gb.bf16)
    narrow[1, 1](1 + 2**-8 + 2**-40, 2**40 + 2**32 + 1, 1 - 2**30 - 3 * 2**22, out)
    above = 1 + 2**-7
    assert out.astype(float).tolist() == [above, -above, above * 2**40, -above * 2**30, above]


class Weight(NamedTuple):
    value: gb.bf16
    scale: gb.f8e4m3


TABLE = np.array([0.5, 3], gb.bf16)


@gb.kernel
def statistics(w: gb.Array[Weight], gain: gb.bf16, one: Weight, bins: gb.Array[gb.bf16]) -> gb.f32:
    total, first = 0.0, w[0].value
    for i in gb.forall(len(w)):
        total += w[i].value * w[i].scale * gain + first
        w[i].value = one.value * TABLE[i & 1] + np.finfo(gb.bf16).eps
        gb.atomic_add(bins, 0, i % 50 == 0)
        gb.atomic_max(bins, 1, i)
        bins[2 + i % 2] += i < 100
    return total


def test_records_tables_scalars_sums_and_atomics(device):
    w, bins = np.zeros(3000, gb.dtype(Weight)), np.zeros(4, ml_dtypes.bfloat16)
    w["value"], w["scale"] = 3, 0.5
    assert statistics(w, gb.bf16(2), (1.001, 0), bins) == 3000 * 6
    assert w["value"][:2].astype(float).tolist() == [0.5 + 2**-7, 3]
    assert bins.astype(float).tolist() == [60, 2992, 50, 50]


class Foreign:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


@pytest.mark.parametrize("kind", KINDS)
def test_they_pass_through_dlpack(cpu, kind):
    x, wide = cpu.to_device(np.array([1.5, -2], kind)), np.zeros((1, 2), np.float32)
    narrow = cpu.zeros((1, 2), kind)
    for _ in range(3):
        both_ways[1, 2](Foreign(x), wide, narrow)
    assert wide.tolist() == narrow.to_numpy().astype(float).tolist() == [[1.5, -2]]


def test_ml_dtypes_is_imported_only_by_those_who_use_it():
    script = "import sys; from gpubuild import *; print('ml_dtypes' in sys.modules)"
    script += "; import gpubuild; print(gpubuild.bf16.__name__)"
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["False", "bfloat16"]
