"""The forms of `Parallel`, `lock`, tail calls and collections in tables, beside .NET."""

import functools
import warnings

import numpy as np
import pytest

import gpubuild as gb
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
def test_complex_numbers_and_defaults(device):
    turn = dotnet.kernels("Everyday.cs", "Release", checked=True)["Turn"]
    for make in (np.array, np.array, device.to_device, device.to_device):
        z = make(np.array([1, 2j, 3]))
        assert turn(z, 2j) == (2, 1j - 2)
        assert turn(z, (1, 0), gain=1, count=3) == (3, 1 + 1j)


@pytest.mark.long
def test_vectors_from_rows_of_floats(device):
    lengths = dotnet.kernels("Everyday.cs", "Release", checked=True)["Lengths"]
    rows, y = np.array([[3, 4, 12], [0, 0, 1]] * 2, np.float32), np.zeros(4, np.float32)
    for wanted in (13, 26, 52):  # The last takes the fast path, which must test the last axis.
        lengths(rows, y)
        assert y[0] == wanted
    lengths(rows[:, :2].copy(), y)
    lengths(rows[1::2], y[2:])
    assert (y.tolist(), rows[1, 2]) == ([-40, 0, 8, 8], 16)
    with pytest.raises(gb.ArgumentError, match="no overload"):
        lengths(np.zeros((4, 4), np.float32), y)


@pytest.mark.long
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("configuration", dotnet.CONFIGURATIONS)
def test_ref_cells_of_fsharp_are_reductions(device, configuration):
    dll = dotnet.assembly("Cells", ["Cells.fs"], configuration, [dotnet.declarations()])
    dotnet.Kernels(dll, checked=True)["Totals"](X, y := np.zeros(2, np.int64))
    assert y.tolist() == [X.sum(), X.max()]
