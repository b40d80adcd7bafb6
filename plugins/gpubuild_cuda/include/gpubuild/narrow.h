// What `__half` and `__nv_bfloat16` have in common. Arithmetic is in floats, and rounded once.
#pragma once

#define __GB_NARROW_MEMBER __host__ __device__ __attribute__((nodebug))

// A float that rounds to 16 bits as `nearest + lost` would: if anything is lost, its last bit is set.
template <class E> __GB_BOTH float __gb_sticky(float nearest, E lost) {
    int bits = __builtin_bit_cast(int, nearest);
    bool moves = (lost < 0 || lost > 0) && !(bits & 1) && nearest - nearest == 0 && nearest != 0;
    return __builtin_bit_cast(float, bits + (moves ? (lost < 0) == (nearest < 0) ? 1 : -1 : 0));
}

template <class T> __GB_BOTH float __gb_sticky(T x) {
    float nearest = x;
    if constexpr (__is_same(T, float) || sizeof(T) < 4) return nearest;
    else if constexpr (__is_floating_point(T)) return __gb_sticky(nearest, x - nearest);
    else return __gb_sticky(nearest, __gb_excess(x, nearest));
}

template <class H> __GB_DEVICE H __gb_narrow_directed(__gb_rounding mode, float x) {
    H nearest = x;
    bool is_outer = fabs(float(nearest)) > fabs(x), is_inner = fabs(float(nearest)) < fabs(x);
    bool wants_outer = mode != __gb_rz && (mode == __gb_ru) == (x > 0);
    short step = wants_outer ? is_inner : -is_outer;
    return __builtin_bit_cast(H, short(__builtin_bit_cast(short, nearest) + step));
}

// `H` and `H2` are the types, and `h` and `h2` are how functions' names spell them.
#define __GB_NARROW_PAIR(H, H2)                                                                   \
    struct __align__(4) H2 {                                                                      \
        H x, y;                                                                                   \
        H2() = default;                                                                           \
        __GB_NARROW_MEMBER H2(H x, H y) : x(x), y(y) {}                                           \
    };

#define __GB_NARROW_UNARY(H, H2, one, two, formula)                                               \
    __GB_DEVICE H one(H a) { float x = a; return formula; }                                       \
    __GB_DEVICE H2 two(H2 a) { return {one(a.x), one(a.y)}; }
#define __GB_NARROW_BINARY(H, H2, one, two, formula)                                              \
    __GB_DEVICE H one(H a, H b) { float x = a, y = b; return formula; }                           \
    __GB_DEVICE H2 two(H2 a, H2 b) { return {one(a.x, b.x), one(a.y, b.y)}; }
#define __GB_NARROW_TERNARY(H, H2, one, two, formula)                                             \
    __GB_DEVICE H one(H a, H b, H c) { float x = a, y = b, z = c; return formula; }               \
    __GB_DEVICE H2 two(H2 a, H2 b, H2 c) { return {one(a.x, b.x, c.x), one(a.y, b.y, c.y)}; }

#define __GB_NARROW_OPERATOR(H, H2, op)                                                           \
    __GB_BOTH H operator op(H a, H b) { return float(a) op float(b); }                            \
    __GB_BOTH H2 operator op(H2 a, H2 b) { return {a.x op b.x, a.y op b.y}; }                     \
    __GB_BOTH H& operator op##=(H& a, H b) { return a = a op b; }                                 \
    __GB_BOTH H2& operator op##=(H2& a, H2 b) { return a = a op b; }
