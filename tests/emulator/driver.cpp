// Stands in for libcuda.so.1. All streams are one queue, which a thread of its own works off.
#include <dlfcn.h>

#include <atomic>
#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <thread>

#include "machine.h"

namespace {
using Work = std::function<void()>;
using Graph = std::vector<Work>;
using Lock = std::unique_lock<std::mutex>;
constexpr u64 memory_bytes = 6ull << 30, most_shared = 227 << 10;

struct Event { u64 ticket = 0; std::shared_ptr<double> milliseconds = std::make_shared<double>(); };

struct Gpu {
    std::mutex lock;
    std::condition_variable changed;
    std::deque<Work> queue;
    u64 queued = 0, finished = 0, used = 0;
    std::atomic<int> failure{0};
    std::atomic<intptr_t> streams{16};
    Allocations allocations;
    std::set<u64> on_device;
    std::map<void *, Graph *> captures;

    void serve() {
        for (Lock held(lock);; finished++, changed.notify_all()) {
            changed.wait(held, [&] { return !queue.empty(); });
            Work work = std::move(queue.front());
            queue.pop_front(), held.unlock();
            try {
                if (!failure) work();
            } catch (Fault &fault) {
                if (fault.status != 719) fprintf(stderr, "emulated GPU: %s\n", fault.what());
                failure = fault.status;
            }
            held.lock();
        }
    }
    int put(void *stream, Work work) {
        Lock held(lock);
        if (captures.count(stream)) return captures[stream]->push_back(work), 0;
        if (!queued++) std::thread(&Gpu::serve, this).detach();
        queue.push_back(work), changed.notify_all();
        return failure;
    }
    int wait(u64 ticket = ~0ull) {
        Lock held(lock);
        ticket = std::min(ticket, queued);
        changed.wait(held, [&] { return finished >= ticket; });
        return failure;
    }
    int allocate(void **address, u64 size, bool is_device) {
        Lock held(lock);
        if (size > memory_bytes - used) return 2;
        *address = memset(aligned_alloc(512, size + 512), 0xAB, std::min<u64>(size, 1 << 20));
        used += size, allocations[u64(*address) + size] = u64(*address);
        if (is_device) on_device.insert(u64(*address));
        return failure;
    }
    int release(void *address) {
        wait();
        Lock held(lock);
        auto found = allocations.upper_bound(u64(address));
        used -= found->first - found->second, allocations.erase(found), on_device.erase(u64(address));
        return free(address), failure;
    }
} &gpu = *new Gpu;  // Never destroyed, since its thread outlives the program's end.

thread_local std::vector<void *> contexts;
#define IN_CONTEXT(status) return contexts.empty() ? 201 : (status)

template <class Word> int fill(Word *start, Word value, size_t count, void *stream) {
    IN_CONTEXT(gpu.put(stream, [=] { std::fill_n(start, count, value); }));
}
}

struct Configuration { u32 grid[3], block[3], shared; void *stream, *attributes; u32 count; };

