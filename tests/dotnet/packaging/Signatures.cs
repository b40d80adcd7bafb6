// A kernel for each kind of signature that the generator must handle.
using System.Numerics;
using GpuBuild;

namespace Acme.@event;

public enum Mode { Add = 1, Subtract = -1 }

public record struct Pair<T>(T First, T Second);

public interface IStep { static abstract int Next(int value); }

public struct Twice : IStep { public static int Next(int value) => Arithmetic.Twice(value); }

public struct Negate : IStep { public static int Next(int value) => -value; }

public static class Filters
{
    /// <summary>Adds <paramref name="a"/> times x to y.</summary>
    /// <param name="a">The gain.</param>
    [Kernel]
    public static void Saxpy(float a, ReadOnlySpan<float> x, float[] y)
    {
        if (Position < y.Length) y[Position] += a * x[Position];
    }

    static int Position => Gpu.GlobalIdx.X;

    [Kernel]
    public static void Shift(int[] grid, int @in = 3, Mode target = Mode.Subtract, float limit = float.PositiveInfinity) =>
        Gpu.ForAll(grid.Length, i => grid[i] += grid[i] < limit ? (int)target * @in : 0);

    [Kernel]
    public static void Shift(int[] grid, int[] amounts) => Gpu.ForAll(grid.Length, i => grid[i] += amounts[i]);

    [Kernel]
    public static T Sum<T>(T[] x) where T : unmanaged, IFloatingPoint<T>
    {
        T total = T.Zero;
        Gpu.ForAll(x.Length, i => total += x[i]);
        return total;
    }

    [Kernel(For = [typeof(short)])]
    public static (T Low, T High) Order<T>(in Pair<T> pair) where T : unmanaged, INumber<T> =>
        (T.Min(pair.First, pair.Second), T.Max(pair.First, pair.Second));

    [Kernel(For = [typeof(Twice), typeof(Negate)])]
    public static void Apply<TStep>(int[] x) where TStep : IStep => Gpu.ForAll(x.Length, i => x[i] = TStep.Next(x[i]));

    [Kernel(Shapes = "(m,n)->(n,m),(m)")]
    public static void Transpose(int[,] a, int[,] b, int[] firsts)
    {
        Gpu.ForAll(a.GetLength(0), a.GetLength(1), (i, j) => b[j, i] = a[i, j]);
        Gpu.ForAll(firsts.Length, i => firsts[i] = a[i, 0]);
    }

    public static class Volumes
    {
        [Kernel]
        public static int Corners(int[,,] a, int[,,,] b) => a[1, 0, 1] + b[0, 1, 0, 1];
    }
}
