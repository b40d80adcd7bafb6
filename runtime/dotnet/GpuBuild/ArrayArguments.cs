using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using GpuBuild.Binding;

namespace GpuBuild;

/// <summary>The argument for a 1-D array. The host's memory is used in place on the CPU, and is copied to and from a GPU.</summary>
/// <typeparam name="T">The type of its elements.</typeparam>
public readonly ref struct ArrayArgument<T> where T : unmanaged
{
    internal readonly Argument Argument;
    internal readonly Span<byte> Start;

    private ArrayArgument(Argument argument) => Argument = argument;

    private ArrayArgument(ReadOnlySpan<T> span, bool isReadOnly)
    {
        Argument = Argument.OfSpan(HostType<T>.Value, span.Length, isReadOnly);
        Start = MemoryMarshal.CreateSpan(ref Unsafe.As<T, byte>(ref MemoryMarshal.GetReference(span)), 0);
    }

    /// <summary>An array on the device.</summary>
    public static implicit operator ArrayArgument<T>(Buffer<T>? value) => new(Argument.Of(value));

    /// <summary>The host's memory.</summary>
    public static implicit operator ArrayArgument<T>(T[]? value) => new(Argument.Of(value, HostType<T>.Value));

    /// <summary>The host's memory.</summary>
    public static implicit operator ArrayArgument<T>(Span<T> value) => new(value, isReadOnly: false);

    /// <summary>The host's memory.</summary>
    public static implicit operator ArrayArgument<T>(Memory<T> value) => new(value.Span, isReadOnly: false);
}

/// <summary>The argument for a 1-D array that the kernel only reads.</summary>
/// <typeparam name="T">The type of its elements.</typeparam>
public readonly ref struct ReadOnlyArrayArgument<T> where T : unmanaged
{
    internal readonly Argument Argument;
    internal readonly Span<byte> Start;

    private ReadOnlyArrayArgument(Argument argument) => Argument = argument;

    private ReadOnlyArrayArgument(ReadOnlySpan<T> span, bool isReadOnly)
    {
        Argument = Argument.OfSpan(HostType<T>.Value, span.Length, isReadOnly);
        Start = MemoryMarshal.CreateSpan(ref Unsafe.As<T, byte>(ref MemoryMarshal.GetReference(span)), 0);
    }

    /// <summary>An array on the device.</summary>
    public static implicit operator ReadOnlyArrayArgument<T>(Buffer<T>? value) => new(Argument.Of(value));

    /// <summary>The host's memory.</summary>
    public static implicit operator ReadOnlyArrayArgument<T>(T[]? value) => new(Argument.Of(value, HostType<T>.Value));

    /// <summary>The host's memory.</summary>
    public static implicit operator ReadOnlyArrayArgument<T>(Span<T> value) => new(value, isReadOnly: false);

    /// <summary>The host's memory.</summary>
    public static implicit operator ReadOnlyArrayArgument<T>(Memory<T> value) => new(value.Span, isReadOnly: false);

    /// <summary>The host's memory.</summary>
    public static implicit operator ReadOnlyArrayArgument<T>(ReadOnlySpan<T> value) => new(value, isReadOnly: true);

    /// <summary>The host's memory.</summary>
    public static implicit operator ReadOnlyArrayArgument<T>(ReadOnlyMemory<T> value) => new(value.Span, isReadOnly: true);
}

/// <summary>The argument for a 2-D array.</summary>
/// <typeparam name="T">The type of its elements.</typeparam>
public readonly ref struct Array2DArgument<T> where T : unmanaged
{
    internal readonly Argument Argument;

    private Array2DArgument(Argument argument) => Argument = argument;

    /// <summary>An array on the device.</summary>
    public static implicit operator Array2DArgument<T>(Buffer2D<T>? value) => new(Argument.Of(value));

    /// <summary>The host's memory.</summary>
    public static implicit operator Array2DArgument<T>(T[,]? value) => new(Argument.Of(value, HostType<T>.Value));
}

/// <summary>The argument for a 3-D array.</summary>
/// <typeparam name="T">The type of its elements.</typeparam>
public readonly ref struct Array3DArgument<T> where T : unmanaged
{
    internal readonly Argument Argument;

    private Array3DArgument(Argument argument) => Argument = argument;

    /// <summary>An array on the device.</summary>
    public static implicit operator Array3DArgument<T>(DeviceArray<T>? value) => new(Argument.Of(value));

    /// <summary>The host's memory.</summary>
    public static implicit operator Array3DArgument<T>(T[,,]? value) => new(Argument.Of(value, HostType<T>.Value));
}
