using System.Reflection;
using System.Reflection.Metadata;
using System.Runtime.Loader;
using System.Text.Json;
using GpuBuild.Format;
using GpuBuild.Launching;

[assembly: MetadataUpdateHandler(typeof(Origin))]

namespace GpuBuild.Launching;

/// <summary>What a kernel was built from. It must still be what this process has.</summary>
internal sealed class Origin
{
    private static readonly object Gate = new();

    /// <summary>The modules that hot reload has edited, which keep their ids. Null stands for any.</summary>
    private static volatile Guid?[] edited = [];

    private readonly string kernel;
    private readonly Dictionary<string, Guid> modules;

    /// <summary>`assembly` is the one that the kernel was asked for by, if any was.</summary>
    public Origin(string kernel, Folder folder, JsonElement entry, Assembly? assembly)
    {
        this.kernel = kernel;
        if (folder.ChangedSource(entry) is { } source) throw new ArtifactException($"{kernel} is out of date, since {source} has changed: run `gpubuild build`");
        modules = entry.At("origin").Find("modules")?.EnumerateObject().ToDictionary(each => each.Name, each => each.Value.GetGuid()) ?? [];
        if (assembly is not null && !modules.ContainsKey(assembly.GetName().Name!))
        {
            throw new ArtifactException($"{folder.Location} does not say that {kernel} was built from {assembly.GetName().Name}: build it again, with this version of gpubuild");
        }
        foreach (var (name, id) in modules)
        {
            Assembly[] loaded = assembly is null ? Array.FindAll(AppDomain.CurrentDomain.GetAssemblies(), each => each.GetName().Name == name) : Beside(assembly, name);
            if (loaded.Length > 0 && !loaded.Any(each => each.ManifestModule.ModuleVersionId == id))
            {
                throw new ArtifactException($"{kernel} is out of date: the assembly {name} has changed since {folder.Location} was built from it; build the project again");
            }
        }
    }

    /// <summary>Hot reload calls this by its name.</summary>
    public static void UpdateApplication(Type[]? types)
    {
        lock (Gate) edited = [.. edited.Union(types?.Select(type => (Guid?)type.Module.ModuleVersionId) ?? [null])];
    }

    public void Verify()
    {
        foreach (Guid? module in edited)
        {
            if (module is { } id ? modules.ContainsValue(id) : modules.Count > 0)
            {
                throw new ArtifactException($"{kernel} is out of date: hot reload has changed its assembly; restart the program, or use `dotnet watch --no-hot-reload`");
            }
        }
    }

    /// <summary>The assembly with a name, as another sees it. One whose code only kernels use need not be there.</summary>
    private static Assembly[] Beside(Assembly assembly, string name)
    {
        try
        {
            return [assembly.GetName().Name == name ? assembly : AssemblyLoadContext.GetLoadContext(assembly)!.LoadFromAssemblyName(new() { Name = name })];
        }
        catch (FileNotFoundException)
        {
            return [];
        }
    }
}
