using GpuBuild.Drivers;
using GpuBuild.Format;

namespace GpuBuild.Launching;

/// <summary>One stage of a kernel on one device, with the checks of a launch's shape and the reading of its reports.</summary>
internal sealed unsafe class LoadedStage(string name, Folder folder, Stage stage, Device device)
{
    private readonly Driver driver = device.Driver;
    private readonly object gate = new();
    private volatile Executable? executable;

    public Stage Stage => stage;

    /// <summary>Loaded when first asked for, since some of a plan's stages seldom run, or are for other devices.</summary>
    public Executable Executable => executable ?? Load();

    public int MaxThreads => Executable.MaxThreads;

    /// <summary>Whether the device can run it with so much dynamic shared memory. This loads nothing.</summary>
    public bool IsSupported(long sharedBytes) => stage.SharedBytes + sharedBytes <= driver.MaxSharedBytes && driver.CanRun(stage.Code[driver.Backend]);

    /// <summary>`values` has room for the address of the reports, and `bytes` is as long or is empty.</summary>
    public void Launch(in Destination destination, in Geometry geometry, Span<long> values, ReadOnlySpan<long> bytes)
    {
        if (Problem(geometry) is { } problem) throw new LaunchException($"cannot launch {name}: {problem}");
        if (geometry.Grid.Least == 0) return;
        values = values[..stage.Slots.Length];
        if (stage.Reports is not null && destination.Record == 0)
        {
            LaunchAndWait(destination, geometry, values, bytes, stage.Reports);
            return;
        }
        if (stage.Reports is not null) values[^1] = destination.Record;
        Executable.Launch(destination.Stream, geometry, new Slots(values, bytes));
    }

    private Executable Load()
    {
        lock (gate) return executable ??= folder.Parse(name, () => driver.Load(name, stage, folder));
    }

    private string? Problem(in Geometry geometry)
    {
        var (grid, block, dynamicBytes, _) = geometry;
        long shared = stage.SharedBytes + dynamicBytes;
        return stage.Block is { } built && block != built ? $"it is built for blocks of {built}, not {block}"
            : block.Least <= 0 ? $"a block of {block} has no threads"
            : block.Exceeds(Driver.MaxBlock) ? $"a block of {block} is past the device's limit of {Driver.MaxBlock}"
            : block.Product > MaxThreads ? $"a block of {block} has {block.Product} threads, and the limit here is {MaxThreads}"
            : grid.Exceeds(driver.MaxGrid) ? $"a grid of {grid} is past the device's limit of {driver.MaxGrid}"
            : shared > driver.MaxSharedBytes ? $"it needs {shared} bytes of shared memory, and the device's limit is {driver.MaxSharedBytes}"
            : null;
    }

    private void LaunchAndWait(in Destination destination, in Geometry geometry, Span<long> values, ReadOnlySpan<long> bytes, Reports reports)
    {
        uint* start = stackalloc uint[reports.HeaderWords];
        var header = new Span<uint>(start, reports.HeaderWords);
        nint stream = destination.Stream;
        if (driver.IsHost && reports.Room == 0)
        {
            values[^1] = (long)start;
            Executable.Launch(stream, geometry, new Slots(values, bytes));
        }
        else
        {
            using Workspace workspace = destination.Target.Workspaces.Take(this);
            long address = values[^1] = workspace.Reserve(driver, 0, 4L * (header.Length + reports.Room));
            header[Reports.Capacity] = (uint)reports.Room;
            driver.Upload(address, start, 4 * header.Length, stream);
            Executable.Launch(stream, geometry, new Slots(values, bytes));
            driver.Download(start, address, 4 * header.Length, stream);
            device.Failures.Check();
            if (header[Reports.Cursor] > 0) Print(reports, address + 4 * header.Length, header[Reports.Cursor], stream);
        }
        if (header[Reports.Failure] != 0) throw new KernelException(reports.Describe(name, header));
    }

    private void Print(Reports reports, long address, long wanted, nint stream)
    {
        uint[] words = new uint[Math.Min(wanted, reports.Room)];
        fixed (uint* start = words) driver.Download(start, address, 4L * words.Length, stream);
        Console.Out.Write(reports.Printed(words, wanted));
        if (wanted > words.Length) Console.Error.WriteLine($"[{name} printed too much; the rest is left out]");
    }
}
