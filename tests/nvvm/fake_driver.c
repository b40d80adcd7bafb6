/* Stands in for libcuda.so.1, for what one real GPU cannot show. It runs no kernels: it prints a
   line for each call that matters. FAKE_* variables set it up. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SAY(...) (printf("driver: " __VA_ARGS__), putchar('\n'), fflush(stdout), 0)
#define NEEDS_CONTEXT if (!current()) return 201

static __thread void *stack[16];
static __thread int depth;
static size_t used;

static long setting(const char *name, long otherwise) {
    return getenv(name) ? atol(getenv(name)) : otherwise;
}
static void *current(void) { return depth ? stack[depth - 1] : 0; }

int cuGetProcAddress_v2(const char *name, void **found, int version, uint64_t flags, int *status) {
    Dl_info self;
    dladdr((void *)setting, &self);
    *found = dlsym(dlopen(self.dli_fname, RTLD_NOW), name);
    if (!strcmp(name, "cuGetProcAddress")) *found = cuGetProcAddress_v2;
    if (version > setting("FAKE_VERSION", version)) *found = 0;
    if (getenv("FAKE_LISTS"))
        SAY("%s %s", version > setting("FAKE_VERSION", version) ? "lacks" : "offers", name);
    return 0;
}
int cuDriverGetVersion(int *version) { *version = setting("FAKE_VERSION", 13000); return 0; }
int cuInit(unsigned flags) { return setting("FAKE_INIT", 0); }
int cuGetErrorName(int status, const char **name) { *name = "CUDA_ERROR_FAKE"; return 0; }
int cuGetErrorString(int status, const char **text) { *text = "as was asked"; return 0; }
int cuDeviceGetCount(int *count) { *count = setting("FAKE_DEVICES", 1); return 0; }
int cuDeviceGet(int *device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetName(char *name, int size, int device) { strcpy(name, "Fake GPU"); return 0; }
int cuDeviceGetAttribute(int *value, int key, int device) {
    int sm = setting("FAKE_SM", 90);
    *value = key == 75 ? sm / 10 : key == 76 ? sm % 10 : key == 97 ? 100000 : 2;
    return 0;
}

int cuDevicePrimaryCtxRetain(void **context, int device) {
    *context = (void *)(intptr_t)(100 + device);
    return SAY("retain %d", device);
}
int cuCtxPushCurrent_v2(void *context) { return context ? (stack[depth++] = context, 0) : 1; }
int cuCtxPopCurrent_v2(void **context) { depth--; return 0; }
int cuCtxGetCurrent(void **context) { *context = current(); return 0; }
int cuCtxSynchronize(void) { NEEDS_CONTEXT; return SAY("synchronize"); }
int cuStreamSynchronize(void *stream) { NEEDS_CONTEXT; return 0; }

int cuMemAlloc(char **address, size_t size) {
    NEEDS_CONTEXT;
    if (used + size > setting("FAKE_MEMORY", 1L << 30)) return 2;
    used += size;
    *address = (char *)aligned_alloc(512, size + 512) + 512;
    ((size_t *)*address)[-1] = size;
    return SAY("allocate %zu", size);
}
int cuMemFree(char *address) {
    NEEDS_CONTEXT;
    size_t size = ((size_t *)address)[-1];
    used -= size;
    free(address - 512);
    return SAY("free %zu", size);
}
int cuMemHostAlloc(void **address, size_t size, unsigned flags) {
    NEEDS_CONTEXT;
    *address = memset(aligned_alloc(4096, size), 0xAB, size);
    return 0;
}
int cuMemHostGetDevicePointer(void **mapped, void *address, unsigned flags) {
    *mapped = address;
    return 0;
}
int cuMemGetInfo(size_t *left, size_t *total) {
    *left = (*total = setting("FAKE_MEMORY", 1L << 30)) - used;
    return 0;
}
#define COPY(name) \
    int name(void *to, void *from, size_t size, void *stream) { \
        NEEDS_CONTEXT; memcpy(to, from, size); return 0; }
COPY(cuMemcpyHtoDAsync) COPY(cuMemcpyDtoHAsync) COPY(cuMemcpyDtoDAsync)
#define FILL(name, type) \
    int name(type *to, type value, size_t count, void *stream) { \
        NEEDS_CONTEXT; while (count--) *to++ = value; return 0; }
FILL(cuMemsetD8Async, uint8_t) FILL(cuMemsetD16Async, uint16_t) FILL(cuMemsetD32Async, uint32_t)

int cuModuleLoadData(void **module, const char *image) {
    NEEDS_CONTEXT;
    *module = current();
    if (!memcmp(image, "\177ELF", 4))
        return getenv("FAKE_REFUSES_CUBINS") ? 200 : SAY("load cubin");
    int major, minor;
    sscanf(strstr(image, ".version"), ".version %d.%d", &major, &minor);
    return 10 * major + minor > setting("FAKE_PTX", 90) ? 222 : SAY("load ptx");
}
int cuModuleGetFunction(char **function, void *module, const char *name) {
    *function = strdup(name);
    return 0;
}
int cuFuncGetAttribute(int *value, int key, char *function) {
    *value = key != 0 ? 0 : strstr(function, "_v") ? setting("FAKE_VARIANT_THREADS", 1024) : 1024;
    if (key == 3 && strstr(function, "_v")) *value = setting("FAKE_VARIANT_SPILLS", 0);
    return 0;
}
int cuFuncSetAttribute(char *function, int key, int value) { return SAY("set %d %d", key, value); }
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, char *function, int threads, size_t n) {
    *blocks = 2048 / threads;
    return 0;
}

struct config { unsigned grid[3], block[3], shared; void *stream, *attributes; unsigned count; };
int cuLaunchKernelEx(struct config *c, char *function, void **arguments, void **extra) {
    NEEDS_CONTEXT;
    if (c->attributes || c->count || extra) return 1;
    if (getenv("FAKE_LAUNCH")) return setting("FAKE_LAUNCH", 0);
    return SAY("launch %s device=%ld grid=%u,%u block=%u stream=%ld first=%d", function,
               (long)current() - 100, c->grid[0], c->grid[1], c->block[0], (long)c->stream,
               *(int *)arguments[0]);
}

int cuStreamCreate(void **stream, unsigned flags) { NEEDS_CONTEXT; *stream = (void *)77; return 0; }
int cuStreamDestroy(void *stream) { return 0; }
int cuStreamBeginCapture(void *stream, int mode) { return SAY("begin capture"); }
int cuStreamIsCapturing(void *stream, int *status) {
    *status = (long)stream == setting("FAKE_CAPTURING", -1);
    return 0;
}
int cuThreadExchangeStreamCaptureMode(int *mode) {
    static int present;
    int before = present;
    present = *mode, *mode = before;
    return SAY("capture mode %d", present);
}
int cuStreamEndCapture(void *stream, void **graph) { *graph = stream; return SAY("end capture"); }
int cuGraphInstantiateWithFlags(void **ready, void *graph, uint64_t flags) { *ready = graph; return 0; }
int cuGraphLaunch(void *ready, void *stream) { NEEDS_CONTEXT; return SAY("launch graph"); }
int cuGraphDestroy(void *graph) { return 0; }
int cuGraphExecDestroy(void *ready) { return 0; }
int cuEventCreate(void **event, unsigned flags) { NEEDS_CONTEXT; *event = (void *)1; return 0; }
int cuEventRecord(void *event, void *stream) { return 0; }
int cuEventQuery(void *event) { return 600; }
int cuEventSynchronize(void *event) { return 0; }
int cuEventElapsedTime(float *time, void *start, void *end) { *time = 1500; return 0; }
int cuStreamWaitEvent(void *stream, void *event, unsigned flags) { return 0; }
int cuEventDestroy(void *event) { return 0; }
