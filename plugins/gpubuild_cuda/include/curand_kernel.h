// cuRAND's device generators XORWOW (the default) and Philox4x32-10, with the sequences that it gives.
#pragma once

#include "cuda_runtime.h"

#define __GB_NORMAL_PAIRS int boxmuller_flag, boxmuller_flag_double; float boxmuller_extra; double boxmuller_extra_double;
struct curandStateXORWOW { unsigned d, v[5]; __GB_NORMAL_PAIRS };
struct curandStatePhilox4_32_10 { uint4 ctr, output; uint2 key; unsigned STATE; __GB_NORMAL_PAIRS };
typedef curandStateXORWOW curandState, curandState_t, curandStateXORWOW_t;
typedef curandStatePhilox4_32_10 curandStatePhilox4_32_10_t;

#ifdef __CUDA__

// Marsaglia's xorshift, whose step is linear in these 160 bits. They also serve as a polynomial over GF(2).
struct __gb_bits160 {
    unsigned a, b, c, d, e;
    __device__ __attribute__((nodebug)) void add(const __gb_bits160& other, unsigned times) {
        a ^= other.a & -times, b ^= other.b & -times, c ^= other.c & -times, d ^= other.d & -times, e ^= other.e & -times;
    }
    __device__ __attribute__((nodebug)) unsigned shift_up() {
        unsigned top = e >> 31;
        e = e << 1 | d >> 31, d = d << 1 | c >> 31, c = c << 1 | b >> 31, b = b << 1 | a >> 31, a <<= 1;
        return top;
    }
    __device__ __attribute__((nodebug)) void step() {
        unsigned t = a ^ a >> 2;
        a = b, b = c, c = d, d = e, e ^= e << 4 ^ t ^ t << 1;
    }
};

// p(f) applied to v, by Horner's rule.
template <class F> __GB_DEVICE __gb_bits160 __gb_evaluated(__gb_bits160 p, __gb_bits160 v, F f) {
    __gb_bits160 sum = {};
    for (int k = 0; k < 160; k++) f(sum), sum.add(v, p.shift_up());
    return sum;
}

// To jump n steps is to apply x^n, modulo the step's characteristic polynomial. `power` is x^1 or x^(2^67).
__GB_DEVICE void __gb_jump(curandState* s, __gb_bits160 power, unsigned long long n) {
    auto times_x = [](__gb_bits160& p) { p.add({0x00060001, 0x08610030, 0x00062121, 0x0f3c0035, 0x00000f0e}, p.shift_up()); };
    __gb_bits160 v = {s->v[0], s->v[1], s->v[2], s->v[3], s->v[4]};
    for (; n; n >>= 1, power = __gb_evaluated(power, power, times_x))
        if (n & 1) v = __gb_evaluated(power, v, [](__gb_bits160& state) { state.step(); });
    s->v[0] = v.a, s->v[1] = v.b, s->v[2] = v.c, s->v[3] = v.d, s->v[4] = v.e;
}
__GB_DEVICE void skipahead(unsigned long long n, curandState* s) { __gb_jump(s, {2}, n), s->d += 362437 * unsigned(n); }
__GB_DEVICE void skipahead_sequence(unsigned long long n, curandState* s) {
    __gb_jump(s, {0x26294934, 0x77bbc248, 0x1a87dad0, 0x930052d4, 0x947e6dd2}, n);
}
__GB_DEVICE void curand_init(unsigned long long seed, unsigned long long sequence, unsigned long long offset, curandState* s) {
    unsigned low = (unsigned(seed) ^ 0xaad26b49) * 1099087573u, high = (unsigned(seed >> 32) ^ 0xf7dcefdd) * 2591861531u;
    *s = {6615241 + low + high, {123456789 + low, 362436069 ^ low, 521288629 + high, 88675123 ^ high, 5783321 + low}};
    skipahead_sequence(sequence, s), skipahead(offset, s);
}
__GB_DEVICE unsigned curand(curandState* s) {
    __gb_bits160 v = {s->v[0], s->v[1], s->v[2], s->v[3], s->v[4]};
    v.step();
    s->v[0] = v.a, s->v[1] = v.b, s->v[2] = v.c, s->v[3] = v.d, s->v[4] = v.e;
    return v.e + (s->d += 362437);
}

