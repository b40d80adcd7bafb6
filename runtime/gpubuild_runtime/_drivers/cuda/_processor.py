"""The driver for NVIDIA GPUs."""

from __future__ import annotations

import contextlib
import ctypes
import pkgutil
import sys
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ...driver import (
    ArtifactError,
    Code,
    Driver,
    Executable,
    Launch,
    Limits,
    NoDevice,
    Processor,
    Program,
    Strided,
)
from ..strided import copy_arguments, copy_program
from ._context import Api, CudaContext, DriverError, start
from ._executable import CudaExecutable
from ._memory import Allocator
from ._precompiled import PrecompiledExecutable, is_precompiled
from ._targets import best_targets

_DLPACK_CUDA = 2
_NOT_READY = 600
_NON_BLOCKING = _PORTABLE = 1
_DEVICE_MAP = 2
_MAX_UNUSED_MODULES = 64
_COPY_BLOCK = 256


def _named(stream: int) -> int:
    """Stream 0 as CU_STREAM_LEGACY: cuda-bindings can be set to take 0 for the thread's own."""
    return stream or 1


class _Event:
    def __init__(self, context: CudaContext) -> None:
        self.handle = context.call("cuEventCreate", 0)
        weakref.finalize(self, context.release, "cuEventDestroy", self.handle).atexit = False


class _Graph:
    """A command list as a CUDA graph. It holds `commands`, and so the code that they launch."""

    def __init__(self, context: CudaContext, graph: Any, commands: Callable[[int], None]) -> None:
        self._context, self._commands = context, commands
        self._handle = context.call("cuGraphInstantiate", graph, 0)
        weakref.finalize(self, context.release, "cuGraphExecDestroy", self._handle).atexit = False

    def __call__(self, stream: int) -> None:
        self._context.call("cuGraphLaunch", self._handle, _named(stream))


