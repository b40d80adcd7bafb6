using System.Collections;
using System.Reflection;
using GpuBuild;

/// <summary>Runs one test, as in `Tests Buffers.Slices`; or with `cases`, the launches that standard input lists.</summary>
static class Program
{
    static async Task Main(string[] arguments)
    {
        if (arguments[0] == "cases")
        {
            Cases.Serve();
            return;
        }
        string[] parts = arguments[0].Split('.');
        MethodInfo test = Type.GetType(parts[0], throwOnError: true)!.GetMethod(parts[1], BindingFlags.Static | BindingFlags.Public | BindingFlags.NonPublic)!;
        await (test.Invoke(null, BindingFlags.DoNotWrapExceptions, null, [Device.Default], null) as Task ?? Task.CompletedTask);
        Console.Write("passed");
    }
}

static class Assert
{
    public static void True(bool condition, [System.Runtime.CompilerServices.CallerArgumentExpression(nameof(condition))] string text = "")
    {
        if (!condition) throw new Exception($"not so: {text}");
    }

    public static void Equal<T>(T got, T expected)
    {
        if (!Equals(got, expected)) throw new Exception($"{got}, and not {expected}");
    }

    public static void Same(IEnumerable got, IEnumerable expected)
    {
        object[] ours = [.. got.Cast<object>()], theirs = [.. expected.Cast<object>()];
        if (!ours.SequenceEqual(theirs)) throw new Exception($"[{string.Join(", ", ours.Take(40))}], and not [{string.Join(", ", theirs.Take(40))}]");
    }

    public static T Throws<T>(string part, Action action) where T : Exception
    {
        try
        {
            action();
        }
        catch (T error) when (error.Message.Contains(part))
        {
            return error;
        }
        throw new Exception($"no {typeof(T).Name} with '{part}'");
    }
}
