"""Specialises a WGSL shader for a launch, binds its arguments and dispatches it.

The backend's `_shader.py` describes the shaders.
"""

from __future__ import annotations

import math
import re
import struct
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from ...driver import ArtifactError, Code, Dim3, Executable, Launch, LaunchError, Program, Slot
from ..opaque import buffer_number
from ._queue import FEATURES, Command, Queue

_BINDING_ALIGNMENT = 256
_LARGEST_BINDING = 2**31 - 8
"""Shaders count bytes in 32 bits."""
_CELL = 8

# Mesa's software devices silently end every loop once a thread has made 65,535 iterations in all.
# After the kernel, a loop that should run 50 times finds out.
_LOOP_WATCH = """
    var turns = 0u;
    loop {
        turns += 1u;
        if turns * turns >= gb_arguments.gb_zero + 2500u { break; }
    }
    if turns != gb_arguments.gb_zero + 50u { gb_cut_short = 1u; }
}

@group(0) @binding(NUMBER) var<storage, read_write> gb_cut_short: u32;
"""


class _Window(NamedTuple):
    """The part of a buffer that is bound."""

    buffer: Any
    start: int
    end: int


def _layout(slots: Sequence[Slot]) -> struct.Struct:
    text = "<5i"
    for slot in slots:
        if slot.is_address:
            text += "ii"
        elif slot.type.bits == 64:
            text += (
                "x" * (struct.calcsize(text) % 8)
                + {"i": "q", "u": "Q", "f": "d"}[slot.type.value[0]]
            )
        elif slot.type.is_float:
            text += "f" if slot.type.bits == 32 else "exx"
        else:
            text += "i" if slot.type.is_signed else "I"
    return struct.Struct(text + "x" * (-struct.calcsize(text) % 16))


