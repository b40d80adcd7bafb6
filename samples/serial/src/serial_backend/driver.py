"""A device with memory of its own, as a GPU has, which finishes each call before it returns."""

import ctypes
import tempfile
from typing import Any

import numpy as np

from gpubuild_runtime.driver import Dim3, Driver, Executable, Launch, Processor, Program


class SerialExecutable(Executable):
    def __init__(self, program: Program) -> None:
        (code,) = program.code
        with tempfile.NamedTemporaryFile(suffix=".so") as file:  # The wheel may still be zipped.
            file.write(code.read())
            file.flush()
            self.function = ctypes.CDLL(file.name)[code.symbol]
        self.pack = program.layout.pack

    def bind(self, grid: Dim3, block: Dim3, shared_bytes: int) -> Launch:
        shape = (ctypes.c_int * 6)(*grid, *block)
        return lambda stream, *values: self.function(self.pack(*values), shape)


class SerialProcessor(Processor):
    description = "one thread at a time"
    is_gpu = False

    def __init__(self) -> None:
        self.memory: dict[int, np.ndarray[Any, Any]] = {}

    def load(self, program: Program) -> Executable:
        return SerialExecutable(program)

    def allocate(self, size: int) -> int:
        memory = np.empty(size + 64, np.uint8)
        address = memory.ctypes.data + -memory.ctypes.data % 64
        self.memory[address] = memory
        return address

    def free(self, address: int) -> None:
        del self.memory[address]

    def upload(self, address: int, source: np.ndarray[Any, Any], stream: int) -> None:
        ctypes.memmove(address, source.ctypes.data, source.nbytes)

    def download(self, target: np.ndarray[Any, Any], address: int, stream: int) -> None:
        ctypes.memmove(target.ctypes.data, address, target.nbytes)


class SerialDriver(Driver):
    interface_version = 1
    backend = "serial"

    def processors(self) -> list[Processor]:
        return [SerialProcessor()]
