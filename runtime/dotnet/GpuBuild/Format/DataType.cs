using System.Text.Json;

namespace GpuBuild.Format;

internal enum Scalar : byte { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, BF16, F8E4M3, F8E5M2 }

internal static class Scalars
{
    private static readonly Dictionary<string, Scalar> ByName = Enum.GetValues<Scalar>().ToDictionary(Name);

    private static ReadOnlySpan<byte> Sizes => [1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 4, 8, 2, 1, 1];

    public static Scalar Parse(JsonElement name) =>
        ByName.TryGetValue(name.Text(), out var scalar) ? scalar : throw new FormatException($"{name} is no type");

    public static string Name(this Scalar scalar) => scalar.ToString().ToLowerInvariant();

    public static int Size(this Scalar scalar) => Sizes[(int)scalar];

    public static bool IsSigned(this Scalar scalar) => scalar is >= Scalar.I8 and <= Scalar.I64;

    public static bool IsInteger(this Scalar scalar) => scalar is >= Scalar.I8 and <= Scalar.U64;

    public static bool IsFloat(this Scalar scalar) => scalar is >= Scalar.F16 and <= Scalar.F64;

    /// <summary>The type that holds it in .NET, which has only the bits of the floats that it lacks.</summary>
    public static Scalar Stored(this Scalar scalar) => scalar < Scalar.BF16 ? scalar : scalar.Size() == 2 ? Scalar.U16 : Scalar.U8;

    public static Int128 Minimum(this Scalar scalar) => scalar.IsSigned() ? -1L << (8 * scalar.Size() - 1) : 0;

    public static Int128 Maximum(this Scalar scalar) =>
        scalar == Scalar.Bool ? 1 : ulong.MaxValue >> (64 - 8 * scalar.Size() + (scalar.IsSigned() ? 1 : 0));

    /// <summary>The bits of a value in memory, as a slot holds them.</summary>
    public static long Read(this Scalar scalar, ReadOnlySpan<byte> bytes) => scalar.Size() switch
    {
        1 => scalar == Scalar.Bool && bytes[0] != 0 ? 1 : bytes[0],
        2 => BitConverter.ToUInt16(bytes),
        4 => BitConverter.ToUInt32(bytes),
        _ => BitConverter.ToInt64(bytes),
    };

    public static void Write(this Scalar scalar, Span<byte> bytes, long bits)
    {
        for (int k = 0; k < scalar.Size(); k++) bytes[k] = (byte)(bits >> 8 * k);
    }
}

/// <summary>One scalar inside a value: its dotted path, and its offset in bytes.</summary>
internal readonly record struct Leaf(string Path, Scalar Type, int Offset)
{
    public Leaf Inside(string field, int offset) => new(Path == "" ? field : $"{field}.{Path}", Type, offset + Offset);
}

/// <summary>A number or a record, as its scalars in field order.</summary>
internal class DataType(string name, int size, int alignment, Leaf[] leaves)
{
    private const int MostLeaves = 1 << 20;

    public string Name => name;

    public int Size => size;

    public int Alignment => alignment;

    public Leaf[] Leaves => leaves;

    public bool IsScalar { get; } = leaves is [{ Path: "" }];

    public static DataType Parse(JsonElement type)
    {
        if (type.IsText())
        {
            if (type.Text() is not ("c64" or "c128"))
            {
                Scalar scalar = Scalars.Parse(type);
                return new(type.Text(), scalar.Size(), scalar.Size(), [new("", scalar, 0)]);
            }
            Scalar part = type.Text() == "c64" ? Scalar.F32 : Scalar.F64;
            return new(type.Text(), 2 * part.Size(), part.Size(), [new("real", part, 0), new("imag", part, part.Size())]);
        }
        int size = type.At("size").Count();
        List<Leaf> leaves = [];
        foreach (JsonElement field in type.At("fields").EnumerateArray())
        {
            DataType member = Parse(field[1]);
            long offset = field[2].Count();
            long count = field[3].ValueKind switch
            {
                JsonValueKind.Null => 1,
                JsonValueKind.Array => field[3].Map(extent => extent.Count()).Aggregate((a, b) => checked(a * b)),
                _ => field[3].Count(),
            };
            Json.Require(offset + count * member.Size <= size, "a field is misplaced");
            if (leaves.Count + count * Math.Max(member.Leaves.Length, 1) > MostLeaves) throw new NotSupportedException("so large a struct");
            for (long k = 0; k < count; k++)
            {
                leaves.AddRange(member.Leaves.Select(leaf => leaf.Inside(field[0].Text(), (int)(offset + k * member.Size))));
            }
        }
        return new(type.At("name").Text(), size, type.At("alignment").Count(1), [.. leaves]);
    }

    public override string ToString() => Name;
}
