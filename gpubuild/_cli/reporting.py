"""Telling a person, or a program, how a build goes and how it went."""

from __future__ import annotations

import json
import os
import sys
from collections import Counter
from typing import Any

from gpubuild._host import diagnostics
from gpubuild._host.build.project import Result


def uses_colour() -> bool:
    return (
        sys.stderr.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    )


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def warn(message: str) -> None:
    label = diagnostics.paint("warning:", "warning", uses_colour())
    print(f"gpubuild: {label} {message}", file=sys.stderr, flush=True)


def report(result: Result, seconds: float, as_json: bool) -> None:
    """Diagnostics and a summary go to standard error, and the event to standard output."""
    colour = uses_colour()
    if result.diagnostics:
        print(result.render(colour), file=sys.stderr)
    if result.ok:
        summary = f"{count(len(result.kernels), 'kernel')}, {len(result.compiled)} compiled anew"
        for backend, number in Counter(backend for _, backend in result.omitted).items():
            summary += f", {number} left out for {backend}"
        line = f"{diagnostics.paint('Built', 'help', colour)} {summary}, in {seconds:.2f} s"
    else:
        errors = count(sum(d.severity == "error" for d in result.diagnostics), "error")
        failed = diagnostics.paint("Failed", "error", colour)
        line = f"{failed} with {errors}; the artifacts are as they were"
    print(line, file=sys.stderr, flush=True)
    if as_json:
        event = {
            "event": "build",
            "ok": result.ok,
            "compiled": result.compiled,
            "diagnostics": [diagnostics.to_json(each) for each in result.diagnostics],
            "seconds": round(seconds, 3),
        }
        print(json.dumps(event), flush=True)


def report_to_msbuild(result: Result) -> None:
    """Each diagnostic as the one line that MSBuild and IDEs recognise, and nothing else."""
    for each in result.diagnostics:
        where, place = "gpubuild ", each.location
        parts = [f"{each.message.removesuffix('.')}.", each.remedy]
        parts += [f"[{other}: {text}]" for other, text in each.notes]
        if place:
            where = os.path.abspath(result.root / place.path)
            where += f"({place.line},{place.column or 1})" if place.line else " "
            if calls := place.chain()[1:]:
                parts.append(f"[called from {', '.join(map(str, calls))}]")
        code = "GB0001" if each.severity == "error" else "GB0002"
        print(f"{where}: {each.severity} {code}:", *" ".join(parts).split())


class ProgressBar:
    """Shown on a terminal, for a step that takes long enough to be seen."""

    def __init__(self) -> None:
        self.bar: Any = None

    def __call__(self, step: str, done: int, total: int) -> None:
        if not sys.stderr.isatty():
            return
        if done == 0:
            if self.bar is not None:  # Of a build that was abandoned.
                self.bar.close()
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # No thread, in a process that forks.
            layout = "{desc} {bar} {n}/{total} [{remaining} left]"
            self.bar = tqdm(desc=step, total=total, leave=False, delay=0.3, bar_format=layout)
        else:
            self.bar.update()
        if done == total:
            self.bar.close()
