"""The driver for Vulkan, OpenGL, Direct3D 12 and Metal, on wgpu."""

from __future__ import annotations

import functools
import itertools
import re
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...driver import Driver, Executable, LaunchError, Limits, NoDevice, Processor, Program, Strided
from ..opaque import Process
from ._executable import WgpuExecutable
from ._queue import Command, Queue

_WORD = 4
_PADDING = 8
"""Buffers hold whole cells, of the widest type that a shader may see them as."""
_PIECE = 64 << 20
"""The most bytes that are staged at once."""

_KINDS = ("DiscreteGPU", "IntegratedGPU", "Unknown", "CPU")
_APIS = {"Vulkan": "vulkan", "Metal": "metal", "D3D12": "d3d12", "OpenGL": "gl", "OpenGLES": "gl"}


class WgpuProcessor(Processor):
    """One adapter: a device as one API sees it. All its streams are one queue."""

    def __init__(self, wgpu: Any, adapter: Any, process: Process) -> None:
        info, limits, usual = adapter.info, adapter.limits, Limits()
        self.api = _APIS[info["backend_type"]]
        self.description = f"{info['device']} ({info['backend_type']})"
        self.is_gpu = info["adapter_type"] != "CPU"
        self._queue = Queue(wgpu, adapter, process)
        self._addresses = self._queue.addresses
        self._stream_numbers = itertools.count(1)
        x, y, z = (limits[f"max-compute-workgroup-size-{axis}"] for axis in "xyz")
        tallest = min(limits["max-compute-workgroups-per-dimension"], usual.grid[1])
        self.limits = Limits(
            min(limits["max-compute-invocations-per-workgroup"], usual.threads_per_block),
            (min(x, usual.block[0]), min(y, usual.block[1]), min(z, usual.block[2])),
            (usual.grid[0], tallest, tallest),
            limits["max-compute-workgroup-storage-size"],
            # No API tells. Too many costs a small GPU less than too few costs a large one.
            compute_units=128 if self.is_gpu else 8,
        )

    def load(self, program: Program) -> Executable:
        return WgpuExecutable(self._queue, program)

    def allocate(self, size: int) -> int:
        if size + _PADDING > (most := self._queue.adapter.limits["max-buffer-size"]):
            raise LaunchError(
                f"{self.description} is out of memory: {size:,} bytes were asked for, and its "
                f"largest buffer has {most:,}"
            )
        with self._queue:
            return self._addresses.add(self._queue.new_buffer(size + -size % _PADDING))

    def free(self, address: int) -> None:
        self._queue.free(address)

    def upload(self, address: int, source: np.ndarray[Any, Any], stream: int) -> None:
        with self._queue as device:
            buffer, offset = self._addresses[address]
            before, after = offset % _WORD, -(offset + len(source)) % _WORD
            if before or after:  # Only whole words can be written.
                ends = np.empty(before, np.uint8), np.empty(after, np.uint8)
                self.download(ends[0], address - before, stream)
                self.download(ends[1], address + len(source), stream)
                source, offset = np.concatenate([ends[0], source, ends[1]]), offset - before
            for start in range(0, len(source), _PIECE):
                device.queue.write_buffer(buffer, offset + start, source[start : start + _PIECE])
                device.queue.submit([])

    def download(self, target: np.ndarray[Any, Any], address: int, stream: int) -> None:
        with self._queue as device:
            for start in range(0, len(target), _PIECE):
                piece = target[start : start + _PIECE]
                buffer, offset = self._addresses[address + start]
                before, size = offset % _WORD, len(piece) + offset % _WORD
                words = device.queue.read_buffer(buffer, offset - before, size + -size % _WORD)
                piece[:] = np.frombuffer(words, np.uint8)[before:size]

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        to, origin = self._addresses[target], self._addresses[source]
        if (target | source | size) % _WORD:
            self._through_host(stream, super().copy, target, source, size)
            return
        with self._queue:
            stops = [origin, to]
            if to[0] is origin[0]:  # A buffer cannot be copied to itself.
                stops.insert(1, (self._queue.new_buffer(size), 0))

            def encode(encoder: Any) -> None:
                for first, second in itertools.pairwise(stops):
                    encoder.copy_buffer_to_buffer(*first, *second, size)

            self._queue.add(stream, Command(encode=encode))

    def fill(self, address: int, element: bytes, count: int, stream: int) -> None:
        size = len(element) * count
        if any(element) or (address | size) % _WORD:
            self._through_host(stream, super().fill, address, element, count)
        elif size:
            buffer, offset = self._addresses[address]
            command = Command(encode=lambda encoder: encoder.clear_buffer(buffer, offset, size))
            with self._queue:
                self._queue.add(stream, command)

    def copy_strided(
        self, target: Strided, source: Strided, shape: Sequence[int], itemsize: int, stream: int
    ) -> None:
        self._through_host(stream, super().copy_strided, target, source, shape, itemsize)

    def _through_host(self, stream: int, work: Callable[..., None], *arguments: Any) -> None:
        with self._queue:
            self._queue.add(stream, Command(after=functools.partial(work, *arguments, 0)))

    def synchronize(self, stream: int | None) -> None:
        self._queue.wait()

    def create_stream(self) -> int:
        return next(self._stream_numbers)

    def record_event(self, stream: int) -> float:
        self._queue.wait()
        return time.perf_counter()

    def compile_commands(self, commands: Callable[[int], None]) -> Callable[[int], None]:
        """wgpu's command buffers run only once, so each run encodes the prepared commands."""
        queue, stream = self._queue, self.create_stream()
        recorded = queue.recordings[stream] = []
        try:
            commands(stream)
        finally:
            del queue.recordings[stream]

        def replay(stream: int) -> None:
            with queue:
                queue.submit(recorded)

        return replay


def _can_compute(adapter: Any) -> bool:
    """An old OpenGL context may claim compute shaders by an extension, and then fail to start."""
    api, description = _APIS.get(adapter.info["backend_type"]), adapter.info["description"]
    version = re.search(r"(ES )?(\d\.\d)", description) if api == "gl" else None
    if version and version[2] < ("3.1" if version[1] else "4.3"):
        return False
    return bool(api and adapter.limits["max-compute-invocations-per-workgroup"])


class WgpuDriver(Driver):
    """wgpu's adapters: discrete GPUs first, and OpenGL after each device's newer API."""

    interface_version = 1
    backend = "wgsl"

    def processors(self) -> Sequence[Processor]:
        try:
            import wgpu
        except ImportError as error:
            raise NoDevice(f"wgpu cannot be imported ({error}); install gpubuild[wgpu]") from None
        process = Process("wgpu")
        adapters = list(filter(_can_compute, wgpu.gpu.enumerate_adapters_sync()))
        if not adapters:
            raise NoDevice("wgpu finds no Vulkan, OpenGL 4.3, Direct3D 12 or Metal device")

        def rank(adapter: Any) -> tuple[int, int]:
            kind, api = adapter.info["adapter_type"], adapter.info["backend_type"]
            return _KINDS.index(kind if kind in _KINDS else "Unknown"), list(_APIS).index(api)

        return [WgpuProcessor(wgpu, adapter, process) for adapter in sorted(adapters, key=rank)]

    def select(self, processors: Sequence[Processor], selector: str) -> Processor | None:
        """A number, or an API: "vulkan", "gl", "d3d12" or "metal"."""
        ours = (p for p in processors if isinstance(p, WgpuProcessor) and p.api == selector)
        return next(ours, None) or super().select(processors, selector)
