using System.Diagnostics.CodeAnalysis;
using GpuBuild.Drivers;
using GpuBuild.Format;

namespace GpuBuild.Launching;

/// <summary>Where one launch's stages go. `Record` is the address of their report buffer, or 0 if each must wait for its own.</summary>
internal readonly record struct Destination(LaunchTarget Target, nint Stream, long Record);

/// <summary>One overload of a kernel on one device.</summary>
[SuppressMessage("Design", "CA1001", Justification = "It lasts as long as its kernel.")]
internal sealed class Variant
{
    private readonly string name;
    private readonly Device device;
    private readonly LoadedStage[] stages;
    private readonly Plan? plan;
    private readonly Grids? grids;
    private readonly GuardCache? guard;
    private readonly Lazy<Variant>? fallback;
    private readonly ThreadLocal<long>? record;
    private readonly (int Slot, long[] Values, long Bytes)[] states;

    public Variant(string name, Folder folder, Overload overload, Device device)
    {
        (this.name, this.device) = (name, device);
        string backend = device.Driver.Backend;
        stages = [.. overload.Stages.Where(stage => stage.Code.ContainsKey(backend)).Select(stage => new LoadedStage(name, folder, stage, device))];
        if (stages.Length == 0)
        {
            throw new ArtifactException($"{name} is not built for {device}: {overload.Omitted.GetValueOrDefault(backend, $"build it with the backend {backend}")}");
        }
        plan = overload.Plans.Count > 0 ? new Plan(name, overload, overload.Plans[backend], stages, device) : null;
        grids = plan is null ? new Grids(name, overload, stages[0], device.Driver) : null;
        if (overload.Guard is not null)
        {
            guard = new([overload.Guard]);
            fallback = new(() => folder.Parse(name, () => new Variant(name, folder, overload.Fallback!, device)), LazyThreadSafetyMode.PublicationOnly);
        }
        Reports[] reports = [.. stages.Select(each => each.Stage.Reports).OfType<Reports>()];
        if (reports.Length > 0 && reports.All(each => each.Room == 0) && overload.MayDefer && !device.Driver.IsHost && !ChecksAreForced)
        {
            record = new(() => device.Failures.NewRecord(name, reports[0]));
        }
        states = [.. overload.Parameters.Zip(overload.FirstSlots).Where(each => each.First.State is not null).Select(each => StateOf(folder, each.First, each.Second))];
    }

    /// <summary>Whether `GPUBUILD_CHECKED` asks for every kernel to have checks, and to wait for them.</summary>
    public static bool ChecksAreForced => Environment.GetEnvironmentVariable("GPUBUILD_CHECKED") == "1";

    public Returns Returns => plan?.Returns ?? Returns.Nothing;

    /// <summary>`values` and `bytes` have one more slot than the parameters fill.</summary>
    public void Launch(LaunchTarget target, nint stream, in Grid? grid, Span<long> values, Span<long> bytes, Span<long> results)
    {
        // A plan does the work of one thread, so that is the one grid that means the same.
        if (plan is not null && grid is { } asked && (asked.Size != 1 || asked.Block != 1))
        {
            throw new LaunchException($"{name} has parallel loops or a result, so it takes no grid");
        }
        foreach (var state in states)
        {
            state.Values.CopyTo(values[state.Slot..]);
            bytes[state.Slot] = state.Bytes;
        }
        Geometry geometry = grids?.Resolve(grid) ?? default;
        Variant chosen = guard is null || guard.First(new Slots(values, bytes), geometry) == 0 ? this : fallback!.Value;
        var destination = new Destination(target, stream, chosen.record?.Value ?? 0);
        if (chosen.plan is null) chosen.stages[0].Launch(destination, geometry, values, bytes);
        else chosen.plan.Run(destination, new Slots(values, bytes), results);
    }

    private (int, long[], long) StateOf(Folder folder, Parameter parameter, int slot)
    {
        Resource memory = States.Of(folder, parameter, device);
        long[] extents = parameter.Kind == ParameterKind.Array ? parameter.State!.Shape : [.. Enumerable.Repeat(parameter.State!.Length, parameter.Rank)];
        Json.Require(extents.Length == parameter.Rank, "a state does not fit its parameter");
        return (slot, [memory.Value, .. extents], memory.Bytes);
    }
}
