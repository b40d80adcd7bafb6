"""Building a project or loose files: what the command and the packaging hooks call.

Each function raises `ConfigError` for a wrong call or configuration. Errors in the sources are in
the result, and then nothing has been published or removed.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from gpubuild.ir import Location
from gpubuild.plugin import Diagnostic

from .. import diagnostics
from ..errors import ConfigError
from ..plugins.registry import installed
from ..project import config, discovery, tuning_file
from ..project.toolchain import Toolchain
from . import publishing
from .pipeline import Build, Progress
from .stamp import BuildStamp

_FLAGS = {
    "kernels": "--kernel",
    "exclude": "--exclude",
    "include-dirs": "-I",
    "defines": "-D",
    "references": "--references",
}


@dataclass(frozen=True)
class Result:
    """What a build did."""

    root: Path
    diagnostics: tuple[Diagnostic, ...] = ()
    kernels: tuple[str, ...] = ()
    compiled: tuple[str, ...] = ()
    """Those of `kernels` that were compiled anew."""
    omitted: tuple[tuple[str, str], ...] = ()
    """Each kernel that an optional backend left out, with that backend."""
    outputs: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The names of the published files, by folder."""
    platforms: frozenset[str] = frozenset()
    """The wheel platform tags of the native code. With none, the wheel is pure."""
    inputs: tuple[Path, ...] = ()
    """The project's files that the build read, from its root: what an sdist needs."""
    outside: tuple[Path, ...] = ()
    """Those that it read outside the root, apart from installed ones: what an sdist will lack."""

    @property
    def ok(self) -> bool:
        return not diagnostics.has_errors(self.diagnostics)

    @property
    def files(self) -> tuple[Path, ...]:
        """Every file that was published."""
        return tuple(Path(folder, name) for folder, names in self.outputs.items() for name in names)

    def render(self, colour: bool = False) -> str:
        """The diagnostics as text."""
        return diagnostics.render(self.diagnostics, self.root, colour)


def build(
    root: Path,
    into: Path | None = None,
    *,
    packages: Mapping[str, Path] | None = None,
    staged: Path | None = None,
    progress: Progress | None = None,
) -> Result:
    """Build a project in place, or for a wheel whose root is the folder `into`.

    `packages` gives the folder of every package and the file of every top-level module, by dotted
    name, where the packaging tool knows better than pyproject.toml. `staged` is a wrapped backend's
    wheel, unpacked, from which modules that the sources lack are imported.
    """
    with closing(begin(root, packages=packages, staged=staged, progress=progress)) as work:
        work.toolchain = replace(work.toolchain, is_final=into is not None)
        work.claim()
        work.translate()
        return finish(work, into)


def source_files(
    root: Path, *, packages: Mapping[str, Path] | None = None, staged: Path | None = None
) -> Result:
    """Only translate a project, to learn its `inputs`."""
    with closing(begin(root, packages=packages, staged=staged)) as work:
        work.claim()
        work.translate()
        return _result(work, BuildStamp())


