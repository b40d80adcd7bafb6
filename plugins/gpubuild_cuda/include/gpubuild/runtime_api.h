// The CUDA runtime API, for C and C++. `gpubuild cc` links programs with _cc/cudart.cpp, which has it.
#pragma once

#include <stddef.h>

#include "errors.h"

#ifdef __cplusplus
#define __GB_OR(value) = value
extern "C" {
#else
#define __GB_OR(value)
#endif

typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
typedef struct CUmemPoolHandle_st* cudaMemPool_t;
typedef struct CUuuid_st { char bytes[16]; } cudaUUID_t;
typedef struct cudaArray* cudaArray_t;
typedef const struct cudaArray* cudaArray_const_t;
typedef void (*cudaHostFn_t)(void*);
typedef void (*cudaStreamCallback_t)(cudaStream_t, cudaError_t, void*);

#define cudaStreamLegacy ((cudaStream_t)1)
#define cudaStreamPerThread ((cudaStream_t)2)
enum {
    cudaHostAllocDefault = 0, cudaHostAllocPortable = 1, cudaHostAllocMapped = 2, cudaHostAllocWriteCombined = 4,
    cudaHostRegisterDefault = 0, cudaHostRegisterPortable = 1, cudaHostRegisterMapped = 2,
    cudaMemAttachGlobal = 1, cudaMemAttachHost = 2, cudaMemAttachSingle = 4,
    cudaStreamDefault = 0, cudaStreamNonBlocking = 1,
    cudaEventRecordDefault = 0, cudaEventWaitDefault = 0, cudaOccupancyDefault = 0,
    cudaSharedmemCarveoutDefault = -1, cudaSharedmemCarveoutMaxL1 = 0, cudaSharedmemCarveoutMaxShared = 100,
    cudaEventDefault = 0, cudaEventBlockingSync = 1, cudaEventDisableTiming = 2,
    cudaDeviceScheduleAuto = 0, cudaDeviceScheduleSpin = 1, cudaDeviceScheduleYield = 2,
    cudaDeviceScheduleBlockingSync = 4, cudaDeviceBlockingSync = 4, cudaDeviceScheduleMask = 7,
    cudaDeviceMapHost = 8, cudaDeviceLmemResizeToMax = 16,
    cudaArrayDefault = 0, cudaArrayLayered = 1, cudaArraySurfaceLoadStore = 2, cudaArrayCubemap = 4,
    cudaArrayTextureGather = 8, cudaCpuDeviceId = -1, cudaInvalidDeviceId = -2
};
enum cudaMemcpyKind {
    cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault
};
enum cudaMemoryType { cudaMemoryTypeUnregistered, cudaMemoryTypeHost, cudaMemoryTypeDevice, cudaMemoryTypeManaged };
enum cudaMemoryAdvise {
    cudaMemAdviseSetReadMostly = 1, cudaMemAdviseUnsetReadMostly, cudaMemAdviseSetPreferredLocation,
    cudaMemAdviseUnsetPreferredLocation, cudaMemAdviseSetAccessedBy, cudaMemAdviseUnsetAccessedBy
};
enum cudaFuncCache { cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1, cudaFuncCachePreferEqual };
enum cudaSharedMemConfig { cudaSharedMemBankSizeDefault, cudaSharedMemBankSizeFourByte, cudaSharedMemBankSizeEightByte };
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize = 8, cudaFuncAttributePreferredSharedMemoryCarveout };
enum cudaLimit {
    cudaLimitStackSize, cudaLimitPrintfFifoSize, cudaLimitMallocHeapSize, cudaLimitDevRuntimeSyncDepth,
    cudaLimitDevRuntimePendingLaunchCount, cudaLimitMaxL2FetchGranularity, cudaLimitPersistingL2CacheSize
};
enum cudaMemPoolAttr { cudaMemPoolAttrReleaseThreshold = 4 };
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive, cudaStreamCaptureStatusInvalidated };
enum cudaComputeMode { cudaComputeModeDefault, cudaComputeModeExclusive, cudaComputeModeProhibited, cudaComputeModeExclusiveProcess };

