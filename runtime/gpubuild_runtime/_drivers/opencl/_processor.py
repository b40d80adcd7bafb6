"""The driver for OpenCL devices, on pyopencl."""

from __future__ import annotations

import itertools
import os
import sys
import threading
from collections.abc import Sequence
from types import TracebackType
from typing import Any

import numpy as np

from ...driver import Driver, Executable, LaunchError, Limits, NoDevice, Processor, Program, Strided
from ..opaque import Addresses, Process

_WORD = 4
_NO_CACHE = "PYOPENCL_NO_CACHE"
_FILL_SIZES = (1, 2, 4, 8, 16, 32, 64, 128)


class OpenclContext:
    """A device's context, queues and buffers. Calls into OpenCL are made inside `with`."""

    def __init__(self, cl: Any, device: Any, process: Process) -> None:
        self.cl, self.device = cl, device
        self.handle: Any = None
        self.queues: dict[int, Any] = {}
        self.addresses: Addresses[Any] = Addresses()
        self._process = process
        self._lock = threading.Lock()

    def __enter__(self) -> Any:
        self._process.check()
        if not self.queues:
            with self._lock:
                if not self.queues:
                    try:
                        self.handle = self.cl.Context([self.device])
                        self.queues[0] = self.new_queue()
                    except self.cl.Error as error:
                        raise self._failure(error) from None
        return self.cl

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if isinstance(error, self.cl.Error):
            raise self._failure(error) from None

    def _failure(self, error: object) -> LaunchError:
        # A buffer may get its memory at its first use, so any call can run out.
        if isinstance(error, self.cl.MemoryError) or "OUT_OF_HOST_MEMORY" in str(error):
            return LaunchError(f"{self.device.name.strip()} is out of memory: {error}")
        return LaunchError(f"OpenCL failed on {self.device.name.strip()}: {error}")

    def new_queue(self) -> Any:
        timed = self.cl.command_queue_properties.PROFILING_ENABLE
        return self.cl.CommandQueue(self.handle, self.device, timed)


class OpenclProcessor(Processor):
    """One OpenCL device."""

    def __init__(self, cl: Any, device: Any, process: Process) -> None:
        self._context = OpenclContext(cl, device, process)
        self._addresses, self._queues = self._context.addresses, self._context.queues
        self._stream_numbers = itertools.count(1)
        self._retired: list[Any] = []
        """Marks at the ends of destroyed streams, which `synchronize` still has to wait for."""
        self._unified: dict[int, Any] = {}
        self._copier: Any = None
        self.description = f"{device.name.strip()} ({device.platform.name.strip()})"
        # A simulator claims to be of every type.
        self.is_gpu = not device.type & cl.device_type.CPU
        usual = Limits()
        x, y, z = map(min, device.max_work_item_sizes, usual.block)
        self.limits = Limits(
            threads_per_block=min(device.max_work_group_size, usual.threads_per_block),
            block=(x, y, z),
            shared_bytes=device.local_mem_size,
            compute_units=device.max_compute_units,
        )

    def load(self, program: Program) -> Executable:
        from ._executable import OpenclExecutable

        return OpenclExecutable(self._context, program)

    def _check_size(self, size: int) -> None:
        if size > (most := self._context.device.max_mem_alloc_size):
            raise LaunchError(
                f"{self.description} is out of memory: {size:,} bytes were asked for, and its "
                f"largest buffer has {most:,}"
            )

    def _new_buffer(self, size: int, flags: int = 0, memory: Any = None) -> Any:
        with self._context as cl:
            self._check_size(size)
            return cl.Buffer(self._context.handle, cl.mem_flags.READ_WRITE | flags, size, memory)

    def allocate(self, size: int) -> int:
        # PoCL crashes if there is no memory at a buffer's first use. This way it is taken now.
        flags = 0 if self.is_gpu else self._context.cl.mem_flags.ALLOC_HOST_PTR
        return self._addresses.add(self._new_buffer(_whole_words(size), flags))

    def allocate_unified(self, size: int) -> int:
        with self._context as cl:
            device = self._context.device
            fine = cl.device_svm_capabilities.FINE_GRAIN_BUFFER
            if device.version.split()[1] < "2" or not device.svm_capabilities & fine:
                return super().allocate_unified(size)
            self._check_size(size := _whole_words(size))
            memory = cl.fsvm_empty(self._context.handle, size, np.uint8, alignment=128)
            # A buffer that is made over shared virtual memory is that memory.
            address = self._addresses.add(self._new_buffer(size, cl.mem_flags.USE_HOST_PTR, memory))
            self._unified[address] = memory
            return address

    def allocate_mapped(self, size: int) -> tuple[int, np.ndarray[Any, Any]] | None:
        try:
            address = self.allocate_unified(size)
        except LaunchError:
            return None
        return address, self._unified[address]

    def host_address(self, address: int) -> int | None:
        return self._unified[address].ctypes.data if address in self._unified else None

    def allocate_pinned(self, size: int) -> np.ndarray[Any, Any]:
        with self._context as cl:
            buffer = self._new_buffer(size, cl.mem_flags.ALLOC_HOST_PTR)
            both = cl.map_flags.READ | cl.map_flags.WRITE
            mapped, _ = cl.enqueue_map_buffer(self._queues[0], buffer, both, 0, size, np.uint8)
            return np.asarray(mapped)

    def free(self, address: int) -> None:
        with self._context:
            if address in self._unified:  # Unlike a buffer, it does not wait for its users.
                self.synchronize(None)
                del self._unified[address]
            self._addresses.remove(address)

    def upload(self, address: int, source: np.ndarray[Any, Any], stream: int) -> None:
        with self._context as cl:
            buffer, offset = self._addresses[address]
            cl.enqueue_copy(self._queues[stream], buffer, source, dst_offset=offset)

    def download(self, target: np.ndarray[Any, Any], address: int, stream: int) -> None:
        with self._context as cl:
            buffer, offset = self._addresses[address]
            cl.enqueue_copy(self._queues[stream], target, buffer, src_offset=offset)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        with self._context as cl:
            (to, to_offset), (origin, offset) = self._addresses[target], self._addresses[source]
            ranges = {"byte_count": size, "src_offset": offset, "dst_offset": to_offset}
            cl.enqueue_copy(self._queues[stream], to, origin, **ranges)

    def fill(self, address: int, element: bytes, count: int, stream: int) -> None:
        size = len(element)
        if size not in _FILL_SIZES or address % size:
            super().fill(address, element, count, stream)
        elif count:
            with self._context as cl:
                buffer, offset = self._addresses[address]
                pattern = np.frombuffer(element, np.uint8)
                cl.enqueue_fill_buffer(self._queues[stream], buffer, pattern, offset, size * count)

    def copy_strided(
        self, target: Strided, source: Strided, shape: Sequence[int], itemsize: int, stream: int
    ) -> None:
        from ._copy import Copier

        self._copier = self._copier or Copier(self)
        self._copier.copy(target, source, shape, itemsize, stream)

    def synchronize(self, stream: int | None) -> None:
        with self._context:
            for queue in list(self._queues.values()) if stream is None else [self._queues[stream]]:
                queue.finish()
            if stream is None:
                for marker in list(self._retired):
                    marker.wait()

    def create_stream(self) -> int:
        with self._context:
            number = next(self._stream_numbers)
            self._queues[number] = self._context.new_queue()
            return number

    def destroy_stream(self, stream: int) -> None:
        try:
            self._retired.append(self.record_event(stream))
            for marker in list(self._retired):
                if self.event_done(marker):
                    self._retired.remove(marker)
        except (LaunchError, ValueError):  # This is a finalizer, so nobody can be told.
            return
        del self._queues[stream]

    def record_event(self, stream: int) -> Any:
        with self._context as cl:
            marker = cl.enqueue_marker(self._queues[stream])
            # Nothing need start, so another queue could wait for ever, until this one is flushed.
            self._queues[stream].flush()
            return marker

    def wait_event(self, event: Any, stream: int | None) -> None:
        with self._context as cl:
            if stream is None:
                event.wait()
            else:
                cl.enqueue_barrier(self._queues[stream], wait_for=[event])

    def event_done(self, event: Any) -> bool:
        with self._context as cl:
            if (status := event.command_execution_status) < 0:
                raise LaunchError(f"work on {self.description} failed with the status {status}")
            return bool(status == cl.command_execution_status.COMPLETE)

    def elapsed(self, start: Any, end: Any) -> float:
        with self._context:
            return float(end.profile.end - start.profile.end) * 1e-9


