// The frame around each case: its inputs, and the list of results that it fills.
global using System;
global using System.Linq;
global using System.Numerics;
global using System.Runtime.CompilerServices;
global using System.Runtime.InteropServices;
global using GpuBuild;

public record struct Input(long A, long B, double X, double Y);

public interface ICase
{
    static abstract void Run(ref Probe p);
}

public ref struct Probe(Input input, Span<long> results, Span<int> tags)
{
    readonly Span<long> results = results;
    readonly Span<int> tags = tags;
    int used;

    public readonly long A => input.A;
    public readonly long B => input.B;
    public readonly int I => (int)input.A;
    public readonly int J => (int)input.B;
    public readonly double X => input.X;
    public readonly double Y => input.Y;
    public readonly float F => (float)input.X;
    public readonly float G => (float)input.Y;

    // Under .NET each result is tagged with its line, and with how closely a device must match it.
    void Add(long bits, int kind, int line)
    {
        if (!tags.IsEmpty) tags[used] = line << 2 | kind;
        results[used++] = bits;
    }

    public void Put(long value, [CallerLineNumber] int line = 0) => Add(value, 0, line);
    public void Put(ulong value, [CallerLineNumber] int line = 0) => Add((long)value, 0, line);
    public void Put(bool value, [CallerLineNumber] int line = 0) => Add(value ? 1 : 0, 0, line);
    public void Put(double value, [CallerLineNumber] int line = 0) => Add(BitConverter.DoubleToInt64Bits(value), 1, line);
    public void Near(float value, [CallerLineNumber] int line = 0) => Add(BitConverter.DoubleToInt64Bits(value), 2, line);
    public void Near(double value, [CallerLineNumber] int line = 0) => Add(BitConverter.DoubleToInt64Bits(value), 3, line);
}

// Folds many results into one, since a store is what costs a backend time to compile.
public struct Digest
{
    public long Value;

    public void Add(long value) => Value = Value * 1000003 + value;
    public void Add(ulong value) => Add((long)value);
    public void Add(bool value) => Add(value ? 1L : 2L);
    public void Add(double value) => Add(double.IsNaN(value) ? 7 : BitConverter.DoubleToInt64Bits(value));
}

public static class Cases
{
    const int Width = 320;

    [Kernel(Exact = true, For = [
        typeof(Integers), typeof(Conversions), typeof(Floats), typeof(KnownFaults), typeof(Branches), typeof(Loops),
        typeof(Structs), typeof(References), typeof(Arrays), typeof(Spans), typeof(Pointers), typeof(Tables),
        typeof(Lambdas), typeof(Queries), typeof(Generics), typeof(GenericMaths), typeof(ExactMaths),
        typeof(NearMaths), typeof(Bits), typeof(Vectors), typeof(Addresses), typeof(Searches), typeof(Geometry)])]
    public static void Run<T>(Input[] inputs, long[,] results) where T : ICase
    {
        for (int row = Gpu.GlobalIdx.X; row < inputs.Length; row += Gpu.GlobalDim.X)
        {
            var probe = new Probe(inputs[row], MemoryMarshal.CreateSpan(ref results[row, 0], Width), default);
            T.Run(ref probe);
        }
    }

    public static void Explain<T>(Input[] inputs, long[,] results, int[,] tags) where T : ICase
    {
        for (int row = 0; row < inputs.Length; row++)
        {
            var probe = new Probe(inputs[row], new long[Width], MemoryMarshal.CreateSpan(ref tags[row, 0], Width));
            T.Run(ref probe);
        }
        Run<T>(inputs, results);
    }

    static class Table<T> where T : ICase
    {
        public static readonly long[] Results = new long[Width];

        static Table()
        {
            var probe = new Probe(new Input(7, -3, 2.5, -0.75), Results, default);
            T.Run(ref probe);
        }
    }

#if RELEASE
    [Kernel(For = [
        typeof(Integers), typeof(Conversions), typeof(Floats), typeof(KnownFaults), typeof(Branches), typeof(Loops),
        typeof(Structs), typeof(References), typeof(Arrays), typeof(Spans), typeof(Pointers), typeof(Tables),
        typeof(Lambdas), typeof(Queries), typeof(Generics), typeof(GenericMaths), typeof(ExactMaths),
        typeof(NearMaths), typeof(Bits), typeof(Vectors), typeof(Addresses), typeof(Searches), typeof(Geometry)])]
#endif
    public static void Initialised<T>(long[] results) where T : ICase
    {
        for (int k = 0; k < results.Length; k++) results[k] = Table<T>.Results[k];
    }
}
