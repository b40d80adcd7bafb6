"""The device code of one `.cu` file of a program: its image, its variables and its kernels."""

from __future__ import annotations

import contextlib
import ctypes
import io
import json
import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from .._device.device import Device
from .._errors import ArtifactError, LaunchError
from .._format.datatypes import DataType, leaves
from .._format.manifest import FILE_NAME, KernelEntry
from .._launch.stage import LoadedStage
from .._loading.bundle import Bundle
from ..driver import Dim3
from .errors import Code, CudaError
from .memory import Allocation, Box, Kind, ProgramMemory

_FORMAT = 1
_HEAP = "<heap>"
_ADDRESS_OF = "&"
_UNBOUNDED = 1 << 62

_libc = ctypes.CDLL(None)


def _word(address: int) -> int:
    return ctypes.c_uint64.from_address(address).value


def _images(address: int) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """The archive and the record of the image at an address, and of those that follow it."""
    while address and (size := _word(address + 8)):
        archive = zipfile.ZipFile(io.BytesIO(ctypes.string_at(address + 16, size)))
        if (record := json.loads(archive.read("module.json")))["format"] != _FORMAT:
            raise ArtifactError("another version of gpubuild built this program: build it again")
        yield archive, record
        address += 16 + size


@dataclass
class Variables:
    """Where the variables of a module are, or those of all that were linked on the device."""

    managed: dict[str, int] = field(default_factory=dict)
    """The host's own copy of each `__managed__` variable."""
    placed: dict[str, Allocation] = field(default_factory=dict)


class Module:
    """What the image at an address holds. `linked` is the address of the device link's images."""

    def __init__(self, image: int, linked: int, common: Variables) -> None:
        self._archive, record = next(_images(image))
        self._key = key = record["key"]
        if key:
            if (found := next((i for i in _images(linked) if i[1]["key"] == key), None)) is None:
                raise ArtifactError(
                    "code compiled with -dc must be linked by gpubuild cc, or with -dlink"
                )
            self._archive, record = found
        own = common if key else Variables()
        self.managed, self.placed = own.managed, own.placed
        self.kernels: dict[str, str] = record["kernels"]
        self.variables: dict[str, dict[str, Any]] = record["variables"]

    @cached_property
    def _entries(self) -> dict[str, Any]:
        listed = json.loads(self._archive.read(FILE_NAME))["kernels"] if self.kernels else ()
        return {entry["name"]: entry for entry in listed}

    @property
    def backends(self) -> set[str]:
        entries = map(KernelEntry.from_json, self._entries.values())
        return {backend for entry in entries for backend in entry.overloads[0].backends}

    def bundle(self, symbol: str) -> Bundle:
        entry = KernelEntry.from_json(self._entries[self.kernels[symbol]])
        return Bundle(entry, lambda file: self._archive.read(file.file))

    def variable_named(self, symbol: str) -> str | None:
        """The device's symbol for the host's. A static one has its file's key too."""
        return next((s for s in (f"{symbol}.{self._key}", symbol) if s in self.variables), None)

    def add_managed(self, symbol: str, host: int) -> None:
        self.managed[symbol] = host
        contents = bytes.fromhex(self.variables[symbol]["contents"])
        ctypes.memmove(host, contents, len(contents))

    def variable(self, symbol: str, memory: ProgramMemory) -> Allocation:
        """A variable's memory, which it gets at its first use."""
        if symbol not in self.placed:
            about = self.variables[symbol]
            size = max(about["size"], 1)
            if symbol in self.managed:
                start = self.managed[symbol]
                self.placed[symbol] = memory.find(start) or memory.register(start, size)
                return self.placed[symbol]
            made = self.placed[symbol] = memory.allocate(size, Kind.DEVICE)
            data = np.frombuffer(bytearray.fromhex(about["contents"]) or bytearray(size), np.uint8)
            for offset, target, addend in about["pointers"]:
                struct.pack_into(
                    "Q", data.data, offset, self.variable(target, memory).start + addend
                )
            boxes = (Box(start, size, size) for start in (made.start, data.ctypes.data))
            memory.copy(next(boxes), next(boxes), (1, 1, size), True, False)
        return self.placed[symbol]


def _reader(datatype: DataType) -> Callable[[int], tuple[Any, ...]]:
    """What gives the scalars of the value at an address."""
    text, end = "=", 0
    for leaf in leaves(datatype):
        code = leaf.type.dtype.char
        text += f"{leaf.offset - end}x{ {'l': 'q', 'L': 'Q'}.get(code, code) }"
        end = leaf.offset + leaf.type.size
    unpack = struct.Struct(text).unpack
    return lambda address: unpack(ctypes.string_at(address, end))


