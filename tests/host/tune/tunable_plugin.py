"""A backend with choices, and a device for it whose clock only counts, so that no test is timed.

Whatever its source, a kernel `(x, y)` adds x to y. `TOY_WAYS` lists its choices.
"""

import ctypes
import json
import os

import numpy as np

from gpubuild import ir
from gpubuild.plugin import (
    Artifact,
    Backend,
    Driver,
    Executable,
    Processor,
    SourceError,
    hookimpl,
)

SPEEDS = {"usual": 1.0, "slow": 0.5, "quick": 2.0, "wrong": 9.0, "narrow": 3.0}


def artifact(way, target):
    return Artifact("txt", target, way.encode(), "entry")


class Tunable(Backend):
    name = "tunable"
    interface_version = 0
    capabilities = frozenset(ir.Capability)

    def compile(self, kernel, context):
        return [artifact("usual", target) for target in ("old", "new")]

    def choices(self, kernel, grid, block, limits, context):
        return [{"way": way} for way in json.loads(os.environ["TOY_WAYS"])]

    def compile_choice(self, kernel, choice, target, context):
        if choice.get("way") not in (*SPEEDS, "crash"):
            raise SourceError("there is no such way")
        return [artifact(choice["way"], target)]


def floats(address, count):
    return np.frombuffer((ctypes.c_float * count).from_address(address), np.float32)


class CountedLoop(Executable):
    def __init__(self, device, way):
        self.device, self.way = device, way

    def bind(self, grid, block, shared_bytes):
        def launch(stream, x, x_count, y, y_count, *reports):
            if self.way == "crash":
                os._exit(3)
            # The narrow way is quick only for a few elements.
            speed = 0.9 if self.way == "narrow" and y_count > 100 else SPEEDS[self.way]
            if "TOY_OVERLAP" in os.environ and (y - x, x % 16) != (4, 4):
                speed = 1.0
            self.device.clock += y_count / speed
            noise = self.device.clock if "TOY_NOISE" in os.environ else 0
            floats(y, y_count)[:] += floats(x, x_count)[:y_count] + (self.way == "wrong") + noise

        return launch


class Clocked(Processor):
    description = "Abacus"

    def __init__(self):
        self.clock, self.memory = 0.0, {}

    def load(self, program):
        return CountedLoop(self, program.code[-1].read().decode())

    def allocate(self, size):
        block = np.zeros(size + 64, np.uint8)
        self.memory[address := block.ctypes.data + -block.ctypes.data % 64] = block
        return address

    def free(self, address):
        del self.memory[address]

    def upload(self, address, source, stream):
        ctypes.memmove(address, source.ctypes.data, source.nbytes)

    def download(self, target, address, stream):
        ctypes.memmove(target.ctypes.data, address, target.nbytes)

    def record_event(self, stream):
        return self.clock


class Abacus(Driver):
    interface_version = 0
    backend = "tunable"

    def processors(self):
        return [Clocked()]


@hookimpl
def gpubuild_backends():
    return [Tunable()]
