using System.Diagnostics.CodeAnalysis;
using System.Text.Json;

namespace GpuBuild.Format;

/// <summary>Strict readers of a manifest's values.</summary>
internal static class Json
{
    /// <summary>Whether an exception says that a value is missing, or is not of its kind.</summary>
    public static bool IsDamage(Exception error) => error is JsonException or FormatException or OverflowException
        or InvalidOperationException or KeyNotFoundException or IndexOutOfRangeException or ArgumentException;

    public static void Require([DoesNotReturnIf(false)] bool condition, string problem)
    {
        if (!condition) throw new FormatException(problem);
    }

    public static JsonElement At(this JsonElement parent, string key) =>
        parent.TryGetProperty(key, out var value) ? value : throw new FormatException($"`{key}` is missing");

    /// <summary>A value that may be missing or null.</summary>
    public static JsonElement? Find(this JsonElement parent, string key) =>
        parent.TryGetProperty(key, out var value) && value.ValueKind != JsonValueKind.Null ? value : null;

    public static string Text(this JsonElement value) => value.GetString() ?? throw new FormatException("a text is null");

    public static bool IsText(this JsonElement value) => value.ValueKind == JsonValueKind.String;

    public static bool IsList(this JsonElement value) => value.ValueKind == JsonValueKind.Array;

    public static long Size(this JsonElement value, long least = 0, long most = long.MaxValue) =>
        value.GetInt64() is var number && number >= least && number <= most
            ? number
            : throw new FormatException($"the number {number} is out of range");

    public static int Count(this JsonElement value, int least = 0, int most = int.MaxValue) => (int)value.Size(least, most);

    /// <summary>A position in a list of some length.</summary>
    public static int Below(this JsonElement value, int length) => value.Count(0, length - 1);

    public static bool Flag(this JsonElement value) =>
        value.ValueKind == JsonValueKind.Number ? value.Below(2) == 1 : value.GetBoolean();

    public static bool Flag(this JsonElement parent, string key) => parent.Find(key)?.Flag() ?? false;

    public static T[] Map<T>(this JsonElement list, Func<JsonElement, T> read) => [.. list.EnumerateArray().Select(read)];

    public static T[] Map<T>(this JsonElement parent, string key, Func<JsonElement, T> read) => parent.Find(key)?.Map(read) ?? [];

    public static Extents Extents(this JsonElement list) =>
        list.Map(size => size.Count(1)) is [var x, var y, var z] ? new(x, y, z) : throw new FormatException("a shape lacks an axis");

    /// <summary>Refuses an object with a key that this runtime would otherwise ignore.</summary>
    public static void Knows(this JsonElement value, string keys)
    {
        string? unknown = value.EnumerateObject().Select(entry => entry.Name).Except(keys.Split(' ')).FirstOrDefault();
        if (unknown is not null) throw new NotSupportedException($"the key `{unknown}`");
    }
}
