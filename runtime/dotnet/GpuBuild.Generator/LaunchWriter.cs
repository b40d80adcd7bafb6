using System.Text.RegularExpressions;
using System.Xml;
using System.Xml.Linq;
using Microsoft.CodeAnalysis;

namespace GpuBuild.Generator;

/// <summary>Writes the launches of one instance of a kernel: with a grid or none, and with outputs given or made.</summary>
internal sealed class LaunchWriter(string kernel, Instance instance, string? shapes)
{
    /// <summary>The local that collects the arguments.</summary>
    public const string Call = "__call";

    private readonly Parameter[] parameters = [.. instance.Parameters];

    public IEnumerable<Launch> Write(Reach reach)
    {
        bool[] grids = !instance.Method.ReturnsVoid ? [false]
            : reach.IsOpaque || reach.HasLoops == reach.UsesPosition ? [true, false]
            : [reach.UsesPosition];
        Parameter[][] forms = Outputs() is [_, ..] outputs ? [[], outputs] : [[]];
        return grids.SelectMany(takesGrid => forms.Select(made => Write(takesGrid, made)));
    }

    private Launch Write(bool takesGrid, Parameter[] made)
    {
        string target = Unused("target"), grid = Unused("grid");
        Parameter[] given = [.. parameters.Except(made)];
        string[] hidden = [.. instance.Hidden.Select(CSharp.ShortName)];
        string name = string.Join('_', hidden.Select(type => Regex.Replace(type, @"\W+", "_").Trim('_')).Prepend(instance.Method.Name));

        List<string> declared = [$"this global::GpuBuild.LaunchTarget {target}"];
        if (takesGrid)
        {
            declared.Add($"global::GpuBuild.Grid {grid}");
        }

        declared.AddRange(given.Select(p => $"{ArgumentType(p, CSharp.FullName(p.Element))} {CSharp.Identifier(p.Symbol.Name)}{Default(p)}"));

        List<string> body = [.. parameters.Select(p => made.Contains(p)
            ? $"{Call}.AddOutput<{CSharp.FullName(p.Element)}>();"
            : $"{Call}.{(p.Rank == 0 ? "AddValue" : "Add")}({CSharp.Identifier(p.Symbol.Name)});")];
        List<(string Type, string Name, string Value)> results =
            [.. made.Select(p => (OutputType(p), p.Symbol.Name, $"{Call}.Output<{OutputType(p)}>({p.Symbol.Ordinal})"))];
        if (instance.Method.ReturnsVoid)
        {
            body.Add(takesGrid ? $"{Call}.Launch({target}, {grid});" : $"{Call}.Run({target});");
        }
        else
        {
            body.Add($"var __result = {Call}.Run<{CSharp.FullName(instance.Result)}>({target});");
            results.Add((CSharp.FullName(instance.Result), Unused("result"), "__result"));
        }

        if (results.Count > 0)
        {
            body.Add($"return ({string.Join(", ", results.Select(result => result.Value))});");
        }

        string returned = results switch
        {
            [] => "void",
            [var only] => only.Type,
            _ => $"({string.Join(", ", results.Select(result => $"{result.Type} {CSharp.Identifier(result.Name)}"))})",
        };
        bool isPublic = CSharp.IsPublic(instance.Method) && parameters.Select(p => p.Element).Append(instance.Result).SelectMany(CSharp.Parts).All(CSharp.IsPublic);
        string declaration = $"{(isPublic ? "public" : "internal")} static {returned} {CSharp.Identifier(name)}({string.Join(", ", declared)})";
        return new Launch(
            hidden.Length == 0 ? kernel : $"{kernel}<{string.Join(',', hidden)}>",
            $"{name}({takesGrid}, {string.Join(", ", given.Select(p => ArgumentType(p, CSharp.Identity(p.Element))))})",
            isPublic,
            made.Length > 0,
            string.Join('\n', Documentation(target, takesGrid ? grid : null, made).Append(declaration)),
            string.Join('\n', body));
    }

    private static string ArgumentType(Parameter parameter, string element) => parameter.Rank switch
    {
        0 => element,
        1 => $"global::GpuBuild.{(parameter.IsReadOnly ? "ReadOnly" : "")}ArrayArgument<{element}>",
        2 or 3 => $"global::GpuBuild.Array{parameter.Rank}DArgument<{element}>",
        _ => $"global::GpuBuild.DeviceArray<{element}>",
    };

    private static string OutputType(Parameter parameter) =>
        $"global::GpuBuild.{parameter.Rank switch { 1 => "Buffer", 2 => "Buffer2D", _ => "DeviceArray" }}<{CSharp.FullName(parameter.Element)}>";

    /// <summary>The default of a value that no array follows, since C# lets only the last parameters have one.</summary>
    private string Default(Parameter parameter)
    {
        if (!parameters.Skip(parameter.Symbol.Ordinal).All(later => later.Rank == 0 && later.Symbol.HasExplicitDefaultValue))
        {
            return "";
        }

        return parameter.Symbol.ExplicitDefaultValue is { } value ? $" = ({CSharp.FullName(parameter.Element)})({CSharp.Literal(value)})" : " = default";
    }

    /// <summary>A name that none of the kernel's parameters has.</summary>
    private string Unused(string name) => parameters.Any(parameter => parameter.Symbol.Name == name) ? Unused($"{name}_") : name;

    /// <summary>The arrays after the arrow in <c>Shapes</c>, if the other arguments give all their extents.</summary>
    private Parameter[] Outputs()
    {
        if (shapes?.Split("->") is not [var before, var after])
        {
            return [];
        }

        static IEnumerable<string> Names(string groups) => Regex.Matches(groups, @"\.\.\.|\b[^\W\d]\w*").Select(match => match.Value);
        var known = Names(before).Concat(parameters.Where(parameter => parameter.Rank == 0).Select(parameter => parameter.Symbol.Name));
        return Names(after).Except(known).Any() ? [] : [.. parameters.Where(parameter => parameter.Rank > 0).Skip(before.Count(c => c == '('))];
    }

    /// <summary>The kernel's doc comment, for the parameters of a launch.</summary>
    private IEnumerable<string> Documentation(string target, string? grid, Parameter[] made)
    {
        var comment = Comment();
        if (comment.Element("summary") is null)
        {
            comment.AddFirst(new XElement("summary", "Launches ", new XElement("c", kernel), "."));
        }

        comment.Elements("typeparam").Remove();
        comment.Elements("param").Where(element => made.Any(output => output.Symbol.Name == (string?)element.Attribute("name"))).Remove();
        comment.Add(new XElement("param", new XAttribute("name", target), "The device or the stream that runs the kernel."));
        if (grid is not null)
        {
            comment.Add(new XElement("param", new XAttribute("name", grid), "The threads to launch."));
        }

        if (made.Length > 0)
        {
            string rest = instance.Method.ReturnsVoid ? "" : " Then the kernel's result.";
            comment.Elements("returns").Remove();
            comment.Add(new XElement("returns", $"{string.Join(", ", made.Select(output => output.Symbol.Name))}: made on the device, for the caller to dispose of.{rest}"));
        }

        return comment.Elements().SelectMany(element => element.ToString(SaveOptions.DisableFormatting).ReplaceLineEndings("\n").Split('\n')).Select(line => $"/// {line}");
    }

    private XElement Comment()
    {
        try
        {
            if (instance.Method.GetDocumentationCommentXml() is { Length: > 0 } text)
            {
                return XElement.Parse(text, LoadOptions.PreserveWhitespace);
            }
        }
        catch (XmlException)
        {
            // The compiler warns of a badly formed comment.
        }

        return new XElement("member");
    }
}
