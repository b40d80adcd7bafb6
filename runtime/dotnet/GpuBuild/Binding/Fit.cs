using System.Numerics;
using System.Runtime.CompilerServices;
using GpuBuild.Format;

namespace GpuBuild.Binding;

/// <summary>How a type of .NET stands for that of a parameter, or for that of its elements.</summary>
internal sealed class Fit
{
    public const int Never = int.MaxValue;

    private readonly Leaf[] ours, theirs;

    public Fit(HostType type, Parameter parameter)
    {
        (ours, theirs) = (type.Leaves ?? [], parameter.Type.Leaves);
        if (type.Leaves is null || ours.Length != theirs.Length) return;
        bool isValue = parameter.Kind == ParameterKind.Value;
        bool converts = isValue && !parameter.IsBits && (type.IsScalar || type.Type == typeof(Complex) || type.Type.IsAssignableTo(typeof(ITuple)));
        int[] costs = [.. ours.Zip(theirs, (from, to) => from.Type == to.Type.Stored() ? 0 : converts ? Conversion(from.Type, to.Type) : Never)];
        if (costs.Contains(Never)) return;
        string[] given = Names(ours), wanted = Names(theirs);
        if (!given.SequenceEqual(wanted) && given.Order().SequenceEqual(wanted.Order()))
        {
            Hint = ", whose fields are in another order";
        }
        else if (!isValue && (type.Size != parameter.Type.Size || !ours.Select(leaf => leaf.Offset).SequenceEqual(theirs.Select(leaf => leaf.Offset))))
        {
            Hint = ", whose fields .NET lays out otherwise: use a struct with sequential layout";
        }
        else
        {
            Cost = costs.DefaultIfEmpty().Max() + ((type.IsScalar ? parameter.Type.IsScalar : type.Name == parameter.Type.Name) ? 0 : 1);
        }
    }

    /// <summary>0 for the very type, more for a worse stand-in, or <see cref="Never"/>.</summary>
    public int Cost { get; } = Never;

    /// <summary>Why a type that looks right is not.</summary>
    public string Hint { get; } = "";

    /// <summary>The bits of a number as another type, or null if it is out of that one's range.</summary>
    public static long? Convert(Number number, Scalar type)
    {
        if (!type.IsFloat()) return !number.IsFloat && number.Integer >= type.Minimum() && number.Integer <= type.Maximum() ? (long)number.Integer : null;
        long bits = number.ToBits(type);
        return double.IsInfinity(Number.FromBits(type, bits).Real) && double.IsFinite(number.Real) ? null : bits;
    }

    /// <summary>Fills a value's slots. False if a number is out of range.</summary>
    public bool TryRead(ReadOnlySpan<byte> value, Span<long> slots)
    {
        for (int k = 0; k < ours.Length; k++)
        {
            Scalar from = ours[k].Type, to = theirs[k].Type.Stored();
            long bits = from.Read(value[ours[k].Offset..]);
            if ((from == to ? bits : Convert(Number.FromBits(from, bits), to)) is not long converted) return false;
            slots[k] = converted;
        }
        return true;
    }

    /// <summary>Widening is best, then narrowing, then making a float of an integer; and then the least change of size.</summary>
    private static int Conversion(Scalar from, Scalar to)
    {
        if (from.IsInteger() && to.IsFloat()) return 50 - to.Size();
        if (!(from.IsInteger() && to.IsInteger()) && !(from.IsFloat() && to.IsFloat())) return Never;
        bool widens = to.Size() > from.Size() && (to.IsSigned() || !from.IsSigned());
        return widens ? 2 + 2 * to.Size() + (to.IsSigned() ? 0 : 1) : 40 - 2 * to.Size() + (to.IsSigned() ? 0 : 1);
    }

    private static string[] Names(Leaf[] leaves) => Array.ConvertAll(leaves, leaf => Members.Normalised(leaf.Path));
}
