template <unsigned N> __global__ void sized(int* out, int entry, int größe, int) {
    *out = N + entry * größe;
}
template __global__ void sized<256>(int*, int, int, int);

template <class... T> __global__ void total(int* out, T... terms) { *out = (terms + ...); }
template __global__ void total(int*, int, short);

template <class T> __device__ T tally;
__global__ void namesakes(int* out) {
    { static int calls; out[0] = calls += 1; }
    { static int calls; out[1] = calls += 2; }
    out[2] = tally<int> += 3, out[3] = tally<float> += 4;
}

template <class F> __global__ void fill(int* out, F f) { *out = f(); }
void launch(int n) { fill<<<1, 1>>>(nullptr, [=] __device__() { return n + 1; }); }

#include <bits/stdc++.h>
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <math_constants.h>
#include <omp.h>
namespace cg = cooperative_groups;

__device__ int sum(cg::thread_group group, int* scratch, int v) {
    for (uint t = group.thread_rank(), n = group.size() / 2; n; n /= 2) {
        scratch[t] = v;
        group.sync();
        if (t < n) v += scratch[t + n];
        group.sync();
    }
    return v;
}

__global__ void groups(int (*out)[7]) {
    __shared__ int scratch[64];
    cg::thread_block block = cg::this_thread_block();
    cg::thread_block_tile<8> tile = cg::tiled_partition<8>(block);
    int i = cg::this_grid().thread_rank(), *row = out[i];
    row[0] = cg::reduce(tile, i, cg::plus<int>());
    row[1] = tile.shfl_down(i, 1);
    row[2] = tile.ballot(i % 3 == 0);
    row[3] = tile.meta_group_rank();
    row[4] = __shfl_xor_sync(~0u, i, 1);
    row[5] = sum(block, scratch, i);
    cg::sync(block);
    row[6] = sum(cg::tiled_partition(block, 16), scratch + block.thread_rank() / 16 * 16, i);
}

template <class T> __global__ void exponents(const T* x, const int* n, T (*out)[4]) {
    int i = blockIdx.x, exponent;
    out[i][0] = std::ldexp(x[i], n[i]);
    out[i][1] = frexp(x[i], &exponent);
    out[i][2] = exponent;
    out[i][3] = nextafter(x[i], T(n[i]));
}

__global__ void rearranged(uint a, uint b, uint* out) {
    out[0] = __byte_perm(a, b, 0x0527), out[1] = __funnelshift_l(a, b, 40);
    out[2] = __funnelshift_r(a, b, 8), out[3] = __sad(-3, 4, 1), out[4] = __usad(3, 9, 1);
    out[5] = __double2hiint(2 * __hiloint2double(0x3ff00000, 5)), out[6] = CUDART_PI_F * 100;
}

void CUDART_CB finished(cudaStream_t, cudaError_t, void*) {}

int main() {
    cudaMemPool_t pool;
    cudaDeviceGetDefaultMemPool(&pool, 0);
    cudaDeviceSetLimit(cudaLimitMallocHeapSize, omp_get_num_procs() * rsqrtf(2));
    exponents<float><<<1, 1, 0, cudaStreamPerThread>>>(0, 0, 0);
    exponents<double><<<1, 1>>>(0, 0, 0);
    switch (cudaStreamAddCallback(0, finished, 0, 0)) {
        case cudaErrorLaunchFailure: case cudaErrorLaunchTimeout: return 1;
        default: return cudaGetLastError() == cudaErrorAssert;
    }
}

__global__ void far_shifts(int* out, int x, int n) {
    out[0] = x << n, out[1] = x >> n, out[2] = unsigned(x) >> n;
}
