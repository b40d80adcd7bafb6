using Microsoft.CodeAnalysis;
using Microsoft.CodeAnalysis.CSharp;
using Microsoft.CodeAnalysis.CSharp.Syntax;

namespace GpuBuild.Generator;

/// <summary>
/// An over-approximation of the code that a kernel can reach: the members that it names, directly or through others,
/// and the whole of each struct and interface that it meets, whose members may be called without being named.
/// </summary>
internal sealed class Reach
{
    private readonly Compilation compilation;
    private readonly HashSet<ISymbol> seen = new(SymbolEqualityComparer.Default);
    private readonly Queue<SyntaxNode> pending = new();

    private Reach(Compilation compilation) => this.compilation = compilation;

    /// <summary>Whether it reaches a parallel loop, and so would take no grid.</summary>
    public bool HasLoops { get; private set; }

    /// <summary>Whether it asks where its thread is, and so would need a grid.</summary>
    public bool UsesPosition { get; private set; }

    /// <summary>Whether it calls another assembly, which might do either.</summary>
    public bool IsOpaque { get; private set; }

    public static Reach Of(IMethodSymbol kernel, TypedConstant typeArguments, Compilation compilation, CancellationToken token)
    {
        var reach = new Reach(compilation);
        reach.Add(kernel);
        foreach (var type in Instance.Listed(typeArguments))
        {
            reach.AddType(type);
        }

        var models = new Dictionary<SyntaxTree, SemanticModel>();
        while (reach.pending.TryDequeue(out var declaration))
        {
            if (!models.TryGetValue(declaration.SyntaxTree, out var model))
            {
                models[declaration.SyntaxTree] = model = compilation.GetSemanticModel(declaration.SyntaxTree);
            }

            foreach (var node in declaration.DescendantNodes(node => node is not AttributeListSyntax).OfType<ExpressionSyntax>())
            {
                reach.Add(model.GetSymbolInfo(node, token).Symbol);
                reach.AddType(model.GetTypeInfo(node, token).Type);
            }
        }

        return reach;
    }

    private void AddType(ITypeSymbol? type)
    {
        foreach (var part in type is null ? [] : CSharp.Parts(type).Where(part => part.TypeKind is TypeKind.Struct or TypeKind.Enum or TypeKind.Interface))
        {
            Add(part);
        }
    }

    private void Add(ISymbol? symbol)
    {
        symbol = symbol switch
        {
            IMethodSymbol method => (method.ReducedFrom ?? method.PartialImplementationPart ?? method).OriginalDefinition,
            IPropertySymbol or IFieldSymbol or INamedTypeSymbol { TypeKind: not TypeKind.Class } => symbol.OriginalDefinition,
            _ => null,
        };
        if (symbol?.ContainingAssembly is not { } assembly || !seen.Add(symbol))
        {
            return;
        }

        switch (symbol.ContainingType?.ToDisplayString(), symbol.Name)
        {
            case ("GpuBuild.Gpu", "ForAll") or ("System.Threading.Tasks.Parallel", "For" or "ForEach"):
                HasLoops = true;
                return;
            case ("GpuBuild.Gpu", "ThreadIdx" or "BlockIdx" or "GlobalIdx" or "Lane" or "Barrier"):
                UsesPosition = true;
                return;
        }

        if (SymbolEqualityComparer.Default.Equals(assembly, compilation.Assembly))
        {
            foreach (var declaration in symbol.DeclaringSyntaxReferences)
            {
                pending.Enqueue(declaration.GetSyntax());
            }

            foreach (var initialiser in symbol is IFieldSymbol or IPropertySymbol ? symbol.ContainingType!.StaticConstructors : [])
            {
                Add(initialiser);
            }
        }
        else if (assembly.Name.Split('.')[0] is not ("System" or "GpuBuild"))
        {
            IsOpaque = true;
        }
    }
}
