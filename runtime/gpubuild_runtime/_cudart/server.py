"""The calls that the C side of the runtime API makes. Each takes and gives whole numbers."""

from __future__ import annotations

import ctypes
import itertools
import sys
import traceback
from contextlib import suppress
from functools import cached_property
from typing import Any

from .._device.device import Device
from .._device.discovery import named_device, preferred_devices
from .._errors import ArtifactError, Error, KernelError, LaunchError
from ..driver import Processor
from .arena import ArenaMemory
from .errors import Code, CudaError
from .memory import Box, DriverMemory, Kind, ProgramMemory
from .modules import Kernel, Module, Variables

_HOST_TO_DEVICE, _DEVICE_TO_HOST, _DEVICE_TO_DEVICE = 1, 2, 3
_MEMORY_TYPES = {Kind.DEVICE: 2, Kind.MANAGED: 3}
"""As in `cudaMemoryType`. The other kinds are 1, and unknown memory is 0."""
_CODES = {KernelError: Code.ASSERT, ArtifactError: Code.NO_KERNEL_IMAGE, Error: Code.LAUNCH_FAILURE}
_Serve = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.POINTER(ctypes.c_int64), ctypes.c_int
)
_servers: list[object] = []


def start(place: int) -> None:
    """Store the function that serves a program at an address."""
    _servers.append(function := _Serve(Server().serve))
    ctypes.c_void_p.from_address(place).value = ctypes.cast(function, ctypes.c_void_p).value


def _text(address: int) -> str:
    return ctypes.string_at(address).decode(errors="replace")


