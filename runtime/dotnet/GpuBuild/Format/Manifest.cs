using System.Globalization;
using System.Numerics;
using System.Text.Json;

namespace GpuBuild.Format;

internal enum ParameterKind { Value, Array, Pointer }

/// <summary>An array that outlasts launches, such as a `__device__` variable. `Contents` is hexadecimal, or empty for zeros.</summary>
internal sealed record State(string Key, long[] Shape, string Contents)
{
    public long Length { get; } = Shape.Aggregate(1L, (product, extent) => checked(product * extent));
}

/// <summary>The way from a tuple or a class to one of its `Count` members, which may have names.</summary>
internal sealed record MemberStep(int Position, int Count, string[]? Names);

/// <summary>An array's group in `shapes`. With `Folds`, any number of axes come first, which the kernel sees as one.</summary>
internal sealed record ShapeGroup(bool Folds, (string? Name, long Number)[] Axes)
{
    public static ShapeGroup Parse(JsonElement group)
    {
        var axes = group.Map(axis => axis.IsText() ? (axis.Text(), 0) : ((string?)null, axis.Size()));
        return axes is [("...", _), ..] ? new(true, axes[1..]) : new(false, axes);
    }

    /// <summary>Whether an array may have so many axes. A group of none takes one, which must have a single element.</summary>
    public bool Takes(int rank) => Folds ? rank >= Axes.Length : rank == Math.Max(Axes.Length, 1);

    public override string ToString() =>
        $"({string.Join(',', Axes.Select(axis => axis.Name ?? $"{axis.Number}").Prepend("...").Skip(Folds ? 0 : 1))})";
}

/// <summary>A kernel's parameter.</summary>
internal sealed class Parameter
{
    public Parameter(JsonElement data)
    {
        data.Knows("name type kind rank written alignment state optional inside in_place default owner path constant shape output layout_of filled bits_of");
        Name = data.At("name").Text();
        Type = DataType.Parse(data.At("type"));
        Kind = data.At("kind").Text() switch
        {
            "value" => ParameterKind.Value,
            "array" => ParameterKind.Array,
            "pointer" => ParameterKind.Pointer,
            var other => throw new FormatException($"a parameter cannot be of the kind `{other}`"),
        };
        Rank = data.At("rank").Count(0, 64);
        IsWritten = data.At("written").GetBoolean();
        Alignment = Math.Max(data.At("alignment").Count(1), Type.Alignment);
        State = data.Find("state") is { } state ? new(state[0].Text(), state[1].Map(extent => extent.Size()), state[2].Text()) : null;
        (IsOptional, IsOutput, IsFilled) = (data.Flag("optional"), data.Flag("output"), data.Flag("filled"));
        (IsInside, IsLayout, IsBits) = (data.Find("inside") is not null, data.Find("layout_of") is not null, data.Find("bits_of") is not null);
        (Default, Constant) = (data.Find("default")?.Text(), data.Find("constant")?.Text());
        (DefaultValue, ConstantValue) = (Decode(Default), Decode(Constant));
        GivenAs = data.Find("owner")?.Text() ?? Name;
        Path = data.Map("path", step => step[1].IsList()
            ? new MemberStep(step[0].Below(step[1].GetArrayLength()), step[1].GetArrayLength(), step[1].Map(Json.Text))
            : new MemberStep(step[0].Below(step[1].Count()), step[1].Count(), null));
        Shape = data.Find("shape") is { } shape ? ShapeGroup.Parse(shape) : null;
        Json.Require(BitOperations.IsPow2(Alignment), "an alignment is no power of 2");
        Json.Require(Shape is null ? !IsOutput : Rank == Math.Max(Shape.Axes.Length + (Shape.Folds ? 1 : 0), 1), "a shape does not fit its array");
    }

    public string Name { get; }

    public DataType Type { get; }

    public ParameterKind Kind { get; }

    public int Rank { get; }

    public bool IsWritten { get; }

    public int Alignment { get; }

