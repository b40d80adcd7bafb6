"""Whatever a Python kernel's value came from, a change to it rebuilds the kernel."""

import os
import subprocess
import sys
import tempfile

import pytest

from gpubuild._host.plugins import workers

KERNEL = """
import gpubuild as gb
{imports}

VALUE = {value}

@gb.kernel
def put(out: gb.Array[gb.f64]) -> None:
    out[0] = {stored}
"""
BUILD = """
import sys
from gpubuild._host.build import project
result = project.build(*sys.argv[1:])
assert result.ok, result.render()
"""


def kernel(project, imports="", value="0", stored="VALUE", path="src/pkg/k.py"):
    return project.write(path, KERNEL.format(imports=imports, value=value, stored=stored))


@pytest.fixture
def stored(project, monkeypatch):
    """Builds, and gives the constant that the kernel stores. A second build must be idle."""

    def stored(idle_after=True):
        project.compiled()
        (text,) = project.code().values()
        if idle_after:
            with monkeypatch.context() as patch:
                patch.setattr(workers, "run", None)
                project.compiled()
        return text.split()[1].strip("[]")

    return stored


def test_a_helper_two_imports_away(project, stored):
    kernel(project, "from .near import near", stored="near()")
    project.write("src/pkg/near.py", "from .far import far\ndef near(): return far()")
    for value in ("3.0", "5.0"):
        project.write("src/pkg/far.py", f"def far(): return {value}")
        assert stored() == value


def test_constants_that_a_timestamp_or_equality_would_miss(project, stored):
    kernel(project, "from .settings import N", stored="N")
    for value in ("3", "5", "0.0", "-0.0"):
        os.utime(project.write("src/pkg/settings.py", f"N = {value:>4}"), (1, 1))
        assert stored() == str(float(value))
    kernel(project, "from .settings import N", stored="gb.i32(out[1]) // N")
    for value in ("1", "1.0"):
        project.write("src/pkg/settings.py", f"N = {value}")
        assert project.compiled() == ["pkg.k.put"]


@pytest.mark.parametrize(
    "reading",
    [
        "float(Path(__file__).with_name('n.txt').read_text())",
        "float(open('src/pkg/n.txt').read())",
        "float(numpy.loadtxt(Path(__file__).with_name('n.txt')))",
        "float(resources.files('pkg').joinpath('n.txt').read_text())",
    ],
)
def test_a_data_file(project, stored, reading):
    kernel(
        project, "import numpy; from importlib import resources; from pathlib import Path", reading
    )
    for value in ("3.0", "5.0"):
        project.write("src/pkg/n.txt", value)
        assert stored() == value
    assert "src/pkg/n.txt" in map(str, project.build().inputs)


@pytest.mark.parametrize(
    ("imports", "value"),
    [
        ("import os", "os.path.exists('src/pkg/extra/fast.py') + 0"),
        ("from pathlib import Path", "len(list(Path('src/pkg/extra').glob('f*.py')))"),
        ("try:\n    from .extra.fast import N\nexcept ImportError:\n    N = 0", "N"),
    ],
)
def test_a_file_that_appears(project, stored, imports, value):
    project.write("src/pkg/extra/__init__.py", "")
    kernel(project, imports, value)
    assert stored() == "0.0"
    project.write("src/pkg/extra/fast.py", "N = 1")
    assert stored() == "1.0"


@pytest.mark.skipif(not os.access("/dev/shm", os.W_OK), reason="needs /dev/shm")
def test_a_data_file_in_shared_memory(project, stored):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        kernel(project, value=f"float(open('{folder}/n.txt').read())")
        for value in ("3.0", "5.0"):
            project.write(f"{folder}/n.txt", value)
            assert stored() == value


def test_an_environment_variable(project, stored, monkeypatch):
    kernel(project, "import os", "len(os.getenv('TILE', ''))")
    assert stored() == "0.0"
    monkeypatch.setenv("TILE", "a secret")
    assert stored() == "8.0"
    entries = project.root.parent.glob("cache/entries/*/*")
    assert not any(b"a secret" in path.read_bytes() for path in entries)


def test_the_output_of_another_program_is_never_trusted(project, stored):
    kernel(project, "import subprocess", "float(subprocess.check_output(['cat', 'n.txt']))")
    for value in ("3.0", "5.0"):
        project.write("n.txt", value)
        assert stored(idle_after=False) == value


def test_an_editable_library_outside_the_project(project, stored, tmp_path, monkeypatch):
    (tmp_path / "library").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "library")
    kernel(project, "import their_settings", "their_settings.N")
    for value in ("3.0", "55.0"):
        (tmp_path / "library/their_settings.py").write_text(f"N = {value}")
        assert stored() == value


