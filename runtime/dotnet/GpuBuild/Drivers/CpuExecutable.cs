using System.Numerics;
using System.Runtime.InteropServices;
using System.Runtime.Intrinsics.X86;
using System.Text.Json;
using GpuBuild.Format;

namespace GpuBuild.Drivers;

/// <summary>The best entry point of a stage that this processor can run, and how a launch is cut into units of work for it.</summary>
internal sealed unsafe class CpuExecutable : Executable
{
    private const int Abi = 1, ScratchAlignment = 64, LongestRow = 4096, ChunksPerThread = 32;

    // Work is counted in statements that threads run. A core does a few thousand in a microsecond.
    private const double TinyLaunch = 100_000, LeastChunk = 50_000;

    private readonly CpuDriver driver;
    private readonly nint entry;
    private readonly Scalar[] slots;
    private readonly int[] offsets;
    private readonly int argumentWords, laneAxis;
    private readonly long width, gangBytes, blockBytes, gridBytes;
    private readonly long? cost;
    private readonly bool suspends, blocksMerge;

    public CpuExecutable(CpuDriver driver, string kernel, Stage stage, Folder folder)
    {
        (this.driver, slots) = (driver, stage.Slots);
        CodeFile[] files = stage.Code[driver.Backend];
        CodeFile code = Array.Find(files, file => file.Target == CpuDriver.Platform) ?? throw new ArtifactException(
            $"the CPU code of {kernel} is for {string.Join(" and ", files.Select(file => file.Target))}, and this is {CpuDriver.Platform}");
        JsonElement details = code.Details;
        if (details.At("abi").GetInt32() != Abi) throw new NotSupportedException($"the CPU ABI {details.At("abi")}");
        details.Knows("abi entries shared_bytes block_bytes grid_bytes lane_axis suspends blocks_merge cost loaded_sha256 tuned");
        JsonElement[] entries = details.At("entries").Map(each => each);
        int best = Array.FindIndex(entries, each => each.At("needs").Map(Json.Text).All(HasFeature));
        if (best < 0)
        {
            string needs = string.Join(", ", entries[^1].At("needs").Map(Json.Text));
            throw new ArtifactException($"{kernel} was built for another machine's processor, which has {needs}: build it again");
        }
        (width, gangBytes) = (entries[best].At("width").Size(1, 1024), entries[best].At("gang_bytes").Size());
        (blockBytes, gridBytes) = (details.At("block_bytes").Size(), details.At("grid_bytes").Size());
        (suspends, blocksMerge) = (details.At("suspends").GetBoolean(), details.At("blocks_merge").GetBoolean());
        (laneAxis, cost) = (details.At("lane_axis").Below(3), details.Find("cost")?.Size());

        int end = 0;
        offsets = Array.ConvertAll(slots, slot => (end = (int)Aligned(end, slot.Size()) + slot.Size()) - slot.Size());
        argumentWords = (int)Aligned(end, 8) / 8;

        folder.Read(code);
        try
        {
            entry = NativeLibrary.GetExport(NativeLibrary.Load(Path.Combine(folder.Location, code.File)), entries[best].At("symbol").Text());
        }
        catch (Exception error) when (error is DllNotFoundException or BadImageFormatException or EntryPointNotFoundException)
        {
            throw new ArtifactException($"cannot load the CPU code of {kernel}: {error.Message}", error);
        }
    }

    public override void Launch(nint stream, in Geometry geometry, Slots slots)
    {
        Extents grid = Swapped(geometry.Grid), block = Swapped(geometry.Block);
        bool isTiny = (double?)cost * grid.Product * block.Product <= TinyLaunch;
        long merged = blocksMerge ? MergedBlocks(grid, block, isTiny) : 1;
        long units = Extents.Ceiling(grid.X, merged) * grid.Y * grid.Z;
        long gangs = suspends ? Extents.Ceiling(merged * block.X, width) * block.Y * block.Z : 1;
        long least = cost is null ? 1 : (long)(LeastChunk / ((double)cost * merged * block.Product + 1)) + 1;

        int* shape = stackalloc int[] { (int)grid.X, (int)grid.Y, (int)grid.Z, (int)block.X, (int)block.Y, (int)block.Z, geometry.SharedBytes, (int)merged };
        long* arguments = stackalloc long[argumentWords + 1];
        var bytes = new Span<byte>(arguments, 8 * argumentWords);
        for (int k = 0; k < offsets.Length; k++) this.slots[k].Write(bytes[offsets[k]..], slots.Values[k]);
        nint gridMemory = gridBytes > 0 ? driver.Allocate(gridBytes) : 0;
        arguments[argumentWords] = gridMemory;
        try
        {
            driver.Pool.Run(new Job
            {
                Entry = (delegate* unmanaged<int*, long*, nint, long, long, void>)entry,
                Shape = shape,
                Arguments = arguments,
                Units = units,
                Chunk = isTiny ? units : Math.Max(units / (driver.ComputeUnits * ChunksPerThread), least),
                ScratchBytes = Aligned(blockBytes + geometry.SharedBytes, ScratchAlignment) + gangs * gangBytes,
            });
        }
        finally
        {
            if (gridMemory != 0) driver.Free(gridMemory);
        }
    }

    private static long Aligned(long offset, int alignment) => Extents.Ceiling(offset, alignment) * alignment;

    private static bool HasFeature(string name) => name switch
    {
        "AVX2" => Avx2.IsSupported,
        "FMA3" => Fma.IsSupported,
        "F16C" => Avx.IsSupported && (X86Base.CpuId(1, 0).Ecx >> 29 & 1) != 0,
        "AVX512F" => Avx512F.IsSupported,
        "AVX512CD" => Avx512CD.IsSupported,
        "AVX512VL" => Avx512F.VL.IsSupported,
        "AVX512BW" => Avx512BW.IsSupported,
        "AVX512DQ" => Avx512DQ.IsSupported,
        _ => false,
    };

    /// <summary>The extents as the code sees them, with the axis of its vectors' lanes first.</summary>
    private Extents Swapped(Extents size) => laneAxis == 0 ? size : laneAxis == 1 ? new(size.Y, size.X, size.Z) : new(size.Z, size.Y, size.X);

    /// <summary>How many neighbours along x run as one block, which fills vectors and lengthens rows.</summary>
    private long MergedBlocks(Extents grid, Extents block, bool isTiny)
    {
        long filling = block.X < 8 * width ? width / (long)BigInteger.GreatestCommonDivisor(width, block.X) : 1;
        long share = Math.Max(grid.Product / driver.ComputeUnits, 1);
        // Threads that loop often share data with those near them, so keep the tiles compact.
        if (cost is null) return Math.Min(Math.Min(filling, Extents.Ceiling(2 * width, block.X)), Math.Min(share, grid.X));
        long longest = Math.Min(LongestRow / block.X, isTiny ? long.MaxValue : share / ChunksPerThread);
        return Math.Min(Math.Max(longest / filling, 1) * filling, grid.X);
    }
}
