"""Every Python gives the same kernels, and what one builds runs on another.

GPUBUILD_TEST_PYTHONS lists the interpreters, as PATH does. Each has gpubuild[build] and pytest.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

from python_frontend.translating import Project

HERE = Path(__file__).parent
PYTHONS = [path for path in os.environ.get("GPUBUILD_TEST_PYTHONS", "").split(os.pathsep) if path]

pytestmark = pytest.mark.skipif(not PYTHONS, reason="GPUBUILD_TEST_PYTHONS names no other Python")


def survey(python, folder):
    command = [python, "-P", str(HERE / "survey.py"), str(folder)]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    return json.loads(finished.stdout)


def test_the_same_barriers_and_diagnostics(tmp_path):
    first, *others = (survey(python, tmp_path) for python in dict.fromkeys(PYTHONS))
    assert first["copied calls"] == []
    assert "barrier" in str(first["programs.run"])
    for other in others:
        assert other == first


KERNELS = """
import numpy as np

import gpubuild as gb
from python_frontend import test_control_flow as flow, test_threads as threads

FUNCTIONS = (*flow.STATEMENTS, *flow.CALLS)
copied_code = gb.kernel(threads.copied_code.function)
reconverging = gb.kernel(threads.reconverging.function)


@gb.kernel
def table(a: gb.Array[int], b: gb.Array[int], out: gb.Array3D[int]):
    i = gb.global_idx.x
    for k, function in enumerate(FUNCTIONS):
        value = function(a[i], b[i])
        for j, item in enumerate((value,) if isinstance(value, int) else value):
            out[i, k, j] = item


def check():
    a, b = flow.INPUTS
    out = np.zeros((len(a), len(FUNCTIONS), 12), np.int32)
    table[len(a), 1](a, b, out)
    for rows, pair in zip(out, zip(a.tolist(), b.tolist())):
        for row, function in zip(rows, FUNCTIONS):
            wanted = np.array(function(*pair), ndmin=1)
            assert (row[: len(wanted)] == wanted).all(), (function, pair)
    shared, votes = np.zeros(64, np.int32), np.zeros((7, 32), np.int32)
    copied_code[1, 64](shared)
    reconverging[1, 32](votes)
    print(shared.tolist(), votes.tolist())
"""


def test_what_one_python_builds_gives_the_right_results_on_the_next(tmp_path):
    project, printed = Project(tmp_path), set()
    project.write("kernels.py", KERNELS)
    variables = {"PYTHONPATH": str(HERE.parent), "GPUBUILD_JIT": "0"}
    for builder, runner in zip(PYTHONS, [*PYTHONS[1:], PYTHONS[0]], strict=True):
        built = project.build(python=builder, **variables)
        assert built.returncode == 0, built.stderr
        script = "import pkg.kernels; pkg.kernels.check()"
        ran = project.python("-c", script, python=runner, **variables)
        assert ran.returncode == 0, f"built by {builder}, run by {runner}: {ran.stderr}"
        printed.add(ran.stdout)
    assert len(printed) == 1
