// The atomic functions. Their `_block` and `_system` forms are those of the whole device.

#define __GB_ATOMIC(name, operation, T, suffix)                                                   \
    __GB_OPERATION T __gb_atomic_##operation##_##suffix(T*, T);                                   \
    __GB_DEVICE T name(T* at, T v) { return __gb_atomic_##operation##_##suffix(at, v); }

#define __GB_CAS(T, suffix)                                                                       \
    __GB_OPERATION T __gb_atomic_cas_##suffix(T*, T, T);                                          \
    __GB_DEVICE T atomicCAS(T* at, T old, T v) { return __gb_atomic_cas_##suffix(at, old, v); }

#define __GB_INTEGER_ATOMICS(T, suffix)                                                           \
    __GB_ATOMIC(atomicAdd, add, T, suffix) __GB_ATOMIC(atomicExch, exchange, T, suffix)           \
    __GB_ATOMIC(atomicMin, min, T, suffix) __GB_ATOMIC(atomicMax, max, T, suffix)                 \
    __GB_ATOMIC(atomicAnd, and, T, suffix) __GB_ATOMIC(atomicOr, or, T, suffix)                   \
    __GB_ATOMIC(atomicXor, xor, T, suffix) __GB_CAS(T, suffix)                                    \
    __GB_DEVICE T atomicSub(T* at, T v) { return atomicAdd(at, (T)(0ull - v)); }

__GB_INTEGER_ATOMICS(int, i32)
__GB_INTEGER_ATOMICS(unsigned, u32)
__GB_INTEGER_ATOMICS(long long, i64)
__GB_INTEGER_ATOMICS(unsigned long long, u64)
__GB_CAS(unsigned short, u16)
__GB_ATOMIC(atomicAdd, add, float, f32)
__GB_ATOMIC(atomicExch, exchange, float, f32)

// A template, since programs from before CUDA had it define their own.
__GB_OPERATION double __gb_atomic_add_f64(double*, double);
template <class = void> __GB_DEVICE double atomicAdd(double* at, double v) {
    return __gb_atomic_add_f64(at, v);
}

#define __GB_COUNTER(name, next)                                                                  \
    __GB_DEVICE unsigned name(unsigned* at, unsigned limit) {                                     \
        for (unsigned old = atomicAdd(at, 0u), seen;; old = seen)                                 \
            if ((seen = atomicCAS(at, old, next)) == old) return old;                             \
    }
__GB_COUNTER(atomicInc, old >= limit ? 0 : old + 1)
__GB_COUNTER(atomicDec, old == 0 || old > limit ? limit : old - 1)

#define __GB_SCOPED(name)                                                                         \
    template <class... A> __GB_DEVICE auto name##_block(A... given) { return name(given...); }    \
    template <class... A> __GB_DEVICE auto name##_system(A... given) { return name(given...); }
__GB_SCOPED(atomicAdd) __GB_SCOPED(atomicSub) __GB_SCOPED(atomicExch) __GB_SCOPED(atomicCAS)
__GB_SCOPED(atomicMin) __GB_SCOPED(atomicMax) __GB_SCOPED(atomicInc) __GB_SCOPED(atomicDec)
__GB_SCOPED(atomicAnd) __GB_SCOPED(atomicOr) __GB_SCOPED(atomicXor)
