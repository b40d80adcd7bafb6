"""Compiles IR with chosen options, and launches it straight through the driver."""

from pathlib import Path

import numpy as np

from gpubuild import ir
from gpubuild.plugin import Code, Context, Program
from gpubuild_cpu import CpuBackend
from gpubuild_runtime._drivers.cpu import CpuDriver
from gpubuild_runtime.driver import Slot

HERE = ir.Location("test")
(PROCESSOR,) = CpuDriver().processors()


def context(draft=False, **options):
    defaults = {option.name: option.default for option in CpuBackend.options}
    return Context(Path(), defaults | options, Path(), draft=draft)


def program_of(kernel, artifact, path=None):
    slots = tuple(
        Slot(ir.U64, True) if isinstance(slot.type, ir.Pointer) else Slot(slot.type)
        for slot in kernel.slots
    )
    code = Code(
        artifact.format,
        artifact.target,
        artifact.symbol,
        artifact.details,
        lambda: artifact.data,
        path,
    )
    return Program(kernel.name, slots, (code,))


def slot_values(arguments):
    """The slots for some arguments. An array fills a pointer parameter."""
    return [a.ctypes.data if isinstance(a, np.ndarray) else a for a in arguments]


def load(kernel, artifact):
    """A function of a grid, a block and the arguments."""
    executable = PROCESSOR.load(program_of(kernel, artifact))

    def launch(grid, block, *arguments):
        executable.bind(grid, block, 0)(0, *slot_values(arguments))

    return launch
