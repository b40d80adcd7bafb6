// Arrays, textures and surfaces, as host code makes them. textures.h has what kernels do with them.
#pragma once

enum cudaChannelFormatKind {
    cudaChannelFormatKindSigned, cudaChannelFormatKindUnsigned, cudaChannelFormatKindFloat, cudaChannelFormatKindNone
};
enum cudaTextureAddressMode { cudaAddressModeWrap, cudaAddressModeClamp, cudaAddressModeMirror, cudaAddressModeBorder };
enum cudaTextureFilterMode { cudaFilterModePoint, cudaFilterModeLinear };
enum cudaTextureReadMode { cudaReadModeElementType, cudaReadModeNormalizedFloat };
enum cudaSurfaceBoundaryMode { cudaBoundaryModeZero, cudaBoundaryModeClamp, cudaBoundaryModeTrap };
enum cudaResourceType { cudaResourceTypeArray, cudaResourceTypeMipmappedArray, cudaResourceTypeLinear, cudaResourceTypePitch2D };
enum {
    cudaTextureType1D = 1, cudaTextureType2D, cudaTextureType3D, cudaTextureTypeCubemap = 12,
    cudaTextureType1DLayered = 0xf1, cudaTextureType2DLayered,
    cudaSurfaceType1D = 1, cudaSurfaceType2D, cudaSurfaceType3D, cudaSurfaceType2DLayered = 0xf2
};

struct cudaChannelFormatDesc { int x, y, z, w; enum cudaChannelFormatKind f; };
struct cudaResourceDesc {
    enum cudaResourceType resType;
    union {
        struct { cudaArray_t array; } array;
        struct { void* devPtr; struct cudaChannelFormatDesc desc; size_t sizeInBytes; } linear;
        struct { void* devPtr; struct cudaChannelFormatDesc desc; size_t width, height, pitchInBytes; } pitch2D;
    } res;
};
struct cudaResourceViewDesc;
struct cudaTextureDesc {
    enum cudaTextureAddressMode addressMode[3];
    enum cudaTextureFilterMode filterMode;
    enum cudaTextureReadMode readMode;
    float borderColor[4];
    int normalizedCoords;
};

// All that a kernel knows of a texture or a surface. `gb.texture` makes one from Python.
struct __gb_texture {
    void* data;
    long long pitch;
    int width, height, depth, bits, channels, kind, linear, normalized_coordinates, normalized_values, address[3];
    float border[4];
};

// A program's handle is the address of that. A launch from Python has no addresses, and passes it whole.
#if defined(__GB_PROGRAM) || !defined(__CUDA__)
typedef unsigned long long cudaTextureObject_t;
#else
struct cudaTextureObject_t : __gb_texture {
    cudaTextureObject_t() = default;
    constexpr cudaTextureObject_t(unsigned long long) : __gb_texture() {}
    constexpr operator bool() const { return width != 0; }
};
#endif
typedef cudaTextureObject_t cudaSurfaceObject_t;

struct textureReference {
    cudaTextureObject_t __object;
    int normalized;
    enum cudaTextureFilterMode filterMode;
    enum cudaTextureAddressMode addressMode[3];
    struct cudaChannelFormatDesc channelDesc;
    enum cudaTextureReadMode __mode;
};

