"""One simulated launch: the usual checks of its arguments, and then its blocks in order."""

from __future__ import annotations

import math
import traceback
from bdb import BdbQuit
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from .._device.array import run_on
from .._device.device import Device
from .._device.discovery import SIMULATOR, named_device
from .._device.streams import Stream, as_stream, recorder
from .._errors import ArgumentError, Error, KernelError, LaunchError
from .._format import datatypes
from .._format.manifest import Parameter
from .._language.layouts import field_names
from .._language.signatures import Formal
from .._launch import arguments as checks
from .._launch.outputs import Outputs
from .._launch.overloads import bind
from .._launch.shape import Shape, block_for
from .._loading.settings import checks_are_forced
from ..driver import Dim3
from . import evaluation, numbers
from .arrays import Array, as_declared, items_of, record_of
from .overloads import overloads_of
from .races import Shadow
from .threads import Block, Fault, Grid, is_own, positions

if TYPE_CHECKING:
    from .._kernels.python_kernel import PythonKernel

_ONE = (1, 1, 1)


def simulating_device(shape: Shape | None, given: Sequence[Any]) -> Device | None:
    """The simulator, if that is the device that a launch's arrays, stream or setting choose."""
    operands = filter(None, map(checks.described, _with_members(given)))
    commands, stream = recorder(), shape and shape.stream
    device = next((operand.device for operand in operands if operand.device), None)
    device = device or (commands.device if commands else None)
    device = device or (stream.device if isinstance(stream, Stream) else named_device())
    return device if device and device.kind == SIMULATOR else None


def _with_members(values: Iterable[Any]) -> Iterator[Any]:
    for value in values:
        if isinstance(value, tuple):
            yield from _with_members(value)
        elif fields := field_names(type(value)):
            yield from _with_members(getattr(value, field) for field in fields)
        else:
            yield value


def launch(
    kernel: PythonKernel,
    device: Device,
    shape: Shape | None,
    given: Sequence[Any],
    named: Mapping[str, Any],
) -> Any:
    """Run a kernel, or record it in a command list, and give its result."""
    name, overloads = kernel.name, overloads_of(kernel)
    numbers.learn_emulated_types()
    number, values, operands, _ = bind(
        name, [overload for overload, _ in overloads], given, named, shape is not None
    )
    (overload, signature), queue = overloads[number], as_stream(device, shape and shape.stream)
    for parameter, operand in zip(overload.parameters, operands, strict=True):
        if operand:
            checks.check_array(name, parameter, operand, kernel.index)
        if operand and not operand.in_host_memory:
            raise checks.wrong_argument(name, parameter, f"it is on {operand.device}, not {device}")
    outputs = overload.shapes and Outputs(name, overload, values, operands, queue)
    held: list[Any] = []
    for formal, parameter, value, operand in zip(
        signature.leaves(), overload.parameters, values, operands, strict=True
    ):
        if operand:
            held.append(operand.outline())
            held[-1].flags.writeable = not operand.read_only
        else:
            held.append(
                formal.kind if formal.is_constant else _scalar_or_record(name, parameter, value)
            )
    grid = Grid(
        name,
        *_blocks(kernel, shape, device),
        "call" if shape is None else "brackets" if shape.block or kernel.block else "over",
        shape.shared_bytes if shape else 0,
        kernel.checked or checks_are_forced(),
        kernel.index.bits == 64,
        dict(signature.bindings),
        kernel.recursion_depth,
    )

    def work(stream: int) -> Any:
        shadow = Shadow() if math.prod(grid.blocks + grid.block) > 1 else None
        results: list[Any] = []
        seen, copies = [], []
        for formal, parameter, value in zip(
            signature.leaves(), overload.parameters, held, strict=True
        ):
            if formal.rank:
                # A kernel sees it as contiguous, so that `ravel` gives a view, unless it overlaps.
                others = (each for each in held if each is not value and type(each) is np.ndarray)
                overlaps = any(np.shares_memory(value, other) for other in others)
                packed = value if overlaps or value.flags.c_contiguous else value.copy()
                folded = packed.reshape(parameter.extents(value.shape))
                folded.flags.writeable = value.flags.writeable
                if value.size and value.flags.writeable and not np.may_share_memory(folded, value):
                    copies.append((value, folded, folded.tobytes()))
                value = Array(folded, formal.kind, formal.name, shadow)
            seen.append(value)

        def thread() -> None:
            leaves = iter(seen)
            own = [_assembled(formal, leaves) for formal in signature.formals]
            count = kernel.definition.__code__.co_argcount
            keywords = {
                f.name: v for f, v in zip(signature.formals[count:], own[count:], strict=True)
            }
            results[:] = [_result(evaluation.resolve(kernel.definition)(*own[:count], **keywords))]

        for index in positions(grid.blocks):
            (block := Block(grid, index, thread)).run()
            if block.error:
                _report(block, block.error)
        for view, folded, before in copies:
            if folded.tobytes() != before:
                view[...] = folded.reshape(view.shape)
        return results[0] if shape is None else None

    result = run_on(queue, work, [(operand, True) for operand in operands if operand])
    return outputs.result(result) if outputs else result


