"""`gpubuild watch`, as a real process that real file events reach."""

import contextlib
import json
import os
import queue
import shutil
import signal
import struct
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from gpubuild._host.cache.store import Cache
from gpubuild_msil._toolchain import sdk

PATIENCE = 60
SDK_CACHE = Cache.default().plugin_folder("msil")
"""Where an SDK that had to be fetched is, so that a test's own cache need not fetch another."""

INOTIFY_IS_FULL = """
import errno
from watchdog.observers.api import BaseObserver
def full(*arguments, **keywords):
    raise OSError(errno.ENOSPC, "inotify watch limit reached")
BaseObserver.schedule = full
"""
MOUNT_IS_SILENT = """
from gpubuild._host.watch.changes import Changes
Changes.on_any_event = lambda self, event: None
"""
ONLY_EVENTS = """
from gpubuild._host.watch import changes
changes.BACKGROUND_POLL_SECONDS = 1000
"""


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_running(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def descendants(pid):
    parents = {}
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(path.parent.name)] = int(path.read_text().rpartition(") ")[2].split()[1])
    found = [pid]
    for parent in found:
        found += [child for child in parents if parents[child] == parent]
    return found[1:]


class Watcher:
    def __init__(self, project, flags, setup):
        self.project = project
        self.errors = project.log.with_name("stderr")
        self.marks = 0
        script = f"{setup}\nfrom gpubuild._cli import main\nraise SystemExit(main())"
        with self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", script, "watch", "--json", *flags],
                stdout=subprocess.PIPE,
                stderr=errors,
            )
        self.events = queue.Queue()
        self.reader = threading.Thread(target=lambda: [*map(self.events.put, self.process.stdout)])
        self.reader.start()

    def next(self):
        try:
            return json.loads(self.events.get(timeout=PATIENCE))
        except queue.Empty:
            pytest.fail(f"no build came:\n{self.errors.read_text()}")

    def until(self, kernel):
        """The builds up to the one that compiles a kernel."""
        builds = [self.next()]
        while kernel not in builds[-1]["compiled"]:
            builds.append(self.next())
        return builds

    def assert_idle(self):
        """No build starts in a while, and the next one is for a change that is made then."""
        time.sleep(0.4)
        self.marks += 1
        save(self.project, "src/pkg/mark.toy", f"mark {self.marks}")
        assert self.next()["compiled"] == ["mark"]

    def stop(self, number=signal.SIGINT):
        self.process.send_signal(number)
        status = self.process.wait(PATIENCE)
        self.reader.join()
        self.process.stdout.close()
        return status


def save(project, name, text):
    """Save in one step, as a careful editor does, so that no build can see half of it."""
    path = project.root / name
    project.write(path.with_name(".saving"), text).rename(path)


@pytest.fixture
def watch(project):
    """Starts a watcher, by default with only events to go by, and awaits its first build."""
    started = []
    project.write("src/pkg/k.toy", "use ../../data/n\na 1")

    def watch(*flags, setup=ONLY_EVENTS):
        started.append(Watcher(project, flags, setup))
        first = started[-1].next()
        assert first["ok"]
        assert list(first) == ["event", "ok", "compiled", "diagnostics", "seconds"]
        return started[-1]

    yield watch
    for watcher in started:
        watcher.stop()
        assert "Traceback" not in watcher.errors.read_text()


def test_saves_and_what_is_no_save(project, watch):
    project.write("data/n", "0")
    watcher = watch()
    save(project, "src/pkg/k.toy", "use ../../data/n\na 2")
    assert watcher.next()["compiled"] == ["a"]
    assert project.code() == {"a": "a [2.0] draft"}
    watcher.assert_idle()

    source = project.root / "src/pkg/k.toy"
    save(project, source, source.read_text())
    os.utime(source)
    for folder in ("obj", "__pycache__", ".venv", "_gpubuild", "../../.venv"):
        project.write(f"src/pkg/{folder}/x.toy", "x 1")
    project.write("src/pkg/notes.md", "read by no build")
    watcher.assert_idle()

    save(project, "data/n", "10")
    assert watcher.next()["compiled"] == ["a"]
    assert project.code()["a"] == "a [12.0] draft"