class _CStdout(io.TextIOBase):
    """So that a kernel's `printf` keeps its place among the host's."""

    def write(self, text: str) -> int:
        stream = ctypes.c_void_p.in_dll(_libc, "stdout")
        _libc.fputs(text.encode(errors="replace"), stream)
        return len(text)


class Kernel:
    """A kernel that is loaded on the program's device."""

    def __init__(self, module: Module, symbol: str, device: Device, memory: ProgramMemory) -> None:
        bundle = module.bundle(symbol)
        [overload] = bundle.entry.overloads
        self._module, self._memory, self.name = module, memory, bundle.entry.name
        self._parameters, self._processor = overload.parameters, device._processor
        self._blocks: set[Dim3] = set()
        """The shapes that it has been launched with."""
        if (backend := device._backend) not in overload.backends:
            reason = overload.omitted.get(backend, f"build it with `--backend {backend}`")
            raise ArtifactError(f"{self.name} is not built for {device.name}: {reason}")
        self.stage = LoadedStage(bundle, overload.stages[0], device, defers=False)
        self._readers = {
            k: _reader(p.type) for k, p in enumerate(self._parameters) if p.kind == "value"
        }
        self._prints = not all(message.is_error for message in overload.stages[0].messages)

    def launch(self, arguments: int, grid: Dim3, block: Dim3, shared_bytes: int) -> None:
        """`arguments` is the address of the addresses of the arguments."""
        try:
            if not math.prod(grid):
                raise LaunchError(f"cannot launch {self.name}: a grid of {grid} has no blocks")
            launch = self.stage.bind(
                grid, block, shared_bytes or int(self.stage.stage.dynamic_shared)
            )
        except LaunchError as error:
            raise CudaError(Code.INVALID_CONFIGURATION, error) from None
        is_new = block not in self._blocks
        self._blocks.add(block)
        memory, mirrors = self._memory, dict[Allocation, bool]()
        # All come first, since placing one variable may move the heap.
        pointers = {
            parameter.name: self._pointer(k, arguments, mirrors)
            for k, parameter in enumerate(self._parameters)
            if parameter.kind == "pointer"
        }
        values: list[Any] = []
        sizes = {}
        for k, parameter in enumerate(self._parameters):
            if parameter.kind == "pointer":
                address, sizes[len(values)] = pointers[parameter.name]
                values.append(address and memory.on_device(address))
            elif parameter.name.startswith(_ADDRESS_OF):
                values.append(pointers[parameter.name[1:]][0])
            else:
                values += self._readers[k](_word(arguments + 8 * k))
        memory.synchronise_mirrors(mirrors, to_device=True)
        with contextlib.redirect_stdout(_CStdout()) if self._prints else contextlib.nullcontext():
            launch(0, *values, *(sizes[slot] for slot in self.stage.sized_slots))
        if is_new:  # A driver may compile on its own threads, which must not outlast this call.
            self._processor.synchronize(0)
        memory.synchronise_mirrors(
            (m for m, written in mirrors.items() if written), to_device=False
        )

    def _pointer(self, k: int, arguments: int, mirrors: dict[Allocation, bool]) -> tuple[int, int]:
        """The address that a kernel uses, and the bytes from there on. It adds to `mirrors`."""
        parameter, memory = self._parameters[k], self._memory
        if parameter.name == _HEAP:
            for each in memory.allocations.values():
                if each.mirror and each.kind is not Kind.PINNED:
                    mirrors[each] = mirrors.get(each, False) or parameter.written
            return memory.origin, _UNBOUNDED
        if parameter.state:
            address = self._module.variable(parameter.state.key, memory).start
        else:
            position, offset = parameter.inside or (k, 0)
            address = _word(_word(arguments + 8 * position) + offset)
        if (found := memory.find(address)) is None:
            if not address or memory.reaches(address):
                return address, address and _UNBOUNDED
            if parameter.optional:
                return 0, 0
            problem = f"{self.name}: argument {parameter.name!r} is not a device's address"
            raise CudaError(Code.ILLEGAL_ADDRESS, problem)
        if found.kind is not Kind.DEVICE:
            memory.expose(found)
            if found.mirror:
                mirrors[found] = mirrors.get(found, False) or parameter.written
        offset = address - found.start
        return (found.mirror or found.start) + offset, found.size - offset
