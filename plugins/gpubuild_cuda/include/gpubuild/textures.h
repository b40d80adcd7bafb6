// Texture fetches and surface accesses, made of ordinary loads and stores, so that every device has them.
// The addressing and the filtering are those of the CUDA programming guide's "Texture Fetching".

#ifdef __GB_PROGRAM
__GB_DEVICE const __gb_texture& __gb_described(const cudaTextureObject_t& t) { return *(const __gb_texture*)t; }
#else
__GB_DEVICE const __gb_texture& __gb_described(const cudaTextureObject_t& t) { return t; }
#endif

// What a fetch of T gives with cudaReadModeNormalizedFloat.
template <int count> struct __gb_floats { using type = float; };
template <> struct __gb_floats<2> { using type = float2; };
template <> struct __gb_floats<4> { using type = float4; };
template <class T> constexpr int __gb_channels = sizeof(T) / sizeof(typename __gb_channel<T>::type);
template <class T, int mode> struct __gb_fetched { using type = T; };
template <class T> struct __gb_fetched<T, cudaReadModeNormalizedFloat> : __gb_floats<__gb_channels<T>> {};

template <class T, class F> __GB_DEVICE T __gb_by_channel(F channel) {
    using E = typename __gb_channel<T>::type;
    if constexpr (__is_same(T, E)) return E(channel(0));
    else if constexpr (__gb_channels<T> == 1) return {E(channel(0))};
    else if constexpr (__gb_channels<T> == 2) return {E(channel(0)), E(channel(1))};
    else return {E(channel(0)), E(channel(1)), E(channel(2)), E(channel(3))};
}

// A texture, with its format as constants where the type of a reference gives them.
struct __gb_sampler {
    const __gb_texture& t;
    int bits, channels, kind, normalized_values;
};
__GB_DEVICE __gb_sampler __gb_sampling(const cudaTextureObject_t& object) {
    const __gb_texture& t = __gb_described(object);
    return {t, t.bits, t.channels, t.kind, t.normalized_values};
}
template <class T, int d, cudaTextureReadMode mode> __GB_DEVICE __gb_sampler __gb_sampling(const texture<T, d, mode>& reference) {
    using E = typename __gb_channel<T>::type;
    const __gb_texture& t = __gb_described(reference.__object);
    if constexpr (__is_floating_point(E)) return {t, t.bits, __gb_channels<T>, cudaChannelFormatKindFloat, 0};
    else return {t, 8 * sizeof(E), __gb_channels<T>, E(-1) > 0, mode};
}

// One channel of the texel at some bytes from the start.
template <class E> __GB_DEVICE E __gb_texel(const __gb_sampler& s, long long at, int channel) {
    if (channel && channel >= s.channels) return 0;
    const char* texel = (const char*)s.t.data;
    int raw;
    if (s.bits == 32) raw = ((const int*)texel)[(at >> 2) + channel];
    else if (s.bits == 16) raw = ((const unsigned short*)texel)[(at >> 1) + channel];
    else raw = ((const unsigned char*)texel)[at + channel];
    if (s.kind == cudaChannelFormatKindSigned) raw = s.bits == 32 ? raw : s.bits == 16 ? short(raw) : (signed char)raw;
    if constexpr (!__is_floating_point(E)) return raw;
    else if (s.bits == 32) return __int_as_float(raw);
    else if (s.kind == cudaChannelFormatKindFloat) return __builtin_bit_cast(_Float16, short(raw));
    else if (!s.normalized_values) return __int_as_float(raw);
    else return fmaxf(raw / float((1 << (s.bits - (s.kind == cudaChannelFormatKindSigned))) - 1), -1);
}

// The index that the address mode makes of `i`, or -1 for the border.
__GB_DEVICE int __gb_addressed(const __gb_texture& t, int axis, int i, int size) {
    int mode = t.address[axis];
    if (mode == cudaAddressModeBorder) return i >= 0 && i < size ? i : -1;
    if (mode == cudaAddressModeClamp || !t.normalized_coordinates) return min(max(i, 0), size - 1);
    int period = mode == cudaAddressModeWrap ? size : 2 * size;
    i %= period, i += i < 0 ? period : 0;
    return i < size ? i : period - 1 - i;
}

