// The CUDA runtime API, for programs that `gpubuild cc` links. It knows the API's structs and error
// states, and hands memory, launches and events to gpubuild_runtime._cudart, in a Python that it starts.
// It needs nothing of the C++ library, so that gcc can link it.
#include <dlfcn.h>
#include <locale.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cuda_runtime.h"

namespace {

typedef long long Word;
enum Kind { on_device, managed, pinned, mapped };

// Runs a method of the Python side. Its results take the place of its arguments.
int (*serve)(const char* method, Word* words, int count);
__thread cudaError_t last_error;
cudaError_t fatal_error;

template <class F> F* python(void* library, const char* name) { return (F*)dlsym(library, name); }

// Asks the Python that GPUBUILD_PYTHON names where its shared library is.
void find_library(char* path, int room) {
    FILE* answer = popen(
        "\"$GPUBUILD_PYTHON\" -I -c \"import glob, sysconfig; print(end=min(glob.glob("
        "'{LIBDIR}/libpython{LDVERSION}.so*'.format_map(sysconfig.get_config_vars()))))\"", "r");
    if (!answer || !fgets(path, room, answer)) snprintf(path, room, "libpython");
    if (answer) pclose(answer);
}

void start() {
    char path[4096] = LIBPYTHON;
    const char* interpreter = getenv("GPUBUILD_PYTHON");
    bool has_python = dlsym(RTLD_DEFAULT, "Py_IsInitialized");  // As in a library that Python has loaded.
    if (!interpreter) interpreter = PYTHON;
    else if (!has_python) find_library(path, sizeof path);
    void* library = dlopen(has_python ? nullptr : path, RTLD_NOW | RTLD_GLOBAL);
    if (!library) fprintf(stderr, "gpubuild: cannot load Python (%s); see GPUBUILD_PYTHON\n", dlerror()), exit(1);
    bool is_ours = !python<int()>(library, "Py_IsInitialized")();
    if (is_ours) {
        char* locale = strdup(setlocale(LC_CTYPE, nullptr));
        wchar_t* name = python<wchar_t*(const char*, size_t*)>(library, "Py_DecodeLocale")(interpreter, nullptr);
        python<void(const wchar_t*)>(library, "Py_SetProgramName")(name);
        python<void(int)>(library, "Py_InitializeEx")(0);
        python<void*()>(library, "PyEval_SaveThread")();
        setlocale(LC_CTYPE, locale), free(locale);
    }
    char code[256];
    snprintf(code, sizeof code,
             "__import__('os').environ.setdefault('OPENBLAS_NUM_THREADS', '1');"
             "__import__('gpubuild_runtime._cudart.server', fromlist=['_']).start(%p)", (void*)&serve);
    int state = python<int()>(library, "PyGILState_Ensure")();
    if (python<int(const char*, void*)>(library, "PyRun_SimpleStringFlags")(code, nullptr))
        fprintf(stderr, "gpubuild: this program needs gpubuild in %s\n", interpreter), exit(1);
    python<void(int)>(library, "PyGILState_Release")(state);
    // A driver's threads may still be compiling or running when the program's own code ends.
    if (is_ours) atexit([] { serve("finish", nullptr, 0); });
}

cudaError_t noted(cudaError_t error) {
    if (error && error != cudaErrorNotReady) last_error = error;
    return error;
}

// What a call gives. The codes from 700 on are those that CUDA keeps giving until a reset.
struct Reply {
    cudaError_t error;
    Word words[16];
    operator cudaError_t() const { return error; }
    template <class... T> cudaError_t into(T*... places) const {
        if (error) return error;
        int k = 0;
        return (places && ...) ? ((*places = (T)words[k++]), ..., cudaSuccess) : noted(cudaErrorInvalidValue);
    }
};

// A module, kernel or variable that Python has yet to hear of. As in CUDA, nothing starts before the
// program's first call, so until then it may fork, and `malloc` gives it pages that nobody has used.
struct Registration { const char* method; Word words[3]; int count; Registration* next; };
Registration *waiting, **last_waiting = &waiting;
bool starts_early;
pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

template <class... A> void add(const char* method, A... given) {
    Registration* made = (Registration*)malloc(sizeof(Registration));
    *made = {method, {(Word)given...}, sizeof...(A)};
    pthread_mutex_lock(&lock);
    *last_waiting = made, last_waiting = &made->next;
    pthread_mutex_unlock(&lock);
}

// One call at a time. Drivers use `rand`, so they get a state of their own, and leave the program's alone.
void request(const char* method, Reply& reply, int count) {
    static int ours[32];
    pthread_mutex_lock(&lock);
    char* programs = serve ? setstate((char*)ours) : initstate(getpid(), (char*)ours, sizeof ours);
    if (!serve) start();
    while (Registration* next = waiting) {
        noted((cudaError_t)serve(next->method, next->words, next->count));
        waiting = next->next, free(next);
    }
    last_waiting = &waiting;
    reply.error = fatal_error ? fatal_error : (cudaError_t)serve(method, reply.words, count);
    if (reply.error >= cudaErrorIllegalAddress) fatal_error = reply.error;
    setstate(programs);
    pthread_mutex_unlock(&lock);
}

template <class... A> Reply call(const char* method, A... given) {
    Reply reply = {cudaSuccess, {(Word)given...}};
    return request(method, reply, sizeof...(A)), noted(reply.error), reply;
}

#define TRY(step) if (cudaError_t error = (step)) return error
#define REQUIRE(test, error) if (!(test)) return noted(cudaError##error)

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

struct Configuration { dim3 grid, block; size_t shared; cudaStream_t stream; };
thread_local Configuration configurations[16];  // A launch's arguments may launch too.
__thread unsigned configured;

// A texture or surface reference. A launch reads its settings, which may change after it is bound.
struct Reference { textureReference* host; __gb_texture bound, sent; void* descriptor; Reference* next; };
Reference* references;

}  // namespace

