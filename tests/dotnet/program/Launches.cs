using System.Numerics;
using GpuBuild;
using Größe;

static class Launches
{
    static readonly Grid One = new(1, 1);

    public static void EveryWayOfLaunchingGivesWhatDotnetDoes(Device device)
    {
        foreach (int n in new[] { 0, 1, 1000, 40_000 })
        {
            float[] x = Ramp(n), expected = Ramp(n), host = Ramp(n);
            using Buffer<float> ours = device.Upload(x), y = device.Upload(expected);
            device.Saxpy(Grid.Over(n), 0.3f, ours, y);
            device.Launch(Subjects.Saxpy, new Grid(3, 64), 0.3f, x, y);
            Kernels.Load(Path.Combine(AppContext.BaseDirectory, "Tests.kernels"))["Subjects.Saxpy"].Launch(device, Grid.Over(n), 0.3, ours, y);
            device.Saxpy(Grid.Over(n), 0.3f, ours, host);
            device.Saxpy(Grid.Over(n), 0.3f, (ReadOnlySpan<float>)x, host.AsSpan());
            device.Saxpy(Grid.Over(n), 0.3f, (ReadOnlyMemory<float>)x, host.AsMemory());
            for (int k = 0; k < 3; k++) Subjects.Saxpy(0.3f, x, expected);
            Assert.Same(y.ToArray(), expected);
            Assert.Same(host, expected);
        }
    }

    public static void SpansAreWrittenOnlyWhereTheyLie(Device device)
    {
        Span<float> all = stackalloc float[] { 1, 2, 3, 4, 5, 6 };
        device.Saxpy(One, 10, all[..2], all[3..5]);
        Assert.Same(all.ToArray(), new float[] { 1, 2, 3, 14, 25, 6 });
        // One thread sees its own writes, so the two must overlap on the device too.
        device.Saxpy(One, 1, all[..5], all[1..]);
        Assert.Same(all.ToArray(), new float[] { 1, 3, 6, 20, 45, 51 });
    }

    public static void HostMemoryStaysPutWhileTheCollectorRuns(Device device)
    {
        bool isDone = false;
        Task collecting = Task.Run(() =>
        {
            for (; !Volatile.Read(ref isDone); Thread.Sleep(1)) GC.Collect(2, GCCollectionMode.Forced, blocking: true, compacting: true);
        });
        uint[] expected = new uint[32];
        int rounds = device == Device.Cpu ? 100_000 : 100;
        Subjects.Churn(expected, rounds);
        for (int k = 0; k < 40; k++)
        {
            _ = new byte[1000];
            uint[] moved = new uint[32];
            var call = new KernelCall(Typed.Named("Churn"));
            call.Add<uint>(k % 2 == 0 ? (ArrayArgument<uint>)moved : (ArrayArgument<uint>)moved.AsSpan());
            call.AddValue(rounds);
            call.Launch(device, new Grid(32, 1));
            Assert.Same(moved, expected);
        }
        Volatile.Write(ref isDone, true);
        collecting.Wait();
    }

    public static void Results(Device device)
    {
        int[] x = [.. Enumerable.Range(-4000, 5000)];
        Assert.Equal(device.Dot(Ramp(300), Ramp(300)), Subjects.Dot(Ramp(300), Ramp(300)));
        Assert.Equal(device.Run(Subjects.Summary, x, 7), (object)Subjects.Summary(x, 7));
        Assert.Equal(device.Run<(byte, long, bool, Vector2)>(Subjects.Summary, x), Subjects.Summary(x));
        Assert.Same((object[])Typed.Named("Summary").Run(device, new[] { 0, 0, 257 })!, new object[] { (byte)1, 257L, false, 3f, 2f });
        Assert.Throws<ArgumentException>("returns f32, and not double", () => device.Run<double>(Subjects.Dot, Ramp(1), Ramp(1)));
    }

    public static void RanksTwoAndThree(Device device)
    {
        float[,] plane = { { 1, 2, 3 }, { 4, 5, 6 } }, host = (float[,])plane.Clone();
        int[,,] cube = { { { 1, 2, 3 }, { 4, 5, 6 } }, { { 7, 8, 9 }, { 10, 11, 12 } } };
        using Buffer2D<float> ours = device.Upload(plane);
        using DeviceArray<int> solid = device.Upload(cube);
        device.Run(Subjects.Ranks, ours, solid);
        device.Run(Subjects.Ranks, host, cube.Clone());
        Subjects.Ranks(plane, cube);
        Assert.Same(ours.ToArray(), plane);
        Assert.Same(host, plane);
        Assert.Same(solid.Flatten().ToArray(), cube);
    }

