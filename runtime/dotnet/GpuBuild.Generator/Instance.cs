using Microsoft.CodeAnalysis;

namespace GpuBuild.Generator;

/// <summary>A kernel's parameter.</summary>
/// <param name="Symbol">As it is declared.</param>
/// <param name="Element">Its type, or that of an array's elements.</param>
/// <param name="Rank">0 for a value.</param>
/// <param name="IsReadOnly">Whether it is a read-only span.</param>
internal sealed record Parameter(IParameterSymbol Symbol, ITypeSymbol Element, int Rank, bool IsReadOnly)
{
    public static Parameter Of(IParameterSymbol symbol, ITypeSymbol type) => type switch
    {
        IArrayTypeSymbol array => new(symbol, array.ElementType, array.Rank, false),
        INamedTypeSymbol { Name: "Span" or "ReadOnlySpan", TypeArguments: [var element] } span when span.ContainingNamespace.ToDisplayString() == "System" =>
            new(symbol, element, 1, span.Name != "Span"),
        _ => new(symbol, type, 0, false),
    };
}

/// <summary>A kernel with its type arguments. The rules are those by which gpubuild_msil/_generics.py builds overloads.</summary>
internal sealed class Instance(IMethodSymbol method, ITypeParameterSymbol[] variables, ITypeSymbol[] arguments, Compilation compilation)
{
    public const int MostCombinations = 256 * 256;

    private static readonly SpecialType[] DefaultTypes =
        [SpecialType.System_Int32, SpecialType.System_Int64, SpecialType.System_Single, SpecialType.System_Double];

    public IMethodSymbol Method => method;

    public IEnumerable<Parameter> Parameters => method.Parameters.Select(parameter => Parameter.Of(parameter, Close(parameter.Type)));

    public ITypeSymbol Result => Close(method.ReturnType);

    /// <summary>The type arguments that no parameter mentions, which go into the kernel's name.</summary>
    public IEnumerable<ITypeSymbol> Hidden => arguments.Where((_, position) =>
        !method.Parameters.SelectMany(parameter => CSharp.Parts(parameter.Type)).Contains(variables[position], SymbolEqualityComparer.Default));

    /// <summary>Each combination of the types in <c>For</c> that meets the constraints.</summary>
    public static List<Instance> All(IMethodSymbol method, TypedConstant given, Compilation compilation)
    {
        ITypeParameterSymbol[] variables = [.. CSharp.TypesAround(method).SelectMany(type => type.TypeParameters), .. method.TypeParameters];
        ITypeSymbol[] candidates = given.IsNull ? [.. DefaultTypes.Select(compilation.GetSpecialType)] : [.. Listed(given)];
        if (Math.Pow(candidates.Length, variables.Length) > MostCombinations)
        {
            return [];
        }

        IEnumerable<ITypeSymbol[]> combinations = [[]];
        foreach (var _ in variables)
        {
            combinations = combinations.SelectMany(types => candidates.Select(type => (ITypeSymbol[])[.. types, type]));
        }

        return [.. combinations.Select(types => new Instance(method, variables, types, compilation)).Where(instance => instance.MeetsConstraints())];
    }

    /// <summary>The types in <c>For</c>.</summary>
    public static IEnumerable<ITypeSymbol> Listed(TypedConstant given) =>
        given is { Kind: TypedConstantKind.Array, IsNull: false } ? given.Values.Select(value => value.Value).OfType<ITypeSymbol>() : [];

    private bool MeetsConstraints() => variables.Zip(arguments).All(pair =>
        !pair.First.HasReferenceTypeConstraint && pair.First.ConstraintTypes.All(wanted => compilation.HasImplicitConversion(pair.Second, Close(wanted))));

    /// <summary>A type with the type arguments put in.</summary>
    private ITypeSymbol Close(ITypeSymbol type)
    {
        switch (type)
        {
            case ITypeParameterSymbol:
                int position = Array.FindIndex(variables, variable => SymbolEqualityComparer.Default.Equals(variable, type));
                return position < 0 ? type : arguments[position];
            case IArrayTypeSymbol array:
                return compilation.CreateArrayTypeSymbol(Close(array.ElementType), array.Rank);
            case INamedTypeSymbol { IsTupleType: true, TupleElements: { Length: > 1 } elements }:
                return compilation.CreateTupleTypeSymbol(
                    [.. elements.Select(element => Close(element.Type))],
                    [.. elements.Select(element => element.IsExplicitlyNamedTupleElement ? element.Name : null)]);
            case INamedTypeSymbol { TypeKind: not TypeKind.Error } named when CSharp.Parts(named).Any(part => part is ITypeParameterSymbol):
                var open = named.ContainingType is { } outer
                    ? ((INamedTypeSymbol)Close(outer)).GetTypeMembers(named.Name, named.Arity)[0]
                    : named.OriginalDefinition;
                return named.Arity == 0 ? open : open.Construct([.. named.TypeArguments.Select(Close)]);
            default:
                return type;
        }
    }
}