struct cudaArray {
    cudaChannelFormatDesc format;
    cudaExtent extent;
    char* data;

    size_t pitch() const { return extent.width * texel_bytes(format); }
    Box at(size_t byte, size_t y, size_t z = 0) const {
        return {data + (z * extent.height + y) * pitch() + byte, pitch(), pitch() * extent.height};
    }
};

namespace {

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

extern const char __gb_linked[] __attribute__((weak));  // The images that a device link has made.

// What clang's code calls, at the start of a program and for `<<<...>>>`.

void** __cudaRegisterFatBinary(void** wrapper) { return add("add_module", wrapper[1], __gb_linked), (void**)wrapper[1]; }
void __cudaRegisterFatBinaryEnd(void**) { if (starts_early) call("start"); }
void __cudaUnregisterFatBinary(void** module) {  // Its library may be unloaded before any call.
    pthread_mutex_lock(&lock);
    for (last_waiting = &waiting; Registration* each = *last_waiting;) {
        if (each->words[0] == (Word)module) *last_waiting = each->next, free(each);
        else last_waiting = &each->next;
    }
    pthread_mutex_unlock(&lock);
}
// Called before a file with `__managed__` variables registers: host code may read those before any call.
bool __gb_start_early() { return starts_early = true; }
int __cudaRegisterFunction(void** module, const char* host, char*, const char* symbol) {
    return add("add_kernel", module, host, symbol), 0;
}
void __cudaRegisterVar(void** module, void* host, char*, const char* symbol) { add("add_variable", module, host, symbol); }
void __cudaRegisterTexture(void** module, textureReference* host, char*, const char* symbol) {
    Reference* made = (Reference*)calloc(1, sizeof(Reference));
    made->host = host, made->next = references, references = made;
    add("add_variable", module, host, symbol);
}
void __cudaRegisterSurface(void** module, textureReference* host, char*, const char* symbol) {
    __cudaRegisterTexture(module, host, nullptr, symbol);
}
unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
    return configurations[configured++ % 16] = {grid, block, shared, stream}, 0;
}
cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
    Configuration& last = configurations[--configured % 16];
    return *grid = last.grid, *block = last.block, *shared = last.shared, *stream = last.stream, cudaSuccess;
}

// Errors and devices. A program sees one device, which GPUBUILD_DEVICE chooses.

#define NAME(name, ...) case cudaError##name: return "cudaError" #name;
#define TEXT(name, code, text) case cudaError##name: return text;
const char* cudaGetErrorName(cudaError_t error) {
    switch (error) { case cudaSuccess: return "cudaSuccess"; __GB_ERRORS(NAME, NAME) }
    return "unrecognized error code";
}
const char* cudaGetErrorString(cudaError_t error) {
    switch (error) { case cudaSuccess: return "no error"; __GB_ERRORS(TEXT, NAME) }
    return "unrecognized error code";
}
cudaError_t cudaPeekAtLastError() { return fatal_error ? fatal_error : last_error; }
cudaError_t cudaGetLastError() {
    cudaError_t error = cudaPeekAtLastError();
    return last_error = cudaSuccess, error;
}
cudaError_t cudaDeviceSynchronize() { return call("synchronize"); }
cudaError_t cudaThreadSynchronize() { return cudaDeviceSynchronize(); }
cudaError_t cudaDeviceReset() {
    for (Reference* r = references; r; r = r->next) r->bound = {}, r->descriptor = nullptr;
    return fatal_error = last_error = cudaSuccess, call("reset");
}
cudaError_t cudaThreadExit() { return cudaDeviceReset(); }
cudaError_t cudaGetDeviceCount(int* count) { return *count = 0, call("count_devices").into(count); }
cudaError_t cudaSetDevice(int device) { return device ? noted(cudaErrorInvalidDevice) : call("count_devices"); }
cudaError_t cudaGetDevice(int* device) { return *device = 0, cudaSetDevice(0); }
cudaError_t cudaChooseDevice(int* device, const cudaDeviceProp*) { return cudaGetDevice(device); }
cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) { return *can = 0, cudaSetDevice(device | peer); }
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return call("memory_info").into(free, total); }

