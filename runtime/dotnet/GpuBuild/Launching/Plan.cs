using System.Text.Json;
using GpuBuild.Format;

namespace GpuBuild.Launching;

/// <summary>The plan of a kernel with parallel loops or a result, on one device. Several threads may run it at once.</summary>
internal sealed class Plan
{
    private const int NewestVersion = 3;

    private readonly string name;
    private readonly Overload overload;
    private readonly PlanProgram usual;
    private readonly Lazy<PlanProgram>? overlapping;
    private readonly bool overlappingIsInOrder;

    /// <summary>The pairs of arrays of which one is written, each with whether they may be the same view.</summary>
    private readonly (int First, int Second, bool MayBeSame)[] pairs;

    private bool hasWarned;

    public Plan(string name, Overload overload, JsonElement stored, LoadedStage[] stages, Device device)
    {
        (this.name, this.overload) = (name, overload);
        if (stored.At("version").GetInt64() is var version and (< 1 or > NewestVersion)) throw new NotSupportedException($"a plan of version {version}");
        stored.Knows("version returns same buffers registers steps overlapping");
        Returns = Returns.Parse(stored.Find("returns"));
        usual = new(name, overload.Slots, Returns, stored, stages, device);
        usual.Load();
        if (stored.Find("overlapping") is { } other)
        {
            other.Knows("buffers registers steps in_order");
            var program = new PlanProgram(name, overload.Slots, Returns, other, stages, device);
            (overlapping, overlappingIsInOrder) = (new(program.Load, LazyThreadSafetyMode.PublicationOnly), other.At("in_order").GetBoolean());
        }
        var same = stored.At("same").Map(pair => (pair[0].Count(), pair[1].Count()));
        Parameter[] all = overload.Parameters;
        int[] arrays = [.. Enumerable.Range(0, all.Length).Where(k => all[k].Kind != ParameterKind.Value)];
        pairs = [.. from j in arrays from k in arrays where j < k && (all[j].IsWritten || all[k].IsWritten) select (j, k, same.Contains((j, k)))];
    }

    public Returns Returns { get; }

    /// <summary>Queues the stages, waits only where a value is needed, and gives the bits of the results.</summary>
    public void Run(in Destination destination, Slots slots, Span<long> results)
    {
        PlanProgram program = usual;
        foreach (var (j, k, mayBeSame) in pairs)
        {
            int a = overload.FirstSlots[j], b = overload.FirstSlots[k];
            long distance = slots.Values[b] - slots.Values[a];
            if (distance <= -slots.Bytes[b] || distance >= slots.Bytes[a] || slots.Bytes[a] == 0 || slots.Bytes[b] == 0) continue;
            Parameter first = overload.Parameters[j], second = overload.Parameters[k];
            bool isOneView = slots.Bytes[a] == slots.Bytes[b] && first.Type.Size == second.Type.Size
                && slots.Values.Slice(a, 1 + first.Rank).SequenceEqual(slots.Values.Slice(b, 1 + second.Rank));
            if (isOneView && mayBeSame) continue;
            if (overlapping is null || first.Kind != ParameterKind.Array || second.Kind != ParameterKind.Array)
            {
                throw new ArgumentException($"{About(first, second)}: pass a copy", second.GivenAs);
            }
            program = overlapping.Value;
            if (overlappingIsInOrder && !hasWarned) Console.Error.WriteLine($"GpuBuild: {About(first, second)}, so it runs in order: pass a copy to run it in parallel");
            hasWarned = true;
        }
        program.Run(destination, slots.Values, results);
    }

    private string About(Parameter first, Parameter second) =>
        $"{name}: arguments '{first.Name}' and '{second.Name}' overlap, and the kernel writes '{(first.IsWritten ? first : second).Name}'";
}
