"""Run many generated kernels: `PYTHONPATH=tests python -m generated.run python --count 10000`."""

import argparse
import collections
import functools
import gc
import importlib
import multiprocessing
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import pytest

import emulator
import gpubuild as gb
from nvvm import versions

from .tree import shrink

_BATCHES = {"python": 5, "csharp": 25, "racing": 10, "nested": 2, "arrays": 2, "aliasing": 5}


def _try(options, seeds):
    """A report for each seed whose program goes wrong, and counts of the variants that ran."""
    writer = importlib.import_module(f"generated.{options.language}_programs")
    checker = importlib.import_module(f"generated.{options.language}_check")
    devices = [gb.device(name) for name in options.device or ["cpu"]]
    os.environ["GPUBUILD_DEVICE"] = devices[0].name
    gc.set_threshold(200_000)  # The compilers make many objects, and few cycles.

    def problems(programs):
        try:
            return checker.disagreements(programs, devices, versions.each_version)
        except (gb.Error, AssertionError) as error:
            if len(programs) > 1:
                return [problem for program in programs for problem in problems([program])]
            return [f"{type(error).__name__}: {error}"]

    with pytest.MonkeyPatch.context() as patch:
        versions.force(patch)
        versions.merge_wherever_legal(patch)
        counts = versions.count_launches(patch)
        reports, programs = [], [writer.generate(seed) for seed in seeds]
        for program, problem in zip(programs, problems(programs), strict=True):
            if problem and options.shrink:
                program = shrink(program, lambda less, p=problem: problems([less])[0][:9] == p[:9])
                problem = f"{problems([program])[0]}\n{program.text()}"
            if problem:
                reports.append(f"seed {program.seed}: {problem}")
    return reports, counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=_BATCHES)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--device", action="append", help="repeatable; by default the CPU")
    parser.add_argument("--emulated-gpu", action="store_true", help="interpret PTX, as `cuda`")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--shrink", action="store_true", help="print each failure, made small")
    options = parser.parse_args()
    if options.emulated_gpu:
        emulator.install()
        options.device = options.device or ["cuda"]
    seeds, size = range(options.first, options.first + options.count), _BATCHES[options.language]
    batches = [seeds[k : k + size] for k in range(0, len(seeds), size)]
    failures, variants = 0, collections.Counter()
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GPUBUILD_NUM_THREADS"] = "1"
        if options.language != "csharp" or "GPUBUILD_TEST_DOTNET_CACHE" in os.environ:
            os.environ["GPUBUILD_CACHE"] = cache  # Otherwise .NET may be in the usual one.
        with ProcessPoolExecutor(options.jobs, multiprocessing.get_context("spawn")) as pool:
            results = pool.map(functools.partial(_try, options), batches)
            for batch, (reports, counts) in zip(batches, results, strict=True):
                failures, variants = failures + len(reports), variants + counts
                for report in reports:
                    print(report, flush=True)
                if (done := batch.stop - options.first) % 100 == 0 and done < options.count:
                    print(f"{done - failures} passed so far", file=sys.stderr, flush=True)
    for gain, count in variants.most_common():
        print(f"launches of variants, {gain}: {count}")
    print(f"{options.count - failures} passed, {failures} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
