"""The sample plugins install as distributions of their own, and pass their own tests."""

import re
import shutil

import pytest

FAST = ("--no-build-isolation", "--no-deps")


@pytest.fixture
def install(layered, tmp_path, copy_of):
    def install(name):
        if name == "serial" and not shutil.which("cc"):
            pytest.skip("needs a C compiler")
        root = copy_of(f"samples/{name}", tmp_path / name)
        layered.uv(*FAST, root)
        return root

    return install


def test_the_frontend_passes_its_tests(layered, install):
    output = layered.run("python", "-m", "pytest", "--gpubuild-device=cpu", cwd=install("formula"))
    assert " 2 passed in " in output


def test_the_backend_passes_the_conformance_suite(layered, install):
    output = layered.run("python", "-m", "pytest", cwd=install("serial"))
    assert int(re.search(r"(\d+) passed", output)[1]) >= 25
    reasons = re.findall(r"^SKIPPED .*", output, re.MULTILINE)
    assert reasons
    assert all("does not support" in reason for reason in reasons)


def test_a_wheel_made_by_both_runs_with_the_driver_and_no_compiler(
    project, layered, install, runtime, tmp_path
):
    install("formula")
    driver = install("serial")
    project.configure(backends=["serial"], rest='[tool.gpubuild.formula]\nprecision = "f64"')
    project.write("src/blur/__init__.py")
    project.write("src/blur/shapes.formula", "length(x, y) = sqrt(x*x + y*y)")
    wheel = project.wheel(python=layered.python)
    assert wheel.tag.startswith("py3-none-")
    assert wheel.tag != "py3-none-any"

    runtime.uv(*FAST, "--target", tmp_path / "site", driver, wheel.path)
    script = """if True:
        import numpy as np, gpubuild as gb
        out = np.zeros(2)
        gb.load("blur")["length"].over(2)(np.array([3.0, 5.0]), np.array([4.0, 12.0]), out)
        print(out)
        """
    assert runtime.run("python", "-c", script, PYTHONPATH=tmp_path / "site") == "[ 5. 13.]\n"