// Each attribute's name and number, and its member of cudaDeviceProp.
#define __GB_ATTRIBUTES(X)                                                                        \
    X(MaxThreadsPerBlock, 1, maxThreadsPerBlock) X(MaxBlockDimX, 2, maxThreadsDim[0])             \
    X(MaxBlockDimY, 3, maxThreadsDim[1]) X(MaxBlockDimZ, 4, maxThreadsDim[2])                     \
    X(MaxGridDimX, 5, maxGridSize[0]) X(MaxGridDimY, 6, maxGridSize[1])                           \
    X(MaxGridDimZ, 7, maxGridSize[2]) X(MaxSharedMemoryPerBlock, 8, sharedMemPerBlock)            \
    X(TotalConstantMemory, 9, totalConstMem) X(WarpSize, 10, warpSize) X(MaxPitch, 11, memPitch)  \
    X(MaxRegistersPerBlock, 12, regsPerBlock) X(ClockRate, 13, clockRate)                         \
    X(TextureAlignment, 14, textureAlignment) X(GpuOverlap, 15, deviceOverlap)                    \
    X(MultiProcessorCount, 16, multiProcessorCount)                                               \
    X(KernelExecTimeout, 17, kernelExecTimeoutEnabled) X(Integrated, 18, integrated)              \
    X(CanMapHostMemory, 19, canMapHostMemory) X(ComputeMode, 20, computeMode)                     \
    X(MaxTexture1DWidth, 21, maxTexture1D) X(MaxTexture2DWidth, 22, maxTexture2D[0])              \
    X(MaxTexture2DHeight, 23, maxTexture2D[1]) X(ConcurrentKernels, 31, concurrentKernels)        \
    X(EccEnabled, 32, ECCEnabled) X(PciBusId, 33, pciBusID) X(PciDeviceId, 34, pciDeviceID)       \
    X(TccDriver, 35, tccDriver) X(MemoryClockRate, 36, memoryClockRate)                           \
    X(GlobalMemoryBusWidth, 37, memoryBusWidth) X(L2CacheSize, 38, l2CacheSize)                   \
    X(MaxThreadsPerMultiProcessor, 39, maxThreadsPerMultiProcessor)                               \
    X(AsyncEngineCount, 40, asyncEngineCount) X(UnifiedAddressing, 41, unifiedAddressing)         \
    X(PciDomainId, 50, pciDomainID) X(TexturePitchAlignment, 51, texturePitchAlignment)           \
    X(ComputeCapabilityMajor, 75, major) X(ComputeCapabilityMinor, 76, minor)                     \
    X(StreamPrioritiesSupported, 78, streamPrioritiesSupported)                                   \
    X(MaxSharedMemoryPerMultiprocessor, 81, sharedMemPerMultiprocessor)                           \
    X(MaxRegistersPerMultiprocessor, 82, regsPerMultiprocessor)                                   \
    X(ManagedMemory, 83, managedMemory) X(IsMultiGpuBoard, 84, isMultiGpuBoard)                   \
    X(HostNativeAtomicSupported, 86, hostNativeAtomicSupported)                                   \
    X(PageableMemoryAccess, 88, pageableMemoryAccess)                                             \
    X(ConcurrentManagedAccess, 89, concurrentManagedAccess)                                       \
    X(CooperativeLaunch, 95, cooperativeLaunch)                                                   \
    X(MaxSharedMemoryPerBlockOptin, 97, sharedMemPerBlockOptin)                                   \
    X(MaxBlocksPerMultiprocessor, 106, maxBlocksPerMultiProcessor)                                \
    X(MaxTexture3DWidth, 24, maxTexture3D[0]) X(MaxTexture3DHeight, 25, maxTexture3D[1])          \
    X(MaxTexture3DDepth, 26, maxTexture3D[2]) X(SurfaceAlignment, 30, surfaceAlignment)           \
    X(MaxTexture1DLinearWidth, 69, maxTexture1DLinear)                                            \
    X(MaxTexture2DLinearWidth, 70, maxTexture2DLinear[0])                                         \
    X(MaxTexture2DLinearHeight, 71, maxTexture2DLinear[1])                                        \
    X(MaxTexture2DLinearPitch, 72, maxTexture2DLinear[2])                                         \
    X(GlobalL1CacheSupported, 79, globalL1CacheSupported)                                         \
    X(LocalL1CacheSupported, 80, localL1CacheSupported)                                           \
    X(MultiGpuBoardGroupID, 85, multiGpuBoardGroupID)                                             \
    X(SingleToDoublePrecisionPerfRatio, 87, singleToDoublePrecisionPerfRatio)                     \
    X(ComputePreemptionSupported, 90, computePreemptionSupported)                                 \
    X(CanUseHostPointerForRegisteredMem, 91, canUseHostPointerForRegisteredMem)                   \
    X(CooperativeMultiDeviceLaunch, 96, cooperativeMultiDeviceLaunch)                             \
    X(HostRegisterSupported, 99, hostRegisterSupported)                                           \
    X(PageableMemoryAccessUsesHostPageTables, 100, pageableMemoryAccessUsesHostPageTables)        \
    X(DirectManagedMemAccessFromHost, 101, directManagedMemAccessFromHost)                        \
    X(MaxPersistingL2CacheSize, 108, persistingL2CacheMaxSize)                                    \
    X(MaxAccessPolicyWindowSize, 109, accessPolicyMaxWindowSize)                                  \
    X(ReservedSharedMemoryPerBlock, 111, reservedSharedMemPerBlock)                               \
    X(MemoryPoolsSupported, 115, memoryPoolsSupported) X(ClusterLaunch, 120, clusterLaunch)