#ifdef __cplusplus
extern "C" {
#endif
struct cudaChannelFormatDesc cudaCreateChannelDesc(int, int, int, int, enum cudaChannelFormatKind);
cudaError_t
    cudaMallocArray(cudaArray_t*, const struct cudaChannelFormatDesc*, size_t, size_t __GB_OR(0), unsigned __GB_OR(0)),
    cudaMalloc3DArray(cudaArray_t*, const struct cudaChannelFormatDesc*, struct cudaExtent, unsigned __GB_OR(0)),
    cudaFreeArray(cudaArray_t), cudaGetChannelDesc(struct cudaChannelFormatDesc*, cudaArray_const_t),
    cudaArrayGetInfo(struct cudaChannelFormatDesc*, struct cudaExtent*, unsigned*, cudaArray_t),
    cudaMemcpyArrayToArray(cudaArray_t, size_t, size_t, cudaArray_const_t, size_t, size_t, size_t,
                           enum cudaMemcpyKind __GB_OR(cudaMemcpyDeviceToDevice)),
    cudaMemcpy2DArrayToArray(cudaArray_t, size_t, size_t, cudaArray_const_t, size_t, size_t, size_t, size_t,
                             enum cudaMemcpyKind __GB_OR(cudaMemcpyDeviceToDevice)),
    cudaCreateTextureObject(cudaTextureObject_t*, const struct cudaResourceDesc*, const struct cudaTextureDesc*,
                            const struct cudaResourceViewDesc*),
    cudaCreateSurfaceObject(cudaSurfaceObject_t*, const struct cudaResourceDesc*),
    cudaDestroyTextureObject(cudaTextureObject_t), cudaDestroySurfaceObject(cudaSurfaceObject_t),
    cudaBindTexture(size_t*, const struct textureReference*, const void*, const struct cudaChannelFormatDesc*, size_t __GB_OR(~0u)),
    cudaBindTexture2D(size_t*, const struct textureReference*, const void*, const struct cudaChannelFormatDesc*, size_t, size_t, size_t),
    cudaBindTextureToArray(const struct textureReference*, cudaArray_const_t, const struct cudaChannelFormatDesc*),
    cudaUnbindTexture(const struct textureReference*);
__GB_QUEUED(cudaMemcpyToArray, cudaArray_t, size_t, size_t, const void*, size_t, enum cudaMemcpyKind)
__GB_QUEUED(cudaMemcpyFromArray, void*, cudaArray_const_t, size_t, size_t, size_t, enum cudaMemcpyKind)
__GB_QUEUED(cudaMemcpy2DToArray, cudaArray_t, size_t, size_t, const void*, size_t, size_t, size_t, enum cudaMemcpyKind)
__GB_QUEUED(cudaMemcpy2DFromArray, void*, size_t, cudaArray_const_t, size_t, size_t, size_t, size_t, enum cudaMemcpyKind)

#ifdef __cplusplus
}

// The type of a texel's channels.
template <class T, class = void> struct __gb_channel { typedef T type; };
template <class T> struct __gb_channel<T, decltype(void(T::x))> { typedef decltype(T::x) type; };

template <class T> cudaChannelFormatDesc cudaCreateChannelDesc() {
    typedef typename __gb_channel<T>::type E;
    int bits = 8 * sizeof(E), count = sizeof(T) / sizeof(E);
    auto kind = E(0.5) != E(0) ? cudaChannelFormatKindFloat : cudaChannelFormatKind(E(-1) > E(0));
    return {bits, bits * (count > 1), bits * (count > 2), bits * (count > 3), kind};
}
inline cudaChannelFormatDesc cudaCreateChannelDescHalf() { return {16, 0, 0, 0, cudaChannelFormatKindFloat}; }

#ifdef __CUDA__
template <class T, int type = 1, cudaTextureReadMode mode = cudaReadModeElementType>
struct __attribute__((device_builtin_texture_type)) texture : textureReference {
    __host__ texture(int normalized = 0, cudaTextureFilterMode filter = cudaFilterModePoint,
                     cudaTextureAddressMode address = cudaAddressModeClamp)
        : textureReference{0, normalized, filter, {address, address, address}, cudaCreateChannelDesc<T>(), mode} {}
};
template <class T, int type = 1> struct __attribute__((device_builtin_surface_type)) surface : textureReference {
    __host__ surface() : textureReference() {}
};
#endif

inline cudaError_t cudaBindTexture(size_t* offset, const textureReference& t, const void* at, size_t n = ~0u) {
    return cudaBindTexture(offset, &t, at, &t.channelDesc, n);
}
inline cudaError_t cudaBindTexture(size_t* offset, const textureReference& t, const void* at, const cudaChannelFormatDesc& d, size_t n = ~0u) {
    return cudaBindTexture(offset, &t, at, &d, n);
}
inline cudaError_t cudaBindTexture2D(size_t* offset, const textureReference& t, const void* at, const cudaChannelFormatDesc& d, size_t w, size_t h, size_t pitch) {
    return cudaBindTexture2D(offset, &t, at, &d, w, h, pitch);
}
inline cudaError_t cudaBindTexture2D(size_t* offset, const textureReference& t, const void* at, size_t w, size_t h, size_t pitch) {
    return cudaBindTexture2D(offset, &t, at, &t.channelDesc, w, h, pitch);
}
#define __GB_BIND_TO_ARRAY(name)                                                                  \
    inline cudaError_t name(const textureReference& t, cudaArray_const_t array) {                 \
        return cudaBindTextureToArray(&t, array, nullptr);                                        \
    }                                                                                             \
    inline cudaError_t name(const textureReference& t, cudaArray_const_t array, const cudaChannelFormatDesc& d) { \
        return cudaBindTextureToArray(&t, array, &d);                                             \
    }
__GB_BIND_TO_ARRAY(cudaBindTextureToArray) __GB_BIND_TO_ARRAY(cudaBindSurfaceToArray)
inline cudaError_t cudaUnbindTexture(const textureReference& t) { return cudaUnbindTexture(&t); }
#endif
