"""Times each kernel of the suite beside nvcc's, and checks every result."""

from __future__ import annotations

import ctypes
import re
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

import gpubuild as gb

from . import gpu_peers
from .suite.cases import CASES, csharp_name
from .suite.further_cases import FURTHER_CASES
from .suite.problem import Problem, flat
from .suite.varied_cases import VARIED_CASES

ALL_CASES = CASES | FURTHER_CASES | VARIED_CASES
SETS = {"baseline.cu": CASES, "further.cu": FURTHER_CASES, "varied.cu": VARIED_CASES}
ROUNDS = 9
UNCHECKED = ", unchecked"
"""How the name of a contender ends if it was built with `checked = false`."""


@dataclass
class Row:
    """One kernel's median milliseconds by contender, and what was wrong."""

    name: str
    milliseconds: dict[str, float]
    faults: list[str] = field(default_factory=list)

    def speed(self, contender: str) -> float:
        """Above 1 is faster than nvcc."""
        return self.milliseconds["nvcc"] / self.milliseconds[contender]


def architecture(gpu: Any) -> str:
    return str(re.findall(r"sm_\d+", gpu.description)[-1])


def address(array: Any) -> int:
    return int(array.__cuda_array_interface__["data"][0])


def checked(result: Sequence[Any]) -> Any:
    """What a function of cuda-bindings gave."""
    if result[0]:
        raise RuntimeError(f"the CUDA driver failed: {result[0]!r}")
    return result[-1]


@cache
def nvcc_module(source: str, target: str) -> Any:
    from cuda.bindings import driver

    checked(driver.cuCtxSetCurrent(checked(driver.cuDevicePrimaryCtxRetain(0))))
    with tempfile.TemporaryDirectory() as folder:
        path, cubin = Path(__file__).parent / "suite" / source, Path(folder, "nvcc.cubin")
        subprocess.run(["nvcc", "-O3", f"-arch={target}", "-cubin", "-o", cubin, path], check=True)
        return checked(driver.cuModuleLoadData(cubin.read_bytes()))


def nvcc_launch(
    gpu: Any, name: str, problem: Problem, arguments: Sequence[Any]
) -> Callable[[], Any]:
    """The baseline, launched by cuda-bindings alone."""
    from cuda.bindings import driver

    [source] = (source for source, cases in SETS.items() if name in cases)
    module = nvcc_module(source, architecture(gpu))
    function = checked(driver.cuModuleGetFunction(module, name.encode()))
    kinds: dict[type, Any] = {int: ctypes.c_int, np.int64: ctypes.c_longlong}
    kinds |= {np.float32: ctypes.c_float, np.float64: ctypes.c_double}
    arguments = [*arguments, *problem.sizes]
    values = tuple(np.asarray(a).item() if type(a) in kinds else address(a) for a in arguments)
    types = tuple(kinds.get(type(a), ctypes.c_void_p) for a in arguments)
    shape = (*problem.grid, *problem.block)
    return lambda: checked(driver.cuLaunchKernel(function, *shape, 0, 0, (values, types), 0))


