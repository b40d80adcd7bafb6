using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Text.Json;
using GpuBuild;

/// <summary>Makes the launches that tests/formats/launches.py describes, through the public API.</summary>
static class Cases
{
    static readonly Dictionary<string, Type> Types = new()
    {
        ["bool"] = typeof(bool), ["int8"] = typeof(sbyte), ["int16"] = typeof(short), ["int32"] = typeof(int), ["int64"] = typeof(long),
        ["uint8"] = typeof(byte), ["uint16"] = typeof(ushort), ["uint32"] = typeof(uint), ["uint64"] = typeof(ulong),
        ["float16"] = typeof(Half), ["float32"] = typeof(float), ["float64"] = typeof(double), ["complex128"] = typeof(System.Numerics.Complex),
    };

    public static void Serve()
    {
        TextWriter output = Console.Out;
        for (string? line; (line = Console.ReadLine()) is not null;)
        {
            StringWriter printed = new(), warned = new();
            Console.SetOut(printed);
            Console.SetError(warned);
            Dictionary<string, object?> outcome = [];
            try
            {
                Launch(JsonDocument.Parse(line).RootElement, outcome);
            }
            catch (Exception error)
            {
                outcome["error"] = new[] { error.GetType().Name.Replace("Exception", ""), error is GpuBuildException or ArgumentException ? error.Message : $"{error}" };
            }
            (outcome["printed"], outcome["warned"]) = (printed.ToString(), warned.ToString());
            output.WriteLine(JsonSerializer.Serialize(outcome));
        }
    }

    static void Launch(JsonElement launch, Dictionary<string, object?> outcome)
    {
        Device device = Device.Default;
        MethodInfo? method = launch.TryGetProperty("assembly", out JsonElement path) ? Method(Assembly.LoadFrom(path.GetString()!), launch) : null;
        Kernel kernel = method is null ? Kernels.Load(launch.GetProperty("folder").GetString()!)[launch.GetProperty("kernel").GetString()!] : Kernel.Of(method);
        List<object?> given = [];
        foreach (JsonElement each in launch.GetProperty("arguments").EnumerateArray())
        {
            given.Add(Decode(each, given, method?.GetParameters()[given.Count].ParameterType.GetElementType()));
        }
        if (launch.TryGetProperty("variable", out JsonElement variable))
        {
            kernel.Variable<int>(variable[0].GetString()!, device).Fill(variable[1].GetInt32());
        }
        object? result = GridOf(launch) is { } grid ? kernel.Launch(device, grid, [.. given]) : kernel.Run(device, [.. given]);
        device.Synchronize();
        outcome["results"] = (result is null ? [] : result as object[] ?? [result]).Select(Encode).ToArray();
        outcome["arguments"] = given.Select(each => each is DeviceArray or (Array and not object[]) ? Encode(each) : null).ToArray();
    }

    static MethodInfo Method(Assembly assembly, JsonElement launch)
    {
        string[] parts = launch.GetProperty("kernel").GetString()!.Split('.', '<', '>');
        return assembly.GetType(parts[0])!.GetMethod(parts[1])!.MakeGenericMethod(assembly.GetType(parts[2])!);
    }

    static long[] Numbers(JsonElement list) => [.. list.EnumerateArray().Select(each => each.GetInt64())];

    static Grid? GridOf(JsonElement launch)
    {
        Extents? Read(string key) => launch.TryGetProperty(key, out JsonElement list) && Numbers(list).Concat([1L, 1L]).ToArray() is var n ? new(n[0], n[1], n[2]) : null;
        if (Read("over") is { } over) return Grid.Over(over.X, over.Y, over.Z);
        if (Read("grid") is not { } grid) return null;
        return launch.TryGetProperty("shared", out JsonElement shared) ? new(grid, Read("block")!.Value, shared.GetInt32()) : new(grid, Read("block")!.Value);
    }

    static object? Generic(string name, Type type, params object?[] arguments) =>
        typeof(Cases).GetMethod(name)!.MakeGenericMethod(type).Invoke(null, BindingFlags.DoNotWrapExceptions, null, arguments, null);

    static object? Decode(JsonElement given, List<object?> earlier, Type? element = null)
    {
        if (given.ValueKind != JsonValueKind.Object) return given.GetString();
        if (given.TryGetProperty("tuple", out JsonElement members))
        {
            object?[] items = [.. members.EnumerateArray().Select(each => Decode(each, earlier))];
            MethodInfo create = typeof(ValueTuple).GetMethods().Single(each => each.Name == "Create" && each.GetParameters().Length == items.Length);
            return create.MakeGenericMethod([.. items.Select(item => item?.GetType() ?? typeof(object))]).Invoke(null, items);
        }
        if (given.TryGetProperty("view", out JsonElement view) && Numbers(view) is [var of, var start, var end])
        {
            return earlier[(int)of]!.GetType().GetMethod("Slice")!.Invoke(earlier[(int)of], [start, end - start]);
        }
        return Generic(
            nameof(Make), element ?? Types[given.GetProperty("type").GetString()!], given.GetProperty("data").GetBytesFromBase64(),
            Numbers(given.GetProperty("shape")), given.GetProperty("on_device").GetBoolean());
    }

    static object Encode(object value) => Generic(
        nameof(Describe), value is DeviceArray ? value.GetType().GenericTypeArguments[0] : value.GetType().GetElementType() ?? value.GetType(), value)!;

    static Span<T> Elements<T>(Array array) => MemoryMarshal.CreateSpan(ref Unsafe.As<byte, T>(ref MemoryMarshal.GetArrayDataReference(array)), array.Length);

    public static object Make<T>(byte[] data, long[] shape, bool onDevice) where T : unmanaged
    {
        Span<T> values = MemoryMarshal.Cast<byte, T>(data.AsSpan());
        if (shape is []) return values[0];
        if (onDevice) return Device.Default.Upload(values).Reshape(shape);
        Array array = Array.CreateInstance(typeof(T), shape);
        values.CopyTo(Elements<T>(array));
        return array;
    }

    public static object Describe<T>(object value) where T : unmanaged
    {
        (T[] values, long[] shape) = value switch
        {
            DeviceArray<T> array => (array.Flatten().ToArray(), Enumerable.Range(0, array.Rank).Select(array.GetLength).ToArray()),
            Array array => (Elements<T>(array).ToArray(), Enumerable.Range(0, array.Rank).Select(array.GetLongLength).ToArray()),
            _ => (new[] { (T)value }, Array.Empty<long>()),
        };
        return new { type = Types.FirstOrDefault(each => each.Value == typeof(T)).Key, shape, data = MemoryMarshal.AsBytes(values.AsSpan()).ToArray() };
    }
}
