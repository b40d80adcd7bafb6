using System.ComponentModel;
using System.Diagnostics.CodeAnalysis;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;
using GpuBuild.Binding;

namespace GpuBuild;

/// <summary>The arguments of one launch, which are collected in order with no allocation. Generated launch methods use it.</summary>
/// <param name="kernel">The kernel to launch.</param>
[EditorBrowsable(EditorBrowsableState.Advanced)]
public unsafe ref struct KernelCall(Kernel kernel)
{
    private const int UsualArguments = 16, UsualStructBytes = 256, MostSpans = 16;

    // A span can be pinned only through a reference, and there are no arrays of those.
    private ref byte span0, span1, span2, span3, span4, span5, span6, span7;
    private ref byte span8, span9, span10, span11, span12, span13, span14, span15;
    private FirstArguments first;
    private StructBytes structs;
    private Argument[]? all;
    private int count, spans, structBytes;

    [UnscopedRef]
    private Span<Argument> Arguments => (all is null ? first : all.AsSpan())[..count];

    /// <summary>Adds a number, an enum, a struct or a tuple.</summary>
    public void AddValue<T>(T value)
    {
        if (RuntimeHelpers.IsReferenceOrContainsReferences<T>())
        {
            Add(value);
            return;
        }
        ReadOnlySpan<byte> bytes = HostType.BytesOf(ref value);
        if (bytes.Length <= Argument.InlineBytes || bytes.Length > UsualStructBytes - structBytes)
        {
            Append(Argument.OfValue(HostType<T>.Value, bytes));
            return;
        }
        bytes.CopyTo(structs[structBytes..]);
        Append(new() { Kind = ArgumentKind.Value, Type = HostType<T>.Value, Place = structBytes });
        structBytes += bytes.Length;
    }

    /// <summary>Adds a 1-D array.</summary>
    public void Add<T>(ArrayArgument<T> array) where T : unmanaged => Append(array.Argument, array.Start);

    /// <summary>Adds a 1-D array that the kernel only reads.</summary>
    public void Add<T>(ReadOnlyArrayArgument<T> array) where T : unmanaged => Append(array.Argument, array.Start);

    /// <summary>Adds a 2-D array.</summary>
    public void Add<T>(Array2DArgument<T> array) where T : unmanaged => Append(array.Argument);

    /// <summary>Adds a 3-D array.</summary>
    public void Add<T>(Array3DArgument<T> array) where T : unmanaged => Append(array.Argument);

    /// <summary>Adds anything that <see cref="Kernel.Launch"/> takes.</summary>
    public void Add(object? argument) => Append(Argument.Of(argument));

    /// <summary>Leaves out an output of the kernel's shapes, which the launch then makes.</summary>
    public void AddOutput<T>() where T : unmanaged => Append(new() { Type = HostType<T>.Value });

    /// <summary>After the launch, the output that it made for the argument at a position.</summary>
    public TArray Output<TArray>(int position) where TArray : DeviceArray => Arguments[position].Owner as TArray
        ?? throw new InvalidOperationException($"{kernel.Name} made no {HostType.Spelling(typeof(TArray))} for argument {position}");

    /// <summary>Launches the kernel on a grid.</summary>
    public void Launch(LaunchTarget target, Grid grid) => Execute(target, grid, default);

    /// <summary>Runs a kernel that takes no grid.</summary>
    public void Run(LaunchTarget target) => Execute(target, null, default);

    /// <summary>Runs a kernel that takes no grid, and waits for its result.</summary>
    public TResult Run<TResult>(LaunchTarget target)
    {
        TResult result = default!;
        Execute(target, null, new Receiver(HostType<TResult>.Value, HostType.BytesOf(ref result)));
        return result;
    }

    private void Append(in Argument argument)
    {
        if (count == (all?.Length ?? UsualArguments)) all = [.. Arguments, .. new Argument[count]];
        count++;
        Arguments[^1] = argument;
    }

    private void Append(Argument argument, Span<byte> span)
    {
        ref byte start = ref MemoryMarshal.GetReference(span);
        switch (argument.Kind == ArgumentKind.Span ? argument.Place = spans++ : -1)
        {
            case 0: span0 = ref start; break;
            case 1: span1 = ref start; break;
            case 2: span2 = ref start; break;
            case 3: span3 = ref start; break;
            case 4: span4 = ref start; break;
            case 5: span5 = ref start; break;
            case 6: span6 = ref start; break;
            case 7: span7 = ref start; break;
            case 8: span8 = ref start; break;
            case 9: span9 = ref start; break;
            case 10: span10 = ref start; break;
            case 11: span11 = ref start; break;
            case 12: span12 = ref start; break;
            case 13: span13 = ref start; break;
            case 14: span14 = ref start; break;
            case 15: span15 = ref start; break;
            case >= MostSpans: throw new ArgumentException($"{kernel.Name}: a launch takes at most {MostSpans} spans; pass arrays or buffers");
        }
        Append(argument);
    }

    private void Execute(LaunchTarget target, in Grid? grid, scoped Receiver receiver)
    {
        if (spans == 0 && structBytes == 0)
        {
            kernel.Execute(target, grid, Arguments, receiver);
            return;
        }
        fixed (byte* p0 = &span0, p1 = &span1, p2 = &span2, p3 = &span3, p4 = &span4, p5 = &span5, p6 = &span6, p7 = &span7)
        fixed (byte* p8 = &span8, p9 = &span9, p10 = &span10, p11 = &span11, p12 = &span12, p13 = &span13, p14 = &span14, p15 = &span15)
        fixed (byte* values = &structs[0])
        {
            byte** starts = stackalloc byte*[] { p0, p1, p2, p3, p4, p5, p6, p7, p8, p9, p10, p11, p12, p13, p14, p15 };
            foreach (ref Argument argument in Arguments)
            {
                if (argument.Kind == ArgumentKind.Span) argument.Bits = (long)starts[argument.Place];
                else if (argument is { Kind: ArgumentKind.Value, Owner: null, Type.Size: > Argument.InlineBytes }) argument.Bits = (long)(values + argument.Place);
            }
            kernel.Execute(target, grid, Arguments, receiver);
        }
    }

    [InlineArray(UsualArguments)]
    private struct FirstArguments
    {
        private Argument element;
    }

    [InlineArray(UsualStructBytes)]
    private struct StructBytes
    {
        private byte element;
    }
}
