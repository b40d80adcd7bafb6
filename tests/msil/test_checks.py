"""What .NET throws for is a KernelError, unless the checks are left out."""

import re

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from msil import dotnet

MOST, LEAST = 2**31 - 1, -(2**31)
# The case, arguments that pass with their result, arguments that fail, and what is said then.
CASES = [
    (0, (2, 0), 30, (3, 0), "index 3 is out of bounds for a length of 3"),
    (0, (1, 0), 20, (-1, 0), "index -1 is out"),
    (1, (1, 1), 3, (0, 2), "index 2 is out of bounds for a length of 2"),
    (2, (-11, 4), -2, (1, 0), "divided by zero"),
    (2, (LEAST, 1), LEAST, (LEAST, -1), "divided by -1"),
    (3, (MOST, -1), MOST - 1, (MOST, 1), "overflow"),
    (4, (-1, MOST), LEAST, (-2, MOST), "overflow"),
    (5, (-65536, 32768), LEAST, (65536, 32768), "overflow"),
    (6, (65536, 32768), LEAST, (65536, 65536), "overflow"),
    (7, (255, 0), 255, (256, 0), "overflow"),
    (8, (-65536, 32768), LEAST, (65536, 32768), "overflow"),
    (9, (1, 0), 1, (-4, 0), "ArgumentException: -4 is not {positive}"),
    (10, (3, 0), 0, (2, 2), "a slice of 2 elements from 2"),
    (11, (25, 0), 30, (30, 0), "no such element"),
    (12, (1, 0), 3, (0, 0), "a null reference"),
    (14, (1, 0), 1, (0, 1), "Mine: one reason"),
    (14, (1, 0), 1, (0, -3), "Mine: another, -3"),
    (15, (0, 0), 0, (-2, 0), "count is -2"),
    (16, (2, MOST), 0, (LEAST, 1), "overflow"),
    (17, (LEAST, 0), 0, (0, -1), "count of a `Range` is -1"),
    (17, (MOST - 1, 2), 2, (MOST, 2), "past the greatest"),
    (18, (1, 0), 1, (-2, 0), "an `Index` is -2"),
    (19, (LEAST, -1), LEAST, (LEAST, 0), "overflow"),
]


def run(kernel, case, arguments):
    x, grid = np.array([10, 20, 30], "i4"), np.arange(4, dtype="i4").reshape(2, 2)
    dotnet.launch(kernel[1, 1], x, grid, case, *arguments)
    return x[0]


@pytest.mark.parametrize("configuration", dotnet.CONFIGURATIONS)
def test_a_checked_build_fails_where_dotnet_throws(device, configuration):
    kernel = dotnet.kernels("Checks.cs", configuration, checked=True)["Run"]
    for case, good, result, bad, message in CASES:
        assert run(kernel, case, good) == result
        with pytest.raises(gb.KernelError, match=re.escape(message)) as caught:
            run(kernel, case, bad)
        assert "Checks.cs:" in str(caught.value)
    with pytest.raises(gb.KernelError, match="SwitchExpressionException"):
        run(kernel, 99, (0, 0))


def test_assertions(device):
    kernel = dotnet.kernels("Checks.cs", "Debug", checked=True)["Run"]
    assert run(kernel, 13, (3, 0)) == 3
    for a, message in (
        (1, r"(?s)Checks.cs:43.*failed: a != 1|failed: a != 1.*Checks.cs:43"),
        (2, "a is 0.50"),
    ):
        with pytest.raises(gb.KernelError, match=message):
            run(kernel, 13, (a, 0))


def test_without_checks_a_throw_ends_the_thread(device):
    kernels = dotnet.kernels("Checks.cs", "Debug")
    assert not any(isinstance(s, ir.Check) for s in ir.walk(kernels.overloads("Run")[0].body))
    assert run(kernels["Run"], 9, (-4, 0)) == 10
    assert run(kernels["Run"], 3, (MOST, 1)) == LEAST
    assert run(kernels["Run"], 13, (1, 0)) == 1


def test_one_kernel_opts_out(device):
    kernels, x = dotnet.kernels("Checks.cs", "Release", checked=True), np.zeros(1, "i4")
    dotnet.launch(kernels["OptsOut"][1, 1], x, MOST)
    assert x[0] == LEAST
    assert run(kernels["Run"], 3, (1, 1)) == 2
    with pytest.raises(gb.KernelError, match="overflow"):
        run(kernels["Run"], 3, (MOST, 1))


def test_console_output(device, capsys):
    dotnet.launch(dotnet.kernels("Checks.cs", "Release", checked=True)["Prints"][1, 1], 3, 0.26)
    assert capsys.readouterr().out == "3 and 0.3, (3, -3)\nfirst 3\n"
