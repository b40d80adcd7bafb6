// What the fuzzer damages: a little of every kind of metadata and instruction, in small kernels.
using System;
using System.Linq;
using System.Numerics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using GpuBuild;

public static class Marked
{
    [Kernel(Exact = true, Block = [32, 1], For = [typeof(Half)])]
    public static void Add<T>(T[] x, T y) where T : INumber<T> => x[0] += y;
}

public static class Control
{
    public static void Run(int[] x, long n, double d)
    {
        for (int k = 0; k < x.Length && k != n; k++)
        {
            switch (x[k]) { case 0: continue; case 1: x[k] = checked((int)d / k); break; case 2: goto end; }
            if ((uint)k >> 2 > d) throw new ArgumentException($"at {k}");
        }
    end:
        x[0] = n > 0 ? ~x[1] : (byte)-n;
    }
}

public static class Structs
{
    public enum Mode : byte { Off, On }
    public interface IArea { float Area(); }
    public struct Box<T> : IArea { public T Tag; public float W, H; float IArea.Area() => W * H; }
    [InlineArray(3)] public struct Three { int first; }
    [StructLayout(LayoutKind.Explicit)] public struct Union { [FieldOffset(0)] public int I; [FieldOffset(0)] public float F; }

    static float Of<T>(in T shape) where T : IArea => shape.Area();

    public static void Run(Box<Mode>[] boxes, float[,] y, (int, float) pair)
    {
        Three three = default;
        three[pair.Item1] = new Union { F = pair.Item2 }.I;
        ref var box = ref boxes[three[0]];
        int? maybe = box.Tag == Mode.On ? 1 : null;
        y[maybe ?? 0, 1] = Of(box);
    }
}

public static class Lambdas
{
    public static float Run(float[] x, float scale)
    {
        Func<float, float> f = scale > 0 ? v => v * scale : MathF.Abs;
        float total = x.Where(v => v > 0).Select(f).Sum();
        Gpu.ForAll(x.Length, i => total += x[i]);
        return total;
    }
}

public static unsafe class Memory
{
    static readonly short[] Table = [1, 2, 3, 4];
    static ReadOnlySpan<byte> Bytes => [5, 6, 7];

    public static void Run(Span<int> x, Vector2 v)
    {
        Span<int> own = stackalloc int[4];
        var tile = Gpu.Shared<int>(32);
        fixed (int* p = x) p[1] = Table[p[0]] + Bytes[own[1]];
        x[1..3].CopyTo(own);
        Gpu.Barrier();
        Gpu.AtomicAdd(ref tile[Gpu.ThreadIdx.X], Math.Clamp((int)Vector2.Dot(v, v), 0, own[^1]));
        Console.WriteLine($"{v.X:F2} {Gpu.WarpSum(x[0])}");
    }
}
