"""Arrays in a device's memory."""

from __future__ import annotations

import dataclasses
import functools
import math
import operator
from numbers import Number
from typing import TYPE_CHECKING, Any

import numpy as np

from .._errors import ArgumentError, LaunchError
from . import dlpack
from .foreign import CudaDevices, adopt
from .operands import FrameworkBuffer, Operand
from .streams import Stream, as_stream, new_stream, recorder, refuse_capture, submit

if TYPE_CHECKING:
    from .device import Device

INDEX_LIMIT = 2**31
_MAX_READERS = 64


class Buffer:
    """One allocation, and the streams that may still be using it."""

    __slots__ = ("_readers", "_writer", "address", "device", "lent", "stream")

    def __init__(self, device: Device, size: int, stream: Stream, unified: bool = False) -> None:
        self.address = 0
        self.device = device
        self.lent = 0
        """How many loans to other libraries have not ended."""
        self.stream: Stream | None = stream
        """The stream that all its unfinished work is on or is waited for by, if there is one."""
        self._writer = stream
        self._readers: frozenset[Stream] = frozenset()
        processor = device._processor
        allocate = processor.allocate_unified if unified else processor.allocate
        with stream._beside_capture():
            self.address = allocate(max(size, 1))

    def __del__(self) -> None:
        if self.address:
            try:  # noqa: SIM105 - contextlib may be gone at exit.
                self.device._processor.free(self.address)
            except Exception:  # After a fork, a device failure or at exit: nobody can be told.
                pass

    def use(self, stream: Stream, written: bool) -> None:
        """Make a stream wait for the work that its own must follow."""
        if stream not in self._readers:
            stream.wait(self._writer)
        if written:
            for reader in self._readers:
                stream.wait(reader)
            self.stream, self._writer, self._readers = stream, stream, frozenset()
        elif stream is not self._writer:
            self.stream, self._readers = None, self._few_readers() | {stream}
        elif self._readers:
            self._readers |= {stream}

    def _few_readers(self) -> frozenset[Stream]:
        """The readers, or one stream that waits for them, so that a table keeps no stream alive."""
        if len(self._readers) < _MAX_READERS:
            return self._readers
        joined = new_stream(self.device)
        for reader in self._readers:
            joined.wait(reader)
        return frozenset({joined})


