using System.Diagnostics.CodeAnalysis;
using GpuBuild.Drivers;

namespace GpuBuild;

/// <summary>A queue of work, which runs in order. Events order it with other streams.</summary>
[SuppressMessage("Naming", "CA1711", Justification = "It is the word that GPU programmers use.")]
public sealed class DeviceStream : LaunchTarget
{
    private readonly Resource handle;

    internal DeviceStream(Device device) => (Owner, handle) = (device, new(device.Driver.CreateStream(), device.Driver.DestroyStream));

    private protected override Device Owner { get; }

    /// <inheritdoc/>
    public override string ToString() => $"a stream of {Device}";

    internal override Lease Hold() => new(handle, this);

    private protected override void Release()
    {
        handle.Dispose();
        Workspaces.Clear();
    }
}
