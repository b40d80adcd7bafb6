"""A wgpu device's one queue, with the commands that go to it and the buffers that they use."""

from __future__ import annotations

import re
import threading
from collections.abc import Callable, Sequence
from functools import cache
from types import TracebackType
from typing import Any, NamedTuple

import numpy as np

from ...driver import LaunchError
from ..opaque import Addresses, Process

FEATURES = {
    "shader-f64": "f64 values",
    "shader-int64": "64-bit integers",
    "shader-int64-atomic-all-ops": "atomic operations on 64 bits",
}
"""The optional features that shaders may need, and what each is to a user."""
_FASTER = ("subgroup", "shader-float32-atomic")
"""Those that a kernel has another shader without."""

_PROBE = """
@group(0) @binding(0) var<storage, read_write> x: array<TYPE>;
@compute @workgroup_size(1)
fn main() {
    x[3] = x[0] * x[2];
    x[4] = x[0] + x[1];
}
"""
_WARP_PROBE = """
@group(0) @binding(0) var<storage, read_write> strays: atomic<u32>;
@compute @workgroup_size BLOCK
fn main(@builtin(local_invocation_index) thread: u32, @builtin(subgroup_size) size: u32) {
    let is_stray = subgroupShuffle(thread, thread % 32u) != thread || size != 32u;
    if is_stray | (subgroupShuffle(thread, 0u) != thread - thread % 32u) { atomicAdd(&strays, 1u); }
}
"""
_ONE_SUBGROUP_SIZE = re.compile("NVIDIA|Apple")
"""Other GPUs choose a size for each shader, so a probe shows nothing of a kernel."""


class Command(NamedTuple):
    """A step of work: what goes into a command buffer, and what the host does after that."""

    encode: Callable[[Any], None] | None = None
    after: Callable[[], None] | None = None


class Queue:
    """Calls into wgpu are made inside `with`, which gives the device to one thread at a time."""

    def __init__(self, wgpu: Any, adapter: Any, process: Process) -> None:
        self.wgpu, self.adapter = wgpu, adapter
        self.name = f"{adapter.info['device']} ({adapter.info['backend_type']})"
        self.addresses: Addresses[Any] = Addresses()
        self.recordings: dict[int, list[Command]] = {}
        """The commands so far of each stream that is being recorded."""
        self.flushes = cache(self._flushes)
        self.has_warps = cache(self._has_warps)
        self._process = process
        self._lock = threading.RLock()
        self._device: Any = None
        self._mark: Any = None

    def __enter__(self) -> Any:
        self._process.check()
        self._lock.acquire()
        try:
            if self._device is None:
                self._device = self.adapter.request_device_sync(
                    required_features=sorted({*FEATURES, *_FASTER} & self.adapter.features),
                    required_limits=self.adapter.limits,
                )
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise
        return self._device

    def __exit__(
        self, kind: object, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self._lock.release()
        if isinstance(error, self.wgpu.GPUError | self.wgpu.GPUPipelineError | RuntimeError):
            if isinstance(error, MemoryError) or "Not enough memory" in str(error):
                raise LaunchError(f"{self.name} is out of memory") from None
            raise LaunchError(f"wgpu failed on {self.name}: {error}") from None

    def new_buffer(self, size: int) -> Any:
        """A buffer of zeros, for shaders and for copies."""
        usage = self.wgpu.BufferUsage
        return self._device.create_buffer(
            size=size, usage=usage.STORAGE | usage.COPY_SRC | usage.COPY_DST
        )

    def free(self, address: int) -> None:
        """Let go of a buffer. wgpu keeps it for as long as commands use it."""
        self._process.check()
        self.addresses.remove(address)

    def pipeline(self, source: str) -> Any:
        """Compile a shader."""
        module = self._device.create_shader_module(code=source)
        compute = {"module": module, "entry_point": "main"}
        return self._device.create_compute_pipeline(layout="auto", compute=compute)

    def dispatch(
        self, pipeline: Any, bindings: dict[int, tuple[Any, int, int]], grid: Sequence[int]
    ) -> Callable[[Any], None]:
        """What encodes one dispatch, with a buffer, an offset and a size for each binding."""
        entries = [
            {"binding": number, "resource": {"buffer": buffer, "offset": offset, "size": size}}
            for number, (buffer, offset, size) in bindings.items()
        ]
        layout = pipeline.get_bind_group_layout(0)
        group = self._device.create_bind_group(layout=layout, entries=entries)

        def encode(encoder: Any) -> None:
            computing = encoder.begin_compute_pass()
            computing.set_pipeline(pipeline)
            computing.set_bind_group(0, group)
            computing.dispatch_workgroups(*grid)
            computing.end()

        return encode

    def add(self, stream: int, *commands: Command) -> None:
        """Submit commands, or record them."""
        if stream in self.recordings:
            self.recordings[stream] += commands
        else:
            self.submit(commands)

    def submit(self, commands: Sequence[Command]) -> None:
        """Queue commands, in as few command buffers as the host's own steps allow."""
        encoder = None
        for position, (encode, after) in enumerate(commands, 1):
            if encode:
                encoder = encoder or self._device.create_command_encoder()
                encode(encoder)
            if encoder and (after or position == len(commands)):
                self._device.queue.submit([encoder.finish()])
                encoder = None
            if after:
                after()

    def wait(self) -> None:
        """Wait for all that has been submitted, by reading a word after it."""
        with self as device:
            self._mark = self._mark or self.new_buffer(4)
            device.queue.read_buffer(self._mark)

    def _flushes(self, name: str) -> bool:
        """Whether the device's own arithmetic on "f32" or "f64" loses subnormals."""
        dtype = np.dtype(f"float{name[1:]}")
        least = np.finfo(dtype).smallest_subnormal
        found = self._probe(_PROBE.replace("TYPE", name), np.array([least, least, 3, 0, 0], dtype))
        return bool(found[3:].tolist() != [3, 2])

    def _has_warps(self, block: Sequence[int]) -> bool:
        """Whether each 32 consecutive threads of such a block are one subgroup, in order."""
        if "subgroup" not in self.adapter.features or not _ONE_SUBGROUP_SIZE.search(self.name):
            return False
        source = _WARP_PROBE.replace("BLOCK", str(tuple(block)))
        return not self._probe(source, np.zeros(1, np.uint32)).any()

    def _probe(self, source: str, given: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
        """The bits of an array after one block of a shader has had it."""
        buffer = self.new_buffer(given.nbytes)
        self._device.queue.write_buffer(buffer, 0, given)
        bindings = {0: (buffer, 0, buffer.size)}
        self.submit([Command(self.dispatch(self.pipeline(source), bindings, (1, 1, 1)))])
        return np.frombuffer(self._device.queue.read_buffer(buffer), f"u{given.itemsize}")
