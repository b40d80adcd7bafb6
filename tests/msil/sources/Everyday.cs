// Everyday C#. Each kernel that takes `x` and `y` is compared with .NET.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.Collections.Immutable;
using System.Linq;
using System.Numerics;
using System.Threading;
using System.Threading.Tasks;
using GpuBuild;

public static class Everyday
{
    static readonly object Gate = new();
    static readonly Lock Newer = new();
    static readonly ParallelOptions Shared = new() { MaxDegreeOfParallelism = 4 };

    [Kernel] public static void Loops(int[] x, long[] y)
    {
        long sum = 0, squares = 0, pieces = 0;
        var options = new ParallelOptions { MaxDegreeOfParallelism = Environment.ProcessorCount };
        Parallel.For(0, x.Length, options, () => 0L, (i, _, own) => own + x[i], own => Interlocked.Add(ref sum, own));
        Parallel.ForEach(x, Shared, v => Interlocked.Add(ref squares, v * v));
        Parallel.ForEach(Partitioner.Create(3, x.Length, 7), range =>
        {
            for (int i = range.Item1; i < range.Item2; i++) Interlocked.Add(ref pieces, x[i] * (i - range.Item1));
        });
        Parallel.ForEach(Enumerable.Range(3, 4).Select(k => k * k), (v, _, position) => y[3 + position] = v);
        Parallel.For(0, x.Length, () => new int[8], (i, _, counts) => { counts[x[i] & 7]++; return counts; },
            counts => { for (int k = 0; k < 8; k++) Interlocked.Add(ref y[8 + k], counts[k]); });
        (y[0], y[1], y[2]) = (sum, squares, pieces);
    }

    [Kernel] public static void Locks(int[] x, long[] y)
    {
        long sum = 0;
        int best = -1, where = 0;
        var own = new object();
        Parallel.For(0, x.Length, i => { lock (Gate) { sum += x[i]; y[8 + (x[i] & 7)] += i; } });
        Parallel.For(0, x.Length, i => { lock (own) if (x[i] > best) { best = x[i]; where = i; } });
        Parallel.ForEach(x, () => 0, (v, _, part) => Math.Max(part, v % 100), part => { lock (Newer) y[3] = Math.Max(y[3], part); });
        (y[0], y[1], y[2]) = (sum, best, where);
    }

    [Kernel] public static void Racing(int[] x, long[] y)
    {
        Parallel.For(0, x.Length, i => { lock (y) y[x[i] & 3] = (y[x[i] & 3] * 3) % 1000003 + 1; });
        Parallel.For(5, y.Length, new ParallelOptions { MaxDegreeOfParallelism = 1 }, i => y[i] = y[i - 1] * 2 + 1);
    }

    static int Gcd(int a, int b) => b == 0 ? a : Gcd(b, a % b);
    static T Power<T>(T x, int n, T result) where T : INumber<T> => n == 0 ? result : Power(x * x, n / 2, n % 2 == 1 ? result * x : result);
    static int Find(ReadOnlySpan<int> items, int wanted, int skipped = 0)
    {
        if (items.Length <= 1) return skipped;
        int half = items.Length / 2;
        if (items[half] > wanted) return Find(items[..half], wanted, skipped);
        return Find(items[half..], wanted, skipped + half);
    }
    static void Steps(int n, ref long count) { if (n <= 1) return; count++; Steps(n % 2 == 0 ? n / 2 : 3 * n + 1, ref count); }

    [Kernel] public static void Recursion(int[] x, long[] y) => Gpu.ForAll(y.Length, i =>
    {
        long count = 0;
        Steps(x[i], ref count);
        y[i] = Gcd(x[i], x[i + 1]) + 7 * Power(3L, x[i] & 15, 1L) + 100 * Find([1, 200, 500, 900, 2000], x[i]) + 1000 * count;
    });

    [Kernel] public static (int, Complex) Turn(Complex[] z, Complex by, int count = 2, double gain = 0.5)
    {
        Complex total = 0;
        Gpu.ForAll(count, i => total += z[i] *= by * gain);
        return (count, total);
    }

    [Kernel] public static void Lengths(Vector3[] points, float[] y) => Gpu.ForAll(points.Length, i => { y[i] = points[i].Length(); points[i] *= 2; });
    [Kernel] public static void Lengths(Vector2[] points, float[] y) => Gpu.ForAll(points.Length, i => y[i] = -points[i].Length());

    const string Bases = "ACGT";
    static readonly ImmutableArray<int> Primes = [2, 3, 5, 7], Squares = Enumerable.Range(0, 8).Select(k => k * k).ToImmutableArray();
    static readonly ImmutableArray<ImmutableArray<short>> Pairs = ImmutableArray.Create(ImmutableArray.Create<short>(4, 5), []);
    static readonly List<Vector2> Points = new() { new(1, 2), new(3, 4) };
    static readonly List<int> Fibonacci = [1, 1];
    static readonly int[][] Pascal = new int[6][];
    static readonly List<byte[][]> Nested = [[[1], [2, 3]], [[], [4, 5, 6]]];

    static Everyday()
    {
        while (Fibonacci.Count < 20) Fibonacci.Add(Fibonacci[^1] + Fibonacci[^2]);
        Fibonacci.AddRange(Primes);
        Fibonacci.Sort();
        for (int n = 0; n < Pascal.Length; n++)
        {
            Pascal[n] = new int[n + 1];
            for (int k = 0; k <= n; k++) Pascal[n][k] = k == 0 || k == n ? 1 : Pascal[n - 1][k - 1] + Pascal[n - 1][k];
        }
    }

    [Kernel] public static void Tables(int[] x, long[] y) => Gpu.ForAll(y.Length, i =>
    {
        long total = 0;
        void Add(long value) => total = total * 31 + value;
        int k = x[i];
        Add(Bases[k & 3] + (k > 1500 ? "{é}" : "xy")[k & 1] + Bases.IndexOf((char)('A' + k % 8)) + Bases.AsSpan(1).Length);
        foreach (char c in Bases) Add(c);
        Add(Primes[k % Primes.Length] + Squares.Where(v => v < k % 50).Sum() + Squares.AsSpan()[k & 7] + Primes.IndexOf(k % 8));
        foreach (short v in Pairs[k & 1]) Add(v);
        foreach (Vector2 point in Points) Add((long)point.Y);
        Add(Fibonacci[k % Fibonacci.Count] + (Fibonacci.Contains(k % 9) ? 1 : 0) + Fibonacci.Count(v => v < k));
        Add(Pascal[k % 6][k % 6 / 2] + Pascal.Sum(row => row.Length));
        foreach (byte v in Nested[k & 1][k >> 1 & 1]) Add(v);
        y[i] = total;
    });
}
