"""The sample plugins install as distributions of their own, and pass their own tests."""

import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.long

FAST = ("--no-build-isolation", "--no-deps")


def test_the_frontend_passes_its_tests(samples):
    root, layered = samples
    output = layered.run("python", "-m", "pytest", "--gpubuild-device=cpu", cwd=root / "formula")
    assert " 2 passed in " in output


def test_the_backend_passes_the_conformance_suite(samples):
    root, layered = samples
    output = layered.run("python", "-m", "pytest", cwd=root / "serial")
    assert int(re.search(r"(\d+) passed", output)[1]) >= 25
    reasons = re.findall(r"^SKIPPED .*", output, re.MULTILINE)
    assert reasons
    assert all("does not support" in reason for reason in reasons)


def test_a_wheel_made_by_both_runs_with_the_driver_and_no_compiler(
    project, samples, runtime, tmp_path
):
    root, layered = samples
    project.configure(backends=["serial"], rest='[tool.gpubuild.formula]\nprecision = "f64"')
    project.write("src/blur/__init__.py")
    project.write("src/blur/shapes.formula", "length(x, y) = sqrt(x*x + y*y)")
    wheel = project.wheel(python=layered.python)
    assert wheel.tag.startswith("py3-none-")
    assert wheel.tag != "py3-none-any"

    runtime.uv(*FAST, "--target", tmp_path / "site", root / "serial", wheel.path)
    script = """if True:
        import numpy as np, gpubuild as gb
        out = np.zeros(2)
        gb.load("blur")["length"].over(2)(np.array([3.0, 5.0]), np.array([4.0, 12.0]), out)
        print(out)
        """
    assert runtime.run("python", "-c", script, PYTHONPATH=tmp_path / "site") == "[ 5. 13.]\n"


def test_the_scientific_library_agrees_with_scipy(copy_of, tmp_path):
    root = copy_of("samples/science", tmp_path / "science")
    command = [sys.executable, "-m", "pytest", "--gpubuild-device=cpu", "-Werror::UserWarning"]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True)
    assert " 9 passed in " in done.stdout, done.stdout
