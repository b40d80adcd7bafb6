"""`gpubuild tune`, and the builds that read its file. tests/nvvm has the same on a GPU."""

import json
import shlex
import sys
import tomllib
from pathlib import Path

import pytest

from gpubuild._cli import main
from gpubuild._host.build import project as host
from gpubuild._host.errors import ConfigError
from gpubuild._host.project import tuning_file
from gpubuild._host.watch.changes import Changes
from gpubuild._host.watch.watching import Watch

KERNELS = """
import gpubuild as gb

@gb.kernel
def add(x: gb.Array[gb.f32], y: gb.Array[gb.f32]) -> None:
    y[gb.global_idx.x] += x[gb.global_idx.x]

@gb.kernel
def other(x: gb.Array[gb.f32], y: gb.Array[gb.f32]) -> None:
    y[0] += x[0]
"""
PRELUDE = """
import sys
sys.path.insert(0, "src")
import numpy as np
import gpubuild as gb
from pkg.kernels import add, other
device = gb.device("abacus")
def arrays(n):
    return [device.to_device(np.ones(n, np.float32)) for _ in range(2)]
"""
ONE_LAUNCH = "add[1, 8](*arrays(8))"


@pytest.fixture
def project(project, install, monkeypatch):
    module = install("tunable_plugin", Path(__file__).with_name("tunable_plugin.py").read_text())
    with next(module.parent.glob("*.dist-info/entry_points.txt")).open("a") as points:
        points.write("[gpubuild.drivers]\nabacus = tunable_plugin:Abacus\n")
    monkeypatch.delenv("GPUBUILD_DEVICE", raising=False)
    project.configure(backends=["tunable"])
    project.write("src/pkg/kernels.py", KERNELS)
    project.file = project.root / "gpubuild-tuning.toml"
    return project


@pytest.fixture
def tune(project, monkeypatch, capfd):
    def tune(program, ways, *arguments):
        monkeypatch.setenv("TOY_WAYS", json.dumps(ways))
        command = shlex.join([sys.executable, "-c", PRELUDE + program])
        status = main(["tune", "--run", command, *arguments])
        return status, "".join(capfd.readouterr())

    return tune


def ways(project):
    """What each kernel's artifacts hold, by target."""
    return {
        kernel["name"].rpartition(".")[2]: {
            file["target"]: (project.output / file["file"]).read_text()
            for file in kernel["variants"][0]["stages"][0]["code"]["tunable"]
        }
        for kernel in project.manifest()["kernels"]
    }


def test_the_fastest_choice_with_the_same_bits_is_kept_and_used(project, tune, capfd):
    program = """
x, y = arrays(8)
for _ in range(5):
    add[1, 8](x, y)
assert y.to_numpy().tolist() == [6] * 8
"""
    status, output = tune(program, ["slow", "wrong", "quick", "unknown"])
    assert status == 0, output
    assert 'add is 2.00 times as fast with { way = "quick" } (3 choices timed; 1 faster' in output
    assert "Not launched, or with no choices: pkg.kernels.other" in output
    [entry] = tomllib.loads(project.file.read_text())["tuned"]
    assert entry["measured"] == "2.00 times as fast on Abacus, with a grid of 1 blocks of 8"
    usual = {"old": "usual", "new": "usual"}
    assert ways(project) == {"add": {"old": "usual", "new": "quick"}, "other": usual}
    assert main(["inspect", "add"]) == 0
    assert 'tuned for new: way = "quick"' in capfd.readouterr().out
    assert Path("gpubuild-tuning.toml") in host.source_files(project.root).inputs

    project.write("src/pkg/kernels.py", "\n\n" + KERNELS)
    assert not project.build().diagnostics
    assert ways(project)["add"]["new"] == "quick"
    project.file.write_text(project.file.read_text().replace('"quick"', '"narrow"'))
    assert project.compiled() == ["pkg.kernels.add"]
    assert ways(project)["add"]["new"] == "narrow"
    project.file.write_text(project.file.read_text().replace('"narrow"', '"sideways"'))
    assert "add on new cannot be used: there is no such way" in project.build().render()
    project.file.unlink()
    assert project.compiled() == []
    assert ways(project)["add"] == usual


