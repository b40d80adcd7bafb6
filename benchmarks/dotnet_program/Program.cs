// The C# half of benchmarks/dotnet.py.
using System.Diagnostics;
using System.Runtime.InteropServices;
using System.Text.Json;
using GpuBuild;

static unsafe class Program
{
    const int N = 256, Rounds = 41, KernelRounds = 9;

    // Few enough that the driver's queue never fills, which would time the GPU.
    const int Batch = 200;

    const string Saxpy = """
        .version 7.0
        .target sm_70
        .address_size 64
        .visible .entry saxpy(.param .f32 a, .param .u64 x, .param .u64 y, .param .u32 n) {
            .reg .b32 %r<2>; .reg .f32 %f<4>; .reg .b64 %rd<4>;
            ld.param.f32 %f1, [a]; ld.param.u64 %rd1, [x]; ld.param.u64 %rd2, [y];
            mov.u32 %r1, %tid.x; mul.wide.u32 %rd3, %r1, 4; add.s64 %rd1, %rd1, %rd3; add.s64 %rd2, %rd2, %rd3;
            ld.global.f32 %f2, [%rd1]; ld.global.f32 %f3, [%rd2]; fma.rn.f32 %f3, %f1, %f2, %f3; st.global.f32 [%rd2], %f3;
            ret;
        }
        """;

    static readonly Device Gpu = Device.Default;

    static void Main(string[] arguments)
    {
        if (arguments is [var folder]) TimeKernel(folder);
        else TimeLaunches();
    }

    static void TimeLaunches()
    {
        using Buffer<float> x = Gpu.Upload(Enumerable.Repeat(1f, N).ToArray()), y = Gpu.Zeros<float>(N);
        using DeviceStream stream = Gpu.CreateStream();
        Kernel kernel = Kernel.Of(global::Kernels.Saxpy);
        List<(string Name, Action Launch)> contenders = Gpu == Device.Cpu ? [] : [("cuLaunchKernel, with no checks", Bare(x.Address, y.Address))];
        contenders.Add(("typed", () => Gpu.Saxpy(new Grid(1, N), 2f, x, y, N)));
        contenders.Add(("typed, with Grid.Over on a stream", () => stream.Saxpy(Grid.Over(N), 2f, x, y, N)));
        contenders.Add(("by name", () => kernel.Launch(Gpu, new Grid(1, N), 2f, x, y, N)));
        contenders.Add(("by method group", () => Gpu.Launch(global::Kernels.Saxpy, new Grid(1, N), 2f, x, y, N)));

        long launches = 0;
        (double Microseconds, long Bytes) Round(Action launch)
        {
            long bytes = GC.GetAllocatedBytesForCurrentThread(), start = Stopwatch.GetTimestamp();
            for (int k = 0; k < Batch; k++) launch();
            var taken = ((Stopwatch.GetTimestamp() - start) * 1e6 / Stopwatch.Frequency / Batch, (GC.GetAllocatedBytesForCurrentThread() - bytes) / Batch);
            Gpu.Synchronize();
            launches += Batch;
            return taken;
        }

        // .NET optimises a method only once it has been busy for a while.
        for (var warming = Stopwatch.StartNew(); warming.Elapsed.TotalSeconds < 3;) contenders.ForEach(each => Round(each.Launch));
        var rounds = Enumerable.Range(0, Rounds).Select(_ => contenders.ConvertAll(each => Round(each.Launch))).ToArray();
        double Median(int k) => rounds.Select(round => round[k].Microseconds).Order().ElementAt(Rounds / 2);
        Console.WriteLine("| One small launch | µs | Times the first | Bytes allocated |\n|---|---|---|---|");
        for (int k = 0; k < contenders.Count; k++)
        {
            Console.WriteLine($"| {contenders[k].Name} | {Median(k):F2} | {Median(k) / Median(0):F2} | {rounds.Max(round => round[k].Bytes)} |");
        }
        if (y.ToArray().Any(sum => sum != Math.Min(2 * launches, 1 << 25))) throw new InvalidOperationException("some launches did not run");
    }

