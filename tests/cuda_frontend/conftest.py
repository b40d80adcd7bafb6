"""Builds `.cu` files with gpubuild, and on a GPU with nvcc too, so that one test checks both.

A machine with a GPU and no clang can use the folder that GPUBUILD_TEST_CUDA_BUILT names, after a
machine with clang has filled it.
"""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpubuild as gb

SOURCES = sorted((Path(__file__).parent / "sources").glob("*.cu"))
BASELINE = Path(__file__).parents[2] / "benchmarks/suite/baseline.cu"


@pytest.fixture(scope="session")
def build(tmp_path_factory):
    @functools.cache
    def build(backend):
        kept = os.environ.get("GPUBUILD_TEST_CUDA_BUILT")
        folder = Path(kept or tmp_path_factory.mktemp("cuda"), backend)
        if not folder.exists():
            command = ["compile", *SOURCES, BASELINE, "-o", folder, "--backend", backend]
            subprocess.run([sys.executable, "-m", "gpubuild", *command], check=True)
        return gb.load(folder)

    return build


class Nvcc:
    """nvcc's code for a kernel, launched as ours is."""

    def __init__(self, cubins, ours):
        self.cupy, self.ours = pytest.importorskip("cupy"), ours
        self.parameters = ours.parameters
        stem = ours.name.partition("<")[0].rpartition(".")[2]
        for cubin in cubins:
            symbols = subprocess.check_output(["cuobjdump", "-elf", cubin], text=True).split()
            for symbol in sorted({s.removeprefix(".text.") for s in symbols if s[:6] == ".text."}):
                plain = subprocess.check_output(["c++filt", symbol], text=True)
                if plain.split("(")[0].split("<")[0].split("::")[-1].split()[-1] == stem and (
                    "<" not in plain or ours.name.partition("<")[2][:3] in plain
                ):
                    self.function = self.cupy.RawModule(path=str(cubin)).get_function(symbol)

    def __getitem__(self, shape):
        grid, block = (size if isinstance(size, tuple) else (size,) for size in shape[:2])

        def launch(*arguments):
            given = [
                self.cupy.asarray(a.reshape(-1).view(np.uint8))
                if p.kind == "pointer"
                else np.array(a, p.dtype)[()]
                for p, a in zip(self.parameters.values(), arguments, strict=True)
            ]
            self.function(grid, block, tuple(given), shared_mem=shape[3] if shape[2:] else 0)
            for p, mine, theirs in zip(self.parameters.values(), arguments, given, strict=True):
                if p.written:
                    mine.reshape(-1).view(np.uint8)[:] = theirs.get()

        return launch


@pytest.fixture(scope="session")
def cubins(tmp_path_factory):
    assert shutil.which("nvcc"), "the comparison on a GPU needs nvcc"
    folder = tmp_path_factory.mktemp("nvcc")
    for source in (*SOURCES, BASELINE):
        command = ["nvcc", "-O3", "-arch=native", "-cubin", source, "-o", f"{source.stem}.cubin"]
        subprocess.run(command, cwd=folder, check=True)
    return sorted(folder.iterdir())


@pytest.fixture
def ours(build, device):
    """Our kernels, by name."""
    return build(device._backend)


@pytest.fixture(params=["gpubuild", "nvcc"])
def kernel(request, ours, device):
    """Gives a kernel by name: ours, and then nvcc's, which must pass the same test."""
    if request.param == "gpubuild":
        return ours.__getitem__
    if device.kind != "cuda":
        pytest.skip("needs an NVIDIA GPU, to run nvcc's code")
    return lambda name: Nvcc(request.getfixturevalue("cubins"), ours[name])