@pytest.mark.long
def test_a_slow_save_in_place_is_not_built_half_way(project, watch):
    watcher = watch(setup=f"{ONLY_EVENTS}changes.PATIENCE_SECONDS = {PATIENCE}")
    time.sleep(2)  # For the look that follows each build to be over.
    with (project.root / "src/pkg/k.toy").open("w") as file:
        time.sleep(0.3)
        file.write("b 1")
    assert watcher.next()["compiled"] == ["b"]


@pytest.mark.long
def test_files_and_folders_that_appear_and_vanish(project, watch):
    watcher = watch()
    project.write("src/pkg/new/deep/b.toy", "b 1")
    watcher.until("b")
    project.write("src/other/c.toy", "c 1")
    watcher.until("c")
    project.write("data/n", "10")
    eventually(lambda: project.code()["a"] == "a [11.0] draft")
    shutil.rmtree(project.root / "src/pkg/new")
    eventually(lambda: [*project.code()] == ["a"])
    for value in (2, 3):  # As a change of branch does it.
        shutil.rmtree(project.root / "src/pkg", ignore_errors=True)
        project.write("src/pkg/k.toy", f"d{value} 1")
        watcher.until(f"d{value}")
        project.write("src/pkg/k.toy", f"e{value} 1")
        watcher.until(f"e{value}")


def test_a_build_mends_what_was_done_to_the_last_ones_files(project, watch):
    project.write("src/pkg/k.toy", "a 1\nb 2\nc 3")
    watcher = watch()
    for value in (4, 5):
        save(project, "src/pkg/k.toy", f"a 1\nb 2\nc {value}")
        assert watcher.next()["compiled"] == ["c"]
        values = {"a": 1, "b": 2, "c": value}
        assert project.code() == {name: f"{name} [{v}.0] draft" for name, v in values.items()}
        assert len(project.published()) == 4
        next(project.output.glob("a-*")).unlink()
        next(project.output.glob("b-*")).write_text("b [7.0] draft")


def test_errors_keep_the_last_good_artifacts_and_the_watch(project, watch):
    watcher = watch()
    good = project.published()
    for text, words in (("error not so", "not so"), ("translate_crashes 1", "crashed")):
        save(project, "src/pkg/k.toy", text)
        event = watcher.next()
        assert not event["ok"]
        assert words in event["diagnostics"][0]["message"]
        assert project.published() == good
    save(project, "pyproject.toml", "[tool.gpubuild]\nchekced = true")
    assert "Did you mean 'checked'?" in watcher.next()["diagnostics"][0]["message"]
    project.write("src/pkg/k.toy", "a 1")
    save(project, "pyproject.toml", '[tool.gpubuild]\nbackends = ["narrow"]')
    assert watcher.next()["ok"]
    assert project.code("narrow") == {"a": "1"}
    assert "src/pkg/k.toy:1:1: error: not so" in watcher.errors.read_text()


def test_an_edit_ends_a_build_that_hangs(project, watch):
    watcher = watch(
        setup="from gpubuild._host.watch import watching; watching.ABANDON_AFTER_SECONDS = 0.5"
    )
    save(project, "src/pkg/k.toy", "translate_hangs 1")
    eventually(lambda: "pid" in project.log.read_text())
    save(project, "src/pkg/k.toy", "b 1")
    assert watcher.next()["compiled"] == ["b"]


