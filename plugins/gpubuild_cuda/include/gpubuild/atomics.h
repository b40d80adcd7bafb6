// The atomic functions. `scope` is nothing for the device's, or `_system`.

#define __GB_ATOMIC(name, operation, scope, T, suffix)                                            \
    __GB_OPERATION T __gb_atomic_##operation##scope##_##suffix(T*, T);                            \
    __GB_DEVICE T name##scope(T* at, T v) { return __gb_atomic_##operation##scope##_##suffix(at, v); }

#define __GB_CAS(scope, T, suffix)                                                                \
    __GB_OPERATION T __gb_atomic_cas##scope##_##suffix(T*, T, T);                                 \
    __GB_DEVICE T atomicCAS##scope(T* at, T old, T v) { return __gb_atomic_cas##scope##_##suffix(at, old, v); }

#define __GB_INTEGER_ATOMICS(s, T, suffix)                                                        \
    __GB_ATOMIC(atomicAdd, add, s, T, suffix) __GB_ATOMIC(atomicExch, exchange, s, T, suffix)     \
    __GB_ATOMIC(atomicMin, min, s, T, suffix) __GB_ATOMIC(atomicMax, max, s, T, suffix)           \
    __GB_ATOMIC(atomicAnd, and, s, T, suffix) __GB_ATOMIC(atomicOr, or, s, T, suffix)             \
    __GB_ATOMIC(atomicXor, xor, s, T, suffix) __GB_CAS(s, T, suffix)                              \
    __GB_DEVICE T atomicSub##s(T* at, T v) { return atomicAdd##s(at, (T)(0ull - v)); }

// The sum of doubles is a template, since programs from before CUDA had it define their own.
#define __GB_ATOMICS(s)                                                                           \
    __GB_INTEGER_ATOMICS(s, int, i32) __GB_INTEGER_ATOMICS(s, unsigned, u32)                      \
    __GB_INTEGER_ATOMICS(s, long long, i64) __GB_INTEGER_ATOMICS(s, unsigned long long, u64)      \
    __GB_CAS(s, unsigned short, u16)                                                              \
    __GB_ATOMIC(atomicAdd, add, s, float, f32) __GB_ATOMIC(atomicExch, exchange, s, float, f32)   \
    __GB_OPERATION double __gb_atomic_add##s##_f64(double*, double);                              \
    template <class = void> __GB_DEVICE double atomicAdd##s(double* at, double v) {               \
        return __gb_atomic_add##s##_f64(at, v);                                                   \
    }                                                                                             \
    __GB_ATOMIC(atomicInc, increment, s, unsigned, u32)                                           \
    __GB_ATOMIC(atomicDec, decrement, s, unsigned, u32)
__GB_ATOMICS()
__GB_ATOMICS(_system)

// The device's scope covers a block's.
#define __GB_IN_BLOCK(name) template <class... A> __GB_DEVICE auto name##_block(A... given) { return name(given...); }
__GB_IN_BLOCK(atomicAdd) __GB_IN_BLOCK(atomicSub) __GB_IN_BLOCK(atomicExch) __GB_IN_BLOCK(atomicCAS)
__GB_IN_BLOCK(atomicMin) __GB_IN_BLOCK(atomicMax) __GB_IN_BLOCK(atomicInc) __GB_IN_BLOCK(atomicDec)
__GB_IN_BLOCK(atomicAnd) __GB_IN_BLOCK(atomicOr) __GB_IN_BLOCK(atomicXor)
