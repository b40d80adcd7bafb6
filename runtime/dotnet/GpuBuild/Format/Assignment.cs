using System.Numerics;
using System.Text.Json;

namespace GpuBuild.Format;

/// <summary>A `set` step of a plan or a guard. Each operation means what the IR's of that name does.</summary>
internal sealed class Assignment
{
    private const string AnyType = "copy select eq ne lt le gt ge";
    private const string OnBools = "and or xor min max not convert";
    private const string OnFloats = "add sub mul neg abs div convert floor ceil trunc";
    private const string OnIntegers =
        OnBools + " add sub mul neg abs quot rem flat_index shl shr mul_high popcount clz ctz reverse_bits";
    private const string OnUnbounded = "add sub mul floor_div mod apart";
    private const string Unary = "copy not convert neg abs floor ceil trunc popcount clz ctz reverse_bits";

    private readonly Operation operation;
    private readonly Scalar type;
    private readonly bool isUnbounded;
    private readonly int[] operands;

    /// <summary>Reads a step whose operands are among so many registers. Only a guard has the type `int`.</summary>
    public Assignment(JsonElement step, int registers, bool isGuard)
    {
        string name = step[2].Text();
        bool Among(string names) => names.Split(' ').Contains(name);
        isUnbounded = isGuard && step[3].Text() == "int";
        type = isUnbounded || Among(AnyType) ? Scalar.I64 : Scalars.Parse(step[3]);
        string known = isUnbounded ? OnUnbounded : type == Scalar.Bool ? OnBools : type.IsFloat() ? OnFloats : type.IsInteger() ? OnIntegers : AnyType;
        Json.Require(Among(AnyType) || Among(known), $"there is no operation `{name}` on {step[3]}");
        operation = Enum.Parse<Operation>(name.Replace("_", ""), ignoreCase: true);
        Target = step[1].Below(isGuard ? registers + 1 : registers);
        operands = [.. step.EnumerateArray().Skip(4).Select(register => register.Below(registers))];
        int count = operands.Length;
        Json.Require(
            name == "apart" ? count > 0 && count % 3 == 0
            : isGuard && Among("and or add sub mul") && (isUnbounded || type == Scalar.Bool) ? count > 0
            : count == (Among(Unary) ? 1 : Among("select flat_index") ? 3 : 2),
            $"`{name}` has wrong operands");
    }

    private enum Operation
    {
        Copy, Select, Eq, Ne, Lt, Le, Gt, Ge, And, Or, Xor, Min, Max, Not, Convert, Add, Sub, Mul, Neg, Abs, Div, Floor, Ceil,
        Trunc, Quot, Rem, FlatIndex, Shl, Shr, MulHigh, Popcount, Clz, Ctz, ReverseBits, FloorDiv, Mod, Apart,
    }

    public int Target { get; }

    /// <summary>Whether no written span overlaps another. Each is an address, bytes, and 1 if it is written.</summary>
    public static bool AreApart(ReadOnlySpan<Int128> spans)
    {
        for (int j = 0; j < spans.Length; j += 3)
        {
            for (int k = 0; k < j; k += 3)
            {
                bool matters = spans[j + 1] != 0 && spans[k + 1] != 0 && (spans[j + 2] != 0 || spans[k + 2] != 0);
                if (matters && spans[j] < spans[k] + spans[k + 1] && spans[k] < spans[j] + spans[j + 1]) return false;
            }
        }
        return true;
    }

    /// <summary>Sets the target. Only with the type `int` can it overflow, which it does past 128 bits.</summary>
    public void Run(Span<Number> registers)
    {
        Number a = registers[operands[0]], b = registers[operands[operands.Length > 1 ? 1 : 0]];
        registers[Target] = operation switch
        {
            Operation.Copy => a,
            Operation.Select => a.IsTrue ? b : registers[operands[2]],
            <= Operation.Ge => a.IsFloat || b.IsFloat ? Compare(a.Real, b.Real) : Compare(a.Integer, b.Integer),
            _ when isUnbounded => OnWholeNumbers(registers),
            _ when type == Scalar.Bool => OnTruthValues(registers),
            _ when type.IsFloat() => Number.FromBits(type, Number.Of(OnReals(a.Real, b.Real)).ToBits(type)),
            Operation.Convert when a.IsFloat => Int128.Clamp(Int128.CreateSaturating(a.Real), type.Minimum(), type.Maximum()),
            _ => Number.FromBits(type, LowBits(a.Integer, b.Integer, (long)registers[operands[^1]].Integer)),
        };
    }

