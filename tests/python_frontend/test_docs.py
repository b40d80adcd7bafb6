"""The examples of the pages on Python kernels run, and editors understand them."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import gpubuild as gb
from gpubuild_runtime._language import names, random
from python_frontend.translating import load

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/python.md").read_text("utf-8")
PAGES = PAGE + "".join((ROOT / f"docs/{n}.md").read_text("utf-8") for n in ("types", "parameters"))
EXAMPLES = "\n\n".join(re.findall(r"```python\n(.*?)```", PAGES, re.DOTALL))
NAMES = [name for name in gb.__all__ if name in vars(names) | vars(random) and name != "Error"]

EVERY_NAME = """

@gb.kernel(exact=True, index=gb.i64)
def every_name(a: gb.Array2D[gb.f16], b: gb.Array4D[np.uint32], c: gb.Array3D[Body]) -> None:
    tile, mine = gb.shared(gb.f32, (4, 4)), gb.local(Body, 2)
    rest, own = gb.shared(gb.i64), gb.local(a.dtype, 3)
    tile[gb.lane(), gb.WARP_SIZE % 4] = gb.block_sum(a[0][1]) + gb.rsqrt(gb.fma(a[1, 2], 2, own[0]))
    rest[0] = gb.popcount(gb.ballot(gb.warp_any(tile[0, 0] > 0))) + gb.clz(gb.bitcast(1.0, gb.u32))
    c[0, 1, 2].speed = gb.shuffle_xor(mine[0].speed, 1) + gb.f32(len(b[0, 1:]) + a.shape[1])
    gb.atomic_cas(tile, (0, 1), 0.0, gb.atomic_max(rest, 0, b.size))
    for row in reversed(a[1:]):
        row[0] = max(row)
"""


def test_the_examples_run(device, tmp_path, recwarn):
    assert EXAMPLES.count("\nassert ") >= 6
    load(tmp_path / "examples.py", EXAMPLES)
    assert not [warning for warning in recwarn if "warning:" in str(warning.message)]


@pytest.mark.long
def test_the_port_from_numba_runs(device, tmp_path):
    page = (ROOT / "docs/numba.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert load(tmp_path / "ported.py", example).pulls.shape == (3, 3)


def test_every_name_of_the_language_is_documented():
    scalars = {name for name in NAMES if re.fullmatch(r"[iuf]\d+", name)}
    assert [name for name in NAMES if f"gb.{name}" not in PAGE and name not in scalars] == []
    assert [name for name in NAMES if not getattr(gb, name).__doc__] == []


@pytest.mark.parametrize("checker", ["mypy", "pyright"])
@pytest.mark.long
def test_kernels_pass_type_checkers(checker, tmp_path):
    pytest.importorskip(checker)
    mistake = "\n\ndef mistaken(counts: gb.Array[int]) -> None:\n    gb.popcount(counts[0] / 2)\n"
    text = EXAMPLES + EVERY_NAME + mistake
    (tmp_path / "kernels.py").write_text(text, "utf-8")
    paths = [ROOT.as_posix(), (ROOT / "runtime").as_posix()]
    (tmp_path / "pyproject.toml").write_text(
        f"[tool.mypy]\nstrict = true\nmypy_path = {paths}\nfollow_imports = 'silent'\n"
        f"[tool.pyright]\nextraPaths = {paths}\n"
    )
    options = ["--pythonpath", sys.executable] if checker == "pyright" else []
    command = [sys.executable, "-m", checker, *options, "kernels.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"kernels.py:(\d+).* error", output) == [str(text.count("\n"))], output
