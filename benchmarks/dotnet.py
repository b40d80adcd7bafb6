"""Times launches from .NET: their cost beside a bare cuLaunchKernel, and ten kernels beside Python.

    python -m benchmarks.dotnet FOLDER

It builds into the folder, which takes a .NET SDK, unless that has been done. Running takes only a
`dotnet` runtime. It uses the device that `GPUBUILD_DEVICE` names, or else the first GPU or the CPU.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any, get_args

import numpy as np

import gpubuild as gb

from .gpu_kernels import Bench
from .suite.cases import CASES, csharp_name
from .suite.problem import Problem, Scale

PROJECT = Path(__file__).parent / "dotnet_program"
PROGRAM, KERNELS = "Benchmark.dll", "Benchmark.kernels"


def build(folder: Path) -> None:
    """Compile the program and its kernels, with their checks. It needs no GPU."""
    options = "-c", "Release", "-v", "quiet", "--nologo", "--disable-build-servers"
    subprocess.run(["dotnet", "build", PROJECT, "-o", folder, *options], check=True)
    command = [sys.executable, "-m", "gpubuild", "compile", str(folder / PROGRAM)]
    backends = "--backend", "cpu", "--backend", "nvvm"
    subprocess.run([*command, "-o", folder / KERNELS, *backends], check=True)


def _from_dotnet(folder: Path, name: str, problem: Problem) -> float:
    """The median milliseconds, once the result has been checked."""
    expected = problem.expected()
    arrays = [np.asarray(np.int32(a) if type(a) is int else a) for a in problem.arguments]
    arguments = [
        {"type": array.dtype.name, "is_array": array.ndim > 0, "is_output": k in expected}
        for k, array in enumerate(arrays)
    ]
    with tempfile.TemporaryDirectory() as work:
        about = {"kernel": name, "grid": problem.grid, "block": problem.block}
        Path(work, "problem.json").write_text(json.dumps(about | {"arguments": arguments}))
        for k, array in enumerate(arrays):
            array.tofile(f"{work}/{k}")
        said = subprocess.check_output(["dotnet", folder / PROGRAM, work])
        problem.check({k: np.fromfile(f"{work}/{k}", arrays[k].dtype) for k in expected}, expected)
    return float(said)


def _from_python(folder: Path, name: str, problem: Problem, device: Any) -> float:
    bench, kernel = Bench(device, problem), gb.load(folder / KERNELS)[name]
    launch = partial(kernel[problem.grid, problem.block], *bench.arguments)
    return bench.milliseconds({name: launch})[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="where the program is built")
    parser.add_argument("--only", choices=("build", "launches", "kernels"))
    parser.add_argument("--scale", choices=get_args(Scale), help="by default, the device's")
    options = parser.parse_args()
    folder = options.folder.absolute()
    if options.only == "build" or not (folder / KERNELS).is_dir():
        build(folder)
    if options.only == "build":
        return
    device = gb.device()
    print(f"{device.name}: {device.description}\n", flush=True)
    if options.only != "kernels":
        subprocess.run(["dotnet", folder / PROGRAM], check=True)
    if options.only != "launches":
        print("\n| Kernel | From Python, ms | From C#, ms | Ratio |\n|---|---|---|---|")
        ratios = []
        for case, make in CASES.items():
            name, problem = csharp_name(case), make(options.scale or _scale_of(device))
            theirs = _from_python(folder, name, problem, device)
            ours = _from_dotnet(folder, name, problem)
            ratios.append(ours / theirs)
            print(f"| {case} | {theirs:.3f} | {ours:.3f} | {ratios[-1]:.2f} |", flush=True)
        print(f"| **Geometric mean** | | | **{statistics.geometric_mean(ratios):.2f}** |")


def _scale_of(device: Any) -> Scale:
    return "cpu" if device.name == "cpu" else "gpu"


if __name__ == "__main__":
    main()
