"""What a build says about each file of `mistakes/`, word for word.

After a change of wording, run with UPDATE_SNAPSHOTS=1 and read the difference.
"""

import os
import re
from pathlib import Path

import pytest

import gpubuild as gb
from gpubuild.plugin import SourceError
from gpubuild_python._bytecode import instructions
from gpubuild_python._interpreter import control
from python_frontend.translating import Project, translate

SOURCES = sorted((Path(__file__).parent / "mistakes").glob("*.source"))


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("mistakes"))
    for source in SOURCES:
        project.write(f"{source.stem}.py", source.read_text("utf-8"))
    finished = project.build()
    assert finished.returncode == 1
    assert not (project.root / "pkg/_gpubuild/manifest.json").exists()
    return finished.stderr


@pytest.mark.parametrize("source", SOURCES, ids=lambda source: source.stem)
def test_one_build_reports_every_mistake(report, source):
    entries = re.findall(r"^pkg/.*\n(?:(?: |pkg/\S+ note:).*\n)*", report, re.MULTILINE)
    found = "".join(entry for entry in entries if entry.startswith(f"pkg/{source.stem}.py"))
    snapshot = source.with_suffix(".expected")
    if os.environ.get("UPDATE_SNAPSHOTS"):
        snapshot.write_text(found, "utf-8")
    assert found
    assert found == snapshot.read_text("utf-8")


def test_a_module_that_hangs_is_named(tmp_path):
    project = Project(tmp_path, "timeout = 2")
    project.write("stuck.py", "import time, gpubuild as gb\ntime.sleep(600)\nk = gb.kernel(abs)\n")
    finished = project.build()
    assert finished.returncode == 1
    assert "stuck.py" in finished.stderr
    assert "Traceback" not in finished.stderr


def test_a_faulty_kernel_gives_the_same_error_twice(cpu):
    @gb.kernel
    def faulty(n: int):
        n[0] = 1

    messages = []
    for _ in range(2):
        with pytest.raises(gb.CompileError, match="an i32 has no elements") as caught:
            faulty[1, 1](0)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_a_newer_python_is_refused(monkeypatch):
    monkeypatch.setattr(instructions, "VERSION", (3, 15))
    with pytest.raises(SourceError, match=r"3\.11 to 3\.14, and this is CPython 3\.15"):
        translate(gb.kernel(lambda: None))


def test_a_fault_of_the_compiler_says_whose_it_is(cpu, monkeypatch):
    monkeypatch.setattr(control, "truth", None)

    @gb.kernel
    def innocent(n: int):
        if n:
            gb.fence()

    with pytest.raises(gb.CompileError, match=r"a bug in gpubuild.*; please report it"):
        innocent[1, 1](0)
