using System.Collections;
using System.Globalization;
using System.Numerics;
using System.Reflection;
using System.Runtime.CompilerServices;
using GpuBuild.Format;

namespace GpuBuild.Binding;

/// <summary>Takes apart the tuples and classes that are given for bundles, and the defaults of a manifest.</summary>
internal static class Members
{
    /// <summary>A name without what only tells one language's style from another's.</summary>
    public static string Normalised(string name) => name.Replace("_", "").ToUpperInvariant();

    /// <summary>Finds one member: by position in a tuple or a list, and by name in anything else.</summary>
    public static bool TryGet(object? bundle, MemberStep step, out object? member)
    {
        (bool found, member) = bundle switch
        {
            ITuple tuple => tuple.Length == step.Count ? (true, tuple[step.Position]) : default,
            IList list and not Array { Rank: > 1 } => list.Count == step.Count ? (true, list[step.Position]) : default,
            not null when step.Names is { } names => Named(bundle, names[step.Position]),
            _ => default,
        };
        return found;
    }

    /// <summary>A value's default, as the bits of its slots.</summary>
    public static long[] SlotsOf(object? stored, DataType type)
    {
        List<Number> numbers = [.. Numbers(stored)];
        if (type.Name is "c64" or "c128" && numbers.Count == 1) numbers.Add(0L);
        Json.Require(numbers.Count == type.Leaves.Length, "a default is not of its type");
        return [.. numbers.Zip(type.Leaves, (number, leaf) => leaf.Type != leaf.Type.Stored()
            ? throw new NotSupportedException($"a default of the type {leaf.Type.Name()}")
            : Fit.Convert(number, leaf.Type) ?? throw new FormatException("a default is out of range"))];
    }

    private static IEnumerable<Number> Numbers(object? stored) => stored switch
    {
        object?[] items => items.SelectMany(Numbers),
        Complex complex => [Number.Of(complex.Real), Number.Of(complex.Imaginary)],
        double real => [Number.Of(real)],
        ulong large => [(Int128)large],
        long or bool => [Convert.ToInt64(stored, CultureInfo.InvariantCulture)],
        _ => throw new FormatException("a default is no number"),
    };

    private static (bool, object?) Named(object bundle, string name) =>
        bundle.GetType().GetMembers(BindingFlags.Public | BindingFlags.Instance).Where(each => Normalised(each.Name) == Normalised(name)).ToArray() switch
        {
            [FieldInfo field] => (true, field.GetValue(bundle)),
            [PropertyInfo { CanRead: true } property] when property.GetIndexParameters() is [] => (true, property.GetValue(bundle)),
            _ => default,
        };
}
