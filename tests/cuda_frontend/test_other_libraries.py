"""Kernels in files that are written for PyTorch and for cuRAND."""

import numpy as np
import pytest

import gpubuild as gb
from cuda_frontend.projects import compiled, write
from gpubuild._cli import main

EXTENSION = """#include <torch/extension.h>
#include <ATen/cuda/CUDAContext.h>

template <class T> __global__ void row_sums(
    const torch::PackedTensorAccessor32<T, 2, torch::RestrictPtrTraits> x, T* sums) {
    CUDA_KERNEL_LOOP(i, x.size(0)) {
        at::opmath_type<T> sum = 0;
        for (int j = 0; j < x[i].size(0); j++) sum += x[i][j] * 2;
        gpuAtomicAdd(sums + i, sum);
    }
}
__global__ void unwanted() { asm("exit;"); }
__global__ void unchosen() {}

torch::Tensor forward(torch::Tensor given) {
    TORCH_CHECK(given.is_cuda(), "on the GPU");
    auto x = at::abs(given).transpose(0, 1);
    auto sums = torch::zeros({x.size(0)}, x.options().dtype(torch::kFloat));
    AT_DISPATCH_FLOATING_TYPES_AND2(at::ScalarType::Half, at::kBFloat16, x.dtype(), "", [&] {
        row_sums<scalar_t> << <1, BLOCK, 0, at::cuda::getCurrentCUDAStream() >> > (
            x.packed_accessor32<scalar_t, 2, at::RestrictPtrTraits>(), sums.data_ptr<scalar_t>());
    });
    AT_CUDA_CHECK(cudaGetLastError());
    return sums;
}
PYBIND11_MODULE(TORCH_EXTENSION_NAME, m) { m.def("forward", &forward); }
"""


@pytest.mark.long
def test_a_pytorch_extension_needs_no_torch(cpu, tmp_path, capfd):
    write(tmp_path, {"k.cu": EXTENSION, "torch/ATen/ATen.h": "#error PyTorch's own"})
    flags = f"-I {tmp_path}/torch -DBLOCK=2 --kernel row* --kernel unw* --exclude unwanted"
    command = f"compile {tmp_path}/k.cu -o {tmp_path}/out --backend cpu {flags}"
    assert main(command.split()) == 0
    assert "warning" not in capfd.readouterr().err
    kernels = gb.load(tmp_path / "out")
    types = ("float", "double", "c10::Half", "c10::BFloat16")
    assert set(kernels) == {f"row_sums<{name}>" for name in types}
    for name, dtype in (("double", np.float64), ("c10::Half", np.float16)):
        x, sums = np.arange(6, dtype=dtype), np.ones(3, dtype)
        kernels[f"row_sums<{name}>"][1, 2]((x, (3, 2), (1, 3)), sums)
        assert sums.tolist() == (1 + 2 * x.reshape(2, 3).sum(0)).tolist()


RANDOM = """#include <curand_kernel.h>
template <class State> __global__ void draw(unsigned* words, double* reals) {
    State state, *s = &state;
    curand_init(0x123456789abcull, 1000003, 1ull << 40 | 7, s);
    words[0] = curand(s), skipahead(5, s), words[1] = curand(s);
    reals[0] = curand_uniform(s), reals[1] = curand_uniform_double(s), reals[2] = curand_normal(s);
    reals[3] = curand_normal_double(s), reals[4] = curand_normal(s);
    reals[5] = curand_log_normal(s, 1.f, 2.f), words[2] = curand(s);
}
template __global__ void draw<curandState>(unsigned*, double*);
template __global__ void draw<curandStatePhilox4_32_10_t>(unsigned*, double*);
"""
# What the same calls give with the headers of cuRAND 10.4.
DRAWN = {
    "XORWOW": (
        [4233330291, 1476396844, 1804948621],
        [0.3364141, 0.8670068, 1.948695, 0.4842884, -0.375978, 0.2512263],
    ),
    "Philox4_32_10": (
        [1203667115, 1510006894, 266594181],
        [0.7162995, 0.5786957, -0.339093, -0.7415406, -0.7315985, 0.09756],
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("generator", DRAWN)
def test_curands_own_sequences(device, tmp_path_factory, generator):
    draw = compiled(tmp_path_factory, RANDOM, device._backend)[f"draw<curandState{generator}>"]
    draw[1, 1](words := np.zeros(3, np.uint32), reals := np.zeros(6))
    assert words.tolist() == DRAWN[generator][0]
    assert reals == pytest.approx(DRAWN[generator][1], rel=1e-4)
