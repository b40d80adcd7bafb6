// Each line that ends in `// error:` must get an error there, whose text holds the rest of the comment.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.InteropServices;
using System.Threading.Tasks;
using GpuBuild;

public class Thing { public int Size; public virtual int Get() => Size; }
public interface IGet { int Get(); }
public struct Gets : IGet { public int Get() => 1; }
[StructLayout(LayoutKind.Sequential, Pack = 1)] public struct Packed { public byte A; public int B; }

public class Refused
{
    static int counter;
    static readonly int[] Table = [1, 2];
    static readonly int FromTheHost = Environment.ProcessorCount;
    [DllImport("m")] static extern int Native();
    static IEnumerable<int> Yields() { yield return 1; }

    static int A(int n) => n > 0 ? B(n - 1) : 0;
    static int B(int n) { Gpu.Barrier(); return A(n) + 1; } // error: a barrier cannot be inside the recursive function `Refused.A`
    [Kernel] public static void Cycle(int[] x)
    {
        x[0] = 1;
        x[1] = A(x[2]);
    }

    static int Deep() => new Thing().Size; // error: `Thing` is a class
    static int Middle() => Deep();
    [Kernel] public static void Class(int[] x) => x[0] = Middle();

    [Kernel] public static void Text(int[] x) => x[0] = x[1].ToString().Length; // error: cannot compute with strings
    [Kernel] public static void Try(int[] x)
    {
        x[0] = 1;
        try { x[1] = 2; } catch { } // error: cannot use `try`
    }
    [Kernel] public static void Virtual(int[] x) => x[0] = ((IGet)new Gets()).Get(); // error: `IGet.Get` is a virtual call
    [Kernel] public static void List(int[] x) => x[0] = new List<int>().Count; // error: no heap for a collection
    [Kernel] public static void Sorted(int[] x) => x[0] = x.Order().First(); // error: is not fused into a loop
    [Kernel] public static void Money(int[] x) => x[0] = (int)(x[1] * 1.5m); // error: no `decimal`
    [Kernel] public static void Clock(long[] x) => x[0] = DateTime.Now.Ticks; // error: `DateTime.Now` is not available
    [Kernel] public static void Length(int[] x) => x[0] = new int[x[1]].Length; // error: not known at build time
    [Kernel] public static void Huge(int[] x) => x[0] = (new int[1 << 20])[x[1]]; // error: cannot be made in local memory
    [Kernel] public static void Mutable(int[] x) => x[0] = counter; // error: `Refused.counter` is a static field that can change
    [Kernel] public static void Writes(int[] x) => (x[0] > 0 ? Table : new int[2])[0] = 1; // error: writes to a static table
    [Kernel] public static void Host(int[] x) => x[0] = FromTheHost; // error: `Environment.ProcessorCount` is not available
    [Kernel] public static void Extern(int[] x) => x[0] = Native(); // error: is native code
    [Kernel] public static void Slice(int[] x) => x[0] = x[1..][0]; // error: a range of an array is a copy
    [Kernel] public static void Stops(int[] x) => Parallel.For(0, 9, (i, state) => state.Stop()); // error: cannot be stopped
    [Kernel] public static void Carried(int[] x)
    {
        int[] previous = new int[1];
        for (int k = 0; k < x.Length; k++)
        {
            var next = new int[1];
            next[0] = previous[0] + x[k]; // error: an earlier iteration
            previous = next;
        }
    }
    [Kernel] public static void Remembered(int[] x)
    {
        Func<int> previous = () => 0;
        for (int k = 0; k < x.Length; k++)
        {
            int own = x[k];
            Func<int> next = () => own; // error: an earlier iteration
            x[k] = previous();
            previous = next;
        }
    }
    [Kernel] public static void Mirrored(int[] x)
    {
        int k = 0;
        foreach (int value in x.Reverse()) x[k++] = value; // error: written while its `Reverse()` is read
    }
    struct Counts(int[] x) { public readonly void Dispose() => x[0]++; }
    [Kernel] public static void Sometimes(int[] x)
    {
        var counts = new Counts(x);
        bool wanted = x[1] > 0;
        try { x[2] = 2; } finally { if (wanted) counts.Dispose(); } // error: cannot use `try`
    }

    [Kernel] public void Instance(int[] x) { } // error: must be a static method
    [Kernel] public static void Jagged(int[][] rows) { } // error: the parameter `rows`: a `int[]` cannot be kept
    [Kernel] public static void Named(string name) { } // error: the parameter `name`: a kernel cannot hold a string
    [Kernel] public static void Object(Thing[] things) { } // error: `Thing` is a class
    [Kernel] public static void Out(out int result) { result = 1; } // error: cannot take a `ref`
    [Kernel] public static void Misaligned(Packed[] x) { } // error: not aligned
    [Kernel] public static int[] Returns(int[] x) => x; // error: cannot return a `int[]`
    [Kernel] public static void NoType<T>(T[] x) where T : IGet { } // error: constraints are not met
    [Kernel(For = [typeof(int), typeof(Gets)])] public static void Wrong<T>(T[] x) where T : IGet { } // error: not met by `int`
    [Kernel(For = [typeof(int)])] public static void Plain(int[] x) { } // error: is not generic
    [Kernel(Block = [0])] public static void Empty(int[] x) { } // error: `Block` must be

    static readonly int[][] Ragged = [[1], null];
    static readonly List<int> Fixed = [1];
    static int Forever(int n) => Forever(n + 1);
    static int Chain(ref int last, int n) { int own = n; ref int next = ref n > 3 ? ref own : ref last; return n == 0 ? last : Chain(ref next, n - 1); } // error: a reference to a local
    [Kernel] public static void Endless(int[] x) => x[0] = Forever(x[1]); // error: `Refused.Forever` has no way to return
    [Kernel] public static void Chained(int[] x) => x[0] = Chain(ref x[2], x[1]);
    static int[] Made(int n) => n == 0 ? new int[2] : new[] { Made(n - 1)[0], 1 };
    [Kernel] public static void Returned(int[] x) => x[0] = Made(x[1])[0]; // error: gives back an array or a lambda that it makes
    static int Wrapped(Func<int> f, int n) => n == 0 ? f() : Wrapped(() => f() + n, n - 1) + Wrapped(() => n, n - 1); // error: is inlined into itself
    [Kernel] public static void Wraps(int[] x) => x[0] = Wrapped(() => 1, x[1]);
    [Kernel(RecursionDepth = 0)] public static void Depthless(int[] x) => x[0] = 1; // error: `RecursionDepth` must be from 1 to 65,536
    [Kernel] public static void NullRow(int[] x) => x[0] = Ragged[x[1]][0]; // error: has a row that is null
    [Kernel] public static void Grows(int[] x) => Fixed.Add(x[0]); // error: changes a static list
    [Kernel] public static void Locks(int[] x) { lock (x) x[0]++; } // error: only inside a parallel loop

    [Kernel] public static void Fine(int[] x) => x[0] = Table[1];
}
