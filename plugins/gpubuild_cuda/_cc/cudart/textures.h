// Arrays, textures and surfaces.

namespace {

// A texture or surface reference. A launch reads its settings, which may change after it is bound.
struct Reference { textureReference* host; __gb_texture bound, sent; void* descriptor; Reference* next; };
Reference* references;

cudaError_t describe(__gb_texture& t, const void* data, const cudaChannelFormatDesc& f, cudaExtent size, size_t pitch) {
    int channels = f.x ? 8 * texel_bytes(f) / f.x : 0;
    REQUIRE((f.x == 8 || f.x == 16 || f.x == 32) && (channels == 1 || channels == 2 || channels == 4), InvalidChannelDescriptor);
    t = {(void*)data, (Word)pitch, int(size.width), int(size.height), int(size.depth), f.x, channels, f.f};
    return cudaSuccess;
}

cudaError_t describe(__gb_texture& t, cudaArray_const_t array, const cudaChannelFormatDesc* format = nullptr) {
    REQUIRE(array, InvalidResourceHandle);
    return describe(t, array->data, format ? *format : array->format, array->extent, array->pitch());
}

cudaError_t describe_linear(__gb_texture& t, const void* data, const cudaChannelFormatDesc& format, size_t bytes) {
    Reply found = call("find", data);
    TRY(found);
    REQUIRE(found.words[0] != cudaMemoryTypeUnregistered && texel_bytes(format), InvalidValue);
    bytes = bytes < size_t(found.words[1]) ? bytes : found.words[1];
    return describe(t, data, format, {bytes / texel_bytes(format), 1, 1}, bytes);
}

cudaError_t set_sampling(__gb_texture& t, const cudaTextureAddressMode* modes, int filter, int normalized, int read) {
    bool is_float = t.kind == cudaChannelFormatKindFloat;
    for (int k = 0; k < 3; k++) t.address[k] = modes[k];
    t.linear = filter, t.normalized_coordinates = normalized != 0, t.normalized_values = read && !is_float;
    REQUIRE(!t.normalized_values || t.bits < 32, InvalidNormSetting);
    REQUIRE(!t.linear || is_float || t.normalized_values, InvalidFilterSetting);
    return cudaSuccess;
}

cudaError_t bind(const textureReference* host, const __gb_texture& t) {
    for (Reference* r = references; r; r = r->next)
        if (r->host == host) return r->bound = t, cudaSuccess;
    return noted(cudaErrorInvalidTexture);
}

cudaError_t send_references() {
    for (Reference* r = references; r; r = r->next) {
        __gb_texture t = r->bound;
        const textureReference& host = *r->host;
        if (t.data) TRY(set_sampling(t, host.addressMode, host.filterMode, host.normalized, host.__mode));
        if (!r->descriptor) {
            TRY(cudaMalloc(&r->descriptor, sizeof t));
            TRY(cudaMemcpyToSymbol((const void*)r->host, &r->descriptor, sizeof r->descriptor));
        } else if (!memcmp(&t, &r->sent, sizeof t)) continue;
        TRY(cudaMemcpy(r->descriptor, &(r->sent = t), sizeof t, cudaMemcpyHostToDevice));
    }
    return cudaSuccess;
}

}  // namespace

