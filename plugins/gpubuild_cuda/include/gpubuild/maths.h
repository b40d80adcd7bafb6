// The maths library and the integer intrinsics.

// An integer argument makes a function of floats work on doubles, as in C++.
template <bool> struct __gb_when {};
template <> struct __gb_when<true> { using type = int; };
#define __GB_NUMBER(T) typename __gb_when<__is_arithmetic(T)>::type = 0

#define __GB_OVERLOADS_1(name, R32, R64, f32, f64)                                                \
    __GB_DEVICE R32 name##f(float x) { return f32; }                                              \
    __GB_DEVICE R32 name(float x) { return f32; }                                                 \
    __GB_DEVICE R64 name(double x) { return f64; }                                                \
    template <class T, typename __gb_when<__is_integral(T)>::type = 0>                            \
    __GB_DEVICE R64 name(T x) { return name(double(x)); }

#define __GB_OVERLOADS_2(name, f32, f64)                                                          \
    __GB_DEVICE float name##f(float x, float y) { return f32; }                                   \
    __GB_DEVICE float name(float x, float y) { return f32; }                                      \
    __GB_DEVICE double name(double x, double y) { return f64; }                                   \
    template <class T, class U, __GB_NUMBER(T), __GB_NUMBER(U)>                                   \
    __GB_DEVICE double name(T x, U y) { return name(double(x), double(y)); }

