// The intrinsics that round down, up or towards zero. Each corrects the nearest result by a step.

enum __gb_rounding { __gb_rd, __gb_ru, __gb_rz };

// `excess` has the sign of the exact result less the nearest one.
template <class T, class E> __GB_DEVICE T __gb_directed(__gb_rounding mode, T nearest, E excess) {
    bool is_up = mode == __gb_ru || (mode == __gb_rz && nearest < 0);
    bool moves = (is_up ? excess > 0 : excess < 0) && (mode != __gb_rz || nearest != 0);
    return moves ? __gb_next(nearest, T(is_up ? __builtin_inff() : -__builtin_inff())) : nearest;
}

// What the sum of two finite numbers loses. As `fma`, no step fuses with what made its operands.
template <class T> __GB_DEVICE T __gb_lost(T x, T y) {
    T large = fabs(x) < fabs(y) ? y : x, small = fabs(x) < fabs(y) ? x : y;
    return fma(small, T(1), fma(large, T(1), -fma(x, T(1), y)));
}

template <class T> __GB_DEVICE T __gb_directed_add(__gb_rounding mode, T x, T y) {
    T sum = fma(x, T(1), y);
    if (sum == 0 && mode == __gb_rd) return -fma(-x, T(1), -y);
    return __gb_directed(mode, sum, __gb_lost(x, y));
}

// With the exponents taken out, what is lost cannot underflow.
template <class T> __GB_DEVICE T __gb_directed_mul(__gb_rounding mode, T x, T y) {
    int m, n;
    T product = fma(x, y, T(-0.0)), u = __gb_split(x, &m), v = __gb_split(y, &n);
    return __gb_directed(mode, product, fma(u, v, -__gb_scaled(product, -m - n)));
}

template <class T> __GB_DEVICE T __gb_directed_div(__gb_rounding mode, T x, T y) {
    int m, n;
    T quotient = x / y, u = __gb_split(x, &m), v = __gb_split(y, &n);
    T rest = fma(-__gb_scaled(quotient, n - m), v, u);
    return __gb_directed(mode, quotient, y < 0 ? -rest : rest);
}

template <class T> __GB_DEVICE T __gb_directed_sqrt(__gb_rounding mode, T x) {
    T scale = x < 1 ? 0x1p60f : 1, root = sqrt(x) * scale;
    return __gb_directed(mode, sqrt(x), fma(-root, root, x * scale * scale));
}

__GB_DEVICE float __gb_directed_fma(__gb_rounding mode, float x, float y, float z) {
    double product = double(x) * y, sum = product + z;
    if (sum == 0 && mode == __gb_rd) return -fma(-x, y, -z);
    float nearest = fma(x, y, z);
    return __gb_directed(mode, nearest, sum != nearest ? sum - nearest : __gb_lost(product, double(z)));
}

template <class I, class F> __GB_BOTH int __gb_excess(I x, F nearest) {
    bool is_past = nearest >= F(I(1) << (8 * sizeof(I) - 2)) * (I(-1) < 0 ? 2 : 4);
    return is_past || I(nearest) > x ? -1 : I(nearest) < x;
}

#define __GB_DIRECTED_OF(mode, f, T)                                                              \
    __GB_DEVICE T __##f##add_##mode(T x, T y) { return __gb_directed_add(__gb_##mode, x, y); }    \
    __GB_DEVICE T __##f##sub_##mode(T x, T y) { return __gb_directed_add(__gb_##mode, x, -y); }   \
    __GB_DEVICE T __##f##mul_##mode(T x, T y) { return __gb_directed_mul(__gb_##mode, x, y); }    \
    __GB_DEVICE T __##f##div_##mode(T x, T y) { return __gb_directed_div(__gb_##mode, x, y); }    \
    __GB_DEVICE T __##f##rcp_##mode(T x) { return __gb_directed_div(__gb_##mode, T(1), x); }      \
    __GB_DEVICE T __##f##sqrt_##mode(T x) { return __gb_directed_sqrt(__gb_##mode, x); }          \
    __GB_DIRECTED_FROM(mode, T, ll, long long) __GB_DIRECTED_FROM(mode, T, ull, unsigned long long)
#define __GB_DIRECTED_FROM(mode, T, name, I)                                                      \
    __GB_DEVICE T __##name##2##T##_##mode(I x) {                                                \
        return __gb_directed(__gb_##mode, T(x), __gb_excess(x, T(x)));                            \
    }
#define __GB_DIRECTED(mode)                                                                       \
    __GB_DIRECTED_OF(mode, f, float) __GB_DIRECTED_OF(mode, d, double)                            \
    __GB_DIRECTED_FROM(mode, float, int, int) __GB_DIRECTED_FROM(mode, float, uint, unsigned)     \
    __GB_DEVICE float __fmaf_##mode(float x, float y, float z) {                                  \
        return __gb_directed_fma(__gb_##mode, x, y, z);                                           \
    }                                                                                             \
    __GB_DEVICE float __double2float_##mode(double x) {                                           \
        return __gb_directed(__gb_##mode, float(x), x - float(x));                                \
    }
__GB_DIRECTED(rd)
__GB_DIRECTED(ru)
__GB_DIRECTED(rz)
