"""The interface that a driver implements; `gpubuild.plugin` offers the same names.

A driver finds devices, moves memory, loads one backend's artifacts and launches them. It registers
its `Driver` class in the entry-point group `gpubuild.drivers`, under the name that users give to
`gb.device`. It runs in installs that have no compiler, so it imports only this module.

The runtime checks every argument and limit before it calls a driver. A driver reports its own
failures as `LaunchError`, and may be called from several threads at once.
"""

from __future__ import annotations

import contextlib
import struct
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, TypeAlias

import numpy as np

from ._errors import ArtifactError, LaunchError
from ._format.datatypes import Scalar
from ._format.slots import Dim3, Slot

__all__ = [
    "INTERFACE_VERSION",
    "ArtifactError",
    "Code",
    "Dim3",
    "Driver",
    "Executable",
    "Launch",
    "LaunchError",
    "Limits",
    "NoDevice",
    "Processor",
    "Program",
    "Scalar",
    "Slot",
    "Strided",
]

INTERFACE_VERSION = 1
"""The version of the plugin interface. It only grows, so plugins for earlier ones still work."""

Launch: TypeAlias = Callable[..., None]
"""Called as `launch(stream, *values)`, with one Python number for each slot."""

_STRUCT_CODES = dict(zip((s for s in Scalar if not s.is_emulated), "?bhiqBHIQefd", strict=True))


class NoDevice(LaunchError):
    """The machine has no device of this kind, or the driver's library is not installed.

    The runtime passes over such a driver in silence when it picks a device. It warns of any other
    error, which means that a device is there but fails.
    """


@dataclass(frozen=True)
class Code:
    """One artifact as a driver sees it. All but `read` is as the backend gave it."""

    format: str
    target: str
    symbol: str
    details: Mapping[str, Any]
    read: Callable[[], bytes]
    """The bytes, checked against the manifest's digest."""
    path: str | None = None
    """The file that holds them, if they are in a file of their own. Call `read` to check it."""


@dataclass(frozen=True)
class Program:
    """One kernel's compiled code for one backend."""

    name: str
    slots: tuple[Slot, ...]
    code: tuple[Code, ...]
    shared_bytes: int = 0
    """The static shared memory of a block."""

    @property
    def layout(self) -> struct.Struct:
        """Packs the slots' values in order, each at a multiple of its size, as C does."""
        text, end = "<", 0
        for slot in self.slots:
            gap = -end % slot.type.size
            text += "x" * gap + _STRUCT_CODES[slot.type]
            end += gap + slot.type.size
        return struct.Struct(text)


@dataclass(frozen=True)
class Limits:
    """What a launch may ask of a device. The defaults are CUDA's."""

    threads_per_block: int = 1024
    block: Dim3 = (1024, 1024, 64)
    grid: Dim3 = (2**31 - 1, 65535, 65535)
    shared_bytes: int = 48 * 1024
    compute_units: int = 1
    """How many cores or multiprocessors run blocks."""


class Strided(NamedTuple):
    """Elements in a device's memory: the first one's address, and the bytes between neighbours."""

    address: int
    strides: tuple[int, ...]


class Executable(ABC):
    """A program that has been loaded on one device."""

    max_threads: int | None = None
    """The largest block that it can run, where that is below the device's limit."""
    sized_slots: tuple[int, ...] = ()
    """Slots of `pointer` parameters whose arrays' sizes it wants. Its launches are then given those
    sizes in bytes, in this order, after the slots' values."""

    @abstractmethod
    def bind(self, grid: Dim3, block: Dim3, shared_bytes: int) -> Launch:
        """A function that queues one launch of this shape. No extent is zero.

        The runtime keeps the function and calls it for every such launch, so do here whatever
        does not depend on the arguments. `shared_bytes` is the dynamic shared memory.
        """

    def resident_blocks(self, threads: int) -> int | None:
        """How many blocks of this size one compute unit holds at once, if the device can tell."""
        return None


