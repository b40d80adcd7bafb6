using System.Numerics;
using GpuBuild.Drivers;
using GpuBuild.Format;

namespace GpuBuild.Launching;

/// <summary>Turns what a caller asks for into a grid of blocks, if it suits the kernel.</summary>
internal sealed class Grids(string name, Overload overload, LoadedStage loaded, Driver driver)
{
    private const int UsualThreads = 256, Warp = 32;

    private readonly bool writes = overload.Parameters.Any(each => each.IsWritten);

    public Geometry Resolve(in Grid? asked)
    {
        Stage stage = loaded.Stage;
        if (asked is not { } grid)
        {
            bool isSingle = !stage.UsesPosition && !stage.HasDynamicShared && (stage.Block ?? 1) == 1;
            return isSingle ? new(1, 1, 0, driver.ComputeUnits) : throw new LaunchException($"{name} needs a grid: give it a Grid");
        }
        Extents block = grid.Block ?? stage.Block ?? ChooseBlock(grid.Size);
        Extents blocks = grid.Block.HasValue ? grid.Size : grid.Size.DividedBy(block);
        if (overload.Index == Scalar.I32 && (IsWide(blocks.X, block.X) || IsWide(blocks.Y, block.Y) || IsWide(blocks.Z, block.Z)))
        {
            throw new LaunchException($"{name}: a grid of {blocks} blocks of {block} has 2^31 or more threads along an axis, and the kernel's indices have 32 bits");
        }
        if (stage.HasDynamicShared && grid.SharedBytes is null && blocks.Least > 0)
        {
            throw new LaunchException($"cannot launch {name}: its shared memory takes its size from the launch: write new Grid(blocks, threads, sharedBytes)");
        }
        return new(blocks, block, grid.SharedBytes ?? 0, driver.ComputeUnits);
    }

    private static bool IsWide(long blocks, long threads) => (double)blocks * threads > int.MaxValue;

    /// <summary>Rows of a whole warp where the threads allow, and tall enough for the grid to fit.</summary>
    private Extents ChooseBlock(Extents threads)
    {
        if (loaded.Stage.SharedBytes > 0 || loaded.Stage.HasDynamicShared)
        {
            throw new LaunchException($"Grid.Over cannot choose a block for {name}, which uses shared memory: give the kernel a `Block`, or write new Grid(blocks, threads)");
        }
        if (writes && !loaded.Stage.UsesPosition)
        {
            throw new LaunchException(
                $"Grid.Over launches whole blocks, and {name} never tests its position, so all their threads would do the same work: run it with no grid, or write new Grid(blocks, threads)");
        }
        int most = loaded.MaxThreads, total = 1 << BitOperations.Log2((uint)Math.Min(UsualThreads, most));
        if (threads is { Y: 1, Z: 1 }) return total;
        Span<long> block = [1, 1, 1];
        Grow(block, 1, Extents.Ceiling(threads.Y, driver.MaxGrid.Y), most);
        Grow(block, 2, Extents.Ceiling(threads.Z, driver.MaxGrid.Z), most);
        Grow(block, 0, Math.Min(threads.X, Warp), total);
        Grow(block, 1, threads.Y, total);
        Grow(block, 2, threads.Z, total);
        Grow(block, 0, threads.X, total);
        return new(block[0], block[1], block[2]);

        static void Grow(Span<long> block, int axis, long wanted, int room)
        {
            while (block[axis] < Math.Min(wanted, Driver.MaxBlock[axis]) && 2 * block[0] * block[1] * block[2] <= room) block[axis] *= 2;
        }
    }
}
