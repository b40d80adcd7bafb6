"""How the CPU backend's time grows with threads and with size, and what a small launch costs.

python -m benchmarks.cpu_scaling
"""

from __future__ import annotations

import argparse
import os
import resource
import statistics
import timeit
from functools import partial

import numpy as np

import gpubuild as gb

from .cpu_timing import measure, median_seconds
from .suite import kernels
from .suite.cases import CASES


def report_threads(counts: list[int]) -> None:
    times = {
        count: measure("gpubuild", list(CASES), environment={"GPUBUILD_NUM_THREADS": str(count)})
        for count in counts
    }
    first, *others = counts
    headings = ["Kernel", f"{first} thread, ms", *(f"Speed with {count}" for count in others)]
    print(f"| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    speedups = {name: [times[first][name] / times[n][name] for n in others] for name in CASES}
    for name, row in speedups.items():
        print(f"| {name} | {times[first][name] * 1e3:.1f} |", *(f"{x:.1f} |" for x in row))
    means = map(statistics.geometric_mean, zip(*speedups.values(), strict=True))
    print("| Geometric mean | |", *(f"{mean:.1f} |" for mean in means))


def report_small_launches() -> None:
    x, y = np.ones(256, np.float32), np.zeros(256, np.float32)
    data, counts = np.zeros(256, np.uint8), np.zeros(256, np.int32)
    on_x, on_y = map(gb.device("cpu").to_device, (x, y))
    launches = {
        "saxpy, NumPy arrays": lambda: kernels.saxpy[1, 256](2.0, x, y, 256),
        "saxpy, device arrays": lambda: kernels.saxpy[1, 256](2.0, on_x, on_y, 256),
        "saxpy in 8 blocks": lambda: kernels.saxpy[8, 32](2.0, x, y, 256),
        "histogram, with shared memory": lambda: kernels.histogram[1, 256](data, counts, 256),
        "warp_sum in 8 blocks": lambda: kernels.warp_sum[8, 32](x, y, 256),
    }
    print("| A launch of 256 threads | µs |\n|---|---|")
    for name, launch in launches.items():
        launch()
        seconds = statistics.median(timeit.repeat(launch, number=20, repeat=500)) / 20
        print(f"| {name} | {seconds * 1e6:.1f} |")


def report_sizes() -> None:
    def peak_megabytes() -> float:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024

    small = 2**23
    x, y = np.ones(10 * small, np.float32), np.ones(10 * small, np.float32)
    launches = {
        "saxpy": lambda n: kernels.saxpy[n // 256, 256](2.0, x, y, n),
        "fir": lambda n: kernels.fir[n // 256, 256](x, x[:32], y, n, 32),
        "warp_sum": lambda n: kernels.warp_sum[n // 2**14, 256](x, y, n),
    }
    print("| Kernel | Time at ten times the size | Added peak memory, MB |\n|---|---|---|")
    for name, launch in launches.items():
        launch(small)
        before = peak_megabytes()
        short, long = (median_seconds(partial(launch, n)) for n in (small, 10 * small))
        print(f"| {name} | {long / short:.1f} | {peak_megabytes() - before:.1f} |")


def main() -> None:
    os.environ["GPUBUILD_DEVICE"] = "cpu"
    parser = argparse.ArgumentParser(description="Time the CPU backend by threads and by size.")
    parser.add_argument("--threads", type=int, nargs="+", help="by default, 1, 2, 4 and so on")
    cores = len(os.sched_getaffinity(0))
    counts = parser.parse_args().threads or [2**k for k in range(cores.bit_length())]
    print(repr(gb.device("cpu")), end="\n\n")
    report_small_launches()
    print()
    report_sizes()
    print()
    report_threads(counts)


if __name__ == "__main__":
    main()
