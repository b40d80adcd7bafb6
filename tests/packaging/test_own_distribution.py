"""gpubuild's own wheel is complete, and works away from the checkout."""

import shutil

import pytest

pytestmark = pytest.mark.long


def sources(checkout):
    roots = {"gpubuild": checkout, "runtime": checkout / "runtime", "plugins": checkout / "plugins"}
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for name, root in roots.items()
        for path in (checkout / name).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
        if not path.is_relative_to(checkout / "runtime/dotnet")  # That is a NuGet package.
    }


def shipped(wheel):
    return {name: data for name, data in wheel.files.items() if ".dist-info/" not in name}


def test_the_wheel_from_the_sdist_has_every_source_file(checkout, gpubuild_wheel):
    assert shipped(gpubuild_wheel).keys() == sources(checkout).keys()
    assert gpubuild_wheel.tag == "py3-none-any"


def test_an_old_build_folder_does_not_reach_the_wheel(checkout, new_project, tmp_path):
    project = new_project(shutil.copytree(checkout, tmp_path / "gpubuild"))
    project.write("build/lib/gpubuild/deleted.py")
    project.write("build/lib/gpubuild/__init__.py", "raise SystemExit('newer than its source')")
    assert shipped(project.wheel()) == sources(checkout)
