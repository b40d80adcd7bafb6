"""What makes a build compile again, and what does not."""

import os
import shutil
import subprocess
import sys
import time

import pytest

from gpubuild._host.build import project as host
from gpubuild._host.cache import digests, identity
from gpubuild._host.cache.store import Cache, Entry
from gpubuild._host.plugins import workers


def draft_build(project):
    work = host.begin(project.root, draft=True)
    work.claim()
    work.translate()
    return host.finish(work)


def test_nothing_changed_starts_no_worker_and_touches_no_file(project, monkeypatch):
    project.configure('optional-backends = ["narrow"]', ["listing", "narrow"])
    source = project.write("src/pkg/k.toy", "use missing\na 1\nwide 2\ngenerate typed.py x=1")
    assert project.compiled() == ["a", "wide"]
    stamps = {path: path.stat().st_mtime_ns for path in project.output.iterdir()}
    source.write_text(source.read_text())
    monkeypatch.setattr(workers, "run", None)
    idle = project.build()
    (project.output / "notes.txt").touch()  # Now the whole folder has to be checked.
    assert project.build() == idle
    (project.output / "notes.txt").unlink()
    assert (idle.compiled, idle.omitted, set(idle.files)) == (
        (),
        (("wide", "narrow"),),
        set(stamps),
    )
    assert {path: path.stat().st_mtime_ns for path in project.output.iterdir()} == stamps


def test_only_what_changed_is_translated_and_compiled(project):
    project.write("src/pkg/one.toy", "a 1\nb 2")
    project.write("src/pkg/two.toy", "c 3")
    project.compiled()
    project.calls()
    project.write("src/pkg/one.toy", "a 1\nb 5")
    assert project.compiled() == ["b"]
    assert project.calls() == ["compile listing b", "translate one.toy"]


def test_a_kernel_that_only_moved_is_relocated(project):
    project.configure(backends=["listing", "narrow"])
    project.write("src/pkg/k.toy", "a 1")
    project.compiled()
    project.calls()
    project.write("src/pkg/k.toy", "\n\na 1")
    assert project.compiled() == []
    assert project.calls() == ["relocate a", "translate k.toy"]
    assert project.code("narrow") == {"a": "3"}
    (entry,) = project.manifest()["kernels"]
    assert (entry["place"], entry["origin"]) == ("src/pkg/k.toy:3", {"line": 3})


def test_an_input_that_appears_changes_or_vanishes(project):
    project.write("src/pkg/k.toy", "use n\na 1")
    for text, value in ((None, 1.0), ("10", 11.0), ("20", 21.0), (None, 1.0)):
        path = project.write("src/pkg/n", text or "")
        os.utime(path, (1, 1))
        if text is None:
            path.unlink()
        project.compiled()
        assert project.code() == {"a": f"a [{value}] full"}


def test_an_input_that_is_saved_during_its_translation_is_not_trusted(project):
    project.write("src/pkg/k.toy", "use n\ntranslate_waits 1")
    project.write("src/pkg/n", "10")
    building = subprocess.Popen([sys.executable, "-P", "-m", "gpubuild", "build"])
    while "waiting" not in project.log.read_text() and building.poll() is None:
        time.sleep(0.02)
    project.write("src/pkg/n", "20")
    project.log.with_suffix(".go").touch()
    assert building.wait() == 0
    assert project.code() == {"translate_waits": "translate_waits [11.0] full"}
    assert project.command("build").returncode == 0
    assert project.code() == {"translate_waits": "translate_waits [21.0] full"}


def test_another_tool_option_or_plugin_is_a_miss(project, toy, install, monkeypatch):
    library = install("toy_library", "").with_name("gpubuild_shared.py")
    library.write_text("RULE = 1")
    toy.write_text(toy.read_text() + "\ndef later():\n    import gpubuild_shared\n")
    project.write("src/pkg/k.toy", "a 1")
    changes = [
        lambda: None,
        lambda: monkeypatch.setenv("TOY_VERSION", "2"),
        lambda: project.configure('listing.style = "fancy"'),
        lambda: monkeypatch.setenv("GPUBUILD_CHECKED", "1"),
        lambda: toy.write_text(toy.read_text() + "# edited in place\n"),
        lambda: library.write_text("RULE = 2"),
    ]
    for change in changes:
        change()
        for expected in (["a"], []):
            identity._package.cache_clear()
            assert project.compiled() == expected


def test_a_draft_takes_full_code_but_a_full_build_takes_no_draft(project, tmp_path):
    project.write("src/pkg/k.toy", "a 1")
    project.compiled()
    project.write("src/pkg/k.toy", "a 1\nb 2")
    assert draft_build(project).compiled == ("b",)
    assert project.code() == {"a": "a [1.0] full", "b": "b [2.0] draft"}
    assert draft_build(project).compiled == ()
    assert project.build(tmp_path / "wheel").compiled == ("b",)
    assert project.code(folder=tmp_path / "wheel/pkg/_gpubuild")["b"] == "b [2.0] full"


@pytest.mark.parametrize(
    "damage", [lambda d: b"", lambda d: d[:-1], lambda d: d.replace(b"1.0", b"7.0")]
)
def test_a_damaged_entry_is_a_miss(project, damage):
    project.write("src/pkg/k.toy", "a 1")
    project.compiled()
    for path in Cache.default().folder.glob("entries/*/*"):
        path.write_bytes(damage(path.read_bytes()))
    shutil.rmtree(project.output)
    assert project.compiled() == ["a"]
    assert project.code() == {"a": "a [1.0] full"}


def test_a_cache_that_cannot_be_made_does_not_stop_a_build(project, monkeypatch):
    monkeypatch.setenv("GPUBUILD_CACHE", str(project.root / "pyproject.toml/cache"))
    project.write("src/pkg/k.toy", "a 1")
    assert project.compiled() == ["a"]


def test_the_cache_is_bounded_and_keeps_what_is_used(tmp_path):
    cache = Cache(tmp_path, 100_000)
    (tmp_path / "notes.txt").write_text("not the cache's")
    keys = [digests.of_json(number) for number in range(400)]
    for number, key in enumerate(keys):
        cache.put(key, Entry(number, [bytes(1000)]))
        os.utime(cache._path(key), (number, number))
        assert cache.get(keys[0]) == Entry(0, [bytes(1000)])
    assert 90_000 < cache.size() < 130_000
    assert cache.get(keys[1]) is None
    cache.trim(0)
    assert (cache.size(), (tmp_path / "notes.txt").exists()) == (0, True)
