"""How a build's time and memory grow with a kernel's size: `python -m benchmarks.growth`.

Kernels of each shape are built at two sizes, ten times apart. Each stage runs in a fork of its own,
so it needs Linux. The exit status is 1 if a stage of gpubuild's own grows more than twice as fast
as the kernel.
"""

from __future__ import annotations

import argparse
import gc
import json
import multiprocessing
import os
import re
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from gpubuild import ir
from gpubuild.analysis import divergent_barriers
from gpubuild.plugin import Backend, Context, Plugin, Unit
from gpubuild.transforms import lower_reports, simplify
from gpubuild_cpu._backend import CpuBackend
from gpubuild_msil._frontend import MsilFrontend
from gpubuild_msil._toolchain import roslyn, sdk
from gpubuild_nvvm._backend import NvvmBackend
from gpubuild_python import PythonFrontend

FACTOR = 10


class Shape(NamedTuple):
    """The text that is repeated, with `#` for the repeat's number, in each language."""

    python: str
    csharp: str
    python_helper: str = ""
    csharp_helper: str = ""


SHAPES = {
    "straight": Shape(
        "v = v * x[i + #] + #.5\ny[i + #] = v",
        "v = v * x[i + #] + #.5f; y[i + #] = v;",
    ),
    "branches": Shape(
        "if x[i + #] > v:\n    v += #.5\nelse:\n    y[i + #] = v",
        "if (x[i + #] > v) v += #.5f; else y[i + #] = v;",
    ),
    "guards": Shape(
        "v += x[i + #]\nif v > #.5:\n    y[i] = v\n    return",
        "v += x[i + #]; if (v > #.5f) { y[i] = v; return; }",
    ),
    "locals": Shape(
        "a# = x[i + #]\nif a# > v:\n    a# = v * #.5\nv += a#",
        "float a# = x[i + #]; if (a# > v) a# = v * #.5f; v += a#;",
    ),
    "loops": Shape(
        "for k in range(#, n):\n    v = v * x[i + k] + #.5",
        "for (int k = #; k < n; k++) v = v * x[i + k] + #.5f;",
    ),
    "helpers": Shape(
        "v = step#(x[i + #], v)",
        "v = Step#(x[i + #], v);",
        "def step#(a, b):\n    if a < b:\n        return a * #.5\n    return a + b",
        "static float Step#(float a, float b) { if (a < b) return a * #.5f; return a + b; }",
    ),
    "barriers": Shape(
        "tile[t] = v\ngb.barrier()\nv += tile[(t + #) & 255]\ngb.barrier()",
        "tile[t] = v; Gpu.Barrier(); v += tile[(t + #) & 255]; Gpu.Barrier();",
    ),
}

PYTHON = """import gpubuild as gb

{helpers}

@gb.kernel(block=256)
def grown(x: gb.Array[gb.f32], y: gb.Array[gb.f32], n: int):
    i, t, tile = gb.global_idx.x, gb.thread_idx.x, gb.shared(gb.f32, 256)
    v = x[i]
{body}
    y[i] = v
"""

CSHARP = """using GpuBuild;

public static class Kernels
{{
{helpers}

[Kernel(Block = [256])]
public static void Grown(float[] x, float[] y, int n)
{{
    int i = Gpu.GlobalIdx.X, t = Gpu.ThreadIdx.X;
    var tile = Gpu.Shared<float>(256);
    float v = x[i];
{body}
    y[i] = v;
}}
}}
"""


class Cost(NamedTuple):
    seconds: float
    """Of the processor, with those of any compiler that was started."""
    megabytes: float
    """How far the process grew, or the size of the compiler if that was more."""


def context(plugin: Plugin, folder: Path, **options: Any) -> Context:
    defaults = {option.name: option.default for option in plugin.options}
    return Context(folder, defaults | options, folder / "cache", (folder,))


def write(shape: Shape, language: str, count: int, folder: Path) -> Path:
    """The file that the frontend reads: a module, or an assembly."""

    def repeated(text: str) -> str:
        return "\n".join(text.replace("#", str(number)) for number in range(count))

    if language == "python":
        body = re.sub("(?m)^", "    ", repeated(shape.python))
        path = folder / "grown.py"
        path.write_text(PYTHON.format(helpers=repeated(shape.python_helper), body=body))
        return path
    path = folder / "Grown.cs"
    path.write_text(
        CSHARP.format(helpers=repeated(shape.csharp_helper), body=repeated(shape.csharp))
    )
    settings = context(MsilFrontend(), folder)
    tools = sdk.require(settings.cache)
    arguments = roslyn.loose_arguments(tools, [path], [], "Release", folder)
    compiled = roslyn.run(tools, arguments, folder, settings, None)
    assert compiled.assembly, compiled.diagnostics
    return compiled.assembly


