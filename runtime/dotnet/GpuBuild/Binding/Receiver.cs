using System.Numerics;
using GpuBuild.Format;

namespace GpuBuild.Binding;

/// <summary>How a caller takes what a kernel returns: into a variable of its own, as objects, or not at all.</summary>
internal readonly ref struct Receiver(HostType? type, Span<byte> variable, bool boxes = false)
{
    private readonly Span<byte> variable = variable;

    public bool Boxes => boxes;

    /// <summary>The results become one object of a type, or without that one object each.</summary>
    public static Receiver Boxing(HostType? type) => new(type, type is null ? default : new byte[type.Size], boxes: true);

    /// <summary>Throws unless it can take these results.</summary>
    public void Check(string kernel, Returns returns)
    {
        if (type is null) return;
        bool fits = type.Leaves?.Length == returns.Scalars.Length;
        for (int k = 0; fits && k < returns.Scalars.Length; k++) fits = type.Leaves![k].Type == returns.Scalars[k].Stored();
        if (!fits) throw new ArgumentException($"{kernel} returns {returns}, and not {type}");
    }

    /// <summary>Takes the bits of each result. If it boxes, it adds them to the outputs, and gives all of that.</summary>
    public object? Take(Returns returns, ReadOnlySpan<long> bits, List<object?>? outputs)
    {
        if (type is not null)
        {
            for (int k = 0; k < bits.Length; k++) type.Leaves![k].Type.Write(variable[type.Leaves[k].Offset..], bits[k]);
            outputs?.Add(type.Box(variable));
        }
        else if (outputs is not null)
        {
            foreach (DataType each in returns.Types)
            {
                Scalar part = each.Leaves[0].Type;
                outputs.Add(each.IsScalar
                    ? HostType.Of(part).Box(BitConverter.GetBytes(bits[0]))
                    : new Complex(Number.FromBits(part, bits[0]).Real, Number.FromBits(part, bits[1]).Real));
                bits = bits[each.Leaves.Length..];
            }
        }
        return outputs is null or [] ? null : outputs is [var only] ? only : outputs.ToArray();
    }
}
