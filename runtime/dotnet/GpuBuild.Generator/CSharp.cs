using System.Globalization;
using Microsoft.CodeAnalysis;
using Microsoft.CodeAnalysis.CSharp;

namespace GpuBuild.Generator;

/// <summary>Questions about symbols, and how C# spells them.</summary>
internal static class CSharp
{
    private static readonly SymbolDisplayFormat Short = new(
        typeQualificationStyle: SymbolDisplayTypeQualificationStyle.NameAndContainingTypes,
        genericsOptions: SymbolDisplayGenericsOptions.IncludeTypeParameters,
        miscellaneousOptions: SymbolDisplayMiscellaneousOptions.UseSpecialTypes);

    /// <summary>The name that means a type anywhere.</summary>
    public static string FullName(ITypeSymbol type) => type.ToDisplayString(SymbolDisplayFormat.FullyQualifiedFormat);

    /// <summary>The same for two types that differ only in the names of tuples' elements.</summary>
    public static string Identity(ITypeSymbol type) =>
        type.ToDisplayString(SymbolDisplayFormat.FullyQualifiedFormat.AddMiscellaneousOptions(SymbolDisplayMiscellaneousOptions.ExpandValueTuple));

    /// <summary>A type as a kernel's name has it.</summary>
    public static string ShortName(ITypeSymbol type) => type.ToDisplayString(Short);

    public static string Identifier(string name) => SyntaxFacts.GetKeywordKind(name) == SyntaxKind.None ? name : $"@{name}";

    public static string Literal(object value) => value switch
    {
        float number => Literal((double)number),
        double.NaN => "double.NaN",
        double.PositiveInfinity => "double.PositiveInfinity",
        double.NegativeInfinity => "double.NegativeInfinity",
        double number => $"{number.ToString("R", CultureInfo.InvariantCulture)}d",
        _ => SymbolDisplay.FormatPrimitive(value, quoteStrings: true, useHexadecimalNumbers: false) ?? "default",
    };

    /// <summary>The types that a symbol is declared in, the outermost first.</summary>
    public static IEnumerable<INamedTypeSymbol> TypesAround(ISymbol symbol) =>
        symbol.ContainingType is { } type ? TypesAround(type).Append(type) : [];

    /// <summary>A type, and all that its name mentions.</summary>
    public static IEnumerable<ITypeSymbol> Parts(ITypeSymbol type) => (type switch
    {
        IArrayTypeSymbol array => Parts(array.ElementType),
        INamedTypeSymbol named => named.TypeArguments.SelectMany(Parts).Concat(named.ContainingType is { } outer ? Parts(outer) : []),
        _ => [],
    }).Prepend(type);

    public static bool IsPublic(ISymbol symbol) =>
        symbol.DeclaredAccessibility == Accessibility.Public && (symbol.ContainingType is null || IsPublic(symbol.ContainingType));
}
