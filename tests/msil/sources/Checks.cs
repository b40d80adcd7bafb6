// What .NET throws for. Each is a KernelError.
using System;
using System.Diagnostics;
using System.Linq;
using GpuBuild;

public static class Checks
{
    class Mine(string why) : Exception(why);

    static int Positive(int n) => n > 0 ? n : throw new ArgumentException($"{n} is not {{positive}}");

    [Kernel]
    public static void Run(int[] x, int[,] grid, int test, int a, int b)
    {
        x[0] = test switch
        {
            0 => x[a],
            1 => grid[a, b],
            2 => a / b,
            3 => checked(a + b),
            4 => checked(a - b),
            5 => checked(a * b),
            6 => (int)checked((uint)a * (uint)b),
            7 => checked((byte)a),
            8 => checked((int)(a * (float)b)),
            9 => Positive(a),
            10 => x.AsSpan(a, b).Length,
            11 => x.Where(n => n > a).Max(),
            12 => (a > 0 ? x : null).Length,
            13 => Asserts(a),
            14 => a > 0 ? 1 : throw new Mine(b > 0 ? "one reason" : "another, " + b),
            15 => Guarded(a),
            16 => unchecked(a * b) + Math.Abs(a),
            17 => Enumerable.Range(a, b).Count(),
            18 => new Index(a).GetOffset(3),
            19 => int.CopySign(a, b),
        };
    }

    static int Asserts(int a)
    {
        Debug.Assert(a != 1);
        Debug.Assert(a != 2, $"a is {a / 4.0f:F2}");
        return a;
    }

    static int Guarded(int count)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(count);
        return count;
    }

    [Kernel(Checked = false)]
    public static void OptsOut(int[] x, int a) => x[0] = checked(a + 1);

    [Kernel]
    public static void Prints(int n, float x)
    {
        Console.WriteLine($"{n} and {x:F1}, {(n, -n)}");
        Console.WriteLine("{1} {0}", n, "first");
    }
}
