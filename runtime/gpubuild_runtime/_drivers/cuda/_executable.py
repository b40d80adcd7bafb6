"""Loads a kernel's code on a GPU, and makes the functions that launch it."""

from __future__ import annotations

import ctypes
import math
import struct
import weakref
from collections import deque
from collections.abc import Mapping
from typing import Any

from ..._format.guards import Condition, Geometry, Guard, choosing, sized_slots
from ..._format.guards_of_format_1 import Format1Guard
from ...driver import ArtifactError, Code, Dim3, Executable, Launch, LaunchError, Limits, Program
from ._context import CudaContext, DriverError
from ._targets import best_targets

_UNSUITABLE_CODE = (200, 209, 218, 221, 222, 223, 300)
"""The statuses with which a driver refuses code that is too new, or is for another GPU."""
_DEFAULT_SHARED_BYTES = 48 * 1024

# A launch's buffer holds a CUlaunchConfig, the arguments, and the grid that the caller asked for.
_SHAPE = struct.Struct("<7I")
_STREAM_OFFSET, _ARGUMENTS_OFFSET = 32, 56
_GRID = struct.Struct("<3I")


def load_module(context: CudaContext, program: Program, capability: int) -> tuple[Any, Code]:
    """Load the newest cubin that suits the GPU, or else have the driver compile the PTX."""
    files = {(c.format, c.target): c for c in program.code if c.format in ("cubin", "ptx")}
    reason = f"it was built for {', '.join(sorted({code.target for code in program.code}))}"
    for code in map(files.__getitem__, best_targets(files, capability)):
        try:
            return context.call("cuModuleLoadData", code.read() + b"\0"), code
        except DriverError as error:
            if error.status not in _UNSUITABLE_CODE:
                raise
            reason = f"the driver, for CUDA {context.api.version}, refused its code: {error}"
    raise ArtifactError(f"{program.name} cannot run on this sm_{capability} GPU: {reason}")


def _guard(specialisation: Mapping[str, Any], sizes: Mapping[int, int]) -> Condition:
    is_current = "steps" in specialisation["guard"]
    return (
        Guard(specialisation["guard"], sizes) if is_current else Format1Guard(specialisation, sizes)
    )