#define __GB_NARROW_ARITHMETIC(H, H2, name, op)                                                   \
    __GB_NARROW_OPERATOR(H, H2, op)                                                               \
    __GB_NARROW_BINARY(H, H2, __h##name, __h##name##2, x op y)                                    \
    __GB_NARROW_BINARY(H, H2, __h##name##_rn, __h##name##2_rn, x op y)                            \
    __GB_NARROW_BINARY(H, H2, __h##name##_sat, __h##name##2_sat, __saturatef(x op y))

#define __GB_NARROW_TEST(H, H2, name, formula)                                                    \
    __GB_DEVICE bool __h##name(H a, H b) { float x = a, y = b; return formula; }                  \
    __GB_DEVICE H2 __h##name##2(H2 a, H2 b) { return {__h##name(a.x, b.x), __h##name(a.y, b.y)}; } \
    __GB_DEVICE bool __hb##name##2(H2 a, H2 b) { return __h##name(a.x, b.x) && __h##name(a.y, b.y); }
#define __GB_NARROW_RELATION(H, H2, name, op)                                                     \
    __GB_NARROW_TEST(H, H2, name, x op y && x == x && y == y)                                     \
    __GB_NARROW_TEST(H, H2, name##u, x op y || x != x || y != y)                                  \
    __GB_BOTH bool operator op(H a, H b) { return float(a) op float(b); }                         \
    __GB_BOTH bool operator op(H2 a, H2 b) { return a.x op b.x && a.y op b.y; }

#define __GB_NARROW_MATHS(H, H2, name) __GB_NARROW_UNARY(H, H2, h##name, h2##name, name(x))

#define __GB_NARROW_ROUNDED(H, h, name, I, mode, whole, least, most)                              \
    __GB_DEVICE I __##h##2##name##_##mode(H a) {                                                  \
        float x = whole(float(a));                                                                \
        return x != x ? (sizeof(I) == 8 ? 1ull << 63 : 0) : x <= least ? least : x >= most ? most : (I)x; \
    }
#define __GB_NARROW_INTEGER(H, h, name, I, least, most)                                           \
    __GB_NARROW_ROUNDED(H, h, name, I, rn, rint, (I)(least), (I)(most))                           \
    __GB_NARROW_ROUNDED(H, h, name, I, rz, trunc, (I)(least), (I)(most))                          \
    __GB_NARROW_ROUNDED(H, h, name, I, rd, floor, (I)(least), (I)(most))                          \
    __GB_NARROW_ROUNDED(H, h, name, I, ru, ceil, (I)(least), (I)(most))                           \
    __GB_NARROW_FROM(H, h, name, I)
#define __GB_NARROW_FROM(H, h, name, T)                                                           \
    __GB_BOTH H __##name##2##h##_rn(T x) { return x; }                                            \
    __GB_DEVICE H __##name##2##h##_rz(T x) { return __gb_narrow_directed<H>(__gb_rz, __gb_sticky(x)); } \
    __GB_DEVICE H __##name##2##h##_rd(T x) { return __gb_narrow_directed<H>(__gb_rd, __gb_sticky(x)); } \
    __GB_DEVICE H __##name##2##h##_ru(T x) { return __gb_narrow_directed<H>(__gb_ru, __gb_sticky(x)); }

#define __GB_NARROW_SHUFFLE(T, Bits, name, N)                                                     \
    __GB_DEVICE T name(unsigned mask, T v, N n, int width = 32) {                                 \
        return __builtin_bit_cast(T, Bits(name(mask, int(__builtin_bit_cast(Bits, v)), n, width))); \
    }
#define __GB_NARROW_SHUFFLES(T, Bits)                                                             \
    __GB_NARROW_SHUFFLE(T, Bits, __shfl_sync, int)                                                \
    __GB_NARROW_SHUFFLE(T, Bits, __shfl_xor_sync, int)                                            \
    __GB_NARROW_SHUFFLE(T, Bits, __shfl_up_sync, unsigned)                                        \
    __GB_NARROW_SHUFFLE(T, Bits, __shfl_down_sync, unsigned)

// Of 0.0 and -0.0, the second is the lesser.
#define __GB_NARROW_EXTREME(H, H2, name, keeps_x)                                                 \
    __GB_NARROW_BINARY(H, H2, __h##name, __h##name##2, x == y ? (keeps_x ? x : y) : name(x, y))   \
    __GB_NARROW_BINARY(H, H2, __h##name##_nan, __h##name##2_nan,                                  \
                       x != x || y != y ? H(x + y) : __h##name(a, b))

#define __GB_NARROW(H, H2, h, h2)                                                                 \
    __GB_BOTH H __float2##h(float x) { return x; }                                                \
    __GB_BOTH H __double2##h(double x) { return x; }                                              \
    __GB_BOTH float __##h##2float(H a) { return a; }                                              \
    __GB_BOTH H2 make_##h2(H x, H y) { return {x, y}; }                                           \
    __GB_BOTH H2 __halves2##h2(H x, H y) { return {x, y}; }                                       \
    __GB_BOTH H2 __##h##2##h2(H a) { return {a, a}; }                                             \
    __GB_BOTH H2 __float2##h2##_rn(float x) { return {x, x}; }                                    \
    __GB_BOTH H2 __floats2##h2##_rn(float x, float y) { return {x, y}; }                          \
    __GB_BOTH H2 __float22##h2##_rn(float2 v) { return {v.x, v.y}; }                              \
    __GB_BOTH float2 __##h2##2float2(H2 a) { return {a.x, a.y}; }                                 \
    __GB_BOTH float __low2float(H2 a) { return a.x; }                                             \
    __GB_BOTH float __high2float(H2 a) { return a.y; }                                            \
    __GB_BOTH H __low2##h(H2 a) { return a.x; }                                                   \
    __GB_BOTH H __high2##h(H2 a) { return a.y; }                                                  \
    __GB_BOTH H2 __low2##h2(H2 a) { return {a.x, a.x}; }                                          \
    __GB_BOTH H2 __high2##h2(H2 a) { return {a.y, a.y}; }                                         \
    __GB_BOTH H2 __lows2##h2(H2 a, H2 b) { return {a.x, b.x}; }                                   \
    __GB_BOTH H2 __highs2##h2(H2 a, H2 b) { return {a.y, b.y}; }                                  \
    __GB_BOTH H2 __lowhigh2highlow(H2 a) { return {a.y, a.x}; }                                   \
    __GB_BOTH short __##h##_as_short(H a) { return __builtin_bit_cast(short, a); }                \
    __GB_BOTH unsigned short __##h##_as_ushort(H a) { return __builtin_bit_cast(short, a); }      \
    __GB_BOTH H __short_as_##h(short bits) { return __builtin_bit_cast(H, bits); }                \
    __GB_BOTH H __ushort_as_##h(unsigned short bits) { return __builtin_bit_cast(H, bits); }      \
    __GB_NARROW_FROM(H, h, float, float)                                                          \
    __GB_NARROW_INTEGER(H, h, short, short, -32768, 32767)                                        \
    __GB_NARROW_INTEGER(H, h, ushort, unsigned short, 0, 65535)                                   \
    __GB_NARROW_INTEGER(H, h, int, int, 1u << 31, ~0u >> 1)                                       \
    __GB_NARROW_INTEGER(H, h, uint, unsigned, 0, ~0u)                                             \
    __GB_NARROW_INTEGER(H, h, ll, long long, 1ull << 63, ~0ull >> 1)                              \
    __GB_NARROW_INTEGER(H, h, ull, unsigned long long, 0, ~0ull)                                  \
    __GB_NARROW_ARITHMETIC(H, H2, add, +) __GB_NARROW_ARITHMETIC(H, H2, sub, -)                   \
    __GB_NARROW_ARITHMETIC(H, H2, mul, *) __GB_NARROW_OPERATOR(H, H2, /)                          \
    __GB_NARROW_BINARY(H, H2, __hdiv, __h2div, x / y)                                             \
    __GB_NARROW_TERNARY(H, H2, __hfma, __hfma2, __gb_sticky(fma(x, y, z), __gb_lost(x * y, z)))   \
    __GB_NARROW_TERNARY(H, H2, __hfma_sat, __hfma2_sat, __saturatef(__hfma(a, b, c)))             \
    __GB_NARROW_TERNARY(H, H2, __hfma_relu, __hfma2_relu, fma(x, y, z) < 0 ? H(0.f) : __hfma(a, b, c)) \
    __GB_NARROW_UNARY(H, H2, __hneg, __hneg2, -x) __GB_NARROW_UNARY(H, H2, __habs, __habs2, fabs(x)) \
    __GB_NARROW_EXTREME(H, H2, min, signbit(x)) __GB_NARROW_EXTREME(H, H2, max, signbit(y))       \
    __GB_BOTH H operator+(H a) { return a; }                                                      \
    __GB_BOTH H2 operator+(H2 a) { return a; }                                                    \
    __GB_BOTH H operator-(H a) { return -float(a); }                                              \
    __GB_BOTH H2 operator-(H2 a) { return {-a.x, -a.y}; }                                         \
    __GB_BOTH H& operator++(H& a) { return a += H(1.f); }                                         \
    __GB_BOTH H& operator--(H& a) { return a -= H(1.f); }                                         \
    __GB_BOTH H operator++(H& a, int) { H old = a; return ++a, old; }                             \
    __GB_BOTH H operator--(H& a, int) { H old = a; return --a, old; }                             \
    __GB_NARROW_RELATION(H, H2, eq, ==) __GB_NARROW_RELATION(H, H2, ne, !=)                       \
    __GB_NARROW_RELATION(H, H2, lt, <) __GB_NARROW_RELATION(H, H2, le, <=)                        \
    __GB_NARROW_RELATION(H, H2, gt, >) __GB_NARROW_RELATION(H, H2, ge, >=)                        \
    __GB_DEVICE bool __hisnan(H a) { return isnan(float(a)); }                                    \
    __GB_DEVICE H2 __hisnan2(H2 a) { return {__hisnan(a.x), __hisnan(a.y)}; }                     \
    __GB_DEVICE int __hisinf(H a) { return isinf(float(a)) ? (float(a) < 0 ? -1 : 1) : 0; }       \
    __GB_NARROW_UNARY(H, H2, hrcp, h2rcp, 1 / x)                                                  \
    __GB_NARROW_MATHS(H, H2, sqrt) __GB_NARROW_MATHS(H, H2, rsqrt) __GB_NARROW_MATHS(H, H2, tanh) \
    __GB_NARROW_MATHS(H, H2, sin) __GB_NARROW_MATHS(H, H2, cos)                                   \
    __GB_NARROW_MATHS(H, H2, exp) __GB_NARROW_MATHS(H, H2, exp2) __GB_NARROW_MATHS(H, H2, exp10)  \
    __GB_NARROW_MATHS(H, H2, log) __GB_NARROW_MATHS(H, H2, log2) __GB_NARROW_MATHS(H, H2, log10)  \
    __GB_NARROW_MATHS(H, H2, ceil) __GB_NARROW_MATHS(H, H2, floor)                                \
    __GB_NARROW_MATHS(H, H2, rint) __GB_NARROW_MATHS(H, H2, trunc)                                \
    __GB_NARROW_SHUFFLES(H, short) __GB_NARROW_SHUFFLES(H2, int)                                  \
    __GB_DEVICE H2 atomicAdd(H2* at, H2 v) { return {atomicAdd(&at->x, v.x), atomicAdd(&at->y, v.y)}; }
