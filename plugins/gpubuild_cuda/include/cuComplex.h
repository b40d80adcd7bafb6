// Complex numbers, as pairs.
#pragma once

typedef float2 cuFloatComplex, cuComplex;
typedef double2 cuDoubleComplex;

#define __GB_COMPLEX(C, T, f)                                                                     \
    __GB_BOTH C make_##C(T real, T imaginary) { return {real, imaginary}; }                       \
    __GB_BOTH T cuCreal##f(C z) { return z.x; }                                                   \
    __GB_BOTH T cuCimag##f(C z) { return z.y; }                                                   \
    __GB_BOTH T cuCabs##f(C z) { return hypot(z.x, z.y); }                                        \
    __GB_BOTH C cuConj##f(C z) { return {z.x, -z.y}; }                                            \
    __GB_BOTH C cuCadd##f(C z, C w) { return {z.x + w.x, z.y + w.y}; }                            \
    __GB_BOTH C cuCsub##f(C z, C w) { return {z.x - w.x, z.y - w.y}; }                            \
    __GB_BOTH C cuCmul##f(C z, C w) { return {z.x * w.x - z.y * w.y, z.x * w.y + z.y * w.x}; }    \
    __GB_BOTH C cuCfma##f(C z, C w, C sum) { return cuCadd##f(cuCmul##f(z, w), sum); }            \
    __GB_BOTH C cuCdiv##f(C z, C w) {                                                             \
        T size = fabs(w.x) + fabs(w.y);                                                           \
        z = {z.x / size, z.y / size}, w = {w.x / size, w.y / size};                               \
        C product = cuCmul##f(z, cuConj##f(w));                                                   \
        return {product.x / (w.x * w.x + w.y * w.y), product.y / (w.x * w.x + w.y * w.y)};        \
    }
__GB_COMPLEX(cuFloatComplex, float, f)
__GB_COMPLEX(cuDoubleComplex, double, )

__GB_BOTH cuComplex make_cuComplex(float real, float imaginary) { return {real, imaginary}; }
__GB_BOTH cuDoubleComplex cuComplexFloatToDouble(cuFloatComplex z) { return {z.x, z.y}; }
__GB_BOTH cuFloatComplex cuComplexDoubleToFloat(cuDoubleComplex z) { return {float(z.x), float(z.y)}; }
