// Runs static methods on arguments given as bytes, and prints the arguments and the result afterwards.
using System;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using System.Runtime.Loader;
using System.Text.Json;

static class Oracle
{
    static Span<byte> Bytes(Array array) => MemoryMarshal.CreateSpan(
        ref MemoryMarshal.GetArrayDataReference(array),
        array.Length * RuntimeHelpers.SizeOf(array.GetType().GetElementType().TypeHandle));

    static object Decode(JsonElement given, Type type)
    {
        int[] shape = given.GetProperty("shape").EnumerateArray().Select(n => n.GetInt32()).ToArray();
        Array array = type.IsArray ? Array.CreateInstance(type.GetElementType(), shape) : Array.CreateInstance(type, 1);
        byte[] data = given.GetProperty("data").GetBytesFromBase64();
        if (data.Length != Bytes(array).Length) throw new ArgumentException($"{data.Length} bytes for a {type}");
        data.CopyTo(Bytes(array));
        return type.IsArray ? array : array.GetValue(0);
    }

    static string Encode(object value)
    {
        if (value is not Array array)
        {
            array = Array.CreateInstance(value?.GetType() ?? typeof(byte), 1);
            array.SetValue(value, 0);
        }
        return '"' + Convert.ToBase64String(Bytes(array)) + '"';
    }

    static void Main(string[] paths)
    {
        AssemblyLoadContext.Default.Resolving += (context, name) =>
            new[] { Path.GetDirectoryName(paths[0]), paths[2] }.Select(f => Path.Combine(f, name.Name + ".dll"))
                .Where(File.Exists).Select(context.LoadFromAssemblyPath).FirstOrDefault();
        Assembly assembly = AssemblyLoadContext.Default.LoadFromAssemblyPath(paths[0]);
        Type Find(JsonElement name) => assembly.GetType(name.GetString()) ?? Type.GetType(name.GetString(), true);

        var answers = JsonDocument.Parse(File.ReadAllBytes(paths[1])).RootElement.EnumerateArray().Select(call =>
        {
            MethodInfo method = Find(call.GetProperty("type")).GetMethod(
                call.GetProperty("method").GetString(), BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic);
            if (method.IsGenericMethod) method = method.MakeGenericMethod(call.GetProperty("types").EnumerateArray().Select(Find).ToArray());
            object[] arguments = call.GetProperty("arguments").EnumerateArray()
                .Zip(method.GetParameters(), (given, parameter) => Decode(given, parameter.ParameterType)).ToArray();
            object result = method.Invoke(null, arguments);
            return "[" + string.Join(",", arguments.Append(result).Select(Encode)) + "]";
        });
        Console.WriteLine("[" + string.Join(",", answers) + "]");
    }
}
