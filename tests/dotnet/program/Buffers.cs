using GpuBuild;
using Größe;

static class Buffers
{
    public static void SlicesShareMemory(Device device)
    {
        using Buffer<int> all = device.Upload(Enumerable.Range(0, 12).ToArray());
        all[2..^7].Fill(-1);
        Buffer2D<int> rows = all.Reshape(3, 4);
        rows.Row(2).Slice(1, 2).CopyFrom([70, 80]);
        rows.Row(1)[3..].Clear();
        rows.Row(1).Dispose();
        Assert.Same(all.ToArray(), new[] { 0, 1, -1, -1, -1, 5, 6, 0, 8, 70, 80, 11 });
        int[,] last = rows.Slice(1, 2).ToArray();
        Assert.Equal((last.GetLength(0), last.GetLength(1), last[1, 2]), (2, 4, 80));
        Assert.Equal(all[3..].Address - all.Address, 12);
        Assert.Equal((all.Reshape(2, 3, 2).GetLength(1), all[12..].ToArray().Length), (3L, 0));
    }

    public static void FillTakesEverySize(Device device)
    {
        void Fill<T>(T value) where T : unmanaged
        {
            using Buffer<T> buffer = device.Zeros<T>(39);
            buffer[1..^1].Fill(value);
            Assert.Same(buffer.ToArray(), Enumerable.Range(0, 39).Select(k => k is 0 or 38 ? default : value));
        }
        Fill((byte)7);
        Fill(Mode.On);
        Fill(1.5f);
        Fill(-2.5);
        Fill(new Cell { On = true, W = 3, K = 4 });
    }

    public static void CopiesMayOverlapOrCrossDevices(Device device)
    {
        int[] expected = [.. Enumerable.Range(0, 100)];
        using Buffer<int> ours = device.Upload(expected), theirs = Device.Cpu.Allocate<int>(100);
        ours[3..].CopyFrom(ours[..^3]);
        Array.Copy(expected, 0, expected, 3, 97);
        ours[..10].CopyFrom(ours[90..]);
        Array.Copy(expected, 90, expected, 0, 10);
        theirs.CopyFrom(ours);
        ours.Clear();
        ours.CopyFrom(theirs);
        Assert.Same(ours.ToArray(), expected);
    }

    public static void WrongSizesAreRefused(Device device)
    {
        using Buffer<int> ten = device.Zeros<int>(10);
        Assert.Throws<ArgumentException>("not within an extent of 10", () => ten.Slice(8, 3));
        Assert.Throws<ArgumentException>("not within", () => ten.Slice(long.MaxValue, long.MaxValue));
        Assert.Throws<ArgumentException>("not within", () => _ = ten[^11..]);
        Assert.Throws<ArgumentException>("not within an extent of 2", () => ten.Reshape(2, 5).Row(2));
        Assert.Throws<ArgumentException>("it has 12 elements", () => ten.Reshape(3, 4));
        Assert.Throws<ArgumentException>("it has 9 elements", () => ten.CopyTo(new int[9]));
        Assert.Throws<ArgumentException>("it has 11 elements", () => ten.CopyFrom(new int[11]));
        Assert.Throws<ArgumentException>("shape (-1)", () => device.Allocate<int>(-1));
        Assert.Throws<ArgumentException>("cannot have the shape", () => device.Allocate<int>(1L << 32, 1L << 32));
        Assert.Throws<LaunchException>("out of memory", () => device.Allocate<byte>(1L << 60));
    }

    public static void WhatIsDisposedOfCannotBeUsed(Device device)
    {
        Buffer<float> gone = device.Zeros<float>(4), view = gone[1..], kept = device.Zeros<float>(3);
        DeviceStream stream = device.CreateStream();
        DeviceEvent marker = stream.Record();
        foreach (IDisposable each in new IDisposable[] { gone, gone, stream, stream, marker, device }) each.Dispose();
        Assert.Throws<ObjectDisposedException>("float[3]", () => view.ToArray());
        Assert.Throws<ObjectDisposedException>("float[3]", () => device.Saxpy(Grid.Over(3), 1, kept, view));
        Assert.Throws<ObjectDisposedException>("stream", () => stream.Saxpy(Grid.Over(3), 1, kept, kept));
        Assert.Throws<ObjectDisposedException>("event", marker.Synchronize);
        Assert.Same(kept.ToArray(), new float[3]);
    }

    public static void DisposalDuringALaunchIsSafe(Device device)
    {
        // So large that freeing it unmaps it, and a launch that went on would crash.
        const int Length = 9 << 20, Used = 64;
        for (int round = 0; round < 10; round++)
        {
            Buffer<uint> whole = device.Allocate<uint>(Length);
            DeviceStream stream = device.CreateStream();
            using var launched = new ManualResetEventSlim();
            Task launches = Task.Run(() => Assert.Throws<ObjectDisposedException>("", () =>
            {
                for (; ; launched.Set())
                {
                    stream.Launch(Subjects.Churn, Grid.Over(Used), whole[..Used], device == Device.Cpu ? 100_000 : 100);
                    stream.Synchronize();
                }
            }));
            launched.Wait(TimeSpan.FromMinutes(1));
            Parallel.Invoke(whole.Dispose, whole.Dispose, round % 2 == 0 ? stream.Dispose : GC.Collect);
            launches.Wait();
            device.Synchronize();
        }
    }

    public static void QueuedWorkOutlastsItsBufferAndStream(Device device)
    {
        uint[] expected = [1, 2, 3];
        using Buffer<uint> result = device.Allocate<uint>(3);
        using (DeviceStream stream = device.CreateStream())
        using (Buffer<uint> brief = device.Upload(expected))
        {
            stream.Launch(Subjects.Churn, Grid.Over(3), brief, 5000);
            result.CopyFrom(brief, stream);
        }
        Subjects.Churn(expected, 5000);
        Assert.Same(result.ToArray(), expected);
    }
}
