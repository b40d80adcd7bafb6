using System.Runtime.CompilerServices;
using GpuBuild.Drivers;
using GpuBuild.Format;

namespace GpuBuild.Launching;

/// <summary>The memory that one launch has to itself while it is being queued. The order of its stream keeps the next one's work apart.</summary>
internal sealed class Workspace(Workspaces home, Stack<Workspace> spares) : IDisposable
{
    private Resource?[] pieces = [];

    public Number[] Registers { get; set; } = [];

    public long[] Results { get; set; } = [];

    public Destination Destination { get; set; }

    /// <summary>The address of a piece of memory of undefined contents, which grows to the largest size that is asked for.</summary>
    public long Reserve(Driver driver, int piece, long bytes)
    {
        if (piece >= pieces.Length) Array.Resize(ref pieces, piece + 1);
        return Resource.Reserve(ref pieces[piece], driver, bytes);
    }

    /// <summary>Gives it back.</summary>
    public void Dispose() => home.Keep(this, spares);

    public void Free()
    {
        foreach (Resource? piece in pieces) piece?.Dispose();
    }
}

/// <summary>A stream's spare workspaces, by the plan or the stage that they are for.</summary>
internal sealed class Workspaces
{
    private readonly ConditionalWeakTable<object, Stack<Workspace>> spares = [];
    private bool isClosed;

    public Workspace Take(object user)
    {
        Stack<Workspace> own = spares.GetValue(user, static _ => new());
        lock (spares) return own.TryPop(out Workspace? spare) ? spare : new(this, own);
    }

    public void Keep(Workspace workspace, Stack<Workspace> own)
    {
        lock (spares)
        {
            if (isClosed) workspace.Free();
            else own.Push(workspace);
        }
    }

    /// <summary>Frees them all, and those that are in use when they come back.</summary>
    public void Clear()
    {
        lock (spares)
        {
            isClosed = true;
            foreach (var (_, own) in spares)
            {
                while (own.TryPop(out Workspace? spare)) spare.Free();
            }
        }
    }
}
