"""Times the development loop: `python -m benchmarks.build [cold idle python csharp scale memory]`.

Each measurement runs the real command, with a new cache, on a generated project. The exit status
is 1 if a figure misses its goal.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

PYTHON_KERNEL = """
@gb.kernel
def blur_{number}(x: gb.Array[gb.f32], y: gb.Array[gb.f32], radius: int) -> None:
    i = gb.global_idx.x
    if i < len(y):{extra}
        total = gb.f32(0)
        for k in range(max(i - radius, 0), min(i + radius + 1, len(x))):
            total += x[k] * {factor}.5
        y[i] = math.sqrt(abs(total)) + {number}.0
"""

CSHARP_KERNEL = """
    [Kernel]
    public static void Blur{number}(float[] x, float[] y, int radius)
    {{
        int i = Gpu.GlobalIdx.X;{extra}
        if (i >= y.Length) return;
        float total = 0;
        for (int k = Math.Max(i - radius, 0); k < Math.Min(i + radius + 1, x.Length); k++)
            total += x[k] * {factor}.5f;
        y[i] = MathF.Sqrt(MathF.Abs(total)) + {number}f;
    }}
"""

KERNELS_IN_A_FILE = 10


class Figure(NamedTuple):
    what: str
    value: float
    goal: float | None
    unit: str = "s"


class Project:
    """A generated project, with a cache of its own."""

    def __init__(
        self, folder: Path, kernels: int, language: str = "python", settings: str = ""
    ) -> None:
        self.root, self.kernels, self.language = folder / "project", kernels, language
        self.environment = {**os.environ, "GPUBUILD_CACHE": str(folder / "cache")}
        (self.root / "src/bench").mkdir(parents=True)
        (self.root / "src/bench/__init__.py").touch()
        (self.root / "pyproject.toml").write_text(f"[tool.gpubuild]\n{settings}")
        for first in range(0, kernels, KERNELS_IN_A_FILE):
            self.save(first)

    def save(self, first: int = 0, factor: int = 1, new_lines: int = 0) -> None:
        """Write one file. `factor` changes its first kernel, and `new_lines` moves the others."""
        template = PYTHON_KERNEL if self.language == "python" else CSHARP_KERNEL
        numbers = range(first + 1, min(first + KERNELS_IN_A_FILE, self.kernels))
        text = template.format(number=first, factor=factor, extra="\n" * new_lines)
        text += "".join(template.format(number=n, factor=1, extra="") for n in numbers)
        if self.language == "python":
            name, text = f"part{first}.py", f"import math\n\nimport gpubuild as gb\n{text}"
        else:
            head = f"using System;\nusing GpuBuild;\n\npublic static class Part{first}"
            name, text = f"Part{first}.cs", f"{head}\n{{{text}}}\n"
        (self.root / ".saving").write_text(text)
        (self.root / ".saving").replace(self.root / "src/bench" / name)

    def start(self, command: str) -> subprocess.Popen[str]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "gpubuild", command, "--json", str(self.root)],
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
        )

    def build(self, compiling: int) -> float:
        """The seconds of one `gpubuild build`, from the start of its process to the end."""
        started = time.perf_counter()
        with self.start("build") as process:
            next_build(process, compiling)
        return time.perf_counter() - started

    @contextlib.contextmanager
    def watching(self) -> Iterator[subprocess.Popen[str]]:
        with self.start("watch") as process:
            try:
                next_build(process, self.kernels)
                yield process
            finally:
                process.send_signal(signal.SIGINT)


def next_build(process: subprocess.Popen[str], compiling: int) -> None:
    """Wait for a build, which must be good and must have compiled just that many kernels."""
    assert process.stdout is not None
    event: dict[str, Any] = json.loads(process.stdout.readline())
    if not event["ok"] or len(event["compiled"]) != compiling:
        raise SystemExit(f"expected a good build of {compiling} kernels, and got {event}")


def cold(folder: Path) -> Iterator[Figure]:
    times = [Project(folder / str(run), 1).build(1) for run in range(5)]
    yield Figure("a cold build of one Python kernel", statistics.median(times), 2.0)


def idle(folder: Path) -> Iterator[Figure]:
    project = Project(folder, 100)
    project.build(100)
    times = [project.build(0) for _ in range(9)]
    yield Figure("a build of 100 kernels with nothing changed", statistics.median(times), 0.4)


def saves(project: Project, language: str, goal: float) -> Iterator[Figure]:
    with project.watching() as process:
        for moving, edit in enumerate(("a changed constant", "a new line, which moves 9 more")):
            times = []
            for run in range(1, 6):
                time.sleep(0.3)
                started = time.perf_counter()
                project.save(factor=100 * moving + run + 1, new_lines=run * moving)
                next_build(process, 1)
                times.append(time.perf_counter() - started)
            what = f"save to new artifact, 100 {language} kernels: {edit}"
            yield Figure(what, statistics.median(times), goal)


def python(folder: Path) -> Iterator[Figure]:
    return saves(Project(folder, 100), "Python", 0.5)


def csharp(folder: Path) -> Iterator[Figure]:
    return saves(Project(folder, 100, "csharp"), "C#", 1.5)


def scale(folder: Path) -> Iterator[Figure]:
    # With one target each, the compilers' cost, which is linear, hides less of the build's own.
    few = 'nvvm.architectures = ["sm_80"]\ncpu.instruction_sets = []'
    small, large = (Project(folder / str(n), n, settings=few) for n in (100, 1000))
    walls, processor = [], [sum(os.times()[2:4])]
    for project in (small, large):
        walls.append(project.build(project.kernels))
        processor.append(sum(os.times()[2:4]))
    work = (processor[2] - processor[1]) / (processor[1] - processor[0])
    yield Figure("a cold build of 100 kernels, with one target for each backend", walls[0], None)
    yield Figure("the same of 1,000 kernels, against 100", walls[1] / walls[0], 12, "x")
    yield Figure("the same in processor time", work, 12, "x")
    idle_small, idle_large = (min(p.build(0) for _ in range(3)) for p in (small, large))
    yield Figure("nothing changed in 1,000 kernels, against 100", idle_large / idle_small, 12, "x")


def memory(folder: Path) -> Iterator[Figure]:
    # Compilers run in workers, so one backend shows as much as two. The last file has one kernel.
    project, sizes = Project(folder, 101, settings='backends = ["nvvm"]'), []
    with project.watching() as process:
        for edit in range(500):
            project.save(100, factor=edit + 2)
            next_build(process, 1)
            call = ["ps", "-o", "rss=", "-p", str(process.pid)]
            if edit in (9, 499):
                sizes.append(int(subprocess.check_output(call)) / 1024)
    yield Figure("the watcher's memory after 10 edits", sizes[0], None, "MB")
    yield Figure("its growth from there to 500 edits", sizes[1] - sizes[0], 0.05 * sizes[0], "MB")


MEASUREMENTS: dict[str, Callable[[Path], Iterator[Figure]]] = {
    measure.__name__: measure for measure in (cold, idle, python, csharp, scale, memory)
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(MEASUREMENTS))
    names = parser.parse_args().names or list(MEASUREMENTS)
    if unknown := set(names) - MEASUREMENTS.keys():
        parser.error(f"no measurement is named {unknown.pop()}")
    missed = False
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for what, value, goal, unit in MEASUREMENTS[name](Path(folder)):
                verdict = f"goal {goal:.3g}{' MISSED' * (value > goal)}" if goal else ""
                missed |= "MISSED" in verdict
                print(f"{what:<76}{value:>8.2f} {unit:<3}{verdict}", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
