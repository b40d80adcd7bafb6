"""`gpubuild plugins` and `gpubuild doctor`: what is installed, and what works here."""

from __future__ import annotations

import contextlib
import json
import platform
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

from gpubuild._host.errors import ConfigError

_Row = tuple[str, str, str]


def run_plugins(options: Namespace) -> int:
    from gpubuild._host.plugins.registry import distribution_of, installed
    from gpubuild.plugin import INTERFACE_VERSION

    registry = installed()
    print(f"Plugin interface version {INTERFACE_VERSION}")
    for kind in ("frontend", "pass", "backend"):
        for name in registry.names(kind):
            found = registry.usable[name]
            summary = (type(found.plugin).__doc__ or "").strip().partition("\n")[0]
            print(f"{kind:<9} {name} ({found.distribution}){summary and ': '}{summary}")
            for option in found.plugin.options:
                choices = f" One of {', '.join(option.choices)}." if option.choices else ""
                print(f"{'':12}{option.name} = {json.dumps(option.default)}")
                print(f"{'':14}{option.help}{choices}")
    for driver in sorted(metadata.entry_points(group="gpubuild.drivers"), key=lambda e: e.name):
        print(f"{'driver':<9} {driver.name} ({distribution_of(driver)})")
    for broken in registry.broken:
        print(f"{'broken':<9} {broken.name} ({broken.distribution}): {broken.reason}")
    return 0


def run_doctor(options: Namespace) -> int:
    """A machine without some device or tool is not at fault, so the status is 0 all the same."""
    system = f"{platform.system()} {platform.machine()}"
    python = f"Python {platform.python_version()} ({sys.executable})"
    print(f"gpubuild {metadata.version('gpubuild')}, {python}, {system}")
    _section("Devices", list(_devices()))
    try:
        _section("Toolchains", list(_toolchains()))
    except ModuleNotFoundError as error:
        reason = f"{error.name} is missing: install gpubuild[build] to compile kernels"
        _section("Toolchains", [("missing", "compilers", reason)])
    else:
        if rows := list(_project()):
            _section("Project", rows)
    return 0


def _project() -> Iterator[_Row]:
    from gpubuild._host.project import config
    from gpubuild._packaging import readiness

    with contextlib.suppress(ConfigError):  # `_toolchains` has reported it.
        if root := config.find_project(Path.cwd()):
            obstacle = readiness.obstacle(root, config.load_layout(root).document)
            yield "broken" if obstacle else "ok", "wheel", obstacle or "will hold the kernels"


def _section(title: str, rows: Sequence[_Row]) -> None:
    print(f"\n{title}")
    width = max((len(name) for _, name, _ in rows), default=0)
    for state, name, detail in rows:
        print(f"  {state:<8}{name:<{width}}  {detail}")


def _devices() -> Iterator[_Row]:
    from gpubuild_runtime import Error
    from gpubuild_runtime._device.discovery import processors_of
    from gpubuild_runtime.driver import NoDevice

    for kind in sorted(metadata.entry_points(group="gpubuild.drivers").names):
        try:
            for number, processor in enumerate(processors_of(kind)):
                yield "ok", f"{kind}:{number}", processor.description
        except Error as error:
            yield "missing" if isinstance(error, NoDevice) else "broken", kind, str(error)


def _toolchains() -> Iterator[_Row]:
    from gpubuild._host.diagnostics import Failure
    from gpubuild._host.plugins.blame import blaming
    from gpubuild._host.plugins.registry import installed
    from gpubuild._host.project import config
    from gpubuild._host.project.toolchain import Toolchain

    try:
        settings = config.load_enclosing(Path.cwd())
    except ConfigError as error:
        yield "broken", "configuration", str(error)
        settings = config.bare(Path.cwd())
    toolchain = Toolchain(settings)
    for name, found in installed().usable.items():
        try:
            with blaming(found, "looking for its tools"):
                tools = list(found.plugin.tools(toolchain.context(found)))
                for tool in tools:
                    yield "ok" if tool.found else "missing", f"{name}: {tool.name}", tool.detail
            if not tools:
                yield "ok", name, "needs no tools"
        except Failure as failure:
            yield "broken", name, failure.diagnostics[0].message
    for broken in installed().broken:
        yield "broken", broken.name, str(broken)
    cache = toolchain.cache
    used = f"{cache.size() / 2**20:.0f} of {cache.limit >> 20} MB"
    yield "ok", "cache", f"{cache.folder}, {used}"
