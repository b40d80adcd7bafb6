using System.Collections;
using System.Collections.Concurrent;
using System.Diagnostics.CodeAnalysis;
using System.Reflection;
using System.Runtime.CompilerServices;
using GpuBuild.Format;

namespace GpuBuild;

/// <summary>The kernels of one build, in any of gpubuild's languages.</summary>
[SuppressMessage("Naming", "CA1710", Justification = "Programs use it to find a kernel, and seldom as a collection.")]
public sealed class Kernels : IReadOnlyCollection<Kernel>
{
    private const string Suffix = ".kernels";

    private static readonly ConditionalWeakTable<Assembly, Kernels> ByAssembly = [];
    private static readonly ConcurrentDictionary<string, ((DateTime, long) Stamp, Kernels Kernels)> ByPath = new();

    private readonly Folder folder;
    private readonly Assembly? assembly;
    private readonly ConcurrentDictionary<string, Kernel> found = new();

    private Kernels(string path, Assembly? assembly) => (folder, this.assembly) = (new Folder(path), assembly);

    /// <summary>The number of kernels.</summary>
    public int Count => folder.Entries.Count;

    /// <summary>The kernels' full names, in order.</summary>
    public IEnumerable<string> Names => folder.Entries.Keys.Order(StringComparer.Ordinal);

    /// <summary>The kernel with a full name, or the only one whose name ends so after a dot.</summary>
    /// <exception cref="ArtifactException">There is no such kernel, or it cannot be launched from .NET.</exception>
    public Kernel this[string name] => found.TryGetValue(name, out Kernel? kernel) ? kernel : found.GetOrAdd(name, Find(name));

    /// <summary>Reads the output of <c>gpubuild compile</c>, or the <c>_gpubuild</c> folder of a package.</summary>
    /// <remarks>It is read again only if a build has replaced it. It holds native code, so trust it as you would an assembly.</remarks>
    /// <exception cref="ArtifactException">Its manifest is missing or damaged.</exception>
    public static Kernels Load(string folder)
    {
        ArgumentException.ThrowIfNullOrEmpty(folder);
        string inner = Path.Combine(folder, "_gpubuild");
        string path = Path.GetFullPath(!HasManifest(folder) && HasManifest(inner) ? inner : folder);
        var manifest = new FileInfo(Path.Combine(path, Folder.ManifestName));
        var stamp = (manifest.LastWriteTimeUtc, manifest.Exists ? manifest.Length : -1);
        return (ByPath.TryGetValue(path, out var known) && known.Stamp == stamp ? known : ByPath[path] = (stamp, new(path, null))).Kernels;
    }

    /// <summary>The kernels that were built from an assembly, which are in the folder <c>NAME.kernels</c> beside it.</summary>
    /// <exception cref="ArtifactException">The folder is missing or damaged.</exception>
    public static Kernels Of(Assembly assembly) => ByAssembly.GetValue(assembly, static assembly =>
    {
        string name = assembly.GetName().Name + Suffix;
        string[] places = [.. new[] { Path.GetDirectoryName(assembly.Location), AppContext.BaseDirectory }
            .Where(parent => !string.IsNullOrEmpty(parent)).Select(parent => Path.Combine(parent!, name))];
        return new(
            Array.Find(places, HasManifest) ?? throw new ArtifactException(
                $"the kernels of {assembly.GetName().Name} are not in {places.FirstOrDefault(name)}: build it with the GpuBuild package, and keep that folder beside it"),
            assembly);
    });

    /// <inheritdoc/>
    public IEnumerator<Kernel> GetEnumerator() => Names.Select(name => this[name]).GetEnumerator();

    IEnumerator IEnumerable.GetEnumerator() => GetEnumerator();

    private static bool HasManifest(string path) => File.Exists(Path.Combine(path, Folder.ManifestName));

    private Kernel Find(string name)
    {
        if (folder.Entries.TryGetValue(name, out var entry)) return folder.Parse(name, () => new Kernel(folder, entry, assembly));
        string[] near = [.. Names.Where(each => each.EndsWith($".{name}", StringComparison.Ordinal))];
        return near.Length == 1 ? this[near[0]] : throw new ArtifactException(near.Length > 1
            ? $"several kernels are named {name}: {string.Join(", ", near)}"
            : $"{folder.Location} has no kernel {name}. It has: {string.Join(", ", Names.Take(20))}{(Count > 20 ? ", ..." : "")}");
    }
}
