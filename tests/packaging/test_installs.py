"""Installing with pip and uv: editable installs, and what a user sees when something is wrong."""

import os
import re

import pytest

FAST = ("--no-build-isolation", "--no-deps")
STRICT = ("--config-settings", "editable_mode=strict")


@pytest.mark.parametrize(
    ("installer", "path", "module", "flags"),
    [
        ("pip", "src/blur/kernels.py", "blur.kernels", ()),
        ("uv", "src/blur/kernels.py", "blur.kernels", STRICT),
        ("uv", "blur.py", "blur", STRICT),
    ],
    ids=["lenient", "strict", "strict-module"],
)
@pytest.mark.long
def test_an_editable_install_follows_the_sources(project, layered, installer, path, module, flags):
    project.kernel(path, factor=2)
    getattr(layered, installer)(*FAST, *flags, "-e", project.root)
    assert layered.factor(module) == 2
    project.kernel(path, factor=5)
    assert layered.factor(module, GPUBUILD_JIT="1") == 5
    assert layered.factor(module) == 5, "`gb.load` should have rebuilt it in place"


@pytest.mark.parametrize(
    ("tool", "installer", "flags"),
    [("setuptools", "pip", ["-e"]), ("setuptools", "uv", []), ("hatchling", "uv", ["-e"])],
)
@pytest.mark.long
def test_a_faulty_kernel_fails_the_install_and_loses_nothing(
    project, layered, tool, installer, flags
):
    pytest.importorskip("editables" if tool == "hatchling" else tool)
    project.configure(tool).kernel()
    layered.uv(*FAST, *flags, project.root)
    before = project.files("src/blur/_gpubuild")
    project.kernel(factor="missing")

    output = getattr(layered, installer)(*FAST, *flags, project.root, status=1)

    assert re.search(r"src/blur/kernels\.py:5:\d+: error: .*missing", output)
    assert "x[gb.global_idx.x] *= missing" in output
    assert "Traceback" not in output
    assert project.files("src/blur/_gpubuild") == before
    project.kernel()
    assert layered.factor() == 3


@pytest.mark.long
def test_pip_shows_the_warnings_of_a_build_that_succeeds(project, tool, layered):
    hooks = "import pip._vendor.pyproject_hooks as hooks; print(dir(hooks))"
    if "BuildBackendWarning" not in layered.run("python", "-c", hooks):
        pytest.skip("this pip is too old to show a build's warnings")
    project.configure(tool).kernel(factor="3.0 * gb.global_idx.x / len(x)")
    output = layered.pip(*FAST, project.root)
    assert re.search(r"src/blur/kernels\.py:5:\d+: warning: .*f64", output)


def test_a_wrong_setting_is_one_line(project, tool):
    project.configure(tool, rest="cheked = true").kernel()
    assert "no key 'cheked'. Did you mean 'checked'?" in project.failure().splitlines()[-1]


def test_settings_in_the_table_of_the_hatchling_hook_are_refused(project):
    pytest.importorskip("hatchling")
    settings = project.configure("hatchling").root / "pyproject.toml"
    settings.write_text(settings.read_text().replace("[tool.gpubuild]\n", ""))
    assert "'backends'; settings go in [tool.gpubuild]" in project.failure()


@pytest.mark.long
def test_a_build_without_the_extra_names_it(project, runtime):
    project.kernel()
    output = project.failure(python=runtime.python, PYTHONPATH="")
    wanted = 'error: gpubuild: building kernels needs "gpubuild[build]" in [build-system] requires'
    assert output.splitlines()[-1] == wanted


@pytest.mark.long
def test_without_gpubuild_in_the_build_requirements_the_first_launch_says_so(
    project, layered, wheelhouse
):
    project.kernel()
    layered.uv("-f", wheelhouse, project.root)
    with pytest.raises(AssertionError, match=r'ArtifactError: .*needs "gpubuild\[build\]" in'):
        layered.factor(GPUBUILD_JIT="1")


@pytest.mark.long
def test_a_wheel_file_runs_on_the_path_with_a_read_only_home(project, runtime, tmp_path):
    project.kernel()
    wheel = project.wheel()
    (home := tmp_path / "home").mkdir(0o500)
    places = {name: home / name for name in ("GPUBUILD_CACHE", "XDG_CACHE_HOME")}
    assert runtime.factor(PYTHONPATH=wheel.path, HOME=home, **places) == 3
    assert os.listdir(home) == [], "root could write there all the same"
