"""Times the suite's kernels through OpenCL and Vulkan beside nvcc's, and a command list's replay.

    python -m benchmarks.vendors

It needs an NVIDIA GPU and nvcc. docs/backends.md has the figures.
"""

from __future__ import annotations

import argparse
import runpy
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpubuild as gb

from .gpu_kernels import nvcc_launch
from .suite import kernels
from .suite.cases import CASES
from .suite.problem import Problem

ROUNDS = 5
BATCH = 10
RECORDED = 100


def _on(device: Any, problem: Problem) -> list[Any]:
    return [device.to_device(a) if isinstance(a, np.ndarray) else a for a in problem.arguments]


def _milliseconds(device: Any, batch: Callable[[], Any]) -> float:
    """By the host's clock, since it is the only one that all the APIs share."""
    times = []
    for _ in range(ROUNDS + 1):
        device.synchronize()
        start = time.perf_counter()
        batch()
        device.synchronize()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times[1:]) / BATCH


def _nvcc(name: str, problem: Problem) -> float:
    gpu = gb.device("cuda")
    arguments = _on(gpu, problem)
    launch = nvcc_launch(gpu, name, problem, arguments)
    return _milliseconds(gpu, lambda: [launch() for _ in range(BATCH)])


def _ours(device: Any, kernel: Any, problem: Problem, expected: Any) -> float:
    arguments = _on(device, problem)
    launch = partial(kernel[problem.grid, problem.block], *arguments)
    launch()
    problem.check({position: arguments[position].to_numpy() for position in expected}, expected)
    with device.record() as batch:
        for _ in range(BATCH):
            launch()
    return _milliseconds(device, batch.run)


def _prepared(name: str) -> tuple[Problem, Any]:
    problem = CASES[name]("gpu")
    return problem, problem.expected()


def _with_fast_floats(folder: Path) -> dict[str, Any]:
    """The kernels again, as those of a project that has the setting."""
    (folder / "pyproject.toml").write_text("[tool.gpubuild.wgsl]\nfast-floats = true\n")
    return runpy.run_path(shutil.copy(kernels.__file__, folder))


def time_kernels(columns: dict[str, tuple[Any, dict[str, Any]]]) -> bool:
    """Print each kernel's time over nvcc's, and say whether every result was right."""
    print(f"| Kernel | nvcc, ms | {' | '.join(columns)} |")
    print("|---" * (2 + len(columns)) + "|")
    ratios: dict[str, list[float]] = {title: [] for title in columns}
    with ThreadPoolExecutor(len(CASES)) as pool:
        problems = dict(zip(CASES, pool.map(_prepared, CASES), strict=True))
    for name, (problem, expected) in problems.items():
        cells = [name, f"{(baseline := _nvcc(name, problem)):.3f}"]
        for title, (device, by_name) in columns.items():
            try:
                ratios[title].append(_ours(device, by_name[name], problem, expected) / baseline)
                cells.append(f"{ratios[title][-1]:.2f}")
            except (AssertionError, gb.Error) as error:
                cells.append(f"FAILED: {error}")
        print(f"| {' | '.join(cells)} |", flush=True)
    means = (f"**{statistics.geometric_mean(r):.2f}**" if r else "" for r in ratios.values())
    print(f"| **Geometric mean** | | {' | '.join(means)} |", flush=True)
    return all(len(found) == len(CASES) for found in ratios.values())


def time_replay(device: Any) -> None:
    """Print what one kernel of a recorded list costs, from the call until the list has ended."""
    n, runs = 256, 50
    x, y = device.to_device(np.ones(n, np.float32)), device.zeros(n, np.float32)
    with device.record() as steps:
        for _ in range(RECORDED):
            kernels.saxpy[1, n](1.0, x, y, n)
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        steps.run()
        device.synchronize()
        times.append(time.perf_counter() - start)
    np.testing.assert_array_equal(y, runs * RECORDED)
    microseconds = 1e6 * statistics.median(times) / RECORDED
    print(f"Replay on {device.description}: {microseconds:.2f} µs a kernel", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.vendors", description=__doc__)
    parser.add_argument("devices", nargs="*", default=["opencl", "wgpu:vulkan"])
    devices = [gb.device(name) for name in parser.parse_args().devices]
    for device in (gb.device("cuda"), *devices):
        time_replay(device)
    with tempfile.TemporaryDirectory() as folder:
        columns = {device.description: (device, vars(kernels)) for device in devices}
        for device in (each for each in devices if each.kind == "wgpu"):
            columns[f"{device.description}, fast floats"] = device, _with_fast_floats(Path(folder))
        return int(not time_kernels(columns))


if __name__ == "__main__":
    sys.exit(main())