extern "C" {
int cuGetProcAddress_v2(const char *name, void **found, int, u64, int *) {
    Dl_info self;
    dladdr((void *)cuGetProcAddress_v2, &self);
    *found = dlsym(dlopen(self.dli_fname, RTLD_NOW), name);
    if (!strcmp(name, "cuGetProcAddress")) *found = (void *)cuGetProcAddress_v2;
    return 0;
}
int cuDriverGetVersion(int *version) { return *version = 13000, 0; }
int cuInit(unsigned) { return 0; }
int cuGetErrorName(int status, const char **name) {
    return *name = status == 700 ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_EMULATED", 0;
}
int cuGetErrorString(int, const char **text) { return *text = "see standard error", 0; }
int cuDeviceGetCount(int *count) { return *count = 1, 0; }
int cuDeviceGet(int *device, int ordinal) { return *device = ordinal, 0; }
int cuDeviceGetName(char *name, int, int) { return strcpy(name, "Emulated GPU"), 0; }
int cuDeviceGetAttribute(int *value, int key, int) {
    const char *units = getenv("GPUBUILD_TEST_MULTIPROCESSORS");
    std::map<int, int> known{{16, units ? atoi(units) : 4}, {75, 9}, {76, 0}, {97, most_shared}};
    return *value = known.at(key), 0;
}
int cuDevicePrimaryCtxRetain(void **context, int) { return *context = &gpu, 0; }
int cuCtxPushCurrent_v2(void *context) { return context ? (contexts.push_back(context), 0) : 1; }
int cuCtxPopCurrent_v2(void **) { IN_CONTEXT((contexts.pop_back(), 0)); }
int cuCtxGetCurrent(void **context) { return *context = contexts.empty() ? 0 : contexts.back(), 0; }
int cuCtxSynchronize() { IN_CONTEXT(gpu.wait()); }

int cuMemAlloc(void **address, size_t size) { IN_CONTEXT(gpu.allocate(address, size, true)); }
int cuMemAllocManaged(void **address, size_t size, unsigned) { return cuMemAlloc(address, size); }
int cuMemHostAlloc(void **address, size_t size, unsigned) { IN_CONTEXT(gpu.allocate(address, size, false)); }
int cuMemHostGetDevicePointer(void **mapped, void *address, unsigned) { return *mapped = address, 0; }
int cuMemFree(void *address) { IN_CONTEXT(gpu.release(address)); }
int cuMemFreeHost(void *address) { return cuMemFree(address); }
int cuMemGetInfo(size_t *left, size_t *total) { return *left = (*total = memory_bytes) - gpu.used, 0; }
int cuPointerGetAttribute(int *ordinal, int, u64 address) {
    Lock held(gpu.lock);
    auto found = gpu.allocations.upper_bound(address);
    *ordinal = 0;
    return found == gpu.allocations.end() || found->second > address;
}
int cuMemcpyDtoDAsync(void *to, void *from, size_t size, void *stream) {
    IN_CONTEXT(gpu.put(stream, [=] { memmove(to, from, size); }));
}
int cuMemcpyHtoDAsync(void *, void *, size_t, void *) __attribute__((alias("cuMemcpyDtoDAsync")));
int cuMemcpyDtoHAsync(void *, void *, size_t, void *) __attribute__((alias("cuMemcpyDtoDAsync")));
int cuMemsetD8Async(uint8_t *to, uint8_t value, size_t n, void *on) { return fill(to, value, n, on); }
int cuMemsetD16Async(uint16_t *to, uint16_t value, size_t n, void *on) { return fill(to, value, n, on); }
int cuMemsetD32Async(u32 *to, u32 value, size_t n, void *on) { return fill(to, value, n, on); }

int cuModuleLoadData(Module **module, const char *image) {
    if (!memcmp(image, "\177ELF", 4)) return 209;  // So the runtime turns to the PTX.
    try {
        Parser(*(*module = new Module), image);
    } catch (std::exception &error) {
        return fprintf(stderr, "emulated GPU: %s\n", error.what()), 218;
    }
    Lock held(gpu.lock);
    for (auto [start, size] : (*module)->memory) gpu.allocations[u64(start) + size] = u64(start);
    IN_CONTEXT(int(gpu.failure));
}
int cuModuleUnload(Module *module) { return gpu.wait(), delete module, 0; }
int cuModuleGetFunction(Function **function, Module *module, const char *name) {
    return module->functions.count(name) ? (*function = &module->functions[name], 0) : 500;
}
int cuFuncGetAttribute(int *value, int key, Function *function) {
    return *value = key == 0 ? function->max_threads : key == 1 ? function->shared_bytes : 0, 0;
}
int cuFuncSetAttribute(Function *function, int, int bytes) {
    return function->shared_bytes + bytes > most_shared ? 1 : (function->dynamic_allowance = function->shared_bytes + bytes, 0);
}
int cuOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, Function *, int threads, size_t) {
    return *blocks = std::min(32, 2048 / threads), 0;
}