@pytest.mark.long
def test_five_hundred_files_and_one_more_during_the_build(project, watch):
    def rewrite(value):
        for number in range(500):
            save(project, f"src/pkg/parts/{number}", str(value))

    rewrite(0)
    uses = "".join(f"use parts/{number}\n" for number in range(500))
    project.write("src/pkg/k.toy", f"{uses}translate_waits 0")
    gate = project.log.with_suffix(".go")
    gate.touch()
    patient = "from gpubuild._host.watch import watching; watching.ABANDON_AFTER_SECONDS = 1000"
    watcher = watch(setup=ONLY_EVENTS + patient)
    gate.unlink()
    project.calls()
    rewrite(1)
    eventually(lambda: "waiting" in project.log.read_text())
    save(project, "src/pkg/parts/0", "1001")
    time.sleep(0.3)
    assert project.calls("translate") == ["translate k.toy"]  # No second build has started.
    gate.touch()
    eventually(lambda: project.code() == {"translate_waits": "translate_waits [1500.0] draft"})
    project.write("src/pkg/last.toy", "last 1")
    assert len(watcher.until("last")) <= 4


@pytest.mark.long
def test_builds_start_while_the_writing_never_pauses(project, watch):
    watcher = watch()
    deadline, value = time.monotonic() + 10, 1
    while time.monotonic() < deadline and watcher.events.qsize() < 4:
        value += 1
        save(project, "src/pkg/k.toy", f"a {value}")
        time.sleep(0.02)
    assert watcher.events.qsize() >= 2
    eventually(lambda: project.code() == {"a": f"a [{value}.0] draft"})


@pytest.mark.parametrize(
    ("flags", "setup", "warning"),
    [
        (["--poll"], MOUNT_IS_SILENT, None),
        ([], INOTIFY_IS_FULL, "inotify watch limit reached"),
        ([], MOUNT_IS_SILENT, "no file event came"),
    ],
    ids=["asked", "limit", "silent"],
)
@pytest.mark.long
def test_polling(project, watch, flags, setup, warning):
    watcher = watch(*flags, setup=setup)
    time.sleep(0.5)
    for name, kernel in (("k.toy", "b"), ("new/k.toy", "c")):
        project.write(f"src/pkg/{name}", f"{kernel} 1")
        watcher.until(kernel)
    warnings = [line for line in watcher.errors.read_text().splitlines() if "polling for" in line]
    assert [warning in line for line in warnings] == ([True] if warning else [])


def test_a_python_helper_is_followed(project, watch):
    source = """
        import gpubuild as gb
        from .helper import value
        print("noise that is not JSON")
        with open("imports.log", "a") as log:
            log.write("a file that changes in every build")
        open("imports.log").close()

        @gb.kernel
        def put(out: gb.Array[gb.f32]) -> None:
            out[0] = value()
    """
    project.write("src/pkg/kernels.py", source)
    project.write("src/pkg/helper.py", "def value(): return 3.0")
    watcher = watch()
    save(project, "src/pkg/helper.py", "def value(): return (")
    assert not watcher.next()["ok"]
    save(project, "src/pkg/helper.py", "def value(): return 5.0")
    assert watcher.next()["compiled"] == ["pkg.kernels.put"]
    assert project.code()["pkg.kernels.put"] == "pkg.kernels.put [5.0] draft"
    watcher.assert_idle()


