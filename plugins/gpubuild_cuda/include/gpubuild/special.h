// The maths functions that the IR has no operation for, made from those that it has.

#define __GB_FLOATS(define) define(float, f) define(float, ) define(double, )

template <class T> __GB_DEVICE T __gb_remainder(T x, T y, int* quotient) {
    // Every subtraction is exact, and they give the quotient's last three bits.
    T unit = fabs(y), rest = fmod(fabs(x), 8 * unit);
    int count = 0;
    if (rest >= 4 * unit) rest -= 4 * unit, count += 4;
    if (rest >= 2 * unit) rest -= 2 * unit, count += 2;
    if (rest >= unit) rest -= unit, count += 1;
    if (rest > unit - rest || (rest == unit - rest && count & 1)) rest -= unit, count += 1;
    *quotient = signbit(x) == signbit(y) ? count & 7 : -(count & 7);
    return signbit(x) ? -rest : rest;
}

template <class T> __GB_DEVICE T __gb_remainder(T x, T y) {
    int quotient;
    return __gb_remainder(x, y, &quotient);
}

template <class T> __GB_DEVICE int __gb_exponent(T x) {
    int exponent;
    __gb_split(x, &exponent);
    return x == 0 || x != x ? -__INT_MAX__ - 1 : isinf(x) ? __INT_MAX__ : exponent - 1;
}

__GB_OVERLOADS_2(remainder, __gb_remainder(x, y), __gb_remainder(x, y))
__GB_OVERLOADS_2(rhypot, 1 / hypot(x, y), 1 / hypot(x, y))
__GB_DERIVED_AS(int, ilogb, __gb_exponent(x))
__GB_DERIVED(logb, x == 0 ? -__builtin_inff() : isfinite(x) ? __gb_exponent(x) : fabs(x))

#define __GB_WITH_MORE_ARGUMENTS(T, f)                                                            \
    __GB_DEVICE T remquo##f(T x, T y, int* quotient) { return __gb_remainder(x, y, quotient); }   \
    __GB_DEVICE T scalbln##f(T x, long n) { return __gb_scaled(x, max(min(n, 9999L), -9999L)); }  \
    __GB_DEVICE T norm3d##f(T x, T y, T z) { return hypot(hypot(x, y), z); }                      \
    __GB_DEVICE T norm4d##f(T x, T y, T z, T w) { return hypot(hypot(x, y), hypot(z, w)); }       \
    __GB_DEVICE T rnorm3d##f(T x, T y, T z) { return 1 / norm3d##f(x, y, z); }                    \
    __GB_DEVICE T rnorm4d##f(T x, T y, T z, T w) { return 1 / norm4d##f(x, y, z, w); }            \
    __GB_DEVICE T norm##f(int n, const T* x) {                                                    \
        T length = 0;                                                                             \
        for (int k = 0; k < n; k++) length = hypot(length, x[k]);                                 \
        return length;                                                                            \
    }                                                                                             \
    __GB_DEVICE T rnorm##f(int n, const T* x) { return 1 / norm##f(n, x); }
__GB_FLOATS(__GB_WITH_MORE_ARGUMENTS)

__GB_DEVICE float nanf(const char*) { return __builtin_nanf(""); }
__GB_DEVICE double nan(const char*) { return __builtin_nan(""); }

constexpr double __gb_pi = 3.14159265358979323846, __gb_half_root_pi = 0.88622692545275801365;

// exp(x * x) * erfc(x). Where erfc would underflow, its asymptotic series has converged.
template <class T> __GB_DEVICE T __gb_erfcx(T x) {
    if (x > (sizeof(T) == 4 ? 8 : 25)) {
        T sum = 1, ratio = T(0.5) / x / x;
        for (int k = 15; k > 0; k -= 2) sum = 1 - k * ratio * sum;
        return sum * T(0.5 / __gb_half_root_pi) / x;
    }
    T square = fma(x, x, T(0)), lost = isinf(square) ? 0 : fma(x, x, -square);
    return exp(square) * erfc(x) * (1 + lost);
}

// Halley's method for erf(x) = y or erfc(x) = y. `step` gives that of Newton's.
template <class T, class Step> __GB_DEVICE T __gb_polished(T x, Step step) {
    for (int k = 0; k < (sizeof(T) == 4 ? 2 : 3); k++) {
        T newton = step(x) * T(__gb_half_root_pi);
        x += newton / (1 - x * newton);
    }
    return x;
}

template <class T> __GB_DEVICE T __gb_erfinv_middle(T y) {
    T guess = T(__gb_half_root_pi) * y * (1 + T(__gb_pi / 12) * y * y);
    return copysign(__gb_polished(guess, [=](T x) { return (y - erf(x)) * exp(x * x); }), y);
}

template <class T> __GB_DEVICE T __gb_erfcinv_tail(T y) {
    // The guess is formula 26.2.22 of Abramowitz and Stegun.
    T level = log(y), t = sqrt(T(1.38629436) - 2 * level);
    T guess = t - (T(2.30753) + T(0.27061) * t) / (1 + t * (T(0.99229) + T(0.04481) * t));
    auto step = [=](T x) { return __gb_erfcx(x) - exp(fma(x, x, level)); };
    return y == 0 ? T(__builtin_inff()) : __gb_polished(guess * T(0.70710678), step);
}

