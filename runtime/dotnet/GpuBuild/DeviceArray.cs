using System.Runtime.InteropServices;
using GpuBuild.Binding;
using GpuBuild.Drivers;

namespace GpuBuild;

/// <summary>A contiguous array in a device's memory, in row-major order.</summary>
/// <remarks>
/// A slice or another shape of it is a view of the same memory, which ends with its owner. Any thread may dispose of
/// the owner at any time: the memory is freed once the work that has been queued has ended.
/// </remarks>
public abstract class DeviceArray : IDisposable
{
    private readonly bool isOwner;

    private protected DeviceArray(Device device, HostType type, Resource memory, long offset, long[] shape, bool isOwner)
    {
        (Device, Type, Memory, Offset, Shape, this.isOwner) = (device, type, memory, offset, shape, isOwner);
        Length = CountOf(shape, type.Size);
    }

    /// <summary>The device that holds it.</summary>
    public Device Device { get; }

    /// <summary>The number of elements.</summary>
    public long Length { get; }

    /// <summary>The number of axes.</summary>
    public int Rank => Shape.Length;

    /// <summary>Its address on the device, for other libraries. Synchronize before they read it, and keep it alive until they end.</summary>
    public nint Address
    {
        get
        {
            using Lease held = Hold();
            return held.Value + (nint)Offset;
        }
    }

    internal HostType Type { get; }

    internal Resource Memory { get; }

    /// <summary>The bytes from the start of its memory.</summary>
    internal long Offset { get; }

    internal long[] Shape { get; }

    internal long Bytes => Length * Type.Size;

    /// <summary>The extent along an axis.</summary>
    public long GetLength(int axis) => (uint)axis < Rank ? Shape[axis] : throw new ArgumentOutOfRangeException(nameof(axis), axis, $"it has {Rank} axes");

    /// <summary>Queues the zeroing of every element, on the device or on one of its streams.</summary>
    public void Clear(LaunchTarget? target = null)
    {
        using Lease stream = HoldStream(target), held = Hold();
        Device.Driver.Set(held.Value + Offset, 0, 1, Bytes, stream.Value);
    }

    /// <summary>Frees the memory, unless this is a view of another array's.</summary>
    public void Dispose()
    {
        if (isOwner) Memory.Dispose();
        GC.SuppressFinalize(this);
    }

    /// <inheritdoc/>
    public override string ToString() => $"{Type}[{string.Join(", ", Shape)}] on {Device}";

    internal Lease Hold() => new(Memory, this);

    private protected static long CountOf(long[] shape, int size)
    {
        Int128 count = 1, most = 1;
        foreach (long extent in shape)
        {
            if (extent < 0 || (most *= Math.Max(extent, 1)) > long.MaxValue / 2 / size)
            {
                throw new ArgumentOutOfRangeException(nameof(shape), $"an array cannot have the shape ({string.Join(", ", shape)})");
            }
            count *= extent;
        }
        return (long)count;
    }

    private protected Lease HoldStream(LaunchTarget? target) => target is null || target.Device == Device
        ? (target ?? Device).Hold()
        : throw new ArgumentException($"the array is on {Device}, and not on {target.Device}", nameof(target));
}

/// <summary>A <see cref="DeviceArray"/> of any rank. One of rank 1 is a <see cref="Buffer{T}"/>, and one of rank 2 a <see cref="Buffer2D{T}"/>.</summary>
/// <typeparam name="T">The type of its elements.</typeparam>
public unsafe class DeviceArray<T> : DeviceArray where T : unmanaged
{
    private const int PieceBytes = 16 << 20;

    private protected DeviceArray(Device device, Resource memory, long offset, long[] shape, bool isOwner)
        : base(device, HostType<T>.Value, memory, offset, shape, isOwner)
    {
    }

    /// <summary>Copies as many values from the host as it has elements, and waits.</summary>
    public void CopyFrom(ReadOnlySpan<T> source, LaunchTarget? target = null)
    {
        RequireLength(source.Length, nameof(source));
        using Lease stream = HoldStream(target), held = Hold();
        fixed (T* start = source) Device.Driver.Upload(held.Value + Offset, start, Bytes, stream.Value);
        Device.Failures.Check();
    }