extern "C" {

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) { return {x, y, z, w, kind}; }
cudaError_t cudaMalloc3DArray(cudaArray_t* made, const cudaChannelFormatDesc* format, cudaExtent size, unsigned flags) {
    cudaArray array = {*format, {size.width, size.height ? size.height : 1, size.depth ? size.depth : 1}, size, flags};
    __gb_texture checked;
    TRY(describe(checked, &array));
    TRY(cudaMalloc(&array.data, array.pitch() * array.extent.height * array.extent.depth));
    return *(*made = (cudaArray_t)malloc(sizeof array)) = array, cudaSuccess;
}
cudaError_t cudaMallocArray(cudaArray_t* made, const cudaChannelFormatDesc* format, size_t w, size_t h, unsigned flags) {
    return cudaMalloc3DArray(made, format, {w, h, 0}, flags);
}
cudaError_t cudaFreeArray(cudaArray_t array) {
    if (array) TRY(cudaFree(array->data));
    return free(array), cudaSuccess;
}
cudaError_t cudaGetChannelDesc(cudaChannelFormatDesc* format, cudaArray_const_t array) { return *format = array->format, cudaSuccess; }
cudaError_t cudaArrayGetInfo(cudaChannelFormatDesc* format, cudaExtent* size, unsigned* flags, cudaArray_t array) {
    REQUIRE(array, InvalidResourceHandle);
    if (format) *format = array->format;
    if (size) *size = array->declared;
    if (flags) *flags = array->flags;
    return cudaSuccess;
}
cudaError_t cudaMemcpyArrayToArray(cudaArray_t to, size_t x, size_t y, cudaArray_const_t from, size_t u, size_t v, size_t n, cudaMemcpyKind kind) {
    return cudaMemcpy((void*)to->at(x, y).start, from->at(u, v).start, n, kind);
}
cudaError_t cudaMemcpy2DArrayToArray(cudaArray_t to, size_t x, size_t y, cudaArray_const_t from, size_t u, size_t v, size_t w, size_t h, cudaMemcpyKind kind) {
    Box box;
    TRY(side(box, from, {}, {u, v}, {w, h, 1}));
    return cudaMemcpy2DToArray(to, x, y, box.start, box.pitch, w, h, kind);
}
QUEUED(cudaMemcpyToArray, (cudaArray_t to, size_t x, size_t y, const void* from, size_t n, cudaMemcpyKind kind), (to, x, y, from, n, kind)) {
    return cudaMemcpy((void*)to->at(x, y).start, from, n, kind);
}
QUEUED(cudaMemcpyFromArray, (void* to, cudaArray_const_t from, size_t x, size_t y, size_t n, cudaMemcpyKind kind), (to, from, x, y, n, kind)) {
    return cudaMemcpy(to, from->at(x, y).start, n, kind);
}
QUEUED(cudaMemcpy2DToArray, (cudaArray_t to, size_t x, size_t y, const void* from, size_t pitch, size_t w, size_t h, cudaMemcpyKind kind), (to, x, y, from, pitch, w, h, kind)) {
    Box box;
    TRY(side(box, to, {}, {x, y}, {w, h, 1}));
    return copy(box, {from, pitch, pitch * h}, {w, h, 1}, kind);
}
QUEUED(cudaMemcpy2DFromArray, (void* to, size_t pitch, cudaArray_const_t from, size_t x, size_t y, size_t w, size_t h, cudaMemcpyKind kind), (to, pitch, from, x, y, w, h, kind)) {
    Box box;
    TRY(side(box, from, {}, {x, y}, {w, h, 1}));
    return copy({to, pitch, pitch * h}, box, {w, h, 1}, kind);
}

cudaError_t cudaCreateTextureObject(cudaTextureObject_t* made, const cudaResourceDesc* resource, const cudaTextureDesc* how, const cudaResourceViewDesc* view) {
    REQUIRE(!view && resource->resType != cudaResourceTypeMipmappedArray, NotSupported);
    __gb_texture t;
    auto& line = resource->res.linear;
    auto& rows = resource->res.pitch2D;
    TRY(resource->resType == cudaResourceTypeArray    ? describe(t, resource->res.array.array)
        : resource->resType == cudaResourceTypeLinear ? describe_linear(t, line.devPtr, line.desc, line.sizeInBytes)
        : describe(t, rows.devPtr, rows.desc, {rows.width, rows.height, 1}, rows.pitchInBytes));
    bool filters = how->filterMode && resource->resType != cudaResourceTypeLinear;
    TRY(set_sampling(t, how->addressMode, filters, how->normalizedCoords, how->readMode));
    memcpy(t.border, how->borderColor, sizeof t.border);
    TRY(cudaMalloc((void**)made, sizeof t));
    return cudaMemcpy((void*)*made, &t, sizeof t, cudaMemcpyHostToDevice);
}
cudaError_t cudaCreateSurfaceObject(cudaSurfaceObject_t* made, const cudaResourceDesc* resource) {
    cudaTextureDesc plain = {};
    return cudaCreateTextureObject(made, resource, &plain, nullptr);
}
cudaError_t cudaDestroyTextureObject(cudaTextureObject_t object) { return cudaFree((void*)object); }
cudaError_t cudaDestroySurfaceObject(cudaSurfaceObject_t object) { return cudaFree((void*)object); }

cudaError_t cudaBindTexture(size_t* offset, const textureReference* host, const void* at, const cudaChannelFormatDesc* format, size_t n) {
    __gb_texture t = {};
    if (offset) *offset = 0;
    if (at) TRY(describe_linear(t, at, *format, n));
    return bind(host, t);
}
cudaError_t cudaBindTexture2D(size_t* offset, const textureReference* host, const void* at, const cudaChannelFormatDesc* format, size_t w, size_t h, size_t pitch) {
    __gb_texture t;
    if (offset) *offset = 0;
    TRY(describe(t, at, *format, {w, h, 1}, pitch));
    return bind(host, t);
}
cudaError_t cudaBindTextureToArray(const textureReference* host, cudaArray_const_t array, const cudaChannelFormatDesc* format) {
    __gb_texture t;
    TRY(describe(t, array, format));
    return bind(host, t);
}
cudaError_t cudaUnbindTexture(const textureReference* host) { return bind(host, {}); }

}  // extern "C"
