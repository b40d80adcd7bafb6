using GpuBuild.Drivers;
using GpuBuild.Format;

namespace GpuBuild.Launching;

/// <summary>The arrays that outlast launches, such as `__device__` variables. The kernels of a folder that give one key share one.</summary>
internal static unsafe class States
{
    private static readonly Dictionary<(Device, string Folder, string Key, string Form), Resource> All = [];

    public static Resource Of(Folder folder, Parameter parameter, Device device)
    {
        State state = parameter.State!;
        var key = (device, folder.Location, state.Key, $"{parameter.Type} {string.Join(',', state.Shape)} {state.Contents}");
        lock (All)
        {
            if (All.TryGetValue(key, out Resource? known)) return known;
            long bytes = checked(state.Length * parameter.Type.Size);
            byte[] contents = Convert.FromHexString(state.Contents);
            Json.Require(contents.Length <= bytes, "a state has more contents than room");
            var memory = Resource.Memory(device.Driver, bytes);
            device.Driver.Set(memory.Value, 0, 1, bytes, 0);
            fixed (byte* start = contents) device.Driver.Upload(memory.Value, start, contents.Length, 0);
            return All[key] = memory;
        }
    }
}