def compile_files(
    files: Sequence[Path],
    output: Path,
    backends: Sequence[str] = (),
    kernels: Sequence[str] = (),
    progress: Progress | None = None,
    added: Mapping[str, Sequence[str]] | None = None,
    *,
    folder: Path | None = None,
    platform: str | None = None,
) -> Result:
    """Build loose files into one folder.

    `kernels` replaces frontends' option of that name, and `added` extends their other lists.
    `platform` replaces backends' option of that name. The settings are those of the project around
    `folder`, which is by default the one that holds the files.
    """
    files = [Path(os.path.abspath(path)) for path in files]
    output = Path(os.path.abspath(output))
    if output.exists() and not output.is_dir():
        raise ConfigError(f"{output} is a file, and the output must be a folder")
    sources = discovery.loose(files, output)
    if folder and not folder.is_dir():
        raise ConfigError(f"{folder} is not a folder")
    folder = Path(os.path.abspath(folder or _common_folder(files)))
    settings = replace(config.load_enclosing(folder, backends), include=())
    for name in settings.backends if platform else ():
        table = settings.options(name, installed().backend(name).plugin.options)
        if "platform" in table:
            tables = {**settings.tables, name: table | {"platform": platform}}
            settings = replace(settings, tables=tables)
    given = {key: values for key, values in {**(added or {}), "kernels": kernels}.items() if values}
    for frontend in installed().frontends:
        table = settings.options(frontend.name, frontend.plugin.options)
        if keys := given.keys() & table.keys():
            table |= {key: (*(() if key == "kernels" else table[key]), *given[key]) for key in keys}
            settings = replace(settings, tables={**settings.tables, frontend.name: table})
    toolchain = Toolchain(settings, (*sources.import_roots,), is_final=True)
    with closing(Build(toolchain, sources, progress)) as work:
        work.claim()
        taken = {option.name for each in work.claims for option in each.frontend.plugin.options}
        for key in sorted(given.keys() - taken):
            raise ConfigError(f"{_FLAGS[key]} does not apply: these files' frontend has no `{key}`")
        work.translate()
        for path in files:
            if str(path) not in work.inputs and work.ok:
                names = ", ".join(installed().names("frontend")) or "none"
                raise ConfigError(f"no frontend finds kernels in {path} (the frontends: {names})")
        if work.ok and not work.kernels:
            place = Location(os.path.relpath(files[0], settings.root)) if len(files) == 1 else None
            work.diagnostics.append(Diagnostic("error", "no kernels were found", place))
        return finish(work, output)


def clean(root: Path) -> int:
    """Remove what builds in place wrote, and give the number of files."""
    sources = discovery.discover(config.load_layout(Path(os.path.abspath(root))))
    return sum(publishing.withdraw(folder, only_in_place=True) for folder in sources.old_outputs)


def begin(
    root: Path,
    *,
    packages: Mapping[str, Path] | None = None,
    staged: Path | None = None,
    draft: bool = False,
    progress: Progress | None = None,
) -> Build:
    """A build that has read the configuration and found the files."""
    settings = config.load(Path(os.path.abspath(root)))
    sources = discovery.discover(settings, packages, staged)
    toolchain = Toolchain(settings, tuple(sources.import_roots), draft)
    return Build(toolchain, sources, progress, is_project=True)


def finish(work: Build, into: Path | None = None) -> Result:
    """Lower and publish what a build has translated."""
    if work.ok and not work.kernels:
        names = ", ".join(package.name for package in work.sources.packages)
        message = f"no kernels were found in {names}" if names else "no packages were found"
        remedy = "`include` in [tool.gpubuild] names the sources, wherever they are."
        work.diagnostics.append(Diagnostic("warning", message, None, remedy))
    return _result(work, work.deliver(into and Path(os.path.abspath(into))))


def _result(work: Build, stamp: BuildStamp) -> Result:
    inside = work.project_files(work.inputs)
    outside = work.project_files(work.inputs, outside_too=True).keys() - inside.keys()
    tuned = [tuning_file.FILE_NAME] if work.toolchain.config.tuning else []
    return Result(
        work.toolchain.config.root,
        work.reported,
        tuple(sorted(name for found in work.kernels.values() for name in found)),
        tuple(sorted(work.compiled)),
        tuple((name, backend) for name, backend in stamp.omitted),
        stamp.files,
        frozenset(stamp.platforms),
        tuple(map(Path, sorted({*inside, *tuned}))),
        tuple(map(Path, sorted(outside))),
    )


def _common_folder(files: Sequence[Path]) -> str:
    try:
        return os.path.commonpath([path.parent for path in files])
    except ValueError:  # They are on different drives.
        return str(files[0].parent)


@contextlib.contextmanager
def closing(work: Build) -> Iterator[Build]:
    """At the end of the block, stop whatever the build's plugins left running."""
    try:
        yield work
    finally:
        work.toolchain.close()
