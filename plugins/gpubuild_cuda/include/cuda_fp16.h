// IEEE's 16-bit floats, alone and in pairs.
#pragma once

#include "gpubuild/narrow.h"

struct __half_raw { unsigned short x; };

struct __half {
    _Float16 __x;
    __half() = default;
    __GB_NARROW_MEMBER __half(__half_raw raw) : __x(__builtin_bit_cast(_Float16, raw)) {}
    template <class T, __GB_NUMBER(T)> __GB_NARROW_MEMBER __half(T v) : __x(__gb_sticky(v)) {}
    __GB_NARROW_MEMBER operator float() const { return __x; }
    __GB_NARROW_MEMBER operator __half_raw() const { return __builtin_bit_cast(__half_raw, __x); }
};
__GB_NARROW_PAIR(__half, __half2)

typedef __half half, __nv_half, nv_half;
typedef __half2 half2, __nv_half2, nv_half2;

__GB_OPERATION _Float16 __gb_atomic_add_f16(_Float16*, _Float16);
__GB_DEVICE half atomicAdd(half* at, half v) {
    return v.__x = __gb_atomic_add_f16(&at->__x, v.__x), v;
}

__GB_NARROW(__half, __half2, half, half2)

#define CUDART_INF_FP16 __ushort_as_half(0x7c00)
#define CUDART_NAN_FP16 __ushort_as_half(0x7fff)
#define CUDART_MAX_NORMAL_FP16 __ushort_as_half(0x7bff)
#define CUDART_ZERO_FP16 __ushort_as_half(0)
#define CUDART_ONE_FP16 __ushort_as_half(0x3c00)
