"""Times gpubuild on an NVIDIA GPU: kernels beside nvcc's, and launches and start-up beside peers.

    python -m benchmarks.gpu

It needs nvcc. docs/performance.md explains the figures.
"""

from __future__ import annotations

import argparse
import json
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
FOLDERS = {"Python": "python", "C#": "csharp", "CUDA C++": "cuda"}
PARTS = ("kernels", "launches", "startup")


def build(folder: Path) -> None:
    """Compile the suite in each language, as a user would. It needs no GPU."""
    for language, files in SOURCES.items():
        sources = [str(SUITE / name) for name in files]
        command = ["compile", *sources, "-o", str(folder / FOLDERS[language]), "--backend", "nvvm"]
        subprocess.run([sys.executable, "-m", "gpubuild", *command], check=True)


def measure(folder: Path, parts: list[str], names: list[str], output: Path | None) -> bool:
    """Print the figures, and say whether every result was right."""
    gpu = gb.device("cuda")
    print(gpu.description, flush=True)
    figures: dict[str, object] = {"device": gpu.description}
    built = {language: folder / name for language, name in FOLDERS.items()}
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
    options = parser.parse_args()
    if unknown := set(options.kernels) - set(gpu_kernels.ALL_CASES):
        parser.error(f"no such kernel: {', '.join(sorted(unknown))}")
    if options.build:
        build(options.build)
        return 0
    with tempfile.TemporaryDirectory() as scratch:
        folder = (options.built or Path(scratch)).absolute()
        if not options.built:
            build(folder)
        return int(not measure(folder, options.only or [*PARTS], options.kernels, options.output))


if __name__ == "__main__":
    sys.exit(main())