def translate(path: Path) -> str:
    frontend = PythonFrontend() if path.suffix == ".py" else MsilFrontend()
    translation = frontend.translate(Unit((path,)), context(frontend, path.parent))
    assert not translation.diagnostics, translation.diagnostics
    return json.dumps(ir.kernel_to_json(translation.kernels[0]))


def check(encoded: str) -> str:
    """What the host does to every kernel."""
    kernel = ir.kernel_from_json(json.loads(encoded))
    ir.verify(kernel)
    kernel = simplify(kernel)
    assert not divergent_barriers(kernel)
    ir.written_parameters(kernel), ir.needs(kernel), lower_reports(kernel)
    return json.dumps(ir.kernel_to_json(kernel))


def lower(encoded: str, backend: Backend, settings: Context, is_whole: bool) -> None:
    kernel = ir.kernel_from_json(json.loads(encoded))
    assert backend.compile(kernel, settings) if is_whole else backend.show(kernel, "llvm", settings)


def _measured(stage: Callable[..., Any], *arguments: Any) -> tuple[Any, Cost]:
    def usage() -> tuple[float, float, float]:
        own, tools = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        seconds = own.ru_utime + own.ru_stime + tools.ru_utime + tools.ru_stime
        return seconds, own.ru_maxrss / 1024, tools.ru_maxrss / 1024

    sys.setrecursionlimit(10_000)  # These two are as in a build's workers.
    gc.set_threshold(50_000)
    seconds, size, _ = usage()
    result = stage(*arguments)
    after, peak, tool = usage()
    # A tool starts as a fork of this process, so only a larger size is its own.
    return result, Cost(after - seconds, max(peak - size, tool if tool > peak else 0))


def measure(stage: Callable[..., Any], *arguments: Any) -> tuple[Any, Cost]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_measured, stage, *arguments).result()


def stages(path: Path, backends: list[str], is_whole: bool) -> Iterator[tuple[str, Cost]]:
    encoded, cost = measure(translate, path)
    yield "frontend", cost
    encoded, cost = measure(check, encoded)
    yield "host", cost
    targets: dict[str, tuple[Backend, dict[str, Any]]] = {
        "nvvm": (NvvmBackend(), {"architectures": ("sm_90",)}),
        "cpu": (CpuBackend(), {"instruction_sets": ()}),
    }
    for name in backends:
        backend, options = targets[name]
        settings = context(backend, path.parent, **options)
        backend.prepare(settings)
        # The CPU backend's text has been through LLVM's optimiser, unless that is off.
        plain = context(backend, path.parent, **options, optimise=name != "cpu")
        yield name, measure(lower, encoded, backend, plain, False)[1]
        if is_whole:
            yield f"{name}, with compilers", measure(lower, encoded, backend, settings, True)[1]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shape", action="append", choices=SHAPES)
    parser.add_argument("--language", action="append", choices=("python", "csharp"))
    parser.add_argument("--backends", nargs="*", default=["nvvm", "cpu"], choices=("nvvm", "cpu"))
    parser.add_argument("--size", type=int, default=30, help="the repeats in the smaller kernel")
    parser.add_argument("--compilers", action="store_true", help="run libNVVM, ptxas and LLVM too")
    given = parser.parse_args()
    for frontend in (PythonFrontend(), MsilFrontend()):
        frontend.prepare(context(frontend, Path(os.devnull)))
    missed = False
    for language in given.language or ("python", "csharp"):
        for name in given.shape or SHAPES:
            costs = []
            for count in (given.size, given.size * FACTOR):
                with tempfile.TemporaryDirectory() as folder:
                    path = write(SHAPES[name], language, count, Path(folder))
                    costs.append(dict(stages(path, given.backends, given.compilers)))
            for stage, small in costs[0].items():
                large = costs[1][stage]
                ratio = large.seconds / small.seconds
                is_slow = ratio > 2 * FACTOR and "compilers" not in stage
                missed |= is_slow
                print(
                    f"{language:<8}{name:<10}{stage:<22}"
                    f"{small.seconds:7.3f} s {large.seconds:7.3f} s {ratio:6.1f} x"
                    f"{small.megabytes:7.1f} MB{large.megabytes:7.1f} MB{' MISSED' * is_slow}",
                    flush=True,
                )
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
