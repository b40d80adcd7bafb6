// The 16-bit floats that are the upper half of a float, alone and in pairs.
#pragma once

#include "gpubuild/narrow.h"

struct __nv_bfloat16_raw { unsigned short x; };

struct __nv_bfloat16 {
    unsigned short __x;
    __nv_bfloat16() = default;
    __GB_NARROW_MEMBER __nv_bfloat16(__nv_bfloat16_raw raw) : __x(raw.x) {}
    template <class T, __GB_NUMBER(T)> __GB_NARROW_MEMBER __nv_bfloat16(T v) {
        unsigned bits = __builtin_bit_cast(unsigned, __gb_sticky(v));
        __x = v != v ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
    }
    __GB_NARROW_MEMBER operator float() const { return __builtin_bit_cast(float, unsigned(__x) << 16); }
    __GB_NARROW_MEMBER operator __nv_bfloat16_raw() const { return {__x}; }
};
__GB_NARROW_PAIR(__nv_bfloat16, __nv_bfloat162)

typedef __nv_bfloat16 nv_bfloat16;
typedef __nv_bfloat162 nv_bfloat162;

__GB_DEVICE nv_bfloat16 atomicAdd(nv_bfloat16* at, nv_bfloat16 v) {
    for (nv_bfloat16 old = *at, seen;; old = seen) {
        seen.__x = atomicCAS(&at->__x, old.__x, nv_bfloat16(float(old) + float(v)).__x);
        if (seen.__x == old.__x) return old;
    }
}

__GB_NARROW(__nv_bfloat16, __nv_bfloat162, bfloat16, bfloat162)
