using System.Globalization;
using System.Runtime.InteropServices;
using GpuBuild.Format;

namespace GpuBuild.Drivers;

/// <summary>One NVIDIA GPU, in the primary context that other CUDA libraries share.</summary>
internal sealed unsafe class CudaDriver : Driver
{
    private const int Multiprocessors = 16, Major = 75, Minor = 76, SharedBytesOptIn = 97, PortableAndMapped = 3, BlockingSync = 1, NameBytes = 256;

    private readonly Lazy<nint> context;

    public CudaDriver(CudaApi api, int ordinal)
    {
        Api = api;
        int found;
        api.Check(api.DeviceGet(&found, ordinal), "cuDeviceGet");
        int device = found;
        int Attribute(int key)
        {
            int value;
            api.Check(api.DeviceGetAttribute(&value, key, device), "cuDeviceGetAttribute");
            return value;
        }
        (Capability, ComputeUnits, MaxSharedBytes) = (10 * Attribute(Major) + Attribute(Minor), Attribute(Multiprocessors), Attribute(SharedBytesOptIn));
        byte* name = stackalloc byte[NameBytes];
        api.Check(api.DeviceGetName(name, NameBytes, device), "cuDeviceGetName");
        Description = $"{Marshal.PtrToStringUTF8((nint)name)} (sm_{Capability})";
        context = new(() =>
        {
            nint made;
            api.Check(api.DevicePrimaryCtxRetain(&made, device), "making the GPU's context");
            return made;
        }, LazyThreadSafetyMode.PublicationOnly);
    }

    public CudaApi Api { get; }

    public int Capability { get; }

    public override string Description { get; }

    public override string Backend => "nvvm";

    public override bool IsHost => false;

    public override int ComputeUnits { get; }

    public override int MaxSharedBytes { get; }

    /// <summary>The files that a GPU can run, best first: the newest cubin that suits it, and then PTX.</summary>
    public static IEnumerable<CodeFile> Suitable(CodeFile[] code, int capability) =>
        from file in code
        where file.Format is "cubin" or "ptx"
        let number = int.Parse(file.Target.Replace("sm_", "").TrimEnd('a'), CultureInfo.InvariantCulture)
        where file.Target.EndsWith('a') ? number == capability : number <= capability && (file.Format == "ptx" || number / 10 == capability / 10)
        orderby file.Format == "ptx", number descending
        select file;

    /// <summary>Makes the context current. A thread that had none keeps it, as with CUDA's own runtime.</summary>
    public Scope Enter()
    {
        nint current, own = context.Value;
        Api.Check(Api.CtxGetCurrent(&current), "cuCtxGetCurrent");
        if (current != own) Api.Check(Api.CtxPushCurrent(own), "cuCtxPushCurrent");
        return new Scope(current == own || current == 0 ? null : Api);
    }

    public override bool CanRun(CodeFile[] code) => Suitable(code, Capability).Any();

    public override Executable Load(string kernel, Stage stage, Folder folder) => new CudaExecutable(this, kernel, stage, folder);

    public override nint Allocate(long bytes)
    {
        using Scope scope = Enter();
        nint address;
        int status = Api.MemAlloc(&address, bytes);
        if (status == CudaApi.OutOfMemory)
        {
            // Buffers that were dropped without being disposed of may be what fills it.
            GC.Collect();
            GC.WaitForPendingFinalizers();
            status = Api.MemAlloc(&address, bytes);
        }
        if (status == CudaApi.OutOfMemory) throw new LaunchException($"the GPU is out of memory: {bytes:N0} bytes were asked for");
        Api.Check(status, "cuMemAlloc");
        return address;
    }

    public override void Free(nint address) => Release(Api.MemFree, address, waits: true);

    public override (nint OnHost, nint OnDevice) AllocateMapped(long bytes)
    {
        using Scope scope = Enter();
        nint onHost, onDevice;
        Api.Check(Api.MemHostAlloc(&onHost, bytes, PortableAndMapped), "cuMemHostAlloc");
        Api.Check(Api.MemHostGetDevicePointer(&onDevice, onHost, 0), "cuMemHostGetDevicePointer");
        return (onHost, onDevice);
    }

    public override void Upload(long target, void* source, long bytes, nint stream)
    {
        Move(Api.MemcpyHtoDAsync, target, (long)source, bytes, stream);
        Synchronize(stream);
    }

    public override void Download(void* target, long source, long bytes, nint stream)
    {
        Move(Api.MemcpyDtoHAsync, (long)target, source, bytes, stream);
        Synchronize(stream);
    }

    public override void Copy(long target, long source, long bytes, nint stream) => Move(Api.MemcpyDtoDAsync, target, source, bytes, stream);

    public override void Set(long target, uint word, int width, long count, nint stream)
    {
        using Scope scope = Enter();
        var set = width == 1 ? Api.MemsetD8Async : width == 2 ? Api.MemsetD16Async : Api.MemsetD32Async;
        if (count > 0) Api.Check(set(target, word, count, stream), "filling memory");
    }

    public override void Synchronize(nint? stream)
    {
        using Scope scope = Enter();
        Api.Check(stream is nint one ? Api.StreamSynchronize(one) : Api.CtxSynchronize(), "waiting for the GPU");
    }

    public override nint CreateStream()
    {
        using Scope scope = Enter();
        nint stream;
        Api.Check(Api.StreamCreate(&stream, 0), "cuStreamCreate");
        return stream;
    }

    public override void DestroyStream(nint stream) => Release(Api.StreamDestroy, stream, waits: false);

    public override nint Record(nint stream)
    {
        using Scope scope = Enter();
        nint marker;
        Api.Check(Api.EventCreate(&marker, BlockingSync), "cuEventCreate");
        Api.Check(Api.EventRecord(marker, stream), "cuEventRecord");
        return marker;
    }

    public override void DestroyEvent(nint marker) => Release(Api.EventDestroy, marker, waits: false);

    public override void Wait(nint marker, nint? stream)
    {
        using Scope scope = Enter();
        Api.Check(stream is nint waiting ? Api.StreamWaitEvent(waiting, marker, 0) : Api.EventSynchronize(marker), "waiting for an event");
    }

    public override bool IsDone(nint marker)
    {
        using Scope scope = Enter();
        int status = Api.EventQuery(marker);
        if (status != CudaApi.NotReady) Api.Check(status, "cuEventQuery");
        return status == 0;
    }

    public override TimeSpan Elapsed(nint start, nint end)
    {
        using Scope scope = Enter();
        float milliseconds;
        Api.Check(Api.EventElapsedTime(&milliseconds, start, end), "timing two events");
        return TimeSpan.FromMilliseconds(milliseconds);
    }

    private void Move(delegate* unmanaged<long, long, long, nint, int> copy, long target, long source, long bytes, nint stream)
    {
        using Scope scope = Enter();
        if (bytes > 0) Api.Check(copy(target, source, bytes, stream), "copying memory");
    }

    /// <summary>A finalizer may call this, so it ignores a failure. The next call of any other kind reports it.</summary>
    private void Release(delegate* unmanaged<nint, int> release, nint handle, bool waits)
    {
        if (Api.CtxPushCurrent(context.Value) != 0) return;
        using var scope = new Scope(Api);
        if (waits) _ = Api.CtxSynchronize();
        _ = release(handle);
    }

    public readonly struct Scope(CudaApi? pushed) : IDisposable
    {
        public void Dispose()
        {
            nint popped;
            if (pushed is not null) _ = pushed.CtxPopCurrent(&popped);
        }
    }
}
