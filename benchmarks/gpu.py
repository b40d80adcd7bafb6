"""Times gpubuild on an NVIDIA GPU: kernels beside nvcc's, and launches and start-up beside peers.

    python -m benchmarks.gpu

It needs nvcc. docs/performance.md explains the figures.
"""

from __future__ import annotations

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gpubuild as gb

from . import gpu_chart, gpu_kernels, gpu_launches, gpu_startup

SUITE = Path(__file__).parent / "suite"
SOURCES = {
    "Python": ("kernels.py", "further.py", "varied.py"),
    "C#": ("Kernels.cs", "Further.cs"),
    "CUDA C++": ("baseline.cu", "further.cu", "varied.cu"),
}
BUILDS = {
    "Python": ("python", "Python", '"deferred"'),
    "Python, unchecked": ("python-unchecked", "Python", "false"),
    "C#": ("csharp", "C#", '"deferred"'),
    "C#, unchecked": ("csharp-unchecked", "C#", "false"),
    "CUDA C++": ("cuda", "CUDA C++", '"deferred"'),
}
"""Each contender's folder, its language, and its `checked` setting."""
PARTS = ("kernels", "launches", "startup")


def build(folder: Path, languages: list[str], architectures: list[str]) -> None:
    """Compile the suite, as a user would, with checks and without. It needs no GPU."""
    for name, language, checked in BUILDS.values():
        if language not in languages:
            continue
        with tempfile.TemporaryDirectory() as project:
            settings = f'[project]\nname = "suite"\n[tool.gpubuild]\nchecked = {checked}\n'
            settings += f"nvvm.architectures = {architectures}\n" if architectures else ""
            Path(project, "pyproject.toml").write_text(settings, "utf-8")
            sources = [shutil.copy(SUITE / file, project) for file in SOURCES[language]]
            command = ["compile", *sources, "-o", str(folder / name), "--backend", "nvvm"]
            subprocess.run([sys.executable, "-m", "gpubuild", *command], check=True)


def measure(folder: Path, parts: list[str], names: list[str], output: Path | None) -> bool:
    """Print the figures, and say whether every result was right."""
    gpu = gb.device("cuda")
    print(gpu.description, flush=True)
    figures: dict[str, object] = {"device": gpu.description}
    built = {who: folder / name for who, (name, *_) in BUILDS.items() if (folder / name).exists()}
    rows = gpu_kernels.measure(gpu, built, names) if "kernels" in parts else []
    figures["kernels"] = [vars(row) for row in rows]
    if output and rows:
        output.mkdir(parents=True, exist_ok=True)
        (output / "performance.svg").write_text(gpu_chart.chart(rows, gpu.description))
    if "launches" in parts:
        figures["launch_microseconds"] = gpu_launches.measure(gpu, built["Python"])
    if "startup" in parts:
        figures["startup_seconds"] = gpu_startup.measure(gpu, built["Python"])
    if output:
        output.mkdir(parents=True, exist_ok=True)
        (output / "performance.json").write_text(json.dumps(figures, indent=1))
    return not any(row.faults for row in rows)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("kernels", nargs="*", help="the kernels to time; by default all")
    parser.add_argument("--only", choices=PARTS, action="append", help="a part to run; repeatable")
    parser.add_argument("--build", type=Path, metavar="DIR", help="only compile, into a folder")
    parser.add_argument("--built", type=Path, metavar="DIR", help="use what --build made")
    parser.add_argument("--output", type=Path, metavar="DIR", help="write the figures and a chart")
    parser.add_argument("--language", choices=SOURCES, action="append", help="one to compile")
    parser.add_argument("--architecture", action="append", default=[], help="such as sm_90")
    options = parser.parse_args()
    selection = options.language or [*SOURCES], options.architecture
    if unknown := set(options.kernels) - set(gpu_kernels.ALL_CASES):
        parser.error(f"no such kernel: {', '.join(sorted(unknown))}")
    if options.build:
        build(options.build, *selection)
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.built or Path(scratch)).absolute()
        if not options.built:
            build(folder, *selection)
        return int(not measure(folder, options.only or [*PARTS], options.kernels, options.output))


if __name__ == "__main__":
    sys.exit(main())
