"""`gpubuild.backend`, round each of the backends that it is documented for."""

import shutil
import sys
import tomllib
from pathlib import Path

import pytest

from gpubuild._cli import main
from gpubuild._host.project import layout
from gpubuild._packaging import readiness

FLIT, POETRY, UV = "flit_core.buildapi", "poetry.core.masonry.api", "uv_build"
MESON, SCIKIT = "mesonpy", "scikit_build_core.build"
EPOCH = {"SOURCE_DATE_EPOCH": 1_700_000_000}

NATIVE = """\
#include <Python.h>
static struct PyModuleDef module = {PyModuleDef_HEAD_INIT, "_native"};
PyMODINIT_FUNC PyInit__native(void) {
    PyObject *made = PyModule_Create(&module);
    PyModule_AddIntConstant(made, "FACTOR", FACTOR);
    return made;
}
"""
MESON_BUILD = """\
project('blur', 'c')
py = import('python').find_installation(pure: false)
py.extension_module('_native', 'src/native.c', subdir: 'blur', install: true,
                    c_args: '-DFACTOR=' + get_option('factor'))
py.install_sources('python/blur/__init__.py', 'python/blur/kernels.py', subdir: 'blur')
"""
CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.18)
project(blur C)
set(FACTOR 3 CACHE STRING "")
find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
Python_add_library(_native MODULE src/native.c WITH_SOABI)
target_compile_definitions(_native PRIVATE FACTOR=${FACTOR})
install(TARGETS _native DESTINATION blur)
"""


def prepend(path, text):
    path.write_text(text + path.read_text())


def real_project(project, wrapped):
    """It reads its own version. Where it has an extension module, its kernel takes 3 from that."""
    pytest.importorskip(wrapped)
    project.configure(wrapped)
    if wrapped in (MESON, SCIKIT):
        if not shutil.which("cc"):
            pytest.skip("needs a C compiler")
        source = project.kernel("python/blur/kernels.py", "FACTOR")
        prepend(source, "from ._native import FACTOR\n")
        project.write("src/native.c", NATIVE)
        project.write("meson.build", MESON_BUILD)
        project.write("meson.options", "option('factor', type: 'string', value: '3')")
        project.write("CMakeLists.txt", CMAKE_LISTS)
    else:
        source = project.kernel()
    version = "import importlib.metadata\nassert importlib.metadata.version('blur') == '1.0'\n"
    source.with_name("__init__.py").write_text(version)
    return source


def factor_of(wheel, runtime, folder):
    """Install a wheel where there is no compiler, and run it."""
    runtime.uv("--no-deps", "--target", folder, wheel.path)
    return runtime.factor(PYTHONPATH=folder, PATH=runtime.scripts)


@pytest.mark.long
@pytest.mark.parametrize("wrapped", [FLIT, POETRY, UV, MESON, SCIKIT])
def test_a_wheel_by_way_of_the_sdist_and_an_editable_install(project, wrapped, runtime, tmp_path):
    source = real_project(project, wrapped)
    is_native = wrapped in (MESON, SCIKIT)
    project.commit()

    wheel = project.wheel(**EPOCH)
    wheel.check_record()
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    assert wheel.tag.startswith(f"{python}-{python}-" if is_native else ("py3-none-", "py2.py3-"))
    assert not wheel.tag.endswith("any")
    assert f"{wheel.tag.partition('-')[2]}\n" in wheel.metadata("WHEEL")
    assert "Root-Is-Purelib: false" in wheel.metadata("WHEEL")
    assert factor_of(wheel, runtime, tmp_path / "direct") == 3
    first = wheel.path.read_bytes()

    (editable,) = project.hook("build_editable")
    runtime.uv("--no-deps", "--target", tmp_path / "editable", editable)
    (source.parent / "_gpubuild/generated.py").write_text("NAME = 'from the output folder'")
    (tmp_path / "start").mkdir()
    start = f"import site; site.addsitedir({str(tmp_path / 'editable')!r})"
    (tmp_path / "start/sitecustomize.py").write_text(start)
    assert runtime.factor(PYTHONPATH=tmp_path / "start") == 3
    script = "from blur._gpubuild import generated; print(generated.NAME)"
    assert "output folder" in runtime.run("python", "-c", script, PYTHONPATH=tmp_path / "start")

    unpacked = project.sdist()
    assert not [name for name in unpacked.files() if "_gpubuild" in name]
    again = unpacked.wheel(**EPOCH)
    assert factor_of(again, runtime, tmp_path / "by-sdist") == 3
    assert again.manifest() == wheel.manifest()
    assert is_native or again.path.read_bytes() == first


@pytest.mark.long
@pytest.mark.parametrize(
    ("wrapped", "installer"), [(MESON, "pip"), (SCIKIT, "uv"), (POETRY, "pip")]
)
def test_installers_drive_it_and_an_editable_install_follows_edits(
    project, layered, wrapped, installer
):
    source = real_project(project, wrapped)
    getattr(layered, installer)("--no-build-isolation", "--no-deps", "-e", project.root)
    assert layered.factor() == 3
    source.write_text(source.read_text().replace("*= ", "*= 2 * "))
    layered.run("python", "-m", "gpubuild", "build", project.root)
    assert layered.factor() == 6


@pytest.mark.long
def test_config_settings_reach_the_backend_and_only_what_ships_is_built(project, runtime, tmp_path):
    real_project(project, MESON)
    project.kernel("python/blur/not_listed.py", "missing")
    project.write("generated.py.in", project.kernel("scratch.py", "@FACTOR@").read_text())
    generate = """
    configure_file(input: 'generated.py.in', output: 'generated.py', configuration: {'FACTOR': 9},
                   install_dir: py.get_install_dir() / 'blur')
    """
    project.write("meson.build", MESON_BUILD + generate)
    wheel = project.wheel(settings={"setup-args": "-Dfactor=7"})
    assert wheel.kernels() == ["blur.generated.scale", "blur.kernels.scale"]
    assert factor_of(wheel, runtime, tmp_path / "site") == 7
    assert runtime.factor("blur.generated", PYTHONPATH=tmp_path / "site") == 9
    assert not [name for name, data in wheel.files.items() if b"unpacked" in data]


def test_old_artifacts_stay_out_and_inputs_come_in(project, layered):
    source = real_project(project, FLIT)
    project.kernel(factor="FACTOR")
    prepend(
        source, "import os\nFACTOR = int(os.path.exists('n.txt') and open('n.txt').read() or 5)\n"
    )
    project.write("n.txt", "5")
    project.write("src/blur/_gpubuild/draft.ptx")

    unpacked = project.sdist()
    assert [name for name in unpacked.files() if name.endswith(("txt", "ptx"))] == ["n.txt"]
    wheel = project.wheel()
    wheel.check_record()
    assert "blur/_gpubuild/draft.ptx" not in wheel.files
    assert wheel.tag.startswith("py2.py3-none-manylinux" if sys.platform == "linux" else "py2.py3")
    assert wheel.metadata("WHEEL").count(f"-none-{wheel.tag.rpartition('-')[2]}\n") == 2
    assert layered.factor(PYTHONPATH=wheel.path) == 5

    project.kernel(factor="missing")
    assert "src/blur/kernels.py:5:" in project.failure()


@pytest.mark.parametrize(
    ("wrapped", "words"),
    [
        ("", 'wraps = "mesonpy"'),
        ("not_there", "cannot load 'not_there'"),
        ("json", "no build_wheel"),
    ],
)
def test_a_wrong_wraps_is_explained(project, wrapped, words):
    assert words in project.configure(wrapped).failure()


@pytest.mark.parametrize(
    ("wrapped", "table", "files", "expected"),
    [
        (POETRY, 'poetry.packages = [{include = "a*", from = "lib"}]', "lib/ab lib/c", "lib/ab"),
        (FLIT, 'flit.module.name = "acme.one"', "src/acme/one src/acme/two", "src/acme/one"),
        (UV, 'uv.build-backend = {module-name = "a", module-root = ""}', "a src/b", "a"),
        (SCIKIT, 'scikit-build.wheel.packages = ["bindings/a"]', "bindings/a b", "bindings/a"),
        (MESON, "", "wrappers/python/blur src/other tests", "wrappers/python/blur"),
        (MESON, "", "named_otherwise tests", "named_otherwise"),
    ],
)
def test_the_command_finds_each_backends_packages(project, wrapped, table, files, expected):
    project.configure(wrapped).write("src/native.c")
    for folder in files.split():
        project.write(f"{folder}/__init__.py")
    document = tomllib.loads((project.root / "pyproject.toml").read_text())
    document["tool"] |= tomllib.loads(table)
    assert [top.path for top in layout.tops(project.root, document)] == [project.root / expected]


@pytest.mark.parametrize("backend", [FLIT, MESON, "hatchling.build", "setuptools.build_meta"])
def test_init_adds_what_an_existing_project_needs(project, backend, capsys, monkeypatch):
    monkeypatch.setenv("GPUBUILD_FROM", str(project.root))
    monkeypatch.chdir(project.root)
    text = f"""\
        [build-system]
        requires = ["tool"]  # A comment.
        build-backend = "{backend}"

        [project]
        name = "blur"
        dependencies = ["numpy"]

        [tool.gpubuild]
        """
    settings = project.write("pyproject.toml", text)
    project.write(".gitignore", "dist")
    project.write("blur/__init__.py")
    assert main(["build"]) == 0
    assert "wheel would hold no kernels" in capsys.readouterr().err

    assert main(["init"]) == 0
    document = tomllib.loads(after := settings.read_text())
    url = project.root.as_uri()
    assert document["build-system"]["requires"] == ["tool", f"gpubuild[build] @ {url}"]
    assert document["project"]["dependencies"] == ["numpy", f"gpubuild @ {url}"]
    assert document["tool"]["gpubuild"] == ({"wraps": backend} if backend in (FLIT, MESON) else {})
    assert "# A comment." in after
    assert project.files()[".gitignore"] == b"dist\n*_gpubuild/\n"
    assert readiness.obstacle(project.root, document) is None
    assert main(["init"]) == main(["build"]) == 0
    assert settings.read_text() == after
    assert "wheel would" not in capsys.readouterr().err


def test_a_requirement_in_setup_py_counts():
    root = Path(__file__).parents[2] / "example_project"
    assert readiness.obstacle(root, tomllib.loads((root / "pyproject.toml").read_text())) is None


@pytest.mark.long
def test_a_poetry_project_builds_after_init_and_doctor_agrees(
    project, capsys, monkeypatch, checkout
):
    pytest.importorskip(POETRY)
    monkeypatch.setenv("GPUBUILD_FROM", str(checkout))
    monkeypatch.chdir(project.root)
    text = f"""\
        [tool.poetry]
        name = "blur"
        version = "1.0"
        [tool.poetry.dependencies]
        python = "^3.11"
        [build-system]
        requires = ["poetry-core"]
        build-backend = "{POETRY}"
        [tool.gpubuild]
        """
    project.write("pyproject.toml", text)
    project.narrow("cpu").kernel()
    main(["doctor"])
    assert "wheel would hold no kernels" in capsys.readouterr().out
    assert main(["init"]) == main(["doctor"]) == 0
    assert "will hold the kernels" in capsys.readouterr().out
    wheel = project.wheel()
    assert wheel.kernels() == ["blur.kernels.scale"]
    assert f"Requires-Dist: gpubuild @ {checkout.as_uri()}" in wheel.metadata("METADATA")
