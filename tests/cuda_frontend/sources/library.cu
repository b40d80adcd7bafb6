#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cooperative_groups/scan.h>
#include <cuComplex.h>
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <stdio.h>
namespace cg = cooperative_groups;

template <class T> __global__ void special(const T* xs, const T* ys, T (*out)[9]) {
    T x = xs[blockIdx.x], y = ys[blockIdx.x], *row = out[blockIdx.x];
    int quotient;
    row[0] = remquo(x, y, &quotient), row[1] = quotient % 8, row[2] = ilogb(x), row[3] = logb(x);
    row[4] = erfinv(y), row[5] = erfcinv(fabs(y)), row[6] = erfcx(x);
    row[7] = norm3d(x, y, T(2)), row[8] = cuCdiv(make_cuDoubleComplex(x, 1), {y, 2}).y;
}
template __global__ void special(const float*, const float*, float (*)[9]);
template __global__ void special(const double*, const double*, double (*)[9]);

__global__ void bessel(const double* xs, double (*out)[3]) {
    int n = threadIdx.x;
    double x = xs[blockIdx.x], *row = out[blockIdx.x * blockDim.x + n];
    row[0] = jn(n, x), row[1] = yn(n, x), row[2] = n ? cyl_bessel_i1(x) : cyl_bessel_i0(x);
}

__global__ void directed(const float (*in)[3], float (*out)[8]) {
    float x = in[blockIdx.x][0], y = in[blockIdx.x][1], z = in[blockIdx.x][2], *row = out[blockIdx.x];
    row[0] = __fadd_rd(x, y), row[1] = __fsub_rz(x, y), row[2] = __fmul_ru(x, y);
    row[3] = __fdiv_rz(x, y), row[4] = __fmaf_rd(x, y, z), row[5] = __fsqrt_ru(fabsf(x));
    row[6] = __double2float_ru(double(x) * z), row[7] = __int2float_rz(__float_as_int(x));
}

__global__ void packed(const unsigned* words, unsigned (*out)[9]) {
    unsigned a = words[threadIdx.x], b = words[threadIdx.x + 1], *row = out[threadIdx.x];
    row[0] = __vaddss4(a, b), row[1] = __vsubus2(a, b), row[2] = __vcmplts4(a, b);
    row[3] = __vavgs4(a, b), row[4] = __vsadu4(a, b), row[5] = __dp4a(int(a), int(b), 5);
    row[6] = __rhadd(a, b), row[7] = __fns(a, 4, 3), row[8] = __fns(a, 20, -2);
}

__global__ void halves(const half2* in, half scale, half (*out)[8], int* whole, half* total) {
    int t = threadIdx.x;
    half2 v = in[t], twice = __hadd2(v, v);
    half x = v.x, y = __high2half(v), *row = out[t];
    row[0] = __hfma(x, y, scale), row[1] = x / y, row[2] = __hmax(twice.x, twice.y);
    row[3] = __float2half_rz(__half2float(x) * 1.0007f), row[4] = __shfl_xor_sync(~0u, x, 1);
    row[5] = __double2half(1 + 0x1p-11 + 0x1p-40 * (t % 2)), row[6] = x < y ? -x : hfloor(y);
    row[7] = __bfloat162float(__float2bfloat16(x) * __nv_bfloat16(3.f));
    whole[t] = __half2int_rn(x);
    atomicAdd(total, half(t));
}

__global__ void warps(const int* keys, int (*out)[8]) {
    int t = threadIdx.x, key = keys[t], *row = out[t], all;
    unsigned peers = __match_any_sync(~0u, key);
    row[0] = peers, row[1] = __reduce_add_sync(peers, t), row[2] = __reduce_min_sync(~0u, key - t);
    row[3] = __match_all_sync(~0u, t / 32 ? 1.5 : key, &all) + 10 * all;
    auto tile = cg::tiled_partition<16>(cg::this_thread_block());
    row[4] = cg::exclusive_scan(tile, key);
    cg::coalesced_group side = cg::binary_partition(tile, key > 0);
    row[5] = side.thread_rank() + 100 * side.size(), row[6] = side.shfl(t, 0);
    row[7] = cg::reduce(side, t, cg::greater<int>());
}

__global__ void formats(int n) {
    static const char* const names[] = {"zero", "one", "two"};
    printf("%.3d|%7.3d|", n, n), printf("%-+6.2d|%#x|", n, n), printf("%#.3o|%.0u|", n, n);
    printf("%#08X|%*d|%.*f|", n, -4, n, 1, n / 4.0);
    printf(n ? "%5s %.2s\n" : "%s %s.\n", n < 0 ? "minus" : "plus", names[abs(n) % 3]);
}
