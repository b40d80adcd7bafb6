"""Where a project's packages are: as setuptools or hatch is told, or else as they would guess."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..cache import digests
from ..errors import ConfigError
from .outputs import is_output

# What stands at the root of a flat project, by convention, without being part of its wheel.
_NOT_PACKAGES = frozenset(
    """
    benchmark benchmarks bin build ci debian dist doc docs documentation env example examples
    exercise exercises fabfile htmlcov manpages news python requirements scripts site_scons tasks
    test tests tools unit_test unit_tests util utils venv
    conftest dodo hatch_build manage noxfile pavement setup toxfile
    """.split()  # noqa: SIM905
)


def _always(package: str) -> bool:
    return True


@dataclass(frozen=True)
class Top:
    """A package's folder, or a single module's file, that is inside no other of the project."""

    name: str
    path: Path
    ships: Callable[[str], bool] = _always
    """Whether the wheel has the package with this dotted name, which is this one or inside it."""

    @property
    def import_root(self) -> Path | None:
        """The folder that it can be imported from, unless the packaging renames it."""
        parts = tuple(self.name.split("."))
        path = self.path.with_suffix("") if self.path.suffix == ".py" else self.path
        return path.parents[len(parts) - 1] if path.parts[-len(parts) :] == parts else None


def project_name(document: Mapping[str, Any]) -> str:
    """The project's name as an identifier."""
    return re.sub(r"[-_.]+", "_", _setting(document, "project.name", str) or "").lower()


def tops(root: Path, document: Mapping[str, Any]) -> list[Top]:
    """The project's top-level packages and modules."""
    backend = _setting(document, "build-system.build-backend", str) or ""
    readers = (_hatch, _setuptools) if backend.startswith("hatchling") else (_setuptools, _hatch)
    for reader in readers:
        if (found := reader(root, document)) is not None:
            return found
    source = root / (_legacy_source_folder(root) or "src")
    if source != root and source.is_dir() and not (source / "__init__.py").exists():
        return _children(source)
    children, name = _children(root), project_name(document)
    named = [top for top in children if top.name.lower() == name]
    others = [t for t in children if t.name not in _NOT_PACKAGES and not t.name.startswith("_")]
    regular = [top for top in others if top not in named and (top.path / "__init__.py").exists()]
    return named + regular or others


def from_mapping(packages: Mapping[str, Path]) -> list[Top]:
    """The tops of a complete list of packages' folders and modules' files, by dotted name."""
    found: list[Top] = []
    for name, place in sorted(packages.items()):
        path = Path(os.path.abspath(place))
        if not any(name.startswith(f"{t.name}.") and path.is_relative_to(t.path) for t in found):
            found.append(Top(name, path, packages.__contains__))
    return found


def _setuptools(root: Path, document: Mapping[str, Any]) -> list[Top] | None:
    folders = _setting(document, "tool.setuptools.package-dir", dict) or {}
    packages = _setting(document, "tool.setuptools.packages", list | dict)
    modules = _strings(document, "tool.setuptools.py-modules")
    if not all(isinstance(folder, str) for folder in folders.values()):
        raise ConfigError("tool.setuptools.package-dir must map names to folders")

    def place(name: str) -> Path:
        parts = name.split(".")
        for depth in range(len(parts), -1, -1):
            if (prefix := ".".join(parts[:depth])) in folders:
                return Path(os.path.abspath(root.joinpath(folders[prefix], *parts[depth:])))
        return root.joinpath(*parts)

    found = [Top(name, place(name).with_suffix(".py")) for name in modules or ()]
    if isinstance(packages, list):
        names = _strings(document, "tool.setuptools.packages") or ()
        return found + from_mapping({name: place(name) for name in names})
    if packages is not None:
        return found + _setuptools_find(root, document, folders.get("", "."))
    if modules is not None:
        return found
    if named := [Top(name, place(name)) for name in folders if name]:
        return named
    return _children(root / folders[""]) if folders else None


