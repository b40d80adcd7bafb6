// The functions that take floats apart, and those that rearrange the bits of integers.

// S is the signed type of T's size, with so many bits of fraction and such a greatest exponent.
#define __GB_EXPONENTS(T, S, fraction, most)                                                      \
    __GB_DEVICE T __gb_scaled(T x, int n) {                                                       \
        auto power = [](int k) { return __builtin_bit_cast(T, (S)(k + most) << fraction); };        \
        /* A step down leaves room for the fraction, so that only the last product rounds. */     \
        for (int k = 0; k < 2; k++) {                                                             \
            int step = n > most ? most : n < 1 - most ? fraction + 2 - most : 0;                  \
            x *= power(step), n -= step;                                                          \
        }                                                                                         \
        return x * power(max(min(n, most), 1 - most));                                            \
    }                                                                                             \
    __GB_DEVICE T __gb_split(T x, int* exponent) {                                                \
        if (x == 0 || !isfinite(x)) return *exponent = 0, x;                                      \
        int lift = __builtin_bit_cast(S, fabs(x)) >> fraction ? 0 : 64;                           \
        S bits = __builtin_bit_cast(S, fabs(lift ? x * T(0x1p64) : x));                           \
        *exponent = int(bits >> fraction) - (most - 1) - lift;                                    \
        bits = (bits & (((S)1 << fraction) - 1)) | (S)(most - 1) << fraction;                       \
        return copysign(__builtin_bit_cast(T, bits), x);                                          \
    }                                                                                             \
    __GB_DEVICE T __gb_next(T x, T y) {                                                           \
        if (x != x || y != y) return x + y;                                                       \
        if (x == y) return y;                                                                     \
        if (x == 0) return copysign(__builtin_bit_cast(T, (S)1), y);                              \
        return __builtin_bit_cast(T, __builtin_bit_cast(S, x) + ((x < y) == (x > 0) ? 1 : -1));   \
    }
__GB_EXPONENTS(float, int, 23, 127)
__GB_EXPONENTS(double, long long, 52, 1023)

#define __GB_WITH_EXPONENTS(T, f)                                                                 \
    __GB_DEVICE T ldexp##f(T x, int n) { return __gb_scaled(x, n); }                              \
    __GB_DEVICE T scalbn##f(T x, int n) { return __gb_scaled(x, n); }                             \
    __GB_DEVICE T frexp##f(T x, int* exponent) { return __gb_split(x, exponent); }
__GB_WITH_EXPONENTS(float, f)
__GB_WITH_EXPONENTS(float, )
__GB_WITH_EXPONENTS(double, )
template <class T, typename __gb_when<__is_integral(T)>::type = 0>
__GB_DEVICE double ldexp(T x, int n) { return __gb_scaled(double(x), n); }
__GB_OVERLOADS_2(nextafter, __gb_next(x, y), __gb_next(x, y))

__GB_DEVICE int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
__GB_DEVICE int __double2loint(double x) { return __double_as_longlong(x); }
__GB_DEVICE unsigned long long __gb_joined(unsigned low, unsigned high) {
    return (unsigned long long)high << 32 | low;
}
__GB_DEVICE double __hiloint2double(int high, int low) {
    return __longlong_as_double(__gb_joined(low, high));
}
__GB_DEVICE unsigned __funnelshift_l(unsigned low, unsigned high, unsigned n) {
    return __gb_joined(low, high) << (n & 31) >> 32;
}
__GB_DEVICE unsigned __funnelshift_r(unsigned low, unsigned high, unsigned n) {
    return __gb_joined(low, high) >> (n & 31);
}
__GB_DEVICE unsigned __byte_perm(unsigned low, unsigned high, unsigned picks) {
    auto byte = [=](int k) { return unsigned(__gb_joined(low, high) >> 8 * (picks >> 4 * k & 7)) & 255; };
    return byte(0) | byte(1) << 8 | byte(2) << 16 | byte(3) << 24;
}
__GB_DEVICE unsigned __usad(unsigned x, unsigned y, unsigned z) { return max(x, y) - min(x, y) + z; }
__GB_DEVICE unsigned __sad(int x, int y, unsigned z) { return unsigned(max(x, y)) - min(x, y) + z; }
__GB_DEVICE unsigned __funnelshift_lc(unsigned low, unsigned high, unsigned n) {
    return __gb_joined(low, high) << min(n, 32u) >> 32;
}
__GB_DEVICE unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned n) {
    return __gb_joined(low, high) >> min(n, 32u);
}
__GB_DEVICE int __hadd(int x, int y) { return (x & y) + ((x ^ y) >> 1); }
__GB_DEVICE int __rhadd(int x, int y) { return (x | y) - ((x ^ y) >> 1); }
__GB_DEVICE unsigned __uhadd(unsigned x, unsigned y) { return (x & y) + ((x ^ y) >> 1); }
__GB_DEVICE unsigned __urhadd(unsigned x, unsigned y) { return (x | y) - ((x ^ y) >> 1); }

// The place of the n-th set bit, counting up or down from `base`, or all ones.
__GB_DEVICE unsigned __fns(unsigned mask, unsigned base, int n) {
    if (n == 0) return mask >> base & 1 ? base : ~0u;
    unsigned left = n > 0 ? mask >> base : __brev(mask << (31 - base));
    for (int k = min(abs(n), 33); k > 1; k--) left &= left - 1;
    return !left ? ~0u : n > 0 ? base + __ffs(left) - 1 : base - __ffs(left) + 1;
}
