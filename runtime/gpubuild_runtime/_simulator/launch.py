"""One simulated launch: the usual checks of its arguments, and then its blocks in order."""

from __future__ import annotations

import itertools
import json
import math
import traceback
import typing
from bdb import BdbQuit
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np

from .._device.array import run_on
from .._device.device import Device
from .._device.discovery import SIMULATOR, describe, named_device
from .._device.streams import Stream, as_stream, recorder
from .._errors import ArgumentError, CompileError, Error, KernelError, LaunchError
from .._format.datatypes import Complex, DataType, Record
from .._format.manifest import Overload, Parameter
from .._language import names
from .._launch import arguments as checks
from .._launch.overloads import bind
from .._launch.shape import Shape, block_for
from .._loading.settings import checks_are_forced
from .._loading.source import annotations_of
from ..driver import Dim3
from . import evaluation, numbers
from .arrays import Array, as_declared
from .races import Shadow
from .threads import Block, Fault, Grid, is_own, positions

if TYPE_CHECKING:
    from .._kernels.python_kernel import PythonKernel

_ONE = (1, 1, 1)


def simulating_device(shape: Shape | None, given: Sequence[Any]) -> Device | None:
    """The simulator, if that is the device that a launch's arrays, stream or setting choose."""
    operands = filter(None, map(describe, given))
    commands, stream = recorder(), shape and shape.stream
    device = next((operand.device for operand in operands if operand.device), None)
    device = device or (commands.device if commands else None)
    device = device or (stream.device if isinstance(stream, Stream) else named_device())
    return device if device and device.kind == SIMULATOR else None


def launch(
    kernel: PythonKernel,
    device: Device,
    shape: Shape | None,
    given: Sequence[Any],
    named: Mapping[str, Any],
) -> Any:
    """Run a kernel, or record it in a command list, and give its result."""
    name, overloads = kernel.name, list(_overloads(kernel))
    numbers.learn_emulated_types()
    signatures = [overload for overload, _, _ in overloads]
    number, values, operands, _ = bind(name, signatures, given, named, shape is not None)
    overload, kinds, types = overloads[number]
    held: list[Any] = []
    for parameter, value, operand in zip(overload.parameters, values, operands, strict=True):
        if operand is None:
            held.append(_scalar_or_record(name, parameter, value))
            continue
        checks.check_array(name, parameter, operand, kernel.index)
        if not operand.in_host_memory:
            raise checks.wrong_argument(name, parameter, f"it is on {operand.device}, not {device}")
        held.append(operand.outline())
        held[-1].flags.writeable = not operand.read_only
    grid = Grid(
        name,
        *_blocks(kernel, shape, device),
        "call" if shape is None else "brackets" if shape.block or kernel.block else "over",
        shape.shared_bytes if shape else 0,
        kernel.checked or checks_are_forced(),
        kernel.index.bits == 64,
        types,
    )

    def work(stream: int) -> Any:
        shadow = Shadow() if math.prod(grid.blocks + grid.block) > 1 else None
        results: list[Any] = []
        arguments = list(zip(overload.parameters, kinds, held, strict=True))
        arrays = {p.name: Array(v, kind, p.name, shadow) for p, kind, v in arguments if p.rank}

        def thread() -> None:
            own = [arrays[p.name] if p.rank else as_declared(v, kind) for p, kind, v in arguments]
            results[:] = [_result(evaluation.resolve(kernel.definition)(*own))]

        for index in positions(grid.blocks):
            (block := Block(grid, index, thread)).run()
            if block.error:
                _report(block, block.error)
        return results[0] if shape is None else None

    used = [(operand, True) for operand in operands if operand]
    return run_on(as_stream(device, shape and shape.stream), work, used)


def _overloads(kernel: PythonKernel) -> Iterator[tuple[Overload, list[Any], dict[Any, Any]]]:
    """For each choice of types: the parameters, their own or their elements' types, the choice."""
    code, hints = kernel.definition.__code__, annotations_of(kernel.definition)
    declared = []
    for name in code.co_varnames[: code.co_argcount]:
        hint = evaluation.plain(hints.get(name, TypeError("it has no annotation")))
        rank = names.RANKS.get(typing.get_origin(hint), 0)
        declared.append((name, evaluation.plain(typing.get_args(hint)[0]) if rank else hint, rank))
    given = reversed(kernel.definition.__defaults__ or ())
    defaults = {
        name: json.dumps(np.array(numbers.number(value)).item())
        for (name, _, _), value in zip(reversed(declared), given, strict=False)
    }
    variables = list(dict.fromkeys(kind for _, kind, _ in declared if isinstance(kind, TypeVar)))
    for choice in itertools.product(*(each.__constraints__ or [each] for each in variables)):
        types, parameters = dict(zip(variables, choice, strict=True)), []
        kinds = [types[kind] if isinstance(kind, TypeVar) else kind for _, kind, _ in declared]
        for (name, _, rank), kind in zip(declared, kinds, strict=True):
            try:
                datatype = kernel.index if kind is int else names.datatype_of(kind)
            except TypeError as error:
                problem = kind if isinstance(kind, Exception) else error
                raise CompileError(f"{kernel.name}: the parameter `{name}`: {problem}") from None
            datatype = datatype if rank else _as_passed(datatype)
            form: Any = "array" if rank else "value"
            parameters.append(Parameter(name, datatype, form, rank, default=defaults.get(name)))
        yield Overload(tuple(parameters), kernel.index, ()), kinds, types


def _as_passed(kind: DataType) -> DataType:
    """An emulated float is passed as an f32."""
    if isinstance(kind, Complex):
        return kind
    if isinstance(kind, Record):
        return Record.with_c_layout(kind.name, ((f.name, _as_passed(f.type)) for f in kind.fields))
    return kind.compute if kind.is_emulated else kind


def _scalar_or_record(name: str, parameter: Parameter, value: Any) -> Any:
    try:
        scalars = iter(checks.plain_values(parameter, value))
    except ArgumentError as error:
        raise checks.wrong_argument(name, parameter, error) from None

    def nested(dtype: np.dtype[Any]) -> Any:
        if dtype.kind == "c":
            return complex(next(scalars), next(scalars))
        return tuple(nested(dtype[n]) for n in dtype.names) if dtype.names else next(scalars)

    return np.array(nested(parameter.dtype), parameter.dtype)[()]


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
    if isinstance(value, tuple):
        return tuple(map(_result, value))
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