#define __GB_ATTRIBUTE(name, number, member) cudaDevAttr##name = number,
enum cudaDeviceAttr { __GB_ATTRIBUTES(__GB_ATTRIBUTE) };

struct cudaDeviceProp {
    char name[256];
    cudaUUID_t uuid;
    size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, sharedMemPerBlockOptin,
        sharedMemPerMultiprocessor, memPitch, textureAlignment, texturePitchAlignment,
        surfaceAlignment, reservedSharedMemPerBlock;
    int major, minor, multiProcessorCount, warpSize, regsPerBlock, regsPerMultiprocessor,
        maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxThreadsDim[3], maxGridSize[3], clockRate,
        memoryClockRate, memoryBusWidth, l2CacheSize, deviceOverlap, asyncEngineCount,
        concurrentKernels, canMapHostMemory, computeMode, integrated, kernelExecTimeoutEnabled,
        managedMemory, unifiedAddressing, ECCEnabled, pciBusID, pciDeviceID, pciDomainID, tccDriver,
        cooperativeLaunch, concurrentManagedAccess, maxBlocksPerMultiProcessor, maxTexture1D,
        maxTexture1DLinear, maxTexture2D[2], maxTexture3D[3], maxTexture1DLayered[2],
        maxTexture2DLayered[3], streamPrioritiesSupported, isMultiGpuBoard, pageableMemoryAccess,
        hostNativeAtomicSupported, memoryPoolsSupported, maxTexture2DLinear[3], maxTexture2DGather[2],
        maxTexture1DMipmap, maxTexture2DMipmap[2], maxTextureCubemap, maxTextureCubemapLayered[2],
        maxSurface1D, maxSurface2D[2], maxSurface3D[3], maxSurface1DLayered[2], maxSurface2DLayered[3],
        globalL1CacheSupported, localL1CacheSupported, multiGpuBoardGroupID,
        singleToDoublePrecisionPerfRatio, computePreemptionSupported, canUseHostPointerForRegisteredMem,
        cooperativeMultiDeviceLaunch, hostRegisterSupported, pageableMemoryAccessUsesHostPageTables,
        directManagedMemAccessFromHost, persistingL2CacheMaxSize, accessPolicyMaxWindowSize, clusterLaunch;
};
struct cudaFuncAttributes {
    size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
    int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, maxDynamicSharedSizeBytes;
};
struct cudaPointerAttributes { enum cudaMemoryType type; int device; void *devicePointer, *hostPointer; };
struct cudaExtent { size_t width, height, depth; };
struct cudaPos { size_t x, y, z; };
struct cudaPitchedPtr { void* ptr; size_t pitch, xsize, ysize; };
struct cudaMemcpy3DParms {
    cudaArray_t srcArray;
    struct cudaPos srcPos;
    struct cudaPitchedPtr srcPtr;
    cudaArray_t dstArray;
    struct cudaPos dstPos;
    struct cudaPitchedPtr dstPtr;
    struct cudaExtent extent;
    enum cudaMemcpyKind kind;
};
struct cudaExtent make_cudaExtent(size_t, size_t, size_t);
struct cudaPos make_cudaPos(size_t, size_t, size_t);
struct cudaPitchedPtr make_cudaPitchedPtr(void*, size_t, size_t, size_t);

