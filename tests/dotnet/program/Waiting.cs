using GpuBuild;
using Größe;

static class Waiting
{
    public static async Task EventsOrderTimeAndAreAwaited(Device device)
    {
        uint[] expected = [1, 2];
        using DeviceStream first = device.CreateStream(), second = device.CreateStream();
        using Buffer<uint> x = device.Upload(expected), copy = device.Zeros<uint>(2);
        using DeviceEvent start = first.Record();
        first.Launch(Subjects.Churn, Grid.Over(2), x, 20_000);
        using DeviceEvent end = first.Record();
        second.Wait(end);
        copy.CopyFrom(x, second);
        await second.SynchronizeAsync();
        Assert.True(end.IsCompleted);
        await end;
        Assert.True(end - start > TimeSpan.Zero);
        Subjects.Churn(expected, 20_000);
        Assert.Same(copy.ToArray(), expected);
    }

    public static void AFailedCheckIsThrownOnceAndTheDeviceGoesOn(Device device)
    {
        using Buffer<int> x = device.Zeros<int>(3);
        Action[] waits = [device.Synchronize, () => x.ToArray(), () => device.Record().Synchronize(), () => device.Dot(new float[1], new float[1])];
        foreach (Action wait in waits)
        {
            KernelException error = Assert.Throws<KernelException>("index 5 is out of bounds", () =>
            {
                device.Run(Subjects.Store, x, 5);
                wait();
            });
            Assert.True(error.Message.Contains("Subjects.cs:") && error.Message.Contains("(kernel Größe.Subjects.Store"));
            device.Run(Subjects.Store, x, 2);
            Assert.Same(x.ToArray(), new[] { 0, 0, 2 });
        }
        Assert.Throws<KernelException>("index 9", () => device.Run(Subjects.Gather, new[] { 0, 9 }, new int[2], new int[2]));
    }

    public static async Task AwaitingThrowsAFailureOnce(Device device)
    {
        using Buffer<int> x = device.Zeros<int>(3);
        using Buffer<uint> slow = device.Zeros<uint>(1);
        async Task Fail()
        {
            device.Launch(Subjects.Churn, new Grid(1, 1), slow, 20_000);
            device.Run(Subjects.Store, x, 5);
            await device.SynchronizeAsync();
        }
        // The thread that launched goes on to other work, which the failure must not trouble again.
        Assert.Throws<KernelException>("index 5", () => Fail().GetAwaiter().GetResult());
        device.Run(Subjects.Store, x, 1);
        await device.SynchronizeAsync();
        Assert.Same(x.ToArray(), new[] { 0, 1, 0 });
    }

    public static void AFailureThatAnotherThreadFindsStillReachesItsOwn(Device device)
    {
        using Buffer<int> x = device.Zeros<int>(3);
        Assert.Throws<KernelException>("index 5", () =>
        {
            device.Run(Subjects.Store, x, 5);
            var other = new Thread(() => Assert.Throws<KernelException>("index 5", device.Synchronize));
            other.Start();
            other.Join();
            x.ToArray();
        });
        device.Synchronize();
    }

    internal static void FailUnseen(Device device) => device.Run(Subjects.Store, device.Zeros<int>(1), 5);

    internal static void FailAtOnce(Device device) => Assert.Throws<KernelException>("index 5", () => FailUnseen(device));

    internal static void EditLikeHotReload(Device device)
    {
        var handler = (System.Reflection.Metadata.MetadataUpdateHandlerAttribute)Attribute.GetCustomAttribute(
            typeof(Kernel).Assembly, typeof(System.Reflection.Metadata.MetadataUpdateHandlerAttribute))!;
        void Edit(Type type) => handler.HandlerType.GetMethod("UpdateApplication")!.Invoke(null, [new[] { type }]);
        Edit(typeof(string));
        device.Run(Subjects.Store, new int[1], 0);
        Edit(typeof(Subjects));
        Assert.Throws<ArtifactException>("hot reload has changed", () => device.Run(Subjects.Store, new int[1], 0));
    }
}
