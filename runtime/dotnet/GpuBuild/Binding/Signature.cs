using GpuBuild.Format;

namespace GpuBuild.Binding;

/// <summary>The parameters of one overload that its caller gives, and how well some arguments fit them.</summary>
internal sealed class Signature
{
    private readonly Memo<HostType, Fit>[] fits;
    private readonly bool hasBundles;

    /// <summary>For each parameter, the position of the argument that it is, or is a member of.</summary>
    private readonly int[] positions;

    /// <summary>For each parameter, what it gets if that argument is left out.</summary>
    private readonly Argument?[] defaults;

    public Signature(string name, Overload overload)
    {
        (Name, TakesGrid) = (name, overload.Plans.Count == 0);
        Parameters = [.. overload.Parameters.TakeWhile(each => each.State is null)];
        Json.Require(overload.Parameters[Parameters.Length..].All(each => each.State is not null), "its states do not come last");
        List<string> given = [.. Parameters.Select(each => each.GivenAs).Distinct()];
        (Count, hasBundles) = (given.Count, Parameters.Any(each => each.Path.Length > 0));
        Json.Require(hasBundles || Count == Parameters.Length, "two parameters have one name");
        positions = Array.ConvertAll(Parameters, each => given.IndexOf(each.GivenAs));
        defaults = Array.ConvertAll(Parameters, DefaultOf);
        fits = Array.ConvertAll(Parameters, each => new Memo<HostType, Fit>(type => new(type, each)));
    }

    public string Name { get; }

    public bool TakesGrid { get; }

    public Parameter[] Parameters { get; }

    /// <summary>The most arguments that it takes.</summary>
    public int Count { get; }

    public Fit FitOf(int parameter, HostType type) => fits[parameter][type];

    /// <summary>The sum of the arguments' costs, or <see cref="Fit.Never"/>.</summary>
    public int Cost(Span<Argument> given)
    {
        if (!Takes(given.Length)) return Fit.Never;
        int total = 0;
        for (int k = 0; k < Parameters.Length; k++)
        {
            int cost = TryFind(k, given, out Argument argument) ? Cost(k, argument) : Fit.Never;
            if (cost == Fit.Never) return cost;
            total += cost;
        }
        return total;
    }

    /// <summary>One argument for each parameter, from some that fit.</summary>
    public Span<Argument> Expand(Span<Argument> given)
    {
        if (!hasBundles && given.Length == Count) return given;
        var all = new Argument[Parameters.Length];
        for (int k = 0; k < all.Length; k++) TryFind(k, given, out all[k]);
        return all;
    }

    /// <summary>Puts an output that the launch has made in the place that its caller left for it.</summary>
    public void HandBack(int parameter, in Argument made, Span<Argument> given)
    {
        if (positions[parameter] < given.Length && Parameters[parameter].Path.Length == 0) given[positions[parameter]] = made;
    }

    /// <summary>What is wrong with arguments that do not fit.</summary>
    public ArgumentException Explain(Span<Argument> given)
    {
        if (!Takes(given.Length)) return new($"{this} takes {Count} argument{(Count == 1 ? "" : "s")}, not {given.Length}");
        for (int k = 0; ; k++)
        {
            Parameter parameter = Parameters[k];
            if (!TryFind(k, given, out Argument argument))
            {
                return new($"{Name}: argument '{parameter.GivenAs}': expected a tuple or a class with {parameter.Name}, got {given[positions[k]]}", parameter.GivenAs);
            }
            if (Cost(k, argument) != Fit.Never) continue;
            bool isLike = argument.Type is not null && parameter.Constant is null && argument.IsArray == (parameter.Kind != ParameterKind.Value);
            return Wrong(parameter, $"expected {parameter.Expected}, got {argument}{(isLike ? FitOf(k, argument.Type!).Hint : "")}");
        }
    }

    public ArgumentException Wrong(Parameter parameter, string problem) => new($"{Name}: argument '{parameter.Name}': {problem}", parameter.GivenAs);

    public override string ToString() => $"{Name}({string.Join(", ", Parameters.Select(each => $"{each.Expected} {each.Name}"))})";

    private static Argument? DefaultOf(Parameter parameter)
    {
        if (parameter.Default is null) return parameter.IsOutput ? default(Argument) : null;
        object? stored = parameter.DefaultValue;
        foreach (MemberStep step in parameter.Path)
        {
            if (!Members.TryGet(stored, step, out stored)) return null;
        }
        if (parameter.Constant is not null || parameter.Kind != ParameterKind.Value || stored is null or string) return Argument.Of(stored);
        if (parameter.IsBits) return null;
        try
        {
            return new() { Kind = ArgumentKind.Slots, Owner = Members.SlotsOf(stored, parameter.Type) };
        }
        catch (Exception error) when (error is FormatException or NotSupportedException)
        {
            return null; // Overloads share a default, which need not be of each one's type.
        }
    }

    private static bool IsConstant(in Argument argument, object? constant)
    {
        if (argument.Kind != ArgumentKind.Value) return !argument.IsArray && Equals(argument.Owner, constant);
        if (argument.Type is not { IsScalar: true, Leaves: [{ Type: var type }] }) return false;
        Int128 number = Number.FromBits(type, argument.Bits).Integer;
        return constant switch
        {
            bool truth => type == Scalar.Bool && truth == (number != 0),
            long signed => type.IsInteger() && signed == number,
            ulong unsigned => type.IsInteger() && unsigned == number,
            _ => false,
        };
    }

    private bool Takes(int count)
    {
        for (int k = Parameters.Length - 1; k >= 0 && positions[k] >= count; k--)
        {
            if (defaults[k] is null) return false;
        }
        return count <= Count;
    }

    private bool TryFind(int parameter, Span<Argument> given, out Argument argument)
    {
        bool isGiven = positions[parameter] < given.Length;
        argument = isGiven ? given[positions[parameter]] : defaults[parameter]!.Value;
        if (!hasBundles || !isGiven || Parameters[parameter].Path.Length == 0) return true;
        object? member = argument.Boxed;
        foreach (MemberStep step in Parameters[parameter].Path)
        {
            if (!Members.TryGet(member, step, out member)) return false;
        }
        argument = Argument.Of(member);
        return true;
    }

    private int Cost(int k, in Argument argument)
    {
        Parameter parameter = Parameters[k];
        if (parameter.Constant is not null) return IsConstant(argument, parameter.ConstantValue) ? -1 : Fit.Never;
        bool fits = argument.Kind switch
        {
            ArgumentKind.Absent => parameter.IsOutput || parameter.IsOptional,
            ArgumentKind.Value or ArgumentKind.Slots => parameter.Kind == ParameterKind.Value,
            ArgumentKind.Other => false,
            _ => parameter.Shape?.Takes(argument.Rank) ?? (parameter.Kind == ParameterKind.Pointer || (parameter.Kind == ParameterKind.Array && parameter.Rank == argument.Rank)),
        };
        return !fits ? Fit.Never : argument.Type is null ? 0 : FitOf(k, argument.Type).Cost;
    }
}
