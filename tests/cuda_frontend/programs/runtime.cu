// Uses the runtime API, and checks each result against the host's own. It prints what fails.
#include <vector>

#define EXPECT(test) ((test) ? 0 : printf("line %d: %s\n", __LINE__, #test))
#define OK(call) EXPECT((call) == cudaSuccess)

extern "C" int total_in_c(const int* on_device, int count);

struct Node { int value; Node* next; };
struct Span { short tag; int* items; union { char small; double large; } scale; };

__constant__ int weights[3] = {1, 2, 3};
__device__ int counter, *start = &counter;
__device__ int unused[2] = {4, 5};
__managed__ int shared_with_host = 7;

template <class T> __global__ void ramp(T* x, T step) { x[threadIdx.x] = step * threadIdx.x; }
__global__ void weigh(Span s) {
    s.items[threadIdx.x] *= weights[threadIdx.x % 3] * s.scale.large + s.tag;
    atomicAdd(start, 1);
    if (!threadIdx.x) shared_with_host++;
}
__global__ void chain(Node* nodes, int count) {
    int t = threadIdx.x;
    nodes[t] = {t, t + 1 < count ? nodes + t + 1 : nullptr};
}
__global__ void walk(Node** heads, int* sums) {
    int sum = 0;
    for (Node* at = heads[threadIdx.x]; at; at = at->next) sum += at->value++;
    sums[threadIdx.x] = sum;
    printf("sum %d\n", sum);
}
__global__ void fail(int x) { assert(x > 0); }

template <class T> std::vector<T> fetched(const T* at, size_t count) {
    std::vector<T> host(count);
    OK(cudaMemcpy(host.data(), at, count * sizeof(T), cudaMemcpyDefault));
    return host;
}

void memory_and_symbols() {
    int *x, value, given[2] = {10, 20};
    OK(cudaMalloc(&x, 8 * sizeof(int)));
    OK(cudaMemset(x, 1, 8 * sizeof(int)));
    ramp << <1, 4>> > (x + 2, 3);
    EXPECT(fetched(x + 1, 6) == std::vector<int>({0x01010101, 0, 3, 6, 9, 0x01010101}));
    OK(cudaMemcpyToSymbol(weights, given, sizeof given, sizeof(int)));
    Span span = {1, x + 2};
    span.scale.large = 2;
    shared_with_host *= 2;
    weigh<<<1, 4>>>(span);
    OK(cudaDeviceSynchronize());
    EXPECT(shared_with_host == 15 && total_in_c(x + 2, 4) == 3 * 21 + 6 * 41 + 9 * 3);
    OK(cudaMemcpyFromSymbol(&value, counter, sizeof value));
    OK(cudaMemcpyFromSymbol(given, "unused", sizeof given));
    EXPECT(value == 4 && given[1] == 5);
    OK(cudaFree(x));
}

void pointers_in_memory() {
    Node *nodes, **heads, *last;
    int* sums;
    OK(cudaMalloc(&nodes, 4 * sizeof(Node)));
    chain<<<1, 4>>>(nodes, 4);
    OK(cudaMalloc(&sums, 3 << 20));  // The heap grows.
    OK(cudaMallocManaged(&heads, sizeof(Node*)));
    OK(cudaMallocManaged(&last, sizeof(Node)));
    EXPECT(fetched(nodes, 4)[1].next == nodes + 2);
    OK(cudaMemcpy(&nodes[3].next, &last, sizeof last, cudaMemcpyHostToDevice));
    *heads = nodes + 1, *last = {100, nullptr};
    puts("before");
    walk<<<1, 1>>>(heads, sums);
    OK(cudaDeviceSynchronize());
    EXPECT(fetched(sums, 1)[0] == 106 && last->value == 101);
}

void pitched_and_pinned() {
    int grid[3][5], back[3][2] = {}, *rows, *pinned, *mapped;
    size_t pitch;
    for (int k = 0; k < 15; k++) grid[k / 5][k % 5] = k;
    OK(cudaMallocPitch(&rows, &pitch, sizeof grid[0], 3));
    OK(cudaMemcpy2D(rows, pitch, grid, sizeof grid[0], sizeof grid[0], 3, cudaMemcpyHostToDevice));
    OK(cudaMemset2D(rows + 2, pitch, 0, sizeof(int), 2));
    OK(cudaMemcpy2D(back, sizeof back[0], rows + 1, pitch, sizeof back[0], 3, cudaMemcpyDeviceToHost));
    EXPECT(back[1][0] == 6 && back[1][1] == 0 && back[2][1] == 12);
    cudaStream_t stream;
    cudaEvent_t start, end;
    float milliseconds = -1;
    OK(cudaStreamCreate(&stream)), OK(cudaEventCreate(&start)), OK(cudaEventCreate(&end));
    OK(cudaHostAlloc(&pinned, 4 * sizeof(int), cudaHostAllocMapped));
    OK(cudaHostGetDevicePointer(&mapped, pinned, 0));
    OK(cudaEventRecord(start, stream));
    ramp<<<1, 4, 0, stream>>>(mapped, 5);
    OK(cudaEventRecord(end, stream)), OK(cudaEventSynchronize(end));
    OK(cudaEventElapsedTime(&milliseconds, start, end));
    EXPECT(pinned[3] == 15 && milliseconds >= 0);
    OK(cudaFreeHost(pinned)), OK(cudaStreamDestroy(stream));
}

