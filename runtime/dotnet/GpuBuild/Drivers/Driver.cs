using System.Runtime.InteropServices;
using GpuBuild.Format;

namespace GpuBuild.Drivers;

/// <summary>A stage's code, loaded on one device.</summary>
internal abstract class Executable
{
    /// <summary>The largest block that it can run.</summary>
    public virtual int MaxThreads => Driver.MaxThreads;

    /// <summary>How many blocks of a size one compute unit holds at once, or 0 if the device cannot tell.</summary>
    public virtual int ResidentBlocks(int threads) => 0;

    /// <summary>Queues a launch whose shape has been checked, and is not empty.</summary>
    public abstract void Launch(nint stream, in Geometry geometry, Slots slots);
}

/// <summary>One device's memory, queues and code. Stream 0 is its default stream, which is ordered with all others.</summary>
internal abstract unsafe class Driver
{
    public const int MaxThreads = 1024;

    public static readonly Extents MaxBlock = new(1024, 1024, 64);

    public abstract string Description { get; }

    /// <summary>The backend whose code it runs.</summary>
    public abstract string Backend { get; }

    /// <summary>Whether it works in the host's memory, and has finished when a call returns.</summary>
    public abstract bool IsHost { get; }

    public abstract int ComputeUnits { get; }

    public abstract int MaxSharedBytes { get; }

    public virtual Extents MaxGrid => new(int.MaxValue, 65535, 65535);

    /// <summary>Whether some code is for this device. This loads nothing.</summary>
    public virtual bool CanRun(CodeFile[] code) => true;

    public abstract Executable Load(string kernel, Stage stage, Folder folder);

    /// <summary>Memory that starts at a multiple of 256.</summary>
    public abstract nint Allocate(long bytes);

    /// <summary>Frees memory once no queued work can use it. It never throws.</summary>
    public abstract void Free(nint address);

    /// <summary>Memory that the host and the device both see, by the address of each. It is never freed.</summary>
    public virtual (nint OnHost, nint OnDevice) AllocateMapped(long bytes) => throw new NotSupportedException();

    /// <summary>Copies from the host, and waits.</summary>
    public abstract void Upload(long target, void* source, long bytes, nint stream);

    /// <summary>Copies to the host, and waits.</summary>
    public abstract void Download(void* target, long source, long bytes, nint stream);

    /// <summary>Queues a copy between pieces of memory that do not overlap.</summary>
    public abstract void Copy(long target, long source, long bytes, nint stream);

    /// <summary>Queues the filling of memory with a word of 1, 2 or 4 bytes.</summary>
    public abstract void Set(long target, uint word, int width, long count, nint stream);

    /// <summary>Waits for a stream, or with null for them all.</summary>
    public virtual void Synchronize(nint? stream)
    {
    }

    public virtual nint CreateStream() => 0;

    public virtual void DestroyStream(nint stream)
    {
    }

    /// <summary>Queues a new event.</summary>
    public abstract nint Record(nint stream);

    public virtual void DestroyEvent(nint marker)
    {
    }

    /// <summary>Makes a stream, or with null the calling thread, wait for an event.</summary>
    public virtual void Wait(nint marker, nint? stream)
    {
    }

    public virtual bool IsDone(nint marker) => true;

    public abstract TimeSpan Elapsed(nint start, nint end);
}

/// <summary>A driver's memory, stream or event, which is released when it has been disposed of and no call is using it.</summary>
internal sealed class Resource : SafeHandle
{
    private readonly Action<nint> release;

    public Resource(nint value, Action<nint> release, long bytes = 0) : base(0, ownsHandle: true)
    {
        (handle, this.release, Bytes) = (value, release, bytes);
        if (bytes > 0) GC.AddMemoryPressure(bytes);
    }

    public override bool IsInvalid => false;

    /// <summary>The address or the driver's handle. It is valid only while a <see cref="Lease"/> is held, or by the sole owner.</summary>
    public nint Value => handle;

    public long Bytes { get; }

    public static Resource Memory(Driver driver, long bytes) => new(driver.Allocate(Math.Max(bytes, 1)), driver.Free, bytes);

    /// <summary>Replaces memory that is too small. The result is the address.</summary>
    public static nint Reserve(ref Resource? memory, Driver driver, long bytes)
    {
        if (memory is null || memory.Bytes < bytes)
        {
            memory?.Dispose();
            memory = null;
            memory = Memory(driver, bytes);
        }
        return memory.Value;
    }

    protected override bool ReleaseHandle()
    {
        release(handle);
        if (Bytes > 0) GC.RemoveMemoryPressure(Bytes);
        return true;
    }
}

/// <summary>Keeps a resource from being released, whichever thread disposes of it.</summary>
internal readonly struct Lease : IDisposable
{
    private readonly Resource? resource;

    public Lease(Resource? resource, object owner)
    {
        try
        {
            bool isHeld = false;
            resource?.DangerousAddRef(ref isHeld);
        }
        catch (ObjectDisposedException)
        {
            throw new ObjectDisposedException(owner.ToString());
        }
        this.resource = resource;
    }

    public nint Value => resource?.Value ?? 0;

    public void Dispose() => resource?.DangerousRelease();
}
