// Allocations, copies and symbols.

namespace {

enum Kind { on_device, managed, pinned, mapped };

// Some rows and slices of memory.
struct Box { const void* start; size_t pitch, slice; };

cudaError_t copy(Box to, Box from, cudaExtent size, cudaMemcpyKind kind) {
    REQUIRE(unsigned(kind) <= cudaMemcpyDefault, InvalidMemcpyDirection);
    REQUIRE(size.width <= to.pitch && size.width <= from.pitch, InvalidPitchValue);
    return call("copy", kind, size.width, size.height, size.depth, to.start, to.pitch, to.slice, from.start, from.pitch, from.slice);
}

cudaError_t symbol_range(char** at, const void* symbol, size_t offset, size_t count) {
    size_t size;
    TRY(call("variable", symbol).into(at, &size));
    REQUIRE(offset <= size && count <= size - offset, InvalidValue);
    return *at += offset, cudaSuccess;
}

size_t texel_bytes(const cudaChannelFormatDesc& format) { return (format.x + format.y + format.z + format.w) / 8; }

}  // namespace

static struct CUmemPoolHandle_st { unsigned long long release_threshold; } the_pool;

struct cudaArray {
    cudaChannelFormatDesc format;
    cudaExtent extent, declared;  // An axis that it lacks is 1 long in the first, and 0 in the second.
    unsigned flags;
    char* data;

    size_t pitch() const { return extent.width * texel_bytes(format); }
    Box at(size_t byte, size_t y, size_t z = 0) const {
        return {data + (z * extent.height + y) * pitch() + byte, pitch(), pitch() * extent.height};
    }
};

namespace {

// The part of a copy that is an array, or else pitched memory.
cudaError_t side(Box& box, cudaArray_const_t array, cudaPitchedPtr memory, cudaPos at, cudaExtent bytes) {
    if (!array) {
        size_t slice = memory.pitch * memory.ysize;
        return box = {(char*)memory.ptr + at.z * slice + at.y * memory.pitch + at.x, memory.pitch, slice}, cudaSuccess;
    }
    REQUIRE(at.x + bytes.width <= array->pitch() && at.y + bytes.height <= array->extent.height &&
            at.z + bytes.depth <= array->extent.depth, InvalidValue);
    return box = array->at(at.x, at.y, at.z), cudaSuccess;
}

}  // namespace

extern "C" {

cudaExtent make_cudaExtent(size_t width, size_t height, size_t depth) { return {width, height, depth}; }
cudaPos make_cudaPos(size_t x, size_t y, size_t z) { return {x, y, z}; }
cudaPitchedPtr make_cudaPitchedPtr(void* at, size_t pitch, size_t x, size_t y) { return {at, pitch, x, y}; }

cudaError_t cudaMalloc(void** at, size_t size) { return call("allocate", size, on_device).into(at); }
cudaError_t cudaMallocAsync(void** at, size_t size, cudaStream_t) { return cudaMalloc(at, size); }
cudaError_t cudaDeviceGetDefaultMemPool(cudaMemPool_t* pool, int device) { return *pool = &the_pool, cudaSetDevice(device); }
cudaError_t cudaDeviceGetMemPool(cudaMemPool_t* pool, int device) { return cudaDeviceGetDefaultMemPool(pool, device); }
cudaError_t cudaMallocFromPoolAsync(void** at, size_t size, cudaMemPool_t pool, cudaStream_t) {
    REQUIRE(pool == &the_pool, InvalidValue);
    return cudaMalloc(at, size);
}
cudaError_t cudaMallocManaged(void** at, size_t size, unsigned) { return call("allocate", size, managed).into(at); }
cudaError_t cudaHostAlloc(void** at, size_t size, unsigned flags) {
    return call("allocate", size, flags & cudaHostAllocMapped ? mapped : pinned).into(at);
}
cudaError_t cudaMallocHost(void** at, size_t size) { return cudaHostAlloc(at, size, 0); }
cudaError_t cudaMallocPitch(void** at, size_t* pitch, size_t width, size_t height) {
    return *pitch = (width + 255) & ~size_t(255), cudaMalloc(at, *pitch * height);
}
cudaError_t cudaMalloc3D(cudaPitchedPtr* made, cudaExtent size) {
    made->xsize = size.width, made->ysize = size.height;
    return cudaMallocPitch(&made->ptr, &made->pitch, size.width, size.height * size.depth);
}
cudaError_t cudaFree(void* at) { return call("free", at, false); }
cudaError_t cudaFreeAsync(void* at, cudaStream_t) { return cudaFree(at); }
cudaError_t cudaFreeHost(void* at) { return call("free", at, true); }
cudaError_t cudaHostRegister(void* at, size_t size, unsigned) { return call("register", at, size); }
cudaError_t cudaHostUnregister(void* at) { return cudaFreeHost(at); }
cudaError_t cudaHostGetDevicePointer(void** at, void* host, unsigned) { return call("map", host).into(at); }
cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* found, const void* at) {
    TRY(call("find", at).into(&found->type));
    found->device = found->type == cudaMemoryTypeUnregistered ? cudaInvalidDeviceId : 0;
    found->devicePointer = found->type == cudaMemoryTypeUnregistered ? nullptr : (void*)at;
    found->hostPointer = found->type == cudaMemoryTypeDevice ? nullptr : (void*)at;
    return cudaSuccess;
}
cudaError_t cudaGetSymbolAddress(void** at, const void* symbol) { return call("variable", symbol).into(at); }
cudaError_t cudaGetSymbolSize(size_t* size, const void* symbol) {
    void* at;
    return call("variable", symbol).into(&at, size);
}

