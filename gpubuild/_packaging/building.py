"""Running the build for a packaging tool, and passing on what it has to say."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from gpubuild._host.errors import ConfigError

from .tags import platform_tag

if TYPE_CHECKING:
    from gpubuild._host.build.project import Result

Packages = Mapping[str, Path]
"""The folder of every package that ships, and the file of every top-level module, by name."""


class BuildFailed(Exception):
    """The last line to show. Any diagnostics have been printed."""


def build_for_wheel(
    root: Path, packages: Packages | None, into: Path, staged: Path | None = None
) -> tuple[tuple[Path, ...], str]:
    """Build under a wheel's root. Gives the files, and the wheel's platform tag."""
    with _host():
        from gpubuild._host.build import project

        result = _reported(project.build(root, into, packages=packages, staged=staged))
    if (tag := platform_tag(result.platforms)) is None:
        listed = " and ".join(sorted(result.platforms))
        raise BuildFailed(f"one wheel cannot hold code for {listed}: leave out one of `backends`")
    return result.files, tag


def build_in_place(
    root: Path, packages: Packages | None, staged: Path | None = None
) -> tuple[Path, ...]:
    """Build for an editable install. Gives the files."""
    with _host():
        from gpubuild._host.build import project

        return _reported(project.build(root, packages=packages, staged=staged)).files


def source_files(root: Path, packages: Packages | None, staged: Path | None = None) -> list[str]:
    """What an sdist needs to build the kernels again, from the project's root."""
    with _host():
        from gpubuild._host.build import project

        result = _reported(project.source_files(root, packages=packages, staged=staged))
    if result.outside:
        listed = ", ".join(os.path.relpath(path, root) for path in result.outside)
        _warn(f"the sdist will lack these inputs, which are outside the project: {listed}")
    return [path.as_posix() for path in result.inputs]


def translates_alone(root: Path) -> bool:
    """Whether the kernels can be found and translated without the help of a wheel."""
    with _host():
        from gpubuild._host.build import project

        result = project.source_files(root)
    return result.ok and bool(result.kernels)


def origin_of(root: Path, wheel: Path, files: Sequence[Path]) -> Path:
    """The project's folder that some files of an unpacked wheel come from."""
    with _host():
        from gpubuild._host.project import config, layout

        return layout.origin_of(root, config.load_layout(root).document, wheel, files)


def outputs(root: Path) -> dict[str, Path]:
    """The output folders of a build in place, by the names that they are imported under."""
    with _host():
        from gpubuild._host.project import config, discovery

        packages = discovery.discover(config.load(root)).packages
    return {".".join(package.installed_output.parts): package.output for package in packages}


@contextlib.contextmanager
def _host() -> Iterator[None]:
    if not all(map(importlib.util.find_spec, ("pluggy", "llvmlite", "filelock"))):
        raise BuildFailed('building kernels needs "gpubuild[build]" in [build-system] requires')
    try:
        yield
    except ConfigError as error:
        raise BuildFailed(str(error)) from None


def _reported(result: Result) -> Result:
    if not result.ok:
        sys.stdout.flush()
        print(f"\n{result.render().rstrip()}\n", file=sys.stderr, flush=True)
        count = sum(diagnostic.severity == "error" for diagnostic in result.diagnostics)
        raise BuildFailed(f"the kernels were not built: {count} error{'s' * (count > 1)}, above")
    if result.diagnostics:
        _warn(f"\n{result.render().rstrip()}")
    for kernel, backend in result.omitted:
        print(f"gpubuild: the {backend} backend leaves out {kernel}")
    print(f"gpubuild: {len(result.kernels)} kernel{'s' * (len(result.kernels) != 1)}")
    return result


def _warn(text: str) -> None:
    # pip hides what a successful build prints, but shows its warnings.
    warnings.warn_explicit(text, UserWarning, "gpubuild", 0)
