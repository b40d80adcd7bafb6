using System;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading;
using System.Threading.Tasks;
using GpuBuild;

public static class Subtleties
{
    [Kernel] public static void Backwards(int[] x, int[] y) { int k = 0; foreach (int v in x.AsEnumerable().Reverse()) y[k++] = v; }
    [Kernel] public static void Last(int[] x, int[] y) => y[0] = x.AsEnumerable().Reverse().First();
    [Kernel] public static void Word(byte[] data, int at, int[] y) => y[0] = MemoryMarshal.Cast<byte, int>(data.AsSpan(at))[0];
    [Kernel] public static void Formats(int n, double v) => Console.WriteLine($"{n:X} {255:x4} {v:P1} " + string.Format("{0:F1} {1:B}", v, 5));

    [Kernel] public static void Count(int[] x, int[] bins) => Interlocked.Increment(ref bins[x[Gpu.GlobalIdx.X]]);
    [Kernel] public static void Compact(int[] x, int[] n, int[] y) => y[Interlocked.Increment(ref n[0]) - 1] = x[Gpu.GlobalIdx.X];
    [Kernel] public static void LastBlock(int[] parts, int[] done)
    {
        parts[Gpu.BlockIdx.X] = Gpu.BlockIdx.X;
        if (Interlocked.Increment(ref done[0]) == Gpu.GridDim.X) done[1] = parts.Sum();
    }
    [Kernel] public static void Claim(int[] owners, int[] wins) => Parallel.For(0, wins.Length, i =>
    {
        if (Interlocked.CompareExchange(ref owners[i & 3], i + 1, 0) == 0) wins[i] = 1;
    });
}
