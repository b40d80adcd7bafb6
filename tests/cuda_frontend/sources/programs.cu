// Kernels in the styles of the usual benchmark suites, in a program with host code around them.
#include <algorithm>
#include <cassert>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <cstdio>
#include <iostream>
#include <vector>

#include <cuda.h>
#include <cuda_runtime.h>

#include "tiles.cuh"

struct Node {
    int first, edges;
};

__global__ void expand(const Node* nodes, const int* targets, bool* frontier, bool* next,
                       const bool* seen, int* cost, int n) {
    int node = blockIdx.x * blockDim.x + threadIdx.x;
    if (node < n && frontier[node]) {
        frontier[node] = false;
        for (int e = nodes[node].first; e < nodes[node].first + nodes[node].edges; e++) {
            int other = targets[e];
            if (!seen[other]) {
                cost[other] = cost[node] + 1;
                next[other] = true;
            }
        }
    }
}

__global__ void diffuse(const float* in, float* out, int rows, int cols, float rate) {
    __shared__ float tile[TILE + 2][TILE + 2];
    int top = blockIdx.y * TILE - 1, left = blockIdx.x * TILE - 1;
    for (int k = threadIdx.y * TILE + threadIdx.x; k < (TILE + 2) * (TILE + 2); k += TILE * TILE) {
        int r = clamp(top + k / (TILE + 2), 0, rows - 1);
        int c = clamp(left + k % (TILE + 2), 0, cols - 1);
        (&tile[0][0])[k] = in[r * cols + c];
    }
    __syncthreads();
    int y = threadIdx.y + 1, x = threadIdx.x + 1;
    if (top + y >= rows || left + x >= cols) return;
    float around = tile[y - 1][x] + tile[y + 1][x] + tile[y][x - 1] + tile[y][x + 1];
    out[(top + y) * cols + left + x] = tile[y][x] + rate * (around - 4 * tile[y][x]);
}

__global__ void cheapest_path(const int* wall, int* result, int rows) {
    __shared__ int first[64], second[64];
    int *before = first, *now = second, t = threadIdx.x;
    before[t] = wall[t];
    for (int row = 1; row < rows; row++) {
        __syncthreads();
        int best = min(before[t], min(before[max(t - 1, 0)], before[min(t + 1, 63)]));
        now[t] = best + wall[row * 64 + t];
        int* swap = before;
        before = now;
        now = swap;
    }
    result[t] = before[t];
}

static __global__ void __launch_bounds__(TILE) factorise(double* __restrict__ m) {
    __shared__ double a[TILE][TILE];
    const unsigned t = threadIdx.x;
    for (int r = 0; r < TILE; r++) a[r][t] = m[r * TILE + t];
    __syncthreads();
    for (int k = 0; k < TILE - 1; k++) {
        if (t > k) {
            a[t][k] /= a[k][k];
            for (int c = k + 1; c < TILE; c++) a[t][c] -= a[t][k] * a[k][c];
        }
        __syncthreads();
    }
    double* row = m + t * TILE;
    for (const double* at = a[t]; at != a[t] + TILE;) *row++ = *at++;
}

__global__ void layer(const float* input, const float* weights, float* output) {
    extern __shared__ float partial[];
    unsigned t = threadIdx.x;
    partial[t] = input[t] * weights[blockIdx.x * blockDim.x + t];
    __syncthreads();
    for (unsigned half = blockDim.x / 2; half > 32; half >>= 1) {
        if (t < half) partial[t] += partial[t + half];
        __syncthreads();
    }
    if (t < warpSize) {
        volatile float* mine = partial;
        for (int step = 32; step; step /= 2) {
            float sum = mine[t] + mine[t + step];
            __syncwarp();
            mine[t] = sum;
            __syncwarp();
        }
    }
    if (t == 0) output[blockIdx.x] = 1 / (1 + std::exp(-partial[0]));
}

namespace prefix {

template <typename T, typename Combine = Plus>
__global__ void scan(const T* in, T* out) {
    extern __shared__ __align__(8) unsigned char bytes[];
    T* totals = reinterpret_cast<T*>(bytes);
    Combine combine;
    int lane = threadIdx.x % 32, warp = threadIdx.x / 32;
    T value = in[threadIdx.x];
    for (int step = 1; step < 32; step *= 2) {
        T other = __shfl_up_sync(0xffffffff, value, step);
        if (lane >= step) value = combine(value, other);
    }
    if (lane == 31) totals[warp] = value;
    __syncthreads();
    for (int w = 0; w < warp; w++) value = combine(value, totals[w]);
    out[threadIdx.x] = value;
}

template __global__ void scan<int>(const int*, int*);

}  // namespace prefix

int main() {
    std::vector<double> host(64, 1.0);
    double* data;
    if (cudaMalloc((void**)&data, 64 * sizeof(double)) != cudaSuccess) return 1;
    cudaMemcpy(data, host.data(), 64 * sizeof(double), cudaMemcpyHostToDevice);
    dim3 gridDim(1), blockDim(TILE);
    factorise<<<gridDim, blockDim>>>(data);
    prefix::scan<double><<<1, max(64, 3), 16>>>(data, data);
    std::cout << cudaGetErrorString(cudaDeviceSynchronize()) << std::sqrt(2.0f) << std::endl;
    printf("%f\n", fabs(host[0]));
}
