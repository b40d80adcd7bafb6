// Kernels whose parameters, threads or results are the point.
using System;
using System.Linq;
using System.Numerics;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;
using GpuBuild;

namespace Größe;

public struct Cell { public bool On; public double W; public short K; }
public enum Mode : short { Off, On = -7 }
[InlineArray(3)] public struct Three { ushort item; }
public record struct Nested(Mode Mode, Cell Cell, Three Items, Vector2 Where, (byte, float) Pair);

public static class Parameters
{
    /// <summary>Changes every <see cref="Cell"/>, if 1 &lt; 2.</summary>
    [Kernel]
    public static void Cells(Cell[] cells, Cell extra)
    {
        for (int i = 0; i < cells.Length; i++)
        {
            ref Cell cell = ref cells[i];
            if (cell.On) cell.W += extra.W; else cell = extra with { K = (short)(cell.K - 1) };
        }
    }

    [Kernel]
    public static void Mixed(byte a, long b, bool c, double d, long[] result)
    {
        result[0] = a; result[1] = b; result[2] = c ? 1 : 0; result[3] = BitConverter.DoubleToInt64Bits(d);
    }

    [Kernel]
    public static void Narrow(sbyte a, ushort b, char c, uint d, ulong e, Half f, nint g, Mode h, double[] result)
    {
        a--; b++;
        result[0] = a; result[1] = b; result[2] = c; result[3] = d; result[4] = e; result[5] = (double)f; result[6] = g;
        result[7] = (double)h;
    }

    [Kernel]
    public static void Records(Nested[] items, int k)
    {
        Three three = items[0].Items;
        three[k] += (ushort)items[1].Cell.K;
        items[1] = items[0] with { Items = three, Mode = Mode.On, Where = items[1].Where * 2 };
    }

    [Kernel]
    public static void Ranks(float[,] plane, int[,,] cube, bool[] flags, Half[] halves)
    {
        for (int i = 0; i < cube.GetLength(0); i++)
            for (int j = 0; j < cube.GetLength(1); j++)
                for (int k = 0; k <= cube.GetUpperBound(2); k++)
                    cube[i, j, k] += (int)plane[j, k] * (flags[i] ? i + 1 : -1);
        flags[0] = plane.Length > cube.Length;
        halves[1] *= halves[0];
    }

    [Kernel]
    public static void Spans(ReadOnlySpan<int> from, Span<int> to, in Cell by)
    {
        from.CopyTo(to[by.K..]);
    }

    [Kernel]
    public static void Axpy<T>(T a, T[] x, T[] y) where T : INumber<T>, new()
    {
        for (int i = Gpu.GlobalIdx.X; i < y.Length; i += Gpu.GlobalDim.X) y[i] += a * x[i] + new T();
    }

    [Kernel] public static void Roots<T>(T[] x) where T : IRootFunctions<T> => x[0] = T.Sqrt(x[0]);
    [Kernel] public static void Shifts<T>(T[] x) where T : IBinaryInteger<T> => x[0] <<= 1;
    [Kernel(For = [typeof(Half), typeof(Cell), typeof((int, Cell))])] public static void Copies<T>(T[] x) => x[1] = x[0];
    [Kernel] public static void Overloaded(int[] x) => x[0] = 1;
    [Kernel] public static void Overloaded(float[] x) => x[0] = 2;

    public static class Inner
    {
        [Kernel(Exact = true)] public static void Exact(float[] x) => x[2] = x[0] * x[0] - x[1];
    }

    static void Unmarked(int[] x) => x[0] = 5;
}

public static class Threads
{
    [Kernel]
    public static void Positions(int[,,] found)
    {
        var (x, y, z) = Gpu.GlobalIdx;
        Dim3 thread = Gpu.ThreadIdx;
        found[z, y, x] = thread.X + 10 * thread.Y + 100 * Gpu.BlockIdx.Z + 1000 * Gpu.BlockDim.Y + 10000 * Gpu.GridDim.X
            + 100000 * Gpu.GlobalDim.Y + 1000000 * Gpu.Lane;
    }

    [Kernel(Block = [8, 4])]
    public static void Transpose(float[,] from, float[,] to)
    {
        var tile = Gpu.Shared<float>(4, 8);
        int x = Gpu.ThreadIdx.X, y = Gpu.ThreadIdx.Y, k = y * 8 + x;
        tile[y, x] = from[Gpu.GlobalIdx.Y, Gpu.GlobalIdx.X];
        Gpu.Barrier();
        to[Gpu.BlockIdx.X * 8 + k / 4, Gpu.BlockIdx.Y * 4 + k % 4] = tile[k % 4, k / 4];
    }

    static int Scan(int[] shared, int t)
    {
        for (int step = 1; step < shared.Length; step *= 2)
        {
            Gpu.Barrier();
            int before = t >= step && step > 0 ? shared[t - step] : 0;
            Gpu.Barrier();
            shared[t] += before;
        }
        return shared[t];
    }