template <int rank, class T> __GB_DEVICE T __gb_texel_at(const __gb_sampler& s, int x, int y, int z) {
    using E = typename __gb_channel<T>::type;
    const __gb_texture& t = s.t;
    x = __gb_addressed(t, 0, x, t.width);
    if constexpr (rank > 1) y = __gb_addressed(t, 1, y, t.height);
    if constexpr (rank > 2) z = __gb_addressed(t, 2, z, t.depth);
    if ((x | y | z) < 0 || !t.width) return __gb_by_channel<T>([&](int c) { return t.border[c]; });
    long long at = ((long long)z * t.height + y) * t.pitch + (long long)x * (s.bits / 8 * s.channels);
    return __gb_by_channel<T>([&](int c) { return __gb_texel<E>(s, at, c); });
}

// A coordinate, as a texel and the weight of the next one, which has 8 bits as on NVIDIA's hardware.
struct __gb_position { int index; float weight; };
__GB_DEVICE __gb_position __gb_located(const __gb_texture& t, float x, int size, bool linear) {
    x = (t.normalized_coordinates ? __fmul_rn(x, size) : x) - (linear ? 0.5f : 0);
    x = x != x ? 0 : fminf(fmaxf(x, -0x1p30f), 0x1p30f);
    return {int(floorf(x)), rintf((x - floorf(x)) * 256) / 256};
}

template <int rank, class T> __GB_DEVICE T __gb_sample(const __gb_sampler& s, float u, float v, float w, int layer = 0) {
    const __gb_texture& t = s.t;
    constexpr bool is_float = __is_floating_point(typename __gb_channel<T>::type);
    bool linear = is_float && t.linear;
    __gb_position x = __gb_located(t, u, t.width, linear), y = {}, z = {min(max(layer, 0), t.depth - 1)};
    if constexpr (rank > 1) y = __gb_located(t, v, t.height, linear);
    if constexpr (rank > 2) z = __gb_located(t, w, t.depth, linear);
    if constexpr (!is_float) return __gb_texel_at<rank, T>(s, x.index, y.index, z.index);
    else {
        float4 sum = {};
        for (int k = 0; k < (linear ? 1 << rank : 1); k++) {
            auto share = [=](__gb_position p, int axis) { return k >> axis & 1 ? p.weight : 1 - p.weight; };
            float weight = share(x, 0) * share(y, 1) * share(z, 2);
            using Floats = typename __gb_floats<__gb_channels<T>>::type;
            Floats texel = __gb_texel_at<rank, Floats>(s, x.index + (k & 1), y.index + (k >> 1 & 1), z.index + (k >> 2));
            auto add = [&](float& total, float value) { total = !linear ? value : weight ? total + weight * value : total; };
            if constexpr (__gb_channels<T> == 1) add(sum.x, texel);
            else add(sum.x, texel.x), add(sum.y, texel.y);
            if constexpr (__gb_channels<T> == 4) add(sum.z, texel.z), add(sum.w, texel.w);
        }
        return __gb_by_channel<T>([&](int c) { return c == 0 ? sum.x : c == 1 ? sum.y : c == 2 ? sum.z : sum.w; });
    }
}

template <class T> __GB_DEVICE T __gb_tex1Dfetch(const __gb_sampler& s, int x) {
    using E = typename __gb_channel<T>::type;
    if (unsigned(x) >= unsigned(s.t.width)) return T();
    return __gb_by_channel<T>([&](int c) { return __gb_texel<E>(s, (long long)x * (s.bits / 8 * s.channels), c); });
}

template <class T> __GB_DEVICE T __gb_cube(const __gb_sampler& s, float x, float y, float z, int layer) {
    float a = fabsf(x), b = fabsf(y), c = fabsf(z), most = fmaxf(a, fmaxf(b, c));
    int face = a > b && a > c ? x < 0 : b > c ? 2 + (y < 0) : 4 + (z < 0);
    float u = face == 0 ? -z : face == 1 ? z : face == 5 ? -x : x, v = face == 2 ? z : face == 3 ? -z : -y;
    float scale = s.t.normalized_coordinates ? 0.5f : 0.5f * s.t.width;
    return __gb_sample<2, T>(s, (u / most + 1) * scale, (v / most + 1) * scale, 0, 6 * layer + face);
}

// One channel of the four texels that linear filtering would blend.
template <class T> __GB_DEVICE T __gb_gather(const __gb_sampler& s, float u, float v, int channel) {
    using E = typename __gb_channel<T>::type;
    int x = __gb_located(s.t, u, s.t.width, true).index, y = __gb_located(s.t, v, s.t.height, true).index;
    return __gb_by_channel<T>([&](int k) -> E {
        T texel = __gb_texel_at<2, T>(s, x + (k == 1 || k == 2), y + (k < 2), 0);
        return channel == 0 ? texel.x : channel == 1 ? texel.y : channel == 2 ? texel.z : texel.w;
    });
}

