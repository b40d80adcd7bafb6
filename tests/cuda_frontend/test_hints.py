"""`#pragma unroll`, `__launch_bounds__` and the fast intrinsics reach NVIDIA's code."""

import re

import numpy as np
import pytest

from cuda_frontend.projects import compiled, output_folder

SOURCE = r"""
#define SUM(name, pragma, count)                                 \
    __global__ void name(const float* x, float* y, int n) {      \
        float total = 0;                                         \
        _Pragma(pragma) for (int k = 0; k < count; k++) {        \
            if (k == n + 1) continue;                            \
            total += x[k * blockDim.x + threadIdx.x];            \
        }                                                        \
        y[threadIdx.x] = total;                                  \
    }
SUM(never, "unroll 1", 8)
SUM(by_five, "unroll 5", 200)
SUM(wholly, "unroll", 200)

__global__ void __launch_bounds__(128, 12) bounded(const float* x, float* y, int n) {
    float total = 0;
    for (int k = 0; k < n; k++) total += x[k * blockDim.x + threadIdx.x];
    y[threadIdx.x] = total;
}

__global__ void fast(const float* x, float* y) {
    float v = x[threadIdx.x], *own = y + 8 * threadIdx.x;
    __sincosf(v, own, own + 1);
    own[2] = __tanf(v), own[3] = __logf(v), own[4] = __log2f(v), own[5] = __log10f(v);
    own[6] = __powf(v, 3), own[7] = __fdividef(2, v);
}
"""


@pytest.fixture(scope="module")
def entries(tmp_path_factory):
    """The PTX of each version of each kernel."""
    texts = (
        path.read_text() for path in output_folder(tmp_path_factory, SOURCE, "nvvm").glob("*.ptx")
    )
    found = [entry for text in texts for entry in text.split(".entry gb_")[1:]]
    return lambda name: [entry for entry in found if re.match(rf"{name}(_v\d+)?\(", entry)]


@pytest.mark.parametrize(("name", "loads"), [("never", 1), ("by_five", 5), ("wholly", 200)])
def test_a_loop_is_unrolled_as_its_pragma_says(entries, name, loads):
    general, *_ = entries(name)
    assert general.count("ld.global") == loads
    assert ("nounroll" in general) == (name != "wholly")


def test_every_version_keeps_both_launch_bounds(entries):
    versions = entries("bounded")
    assert len(versions) > 1
    assert all(".maxntid 128" in each and ".minnctapersm 12" in each for each in versions)


def test_fast_intrinsics_are_the_hardwares(entries):
    general, *_ = entries("fast")
    assert set(re.findall(r"(\w+)\.approx", general)) == {"sin", "cos", "lg2", "ex2", "div"}
    assert "div.rn" not in general


def test_hints_change_no_result(tmp_path_factory, device):
    kernels = compiled(tmp_path_factory, SOURCE, device._backend)
    x, y = np.arange(800, dtype=np.float32).reshape(200, 4), np.zeros(4, np.float32)
    for name, rows in {"never": 8, "by_five": 200, "wholly": 200}.items():
        kernels[name][1, 4](x, y, 2)
        assert y.tolist() == (x[:rows].sum(0) - x[3]).tolist(), name
    kernels["bounded"][1, 4](x, y, 200)
    assert y.tolist() == x.sum(0).tolist()
    v, found = np.float32([0.25, 0.75, 1.25]), np.zeros((3, 8), np.float32)
    kernels["fast"][1, 3](v, found)
    wanted = [f(v) for f in (np.sin, np.cos, np.tan, np.log, np.log2, np.log10)] + [v**3, 2 / v]
    np.testing.assert_allclose(found, np.transpose(wanted), rtol=1e-5)
