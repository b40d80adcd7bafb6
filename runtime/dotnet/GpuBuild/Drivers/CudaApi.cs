using System.Runtime.InteropServices;
using System.Text;

namespace GpuBuild.Drivers;

/// <summary>The functions of NVIDIA's driver, as they are in CUDA 12.0. Each is named as there, without its `cu`.</summary>
internal sealed unsafe class CudaApi
{
    public const int OutOfMemory = 2, NotReady = 600;

    public readonly delegate* unmanaged<int*, int, int> DeviceGet;
    public readonly delegate* unmanaged<int*, int, int, int> DeviceGetAttribute;
    public readonly delegate* unmanaged<byte*, int, int, int> DeviceGetName;
    public readonly delegate* unmanaged<nint*, int, int> DevicePrimaryCtxRetain, StreamCreate, EventCreate;
    public readonly delegate* unmanaged<nint*, int> CtxGetCurrent, CtxPopCurrent;
    public readonly delegate* unmanaged<int> CtxSynchronize;
    public readonly delegate* unmanaged<nint, int> CtxPushCurrent, MemFree, StreamSynchronize, StreamDestroy, EventDestroy, EventQuery, EventSynchronize;
    public readonly delegate* unmanaged<nint*, long, int> MemAlloc;
    public readonly delegate* unmanaged<nint*, long, int, int> MemHostAlloc, MemHostGetDevicePointer;
    public readonly delegate* unmanaged<long, long, long, nint, int> MemcpyHtoDAsync, MemcpyDtoHAsync, MemcpyDtoDAsync;
    public readonly delegate* unmanaged<long, uint, long, nint, int> MemsetD8Async, MemsetD16Async, MemsetD32Async;
    public readonly delegate* unmanaged<nint, nint, int> EventRecord;
    public readonly delegate* unmanaged<nint, nint, int, int> StreamWaitEvent;
    public readonly delegate* unmanaged<float*, nint, nint, int> EventElapsedTime;
    public readonly delegate* unmanaged<nint*, byte*, int> ModuleLoadData;
    public readonly delegate* unmanaged<nint*, nint, byte*, int> ModuleGetFunction;
    public readonly delegate* unmanaged<int*, int, nint, int> FuncGetAttribute;
    public readonly delegate* unmanaged<nint, int, int, int> FuncSetAttribute;
    public readonly delegate* unmanaged<int*, nint, int, long, int> OccupancyMaxActiveBlocksPerMultiprocessor;
    public readonly delegate* unmanaged<LaunchConfig*, nint, void**, void**, int> LaunchKernelEx;

    private const int Version = 12000, StubLibrary = 34, NoDevice = 100, LegacyDefaultStream = 1;

    private readonly nint library;

    private CudaApi(nint library)
    {
        this.library = library;
        DeviceGet = (delegate* unmanaged<int*, int, int>)Find("cuDeviceGet");
        DeviceGetAttribute = (delegate* unmanaged<int*, int, int, int>)Find("cuDeviceGetAttribute");
        DeviceGetName = (delegate* unmanaged<byte*, int, int, int>)Find("cuDeviceGetName");
        DevicePrimaryCtxRetain = (delegate* unmanaged<nint*, int, int>)Find("cuDevicePrimaryCtxRetain");
        StreamCreate = (delegate* unmanaged<nint*, int, int>)Find("cuStreamCreate");
        EventCreate = (delegate* unmanaged<nint*, int, int>)Find("cuEventCreate");
        CtxGetCurrent = (delegate* unmanaged<nint*, int>)Find("cuCtxGetCurrent");
        CtxPopCurrent = (delegate* unmanaged<nint*, int>)NativeLibrary.GetExport(library, "cuCtxPopCurrent_v2");
        CtxPushCurrent = (delegate* unmanaged<nint, int>)NativeLibrary.GetExport(library, "cuCtxPushCurrent_v2");
        CtxSynchronize = (delegate* unmanaged<int>)Find("cuCtxSynchronize");
        MemFree = (delegate* unmanaged<nint, int>)Find("cuMemFree");
        StreamSynchronize = (delegate* unmanaged<nint, int>)Find("cuStreamSynchronize");
        StreamDestroy = (delegate* unmanaged<nint, int>)Find("cuStreamDestroy");
        EventDestroy = (delegate* unmanaged<nint, int>)Find("cuEventDestroy");
        EventQuery = (delegate* unmanaged<nint, int>)Find("cuEventQuery");
        EventSynchronize = (delegate* unmanaged<nint, int>)Find("cuEventSynchronize");
        MemAlloc = (delegate* unmanaged<nint*, long, int>)Find("cuMemAlloc");
        MemHostAlloc = (delegate* unmanaged<nint*, long, int, int>)Find("cuMemHostAlloc");
        MemHostGetDevicePointer = (delegate* unmanaged<nint*, long, int, int>)Find("cuMemHostGetDevicePointer");
        MemcpyHtoDAsync = (delegate* unmanaged<long, long, long, nint, int>)Find("cuMemcpyHtoDAsync");
        MemcpyDtoHAsync = (delegate* unmanaged<long, long, long, nint, int>)Find("cuMemcpyDtoHAsync");
        MemcpyDtoDAsync = (delegate* unmanaged<long, long, long, nint, int>)Find("cuMemcpyDtoDAsync");
        MemsetD8Async = (delegate* unmanaged<long, uint, long, nint, int>)Find("cuMemsetD8Async");
        MemsetD16Async = (delegate* unmanaged<long, uint, long, nint, int>)Find("cuMemsetD16Async");
        MemsetD32Async = (delegate* unmanaged<long, uint, long, nint, int>)Find("cuMemsetD32Async");
        EventRecord = (delegate* unmanaged<nint, nint, int>)Find("cuEventRecord");
        StreamWaitEvent = (delegate* unmanaged<nint, nint, int, int>)Find("cuStreamWaitEvent");
        EventElapsedTime = (delegate* unmanaged<float*, nint, nint, int>)Find("cuEventElapsedTime");
        ModuleLoadData = (delegate* unmanaged<nint*, byte*, int>)Find("cuModuleLoadData");
        ModuleGetFunction = (delegate* unmanaged<nint*, nint, byte*, int>)Find("cuModuleGetFunction");
        FuncGetAttribute = (delegate* unmanaged<int*, int, nint, int>)Find("cuFuncGetAttribute");
        FuncSetAttribute = (delegate* unmanaged<nint, int, int, int>)Find("cuFuncSetAttribute");
        OccupancyMaxActiveBlocksPerMultiprocessor = (delegate* unmanaged<int*, nint, int, long, int>)Find("cuOccupancyMaxActiveBlocksPerMultiprocessor");
        LaunchKernelEx = (delegate* unmanaged<LaunchConfig*, nint, void**, void**, int>)Find("cuLaunchKernelEx");
    }

