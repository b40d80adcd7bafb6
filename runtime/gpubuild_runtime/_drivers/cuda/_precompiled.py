"""Launches code that another compiler made, such as Triton or NVRTC, by that code's own ABI.

Each artifact's `details` say how: see the end of docs/precompiled.md. A
stage may have several artifacts for one target. The first whose guard holds is the one that runs.
"""

from __future__ import annotations

import ctypes
import math
import operator
import struct
import weakref
from collections import deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any

from ..._format.datatypes import Scalar, align
from ..._format.guards import Geometry, Guard, choosing
from ...driver import (
    ArtifactError,
    Code,
    Dim3,
    Executable,
    Launch,
    LaunchError,
    Limits,
    Program,
    Slot,
)
from ._context import CudaContext, DriverError
from ._executable import _UNSUITABLE_CODE, _Function
from ._targets import best_targets, target_number

# A launch's buffer holds a CUlaunchConfig, its attributes, a null pointer, and the arguments.
_CONFIG = struct.Struct("<7I4xQQI")
_ATTRIBUTE = struct.Struct("<I4x3I52x")
_PACK_STREAM, _PACK_GRID = struct.Struct("<Q").pack_into, struct.Struct("<3I").pack_into
_STREAM, _ATTRIBUTES, _NULL, _ARGUMENTS = 32, 56, 272, 288
_COOPERATIVE, _CLUSTER, _DEPENDENT_LAUNCH = 2, 4, 6
"""The CUlaunchAttributeID of each."""
_DEFAULT_SHARED_BYTES = 48 * 1024
_PORTABLE_CLUSTER = 8
_COOPERATIVE_TOO_LARGE = 720


def is_precompiled(program: Program) -> bool:
    """Whether a program's code states its own ABI."""
    return any("arguments" in code.details for code in program.code)


@dataclass(eq=False)
class _Version:
    """One artifact, which is loaded when a launch first needs it."""

    context: CudaContext
    name: str
    code: Code
    unused_modules: deque[Any]

    @cached_property
    def function(self) -> _Function:
        try:
            module = self.context.call("cuModuleLoadData", self.code.read() + b"\0")
        except DriverError as error:
            if error.status not in _UNSUITABLE_CODE:
                raise
            release = self.code.details.get("cuda")
            need = f"a driver for CUDA {release} or later" if release else "a later driver"
            raise ArtifactError(
                f"{self.name} needs {need}, and this one, for CUDA {self.context.api.version}, "
                f"refused its {self.code.format} for {self.code.target}: {error}"
            ) from None
        weakref.finalize(self, self.unused_modules.append, module)
        return _Function(self.context, module, self.code.symbol)


class _Lazy:
    """A launch that is made when `choosing` first picks it, so that no other version is loaded."""

    def __init__(self, make: Callable[[], Launch]) -> None:
        self._made = cache(make)

    def pick(self, values: Sequence[Any]) -> Launch:
        return self._made()

    def __call__(self, *stream_and_values: Any) -> None:
        self._made()(*stream_and_values)