    public State? State { get; }

    public bool IsOptional { get; }

    public bool IsOutput { get; }

    /// <summary>Whether the kernel writes every element of this output, before any read.</summary>
    public bool IsFilled { get; }

    /// <summary>Whether this pointer is a member of a struct that is passed by value.</summary>
    public bool IsInside { get; }

    /// <summary>Whether it gives the strides of a view.</summary>
    public bool IsLayout { get; }

    /// <summary>Whether its unsigned integers stand for the bits of floats.</summary>
    public bool IsBits { get; }

    /// <summary>The JSON text of its default, if it has one.</summary>
    public string? Default { get; }

    public object? DefaultValue { get; }

    /// <summary>The JSON text of the one argument that its overload is for, if there is only one.</summary>
    public string? Constant { get; }

    public object? ConstantValue { get; }

    /// <summary>The parameter that the caller gives it for, itself or at the end of <see cref="Path"/>.</summary>
    public string GivenAs { get; }

    public MemberStep[] Path { get; }

    public ShapeGroup? Shape { get; }

    public int SlotCount => Kind == ParameterKind.Value ? Type.Leaves.Length : 1 + Rank;

    public string Expected => Constant ?? Kind switch
    {
        ParameterKind.Value => Type.Name,
        ParameterKind.Array => $"{Type}[{Shape?.ToString()[1..^1] ?? new string(',', Math.Max(Rank - 1, 0))}]",
        _ => $"{Type}*",
    };

    private static object? Decode(string? text)
    {
        // JSON proper has no words for these floats, so they go as texts that no constant can be.
        string? strict = text is null || text.Contains('"') && !text.StartsWith('{') ? text
            : text.Replace("NaN", "\"\\u0000NaN\"").Replace("Infinity", "\"\\u0000Infinity\"").Replace("-\"\\u0000", "\"\\u0000-");
        return strict is null ? null : Decode(JsonDocument.Parse(strict).RootElement);
    }

    private static object? Decode(JsonElement value) => value.ValueKind switch
    {
        JsonValueKind.Null => null,
        JsonValueKind.String when value.Text() is ['\0', .. var word] => double.Parse(word, CultureInfo.InvariantCulture),
        JsonValueKind.String => value.Text(),
        JsonValueKind.Number when value.TryGetInt64(out long signed) => signed,
        JsonValueKind.Number when value.TryGetUInt64(out ulong unsigned) => unsigned,
        JsonValueKind.Number => value.GetDouble(),
        JsonValueKind.Array => value.Map(Decode),
        JsonValueKind.Object => new Complex(
            Convert.ToDouble(Decode(value.At("real")), CultureInfo.InvariantCulture), Convert.ToDouble(Decode(value.At("imag")), CultureInfo.InvariantCulture)),
        _ => value.GetBoolean(),
    };
}

/// <summary>One artifact: a file beside the manifest.</summary>
internal sealed record CodeFile(string File, string Sha256, string Format, string Target, string Symbol, JsonElement Details)
{
    public static CodeFile Parse(JsonElement data)
    {
        string file = data.At("file").Text();
        Json.Require(file is [not '.', ..] && file.All(c => !char.IsAscii(c) || char.IsLetterOrDigit(c) || "_-.".Contains(c)), $"'{file}' is not a file of the folder");
        return new(file, data.At("sha256").Text(), data.At("format").Text(), data.At("target").Text(), data.At("symbol").Text(), data.At("details"));
    }
}

