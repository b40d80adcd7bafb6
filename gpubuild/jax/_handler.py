"""The custom call that XLA makes, on its own thread, buffers and stream.

One target serves all kernels. Its one attribute says which to launch and with what constants, so a
compiled program holds no address and can be cached or exported.
"""

from __future__ import annotations

import functools
import itertools
import json
import math
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpubuild_runtime import LaunchError, Stream, device
from gpubuild_runtime._device.operands import FrameworkBuffer
from gpubuild_runtime._device.streams import as_stream

from .._operators.signature import Signature, host_device
from ._ffi import CallFrame, handler

TARGET = "gpubuild_launch"

_signatures: dict[str, Signature] = {}
_lock = threading.Lock()


def register(signature: Signature) -> str:
    """The key by which calls find a kernel: its name, with a number if others have had that."""
    keys = (signature.name + f"#{count}" * bool(count) for count in itertools.count())
    with _lock:
        return next(
            key for key in keys if _signatures.setdefault(key, signature).kernel is signature.kernel
        )


def decoded(value: Any) -> Any:
    """A constant as it was before it became JSON."""
    if isinstance(value, dict) and value.keys() == {"complex"}:
        return complex(*value["complex"])
    return tuple(map(decoded, value)) if isinstance(value, list) else value


class _Site(NamedTuple):
    signature: Signature
    constants: tuple[Any, ...]
    operands: tuple[int, ...]
    """The argument that each of the call's operands is."""
    dtypes: list[np.dtype[Any]]
    """Of the operands, and then of the results."""
    grid: tuple[Any, ...] | None


@functools.lru_cache(maxsize=4096)
def _site(text: bytes) -> _Site:
    key, constants, operands, dtypes, grid = decoded(json.loads(text))
    if key not in _signatures:
        raise LaunchError(f"this process has no operator for {key}: call its function once first")
    return _Site(_signatures[key], constants, operands, [*map(np.dtype, dtypes)], grid)


@functools.cache
def _cuda_stream(ordinal: int, handle: int) -> Stream:
    return as_stream(device(f"cuda:{ordinal}"), handle)


def _launch(stream_of: Callable[[CallFrame], Stream], frame: CallFrame) -> None:
    signature, constants, operands, dtypes, grid = _site(frame.text())
    stream, values = stream_of(frame), list(constants)
    processor = stream.device._processor
    buffers = [
        FrameworkBuffer(stream, dtype, shape, address)
        for dtype, (shape, address) in zip(dtypes, frame.buffers(), strict=True)
    ]
    for k, buffer in zip(operands, buffers, strict=False):
        values[k] = buffer
        if k not in signature.arrays:  # A launch takes scalars by value, so this has to wait.
            number = np.empty(1, buffer.dtype)
            processor.download(number.view(np.uint8), buffer.address, stream.handle)
            values[k] = number[0]
    signature.refresh()
    # The results that follow the outputs are the written operands themselves.
    for k, output in enumerate(buffers[len(operands) :][: len(signature.outputs)]):
        values.append(output)
        if signature.needs_zeros(k) and (size := math.prod(output.shape) * output.dtype.itemsize):
            processor.fill(output.address, b"\0", size, stream.handle)
    signature.launch(grid, values)


HANDLERS = {
    "cpu": handler(functools.partial(_launch, lambda frame: as_stream(host_device(), None))),
    "CUDA": handler(
        functools.partial(_launch, lambda frame: _cuda_stream(frame.ordinal(), frame.stream()))
    ),
}
