"""A device as users see it."""

from __future__ import annotations

import math
import operator
import threading
import weakref
from collections import deque
from typing import Any

import numpy as np

from .._errors import ArgumentError
from .._language.names import dtype as dtype_of
from ..driver import Processor
from .array import Buffer, DeviceArray, allocate, describe
from .failures import Failures
from .foreign import CudaDevices
from .keep_alive import Loans
from .streams import CommandList, Event, Stream, as_stream, new_stream


class Device:
    """Something that runs kernels. Get one from `gb.device`."""

    def __init__(
        self, kind: str, number: int, backend: str, processor: Processor, gpus: CudaDevices
    ) -> None:
        self.kind = kind
        """The driver's name, such as "cuda"."""
        self.name = kind if kind == "cpu" else f"{kind}:{number}"
        """What `gb.device` knows it by."""
        self._backend, self._processor = backend, processor
        self._gpus = gpus
        self._failures = Failures(processor)
        self._default_stream = Stream(self, 0)
        self._borrowed_streams: weakref.WeakValueDictionary[int, Stream]
        self._borrowed_streams = weakref.WeakValueDictionary()
        self._in_use: deque[tuple[Event, object]] = deque()
        self._in_use_lock = threading.RLock()
        self._loans: weakref.WeakValueDictionary[int, Loans] = weakref.WeakValueDictionary()
        """By the stream's handle. Those that hold arrays keep themselves alive."""
        self._captured: dict[int, object] = {}
        """What other libraries' graphs use, by `id`. Nothing says when those are destroyed."""

    @property
    def description(self) -> str:
        """The hardware's own name."""
        return self._processor.description

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<Device {self.name}: {self.description}>"

    def empty(self, shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
        """A new array, whose contents are undefined. `dtype` is NumPy's, or a kernel's type."""
        return allocate(self, _extents(shape), _storable(dtype), self._default_stream)

    def zeros(self, shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
        """A new array of zeros."""
        array = self.empty(shape, dtype)
        if array.nbytes:
            self._processor.fill(array._operand.address, b"\0", array.nbytes, 0)
        return array

    def pinned(self, shape: int | tuple[int, ...], dtype: Any) -> np.ndarray[Any, Any]:
        """A new NumPy array of undefined contents, which this device copies at its full speed."""
        extents, kind = _extents(shape), _storable(dtype)
        memory = self._processor.allocate_pinned(max(math.prod(extents) * kind.itemsize, 1))
        return np.ndarray(extents, kind, memory)

    def unified(self, shape: int | tuple[int, ...], dtype: Any) -> DeviceArray:
        """As `empty`, in memory that the host can use too, through the array's `host_view`."""
        extents, kind = _extents(shape), _storable(dtype)
        size = math.prod(extents) * kind.itemsize
        buffer = Buffer(self, size, self._default_stream, unified=True)
        return DeviceArray(buffer, buffer.address, extents, None, kind)

    def to_device(self, array: Any, stream: Any = None) -> DeviceArray:
        """A contiguous copy of an array of any library, or of a nested list."""
        source = describe(array, self._gpus) or (array := np.asarray(array))
        copy = allocate(self, source.shape, _storable(source.dtype), as_stream(self, stream))
        copy.copy_from(array, stream)
        return copy

    def synchronize(self) -> None:
        """Wait for all the work queued on the device, and raise the failure of any launch."""
        lent = [loans.take() for loans in list(self._loans.values())]
        self._failures.wait(None)
        lent.clear()
        self._release_finished()

    def stream(self) -> Stream:
        """A new stream."""
        return new_stream(self)

    def event(self, stream: Any = None) -> Event:
        """A new event, which marks the work queued so far on a stream, by default the device's."""
        return Event(self, stream)

    def record(self) -> CommandList:
        """A command list: the launches in its `with` block are recorded, and not run."""
        return CommandList(self)

    def _keep_until_done(self, stream: Stream, owners: object) -> None:
        """Stop another library from reusing memory that queued work still needs."""
        if not stream._is_captured:  # The arrays of a graph are its owner's to keep.
            self._release_finished()
            self._in_use.append((Event(self, stream), owners))

    def _release_finished(self) -> None:
        with self._in_use_lock:
            while self._in_use and self._processor.event_done(self._in_use[0][0]._marker):
                self._in_use.popleft()


def _extents(shape: int | tuple[int, ...]) -> tuple[int, ...]:
    try:
        extents = tuple(map(operator.index, shape if isinstance(shape, tuple | list) else [shape]))
    except TypeError:
        raise ArgumentError(f"a shape is made of integers, not {shape!r}") from None
    if min(extents, default=0) < 0:
        raise ArgumentError(f"a shape cannot be negative: {shape!r}")
    return extents


def _storable(kind: Any) -> np.dtype[Any]:
    try:
        # A kernel's `int` is i32, and its records are NamedTuple classes.
        is_kernel_type = kind is int or (isinstance(kind, type) and issubclass(kind, tuple))
        dtype: np.dtype[Any] = dtype_of(kind) if is_kernel_type else np.dtype(kind)
    except TypeError as error:
        raise ArgumentError(f"{kind!r} is not a dtype: {error}") from None
    if dtype.hasobject or not dtype.isnative or dtype.subdtype or not dtype.itemsize:
        raise ArgumentError(f"a device array holds numbers in native byte order, not {dtype!r}")
    return dtype
