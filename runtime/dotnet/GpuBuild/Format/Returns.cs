using System.Text.Json;

namespace GpuBuild.Format;

/// <summary>The types of a plan's results: numbers, of which a complex one is two scalars.</summary>
internal sealed class Returns(DataType[] types)
{
    public static readonly Returns Nothing = new([]);

    public DataType[] Types => types;

    public Scalar[] Scalars { get; } = [.. types.SelectMany(type => type.Leaves).Select(leaf => leaf.Type)];

    public static Returns Parse(JsonElement? stored)
    {
        JsonElement[] names = stored is not { } some ? [] : some.IsList() ? some.Map(name => name) : [some];
        Json.Require(names.All(Json.IsText), "a plan returns more than numbers");
        return new(Array.ConvertAll(names, DataType.Parse));
    }

    public override string ToString() => types switch
    {
        [] => "nothing",
        [var only] => only.Name,
        _ => $"({string.Join<DataType>(", ", types)})",
    };
}
