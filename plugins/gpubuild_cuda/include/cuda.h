// Of the driver API, the queries that programs of the runtime API mix in.
#pragma once

#include "cuda_runtime.h"

typedef enum cudaError_enum {
    CUDA_SUCCESS, CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_NO_DEVICE = 100,
    CUDA_ERROR_INVALID_DEVICE, CUDA_ERROR_UNKNOWN = 999
} CUresult;
typedef int CUdevice;

// The two APIs number these errors alike.
static __inline__ CUresult cuInit(unsigned __flags) { return (CUresult)cudaSetDevice(0); }
static __inline__ CUresult cuDeviceGetCount(int* __count) { return (CUresult)cudaGetDeviceCount(__count); }
static __inline__ CUresult cuDeviceGet(CUdevice* __found, int __n) { return (CUresult)cudaSetDevice(*__found = __n); }
static __inline__ CUresult cuMemGetInfo(size_t* __free, size_t* __all) { return (CUresult)cudaMemGetInfo(__free, __all); }
static __inline__ CUresult cuDriverGetVersion(int* __version) { return (CUresult)cudaDriverGetVersion(__version); }
static __inline__ CUresult cuDeviceTotalMem(size_t* __all, CUdevice __n) {
    size_t __free;
    return (CUresult)(__n ? cudaSetDevice(__n) : cudaMemGetInfo(&__free, __all));
}
static __inline__ CUresult cuDeviceGetName(char* __name, int __room, CUdevice __n) {
    struct cudaDeviceProp __about;
    cudaError_t __error = cudaGetDeviceProperties(&__about, __n);
    if (!__error) __builtin_snprintf(__name, __room, "%s", __about.name);
    return (CUresult)__error;
}
static __inline__ CUresult cuCtxSynchronize(void) { return (CUresult)cudaDeviceSynchronize(); }
static __inline__ CUresult cuDeviceComputeCapability(int* __major, int* __minor, CUdevice __n) {
    cudaDeviceGetAttribute(__minor, cudaDevAttrComputeCapabilityMinor, __n);
    return (CUresult)cudaDeviceGetAttribute(__major, cudaDevAttrComputeCapabilityMajor, __n);
}
