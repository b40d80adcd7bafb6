// Enough of the CUDA runtime for host code to parse. It is never compiled, so nothing is defined.

enum cudaError : int {
    cudaSuccess, cudaErrorInvalidValue, cudaErrorMemoryAllocation, cudaErrorInvalidDevice,
    cudaErrorNoDevice, cudaErrorNotReady, cudaErrorUnknown
};
typedef cudaError cudaError_t;
typedef struct CUstream_st* cudaStream_t;
typedef struct CUevent_st* cudaEvent_t;
typedef struct CUgraph_st* cudaGraph_t;
typedef struct CUgraphExec_st* cudaGraphExec_t;
typedef struct cudaArray* cudaArray_t;

enum cudaMemcpyKind {
    cudaMemcpyHostToHost, cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDeviceToDevice,
    cudaMemcpyDefault
};
enum cudaFuncCache { cudaFuncCachePreferNone, cudaFuncCachePreferShared, cudaFuncCachePreferL1 };
enum cudaTextureReadMode { cudaReadModeElementType, cudaReadModeNormalizedFloat };
enum {
    cudaAddressModeClamp, cudaAddressModeWrap, cudaAddressModeBorder, cudaComputeModeProhibited,
    cudaCpuDeviceId, cudaDevAttrComputeCapabilityMajor, cudaDevAttrComputeCapabilityMinor,
    cudaDevAttrMaxThreadsPerBlock, cudaDevAttrMultiProcessorCount, cudaDeviceMapHost,
    cudaEventBlockingSync, cudaEventDefault, cudaEventDisableTiming, cudaFilterModeLinear,
    cudaFilterModePoint, cudaFuncAttributeMaxDynamicSharedMemorySize, cudaHostAllocDefault,
    cudaHostAllocMapped, cudaHostAllocPortable, cudaHostAllocWriteCombined, cudaMemAttachGlobal,
    cudaResourceTypeArray, cudaResourceTypeLinear, cudaStreamCaptureModeGlobal, cudaStreamDefault,
    cudaStreamNonBlocking
};
enum { cudaTextureType1D = 1, cudaTextureType2D, cudaTextureType3D };

struct cudaDeviceProp {
    char name[256];
    size_t totalGlobalMem, totalConstMem, sharedMemPerBlock, sharedMemPerBlockOptin,
        sharedMemPerMultiprocessor, memPitch, textureAlignment;
    int major, minor, multiProcessorCount, warpSize, regsPerBlock, regsPerMultiprocessor,
        maxThreadsPerBlock, maxThreadsPerMultiProcessor, maxThreadsDim[3], maxGridSize[3], clockRate,
        memoryClockRate, memoryBusWidth, l2CacheSize, deviceOverlap, asyncEngineCount,
        concurrentKernels, canMapHostMemory, computeMode, integrated, kernelExecTimeoutEnabled,
        managedMemory, unifiedAddressing, ECCEnabled, pciBusID, pciDeviceID, pciDomainID, tccDriver,
        cooperativeLaunch, concurrentManagedAccess, maxBlocksPerMultiProcessor, maxTexture1D,
        maxTexture2D[2], maxTexture3D[3];
};
struct cudaFuncAttributes {
    size_t sharedSizeBytes, constSizeBytes, localSizeBytes;
    int maxThreadsPerBlock, numRegs, ptxVersion, binaryVersion, maxDynamicSharedSizeBytes;
};
struct cudaExtent { size_t width, height, depth; };
struct cudaPos { size_t x, y, z; };
struct cudaPitchedPtr { void* ptr; size_t pitch, xsize, ysize; };
struct cudaMemcpy3DParms {
    cudaArray_t srcArray, dstArray;
    cudaPos srcPos, dstPos;
    cudaPitchedPtr srcPtr, dstPtr;
    cudaExtent extent;
    cudaMemcpyKind kind;
};
struct cudaChannelFormatDesc { int x, y, z, w, f; };
struct cudaResourceDesc {
    int resType;
    union {
        struct { cudaArray_t array; } array;
        struct { void* devPtr; cudaChannelFormatDesc desc; size_t sizeInBytes; } linear;
    } res;
};
struct cudaTextureDesc { int addressMode[3], filterMode, readMode, normalizedCoords; };

