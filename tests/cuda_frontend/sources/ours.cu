// What nvcc no longer takes, or cannot be launched with as ours is.
#include <cooperative_groups.h>

__device__ double atomicAdd(double* at, double v) { return *at += 2 * v; }
__device__ double __shfl_down(double v, unsigned n, int width = 32) {
    int2 halves = *reinterpret_cast<int2*>(&v);
    halves.x = __shfl_down(halves.x, n, width), halves.y = __shfl_down(halves.y, n, width);
    return *reinterpret_cast<double*>(&halves);
}

static __constant__ int gain = 3;
__device__ int gained(int x) { return gain * x; }

__global__ void kepler(double* x, int* out) {
    register int t = threadIdx.x;
    x[t] = __shfl_down(x[t], 1u);
    auto pair = cooperative_groups::tiled_partition<2>(cooperative_groups::this_thread_block());
    out[t] = float2int(10 * saturate(x[t])) + gained(mul24(t, 100)) + __isnanf(x[t]);
    out[t] += pair.shfl_xor(make_short3(0, 0, 1000 * t), 1).z;
    if (t == 0) atomicAdd(x + 2, 1.0);
}

__global__ void batched(float** rows, const float4* const* shifts) {
    float* row = rows[blockIdx.x];
    row[threadIdx.x] += shifts[blockIdx.x]->y;
}

struct Region { int count; const short* places; float* values; };
__constant__ Region regions[40];

__global__ void scatter(float v) {
    for (const Region* at = regions; at < regions + 2; at++) {
        Region mine = *at;
        for (int k = 0; k < mine.count; k++) mine.values[mine.places[k]] = v;
    }
}

__global__ void counts_only(const Region* given, Region* copies) {
    Region mine = given[threadIdx.x];
    copies[threadIdx.x + 2].count = mine.count;
    copies[threadIdx.x] = given[threadIdx.x];
}
