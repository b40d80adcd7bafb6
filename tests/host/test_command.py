"""The `gpubuild` command: its output and its exit status."""

import contextlib
import json
import os
import pty
import subprocess
import sys
import zipfile
from importlib import metadata

import numpy as np
import pytest

import gpubuild as gb
from gpubuild._cli import main

SAXPY = """
    import gpubuild as gb

    @gb.kernel
    def saxpy(a: gb.f32, x: gb.Array[gb.f32], y: gb.Array[gb.f32]) -> None:
        i = gb.global_idx.x
        if i < len(y):
            y[i] += a * x[i]
"""


@pytest.fixture
def run(project, capsys):
    """Runs the command in this process, and gives its status, output and errors."""

    def run(*arguments):
        try:
            status = main([*map(str, arguments)])
        except SystemExit as ending:
            status = ending.code
        return status, *capsys.readouterr()

    return run


def test_build_and_its_json(project, run, monkeypatch):
    project.write("src/pkg/k.toy", "a 1\nwarning mind")
    monkeypatch.chdir("src/pkg")
    status, out, errors = run("build", "--json")
    event = json.loads(out)
    assert (status, event["event"], event["ok"], event["compiled"]) == (0, "build", True, ["a"])
    assert event["diagnostics"][0]["location"]["path"] == "src/pkg/k.toy"
    assert errors.startswith("k.toy:2:1: warning: mind")
    assert "\x1b" not in errors

    project.write("src/pkg/k.toy", "error not so")
    status, out, errors = run("build")
    assert (status, out) == (1, "")
    project.configure("chekced = true")
    status, out, _ = run("build", "--json")
    assert (status, json.loads(out)["ok"]) == (2, False)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        ("", "COMMAND"),
        ("biuld", "invalid choice"),
        ("build nowhere", "nowhere does not exist"),
        ("build src/pkg/k.toy", "is a file"),
        ("watch ..", "there is no pyproject.toml"),
        ("compile src/pkg/k.toy", "-o"),
        ("compile gone.toy -o out", "does not exist"),
        ("compile src -o out", "is a folder"),
        ("compile src/pkg/k.toy -o pyproject.toml", "must be a folder"),
        ("compile pyproject.toml -o out", "no frontend finds kernels in"),
        ("compile src/pkg/k.toy -o out --backend listin", "Did you mean 'listing'?"),
        ("inspect . alpah", "Did you mean 'alpha'?"),
        ("inspect gone.whl", "is no project, wheel"),
        ("inspect src/pkg/k.toy", "is not a wheel"),
        ("inspect alpha --show sass", "no backend has a form named 'sass'"),
        ("inspect --backend listin", "Did you mean 'listing'?"),
    ],
)
def test_a_wrong_call(project, run, call, words):
    project.write("src/pkg/k.toy", "alpha 1")
    status, _, errors = run(*call.split())
    assert status == 2
    assert words in errors
    assert not (project.root / "out").exists()


def test_version_and_help(run):
    assert run("--version")[:2] == (0, f"gpubuild {metadata.version('gpubuild')}\n")
    for name in (
        "build",
        "watch",
        "compile",
        "inspect",
        "tune",
        "plugins",
        "doctor",
        "init",
        "clean",
    ):
        assert f"examples:\n  gpubuild {name}" in run(name, "--help")[1]


def test_compile_gives_a_folder_that_loads(project, run, tmp_path, cpu):
    source = tmp_path / "loose.py"
    source.write_text(project.write("text", SAXPY).read_text())
    assert run("compile", source, "-o", "out", "--backend", "cpu")[0] == 0
    x, y = np.arange(5, dtype=np.float32), np.ones(5, np.float32)
    gb.load(project.root / "out")["saxpy"][1, 8](2.0, x, y)
    np.testing.assert_array_equal(y, 2 * x + 1)
    assert run("compile", source, "-o", "out", "--kernel", "sax*")[0] == 2


def test_compile_passes_kernel_globs_on(project, run):
    project.write("k.toy", "a 1\nb 2\nc 3")
    assert run("compile", "k.toy", "-o", "out", "--kernel", "a", "--kernel", "c")[0] == 0
    assert [*project.code(folder=project.root / "out")] == ["a", "c"]
    assert project.manifest(project.root / "out")["project"] is None
    status, _, errors = run("compile", "k.toy", "-o", "out", "--kernel", "z")
    assert (status, "no kernels were found" in errors) == (1, True)
    assert [*project.code(folder=project.root / "out")] == ["a", "c"]


def test_compile_for_msbuild(project, run):
    source = project.write("k.toy", "warning mind\nerror not so\ntranslate_lacks_tool 1")
    assert run("compile", "k.toy", "-o", "out", "--msbuild") == (
        1,
        "gpubuild : error GB0001: toyc is missing: install toy[tools].\n",
        "",
    )
    source.write_text("warning mind\nerror not so")
    assert run("compile", "k.toy", "-o", "out", "--msbuild")[1].splitlines() == [
        f"{source}(1,1): warning GB0002: mind.",
        f"{source}(2,1): error GB0001: not so.",
    ]