// Errors and devices.
const char *cudaGetErrorString(cudaError_t), *cudaGetErrorName(cudaError_t);
cudaError_t cudaGetLastError(void), cudaPeekAtLastError(void), cudaDeviceSynchronize(void),
    cudaThreadSynchronize(void), cudaDeviceReset(void), cudaThreadExit(void),
    cudaGetDeviceCount(int*), cudaGetDevice(int*), cudaSetDevice(int),
    cudaChooseDevice(int*, const struct cudaDeviceProp*),
    cudaGetDeviceProperties(struct cudaDeviceProp*, int),
    cudaDeviceGetAttribute(int*, enum cudaDeviceAttr, int), cudaDeviceCanAccessPeer(int*, int, int),
    cudaDeviceEnablePeerAccess(int, unsigned), cudaDeviceDisablePeerAccess(int),
    cudaSetValidDevices(int*, int), cudaDeviceSetLimit(enum cudaLimit, size_t),
    cudaDeviceGetLimit(size_t*, enum cudaLimit), cudaThreadSetLimit(enum cudaLimit, size_t),
    cudaThreadGetLimit(size_t*, enum cudaLimit),
    cudaDriverGetVersion(int*), cudaRuntimeGetVersion(int*), cudaMemGetInfo(size_t*, size_t*);

// Memory.
cudaError_t cudaMalloc(void**, size_t), cudaMallocAsync(void**, size_t, cudaStream_t),
    cudaMallocPitch(void**, size_t*, size_t, size_t), cudaMalloc3D(struct cudaPitchedPtr*, struct cudaExtent),
    cudaMallocManaged(void**, size_t, unsigned __GB_OR(cudaMemAttachGlobal)),
    cudaMallocHost(void**, size_t), cudaHostAlloc(void**, size_t, unsigned),
    cudaHostGetDevicePointer(void**, void*, unsigned), cudaHostRegister(void*, size_t, unsigned),
    cudaHostUnregister(void*), cudaFree(void*), cudaFreeAsync(void*, cudaStream_t), cudaFreeHost(void*),
    cudaDeviceGetDefaultMemPool(cudaMemPool_t*, int), cudaDeviceGetMemPool(cudaMemPool_t*, int),
    cudaMallocFromPoolAsync(void**, size_t, cudaMemPool_t, cudaStream_t),
    cudaPointerGetAttributes(struct cudaPointerAttributes*, const void*),
    cudaGetSymbolAddress(void**, const void*), cudaGetSymbolSize(size_t*, const void*);

// A function, and its form that takes a stream.
#define __GB_QUEUED(name, ...)                                                                    \
    cudaError_t name(__VA_ARGS__), name##Async(__VA_ARGS__, cudaStream_t __GB_OR(0));
__GB_QUEUED(cudaMemcpy, void*, const void*, size_t, enum cudaMemcpyKind)
__GB_QUEUED(cudaMemcpyPeer, void*, int, const void*, int, size_t)
__GB_QUEUED(cudaMemcpy2D, void*, size_t, const void*, size_t, size_t, size_t, enum cudaMemcpyKind)
__GB_QUEUED(cudaMemcpy3D, const struct cudaMemcpy3DParms*)
__GB_QUEUED(cudaMemcpyToSymbol, const void*, const void*, size_t, size_t __GB_OR(0), enum cudaMemcpyKind __GB_OR(cudaMemcpyHostToDevice))
__GB_QUEUED(cudaMemcpyFromSymbol, void*, const void*, size_t, size_t __GB_OR(0), enum cudaMemcpyKind __GB_OR(cudaMemcpyDeviceToHost))
__GB_QUEUED(cudaMemset, void*, int, size_t)
__GB_QUEUED(cudaMemset2D, void*, size_t, int, size_t, size_t)
__GB_QUEUED(cudaMemset3D, struct cudaPitchedPtr, int, struct cudaExtent)