class OpenclDriver(Driver):
    """The devices of every OpenCL platform: GPUs first, and those with their own memory first."""

    interface_version = 1
    backend = "opencl"

    def processors(self) -> Sequence[Processor]:
        try:
            cl = _import_pyopencl()
        except ImportError as error:
            reason = f"pyopencl cannot be imported ({error}); install gpubuild[opencl]"
            raise NoDevice(reason) from None
        process = Process("OpenCL")
        devices = [d for d in _listed(cl) if _is_usable(d)]
        if not devices:
            raise NoDevice("no OpenCL 1.2 device is installed; install the vendor's OpenCL driver")
        devices.sort(key=lambda d: (bool(d.type & cl.device_type.CPU), d.host_unified_memory))
        return [OpenclProcessor(cl, device, process) for device in devices]

    def select(self, processors: Sequence[Processor], selector: str) -> Processor | None:
        """A number, or a part of the device's or the platform's name."""
        if selector.isdecimal():
            return super().select(processors, selector)
        return next((p for p in processors if selector.lower() in p.description.lower()), None)


def _import_pyopencl() -> Any:
    """pyopencl, by default without its cache, which holds pickles and needs a writable home."""
    is_ours = _NO_CACHE not in os.environ
    os.environ.setdefault(_NO_CACHE, "1")
    try:
        import pyopencl
    finally:
        if is_ours:
            del os.environ[_NO_CACHE]
    return pyopencl


def _whole_words(size: int) -> int:
    """A narrow atomic operation updates the whole word around it."""
    return size + -size % _WORD


def _listed(cl: Any) -> list[Any]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    devices = []
    for platform in platforms:
        try:
            devices += platform.get_devices()
        except cl.Error:  # A driver that is installed without its hardware.
            continue
    return devices


def _is_usable(device: Any) -> bool:
    return bool(
        device.available
        and device.compiler_available
        and device.endian_little == (sys.byteorder == "little")
        # "OpenCL C 1.2 ...", which a device without a compiler need not answer.
        and device.opencl_c_version.split()[2] not in ("1.0", "1.1")
    )
