"""Every overload of a kernel can be launched, by position and by its own parameters' names."""

import ast

import numpy as np
import pytest

import gpubuild as gb
from gpubuild_msil import _typed_module
from msil import dotnet


@pytest.fixture
def kernels(cpu):
    return dotnet.kernels("Overloads.cs", "Release")


def test_keywords_are_the_overloads_own(kernels):
    for dtype in ("f4", "f8"):
        kernels["Ramp"][1, 1](y := np.zeros(1, dtype), start=1, step=2)
        assert y[0] == 21


def test_counts_ranks_and_kinds_pick_the_overload(kernels):
    y, gains = np.zeros(1, "i4"), np.zeros(2, "f4")
    calls = [
        (1, (y,), {}),
        (2, (y[None],), {}),
        (2, (), {"grid": y[None]}),
        (4, (y,), {"gain": 2}),
        (3, (y, 2), {}),
        (4, (y, 2.5), {}),
        (4, (y, np.float32(2)), {}),
        (5, (y, gains), {}),
        (6, (y, True), {}),
        (7, (y, (0.5, 1)), {}),
        (8, (y, (1, 2)), {}),
        (9, (y, 1, 2.5), {}),
        (10, (y, 1.5, 2), {}),
        (10, (y, 1), {"c": 2}),
    ]
    for first in range(len(calls)):  # Each in turn gets the fast path, and the others follow it.
        launch = kernels["Which"][1, first + 1]
        for number, given, named in [calls[first]] * 3 + calls:
            y[0] = 0
            launch(*given, **named)
            assert y[0] == number, (given, named)
    kernels["Which"](wide := np.zeros(3, "i8"))
    assert wide.tolist() == [11] * 3


def test_a_call_that_fits_none_or_several_is_refused(kernels):
    launch, y = kernels["Which"][1, 1], np.zeros(1, "i4")
    with pytest.raises(gb.ArgumentError, match=r"(?s)no overload for \(int32 array, z=int\).*grid"):
        launch(y, z=1)
    with pytest.raises(gb.ArgumentError, match=r"(?s)several overloads.*b: f32.*c: i32"):
        launch(y, 1, 2)


def test_the_typed_module_has_each_signature(kernels):
    tree = ast.parse(_typed_module.write(kernels.overloads("Ramp")))
    calls = [node for node in ast.walk(tree) if getattr(node, "name", "") == "__call__"]
    assert [[a.arg for a in call.args.args] for call in calls] == [
        ["y", "start", "step"],
        ["y", "step", "start"],
    ]