def _assembled(formal: Formal, leaves: Iterator[Any]) -> Any:
    """An argument as a thread sees it. A bundle is made without running its class's own code."""
    if not formal.members:
        value = next(leaves)
        return value if formal.rank or formal.is_constant else as_declared(value, formal.kind)
    return record_of(formal.kind, [_assembled(member, leaves) for member in formal.members])


def _scalar_or_record(name: str, parameter: Parameter, value: Any) -> Any:
    try:
        scalars = checks.plain_values(parameter, value)
    except ArgumentError as error:
        raise checks.wrong_argument(name, parameter, error) from None

    whole = np.zeros(1, parameter.dtype)
    for leaf, scalar in zip(datatypes.leaves(parameter.type), scalars, strict=True):
        np.ndarray(1, leaf.type.dtype, whole.view(np.uint8), leaf.offset)[0] = scalar
    return whole[0]


def _blocks(kernel: PythonKernel, shape: Shape | None, device: Device) -> tuple[Dim3, Dim3]:
    if shape is None:
        return _ONE, _ONE
    limits = device._processor.limits
    block = shape.block or kernel.block or block_for(shape.grid, limits.threads_per_block, limits)
    if block != (kernel.block or block):
        raise LaunchError(
            f"cannot launch {kernel.name}: it is built for blocks of {kernel.block}, not {block}"
        )
    if not 0 < math.prod(block) <= limits.threads_per_block:
        problem = f"a block has 1 to {limits.threads_per_block} threads, unlike {block}"
        raise LaunchError(f"cannot launch {kernel.name}: {problem}")
    x, y, z = (-(-threads // width) for threads, width in zip(shape.grid, block, strict=True))
    return shape.grid if shape.block else (x, y, z), block


def _result(value: Any) -> Any:
    if (items := items_of(value)) is not None:
        return tuple(map(_result, items))
    value = numbers.number(value)
    return (
        value.item()
        if isinstance(value, np.generic)
        else int(value)
        if isinstance(value, numbers.Int)
        else value
    )


def _report(block: Block, error: BaseException) -> NoReturn:
    """Raise a thread's error with its own traceback, so that a debugger can visit the kernel."""
    if isinstance(error, Error | BdbQuit) or not isinstance(error, Exception):
        raise error
    cause = block.suspicion or error  # Unset memory explains whatever came of it.
    thread, text = block.failed, f"{type(cause).__name__}: {cause}"
    if isinstance(cause, Fault):
        place, thread, text = cause.place, cause.thread, str(cause)
    else:
        frames = [each for each in traceback.walk_tb(cause.__traceback__) if not is_own(each[0])]
        if not frames:
            raise cause
        place = frames[-1][0].f_code.co_filename, frames[-1][1]
        text = text.replace("index out of range", "index out of bounds")
    where = "" if block.grid.manner == "call" else f", {thread}"
    message = f"{place[0]}:{place[1]}: {text} (kernel {block.grid.name}{where})"
    raise KernelError(message).with_traceback(cause.__traceback__) from None
