using System.Text.Json;
using GpuBuild.Format;

namespace GpuBuild.Launching;

/// <summary>The steps of a plan, each checked and turned into a function. docs/contributing/formats.md describes them.</summary>
internal sealed unsafe class PlanProgram
{
    private const int Onward = 0, Break = 1, Continue = 2, Outward = 2, Return = 1 << 30;
    private const int UsualResidentThreads = 2048, MostPieces = 1 << 16, LargestFetch = 1 << 20, MostOnStack = 1024;

    private static readonly int[] BlockSizes = [256, 128, 64, 32];

    private readonly string name;
    private readonly Scalar[] slots;
    private readonly Returns returns;
    private readonly LoadedStage[] stages;
    private readonly List<LoadedStage> launched = [];
    private readonly Device device;
    private readonly long[] buffers;
    private readonly Number[] initial;
    private readonly Step steps;

    /// <summary>While steps are read, the fewest blocks that are still around any jump so far, once it has been made.</summary>
    private int outermostExit;

    public PlanProgram(string name, Scalar[] slots, Returns returns, JsonElement stored, LoadedStage[] stages, Device device)
    {
        (this.name, this.slots, this.returns, this.stages, this.device) = (name, slots, returns, stages, device);
        buffers = stored.At("buffers").Map(size => size.Size());
        initial = [.. new Number[slots.Length], (long)device.ComputeUnits, .. new Number[3 + buffers.Length], .. stored.At("registers").Map(Number.Parse)];
        steps = Sequence(stored.At("steps"), 0);
    }

    /// <summary>Gives where to go on: <see cref="Break"/> or <see cref="Continue"/>, plus <see cref="Outward"/> for each block to leave first.</summary>
    private delegate int Step(Workspace run);

    /// <summary>The first of the three registers that hold the first block of a launch.</summary>
    private int Origin => slots.Length + 1;

    /// <summary>Loads the stages now, which keeps a run from stopping halfway.</summary>
    public PlanProgram Load()
    {
        launched.ForEach(stage => _ = stage.Executable);
        return this;
    }

    public void Run(in Destination destination, ReadOnlySpan<long> values, Span<long> results)
    {
        using Workspace run = destination.Target.Workspaces.Take(this);
        if (run.Registers.Length == 0) (run.Registers, run.Results) = (new Number[initial.Length], new long[results.Length]);
        run.Destination = destination;
        initial.AsSpan().CopyTo(run.Registers);
        for (int k = 0; k < slots.Length; k++) run.Registers[k] = Number.FromBits(slots[k], values[k]);
        for (int k = 0; k < buffers.Length; k++) run.Registers[Origin + 3 + k] = run.Reserve(device.Driver, k, buffers[k]);
        bool hasReturned = steps(run) != Onward;
        if (results.IsEmpty) return;
        if (!hasReturned) throw new ArtifactException($"the plan of {name} is damaged (it gives no result): build it again");
        if (destination.Record != 0) device.Failures.Wait(destination.Stream);
        run.Results.CopyTo(results);
    }

    /// <summary>The largest block that puts the most threads on a compute unit, and how many fit there.</summary>
    private static (int Threads, int Blocks) FullestBlocks(LoadedStage stage)
    {
        int[] sizes = stage.Stage.Block is { } built ? [(int)built.X] : [.. BlockSizes.Where(size => size <= stage.MaxThreads).DefaultIfEmpty(BlockSizes[^1])];
        return sizes.Select(size => (size, stage.Executable.ResidentBlocks(size) is > 0 and var blocks ? blocks : UsualResidentThreads / size))
            .MaxBy(choice => choice.size * choice.Item2);
    }

    private int Register(JsonElement number) => number.Below(initial.Length);

    private LoadedStage StageOf(JsonElement number) => stages[number.Below(stages.Length)];

    private Step Sequence(JsonElement stored, int depth)
    {
        Step[] all = stored.Map(step => Parse(step, depth));
        return run =>
        {
            foreach (Step step in all)
            {
                if (step(run) is not Onward and var jump) return jump;
            }
            return Onward;
        };
    }

    private Step Parse(JsonElement step, int depth) => (step[0].Text(), step.GetArrayLength()) switch
    {
        ("set", >= 5) => Set(new Assignment(step, initial.Length, isGuard: false)),
        ("launch", >= 4 and <= 6) => Launch(step),
        ("supports", 4) => Supports(StageOf(step[1]).IsSupported(step[2].Count()), Register(step[3])),
        ("occupancy", 4) => Occupancy(StageOf(step[1]), Register(step[2]), Register(step[3])),
        ("reserve", 4) => Reserve(Register(step[1]), buffers.Length + step[2].Below(MostPieces), Register(step[3])),
        ("fetch", >= 3) => Fetch(step),
        ("if", 4) => If(Register(step[1]), Sequence(step[2], depth), Sequence(step[3], depth)),
        ("block", 2) => Labelled(step[1], depth, repeats: false),
        ("loop", 2) => Labelled(step[1], depth, repeats: true),
        ("break", 2) => Jump(Break, step[1].Below(depth), depth),
        ("continue", 2) => Jump(Continue, step[1].Below(depth), depth),
        ("fail", 3) => Fail(step[1].Text(), Register(step[2])),
        ("warn", 2) => Warn(step[1].Text()),
        ("return", _) => Give([.. step.EnumerateArray().Skip(1).Select(Register)]),
        var (kind, _) => throw new FormatException($"a plan cannot have this `{kind}` step"),
    };

