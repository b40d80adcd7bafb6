"""Finding a kernel's artifact, and never running a stale or damaged one."""

import json
import os
import shutil
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import gpubuild as gb
from gpubuild_runtime._format.manifest_text import sealed

KERNELS = """
import gpubuild as gb
from .settings import STEP

@gb.kernel
def bump(x: gb.Array[int]) -> None:
    x[0] += STEP

def make(factor):
    @gb.kernel
    def scale(x: gb.Array[int]) -> None:
        x[0] *= factor
    return scale

double = make(2)
scale = make(4)
by = {3: make(3)}

class More:
    bump = make(10)
"""

PRELUDE = """
import pathlib, pickle, subprocess, sys, numpy as np, gpubuild as gb

def run(kernel, value=1):
    x = np.int32([value])
    try:
        kernel[1, 1](x)
    except gb.Error as error:
        return f"{type(error).__name__}: {error}"
    return x[0]
"""

WITHOUT_COMPILERS = "sys.modules.update(llvmlite=None, pluggy=None)\n"


def python(folder, script, **environment):
    finished = subprocess.run(
        [sys.executable, "-B", "-c", PRELUDE + textwrap.dedent(script)],
        cwd=folder,
        env={**os.environ, "GPUBUILD_DEVICE": "cpu", **environment},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    return finished.stdout.strip()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("project")
    (root / "pkg").mkdir()
    (root / "pyproject.toml").write_text(
        '[project]\nname = "pkg"\nversion = "1"\n[tool.gpubuild]\nbackends = ["cpu"]\n'
    )
    (root / "pkg/__init__.py").write_text("")
    (root / "pkg/settings.py").write_text("STEP = 3\n")
    (root / "pkg/kernels.py").write_text(KERNELS)
    subprocess.run([sys.executable, "-B", "-m", "gpubuild", "build", root], check=True)
    return root


@pytest.fixture
def project(built, tmp_path):
    return shutil.copytree(built, tmp_path / "project")


def edit_manifest(project, change):
    path = project / "pkg/_gpubuild/manifest.json"
    manifest = json.loads(path.read_text())
    change(manifest)
    path.write_bytes(sealed(manifest) if "kernels" in manifest else json.dumps(manifest).encode())


def test_built_kernels_run_without_compilers(built):
    script = """
from pkg import kernels as k
loaded = gb.load("pkg")
print(*loaded)
print(*map(run, [k.bump, k.double, k.by[3], k.More.bump, k.make(2), loaded["double"]]))
print(*(run(pickle.loads(pickle.dumps(each))) for each in (k.by[3], loaded["kernels.bump"])))
print(run(k.make(7)))
"""
    names, results, unpickled, unbuilt = python(built, WITHOUT_COMPILERS + script).splitlines()
    assert names.split() == [
        f"pkg.kernels.{n}" for n in ("More.bump", "bump", "by[3]", "double", "scale")
    ]
    assert (results, unpickled) == ("4 2 3 10 2 2", "3 4")
    assert "`factor` was 4 and is now 7" in unbuilt and "install gpubuild[build]" in unbuilt


def test_names_in_a_loaded_folder(built):
    kernels = gb.load(built / "pkg/_gpubuild")
    assert kernels["double"] is kernels["pkg.kernels.double"]
    assert kernels["double"].parameters["x"].dtype == np.int32
    assert "ouble" not in kernels
    with pytest.raises(KeyError, match=r"did you mean 'double'.*new, run `gpubuild build`"):
        kernels["duble"]
    with pytest.raises(gb.Error, match=r"may mean any of .*More\.bump"):
        kernels["bump"]
    with pytest.raises(TypeError):
        kernels["other"] = kernels["double"]
    with pytest.raises(gb.ArtifactError, match="not an importable package"):
        gb.load("no_such_package")


BOTH = """
from pkg.kernels import bump
print(run(bump))
print(run(gb.load("pkg")["kernels.bump"]))
"""


def test_a_stale_kernel_is_compiled_or_refused(project):
    (project / "pkg/settings.py").write_text("STEP = 5\n")
    direct, loaded = python(project, BOTH, GPUBUILD_JIT="0").splitlines()
    assert direct.startswith("ArtifactError") and "STEP" in direct and "gpubuild build" in direct
    assert loaded.startswith("ArtifactError") and "pkg/settings.py has changed" in loaded
    assert python(project, BOTH).split() == ["6", "6"]


def test_changed_settings_make_kernels_stale_however_the_file_is_saved(project):
    def save(text):
        (project / "pyproject.toml").write_bytes(f"\ufeff{text}".replace("\n", "\r\n").encode())

    settings = (project / "pyproject.toml").read_text()
    save(f"{settings}# größe\n[tool.other]\n")
    assert python(project, BOTH, GPUBUILD_JIT="0").split() == ["4", "4"]
    save(f"{settings}checked = true\n")
    refusals = python(project, BOTH, GPUBUILD_JIT="0")
    assert refusals.count("[tool.gpubuild] in pyproject.toml has changed") == 2
    overflowing = BOTH.replace("bump))", "bump, 2**31 - 1))").replace('"]))', '"], 2**31 - 1))')
    assert python(project, overflowing).count("KernelError") == 2


@pytest.mark.long
def test_the_environment_adds_checks_to_kernels_that_were_built_without(project):
    with open(project / "pyproject.toml", "a") as settings:
        settings.write("checked = false\n")
    overflowing = BOTH.replace("bump))", "bump, 2**31 - 1))").replace('"]))', '"], 2**31 - 1))')
    wrapped = [str(2 - 2**31)] * 2
    assert python(project, overflowing).split() == wrapped
    assert python(project, overflowing, GPUBUILD_CHECKED="1").count("KernelError") == 2
    refusals = python(project, overflowing, GPUBUILD_CHECKED="1", GPUBUILD_JIT="0")
    assert refusals.count("was built without the checks") == 2
    assert python(project, overflowing, GPUBUILD_JIT="0").split() == wrapped


def test_a_missing_folder_is_built(project):
    shutil.rmtree(project / "pkg/_gpubuild")
    assert python(project, BOTH).split() == ["4", "4"]


def test_an_installed_wheel_never_compiles(project, tmp_path):
    edit_manifest(project, lambda manifest: manifest.update(project=None))
    site = tmp_path / "site-packages"
    shutil.copytree(project / "pkg", site / "pkg")
    (site / "pkg/settings.py").write_text("STEP = 5\n")
    script = "from pkg.kernels import bump; print(run(bump))"
    assert "An installed wheel never compiles" in python(site, script)
    shutil.rmtree(site / "pkg/_gpubuild")
    assert "[build-system] requires" in python(site, script)


def test_a_running_program_picks_up_a_rebuild_only_if_it_asks(project):
    script = """
from pkg.kernels import More, bump, make
# No module holds this one, and another has its function's name.
namesake = (lambda made: lambda: run(made))(make(7))
launches = [bump[1, 1], gb.load("pkg")["kernels.bump"][1, 1]]

def results():
    x = np.zeros(1, np.int32)
    for launch in launches * 3:
        launch(x)
    return x[0] // 6

print(results(), namesake())
pathlib.Path("pkg/settings.py").write_text("STEP = 5")
source = pathlib.Path("pkg/kernels.py")
source.write_text(source.read_text().replace("make(10)", "make(11)"))
subprocess.run([sys.executable, "-B", "-m", "gpubuild", "build"], check=True, capture_output=True)
print(results())
gb.auto_reload()
print(results(), namesake(), run(More.bump))
subprocess.run([sys.executable, "-B", "-m", "gpubuild", "clean"], check=True, capture_output=True)
print(results())
"""
    assert python(project, script).split() == ["3", "7", "3", "5", "7", "11", "5"]


def test_a_rebound_global_is_noticed_at_the_next_launch(project):
    script = """
from pkg import kernels
def held():
    x = np.int32([1])
    launch(x)
    return x[0]

print(*(run(kernels.bump) for _ in range(3)))
launch = kernels.bump[1, 1]  # By now this is the fast path.
for step in (1000, int("1000"), 3):
    kernels.STEP = step
    try:
        print(held())
    except gb.ArtifactError:
        print("refused")
    print(run(kernels.bump))
"""
    assert python(project, script).split() == ["4"] * 3 + ["1001"] * 4 + ["4"] * 2
    edit_manifest(project, lambda manifest: manifest.update(project=None))
    _, refused, error, _, _, *restored = python(project, script).splitlines()
    assert "ArtifactError: pkg.kernels.bump is stale: `STEP` was 3 and is now 1000" in error
    assert (refused, restored) == ("refused", ["4", "4"])


def test_a_notebook_may_redefine_a_helper(cpu):
    names = {"gb": gb, "__name__": "cell"}
    exec("@gb.kernel\ndef put(x: gb.Array[int]):\n    x[0] = helper()", names)
    for value in (1, 1, 2):
        exec(f"def helper(): return {value}", names)
        for _ in range(3):
            names["put"][1, 1](x := np.zeros(1, np.int32))
            assert x[0] == value


def each_file(manifest):
    for kernel in manifest["kernels"]:
        yield from kernel["variants"][0]["stages"][0]["code"]["cpu"]


def launch_double(project):
    gb.load(project / "pkg")["double"][1, 1](np.ones(1, np.int32))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda m: m.update(format=3), "format 3.*upgrade gpubuild"),
        (lambda m: m.pop("kernels"), "is damaged"),
        (lambda m: [k.update(variants=[]) for k in m["kernels"]], "is damaged"),
        (lambda m: [f.update(file="../settings.py") for f in each_file(m)], "not a file of the"),
        (lambda m: [f.update(file="gone.so") for f in each_file(m)], "cannot read"),
        (lambda m: [f.update(sha256="0" * 64) for f in each_file(m)], "digest"),
    ],
)
def test_a_damaged_folder_is_noticed(cpu, project, change, message):
    edit_manifest(project, change)
    with pytest.raises(gb.ArtifactError, match=message):
        launch_double(project)


def test_a_truncated_manifest_is_noticed(cpu, project):
    path = project / "pkg/_gpubuild/manifest.json"
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(gb.ArtifactError, match="is damaged"):
        launch_double(project)
