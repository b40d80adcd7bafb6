// The vector types, with CUDA's alignments.

#define __GB_VECTORS(name, T)                                                                     \
    struct name##1 { T x; };                                                                      \
    struct __align__(2 * sizeof(T)) name##2 { T x, y; };                                          \
    struct name##3 { T x, y, z; };                                                                \
    struct __align__(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };               \
    __GB_BOTH name##1 make_##name##1(T x) { return {x}; }                                         \
    __GB_BOTH name##2 make_##name##2(T x, T y) { return {x, y}; }                                 \
    __GB_BOTH name##3 make_##name##3(T x, T y, T z) { return {x, y, z}; }                         \
    __GB_BOTH name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }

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

struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
    constexpr dim3(uint3 v) : x(v.x), y(v.y), z(v.z) {}
    constexpr operator uint3() const { return {x, y, z}; }
};
