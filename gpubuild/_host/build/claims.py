"""Sharing a project's files out among the frontends, as units to translate."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpubuild.ir import Location
from gpubuild.plugin import Diagnostic, Frontend, Unit

from ..diagnostics import Failure
from ..errors import ConfigError
from ..plugins.blame import blaming
from ..plugins.registry import Broken, Registered, installed
from ..project.discovery import Package, Sources
from ..project.globs import Glob
from ..project.toolchain import Toolchain
from . import publishing


@dataclass(frozen=True)
class Claim:
    """A unit, with the frontend that translates it and the package that it is built into."""

    package: Package
    frontend: Registered[Frontend]
    unit: Unit


def claim(toolchain: Toolchain, sources: Sources, found: list[Diagnostic]) -> list[Claim]:
    """Ask every frontend about every file. What is amiss goes into `found`."""
    registry = installed()
    files = [path for package in sources.packages for path in package.files] + sources.homeless
    owners: dict[Path, list[Registered[Frontend]]] = {}
    broken = [plugin for plugin in registry.broken if plugin.may_be_frontend]
    for frontend in registry.frontends:
        try:
            claimed = _claimed(toolchain, frontend, files)
        except Failure as failure:
            reason = failure.diagnostics[0].message.removeprefix(f"{frontend} ")
            broken.append(Broken(frontend.name, frontend.distribution, reason, True))
            continue
        for path in claimed:
            for rival in owners.setdefault(path, []):
                if not (rival.plugin.shares_files or frontend.plugin.shares_files):
                    raise ConfigError(f"{path} is claimed by both {rival} and {frontend}")
            owners[path].append(frontend)
    for rival_claimant in registry.disputed:
        if isinstance(plugin := rival_claimant.plugin, Frontend):
            with contextlib.suppress(Failure), blaming(rival_claimant, "looking for its files"):
                if any(plugin.claims(path, toolchain.context(rival_claimant)) for path in files):
                    registry.refuse_if_broken(plugin.name)
    found += _about_broken(toolchain, sources, broken, has_sources=bool(owners))
    found += _about_globs(toolchain, list(owners))
    for path in owners.keys() & sources.homeless:
        raise ConfigError(
            f"`include` has {path}, which is in no package, and the project has no single package "
            "to build it into. Move it into one."
        )
    claims = []
    for package in sources.packages:
        for frontend in registry.frontends:
            if paths := [path for path in package.files if frontend in owners.get(path, ())]:
                claims += _units(toolchain, package, frontend, paths, found)
    return claims


def _claimed(
    toolchain: Toolchain, frontend: Registered[Frontend], files: Sequence[Path]
) -> list[Path]:
    context = toolchain.context(frontend)
    claimed = []
    with blaming(frontend, "looking for its files"):
        for path in files:
            # An editor that saves by renaming takes a file away for a moment.
            with contextlib.suppress(FileNotFoundError):
                if frontend.plugin.claims(path, context):
                    claimed.append(path)
    return claimed


def _units(
    toolchain: Toolchain,
    package: Package,
    frontend: Registered[Frontend],
    paths: Sequence[Path],
    found: list[Diagnostic],
) -> list[Claim]:
    if package.is_renamed and any(path.suffix == ".py" for path in paths):
        raise ConfigError(
            f"the package {package.name!r} is in the folder {package.output.parent}. Its kernels "
            "are imported when they are built, so the folder must have the package's name."
        )
    try:
        with blaming(frontend, "grouping its files"):
            units = frontend.plugin.units(paths, toolchain.context(frontend))
            return [Claim(package, frontend, unit) for unit in units if unit.files]
    except Failure as failure:
        found += failure.diagnostics
        return []


def _about_broken(
    toolchain: Toolchain, sources: Sources, broken: Sequence[Broken], has_sources: bool
) -> Iterator[Diagnostic]:
    """A broken frontend cannot say which files are its own, so look for signs that it is used."""
    if not broken:
        return
    config = toolchain.config
    used = set(config.tables)
    for folder in sources.old_outputs:
        with contextlib.suppress(KeyError, TypeError):
            used.update(k["frontend"] for k in publishing.built_in_place(folder)["kernels"])
    requirements = set()
    with contextlib.suppress(KeyError, TypeError):
        requirements = {*map(_distribution_name, config.document["build-system"]["requires"])}
    for plugin in broken:
        is_required = _distribution_name(plugin.distribution) in requirements - {"gpubuild"}
        if plugin.name in used or is_required or not has_sources:
            raise ConfigError(str(plugin))
        if config.warnings != "error":  # That setting is about the project's own sources.
            remedy = "If it is a frontend, its sources are not built. Repair or uninstall it."
            yield Diagnostic("warning", str(plugin), None, remedy)


def _distribution_name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def _about_globs(toolchain: Toolchain, claimed: Sequence[Path]) -> Iterator[Diagnostic]:
    root = toolchain.config.root
    for glob in map(Glob.parse, toolchain.config.include):
        inside = (path for path in claimed if path.is_relative_to(root))
        if not any(glob.matches(path.relative_to(root).as_posix()) for path in inside):
            message = f"the `include` glob {glob.text!r} matches no source of kernels"
            yield Diagnostic("warning", message, Location("pyproject.toml"))