class Bench:
    """One problem's arrays on the GPU, which all contenders share."""

    def __init__(self, gpu: Any, problem: Problem) -> None:
        self._gpu, self._problem = gpu, problem
        self.arguments = [
            gpu.to_device(a) if isinstance(a, np.ndarray) else a for a in problem.arguments
        ]
        self._expected = problem.expected()
        self._initial = {k: gpu.to_device(problem.arguments[k]) for k in self._expected}
        self._first: dict[int, Any] = {}

    def _restore(self) -> None:
        for position, contents in self._initial.items():
            self.arguments[position].copy_from(contents)

    def fault(self, launch: Callable[[], Any]) -> str | None:
        """Check a result against NumPy's, which may be a sample, and all of it against nvcc's."""
        self._restore()
        launch()
        self._gpu.synchronize()
        results = {k: flat(self.arguments[k].to_numpy()) for k in self._expected}
        try:
            self._problem.check(results, self._expected)
        except AssertionError as error:
            return str(error)
        for position, result in results.items():
            want, first = self._expected[position], self._first.setdefault(position, result)

            def differences(start: int, pair: Any = (result, first), want: Any = want) -> int:
                got, other = (values[start : start + 2**20] for values in pair)
                if np.array_equal(got, other):
                    return 0
                return int((~np.isclose(got, other, 2 * want.rtol, 2 * want.atol)).sum())

            with ThreadPoolExecutor() as pool:
                count = sum(pool.map(differences, range(0, result.size, 2**20)))
            if count > want.outliers * result.size:
                return f"argument {position}: {count} values differ from nvcc's"
        return None

    def milliseconds(self, launches: Mapping[str, Callable[[], Any]]) -> dict[str, float]:
        """The contenders take turns, so that a change of clock speed meets them all."""
        marks: dict[str, list[tuple[Any, Any]]] = {name: [] for name in launches}
        for _ in range(ROUNDS):
            for name, launch in launches.items():
                launch()  # Keeps the GPU busy while the timed launch is queued.
                self._restore()
                start = self._gpu.event()
                launch()
                marks[name].append((start, self._gpu.event()))
        return {
            name: 1000 * statistics.median(end.seconds_since(start) for start, end in pairs)
            for name, pairs in marks.items()
        }


def _row(gpu: Any, name: str, problem: Problem, built: Mapping[str, Path]) -> Row:
    bench = Bench(gpu, problem)
    launches = {"nvcc": nvcc_launch(gpu, name, problem, bench.arguments)}
    for contender, folder in built.items():
        language = contender.removesuffix(UNCHECKED)
        if language == "C#" and name in VARIED_CASES:
            continue
        kernel = gb.load(folder)[csharp_name(name) if language == "C#" else name]
        shaped = kernel.over(*problem.over) if problem.over else kernel[problem.grid, problem.block]
        sizes = problem.sizes if language == "CUDA C++" else ()
        launches[contender] = partial(shaped, *bench.arguments, *sizes)
    launches |= gpu_peers.launches(name, problem, bench.arguments)
    faults = [f"{who}: {fault}" for who, run in launches.items() if (fault := bench.fault(run))]
    return Row(name, bench.milliseconds(launches), faults)


def _mean_speed(rows: Iterable[Row], contender: str, style: str = "") -> str:
    """A table's cell, which is empty for a language that lacks these kernels."""
    speeds = [row.speed(contender) for row in rows if contender in row.milliseconds]
    return f"{style}{statistics.geometric_mean(speeds):.2f}{style}" if speeds else ""


def measure(gpu: Any, built: Mapping[str, Path], names: Sequence[str]) -> list[Row]:
    """Print a table in Markdown, and give its rows."""
    print(f"\n| Kernel | nvcc, ms | {' | '.join(built)} | Peers |\n{'|---' * (len(built) + 3)}|")
    rows = []
    with ThreadPoolExecutor(4) as pool:
        problems = {name: pool.submit(ALL_CASES[name], "gpu") for name in names or ALL_CASES}
        for source, cases in SETS.items():
            own = []
            for name in (name for name in cases if name in problems):
                own.append(row := _row(gpu, name, problems.pop(name).result(), built))
                peers = [who for who in row.milliseconds if who not in ("nvcc", *built)]
                cells = [
                    name,
                    f"{row.milliseconds['nvcc']:.3f}",
                    *(_mean_speed([row], language) for language in built),
                    ", ".join(f"{who} {row.speed(who):.2f}" for who in peers),
                ]
                print(f"| {' | '.join(cells)} |", *(f"WRONG {f}" for f in row.faults), flush=True)
            if own:
                means = " | ".join(_mean_speed(own, language, "**") for language in built)
                print(f"| **Geometric mean, {source}** | | {means} | |")
            rows += own
    return rows
