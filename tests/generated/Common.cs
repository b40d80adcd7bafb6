// What generated C# kernels share, and a block of .NET threads that stands for a device's.
using System;
using System.Linq;
using System.Numerics;
using System.Threading;
using GpuBuild;

public struct Row
{
    public sbyte i8; public byte u8; public short i16; public ushort u16; public int i32;
    public uint u32; public long i64; public ulong u64; public float f32; public double f64;
}

public struct Pair
{
    public int N;
    public float X;
    public Pair(int n, float x) { N = n; X = x; }
    public int Bump(int by) { N += by; return N; }
    public static Pair operator +(Pair a, Pair b) => new Pair(a.N ^ b.N, a.X - b.X);
}

public static class Common
{
    public static readonly short[] Table = { 3, -7, 300, 0, -32768, 9, 77, 1 };
    public static void Swap<T>(ref T a, ref T b) { (a, b) = (b, a); }
    public static bool Split(int x, out int low) { low = x & 7; return x > low; }
}

public interface ITeam
{
    static abstract void Barrier();
    static abstract T Shuffle<T>(T value, int lane) where T : unmanaged;
    static abstract T ShuffleUp<T>(T value, int by) where T : unmanaged;
    static abstract T ShuffleDown<T>(T value, int by) where T : unmanaged;
    static abstract T ShuffleXor<T>(T value, int mask) where T : unmanaged;
    static abstract uint Ballot(bool vote);
    static abstract T WarpSum<T>(T value) where T : unmanaged, INumber<T>;
    static abstract T BlockSum<T>(T value) where T : unmanaged, INumber<T>;
}

public struct OnDevice : ITeam
{
    public static void Barrier() => Gpu.Barrier();
    public static T Shuffle<T>(T value, int lane) where T : unmanaged => Gpu.Shuffle(value, lane);
    public static T ShuffleUp<T>(T value, int by) where T : unmanaged => Gpu.ShuffleUp(value, by);
    public static T ShuffleDown<T>(T value, int by) where T : unmanaged => Gpu.ShuffleDown(value, by);
    public static T ShuffleXor<T>(T value, int mask) where T : unmanaged => Gpu.ShuffleXor(value, mask);
    public static uint Ballot(bool vote) => Gpu.Ballot(vote);
    public static T WarpSum<T>(T value) where T : unmanaged, INumber<T> => Gpu.WarpSum(value);
    public static T BlockSum<T>(T value) where T : unmanaged, INumber<T> => Gpu.BlockSum(value);
}

public struct OnThreads : ITeam
{
    static readonly Type[] Failures = { typeof(IndexOutOfRangeException), typeof(DivideByZeroException), typeof(OverflowException) };
    static Barrier barrier;
    static object[] posted;
    [ThreadStatic] static int thread;

    static int Lane => thread % 32;

    // Gives the position among `Failures`, from 1, of what a thread threw, or 0.
    public static int Launch(int blocks, int size, bool meet, Action<int, int, int[]> run)
    {
        int failure = 0;
        void body(int i, int t, int[] tile)
        {
            try { run(i, t, tile); }
            catch (Exception e) when (Failures.Contains(e.GetType())) { failure = 1 + Array.IndexOf(Failures, e.GetType()); }
        }
        for (int block = 0; block < blocks; block++)
        {
            var tile = new int[size];
            if (!meet)
            {
                for (int t = 0; t < size; t++) body(block * size + t, t, tile);
                continue;
            }
            (barrier, posted) = (new Barrier(size), new object[size]);
            var threads = Enumerable.Range(0, size).Select(t => new Thread(() =>
            {
                thread = t;
                body(block * size + t, t, tile);
                lock (posted) barrier.RemoveParticipant();
            })).ToList();
            threads.ForEach(each => each.Start());
            threads.ForEach(each => each.Join());
        }
        return failure;
    }

    // Every thread's value, or null for one that has returned.
    static object[] Gather(object value)
    {
        posted[thread] = value;
        Barrier();
        var all = (object[])posted.Clone();
        Barrier();
        posted[thread] = null;
        return all;
    }

    static object[] Warp(object value) => Gather(value).Skip(thread - Lane).Take(32).ToArray();

    static T Sum<T>(object[] values) where T : INumber<T> => values.OfType<T>().Aggregate((a, b) => a + b);

    public static void Barrier() => barrier.SignalAndWait();
    public static T Shuffle<T>(T value, int lane) where T : unmanaged => (T)(Warp(value).ElementAtOrDefault(lane) ?? value);
    public static T ShuffleUp<T>(T value, int by) where T : unmanaged => Shuffle(value, Lane - by);
    public static T ShuffleDown<T>(T value, int by) where T : unmanaged => Shuffle(value, Lane + by);
    public static T ShuffleXor<T>(T value, int mask) where T : unmanaged => Shuffle(value, Lane ^ mask);
    public static uint Ballot(bool vote) => (uint)Warp(vote).Select((each, lane) => each is true ? 1L << lane : 0).Sum();
    public static T WarpSum<T>(T value) where T : unmanaged, INumber<T> => Sum<T>(Warp(value));
    public static T BlockSum<T>(T value) where T : unmanaged, INumber<T> => Sum<T>(Gather(value));
}
