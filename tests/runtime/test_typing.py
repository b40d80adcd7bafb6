"""To mypy and pyright, a kernel that is simply called has its parameters' names and its result."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROGRAM = """\
from typing import Literal, NamedTuple, assert_type
import numpy as np
import gpubuild as gb

class Tensor: ...

@gb.kernel
def total(x: gb.Array[gb.f32], scale: gb.f32) -> gb.f32:
    gb.popcount(x[0])  # wrong
    return scale * sum(x)

@gb.kernel(exact=True)
def ends(x: gb.Array2D[int]) -> tuple[int, int]:
    return x[0, 0], x[-1, -1]

class Pair(NamedTuple):
    keys: gb.Array[int]
    size: tuple[int, int]

@gb.kernel(strided=True)
def pick(pair: Pair, w: gb.Array[gb.f32] | None = None, *, k: Literal[0, 1] = 0) -> float:
    gb.popcount(len(w))  # wrong
    return pair.keys[k] if w is None else w[k]

@gb.kernel(shapes="(n)->(n)", strided=True)
def copy(x: gb.Array[gb.f32], y: gb.Array[gb.f32]) -> None:
    y[:] = x

x = np.zeros(3, np.float32)
assert_type(total(x, 2.0), float)
assert_type(total(scale=2, x=gb.device().to_device(x)), float)
assert_type(ends(Tensor()), tuple[int, int])
total(x, 2.0, gain=2.0)  # wrong
total(x)  # wrong
assert_type(pick(Pair(x, (1, 2)), k=1), float)
pick(Pair(x, (1, 2)), x, k=2)  # wrong
print(copy(x).shape, copy[1, 1](x).shape)
kernel: gb.Kernel = total
total.over(3)(x, 2.0)
"""


@pytest.mark.long
@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_calls_are_checked(checker, tmp_path):
    pytest.importorskip(checker)
    (tmp_path / "program.py").write_text(PROGRAM)
    paths = [ROOT.as_posix(), (ROOT / "runtime").as_posix()]
    (tmp_path / "pyproject.toml").write_text(
        f"[tool.mypy]\nstrict = true\nmypy_path = {paths}\nfollow_imports = 'silent'\n"
        f"[tool.pyright]\nextraPaths = {paths}\n"
    )
    options = ["--pythonpath", sys.executable] if checker == "pyright" else []
    command = [sys.executable, "-m", checker, *options, "program.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    wrong = {str(n) for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert set(re.findall(r"program.py:(\d+).* error", output)) == wrong, output