// What a device cannot tell, such as the width of its memory bus, is 0.
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* p, int device) {
    TRY(cudaSetDevice(device));
    size_t free;
    *p = {};
    TRY(cudaMemGetInfo(&free, &p->totalGlobalMem));
    int *block = p->maxThreadsDim, *grid = p->maxGridSize;
    TRY(call("describe_device", p->name, sizeof p->name).into(
        &p->maxThreadsPerBlock, block, block + 1, block + 2, grid, grid + 1, grid + 2,
        &p->sharedMemPerBlockOptin, &p->multiProcessorCount, &p->integrated));
    p->sharedMemPerMultiprocessor = p->sharedMemPerBlockOptin;
    p->sharedMemPerBlock = p->sharedMemPerBlockOptin < 48 << 10 ? p->sharedMemPerBlockOptin : 48 << 10;
    p->major = 7, p->warpSize = p->maxBlocksPerMultiProcessor = 32, p->maxThreadsPerMultiProcessor = 2048;
    p->totalConstMem = p->regsPerBlock = p->regsPerMultiprocessor = 1 << 16;
    p->clockRate = 1000000;
    p->textureAlignment = 256, p->texturePitchAlignment = 32, p->memPitch = ~0u >> 1;
    p->canMapHostMemory = p->managedMemory = p->unifiedAddressing = 1;
    p->deviceOverlap = p->asyncEngineCount = 1;  // Programs ask, before they use streams at all.
    p->maxTexture1D = p->maxTexture1DLinear = 1 << 27;
    for (int k = 0; k < 3; k++)
        p->maxTexture2D[k % 2] = p->maxTexture1DLayered[k % 2] = p->maxTexture3D[k] = p->maxTexture2DLayered[k] = 1 << 16;
    return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
    cudaDeviceProp p;
    TRY(cudaGetDeviceProperties(&p, device));
#define MEMBER(name, number, member) case number: return *value = p.member, cudaSuccess;
    switch (int(attribute)) { __GB_ATTRIBUTES(MEMBER) }
    return noted(cudaErrorInvalidValue);
}

// Memory.

cudaExtent make_cudaExtent(size_t width, size_t height, size_t depth) { return {width, height, depth}; }
cudaPos make_cudaPos(size_t x, size_t y, size_t z) { return {x, y, z}; }
cudaPitchedPtr make_cudaPitchedPtr(void* at, size_t pitch, size_t x, size_t y) { return {at, pitch, x, y}; }

cudaError_t cudaMalloc(void** at, size_t size) { return call("allocate", size, on_device).into(at); }
cudaError_t cudaMallocAsync(void** at, size_t size, cudaStream_t) { return cudaMalloc(at, size); }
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

// Arrays, textures and surfaces.

