// Hints, which change no result, and which CUDA too may ignore.

extern "C" {

static unsigned device_flags;
cudaError_t cudaSetDeviceFlags(unsigned flags) { return device_flags = flags, cudaSetDevice(0); }
cudaError_t cudaGetDeviceFlags(unsigned* flags) { return *flags = device_flags | cudaDeviceMapHost, cudaSetDevice(0); }
cudaError_t cudaDeviceGetCacheConfig(cudaFuncCache* found) { return *found = cudaFuncCachePreferNone, cudaSetDevice(0); }
cudaError_t cudaThreadGetCacheConfig(cudaFuncCache* found) { return cudaDeviceGetCacheConfig(found); }
cudaError_t cudaDeviceGetSharedMemConfig(cudaSharedMemConfig* found) { return *found = cudaSharedMemBankSizeFourByte, cudaSetDevice(0); }
cudaError_t cudaFuncSetSharedMemConfig(const void* kernel, cudaSharedMemConfig) { return call("describe_kernel", kernel); }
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
cudaError_t cudaMemPoolTrimTo(cudaMemPool_t pool, size_t) { return pool == &the_pool ? cudaSuccess : noted(cudaErrorInvalidValue); }
cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
    REQUIRE(pool == &the_pool && attribute == cudaMemPoolAttrReleaseThreshold, InvalidValue);
    return memcpy(&pool->release_threshold, value, sizeof pool->release_threshold), cudaSuccess;
}
cudaError_t cudaMemPoolGetAttribute(cudaMemPool_t pool, cudaMemPoolAttr attribute, void* value) {
    REQUIRE(pool == &the_pool && attribute == cudaMemPoolAttrReleaseThreshold, InvalidValue);
    return memcpy(value, &pool->release_threshold, sizeof pool->release_threshold), cudaSuccess;
}
cudaError_t cudaProfilerStart() { return cudaSetDevice(0); }
cudaError_t cudaProfilerStop() { return cudaSetDevice(0); }

}  // extern "C"
