using GpuBuild.Drivers;
using GpuBuild.Format;

namespace GpuBuild.Launching;

/// <summary>The failed checks of one device's launches that nobody waited for.</summary>
/// <remarks>
/// Each thread launches a kernel with a report buffer of its own, in a page that the host sees too. A failure fills that
/// in and sets the page's last word, the alarm. It is thrown in the thread that finds it, and in the one that launched.
/// Only the latter clears its record, since the later stages of a plan that it is queueing may test that.
/// </remarks>
internal sealed unsafe class Failures(Driver driver)
{
    private const int Words = 1 << 18, Alarm = Words - 1, RecordAlignment = 16;

    private readonly List<Record> records = [];
    private volatile uint* page;
    private long onDevice;
    private int end;
    private volatile bool isSearching;

    /// <summary>The address of a record for the calling thread, or 0 if the page is full and its launches have to wait.</summary>
    public long NewRecord(string kernel, Reports reports)
    {
        lock (records)
        {
            int size = (int)Extents.Ceiling(reports.HeaderWords, RecordAlignment) * RecordAlignment;
            if (end + size > Alarm) return 0;
            if (page == null) Open();
            var record = new Record(end, kernel, reports, Launches.Current);
            Clear(record);
            records.Add(record);
            end += size;
            return onDevice + 4L * record.Start;
        }
    }

    public void BeforeLaunch()
    {
        if (page == null) return;
        Interlocked.Increment(ref Launches.Current.Count);
        Check();
    }

    /// <summary>Waits for a stream, or with null for the device, and throws any failure.</summary>
    public void Wait(nint? stream)
    {
        driver.Synchronize(stream);
        Check();
    }

    /// <summary>Throws the failure, if there is one, of the work that has ended.</summary>
    public void Check()
    {
        if (page != null && IsSuspect(Launches.Current)) Settle(Caller.Current, isPresent: true);
    }

    /// <summary>The same for a thread that is awaiting the work, and may have gone on to other tasks.</summary>
    public void CheckFor(Caller caller)
    {
        if (page != null && IsSuspect(caller.Thread)) Settle(caller, isPresent: false);
    }

    /// <summary>A search hands a failure from each of these to the next, so they are read in this order.</summary>
    private bool IsSuspect(Launches thread) => Volatile.Read(ref page[Alarm]) != 0 || isSearching || Volatile.Read(ref thread.Failed) > 0;

    private void Open()
    {
        (nint onHost, onDevice) = driver.AllocateMapped(4 * Words);
        ((uint*)onHost)[Alarm] = 0;
        page = (uint*)onHost;
        AppDomain.CurrentDomain.ProcessExit += (_, _) =>
        {
            try
            {
                driver.Synchronize(null);
                CheckFor(Caller.Current);
            }
            catch (GpuBuildException error)
            {
                if (error is KernelException) Console.Error.WriteLine($"{error.GetType()}: {error.Message}");
            }
        };
    }

    private void Settle(Caller caller, bool isPresent)
    {
        List<string> messages = [];
        lock (records)
        {
            if (Volatile.Read(ref page[Alarm]) != 0) Search(messages);
            foreach (Record record in records.Where(each => each.Failure is not null && each.Owner == caller.Thread))
            {
                if (record.IsOwed && !messages.Contains(record.Failure!)) messages.Add(record.Failure!);
                // If the thread has launched since it began to await, the failure may be that other task's too.
                record.IsOwed &= Volatile.Read(ref caller.Thread.Count) != caller.Count;
                if (!isPresent) continue;
                driver.Synchronize(null);
                Clear(record);
                Interlocked.Decrement(ref record.Owner.Failed);
            }
        }
        if (messages.Count > 0) throw new KernelException(string.Join("\nAnother launch has failed too: ", messages));
    }

    /// <summary>Lists the failures that nobody has found yet, starting with the one that set the alarm.</summary>
    private void Search(List<string> messages)
    {
        isSearching = true;
        try
        {
            uint mark = Interlocked.Exchange(ref page[Alarm], 0);
            driver.Synchronize(null);
            foreach (Record record in records.Where(each => each.Failure is null && WordsOf(each)[Reports.Failure] != 0))
            {
                (record.Failure, record.IsOwed) = (record.Reports.Describe(record.Kernel, WordsOf(record)), true);
                messages.Insert(record.Mark == mark ? 0 : messages.Count, record.Failure);
                Interlocked.Increment(ref record.Owner.Failed);
            }
        }
        finally
        {
            isSearching = false;
        }
    }

    private Span<uint> WordsOf(Record record) => new(page + record.Start, record.Reports.HeaderWords);

    private void Clear(Record record)
    {
        WordsOf(record).Clear();
        WordsOf(record)[Reports.Alarm] = record.Mark;
        record.Failure = null;
    }

    /// <summary>A thread, as it was when it began to wait.</summary>
    public readonly record struct Caller(Launches Thread, int Count)
    {
        public static Caller Current => new(Launches.Current, Launches.Current.Count);
    }

    /// <summary>How many launches a thread has begun, and how many of its records hold a failure that has been found.</summary>
    public sealed class Launches
    {
        public int Count, Failed;

        [ThreadStatic]
        private static Launches? current;

        public static Launches Current => current ??= new();
    }

    private sealed record Record(int Start, string Kernel, Reports Reports, Launches Owner)
    {
        public uint Mark => (uint)(Start - Alarm);

        public string? Failure { get; set; }

        /// <summary>Whether its owner has yet to be told.</summary>
        public bool IsOwed { get; set; }
    }
}