texture<float, 2> reference;
__global__ void sample(cudaTextureObject_t object, cudaSurfaceObject_t surface, float* out) {
    out[0] = tex2D(reference, 1.0f, 0.5f), out[1] = tex2D<float>(object, 1.25f, 0.75f);
    surf2Dwrite(9.f, surface, 4, 0);
}

void textures() {
    float texels[2][2] = {{1, 2}, {3, 4}}, *out;
    cudaArray_t array, written;
    cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
    OK(cudaMalloc(&out, 8)), OK(cudaMallocArray(&array, &format, 2, 2)), OK(cudaMallocArray(&written, &format, 2, 1));
    OK(cudaMemcpyToArray(array, 0, 0, texels, sizeof texels, cudaMemcpyHostToDevice));
    OK(cudaBindTextureToArray(reference, array));
    reference.filterMode = cudaFilterModeLinear;
    cudaResourceDesc resource = {cudaResourceTypeArray, {array}};
    cudaTextureDesc how = {};
    how.normalizedCoords = 1;
    cudaTextureObject_t object, surface;
    OK(cudaCreateTextureObject(&object, &resource, &how, nullptr));
    resource.res.array.array = written;
    OK(cudaCreateSurfaceObject(&surface, &resource));
    sample<<<1, 1>>>(object, surface, out);
    EXPECT(fetched(out, 2) == std::vector<float>({1.5, 3}));
    OK(cudaMemcpyFromArray(texels, written, 0, 0, 8, cudaMemcpyDeviceToHost));
    EXPECT(texels[0][1] == 9);
    cudaExtent size;
    OK(cudaMemcpy2DArrayToArray(array, 0, 1, written, 4, 0, 4, 1)), OK(cudaArrayGetInfo(nullptr, &size, nullptr, array));
    OK(cudaMemcpyArrayToArray(written, 0, 0, array, 0, 1, 8));
    OK(cudaMemcpyFromArray(texels, written, 0, 0, 8, cudaMemcpyDeviceToHost));
    EXPECT(texels[0][0] == 9 && texels[0][1] == 4 && size.height == 2 && size.depth == 0);
}

void settings_and_queries() {
    size_t limit;
    unsigned flags;
    OK(cudaDeviceSetLimit(cudaLimitStackSize, 4096)), OK(cudaThreadGetLimit(&limit, cudaLimitStackSize));
    EXPECT(limit == 4096 && cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 1) == cudaErrorUnsupportedLimit);
    EXPECT(cudaDeviceEnablePeerAccess(1, 0) == cudaErrorInvalidDevice && cudaGetLastError());
    cudaStream_t stream;
    OK(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, 0)), OK(cudaStreamGetFlags(stream, &flags));
    EXPECT(flags == cudaStreamNonBlocking);
    cudaMemPool_t pool;
    int *x, grid, block, room;
    OK(cudaDeviceGetDefaultMemPool(&pool, 0)), OK(cudaMallocFromPoolAsync(&x, 8, pool, stream));
    ramp<<<1, 2, 0, stream>>>(x, 7);
    EXPECT(fetched(x, 2)[1] == 7);
    OK(cudaDeviceGetAttribute(&room, cudaDevAttrMaxSharedMemoryPerBlockOptin, 0));
    OK(cudaOccupancyMaxPotentialBlockSizeVariableSMem(&grid, &block, ramp<int>, [=](int n) { return room / 100 * n; }));
    EXPECT(block == 96 && grid > 0);
}

void errors() {
    int *x, host[4];
    cudaDeviceProp about;
    OK(cudaGetDeviceProperties(&about, 0)), OK(cudaMalloc(&x, 8));
    EXPECT(cudaMalloc(&x, about.totalGlobalMem + 1) == cudaErrorMemoryAllocation);
    EXPECT(cudaMemcpy(host, x, 16, cudaMemcpyDeviceToHost) == cudaErrorInvalidValue);
    EXPECT(cudaFree(x + 1) == cudaErrorInvalidValue && cudaSetDevice(1) == cudaErrorInvalidDevice);
    ramp<<<1, about.maxThreadsPerBlock + 1>>>(x, 1);
    EXPECT(cudaGetLastError() == cudaErrorInvalidConfiguration && cudaGetLastError() == cudaSuccess);
    fail<<<1, 1>>>(0);
    EXPECT(cudaDeviceSynchronize() == 710 && cudaMalloc(&x, 8) == cudaErrorAssert);
    puts(cudaGetErrorString(cudaGetLastError()));
    OK(cudaDeviceReset()), OK(cudaMemcpyFromSymbol(host, weights, 12));
    EXPECT(host[2] == 3);
}

// Random number generators overflow like this.
__attribute__((noinline)) bool wraps(int seed) { return seed > 0 && seed * 1103515245 < 0; }

int main() {
    volatile int seed = 2;
    EXPECT(wraps(seed));
    EXPECT(shared_with_host == 7);  // Before any call.
    int first = (srand(1), rand());
    srand(1);
    memory_and_symbols(), pointers_in_memory(), pitched_and_pinned(), textures();
    settings_and_queries(), errors();
    EXPECT(rand() == first);
    return STATUS;
}