    public static unsafe void StructsArriveFieldByField(Device device)
    {
        Three three = default;
        (three[0], three[2]) = (11, 65535);
        var inline = new Fixed { Tag = 9 };
        inline.Items[1] = -12;
        foreach (int? maybe in new int?[] { null, 77 })
        {
            var nested = new Nested(
                Mode.On, new Cell { On = true, W = 2.5, K = -3 }, three, (200, -1L << 40, -5), maybe, inline, new Union { Real = 1 }, new Matrix4x4 { M12 = 6, M43 = 7 });
            Cell[] cells = [new() { W = 8, K = 4 }, default];
            double[] expected = new double[20], boxed = new double[20], typed = new double[20];
            Subjects.Unpack(nested, (Half)0.1, 'ß', new(1, -2), [.. cells], expected);
            device.Run(Subjects.Unpack, nested, (Half)0.1, 'ß', new Complex(1, -2), cells, boxed);
            var call = new KernelCall(Typed.Named("Unpack"));
            call.AddValue(nested);
            call.AddValue((Half)0.1);
            call.AddValue('ß');
            call.AddValue(new Complex(1, -2));
            call.Add<Cell>((ArrayArgument<Cell>)cells);
            call.Add(typed);
            call.Run(device);
            Assert.Same(boxed, expected);
            Assert.Same(typed, expected);
            Assert.Equal(cells[1], nested.Cell);
        }
    }

    public static void ArraysOfAnotherLayoutAreRefused(Device device)
    {
        Assert.Throws<ArgumentException>("lays out otherwise", () => device.Run(Subjects.Layouts, new (byte, long, short)[1], new Vector2[1]));
        Assert.Throws<ArgumentException>("no overload fits", () => Typed.Named("Which").Run(device, new int[1], new Swapped()));
    }

    public static void OverloadsAndGenerics(Device device)
    {
        int[] y = [0];
        int Which(object argument) => Typed.Named("Which").Run(device, y, argument) is null ? y[0] : 0;
        Assert.Same(new object[] { 1L, 1, 1f, 1.0, Ramp(1), Vector2.One, Complex.One }.Select(Which), new[] { 1, 1, 2, 2, 3, 4, 5 });
        device.Run((Action<int[], float>)Subjects.Which, y, 1);
        Assert.Equal(y[0], 2);
        Assert.Throws<ArgumentException>("no overload fits (int[1], the bool True)", () => Which(true));

        double[] half = [0];
        device.Run(Subjects.Halve<long>, int.MaxValue, half);
        Assert.Equal(half[0], int.MaxValue);
        device.Run(Subjects.Outer<Cell>.Size, y);
        Assert.Equal(y[0], 24);
        device.Run(Subjects.Outer<byte>.Size, y);
        Assert.Equal(y[0], 1);
        Assert.Throws<ArtifactException>("not built for (float, double[])", () => device.Run(Subjects.Halve<float>, 1f, half));
        Assert.Throws<ArtifactException>("has no kernel Größe.Subjects.Unmarked", () => device.Run(Subjects.Unmarked, y));
        Assert.Throws<ArgumentException>("not a lambda", () => device.Run((int[] x) => Subjects.Store(x, 0), y));
    }

    public static void Outputs(Device device)
    {
        float[,] x = { { 1, 2, 3 }, { 4, 5, 6 } };
        using var made = device.Run<Buffer<float>>(Subjects.Project, x, Ramp(3));
        var call = new KernelCall(Typed.Named("Project"));
        call.Add(x);
        call.Add(Ramp(3));
        call.AddOutput<float>();
        call.Run(device);
        Assert.Same(made.ToArray(), new float[] { 8, 17 });
        Assert.Same(call.Output<Buffer<float>>(2).ToArray(), new float[] { 8, 17 });
        Assert.Throws<ArgumentException>("`m` is 3 in float[3], but 2 in 'x'", () => device.Project(x, Ramp(3), Ramp(3)));
    }

    public static void ManyArguments(Device device)
    {
        int[][] arrays = [.. Enumerable.Range(1, 17).Select(k => new[] { k })];
        void Launch(int spans)
        {
            var call = new KernelCall(Typed.Named("Many"));
            for (int k = 0; k < 17; k++) call.Add<int>(k < spans ? (ArrayArgument<int>)arrays[k].AsSpan() : (ArrayArgument<int>)arrays[k]);
            call.Run(device);
        }
        Launch(16);
        Assert.Equal(arrays[16][0], Enumerable.Range(1, 16).Sum(k => k * k));
        Assert.Throws<ArgumentException>("at most 16 spans", () => Launch(17));
    }

