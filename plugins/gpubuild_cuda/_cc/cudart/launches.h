// Registering a file's kernels and variables, and launches.

namespace {

struct Configuration { dim3 grid, block; size_t shared; cudaStream_t stream; };
thread_local Configuration configurations[16];  // A launch's arguments may launch too.
__thread unsigned configured;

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

}  // extern "C"
