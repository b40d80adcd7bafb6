"""Builds `.cu` files with gpubuild, and on a GPU with nvcc too, so that one test checks both.

A machine with a GPU and no clang can use the folder that GPUBUILD_TEST_CUDA_BUILT names, after a
machine with clang has filled it.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpubuild as gb
from cuda_frontend.projects import SETTINGS
from gpubuild_runtime._launch.arguments import in_order

HERE = Path(__file__).parent
SOURCES = [*sorted(HERE.glob("sources/*.cu")), HERE.parents[1] / "benchmarks/suite/baseline.cu"]


@pytest.fixture(scope="session")
def built(tmp_path_factory):
    return Path(os.environ.get("GPUBUILD_TEST_CUDA_BUILT") or tmp_path_factory.mktemp("cuda"))


@pytest.fixture(scope="session")
def build(built, tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    (root / "pyproject.toml").write_text(SETTINGS)
    copies = [shutil.copy(file, root) for file in (*SOURCES, *HERE.glob("sources/*.cuh"))]

    @functools.cache
    def build(backend):
        if not (built / backend).exists():
            files = copies[: len(SOURCES)]
            command = ["compile", *files, "-o", built / backend, "--backend", backend]
            subprocess.run([sys.executable, "-m", "gpubuild", *command], check=True)
        return gb.load(built / backend)

    return build


class Nvcc:
    """nvcc's code for a kernel, launched as ours is."""

    def __init__(self, symbols, ours):
        self.cupy, self.parameters = pytest.importorskip("cupy"), ours.parameters
        stem, _, arguments = ours.name.replace(".", "::").partition("<")
        pattern = rf"(void )?{stem}(<{re.escape(arguments[:3])}|\(|$)"
        [(cubin, symbol)] = (found for plain, found in symbols.items() if re.match(pattern, plain))
        self.function = self.cupy.RawModule(path=str(cubin)).get_function(symbol)

    def __getitem__(self, shape):
        grid, block = (size if isinstance(size, tuple) else (size,) for size in shape[:2])
        parameters = list(self.parameters.values())

        def launch(*arguments):
            given, copies = [], {}
            for p, a in zip(parameters, in_order("", parameters, arguments, {}), strict=True):
                if p.kind == "value":
                    given.append(np.array([a], p.dtype))
                    continue
                if a is not None and id(a) not in copies:
                    copies[id(a)] = a, self.cupy.asarray(a.reshape(-1).view(np.uint8))
                address = np.array([0 if a is None else copies[id(a)][1].data.ptr], np.uint64)
                if p.inside:
                    given[p.inside[0]].view(np.uint8)[p.inside[1] :][:8] = address.view(np.uint8)
                else:
                    given.append(address)
            values = tuple(each if each.dtype.names else each[0] for each in given)
            self.function(grid, block, values, shared_mem=shape[3] if shape[2:] else 0)
            for mine, theirs in (pair for pair in copies.values() if pair[0].flags.writeable):
                mine.reshape(-1).view(np.uint8)[:] = theirs.get()

        return launch


@pytest.fixture(scope="session")
def symbols(built):
    """The cubin and the symbol of each of nvcc's kernels, by its demangled name."""
    assert shutil.which("nvcc"), "the comparison on a GPU needs nvcc"
    (built / "nvcc").mkdir(exist_ok=True)

    def compile_(source):
        if not (cubin := built / f"nvcc/{source.stem}.cubin").exists():
            flags = ["-O3", "-w", "-arch=native", "--extended-lambda", "--expt-relaxed-constexpr"]
            mine = cubin.with_suffix(f".{os.getpid()}")  # Other workers may share the folder.
            subprocess.run(["nvcc", *flags, "-cubin", source, "-o", mine], check=True)
            mine.replace(cubin)
        names = sorted(set(re.findall(r"\.text\.(\w+)", cubin.read_text("latin-1"))))
        plain = subprocess.check_output(["c++filt"], input="\n".join(names), text=True)
        return [(p, (cubin, name)) for p, name in zip(plain.splitlines(), names, strict=True)]

    with ThreadPoolExecutor() as pool:
        sources = (source for source in SOURCES if source.name != "ours.cu")
        return dict(pair for pairs in pool.map(compile_, sources) for pair in pairs)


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
    return lambda name: Nvcc(request.getfixturevalue("symbols"), ours[name])
