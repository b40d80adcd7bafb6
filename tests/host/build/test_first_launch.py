"""No stale code runs: scripts, the REPL and projects in place compile at their first launch."""

import os
import subprocess
import sys

import pytest

KERNEL = """
import gpubuild as gb

@gb.kernel
def put(out: gb.Array[gb.f32]) -> None:
    out[{index}] = {value}

"""
LAUNCH = """
import numpy as np
out = np.zeros(2, np.float32)
{kernel}[1, 1](out)
print(out[0])
"""


def source(value, index=0):
    return KERNEL.format(value=value, index=index)


@pytest.fixture
def python(project, cpu, monkeypatch):
    """Runs Python with the project importable, and gives the last line that it prints."""
    monkeypatch.setenv("PYTHONPATH", str(project.root / "src"), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    project.configure(backends=["cpu"])

    def python(*arguments, **options):
        finished = subprocess.run(
            [sys.executable, *arguments], capture_output=True, text=True, **options
        )
        return finished.stdout.strip() or finished.stderr.strip()

    return python


def test_a_script_and_the_repl(python, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(source(3.0) + LAUNCH.format(kernel="put"))
    assert python(script) == "3.0"
    assert python("-i", input=source(5.0) + LAUNCH.format(kernel="put")) == "5.0"


def test_a_faulty_script_shows_its_line(python, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(source("open('x')") + LAUNCH.format(kernel="put"))
    text = python(script, cwd=tmp_path)
    assert "gpubuild.CompileError: script.py:6:14: error:" in text
    assert "6 |     out[0] = open('x')" in text


def test_a_script_in_a_project_has_its_options(python, project):
    project.configure("checked = true", ["cpu"])
    project.write("script.py", source(3.0, "len(out)") + LAUNCH.format(kernel="put"))
    assert "gpubuild.KernelError" in python("script.py")


@pytest.mark.long
def test_an_edited_project_never_runs_old_code(python, project):
    loaded = "import gpubuild as gb" + LAUNCH.format(kernel="gb.load('pkg')['put']")
    imported = "from pkg.k import put" + LAUNCH.format(kernel="put")
    project.write("src/pkg/k.py", source(3.0))
    assert python("-c", loaded) == "3.0"
    project.write("src/pkg/k.py", source(5.0))
    assert python("-c", imported + loaded).split() == ["5.0", "5.0"]
    project.write("src/pkg/k.py", source("open('x')"))
    assert "gpubuild.CompileError: src/pkg/k.py:6:14: error:" in python("-c", loaded)