// Salmon and others' Philox: ten rounds of a cipher on a counter of 128 bits.
__GB_DEVICE uint4 curand_Philox4x32_10(uint4 c, uint2 key) {
    for (int round = 0; round < 10; round++, key.x += 0x9e3779b9, key.y += 0xbb67ae85)
        c = {__umulhi(0xcd9e8d57, c.z) ^ c.y ^ key.x, 0xcd9e8d57 * c.z, __umulhi(0xd2511f53, c.x) ^ c.w ^ key.y, 0xd2511f53 * c.x};
    return c;
}
__GB_DEVICE void __gb_count_on(curandStatePhilox4_32_10* s, unsigned long long low, unsigned long long high) {
    unsigned long long before = __gb_joined(s->ctr.x, s->ctr.y);
    low += before, high += __gb_joined(s->ctr.z, s->ctr.w) + (low < before);
    s->ctr = {unsigned(low), unsigned(low >> 32), unsigned(high), unsigned(high >> 32)};
    s->output = curand_Philox4x32_10(s->ctr, s->key);
}
__GB_DEVICE void skipahead(unsigned long long n, curandStatePhilox4_32_10* s) {
    __gb_count_on(s, n / 4 + (s->STATE + n % 4) / 4, 0), s->STATE = (s->STATE + n) % 4;
}
__GB_DEVICE void skipahead_sequence(unsigned long long n, curandStatePhilox4_32_10* s) { __gb_count_on(s, 0, n); }
__GB_DEVICE void curand_init(unsigned long long seed, unsigned long long sequence, unsigned long long offset, curandStatePhilox4_32_10* s) {
    *s = {{}, {}, {unsigned(seed), unsigned(seed >> 32)}, unsigned(offset % 4)};
    __gb_count_on(s, offset / 4, sequence);
}
__GB_DEVICE unsigned __gb_word(uint4 v, unsigned k) { return k == 0 ? v.x : k == 1 ? v.y : k == 2 ? v.z : v.w; }
__GB_DEVICE unsigned curand(curandStatePhilox4_32_10* s) {
    unsigned word = __gb_word(s->output, s->STATE);
    if (!(s->STATE = (s->STATE + 1) % 4)) __gb_count_on(s, 1, 0);
    return word;
}
__GB_DEVICE uint4 curand4(curandStatePhilox4_32_10* s) {
    uint4 old = s->output;
    __gb_count_on(s, 1, 0);
    auto word = [&](unsigned k) { return k += s->STATE, __gb_word(k < 4 ? old : s->output, k % 4); };
    return {word(0), word(1), word(2), word(3)};
}

// Distributions. A uniform number is in (0, 1], and normal ones come in pairs, by Box and Muller's method.
__GB_DEVICE float __gb_uniform(unsigned x) { return x * 0x1p-32f + 0x1p-33f; }
template <class S> __GB_DEVICE double __gb_uniform53(S* s) {
    unsigned long long low = curand(s), high = curand(s);
    return (low ^ high << 21) * 0x1p-53 + 0x1p-54;
}
template <class S> __GB_DEVICE float curand_uniform(S* s) { return __gb_uniform(curand(s)); }
__GB_DEVICE double curand_uniform_double(curandState* s) { return __gb_uniform53(s); }
__GB_DEVICE double curand_uniform_double(curandStatePhilox4_32_10* s) { return curand(s) * 0x1p-32 + 0x1p-32; }
__GB_DEVICE double2 curand_uniform2_double(curandStatePhilox4_32_10* s) { return {__gb_uniform53(s), __gb_uniform53(s)}; }
__GB_DEVICE float4 curand_uniform4(curandStatePhilox4_32_10* s) {
    uint4 v = curand4(s);
    return {__gb_uniform(v.x), __gb_uniform(v.y), __gb_uniform(v.z), __gb_uniform(v.w)};
}
template <class S> __GB_DEVICE float2 curand_normal2(S* s) {
    float radius = sqrtf(-2 * logf(curand_uniform(s))), turn = 0x1p-32f * 6.2831855f, angle = curand(s) * turn + turn / 2;
    return {radius * __sinf(angle), radius * __cosf(angle)};
}
template <class S> __GB_DEVICE double2 curand_normal2_double(S* s) {
    double radius = sqrt(-2 * log(__gb_uniform53(s))), turns = 2 * __gb_uniform53(s);
    return {radius * sinpi(turns), radius * cospi(turns)};
}
__GB_DEVICE float4 curand_normal4(curandStatePhilox4_32_10* s) {
    float2 first = curand_normal2(s), second = curand_normal2(s);
    return {first.x, first.y, second.x, second.y};
}

// Gives one of a pair, and keeps the other for the next call of the same kind.
template <class T, class F> __GB_DEVICE T __gb_one_of_pair(int& flag, T& kept, int kind, F pair) {
    if (flag == kind) return flag = 0, kept;
    auto v = pair();
    return flag = kind, kept = v.y, v.x;
}
#define __GB_NORMALS(T, suffix)                                                                   \
    template <class S> __GB_DEVICE T##2 curand_log_normal2##suffix(S* s, T mean, T deviation) {   \
        T##2 v = curand_normal2##suffix(s);                                                       \
        return {exp(mean + deviation * v.x), exp(mean + deviation * v.y)};                        \
    }                                                                                             \
    template <class S> __GB_DEVICE T curand_normal##suffix(S* s) {                                \
        auto pair = [=] { return curand_normal2##suffix(s); };                                    \
        return __gb_one_of_pair(s->boxmuller_flag##suffix, s->boxmuller_extra##suffix, 1, pair);  \
    }                                                                                             \
    template <class S> __GB_DEVICE T curand_log_normal##suffix(S* s, T mean, T deviation) {       \
        auto pair = [=] { return curand_log_normal2##suffix(s, mean, deviation); };               \
        return __gb_one_of_pair(s->boxmuller_flag##suffix, s->boxmuller_extra##suffix, 2, pair);  \
    }
__GB_NORMALS(float, )
__GB_NORMALS(double, _double)

#endif
