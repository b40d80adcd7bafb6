using System.Runtime.InteropServices;
using System.Text;
using System.Text.Json;

namespace GpuBuild.Format;

/// <summary>A text that running code can report: a failed check, or something to print.</summary>
internal sealed class Message
{
    private readonly string template;
    private readonly Scalar[] types;

    public Message(JsonElement message)
    {
        IsError = message.At("is_error").GetBoolean();
        template = message.At("template").Text();
        types = message.At("types").Map(Scalars.Parse);
        Places = message.At("places").Map(Json.Text);
        Words = types.Sum(type => Widened(type).Size() / 4);
        Json.Require(Places.Length > 0 || !IsError, "a check has no place");
    }

    public bool IsError { get; }

    public string[] Places { get; }

    public int Words { get; }

    /// <summary>The text, with the values that some words start with.</summary>
    public string Fill(ReadOnlySpan<uint> words)
    {
        var values = new Number[types.Length];
        ReadOnlySpan<byte> bytes = MemoryMarshal.AsBytes(words);
        for (int k = 0; k < types.Length; k++)
        {
            Scalar wide = Widened(types[k]);
            values[k] = Number.FromBits(wide, wide.Read(bytes));
            bytes = bytes[wide.Size()..];
        }
        return PythonFormat.Fill(template, values, types);
    }

    private static Scalar Widened(Scalar type) => type.Size() >= 4 ? type : type >= Scalar.F16 ? Scalar.F32 : Scalar.I32;
}

/// <summary>The buffer of 32-bit words through which a stage reports its failed check and its prints.</summary>
internal sealed class Reports(Message[] messages)
{
    public const int Failure = 0, Cursor = 1, Capacity = 2, Alarm = 2;

    private const int Position = 3, Values = 9, PrintWords = 1 << 20;

    /// <summary>The words before the prints.</summary>
    public int HeaderWords { get; } = Values + messages.Where(each => each.IsError).Select(each => each.Words).DefaultIfEmpty().Max();

    /// <summary>The words of printing that a launch makes room for.</summary>
    public int Room { get; } = messages.All(each => each.IsError) ? 0 : PrintWords;

    public string Describe(string kernel, ReadOnlySpan<uint> words)
    {
        Message message = messages[words[Failure] - 1];
        ReadOnlySpan<uint> at = words[Position..];
        string thread = at[0] == uint.MaxValue ? "" : $", thread ({at[0]}, {at[1]}, {at[2]}) of block ({at[3]}, {at[4]}, {at[5]})";
        return $"{message.Places[0]}: {message.Fill(words[Values..])} (kernel {kernel}{thread})"
            + string.Concat(message.Places.Skip(1).Select(call => $"\n  called from {call}"));
    }

    /// <summary>The text in the words of printing, of which the kernel asked for `wanted`.</summary>
    public string Printed(ReadOnlySpan<uint> words, long wanted)
    {
        // A print that did not fit left a gap, which is no longer than the longest print.
        int end = words.Length - (wanted > words.Length ? 1 + messages.Max(each => each.Words) : 0);
        var text = new StringBuilder();
        for (int at = 0; at < end;)
        {
            Message message = messages[words[at] - 1];
            text.Append(message.Fill(words[(at + 1)..]));
            at += 1 + message.Words;
        }
        return text.ToString();
    }
}