    /// <summary>The GPUs, or none if there is no driver. It throws if there is one that does not work.</summary>
    public static CudaDriver[] Start()
    {
        if (!Environment.Is64BitProcess || !NativeLibrary.TryLoad(OperatingSystem.IsWindows() ? "nvcuda.dll" : "libcuda.so.1", out nint library)) return [];
        int version = 0, count = 0;
        if (((delegate* unmanaged<int*, int>)NativeLibrary.GetExport(library, "cuDriverGetVersion"))(&version) == StubLibrary) return [];
        if (version < Version)
        {
            throw new LaunchException($"NVIDIA's driver supports CUDA {version / 1000}.{version % 1000 / 10}, and GpuBuild needs 12.0 or later (driver 525); update the driver");
        }
        int status = ((delegate* unmanaged<int, int>)NativeLibrary.GetExport(library, "cuInit"))(0);
        if (status == NoDevice) return [];
        if (status != 0) throw Error(library, status, "starting CUDA");
        var api = new CudaApi(library);
        api.Check(((delegate* unmanaged<int*, int>)api.Find("cuDeviceGetCount"))(&count), "counting the GPUs");
        return [.. Enumerable.Range(0, count).Select(ordinal => new CudaDriver(api, ordinal))];
    }

    public void Check(int status, string action)
    {
        if (status != 0) throw Error(status, action);
    }

    public LaunchException Error(int status, string action) => Error(library, status, action);

    private static LaunchException Error(nint library, int status, string action)
    {
        string? Text(string function)
        {
            nint text = 0;
            _ = ((delegate* unmanaged<int, nint*, int>)NativeLibrary.GetExport(library, function))(status, &text);
            return Marshal.PtrToStringUTF8(text);
        }
        string lasting = status is 700 or 702 or 710 or (>= 714 and <= 719) ? ". A kernel has faulted, and this process cannot use the GPU again" : "";
        return new($"{action} failed: {Text("cuGetErrorName") ?? $"error {status}"} ({Text("cuGetErrorString")}){lasting}");
    }

    /// <summary>The library's own export of a name is its oldest version, so the driver is asked for the right one.</summary>
    private nint Find(string name)
    {
        var find = (delegate* unmanaged<byte*, nint*, int, ulong, int*, int>)NativeLibrary.GetExport(library, "cuGetProcAddress_v2");
        nint found = 0;
        int detail;
        fixed (byte* text = Encoding.UTF8.GetBytes(name + '\0')) Check(find(text, &found, Version, LegacyDefaultStream, &detail), $"finding {name}");
        return found != 0 ? found : throw new LaunchException($"NVIDIA's driver lacks {name}; update the driver");
    }

    /// <summary>`CUlaunchConfig`, with no attributes.</summary>
    [StructLayout(LayoutKind.Sequential, Size = 56)]
    public struct LaunchConfig
    {
        public uint GridX, GridY, GridZ, BlockX, BlockY, BlockZ, SharedBytes;
        public nint Stream;
    }
}