def test_stale_entries_are_ignored_with_a_warning_until_the_next_tuning(project, tune):
    tune(ONE_LAUNCH + "; other[1, 1](*arrays(8))", ["quick"])
    project.write("src/pkg/kernels.py", KERNELS.replace("y[0] += x[0]", "y[0] += x[1]"))
    for _ in range(2):
        [warning] = project.build().diagnostics
        assert "other for new is ignored: the kernel has changed" in warning.message
    assert [ways(project)[name]["new"] for name in ("add", "other")] == ["quick", "usual"]

    project.configure('warnings = "error"', backends=["tunable"])
    status, output = tune(ONE_LAUNCH + "; other[1, 1](*arrays(8))", ["slow"], "--kernel", "other")
    assert (status, "other is best as it is" in output) == (0, True), output
    assert [entry.kernel for entry in tuning_file.read(project.root)] == ["pkg.kernels.add"]
    project.write("src/pkg/kernels.py", KERNELS.replace("def add", "def renamed"))
    assert "add for new is ignored: there is no such kernel" in project.build().render()


@pytest.mark.long
def test_launches_count_by_their_time_and_command_lists_are_seen(project, tune):
    program = """
pair = arrays(200)
for n in range(1, 9):
    add[1, n](*arrays(n))
with device.record() as steps:
    add[1, 200](*pair)
for _ in range(9):
    steps.run()
"""
    assert tune(program, ["narrow", "quick"])[0] == 0
    assert ways(project)["add"]["new"] == "quick"


def test_copies_overlap_and_are_aligned_as_the_arguments_were(project, tune, monkeypatch):
    monkeypatch.setenv("TOY_OVERLAP", "1")
    tune("x, _ = arrays(32); add[1, 8](x[1:9], x[2:10])", ["quick"])
    assert ways(project)["add"]["new"] == "quick"


@pytest.mark.parametrize(
    ("program", "way", "variable", "status", "message"),
    [
        (ONE_LAUNCH + "; sys.exit(5)", "quick", "", 1, "ended with status 5, so nothing was tuned"),
        ("", "quick", "", 1, "launched none of the kernels"),
        (ONE_LAUNCH, "crash", "", 1, "add could not be tuned: a process"),
        (ONE_LAUNCH, "quick", "TOY_NOISE", 0, "add gives other bits each time"),
        (ONE_LAUNCH, "quick", "GPUBUILD_CHECKED", 2, "GPUBUILD_CHECKED=1 is not tuned"),
    ],
    ids=["fails", "launches nothing", "a candidate crashes", "unrepeatable", "checked"],
)
@pytest.mark.long
def test_what_cannot_be_tuned_loses_nothing(
    project, tune, monkeypatch, program, way, variable, status, message
):
    kept = [
        tuning_file.Tuned("pkg.kernels.add", "elsewhere", "new", "0", 'a "ü\x7f"', {"a b": True})
    ]
    tuning_file.write(project.root, kept)
    monkeypatch.setenv(variable or "TOY_NOTHING", "1")
    found, output = tune(program, [way])
    assert (found, message in output) == (status, True), output
    assert list(tuning_file.read(project.root)) == kept


ENTRY = '[[tuned]]\nkernel = "k"\nbackend = "b"\ntarget = "t"\nir = "0"\nchoice = {}\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("<<<<<<< HEAD", "line 1"),
        ("\udcff", "utf-8"),
        ("tuned = 3", r"only \[\[tuned]] tables"),
        ("tuned = [3]", "entry 1 is not a table"),
        (ENTRY + "speed = 2", "unknown key, 'speed'"),
        (ENTRY + ENTRY.replace('"t"', "90"), "entry 2 needs a string for 'target'"),
        (ENTRY.replace("{}", "{ x = [1] }"), "needs a 'choice' table"),
        (ENTRY * 2, "entries 1 and 2 are both for k"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(project, text, cause):
    project.file.write_bytes(text.encode(errors="surrogateescape"))
    with pytest.raises(ConfigError, match=f"gpubuild-tuning.toml is damaged: .*{cause}"):
        project.build()


def test_watch_follows_the_file(project):
    results = []
    watch = Watch(project.root, lambda result, _: results.append(result.ok), Changes(True, print))
    assert str(project.file) in watch._files()
    assert [watch._step(), watch._step()] == [True, False]
    for text in ("?", ENTRY):
        project.file.write_text(text)
        assert watch._step()
    assert results == [True, False, True]
