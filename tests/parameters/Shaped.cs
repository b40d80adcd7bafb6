using GpuBuild;

public static class Shaped
{
    [Kernel(Shapes = "(...,n),(n)->(...)")]
    public static void Project(float[,] x, float[] w, float[] y, float gain)
    {
        Gpu.ForAll(x.GetLength(0), i =>
        {
            float total = 0;
            for (int j = 0; j < w.Length; j++) total += x[i, j] * w[j];
            y[i] = gain * total;
        });
    }

    [Kernel(Shapes = "(n)->(bins)")]
    public static void Count(int[] keys, int bins, int[] counts)
    {
        int i = Gpu.GlobalIdx.X;
        if (i < keys.Length) Gpu.AtomicAdd(ref counts[keys[i] % bins], 1);
    }

    [Kernel(Shapes = "(n)->(n)")]
    public static void Flat(float[,] x, float[] y) { }
}