    /// <summary>It uses the context that the library has left current.</summary>
    static Action Bare(nint x, nint y)
    {
        nint cuda = NativeLibrary.Load(OperatingSystem.IsWindows() ? "nvcuda.dll" : "libcuda.so.1"), module, found;
        nint Find(string name) => NativeLibrary.GetExport(cuda, name);
        static void Check(int status) => _ = status == 0 ? 0 : throw new InvalidOperationException($"the CUDA driver failed with {status}");
        Check(((delegate* unmanaged<nint*, nint, int>)Find("cuModuleLoadData"))(&module, Marshal.StringToHGlobalAnsi(Saxpy)));
        Check(((delegate* unmanaged<nint*, nint, nint, int>)Find("cuModuleGetFunction"))(&found, module, Marshal.StringToHGlobalAnsi("saxpy")));
        var launch = (delegate* unmanaged<nint, int, int, int, int, int, int, int, nint, void**, void**, int>)Find("cuLaunchKernel");
        nint function = found;
        return () =>
        {
            (float a, nint from, nint to, int n) = (2, x, y, N);
            void** arguments = stackalloc void*[] { &a, &from, &to, &n };
            Check(launch(function, 1, 1, 1, N, 1, 1, 0, 0, arguments, null));
        };
    }

    /// <summary>Prints the median milliseconds, and replaces each output's file with what one launch makes of it.</summary>
    static void TimeKernel(string folder)
    {
        JsonElement problem = JsonDocument.Parse(File.ReadAllText(Path.Combine(folder, "problem.json"))).RootElement;
        Extents Size(string key) => problem.GetProperty(key) is var n ? new(n[0].GetInt32(), n[1].GetInt32(), n[2].GetInt32()) : default;
        var grid = new Grid(Size("grid"), Size("block"));
        Kernel kernel = GpuBuild.Kernels.Of(typeof(Program).Assembly)[problem.GetProperty("kernel").GetString()!];
        List<Action> restores = [], saves = [];

        object Read<T>(JsonElement given, string file) where T : unmanaged
        {
            Span<T> values = MemoryMarshal.Cast<byte, T>(File.ReadAllBytes(file).AsSpan());
            if (!given.GetProperty("is_array").GetBoolean()) return values[0];
            Buffer<T> buffer = Gpu.Upload(values);
            if (!given.GetProperty("is_output").GetBoolean()) return buffer;
            Buffer<T> initial = Gpu.Upload(values);
            restores.Add(() => buffer.CopyFrom(initial));
            saves.Add(() => File.WriteAllBytes(file, MemoryMarshal.AsBytes(buffer.ToArray().AsSpan()).ToArray()));
            return buffer;
        }

        object[] arguments = [.. problem.GetProperty("arguments").EnumerateArray().Select((given, k) => given.GetProperty("type").GetString() switch
        {
            "float32" => Read<float>(given, Path.Combine(folder, $"{k}")),
            "float64" => Read<double>(given, Path.Combine(folder, $"{k}")),
            "uint8" => Read<byte>(given, Path.Combine(folder, $"{k}")),
            "int32" => Read<int>(given, Path.Combine(folder, $"{k}")),
            var other => throw new NotSupportedException(other),
        })];
        List<(DeviceEvent Start, DeviceEvent End)> marks = [];
        for (int round = 0; round < KernelRounds; round++)
        {
            kernel.Launch(Gpu, grid, arguments); // Keeps the GPU busy while the timed launch is queued.
            restores.ForEach(restore => restore());
            DeviceEvent start = Gpu.Record();
            kernel.Launch(Gpu, grid, arguments);
            marks.Add((start, Gpu.Record()));
        }
        Console.WriteLine(marks.Select(each => (each.End - each.Start).TotalMilliseconds).Order().ElementAt(KernelRounds / 2));
        saves.ForEach(save => save());
    }
}
