using GpuBuild.Format;

namespace GpuBuild.Binding;

/// <summary>Checks a launch against its kernel's `shapes`, on which the code relies, and works out those of its outputs.</summary>
internal sealed class Shapes
{
    private readonly Signature signature;
    private readonly string[] names;

    /// <summary>For each name, the integer parameter that gives it, or -1. Only a name that no input has can have one.</summary>
    private readonly int[] sizes;

    public Shapes(Signature signature)
    {
        this.signature = signature;
        Parameter[] all = signature.Parameters;
        static IEnumerable<string> NamesOf(Parameter each) => each.Shape?.Axes.Select(axis => axis.Name).OfType<string>() ?? [];
        names = [.. all.SelectMany(NamesOf).Distinct()];
        HashSet<string> bound = [.. all.Where(each => !each.IsOutput).SelectMany(NamesOf)];
        sizes = Array.ConvertAll(names, name => bound.Contains(name) ? -1 : Array.FindIndex(all, each => each.Name == name && each.Kind == ParameterKind.Value
            && (each.Constant is null ? each.Type.IsScalar && each.Type.Leaves[0].Type.IsInteger() : each.ConstantValue is long)));
    }

    /// <summary>The shape of each output that is left out, by parameter, or null if none is. `values` has the slots of the values.</summary>
    public long[]?[]? Check(ReadOnlySpan<Argument> arguments, ReadOnlySpan<long> values, int[] firstSlots)
    {
        Span<(long Size, int Source)> known = stackalloc (long, int)[names.Length];
        for (int n = 0; n < names.Length; n++) known[n] = sizes[n] < 0 ? (0, -1) : (Size(sizes[n], values, firstSlots), sizes[n]);
        (int Source, int Axes) folded = (-1, 0);
        bool makes = false;
        for (int k = 0; k < arguments.Length; k++)
        {
            ref readonly Argument array = ref arguments[k];
            if (signature.Parameters[k].Shape is not { } group) continue;
            if (!array.IsArray)
            {
                makes |= signature.Parameters[k].IsOutput;
                continue;
            }
            int leading = array.Rank - group.Axes.Length;
            // .NET has no array without axes, so one of a single element stands for it.
            if (group.Axes.Length == 0 && array is { Rank: 1, Length: 1 } && (!group.Folds || folded is ( >= 0, 0))) continue;
            if (!group.Folds && leading != 0) throw Refusal(k, $"{array} is not {group}");
            if (group.Folds && folded.Source < 0) folded = (k, leading);
            if (group.Folds && !(leading == folded.Axes && StartAlike(array, arguments[folded.Source], leading)))
            {
                throw Refusal(k, $"{array} has other axes for `...` than '{signature.Parameters[folded.Source].Name}', which is {arguments[folded.Source]}");
            }
            for (int axis = 0; axis < group.Axes.Length; axis++)
            {
                var (name, number) = group.Axes[axis];
                long extent = array.Extent(leading + axis);
                if (name is null && extent != number) throw Refusal(k, $"{array} is not {group}");
                if (name is null) continue;
                ref var first = ref known[Array.IndexOf(names, name)];
                if (first.Source < 0) first = (extent, k);
                if (first.Size != extent) throw Refusal(k, $"`{name}` is {extent} in {array}, but {first.Size} in '{signature.Parameters[first.Source].Name}'");
            }
        }
        return makes ? Outputs(arguments, known.ToArray(), folded.Source < 0 ? null : arguments[folded.Source].Extents(folded.Axes)) : null;
    }

    private static bool StartAlike(in Argument a, in Argument b, int axes)
    {
        for (int axis = 0; axis < axes; axis++)
        {
            if (a.Extent(axis) != b.Extent(axis)) return false;
        }
        return true;
    }

    private long[]?[] Outputs(ReadOnlySpan<Argument> arguments, (long Size, int Source)[] known, long[]? leading)
    {
        var shapes = new long[]?[arguments.Length];
        for (int k = 0; k < shapes.Length; k++)
        {
            if (arguments[k].IsArray || signature.Parameters[k] is not { IsOutput: true, Shape: { } group }) continue;
            ArgumentException Unknown(string name) => Refusal(k, $"it must be given, since no other argument has `{name}`");
            long Extent(string name) => known[Array.IndexOf(names, name)] is (var size, >= 0) ? size : throw Unknown(name);
            long[] shape = [.. group.Folds ? leading ?? throw Unknown("...") : [], .. group.Axes.Select(axis => axis.Name is null ? axis.Number : Extent(axis.Name))];
            shapes[k] = shape is [] ? [1] : shape;
        }
        return shapes;
    }

    private long Size(int k, ReadOnlySpan<long> values, int[] firstSlots)
    {
        Parameter parameter = signature.Parameters[k];
        Int128 size = parameter.ConstantValue is long constant ? constant : Number.FromBits(parameter.Type.Leaves[0].Type, values[firstSlots[k]]).Integer;
        return size >= 0 && size <= long.MaxValue ? (long)size : throw signature.Wrong(parameter, $"it is an extent, so cannot be {size}");
    }

    private ArgumentException Refusal(int parameter, string problem)
    {
        string Groups(bool outputs) => string.Join(',', signature.Parameters.Where(each => each.Shape is not null && each.IsOutput == outputs).Select(each => each.Shape));
        return signature.Wrong(signature.Parameters[parameter], $"{problem}; the shapes are \"{Groups(false)}{(Groups(true) == "" ? "" : "->")}{Groups(true)}\"");
    }
}