class PrecompiledExecutable(Executable):
    """A stage's artifacts for one GPU: its specialisations, and last its general version."""

    def __init__(
        self,
        context: CudaContext,
        program: Program,
        capability: int,
        limits: Limits,
        unused_modules: deque[Any],
    ) -> None:
        self._context, self._program, self._limits = context, program, limits
        files = [(code.format, code.target) for code in program.code]
        if not (usable := best_targets(files, capability)):
            raise ArtifactError(
                f"{program.name} cannot run on this sm_{capability} GPU: it needs {_needs(files)}"
            )
        self._versions = [
            _Version(context, program.name, code, unused_modules)
            for code in program.code
            if (code.format, code.target) == usable[0]
        ]
        general = self._versions[-1]
        if "threads" not in general.code.details:
            self.max_threads = general.function.max_threads

    def bind(self, grid: Dim3, block: Dim3, shared_bytes: int) -> Launch:
        def on_first_use(version: _Version) -> Launch:
            return _Lazy(partial(self._launcher, version, grid, block, shared_bytes))

        *special, general = self._versions
        if not special:
            return self._launcher(general, grid, block, shared_bytes)
        geometry = Geometry(grid, block, shared_bytes, self._limits.compute_units)
        guards = [(Guard(version.code.details["guard"]), version) for version in special]
        guarded = [(g, on_first_use(version)) for g, version in guards if g.allows_shape(geometry)]
        return choosing(guarded, on_first_use(general), geometry)

    def _prepared(self, version: _Version, shared_bytes: int) -> _Function:
        """The entry point, once it has been allowed what it needs of the GPU."""
        function = version.function
        function.allow_shared(self._program.name, shared_bytes, self._limits.shared_bytes)
        if version.code.details.get("cluster", 1) > _PORTABLE_CLUSTER:
            keys = self._context.api.bindings.CUfunction_attribute
            key = keys.CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED
            self._context.call("cuFuncSetAttribute", function.handle, key, 1)
        return function

    def _launcher(self, version: _Version, grid: Dim3, block: Dim3, shared_bytes: int) -> Launch:
        details, name = version.code.details, self._program.name
        shared_bytes += details.get("dynamic_shared_bytes", 0)
        block = (details["threads"], 1, 1) if "threads" in details else block
        function = self._prepared(version, shared_bytes)
        if math.prod(block) > function.max_threads:
            raise LaunchError(
                f"{name} has {math.prod(block)} threads in a block, and its registers leave room "
                f"for {function.max_threads}"
            )
        cluster, scratch_bytes = details.get("cluster", 1), details.get("scratch_bytes", 0)
        attributes = [(_COOPERATIVE, 1, 0, 0)] * details.get("cooperative", False)
        attributes += [(_DEPENDENT_LAUNCH, 1, 0, 0)] * details.get("dependent_launch", False)
        attributes += [(_CLUSTER, cluster, 1, 1)] * (cluster > 1)
        frame_layout = _Layout(self._program, details["arguments"])
        pack, arrange = frame_layout.pack, frame_layout.arrange

        def new_frame() -> tuple[Any, Any, Any]:
            buffer = (ctypes.c_uint64 * (frame_layout.size // 8 + 1))()
            start = ctypes.addressof(buffer)
            listed = start + _ATTRIBUTES if attributes else 0
            shape = grid[0] * cluster, *grid[1:], *block, shared_bytes
            _CONFIG.pack_into(buffer, 0, *shape, 0, listed, len(attributes))
            for number, attribute in enumerate(attributes):
                _ATTRIBUTE.pack_into(buffer, _ATTRIBUTES + number * _ATTRIBUTE.size, *attribute)
            places = [start + offset for offset in frame_layout.arguments]
            pointers = (ctypes.c_void_p * len(places))(*places)
            return memoryview(buffer), ctypes.byref(buffer), ctypes.byref(pointers)

        # The driver reads a frame while other threads run, so each launch has one to itself.
        frames = [new_frame()]
        api, context = self._context.api, self._context.handle
        push, pop, launch_kernel = api.push_context, api.pop_context, api.library.cuLaunchKernelEx
        handle = ctypes.c_void_p.from_param(int(function.handle))
        first, takes_grid = len(self._program.slots) - 2, details.get("grid_in_slots", False)

        def launch(*stream_and_values: Any) -> None:
            try:
                frame = frames.pop()
            except IndexError:
                frame = new_frame()
            buffer, config, pointers = frame
            _PACK_STREAM(buffer, _STREAM, stream_and_values[0])
            pack(buffer, _ARGUMENTS, *arrange(stream_and_values))
            if takes_grid:
                x, y, z = stream_and_values[first : first + 3]
                _PACK_GRID(buffer, 0, x * cluster, y, z)
            if not (status := push(context)):
                try:
                    status = launch_kernel(config, handle, pointers, None)
                finally:
                    pop(None)
            frames.append(frame)
            if status == _COOPERATIVE_TOO_LARGE:
                raise LaunchError(self._too_many_blocks(version, math.prod(block), shared_bytes))
            if status:
                # Naming `version` above also keeps its module loaded while this function lives.
                raise api.error(f"launching {name}", status)

        def launch_with_scratch(stream: int, *values: Any) -> None:
            size = scratch_bytes * cluster * math.prod(values[-3:] if takes_grid else grid)
            address = int(self._context.call("cuMemAllocAsync", size, stream or 1))
            try:
                launch(stream, *values, address)
            finally:
                self._context.call("cuMemFreeAsync", address, stream or 1)

        return launch_with_scratch if scratch_bytes else launch

    def _too_many_blocks(self, version: _Version, threads: int, shared_bytes: int) -> str:
        query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        each = int(self._context.call(query, version.function.handle, threads, shared_bytes))
        return (
            f"{self._program.name} has a barrier for the whole grid, so all its blocks must run at "
            f"once, and this GPU holds {each * self._limits.compute_units} blocks of {threads}"
        )


class _Layout:
    """Where in a launch's buffer the entry point's arguments are, and how slots get there."""

    def __init__(self, program: Program, arguments: Sequence[Any]) -> None:
        self.arguments: list[int] = []
        placed: list[tuple[int, int]] = []
        """Each slot that is used, after its offset."""
        # The address of the scratch memory is given after the slots.
        slots = [*program.slots, Slot(Scalar.U64)]
        end = 0
        for argument in arguments:
            if argument is None:
                self.arguments.append(_NULL)
                continue
            if not isinstance(argument, dict):
                slot = len(program.slots) if argument == "scratch" else argument
                argument = {"size": slots[slot].type.size, "members": [[0, slot]]}
            self.arguments.append(_ARGUMENTS + end)
            placed += sorted((end + offset, slot) for offset, slot in argument["members"])
            end = align(end + argument["size"], 8)
        self.size = _ARGUMENTS + end
        text, end = "<", 0
        for offset, slot in placed:
            alone = replace(program, slots=(slots[slot],)).layout
            text += f"{offset - end}x{alone.format[1:]}"
            end = offset + alone.size
        self.pack = struct.Struct(text).pack_into
        positions = [slot + 1 for _, slot in placed]
        self.arrange: Any = (
            operator.itemgetter(*positions)
            if len(positions) > 1
            else lambda values: [values[position] for position in positions]
        )


def _needs(files: Collection[tuple[str, str]]) -> str:
    """The GPUs that some artifacts serve, in words."""
    names = [
        f"sm_{target_number(target)}" + " or later" * (form == "ptx" and not target.endswith("a"))
        for form, target in sorted(set(files), key=lambda pair: (pair[0], target_number(pair[1])))
    ]
    return ", or ".join(dict.fromkeys(names))