    private bool Compare<T>(T a, T b) where T : IComparisonOperators<T, T, bool> => operation switch
    {
        Operation.Eq => a == b,
        Operation.Ne => a != b,
        Operation.Lt => a < b,
        Operation.Le => a <= b,
        Operation.Gt => a > b,
        _ => a >= b,
    };

    private bool OnTruthValues(Span<Number> registers)
    {
        int count = 0;
        foreach (int operand in operands) count += registers[operand].IsTrue ? 1 : 0;
        return operation switch
        {
            Operation.And or Operation.Min => count == operands.Length,
            Operation.Xor => count == 1,
            Operation.Not => count == 0,
            _ => count > 0,
        };
    }

    private double OnReals(double a, double b) => operation switch
    {
        Operation.Add => a + b,
        Operation.Sub => a - b,
        Operation.Mul => a * b,
        Operation.Div => a / b,
        Operation.Neg => -a,
        Operation.Abs => Math.Abs(a),
        Operation.Floor => Math.Floor(a),
        Operation.Ceil => Math.Ceiling(a),
        Operation.Trunc => Math.Truncate(a),
        _ => a,
    };

    private long LowBits(Int128 a, Int128 b, long c)
    {
        int bits = 8 * type.Size(), unused = 64 - bits;
        long x = (long)a, y = (long)b;
        bool isPlain = x >= 0 && y > 0;
        return operation switch
        {
            Operation.Add => x + y,
            Operation.Sub => x - y,
            Operation.Mul => x * y,
            Operation.Neg => -x,
            Operation.Abs => a < 0 ? -x : x,
            Operation.Quot => isPlain ? x / y : y == 0 ? 0 : (long)(a / b),
            Operation.Rem => isPlain ? x % y : y == 0 ? 0 : (long)(a % b),
            Operation.Min => a < b ? x : y,
            Operation.Max => a > b ? x : y,
            Operation.And => x & y,
            Operation.Or => x | y,
            Operation.Xor => x ^ y,
            Operation.Not => ~x,
            Operation.FlatIndex => x * y + c,
            Operation.Shl => x << (int)(y & bits - 1),
            Operation.Shr => (long)(a >> (int)(y & bits - 1)),
            Operation.MulHigh => (long)(a * b >> bits),
            Operation.Popcount => long.PopCount(x << unused),
            Operation.Clz => Math.Min(long.LeadingZeroCount(x << unused), bits),
            Operation.Ctz => Math.Min(long.TrailingZeroCount(x), bits),
            Operation.ReverseBits => Reversed(x << unused),
            _ => x,
        };
    }

    private static long Reversed(long bits)
    {
        long result = 0;
        for (int k = 0; k < 64; k++) result = result << 1 | bits >> k & 1;
        return result;
    }

    private Number OnWholeNumbers(Span<Number> registers)
    {
        Span<Int128> values = stackalloc Int128[operands.Length];
        for (int k = 0; k < values.Length; k++) values[k] = registers[operands[k]].Integer;
        if (operation == Operation.Apart) return AreApart(values);
        Int128 a = values[0];
        foreach (Int128 b in values[1..])
        {
            a = operation switch
            {
                Operation.Add => checked(a + b),
                Operation.Sub => checked(a - b),
                Operation.Mul => checked(a * b),
                Operation.FloorDiv => b == 0 ? 0 : a / b - (a % b != 0 && a < 0 != b < 0 ? 1 : 0),
                _ => b == 0 ? 0 : a % b + (a % b != 0 && a < 0 != b < 0 ? b : 0),
            };
        }
        return a;
    }
}
