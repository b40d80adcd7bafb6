"""Building a project whenever the content of something that its last build read has changed."""

from __future__ import annotations

import gc
import os
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import gpubuild._forall  # noqa: F401  # Or each worker would import it anew.
from gpubuild.plugin import Diagnostic

from ..build import project, translation
from ..build.pipeline import Build, LastBuild, Progress
from ..build.project import Result
from ..cache import digests, identity
from ..errors import ConfigError
from ..plugins.workers import Pool
from ..project import tuning_file
from ..project.discovery import Sources
from ..project.toolchain import Toolchain
from .changes import QUIET_SECONDS, Changes, status
from .modules import Modules

ABANDON_AFTER_SECONDS = 5.0
"""An endless loop at import must not hold up, until the time limit, the edit that removes it."""


class ToolsChanged(Exception):
    """gpubuild, a plugin or an installed package has changed, so this process is out of date."""


class _Superseded(Exception):
    """The sources have changed under a job that is slow, or that will never end."""


@dataclass
class Watch:
    """A warm process that builds one project, again and again."""

    root: Path
    report: Callable[[Result, float], None]
    """Called after each build, with its seconds."""
    changes: Changes
    progress: Progress | None = None
    rerun: Callable[[], None] | None = None
    """Called after each good build, and when one of the project's other modules is saved."""
    _modules: Modules = field(init=False)
    _is_good: bool = False
    _toolchain: Toolchain | None = None
    _sources: Sources = field(default_factory=Sources)
    _plan: object = None
    """What the last build was made from, apart from the files' content."""
    _memory: LastBuild = field(default_factory=LastBuild)
    _pool: Pool = field(default_factory=Pool)
    _prepared: set[str] = field(default_factory=set)
    _environment: str = field(default_factory=translation.environment)
    _tools_changed_ns: int = field(default_factory=time.time_ns)

    def run(self) -> None:
        """Go on until interrupted, or until `ToolsChanged`."""
        self._modules, self._memory.pool = Modules(self.root), self._pool
        try:
            while True:
                # Following comes before looking, so that no change can fall between the two.
                followed = self._follow()
                has_built = self._step()
                if self.rerun and (self._modules.have_changed() or has_built) and self._is_good:
                    self.rerun()
                if has_built:
                    self._pool.rest()
                    self.changes.settle()
                elif followed == self._followed():
                    self.changes.wait()
        finally:
            self.changes.close()
            self._pool.close()
            if self._toolchain:
                self._toolchain.close()

    def _files(self) -> list[str]:
        found = [path for package in self._sources.packages for path in package.files]
        settings = (self.root / name for name in ("pyproject.toml", tuning_file.FILE_NAME))
        return [str(path) for path in (*settings, *found)]

    def _followed(self) -> tuple[list[str], set[Path]]:
        modules = self._modules
        return [*self._files(), *modules.files], self._sources.folders | modules.places.folders

    def _follow(self) -> object:
        files, folders = self._followed()
        tools = self._toolchain.tool_files() if self._toolchain else {}
        read = [
            path
            for path, digest in self._memory.inputs.items()
            if len(digest) == 64 and not path.startswith(identity.installed_folders())
        ]
        polled = [*self._memory.inputs, *tools, *sys.path]
        trees = self._sources.trees | self._modules.places.trees
        self.changes.follow([*files, *read], folders, trees, polled)
        return files, folders

    def _step(self) -> bool:
        """Build if that could give another result than last time, and say whether it did."""
        started = time.perf_counter()
        self._check_tools()
        try:
            work = project.begin(self.root, draft=True, progress=self.progress)
            self._toolchain, self._sources = work.toolchain, work.sources
            work.claim()
            units = [(each.package.name, each.frontend.name, each.unit) for each in work.claims]
            plan = work.toolchain.config, units, [*work.diagnostics]
            if plan == self._plan and all(
                digests.of_path(p) == d for p, d in self._memory.inputs.items()
            ):
                return False
        except ConfigError as error:
            if self._plan == str(error):
                return False
            self._plan, result = str(error), self._failure(error)
        else:
            try:
                self._plan, result = plan, self._build(work)
            except _Superseded:
                self._plan, self._is_good = None, False
                return True
        self._is_good = result.ok
        self.report(result, time.perf_counter() - started)
        return True

    def _build(self, work: Build) -> Result:
        self._prepare(work)
        suffixes = {".toml", *(path.suffix for each in work.claims for path in each.unit.files)}
        sources = {*self._memory.inputs, *(f for f in self._files() if Path(f).suffix in suffixes)}
        before = {path: status(path) for path in sources if not os.path.isdir(path)}

        def abandon_if_superseded(seconds: float) -> None:
            if seconds > ABANDON_AFTER_SECONDS and any(status(p) != s for p, s in before.items()):
                raise _Superseded

        work.memory, work.on_wait = self._memory, abandon_if_superseded
        work.started_ns -= int(QUIET_SECONDS * 1e9)  # The files have been left alone for so long.
        work.translate()
        try:
            return project.finish(work)
        except ConfigError as error:
            return self._failure(error)

    def _failure(self, error: ConfigError) -> Result:
        return Result(self.root, (Diagnostic("error", str(error)),))

    def _prepare(self, work: Build) -> None:
        toolchain = work.toolchain
        frontends = [each.frontend for each in work.claims]
        for found in (*frontends, *toolchain.passes, *toolchain.backends):
            if found.name not in self._prepared:
                self._prepared.add(found.name)
                toolchain.prepare(found)
                self._pool.close()  # New workers inherit what it has prepared.
                # A worker's collector would otherwise touch, and so copy, all that was loaded.
                gc.freeze()

    def _check_tools(self) -> None:
        if translation.environment() != self._environment:
            raise ToolsChanged("the installed packages have changed")
        since = self._tools_changed_ns
        for path, digest in self._toolchain.tool_files().items() if self._toolchain else ():
            if translation.was_written_since(path, since) and digests.of_path(path) != digest:
                raise ToolsChanged(f"{os.path.basename(path)} of a plugin has changed")
