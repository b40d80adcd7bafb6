using System.Collections.Concurrent;
using System.Numerics;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text.RegularExpressions;
using GpuBuild.Format;

namespace GpuBuild.Binding;

/// <summary>A type of .NET, as the scalars that it is made of and where this process keeps them.</summary>
internal abstract partial class HostType
{
    private static readonly (Type Type, string Name, Scalar Scalar)[] Primitives =
    [
        (typeof(bool), "bool", Scalar.Bool), (typeof(sbyte), "sbyte", Scalar.I8), (typeof(short), "short", Scalar.I16),
        (typeof(int), "int", Scalar.I32), (typeof(long), "long", Scalar.I64), (typeof(byte), "byte", Scalar.U8),
        (typeof(ushort), "ushort", Scalar.U16), (typeof(uint), "uint", Scalar.U32), (typeof(ulong), "ulong", Scalar.U64),
        (typeof(Half), "Half", Scalar.F16), (typeof(float), "float", Scalar.F32), (typeof(double), "double", Scalar.F64),
        (typeof(char), "char", Scalar.U16), (typeof(nint), "nint", Scalar.I64), (typeof(nuint), "nuint", Scalar.U64),
    ];

    private static readonly ConcurrentDictionary<Type, HostType> Known = new();

    private Func<Device, long[], DeviceArray>? allocate;

    protected HostType(Type type, int size, bool hasReferences)
    {
        (Type, Size, Name) = (type, size, Spelling(type));
        Leaves = hasReferences ? null : LeavesOf(type, size);
        IsScalar = Leaves is [{ Path: "" }];
    }

    public Type Type { get; }

    public int Size { get; }

    public string Name { get; }

    /// <summary>In the order of their declaration. Null if it holds more than numbers.</summary>
    public Leaf[]? Leaves { get; }

    public bool IsScalar { get; }

    public static HostType Of(Type type) => Known.GetOrAdd(type, static type =>
        (HostType)typeof(HostType<>).MakeGenericType(type).GetField(nameof(HostType<int>.Value))!.GetValue(null)!);

    public static HostType Of(Scalar scalar) => Of(Primitives.First(each => each.Scalar == scalar.Stored()).Type);

    /// <summary>The type that stands for a manifest's, unless that is a record.</summary>
    public static HostType? Of(DataType type) => type.IsScalar ? Of(type.Leaves[0].Type) : type.Name == "c128" ? HostType<Complex>.Value : null;

    public static Span<byte> BytesOf<T>(ref T value) => MemoryMarshal.CreateSpan(ref Unsafe.As<T, byte>(ref value), Unsafe.SizeOf<T>());

    /// <summary>A type as C# spells it without namespaces, which is also how the compiler names records and instances.</summary>
    public static string Spelling(Type type)
    {
        if (type.HasElementType) return Spelling(type.GetElementType()!) + (type.IsArray ? $"[{new string(',', type.GetArrayRank() - 1)}]" : "");
        string arguments = string.Join(", ", type.GenericTypeArguments.Select(Spelling));
        if (type.IsValueType && type.IsAssignableTo(typeof(ITuple))) return $"({arguments})";
        if (type == typeof(string) || type == typeof(object) || type == typeof(decimal)) return type.Name.ToLowerInvariant();
        return Array.Find(Primitives, each => each.Type == type).Name ?? NestedName(type) + (arguments == "" ? "" : $"<{arguments}>");
    }

    /// <summary>Its own name, after those of the classes around it, without what a compiler adds to generic and `file` types.</summary>
    public static string NestedName(Type type) =>
        (type.DeclaringType is { } outer && !type.IsGenericParameter ? NestedName(outer) + "." : "") + Decorations().Replace(type.Name, "");

    public abstract object? Box(ReadOnlySpan<byte> bytes);

    public abstract byte[] Unbox(object? value);

    public DeviceArray Allocate(Device device, long[] shape)
    {
        allocate ??= typeof(DeviceArray<>).MakeGenericType(Type).GetMethod(nameof(DeviceArray<int>.Allocate), BindingFlags.Static | BindingFlags.NonPublic)!
            .CreateDelegate<Func<Device, long[], DeviceArray>>();
        return allocate(device, shape);
    }

    public override string ToString() => Name;

    private static Leaf[]? LeavesOf(Type type, int size)
    {
        Type plain = type.IsEnum ? type.GetEnumUnderlyingType() : type;
        if (Array.Find(Primitives, each => each.Type == plain) is { Type: not null } primitive)
        {
            return primitive.Scalar.Size() == size ? [new("", primitive.Scalar, 0)] : null;
        }
        FieldInfo[] fields = [.. type.GetFields(BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic).OrderBy(each => each.MetadataToken)];
        bool repeats = type.IsDefined(typeof(InlineArrayAttribute)) || fields is [{ Name: "FixedElementField" }];
        List<Leaf> leaves = [];
        foreach (FieldInfo field in fields)
        {
            if (!field.FieldType.IsValueType || Of(field.FieldType) is not { Leaves: { } inner } member) return null;
            string name = field.Name.StartsWith('<') ? field.Name[1..field.Name.IndexOf('>')] : field.Name;
            int offset = repeats ? 0
                : Nullable.GetUnderlyingType(type) is not null ? (field == fields[0] ? 0 : size - member.Size)
                : OffsetOf(type, size, field, member);
            for (int k = 0; k < (repeats ? size / member.Size : 1); k++)
            {
                leaves.AddRange(inner.Select(leaf => leaf.Inside(name, offset + k * member.Size)));
            }
        }
        return [.. leaves];
    }

    /// <summary>.NET tells only where a field would be marshalled, so this sets all its bits and looks.</summary>
    private static int OffsetOf(Type type, int size, FieldInfo field, HostType member)
    {
        object whole = RuntimeHelpers.GetUninitializedObject(type);
        field.SetValue(whole, member.Box(Enumerable.Repeat(byte.MaxValue, member.Size).ToArray()));
        var holder = Array.CreateInstance(type, 1);
        holder.SetValue(whole, 0);
        return MemoryMarshal.CreateSpan(ref MemoryMarshal.GetArrayDataReference(holder), size).IndexOfAnyExcept((byte)0);
    }

    [GeneratedRegex(@"`\d+|<\w*>F[0-9A-F]+__")]
    private static partial Regex Decorations();
}

internal sealed class HostType<T>() : HostType(typeof(T), Unsafe.SizeOf<T>(), RuntimeHelpers.IsReferenceOrContainsReferences<T>())
{
    public static readonly HostType Value = new HostType<T>();

    public override object? Box(ReadOnlySpan<byte> bytes) => Unsafe.ReadUnaligned<T>(ref MemoryMarshal.GetReference(bytes[..Size]));

    public override byte[] Unbox(object? value)
    {
        var unboxed = (T)value!;
        return BytesOf(ref unboxed).ToArray();
    }
}
