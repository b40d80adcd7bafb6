"""Where a plain translation would not give .NET's number, a kernel gives that number or fails."""

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from msil import dotnet


@pytest.fixture
def kernels():
    return dotnet.kernels("Subtleties.cs", "Release", checked=True)


def test_reversing_an_array_into_itself_fails(device, kernels):
    x, y = np.int32([1, 2, 3]), np.zeros(3, "i4")
    kernels["Backwards"][1, 1](x, y)
    kernels["Last"][1, 1](x, x)
    assert (x.tolist(), y.tolist()) == ([3, 2, 3], [3, 2, 1])
    with pytest.raises(gb.KernelError, match="is written while its `Reverse"):
        kernels["Backwards"][1, 1](x, x)


def test_a_misaligned_reference_fails(device, kernels):
    data, y = np.arange(12, dtype="u1"), np.zeros(1, "i4")
    kernels["Word"][1, 1](data, 4, y)
    assert y[0] == data.view("i4")[1]
    with pytest.raises(gb.KernelError, match="not aligned"):
        kernels["Word"][1, 1](data, 2, y)


def test_formats_that_change_how_a_number_reads(device, kernels, capsys):
    kernels["Formats"][1, 1](-2, 0.26)
    assert capsys.readouterr().out == "FFFFFFFE 00ff 26.0% 0.3 101\n"


def test_interlocked_is_a_fence_where_that_can_show(device, kernels):
    def has_fence(name):
        statements = ir.walk(kernels.overloads(name)[0].body)
        return any(isinstance(s, ir.Apply) and s.operation == "fence" for s in statements)

    assert [*map(has_fence, ("Count", "Compact", "LastBlock", "Claim"))] == [0, 0, 1, 1]
    dotnet.launch(kernels["LastBlock"][100, 1], np.zeros(100, "i4"), done := np.zeros(2, "i4"))
    assert done.tolist() == [100, sum(range(100))]
    kernels["Claim"](owners := np.zeros(4, "i4"), wins := np.zeros(1000, "i4"))
    assert sorted(owners - 1) == np.flatnonzero(wins).tolist()