// Streams and events.
cudaError_t cudaStreamCreate(cudaStream_t*), cudaStreamCreateWithFlags(cudaStream_t*, unsigned),
    cudaStreamCreateWithPriority(cudaStream_t*, unsigned, int), cudaDeviceGetStreamPriorityRange(int*, int*),
    cudaStreamGetFlags(cudaStream_t, unsigned*), cudaStreamGetPriority(cudaStream_t, int*),
    cudaStreamIsCapturing(cudaStream_t, enum cudaStreamCaptureStatus*),
    cudaStreamDestroy(cudaStream_t), cudaStreamSynchronize(cudaStream_t), cudaStreamQuery(cudaStream_t),
    cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned __GB_OR(0)),
    cudaStreamAddCallback(cudaStream_t, cudaStreamCallback_t, void*, unsigned),
    cudaLaunchHostFunc(cudaStream_t, cudaHostFn_t, void*), cudaEventCreate(cudaEvent_t*),
    cudaEventCreateWithFlags(cudaEvent_t*, unsigned), cudaEventDestroy(cudaEvent_t),
    cudaEventRecord(cudaEvent_t, cudaStream_t __GB_OR(0)), cudaEventQuery(cudaEvent_t),
    cudaEventRecordWithFlags(cudaEvent_t, cudaStream_t __GB_OR(0), unsigned __GB_OR(0)),
    cudaEventSynchronize(cudaEvent_t), cudaEventElapsedTime(float*, cudaEvent_t, cudaEvent_t);

// Launches. clang turns `<<<...>>>` into the first.
unsigned __cudaPushCallConfiguration(dim3, dim3, size_t __GB_OR(0), cudaStream_t __GB_OR(0));
cudaError_t cudaConfigureCall(dim3, dim3, size_t __GB_OR(0), cudaStream_t __GB_OR(0)),
    cudaLaunchKernel(const void*, dim3, dim3, void**, size_t, cudaStream_t),
    cudaFuncGetAttributes(struct cudaFuncAttributes*, const void*),
    cudaOccupancyMaxActiveBlocksPerMultiprocessor(int*, const void*, int, size_t),
    cudaOccupancyMaxPotentialBlockSize(int*, int*, const void*, size_t __GB_OR(0), int __GB_OR(0));

// Hints, which CUDA too is free to ignore.
cudaError_t cudaSetDeviceFlags(unsigned), cudaDeviceSetCacheConfig(enum cudaFuncCache),
    cudaThreadSetCacheConfig(enum cudaFuncCache), cudaDeviceSetSharedMemConfig(enum cudaSharedMemConfig),
    cudaFuncSetCacheConfig(const void*, enum cudaFuncCache), cudaFuncSetAttribute(const void*, enum cudaFuncAttribute, int),
    cudaFuncSetSharedMemConfig(const void*, enum cudaSharedMemConfig), cudaGetDeviceFlags(unsigned*),
    cudaDeviceGetCacheConfig(enum cudaFuncCache*), cudaThreadGetCacheConfig(enum cudaFuncCache*),
    cudaDeviceGetSharedMemConfig(enum cudaSharedMemConfig*),
    cudaMemPoolSetAttribute(cudaMemPool_t, enum cudaMemPoolAttr, void*),
    cudaMemPoolGetAttribute(cudaMemPool_t, enum cudaMemPoolAttr, void*), cudaMemPoolTrimTo(cudaMemPool_t, size_t),
    cudaMemPrefetchAsync(const void*, size_t, int, cudaStream_t __GB_OR(0)),
    cudaMemAdvise(const void*, size_t, enum cudaMemoryAdvise, int),
    cudaStreamAttachMemAsync(cudaStream_t, void*, size_t __GB_OR(0), unsigned __GB_OR(cudaMemAttachSingle)),
    cudaProfilerStart(void), cudaProfilerStop(void);

#ifdef __cplusplus
}

// The forms that take typed pointers, variables and kernels.
template <class T> cudaError_t cudaMalloc(T** at, size_t n) { return cudaMalloc((void**)at, n); }
template <class T> cudaError_t cudaMallocAsync(T** at, size_t n, cudaStream_t s) { return cudaMallocAsync((void**)at, n, s); }
template <class T> cudaError_t cudaMallocFromPoolAsync(T** at, size_t n, cudaMemPool_t p, cudaStream_t s) { return cudaMallocFromPoolAsync((void**)at, n, p, s); }
template <class T> cudaError_t cudaMallocPitch(T** at, size_t* p, size_t w, size_t h) { return cudaMallocPitch((void**)at, p, w, h); }
template <class T> cudaError_t cudaMallocManaged(T** at, size_t n, unsigned f = 1) { return cudaMallocManaged((void**)at, n, f); }
template <class T> cudaError_t cudaMallocHost(T** at, size_t n, unsigned f = 0) { return cudaHostAlloc((void**)at, n, f); }
template <class T> cudaError_t cudaHostAlloc(T** at, size_t n, unsigned f) { return cudaHostAlloc((void**)at, n, f); }
template <class T> cudaError_t cudaHostGetDevicePointer(T** at, void* host, unsigned f) { return cudaHostGetDevicePointer((void**)at, host, f); }
inline cudaError_t cudaEventCreate(cudaEvent_t* event, unsigned f) { return cudaEventCreateWithFlags(event, f); }