cudaChannelFormatDesc cudaCreateChannelDesc(int x, int y, int z, int w, cudaChannelFormatKind kind) { return {x, y, z, w, kind}; }
cudaError_t cudaMalloc3DArray(cudaArray_t* made, const cudaChannelFormatDesc* format, cudaExtent size, unsigned) {
    cudaArray array = {*format, {size.width, size.height ? size.height : 1, size.depth ? size.depth : 1}};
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

// Streams and events. Work runs in the order of the calls, which every stream's order allows.

cudaError_t cudaStreamCreate(cudaStream_t* made) { return *made = (cudaStream_t)malloc(1), cudaSetDevice(0); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* made, unsigned) { return cudaStreamCreate(made); }
cudaError_t cudaStreamCreateWithPriority(cudaStream_t* made, unsigned, int) { return cudaStreamCreate(made); }
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
    if (least) *least = 0;
    if (greatest) *greatest = 0;
    return cudaSuccess;
}
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
    REQUIRE(stream > cudaStreamPerThread, InvalidResourceHandle);
    return free(stream), cudaSuccess;
}
cudaError_t cudaStreamSynchronize(cudaStream_t) { return cudaDeviceSynchronize(); }
cudaError_t cudaStreamQuery(cudaStream_t) { return cudaDeviceSynchronize(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t event, unsigned) {
    cudaError_t error = cudaEventQuery(event);
    return error == cudaErrorNotReady ? cudaSuccess : error;
}
cudaError_t cudaStreamAddCallback(cudaStream_t stream, cudaStreamCallback_t callback, void* data, unsigned) {
    return callback(stream, cudaDeviceSynchronize(), data), cudaSuccess;
}
cudaError_t cudaLaunchHostFunc(cudaStream_t, cudaHostFn_t function, void* data) {
    TRY(cudaDeviceSynchronize());
    return function(data), cudaSuccess;
}
cudaError_t cudaEventCreate(cudaEvent_t* made) { return call("create_event").into(made); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* made, unsigned) { return cudaEventCreate(made); }
cudaError_t cudaEventDestroy(cudaEvent_t event) { return call("destroy_event", event); }
cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t) { return call("record_event", event); }
cudaError_t cudaEventQuery(cudaEvent_t event) { return call("query_event", event, false); }
cudaError_t cudaEventSynchronize(cudaEvent_t event) { return call("query_event", event, true); }
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
    Word nanoseconds;
    TRY(call("elapsed", start, end).into(&nanoseconds));
    return *milliseconds = nanoseconds / 1e6, cudaSuccess;
}

// Launches.

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t) {
    static pthread_mutex_t launching = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&launching);
    cudaError_t error = send_references();
    if (!error) error = call("launch", kernel, arguments, shared, grid.x, grid.y, grid.z, block.x, block.y, block.z);
    pthread_mutex_unlock(&launching);
    return error;
}
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* found, const void* kernel) {
    *found = {}, found->ptxVersion = found->binaryVersion = 70;
    return call("describe_kernel", kernel).into(&found->maxThreadsPerBlock, &found->sharedSizeBytes, &found->maxDynamicSharedSizeBytes);
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads, size_t shared) {
    return call("resident_blocks", kernel, threads, shared).into(blocks);
}
cudaError_t cudaOccupancyMaxPotentialBlockSize(int* grid, int* block, const void* kernel, size_t shared, int most) {
    cudaFuncAttributes attributes;
    int units;
    TRY(cudaFuncGetAttributes(&attributes, kernel));
    TRY(cudaDeviceGetAttribute(&units, cudaDevAttrMultiProcessorCount, 0));
    *block = most > 0 && most < attributes.maxThreadsPerBlock ? most : attributes.maxThreadsPerBlock;
    TRY(cudaOccupancyMaxActiveBlocksPerMultiprocessor(grid, kernel, *block, shared));
    return *grid *= units, cudaSuccess;
}

// Hints, which change no result, and which CUDA too may ignore.

cudaError_t cudaSetDeviceFlags(unsigned) { return cudaSetDevice(0); }
cudaError_t cudaDeviceSetCacheConfig(cudaFuncCache) { return cudaSetDevice(0); }
cudaError_t cudaThreadSetCacheConfig(cudaFuncCache) { return cudaSetDevice(0); }
cudaError_t cudaDeviceSetSharedMemConfig(cudaSharedMemConfig) { return cudaSetDevice(0); }
cudaError_t cudaFuncSetCacheConfig(const void* kernel, cudaFuncCache) { return call("describe_kernel", kernel); }
cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
    cudaFuncAttributes found;
    TRY(cudaFuncGetAttributes(&found, kernel));
    REQUIRE(attribute != cudaFuncAttributeMaxDynamicSharedMemorySize || value <= found.maxDynamicSharedSizeBytes, InvalidValue);
    return cudaSuccess;
}
cudaError_t cudaMemPrefetchAsync(const void* at, size_t, int, cudaStream_t) {
    cudaMemoryType type;
    TRY(call("find", at).into(&type));
    return type == cudaMemoryTypeManaged ? cudaSuccess : noted(cudaErrorInvalidValue);
}
cudaError_t cudaMemAdvise(const void* at, size_t n, cudaMemoryAdvise, int device) { return cudaMemPrefetchAsync(at, n, device, 0); }
cudaError_t cudaStreamAttachMemAsync(cudaStream_t, void* at, size_t n, unsigned) { return cudaMemPrefetchAsync(at, n, 0, 0); }
cudaError_t cudaProfilerStart() { return cudaSetDevice(0); }
cudaError_t cudaProfilerStop() { return cudaSetDevice(0); }

}  // extern "C"
