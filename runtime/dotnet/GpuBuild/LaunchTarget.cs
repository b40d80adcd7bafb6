using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using GpuBuild.Drivers;
using GpuBuild.Launching;

namespace GpuBuild;

/// <summary>Where work is queued: a <see cref="GpuBuild.Device"/>, which is its default stream, or a <see cref="DeviceStream"/>.</summary>
/// <remarks>Any thread may use one. A failed check is thrown by the launch or, on a GPU, by a later call on the device.</remarks>
public abstract class LaunchTarget : IDisposable
{
    private protected LaunchTarget()
    {
    }

    /// <summary>The device that does the work.</summary>
    public Device Device => Owner;

    internal Workspaces Workspaces { get; } = new();

    private protected abstract Device Owner { get; }

    /// <summary>Launches a kernel, which is named by its method, on a grid.</summary>
    /// <returns>What <see cref="Kernel.Launch"/> does.</returns>
    public object? Launch(Delegate kernel, Grid grid, params object?[] arguments) => Kernel.Of(kernel).Launch(this, grid, arguments);

    /// <summary>Runs a kernel that takes no grid, which is named by its method.</summary>
    /// <returns>What <see cref="Kernel.Run"/> does.</returns>
    public object? Run(Delegate kernel, params object?[] arguments) => Kernel.Of(kernel).Run(this, arguments);

    /// <summary>Runs a kernel that takes no grid, which is named by its method, and gives its result or its one output.</summary>
    public T Run<T>(Delegate kernel, params object?[] arguments) => Kernel.Of(kernel).Run<T>(this, arguments);

    /// <summary>A buffer of undefined contents.</summary>
    public Buffer<T> Allocate<T>(long length) where T : unmanaged => (Buffer<T>)DeviceArray<T>.Allocate(Device, [length]);

    /// <summary>A 2-D buffer of undefined contents.</summary>
    public Buffer2D<T> Allocate<T>(long rows, long columns) where T : unmanaged => (Buffer2D<T>)DeviceArray<T>.Allocate(Device, [rows, columns]);

    /// <summary>A buffer of zeros.</summary>
    public Buffer<T> Zeros<T>(long length) where T : unmanaged => Zeroed(Allocate<T>(length));

    /// <summary>A 2-D buffer of zeros.</summary>
    public Buffer2D<T> Zeros<T>(long rows, long columns) where T : unmanaged => Zeroed(Allocate<T>(rows, columns));

    /// <summary>A buffer with a copy of some values.</summary>
    public Buffer<T> Upload<T>(ReadOnlySpan<T> values) where T : unmanaged => (Buffer<T>)Upload(values, [values.Length]);

    /// <summary>A buffer with a copy of some values.</summary>
    public Buffer<T> Upload<T>(Span<T> values) where T : unmanaged => Upload((ReadOnlySpan<T>)values);

    /// <summary>A buffer with a copy of an array.</summary>
    public Buffer<T> Upload<T>(T[] values) where T : unmanaged => (Buffer<T>)UploadArray<T>(values);

    /// <summary>A 2-D buffer with a copy of an array.</summary>
    public Buffer2D<T> Upload<T>(T[,] values) where T : unmanaged => (Buffer2D<T>)UploadArray<T>(values);

    /// <summary>A copy of a 3-D array.</summary>
    public DeviceArray<T> Upload<T>(T[,,] values) where T : unmanaged => UploadArray<T>(values);

    /// <summary>Waits for the work that has been queued: a stream's own, or all of a device's.</summary>
    /// <exception cref="KernelException">A check has failed.</exception>
    public void Synchronize()
    {
        using Lease stream = Hold();
        Device.Failures.Wait(this is GpuBuild.Device ? null : stream.Value);
    }

    /// <summary>A task that ends when the work that has been queued has.</summary>
    public async Task SynchronizeAsync()
    {
        using DeviceEvent end = Record();
        await end.SynchronizeAsync().ConfigureAwait(false);
    }

    /// <summary>An event that happens when the work that has been queued ends.</summary>
    public DeviceEvent Record()
    {
        using Lease stream = Hold();
        return new DeviceEvent(Device, Device.Driver.Record(stream.Value));
    }

    /// <summary>Makes the work that is queued from now on wait for an event. The caller does not wait.</summary>
    public void Wait(DeviceEvent earlier)
    {
        ArgumentNullException.ThrowIfNull(earlier);
        using Lease stream = Hold(), marker = earlier.Hold();
        if (earlier.Device.Driver.IsHost) return;
        if (Device.Driver.IsHost) earlier.Synchronize();
        else Device.Driver.Wait(marker.Value, stream.Value);
    }

    /// <summary>Releases a stream, whose queued work still runs. A device lasts as long as the process, and only waits for its work.</summary>
    public void Dispose()
    {
        Release();
        GC.SuppressFinalize(this);
    }

    internal static Span<T> ElementsOf<T>(Array array) =>
        MemoryMarshal.CreateSpan(ref Unsafe.As<byte, T>(ref MemoryMarshal.GetArrayDataReference(array)), array.Length);

    /// <summary>The driver's handle of the stream.</summary>
    internal abstract Lease Hold();

    internal TArray Zeroed<TArray>(TArray array) where TArray : DeviceArray
    {
        array.Clear(this);
        return array;
    }

    private protected abstract void Release();

    private DeviceArray<T> UploadArray<T>(Array values) where T : unmanaged
    {
        ArgumentNullException.ThrowIfNull(values);
        return Upload<T>(ElementsOf<T>(values), [.. Enumerable.Range(0, values.Rank).Select(values.GetLongLength)]);
    }

    private DeviceArray<T> Upload<T>(ReadOnlySpan<T> values, long[] shape) where T : unmanaged
    {
        var array = DeviceArray<T>.Allocate(Device, shape);
        array.CopyFrom(values, this);
        return array;
    }
}
