"""Checks a launch against its kernel's `shapes`, and makes the outputs that were left out."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._device.array import DeviceArray, allocate
from .._device.discovery import describe
from .._device.operands import Operand
from .._device.streams import Stream, recorder, submit
from .._errors import ArgumentError
from .._format.manifest import Overload, Parameter
from . import arguments as arguments_
from .members import as_constant


class Maker(NamedTuple):
    """Makes one output in the library of an argument, which both functions take first."""

    allocate: Callable[[Any, tuple[int, ...]], Any]
    hand_over: Callable[[Any, Any], Any] | None = None
    """Gives it to a library whose own arrays cannot be written, once the kernel is queued."""


class Outputs:
    """The outputs of one launch. Those that it makes are put into `arguments` and `operands`."""

    def __init__(
        self,
        name: str,
        overload: Overload,
        arguments: list[Any],
        operands: list[Operand | None],
        stream: Stream,
    ) -> None:
        parameters, signature = overload.declared, overload.shapes
        assert signature is not None
        arrays = {k: operand for k, operand in enumerate(operands[: len(parameters)]) if operand}
        sizes = {
            parameters[k].name: _size(name, parameters[k], arguments[k]) for k in overload.sizes
        }
        given = {parameters[k].name: operand.shape for k, operand in arrays.items()}
        shapes = signature.output_shapes(name, given, sizes)

        self._arguments = arguments
        self.positions = [k for k, parameter in enumerate(parameters) if parameter.passing.output]
        self.like = min(arrays, key=lambda k: arrays[k].device is None, default=None)
        """The argument whose library makes them: the first on a device, or else the first."""
        self._like = None if self.like is None else arguments[self.like]
        self.makers: dict[int, Maker] = {}
        for k, shape in zip(self.positions, shapes, strict=True):
            if k not in arrays:
                parameter = parameters[k]
                arguments_.check_size(name, parameter, shape, overload.index)
                try:
                    self.makers[k] = _maker(self._like, parameter, stream)
                except ArgumentError as error:
                    raise arguments_.wrong_argument(name, parameter, error) from None
                arguments[k] = self.makers[k].allocate(self._like, shape)
                operands[k] = describe(arguments[k])

    def result(self, returned: Any) -> Any:
        """What the call gives: the outputs, and then what the kernel has returned."""
        arrays = []
        for k in self.positions:
            hand_over = self.makers[k].hand_over if k in self.makers else None
            made = self._arguments[k]
            arrays.append(hand_over(self._like, made) if hand_over else made)
        return joined(arrays, returned) if arrays else returned


def joined(arrays: Sequence[Any], returned: Any) -> Any:
    """Outputs and returned values as one flat tuple, or an output alone."""
    if returned is None:
        return tuple(arrays) if arrays[1:] else arrays[0]
    return *arrays, *(returned if isinstance(returned, tuple) else [returned])


def _size(name: str, parameter: Parameter, value: Any) -> int:
    """The argument for an integer parameter that an extent is named after."""
    is_constant = parameter.passing.constant is not None
    try:
        size = as_constant(value) if is_constant else arguments_.plain_values(parameter, value)[0]
    except ArgumentError as error:
        raise arguments_.wrong_argument(name, parameter, error) from None
    if size < 0:
        raise arguments_.wrong_argument(name, parameter, f"it is an extent, so cannot be {size}")
    return int(size)


def _maker(like: Any, parameter: Parameter, stream: Stream) -> Maker:
    dtype, is_zeroed = parameter.dtype, not parameter.filled
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")

    def on_device(like: Any, shape: tuple[int, ...]) -> DeviceArray:
        array = allocate(stream.device, shape, dtype, stream)
        if is_zeroed and (size := array.nbytes):
            fill = functools.partial(stream.device._processor.fill, array._slots[0], b"\0", size)
            submit(stream, fill, [(array._buffer, True)])
        return array

    def on_host(like: Any, shape: tuple[int, ...]) -> np.ndarray[Any, Any]:
        return np.zeros(shape, dtype) if is_zeroed else np.empty(shape, dtype)

    if isinstance(like, DeviceArray) or (like is None and recorder() is not None):
        return Maker(on_device)
    if recorder() is not None:
        raise ArgumentError("it must be given, since a command list makes only our own arrays")
    if torch and isinstance(like, torch.Tensor):
        if (theirs := getattr(torch, dtype.name, None)) is None:
            raise ArgumentError(f"it must be given, since PyTorch has no type for {parameter.type}")
        new = torch.Tensor.new_zeros if is_zeroed else torch.Tensor.new_empty
        return Maker(functools.partial(new, dtype=theirs))
    if cupy and isinstance(like, cupy.ndarray):

        def in_cupy(like: Any, shape: tuple[int, ...]) -> Any:
            with like.device:
                return cupy.zeros(shape, dtype) if is_zeroed else cupy.empty(shape, dtype)

        return Maker(in_cupy)
    operand = None if like is None else describe(like)
    is_on_host = operand is None or operand.device is None
    if isinstance(like, np.ndarray) or not hasattr(like, "__array_namespace__"):
        return Maker(on_host if is_on_host else on_device)
    library = like.__array_namespace__()

    def hand_over(like: Any, made: Any) -> Any:
        theirs = (
            library.asarray(made, device=like.device) if is_on_host else library.from_dlpack(made)
        )
        if getattr(theirs.dtype, "itemsize", dtype.itemsize) != dtype.itemsize:
            raise ArgumentError(
                f"{library.__name__} would narrow the output {parameter.name!r} from {dtype} to "
                f"{theirs.dtype}: turn its 64-bit types on"
            )
        return theirs

    return Maker(on_host if is_on_host else on_device, hand_over)
