using Microsoft.CodeAnalysis;

namespace GpuBuild.Generator;

/// <summary>The class that declares a kernel.</summary>
/// <param name="Namespace">As C# spells it, or null for the global one.</param>
/// <param name="Name">With the classes around it, joined by dots.</param>
internal sealed record Owner(string? Namespace, string Name);

/// <summary>Why a kernel has no launches.</summary>
internal sealed record Problem(Location Location, string Reason);

/// <summary>One generated method.</summary>
/// <param name="Kernel">The kernel's name in the manifest.</param>
/// <param name="Signature">What two methods of a class cannot share.</param>
/// <param name="IsPublic">Whether other assemblies can see the kernel.</param>
/// <param name="MakesOutputs">Whether it leaves out the outputs of <c>Shapes</c>.</param>
/// <param name="Header">Its doc comment and declaration.</param>
/// <param name="Body">Its statements, after the one that starts the call.</param>
internal sealed record Launch(string Kernel, string Signature, bool IsPublic, bool MakesOutputs, string Header, string Body);

/// <summary>What is generated for a kernel. It holds no symbol and compares by value, so that Roslyn can cache it.</summary>
internal sealed record KernelModel(Owner Owner, string Name, IReadOnlyList<Launch> Launches, Problem? Problem)
{
    public static KernelModel Of(IMethodSymbol method, AttributeData attribute, Compilation compilation, CancellationToken token)
    {
        var space = method.ContainingNamespace;
        var owner = new Owner(
            space.IsGlobalNamespace ? null : space.ToDisplayString(),
            string.Join('.', CSharp.TypesAround(method).Select(type => type.Name)));
        string name = $"{owner.Namespace?.Replace("@", "")}.{owner.Name}.{method.Name}".TrimStart('.');
        var options = attribute.NamedArguments.DistinctBy(pair => pair.Key).ToDictionary(pair => pair.Key, pair => pair.Value);
        var reach = Reach.Of(method, options.GetValueOrDefault("For"), compilation, token);
        string? shapes = options.GetValueOrDefault("Shapes") is { Kind: TypedConstantKind.Primitive, Value: string text } ? text : null;

        var instances = Instance.All(method, options.GetValueOrDefault("For"), compilation);
        string? reason = instances.Count == 0
            ? $"no type in `For` meets its constraints, or they have more than {Instance.MostCombinations} combinations"
            : instances.Select(instance => Obstacle(instance, compilation)).FirstOrDefault(found => found is not null);
        Launch[] launches = reason is null ? [.. instances.SelectMany(instance => new LaunchWriter(name, instance, shapes).Write(reach))] : [];
        return new KernelModel(owner, name, launches, reason is null ? null : new Problem(method.Locations[0], reason));
    }

    public bool Equals(KernelModel? other) =>
        other is not null && (Owner, Name, Problem) == (other.Owner, other.Name, other.Problem) && Launches.SequenceEqual(other.Launches);

    public override int GetHashCode() => HashCode.Combine(Owner, Name);

    /// <summary>What would keep the generated code from compiling. gpubuild itself reports all else that is wrong.</summary>
    private static string? Obstacle(Instance instance, Compilation compilation)
    {
        var types = instance.Parameters.Select(parameter => parameter.Element);
        foreach (var type in instance.Method.ReturnsVoid ? types : types.Append(instance.Result))
        {
            if (type.TypeKind == TypeKind.Error)
            {
                return $"the type `{type}` was not found";
            }

            if (!type.IsUnmanagedType || type.IsRefLikeType || type is not INamedTypeSymbol { OriginalDefinition.SpecialType: not SpecialType.System_Nullable_T })
            {
                return $"a launch takes numbers, structs of numbers and arrays of those, and not `{type}`";
            }

            if (!compilation.IsSymbolAccessibleWithin(type, compilation.Assembly) || CSharp.Parts(type).Any(part => part is ITypeParameterSymbol or INamedTypeSymbol { IsFileLocal: true }))
            {
                return $"`{type}` cannot be named outside its class or file; make it internal, or launch by method group";
            }
        }

        return null;
    }
}
