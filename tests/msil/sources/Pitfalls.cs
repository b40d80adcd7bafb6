// Each row of results is computed twice: from literals, and from the same values in an array.
using System;
using GpuBuild;

public static class Pitfalls
{
    public struct Cell { public bool On; public double W; public short K; }

    interface IApply { static abstract int Apply(int x); }
    struct Doubles : IApply { public static int Apply(int x) => 2 * x; }
    struct Negates : IApply { public static int Apply(int x) => -x; }

    static int Use<T>(int x) where T : IApply => T.Apply(x);

    static int Switch(int n)
    {
        switch (n)
        {
            case 5: return 50;
            case 6: return 60;
            case 7: return 70;
            case 8: return 80;
            default: return -1;
        }
    }

    static void Integers(Span<int> o, int u, byte p, byte q, bool c, int eleven, int four, int three)
    {
        byte r = c ? p : q;
        (o[0], o[1], o[2], o[3]) = ((byte)(uint)u, r, -eleven / four, -eleven % four);
        (o[4], o[5], o[6]) = (Switch(-three), Switch(four + three), Switch(three * three));
        (o[7], o[8]) = (Use<Doubles>(three), Use<Negates>(three));
    }

    static void Floats(Span<int> o, float nan, float huge, float big, double half)
    {
        (o[0], o[1]) = (!(nan < 1f) ? 5 : 6, nan >= 1f ? 5 : 6);
        (o[2], o[3], o[4]) = ((int)huge, (int)nan, (byte)big);
        (o[5], o[6]) = (double.IsNaN(Math.Max((double)nan, 3)) ? 1 : 0, (int)Math.Round(half));
        o[7] = float.IsNaN(Math.Max(nan, 3)) ? 1 : 0;
    }

    [Kernel]
    public static void Numbers(int[] n, float[] x, int[] o)
    {
        Integers(o, 456, 250, 1, true, 11, 4, 3);
        Floats(o.AsSpan(9), float.NaN, 1e20f, 300f, 2.5);
        Integers(o.AsSpan(17), n[0], (byte)n[1], (byte)n[2], n[2] > 0, n[3], n[4], n[5]);
        Floats(o.AsSpan(26), x[0], x[1], x[2], x[3]);
    }

    [Kernel]
    public static void Layouts(byte a, long b, bool c, double d, long[] o, Cell[] cells)
    {
        (o[0], o[1], o[2], o[3]) = (a, b, c ? 1 : 0, BitConverter.DoubleToInt64Bits(d));
        cells[0] = new Cell { On = true, W = 2.5, K = -3 };
        cells[1] = new Cell { On = !cells[2].On, W = cells[2].W + 1, K = (short)-cells[2].K };
    }
}
