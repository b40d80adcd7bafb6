namespace GpuBuild;

/// <summary>A size along three axes. A number, or a tuple of two or three, converts to it.</summary>
/// <param name="X">The size along the first axis.</param>
/// <param name="Y">The size along the second.</param>
/// <param name="Z">The size along the third.</param>
public readonly record struct Extents(long X, long Y = 1, long Z = 1)
{
    internal long Product => X * Y * Z;

    internal long Least => Math.Min(X, Math.Min(Y, Z));

    internal long this[int axis] => axis == 0 ? X : axis == 1 ? Y : Z;

    /// <summary>A size along one axis.</summary>
    public static implicit operator Extents(long x) => new(x);

    /// <summary>A size along two axes.</summary>
    public static implicit operator Extents((int X, int Y) size) => new(size.X, size.Y);

    /// <summary>A size along three axes.</summary>
    public static implicit operator Extents((int X, int Y, int Z) size) => new(size.X, size.Y, size.Z);

    /// <inheritdoc/>
    public override string ToString() => $"({X}, {Y}, {Z})";

    /// <summary>The quotient along each axis, rounded up.</summary>
    internal Extents DividedBy(Extents other) => new(Ceiling(X, other.X), Ceiling(Y, other.Y), Ceiling(Z, other.Z));

    internal bool Exceeds(Extents limit) => X > limit.X || Y > limit.Y || Z > limit.Z;

    internal static long Ceiling(long number, long divisor) => number == 0 ? 0 : (number - 1) / divisor + 1;
}

/// <summary>The threads of a launch.</summary>
public readonly record struct Grid
{
    /// <summary>A grid of blocks, as in CUDA.</summary>
    /// <param name="blocks">The blocks in the grid.</param>
    /// <param name="threads">The threads in each block.</param>
    public Grid(Extents blocks, Extents threads) : this(blocks, threads, null, nameof(blocks))
    {
    }

    /// <summary>A grid of blocks for a kernel whose shared memory takes its size from the launch.</summary>
    /// <param name="blocks">The blocks in the grid.</param>
    /// <param name="threads">The threads in each block.</param>
    /// <param name="sharedBytes">That size.</param>
    public Grid(Extents blocks, Extents threads, int sharedBytes) : this(blocks, threads, sharedBytes, nameof(blocks))
    {
    }

    private Grid(Extents size, Extents? threads, int? sharedBytes, string sizeName)
    {
        ArgumentOutOfRangeException.ThrowIfNegative(size.Least, sizeName);
        ArgumentOutOfRangeException.ThrowIfNegative(threads?.Least ?? 0, nameof(threads));
        ArgumentOutOfRangeException.ThrowIfNegative(sharedBytes ?? 0, nameof(sharedBytes));
        (Size, Block, SharedBytes) = (size, threads, sharedBytes);
    }

    /// <summary>The blocks; or, without a <see cref="Block"/>, the least number of threads.</summary>
    public Extents Size { get; }

    /// <summary>The threads in a block, unless the launch chooses them.</summary>
    public Extents? Block { get; }

    /// <summary>The bytes of dynamic shared memory, if they were given.</summary>
    public int? SharedBytes { get; }

    /// <summary>At least so many threads. Whole blocks are launched, so the kernel must test its position.</summary>
    /// <param name="x">The threads along the first axis.</param>
    /// <param name="y">Those along the second.</param>
    /// <param name="z">Those along the third.</param>
    public static Grid Over(long x, long y = 1, long z = 1) => new(new Extents(x, y, z), null, null, "threads");
}
