// The part of the C library that kernels have, and what gets a diagnostic when a kernel uses it.

typedef __SIZE_TYPE__ size_t;

// The frontend collects a printf's arguments, the format first, until `__gb_print`.
__GB_OPERATION void __gb_format_text(const void*);
__GB_OPERATION void __gb_format_whole(long long);
__GB_OPERATION void __gb_format_real(double);
__GB_OPERATION void __gb_print();
__GB_OPERATION void __gb_fail(const char*, const char*);

template <class T> __GB_DEVICE void __gb_collect(T v) {
    if constexpr (__is_pointer(T)) __gb_format_text(v);
    else if constexpr (__is_floating_point(T)) __gb_format_real(v);
    else __gb_format_whole((long long)v);
}

template <class... T> __GB_DEVICE int printf(const char* format, T... values) {
    __gb_format_text(format);
    (__gb_collect(values), ...);
    __gb_print();
    return sizeof...(values);
}

__GB_DEVICE void __trap() { __builtin_trap(); }
__GB_DEVICE void __brkpt() { __builtin_trap(); }
__GB_DEVICE void __assert_fail(const char* test, const char*, unsigned, const char*) {
    __gb_fail("assertion failed: ", test);
}

__GB_DEVICE void* memcpy(void* to, const void* from, size_t n) { return __builtin_memcpy(to, from, n); }
__GB_DEVICE void* memset(void* to, int byte, size_t n) { return __builtin_memset(to, byte, n); }

// The hints for the caches have no effect.
#define __GB_LOAD(name) template <class T> __GB_DEVICE T name(const T* at) { return *at; }
#define __GB_STORE(name) template <class T, class U> __GB_DEVICE void name(T* at, U v) { *at = v; }
__GB_LOAD(__ldg) __GB_LOAD(__ldca) __GB_LOAD(__ldcs) __GB_LOAD(__ldlu)
__GB_STORE(__stwb) __GB_STORE(__stcs) __GB_STORE(__stcg) __GB_STORE(__stwt)

// These two pass the first cache by, so programs use them to see what other blocks have written.
template <class T> __GB_DEVICE T __ldcg(const T* at) {
    if constexpr (__is_arithmetic(T)) return *(const volatile T*)at;
    else return __threadfence(), *at;
}
template <class T> __GB_DEVICE T __ldcv(const T* at) { return __ldcg(at); }
__GB_DEVICE void __nanosleep(unsigned) {}
__GB_DEVICE void __prof_trigger(int) {}

extern "C" __host__ __device__ void __gb_refused(int);
__GB_OPERATION void* __gb_heap();
__GB_OPERATION long long __gb_clock();
__GB_DEVICE void* malloc(size_t) { return __gb_heap(); }
__GB_DEVICE void free(void*) { __gb_heap(); }
inline __device__ void* operator new(size_t, void* place) noexcept { return place; }
inline __device__ void* operator new[](size_t, void* place) noexcept { return place; }
__GB_DEVICE long clock() { return __gb_clock(); }
__GB_DEVICE long long clock64() { return __gb_clock(); }
