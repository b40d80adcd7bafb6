"""A program's allocations, by the addresses that it sees, and copies between them."""

from __future__ import annotations

import bisect
import ctypes
import enum
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, cast

from .._drivers.cpu._memory import view
from ..driver import Dim3, LaunchError, Processor, Strided
from .errors import Code, CudaError

if TYPE_CHECKING:
    from .._drivers.cuda._processor import CudaProcessor

ALIGNMENT = 256


class Kind(enum.IntEnum):
    """The first four are those that the C side asks for."""

    DEVICE = 0
    MANAGED = 1
    PINNED = 2
    MAPPED = 3
    """Pinned memory that kernels use."""
    REGISTERED = 4
    """Memory of the program's own, such as a `__managed__` variable, that kernels may use."""


@dataclass(eq=False)
class Allocation:
    start: int
    size: int
    kind: Kind
    mirror: int | None = None
    """Where kernels find a copy, if they cannot use this host memory itself."""
    owner: object = None


class Box(NamedTuple):
    """Rows of bytes: the first one's address, and the bytes between rows and between slices."""

    start: int
    pitch: int
    slice: int

    def span(self, shape: Dim3) -> int:
        """`shape` is the number of slices, of rows and of bytes in a row."""
        return (shape[0] - 1) * self.slice + (shape[1] - 1) * self.pitch + shape[2]

    def is_dense(self, shape: Dim3) -> bool:
        return self.span(shape) == shape[0] * shape[1] * shape[2]

    @property
    def strides(self) -> Dim3:
        return self.slice, self.pitch, 1


