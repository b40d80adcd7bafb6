"""The conformance suite on each API, and under Oclgrind. Each run is a process of its own."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parents[1]
OCLGRIND = Path("/usr/lib/oclgrind/liboclgrind-rt-icd.so")

_OPERATIONS = "_operations or conversions or maths_functions"
PARTS = pytest.mark.parametrize(
    "part",
    [pytest.param(_OPERATIONS, marks=pytest.mark.long), f"not ({_OPERATIONS})"],
    ids=["operations", "rest"],
)


def _python(*arguments, **environment):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def _pytest(device, *arguments, **environment):
    options = ["-q", "-s", "-rs", "-p", "no:cacheprovider", "--gpubuild-device", device]
    suite = TESTS / "test_conformance.py"
    return _python("-m", "pytest", suite, *arguments, *options, **environment)


def _conformance(device, chosen):
    """The reasons for which cases were skipped."""
    return set(re.findall(r"(?m)^SKIPPED .*?: (.*)$", _pytest(device, "-k", chosen).stdout))


@pytest.mark.long
@PARTS
def test_opencl(opencl, part):
    assert not _conformance(opencl.name, part)


@pytest.mark.long
@PARTS
def test_vulkan(vulkan, part):
    assert not _conformance(vulkan.name, part)


@pytest.mark.long
def test_cuda_cpp_on_opencl(opencl):
    kernels = TESTS / "cuda_frontend/test_kernels.py"
    _python("-m", "pytest", kernels, "-p", "no:cacheprovider", "--gpubuild-device", opencl.name)


@pytest.mark.long
def test_opengl(gl):
    # Mesa takes long to compile for each block shape, and Vulkan has run them all.
    chosen = "not (conversions or positions or lanes_that_are_together) or 45 or narrow"
    assert all(re.search("f64 values|64-bit int", why) for why in _conformance(gl.name, chosen))


@pytest.fixture
def oclgrind(opencl, tmp_path):
    """The environment in which `opencl` is Oclgrind, which logs what it finds."""
    if not OCLGRIND.exists() and os.environ.get("GPUBUILD_TEST_VENDORS") != "required":
        pytest.skip("needs Oclgrind (.ci/install-vendors installs it)")
    (tmp_path / "oclgrind.icd").write_text(f"{OCLGRIND}\n")
    return {
        "OCL_ICD_VENDORS": str(tmp_path),
        "OCLGRIND_DATA_RACES": "1",
        # It cannot run some of the instructions that its own optimiser makes.
        "OCLGRIND_BUILD_OPTIONS": "-cl-opt-disable",
        "GPUBUILD_DEVICE": "opencl:oclgrind",
    }


@pytest.mark.long
def test_oclgrind_reports_nothing(oclgrind):
    tests = TESTS / "vendors/test_predication.py"
    done = _pytest("opencl:oclgrind", tests, "-k", "not vulkan", **oclgrind)
    assert done.stderr == ""
    assert "skipped" not in done.stdout


RACING = """
import numpy as np, gpubuild as gb

@gb.kernel(checked=False)
def racing(x: gb.Array[int]) -> None:
    x[0] = gb.thread_idx.x
    x[1000] = 1

racing[1, 2](np.zeros(4, np.int32))
"""


def test_oclgrind_would_report_a_race_and_an_overrun(oclgrind, tmp_path):
    (script := tmp_path / "racing.py").write_text(RACING)
    done = _python(script, **oclgrind)
    assert "data race" in done.stderr
    assert "Invalid write" in done.stderr
