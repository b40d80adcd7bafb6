// Errors and devices. A program sees one device, which GPUBUILD_DEVICE chooses.

extern "C" {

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
cudaError_t cudaDeviceEnablePeerAccess(int, unsigned) { return noted(cudaErrorInvalidDevice); }
cudaError_t cudaDeviceDisablePeerAccess(int) { return noted(cudaErrorInvalidDevice); }
cudaError_t cudaSetValidDevices(int* devices, int count) {
    for (int k = 0; k < count; k++) TRY(cudaSetDevice(devices[k]));
    return cudaSuccess;
}
cudaError_t cudaRuntimeGetVersion(int* version) { return *version = CUDART_VERSION, cudaSuccess; }
cudaError_t cudaDriverGetVersion(int* version) { return cudaRuntimeGetVersion(version); }
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return call("memory_info").into(free, total); }

// A kernel's calls are inlined and it cannot allocate, so any stack and heap are enough. What it prints has a fixed room.
static size_t limits[] = {1024, 4 << 20, 8 << 20};
cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
    REQUIRE(unsigned(limit) <= cudaLimitMallocHeapSize, UnsupportedLimit);
    return *value = limits[limit], cudaSuccess;
}
cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
    REQUIRE(unsigned(limit) <= cudaLimitMallocHeapSize, UnsupportedLimit);
    if (limit != cudaLimitPrintfFifoSize) limits[limit] = value;  // CUDA too may grant another size.
    return cudaSuccess;
}
cudaError_t cudaThreadGetLimit(size_t* value, cudaLimit limit) { return cudaDeviceGetLimit(value, limit); }
cudaError_t cudaThreadSetLimit(cudaLimit limit, size_t value) { return cudaDeviceSetLimit(limit, value); }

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
    p->textureAlignment = p->surfaceAlignment = 256, p->texturePitchAlignment = 32, p->memPitch = ~0u >> 1;
    p->canMapHostMemory = p->managedMemory = p->unifiedAddressing = p->hostRegisterSupported = p->memoryPoolsSupported = 1;
    p->deviceOverlap = p->asyncEngineCount = 1;  // Programs ask, before they use streams at all.
    p->maxTexture1D = p->maxTexture1DLinear = 1 << 27;
    p->maxSurface1D = p->maxTextureCubemap = 1 << 16;
    for (int k = 0; k < 2; k++)
        p->maxTexture2D[k] = p->maxTexture2DLinear[k] = p->maxTexture2DGather[k] = p->maxTexture1DLayered[k] =
            p->maxTextureCubemapLayered[k] = p->maxSurface2D[k] = p->maxSurface1DLayered[k] = 1 << 16;
    for (int k = 0; k < 3; k++)
        p->maxTexture3D[k] = p->maxTexture2DLayered[k] = p->maxSurface3D[k] = p->maxSurface2DLayered[k] = 1 << 16;
    p->maxTexture2DLinear[2] = p->memPitch;
    return cudaSuccess;
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
    cudaDeviceProp p;
    TRY(cudaGetDeviceProperties(&p, device));
#define MEMBER(name, number, member) case number: return *value = p.member, cudaSuccess;
    switch (int(attribute)) { __GB_ATTRIBUTES(MEMBER) }
    return noted(cudaErrorInvalidValue);
}

}  // extern "C"
