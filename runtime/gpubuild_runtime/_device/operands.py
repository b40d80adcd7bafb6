"""One description for every kind of array: NumPy's, ours, and those of other libraries."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..driver import Strided

if TYPE_CHECKING:
    from .array import Buffer
    from .device import Device
    from .streams import Stream

_MAX_WORK: Any = 10**6
"""The steps that NumPy may spend on deciding whether two views overlap."""


def c_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """The strides of a C-contiguous array."""
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class _Described:
    """Shows NumPy some memory by its address, and keeps its owner alive."""

    def __init__(self, owner: object, interface: dict[str, Any]) -> None:
        self.owner, self.__array_interface__ = owner, interface


@dataclass(slots=True, eq=False)
class Operand:
    """Where an array's elements are."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """None if it is C-contiguous."""
    dtype: np.dtype[Any]
    device: Device | None
    """None for the host's memory, and then `owner` is a NumPy array."""
    owner: Any
    read_only: str = ""
    """Why it must not be written, as the end of a sentence about it."""
    buffer: Buffer | None = None
    """The allocation, if it is ours."""
    stream: Stream | None = None
    """For another library's array, the stream on which that library orders its use."""
    pooled: bool = False
    """Whether that library reuses its memory in that stream's order, so that it may be dropped."""
    follow: Callable[[], Stream] | None = None
    """Gives `stream` anew, if that library has a current stream."""
    note_write: Callable[[], None] | None = None
    """Tells that library that the array is being written, if it wants to know."""
    unusable: str = ""
    """Why it may be copied but not given to a kernel, as the end of a sentence about it."""
    original: Operand | None = None
    """The caller's array, if this shows its memory as elements of another type."""

    def __post_init__(self) -> None:
        if self.strides is not None:
            plain = zip(self.shape, self.strides, c_strides(self.shape, self.itemsize), strict=True)
            if 0 in self.shape or all(n == 1 or mine == usual for n, mine, usual in plain):
                self.strides = None

    @classmethod
    def of_host(cls, array: np.ndarray[Any, Any], read_only: str = "") -> Operand:
        """A NumPy array."""
        flags = array.flags
        strides = None if flags.c_contiguous else array.strides
        read_only = read_only or ("" if flags.writeable else "is read-only")
        return cls(array.ctypes.data, array.shape, strides, array.dtype, None, array, read_only)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def strided(self) -> Strided:
        return Strided(self.address, self.strides or c_strides(self.shape, self.itemsize))

    @property
    def in_host_memory(self) -> bool:
        return self.device is None or self.device._processor.uses_host_memory

    @property
    def is_exposed(self) -> bool:
        """Whether another library can read it in a device's memory, without asking us."""
        return self.device is not None and (self.buffer is None or self.buffer.lent > 0)

    def outline(self) -> np.ndarray[Any, Any]:
        """A NumPy array with this layout. Its elements are real only in the host's memory."""
        interface = {
            "version": 3,
            "data": (self.address, False),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.itemsize}",
        }
        return np.asarray(_Described(self.owner, interface)).view(self.dtype)

    def viewed_as(self, dtype: np.dtype[Any]) -> Operand | None:
        """The same memory as other elements, for which it loses or gains a last axis if need be."""
        shape, strides = self.shape, self.strided.strides
        if dtype.itemsize < self.itemsize:
            shape, strides = (*shape, self.itemsize // dtype.itemsize), (*strides, dtype.itemsize)
        elif dtype.itemsize > self.itemsize:
            if not shape or (shape[-1] * strides[-1], strides[-1]) != (
                dtype.itemsize,
                self.itemsize,
            ):
                return None
            shape, strides = shape[:-1], strides[:-1]
        view = replace(self, shape=shape, strides=strides, dtype=dtype, original=self)
        view.owner = view.outline() if self.device is None else self.owner
        return view

    def same_view(self, other: Operand) -> bool:
        """Whether both are the same elements in the same order."""
        return (
            self.address == other.address
            and (self.shape, self.strides, self.dtype) == (other.shape, other.strides, other.dtype)
            and self.in_host_memory == other.in_host_memory
        )

    def overlaps(self, other: Operand) -> bool:
        """Whether the two may share a byte."""
        if self.in_host_memory != other.in_host_memory or 0 in self.shape or 0 in other.shape:
            return False
        if self.strides is None and other.strides is None:
            return -other.nbytes < other.address - self.address < self.nbytes
        try:
            return bool(np.shares_memory(self.outline(), other.outline(), max_work=_MAX_WORK))
        except np.exceptions.TooHardError:
            return True

    def overlaps_itself(self) -> bool:
        """Whether two of its elements may share a byte, as in a broadcast view."""
        reach = self.itemsize
        for stride, n in sorted(zip(map(abs, self.strided.strides), self.shape, strict=True)):
            if n > 1 and stride < reach:
                return True
            reach += (n - 1) * stride
        return False


@dataclass(slots=True, eq=False)
class FrameworkBuffer:
    """Memory that PyTorch or XLA gives to one of its operators, on the stream that runs that.

    The framework orders its use, keeps it alive and knows that it is written, so a launch on it
    need ask nothing of any library.
    """

    stream: Stream
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    address: int
    strides: tuple[int, ...] | None = None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def operand(self) -> Operand:
        layout = self.address, self.shape, self.strides, self.dtype
        return Operand(*layout, self.stream.device, None, stream=self.stream, pooled=True)
