using GpuBuild.Drivers;

namespace GpuBuild;

/// <summary>A 1-D array in a device's memory.</summary>
/// <typeparam name="T">The type of its elements.</typeparam>
public sealed class Buffer<T> : DeviceArray<T> where T : unmanaged
{
    internal Buffer(Device device, Resource memory, long offset, long[] shape, bool isOwner) : base(device, memory, offset, shape, isOwner)
    {
    }

    /// <summary>A view of a range of its elements.</summary>
    public Buffer<T> this[Range range]
    {
        get
        {
            long Position(Index index) => index.IsFromEnd ? Length - index.Value : index.Value;
            return Slice(Position(range.Start), Position(range.End) - Position(range.Start));
        }
    }

    /// <summary>A view of some of its elements.</summary>
    public Buffer<T> Slice(long start, long length)
    {
        RequireRange(start, length, Length);
        return (Buffer<T>)Part(start, [length]);
    }

    /// <summary>Waits for the device's work, and copies it to the host.</summary>
    /// <exception cref="KernelException">A check has failed.</exception>
    public T[] ToArray() => Download(() => GC.AllocateUninitializedArray<T>((int)Length));
}

/// <summary>A 2-D array in a device's memory, whose rows lie end to end.</summary>
/// <typeparam name="T">The type of its elements.</typeparam>
public sealed class Buffer2D<T> : DeviceArray<T> where T : unmanaged
{
    internal Buffer2D(Device device, Resource memory, long offset, long[] shape, bool isOwner) : base(device, memory, offset, shape, isOwner)
    {
    }

    /// <summary>The extent of the first axis.</summary>
    public long Rows => Shape[0];

    /// <summary>The extent of the second axis.</summary>
    public long Columns => Shape[1];

    /// <summary>A view of one row.</summary>
    public Buffer<T> Row(long row) => Slice(row, 1).Flatten();

    /// <summary>A view of some of its rows.</summary>
    public Buffer2D<T> Slice(long firstRow, long rows)
    {
        RequireRange(firstRow, rows, Rows);
        return (Buffer2D<T>)Part(firstRow * Columns, [rows, Columns]);
    }

    /// <summary>Waits for the device's work, and copies it to the host.</summary>
    /// <exception cref="KernelException">A check has failed.</exception>
    public T[,] ToArray() => Download(() => new T[Rows, Columns]);
}