class Server:
    """The state of one program, which makes one call at a time."""

    def __init__(self) -> None:
        self._modules: dict[int, Module] = {}
        self._linked_variables = Variables()
        self._symbols: dict[int, tuple[Module, str]] = {}
        """Kernels and variables, by the host's address for each."""
        self._kernels: dict[int, Kernel] = {}
        self._events: dict[int, Any] = {}
        self._handles = itertools.count(1)
        self._said: set[str] = set()

    def serve(self, method: bytes, words: Any, count: int) -> int:
        try:
            results = getattr(self, method.decode())(*words[:count] if count else ())
            for k, result in enumerate(results or ()):
                words[k] = result
        except CudaError as error:
            return self._failed(error.code, str(error))
        except Error as error:
            return self._failed(
                next(c for t, c in _CODES.items() if isinstance(error, t)), str(error)
            )
        except BaseException:  # ctypes would make it a success.
            return self._failed(Code.UNKNOWN, traceback.format_exc())
        return 0

    def _failed(self, code: Code, reason: str) -> int:
        if reason and reason not in self._said:
            self._said.add(reason)
            print(f"gpubuild: {reason}", file=sys.stderr, flush=True)
        return code

    @cached_property
    def _device(self) -> Device:
        backends = set().union(*(module.backends for module in self._modules.values()))
        try:
            device = named_device() or next(preferred_devices(backends or {"cpu"}), None)
        except LaunchError as error:
            raise CudaError(Code.NO_DEVICE, error) from None
        if device is None:
            reason = f"no device here can run code for: {', '.join(sorted(backends))}"
            raise CudaError(Code.NO_DEVICE, reason)
        return device

    @cached_property
    def _processor(self) -> Processor:
        return self._device._processor

    @cached_property
    def _memory(self) -> ProgramMemory:
        return (DriverMemory if self._device.kind == "cuda" else ArenaMemory)(self._processor)

    def add_module(self, image: int, linked: int) -> None:
        self._modules[image] = Module(image, linked, self._linked_variables)

    def add_kernel(self, image: int, host: int, symbol: int) -> None:
        if image in self._modules and (name := _text(symbol)) in self._modules[image].kernels:
            self._symbols[host] = self._modules[image], name

    def add_variable(self, image: int, host: int, symbol: int) -> None:
        if (module := self._modules.get(image)) and (name := module.variable_named(_text(symbol))):
            self._symbols[host] = module, name
            if module.variables[name]["managed"]:
                module.add_managed(name, host)

    def start(self) -> None:
        """The call that only has the C side hand over what has been registered."""

    def count_devices(self) -> tuple[int]:
        return (len([self._device]),)

    def describe_device(self, name: int, room: int) -> tuple[int, ...]:
        text = self._device.description.encode()[: room - 1]
        ctypes.memmove(name, text, len(text))
        most = self._processor.limits
        shapes = most.threads_per_block, *most.block, *most.grid
        return *shapes, most.shared_bytes, most.compute_units, self._processor.uses_host_memory

    def synchronize(self) -> None:
        self._device.synchronize()

    def finish(self) -> None:
        if "_device" in vars(self):
            with suppress(Error):
                self.synchronize()

    def reset(self) -> None:
        self.finish()
        self._events.clear()
        for module in self._modules.values():
            module.placed.clear()
        while "_memory" in vars(self) and self._memory.allocations:
            # Registered memory goes first, and takes its mirror along.
            self._memory.free(max(self._memory.allocations.values(), key=lambda each: each.kind))

    def memory_info(self) -> tuple[int, int]:
        return self._memory.room()

    def allocate(self, size: int, kind: int) -> tuple[int]:
        return (size and self._memory.allocate(size % 2**64, Kind(kind)).start,)

    def register(self, start: int, size: int) -> None:
        self._memory.register(start, size)

    def free(self, start: int, is_host: int) -> None:
        found = self._memory.allocations.get(start)
        if found and (found.kind >= Kind.PINNED) == is_host:
            self._memory.free(found)
        elif start:
            raise CudaError(Code.INVALID_VALUE)

    def find(self, address: int) -> tuple[int, int]:
        """Its `cudaMemoryType`, and the bytes from it to the end of its allocation."""
        if (found := self._memory.find(address)) is None:
            return 0, 0
        return _MEMORY_TYPES.get(found.kind, 1), found.start + found.size - address

    def map(self, address: int) -> tuple[int]:
        if (found := self._memory.find(address)) is None or found.kind < Kind.PINNED:
            raise CudaError(Code.INVALID_VALUE)
        self._memory.expose(found)
        return (address,)

    def variable(self, host: int) -> tuple[int, int]:
        module, symbol = self._symbols.get(host) or self._variable_by_name(host)
        if module is None or symbol not in module.variables:
            raise CudaError(Code.INVALID_SYMBOL, "a symbol is not a __device__ variable's address")
        found = module.variable(symbol, self._memory)
        return found.start, found.size

    def _variable_by_name(self, text: int) -> tuple[Module | None, str]:
        """Before CUDA 5, a symbol could be given as a string."""
        name = _text(text) if text and not self._memory.find(text) else ""
        wanted = name, f"_ZL{len(name)}{name}"
        return next((each for each in self._symbols.values() if each[1] in wanted), (None, ""))

    def copy(self, kind: int, width: int, height: int, depth: int, *boxes: int) -> None:
        if width and height and depth:
            to_device = kind in (_HOST_TO_DEVICE, _DEVICE_TO_DEVICE)
            from_device = kind in (_DEVICE_TO_HOST, _DEVICE_TO_DEVICE)
            target, source, shape = Box(*boxes[:3]), Box(*boxes[3:]), (depth, height, width)
            self._memory.copy(target, source, shape, to_device, from_device)

    def fill(self, byte: int, width: int, height: int, depth: int, *box: int) -> None:
        if width and height and depth:
            self._memory.fill(Box(*box), (depth, height, width), byte)

    def create_event(self) -> tuple[int]:
        self._events[handle := next(self._handles)] = None
        return (handle,)

    def _event(self, handle: int) -> Any:
        if handle not in self._events:
            raise CudaError(Code.INVALID_RESOURCE_HANDLE)
        return self._events[handle]

    def destroy_event(self, handle: int) -> None:
        self._event(handle)
        del self._events[handle]

    def record_event(self, handle: int) -> None:
        self._event(handle)
        self._events[handle] = self._processor.record_event(0)

    def query_event(self, handle: int, waits: int) -> None:
        if (event := self._event(handle)) is None:
            return
        if waits:
            self._processor.wait_event(event, None)
        elif not self._processor.event_done(event):
            raise CudaError(Code.NOT_READY)

    def elapsed(self, *handles: int) -> tuple[int]:
        """In nanoseconds."""
        for handle in handles:
            if self._event(handle) is None:
                raise CudaError(Code.INVALID_RESOURCE_HANDLE)
            self.query_event(handle, True)
        return (round(1e9 * self._processor.elapsed(*map(self._event, handles))),)

    def _kernel(self, host: int) -> Kernel:
        if host not in self._kernels:
            module, symbol = self._symbols.get(host, (None, ""))
            if module is None or symbol not in module.kernels:
                reason = "a function that is launched is not a kernel of this program"
                raise CudaError(Code.INVALID_DEVICE_FUNCTION, reason)
            self._kernels[host] = Kernel(module, symbol, self._device, self._memory)
        return self._kernels[host]

    def launch(self, host: int, arguments: int, shared_bytes: int, *shape: int) -> None:
        x, y, z, width, height, depth = shape
        self._kernel(host).launch(arguments, (x, y, z), (width, height, depth), shared_bytes)

    def describe_kernel(self, host: int) -> tuple[int, int, int]:
        """Its largest block, its static shared memory, and the most that a launch may add."""
        loaded = self._kernel(host).stage
        static = loaded.stage.shared_bytes
        return loaded.max_threads, static, self._processor.limits.shared_bytes - static

    def resident_blocks(self, host: int, threads: int, shared_bytes: int) -> tuple[int]:
        loaded = self._kernel(host).stage
        fitting = self._processor.limits.shared_bytes // max(
            loaded.stage.shared_bytes + shared_bytes, 1
        )
        return (
            min(loaded.resident_blocks(threads) or 1, fitting) * (threads <= loaded.max_threads),
        )
