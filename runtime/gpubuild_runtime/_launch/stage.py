"""One stage of a kernel, loaded on one device, with the checks of a launch's shape."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from .._device.device import Device
from .._errors import LaunchError
from .._format.manifest import Stage
from .._loading.bundle import UNCOMPILED, Bundle
from ..driver import Dim3, Executable, Launch, Program
from .reporting import reporting

_REMEMBERED_SHAPES = 256


def _nothing(stream: int, *values: Any) -> None:
    """The launch of an empty grid."""


class LoadedStage:
    """Compiled code that is ready to launch.

    If it `defers`, the caller gives the address of its report buffer, and does not wait.
    """

    def __init__(self, bundle: Bundle, stage: Stage, device: Device, defers: bool) -> None:
        backend, processor = device._backend, device._processor
        self.stage, self._failures = stage, device._failures
        self.defers = defers and bool(stage.messages)
        self._name, self._processor = bundle.entry.name, processor
        self._describe = partial(bundle.program, stage, backend)
        self.is_compiled = stage.code[backend][0].format != UNCOMPILED
        self._bound: dict[tuple[Dim3, Dim3, int], Launch] = {}

    @cached_property
    def _program(self) -> Program:
        """After a first launch, this may have to compile it."""
        return self._describe()

    @cached_property
    def _executable(self) -> Executable:
        """Loaded when first asked for, since a plan's stages for overlaps seldom run."""
        return self._processor.load(self._program)

    @cached_property
    def max_threads(self) -> int:
        most = self._processor.limits.threads_per_block
        return min(self._executable.max_threads or most, most)

    @property
    def sized_slots(self) -> Sequence[int]:
        return self._executable.sized_slots

    def bind(self, grid: Dim3, block: Dim3, shared_bytes: int) -> Launch:
        """The function that queues a launch of this shape."""
        key = grid, block, shared_bytes
        if (launch := self._bound.get(key)) is None:
            self._check(grid, block, shared_bytes)
            launch = _nothing if 0 in grid else self._executable.bind(grid, block, shared_bytes)
            if self.stage.messages and not self.defers:
                launch = reporting(launch, self._name, self.stage, self._processor, self._failures)
            if len(self._bound) >= _REMEMBERED_SHAPES:
                self._bound.clear()
            self._bound[key] = launch
        return launch

    def is_supported(self, shared_bytes: int) -> bool:
        """Whether the device can run it with so much dynamic shared memory. This loads nothing."""
        fits = self.stage.shared_bytes + shared_bytes <= self._processor.limits.shared_bytes
        return fits and self._processor.can_run(self._program)

    def resident_blocks(self, threads: int) -> int | None:
        """How many blocks of this size one compute unit holds at once, if the device can tell."""
        return self._executable.resident_blocks(threads)

    def _check(self, grid: Dim3, block: Dim3, shared_bytes: int) -> None:
        limits, stage = self._processor.limits, self.stage
        problem = ""
        if stage.block is not None and block != stage.block:
            problem = f"it is built for blocks of {stage.block}, not {block}"
        elif 0 in block:
            problem = f"a block of {block} has no threads"
        elif math.prod(block) > self.max_threads:
            problem = (
                f"a block of {block} has {math.prod(block)} threads, "
                f"and the limit here is {self.max_threads}"
            )
        elif any(map(int.__gt__, block, limits.block)):
            problem = f"a block of {block} is past the device's limit of {limits.block}"
        elif any(map(int.__gt__, grid, limits.grid)):
            problem = f"a grid of {grid} is past the device's limit of {limits.grid}"
        elif stage.shared_bytes + shared_bytes > limits.shared_bytes:
            problem = (
                f"it needs {stage.shared_bytes + shared_bytes} bytes of shared memory, "
                f"and the device's limit is {limits.shared_bytes}"
            )
        if problem:
            raise LaunchError(f"cannot launch {self._name}: {problem}")
