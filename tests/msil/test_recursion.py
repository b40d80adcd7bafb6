"""Recursive methods give what .NET does, or fail at the stated depth."""

import functools

import numpy as np
import pytest

import gpubuild as gb
from msil import dotnet

pytestmark = [pytest.mark.long, pytest.mark.filterwarnings("error")]
X = np.random.default_rng(3).permutation(100).astype(np.int32)
NAMES = "Numbers", "Arrays", "References", "Lambdas"


@functools.cache
def expected(dll):
    calls = [("Recursive", name, [], [X, np.zeros(40, np.int64)]) for name in NAMES]
    return {name: answer[1] for name, answer in zip(NAMES, dotnet.oracle(dll, calls), strict=True)}


@pytest.mark.parametrize("configuration", dotnet.CONFIGURATIONS)
@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_gives_what_dotnet_does(device, name, configuration):
    kernels = dotnet.kernels("Recursive.cs", configuration, checked=configuration == "Release")
    dotnet.launch(kernels[name], X.copy(), y := np.zeros(40, np.int64))
    assert y.tolist() == expected(kernels.dll)[name].tolist()


@pytest.mark.parametrize(("name", "depth"), [("Shallow", 5), ("Unchecked", 64)])
def test_a_call_past_the_depth_fails(device, name, depth):
    kernel = dotnet.kernels("Recursive.cs", "Release", checked=True)[name]
    kernel(n := np.array([1, depth, 3] * 20, np.int32), y := np.zeros(60, np.int32))
    assert y.tolist() == (2 * n - 2).tolist()
    past = (
        f"`Recursive.Countdown` goes past a depth of {depth}: raise the kernel's `RecursionDepth`"
    )
    for n[40], message in ((depth + 1, past), (-1, past), (0, "ArgumentException: zero")):
        with pytest.raises(gb.KernelError, match=message):
            kernel(n, y)