class Processor(ABC):
    """One device.

    Memory is named by integer addresses, to which the runtime adds byte offsets. A device whose
    buffers are opaque hands out addresses of its own making, and looks them up again.

    Streams and events are integer handles; stream 0 is the default one. The defaults here suit a
    device that finishes each piece of work before the call returns.
    """

    description: str
    limits: Limits = Limits()
    is_gpu: bool = True
    """False for a device that runs on the host's processors, which is never preferred to `cpu`."""
    uses_host_memory: bool = False
    """True if addresses are the host's, so that NumPy arrays are used in place."""
    dlpack_device: tuple[int, int] | None = None
    """DLPack's device type and number, if other libraries can use these addresses."""
    traps: bool = False
    """True if its backend's code can stop the device at a failed check. It needs mapped memory."""

    @property
    def is_synchronous(self) -> bool:
        """Whether each piece of work has finished when its call returns."""
        return type(self).synchronize is Processor.synchronize

    @abstractmethod
    def load(self, program: Program) -> Executable:
        """Load the best of the program's code, or raise `ArtifactError` if none can run here."""

    def can_run(self, program: Program) -> bool:
        """Whether any of its code is for this device. A plan passes over a stage with none."""
        return True

    @abstractmethod
    def allocate(self, size: int) -> int:
        """The address of `size` new bytes (at least one), aligned to 64 or more."""

    def allocate_unified(self, size: int) -> int:
        """As `allocate`, for memory that the host too can use whenever the device is idle."""
        if not self.uses_host_memory:
            raise LaunchError(f"{self.description} has no unified memory")
        return self.allocate(size)

    def host_address(self, address: int) -> int | None:
        """Where the host sees the first byte of an allocation, if it does."""
        return address if self.uses_host_memory else None

    def allocate_pinned(self, size: int) -> np.ndarray[Any, Any]:
        """`size` bytes (at least one) on the host, which are quick to copy and free themselves."""
        try:
            return np.empty(size, np.uint8)
        except (MemoryError, ValueError):
            raise LaunchError(f"the host is out of memory: {size:,} bytes were asked for") from None

    def allocate_mapped(self, size: int) -> tuple[int, np.ndarray[Any, Any]] | None:
        """Bytes that the host can use while kernels do, if the device has such: their address, and
        the host's view. They are never freed. With them a launch sees that an earlier one failed.
        """
        return None

    @abstractmethod
    def free(self, address: int) -> None:
        """Release an allocation, once the work already queued on any stream is done with it."""

    @abstractmethod
    def upload(self, address: int, source: np.ndarray[Any, Any], stream: int) -> None:
        """Copy a flat array of bytes in, in stream order. It may change once the call returns."""

    @abstractmethod
    def download(self, target: np.ndarray[Any, Any], address: int, stream: int) -> None:
        """Fill a flat array of bytes, in stream order, and wait for it."""

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        """Copy bytes between two ranges of this device that do not overlap."""
        staged = np.empty(size, np.uint8)
        self.download(staged, source, stream)
        self.upload(target, staged, stream)

    def fill(self, address: int, element: bytes, count: int, stream: int) -> None:
        """Write `count` copies of `element`."""
        self.upload(address, np.tile(np.frombuffer(element, np.uint8), count), stream)

    def copy_strided(
        self, target: Strided, source: Strided, shape: Sequence[int], itemsize: int, stream: int
    ) -> None:
        """Copy elements between two views that do not overlap. Strides may be negative or zero."""

        def staged(view: Strided) -> tuple[int, np.ndarray[Any, Any], np.ndarray[Any, Any]]:
            steps = [(n - 1) * stride for n, stride in zip(shape, view.strides, strict=True)]
            before = -sum(step for step in steps if step < 0)
            span = np.empty(sum(map(abs, steps)) + itemsize, np.uint8)
            self.download(span, view.address - before, stream)
            elements = np.ndarray(shape, f"V{itemsize}", span, before, view.strides)
            return view.address - before, span, elements

        start, span, elements = staged(target)
        elements[...] = staged(source)[2]
        self.upload(start, span, stream)

    def owns(self, address: int) -> bool:
        """Whether an address from a `__cuda_array_interface__` is on this device."""
        return False

    def synchronize(self, stream: int | None) -> None:  # noqa: B027
        """Wait for a stream's work, or with None for all of the device's."""

    def create_stream(self) -> int:
        """A new stream."""
        return 0

    def destroy_stream(self, stream: int) -> None:  # noqa: B027
        """Release a stream once its work is done."""

    def record_event(self, stream: int) -> Any:
        """An object that marks the work queued on a stream so far, and releases itself."""
        return time.perf_counter()

    def wait_event(self, event: Any, stream: int | None) -> None:  # noqa: B027
        """Make a stream's later work wait for an event, or with None make this thread wait."""

    def event_done(self, event: Any) -> bool:
        """Whether the work before an event has finished."""
        return True

    def elapsed(self, start: Any, end: Any) -> float:
        """The seconds between two events that have finished."""
        return float(end - start)

    def is_capturing(self, stream: int) -> bool:
        """Whether another library is recording a stream's work, as a CUDA graph."""
        return False

    def beside_capture(self) -> contextlib.AbstractContextManager[None]:
        """A scope in which loading code, allocating and waiting for other streams spoil none."""
        return contextlib.nullcontext()

    def compile_commands(self, commands: Callable[[int], None]) -> Callable[[int], None]:
        """Prepare a command list for replay.

        `commands(stream)` queues launches, copies and fills on this device, and nothing else. The
        result does the same, faster if the device can.
        """
        return commands


class Driver(ABC):
    """One kind of device."""

    interface_version: ClassVar[int]
    """The `INTERFACE_VERSION` that the driver was written for, as a literal."""
    backend: ClassVar[str]
    """The name of the backend whose artifacts it loads."""

    @abstractmethod
    def processors(self) -> Sequence[Processor]:
        """The devices, best first. Raises `NoDevice`, with the reason, if there are none."""

    def select(self, processors: Sequence[Processor], selector: str) -> Processor | None:
        """The device that `gb.device("name:selector")` means."""
        if selector.isdecimal() and int(selector) < len(processors):
            return processors[int(selector)]
        return None
