using System.Security.Cryptography;
using System.Text;
using System.Text.Json;

namespace GpuBuild.Format;

/// <summary>An output folder: its manifest, and code files that are checked before they are used.</summary>
internal sealed class Folder
{
    public const string ManifestName = "manifest.json";

    private const int NewestFormat = 2, Deepest = 1000;
    private const string Repair = "build or install it again";

    private readonly string? project;

    public Folder(string path)
    {
        Location = Path.GetFullPath(path);
        byte[] text = ReadFile(ManifestName);
        try
        {
            int start = text.AsSpan().StartsWith(Encoding.UTF8.Preamble) ? Encoding.UTF8.Preamble.Length : 0;
            JsonElement manifest = JsonDocument.Parse(text.AsMemory(start), new() { MaxDepth = Deepest }).RootElement;
            if (manifest.At("format").GetInt64() is var format and (< 1 or > NewestFormat))
            {
                throw new ArtifactException($"{Manifest} has format {format}, and this GpuBuild package reads format {NewestFormat}: upgrade it");
            }
            HasDigest = manifest.TryGetProperty("sha256", out var digest);
            Json.Require(!HasDigest || IsIntact(text, manifest, digest.Text()), "its digest does not match");
            foreach (JsonElement kernel in manifest.At("kernels").EnumerateArray()) Entries[kernel.At("name").Text()] = kernel;
            project = manifest.At("project").GetString() is string relative ? Path.GetFullPath(relative, Location) : null;
        }
        catch (Exception error) when (Json.IsDamage(error))
        {
            throw Damaged(error);
        }
    }

    public string Location { get; }

    public bool HasDigest { get; }

    public Dictionary<string, JsonElement> Entries { get; } = [];

    private string Manifest => Path.Combine(Location, ManifestName);

    /// <summary>Reads a part of a kernel's entry, and turns what is wrong with it into an <see cref="ArtifactException"/>.</summary>
    public T Parse<T>(string kernel, Func<T> parse)
    {
        try
        {
            return parse();
        }
        catch (NotSupportedException error)
        {
            throw new ArtifactException($"{kernel} cannot be launched from .NET: this GpuBuild package does not support {error.Message}");
        }
        catch (Exception error) when (Json.IsDamage(error))
        {
            throw Damaged(error);
        }
    }

    /// <summary>If the folder lies in the project that it was built in, a source of a kernel that has changed since.</summary>
    public string? ChangedSource(JsonElement kernel) =>
        project is null || !File.Exists(Path.Combine(project, "pyproject.toml"))
            ? null
            : kernel.At("sources").EnumerateObject()
                .Where(source => Path.Combine(project, source.Name) is var path && (!File.Exists(path) || Digest(File.ReadAllBytes(path)) != source.Value.Text()))
                .Select(source => source.Name).FirstOrDefault();

    public byte[] Read(CodeFile code)
    {
        byte[] data = ReadFile(code.File);
        return Digest(data) == code.Sha256 || (code.Details.Find("loaded_sha256") is { } loaded && LoadedDigest(data) == loaded.GetString())
            ? data
            : throw new ArtifactException($"{Path.Combine(Location, code.File)} is damaged, as its digest shows: {Repair}");
    }

    private static string Digest(byte[] data) => Convert.ToHexString(SHA256.HashData(data)).ToLowerInvariant();

    private static bool IsIntact(byte[] text, JsonElement manifest, string digest)
    {
        byte[] entry = Encoding.UTF8.GetBytes($"\"sha256\": \"{digest}\"");
        int at = text.AsSpan().IndexOf(entry);
        if (at >= 0 && Digest([.. text.AsSpan(0, at), .. "\"sha256\": \"\""u8, .. text.AsSpan(at + entry.Length)]) == digest) return true;

        // git or a formatter may have changed its spacing, which does no harm.
        IEnumerable<string> head = manifest.EnumerateObject().Where(each => each.Name != "kernels")
            .Select(each => $"{Quoted(each.Name)}: {(each.Name == "sha256" ? "\"\"" : Written(each.Value, " "))}");
        string kernels = string.Join(",\n", manifest.At("kernels").Map(kernel => Written(kernel, "")));
        return Digest(Encoding.UTF8.GetBytes($"{{{string.Join(", ", head)}, \"kernels\": [\n{kernels}\n]}}\n")) == digest;
    }

    private static string Written(JsonElement value, string space) => value.ValueKind switch
    {
        JsonValueKind.Object =>
            $"{{{string.Join("," + space, value.EnumerateObject().Select(each => $"{Quoted(each.Name)}:{space}{Written(each.Value, space)}"))}}}",
        JsonValueKind.Array => $"[{string.Join("," + space, value.Map(item => Written(item, space)))}]",
        JsonValueKind.String => Quoted(value.Text()),
        _ => value.GetRawText(),
    };

    private static string Quoted(string text) => "\"" + string.Concat(text.Select(c =>
        "\"\\\b\f\n\r\t".IndexOf(c) is >= 0 and var k ? "\\" + "\"\\bfnrt"[k] : c is < ' ' or > '~' ? $"\\u{(int)c:x4}" : $"{c}")) + "\"";

    /// <summary>A digest of what the loader maps of a whole ELF library with no symbol table. Null for any other file.</summary>
    private static string? LoadedDigest(byte[] data)
    {
        const int SharedObject = 3, Load = 1, SymbolTable = 2;
        int Field(int offset, Scalar type) => checked((int)(ulong)type.Read(data.AsSpan(offset)));
        try
        {
            if (!data.AsSpan().StartsWith("\u007fELF\u0002\u0001"u8) || Field(16, Scalar.U16) != SharedObject) return null;
            int segments = Field(32, Scalar.U64), size = Field(54, Scalar.U16), end = segments + size * Field(56, Scalar.U16);
            int sections = Field(40, Scalar.U64), sectionSize = Field(58, Scalar.U16);
            if (sectionSize < 8 || sections + sectionSize * Field(60, Scalar.U16) != data.Length) return null;
            for (int at = sections; at < data.Length; at += sectionSize)
            {
                if (Field(at + 4, Scalar.U32) == SymbolTable) return null;
            }
            List<byte> loaded = [];
            for (int at = segments; at < end; at += size)
            {
                if (Field(at, Scalar.U32) != Load) continue;
                int offset = Field(at + 8, Scalar.U64), last = offset + Field(at + 32, Scalar.U64);
                loaded.AddRange(Encoding.ASCII.GetBytes($"{Field(at + 4, Scalar.U32)} {Field(at + 16, Scalar.U64)} {Field(at + 40, Scalar.U64)}"));
                loaded.AddRange(data[Math.Min(Math.Max(offset, end), last)..last]);
            }
            return Digest([.. loaded]);
        }
        catch (Exception error) when (Json.IsDamage(error))
        {
            return null;
        }
    }

    private ArtifactException Damaged(Exception error) => new($"{Manifest} is damaged ({error.Message}): {Repair}", error);

    private byte[] ReadFile(string name)
    {
        var file = new FileInfo(Path.Combine(Location, name));
        try
        {
            // A pipe or a device has no length, and reading one might never end.
            return ((FileInfo?)file.ResolveLinkTarget(returnFinalTarget: true) ?? file).Length == 0 ? [] : File.ReadAllBytes(file.FullName);
        }
        catch (Exception error) when (error is IOException or UnauthorizedAccessException)
        {
            throw new ArtifactException($"cannot read {file.FullName} ({error.Message}): {Repair}", error);
        }
    }
}
