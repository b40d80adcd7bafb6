"""Threads that meet through `volatile` memory, or from the two arms of a branch."""

import re

import numpy as np
import pytest

import gpubuild as gb
from cuda_frontend.projects import compiled

SOURCE = """
__global__ void last_warp(const int* x, int* out) {
    __shared__ int s[64], ramp[32];
    volatile int *v = s, *w = ramp, t = threadIdx.x;
    s[t] = x[t];
    __syncthreads();
    if (t < 32) {
        v[t] += v[t + 32], v[t] += v[t + 16], v[t] += v[t + 8];
        v[t] += v[t + 4], v[t] += v[t + 2], v[t] += v[t + 1];
        ramp[t] = x[t];
        for (int n = 1; n < 32; n *= 2) if (t >= n) w[t] += w[t - n];
        out[1 + t] = w[31 - t];
    }
    if (t == 0) out[0] = v[0];
}

__global__ void both_arms(int* out) {
    __shared__ int s[64];
    int t = threadIdx.x, *row = out + 3 * t;
    if (t < 32) s[t] = t, __syncthreads(), row[0] = s[t + 32];
    else s[t] = -t, __syncthreads(), row[0] = s[t - 32];
    if (t & 1) row[1] = __shfl_xor_sync(~0u, 10 * t, 1);
    else row[1] = 1 + __shfl_xor_sync(~0u, 100 * t, 1);
    if (t % 4 == 0) {
        row[2] = __popc(__ballot_sync(~0u, 1));
        return;
    }
    row[2] = __popc(__ballot_sync(~0u, t & 1));
}

__global__ void in_loops(int* out, int split, int rounds) {
    int t = threadIdx.x, v = t;
    if (t < split) for (int k = 0; k < rounds; k++) v += __shfl_xor_sync(~0u, v, 1);
    else for (int k = 0; k < rounds; k++) v -= 2 * __shfl_xor_sync(~0u, v, 1);
    out[t] = v;
}
"""


@pytest.fixture
def kernels(every_device, tmp_path_factory):
    return compiled(tmp_path_factory, SOURCE, every_device._backend)


def test_lanes_that_pass_values_through_volatile_memory(kernels):
    kernels["last_warp"][1, 64](x := np.arange(64, dtype=np.int32), out := np.zeros(33, np.int32))
    assert out.tolist() == [2016, *x[:32].cumsum()[::-1]]


def test_threads_that_meet_from_two_branches(kernels):
    kernels["both_arms"][1, 64](out := np.zeros((64, 3), np.int32))
    t = np.arange(64)
    assert out[:, 0].tolist() == np.where(t < 32, -(t + 32), t - 32).tolist()
    assert out[:, 1].tolist() == np.where(t & 1, 100 * (t ^ 1), 1 + 10 * (t ^ 1)).tolist()
    assert (out[:, 2] == 8 + 16).all()


def test_a_meeting_that_cannot_be_joined_is_an_error(kernels):
    kernels["in_loops"][1, 32](out := np.zeros(32, np.int32), 16, 1)
    t = np.arange(32)
    assert out.tolist() == (t + np.where(t < 16, 1, -2) * (t ^ 1)).tolist()
    with pytest.raises(gb.KernelError, match="from different branches"):
        kernels["in_loops"][1, 32](out, 15, 1)


SYSTEM = """__global__ void __launch_bounds__(64) k(int* x, float* y, unsigned long long* z) {
    atomicAdd_system(x, 2), atomicMin_system(x + 1, -threadIdx.x), atomicSub_system(z, 1);
    atomicInc_system((unsigned*)x + 2, 99), atomicAdd_system(y, 1), atomicExch_system(y + 1, 5);
    atomicDec_system((unsigned*)x + 3, 9);
}
__global__ void wait(long long* ticks) {
    clock_t start = clock();
    while (clock64() - start < 1000 + threadIdx.x) {}
    ticks[threadIdx.x] = clock() - start;
}"""


def test_atomics_of_the_system_and_launch_bounds(device, tmp_path_factory):
    x, y, z = np.int32([0, 0, 0, 50]), np.zeros(2, np.float32), np.uint64([100])
    compiled(tmp_path_factory, SYSTEM, device._backend)["k"][1, 64](x, y, z)
    assert [*x, *y, *z] == [128, -63, 64, 6, 64, 5, 36]
    folder = compiled(tmp_path_factory, SYSTEM, "nvvm")._path
    ptx = "".join(path.read_text() for path in folder.glob("*.ptx"))
    assert set(re.findall(r"\b(?:atom|red)\.(\w+)", ptx)) == {"sys"}
    assert ".maxntid 64" in ptx


def test_a_thread_can_wait_for_the_clock(device, tmp_path_factory):
    compiled(tmp_path_factory, SYSTEM, device._backend)["wait"][1, 40](ticks := np.zeros(40, "i8"))
    assert (ticks >= 1000 + np.arange(40)).all()