def test_inspect_shows_the_ir_after_any_pass(project, run):
    project.configure("cpu.instruction_sets = []", ["cpu"])
    project.write("src/pkg/k.py", SAXPY)
    passes = run("inspect", "saxpy", "--after", "*")[1]
    assert passes.count("kernel pkg.") == passes.count("<==") > 4
    assert passes.endswith("cpu phis <==\n" + run("inspect", "saxpy", "--after", "phis")[1])
    assert "yield-points, phis" in run("inspect", "saxpy", "--after", "nothing")[2]


def test_inspect(project, run, tmp_path, monkeypatch):
    project.configure('nvvm.architectures = ["sm_80"]', ["nvvm"])
    project.write("src/pkg/k.py", SAXPY)
    status, table, _ = run("inspect")
    assert status == 0
    assert "pkg.k.saxpy(a: f32, x: Array[f32], y: Array[f32])" in table
    assert "; writes y\n" in table
    assert not project.output.exists()
    (kernel,) = json.loads(run("inspect", "--json")[1])["kernels"]
    (cubin,) = (code for code in kernel["variants"][0]["code"] if code["target"] == "sm_80")
    assert (cubin["registers"] > 0, cubin["spills"], cubin["shared_bytes"]) == (True, 0, 0)
    for form, words in (("ir", "saxpy"), ("llvm", "define void"), ("ptx", ".entry")):
        assert words in run("inspect", "saxpy", "--show", form)[1]

    result = project.build(tmp_path / "staged")
    with zipfile.ZipFile(tmp_path / "pkg.whl", "w") as wheel:
        for path in result.files:
            wheel.write(path, path.relative_to(tmp_path / "staged"))
    monkeypatch.syspath_prepend(tmp_path / "staged")
    for target in (tmp_path / "pkg.whl", tmp_path / "staged/pkg/_gpubuild", "pkg"):
        assert run("inspect", target)[1] == table
        assert ".entry" in run("inspect", target, "sax*", "--show", "ptx")[1]
        assert "inspect the project" in run("inspect", target, "--show", "ir")[2]
        assert "binary format" in run("inspect", target, "--show", "cubin")[2]


def test_plugins_and_doctor(run, install):
    install("acme", "import no_such_library", "acme-kernels")
    status, listed, _ = run("plugins")
    assert status == 0
    for words in ("frontend  toy (toy-plugin 1.0)", 'style = "plain"', "driver    cpu", "acme-k"):
        assert words in listed
    status, checked, _ = run("doctor")
    assert status == 0
    for words in ("ok      cpu:0", "ok      nvvm: libNVVM", "broken  acme", "my kernels/cache"):
        assert words in checked


def test_clean(project, run):
    project.write("src/pkg/k.toy", "a 1")
    project.compiled()
    project.configure("chekced = true")
    assert run("clean")[0] == 0
    assert not project.output.exists()
    project.configure()
    assert project.compiled() == []
    assert run("clean", "--cache")[0] == 0
    assert project.compiled() == ["a"]


@pytest.mark.long
def test_without_the_build_extra(project):
    script = (
        "import sys; sys.modules['pluggy'] = None; from gpubuild._cli import main; exit(main())"
    )

    def run(command):
        return subprocess.run(
            [sys.executable, "-c", script, command], capture_output=True, text=True
        )

    build, doctor = run("build"), run("doctor")
    assert (build.returncode, doctor.returncode) == (2, 0)
    assert (
        build.stderr == "gpubuild: error: `gpubuild build` needs pluggy: install gpubuild[build]\n"
    )
    assert "install gpubuild[build]" in doctor.stdout


def test_a_terminal_gets_colour_and_a_progress_bar(project, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.delenv("NO_COLOR", raising=False)
    project.write("src/pkg/k.toy", "compile_waits 1")
    ours, theirs = pty.openpty()
    pty.tty.tcsetwinsize(theirs, (24, 80))
    building = subprocess.Popen([sys.executable, "-P", "-m", "gpubuild", "build"], stderr=theirs)
    os.close(theirs)
    while "waiting" not in project.log.read_text():
        with contextlib.suppress(subprocess.TimeoutExpired):
            building.wait(0.05)
            pytest.fail("the build ended early")
    with contextlib.suppress(subprocess.TimeoutExpired):
        building.wait(0.4)
    project.log.with_suffix(".go").touch()
    assert building.wait() == 0
    shown = os.read(ours, 10_000).decode()
    os.close(ours)
    assert "Compiling" in shown
    assert "\x1b[1;32mBuilt" in shown