#define __GB_MATHS_1(name, operation)                                                             \
    __GB_OPERATION float __gb_##operation##_f32(float);                                           \
    __GB_OPERATION double __gb_##operation##_f64(double);                                         \
    __GB_OVERLOADS_1(name, float, double, __gb_##operation##_f32(x), __gb_##operation##_f64(x))

#define __GB_MATHS_2(name, operation)                                                             \
    __GB_OPERATION float __gb_##operation##_f32(float, float);                                    \
    __GB_OPERATION double __gb_##operation##_f64(double, double);                                 \
    __GB_OVERLOADS_2(name, __gb_##operation##_f32(x, y), __gb_##operation##_f64(x, y))

#define __GB_SAME_1(name) __GB_MATHS_1(name, name)
#define __GB_SAME_2(name) __GB_MATHS_2(name, name)

__GB_SAME_1(sqrt) __GB_SAME_1(rsqrt) __GB_SAME_1(cbrt)
__GB_SAME_1(floor) __GB_SAME_1(ceil) __GB_SAME_1(trunc) __GB_SAME_1(rint)
__GB_SAME_1(exp) __GB_SAME_1(exp2) __GB_SAME_1(expm1)
__GB_SAME_1(log) __GB_SAME_1(log2) __GB_SAME_1(log10) __GB_SAME_1(log1p)
__GB_SAME_1(sin) __GB_SAME_1(cos) __GB_SAME_1(tan)
__GB_SAME_1(asin) __GB_SAME_1(acos) __GB_SAME_1(atan)
__GB_SAME_1(sinh) __GB_SAME_1(cosh) __GB_SAME_1(tanh)
__GB_SAME_1(asinh) __GB_SAME_1(acosh) __GB_SAME_1(atanh)
__GB_SAME_1(erf) __GB_SAME_1(erfc) __GB_SAME_1(tgamma) __GB_SAME_1(lgamma)
__GB_MATHS_1(fabs, abs) __GB_MATHS_1(nearbyint, rint)
__GB_SAME_2(pow) __GB_SAME_2(atan2) __GB_SAME_2(hypot) __GB_SAME_2(fmod) __GB_SAME_2(copysign)
__GB_MATHS_2(fmin, min) __GB_MATHS_2(fmax, max)

__GB_DEVICE float fmaf(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
__GB_DEVICE float fma(float x, float y, float z) { return __builtin_fmaf(x, y, z); }
__GB_DEVICE double fma(double x, double y, double z) { return __builtin_fma(x, y, z); }
__GB_DEVICE float pow(float x, int n) { return n == 2 ? x * x : pow(x, float(n)); }
__GB_DEVICE double pow(double x, int n) { return n == 2 ? x * x : pow(x, double(n)); }

template <class T> __GB_DEVICE T __gb_rounded(T x) {
    T whole = trunc(x);
    return fabs(x - whole) >= T(0.5) ? whole + copysign(T(1), x) : whole;
}

// sin(pi (x + quarters / 2)), reduced exactly before pi comes in.
template <class T> __GB_DEVICE T __gb_turned(T x, int quarters) {
    T halves = rint(2 * (x - 2 * trunc(x / 2)));
    T angle = (x - 2 * trunc(x / 2) - halves / 2) * T(3.14159265358979323846);
    int quadrant = int(halves) + quarters;
    T value = quadrant & 1 ? cos(angle) : sin(angle);
    return quadrant & 2 ? 0 - value : value;
}

#define __GB_DERIVED(name, formula) __GB_OVERLOADS_1(name, float, double, formula, formula)
#define __GB_DERIVED_AS(R, name, formula) __GB_OVERLOADS_1(name, R, R, formula, formula)

__GB_DERIVED(round, __gb_rounded(x))
__GB_DERIVED(exp10, pow(decltype(x)(10), x))
__GB_DERIVED(rcbrt, 1 / cbrt(x))
__GB_DERIVED(sinpi, __gb_turned(x, 0))
__GB_DERIVED(cospi, __gb_turned(x, 1))
__GB_DERIVED(normcdf, erfc(double(x) * -0.70710678118654752440) / 2)
__GB_DERIVED_AS(long, lrint, rint(x))
__GB_DERIVED_AS(long long, llrint, rint(x))
__GB_DERIVED_AS(long, lround, round(x))
__GB_DERIVED_AS(long long, llround, round(x))
__GB_DERIVED_AS(bool, isnan, x != x)
__GB_DERIVED_AS(bool, isinf, fabs(x) == __builtin_inff())
__GB_DERIVED_AS(bool, isfinite, fabs(x) < __builtin_inff())
__GB_DERIVED_AS(bool, signbit, copysign(decltype(x)(1), x) < 0)
#define __GB_INTERNAL_NAMES(T, f)                                                                 \
    __GB_DEVICE int __isnan##f(T x) { return isnan(x); }                                          \
    __GB_DEVICE int __isinf##f(T x) { return isinf(x); }                                          \
    __GB_DEVICE int __finite##f(T x) { return isfinite(x); }                                      \
    __GB_DEVICE int __signbit##f(T x) { return signbit(x); }
__GB_INTERNAL_NAMES(float, f)
__GB_INTERNAL_NAMES(double, )
__GB_OVERLOADS_2(fdim, x <= y ? 0 : x - y, x <= y ? 0 : x - y)

#define __GB_WITH_POINTERS(T, f)                                                                  \
    __GB_DEVICE void sincos##f(T x, T* s, T* c) { *s = sin(x), *c = cos(x); }                     \
    __GB_DEVICE void sincospi##f(T x, T* s, T* c) { *s = sinpi(x), *c = cospi(x); }               \
    __GB_DEVICE T modf##f(T x, T* whole) {                                                        \
        *whole = trunc(x);                                                                        \
        return copysign(isinf(x) ? T(0) : x - *whole, x);                                         \
    }
__GB_WITH_POINTERS(float, f)
__GB_WITH_POINTERS(float, )
__GB_WITH_POINTERS(double, )

__GB_DEVICE float __expf(float x) { return exp2f(x * 1.44269504f); }
__GB_DEVICE float __exp10f(float x) { return exp2f(x * 3.32192809f); }
#define __GB_FAST_1(name)                                                                         \
    __GB_OPERATION float __gb_fast_##name##_f32(float);                                           \
    __GB_DEVICE float __##name##f(float x) { return __gb_fast_##name##_f32(x); }
__GB_FAST_1(log) __GB_FAST_1(log2) __GB_FAST_1(log10)
__GB_FAST_1(sin) __GB_FAST_1(cos) __GB_FAST_1(tan)
__GB_OPERATION float __gb_fast_pow_f32(float, float);
__GB_OPERATION float __gb_fast_div_f32(float, float);
__GB_DEVICE float __powf(float x, float y) { return __gb_fast_pow_f32(x, y); }
__GB_DEVICE float __fdividef(float x, float y) { return __gb_fast_div_f32(x, y); }
__GB_DEVICE void __sincosf(float x, float* s, float* c) { *s = __sinf(x), *c = __cosf(x); }
__GB_DEVICE float __tanhf(float x) { return tanhf(x); }
__GB_DEVICE float fdividef(float x, float y) { return x / y; }
__GB_DEVICE float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
__GB_DEVICE float __frsqrt_rn(float x) { return 1 / sqrt(double(x)); }

// As `fma`, a sum or a product rounds once, and nothing else can fuse with it.
#define __GB_ROUNDED(f, T)                                                                        \
    __GB_DEVICE T __##f##add_rn(T x, T y) { return fma(x, T(1), y); }                             \
    __GB_DEVICE T __##f##sub_rn(T x, T y) { return fma(x, T(1), -y); }                            \
    __GB_DEVICE T __##f##mul_rn(T x, T y) { return fma(x, y, T(-0.0)); }                          \
    __GB_DEVICE T __##f##div_rn(T x, T y) { return x / y; }                                       \
    __GB_DEVICE T __##f##rcp_rn(T x) { return 1 / x; }                                            \
    __GB_DEVICE T __##f##sqrt_rn(T x) { return sqrt(x); }
__GB_ROUNDED(f, float)
__GB_ROUNDED(d, double)
__GB_DEVICE float __fmaf_rn(float x, float y, float z) { return fma(x, y, z); }
__GB_DEVICE double __fma_rn(double x, double y, double z) { return fma(x, y, z); }

#define __GB_CONVERSIONS(F, name, I)                                                              \
    __GB_DEVICE I __##F##2##name##_rn(F x) { return rint(x); }                                    \
    __GB_DEVICE I __##F##2##name##_rz(F x) { return x; }                                          \
    __GB_DEVICE I __##F##2##name##_ru(F x) { return ceil(x); }                                    \
    __GB_DEVICE I __##F##2##name##_rd(F x) { return floor(x); }                                   \
    __GB_DEVICE F __##name##2##F##_rn(I x) { return x; }
#define __GB_CONVERSIONS_OF(F)                                                                    \
    __GB_CONVERSIONS(F, int, int) __GB_CONVERSIONS(F, uint, unsigned)                             \
    __GB_CONVERSIONS(F, ll, long long) __GB_CONVERSIONS(F, ull, unsigned long long)
__GB_CONVERSIONS_OF(float)
__GB_CONVERSIONS_OF(double)
__GB_DEVICE float __double2float_rn(double x) { return x; }

#define __GB_BITS(F, name, I)                                                                     \
    __GB_DEVICE I __##F##_as_##name(F x) { return __builtin_bit_cast(I, x); }                     \
    __GB_DEVICE F __##name##_as_##F(I x) { return __builtin_bit_cast(F, x); }
__GB_BITS(float, int, int)
__GB_BITS(float, uint, unsigned)
__GB_BITS(double, longlong, long long)

#define __GB_INTEGERS(bits, ll, S, U)                                                             \
    __GB_OPERATION int __gb_popcount_u##bits(U);                                                  \
    __GB_OPERATION int __gb_clz_u##bits(U);                                                       \
    __GB_OPERATION int __gb_ctz_u##bits(U);                                                       \
    __GB_OPERATION U __gb_reverse_bits_u##bits(U);                                                \
    __GB_OPERATION U __gb_mul_high_u##bits(U, U);                                                 \
    __GB_OPERATION S __gb_mul_high_i##bits(S, S);                                                 \
    __GB_OPERATION S __gb_abs_i##bits(S);                                                         \
    __GB_DEVICE int __popc##ll(U x) { return __gb_popcount_u##bits(x); }                          \
    __GB_DEVICE int __clz##ll(S x) { return __gb_clz_u##bits(x); }                                \
    __GB_DEVICE int __ffs##ll(S x) { return x ? __gb_ctz_u##bits(x) + 1 : 0; }                    \
    __GB_DEVICE U __brev##ll(U x) { return __gb_reverse_bits_u##bits(x); }                        \
    __GB_DEVICE S abs(S x) { return __gb_abs_i##bits(x); }
__GB_INTEGERS(32, , int, unsigned)
__GB_INTEGERS(64, ll, long long, unsigned long long)

__GB_DEVICE long abs(long x) { return __gb_abs_i64(x); }
__GB_DEVICE long labs(long x) { return abs(x); }
__GB_DEVICE long long llabs(long long x) { return abs(x); }
__GB_DEVICE float abs(float x) { return fabs(x); }
__GB_DEVICE double abs(double x) { return fabs(x); }
__GB_DEVICE int __mulhi(int x, int y) { return __gb_mul_high_i32(x, y); }
__GB_DEVICE unsigned __umulhi(unsigned x, unsigned y) { return __gb_mul_high_u32(x, y); }
__GB_DEVICE long long __mul64hi(long long x, long long y) { return __gb_mul_high_i64(x, y); }
__GB_DEVICE unsigned long long __umul64hi(unsigned long long x, unsigned long long y) {
    return __gb_mul_high_u64(x, y);
}
__GB_DEVICE unsigned __umul24(unsigned x, unsigned y) { return (x & 0xffffff) * (y & 0xffffff); }
__GB_DEVICE int __mul24(unsigned x, unsigned y) {
    return unsigned(int(x << 8) >> 8) * unsigned(int(y << 8) >> 8);
}

// `min` and `max` of any two numbers, after C's usual conversions. A NaN loses to a number.
template <class T> __host__ T __gb_host_min(T x, T y) { return y < x || x != x ? y : x; }
template <class T> __host__ T __gb_host_max(T x, T y) { return x < y || x != x ? y : x; }
#define __GB_EXTREME(name, T, suffix)                                                             \
    __GB_OPERATION T __gb_##name##_##suffix(T, T);                                                \
    __GB_DEVICE T name(T x, T y) { return __gb_##name##_##suffix(x, y); }                         \
    static inline __host__ T name(T x, T y) { return __gb_host_##name(x, y); }
#define __GB_MIXED(name, T, U, R)                                                                 \
    __GB_BOTH R name(T x, U y) { return name((R)x, (R)y); }                                       \
    __GB_BOTH R name(U x, T y) { return name((R)x, (R)y); }
#define __GB_EXTREMES(name)                                                                       \
    __GB_EXTREME(name, int, i32) __GB_EXTREME(name, unsigned, u32)                                \
    __GB_EXTREME(name, long long, i64) __GB_EXTREME(name, unsigned long long, u64)                \
    __GB_EXTREME(name, float, f32) __GB_EXTREME(name, double, f64)                                \
    __GB_BOTH long name(long x, long y) { return name((long long)x, (long long)y); }              \
    __GB_BOTH unsigned long name(unsigned long x, unsigned long y) {                              \
        return name((unsigned long long)x, (unsigned long long)y);                                \
    }                                                                                             \
    __GB_MIXED(name, int, unsigned, unsigned) __GB_MIXED(name, float, double, double)             \
    __GB_MIXED(name, long, unsigned long, unsigned long)                                          \
    __GB_MIXED(name, long long, unsigned long long, unsigned long long)                           \
    __GB_BOTH unsigned u##name(unsigned x, unsigned y) { return name(x, y); }                     \
    __GB_BOTH long long ll##name(long long x, long long y) { return name(x, y); }                 \
    __GB_BOTH unsigned long long ull##name(unsigned long long x, unsigned long long y) {          \
        return name(x, y);                                                                        \
    }
__GB_EXTREMES(min)
__GB_EXTREMES(max)