class _Loan:
    """Keeps a buffer for another library, which drops this when it has finished."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        buffer.lent += 1

    def __del__(self) -> None:
        self._buffer.lent -= 1


@functools.cache
def array_form(device: Device, dtype: np.dtype[Any], rank: int) -> object:
    """One token for all the plain arrays that pass the same argument checks."""
    return object()


class DeviceArray:
    """An array in a device's memory. Get one from `Device.empty`, `zeros` or `to_device`.

    Work on it is ordered across streams, so reading it always gives what was last written.
    """

    __slots__ = ("__weakref__", "_buffer", "_form", "_operand", "_slots")

    def __init__(
        self,
        buffer: Buffer,
        address: int,
        shape: tuple[int, ...],
        strides: tuple[int, ...] | None,
        dtype: np.dtype[Any],
    ) -> None:
        self._buffer = buffer
        self._operand = Operand(
            address, shape, strides, dtype, buffer.device, buffer, buffer=buffer
        )
        self._slots = (address, *shape)
        """What a kernel is passed for it, ready for the fast path."""
        plain = self._operand.strides is None and max((self.size, *shape)) < INDEX_LIMIT
        self._form = array_form(buffer.device, dtype, len(shape)) if plain else None

    @property
    def device(self) -> Device:
        """The device that holds it."""
        return self._buffer.device

    @property
    def shape(self) -> tuple[int, ...]:
        """Its extents."""
        return self._operand.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy dtype of its elements."""
        return self._operand.dtype

    @property
    def ndim(self) -> int:
        """Its number of dimensions."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """Its number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that its elements fill."""
        return self._operand.nbytes

    @property
    def T(self) -> DeviceArray:
        """A view with the axes reversed."""
        return self._view(self._operand.outline().T)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no length")
        return self.shape[0]

    # Python's defaults would make `if flag:` always true, and `flag[0] == 1` always false.
    def __bool__(self) -> bool:
        return bool(self.to_numpy()) if self.size == 1 else len(self) > 0

    def __eq__(self, other: object) -> Any:
        return self.to_numpy() == other if isinstance(other, Number | np.bool_) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return self.to_numpy() != other if isinstance(other, Number | np.bool_) else NotImplemented

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device.name!r})"

    def __getitem__(self, key: Any) -> DeviceArray:
        """A view, by integers and slices, as in NumPy."""
        parts = key if isinstance(key, tuple) else (key,)
        try:
            # Anything else would make NumPy read the elements.
            parts = tuple(
                p if p is None or p is ... or isinstance(p, slice) else operator.index(p)
                for p in parts
            )
        except TypeError:
            raise ArgumentError(f"a device array takes integers and slices, not {key!r}") from None
        return self._view(self._operand.outline()[parts if ... in parts else (*parts, ...)])

    def reshape(self, *shape: Any) -> DeviceArray:
        """A view of a contiguous array with another shape."""
        if self._operand.strides is not None:
            raise ArgumentError("only a contiguous device array can be reshaped")
        return self._view(self._operand.outline().reshape(*shape))

    def _view(self, outline: np.ndarray[Any, Any]) -> DeviceArray:
        address = outline.ctypes.data if outline.size else self._buffer.address
        return DeviceArray(self._buffer, address, outline.shape, outline.strides, self.dtype)

    def _stream(self, given: Any) -> Stream:
        if given is None and self._buffer.stream is not None:
            return self._buffer.stream
        return as_stream(self.device, given)

    def to_numpy(self, stream: Any = None) -> np.ndarray[Any, Any]:
        """A copy in the host's memory, once the work that writes this array has finished."""
        if recorder() is not None:
            raise LaunchError("an array cannot be read while a command list is being recorded")
        queue, host = self._stream(stream), np.empty(self.shape, self.dtype)
        refuse_capture(queue, "a copy to the host")
        source = self if self._operand.strides is None else packed(self._operand, queue)
        if host.size:
            copy = functools.partial(_download, self.device, host, source._operand.address)
            submit(queue, copy, [(source._buffer, False)])
        return host

    def host_view(self) -> np.ndarray[Any, Any]:
        """The memory of an array from `Device.unified` as a NumPy array, once the device is idle.

        After later launches, call `Device.synchronize` before using the view again.
        """
        start = self.device._processor.host_address(self._buffer.address)
        if start is None:
            raise ArgumentError("only an array from device.unified has a host view; use to_numpy()")
        self.device.synchronize()
        address = start + self._operand.address - self._buffer.address
        return dataclasses.replace(self._operand, address=address).outline()

    def copy_from(self, source: Any, stream: Any = None) -> None:
        """Overwrite it with an array of the same shape and dtype, from the host or any device."""
        other = describe(source, self.device._gpus) or Operand.of_host(
            _converted(source, self.dtype)
        )
        if (other.shape, other.dtype) != (self.shape, self.dtype):
            raise ArgumentError(
                f"cannot copy an array of shape {other.shape} and dtype {other.dtype} "
                f"into one of shape {self.shape} and dtype {self.dtype}"
            )
        follows = stream is None and other.follow and other.device is self.device
        queue = other.stream if follows and other.stream else self._stream(stream)
        if other.device is not None and other.device is not self.device:
            other = Operand.of_host(packed(other, other.device._default_stream).to_numpy())
        if other.overlaps(self._operand):
            other = packed(other, queue)._operand
        copy_elements(self._operand, other, queue)

    def fill(self, value: Any, stream: Any = None) -> None:
        """Set every element."""
        element = _converted(value, self.dtype)
        if element.size != 1:
            raise ArgumentError(f"an array is filled with one value, not {value!r:.80}")
        queue, mine = self._stream(stream), self._operand
        if mine.strides is not None:
            one = allocate(self.device, (), self.dtype, queue)
            one.fill(element, queue)
            spread = one._view(np.broadcast_to(one._operand.outline(), self.shape))
            copy_elements(mine, spread._operand, queue)
        elif self.size:
            fill = self.device._processor.fill
            work = functools.partial(fill, mine.address, element.tobytes(), self.size)
            submit(queue, work, [(self._buffer, True)])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        if copy is False:
            raise ValueError("a device array reaches NumPy only as a copy")
        return np.asarray(self.to_numpy(), dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self.device).to_device, (self.device, self.to_numpy())

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        if self.device.kind != "cuda":
            raise AttributeError(f"an array on {self.device.name} is not a CUDA array")
        self.device._failures.settle()
        self._buffer.lent += 1  # Nothing says when this loan ends.
        self._buffer.use(self.device._default_stream, written=True)
        return {
            "version": 3,
            "data": (self._operand.address if self.size else 0, False),
            "shape": self.shape,
            "strides": self._operand.strides,
            "typestr": self.dtype.str,
            "descr": self.dtype.descr,
            "stream": 1,
        }

    def __dlpack_device__(self) -> tuple[int, int]:
        if (place := self.device._processor.dlpack_device) is None:
            raise BufferError(f"the memory of {self.device.name} cannot be shared; use to_numpy()")
        return place

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        place, versioned = self.__dlpack_device__(), (max_version or (0,))[0] >= 1
        if dl_device is not None and tuple(dl_device) != place:
            if tuple(dl_device) != (dlpack.CPU, 0) or copy is False:
                raise BufferError(f"the array is on {self.device.name}, not on {dl_device}")
            return dlpack.lend(self.to_numpy(), (dlpack.CPU, 0), versioned, copied=True)
        self.device._failures.settle()
        lent = packed(self._operand, self._stream(None)) if copy else self
        # The borrower may write. Its stream is not kept, since it may be destroyed at any time.
        lent._buffer.use(self.device._default_stream, written=True)
        if stream != -1:
            as_stream(self.device, stream).wait(self.device._default_stream)
        outline = dataclasses.replace(lent._operand, owner=_Loan(lent._buffer)).outline()
        return dlpack.lend(outline, place, versioned, bool(copy))