class _Function:
    """One entry point of a module."""

    def __init__(self, context: CudaContext, module: Any, symbol: str) -> None:
        self._context = context
        self._attributes = context.api.bindings.CUfunction_attribute
        self.handle = context.call("cuModuleGetFunction", module, symbol.encode())
        self.max_threads = self._get(self._attributes.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
        self.shared_bytes = self._get(self._attributes.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)

    @property
    def local_bytes(self) -> int:
        return self._get(self._attributes.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES)

    def _get(self, attribute: Any) -> int:
        return int(self._context.call("cuFuncGetAttribute", attribute, self.handle))

    def allow_shared(self, name: str, dynamic_bytes: int, most: int) -> None:
        """Let a launch have its shared memory, or refuse it if the device has less."""
        if (needed := self.shared_bytes + dynamic_bytes) > most:
            raise LaunchError(
                f"{name} needs {needed:,} bytes of shared memory, and this GPU gives a block "
                f"{most:,}"
            )
        if needed > _DEFAULT_SHARED_BYTES:
            # Opt in to all of it, so that no later launch can lower the allowance.
            attribute = self._attributes.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            allowance = most - self.shared_bytes
            self._context.call("cuFuncSetAttribute", self.handle, attribute, allowance)


class CudaExecutable(Executable):
    """A kernel's general version, and its specialised ones in order of preference."""

    def __init__(
        self,
        context: CudaContext,
        program: Program,
        capability: int,
        limits: Limits,
        unused_modules: deque[Any],
    ) -> None:
        self._context, self._program, self._limits = context, program, limits
        self._module, code = load_module(context, program, capability)
        weakref.finalize(self, unused_modules.append, self._module)
        self._is_from_ptx = code.format == "ptx"
        specialisations = code.details.get("variants", ())
        self.sized_slots = tuple(
            sorted({k for v in specialisations for k in sized_slots(v["guard"])})
        )
        sizes = {slot: k for k, slot in enumerate(self.sized_slots, len(program.slots))}
        self._specialisations = [
            (v["symbol"], tuple(v["merged"]), _guard(v, sizes)) for v in specialisations
        ]
        self._functions: dict[str, _Function] = {}
        self._general = self._function(code.symbol)
        if self._general.max_threads < limits.threads_per_block:
            self.max_threads = self._general.max_threads

    def _function(self, symbol: str) -> _Function:
        if symbol not in self._functions:
            self._functions[symbol] = _Function(self._context, self._module, symbol)
        return self._functions[symbol]

    def resident_blocks(self, threads: int) -> int:
        query = "cuOccupancyMaxActiveBlocksPerMultiprocessor"
        return int(self._context.call(query, self._general.handle, threads, 0))

    def bind(self, grid: Dim3, block: Dim3, shared_bytes: int) -> Launch:
        guarded: list[tuple[Condition, Launch]] = []
        geometry = Geometry(grid, block, shared_bytes, self._limits.compute_units)
        last, merged = self._general, (1, 1, 1)
        for symbol, factors, guard in self._specialisations:
            if not guard.allows_shape(geometry):
                continue
            function = self._function(symbol)
            if function.max_threads < math.prod(block):
                continue
            # A build leaves out of its cubins the versions that spill registers.
            if self._is_from_ptx and function.local_bytes > self._general.local_bytes:
                continue
            if not guard.slots:
                last, merged = function, factors
                break
            launch = self._launcher(function, grid, block, shared_bytes, factors)
            guarded.append((guard, launch))
        otherwise = self._launcher(last, grid, block, shared_bytes, merged)
        return choosing(guarded, otherwise, geometry)

    def _launcher(
        self, function: _Function, grid: Dim3, block: Dim3, shared_bytes: int, merged: Dim3
    ) -> Launch:
        function.allow_shared(self._program.name, shared_bytes, self._limits.shared_bytes)
        offsets, end = [], _ARGUMENTS_OFFSET
        for slot in self._program.slots:
            offsets.append(end + -end % slot.type.size)
            end = offsets[-1] + slot.type.size
        sizes = "x" * (-end % 8) + "Q" * len(self.sized_slots)  # Only the guards read them.
        end += struct.calcsize("<" + sizes)
        offsets += [end, end + 4, end + 8]  # Only a version that merges blocks takes these.
        real_grid = [-(-blocks // k) for blocks, k in zip(grid, merged, strict=True)]

        def new_frame() -> tuple[Any, Any, Any]:
            buffer = (ctypes.c_uint64 * (end // 8 + 2))()
            _SHAPE.pack_into(buffer, 0, *real_grid, *block, shared_bytes)
            _GRID.pack_into(buffer, end, *grid)
            start = ctypes.addressof(buffer)
            pointers = (ctypes.c_void_p * len(offsets))(*(start + offset for offset in offsets))
            return memoryview(buffer), ctypes.byref(buffer), ctypes.byref(pointers)

        # The driver reads a frame while other threads run, so each launch has one to itself.
        frames = [new_frame()]
        take, put_back = frames.pop, frames.append
        pack = struct.Struct("<Q16x" + self._program.layout.format[1:] + sizes).pack_into
        api, context = self._context.api, self._context.handle
        push, pop = api.push_context, api.pop_context
        launch_kernel = api.library.cuLaunchKernelEx
        handle = ctypes.c_void_p.from_param(int(function.handle))

        def launch(*stream_and_values: Any) -> None:
            try:
                frame = take()
            except IndexError:
                frame = new_frame()
            buffer, config, pointers = frame
            pack(buffer, _STREAM_OFFSET, *stream_and_values)
            if not (status := push(context)):
                try:
                    status = launch_kernel(config, handle, pointers, None)
                finally:
                    pop(None)
            put_back(frame)
            if status:
                # Naming `self` also keeps the module loaded for as long as this function lives.
                raise api.error(f"launching {self._program.name}", status)

        return launch
