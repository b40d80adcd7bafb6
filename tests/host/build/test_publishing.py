"""Output folders: always whole, never stale, and with no harm to files that are not ours."""

import hashlib
import json
import shutil
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from gpubuild._host.build import project as host
from gpubuild._host.build import publishing
from gpubuild._host.errors import ConfigError

# Runs a build that is killed in place of a rename in the cache.
KILLED_BUILD = """
import os, signal, sys
from gpubuild._cli import main

rename, build = os.replace, os.getpid()

def replace(source, target):
    if "entries" in str(target):
        os.truncate(source, 5)
        os.kill(build, signal.SIGKILL)
        os._exit(1)
    rename(source, target)

os.replace = replace
main(["build"])
"""


def assert_whole(folder):
    kernels = json.loads((folder / "manifest.json").read_text())["kernels"]
    files = list(publishing._code_files(kernels))
    assert files
    for code in files:
        assert hashlib.sha256((folder / code["file"]).read_bytes()).hexdigest() == code["sha256"]
    return {code["file"] for code in files} | {"manifest.json"}


def test_nothing_stale_is_left_and_nothing_foreign_is_removed(project):
    project.write("src/pkg/k.toy", "a 1\ngenerate old.py x=1")
    project.compiled()
    foreign = {"notes.txt", "mine-any-0123456789ab.txt"}
    for name in foreign:
        (project.output / name).write_text("mine")
    source = project.write("src/pkg/k.toy", "b 1\ngenerate new.py x=2")
    project.compiled()
    assert project.published().keys() == assert_whole(project.output) | foreign | {"new.py"}
    source.unlink()
    assert "no kernels were found in pkg" in project.build().render()
    assert project.published().keys() == foreign


def test_a_manifest_cannot_make_us_delete_other_files(project):
    project.write("src/pkg/k.toy", "a 1")
    project.compiled()
    manifest = project.manifest()
    next(publishing._code_files(manifest["kernels"]))["file"] = "../__init__.py"
    (project.output / "manifest.json").write_text(json.dumps(manifest))
    assert host.clean(project.root) == 2
    assert sorted(path.name for path in project.output.parent.iterdir()) == ["__init__.py", "k.toy"]


@pytest.mark.parametrize("name", ["manifest.json", "typed.py"])
def test_compile_overwrites_no_foreign_file(project, name):
    source = project.write("k.toy", "a 1\ngenerate typed.py x=1")
    project.write(f"out/{name}", '{"mine": 1}')
    with pytest.raises(ConfigError, match="was not written by gpubuild"):
        host.compile_files([source], project.root / "out")
    assert project.published(project.root / "out") == {name: b'{"mine": 1}'}


def test_compile_and_clean_keep_files_that_only_look_like_ours(project):
    source, out = project.write("src/pkg/k.toy", "a 1\ngenerate typed.py x=1"), project.root / "out"
    theirs = {f"app-{hashlib.sha256(b'mine').hexdigest()[:12]}.js": b"mine", "notes": b"mine"}
    out.mkdir()
    project.compiled()
    for folder in (out, project.output):
        for name, data in theirs.items():
            (folder / name).write_bytes(data)
    assert host.compile_files([source], out).ok
    theirs["typed.py"] = b"edited"
    for folder in (out, project.output):
        (folder / "typed.py").write_bytes(b"edited")
    project.write("src/pkg/k.toy", "b 1")
    assert host.compile_files([source], out).ok
    assert project.published(out).keys() == assert_whole(out) | theirs.keys()
    assert host.clean(project.root) == 2
    assert project.published() == theirs


@pytest.mark.parametrize("folder", ["src/pkg/_gpubuild", "out"])
def test_what_the_first_release_wrote_is_replaced(project, folder):
    [wheel] = Path(__file__).parents[2].glob("compatibility/formatone-*.whl")
    output, source = project.root / folder, project.write("src/pkg/k.toy", "a 1")
    project.write(output / "notes.txt", "mine")
    for old in zipfile.Path(wheel, "formatone/_gpubuild/").iterdir():
        (output / old.name).write_bytes(old.read_bytes())
    assert (host.compile_files([source], output) if folder == "out" else project.build()).ok
    assert project.published(output).keys() == assert_whole(output) | {"notes.txt"}


def test_damaged_output_is_repaired(project):
    project.write("src/pkg/k.toy", "a 1")
    project.compiled()
    before = project.published()
    for path in project.output.iterdir():
        path.write_text("damaged")
    project.compiled()
    assert project.published() == before


def test_file_names_are_readable_ascii_and_equal_code_is_published_once(project):
    project.configure(backends=["narrow"])
    project.write("src/pkg/a.toy", f"größe.{'x' * 300}<核>.größe 1")
    project.write("src/pkg/b.toy", "核 1")
    project.compiled()
    (name,) = assert_whole(project.output) - {"manifest.json"}
    assert name.isascii()
    assert len(name) < 100
    assert name.endswith(f".groe-any-{hashlib.sha256(b'1').hexdigest()[:12]}.line")
    assert len(project.code("narrow")) == 2


def test_a_build_for_a_wheel(project, tmp_path):
    project.configure(backends=["listing", "narrow"])
    (tmp_path / "far").write_text("1")
    project.write("data/n", "1")
    project.write("src/pkg/k.toy", "use ../../data/n\nuse missing\nuse ../../../../far\na 1")
    result = project.build(tmp_path / "wheel")
    folder = tmp_path / "wheel/pkg/_gpubuild"
    assert set(result.files) == set(folder.iterdir())
    assert result.platforms == {"toy_platform"}
    assert result.inputs == (Path("data/n"), Path("src/pkg/k.toy"))
    assert result.outside == (Path("../../far"),)
    assert host.source_files(project.root).inputs == result.inputs
    manifest = project.manifest(folder)
    assert manifest["project"] is None
    assert [*manifest["kernels"][0]["sources"]] == ["data/n", "src/pkg/k.toy"]
    assert not project.output.exists()
    project.compiled()
    assert project.manifest()["project"] == "../../.."


@pytest.mark.long
def test_eight_builds_share_an_empty_cache_while_one_is_killed(project, tmp_path):
    for number in range(3):
        project.write(f"src/pkg/k{number}.toy", "\n".join(f"k{number}_{n} {n}" for n in range(5)))
    copy = shutil.copytree(project.root, tmp_path / "copy")
    roots = [project.root] * 4 + [copy] * 3
    command = [sys.executable, "-P", "-m", "gpubuild", "build"]
    # A folder of its own has translations of its own, so the victim has something to write.
    own = shutil.copytree(project.root, tmp_path / "victim")
    victim = subprocess.Popen([sys.executable, "-c", KILLED_BUILD], cwd=own)
    builds = [subprocess.Popen(command, cwd=root) for root in roots]
    assert (victim.wait(), [build.wait() for build in builds]) == (-signal.SIGKILL, [0] * 7)
    assert project.published() == project.published(copy / "src/pkg/_gpubuild")
    assert project.published().keys() == assert_whole(project.output)
    assert len(project.code()) == 15
    assert host.build(own).ok
    assert project.published(own / "src/pkg/_gpubuild") == project.published()
