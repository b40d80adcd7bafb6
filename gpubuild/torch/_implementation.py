"""What the dispatcher calls in the end: a launch on real tensors, or the outputs for fake ones."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from gpubuild_runtime import ArgumentError, Stream, device
from gpubuild_runtime._device.operands import FrameworkBuffer, c_strides
from gpubuild_runtime._device.pytorch import numpy_dtype
from gpubuild_runtime._device.streams import as_stream

from .._operators.signature import Signature, host_device

_REMEMBERED = 256


class _Layout(NamedTuple):
    """What follows from the shapes and dtypes of a call's tensors, and from its stream."""

    stream: Stream
    inputs: list[tuple[int, np.dtype[Any], tuple[int, ...]]]
    outputs: list[tuple[np.dtype[Any], tuple[int, ...], Callable[[], Any]]]
    """Each with what makes it."""


class Implementation:
    """The dispatcher leaves out the last arguments if they equal their defaults."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self._unspelt = [k for k, d in enumerate(signature.defaults) if has_no_spelling(d)]
        self._layouts: dict[tuple[Any, ...], _Layout] = {}

    def run(self, *given: Any) -> Any:
        """Launch the kernel on the current stream."""
        signature = self.signature
        values = [*given, *signature.defaults[len(given) :]]
        for k in self._unspelt:
            values[k] = signature.defaults[k] if values[k] is None else values[k]
        if signature.refresh():
            self._layouts.clear()
        key: list[Any] = [values[k] for k in signature.extents]
        for k in signature.arrays:
            if (tensor := values[k]) is not None:
                key += k, tensor.shape, tensor.dtype, (number := tensor.get_device())
        key.append(host_device() if number < 0 else torch._C._cuda_getCurrentRawStream(number))
        stream, inputs, outputs = self._layouts.get(whole := tuple(key)) or self._add(whole, values)

        grid = signature.grid and signature.grid_for(values)
        copies, made = [], []
        for k, dtype, shape in inputs:
            tensor, strides = values[k], None
            if not tensor.is_contiguous():
                if signature.takes_views:
                    strides = tuple(stride * dtype.itemsize for stride in tensor.stride())
                else:
                    copies.append(tensor := tensor.contiguous())
            if not (address := tensor.data_ptr()) and tensor.numel():
                name = signature.inputs[k].name
                raise ArgumentError(f"{signature.name}: argument {name!r} has no memory")
            values[k] = FrameworkBuffer(stream, dtype, shape, address, strides)
        for dtype, shape, make in outputs:
            made.append(tensor := make())
            values.append(FrameworkBuffer(stream, dtype, shape, tensor.data_ptr()))
        signature.launch(grid, values)
        return from_tuple(made)

    def _add(self, key: tuple[Any, ...], arguments: Sequence[Any]) -> _Layout:
        signature, place = self.signature, self._first(arguments).device
        if place.type == "cpu":
            stream = as_stream(key[-1], None)
        else:
            stream = as_stream(device(f"cuda:{place.index}"), key[-1])
        inputs = [
            (k, self._dtype(arguments[k].dtype), tuple(arguments[k].shape))
            for k in signature.arrays
            if arguments[k] is not None
        ]
        outputs = [
            (dtype, shape, _maker(shape, torch_dtype(dtype), place, signature.needs_zeros(k)))
            for k, (shape, dtype) in enumerate(signature.results(arguments, self._dtype))
        ]
        if len(self._layouts) >= _REMEMBERED:
            self._layouts.clear()
        self._layouts[key] = layout = _Layout(stream, inputs, outputs)
        return layout

    def _first(self, arguments: Sequence[Any]) -> Any:
        """One of the tensors, if all are on one device."""
        (name, first), *others = self.signature.arrays_of(arguments).items()
        for other, tensor in others:
            if tensor.device != first.device:
                raise ArgumentError(
                    f"{self.signature.name}: argument {name!r} is on {first.device}, "
                    f"but {other!r} is on {tensor.device}"
                )
        return first

    def _dtype(self, dtype: Any) -> np.dtype[Any]:
        try:
            return numpy_dtype(dtype)
        except BufferError as error:
            raise ArgumentError(f"{self.signature.name}: {error}") from None

    def fake(self, *given: Any) -> Any:
        """Outputs with the right shapes and dtypes, and no contents."""
        arguments = [*given, *self.signature.defaults[len(given) :]]
        first = self._first(arguments)
        results = self.signature.results(arguments, self._dtype, _equal)
        return from_tuple([first.new_empty(shape, dtype=torch_dtype(d)) for shape, d in results])


def _maker(shape: tuple[int, ...], dtype: Any, place: Any, is_zeroed: bool) -> Callable[[], Any]:
    if is_zeroed or 0 in shape:
        return functools.partial(torch.zeros, shape, dtype=dtype, device=place)
    strides = c_strides(shape, 1)  # Of PyTorch's ways to make a tensor, this is the quickest.
    return functools.partial(torch.empty_strided, shape, strides, dtype=dtype, device=place)


def _equal(first: Any, second: Any) -> bool:
    """Sizes that depend on data are asserted equal, for the compiled code to test."""
    try:
        torch._check(first == second)
    except RuntimeError:
        return False
    return True


def has_no_spelling(default: Any) -> bool:
    """Whether a schema has to have None in place of this default."""
    return type(default) is complex or (type(default) is float and not math.isfinite(default))


def torch_dtype(dtype: np.dtype[Any]) -> Any:
    """PyTorch names its dtypes as NumPy and ml_dtypes do."""
    if dtype.names:
        raise ArgumentError(f"PyTorch has no tensors of records, such as {dtype}")
    return getattr(torch, dtype.name)


def from_tuple(outputs: Sequence[Any]) -> Any:
    """What an operator returns for so many outputs."""
    return outputs[0] if len(outputs) == 1 else tuple(outputs) or None


def as_tuple(returned: Any) -> tuple[Any, ...]:
    """The reverse of `from_tuple`."""
    return returned if isinstance(returned, tuple) else () if returned is None else (returned,)