    /// <summary>Queues a copy from an array of as many elements, which may overlap it. A copy from another device waits.</summary>
    public void CopyFrom(DeviceArray<T> source, LaunchTarget? target = null)
    {
        ArgumentNullException.ThrowIfNull(source);
        RequireLength(source.Length, nameof(source));
        using Lease stream = HoldStream(target), held = Hold(), other = source.Hold();
        long to = held.Value + Offset, from = other.Value + source.Offset;
        if (source.Device != Device)
        {
            var piece = new T[Math.Min(Length, PieceBytes / sizeof(T) + 1)];
            for (long done = 0; done < Length; done += piece.Length)
            {
                int count = (int)Math.Min(piece.Length, Length - done);
                source.Part(done, [count]).CopyTo(piece.AsSpan(0, count));
                Part(done, [count]).CopyFrom(piece.AsSpan(0, count), target);
            }
        }
        else if (Math.Abs(to - from) >= Bytes)
        {
            Device.Driver.Copy(to, from, Bytes, stream.Value);
        }
        else if (to != from)
        {
            using var spare = Resource.Memory(Device.Driver, Bytes);
            Device.Driver.Copy(spare.Value, from, Bytes, stream.Value);
            Device.Driver.Copy(to, spare.Value, Bytes, stream.Value);
        }
    }

    /// <summary>Waits for the work that has been queued, and copies every element to a span of that length.</summary>
    /// <exception cref="KernelException">A check has failed.</exception>
    public void CopyTo(Span<T> destination, LaunchTarget? target = null)
    {
        RequireLength(destination.Length, nameof(destination));
        using Lease stream = HoldStream(target), held = Hold();
        fixed (T* start = destination) Device.Driver.Download(start, held.Value + Offset, Bytes, stream.Value);
        Device.Failures.Check();
    }

    /// <summary>Queues the setting of every element, on the device or on one of its streams.</summary>
    public void Fill(T value, LaunchTarget? target = null)
    {
        using Lease stream = HoldStream(target), held = Hold();
        long start = held.Value + Offset;
        if (sizeof(T) is 1 or 2 or 4)
        {
            uint word = 0;
            MemoryMarshal.Write(new Span<byte>(&word, 4), in value);
            Device.Driver.Set(start, word, sizeof(T), Length, stream.Value);
        }
        else if (Length > 0)
        {
            Device.Driver.Upload(start, &value, sizeof(T), stream.Value);
            for (long done = sizeof(T); done < Bytes; done *= 2) Device.Driver.Copy(start + done, start, Math.Min(done, Bytes - done), stream.Value);
        }
    }

    /// <summary>A view of all the elements along one axis.</summary>
    public Buffer<T> Flatten() => (Buffer<T>)Part(0, [Length]);

    /// <summary>A view of the same elements in rows.</summary>
    public Buffer2D<T> Reshape(long rows, long columns) => (Buffer2D<T>)Reshape([rows, columns]);

    /// <summary>A view of the same elements with other extents.</summary>
    public DeviceArray<T> Reshape(params long[] shape)
    {
        ArgumentNullException.ThrowIfNull(shape);
        ArgumentOutOfRangeException.ThrowIfZero(shape.Length);
        RequireLength(CountOf(shape, sizeof(T)), nameof(shape));
        return Part(0, [.. shape]);
    }

    internal static DeviceArray<T> Allocate(Device device, long[] shape) =>
        Create(device, Resource.Memory(device.Driver, CountOf(shape, sizeof(T)) * sizeof(T)), 0, shape, isOwner: true);

    private protected static void RequireRange(long start, long count, long extent)
    {
        if (start < 0 || count < 0 || count > extent - start)
        {
            throw new ArgumentOutOfRangeException(nameof(start), $"{count} from {start} on are not within an extent of {extent}");
        }
    }

    private protected DeviceArray<T> Part(long first, long[] shape) => Create(Device, Memory, Offset + first * sizeof(T), shape, isOwner: false);

    private protected TArray Download<TArray>(Func<TArray> make) where TArray : class
    {
        if (Length > Array.MaxLength) throw new InvalidOperationException($"{this} is too long for an array of .NET: copy slices of it");
        TArray array = make();
        CopyTo(LaunchTarget.ElementsOf<T>((Array)(object)array));
        return array;
    }

    private static DeviceArray<T> Create(Device device, Resource memory, long offset, long[] shape, bool isOwner) => shape.Length switch
    {
        1 => new Buffer<T>(device, memory, offset, shape, isOwner),
        2 => new Buffer2D<T>(device, memory, offset, shape, isOwner),
        _ => new DeviceArray<T>(device, memory, offset, shape, isOwner),
    };

    private void RequireLength(long length, string name)
    {
        if (length != Length) throw new ArgumentException($"it has {length} elements, and {this} has {Length}", name);
    }
}
