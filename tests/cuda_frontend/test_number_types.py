"""`cuComplex` and `__nv_bfloat16` take NumPy's and ml_dtypes' numbers."""

import numpy as np
import pytest

import gpubuild as gb
from cuda_frontend.projects import compiled

SOURCE = """
#include <cuComplex.h>
#include <cuda_bf16.h>
__global__ void turn(cuComplex* z, cuDoubleComplex* wide, cuComplex by) {
    z[threadIdx.x] = cuCmulf(z[threadIdx.x], by);
    wide[threadIdx.x] = cuComplexFloatToDouble(z[threadIdx.x]);
}
__global__ void scale(const __nv_bfloat162* x, __nv_bfloat16* y, __nv_bfloat16 gain) {
    y[threadIdx.x] = (x[threadIdx.x].x + x[threadIdx.x].y) * gain;
}
__global__ void plain(float* x, unsigned short* y) { *x = *y; }
"""


@pytest.fixture
def kernels(tmp_path_factory, device):
    return compiled(tmp_path_factory, SOURCE, device._backend)


def test_complex_numbers(kernels):
    z, wide = np.array([1, 0, 2 + 1j], np.complex64), np.zeros(2, np.complex128)
    for by in (1j, 1j, 1j, (0, 1), np.complex64(2)):
        kernels["turn"][1, 2](z[::2] if by == 2 else z[1:], wide, by)
    assert (z.tolist(), wide.tolist()) == ([2, 0, 4 + 2j], [2, 4 + 2j])
    kernels["turn"][1, 2](z.view(np.float32), wide.view(np.float64), 0.5j)
    assert wide.tolist() == [1j, 0]


def test_bf16(kernels):
    x, y = np.array([1, 2, 3, 4.5], gb.bf16), np.zeros(2, gb.bf16)
    for gain in (2.0, 2.0, 2.001, 2, gb.bf16(2), np.uint16(0x4000)):
        kernels["scale"][1, 2](x, y, gain)
        assert y.astype(float).tolist() == [6, 15]
        y[:] = 0
    kernels["scale"][1, 1](x.view(np.uint16), y.view(np.uint16), -1)
    assert y[0] == -3


def test_other_pointers_refuse_them(kernels):
    with pytest.raises(gb.ArgumentError, match="float32, got complex64"):
        kernels["plain"][1, 1](np.zeros(1, np.complex64), np.zeros(1, np.uint16))
    with pytest.raises(gb.ArgumentError, match="uint16, got bfloat16"):
        kernels["plain"][1, 1](np.zeros(1, np.float32), np.zeros(1, gb.bf16))
    with pytest.raises(gb.ArgumentError, match="bf16, got float16"):
        kernels["scale"][1, 1](np.zeros(2, np.float16), np.zeros(1, gb.bf16), 1)