template <class T> __GB_DEVICE T __gb_erfinv(T y) {
    return fabs(y) < T(0.5) ? __gb_erfinv_middle(y) : copysign(__gb_erfcinv_tail(1 - fabs(y)), y);
}

template <class T> __GB_DEVICE T __gb_erfcinv(T y) {
    if (fabs(1 - y) < T(0.5)) return __gb_erfinv_middle(1 - y);
    return copysign(__gb_erfcinv_tail(y > 1 ? 2 - y : y), 1 - y);
}

__GB_DERIVED(erfcx, __gb_erfcx(x))
__GB_DERIVED(erfinv, __gb_erfinv(x))
__GB_DERIVED(erfcinv, __gb_erfcinv(x))
__GB_DERIVED(normcdfinv, 0 - decltype(x)(1.41421356237309504880) * __gb_erfcinv(2 * x))

// Bessel's functions are computed in doubles. From here on, Hankel's series is exact enough.
constexpr double __gb_far = 25;

// J or Y, of order 0 or 1, for a large x.
__GB_DEVICE double __gb_hankel(int order, bool is_y, double x) {
    double p = 1, q = 0, term = 1;
    for (int k = 1; k < 25; k++) {
        term *= (4 * order - (2 * k - 1) * (2 * k - 1)) / (8 * k * x) * (k & 1 ? 1 : -1);
        if (k & 1) q += term;
        else p += term;
    }
    double c = cos(x) + sin(x), s = sin(x) - cos(x);
    for (int k = 0; k < order + is_y; k++) {  // Each is a quarter of a turn back.
        double old = c;
        c = s, s = -old;
    }
    return isinf(x) ? 0 : (p * c - q * s) * rsqrt(x) * (0.5 / __gb_half_root_pi);
}

// J of any order, or Y of order 0 or 1 by Neumann's series, from Miller's downward recurrence.
__GB_DEVICE double __gb_miller(int order, bool is_y, double x) {
    double above = 0, here = 1, total = 0, series = 0, wanted = 0;
    int top = max(order, int(x));
    for (int k = top + 20 + int(12 * cbrt(double(top))); k >= 0; k--) {
        int half = k / 2, sign = half & 1 ? -1 : 1;
        if (k == order) wanted = here;
        if (k % 2 == 0) total += k ? 2 * here : here;
        if (half && k % 2 == order) series += sign * here * (order ? k / (half + 1.0) : 2) / half;
        double below = 2 * k / x * here - above;
        above = here, here = below;
        if (fabs(here) > 0x1p100) {
            double scale = 1 / fabs(here);
            above *= scale, here *= scale, total *= scale, series *= scale, wanted *= scale;
        }
    }
    if (!is_y) return wanted / total;
    double logarithm = log(x / 2) + 0.57721566490153286061 - order;
    return 2 / __gb_pi * (logarithm * wanted - series - (order ? above / x : 0)) / total;
}

__GB_DEVICE double __gb_bessel(int order, bool is_y, double given) {
    double x = is_y ? given : fabs(given), sign = given < 0 && order & 1 ? -1 : 1;
    if (order < 0 || !(x >= 0)) return __builtin_nan("");
    if (!is_y && x < 1e-100) return sign * pow(x / 2, double(order)) / tgamma(order + 1.0);
    bool is_stable = is_y || (x >= __gb_far && order < x);
    double here = 0, below = 0;
    for (int k = 0; k <= (is_stable ? order : 0) && !isinf(here); k++) {
        double next = 2 * (k - 1) / x * here - below;
        if (k < 2 && x >= __gb_far && is_stable) next = __gb_hankel(k, is_y, x);
        else if (k < 2 && x >= 1e-100) next = __gb_miller(is_stable ? k : order, is_y, x);
        else if (k < 2) next = 2 / __gb_pi * (k ? -1 / x : log(x) - 0.11593151565841244881);
        below = here, here = next;
    }
    return sign * here;
}

// I, of order 0 or 1.
__GB_DEVICE double __gb_modified_bessel(int order, double given) {
    double x = fabs(given), sum = 1;
    if (x < __gb_far) {
        for (int k = 50; k > 0; k--) sum = 1 + sum * x * x / (4 * k * (k + order));
        return order ? sum * given / 2 : sum;
    }
    for (int k = 24; k > 0; k--) sum = 1 + sum * ((2 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k * x);
    double size = isinf(x) ? x : exp(x / 2) * (sum * rsqrt(2 * __gb_pi * x)) * exp(x / 2);
    return order ? copysign(size, given) : size;
}

__GB_DERIVED(j0, __gb_bessel(0, false, x))
__GB_DERIVED(j1, __gb_bessel(1, false, x))
__GB_DERIVED(y0, __gb_bessel(0, true, x))
__GB_DERIVED(y1, __gb_bessel(1, true, x))
__GB_DERIVED(cyl_bessel_i0, __gb_modified_bessel(0, x))
__GB_DERIVED(cyl_bessel_i1, __gb_modified_bessel(1, x))
#define __GB_WITH_ORDER(T, f)                                                                     \
    __GB_DEVICE T jn##f(int n, T x) { return __gb_bessel(n, false, x); }                          \
    __GB_DEVICE T yn##f(int n, T x) { return __gb_bessel(n, true, x); }
__GB_FLOATS(__GB_WITH_ORDER)
