"""`gpubuild build`, `compile` and `clean`."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from gpubuild._host.build import project
from gpubuild._host.build.project import Result
from gpubuild._host.cache.store import Cache
from gpubuild._host.errors import ConfigError
from gpubuild._host.project import config
from gpubuild._packaging import readiness
from gpubuild.plugin import Diagnostic

from .locating import project_root
from .reporting import ProgressBar, count, report, report_to_msbuild, warn


def run_build(options: Namespace) -> int:
    def work() -> Result:
        root = project_root(options.directory)
        result = project.build(root, progress=ProgressBar())
        document = config.load_layout(root).document
        # A project with no [build-system] may be a program that is never packaged.
        if "build-system" in document and (obstacle := readiness.obstacle(root, document)):
            warn(obstacle)
        return result

    return _run(work, options.json)


def run_compile(options: Namespace) -> int:
    def work() -> Result:
        added = {
            "exclude": options.exclude,
            "include-dirs": [os.path.abspath(folder) for folder in options.include_dirs],
            "defines": options.defines,
            "references": _listed_paths(options.references) if options.references else [],
        }
        return project.compile_files(
            options.files,
            options.output,
            options.backend,
            options.kernel,
            ProgressBar(),
            added,
            folder=options.project,
            platform=options.platform,
        )

    return _run(work, options.json, options.msbuild)


def _listed_paths(listing: Path) -> list[str]:
    try:
        lines = listing.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise ConfigError(f"cannot read the list {listing}: {error}") from None
    return [os.path.abspath(line) for line in lines if line]


def run_clean(options: Namespace) -> int:
    # The cache is the user's, and can be emptied from outside any project.
    anywhere = options.cache and not options.directory
    with contextlib.suppress(*[ConfigError] * anywhere):
        removed = project.clean(project_root(options.directory))
        print(f"Removed {count(removed, 'file')}", file=sys.stderr)
    if options.cache:
        cache = Cache.default()
        size = cache.size()
        cache.trim(0)
        print(f"Removed {size / 2**20:.1f} MB from {cache.folder}", file=sys.stderr)
    return 0


def _run(work: Callable[[], Result], as_json: bool, for_msbuild: bool = False) -> int:
    started = time.perf_counter()
    try:
        result = work()
        status = 0 if result.ok else 1
    except ConfigError as error:
        if not (as_json or for_msbuild):
            raise
        result, status = Result(Path(), (Diagnostic("error", str(error)),)), 2
    if for_msbuild:
        report_to_msbuild(result)
    else:
        report(result, time.perf_counter() - started, as_json)
    return status
