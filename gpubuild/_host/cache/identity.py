"""What identifies the code of a plugin, and of gpubuild, in a cache key.

A version is not enough, because an editable install changes without one. So a package counts by
the content of its files, and by the packages that it imports: editable ones and gpubuild's own
libraries by content too, and installed ones by version.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import re
import site
import sys
import sysconfig
from dataclasses import dataclass

from . import digests

_IMPORT = re.compile(rb"\n *(?:from (\w+)[\w.]* import |import (\w+))")
_NEVER_COMPILES = {"gpubuild": ("_cli", "_packaging", "testing")}


@dataclass(frozen=True)
class _Package:
    digest: str
    imports: frozenset[str] = frozenset()
    files: tuple[tuple[str, str], ...] = ()
    """The path and digest of each file, if the package can be edited in place."""


def code_digest(*modules: str) -> str:
    """A digest of gpubuild, of these modules' top-level packages and of what they import."""
    return digests.of_json({name: package.digest for name, package in _closure(modules).items()})


def editable_files(*modules: str) -> dict[str, str]:
    """Those files behind `code_digest` that are not in site-packages, with their digests then."""
    return dict(file for package in _closure(modules).values() for file in package.files)


@functools.cache
def installed_folders() -> tuple[str, ...]:
    """Where the standard library and installed packages are, each with a final separator."""
    paths = sysconfig.get_paths()
    folders = {paths[key] for key in ("stdlib", "platstdlib", "purelib", "platlib")}
    folders.update(site.getsitepackages(), [site.getusersitepackages()])
    # An isolated build adds its own environment to the path.
    folders.update(p for p in sys.path if os.path.basename(p) in ("site-packages", "dist-packages"))
    return tuple(sorted(os.path.join(folder, "") for folder in folders))


def distributions_in(folder: str) -> list[str]:
    """The names, with versions, of the distributions that are installed in a folder."""
    try:
        return sorted(name for name in os.listdir(folder) if name.endswith("-info"))
    except OSError:
        return []


def _closure(modules: tuple[str, ...]) -> dict[str, _Package]:
    own = {"gpubuild", *(module.partition(".")[0] for module in modules)}
    found: dict[str, _Package] = {}
    pending = list(own)
    while pending:
        if (name := pending.pop()) not in found:
            found[name] = _package(name, name in own or name.startswith("gpubuild"))
            pending += found[name].imports
    return found


@functools.cache
def _package(name: str, by_content: bool) -> _Package:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        spec = None
    places = list(spec.submodule_search_locations or filter(None, [spec.origin])) if spec else []
    if not places:
        return _Package(digests.MISSING)
    is_installed = places[0].startswith(installed_folders())
    neighbours = distributions_in(os.path.dirname(places[0]))
    own = [n for n in neighbours if n.lower().startswith(name.lower()) and n.endswith("dist-info")]
    if not by_content and (is_installed or own):
        return _Package(digests.of_json(own or neighbours))
    contents, imports, files = [], set[str](), []
    for place in places:
        for path in _files(place, _NEVER_COMPILES.get(name, ())):
            try:
                with open(path, "rb", buffering=0) as file:
                    data = file.read()
            except OSError:
                continue
            digest = digests.of_bytes(data)
            contents.append((path[len(place) :], digest))
            files.append((path, digest))
            if path.endswith(".py"):
                imports.update((a or b).decode() for a, b in _IMPORT.findall(b"\n" + data))
    return _Package(
        digests.of_json(contents, own if is_installed else []),
        frozenset(imports - sys.stdlib_module_names),
        () if is_installed else tuple(files),
    )


def _files(place: str, skipped: tuple[str, ...]) -> list[str]:
    if not os.path.isdir(place):
        return [place]
    found = []
    for folder, folders, names in os.walk(place):
        folders[:] = [n for n in folders if not digests.is_ignored(n) and n not in skipped]
        found += [os.path.join(folder, name) for name in names if not digests.is_ignored(name)]
    return sorted(found)
