"""`gpubuild init`."""

import json
import re
import tomllib
from importlib import metadata

import pytest

from gpubuild._cli import main

SMOOTH = "import my_blur; print(my_blur.smooth([3, 6, 0]))"


@pytest.fixture
def installed_from(tmp_path, monkeypatch):
    """Makes it seem that gpubuild's install has this record of its origin."""

    def pretend(record):
        (info := tmp_path / "gpubuild-1.dist-info").mkdir()
        if record:
            (info / "direct_url.json").write_text(json.dumps(record))
        monkeypatch.setattr(
            metadata, "distributions", lambda name: [metadata.Distribution.at(info)]
        )

    return pretend


def requirements(root):
    document = tomllib.loads((root / "pyproject.toml").read_text())
    listed = document["build-system"]["requires"] + document["project"]["dependencies"]
    return [requirement for requirement in listed if requirement.startswith("gpubuild")]


@pytest.mark.long
def test_a_project_started_from_a_git_install_builds_in_isolation(
    checkout, wheelhouse, empty, tmp_path, new_project
):
    url = f"git+{checkout.as_uri()}"
    empty.uv("-f", wheelhouse, f"gpubuild @ {url}")
    empty.run("gpubuild", "init", tmp_path / "My Blur")
    build, run = requirements(tmp_path / "My Blur")
    assert build.startswith(f"gpubuild[build] @ {url}@")
    assert run.startswith(f"gpubuild @ {url}@")
    new_project(tmp_path / "My Blur").narrow("cpu")
    empty.uv("-f", wheelhouse, tmp_path / "My Blur")
    assert empty.run("python", "-c", SMOOTH) == "[4. 3. 2.]\n"


@pytest.mark.parametrize(
    ("record", "url"),
    [
        ({"url": "file:///", "dir_info": {"editable": True}}, "file:///"),
        ({"url": "https://a.example/g.whl", "archive_info": {}}, "https://a.example/g.whl"),
        (
            {
                "url": "ssh://git@a.example/all",
                "vcs_info": {"vcs": "git", "commit_id": "abc"},
                "subdirectory": "g",
            },
            "git+ssh://git@a.example/all@abc#subdirectory=g",
        ),
    ],
)
def test_requirements_say_where_gpubuild_came_from(installed_from, tmp_path, record, url):
    installed_from(record)
    assert main(["init", str(tmp_path / "blur")]) == 0
    assert requirements(tmp_path / "blur") == [f"gpubuild[build] @ {url}", f"gpubuild @ {url}"]


@pytest.mark.parametrize("record", [None, {"url": "file:///gone/g.whl", "archive_info": {}}])
def test_the_bare_name_is_never_written(installed_from, tmp_path, capsys, monkeypatch, record):
    installed_from(record)
    assert main(["init", str(tmp_path / "blur")]) == 2
    assert "set GPUBUILD_FROM" in capsys.readouterr().err
    assert not (tmp_path / "blur").exists()
    monkeypatch.setenv("GPUBUILD_FROM", str(tmp_path))
    assert main(["init", str(tmp_path / "blur")]) == 0
    assert requirements(tmp_path / "blur")[1] == f"gpubuild @ {tmp_path.as_uri()}"


def test_nothing_is_overwritten(new_project, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("GPUBUILD_FROM", str(tmp_path))
    project = new_project(tmp_path / "blur")
    project.write("README.md", "mine")
    source = project.write("src/blur/kernels.py", "mine too")
    before = project.files()
    assert main(["init", str(project.root)]) == 2
    assert f"{source} exists already" in capsys.readouterr().err
    assert project.files() == before

    source.unlink()
    monkeypatch.chdir(project.root)
    assert main(["init", "."]) == 0
    assert project.files()["README.md"] == b"mine"
    assert b"@gb.kernel" in project.files()["src/blur/kernels.py"]


def test_a_failure_half_way_leaves_no_file(new_project, tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("GPUBUILD_FROM", str(tmp_path))
    project = new_project(tmp_path / "blur")
    project.write("src", "a file, where a folder must go")
    assert main(["init", str(project.root)]) == 2
    assert "cannot write" in capsys.readouterr().err
    assert list(project.files()) == ["src"]


@pytest.mark.parametrize(
    ("name", "problem"),
    [
        ("3d", "must start with a letter"),
        ("größe", "only ASCII"),
        ("class", "is a Python keyword"),
        ("random", "would hide another module"),
        ("gpubuild", "would hide another module"),
    ],
)
def test_a_name_that_cannot_be_a_package_is_refused(tmp_path, capsys, name, problem):
    assert main(["init", str(tmp_path / name)]) == 2
    assert problem in capsys.readouterr().err


@pytest.mark.long
def test_a_csharp_project_installs(layered, tmp_path, dotnet, new_project):
    root = tmp_path / "my-blur"
    layered.run("python", "-m", "gpubuild", "init", root, "--csharp", GPUBUILD_FROM=tmp_path)
    assert requirements(root)[0].startswith("gpubuild[csharp] @ ")
    new_project(root).narrow("cpu")
    layered.uv("--no-build-isolation", "--no-deps", root)
    assert layered.run("python", "-c", SMOOTH) == "[4. 3. 2.]\n"


@pytest.mark.long
@pytest.mark.parametrize(("kind", "least"), [("frontend", 2), ("backend", 20)])
def test_a_new_plugin_passes_its_tests(layered, tmp_path, monkeypatch, kind, least):
    monkeypatch.setenv("GPUBUILD_FROM", str(tmp_path))
    root = tmp_path / "my-plugin"
    assert main(["init", str(root), "--plugin", kind]) == 0
    layered.uv("--no-build-isolation", "--no-deps", "-e", root)
    output = layered.run("python", "-m", "pytest", cwd=root)
    assert int(re.search(r"(\d+) passed", output)[1]) >= least, output
