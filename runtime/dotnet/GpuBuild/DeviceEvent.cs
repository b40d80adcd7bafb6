using System.Runtime.CompilerServices;
using GpuBuild.Drivers;
using GpuBuild.Launching;

namespace GpuBuild;

/// <summary>A point in a stream's work, which can be waited for, awaited and timed.</summary>
public sealed class DeviceEvent : IDisposable
{
    private readonly Resource handle;

    internal DeviceEvent(Device device, nint marker) => (Device, handle) = (device, new(marker, device.Driver.DestroyEvent));

    /// <summary>The device that it was recorded on.</summary>
    public Device Device { get; }

    /// <summary>Whether the work before it has ended.</summary>
    /// <exception cref="KernelException">A check has failed.</exception>
    public bool IsCompleted
    {
        get
        {
            using Lease marker = Hold();
            bool isDone = Device.Driver.IsDone(marker.Value);
            Device.Failures.Check();
            return isDone;
        }
    }

    /// <summary>The time from one event to another on the same device. It waits for both.</summary>
    public static TimeSpan operator -(DeviceEvent end, DeviceEvent start)
    {
        ArgumentNullException.ThrowIfNull(end);
        return end.Subtract(start);
    }

    /// <summary>The time since another event on the same device. It waits for both.</summary>
    public TimeSpan Subtract(DeviceEvent start)
    {
        ArgumentNullException.ThrowIfNull(start);
        if (start.Device != Device) throw new ArgumentException($"one event is on {start.Device}, and the other on {Device}", nameof(start));
        using Lease first = start.Hold(), second = Hold();
        start.Synchronize();
        Synchronize();
        return Device.Driver.Elapsed(first.Value, second.Value);
    }

    /// <summary>Waits for the work before it.</summary>
    /// <exception cref="KernelException">A check has failed.</exception>
    public void Synchronize()
    {
        using Lease marker = Hold();
        Device.Driver.Wait(marker.Value, null);
        Device.Failures.Check();
    }

    /// <summary>A task that ends with the work before it, and fails if a check has.</summary>
    public async Task SynchronizeAsync()
    {
        Failures.Caller caller = Failures.Caller.Current;
        using Lease marker = Hold();
        if (!Device.Driver.IsDone(marker.Value))
        {
            // The wait may be long, so it takes no thread of the pool.
            await Task.Factory.StartNew(
                () => Device.Driver.Wait(marker.Value, null), CancellationToken.None, TaskCreationOptions.LongRunning, TaskScheduler.Default).ConfigureAwait(false);
        }
        Device.Failures.CheckFor(caller);
    }

    /// <summary>Allows <c>await</c>.</summary>
    public TaskAwaiter GetAwaiter() => SynchronizeAsync().GetAwaiter();

    /// <summary>Releases it. Waits that have begun go on.</summary>
    public void Dispose() => handle.Dispose();

    /// <inheritdoc/>
    public override string ToString() => $"an event of {Device}";

    internal Lease Hold() => new(handle, this);
}
