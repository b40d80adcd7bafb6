"""C# gives the same loops other shapes: `Math.Max`, bools as integers, updates by reference."""

import functools
import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import gpubuild as gb
from forall.building import assert_same, whole
from gpubuild import _forall, ir
from gpubuild.plugin._target import CPU
from msil import dotnet


@functools.cache
def _kernels(configuration):
    source = Path(__file__).with_name("Loops.cs")
    return dotnet.Kernels(
        dotnet.assembly("Loops", [source], configuration, [dotnet.declarations()])
    )


@pytest.fixture(params=dotnet.CONFIGURATIONS)
def kernels(request):
    return _kernels(request.param)


def test_only_the_recurrence_runs_in_order(kernels):
    lowered = {k.name: _forall.lower(k, CPU) for k in kernels.translation.kernels}
    warned = {name: found.diagnostics for name, found in lowered.items() if found.diagnostics}
    assert list(warned) == ["Loops.Recurrence"], warned
    stages = lowered["Loops.Product"].stages
    assert not any(isinstance(s, ir.Atomic) for stage in stages for s in ir.walk(stage.body))


def test_updates_that_commute_are_atomic(kernels, device):
    (kernel,) = (k for k in kernels.translation.kernels if k.name == "Loops.Commuting")
    assert '"reserve"' not in json.dumps(_forall.lower(kernel, CPU).plan)
    k, x = whole(3000, np.int32, 0, 8), whole(3000, low=-900, high=803)
    x[7] = np.nan
    tops, counts, seen = np.zeros(9, "f4"), np.zeros(9, "i4"), np.zeros(9, bool)
    kernels["Commuting"](k, x, tops, counts, seen)
    bins = [x[k == key] for key in range(9)]
    assert_same(tops, np.array([values.max(initial=0) for values in bins]))
    assert_same((counts, seen), ([100] * 8 + [0], [(values > 800).any() for values in bins]))


def test_conflicts_are_tested_for(device):
    for p, width in ((np.arange(99, -1, -1), 7), (np.arange(100) % 7, 3)):
        a = whole(400, np.int32, 0, 99)
        expected = a.copy()
        for i, key in enumerate(p):
            expected[key] = (3 * expected[key] + i) % 1000
        for i in range(50):
            row = expected[i * width :][:7]
            row[:] = row // 2 + i
        _kernels("Release")["Tested"](p.astype(np.int32), a, 50, width)
        assert_same(a, expected)


def test_scans(device):
    a, (y, odd) = whole(33_000, np.int32, -1, 2), np.zeros((2, 33_000), np.int32)
    count = _kernels("Release")["Scans"](a, y, odd)
    steps = itertools.accumulate(enumerate(a), lambda y, pair: y * pair[1] + pair[0], initial=0)
    assert_same((y, odd[:count]), (list(steps)[1:], a[a != 0]))


def test_extremes(device):
    kernels = _kernels("Release")
    x, k = whole(5001), whole(5001, np.int32)
    assert_same(kernels["Extremes"](x, k), (9, -9, 9, -9, 255))
    x[777] = np.nan
    assert_same(kernels["Extremes"](x, k), (np.nan, np.nan, 9, -9, 255))
    zeros = np.full(5001, -0.0, np.float32)
    zeros[4000] = 0
    assert np.signbit(kernels["Extremes"](zeros, k)[:2]).tolist() == [False, True]


def test_other_reductions(kernels, device):
    x, k = whole(5001), whole(5001, np.int32, seed=1)
    where, odd = np.where(k != 0, x, -100).argmax(), (k == 3).sum() % 2
    expected = where, False, True, False, odd, k.sum() % 256, k.sum(), (k >= 0).sum()
    assert_same(kernels["Others"](x, k), expected)


def test_updates(device):
    kernels = _kernels("Release")
    a, b, c = (whole((70, 70), seed=seed) for seed in range(3))
    expected = c + a @ b
    kernels["Product"](a.ravel(), b.ravel(), c.ravel(), 70)
    k, counts, small = whole(50_000, np.int32), np.zeros(8, np.int32), np.zeros(4, np.int16)
    kernels["Histograms"](k, counts, small)
    assert_same((c, counts, small), (expected, np.bincount(k & 7), -2 * np.bincount(k & 3)))


def test_bounds_that_are_too_far_apart_are_refused(device):
    ends, least, most = _kernels("Release")["Ends"], -(2**31), 2**31 - 1
    assert ends(-700, 901) == (-700, 900, 1601)
    assert ends(most - 40, most) == (most - 40, most - 1, 40)
    assert ends(most, least) == (most, least, 0)
    with pytest.raises(gb.LaunchError, match="range of 4294967295 values"):
        ends(least, most)
