using System.Numerics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using GpuBuild;

namespace Größe;

public struct Cell { public bool On; public double W; public short K; }
public struct Swapped { public float Y, X; }
public enum Mode : short { Off, On = -7 }
[InlineArray(3)] public struct Three { ushort item; }
public unsafe struct Fixed { public byte Tag; public fixed int Items[2]; }
[StructLayout(LayoutKind.Explicit)] public struct Union { [FieldOffset(4)] public float Real; [FieldOffset(4)] public int Bits; }
public record struct Nested(Mode Mode, Cell Cell, Three Items, (byte, long, short) Loose, int? Maybe, Fixed Fixed, Union Union, Matrix4x4 Matrix);

/// <summary>The kernels that the tests launch. .NET runs each as one thread, which gives the same results.</summary>
public static class Subjects
{
    /// <summary>Adds a multiple.</summary>
    [Kernel(Exact = true)]
    public static void Saxpy(float a, ReadOnlySpan<float> x, float[] y)
    {
        for (int i = Gpu.GlobalIdx.X; i < y.Length; i += Gpu.GlobalDim.X) y[i] += a * x[i];
    }

    [Kernel]
    public static float Dot(float[] x, float[] y)
    {
        float total = 0;
        Gpu.ForAll(x.Length, i => total += x[i] * y[i]);
        return total;
    }

    [Kernel]
    public static (byte, long, bool, Vector2) Summary(int[] x, int from = 2)
    {
        long total = 0;
        Gpu.ForAll(x.Length - from, i => total += x[from + i]);
        return ((byte)total, total, total < 0, new Vector2(x.Length, from));
    }

    [Kernel]
    public static void Gather(int[] places, int[] from, int[] to) => Gpu.ForAll(places.Length, i => to[i] = from[places[i]]);

    [Kernel]
    public static void Store(int[] x, int at) => x[at] = at;

    [Kernel]
    public static void Ranks(float[,] plane, int[,,] cube)
    {
        for (int i = 0; i < cube.GetLength(0); i++)
            for (int j = 0; j < cube.GetLength(1); j++)
                for (int k = 0; k < cube.GetLength(2); k++)
                    plane[j, k] += cube[i, j, k] *= i + 2;
    }

    [Kernel]
    public static unsafe void Unpack(in Nested given, Half half, char letter, Complex number, Cell[] cells, double[] found)
    {
        Nested n = given;
        ReadOnlySpan<double> all =
        [
            (int)n.Mode, n.Cell.On ? 1 : 0, n.Cell.W, n.Cell.K, n.Items[0], n.Items[2], n.Loose.Item1, n.Loose.Item2, n.Loose.Item3, n.Maybe ?? -1,
            n.Fixed.Tag, n.Union.Bits, n.Matrix.M12, n.Matrix.M43, (double)half, letter, number.Imaginary, cells[0].W, cells[0].K,
        ];
        all.CopyTo(found);
        Fixed copy = n.Fixed;
        found[all.Length] = copy.Items[1];
        cells[1] = n.Cell;
    }

    [Kernel]
    public static void Layouts((byte, long, short)[] loose, Vector2[] points) => points[0].X = loose[0].Item2;

    [Kernel(For = [typeof(int), typeof(long)])]
    public static void Halve<T>(T value, double[] result) where T : INumber<T> => result[0] = double.CreateTruncating((value + value) / (T.One + T.One));

    public static class Outer<T> where T : unmanaged
    {
        [Kernel(For = [typeof(Cell), typeof(byte)])]
        public static unsafe void Size(int[] result) => result[0] = sizeof(T);
    }

    [Kernel] public static void Which(int[] y, long wide) => y[0] = 1;
    [Kernel] public static void Which(int[] y, float gain) => y[0] = 2;
    [Kernel] public static void Which(int[] y, float[] gains) => y[0] = 3;
    [Kernel] public static void Which(int[] y, Vector2 point) => y[0] = 4;
    [Kernel] public static void Which(int[] y, Complex point) => y[0] = 5;

    [Kernel(Shapes = "(m,n),(n)->(m)")]
    public static void Project(float[,] x, float[] w, float[] y) => Gpu.ForAll(x.GetLength(0), i =>
    {
        float total = 0;
        for (int j = 0; j < w.Length; j++) total += x[i, j] * w[j];
        y[i] = total;
    });

    [Kernel(Checked = false)]
    public static void Many(
        int[] a, int[] b, int[] c, int[] d, int[] e, int[] f, int[] g, int[] h, int[] i, int[] j, int[] k, int[] l, int[] m, int[] n, int[] o, int[] p, int[] q) =>
        q[0] = a[0] + 2 * b[0] + 3 * c[0] + 4 * d[0] + 5 * e[0] + 6 * f[0] + 7 * g[0] + 8 * h[0]
            + 9 * i[0] + 10 * j[0] + 11 * k[0] + 12 * l[0] + 13 * m[0] + 14 * n[0] + 15 * o[0] + 16 * p[0];

    /// <summary>Long enough to be running still when its caller goes on.</summary>
    [Kernel]
    public static void Churn(uint[] x, int rounds)
    {
        for (int i = Gpu.GlobalIdx.X; i < x.Length; i += Gpu.GlobalDim.X)
            for (int k = 0; k < rounds; k++) x[i] = x[i] * 1664525 + 1013904223;
    }

    public static void Unmarked(int[] x) => x[0] = 1;
}

/// <summary>Launch methods like those that the package generates.</summary>
public static class Typed
{
    static Kernel? saxpy, dot, project;

    public static Kernel Named(string name) => Kernels.Of(typeof(Subjects).Assembly)[name];

    public static void Saxpy(this LaunchTarget target, Grid grid, float a, ReadOnlyArrayArgument<float> x, ReadOnlyArrayArgument<float> y)
    {
        var call = new KernelCall(saxpy ??= Named("Saxpy"));
        call.AddValue(a);
        call.Add(x);
        call.Add(y);
        call.Launch(target, grid);
    }

    public static float Dot(this LaunchTarget target, ArrayArgument<float> x, ArrayArgument<float> y)
    {
        var call = new KernelCall(dot ??= Named("Dot"));
        call.Add(x);
        call.Add(y);
        return call.Run<float>(target);
    }

    public static void Project(this LaunchTarget target, Array2DArgument<float> x, ArrayArgument<float> w, ArrayArgument<float> y)
    {
        var call = new KernelCall(project ??= Named("Project"));
        call.Add(x);
        call.Add(w);
        call.Add(y);
        call.Run(target);
    }
}
