"""Symbolic links and names outside ASCII, through a build, an install and an editable install."""

import shutil

import pytest

FAST = ("--no-build-isolation", "--no-deps")


@pytest.mark.parametrize(
    ("tool", "path", "module", "package", "linked"),
    [
        ("setuptools", "src/blur/größe/核.py", "blur.größe.核", "blur", "src"),
        ("setuptools", "größe.py", "größe", "größe", "größe.py"),
        ("hatchling", "src/äcme/blur/核.py", "äcme.blur.核", "äcme.blur", "src/äcme"),
    ],
    ids=["src", "module", "namespace"],
)
@pytest.mark.long
def test_links_and_names(tmp_path, new_project, layered, tool, path, module, package, linked):
    pytest.importorskip("editables" if tool == "hatchling" else tool)
    project = new_project(tmp_path / "my größe 核" / "project")
    rest = '[tool.hatch.build.targets.wheel]\npackages = ["src/äcme"]' * (tool == "hatchling")
    project.configure(tool, rest=rest).kernel(path, factor=2)
    for folder in project.root.glob("**/blur/**/"):
        (folder / "__init__.py").touch()
    (far := tmp_path / "far/away/and/deep").mkdir(parents=True)
    link = project.root / linked
    link.symlink_to(shutil.move(link, far))

    layered.uv(*FAST, project.root)
    assert layered.factor(module, package) == 2

    project.kernel(path, factor=3)
    layered.uv(*FAST, "-e", project.root)
    assert layered.factor(module, package) == 3

    project.kernel(path, factor=5)
    assert layered.factor(module, package, GPUBUILD_JIT="1") == 5
    assert layered.factor(module, package) == 5, "`gb.load` should have run `gpubuild build`"
