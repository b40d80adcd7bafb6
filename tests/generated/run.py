"""Run many generated kernels: `PYTHONPATH=tests python -m generated.run python --count 10000`."""

import argparse
import functools
import importlib
import multiprocessing
import os
import sys
import tempfile

import gpubuild as gb

from .tree import shrink

_BATCHES = {"python": 1, "csharp": 25}


def _try(options, seeds):
    """A report for each seed whose program goes wrong."""
    writer = importlib.import_module(f"generated.{options.language}_programs")
    checker = importlib.import_module(f"generated.{options.language}_check")
    devices = [gb.device(name) for name in options.device or ["cpu"]]

    def problems(programs):
        try:
            return checker.disagreements(programs, devices)
        except (gb.Error, AssertionError) as error:
            if len(programs) > 1:
                return [problem for program in programs for problem in problems([program])]
            return [f"{type(error).__name__}: {error}"]

    reports, programs = [], [writer.generate(seed) for seed in seeds]
    for program, problem in zip(programs, problems(programs), strict=True):
        if problem and options.shrink:
            program = shrink(program, lambda less, was=problem: problems([less])[0][:9] == was[:9])
            problem = f"{problems([program])[0]}\n{program.text()}"
        if problem:
            reports.append(f"seed {program.seed}: {problem}")
    return reports


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("language", choices=_BATCHES)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--device", action="append", help="repeatable; by default the CPU")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--shrink", action="store_true", help="print each failure, made small")
    options = parser.parse_args()
    seeds, size = range(options.first, options.first + options.count), _BATCHES[options.language]
    batches = [seeds[k : k + size] for k in range(0, len(seeds), size)]
    failures = 0
    with tempfile.TemporaryDirectory() as cache:
        os.environ["GPUBUILD_NUM_THREADS"] = "1"
        if options.language == "python":  # .NET may have been fetched into the usual cache.
            os.environ["GPUBUILD_CACHE"] = cache
        with multiprocessing.get_context("spawn").Pool(options.jobs) as pool:
            for reports in pool.imap(functools.partial(_try, options), batches):
                failures += len(reports)
                for report in reports:
                    print(report, flush=True)
    print(f"{options.count - failures} passed, {failures} failed")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