class CudaProcessor(Processor):
    """One GPU."""

    traps = True

    def __init__(self, api: Api, ordinal: int) -> None:
        device = api.call("cuDeviceGet", ordinal)

        def attribute(name: str) -> int:
            key = getattr(api.bindings.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
            return int(api.call("cuDeviceGetAttribute", key, device))

        major, minor = (attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self._capability = 10 * major + minor
        name = api.call("cuDeviceGetName", 256, device).split(b"\0")[0].decode(errors="replace")
        self.description = f"{name} (sm_{self._capability})"
        self.limits = Limits(
            shared_bytes=attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
            compute_units=attribute("MULTIPROCESSOR_COUNT"),
        )
        self.dlpack_device = (_DLPACK_CUDA, ordinal)
        self._ordinal = ordinal
        self._context = CudaContext(api, device)
        self._call = self._context.call
        self._allocator = Allocator(self._context)
        self._unused_modules: deque[Any] = deque()
        self._copy_launches: dict[int, Launch] = {}

    def load(self, program: Program) -> Executable:
        unused = self._unused_modules
        if len(unused) > _MAX_UNUSED_MODULES and not self._allocator.paused:
            with self._context.capture_lock:
                modules = [unused.popleft() for _ in range(len(unused))]
                self._context.synchronize()
                for module in modules:
                    self._call("cuModuleUnload", module)
        kind = PrecompiledExecutable if is_precompiled(program) else CudaExecutable
        return kind(self._context, program, self._capability, self.limits, unused)

    def can_run(self, program: Program) -> bool:
        return bool(best_targets([(c.format, c.target) for c in program.code], self._capability))

    def allocate(self, size: int) -> int:
        return self._allocator.allocate(size)

    def allocate_unified(self, size: int) -> int:
        return self._allocator.allocate_unified(size)

    def host_address(self, address: int) -> int | None:
        return address if address in self._allocator.unified else None

    def allocate_pinned(self, size: int) -> np.ndarray[Any, Any]:
        address = int(self._call("cuMemHostAlloc", min(size, sys.maxsize), _PORTABLE))
        memory = (ctypes.c_uint8 * size).from_address(address)
        weakref.finalize(memory, self._context.release, "cuMemFreeHost", address).atexit = False
        return np.frombuffer(memoryview(memory), np.uint8)

    def allocate_mapped(self, size: int) -> tuple[int, np.ndarray[Any, Any]]:
        address = int(self._call("cuMemHostAlloc", size, _PORTABLE | _DEVICE_MAP))
        memory = (ctypes.c_uint8 * size).from_address(address)
        on_device = int(self._call("cuMemHostGetDevicePointer", address, 0))
        return on_device, np.frombuffer(memoryview(memory), np.uint8)

    def free(self, address: int) -> None:
        self._allocator.free(address)

    def upload(self, address: int, source: np.ndarray[Any, Any], stream: int) -> None:
        with self._context as api:
            api.call(
                "cuMemcpyHtoDAsync", address, source.ctypes.data, source.nbytes, _named(stream)
            )
            # From page-locked memory the copy has not even begun.
            api.call("cuStreamSynchronize", _named(stream))

    def download(self, target: np.ndarray[Any, Any], address: int, stream: int) -> None:
        with self._context as api:
            api.call(
                "cuMemcpyDtoHAsync", target.ctypes.data, address, target.nbytes, _named(stream)
            )
            api.call("cuStreamSynchronize", _named(stream))

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        self._call("cuMemcpyDtoDAsync", target, source, size, _named(stream))

    def fill(self, address: int, element: bytes, count: int, stream: int) -> None:
        size = len(element)
        if not count:
            return
        widths = [width for width in (4, 2, 1) if not (size % width or address % width)]
        for width in widths:
            if element == element[:width] * (size // width):
                self._set(address, element[:width], count * size // width, stream)
                return
        # The first element is written piece by piece, with no host memory for a graph to outlive.
        for offset in range(0, size, widths[0]):
            self._set(address + offset, element[offset : offset + widths[0]], 1, stream)
        rest, first = Strided(address + size, (size,)), Strided(address, (0,))
        self.copy_strided(rest, first, (count - 1,), size, stream)

    def _set(self, address: int, word: bytes, count: int, stream: int) -> None:
        value = int.from_bytes(word, "little")
        self._call(f"cuMemsetD{8 * len(word)}Async", address, value, count, _named(stream))

    @cached_property
    def _copier(self) -> Executable | None:
        text = pkgutil.get_data(__name__, "copy.ptx") or b""
        try:
            return self.load(copy_program(Code("ptx", "sm_50", "copy_strided", {}, lambda: text)))
        except ArtifactError:  # The driver compiles no PTX, as under CUDA_DISABLE_PTX_JIT=1.
            return None

    def copy_strided(
        self, target: Strided, source: Strided, shape: Sequence[int], itemsize: int, stream: int
    ) -> None:
        if self._copier is None:
            self.synchronize(None)  # By way of the host, the gaps are written back too.
            super().copy_strided(target, source, shape, itemsize, stream)
            return
        for arguments in copy_arguments(target, source, shape, itemsize):
            # Few sizes of grid, so that few launches are bound: the kernel loops over the rest.
            blocks = min(1 << (arguments[2] // _COPY_BLOCK).bit_length(), 1 << 14)
            if blocks not in self._copy_launches:
                launch = self._copier.bind((blocks, 1, 1), (_COPY_BLOCK, 1, 1), 0)
                self._copy_launches[blocks] = launch
            self._copy_launches[blocks](stream, *arguments)

    def owns(self, address: int) -> bool:
        with self._context as api:
            attribute = api.bindings.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
            status, ordinal = api.bindings.cuPointerGetAttribute(attribute, address)
        return not status and int(ordinal) == self._ordinal

    def synchronize(self, stream: int | None) -> None:
        if stream is None:
            self._context.synchronize()
        else:
            self._call("cuStreamSynchronize", _named(stream))

    def create_stream(self) -> int:
        return int(self._call("cuStreamCreate", 0))

    def destroy_stream(self, stream: int) -> None:
        self._context.release("cuStreamDestroy", stream)

    def record_event(self, stream: int) -> _Event:
        event = _Event(self._context)
        self._call("cuEventRecord", event.handle, _named(stream))
        return event

    def wait_event(self, event: _Event, stream: int | None) -> None:
        if stream is None:
            self._call("cuEventSynchronize", event.handle)
        else:
            self._call("cuStreamWaitEvent", _named(stream), event.handle, 0)

    def event_done(self, event: _Event) -> bool:
        try:
            self._call("cuEventQuery", event.handle)
        except DriverError as error:
            if error.status == _NOT_READY:
                return False
            raise
        return True

    def elapsed(self, start: _Event, end: _Event) -> float:
        # Not through the bindings, which from 13 on call a version that came with driver 570.
        time, events = ctypes.c_float(), (ctypes.c_void_p(int(e.handle)) for e in (start, end))
        with self._context as api:
            if status := api.library.cuEventElapsedTime(ctypes.byref(time), *events):
                raise api.error("timing two events", status)
        return time.value / 1000

    def is_capturing(self, stream: int) -> bool:
        status = ctypes.c_int()
        with self._context as api:
            api.library.cuStreamIsCapturing(ctypes.c_void_p(stream), ctypes.byref(status))
        return bool(status.value)

    @contextlib.contextmanager
    def beside_capture(self) -> Iterator[None]:
        exchange = "cuThreadExchangeStreamCaptureMode"
        with self._context as api, self._context.capture_lock:
            mode = api.bindings.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            mode, was_paused = api.call(exchange, mode), self._allocator.paused
            self._allocator.paused = True
            try:
                yield
            finally:
                self._allocator.paused = was_paused
                api.call(exchange, mode)

    def compile_commands(self, commands: Callable[[int], None]) -> Callable[[int], None]:
        with self._context as api, self._context.capture_lock:
            stream = int(api.call("cuStreamCreate", _NON_BLOCKING))
            graph = None
            self._allocator.paused = True
            try:
                mode = api.bindings.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
                api.call("cuStreamBeginCapture", stream, mode)
                try:
                    commands(stream)
                finally:
                    status, graph = api.bindings.cuStreamEndCapture(stream)
                if status:
                    raise api.error("recording the commands", int(status))
                return _Graph(self._context, graph, commands)
            finally:
                self._allocator.paused = False
                if graph is not None:
                    self._context.release("cuGraphDestroy", graph)
                self.destroy_stream(stream)


class CudaDriver(Driver):
    """NVIDIA GPUs, numbered as CUDA numbers them."""

    interface_version = 1
    backend = "nvvm"

    def processors(self) -> Sequence[Processor]:
        api = start()
        if not (count := api.call("cuDeviceGetCount")):
            raise NoDevice("NVIDIA's driver finds no GPU")
        return [CudaProcessor(api, ordinal) for ordinal in range(count)]
