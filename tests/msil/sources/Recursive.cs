// Recursive methods. Each kernel that takes `x` and `y` is compared with .NET.
using System;
using System.Linq;
using System.Numerics;
using GpuBuild;

public static class Recursive
{
    static int Fibonacci(int n) => n < 2 ? n : Fibonacci(n - 1) + Fibonacci(n - 2);
    static int Ackermann(int m, int n) => m == 0 ? n + 1 : Ackermann(m - 1, n == 0 ? 1 : Ackermann(m, n - 1));
    static bool IsEven(int n) => n == 0 || IsOdd(n - 1);
    static bool IsOdd(int n) => n != 0 && IsEven(n - 1);
    static int Female(int n) => n == 0 ? 1 : n - Male(Female(n - 1));
    static int Male(int n) => n == 0 ? 0 : n - Female(Male(n - 1));
    static T Power<T>(T x, int n) where T : INumber<T> => n == 0 ? T.One : Power(x * x, n / 2) * (n % 2 == 1 ? x : T.One);

    static (int Divisor, long X, long Y) Euclid(int a, int b)
    {
        if (b == 0) return (a, 1, 0);
        var (divisor, x, y) = Euclid(b, a % b);
        return (divisor, y, x - a / b * y);
    }

    [Kernel] public static void Numbers(int[] x, long[] y) => Gpu.ForAll(y.Length, i =>
    {
        int n = x[i] % 12;
        var (divisor, u, v) = Euclid(x[i], 84);
        y[i] = Fibonacci(n) + 100L * Ackermann(i % 3, n) + (IsEven(n) ? 10_000 : 0) + 100_000L * Female(n)
            + Power(3L, n) + (long)Power(1.5, n) + (divisor * 1000 + u * 31 + v) * 10_000_000;
    });

    static void Quicksort(Span<int> a)
    {
        if (a.Length < 2) return;
        int pivot = a[^1], end = 0;
        for (int k = 0; k < a.Length; k++)
            if (a[k] <= pivot) { (a[k], a[end]) = (a[end], a[k]); end++; }
        Quicksort(a[..(end - 1)]);
        Quicksort(a[end..]);
    }

    static void MergeSort(Span<int> source, Span<int> target)
    {
        if (source.Length < 2) return;
        int middle = source.Length / 2, i = 0, j = middle;
        MergeSort(target[..middle], source[..middle]);
        MergeSort(target[middle..], source[middle..]);
        for (int k = 0; k < source.Length; k++)
            target[k] = j == source.Length || (i < middle && source[i] <= source[j]) ? source[i++] : source[j++];
    }

    static int Queens(ReadOnlySpan<int> board, int size)
    {
        int row = board.Length, found = 0;
        if (row == size) return 1;
        Span<int> own = stackalloc int[8];
        for (int k = 0; k < row; k++) own[k] = board[k] + 1;
        for (int column = 0; column < size; column++)
        {
            own[row] = column + row + 1;
            bool isFree = true;
            for (int k = 0; k < row; k++) isFree &= own[k] != own[row] && Math.Abs(own[k] - own[row]) != row - k;
            if (isFree) found += Queens(own[..(row + 1)], size);
        }
        return found;
    }

    static ReadOnlySpan<int> Primes => [2, 3, 5, 7, 11];
    static int Mixed(ReadOnlySpan<int> a, int n) => n == 0 ? a[1] : Mixed(Primes, n - 1) * 3 + a[n];

    [Kernel] public static void Arrays(int[] x, long[] y)
    {
        Span<int> a = stackalloc int[40], b = stackalloc int[40];
        x.AsSpan(40, 40).CopyTo(a);
        a.CopyTo(b);
        MergeSort(a, b);
        Quicksort(x.AsSpan(0, 40));
        for (int i = 0; i < y.Length; i++) y[i] = x[i] + 1000L * b[i] + 1_000_000L * Queens(default, i % 7) + Mixed(x, i % 5);
    }

    struct Totals { public int Count; public long Sum; }

