using System.Text;
using GpuBuild.Format;

namespace GpuBuild.Drivers;

/// <summary>A stage's general version on a GPU, and its specialised ones in order of preference.</summary>
internal sealed unsafe class CudaExecutable : Executable
{
    private const int MaxThreadsKey = 0, SharedBytesKey = 1, LocalBytesKey = 3, DynamicAllowanceKey = 8, UsualSharedBytes = 48 * 1024;

    /// <summary>What the assembler said of a cubin's function, which the driver is asked instead.</summary>
    private const string Resources = "registers shared_bytes spills";

    private readonly CudaDriver driver;
    private readonly string kernel;
    private readonly nint module;
    private readonly Function general;
    private readonly Lazy<Function>[] specialised;
    private readonly GuardCache guards;

    public CudaExecutable(CudaDriver driver, string kernel, Stage stage, Folder folder)
    {
        (this.driver, this.kernel) = (driver, kernel);
        (module, CodeFile code) = LoadModule(stage.Code[driver.Backend], folder);
        general = Find(code.Symbol, new Extents(1));
        var versions = code.Details.Map("variants", version =>
        {
            version.Knows($"symbol description merged guard {Resources}");
            Extents merged = version.At("merged").Extents();
            return (Symbol: version.At("symbol").Text(), Merged: merged, Guard: Guard.Parse(version.At("guard"), stage.Slots, merged));
        });
        specialised = Array.ConvertAll(versions, version => new Lazy<Function>(() => Find(version.Symbol, version.Merged)));
        // A build leaves out of its cubins the versions that spill registers. From PTX, only the driver can tell.
        guards = new(
            Array.ConvertAll(versions, version => version.Guard),
            (k, threads) => specialised[k].Value.MaxThreads >= threads && (code.Format != "ptx" || specialised[k].Value.LocalBytes <= general.LocalBytes));
    }

    public override int MaxThreads => Math.Min(general.MaxThreads, Driver.MaxThreads);

    public override int ResidentBlocks(int threads)
    {
        using var scope = driver.Enter();
        int blocks;
        driver.Api.Check(driver.Api.OccupancyMaxActiveBlocksPerMultiprocessor(&blocks, general.Handle, threads, 0), "asking for the occupancy");
        return blocks;
    }

    public override void Launch(nint stream, in Geometry geometry, Slots slots)
    {
        int chosen = guards.First(slots, geometry), count = slots.Values.Length;
        Function function = chosen < 0 ? general : specialised[chosen].Value;
        Extents grid = chosen < 0 ? geometry.Grid : geometry.Grid.DividedBy(function.Merged), block = geometry.Block;
        var config = new CudaApi.LaunchConfig
        {
            GridX = (uint)grid.X,
            GridY = (uint)grid.Y,
            GridZ = (uint)grid.Z,
            BlockX = (uint)block.X,
            BlockY = (uint)block.Y,
            BlockZ = (uint)block.Z,
            SharedBytes = (uint)geometry.SharedBytes,
            Stream = stream,
        };
        using var scope = driver.Enter();
        if (function.SharedBytes + geometry.SharedBytes > function.Allowance) AllowShared(function, geometry.SharedBytes);

        // The grid that was asked for follows the arguments. Only a version that merges blocks takes it.
        long* asked = stackalloc long[] { geometry.Grid.X, geometry.Grid.Y, geometry.Grid.Z };
        void** arguments = stackalloc void*[count + 3];
        fixed (long* values = slots.Values)
        {
            for (int k = 0; k < count + 3; k++) arguments[k] = k < count ? values + k : asked + (k - count);
            int status = driver.Api.LaunchKernelEx(&config, function.Handle, arguments, null);
            if (status != 0) throw driver.Api.Error(status, $"launching {kernel}");
        }
    }

    private (nint Module, CodeFile Code) LoadModule(CodeFile[] files, Folder folder)
    {
        using var scope = driver.Enter();
        if (files.Any(file => file.Details.Find("arguments") is not null)) throw new NotSupportedException("precompiled code, such as Triton's");
        Array.ForEach(files, file => file.Details.Knows($"variants tuned {Resources}"));
        string reason = $"it was built for {string.Join(", ", files.Select(file => file.Target).Distinct().Order())}";
        foreach (CodeFile code in CudaDriver.Suitable(files, driver.Capability))
        {
            nint loaded;
            int status;
            fixed (byte* image = (byte[])[.. folder.Read(code), 0]) status = driver.Api.ModuleLoadData(&loaded, image);
            if (status == 0) return (loaded, code);
            LaunchException error = driver.Api.Error(status, $"loading {code.File}");
            bool isUnsuitable = status is 200 or 209 or 218 or 221 or 222 or 223 or 300;
            reason = isUnsuitable ? error.Message : throw error;
        }
        throw new ArtifactException($"{kernel} cannot run on this sm_{driver.Capability} GPU: {reason}");
    }

    private Function Find(string symbol, Extents merged)
    {
        using var scope = driver.Enter();
        nint found;
        fixed (byte* name = Encoding.UTF8.GetBytes(symbol + '\0')) driver.Api.Check(driver.Api.ModuleGetFunction(&found, module, name), $"finding {symbol}");
        return new(found, merged, Attribute(found, MaxThreadsKey), Attribute(found, SharedBytesKey), Attribute(found, LocalBytesKey));
    }

    private int Attribute(nint function, int key)
    {
        int value;
        driver.Api.Check(driver.Api.FuncGetAttribute(&value, key, function), "cuFuncGetAttribute");
        return value;
    }

    /// <summary>Opts in to all the shared memory that the device has, so that no later launch can lower the allowance.</summary>
    private void AllowShared(Function function, int dynamicBytes)
    {
        int needed = function.SharedBytes + dynamicBytes, most = driver.MaxSharedBytes;
        if (needed > most) throw new LaunchException($"{kernel} needs {needed:N0} bytes of shared memory, and this GPU gives a block {most:N0}");
        driver.Api.Check(driver.Api.FuncSetAttribute(function.Handle, DynamicAllowanceKey, most - function.SharedBytes), "cuFuncSetAttribute");
        function.Allowance = most;
    }

    private sealed record Function(nint Handle, Extents Merged, int MaxThreads, int SharedBytes, int LocalBytes)
    {
        public int Allowance { get; set; } = UsualSharedBytes;
    }
}
