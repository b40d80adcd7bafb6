"""Inputs that other kernel compilers have got wrong, as literals and at run time, everywhere."""

import numpy as np
import pytest

from msil import dotnet


@pytest.fixture(params=dotnet.DEBUG_IF_LONG)
def kernels(request):
    return dotnet.kernels("Pitfalls.cs", request.param)


def test_numbers(every_device, kernels):
    integers, floats = np.int32([456, 250, 1, 11, 4, 3]), np.float32([np.nan, 1e20, 300, 2.5])
    kernels["Numbers"][1, 1](integers, floats, out := np.zeros(34, np.int32))
    wanted = [200, 250, -2, -3, -1, 70, -1, 6, -3, 5, 6, 2**31 - 1, 0, 44, 1, 2, 1]
    assert out.reshape(2, -1).tolist() == [wanted, wanted]


def test_layouts(every_device, kernels):
    dtype = kernels["Layouts"].parameters["cells"].dtype
    assert [dtype.fields[name][1] for name in ("On", "W", "K")] == [0, 8, 16]
    assert dtype.itemsize == 24
    out, cells = np.zeros(4, np.int64), np.array([(0, 0, 0), (0, 0, 0), (0, 0.5, 7)], dtype)
    kernels["Layouts"][1, 1](250, -(2**62) - 5, True, 0.1, out, cells)
    assert out.tolist() == [250, -(2**62) - 5, 1, np.float64(0.1).view(np.int64)]
    assert cells.tolist() == [(True, 2.5, -3), (True, 1.5, -7), (False, 0.5, 7)]