def _setuptools_find(root: Path, document: Mapping[str, Any], default: str) -> list[Top]:
    table = "tool.setuptools.packages.find"
    include = _strings(document, f"{table}.include") or ["*"]
    exclude = _strings(document, f"{table}.exclude") or []
    namespaces = _setting(document, f"{table}.namespaces", bool) is not False

    def ships(name: str) -> bool:
        return any(fnmatchcase(name, p) for p in include) and not any(
            fnmatchcase(name, p) for p in exclude
        )

    def may_ship(top: Top) -> bool:
        if not top.path.is_dir() or not (namespaces or (top.path / "__init__.py").exists()):
            return False
        if top.path in (root / "build", root / "dist"):  # Copies that an earlier build left.
            return False
        return ships(top.name) or any(p.startswith(f"{top.name}.") for p in include)

    places = _strings(document, f"{table}.where") or [default]
    children = [top for where in places for top in _children(root / where)]
    return [Top(top.name, top.path, ships) for top in children if may_ship(top)]


def _hatch(root: Path, document: Mapping[str, Any]) -> list[Top] | None:
    def setting(key: str, read: Callable[[Mapping[str, Any], str], Any] = _strings) -> Any:
        tables = "tool.hatch.build.targets.wheel", "tool.hatch.build"
        return next((v for table in tables if (v := read(document, f"{table}.{key}"))), None)

    if packages := setting("packages"):
        paths = [Path(os.path.abspath(root / path.strip("/"))) for path in packages]
        return [Top(path.name.removesuffix(".py"), path) for path in paths]
    sources = setting("sources", lambda table, key: _setting(table, key, list | dict)) or {}
    moves = sources if isinstance(sources, dict) else dict.fromkeys(sources, "")
    listed = setting("only-include") or setting("include") or ()
    chosen = [re.sub(r"/?[^/]*[*?\[].*", "", path).strip("/") for path in listed]
    found = []
    for path in dict.fromkeys(filter(None, chosen)) or (str(old).strip("/") for old in moves):
        shipped = Path(path)
        for old, new in moves.items():
            if shipped.is_relative_to(str(old).strip("/")):
                shipped = Path(str(new).strip("/"), shipped.relative_to(str(old).strip("/")))
                break
        if not shipped.parts:
            found += _children(root / path)
        elif (root / path).is_dir() or path.endswith(".py"):
            found.append(Top(".".join(shipped.parts).removesuffix(".py"), root / path))
    return found or None


def _legacy_source_folder(root: Path) -> str | None:
    """The folder that a literal `package_dir` of setup.py or setup.cfg gives to the packages."""
    patterns = {
        "setup.py": r"""package_dir\s*=\s*\{\s*(?:""|'')\s*:\s*["']([^"']+)["']""",
        "setup.cfg": r"(?m)^package[_-]dir\s*=\s*=[ \t]*(\S+)",
    }
    for name, pattern in patterns.items():
        with contextlib.suppress(OSError):
            if found := re.search(pattern, (root / name).read_text("utf-8", "replace")):
                return found[1]
    return None


def _children(folder: Path) -> list[Top]:
    try:
        paths = sorted(Path(os.path.abspath(folder)).iterdir())
    except OSError:
        return []
    return [
        Top(name, path)
        for path in paths
        if (name := path.name.removesuffix(".py")).isidentifier()
        and not name.startswith("__")
        and name not in digests.IGNORED_NAMES
        and not is_output(path)
        and (path.is_file() if path.suffix == ".py" else path.is_dir())
        and not (path / "pyvenv.cfg").exists()
    ]


def _setting(document: Mapping[str, Any], key: str, kind: Any) -> Any:
    value: Any = document
    for part in key.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    if value is not None and not isinstance(value, kind):
        raise ConfigError(f"{key} in pyproject.toml cannot be {value!r}")
    return value


def _strings(document: Mapping[str, Any], key: str) -> list[str] | None:
    value: list[str] | None = _setting(document, key, list)
    if value and not all(isinstance(item, str) for item in value):
        raise ConfigError(f"{key} in pyproject.toml must be a list of strings")
    return value
