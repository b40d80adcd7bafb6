using System.Globalization;
using System.Text.Json;

namespace GpuBuild.Format;

/// <summary>What a register of a plan or a guard holds: a whole number, or a float.</summary>
internal readonly struct Number
{
    private Number(Int128 integer, bool isFloat) => (Integer, IsFloat) = (integer, isFloat);

    /// <summary>The value of a whole number, or the bits of a double.</summary>
    public Int128 Integer { get; }

    public bool IsFloat { get; }

    public double Real => IsFloat ? BitConverter.Int64BitsToDouble((long)Integer)
        : Integer <= long.MaxValue ? (long)Integer
        : 2.0 * (long)(Integer >> 1 | Integer & 1); // .NET 8 rounds a large ulong twice.

    public bool IsTrue => IsFloat ? Real != 0 : Integer != 0;

    public static implicit operator Number(Int128 value) => new(value, false);

    public static implicit operator Number(long value) => new(value, false);

    public static implicit operator Number(bool value) => new(value ? 1 : 0, false);

    public static Number Of(double value) => new(BitConverter.DoubleToInt64Bits(value), true);

    /// <summary>The value of a type that the low bits stand for.</summary>
    public static Number FromBits(Scalar type, long bits) => type switch
    {
        Scalar.I32 => (long)(int)bits,
        Scalar.I64 => bits,
        Scalar.U64 => (Int128)(ulong)bits,
        Scalar.Bool => (byte)bits != 0,
        Scalar.I8 => (long)(sbyte)bits,
        Scalar.I16 => (long)(short)bits,
        Scalar.F16 => Of((double)BitConverter.Int16BitsToHalf((short)bits)),
        Scalar.F32 => Of(BitConverter.Int32BitsToSingle((int)bits)),
        Scalar.F64 => Of(BitConverter.Int64BitsToDouble(bits)),
        _ => bits & (1L << 8 * type.Size()) - 1,
    };

    /// <summary>A stored constant: an integer, or a float as Python's `float.hex` writes it.</summary>
    public static Number Parse(JsonElement stored)
    {
        if (stored.ValueKind is JsonValueKind.True or JsonValueKind.False) return stored.GetBoolean();
        if (!stored.IsText()) return Int128.Parse(stored.GetRawText(), CultureInfo.InvariantCulture);
        string text = stored.Text();
        double magnitude = text.TrimStart('-').Split('x', '.', 'p') switch
        {
            ["inf"] => double.PositiveInfinity,
            ["nan"] => double.NaN,
            ["0", var whole, var fraction, var exponent] => Math.ScaleB(
                Convert.ToInt64(whole + fraction, 16), int.Parse(exponent, CultureInfo.InvariantCulture) - 4 * fraction.Length),
            _ => throw new FormatException($"{text} is no float"),
        };
        return Of(text[0] == '-' ? -magnitude : magnitude);
    }

    /// <summary>The bits of the nearest value of a float type, or the low bits of a whole number.</summary>
    public long ToBits(Scalar type) => type switch
    {
        Scalar.F16 => BitConverter.HalfToUInt16Bits((Half)Real),
        Scalar.F32 => BitConverter.SingleToUInt32Bits((float)Real),
        Scalar.F64 => BitConverter.DoubleToInt64Bits(Real),
        _ => (long)Integer,
    };

    public override string ToString() => IsFloat ? PythonFormat.Value(this, Scalar.F64, "") : Integer.ToString(CultureInfo.InvariantCulture);
}
