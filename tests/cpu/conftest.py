"""Fixtures that compile and launch IR with each instruction set that can be tried here."""

import dataclasses
import math
import shutil
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest

from cpu import harness
from gpubuild_cpu._library import build_library
from gpubuild_cpu._targets import PLATFORMS, find_platform, runs_here

X86 = PLATFORMS["linux-x86_64"]
# The platform, the C compiler and the emulator. `qemu64` has nothing newer than SSE3.
EMULATED = {
    "qemu64": (X86, "x86_64-linux-gnu-gcc", ["qemu-x86_64", "-cpu", "qemu64"]),
    "aarch64": (
        PLATFORMS["linux-aarch64"],
        "aarch64-linux-gnu-gcc",
        ["qemu-aarch64", "-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"],
    ),
    "riscv64": (
        PLATFORMS["linux-riscv64"],
        "riscv64-linux-gnu-gcc",
        ["qemu-riscv64", "-L", "/usr/riscv64-linux-gnu"],
    ),
}


def _native(name):
    target = find_platform("native")
    level = next((level for level in target.levels if level.name == name), target.levels[-1])
    if not runs_here(level):
        # The same choices of code, which LLVM then spells in the instructions that there are.
        best = next(filter(runs_here, target.levels))
        level = dataclasses.replace(
            level, cpu=best.cpu, features=best.features, needs=(), rounds=best.rounds
        )
    return lambda kernel, optimise=True: harness.load(
        kernel, build_library(kernel, target, [level], optimise)
    )


def _emulated(name, folder):
    target, compiler, emulator = EMULATED[name]
    for tool in (compiler, emulator[0]):
        if not shutil.which(tool):
            pytest.skip(f"needs {tool}")
    program, library = folder / "harness", folder / "kernel.so"
    subprocess.run([compiler, Path(__file__).with_name("harness.c"), "-o", program], check=True)

    def load(kernel, optimise=True):
        artifact = build_library(kernel, target, target.levels[-1:], optimise)
        layout = harness.program_of(kernel, artifact).layout

        def launch(grid, block, *arguments):
            arrays = [a for a in arguments if isinstance(a, np.ndarray)]
            pieces = [a.tobytes() + bytes(-a.nbytes % 8) for a in arrays]
            offsets = np.cumsum([512, *map(len, pieces[:-1])]).tolist()
            head = struct.pack("8i", *grid, *block, 0, 1)
            head += layout.pack(*offsets, *arguments[len(arrays) :])
            library.write_bytes(artifact.data)
            words = [library, artifact.symbol, str(math.prod(grid)), str(len(arrays))]
            image = subprocess.check_output(
                [*emulator, program, *words], input=head.ljust(512) + b"".join(pieces), timeout=60
            )
            for array, offset in zip(arrays, offsets, strict=True):
                array[...] = np.frombuffer(image, array.dtype, array.size, offset).reshape(
                    array.shape
                )

        return launch

    return load


@pytest.fixture(scope="session", params=["avx512", "avx2", "baseline"])
def load_natively(request):
    """Compiles a kernel, and gives a function of a grid, a block and the arguments."""
    return _native(request.param)


@pytest.fixture(scope="session", params=["avx512", "avx2", *EMULATED])
def load(request, tmp_path_factory):
    """As `load_natively`, on other processors too. Arrays must come first among the arguments."""
    if request.param in EMULATED:
        return _emulated(request.param, tmp_path_factory.mktemp(request.param))
    return _native(request.param)
