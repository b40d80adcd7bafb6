using GpuBuild.Binding;
using GpuBuild.Drivers;
using GpuBuild.Format;

namespace GpuBuild.Launching;

/// <summary>Copies of a launch's host arrays in the device's memory. Arrays that overlap do so in their copies too.</summary>
internal sealed unsafe class Staging(Driver driver, nint stream) : IDisposable
{
    private const int KeptAlignment = 64;

    private readonly List<Resource> memory = [];
    private readonly Dictionary<int, (Piece Original, long Copy)> copies = [];

    public void CopyIn(ReadOnlySpan<Argument> arguments, Parameter[] parameters)
    {
        List<Piece> arrays = [];
        for (int k = 0; k < arguments.Length; k++)
        {
            if (arguments[k] is { Kind: ArgumentKind.HostArray or ArgumentKind.Span, Length: > 0 } array)
            {
                arrays.Add(new(k, array.Bits, array.Bits + array.ArrayBytes, parameters[k].IsWritten));
            }
        }
        arrays.Sort((a, b) => a.Start.CompareTo(b.Start));
        for (int first = 0, next; first < arrays.Count; first = next)
        {
            long start = arrays[first].Start, end = arrays[first].End;
            for (next = first + 1; next < arrays.Count && arrays[next].Start < end; next++) end = Math.Max(end, arrays[next].End);
            // Each keeps its alignment. An array by itself gets the allocation's, which is faster.
            long lead = arrays[next - 1].Start == start ? 0 : start % KeptAlignment;
            memory.Add(Resource.Memory(driver, lead + end - start));
            long copy = memory[^1].Value + lead;
            driver.Upload(copy, (void*)start, end - start, stream);
            foreach (Piece array in arrays[first..next]) copies[array.Parameter] = (array, copy + array.Start - start);
        }
    }

    public long? AddressOf(int parameter) => copies.TryGetValue(parameter, out var found) ? found.Copy : null;

    public void CopyOut()
    {
        foreach (var (original, copy) in copies.Values.Where(each => each.Original.IsWritten))
        {
            driver.Download((void*)original.Start, copy, original.End - original.Start, stream);
        }
    }

    public void Dispose() => memory.ForEach(each => each.Dispose());

    private readonly record struct Piece(int Parameter, long Start, long End, bool IsWritten);
}