int cuLaunchKernelEx(Configuration *given, Function *function, void **arguments, void **extra) {
    u32 *grid = given->grid, *block = given->block, threads = block[0] * block[1] * block[2];
    bool fits = grid[0] && grid[1] && grid[2] && grid[0] < 1u << 31 && grid[1] < 65536 && grid[2] < 65536
                && threads && int(threads) <= function->max_threads && block[2] <= 64
                && function->shared_bytes + given->shared <= function->dynamic_allowance;
    if (!fits || given->count || extra) return 1;
    Launch launch{function, {grid[0], grid[1], grid[2]}, {block[0], block[1], block[2]}, given->shared};
    launch.parameters.resize(function->parameter_bytes);
    for (Variable &each : function->parameters) memcpy(&launch.parameters[each.address], *arguments++, each.size);
    IN_CONTEXT(gpu.put(given->stream, [launch]() mutable {
        Allocations allocations = (Lock(gpu.lock), Allocations(gpu.allocations));
        Machine(launch, allocations).run();
    }));
}
int cuLaunchKernel(Function *function, u32 x, u32 y, u32 z, u32 width, u32 height, u32 depth, u32 shared,
                   void *stream, void **arguments, void **extra) {
    Configuration given{{x, y, z}, {width, height, depth}, shared, stream};
    return cuLaunchKernelEx(&given, function, arguments, extra);
}

int cuStreamCreate(intptr_t *stream, unsigned) { IN_CONTEXT((*stream = gpu.streams++, 0)); }
int cuStreamDestroy(void *) { return 0; }
int cuStreamIsCapturing(void *stream, int *status) { return Lock(gpu.lock), *status = gpu.captures.count(stream), 0; }
int cuStreamSynchronize(void *stream) {
    int is_captured;
    IN_CONTEXT((cuStreamIsCapturing(stream, &is_captured), is_captured ? 900 : gpu.wait()));
}
int cuStreamWaitEvent(void *, Event *, unsigned) { return 0; }
int cuThreadExchangeStreamCaptureMode(int *) { return 0; }
int cuStreamBeginCapture(void *stream, int) { return Lock(gpu.lock), gpu.captures[stream] = new Graph, 0; }
int cuStreamEndCapture(void *stream, Graph **graph) {
    return Lock(gpu.lock), *graph = gpu.captures.extract(stream).mapped(), 0;
}
int cuGraphInstantiateWithFlags(Graph **ready, Graph *graph, u64) { return *ready = new Graph(*graph), 0; }
int cuGraphLaunch(Graph *graph, void *stream) {
    IN_CONTEXT(gpu.put(stream, [all = *graph] { for (auto &work : all) work(); }));
}
int cuGraphDestroy(Graph *graph) { return delete graph, 0; }
int cuGraphExecDestroy(Graph *graph) { return delete graph, 0; }

int cuEventCreate(Event **event, unsigned) { IN_CONTEXT((*event = new Event, 0)); }
int cuEventDestroy(Event *event) { return delete event, 0; }
int cuEventRecord(Event *event, void *stream) {
    int status = gpu.put(stream, [time = event->milliseconds] {
        *time = std::chrono::steady_clock::now().time_since_epoch().count() / 1e6;
    });
    return Lock(gpu.lock), event->ticket = gpu.queued, status;
}
int cuEventQuery(Event *event) { return Lock(gpu.lock), gpu.finished < event->ticket ? 600 : int(gpu.failure); }
int cuEventSynchronize(Event *event) { return gpu.wait(event->ticket); }
int cuEventElapsedTime(float *time, Event *start, Event *end) {
    return *time = *end->milliseconds - *start->milliseconds, cuEventQuery(end);
}
}
