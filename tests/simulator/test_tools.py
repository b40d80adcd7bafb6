"""pdb, coverage and `print` see a simulated kernel as ordinary Python, with no compiler."""

import json
import subprocess
import sys

import pytest

PROGRAM = """\
import sys, numpy as np, gpubuild as gb

@gb.kernel
def shift(x: gb.Array[gb.f32]) -> None:
    tile, t = gb.shared(gb.f32, 3), gb.thread_idx.x
    tile[t] = x[t]
    gb.barrier()
    if t > 5:
        x[t] = 0
    x[t] = tile[t - 1]
    print(t, (x[t], 2), f"{x[t]:.1f}")

shift[1, 3](np.float32([1, 2, 3]))
assert "llvmlite" not in sys.modules
"""


def run(folder, *arguments, **options):
    (folder / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(
        command, cwd=folder, capture_output=True, text=True, timeout=60, **options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_breakpoint_stops_in_the_thread_that_it_names(tmp_path):
    commands = (
        "break 10, t == 2\ncontinue\np ('seen', int(t), float(tile[0]))\nnext\ncontinue\nquit\n"
    )
    output = run(tmp_path, "pdb", "program.py", input=commands)
    assert "program.py(10)shift()" in output
    assert "('seen', 2, 1.0)" in output
    assert "program.py(11)shift()" in output
    assert "2 (2.0, 2) 2.0\n" in output


def test_coverage_sees_which_lines_ran(tmp_path):
    pytest.importorskip("coverage")
    printed = run(tmp_path, "coverage", "run", "--include=program.py", "program.py")
    assert printed == "0 (3.0, 2) 3.0\n1 (1.0, 2) 1.0\n2 (2.0, 2) 2.0\n"
    report = json.loads(run(tmp_path, "coverage", "json", "-q", "-o", "-"))
    assert report["files"]["program.py"]["missing_lines"] == [9]