#define __GB_AT(symbol) (const void*)__builtin_addressof(symbol)
template <class T> cudaError_t cudaGetSymbolAddress(void** at, const T& v) { return cudaGetSymbolAddress(at, __GB_AT(v)); }
template <class T> cudaError_t cudaGetSymbolSize(size_t* n, const T& v) { return cudaGetSymbolSize(n, __GB_AT(v)); }
template <class T> cudaError_t cudaMemcpyToSymbol(const T& v, const void* from, size_t n, size_t at = 0, cudaMemcpyKind kind = cudaMemcpyHostToDevice) {
    return cudaMemcpyToSymbol(__GB_AT(v), from, n, at, kind);
}
template <class T> cudaError_t cudaMemcpyFromSymbol(void* to, const T& v, size_t n, size_t at = 0, cudaMemcpyKind kind = cudaMemcpyDeviceToHost) {
    return cudaMemcpyFromSymbol(to, __GB_AT(v), n, at, kind);
}
template <class T> cudaError_t cudaMemcpyToSymbolAsync(const T& v, const void* from, size_t n, size_t at = 0, cudaMemcpyKind kind = cudaMemcpyHostToDevice, cudaStream_t s = 0) {
    return cudaMemcpyToSymbolAsync(__GB_AT(v), from, n, at, kind, s);
}
template <class T> cudaError_t cudaMemcpyFromSymbolAsync(void* to, const T& v, size_t n, size_t at = 0, cudaMemcpyKind kind = cudaMemcpyDeviceToHost, cudaStream_t s = 0) {
    return cudaMemcpyFromSymbolAsync(to, __GB_AT(v), n, at, kind, s);
}

template <class F> cudaError_t cudaLaunchKernel(F* f, dim3 grid, dim3 block, void** given, size_t shared = 0, cudaStream_t s = 0) {
    return cudaLaunchKernel((const void*)f, grid, block, given, shared, s);
}
template <class F> cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* found, F* f) { return cudaFuncGetAttributes(found, (const void*)f); }
template <class F> cudaError_t cudaFuncSetCacheConfig(F* f, cudaFuncCache c) { return cudaFuncSetCacheConfig((const void*)f, c); }
template <class F> cudaError_t cudaFuncSetSharedMemConfig(F* f, cudaSharedMemConfig c) { return cudaFuncSetSharedMemConfig((const void*)f, c); }
template <class F> cudaError_t cudaFuncSetAttribute(F* f, cudaFuncAttribute a, int v) { return cudaFuncSetAttribute((const void*)f, a, v); }
template <class F> cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* n, F* f, int threads, size_t shared) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(n, (const void*)f, threads, shared);
}
template <class F> cudaError_t cudaOccupancyMaxPotentialBlockSize(int* grid, int* block, F* f, size_t shared = 0, int most = 0) {
    return cudaOccupancyMaxPotentialBlockSize(grid, block, (const void*)f, shared, most);
}
template <class F> cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* n, F* f, int threads, size_t shared, unsigned) {
    return cudaOccupancyMaxActiveBlocksPerMultiprocessor(n, f, threads, shared);
}
// The largest block that fits with the shared memory that it needs.
template <class F, class G> cudaError_t cudaOccupancyMaxPotentialBlockSizeVariableSMem(int* grid, int* block, F* f, G shared_for, int most = 0) {
    cudaError_t error = cudaOccupancyMaxPotentialBlockSize(grid, block, f, 0, most);
    for (int threads = error ? 0 : *block; threads > 0; threads = (threads - 1) / 32 * 32) {
        error = cudaOccupancyMaxPotentialBlockSize(grid, block, f, shared_for(threads), threads);
        if (error || *grid) return error;
    }
    return error ? error : (*block = 0, cudaSuccess);
}
#endif
