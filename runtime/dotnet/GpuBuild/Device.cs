using System.Globalization;
using GpuBuild.Drivers;
using GpuBuild.Launching;

namespace GpuBuild;

/// <summary>The CPU, or an NVIDIA GPU. Its own work is ordered with that of all its streams.</summary>
public sealed class Device : LaunchTarget
{
    private const string Variable = "GPUBUILD_DEVICE";

    private static readonly Lazy<Device> TheCpu = new(() => new("cpu", new CpuDriver()));
    private static readonly Lazy<Device[]> Gpus = new(() => [.. CudaApi.Start().Select((driver, k) => new Device($"cuda:{k}", driver))]);
    private static readonly Lazy<Device[]> Working = new(FindWorking);

    private readonly Lazy<Resource> nowhere;

    private Device(string name, Driver driver)
    {
        (Name, Driver, Failures) = (name, driver, new Failures(driver));
        nowhere = new(() => Resource.Memory(driver, 0), LazyThreadSafetyMode.PublicationOnly);
    }

    /// <summary>The device that <c>GPUBUILD_DEVICE</c> names; else the first GPU; else the CPU.</summary>
    /// <exception cref="LaunchException">The variable names no device of this machine.</exception>
    public static Device Default => Environment.GetEnvironmentVariable(Variable)?.Trim().Split(':') switch
    {
        null or [""] => All[0],
        ["cpu"] or ["cpu", "0"] => Cpu,
        ["cuda"] => Cuda(),
        ["cuda", var text] when int.TryParse(text, NumberStyles.None, CultureInfo.InvariantCulture, out int ordinal) => Cuda(ordinal),
        var other => throw new LaunchException($"{Variable} is '{string.Join(':', other)}', and .NET programs have only cpu, cuda and cuda:N"),
    };

    /// <summary>The CPU. Its work has ended when each call returns.</summary>
    public static Device Cpu => TheCpu.Value;

    /// <summary>The GPUs, and then the CPU.</summary>
    public static IReadOnlyList<Device> All => Working.Value.AsReadOnly();

    /// <summary>Such as <c>cpu</c> or <c>cuda:0</c>.</summary>
    public string Name { get; }

    /// <summary>The model, for people to read.</summary>
    public string Description => Driver.Description;

    /// <summary>A GPU's multiprocessors, or the threads that the CPU runs blocks on.</summary>
    public int ComputeUnits => Driver.ComputeUnits;

    internal Driver Driver { get; }

    internal Failures Failures { get; }

    /// <summary>The address of every empty array, which must not look like null.</summary>
    internal long Nowhere => nowhere.Value.Value;

    private protected override Device Owner => this;

    /// <summary>An NVIDIA GPU, by CUDA's number for it.</summary>
    /// <exception cref="LaunchException">There is no such GPU, or its driver does not work.</exception>
    public static Device Cuda(int ordinal = 0) => Gpus.Value.ElementAtOrDefault(ordinal)
        ?? throw new LaunchException($"there is no device cuda:{ordinal}; this machine has {string.Join(", ", All)}");

    /// <summary>A queue whose work may overlap that of the device's other streams.</summary>
    public DeviceStream CreateStream() => new(this);

    /// <inheritdoc/>
    public override string ToString() => Name;

    internal override Lease Hold() => default;

    private protected override void Release()
    {
        try
        {
            Driver.Synchronize(null);
        }
        catch (LaunchException)
        {
            // It lasts, so the next call reports it. Thrown here, it would hide the exception that is ending a `using`.
        }
    }

    private static Device[] FindWorking()
    {
        try
        {
            return [.. Gpus.Value, Cpu];
        }
        catch (LaunchException error) when (!Gpus.IsValueCreated)
        {
            Console.Error.WriteLine($"GpuBuild: only the CPU can be used: {error.Message}");
            return [Cpu];
        }
    }
}
