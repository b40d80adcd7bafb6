using System.Text.Json;

namespace GpuBuild.Format;

/// <summary>What a guard can ask about a launch, apart from its arguments.</summary>
internal readonly record struct Geometry(Extents Grid, Extents Block, int SharedBytes, int ComputeUnits);

/// <summary>A launch's arguments: the bits of each slot, and, where it is known, the size of the array whose address that is.</summary>
internal readonly ref struct Slots(ReadOnlySpan<long> values, ReadOnlySpan<long> bytes)
{
    public ReadOnlySpan<long> Values { get; } = values;

    public ReadOnlySpan<long> Bytes { get; } = bytes;
}

/// <summary>The condition under which a launch may run a specialised version of a kernel.</summary>
internal abstract class Guard(Scalar[] types)
{
    /// <summary>The slots whose values it reads.</summary>
    public HashSet<int> Read { get; } = [];

    /// <summary>The slots whose arrays' sizes it reads.</summary>
    public HashSet<int> Sized { get; } = [];

    public static Guard Parse(JsonElement guard, Scalar[] types, Extents merged) =>
        guard.Find("steps") is null ? new Format1Guard(guard, types, merged) : new StepGuard(guard, types);

    /// <summary>A number past 128 bits counts against it: the general version is always right.</summary>
    public bool Holds(Slots slots, in Geometry geometry)
    {
        try
        {
            return (Sized.Count == 0 || !slots.Bytes.IsEmpty) && Evaluate(slots, geometry);
        }
        catch (OverflowException)
        {
            return false;
        }
    }

    protected abstract bool Evaluate(Slots slots, in Geometry geometry);

    protected Number Value(Slots slots, int slot) => Number.FromBits(types[slot], slots.Values[slot]);

    protected int Note(HashSet<int> noted, long slot)
    {
        Json.Require(slot >= 0 && slot < types.Length, "a guard reads a slot that is missing");
        noted.Add((int)slot);
        return (int)slot;
    }
}

/// <summary>A run of `set` steps over a launch's arguments and its geometry.</summary>
internal sealed class StepGuard : Guard
{
    private const int MostOnStack = 1024;

    private readonly (Input Kind, int Number)[] inputs;
    private readonly Number[] constants;
    private readonly Assignment[] steps;
    private readonly int[] holds;

    public StepGuard(JsonElement guard, Scalar[] types) : base(types)
    {
        guard.Knows("inputs registers steps holds");
        inputs = guard.At("inputs").Map(input => input[0].Text() switch
        {
            "slot" => (Input.Slot, Note(Read, input[1].Size())),
            "bytes" => (Input.Bytes, Note(Sized, input[1].Size())),
            "grid" => (Input.Grid, input[1].Below(3)),
            "block" => (Input.Block, input[1].Below(3)),
            "shared_bytes" => (Input.SharedBytes, 0),
            "units" => (Input.Units, 0),
            var other => throw new FormatException($"a guard has no input `{other}`"),
        });
        constants = guard.At("registers").Map(Number.Parse);
        int count = inputs.Length + constants.Length;
        steps = guard.At("steps").Map(stored =>
        {
            var step = new Assignment(stored, count, isGuard: true);
            Json.Require(step.Target == count++, "a guard's steps are out of order");
            return step;
        });
        holds = guard.At("holds").Map(register => register.Below(count));
    }

    private enum Input { Slot, Bytes, Grid, Block, SharedBytes, Units }

    protected override bool Evaluate(Slots slots, in Geometry geometry)
    {
        int count = inputs.Length + constants.Length + steps.Length, next = 0;
        Span<Number> registers = count <= MostOnStack ? stackalloc Number[count] : new Number[count];
        foreach (var (kind, number) in inputs)
        {
            registers[next++] = kind switch
            {
                Input.Slot => Value(slots, number),
                Input.Bytes => slots.Bytes[number],
                Input.Grid => geometry.Grid[number],
                Input.Block => geometry.Block[number],
                Input.SharedBytes => (long)geometry.SharedBytes,
                _ => (long)geometry.ComputeUnits,
            };
        }
        constants.CopyTo(registers[next..]);
        foreach (Assignment step in steps) step.Run(registers);
        foreach (int register in holds)
        {
            if (!registers[register].IsTrue) return false;
        }
        return true;
    }
}

/// <summary>The guard of a specialisation in a manifest of format 1. One with an unknown key never holds.</summary>
internal sealed class Format1Guard : Guard
{
    private const string Keys = "whole_warps whole_grid threads_per_unit multiples apart lengths pointers_apart at_most block";
    private const int WholePerLeftover = 8;

    private readonly bool isKnown, wholeWarps, wholeGrid;
    private readonly long threadsPerUnit;
    private readonly Extents merged;
    private readonly Extents? block;
    private readonly (int Slot, long Number)[] multiples, atMost;
    private readonly (int Slot, long Least, int Stride)[] lengths;
    private readonly (int Slot, int? Rank, long Size, bool Written)[] apart;

