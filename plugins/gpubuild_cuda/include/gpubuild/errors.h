// CUDA's error codes. X is for those that our runtime returns, with their texts.
#pragma once

#define __GB_ERRORS(X, Y)                                                                         \
    X(InvalidValue, 1, "invalid argument")                                                        \
    X(MemoryAllocation, 2, "out of memory")                                                       \
    X(InitializationError, 3, "initialization error")                                             \
    X(InvalidConfiguration, 9, "invalid configuration argument")                                  \
    X(InvalidPitchValue, 12, "invalid pitch argument")                                            \
    X(InvalidSymbol, 13, "invalid device symbol")                                                 \
    X(InvalidDevicePointer, 17, "invalid device pointer")                                         \
    X(InvalidTexture, 18, "invalid texture reference")                                            \
    X(InvalidChannelDescriptor, 20, "invalid channel descriptor")                                 \
    X(InvalidMemcpyDirection, 21, "invalid copy direction for memcpy")                            \
    X(InvalidFilterSetting, 26, "linear filtering not supported for non-float type")              \
    X(InvalidNormSetting, 27, "read as normalized float not supported for data type")             \
    X(InvalidDeviceFunction, 98, "invalid device function")                                       \
    X(NoDevice, 100, "no CUDA-capable device is detected")                                        \
    X(InvalidDevice, 101, "invalid device ordinal")                                               \
    X(NoKernelImageForDevice, 209, "no kernel image is available for execution on the device")    \
    X(UnsupportedLimit, 215, "limit is not supported on this architecture")                       \
    X(InvalidResourceHandle, 400, "invalid resource handle")                                      \
    X(NotReady, 600, "device not ready")                                                          \
    X(IllegalAddress, 700, "an illegal memory access was encountered")                            \
    X(LaunchOutOfResources, 701, "too many resources requested for launch")                       \
    X(Assert, 710, "device-side assert triggered")                                                \
    X(LaunchFailure, 719, "unspecified launch failure")                                           \
    X(NotSupported, 801, "operation not supported")                                               \
    X(Unknown, 999, "unknown error")                                                              \
    Y(CudartUnloading, 4) Y(ProfilerDisabled, 5) Y(ProfilerNotInitialized, 6)                     \
    Y(ProfilerAlreadyStarted, 7) Y(ProfilerAlreadyStopped, 8) Y(InvalidHostPointer, 16)           \
    Y(InvalidTextureBinding, 19) Y(AddressOfConstant, 22) Y(TextureFetchFailed, 23)               \
    Y(TextureNotBound, 24) Y(SynchronizationError, 25) Y(MixedDeviceExecution, 28)                \
    Y(NotYetImplemented, 31) Y(MemoryValueTooLarge, 32) Y(InsufficientDriver, 35)                 \
    Y(InvalidSurface, 37) Y(DuplicateVariableName, 43) Y(DuplicateTextureName, 44)                \
    Y(DuplicateSurfaceName, 45) Y(DevicesUnavailable, 46) Y(IncompatibleDriverContext, 49)        \
    Y(MissingConfiguration, 52) Y(PriorLaunchFailure, 53) Y(LaunchMaxDepthExceeded, 65)           \
    Y(LaunchFileScopedTex, 66) Y(LaunchFileScopedSurf, 67) Y(SyncDepthExceeded, 68)               \
    Y(LaunchPendingCountExceeded, 69) Y(StartupFailure, 127) Y(InvalidKernelImage, 200)           \
    Y(MapBufferObjectFailed, 205) Y(UnmapBufferObjectFailed, 206) Y(ECCUncorrectable, 214)        \
    Y(DeviceAlreadyInUse, 216) Y(PeerAccessUnsupported, 217) Y(InvalidPtx, 218)                   \
    Y(InvalidGraphicsContext, 219) Y(SharedObjectSymbolNotFound, 302)                             \
    Y(SharedObjectInitFailed, 303) Y(OperatingSystem, 304) Y(SymbolNotFound, 500)                 \
    Y(LaunchTimeout, 702) Y(PeerAccessAlreadyEnabled, 704) Y(PeerAccessNotEnabled, 705)           \
    Y(SetOnActiveProcess, 708) Y(TooManyPeers, 711) Y(HostMemoryAlreadyRegistered, 712)           \
    Y(HostMemoryNotRegistered, 713) Y(HardwareStackError, 714) Y(IllegalInstruction, 715)         \
    Y(MisalignedAddress, 716) Y(InvalidAddressSpace, 717) Y(InvalidPc, 718)                       \
    Y(CooperativeLaunchTooLarge, 720) Y(NotPermitted, 800) Y(ApiFailureBase, 10000)

#define __GB_ERROR(name, code, ...) cudaError##name = code,
typedef enum cudaError { cudaSuccess, __GB_ERRORS(__GB_ERROR, __GB_ERROR) } cudaError_t;
