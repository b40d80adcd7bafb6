// A kernel reads each class's table. Those of `Written` must be refused, and those of `Read` built.
using System;
using System.Collections.Generic;
using System.IO;
using System.Linq;
using System.Numerics;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Threading;

public static class Helpers
{
    public static void Set(Span<int> items) => items[0] = 5;
    public static int Sum(int[] items) { int t = 0; foreach (int v in items) t += v; return t; }
    public static Span<int> Row(int[] items, int k) => items.AsSpan(k);
    public static void Copy(int[] source, int[] target) => target[0] = source[0];
    public static void Bump(ref int item) => item++;
}
public struct View { public int[] Items; public void Set() => Items[0] = 1; public int Get() => Items[0]; }
public interface IWriter { void Write(int[] items); }
public class Writer : IWriter { public void Write(int[] items) => items[0] = 1; }

namespace Written
{
    static class AtStart { static readonly int[] T = [1, 2]; [ModuleInitializer] internal static void Host() => T[0] = 3; static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Compound { static readonly int[] T = [1, 2]; static void Host() => T[1] += 3; static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Local { static readonly int[] T = [1, 2]; static void Host(int[] a) { var t = a ?? T; t[0] = 1; } static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Helper { static readonly int[] T = [1, 2]; static void Host() => Helpers.Set(T); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Reference { static readonly int[] T = [1, 2]; static void Host() => Helpers.Bump(ref T[0]); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Returned { static readonly int[] T = [1, 2]; static void Host() => Helpers.Row(T, 1)[0] = 4; static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Property { static int[] T { get; } = [1, 2]; static void Host() => T[0] = 4; static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Output { static readonly int[] T = [1, 2]; static void Get(out int[] t) => t = T; static void Host() { Get(out var t); t[0] = 4; } static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Alias { static readonly int[] T = [1, 2]; static int[] other = T; static void Host() => other[0] = 4; static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Filled { static readonly int[] T = [1, 2]; static void Host() => Array.Fill(T, 4); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Copied { static readonly int[] T = [1, 2]; static void Host(int[] a) => Array.Copy(a, T, 2); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class CopiedTo { static readonly int[] T = [1, 2]; static void Host(int[] a) => a.CopyTo(T, 0); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Cleared { static readonly int[] T = [1, 2]; static void Host() => T.AsSpan(1).Clear(); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Loaded { static readonly int[] T = [1, 2]; static void Host(Stream s) => s.ReadExactly(MemoryMarshal.AsBytes(T.AsSpan())); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Atomic { static readonly int[] T = [1, 2]; static void Host() => Interlocked.Add(ref T[0], 1); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Pinned { static readonly int[] T = [1, 2]; static unsafe void Host() { fixed (int* p = T) p[1] = 3; } static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Captured { static readonly int[] T = [1, 2]; static Action Host() { var t = T; return () => t[0] = 3; } static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Listed { static readonly int[] T = [1, 2]; static void Host() { foreach (var t in new List<int[]> { T }) t[0] = 3; } static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Jagged { static readonly int[] T = [1, 2]; static void Host() { foreach (var t in new[] { T }) t[0] = 3; } static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Wrapped { static readonly int[] T = [1, 2]; static void Host() => new View { Items = T }.Set(); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Virtual { static readonly int[] T = [1, 2]; static void Host(IWriter w) => w.Write(T); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Grid { static readonly int[,] T = { { 1, 2 } }; static void Host() => T[0, 1] = 3; static void Run(int[] x) => x[0] = T[0, x[1]]; }
    static class Member { static readonly Vector2[] T = [new(1, 2)]; static void Host() => T[0].X = 3; static void Run(int[] x) => x[0] = (int)T[x[1]].X; }
    static class Held { static readonly View T = new View { Items = [1, 2] }; static void Host() => T.Items[0] = 3; static void Run(int[] x) => x[0] = T.Items[x[1]]; }
    static class Grown { static readonly List<int> T = [1, 2]; static void Host() => T.Add(3); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Row { static readonly int[][] T = [[1, 2]]; static void Host() => T[0][1] = 3; static void Run(int[] x) => x[0] = T[0][x[1]]; }
    static class OwnRow { static readonly int[] R = [1]; static readonly int[][] T = [R]; static void Host() => R[0] = 3; static void Run(int[] x) => x[0] = T[0][x[1]]; }
    static class ListRow { static readonly List<int[]> T = [[1]]; static void Host() { foreach (var r in T) r[0] = 3; } static void Run(int[] x) => x[0] = T[0][x[1]]; }
    static class Generic { static class Of<U> { public static readonly int[] T = [1, 2]; } static void Host() => Of<byte>.T[0] = 3; static void Run(int[] x) => x[0] = Of<byte>.T[x[1]]; }
}

namespace Read
{
    static class Constructed { static readonly int[] T = new int[2]; static Constructed() => Fill(); static void Fill() => T[0] = 1; static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Summed { static readonly int[] T = [1, 2]; static int Host() => Helpers.Sum(T) + T.Sum() + T.Length + T.Reverse().First() + Array.IndexOf(T, 1); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Shown { static readonly int[] T = [1, 2]; static void Host() => Console.WriteLine($"{T[0].ToString()} {string.Join(',', T)}"); static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Source { static readonly int[] T = [1, 2]; static void Host(int[] a) { Helpers.Copy(T, a); Array.Copy(T, a, 2); T.CopyTo(a, 0); T.AsSpan().CopyTo(a); } static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Cloned { static readonly int[] T = [1, 2]; static void Host() { ((int[])T.Clone())[0] = 3; T.ToArray()[0] = 3; new List<int>(T)[0] = 3; } static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Shared { static readonly int[] T = [1, 2]; static void Host(int[] a) => Helpers.Row(a, 0)[0] = Helpers.Row(T, 1)[0]; static void Run(int[] x) => x[0] = T[x[1]]; }
    static class Counted { static readonly Vector2[] T = [new(1, 2)]; static void Host(float[] a) { var v = T[0]; v.X = 3; a[(int)T[0].Y] = v.Length(); } static void Run(int[] x) => x[0] = (int)T[x[1]].X; }
    static class Rows { static readonly List<int[]> T = [[1]]; static int Host() => T[0][0] + T.Count + T.Sum(r => r.Length); static void Run(int[] x) => x[0] = T[0][x[1]]; }
    static class InKernel { static readonly int[] T = [1, 2]; static int Get() => new View { Items = T }.Get(); static void Run(int[] x) { x[1] = Get(); new View { Items = x }.Set(); } }
}