def test_a_library_that_is_installed_again_with_the_same_version(
    project, stored, tmp_path, monkeypatch
):
    site = tmp_path / "site-packages"
    (site / "theirs-1.0.dist-info").mkdir(parents=True)
    monkeypatch.syspath_prepend(site)
    kernel(project, "import theirs", "theirs.N")
    for moment, value in enumerate(("3.0", "55.0")):
        (site / "theirs.py").write_text(f"N = {value}")
        os.utime(site / "theirs-1.0.dist-info", (moment, moment))
        assert stored() == value


def test_a_module_that_the_building_process_already_holds(project, stored, monkeypatch):
    project.write("src/pkg_settings.py", "N = 3.0")
    monkeypatch.syspath_prepend(project.root / "src")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setitem(sys.modules, "pkg_settings", None)
    del sys.modules["pkg_settings"]
    __import__("pkg_settings")
    project.write("src/pkg_settings.py", "N = 5.0")
    kernel(project, "import pkg_settings", "pkg_settings.N")
    assert stored() == "5.0"


def test_a_module_that_the_build_environment_lacks(project, stored):
    kernel(project, "import not_installed_anywhere", "3")
    assert stored() == "3.0"


def test_a_package_that_loads_its_own_kernels_when_it_is_imported(project, stored):
    project.write("src/pkg/__init__.py", "import gpubuild as gb\nput = gb.load(__name__)['put']")
    kernel(project, value="3")
    assert stored() == "3.0"
    kernel(project, "from . import put as built; built.parameters")
    assert "put cannot be used while its project is being built" in project.build().render()


def test_a_renamed_module_leaves_only_its_new_artifact(project):
    source = kernel(project)
    project.compiled()
    source.rename(source.with_name("new.py"))
    assert project.compiled() == ["pkg.new.put"]
    assert sorted(name.split("-")[0] for name in project.published()) == [
        "manifest.json",
        "pkg.new.put",
    ]


def test_a_single_module(project):
    source = kernel(project, path="src/single.py")
    assert project.compiled() == ["single.put"]
    assert [*project.code(folder=project.root / "src/single_gpubuild")] == ["single.put"]
    source.unlink()
    project.compiled()
    assert not (project.root / "src/single_gpubuild").exists()


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("import time; time.sleep(600)", "did not finish in 2 s"),
        ("import os; os.abort()", "crashed"),
    ],
)
@pytest.mark.long
def test_an_import_that_hangs_or_crashes_is_located(project, statement, words):
    project.configure("timeout = 2" if "sleep" in statement else "")
    kernel(project, "from . import größe")
    project.write("src/pkg/größe.py", f"\n{statement}")
    text = project.build().render()
    assert text.startswith(f"src/pkg/größe.py:2:1: error: importing this module {words}")


@pytest.mark.long
def test_two_folders_and_two_hash_seeds_give_the_same_bytes(project, tmp_path):
    project.configure(
        "checked = true", ["nvvm", "cpu"], '[tool.gpubuild.nvvm]\narchitectures = ["sm_80"]'
    )
    kernel(project, "import math; from theirs import far", stored="math.exp(far(out))")
    builds = []
    for seed, site in (("1", tmp_path / "env/site-packages"), ("2", tmp_path / "checkout")):
        project.write(site / "theirs/__init__.py", "def far(x): return x[1] * 2.0")
        project.root = project.root.rename(project.root.with_name(f"copy {seed}"))
        settings = {"PYTHONHASHSEED": seed, "GPUBUILD_CACHE": str(tmp_path / seed)}
        settings["PYTHONPATH"] = os.pathsep.join([str(site), os.environ["PYTHONPATH"]])
        call = [sys.executable, "-c", BUILD, project.root, tmp_path / f"wheel {seed}"]
        subprocess.run(call, env=os.environ | settings, check=True)
        builds.append(project.published(tmp_path / f"wheel {seed}/pkg/_gpubuild"))
    assert builds[0] == builds[1]
    assert not any(os.fsencode(tmp_path) in data for data in builds[0].values())
    assert b"theirs/__init__.py:1" in builds[0]["manifest.json"]


def test_an_error_in_an_outside_helper_shows_its_line(project, tmp_path, monkeypatch):
    helper = "import gpubuild as gb\ndef far(x):\n    if gb.thread_idx.x: gb.barrier()\n"
    path = project.write(
        tmp_path / "library/theirs.py",
        f"{helper}    x[1] = 0.0\n    gb.barrier()\n    return 1.0",
    )
    monkeypatch.syspath_prepend(path.parent)
    kernel(project, "from theirs import far", stored="far(out)")
    text = project.build().render()
    assert text.startswith(f"{path}:3:")
    assert "3 |     if gb.thread_idx.x: gb.barrier()" in text
