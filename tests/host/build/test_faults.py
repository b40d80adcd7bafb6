"""A kill or a full disk at any point leaves the old artifacts or the new, and spoils nothing."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gpubuild._host.build import project as host
from gpubuild_runtime._loading.bundle import Folder

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks, and limits file sizes")

THEIRS = {"notes.txt": b"mine"}


def outcomes(project, fault, *command):
    """Puts each run's result in the project's place, and gives its exit status and messages."""
    base = project.root.parent
    script = Path(__file__).with_name("faults.py")
    subprocess.run([sys.executable, "-P", script, fault, base, *command], check=True)
    logs = sorted(base.parent.glob("*-*.log"))
    assert len(logs) > 5
    for log in logs:
        shutil.rmtree(base)
        log.with_suffix("").rename(base)
        said, _, status = log.read_text().rpartition("\n")
        assert "Traceback" not in said
        yield int(status), said


def loaded(output):
    """What a program would find in a folder, checked as the runtime checks it."""
    if not (output / "manifest.json").exists():
        return None
    folder = Folder(output)
    bundles = map(folder.bundle, folder.kernels)
    return sorted(b.read(b.entry.overloads[0].stages[0].code["listing"][0]) for b in bundles)


@pytest.mark.parametrize(
    ("fault", "command"),
    [
        ("kill", "compile"),
        ("full", "build"),
        pytest.param("short", "build", marks=pytest.mark.long),
    ],
)
@pytest.mark.long
def test_a_fault_at_each_step_of_a_build(project, monkeypatch, fault, command):
    monkeypatch.setenv("TOY_LOG", "/dev/null")
    source = project.write("src/pkg/k.toy", "a 1\ngenerate same.py x=1\ngenerate old.py x=1")
    output = project.output if command == "build" else project.root / "out"
    arguments = [] if command == "build" else [source, "-o", output]

    def build():
        result = project.build() if command == "build" else host.compile_files([source], output)
        assert result.ok, result.render()

    build()
    (output / "notes.txt").write_bytes(b"mine")
    before = project.published(output)
    old, new = [b"a [1.0] full"], [b"b [2.0] full"]
    source.write_text("b 2\ngenerate same.py x=2\ngenerate new.py x=2")
    seen = []
    for status, said in outcomes(project, fault, command, *arguments):
        seen.append(now := loaded(output))
        assert now in (old, new)
        if status == 0:
            assert now == new
        elif fault != "kill":
            assert status in (1, 2)
            assert "No space left" in said or "File too large" in said, said
            assert project.published(output) == before
        source.write_text("b 2\ngenerate new.py x=3")
        build()
        assert loaded(output) == new
        (kernel,) = json.loads((output / "manifest.json").read_bytes())["kernels"]
        (code,) = kernel["variants"][0]["stages"][0]["code"]["listing"]
        assert project.published(output).keys() == {
            *THEIRS,
            "manifest.json",
            "new.py",
            code["file"],
        }
    assert old in seen and new in seen


@pytest.mark.parametrize("fault", ["kill", "full"])
def test_a_fault_at_each_step_of_clean(project, fault):
    project.write("src/pkg/k.toy", "a 1\nb 2\ngenerate typed.py x=1")
    project.compiled()
    (project.output / "notes.txt").write_bytes(b"mine")
    old = loaded(project.output)
    for status, _ in outcomes(project, fault, "clean"):
        assert loaded(project.output) in (old, None)
        if fault == "kill":
            host.clean(project.root)
        else:
            assert status == 0
        assert project.published() == THEIRS
