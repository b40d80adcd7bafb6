"""Two projects of Triton and NVRTC kernels, built once, and a driver to launch them on.

These tests need gpubuild[triton,nvrtc]. `GPUBUILD_TEST_PRECOMPILED` names a folder to build the
projects into, or one that another machine has filled, so that a GPU runs code built without one.
"""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import filelock
import pytest

from gpubuild._host.build import project
from gpubuild.plugin import Context
from gpubuild_nvrtc import NvrtcFrontend
from gpubuild_triton import TritonFrontend

HERE = Path(__file__).parent
PROJECTS = {"corners": HERE / "project", "nvidia_only": HERE.parents[1] / "benchmarks/nvidia_only"}
PRELUDE = """
import sys
sys.modules["triton"] = None
import numpy as np
import gpubuild as gb
from recording import *
gpu = gb.device("cuda")
"""


@pytest.fixture(autouse=True)
def compilers(request):
    if request.node.get_closest_marker("long") and "GPUBUILD_TEST_PRECOMPILED" not in os.environ:
        context = Context(HERE, {}, HERE)
        for tool in (*TritonFrontend().tools(context), *NvrtcFrontend().tools(context)):
            if not tool.found:
                pytest.skip(tool.detail)


@pytest.fixture(scope="session")
def site(tmp_path_factory):
    """Gives the folder in which a package is installed, as from its wheel."""
    own = tmp_path_factory.getbasetemp()
    shared = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
    folder = Path(os.environ.get("GPUBUILD_TEST_PRECOMPILED") or shared / "site").absolute()

    def site(name):
        with filelock.FileLock(shared / f"{name}.lock"):
            if not (folder / name / "_gpubuild/manifest.json").exists():
                shutil.copytree(PROJECTS[name] / "src", folder, dirs_exist_ok=True)
                result = project.build(PROJECTS[name], folder)
                assert not result.diagnostics, result.render()
        return folder

    return site


@pytest.fixture(scope="session")
def driver(tmp_path_factory):
    """The environment of a process that has the recording driver."""
    if sys.platform != "linux":
        pytest.skip("the fake driver is a Linux library")
    folder = tmp_path_factory.mktemp("driver")
    compiler = ["cc"] if shutil.which("cc") else [sys.executable, "-m", "ziglang", "cc"]
    flags = ["-shared", "-fPIC", "-w", "-Wl,-soname,libcuda.so.1", "-o", folder / "libcuda.so.1"]
    subprocess.run([*compiler, *flags, HERE / "recording_driver.c", "-ldl"], check=True)
    for name in ("recording.py", "cubins.py"):
        shutil.copy(HERE / name, folder)
    return {"LD_LIBRARY_PATH": str(folder), "PYTHONPATH": str(folder), "GPUBUILD_DEVICE": ""}


@pytest.fixture
def run(driver, tmp_path):
    """Runs a program with a folder's packages, on the recording driver and without Triton."""

    def run(folder, program, prelude=PRELUDE, **settings):
        environment = (
            os.environ | driver | {f"FAKE_{k.upper()}": str(v) for k, v in settings.items()}
        )
        paths = driver["PYTHONPATH"], str(folder), os.environ.get("PYTHONPATH")
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        environment["GPUBUILD_CACHE"] = str(tmp_path / "cache")
        command = [sys.executable, "-c", prelude + textwrap.dedent(program), folder]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=240)
        assert done.returncode == 0 and not done.stderr, done.stderr
        return done.stdout

    return run


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Writes the package `pkg`, for one architecture, and gives a function that builds it."""
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path / "cache"))
    root = tmp_path / "project"

    def build(files, backends='["nvvm"]', settings=""):
        tables = (
            f'[tool.gpubuild]\nbackends = {backends}\nnvvm.architectures = ["sm_80"]\n{settings}'
        )
        (root / "src/pkg").mkdir(parents=True, exist_ok=True)
        (root / "pyproject.toml").write_text(f'[project]\nname = "pkg"\nversion = "1"\n{tables}')
        for name, text in {"__init__.py": "", **files}.items():
            (root / "src/pkg" / name).write_text(textwrap.dedent(text))
        return project.build(root)

    build.root = root
    return build