@pytest.mark.skipif(sys.platform != "linux", reason="looks for processes in /proc")
@pytest.mark.long
def test_csharp_and_an_assembly_that_it_refers_to(project, watch, tmp_path):
    tools, library = sdk.require(SDK_CACHE), project.root / "src/pkg/Library.dll"
    (tmp_path / "L.cs").write_text("public class Library { public static float Value() => 3; }")
    flags = ["-noconfig", "-nostdlib", "-target:library", f"-out:{library}", tmp_path / "L.cs"]
    flags += [f"-r:{path}" for path in tools.framework()]
    subprocess.run([*tools.roslyn("csc"), *flags], env=tools.environment(), check=True)
    source = "class K {{ [GpuBuild.Kernel] static void Put(float[] x) {{ x[0] = {}; }} }}"
    project.write("src/pkg/K.cs", source.format("Library.Value()"))
    (project.root.parent / "cache/plugins").mkdir(parents=True)
    SDK_CACHE.mkdir(parents=True, exist_ok=True)
    (project.root.parent / "cache/plugins/msil").symlink_to(SDK_CACHE)
    watcher = watch()
    assert project.code()["K.Put"] == "K.Put [3.0] draft"
    three, five = (struct.pack("<Bf", 0x22, value) for value in (3, 5))  # ldc.r4
    (tmp_path / "edited").write_bytes(library.read_bytes().replace(three, five))
    (tmp_path / "edited").rename(library)
    assert watcher.next()["compiled"] == ["K.Put"]
    assert project.code()["K.Put"] == "K.Put [5.0] draft"
    save(project, "src/pkg/K.cs", source.format("2 * Library.Value()"))
    assert watcher.next()["compiled"] == ["K.Put"]
    assert project.code()["K.Put"] == "K.Put [10.0] draft"
    started = descendants(watcher.process.pid)
    assert started  # The compiler's server.
    watcher.stop()
    assert not any(map(is_running, started))


@pytest.mark.long
def test_an_edited_plugin_restarts_the_watch(project, watch, toy):
    watcher = watch(setup="")
    save(project, toy, toy.read_text().replace("'draft'", "'sketch'"))
    assert watcher.next()["compiled"] == ["a"]
    assert project.code() == {"a": "a [1.0] sketch"}


@pytest.mark.skipif(sys.platform != "linux", reason="looks for processes in /proc")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_run_follows_good_builds_and_stopping_leaves_no_process(project, watch, number):
    runs = project.log.with_name("runs")
    runs.touch()
    watcher = watch("--run", f"echo not JSON; sleep 600 & echo $! >> '{runs}'; wait")

    def commands():
        return runs.read_text().split()

    eventually(commands)
    save(project, "src/pkg/k.toy", "error not so")
    assert not watcher.next()["ok"]
    save(project, "src/pkg/k.toy", "a 2")
    assert watcher.next()["ok"]
    eventually(lambda: len(commands()) > 1)
    assert [is_running(pid) for pid in commands()] == [False, True]

    save(project, "src/pkg/k.toy", "compile_hangs 1")
    eventually(lambda: "pid" in project.log.read_text())
    assert watcher.stop(number) == 0
    assert "close" in project.log.read_text()
    worker = project.calls("pid")[0].split()[1]
    assert not any(map(is_running, [worker, *commands()]))


def test_run_follows_tests_and_modules_that_no_build_reads(project, watch):
    runs = project.log.with_name("runs")
    runs.touch()
    project.write("tests/test_a.py", "first\n")
    project.write("src/pkg/host.py", "")
    watcher = watch(
        "--run", f"cat src/pkg/host.py tests/*.py | tr -d '\\n' >> '{runs}'; echo >> '{runs}'"
    )
    expected = ["first"]
    for name, text, shown in (
        ("tests/test_a.py", "second", "second"),
        ("src/pkg/host.py", "host-", "host-second"),
        ("tests/test_b.py", "-new", "host-second-new"),
    ):
        eventually(lambda: runs.read_text().split("\n")[:-1] == expected)
        project.write("tests/notes.md", text)
        save(project, name, text)
        expected.append(shown)
    eventually(lambda: runs.read_text().split("\n")[:-1] == expected)
    assert watcher.events.empty()


@pytest.mark.skipif(sys.platform != "linux", reason="looks for processes in /proc")
def test_a_worker_does_not_outlive_a_watcher_that_is_killed(project, watch):
    watcher = watch()
    save(project, "src/pkg/k.toy", "translate_hangs 1")
    eventually(lambda: "pid" in project.log.read_text())
    watcher.stop(signal.SIGKILL)
    worker = project.calls("pid")[0].split()[1]
    eventually(lambda: not is_running(worker))