    public static void Mistakes(Device device)
    {
        float[] x = Ramp(4);
        Assert.Equal(Assert.Throws<ArgumentException>("expected f32[], got double[4]", () => device.Launch(Subjects.Saxpy, One, 1f, x, new double[4])).ParamName, "y");
        Assert.Throws<ArgumentException>("expected f32[], got null", () => device.Saxpy(One, 1, x, (float[]?)null));
        Assert.Throws<ArgumentException>("expected f32[], got List<float>", () => device.Launch(Subjects.Saxpy, One, 1f, x, x.ToList()));
        Assert.Throws<ArgumentException>("expected f32, got decimal", () => device.Launch(Subjects.Saxpy, One, 1m, x, x));
        Assert.Throws<ArgumentException>("it is read-only", () => device.Saxpy(One, 1, x, (ReadOnlySpan<float>)x));
        Assert.Throws<ArgumentException>("", () => _ = new Grid(-1, 1));
        Assert.Throws<LaunchException>("past the device's limit", () => device.Saxpy(new Grid(0, new Extents(1 << 30, 1 << 30, 1 << 30)), 1, x, x));
        Assert.Throws<LaunchException>("no device cuda:99", () => Device.Cuda(99));
        using Buffer<float> elsewhere = Device.Cpu.Upload(x);
        if (device != Device.Cpu) Assert.Throws<ArgumentException>("it is on cpu, and the launch is on cuda:0", () => device.Saxpy(One, 1, elsewhere, x));
        Assert.Same(x, Ramp(4));
    }

    public static void AKernelDescribesItself(Device device)
    {
        Kernel kernel = Kernel.Of(Subjects.Saxpy);
        Assert.Equal((kernel.ToString(), kernel.Documentation, kernel.TakesGrid), ("Größe.Subjects.Saxpy(f32 a, f32[] x, f32[] y)", "Adds a multiple.", true));
        Assert.True(kernel.Place.Contains("Subjects.cs:") && !Kernel.Of(Subjects.Dot).TakesGrid && Device.All.Contains(device));
        Assert.True(Kernels.Of(typeof(Subjects).Assembly).Any(each => each.Name == "Größe.Subjects.Outer.Size<Cell>"));
    }

    public static void TypedLaunchesAllocateNothing(Device device)
    {
        using DeviceStream stream = device.CreateStream();
        using Buffer<float> x = device.Zeros<float>(device == Device.Cpu ? 200_000 : 64), y = device.Zeros<float>(x.Length), few = x[..8], fewer = y[..8];
        using Buffer2D<float> square = device.Zeros<float>(8, 8);
        float[] host = new float[8];
        Kernel generic = Typed.Named("Halve");
        using Buffer<double> result = device.Zeros<double>(1);
        long Round()
        {
            long before = GC.GetAllocatedBytesForCurrentThread();
            for (int k = 1; k < 20; k++)
            {
                device.Saxpy(Grid.Over(x.Length), k, x, y);
                stream.Saxpy(new Grid(k, 32), k, few, fewer);
                stream.Project(square, few, fewer);
                device.Dot(x, y);
                if (device == Device.Cpu) device.Saxpy(Grid.Over(8), k, host, host.AsSpan());
                var call = new KernelCall(generic);
                call.AddValue((long)k);
                call.Add(result);
                call.Run(device);
            }
            return GC.GetAllocatedBytesForCurrentThread() - before;
        }
        Assert.True(Round() > 0);
        Assert.Equal(Round(), 0);
    }

    public static void ThreadsShareKernelsAndStreams(Device device)
    {
        using DeviceStream stream = device.CreateStream();
        Parallel.For(0, 24, new() { MaxDegreeOfParallelism = 6 }, k =>
        {
            LaunchTarget target = k % 2 == 0 ? device : stream;
            int n = device == Device.Cpu ? 300_000 : 3000;
            using Buffer<float> ones = target.Allocate<float>(n), y = target.Zeros<float>(n);
            ones.Fill(1, target);
            target.Saxpy(Grid.Over(n), k, ones, y);
            Assert.Equal(target.Dot(ones, y), n * k);
        });
    }

    static float[] Ramp(int n) => [.. Enumerable.Range(0, n).Select(k => (float)(k % 50))];
}
