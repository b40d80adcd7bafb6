"""Times the ten kernels under one contender, in a process of its own, and prints JSON.

Each contender keeps threads that spin between launches, so two in one process would slow each
other. PoCL's process needs only NumPy and pyopencl.
"""

from __future__ import annotations

import atexit
import ctypes
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from .suite.cases import CASES
from .suite.problem import Problem

HERE = Path(__file__).parent

Binder: TypeAlias = Callable[[str, Problem, list[Any]], Callable[[], object]]
"""Given a kernel's name, its problem and its arguments, a function that runs it to its end."""


def _gpubuild() -> Binder:
    from .suite import kernels

    return _launching(vars(kernels))


def _unchecked() -> Binder:
    import gpubuild as gb

    from .suite import kernels

    return _launching({n: gb.kernel(checked=False)(vars(kernels)[n].function) for n in CASES})


def _cuda_cpp() -> Binder:
    import gpubuild as gb

    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    command = ["compile", str(HERE / "suite/baseline.cu"), "-o", folder, "--backend", "cpu"]
    subprocess.run([sys.executable, "-m", "gpubuild", *command], check=True, stdout=sys.stderr)
    return _launching(gb.load(folder))


def _launching(kernels: Mapping[str, Any]) -> Binder:
    os.environ["GPUBUILD_DEVICE"] = "cpu"

    def bind(name: str, problem: Problem, arguments: list[Any]) -> Callable[[], object]:
        launch = kernels[name][problem.grid, problem.block]
        return lambda: launch(*arguments)

    return bind


def _gcc() -> Binder:
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/kernels.so"
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run(["gcc", *flags, HERE / "cpu_kernels.c", "-o", path, "-lm"], check=True)
        library = ctypes.CDLL(path)

    def to_c(argument: Any) -> object:
        if isinstance(argument, np.ndarray):
            return ctypes.c_void_p(argument.ctypes.data)
        return ctypes.c_float(argument) if isinstance(argument, np.float32) else argument

    def bind(name: str, problem: Problem, arguments: list[Any]) -> Callable[[], object]:
        values = list(map(to_c, arguments))
        return lambda: library[name](*values)

    return bind


def _pocl() -> Binder:
    import pyopencl as cl

    platform = next(p for p in cl.get_platforms() if "PoCL" in p.version)
    context = cl.Context(platform.get_devices()[:1])
    queue = cl.CommandQueue(context)
    program = cl.Program(context, (HERE / "cpu_kernels.cl").read_text()).build("-cl-std=CL3.0")

    def to_cl(argument: Any) -> object:
        if isinstance(argument, np.ndarray):
            access = "READ_WRITE" if argument.flags.writeable else "READ_ONLY"
            flags = getattr(cl.mem_flags, access) | cl.mem_flags.USE_HOST_PTR
            return cl.Buffer(context, flags, hostbuf=argument)
        return np.int32(argument) if isinstance(argument, int) else argument

    def bind(name: str, problem: Problem, arguments: list[Any]) -> Callable[[], object]:
        kernel, values = cl.Kernel(program, name), list(map(to_cl, arguments))
        threads = tuple(g * b for g, b in zip(problem.grid, problem.block, strict=True))
        return lambda: kernel(queue, threads, problem.block, *values).wait()

    return bind


def median_seconds(run: Callable[[], object], budget: float = 0.4) -> float:
    """The median time of at least five runs."""
    times: list[float] = []
    while len(times) < 5 or sum(times) < budget:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure(
    contender: str,
    names: Sequence[str],
    scale: str = "cpu",
    python: str = sys.executable,
    environment: Mapping[str, str] | None = None,
) -> dict[str, float]:
    """The seconds that each kernel takes, measured in a new process."""
    command = [python, "-m", __spec__.name, contender, scale, *names]
    settings = {**os.environ, "OPENBLAS_NUM_THREADS": "1", **(environment or {})}
    output = subprocess.check_output(command, cwd=HERE.parent, env=settings)
    return dict(json.loads(output))


def main(contender: str, scale: Any, *names: str) -> None:
    ours = {"gpubuild": _gpubuild, "unchecked": _unchecked, "baseline.cu": _cuda_cpp}
    bind = {**ours, "gcc": _gcc, "pocl": _pocl}[contender]()
    seconds = {}
    for name in names:
        problem = CASES[name](scale)
        arguments = problem.fresh()
        run = bind(name, problem, arguments)
        run()
        problem.check(arguments)
        seconds[name] = median_seconds(run)
    print(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
