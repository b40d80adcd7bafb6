"""All of it works from a build's artifacts, and a changed annotation makes those stale."""

import os
import subprocess
import sys

import pytest

TYPES = """
from dataclasses import dataclass
from typing import Generic, Literal, NamedTuple, TypeVar
import gpubuild as gb

T = TypeVar("T")
Mode = Literal["add", "subtract"]

class Scaled(NamedTuple, Generic[T]):
    values: gb.Array2D[T]
    factor: int

@dataclass(frozen=True)
class Offsets:
    first: int | None

USUAL = Offsets(1)
"""
KERNELS = """
import gpubuild as gb
from .types import USUAL, Mode, Offsets, Scaled

@gb.kernel(shapes="(...,2)->(...)", strided=True)
def pairs(x: Scaled[int], y: gb.Array[int], mode: Mode = "add", offsets: Offsets = USUAL):
    i = gb.global_idx.x
    if i < len(y):
        a, b = x.values[i]
        y[i] = x.factor * (a + b if mode == "add" else a - b) + (offsets.first or 0)
"""
PROGRAM = """
import sys, numpy as np, gpubuild as gb
sys.modules.update(llvmlite=None)
from pkg.kernels import pairs

x = np.arange(8, dtype=np.int32).reshape(2, 2, 2)
for kernel in (pairs, gb.load("pkg")["pairs"]):
    print(kernel.shapes, kernel.over(4)((x, 10)).tolist())
    print(kernel.over(4)((x.T, 1), mode="subtract", offsets=[None]).tolist())
"""


def _python(root, *arguments):
    environment = {**os.environ, "GPUBUILD_DEVICE": "cpu", "GPUBUILD_JIT": "0"}
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)


@pytest.mark.long
def test_artifacts_keep_every_kind_of_parameter(tmp_path):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pyproject.toml").write_text(
        '[project]\nname = "pkg"\nversion = "1"\n'
        '[tool.gpubuild]\nbackends = ["cpu", "opencl", "wgsl"]\n'
    )
    for name, text in (("__init__", ""), ("types", TYPES), ("kernels", KERNELS)):
        (tmp_path / f"pkg/{name}.py").write_text(text)
    assert (built := _python(tmp_path, "-m", "gpubuild", "build")).returncode == 0, built.stderr
    run = _python(tmp_path, "-c", PROGRAM)
    expected = "(...,2)->(...) [[11, 51], [91, 131]]\n[[-4, -4], [-4, -4]]\n"
    assert run.stdout == 2 * expected, run.stderr
    listing = _python(tmp_path, "-m", "gpubuild", "inspect", "pairs").stdout
    assert "x.factor: i32, y: Array[i32], mode: Literal['add'], offsets.first: None)" in listing

    for old, new in [
        ("factor: int", "factor: gb.f32"),
        ('"subtract"]', '"subtract", "other"]'),
        ("int | None", "int | gb.f32 | None"),
        ("Offsets(1)", "Offsets(2)"),
    ]:
        (tmp_path / "pkg/types.py").write_text(TYPES.replace(old, new))
        assert "pkg.kernels.pairs is stale" in _python(tmp_path, "-c", PROGRAM).stderr, new