    static void Visit(int[] x, int node, ref Totals totals, out int height)
    {
        height = 0;
        if (node >= x.Length) return;
        totals.Count++;
        Visit(x, 2 * node + 1, ref totals, out int left);
        totals.Sum = totals.Sum * 3 % 1001 + x[node];
        Visit(x, 2 * node + 2, ref totals, out height);
        height = Math.Max(left, height) + 1;
    }

    static int Both(ref int a, ref int b, int n)
    {
        int own = n;
        a += 1;
        b *= 2;
        return n == 0 ? a : n % 2 == 0 ? Both(ref a, ref a, n - 1) + b : Both(ref own, ref b, n - 1) + own;
    }

    static ref int Larger(ref int a, ref int b, int n)
    {
        if (n == 0) return ref a > b ? ref a : ref b;
        a += n;
        ref int found = ref Larger(ref b, ref a, n - 1);
        found++;
        return ref found;
    }

    static int Chain(in int last, int n) { int own = last + n; return n == 0 ? last : Chain(in own, n - 1); }

    readonly record struct Interval(int Low, int High)
    {
        public long Squares() => High - Low < 2 ? (long)Low * Low
            : new Interval(Low, (Low + High) / 2).Squares() + (this with { Low = (Low + High) / 2 }).Squares();
    }

    [Kernel] public static void References(int[] x, long[] y) => Gpu.ForAll(y.Length, i =>
    {
        Totals totals = default;
        Visit(x, i, ref totals, out int height);
        int a = i, b = x[i] % 40;
        Larger(ref a, ref b, i % 5) += 100;
        y[i] = totals.Sum + 1000L * height + Both(ref totals.Count, ref b, i % 6) * 10_000L + totals.Count
            + Chain(x[i], i % 4) + a * 7 + b * 13 + new Interval(i, 2 * i + 1).Squares();
    });

    static int Catalan(int n) => n <= 1 ? 1 : Enumerable.Range(0, n).Sum(k => Catalan(k) * Catalan(n - 1 - k));

    static double Simpson(Func<double, double> f, double a, double b, double tolerance)
    {
        double Rule(double p, double q) => (q - p) / 6 * (f(p) + 4 * f((p + q) / 2) + f(q));
        double m = (a + b) / 2, halves = Rule(a, m) + Rule(m, b);
        return Math.Abs(halves - Rule(a, b)) < tolerance ? halves : Simpson(f, a, m, tolerance / 2) + Simpson(f, m, b, tolerance / 2);
    }

    static int Weighted(int n, int k)
    {
        int scale = n * 3 + k;
        int Inner(int j) => (j == 0 ? Weighted(n - 1, k + 1) : Inner(j - 1) + j) % 1000 + scale++;
        return n <= 0 ? k : Inner(k % 3) - scale;
    }

    static long Closed(int n, int weight)
    {
        int calls = 0, path = 1;
        Func<int, int> walk = null;
        walk = k =>
        {
            int before = path;
            calls++;
            if (k % 2 == 0) path += k;
            int result = k <= 0 ? path : walk(k - 1) + walk(k - 2) + path;
            path = before;
            return result;
        };
        return walk(n) * 1000L + calls + (long)(1e9 * Simpson(t => weight / (1 + t * t), 0, 2, 1e-5));
    }

    [Kernel(Exact = true)] public static void Lambdas(int[] x, long[] y) =>
        Gpu.ForAll(y.Length, i => y[i] = Catalan(i % 7) + 1000L * Weighted(i % 6, i) + Closed(i % 8, x[i]));

    static int Countdown(int n) => n == 1 ? 0 : n == 0 ? throw new ArgumentException("zero") : Countdown(n - 1) + 2;

    [Kernel(RecursionDepth = 5)] public static void Shallow(int[] n, int[] y) => Gpu.ForAll(n.Length, i => y[i] = Countdown(n[i]));
    [Kernel(Checked = false)] public static void Unchecked(int[] n, int[] y) => Gpu.ForAll(n.Length, i => y[i] = Countdown(n[i]));
}
