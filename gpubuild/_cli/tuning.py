"""`gpubuild tune`."""

from __future__ import annotations

import itertools
import os
import subprocess
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from gpubuild._host.build import project
from gpubuild._host.build.pipeline import Build
from gpubuild._host.errors import ConfigError
from gpubuild._host.project import tuning_file
from gpubuild._host.tune.autotuned import autotuned_outcomes
from gpubuild._host.tune.tuner import Outcome, Tuner
from gpubuild_runtime._launch.general import OBSERVED_VARIABLE
from gpubuild_runtime._launch.recording import Observation

from .locating import project_root
from .reporting import ProgressBar, count, report
from .targets import chosen


def run_tune(options: Namespace) -> int:
    root, started = project_root(options.directory), time.perf_counter()
    with project.closing(project.begin(root, progress=ProgressBar())) as work:
        if work.toolchain.config.checked is True:
            raise ConfigError("a build with `checked = true` or GPUBUILD_CHECKED=1 is not tuned")
        work.claim()
        work.translate()
        work.warns_of_tuning = False
        report(built := project.finish(work), time.perf_counter() - started, as_json=False)
        if not built.ok:
            return 1
        known = dict.fromkeys(built.kernels)
        names = [name for glob in options.kernel or [None] for name in chosen(glob, known)]
        with tempfile.TemporaryDirectory(prefix="gpubuild-tune-") as folder:
            environment = {**os.environ, OBSERVED_VARIABLE: folder}
            if status := subprocess.call(options.then, shell=True, env=environment):
                return _fail(f"`{options.then}` ended with status {status}, so nothing was tuned")
            outcomes = []
            for outcome in itertools.chain(
                Tuner(work, Observation.all_in(Path(folder))).outcomes(names),
                autotuned_outcomes(Path(folder), names, work.toolchain.config.tuning),
            ):
                print(outcome.kernel, outcome.text, flush=True)
                outcomes.append(outcome)
    if not outcomes:
        return _fail(
            f"`{options.then}` launched none of the kernels to be tuned. Those with forall loops, "
            "and those that print, have no choices."
        )
    if unseen := sorted({*names} - {outcome.kernel for outcome in outcomes}):
        print(f"Not launched, or with no choices: {', '.join(unseen)}")
    _save(work, outcomes)
    started = time.perf_counter()
    report(built := project.build(root), time.perf_counter() - started, as_json=False)
    return int(not built.ok or any(outcome.failed for outcome in outcomes))


def _save(work: Build, outcomes: Sequence[Outcome]) -> None:
    """What was not measured this time stays, unless it is stale."""
    config = work.toolchain.config
    dropped = {entry.key for entry in work.stale_tuning} | {
        key for each in outcomes for key in each.keys
    }
    entries = {entry.key: entry for entry in config.tuning if entry.key not in dropped}
    entries |= {each.entry.key: each.entry for each in outcomes if each.entry}
    tuning_file.write(config.root, entries.values())
    path = config.root / tuning_file.FILE_NAME
    print(f"Wrote {count(len(entries), 'choice')} to {path}" if entries else "No choices to keep")
    sys.stdout.flush()


def _fail(message: str) -> int:
    print(f"gpubuild: error: {message}", file=sys.stderr)
    return 1
