// The language's corners, one kernel for each subject.
#include <stdint.h>
#include <stdio.h>

struct Spring {
    bool on;
    double stiffness;
    short rest[3];
};

class Vector {
    float3 v;

public:
    __device__ Vector(float x, float y, float z) : v(make_float3(x, y, z)) {}
    __device__ Vector operator*(float k) const { return Vector(k * v.x, k * v.y, k * v.z); }
    __device__ float& operator[](int k) { return k == 0 ? v.x : k == 1 ? v.y : v.z; }
};

__global__ void structs(const float4* in, float4* out, Spring spring, Spring* all, float2 shift) {
    int i = threadIdx.x;
    float4 p = in[i];
    Vector v = Vector(p.x, p.y, p.z) * (spring.on ? spring.stiffness : 1);
    v[i % 3] += spring.rest[i % 3];
    out[i] = make_float4(v[0] + shift.x, v[1] + shift.y, v[2], p.w);
    all[i] = spring;
    all[i].rest[1] = i;
}

__device__ int first_over(const int* values, int count, int limit, const int** where) {
    for (const int* at = values; at < values + count; ++at)
        if (*at > limit) {
            if (where) *where = at;
            return at - values;
        }
    return -1;
}

__global__ void pointers(const int* x, const int* y, int* out, void* raw) {
    int i = threadIdx.x;
    const int *found = nullptr, *from = i % 2 ? x : y + 1;
    out[4 * i] = first_over(from, 7, i, &found);
    out[4 * i + 1] = found ? *found : -1;
    out[4 * i + 2] = ((const unsigned char*)x)[i];
    union { float real; unsigned bits; } pun;
    pun.real = i;
    out[4 * i + 3] = pun.bits;
    ((int2*)raw)[i] = make_int2(i, -i);
}

__global__ void integers(const int* x, long long* out, unsigned char small, bool flag) {
    int v = x[threadIdx.x];
    unsigned u = v;
    int local[5] = {3, 1, 4, 1, 5}, zeros[40] = {};
    zeros[u % 40] = 9;
    signed char narrow = v;
    narrow += 100;
    int picked = 0;
    switch (v & 7) {
        case 1: picked = 10;  // It falls through.
        case 2: case 5: picked += 1; break;
        case 6: goto done;
        default: picked = -1;
    }
    picked *= 2;
done:
    long long results[] = {
        v / 7, v % 7, u / 7, u % 7, v >> 3, u >> 3, narrow, (uint8_t)(small + v), u < 5u, picked,
        local[u % 5] + zeros[7], __popc(u), __clz(v), __ffs(v), __umulhi(u, u), abs(v / 2),
        (long long)(float)u, flag ? min(u, 9u) : 0, __float2int_rn(v % 8 * 0.5f),
        (long long)roundf(v % 8 * 0.5f),
    };
    memcpy(out + 20 * threadIdx.x, results, sizeof results);
}

__global__ void maths(const float* in, double* out) {
    float x = in[threadIdx.x], s, c, whole;
    sincosf(x, &s, &c);
    double results[] = {
        s, c, sqrt(x), powf(x, 1.5f), pow(x, 2), exp((double)x), __expf(-x), log(threadIdx.x + 1.0),
        fmaxf(x, 2), sinpif(x), modff(x, &whole), fmod(x, 0.75f), erff(x), rsqrtf(x), M_PI * x,
        (double)(isnan(sqrtf(x - 2)) != 0),
    };
    for (int k = 0; k < 16; k++) out[16 * threadIdx.x + k] = results[k];
}

__global__ void collectives(int* out, unsigned* counters, float* total) {
    int t = threadIdx.x, *row = out + 8 * t;
    row[0] = __syncthreads_count(t % 3 == 0);
    row[1] = __syncthreads_and(t < 64) + 2 * __syncthreads_or(t > 64);
    row[2] = __shfl_sync(~0u, t, 3, 8);
    row[3] = __shfl_down_sync(~0u, t, 3, 16);
    row[4] = __shfl_xor_sync(~0u, t, 5);
    row[5] = __shfl_up_sync(~0u, t, 2, 4);
    row[6] = __ballot_sync(~0u, t % 32 < 5);
    row[7] = __any_sync(~0u, t == 40) + 2 * __all_sync(~0u, t < 40);
    atomicInc(counters, 9);
    atomicMax(counters + 1, t);
    atomicSub(counters + 2, 2u);
    atomicAdd(total, 0.5f);
}

__constant__ float weights[3] = {1, 2, 3};
__device__ int calls;
__device__ const short squares[] = {0, 1, 4, 9};

__global__ void weigh(float* out) {
    out[threadIdx.x] = weights[threadIdx.x % 3] + squares[threadIdx.x % 4];
    atomicAdd(&calls, 1);
}

__global__ void count_calls(int* out) { *out = calls; }

__global__ void report(int n, float x) {
    printf("{%d} %5.2f|%-4u|%03x %s%c %lld%% %g\n", n, x, n, 255, "ok", '!', 1ll << 40, 1e10);
}