// All streams share one queue, so an `Async` function is its plain one.
#define LIST(...) __VA_ARGS__
#define QUEUED(name, parameters, arguments)                                                       \
    cudaError_t name##Async(LIST parameters, cudaStream_t) { return name arguments; }             \
    cudaError_t name parameters

QUEUED(cudaMemcpy, (void* to, const void* from, size_t n, cudaMemcpyKind kind), (to, from, n, kind)) {
    return copy({to, n, n}, {from, n, n}, {n, 1, 1}, kind);
}
QUEUED(cudaMemcpyPeer, (void* to, int a, const void* from, int b, size_t n), (to, a, from, b, n)) {
    TRY(cudaSetDevice(a | b));
    return cudaMemcpy(to, from, n, cudaMemcpyDeviceToDevice);
}
QUEUED(cudaMemcpy2D, (void* to, size_t p, const void* from, size_t q, size_t w, size_t h, cudaMemcpyKind kind), (to, p, from, q, w, h, kind)) {
    return copy({to, p, p * h}, {from, q, q * h}, {w, h, 1}, kind);
}
QUEUED(cudaMemcpy3D, (const cudaMemcpy3DParms* given), (given)) {
    cudaMemcpy3DParms p = *given;  // Where an array takes part, x counts its texels.
    if (cudaArray_t array = p.srcArray ? p.srcArray : p.dstArray) p.extent.width *= texel_bytes(array->format);
    if (p.srcArray) p.srcPos.x *= texel_bytes(p.srcArray->format);
    if (p.dstArray) p.dstPos.x *= texel_bytes(p.dstArray->format);
    Box to, from;
    TRY(side(to, p.dstArray, p.dstPtr, p.dstPos, p.extent));
    TRY(side(from, p.srcArray, p.srcPtr, p.srcPos, p.extent));
    return copy(to, from, p.extent, p.kind);
}
QUEUED(cudaMemcpyToSymbol, (const void* symbol, const void* from, size_t n, size_t offset, cudaMemcpyKind kind), (symbol, from, n, offset, kind)) {
    char* at;
    TRY(symbol_range(&at, symbol, offset, n));
    return cudaMemcpy(at, from, n, kind);
}
QUEUED(cudaMemcpyFromSymbol, (void* to, const void* symbol, size_t n, size_t offset, cudaMemcpyKind kind), (to, symbol, n, offset, kind)) {
    char* at;
    TRY(symbol_range(&at, symbol, offset, n));
    return cudaMemcpy(to, at, n, kind);
}
QUEUED(cudaMemset3D, (cudaPitchedPtr at, int byte, cudaExtent size), (at, byte, size)) {
    REQUIRE(size.width <= at.pitch, InvalidValue);
    return call("fill", byte & 255, size.width, size.height, size.depth, at.ptr, at.pitch, at.pitch * at.ysize);
}
QUEUED(cudaMemset2D, (void* at, size_t pitch, int byte, size_t w, size_t h), (at, pitch, byte, w, h)) {
    return cudaMemset3D({at, pitch, w, h}, byte, {w, h, 1});
}
QUEUED(cudaMemset, (void* at, int byte, size_t n), (at, byte, n)) { return cudaMemset2D(at, n, byte, n, 1); }

}  // extern "C"
