using System;
using System.Threading;
using System.Threading.Tasks;
using GpuBuild;

public static class Loops
{
    [Kernel]
    public static (float, float, double, int, byte) Extremes(float[] x, int[] k)
    {
        float high = float.NegativeInfinity, low = 0;
        double size = 0;
        int least = int.MaxValue;
        byte brightest = 0;
        Gpu.ForAll(x.Length, i =>
        {
            high = Math.Max(high, x[i]);
            low = MathF.Min(x[i], low);
            size = double.MaxNumber(size, Math.Abs(x[i]));
            least = Math.Min(least, k[i]);
            if ((byte)k[i] > brightest) brightest = (byte)k[i];
        });
        return (high, low, size, least, brightest);
    }

    [Kernel]
    public static (int, bool, bool, bool, bool, byte, long, int) Others(float[] x, int[] k)
    {
        float best = -100;
        int where = -1, count = 0;
        bool all = true, any = false, some = false, odd = false;
        byte checksum = 0;
        long total = 0;
        Parallel.For(0, x.Length, i =>
        {
            total += k[i];
            checksum += (byte)k[i];
            if (k[i] != 0 && x[i] > best) { best = x[i]; where = i; }
            all = all && k[i] > -9;
            any |= k[i] == 9;
            some = some || k[i] == 100;
            odd ^= k[i] == 3;
            if (k[i] < 0) return;
            Interlocked.Increment(ref count);
        });
        return (where, all, any, some, odd, checksum, total, count);
    }

    [Kernel]
    public static void Product(float[] a, float[] b, float[] c, int n) =>
        Parallel.For(0, n, i => Parallel.For(0, n, j =>
        {
            for (int k = 0; k < n; k++) c[i * n + j] += a[i * n + k] * b[k * n + j];
        }));

    [Kernel]
    public static void Histograms(int[] k, int[] counts, short[] small) => Gpu.ForAll(k.Length, i =>
    {
        counts[k[i] & 7]++;
        small[k[i] & 3] -= 2;
    });

    [Kernel]
    public static (int, int, long) Ends(int from, int to)
    {
        int low = int.MaxValue, high = int.MinValue;
        long count = 0;
        Parallel.For(from, to, i => { low = Math.Min(low, i); high = Math.Max(high, i); count++; });
        return (low, high, count);
    }

    [Kernel]
    public static void Recurrence(int[] k) => Gpu.ForAll(k.Length - 1, i => k[i + 1] += k[i]);

    [Kernel]
    public static int Scans(int[] a, int[] y, int[] odd)
    {
        (int Scale, int Shift) step = (1, 0);
        int n = 0;
        Gpu.ForAll(a.Length, i =>
        {
            step = Gpu.Combine<(int Scale, int Shift)>(
                (f, g) => (f.Scale * g.Scale, f.Shift * g.Scale + g.Shift), step, (a[i], i));
            y[i] = step.Shift;
            if ((a[i] & 1) != 0) odd[n++] = a[i];
        });
        return n;
    }

    [Kernel]
    public static void Promises(int[] k)
    {
        Parallel.For(1, k.Length, i => k[i] += k[i - 1]);
        Gpu.ForAll(k.Length - 1, i => k[i + 1] += k[i], independent: true);
    }

    [Kernel]
    public static void Commuting(int[] k, float[] x, float[] tops, int[] counts, bool[] seen) =>
        Gpu.ForAll(k.Length, i =>
        {
            tops[k[i]] = Math.Max(tops[k[i]], x[i]);
            counts[k[i]] = Math.Min(counts[k[i]] + 1, 100);
            seen[k[i]] = seen[k[i]] || x[i] > 800;
        });

    [Kernel]
    public static void Tested(int[] p, int[] a, int n, int width)
    {
        Gpu.ForAll(p.Length, i => a[p[i]] = (3 * a[p[i]] + i) % 1000);
        Gpu.ForAll(n, 7, (i, j) => a[i * width + j] = a[i * width + j] / 2 + i);
    }
}
