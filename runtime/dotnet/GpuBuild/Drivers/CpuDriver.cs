using System.Diagnostics;
using System.Globalization;
using System.Runtime.InteropServices;
using GpuBuild.Format;

namespace GpuBuild.Drivers;

/// <summary>The CPU as a device. Every operation has finished when its call returns.</summary>
internal sealed unsafe class CpuDriver : Driver
{
    private const int MostThreads = 1024, Alignment = 256;

    public CpuDriver()
    {
        string? setting = Environment.GetEnvironmentVariable("GPUBUILD_NUM_THREADS");
        int threads = Math.Min(Environment.ProcessorCount, MostThreads);
        if (!string.IsNullOrWhiteSpace(setting) && !(int.TryParse(setting, CultureInfo.InvariantCulture, out threads) && threads is >= 1 and <= MostThreads))
        {
            throw new LaunchException($"GPUBUILD_NUM_THREADS must be a whole number from 1 to {MostThreads}, not '{setting}'");
        }
        Pool = new WorkerPool(this, threads);
    }

    /// <summary>This machine, as an artifact's target names it.</summary>
    public static string Platform { get; } =
        (OperatingSystem.IsWindows() ? "windows" : OperatingSystem.IsMacOS() ? "macos" : OperatingSystem.IsLinux() ? "linux" : "other") + "-"
        + RuntimeInformation.ProcessArchitecture switch
        {
            Architecture.X64 => "x86_64",
            Architecture.Arm64 => "aarch64",
            var other => other.ToString().ToLowerInvariant(),
        };

    public WorkerPool Pool { get; }

    public override string Description => $"{Platform}, {ComputeUnits} thread{(ComputeUnits > 1 ? "s" : "")}";

    public override string Backend => "cpu";

    public override bool IsHost => true;

    public override int ComputeUnits => Pool.Threads;

    public override int MaxSharedBytes => 256 * 1024;

    public override Executable Load(string kernel, Stage stage, Folder folder) => new CpuExecutable(this, kernel, stage, folder);

    public override nint Allocate(long bytes)
    {
        try
        {
            return (nint)NativeMemory.AlignedAlloc((nuint)bytes, Alignment);
        }
        catch (OutOfMemoryException)
        {
            throw new LaunchException($"the host is out of memory: {bytes:N0} bytes were asked for");
        }
    }

    public override void Free(nint address) => NativeMemory.AlignedFree((void*)address);

    public override void Upload(long target, void* source, long bytes, nint stream) => Copy(target, (long)source, bytes, stream);

    public override void Download(void* target, long source, long bytes, nint stream) => Copy((long)target, source, bytes, stream);

    public override void Copy(long target, long source, long bytes, nint stream) => NativeMemory.Copy((void*)source, (void*)target, (nuint)bytes);

    public override void Set(long target, uint word, int width, long count, nint stream)
    {
        for (long done = 0; done < count; done += int.MaxValue)
        {
            void* start = (void*)(target + done * width);
            int length = (int)Math.Min(count - done, int.MaxValue);
            if (width == 1) new Span<byte>(start, length).Fill((byte)word);
            else if (width == 2) new Span<ushort>(start, length).Fill((ushort)word);
            else new Span<uint>(start, length).Fill(word);
        }
    }

    public override nint Record(nint stream) => (nint)Stopwatch.GetTimestamp();

    public override TimeSpan Elapsed(nint start, nint end) => Stopwatch.GetElapsedTime(start, end);
}
