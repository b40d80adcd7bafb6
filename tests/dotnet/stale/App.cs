using System;
using GpuBuild;

public static class App
{
    [Kernel]
    public static void Answer(int[] x) => x[0] = Helper.Value() +
#if EDITED
        200;
#else
        100;
#endif

    static void Main(string[] folders)
    {
        int[] x = [0];
        (folders is [var folder] ? Kernels.Load(folder)["Answer"] : Kernel.Of(Answer)).Run(Device.Cpu, x);
        Console.Write(x[0]);
    }
}
