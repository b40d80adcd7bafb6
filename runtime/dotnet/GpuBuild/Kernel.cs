using System.Reflection;
using System.Runtime.CompilerServices;
using System.Text.Json;
using GpuBuild.Binding;
using GpuBuild.Format;
using GpuBuild.Launching;

namespace GpuBuild;

/// <summary>A compiled kernel. A launch picks among its overloads by the arguments' types.</summary>
public sealed class Kernel
{
    private static readonly ConditionalWeakTable<MethodInfo, Kernel> ByMethod = [];

    private readonly Launcher[] overloads;
    private readonly Folder folder;
    private readonly Parameter[] variables;
    private readonly Origin origin;
    private readonly HostType? resultType;

    internal Kernel(Folder folder, JsonElement entry, Assembly? assembly)
    {
        (Name, Place, Documentation) = (entry.At("name").Text(), entry.At("place").Text(), entry.At("doc").Text());
        origin = new Origin(Name, folder, entry, assembly);
        Overload[] all = entry.At("variants").Map(each => new Overload(each, folder.HasDigest));
        (this.folder, variables) = (folder, [.. all.SelectMany(each => each.Parameters).Where(each => each.State is not null)]);
        // One with layouts is for strided views, which .NET's arrays never are.
        overloads = [.. all.Where(each => !each.Parameters.Any(parameter => parameter.IsLayout)).Select(each => new Launcher(Name, folder, each))];
        Json.Require(overloads.Length > 0, $"{Name} has no overload");
        if (Variant.ChecksAreForced && !all.Any(each => each.IsChecked))
        {
            throw new ArtifactException($"{Name} was built without the checks that GPUBUILD_CHECKED=1 asks for: build it again");
        }
    }

    /// <summary>The overload of a kernel that was built from one method.</summary>
    private Kernel(Kernel whole, MethodInfo method)
    {
        (Name, Place, Documentation) = (whole.Name, whole.Place, whole.Documentation);
        (folder, variables, origin) = (whole.folder, whole.variables, whole.origin);
        overloads = Array.FindAll(whole.overloads, each => Methods.Declares(method, each.Signature));
        resultType = method.ReturnType == typeof(void) ? null : HostType.Of(method.ReturnType);
        if (overloads.Length == 0)
        {
            string types = string.Join(", ", method.GetParameters().Select(each => HostType.Spelling(each.ParameterType)));
            throw new ArtifactException($"{Name} is not built for ({types}): list the type in the attribute's `For`");
        }
    }

    /// <summary>Its full name.</summary>
    public string Name { get; }

    /// <summary>Where it is defined, as <c>path:line</c>.</summary>
    public string Place { get; }

    /// <summary>Its doc comment or docstring.</summary>
    public string Documentation { get; }

    /// <summary>Whether it is given to <see cref="Launch"/>. One with parallel loops or a result is given to <see cref="Run"/>.</summary>
    public bool TakesGrid => overloads.Any(each => each.Signature.TakesGrid);

    /// <summary>The kernel that was built from a method, as in <c>Kernel.Of(Filters.Saxpy)</c>.</summary>
    /// <exception cref="ArtifactException">None was, or the assembly has changed since.</exception>
    public static Kernel Of(Delegate method)
    {
        ArgumentNullException.ThrowIfNull(method);
        return Of(method.Method);
    }

    /// <inheritdoc cref="Of(Delegate)"/>
    public static Kernel Of(MethodInfo method) => ByMethod.GetValue(method, static method =>
    {
        string name = Methods.KernelName(method);
        return new(Kernels.Of(method.Module.Assembly)[name], method);
    });

    /// <summary>Launches it on a grid.</summary>
    /// <param name="target">The device, or one of its streams.</param>
    /// <param name="grid">The threads.</param>
    /// <param name="arguments">
    /// Numbers, structs and tuples; arrays on that device; and the host's arrays, which a GPU has to copy and wait for.
    /// Those with defaults may be left off the end, and so may outputs, for which null stands too.
    /// </param>
    /// <returns>What <see cref="Run"/> does.</returns>
    /// <exception cref="ArgumentException">The arguments do not fit it.</exception>
    /// <exception cref="LaunchException">The grid does not fit it or the device.</exception>
    /// <exception cref="KernelException">A check has failed, in this launch or in an earlier one.</exception>
    /// <exception cref="ArtifactException">Its code is damaged, out of date, or not for this device.</exception>
    public object? Launch(LaunchTarget target, Grid grid, params object?[] arguments) => Execute(target, grid, Wrap(arguments), Receiver.Boxing(resultType));

    /// <summary>Runs a kernel that takes no grid. The arguments and the exceptions are those of <see cref="Launch"/>.</summary>
    /// <returns>Its outputs and then its results: null if there is none, the one itself, or else an array of them.</returns>
    public object? Run(LaunchTarget target, params object?[] arguments) => Execute(target, null, Wrap(arguments), Receiver.Boxing(resultType));

    /// <summary>Runs a kernel that takes no grid, and gives its result or its one output.</summary>
    /// <typeparam name="T">A number, a tuple or a struct of the result's types; or the class of the output.</typeparam>
    public T Run<T>(LaunchTarget target, params object?[] arguments)
    {
        if (RuntimeHelpers.IsReferenceOrContainsReferences<T>())
        {
            object? given = Run(target, arguments);
            return given is T wanted ? wanted : throw new ArgumentException($"{Name} gave {Argument.Of(given)}, which is no {HostType.Spelling(typeof(T))}");
        }
        T result = default!;
        Execute(target, null, Wrap(arguments), new Receiver(HostType<T>.Value, HostType.BytesOf(ref result)));
        return result;
    }

    /// <summary>A view of a <c>__device__</c> or <c>__constant__</c> variable that it uses, with all its elements along one axis.</summary>
    /// <exception cref="ArgumentException">It uses none of that name and type.</exception>
    public Buffer<T> Variable<T>(string name, Device device) where T : unmanaged
    {
        ArgumentNullException.ThrowIfNull(device);
        var known = variables.DistinctBy(each => each.Name).ToDictionary(each => each.Name.TrimStart(':'));
        string[] matches = known.ContainsKey(name) ? [name] : [.. known.Keys.Where(full => full.EndsWith($".{name}", StringComparison.Ordinal))];
        Parameter variable = matches is [var only] ? known[only] : throw new ArgumentException(
            $"'{name}' is not one of the variables of {Name}: {string.Join(", ", known.Keys.DefaultIfEmpty("none"))}", nameof(name));
        if (new Fit(HostType<T>.Value, variable) is { Cost: Fit.Never } misfit)
        {
            throw new ArgumentException($"the variable {name} of {Name} holds {variable.Type}, and not {HostType<T>.Value}{misfit.Hint}", nameof(name));
        }
        return new(device, folder.Parse(Name, () => States.Of(folder, variable, device)), 0, [variable.State!.Length], isOwner: false);
    }

    /// <summary>Its name and parameters, with a line for each overload.</summary>
    public override string ToString() => string.Join('\n', overloads.Select(each => each.Signature));

    internal object? Execute(LaunchTarget target, in Grid? grid, scoped Span<Argument> arguments, scoped Receiver receiver)
    {
        ArgumentNullException.ThrowIfNull(target);
        origin.Verify();
        return Overloads.Choose(overloads, arguments, grid.HasValue).Launch(target, grid, arguments, receiver);
    }

    /// <summary>C# passes a lone null as the whole list.</summary>
    private static Argument[] Wrap(object?[]? arguments) => Array.ConvertAll(arguments ?? [null], Argument.Of);
}