    private static Step Plain(Action<Workspace> act) => run =>
    {
        act(run);
        return Onward;
    };

    private static Step Set(Assignment assignment) => run =>
    {
        assignment.Run(run.Registers);
        return Onward;
    };

    private static Step Supports(bool isSupported, int target) => Plain(run => run.Registers[target] = isSupported);

    private static Step Occupancy(LoadedStage stage, int threads, int blocks)
    {
        var best = new Lazy<(int Threads, int Blocks)>(() => FullestBlocks(stage), LazyThreadSafetyMode.PublicationOnly);
        return Plain(run => (run.Registers[threads], run.Registers[blocks]) = ((long)best.Value.Threads, (long)best.Value.Blocks));
    }

    private static Step If(int condition, Step then, Step otherwise) => run => run.Registers[condition].IsTrue ? then(run) : otherwise(run);

    private Step Reserve(int target, int piece, int size) =>
        Plain(run => run.Registers[target] = run.Reserve(device.Driver, piece, long.CreateSaturating(run.Registers[size].Integer)));

    private Step Labelled(JsonElement stored, int depth, bool repeats)
    {
        int before = outermostExit;
        outermostExit = int.MaxValue;
        Step body = Sequence(stored, depth + 1);
        Json.Require(!repeats || outermostExit <= depth, "a loop has no end");
        outermostExit = Math.Min(before, outermostExit);
        return run =>
        {
            int jump = body(run);
            while (repeats && jump is Onward or Continue) jump = body(run);
            return Math.Max(jump - Outward, Onward);
        };
    }

    private Step Jump(int kind, int blocks, int depth)
    {
        outermostExit = Math.Min(outermostExit, depth - blocks - (kind == Break ? 1 : 0));
        return _ => kind + Outward * blocks;
    }

    private Step Fail(string message, int source)
    {
        outermostExit = 0;
        return run => throw new LaunchException($"cannot run {name}: {message.Replace("{}", run.Registers[source].ToString())}");
    }

    private Step Warn(string message)
    {
        int hasWarned = 0;
        return Plain(_ =>
        {
            if (Interlocked.Exchange(ref hasWarned, 1) == 0) Console.Error.WriteLine($"GpuBuild: {name}: {message}");
        });
    }

    private Step Give(int[] sources)
    {
        Json.Require(sources.Length == returns.Scalars.Length, "a plan returns the wrong number of values");
        outermostExit = 0;
        return run =>
        {
            for (int k = 0; k < sources.Length; k++) run.Results[k] = run.Registers[sources[k]].ToBits(returns.Scalars[k]);
            return Return;
        };
    }

    private Step Fetch(JsonElement step)
    {
        int buffer = Register(step[1]);
        (int Target, Scalar Type, int Offset)[] fields =
            [.. step.EnumerateArray().Skip(2).Select(field => (Register(field[0]), Scalars.Parse(field[1]), field[2].Below(LargestFetch)))];
        int size = fields.Max(field => field.Offset + Math.Max(field.Type.Size(), 4));
        return Plain(run =>
        {
            Span<byte> data = size <= MostOnStack ? stackalloc byte[size] : new byte[size];
            fixed (byte* start = data) device.Driver.Download(start, (long)run.Registers[buffer].Integer, size, run.Destination.Stream);
            device.Failures.Check();
            foreach (var (target, type, offset) in fields) run.Registers[target] = Number.FromBits(type, type.Read(data[offset..]));
        });
    }

    private Step Launch(JsonElement step)
    {
        LoadedStage stage = StageOf(step[1]);
        int[] grid = step[2].Map(Register), arguments = step[3].Map(Register);
        int? threads = step.GetArrayLength() > 4 ? Register(step[4]) : null;
        int sharedBytes = step.GetArrayLength() > 5 ? step[5].Count() : 0;
        Scalar[] types = stage.Stage.Arguments;
        Json.Require(grid.Length == 3 && arguments.Length == types.Length, "a stage is given wrong slots");
        if (sharedBytes == 0) launched.Add(stage); // One that is given some may not be for this device.
        Extents most = device.Driver.MaxGrid;
        return Plain(run =>
        {
            Number[] r = run.Registers;
            var whole = new Extents((long)r[grid[0]].Integer, (long)r[grid[1]].Integer, (long)r[grid[2]].Integer);
            if (whole.Least <= 0) return;
            Extents block = threads is int register ? (long)r[register].Integer : stage.Stage.Block ?? 1;
            Span<long> values = types.Length < MostOnStack ? stackalloc long[types.Length + 1] : new long[types.Length + 1];
            for (long x = 0; x < whole.X; x += most.X)
            {
                for (long y = 0; y < whole.Y; y += most.Y)
                {
                    for (long z = 0; z < whole.Z; z += most.Z)
                    {
                        (r[Origin], r[Origin + 1], r[Origin + 2]) = (x, y, z);
                        for (int k = 0; k < types.Length; k++) values[k] = r[arguments[k]].ToBits(types[k]);
                        var piece = new Extents(Math.Min(whole.X - x, most.X), Math.Min(whole.Y - y, most.Y), Math.Min(whole.Z - z, most.Z));
                        stage.Launch(run.Destination, new Geometry(piece, block, sharedBytes, device.ComputeUnits), values, []);
                    }
                }
            }
            r[Origin] = r[Origin + 1] = r[Origin + 2] = 0L;
        });
    }
}