    [Kernel]
    public static void Scans(int[] x)
    {
        var shared = Gpu.Shared<int>();
        shared[Gpu.ThreadIdx.X] = x[Gpu.GlobalIdx.X];
        x[Gpu.GlobalIdx.X] = Scan(shared, Gpu.ThreadIdx.X);
    }

    [Kernel]
    public static void Warps(int[] x, int[,] result)
    {
        int t = Gpu.GlobalIdx.X, v = x[t], steps = 0;
        // The lanes leave this loop one by one, and must be together again after it.
        while (true) { if (steps >= t % 5) break; steps++; }
        result[0, t] = Gpu.Shuffle(v, 3);
        result[1, t] = Gpu.ShuffleUp((short)v, 1);
        result[2, t] = (int)Gpu.ShuffleDown((v, 0.5f * v), 2).Item2;
        result[3, t] = Gpu.ShuffleXor(v > 0, 1) ? 1 : 0;
        result[4, t] = (int)Gpu.Ballot(v > 0);
        result[5, t] = (Gpu.WarpAny(t == 40) ? 1 : 0) + (Gpu.WarpAll(t != 40) ? 2 : 0);
        result[6, t] = Gpu.WarpSum(v + steps);
        result[7, t] = Gpu.BlockSum(v);
    }

    [Kernel]
    public static void Joins(int[] x, int[,] result)
    {
        int t = Gpu.ThreadIdx.X, v = x[t];
        if (t % 7 == 3) return;
        result[0, t] = Gpu.BlockScan(v > 0 ? 1 : 0, (a, b) => a + b);
        result[1, t] = Gpu.BlockReduce((v, t), (a, b) => b.Item1 > a.Item1 ? b : a).Item2;
        result[2, t] = (int)Gpu.WarpScan((Half)v, Half.Max);
        result[3, t] = (int)Gpu.WarpReduce((uint)v, Math.Max);
    }

    [Kernel]
    public static void Atomics(int[] x, int[] ints, uint[] tickets, float[] reals)
    {
        int t = Gpu.GlobalIdx.X, v = x[t];
        Gpu.AtomicAdd(ref ints[0], v); Gpu.AtomicMin(ref ints[1], v); Gpu.AtomicMax(ref ints[2], v);
        Gpu.AtomicXor(ref ints[3], v); Interlocked.Or(ref ints[4], 1 << t % 20); Gpu.AtomicAnd(ref ints[5], ~(1 << t % 9));
        tickets[1 + t] = Interlocked.Increment(ref tickets[0]);
        Interlocked.Add(ref ints[6], Interlocked.CompareExchange(ref ints[7], 5, 0) == 0 ? 1 : 0);
        Interlocked.Add(ref ints[8], Gpu.AtomicCas(ref ints[9], 0, 6) == 0 ? 1 : 0);
        Gpu.AtomicAdd(ref ints[10], Gpu.AtomicExchange(ref ints[11], 1));
        Gpu.AtomicAdd(ref reals[v & 1], v);
        Gpu.Fence();
        Volatile.Write(ref x[t], Volatile.Read(ref x[t]) + 1);
    }
}

public static class Parallels
{
    [Kernel]
    public static float Dot(float[] x, float[] y)
    {
        float total = 0;
        Gpu.ForAll(x.Length, i => total += x[i] * y[i]);
        return total;
    }

    [Kernel]
    public static (float Least, int Most, int Count, bool Any) Summary(float[] x, int from)
    {
        float least = float.PositiveInfinity;
        int most = int.MinValue, count = 0;
        bool any = false;
        Parallel.For(from, x.Length, i =>
        {
            least = Math.Min(least, x[i]);
            if ((int)x[i] > most) most = (int)x[i];
            if (x[i] < 0) return;
            Interlocked.Increment(ref count);
            any |= x[i] == 3;
        });
        return (least, most, count, any);
    }

    [Kernel]
    public static void Product(float[,] a, float[,] b, float[,] c)
    {
        Gpu.ForAll(c.GetLength(0), c.GetLength(1), (i, j) =>
        {
            float sum = 0;
            for (int k = 0; k < b.GetLength(0); k++) sum += a[i, k] * b[k, j];
            c[i, j] = sum;
        });
    }

    [Kernel]
    public static void Histogram(float[] x, int[] counts)
    {
        Gpu.ForAll(counts.Length, k => counts[k] = 0);
        Gpu.ForAll(x.Length, i => counts[(int)x[i] & 7]++);
    }

    [Kernel]
    public static void Centre(float[] x)
    {
        Vector2 sums = default;
        Parallel.For(0, x.Length, i => sums += new Vector2(x[i], 1));
        Parallel.For(0L, x.Length, i => x[i] -= MathF.Floor(sums.X / sums.Y));
    }
}