class WgpuExecutable(Executable):
    """A kernel on one device."""

    def __init__(self, queue: Queue, program: Program) -> None:
        self._queue, self._name, self._slots = queue, program.name, program.slots
        self._code = {code.target: code for code in program.code}
        self._details = details = self._code["distinct"].details
        self._layout = _layout(program.slots)
        self._pipeline = cache(self._compile)
        self._limits = limits = queue.adapter.limits
        self._is_llvmpipe = "llvmpipe" in queue.name
        self._watches_loops = details["loops"] and self._is_llvmpipe
        self._require(details["features"])
        most = limits["max-storage-buffers-per-shader-stage"]
        most -= self._is_llvmpipe + self._watches_loops
        if len(details["bindings"]) > most:
            raise ArtifactError(
                f"{program.name} uses {len(details['bindings'])} arrays, and {queue.name} can "
                f"bind only {most}"
            )
        with queue as device:
            self._own: dict[str, Any] = {}
            if tables := self._code.get("tables"):
                self._own["tables"] = queue.new_buffer(len(contents := tables.read()))
                device.queue.write_buffer(self._own["tables"], 0, contents)
            if details["grid_bytes"]:
                self._own["grid"] = queue.new_buffer(details["grid_bytes"])

    def _require(self, features: Sequence[str]) -> None:
        for feature in features:
            if feature not in self._queue.adapter.features:
                raise ArtifactError(
                    f"{self._name} cannot run here: {self._queue.name} does not support "
                    f"{FEATURES.get(feature, 'a feature')} ({feature})"
                )

    def _fastest(self, block: Dim3) -> Code:
        """The last shader for distinct buffers that the device can run."""

        def suits(code: Code) -> bool:
            features = set(code.details["features"])
            return features <= self._queue.adapter.features and (
                "subgroup" not in features or self._queue.has_warps(block)
            )

        shaders = [c for c in self._code.values() if c.target not in ("overlapping", "tables")]
        return next(filter(suits, reversed(shaders)))

    def _compile(self, block: Dim3, shared_bytes: int, owners: tuple[int, ...]) -> Any:
        """`owners` has, for each binding, the first one that is to the same buffer."""
        overlaps = len(set(owners)) < len(owners)
        code = self._code["overlapping"] if overlaps else self._fastest(block)
        self._require(code.details["features"])
        constants: dict[str, object] = {f"block_{a}": n for a, n in zip("xyz", block, strict=True)}
        constants["dynamic_bytes"] = shared_bytes
        source = _merged(code, owners)
        for scalar in ("f32", "f64"):
            if f"if gb_flushes_{scalar}" in source:
                constants[f"flushes_{scalar}"] = str(self._queue.flushes(scalar)).lower()
        for name, value in constants.items():
            source = re.sub(rf"(?m)^(const gb_{name}: \w+ = )\w+", rf"\g<1>{value}", source)
        if self._is_llvmpipe:  # It would compile uniforms in, and see through the shader's zero.
            source = source.replace("var<uniform>", "var<storage, read>")
        if self._watches_loops:
            watch = _LOOP_WATCH.replace("NUMBER", str(len(owners) + 1))
            source = source.rstrip().removesuffix("}") + watch
        return self._queue.pipeline(source)

    def bind(self, grid: Dim3, block: Dim3, shared_bytes: int) -> Launch:
        emulation = self._details["thread_bytes"] * math.prod(block)
        total = self._details["shared_bytes"] + shared_bytes + emulation
        if total > (most := self._limits["max-compute-workgroup-storage-size"]):
            raise LaunchError(
                f"cannot launch {self._name}: it needs {total} bytes of shared memory, {emulation} "
                f"of them for warp operations and sums, and the device's limit is {most}"
            )

        def launch(stream: int, *values: Any) -> None:
            with self._queue as device:
                self._queue.add(stream, *self._commands(device, grid, block, shared_bytes, values))

        return launch

    def _commands(
        self, device: Any, grid: Dim3, block: Dim3, shared_bytes: int, values: Sequence[Any]
    ) -> list[Command]:
        queue, described = self._queue, self._details["bindings"]
        windows = [self._window(binding, values) for binding in described]
        owners = tuple(range(len(windows)))
        if "overlapping" in self._code:
            buffers = [id(window.buffer) for window in windows]
            owners = tuple(map(buffers.index, buffers))
        for owner, (buffer, start, end) in zip(owners, tuple(windows), strict=True):
            whole = windows[owner]
            windows[owner] = _Window(buffer, min(whole.start, start), max(whole.end, end))
        bindings = {
            owner + 1: (windows[owner].buffer, windows[owner].start, self._size(owner, windows))
            for owner in owners
        }
        starts = {
            binding["slots"][0]: windows[owner].start
            for binding, owner in zip(described, owners, strict=True)
            if "slots" in binding
        }
        fields = self._fields(values, starts)
        pipeline = self._pipeline(block, shared_bytes, owners)
        commands, after = [], []
        if self._watches_loops:
            status = queue.new_buffer(4)
            bindings[len(owners) + 1] = status, 0, 4
            after.append(Command(after=lambda: self._check_loops(device, status)))
        widest = self._limits["max-compute-workgroups-per-dimension"]
        for first in range(0, grid[0], widest):
            data = self._layout.pack(0, first, *grid, *fields)
            uniform = device.create_buffer_with_data(data=data, usage="UNIFORM|STORAGE")
            part = min(grid[0] - first, widest), *grid[1:]
            commands.append(
                Command(queue.dispatch(pipeline, {0: (uniform, 0, len(data)), **bindings}, part))
            )
        return commands + after

    def _window(self, binding: Mapping[str, Any], values: Sequence[Any]) -> _Window:
        if binding["kind"] != "argument":
            buffer = self._own[binding["kind"]]
            return _Window(buffer, 0, buffer.size)
        address, *extents = (values[slot] for slot in binding["slots"])
        # An empty array may have no buffer, or start at the end of one.
        buffer, offset = self._queue.addresses.find(address) or (self._queue.new_buffer(_CELL), 0)
        end = offset + math.prod(extents) * binding["element_bytes"] if extents else buffer.size
        start = min(offset, buffer.size - _CELL)
        start -= start % _BINDING_ALIGNMENT
        return _Window(buffer, start, min(max(end + -end % _CELL, start + _CELL), buffer.size))

    def _size(self, number: int, windows: Sequence[_Window]) -> int:
        size = windows[number].end - windows[number].start
        if size > (most := min(self._limits["max-storage-buffer-binding-size"], _LARGEST_BINDING)):
            name = self._details["bindings"][number].get("parameter")
            raise LaunchError(
                f"cannot launch {self._name}: {f'argument {name!r}' if name else 'its own memory'} "
                f"spans {size:,} bytes, and {self._queue.name} can bind only {most:,} at once"
            )
        return size

    def _fields(self, values: Sequence[Any], starts: Mapping[int, int]) -> list[Any]:
        """The slots' part of the uniform buffer. `starts` has the offset of each one's binding."""
        fields: list[Any] = []
        for number, (slot, value) in enumerate(zip(self._slots, values, strict=True)):
            if slot.is_address:
                _, offset = self._queue.addresses.find(value) or (None, 0)
                start = starts.get(number, offset - offset % _BINDING_ALIGNMENT)
                fields += offset - start, buffer_number(value)
            else:
                fields.append(value)
        return fields

    def _check_loops(self, device: Any, status: Any) -> None:
        if any(device.queue.read_buffer(status)):
            device.queue.write_buffer(status, 0, bytes(4))
            raise LaunchError(
                f"{self._name} was cut short, and its results are wrong: {self._queue.name} ends "
                "a thread's loops after 65,535 iterations in all; give each thread less work"
            )


def _merged(code: Code, owners: Sequence[int]) -> str:
    """A shader in which each binding that is not its own owner has become that owner."""
    source, names = code.read().decode(), [binding["name"] for binding in code.details["bindings"]]
    for number, owner in enumerate(owners):
        if owner != number:
            source = re.sub(rf"(?m)^@group\(0\) @binding\({number + 1}\).*\n", "", source)
            source = re.sub(rf"\b{names[number]}\[", f"{names[owner]}[", source)
    return source
