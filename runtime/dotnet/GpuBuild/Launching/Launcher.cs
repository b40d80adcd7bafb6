using System.Runtime.InteropServices;
using GpuBuild.Binding;
using GpuBuild.Drivers;
using GpuBuild.Format;

namespace GpuBuild.Launching;

/// <summary>Takes a launch of one overload from its arguments to the slots of the compiled code.</summary>
internal sealed unsafe class Launcher
{
    private const int MostOnStack = 1024;

    private readonly Overload overload;
    private readonly Shapes? shapes;
    private readonly Memo<Device, Variant> variants;

    public Launcher(string name, Folder folder, Overload overload)
    {
        (this.overload, Signature) = (overload, new Signature(name, overload));
        shapes = overload.Parameters.Any(each => each.Shape is not null) ? new(Signature) : null;
        variants = new(device => folder.Parse(name, () => new Variant(name, folder, overload, device)));
    }

    public Signature Signature { get; }

    /// <summary>Launches with arguments that fit the signature. Spans among them are pinned already.</summary>
    public object? Launch(LaunchTarget target, in Grid? grid, Span<Argument> given, Receiver receiver)
    {
        Device device = target.Device;
        Variant variant = variants[device];
        receiver.Check(Signature.Name, variant.Returns);
        Span<Argument> arguments = Signature.Expand(given);

        // A slot's bits, and the bytes of the array whose address it is. The last is for the address of the reports.
        int count = overload.Slots.Length + 1, held = 0;
        Span<long> words = 2 * count <= MostOnStack ? stackalloc long[2 * count] : new long[2 * count];
        Span<long> values = words[..count], bytes = words[count..], results = stackalloc long[variant.Returns.Scalars.Length];
        Span<GCHandle> pins = stackalloc GCHandle[arguments.Length];
        CheckArguments(device, arguments, values);
        if (shapes?.Check(arguments, values, overload.FirstSlots) is { } made) MakeOutputs(target, made, arguments, given);
        using Lease stream = target.Hold();
        Staging? staging = null;
        try
        {
            bool isStaged = false;
            for (; held < arguments.Length; held++)
            {
                ref Argument array = ref arguments[held];
                if (!array.IsArray) continue;
                if (array.Kind == ArgumentKind.HostArray) array.Bits = (pins[held] = GCHandle.Alloc(array.Owner, GCHandleType.Pinned)).AddrOfPinnedObject();
                if (array.Owner is DeviceArray own) array.Bits = own.Hold().Value + own.Offset;
                else isStaged |= !device.Driver.IsHost || array.Bits % Signature.Parameters[held].Alignment != 0;
            }
            device.Failures.BeforeLaunch();
            if (isStaged) (staging = new Staging(device.Driver, stream.Value)).CopyIn(arguments, Signature.Parameters);
            FillArrays(device, arguments, staging, values, bytes);
            variant.Launch(target, stream.Value, grid, values, bytes, results);
            if (staging is not null)
            {
                device.Failures.Wait(stream.Value);
                staging.CopyOut();
            }
        }
        finally
        {
            staging?.Dispose();
            for (int k = 0; k < held; k++)
            {
                if (arguments[k].Kind == ArgumentKind.OnDevice) ((DeviceArray)arguments[k].Owner!).Memory.DangerousRelease();
                else if (pins[k].IsAllocated) pins[k].Free();
            }
        }
        List<object?>? outputs = receiver.Boxes ? [] : null;
        for (int k = 0; outputs is not null && k < arguments.Length; k++)
        {
            if (Signature.Parameters[k].IsOutput) outputs.Add(arguments[k].Owner);
        }
        return receiver.Take(variant.Returns, results, outputs);
    }

    /// <summary>Checks what the arguments' types do not show, and fills the slots of the values.</summary>
    private void CheckArguments(Device device, ReadOnlySpan<Argument> arguments, Span<long> values)
    {
        for (int k = 0; k < arguments.Length; k++)
        {
            ref readonly Argument argument = ref arguments[k];
            Parameter parameter = Signature.Parameters[k];
            Span<long> slots = values[overload.FirstSlots[k]..];
            if (parameter.Constant is not null) continue;
            if (argument.Kind == ArgumentKind.Slots) ((long[])argument.Owner!).CopyTo(slots);
            if (argument.Kind == ArgumentKind.Value && !Signature.FitOf(k, argument.Type!).TryRead(argument.ValueBytes, slots))
            {
                throw Signature.Wrong(parameter, $"{argument} is out of the range of {parameter.Type}");
            }
            if (argument.Owner is DeviceArray array && array.Device != device)
            {
                throw Signature.Wrong(parameter, $"it is on {array.Device}, and the launch is on {device}");
            }
            if (argument.IsReadOnly && parameter.IsWritten) throw Signature.Wrong(parameter, "the kernel writes it, but it is read-only");
        }
    }

    private void MakeOutputs(LaunchTarget target, long[]?[] wanted, Span<Argument> arguments, Span<Argument> given)
    {
        for (int k = 0; k < wanted.Length; k++)
        {
            if (wanted[k] is not { } shape) continue;
            Parameter parameter = Signature.Parameters[k];
            HostType? type = arguments[k].Type ?? HostType.Of(parameter.Type);
            for (int j = 0; type is null && j < arguments.Length; j++)
            {
                if (arguments[j].IsArray && Signature.Parameters[j].Type.Name == parameter.Type.Name && Signature.FitOf(k, arguments[j].Type!).Cost != Fit.Never)
                {
                    type = arguments[j].Type;
                }
            }
            if (type is null) throw Signature.Wrong(parameter, $"it must be given, since no other argument has a type for {parameter.Type}");
            if (shape.Aggregate(1.0, (product, extent) => product * extent) > (double)overload.Index.Maximum()) throw TooLarge(parameter);
            DeviceArray array = type.Allocate(target.Device, shape);
            arguments[k] = Argument.Of(parameter.IsFilled ? array : target.Zeroed(array));
            Signature.HandBack(k, arguments[k], given);
        }
    }

    private void FillArrays(Device device, ReadOnlySpan<Argument> arguments, Staging? staging, Span<long> values, Span<long> bytes)
    {
        for (int k = 0; k < arguments.Length; k++)
        {
            ref readonly Argument array = ref arguments[k];
            if (!array.IsArray) continue;
            Parameter parameter = Signature.Parameters[k];
            int slot = overload.FirstSlots[k];
            long address = array.Length == 0 ? device.Nowhere : staging?.AddressOf(k) ?? array.Bits;
            if ((address & parameter.Alignment - 1) != 0)
            {
                throw Signature.Wrong(parameter, $"the kernel needs it to start at a multiple of {parameter.Alignment} bytes; pass a copy");
            }
            (values[slot], bytes[slot]) = (address, array.ArrayBytes);

            // The axes that the kernel does not tell apart are multiplied into its first.
            long most = parameter.Rank > 0 ? array.Length : 0;
            for (int axis = 0, rank = array.Rank, folded = rank - parameter.Rank; axis < parameter.Rank; axis++)
            {
                long extent = folded + axis < 0 ? 1 : array.Extent(folded + axis);
                for (int before = 0; axis == 0 && before < folded; before++) extent *= array.Extent(before);
                most = Math.Max(most, values[slot + 1 + axis] = extent);
            }
            if (most > int.MaxValue && overload.Index == Scalar.I32) throw TooLarge(parameter);
        }
    }

    private LaunchException TooLarge(Parameter parameter) =>
        new($"{Signature.Name}: argument '{parameter.Name}' has more elements than the kernel's indices of {8 * overload.Index.Size()} bits can count");
}
