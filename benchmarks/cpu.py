"""The ten kernels on the CPU, beside their builds without checks, PoCL and plain C.

micromamba create -p pocl -c conda-forge pocl-cpu=7 pyopencl numpy
python -m benchmarks.cpu --pocl pocl/bin/python
"""

from __future__ import annotations

import argparse
import statistics
import sys

from .cpu_timing import measure
from .suite.cases import CASES


def main() -> None:
    parser = argparse.ArgumentParser(description="Time the CPU backend beside PoCL and gcc.")
    parser.add_argument("kernels", nargs="*", default=list(CASES))
    parser.add_argument("--pocl", metavar="PYTHON", help="a Python with pyopencl and PoCL")
    parser.add_argument("--rounds", type=int, default=3, help="how often the contenders take turns")
    parser.add_argument("--cuda", action="store_true", help="also gpubuild's build of baseline.cu")
    options = parser.parse_args()
    peers = {"unchecked": sys.executable} | ({"pocl": options.pocl} if options.pocl else {})
    peers["gcc"] = sys.executable
    peers |= {"baseline.cu": sys.executable} if options.cuda else {}
    pythons = {"gpubuild": sys.executable, **peers}
    rounds = [
        {name: measure(name, options.kernels, python=python) for name, python in pythons.items()}
        for _ in range(options.rounds)
    ]

    def seconds(contender: str, kernel: str) -> float:
        return statistics.median(times[contender][kernel] for times in rounds)

    def speedup(peer: str, kernel: str) -> float:
        return seconds(peer, kernel) / seconds("gpubuild", kernel)

    headings = ["Kernel", *(f"{name}, ms" for name in pythons), *(f"Speed over {p}" for p in peers)]
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for kernel in options.kernels:
        cells = [f"{seconds(name, kernel) * 1e3:.1f}" for name in pythons]
        cells += [f"{speedup(peer, kernel):.2f}" for peer in peers]
        print(f"| {kernel} | {' | '.join(cells)} |")
    means = (statistics.geometric_mean(speedup(p, k) for k in options.kernels) for p in peers)
    print(
        f"| Geometric mean |{' |' * len(pythons)} {' | '.join(f'{mean:.2f}' for mean in means)} |"
    )


if __name__ == "__main__":
    main()
