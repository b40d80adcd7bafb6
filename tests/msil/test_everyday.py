"""The forms of `Parallel`, `lock`, tail calls and collections in tables, beside .NET."""

import functools
import warnings

import numpy as np
import pytest

from msil import dotnet

X = np.random.default_rng(3).permutation(3000).astype(np.int32)
NAMES = "Loops", "Locks", "Racing", "Recursion", "Tables"


@functools.cache
def expected(dll, owner, names):
    calls = [(owner, name, [], [X, np.zeros(40, np.int64)]) for name in names]
    return {name: answer[1] for name, answer in zip(names, dotnet.oracle(dll, calls), strict=True)}


@pytest.mark.long
@pytest.mark.parametrize("configuration", dotnet.CONFIGURATIONS)
@pytest.mark.parametrize("name", NAMES)
def test_a_kernel_gives_what_dotnet_does(device, name, configuration):
    kernels = dotnet.kernels("Everyday.cs", configuration, checked=configuration == "Release")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dotnet.launch(kernels[name], X, y := np.zeros(40, np.int64))
    assert y.tolist() == expected(kernels.dll, "Everyday", NAMES)[name].tolist()
    assert name == "Racing" or not [str(each.message) for each in caught]


@pytest.mark.long
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("configuration", dotnet.CONFIGURATIONS)
def test_ref_cells_of_fsharp_are_reductions(device, configuration):
    dll = dotnet.assembly("Cells", ["Cells.fs"], configuration, [dotnet.declarations()])
    dotnet.Kernels(dll, checked=True)["Totals"](X, y := np.zeros(2, np.int64))
    assert y.tolist() == [X.sum(), X.max()]
