// One kernel has an error on each line that says so, and on no other.
using System;
using System.Collections.Generic;
using System.Linq;
using GpuBuild;

public static class Mistakes
{
    class Thing { public int Size = 4; }
    static int counter;

    static int Helper(int n) => n + new Random().Next(); // error: is not available

    [Kernel]
    public static void Many(int[] x, string name) // error: the parameter `name`
    {
        var list = new List<int>(); // error: no heap for a collection
        list.Add(name.Length);
        var sized = new int[list.Count];
        foreach (int item in list) sized[item]++;
        x[0] = counter; // error: a static field that can change
        var thing = new Thing(); // error: is a class
        if (thing.Size > x[1])
            x[2] = (int)DateTime.Now.Ticks; // error: `DateTime.Now` is not available
        else
            x[2] = Helper(1) + Helper(2);
        int.TryParse("1", out int parsed); // error: is not available
        Span<int> own = stackalloc int[parsed];
        for (int k = 0; k < x.Length; k++)
            x[k] += new int[k].Length; // error: not known at build time
        x[3] = x.Where(v => v > Environment.TickCount).Sum(); // error: `Environment.TickCount`
        try { x[4] = 1; } catch { x[4] = 2; } // error: cannot use `try`
        Gpu.ForAll(x.Length, i => x[i] = (int)(i * 1.5m)); // error: no `decimal`
    }
}
