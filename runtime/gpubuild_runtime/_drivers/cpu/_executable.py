"""A loaded kernel: the choice of its entry point, and the plan for each shape of launch."""

from __future__ import annotations

import ctypes
import math
import struct
from typing import Any

from ...driver import ArtifactError, Code, Dim3, Executable, Launch, Program
from ._loader import open_library
from ._machine import has_features, platform_name
from ._memory import ALIGNMENT, Buffer
from ._pool import Plan, Pool

_ABI = 1
_Entry = ctypes.CFUNCTYPE(
    None, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64
)

# Work is counted in statements that threads run. A core does a few thousand in a microsecond.
_TINY_LAUNCH = 100_000
_LONG_LAUNCH = 4_000_000
_WORK_BETWEEN_CHECKS = 50_000
_LONGEST_ROW = 4096
_CHUNKS_PER_THREAD = 32


class CpuExecutable(Executable):
    """The best entry point that this processor can run."""

    def __init__(self, program: Program, pool: Pool) -> None:
        code = _choose_code(program)
        self._details, self._pool = code.details, pool
        entries = code.details["entries"]
        self._entry = next((e for e in entries if has_features(e["needs"])), None) or {}
        if not self._entry:
            raise ArtifactError(
                f"{program.name} was built for another machine's processor, which has "
                f"{', '.join(entries[-1]['needs'])}: run `gpubuild build`"
            )
        self._library = open_library(code, program.name)
        try:
            self._function = _Entry((self._entry["symbol"], self._library))
        except AttributeError as error:
            raise ArtifactError(f"cannot load the CPU code of {program.name}: {error}") from None
        self._layout = layout = program.layout
        if code.details["grid_bytes"]:
            self._layout = struct.Struct(f"{layout.format}{-layout.size % 8}xQ")
        self._integer_slots = [
            k
            for k, slot in enumerate(program.slots)
            if slot.type.is_integer and not slot.is_address
        ]

    def bind(self, grid: Dim3, block: Dim3, shared_bytes: int) -> Launch:
        grid, block = (_swapped(extents, self._details["lane_axis"]) for extents in (grid, block))
        cost = self._details["cost"]
        is_tiny = cost is not None and cost * math.prod(grid + block) <= _TINY_LAUNCH
        merged = self._merged_blocks(grid, block, is_tiny) if self._details["blocks_merge"] else 1
        units = -(-grid[0] // merged) * grid[1] * grid[2]
        unit = (merged * block[0], block[1], block[2])
        shape = struct.pack("8i", *grid, *block, shared_bytes, merged)
        scratch_bytes = self._scratch_bytes(unit, shared_bytes)
        if is_tiny or units == 1:
            launch = self._launch_here(shape, units, scratch_bytes)
        else:
            launch = self._launch_in_pool(shape, units, scratch_bytes, math.prod(unit))
        grid_bytes = self._details["grid_bytes"]

        def launch_with_grid_memory(stream: int, *values: Any) -> None:
            memory = Buffer(grid_bytes)
            launch(stream, *values, memory.address)

        return launch_with_grid_memory if grid_bytes else launch

    def _launch_here(self, shape: bytes, units: int, scratch_bytes: int) -> Launch:
        pack, function, pool = self._layout.pack, self._function, self._pool

        def launch(stream: int, *values: Any) -> None:
            function(shape, pack(*values), None, 0, units)

        def launch_with_scratch(stream: int, *values: Any) -> None:
            scratch = pool.borrow(scratch_bytes)
            function(shape, pack(*values), scratch.address, 0, units)
            pool.give_back(scratch)

        return launch_with_scratch if scratch_bytes else launch

    def _launch_in_pool(self, shape: bytes, units: int, scratch_bytes: int, threads: int) -> Launch:
        pack, pool, cost = self._layout.pack, self._pool, self._details["cost"]
        step = 1 if cost is None else _WORK_BETWEEN_CHECKS // (cost * threads + 1) + 1
        chunk = max(units // (pool.threads * _CHUNKS_PER_THREAD), step)
        entry = ctypes.cast(self._function, ctypes.c_void_p).value or 0
        plan = Plan(self._library, entry, shape, units, chunk, step, scratch_bytes)

        def launch(stream: int, *values: Any) -> None:
            if plan.is_long is None:
                # Nothing is timed yet. Loops mostly run up to an extent or an integer argument.
                trips = max((abs(values[k]) for k in self._integer_slots), default=1)
                plan.is_long = (cost or trips) * threads * units > _LONG_LAUNCH
            pool.run(plan, pack(*values))

        return launch

    def _merged_blocks(self, grid: Dim3, block: Dim3, is_tiny: bool) -> int:
        """How many neighbours along x run as one block, which fills vectors and lengthens rows."""
        width: int = self._entry["width"]
        filling = width // math.gcd(width, block[0]) if block[0] < 8 * width else 1
        share = max(math.prod(grid) // self._pool.threads, 1)
        if self._details["cost"] is None:
            # Threads that loop often share data with those near them, so keep the tiles compact.
            return min(filling, -(-2 * width // block[0]), share, grid[0])
        longest = _LONGEST_ROW // block[0]
        if not is_tiny:
            longest = min(longest, share // _CHUNKS_PER_THREAD)
        return min(max(longest // filling, 1) * filling, grid[0])

    def _scratch_bytes(self, block: Dim3, dynamic_bytes: int) -> int:
        gangs = 1
        if self._details["suspends"]:
            gangs = -(-block[0] // self._entry["width"]) * block[1] * block[2]
        shared = self._details["block_bytes"] + dynamic_bytes
        return int(shared + -shared % ALIGNMENT + gangs * self._entry["gang_bytes"])


def _swapped(extents: Dim3, axis: int) -> Dim3:
    """The extents as the code sees them, with the axis of its vectors' lanes first."""
    x, y, z = extents
    return (extents, (y, x, z), (z, y, x))[axis]


def _choose_code(program: Program) -> Code:
    here = platform_name()
    code = next((code for code in program.code if code.target == here), None)
    if code is None:
        built = " and ".join(code.target for code in program.code)
        raise ArtifactError(f"the CPU code of {program.name} is for {built}, and this is {here}")
    if code.details.get("abi") != _ABI:
        raise ArtifactError(f"the CPU code of {program.name} needs a newer gpubuild")
    return code
