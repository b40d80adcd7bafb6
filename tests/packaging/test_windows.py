"""The example on Windows' own Python, under Wine. `.ci/install-wine` sets that up."""

import os
import subprocess
import zipfile
from pathlib import Path

import pytest

pytestmark = pytest.mark.long

PYTHON_KERNELS = """\
import sys, numpy as np
from mandelglow import View, kernels, reference
view = View(48, 32)
times, image = np.zeros((32, 48), np.float32), np.zeros((3, 32, 48), np.float32)
kernels.escape.over(48, 32)(*view.frame, view.limit, times)
kernels.shade(times, image)
np.testing.assert_allclose(image, reference.shade(reference.escape(view)), atol=1e-3)
print("agrees on", sys.platform)
"""


@pytest.fixture(scope="module")
def windows(gpubuild_wheel, tmp_path_factory):
    """Runs Windows' Python, with gpubuild and some wheels unpacked on its path."""
    if not (home := os.environ.get("GPUBUILD_TEST_WINE")):
        pytest.skip("needs Wine and a Windows Python, from .ci/install-wine")
    folder = tmp_path_factory.mktemp("windows")
    variables = {name: os.environ[name] for name in ("PATH", "HOME")}
    variables |= {"WINEPREFIX": f"{home}/prefix", "WINEDEBUG": "-all", "OPENBLAS_NUM_THREADS": "1"}
    # Wine's own C library lacks functions that NumPy calls, so Microsoft's is preferred.
    variables |= {"WINEDLLOVERRIDES": "ucrtbase=n,b", "GPUBUILD_CACHE": f"Z:{folder}/cache"}

    def run(*arguments, cwd=folder, wheels=(), **more):
        places = [folder / wheel.stem for wheel in (gpubuild_wheel.path, *wheels)]
        for wheel, place in zip((gpubuild_wheel.path, *wheels), places, strict=True):
            if not place.exists():
                with zipfile.ZipFile(wheel) as archive:
                    archive.extractall(place)
        more["PYTHONPATH"] = ";".join(f"Z:{place}" for place in places)
        command = ["wine", Path(home, "python/python.exe"), *arguments]
        pipes = {"input": "", "capture_output": True, "text": True}  # Wine needs all three.
        done = subprocess.run(command, cwd=cwd, env=variables | more, timeout=600, **pipes)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    yield run
    subprocess.run(["wineserver", "--wait"], env=variables, timeout=120)


def test_its_python_kernels_are_built_into_a_wheel_there(windows, project, copy_of):
    package = copy_of("example_project/src/mandelglow", project.root / "src/mandelglow")
    (package / "Filters.cs").unlink()
    rest = 'nvvm.architectures = ["sm_80"]\n[tool.flit.module]\nname = "mandelglow"'
    project.configure("flit_core.buildapi", ["nvvm", "cpu"], rest)
    windows("-c", "import gpubuild.backend as b; b.build_wheel('dist')", cwd=project.root)
    (wheel,) = project.root.glob("dist/*-none-win_amd64.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert {".cubin", ".ptx", ".dll"} <= {Path(name).suffix for name in archive.namelist()}
    assert "agrees on win32" in windows("-c", PYTHON_KERNELS, wheels=[wheel], GPUBUILD_JIT="0")


def test_a_wheel_that_is_cross_built_here_runs_there(
    windows, dotnet, tmp_path, copy_of, new_project
):
    project = new_project(copy_of("example_project", tmp_path / "copy")).narrow("cpu")
    settings = project.root / "pyproject.toml"
    target = 'cpu.platform = "windows-x86_64"\ncpu.instruction_sets = ["avx2"]'
    settings.write_text(settings.read_text().replace("cpu.instruction_sets = []", target))
    wheel = project.wheel(GPUBUILD_FROM=tmp_path)
    assert wheel.tag == "py3-none-win_amd64"
    output = windows(
        "-m", "mandelglow", "--size", "96", "64", wheels=[wheel.path], GPUBUILD_JIT="0"
    )
    assert "check    ok" in output
