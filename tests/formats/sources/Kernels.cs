using CuSharp.Kernel;

public static class Kernels
{
    /// <summary>Its array is the whole grid's.</summary>
    [Kernel]
    public static void Mirror(short unused, int[] x)
    {
        var all = new int[3];
        all[KernelTools.ThreadIndex.X] = x[KernelTools.ThreadIndex.X];
        KernelTools.SyncThreads();
        x[KernelTools.ThreadIndex.X] = all[2 - KernelTools.ThreadIndex.X];
    }
}