/// <summary>One launchable piece of a kernel, with its code for each backend.</summary>
internal sealed class Stage
{
    public Stage(JsonElement data, bool isTrusted)
    {
        data.Knows("slots code block shared_bytes dynamic_shared messages uses_position");
        Slots = data.At("slots").Map(slot => slot.Text() == "address" ? Scalar.U64 : Scalars.Parse(slot));
        Code = data.At("code").EnumerateObject().ToDictionary(backend => backend.Name, backend => backend.Value.Map(CodeFile.Parse));
        Block = data.Find("block")?.Extents();
        SharedBytes = data.At("shared_bytes").Size();
        HasDynamicShared = data.At("dynamic_shared").GetBoolean();
        UsesPosition = data.Find("uses_position")?.GetBoolean() ?? true;
        Message[] messages = data.At("messages").Map(message => new Message(message));
        foreach (Message message in isTrusted ? [] : messages) message.Fill(new uint[message.Words]);
        Reports = messages.Length > 0 ? new(messages) : null;
        Arguments = Reports is null ? Slots : Slots[..^1];
    }

    public Scalar[] Slots { get; }

    /// <summary>The slots without that of the report buffer.</summary>
    public Scalar[] Arguments { get; }

    public Dictionary<string, CodeFile[]> Code { get; }

    public Extents? Block { get; }

    public long SharedBytes { get; }

    public bool HasDynamicShared { get; }

    public bool UsesPosition { get; }

    public Reports? Reports { get; }
}

/// <summary>A kernel for one set of parameter types.</summary>
internal sealed class Overload
{
    public Overload(JsonElement data, bool isTrusted)
    {
        data.Knows("parameters index stages plans omitted checked guard fallback constants");
        if (data.Find("constants") is not null) throw new NotSupportedException("precompiled code, such as Triton's");
        Parameters = data.At("parameters").Map(parameter => new Parameter(parameter));
        if (Array.Find(Parameters, each => each.IsInside) is { } inside)
        {
            throw new NotSupportedException($"a struct that holds a pointer, as `{inside.Name}` is: make that a parameter of its own");
        }
        Index = Scalars.Parse(data.At("index"));
        Json.Require(Index is Scalar.I32 or Scalar.I64, "the type of its indices is wrong");
        Slots = [.. Parameters.SelectMany(each => each.Kind == ParameterKind.Value
            ? each.Type.Leaves.Select(leaf => leaf.Type)
            : Enumerable.Repeat(Index, each.Rank).Prepend(Scalar.U64))];
        int next = 0;
        FirstSlots = Array.ConvertAll(Parameters, each => (next += each.SlotCount) - each.SlotCount);
        Stages = data.At("stages").Map(stage => new Stage(stage, isTrusted));
        Plans = data.At("plans").EnumerateObject().ToDictionary(plan => plan.Name, plan => plan.Value);
        Omitted = data.At("omitted").EnumerateObject().ToDictionary(reason => reason.Name, reason => reason.Value.Text());
        Json.Require(Plans.Count > 0 || (Stages.Length == 1 && Stages[0].Arguments.SequenceEqual(Slots)), "its slots do not fit its parameters");
        JsonElement? setting = data.Find("checked");
        MayDefer = setting is { ValueKind: JsonValueKind.String } word && word.ValueEquals("deferred");
        IsChecked = MayDefer || (setting?.GetBoolean() ?? Stages.Any(stage => stage.Reports is { Room: 0 }));
        Guard = data.Find("guard") is { } guard ? new StepGuard(guard, Slots) : null;
        Fallback = data.Find("fallback") is { } fallback ? new Overload(fallback, isTrusted) : null;
        Json.Require(Guard is null || (Fallback is not null && Fallback.Slots.SequenceEqual(Slots)), "it has a guard and no fallback");
    }

    public Parameter[] Parameters { get; }

    /// <summary>The type of extents and positions.</summary>
    public Scalar Index { get; }

    /// <summary>The slots that its parameters fill.</summary>
    public Scalar[] Slots { get; }

    /// <summary>Where each parameter's slots start.</summary>
    public int[] FirstSlots { get; }

    public Stage[] Stages { get; }

    public Dictionary<string, JsonElement> Plans { get; }

    public Dictionary<string, string> Omitted { get; }

    /// <summary>Whether a launch may return before its checks have been made.</summary>
    public bool MayDefer { get; }

    public bool IsChecked { get; }

    public Guard? Guard { get; }

    public Overload? Fallback { get; }
}