#define __GB_FETCH(name, fetch, ...)                                                              \
    template <class T> __GB_DEVICE T name(const cudaTextureObject_t& object, __VA_ARGS__) {       \
        __gb_sampler s = __gb_sampling(object);                                                   \
        return fetch;                                                                             \
    }                                                                                             \
    template <class Texel, int d, cudaTextureReadMode mode>                                       \
    __GB_DEVICE auto name(const texture<Texel, d, mode>& reference, __VA_ARGS__) {                \
        using T = typename __gb_fetched<Texel, mode>::type;                                       \
        __gb_sampler s = __gb_sampling(reference);                                                \
        return fetch;                                                                             \
    }
__GB_FETCH(tex1Dfetch, __gb_tex1Dfetch<T>(s, x), int x)
__GB_FETCH(tex1D, (__gb_sample<1, T>(s, x, 0, 0)), float x)
__GB_FETCH(tex2D, (__gb_sample<2, T>(s, x, y, 0)), float x, float y)
__GB_FETCH(tex3D, (__gb_sample<3, T>(s, x, y, z)), float x, float y, float z)
__GB_FETCH(tex1DLayered, (__gb_sample<1, T>(s, x, 0, 0, layer)), float x, int layer)
__GB_FETCH(tex2DLayered, (__gb_sample<2, T>(s, x, y, 0, layer)), float x, float y, int layer)
__GB_FETCH(texCubemap, __gb_cube<T>(s, x, y, z, 0), float x, float y, float z)
__GB_FETCH(texCubemapLayered, __gb_cube<T>(s, x, y, z, layer), float x, float y, float z, int layer)
template <class T> __GB_DEVICE T tex2Dgather(const cudaTextureObject_t& object, float x, float y, int channel = 0) {
    return __gb_gather<T>(__gb_sampling(object), x, y, channel);
}

// A surface's `x` counts bytes. `use` is given the place, unless that is outside and to be skipped.
template <class T, class F> __GB_DEVICE void __gb_on_surface(const __gb_texture& t, int x, int y, int z, int mode, F use) {
    int last = t.width * (t.bits / 8 * t.channels) - int(sizeof(T));
    if (mode == cudaBoundaryModeClamp)
        x = max(min(x, last), 0), y = max(min(y, t.height - 1), 0), z = max(min(z, t.depth - 1), 0);
    if (x >= 0 && x <= last && unsigned(y) < unsigned(t.height) && unsigned(z) < unsigned(t.depth))
        use(((T*)t.data)[(((long long)z * t.height + y) * t.pitch + x) / (long long)sizeof(T)]);
    else if (mode == cudaBoundaryModeTrap) __gb_fail("a surface is accessed ", "outside its array");
}

template <class T, int d> __GB_DEVICE const __gb_texture& __gb_described(const surface<T, d>& reference) {
    return __gb_described(reference.__object);
}
#define __GB_SURFACE(name, y, z, ...)                                                             \
    template <class T, class S> __GB_DEVICE T name##read(const S& s, __VA_ARGS__, cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap) { \
        T value = {};                                                                             \
        return __gb_on_surface<T>(__gb_described(s), x, y, z, mode, [&](T& at) { value = at; }), value; \
    }                                                                                             \
    template <class T, class S> __GB_DEVICE void name##read(T* to, const S& s, __VA_ARGS__, cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap) { \
        *to = {}, __gb_on_surface<T>(__gb_described(s), x, y, z, mode, [&](T& at) { *to = at; }); \
    }                                                                                             \
    template <class T, class S> __GB_DEVICE void name##write(T value, const S& s, __VA_ARGS__, cudaSurfaceBoundaryMode mode = cudaBoundaryModeTrap) { \
        __gb_on_surface<T>(__gb_described(s), x, y, z, mode, [&](T& at) { at = value; });         \
    }
__GB_SURFACE(surf1D, 0, 0, int x)
__GB_SURFACE(surf2D, y, 0, int x, int y)
__GB_SURFACE(surf3D, y, z, int x, int y, int z)
__GB_SURFACE(surf1DLayered, 0, layer, int x, int layer)
__GB_SURFACE(surf2DLayered, y, layer, int x, int y, int layer)
