"""Where a project's packages are: as its build backend is told, or else as it would guess."""

from __future__ import annotations

import contextlib
import filecmp
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from ..cache import digests
from ..errors import ConfigError
from .outputs import is_output

WRAPPER = "gpubuild.backend"

# What stands at the root of a flat project, by convention, without being part of its wheel.
_NOT_PACKAGES = frozenset(
    """
    benchmark benchmarks bin build ci debian dist doc docs documentation env example examples
    exercise exercises fabfile htmlcov manpages news python requirements scripts site_scons tasks
    test tests tools unit_test unit_tests util utils venv
    conftest dodo hatch_build manage noxfile pavement setup toxfile
    """.split()  # noqa: SIM905
)
_COPIES = ("build", "_build", "_skbuild", "dist", "site-packages", "subprojects")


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
    name = setting(document, "project.name", str) or setting(document, "tool.poetry.name", str)
    return re.sub(r"[-_.]+", "_", name or "").lower()


def tops(root: Path, document: Mapping[str, Any]) -> list[Top]:
    """The project's top-level packages and modules."""
    backend = setting(document, "build-system.build-backend", str) or ""
    if backend == WRAPPER:
        backend = setting(document, "tool.gpubuild.wraps", str) or ""
    readers = [_hatch, _setuptools] if backend.startswith("hatchling") else [_setuptools, _hatch]
    if backend and not backend.startswith(("hatchling", "setuptools")):
        readers = [_named_for_other_backends, _beside_native_code, *readers]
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


def origin_of(root: Path, document: Mapping[str, Any], wheel: Path, files: Sequence[Path]) -> Path:
    """The folder from which these files of one top-level package went into an unpacked wheel.

    If the project has none, since the package is generated or renamed, that is the wheel itself.
    """
    modules = [file for file in files if file.suffix == ".py"]
    anchor = min(modules, key=lambda file: (len(file.parts), file.name != "__init__.py"))

    def likeness(folder: Path) -> int:
        return len(filecmp.cmpfiles(folder, wheel, modules, shallow=False)[0])

    usual = [folder for top in tops(root, document) if (folder := top.import_root)]
    for folders in (usual, _folders(root, depth=6)):
        fitting = [folder for folder in folders if (folder / anchor).is_file()]
        if fitting and likeness(best := max(fitting, key=likeness)):
            return best
    return wheel


def _folders(root: Path, depth: int) -> Iterator[Path]:
    """The folders that packages could be imported from, nearest to the root first."""
    level = [root]
    for _ in range(depth + 1):
        yield from level
        inner = (child for folder in level for child in sorted(folder.glob("*/")))
        level = [
            folder
            for folder in inner
            if not (
                digests.is_ignored(folder.name) or folder.name in _COPIES or folder.is_symlink()
            )
            and not any((folder / n).exists() for n in ("__init__.py", "pyvenv.cfg", "conda-meta"))
        ]


def _named_for_other_backends(root: Path, document: Mapping[str, Any]) -> list[Top] | None:
    """The packages that the table of poetry, flit, uv or scikit-build-core names."""
    places: list[tuple[Path, str]] = []  # Each folder to import from, with a path in it.
    for each in setting(document, "tool.poetry.packages", list) or ():
        folder = root / (setting(each, "from", str) or "")
        pattern = re.sub(r"/\*\*.*", "", setting(each, "include", str) or "*")
        places += [(folder, path.relative_to(folder).as_posix()) for path in folder.glob(pattern)]
    if name := setting(document, "tool.flit.module.name", str):
        places += [(folder, name.replace(".", "/")) for folder in (root, root / "src")]
    if table := setting(document, "tool.uv.build-backend", dict):
        names = setting(table, "module-name", str | list) or project_name(document)
        folder = setting(table, "module-root", str)
        for name in [names] if isinstance(names, str) else names:
            places.append((root / ("src" if folder is None else folder), name.replace(".", "/")))
    listed = setting(document, "tool.scikit-build.wheel.packages", list | dict) or ()
    found = [
        Top(name.replace("/", "."), Path(os.path.abspath(root / path)))
        for name, path in (
            listed.items() if isinstance(listed, dict) else ((Path(p).name, p) for p in listed)
        )
    ]
    for folder, inner in places:
        name = inner.removesuffix(".py").replace("/", ".")
        paths = [Path(os.path.abspath(folder / f"{inner}{end}")) for end in ("", ".py")]
        found += [Top(name, path) for path in paths if path.is_dir() or _is_module(path)][:1]
    return found or None


def _beside_native_code(root: Path, document: Mapping[str, Any]) -> list[Top] | None:
    """The regular packages of the likeliest folder. `src` may hold nothing but C."""
    name, first = project_name(document), None
    for folder in _folders(root, depth=2):
        regular = [top for top in _children(folder) if (top.path / "__init__.py").exists()]
        regular = [top for top in regular if top.name == name or top.name not in _NOT_PACKAGES]
        if any(top.name.lower() == name for top in regular):
            return regular
        if folder in (root, root / "src", root / "python", root / "lib", root / "src/python"):
            first = first or regular
    return first or None


def _is_module(path: Path) -> bool:
    return path.suffix == ".py" and path.is_file()


def _setuptools(root: Path, document: Mapping[str, Any]) -> list[Top] | None:
    folders = setting(document, "tool.setuptools.package-dir", dict) or {}
    packages = setting(document, "tool.setuptools.packages", list | dict)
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
    namespaces = setting(document, f"{table}.namespaces", bool) is not False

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
    def either(key: str, read: Callable[[Mapping[str, Any], str], Any] = _strings) -> Any:
        tables = "tool.hatch.build.targets.wheel", "tool.hatch.build"
        return next((v for table in tables if (v := read(document, f"{table}.{key}"))), None)

    if packages := either("packages"):
        paths = [Path(os.path.abspath(root / path.strip("/"))) for path in packages]
        return [Top(path.name.removesuffix(".py"), path) for path in paths]
    sources = either("sources", lambda table, key: setting(table, key, list | dict)) or {}
    moves = sources if isinstance(sources, dict) else dict.fromkeys(sources, "")
    listed = either("only-include") or either("include") or ()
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


def setting(document: Mapping[str, Any], key: str, kind: Any) -> Any:
    """The value of a dotted key of pyproject.toml, which must be of this type, or None."""
    value: Any = document
    for part in key.split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    if value is not None and not isinstance(value, kind):
        raise ConfigError(f"{key} in pyproject.toml cannot be {value!r}")
    return value


def _strings(document: Mapping[str, Any], key: str) -> list[str] | None:
    value: list[str] | None = setting(document, key, list)
    if value and not all(isinstance(item, str) for item in value):
        raise ConfigError(f"{key} in pyproject.toml must be a list of strings")
    return value
