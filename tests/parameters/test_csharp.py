"""`[Kernel(Shapes = "...")]` means what `shapes=` does."""

import ast
from pathlib import Path

import numpy as np
import pytest

import gpubuild as gb
from gpubuild_msil import _typed_module
from msil import dotnet


@pytest.fixture(scope="module")
def kernels():
    source = Path(__file__).with_name("Shaped.cs")
    dll = dotnet.assembly("Shaped", [source], "Release", [dotnet.declarations()])
    return dotnet.Kernels(dll, checked=True)


def test_outputs_are_made_and_extents_checked(kernels, device):
    x, w = np.arange(24, dtype=np.float32).reshape(2, 3, 4), np.arange(4, dtype=np.float32)
    assert np.array_equal(kernels["Project"](x, w, gain=2), 2 * x @ w)
    assert kernels["Count"].over(3)(np.array([1, 4, 2], np.int32), 3).tolist() == [0, 2, 1]
    with pytest.raises(gb.ArgumentError, match="`n` is 4 in argument 'x', but 3 in argument 'w'"):
        kernels["Project"](x, w[:3], gain=2)


def test_the_compiler_uses_them(kernels, cpu):
    (overload,) = kernels["Project"]._any_bundle().entry.overloads
    assert not overload.guard
    assert not any(stage.messages for stage in overload.stages)
    assert kernels["Project"].parameters["y"].filled


def test_a_group_of_the_wrong_rank_is_an_error(kernels):
    (error,) = kernels.translation.diagnostics
    assert "`x` has the rank 2, and (n) is for 1" in error.message
    assert error.location.line == 24


def test_the_typed_module_lets_outputs_be_left_out(kernels):
    text = _typed_module.write(kernels.translation.kernels)
    assert "y: _t.Any = ..., gain: float = ...) -> _t.Any" in ast.unparse(ast.parse(text)).replace(
        "=...", " = ..."
    )