    public Format1Guard(JsonElement guard, Scalar[] types, Extents merged) : base(types)
    {
        this.merged = merged;
        isKnown = guard.EnumerateObject().All(entry => Keys.Split(' ').Contains(entry.Name));
        (wholeWarps, wholeGrid) = (guard.Flag("whole_warps"), guard.Flag("whole_grid"));
        threadsPerUnit = guard.Find("threads_per_unit")?.Size() ?? 0;
        block = guard.Find("block")?.Extents();
        multiples = guard.Map("multiples", row => (Note(Read, row[0].Size()), row[1].Size(1)));
        atMost = guard.Map("at_most", row => (Note(Read, row[0].Size()), row[1].GetInt64()));
        lengths = guard.Map("lengths", row => (
            Note(Read, row[0].Size()), row[1].GetInt64(), row[2].ValueKind == JsonValueKind.Number ? row[2].Below(3) : row[2].Flag() ? 1 : 0));
        apart =
        [
            .. guard.Map("apart", row => (row[0].Count(), (int?)row[1].Count(0, 64), row[2].Size(), row[3].Flag())),
            .. guard.Map("pointers_apart", row => (Note(Sized, row[0].Size()), (int?)null, 1L, row[1].Flag())),
        ];
        foreach (var array in apart)
        {
            for (int k = 0; k <= (array.Rank ?? 0); k++) Note(Read, array.Slot + k);
        }
    }

    protected override bool Evaluate(Slots slots, in Geometry geometry)
    {
        var (grid, threads, _, units) = geometry;
        bool holds = isKnown && (block ?? threads) == threads && !(wholeWarps && threads.Product % 32 != 0)
            && (Int128)grid.Product * threads.Product >= (Int128)threadsPerUnit * units;
        for (int axis = 0; axis < 3; axis++)
        {
            holds &= grid[axis] % merged[axis] == 0 || (!wholeGrid && grid[axis] >= WholePerLeftover * merged[axis]);
        }
        bool isLong = lengths.Length == 0;
        foreach (var (slot, least, stride) in lengths)
        {
            isLong |= Value(slots, slot).Integer >= (Int128)least * (stride == 0 ? 1 : stride == 1 ? grid.X * threads.X : threads.X);
        }
        foreach (var (slot, most) in atMost) holds &= Value(slots, slot).Integer <= most;
        foreach (var (slot, divisor) in multiples) holds &= Value(slots, slot).Integer % divisor == 0;
        Span<Int128> spans = stackalloc Int128[3 * apart.Length];
        for (int k = 0; k < apart.Length; k++)
        {
            var (slot, rank, size, written) = apart[k];
            Int128 bytes = rank is null ? slots.Bytes[slot] : size;
            for (int axis = 1; axis <= rank; axis++) bytes = checked(bytes * Value(slots, slot + axis).Integer);
            (spans[3 * k], spans[3 * k + 1], spans[3 * k + 2]) = (Value(slots, slot).Integer, bytes, written ? 1 : 0);
        }
        return holds && isLong && Assignment.AreApart(spans);
    }
}

/// <summary>Finds the first of some guards that holds, and remembers its recent answers.</summary>
internal sealed class GuardCache
{
    private const int EntryBits = 6, GeometryWords = 7;

    private readonly Guard[] guards;
    private readonly Func<int, long, bool>? isUsable;
    private readonly int[] read, sized;
    private readonly long[] keys;
    private readonly int?[] answers = new int?[1 << EntryBits];
    private int isBusy;

    /// <summary>`isUsable` says whether the version with some number can run blocks of so many threads.</summary>
    public GuardCache(Guard[] guards, Func<int, long, bool>? isUsable = null)
    {
        (this.guards, this.isUsable) = (guards, isUsable);
        read = [.. guards.SelectMany(guard => guard.Read).Distinct()];
        sized = [.. guards.SelectMany(guard => guard.Sized).Distinct()];
        keys = new long[(GeometryWords + read.Length + sized.Length) << EntryBits];
    }

    /// <summary>The guard's position, or -1 if none holds.</summary>
    public int First(Slots slots, in Geometry geometry)
    {
        if (guards.Length == 0) return -1;
        var (grid, block, sharedBytes, _) = geometry;
        Span<long> key = stackalloc long[keys.Length >> EntryBits];
        (key[0], key[1], key[2], key[3], key[4], key[5], key[6]) = (grid.X, grid.Y, grid.Z, block.X, block.Y, block.Z, sharedBytes);
        int next = GeometryWords;
        foreach (int slot in read) key[next++] = slots.Values[slot];
        foreach (int slot in sized) key[next++] = slots.Bytes.IsEmpty ? -1 : slots.Bytes[slot];
        ulong hash = 0;
        foreach (long word in key) hash = (hash ^ hash >> 32 ^ (ulong)word) * 0x9E3779B97F4A7C15;
        int entry = (int)(hash >> 64 - EntryBits);

        if (Interlocked.Exchange(ref isBusy, 1) != 0) return Evaluate(slots, geometry);
        try
        {
            Span<long> stored = keys.AsSpan(entry * key.Length, key.Length);
            if (answers[entry] is int known && key.SequenceEqual(stored)) return known;
            int answer = Evaluate(slots, geometry);
            key.CopyTo(stored);
            answers[entry] = answer;
            return answer;
        }
        finally
        {
            Volatile.Write(ref isBusy, 0);
        }
    }

    private int Evaluate(Slots slots, in Geometry geometry)
    {
        for (int k = 0; k < guards.Length; k++)
        {
            if (guards[k].Holds(slots, geometry) && (isUsable?.Invoke(k, geometry.Block.Product) ?? true)) return k;
        }
        return -1;
    }
}
