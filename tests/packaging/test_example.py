"""example_project, installed as a newcomer would install it."""

import json
import queue
import shutil
import subprocess
import threading

import pytest

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("dotnet")]

SMALL = ("--size", "96", "64", "--device", "cpu")
COMPILERS = {"dncil", "dnfile", "llvmlite", "nvidia-cuda-nvcc-cu12", "pluggy", "py-rattler"}


def test_pip_builds_it_in_isolation_and_it_runs_without_compilers(
    checkout, wheelhouse, empty, tmp_path, new_project
):
    clone = shutil.copytree(checkout, tmp_path / "a clone")
    new_project(clone / "example_project").narrow("nvvm", "cpu")
    empty.pip("-f", wheelhouse, "--no-compile", ".", cwd=clone / "example_project")
    shutil.rmtree(clone)

    output = empty.run("mandelglow", *SMALL, PATH=empty.scripts)
    assert "check    ok" in output
    assert (empty.folder / "mandelglow.png").read_bytes().startswith(b"\x89PNG")
    script = f"""if True:
        import json, sys
        from mandelglow.command import main
        main({SMALL!r})
        loaded = [name for name in sys.modules if name.startswith("gpubuild")]
        from importlib import metadata
        print(json.dumps([loaded, [found.name for found in metadata.distributions()]]))
        """
    loaded, installed = json.loads(empty.run("python", "-c", script).splitlines()[-1])
    assert {name for name in loaded if not name.startswith("gpubuild_runtime")} == {"gpubuild"}
    assert COMPILERS.isdisjoint(name.replace("_", "-") for name in installed)


def test_a_copy_builds_from_a_wheel_of_gpubuild_by_way_of_its_sdist(
    gpubuild_wheel, wheelhouse, empty, tmp_path, copy_of, new_project, monkeypatch
):
    project = new_project(copy_of("example_project", tmp_path / "copy")).narrow("cpu")
    with monkeypatch.context() as patch:
        patch.setenv("GPUBUILD_FROM", str(gpubuild_wheel.path))
        unpacked = project.sdist()
    empty.uv("-f", wheelhouse, unpacked.root)
    assert "check    ok" in empty.run("mandelglow", *SMALL)


def test_a_copy_that_cannot_find_gpubuild_does_not_ask_an_index(
    wheelhouse, empty, tmp_path, copy_of
):
    output = empty.uv("-f", wheelhouse, copy_of("example_project", tmp_path / "copy"), status=1)
    assert "set GPUBUILD_FROM" in output


def test_its_own_tests_pass_and_a_running_program_picks_up_edits(
    layered, tmp_path, copy_of, new_project
):
    root = new_project(copy_of("example_project", tmp_path / "copy")).narrow("cpu").root
    layered.uv("--no-build-isolation", "--no-deps", "-e", root, GPUBUILD_FROM=tmp_path)
    assert " passed" in layered.run("python", "-m", "pytest", "--gpubuild-device=cpu", cwd=root)

    picture = tmp_path / "live.png"
    edits = [("kernels.py", "3.0, 3.55", "1.0, 2.0"), ("Filters.cs", "* 255 +", "* 128 +")]
    with (
        Background(layered.python, "-m", "gpubuild", "watch", "--json", root) as watch,
        Background(layered.python, "-m", "mandelglow", *SMALL, "--live", "-o", picture) as live,
    ):
        watch.wait_for('"ok": true')
        live.wait_for("drew")
        for name, old, new in edits:
            before, source = picture.read_bytes(), root / "src/mandelglow" / name
            assert old in source.read_text()
            source.write_text(source.read_text().replace(old, new))
            live.wait_for("drew")
            assert picture.read_bytes() != before


class Background:
    def __init__(self, *command):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.process = subprocess.Popen(command, **pipes)
        self.lines = queue.Queue()
        self.reader = threading.Thread(target=self.read)
        self.reader.start()

    def read(self):
        for line in self.process.stdout:
            self.lines.put(line)
        self.lines.put(None)

    def wait_for(self, text):
        seen = ""
        while text not in seen:
            line = self.lines.get(timeout=120)
            assert line is not None, seen
            seen += line

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()
        self.reader.join()
        self.process.stdout.close()
