using System.Diagnostics.CodeAnalysis;
using System.Runtime.InteropServices;

namespace GpuBuild.Binding;

internal enum ArgumentKind : byte
{
    /// <summary>Null, or an output that is left out, which may have a type.</summary>
    Absent,
    Value,

    /// <summary>A default, whose owner has the bits of its slots.</summary>
    Slots,

    /// <summary>A string, or a tuple or a class that holds more than numbers.</summary>
    Other,
    OnDevice,
    HostArray,
    Span,
}

/// <summary>One argument of a launch, whatever its type.</summary>
internal struct Argument
{
    public const int InlineBytes = sizeof(long);

    public object? Owner;

    /// <summary>Of a value, or of an array's elements.</summary>
    public HostType? Type;

    /// <summary>A small value itself. Otherwise, during the launch, the address of the value or of the array.</summary>
    public long Bits;

    /// <summary>An array's elements.</summary>
    public long Length;

    /// <summary>Where its <see cref="KernelCall"/> keeps a span or a struct.</summary>
    public int Place;

    public ArgumentKind Kind;
    public bool IsReadOnly;

    public readonly bool IsArray => Kind >= ArgumentKind.OnDevice;

    public readonly int Rank => Kind == ArgumentKind.OnDevice ? ((DeviceArray)Owner!).Rank : (Owner as Array)?.Rank ?? 1;

    public readonly long ArrayBytes => Length * Type!.Size;

    [UnscopedRef]
    public readonly unsafe ReadOnlySpan<byte> ValueBytes => Type!.Size <= InlineBytes
        ? MemoryMarshal.AsBytes(new ReadOnlySpan<long>(in Bits))
        : Owner is byte[] bytes ? bytes : new ReadOnlySpan<byte>((void*)Bits, Type.Size);

    /// <summary>What the caller gave, unless that is a span.</summary>
    public readonly object? Boxed => Kind == ArgumentKind.Value ? Type!.Box(ValueBytes) : Owner;

    public static Argument Of(object? given) => given switch
    {
        null => default,
        DeviceArray array => Of(array),
        Array array when array.GetType().GetElementType() is { IsValueType: true } element => Of(array, HostType.Of(element)),
        ValueType when HostType.Of(given.GetType()) is { Leaves: not null } type => OfValue(type, type.Unbox(given)),
        _ => new() { Kind = ArgumentKind.Other, Owner = given },
    };

    public static Argument Of(DeviceArray? array) =>
        array is null ? default : new() { Kind = ArgumentKind.OnDevice, Owner = array, Type = array.Type, Length = array.Length };

    public static Argument Of(Array? array, HostType element) =>
        array is null ? default : new() { Kind = ArgumentKind.HostArray, Owner = array, Type = element, Length = array.LongLength };

    public static Argument OfSpan(HostType element, int length, bool isReadOnly) =>
        new() { Kind = ArgumentKind.Span, Type = element, Length = length, IsReadOnly = isReadOnly };

    public static Argument OfValue(HostType type, ReadOnlySpan<byte> bytes)
    {
        var argument = new Argument { Kind = ArgumentKind.Value, Type = type };
        if (bytes.Length <= InlineBytes) bytes.CopyTo(HostType.BytesOf(ref argument.Bits));
        else argument.Owner = bytes.ToArray();
        return argument;
    }

    public readonly long Extent(int axis) =>
        Kind == ArgumentKind.OnDevice ? ((DeviceArray)Owner!).Shape[axis] : (Owner as Array)?.GetLength(axis) ?? Length;

    /// <summary>The extents of its first axes.</summary>
    public readonly long[] Extents(int count)
    {
        long[] extents = new long[count];
        for (int axis = 0; axis < count; axis++) extents[axis] = Extent(axis);
        return extents;
    }

    public override readonly string ToString() => Kind switch
    {
        ArgumentKind.Absent => "null",
        ArgumentKind.Value => Type!.IsScalar ? FormattableString.Invariant($"the {Type} {Boxed}") : Type.Name,
        ArgumentKind.Slots => "its default",
        ArgumentKind.Other => Owner is string text ? $"\"{text}\"" : HostType.Spelling(Owner!.GetType()),
        _ => $"{Type}[{string.Join(", ", Extents(Rank))}]",
    };
}
