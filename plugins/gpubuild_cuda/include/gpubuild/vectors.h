// The vector types, with CUDA's alignments.

#ifdef __cplusplus
#define __GB_MAKE(type)
#else
#define __GB_MAKE(type) (type)
#endif

#define __GB_VECTORS(name, T)                                                                     \
    typedef struct name##1 { T x; } name##1;                                                      \
    typedef struct __align__(2 * sizeof(T)) name##2 { T x, y; } name##2;                          \
    typedef struct name##3 { T x, y, z; } name##3;                                                \
    typedef struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; } name##4; \
    __GB_BOTH name##1 make_##name##1(T x) { return __GB_MAKE(name##1){x}; }                       \
    __GB_BOTH name##2 make_##name##2(T x, T y) { return __GB_MAKE(name##2){x, y}; }               \
    __GB_BOTH name##3 make_##name##3(T x, T y, T z) { return __GB_MAKE(name##3){x, y, z}; }       \
    __GB_BOTH name##4 make_##name##4(T x, T y, T z, T w) { return __GB_MAKE(name##4){x, y, z, w}; }

__GB_VECTORS(char, signed char)
__GB_VECTORS(uchar, unsigned char)
__GB_VECTORS(short, short)
__GB_VECTORS(ushort, unsigned short)
__GB_VECTORS(int, int)
__GB_VECTORS(uint, unsigned)
__GB_VECTORS(long, long)
__GB_VECTORS(ulong, unsigned long)
__GB_VECTORS(longlong, long long)
__GB_VECTORS(ulonglong, unsigned long long)
__GB_VECTORS(float, float)
__GB_VECTORS(double, double)

typedef struct dim3 {
    unsigned x, y, z;
#ifdef __cplusplus
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
#endif
} dim3;
