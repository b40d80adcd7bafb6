"""The CPU as a device. Every operation has finished when its call returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...driver import Executable, Limits, Processor, Program, Strided
from ._executable import CpuExecutable
from ._machine import platform_name, thread_count
from ._memory import Buffer, view
from ._pool import Pool


class Cpu(Processor):
    """The cores that the process may use."""

    is_gpu = False
    uses_host_memory = True
    dlpack_device = (1, 0)

    def __init__(self) -> None:
        threads = thread_count()
        self.description = f"{platform_name()}, {threads} thread{'s' * (threads > 1)}"
        # As much shared memory as any GPU offers, so that what runs there runs here.
        self.limits = Limits(shared_bytes=256 * 1024, compute_units=threads)
        self._pool = Pool(threads)
        self._buffers: dict[int, Buffer] = {}

    def load(self, program: Program) -> Executable:
        return CpuExecutable(program, self._pool)

    def allocate(self, size: int) -> int:
        buffer = Buffer(size)
        self._buffers[buffer.address] = buffer
        return buffer.address

    def free(self, address: int) -> None:
        del self._buffers[address]

    def upload(self, address: int, source: np.ndarray[Any, Any], stream: int) -> None:
        if source.size:
            view(address, source.shape)[...] = source

    def download(self, target: np.ndarray[Any, Any], address: int, stream: int) -> None:
        if target.size:
            target[...] = view(address, target.shape)

    def copy(self, target: int, source: int, size: int, stream: int) -> None:
        if size:
            view(target, [size])[...] = view(source, [size])

    def fill(self, address: int, element: bytes, count: int, stream: int) -> None:
        if count:
            elements = view(address, [count], len(element))
            elements[...] = np.frombuffer(element, elements.dtype)

    def copy_strided(
        self, target: Strided, source: Strided, shape: Sequence[int], itemsize: int, stream: int
    ) -> None:
        if all(shape):
            elements = view(source.address, shape, itemsize, source.strides)
            view(target.address, shape, itemsize, target.strides)[...] = elements
