using GpuBuild.Launching;

namespace GpuBuild.Binding;

/// <summary>Picks the overload that a launch's arguments fit best.</summary>
internal static class Overloads
{
    private const long WrongWayOfCalling = int.MaxValue;

    public static Launcher Choose(Launcher[] overloads, Span<Argument> given, bool hasGrid)
    {
        Launcher? best = null, rival = null;
        long least = long.MaxValue;
        foreach (Launcher overload in overloads)
        {
            long cost = overload.Signature.Cost(given);
            if (cost == Fit.Never) continue;
            cost += overload.Signature.TakesGrid == hasGrid ? 0 : WrongWayOfCalling;
            if (cost < least) (best, rival, least) = (overload, null, cost);
            else if (cost == least) rival = overload;
        }
        if (best is null) throw overloads.Length == 1 ? overloads[0].Signature.Explain(given) : Refusal("no overload fits", overloads, given);
        return rival is null ? best : throw Refusal("several overloads equally well fit", [best, rival], given);
    }

    private static ArgumentException Refusal(string problem, Launcher[] overloads, Span<Argument> given) => new(
        $"{overloads[0].Signature.Name}: {problem} ({string.Join(", ", given.ToArray())}):" + string.Concat(overloads.Select(each => $"\n  {each.Signature}")));
}