def _download(device: Device, target: np.ndarray[Any, Any], address: int, stream: int) -> None:
    try:
        device._processor.download(_bytes(target), address, stream)
    finally:
        device._failures.check()


def _bytes(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return array.reshape(-1).view(np.uint8)


def _converted(values: Any, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """Numbers as an array of a dtype, with no loss but the rounding of floats."""
    try:
        with np.errstate(all="raise", under="ignore"):
            array = np.array(values, dtype)
        if dtype.kind in "iu" and (array != np.array(values, object)).any():
            raise ValueError("it takes whole numbers in its range")
    except (TypeError, ValueError, OverflowError, FloatingPointError) as error:
        raise ArgumentError(f"an array of {dtype} cannot hold {values!r:.80}: {error}") from None
    return array


def describe(value: Any, gpus: CudaDevices) -> Operand | None:
    """Where an array of any library is, or None if the value is not an array."""
    if isinstance(value, DeviceArray):
        return value._operand
    if isinstance(value, FrameworkBuffer):
        return value.operand
    if isinstance(value, np.ndarray):
        if type(value).__name__ == "MaskedArray":
            raise ArgumentError("a masked array cannot be used, since its mask would be ignored")
        return Operand.of_host(np.asarray(value))
    if isinstance(value, int | float | tuple | list | np.generic):
        return None
    try:
        return adopt(value, gpus)
    except BufferError as error:
        raise ArgumentError(f"this {type(value).__name__} cannot be used: {error}") from None


def allocate(
    device: Device, shape: tuple[int, ...], dtype: np.dtype[Any], stream: Stream
) -> DeviceArray:
    """A new contiguous array, whose contents are undefined."""
    buffer = Buffer(device, math.prod(shape) * dtype.itemsize, stream)
    return DeviceArray(buffer, buffer.address, shape, None, dtype)


def packed(source: Operand, stream: Stream) -> DeviceArray:
    """A contiguous copy on the stream's device, of an array that is there or on the host."""
    copy = allocate(stream.device, source.shape, source.dtype, stream)
    copy_elements(copy._operand, source, stream)
    return copy


def copy_elements(target: Operand, source: Operand, stream: Stream) -> None:
    """Copy between arrays of one shape and dtype, on the host or on the stream's device."""
    processor, size = stream.device._processor, target.nbytes
    if not size:
        return
    if target.device is None or source.device is None:
        if recorder() is not None:
            raise ArgumentError("a command list takes only device arrays, and this is a host array")
        refuse_capture(stream, "a copy to or from the host")
        if target.device is None and target.strides is not None:
            target.owner[...] = packed(source, stream).to_numpy(stream)
            return
        if source.device is None and target.strides is not None:
            source = packed(source, stream)._operand
    if target.device is None:
        work = functools.partial(_download, stream.device, target.owner, source.address)
    elif source.device is None:
        data = _bytes(np.ascontiguousarray(source.owner))
        work = functools.partial(processor.upload, target.address, data)
    elif target.strides is None and source.strides is None:
        work = functools.partial(processor.copy, target.address, source.address, size)
    else:
        views = target.strided, source.strided, target.shape, target.itemsize
        work = functools.partial(processor.copy_strided, *views)
    run_on(stream, work, [(target, True), (source, False)])


def run_on(
    stream: Stream, work: Any, operands: list[tuple[Operand, bool]], waits: bool = False
) -> Any:
    """`submit` work that uses arrays of any library, each given with whether it is written."""
    borrowed = [operand for operand, _ in operands if operand.stream is not None]
    commands = recorder()
    if commands is not None:
        commands._followed += [(o, written) for o, written in operands if o.follow]
    else:
        for theirs in {operand.stream for operand in borrowed if operand.stream}:
            stream.wait(theirs)
    buffers = [(operand.buffer, written) for operand, written in operands if operand.buffer]
    exposes = any(written and operand.is_exposed for operand, written in operands)
    result = submit(stream, work, buffers, waits, borrowed, exposes)
    held = [o.owner for o in borrowed if not (o.pooled and o.stream is stream)]
    if held and commands is None:
        stream.device._keep_until_done(stream, held)
    return result
