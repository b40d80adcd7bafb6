// Kernels written with CuSharp's names, beside host code that no kernel could hold.
using System;
using System.Numerics;
using CuSharp.CudaCompiler.LLVMConfiguration;
using CuSharp.Kernel;

public class Legacy
{
    public static string Host(object thing) { try { return thing.ToString(); } finally { Console.Beep(); } }

    [Kernel]
    public static void Add<T>(T[] a, T[] b, T[] sum) where T : INumber<T>, new()
    {
        var i = KernelTools.BlockIndex.X * KernelTools.BlockDimension.X + KernelTools.ThreadIndex.X;
        sum[i] = a[i] + b[i];
    }

    [Kernel]
    public static void Shape(uint[,] found)
    {
        var (x, y, _) = KernelTools.ThreadIndex;
        found[y, x] = KernelTools.BlockDimensions.Y * 100 + KernelTools.GridDimension.Z * 1000 + KernelTools.WarpSize + x;
        KernelTools.GlobalThreadFence();
        KernelTools.SystemThreadFence();
    }

    static int[] Tile() => new int[32];

    [Kernel(ArrayMemoryLocation.SHARED)]
    public static void Reverse(int[] x)
    {
        int[] tile = Tile();
        uint t = KernelTools.ThreadIndex.X, i = KernelTools.BlockIndex.X * 32 + t;
        tile[t] = x[i];
        Action wait = KernelTools.SyncThreads;
        wait();
        x[i] = tile[31 - t];
    }

    [Kernel]
    public static void Scratch(int[] x)
    {
        var scratch = new int[2, 32];
        uint t = KernelTools.ThreadIndex.X, block = KernelTools.BlockIndex.X;
        scratch[block, t] = x[block * 32 + t];
        KernelTools.SyncThreads();
        x[block * 32 + t] = scratch[block, 31 - t];
    }
}
