"""The backend's choices, and `gpubuild tune` on a real GPU. tests/host has the rest of it."""

import shlex
import subprocess
import sys
import tomllib

import pytest

from benchmarks.suite import kernels, varied
from gpubuild.plugin import Limits, SourceError
from gpubuild_runtime._format.guards import Geometry, Guard
from nvvm.building import BACKEND, context, translate

H100 = Limits(compute_units=132)
PROGRAM = """
import numpy as np
import gpubuild as gb

@gb.kernel
def product(a: gb.Array2D[gb.f32], b: gb.Array2D[gb.f32], out: gb.Array2D[gb.f32]) -> None:
    col, row = gb.global_idx.x, gb.global_idx.y
    if row < out.shape[0] and col < out.shape[1]:
        total = 0.0
        for k in range(a.shape[1]):
            total += a[row, k] * b[k, col]
        out[row, col] = total

def check():
    a, b = np.random.default_rng(0).integers(0, 9, (2, 1024, 1024)).astype(np.float32)
    product.over(1024, 1024)(a, b, out := np.zeros_like(a))
    assert (out == a @ b).all()
"""


def test_choices_suit_the_kernel_and_the_launch():
    line = BACKEND.choices(translate(kernels.saxpy), (5000, 1, 1), (256, 1, 1), H100, context())
    assert [choice.get("x") for choice in line] == [None, 2, 4, 8]
    assert all(choice.get("threads_per_unit", 0) * 132 <= 5000 * 256 for choice in line)
    # One block has none to be merged with.
    search = BACKEND.choices(translate(varied.search_step), (1, 1, 1), (64, 1, 1), H100, context())
    assert {"variants": False} in search
    assert not any("x" in choice for choice in search)
    off = context(variants=False)
    assert not BACKEND.choices(translate(kernels.saxpy), (5000, 1, 1), (256, 1, 1), H100, off)


def test_a_choice_makes_the_code_of_one_target():
    kernel, choice = translate(kernels.saxpy), {"x": 8, "threads_per_unit": 77}
    [cubin] = BACKEND.compile_choice(kernel, choice, "sm_86", context())
    first = cubin.details["variants"][0]
    assert (cubin.format, cubin.target, first["merged"]) == ("cubin", "sm_86", [8, 1, 1])
    shapes = [Geometry((8, 1, 1), (77, 1, 1), 0, units) for units in (8, 9)]
    assert [*map(Guard(first["guard"]).allows_shape, shapes)] == [True, False]
    [plain] = BACKEND.compile_choice(kernel, {"variants": False}, "sm_86", context())
    assert "variants" not in plain.details


@pytest.mark.parametrize("choice", [{"z": 2}, {"x": 0}, {"x": "4"}, {"ahead": True}])
def test_a_choice_that_makes_no_sense_is_refused(choice):
    with pytest.raises(SourceError, match=f"'?{next(iter(choice))}'?"):
        BACKEND.compile_choice(translate(kernels.saxpy), choice, "sm_86", context())


@pytest.mark.vast
def test_tuning_on_a_gpu_recovers_from_a_poor_cost_model(cuda, tmp_path, monkeypatch):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg/__init__.py").write_text(PROGRAM)
    settings = '[project]\nname = "pkg"\nversion = "1"\n[tool.gpubuild]\nbackends = ["nvvm"]\n'
    (tmp_path / "pyproject.toml").write_text(settings)
    check = [sys.executable, "-c", "import pkg; pkg.check()"]
    monkeypatch.setenv("GPUBUILD_CACHE", str(tmp_path / "cache"))
    poorly = (
        "import sys, gpubuild._cli as cli, gpubuild_nvvm._compilation as c;"
        "c.recipes = lambda _: []; sys.exit(cli.main(sys.argv[1:]))"
    )
    command = [sys.executable, "-c", poorly, "tune", "--run", shlex.join(check)]
    subprocess.run(command, cwd=tmp_path, check=True)
    [entry] = tomllib.loads((tmp_path / "gpubuild-tuning.toml").read_text())["tuned"]
    assert entry["kernel"] == "pkg.product"
    assert '"tuned"' in (tmp_path / "pkg/_gpubuild/manifest.json").read_text()
    subprocess.run(check, cwd=tmp_path, check=True)