template <class T = void, class... A> cudaChannelFormatDesc cudaCreateChannelDesc(A...);
template <class T> cudaError_t cudaMalloc(T**, size_t);
cudaExtent make_cudaExtent(size_t, size_t, size_t);
cudaPos make_cudaPos(size_t, size_t, size_t);
cudaPitchedPtr make_cudaPitchedPtr(void*, size_t, size_t, size_t);
extern cudaStream_t cudaStreamLegacy, cudaStreamPerThread;
template <class T> T rsqrt(T);
template <class T> float rsqrtf(T);
const char* cudaGetErrorString(cudaError_t);
const char* cudaGetErrorName(cudaError_t);

// What clang turns `<<<...>>>` into.
extern "C" int cudaConfigureCall(dim3, dim3, size_t = 0, cudaStream_t = 0);
extern "C" int __cudaPushCallConfiguration(dim3, dim3, size_t = 0, cudaStream_t = 0);

// The frontend declares the runtime's other functions and constants when a file names them.
#define __GB_HOST(name) template <class... A> cudaError_t cuda##name(const A&...) { return {}; }
__GB_HOST(BindTexture) __GB_HOST(BindTexture2D) __GB_HOST(BindTextureToArray)
__GB_HOST(CreateTextureObject) __GB_HOST(DestroyTextureObject) __GB_HOST(DeviceGetAttribute)
__GB_HOST(DeviceReset) __GB_HOST(DeviceSetCacheConfig) __GB_HOST(DeviceSynchronize)
__GB_HOST(DriverGetVersion) __GB_HOST(EventCreate) __GB_HOST(EventCreateWithFlags)
__GB_HOST(EventDestroy) __GB_HOST(EventElapsedTime) __GB_HOST(EventQuery) __GB_HOST(EventRecord)
__GB_HOST(EventSynchronize) __GB_HOST(Free) __GB_HOST(FreeArray) __GB_HOST(FreeAsync)
__GB_HOST(FreeHost) __GB_HOST(FuncSetAttribute) __GB_HOST(FuncSetCacheConfig) __GB_HOST(GetDevice)
__GB_HOST(GetDeviceCount) __GB_HOST(GetDeviceProperties) __GB_HOST(GetLastError)
__GB_HOST(GetSymbolAddress) __GB_HOST(GraphDestroy) __GB_HOST(GraphExecDestroy)
__GB_HOST(GraphInstantiate) __GB_HOST(GraphLaunch) __GB_HOST(HostAlloc)
__GB_HOST(HostGetDevicePointer) __GB_HOST(HostRegister) __GB_HOST(HostUnregister)
__GB_HOST(LaunchKernel) __GB_HOST(Malloc) __GB_HOST(MallocArray) __GB_HOST(MallocAsync)
__GB_HOST(MallocHost) __GB_HOST(MallocManaged) __GB_HOST(MallocPitch) __GB_HOST(MemGetInfo)
__GB_HOST(MemPrefetchAsync) __GB_HOST(Memcpy) __GB_HOST(Memcpy2D) __GB_HOST(Memcpy2DToArray)
__GB_HOST(MemcpyAsync) __GB_HOST(MemcpyFromSymbol) __GB_HOST(MemcpyFromSymbolAsync)
__GB_HOST(MemcpyToArray) __GB_HOST(MemcpyToSymbol) __GB_HOST(MemcpyToSymbolAsync) __GB_HOST(Memset)
__GB_HOST(MemsetAsync) __GB_HOST(OccupancyMaxActiveBlocksPerMultiprocessor)
__GB_HOST(OccupancyMaxPotentialBlockSize) __GB_HOST(PeekAtLastError) __GB_HOST(ProfilerStart)
__GB_HOST(ProfilerStop) __GB_HOST(RuntimeGetVersion) __GB_HOST(SetDevice) __GB_HOST(SetDeviceFlags)
__GB_HOST(StreamBeginCapture) __GB_HOST(StreamCreate) __GB_HOST(StreamCreateWithFlags)
__GB_HOST(StreamDestroy) __GB_HOST(StreamEndCapture) __GB_HOST(StreamQuery)
__GB_HOST(StreamSynchronize) __GB_HOST(StreamWaitEvent) __GB_HOST(ThreadExit)
__GB_HOST(ThreadSynchronize) __GB_HOST(UnbindTexture)