class ProgramMemory(ABC):
    """The memory of one device."""

    origin = 0
    """The program's address of the first byte of the heap."""

    def __init__(self, processor: Processor) -> None:
        self._processor = processor
        self._starts: list[int] = []
        self.allocations: dict[int, Allocation] = {}

    @abstractmethod
    def _obtain(self, size: int, kind: Kind) -> Allocation:
        """Raises `LaunchError` if the device has no room."""

    @abstractmethod
    def _release(self, allocation: Allocation) -> None: ...

    @abstractmethod
    def room(self) -> tuple[int, int]:
        """The free bytes, and all."""

    def reaches(self, address: int) -> bool:
        """Whether a kernel may be given an address that is in no allocation, such as `x - 1`."""
        return True

    def on_device(self, address: int) -> int:
        """What the driver calls an address that kernels can use."""
        return address

    def allocate(self, size: int, kind: Kind) -> Allocation:
        try:
            return self._add(self._obtain(size, kind))
        except LaunchError as error:
            raise CudaError(Code.MEMORY_ALLOCATION, error) from None

    def register(self, start: int, size: int) -> Allocation:
        if self.find(start) or self.find(start + size - 1):
            raise CudaError(Code.INVALID_VALUE)
        return self._add(Allocation(start, size, Kind.REGISTERED))

    def _add(self, allocation: Allocation) -> Allocation:
        bisect.insort(self._starts, allocation.start)
        self.allocations[allocation.start] = allocation
        return allocation

    def free(self, allocation: Allocation) -> None:
        del self._starts[bisect.bisect_left(self._starts, allocation.start)]
        del self.allocations[allocation.start]
        if allocation.kind is not Kind.REGISTERED:
            self._release(allocation)
        elif allocation.mirror:
            self.free(self.allocations[allocation.mirror])

    def find(self, address: int) -> Allocation | None:
        """The allocation that holds an address."""
        k = bisect.bisect(self._starts, address) - 1
        found = self.allocations[self._starts[k]] if k >= 0 else None
        return found if found and address < found.start + found.size else None

    def expose(self, allocation: Allocation) -> None:
        """Let kernels use host memory, if need be through a copy."""
        if allocation.kind is Kind.PINNED:
            allocation.kind = Kind.MAPPED
        elif allocation.kind is Kind.REGISTERED and not self._processor.uses_host_memory:
            allocation.mirror = (
                allocation.mirror or self.allocate(allocation.size, Kind.DEVICE).start
            )

    def synchronise_mirrors(self, allocations: Iterable[Allocation], to_device: bool) -> None:
        for each in allocations:
            assert each.mirror
            host, address = view(each.start, (each.size,)), self.on_device(each.mirror)
            if to_device:
                self._processor.upload(address, host, 0)
            else:
                self._processor.download(host, address, 0)

    def _is_remote(self, box: Box, shape: Dim3, is_device: bool) -> bool:
        """Whether only the driver can reach some memory. Raises if it is not all there."""
        if (found := self.find(box.start)) is None or found.kind is Kind.REGISTERED:
            if not box.start or (is_device and not found):
                raise CudaError(Code.INVALID_VALUE)
            return False
        if box.start + box.span(shape) > found.start + found.size:
            raise CudaError(Code.INVALID_VALUE)
        return found.kind is Kind.DEVICE and not self._processor.uses_host_memory

    def _strided(self, box: Box) -> Strided:
        return Strided(self.on_device(box.start), box.strides)

    def copy(
        self, target: Box, source: Box, shape: Dim3, to_device: bool, from_device: bool
    ) -> None:
        """The flags say which side must be the device's."""
        processor, size = self._processor, shape[0] * shape[1] * shape[2]
        writes = self._is_remote(target, shape, to_device)
        reads = self._is_remote(source, shape, from_device)
        is_dense = target.is_dense(shape) and source.is_dense(shape)
        if writes and reads:
            if is_dense:
                processor.copy(self.on_device(target.start), self.on_device(source.start), size, 0)
            else:
                processor.copy_strided(self._strided(target), self._strided(source), shape, 1, 0)
            return
        if not (writes or reads):
            processor.synchronize(0)
            if is_dense:
                ctypes.memmove(target.start, source.start, size)
            else:
                elements = view(source.start, shape, 1, source.strides)
                view(target.start, shape, 1, target.strides)[...] = elements
            return
        remote, local = (target, source) if writes else (source, target)
        host = view(local.start, shape, 1, local.strides)
        dense = view(local.start, (size,)) if local.is_dense(shape) else host.flatten()
        staging = None if remote.is_dense(shape) else self.allocate(size, Kind.DEVICE)
        packed = Box(staging.start, shape[2], shape[1] * shape[2]) if staging else remote
        if writes:
            processor.upload(self.on_device(packed.start), dense, 0)
        if staging:
            self.copy(*((remote, packed) if writes else (packed, remote)), shape, True, True)
        if reads:
            processor.download(dense, self.on_device(packed.start), 0)
            if not local.is_dense(shape):
                host[...] = dense.reshape(shape)
        if staging:
            self.free(staging)

    def fill(self, target: Box, shape: Dim3, byte: int) -> None:
        if not self._is_remote(target, shape, True):
            self._processor.synchronize(0)
            view(target.start, shape, 1, target.strides)[...] = byte
        elif target.is_dense(shape):
            self._processor.fill(self.on_device(target.start), bytes([byte]), target.span(shape), 0)
        else:
            row = self.allocate(shape[2], Kind.DEVICE)
            self.fill(repeated := Box(row.start, 0, 0), (1, 1, shape[2]), byte)
            self._processor.copy_strided(
                self._strided(target), self._strided(repeated), shape, 1, 0
            )
            self.free(row)


class DriverMemory(ProgramMemory):
    """For NVIDIA's devices, which share the host's address space. The driver allocates."""

    def room(self) -> tuple[int, int]:
        with cast("CudaProcessor", self._processor)._context as api:
            _, free, total = api.bindings.cuMemGetInfo()
        return free, total

    def _obtain(self, size: int, kind: Kind) -> Allocation:
        if kind in (Kind.PINNED, Kind.MAPPED):
            array = self._processor.allocate_pinned(size)
            return Allocation(array.ctypes.data, size, kind, owner=array)
        is_managed = kind is Kind.MANAGED
        allocate = self._processor.allocate_unified if is_managed else self._processor.allocate
        return Allocation(allocate(size), size, kind)

    def _release(self, allocation: Allocation) -> None:
        if allocation.owner is None:
            self._processor.free(allocation.start)
        else:
            self._processor.synchronize(None)
