namespace GpuBuild.Drivers;

/// <summary>A launch on the CPU: so many units of work, of which a thread claims a chunk at a time.</summary>
internal unsafe struct Job
{
    public delegate* unmanaged<int*, long*, nint, long, long, void> Entry;
    public int* Shape;
    public long* Arguments;
    public long Units, Chunk, ScratchBytes, Claimed;

    public void Work(nint scratch)
    {
        for (long first; (first = Interlocked.Add(ref Claimed, Chunk) - Chunk) < Units;)
        {
            Entry(Shape, Arguments, scratch, first, Math.Min(Chunk, Units - first));
        }
    }
}

/// <summary>
/// Spreads launches over threads of its own, since .NET's pool allocates for each piece of work. The launching thread
/// works too. One launch at a time has the workers, and any other runs on its own thread.
/// </summary>
internal sealed unsafe class WorkerPool(Driver driver, int threads)
{
    private const int SpinsBeforeSleep = 200, StackBytes = 8 << 20, LargestSpare = 16 << 20;

    [ThreadStatic]
    private static Resource? ownScratch;

    private readonly Resource?[] scratch = new Resource?[threads - 1];
    private readonly object bell = new();
    private nint offered;
    private int isTaken, generation, inside, asleep, started;

    public int Threads => threads;

    public void Run(Job job)
    {
        nint own = job.ScratchBytes > 0 ? Resource.Reserve(ref ownScratch, driver, job.ScratchBytes) : 0;
        if (threads == 1 || job.Chunk >= job.Units || Interlocked.Exchange(ref isTaken, 1) != 0)
        {
            job.Entry(job.Shape, job.Arguments, own, 0, job.Units);
        }
        else
        {
            RunTogether(&job, own);
        }
        Trim(ref ownScratch);
    }

    private static void Trim(ref Resource? memory)
    {
        if (memory?.Bytes > LargestSpare) Interlocked.Exchange(ref memory, null)?.Dispose();
    }

    private void RunTogether(Job* job, nint own)
    {
        try
        {
            for (int k = 0; k < scratch.Length; k++) Resource.Reserve(ref scratch[k], driver, job->ScratchBytes);
            for (; started < scratch.Length; started++)
            {
                new Thread(Serve, StackBytes) { IsBackground = true, Name = "GpuBuild worker" }.UnsafeStart(started);
            }
            Volatile.Write(ref offered, (nint)job);
            Interlocked.Increment(ref generation);
            if (Volatile.Read(ref asleep) > 0)
            {
                lock (bell) Monitor.PulseAll(bell);
            }
            job->Work(own);
        }
        finally
        {
            Interlocked.Exchange(ref offered, 0);
            // The job is on this thread's stack, so the wait must not be one that an interrupt can end.
            while (Volatile.Read(ref inside) > 0) Thread.Yield();
            for (int k = 0; k < scratch.Length; k++) Trim(ref scratch[k]);
            Volatile.Write(ref isTaken, 0);
        }
    }

    private void Serve(object? number)
    {
        for (int seen = 0; ;)
        {
            for (SpinWait spin = default; Volatile.Read(ref generation) == seen && spin.Count < SpinsBeforeSleep;) spin.SpinOnce(-1);
            if (Volatile.Read(ref generation) == seen) Sleep(seen);
            seen = Volatile.Read(ref generation);
            Interlocked.Increment(ref inside);
            var job = (Job*)Volatile.Read(ref offered);
            if (job != null) job->Work(scratch[(int)number!]!.Value);
            Interlocked.Decrement(ref inside);
        }
    }

    private void Sleep(int seen)
    {
        lock (bell)
        {
            Interlocked.Increment(ref asleep);
            while (Volatile.Read(ref generation) == seen) Monitor.Wait(bell);
            Interlocked.Decrement(ref asleep);
        }
    }
}
