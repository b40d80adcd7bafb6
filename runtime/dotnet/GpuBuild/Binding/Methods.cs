using System.Reflection;
using System.Text.RegularExpressions;
using GpuBuild.Format;

namespace GpuBuild.Binding;

/// <summary>Relates a method to what the compiler's `msil` frontend made of it.</summary>
internal static partial class Methods
{
    public static string KernelName(MethodInfo method)
    {
        string own = LocalFunction().Replace(method.Name, "$1");
        if (!method.IsStatic || method.DeclaringType is not { } owner || own.Contains('<') || method.ContainsGenericParameters)
        {
            throw new ArgumentException($"{method.Name} is no kernel: give the static method itself, and not a lambda that calls it", nameof(method));
        }
        // A type argument that no parameter mentions is part of the name.
        var definition = (MethodInfo)method.Module.ResolveMethod(method.MetadataToken)!;
        Type[] parameters = [.. definition.DeclaringType!.GetGenericArguments(), .. definition.GetGenericArguments()];
        string[] hidden = [.. parameters.Zip([.. owner.GenericTypeArguments, .. method.GetGenericArguments()])
            .Where(pair => !definition.GetParameters().Any(each => Mentions(each.ParameterType, pair.First)))
            .Select(pair => HostType.Spelling(pair.Second))];
        return $"{owner.Namespace}.{HostType.NestedName(owner)}.{own}".TrimStart('.') + (hidden.Length > 0 ? $"<{string.Join(',', hidden)}>" : "");
    }

    /// <summary>Whether an overload has a method's parameters.</summary>
    public static bool Declares(MethodInfo method, Signature signature)
    {
        ParameterInfo[] declared = method.GetParameters();
        return declared.Length == signature.Parameters.Length && declared.All(each =>
        {
            Type type = each.ParameterType.IsByRef ? each.ParameterType.GetElementType()! : each.ParameterType;
            var (element, rank) = type.IsArray ? (type.GetElementType()!, type.GetArrayRank())
                : type.IsByRefLike ? (type.GenericTypeArguments.FirstOrDefault(typeof(object)), 1)
                : (type, 0);
            DataType built = signature.Parameters[each.Position].Type;
            return signature.Parameters[each.Position].Rank == rank && element.IsValueType && HostType.Of(element) is var ours
                && (built.IsScalar ? ours.IsScalar && ours.Leaves![0].Type == built.Leaves[0].Type : ours.Name == Undecorated(built.Name));
        });
    }

    private static string Undecorated(string name) => FileType().Replace(name, "");

    private static bool Mentions(Type type, Type parameter) => type == parameter
        || (type.HasElementType ? Mentions(type.GetElementType()!, parameter) : type.GetGenericArguments().Any(each => Mentions(each, parameter)));

    [GeneratedRegex(@"<.+>g__(.+)\|.*")]
    private static partial Regex LocalFunction();

    [GeneratedRegex(@"<\w*>F[0-9A-F]+__")]
    private static partial Regex FileType();
}
