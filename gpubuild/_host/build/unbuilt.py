"""Lets a project's modules be imported by the build, before the project is built or installed.

At the top of a package it is natural to write `gb.load(__name__)`, to ask `importlib.metadata` for
the package's version, or to import its extension module. None of those exists yet in the sources.
"""

from __future__ import annotations

import os
import re
import site
import sys
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any, NoReturn

from gpubuild.plugin import Context
from gpubuild_runtime import ArtifactError, Kernel
from gpubuild_runtime._kernels import load as _load

from ..project import VERSION_VARIABLE


def stand_in_for(context: Context) -> None:
    """From now on, in this process, supply what the project lacks until it is installed."""

    # The runtime's own answer, which is to build the project, would never end.
    def load(target: str) -> Mapping[str, Kernel] | None:
        if all(map(str.isidentifier, target.split("."))):
            top = target.partition(".")[0]
            places = [root / name for root in context.import_roots for name in (top, f"{top}.py")]
            is_own = any(os.access(place, os.F_OK) for place in places)
        else:
            is_own = os.path.abspath(target).startswith(os.path.join(context.root, ""))
        return _UnbuiltPackage() if is_own else None

    _load.stand_ins.append(load)
    # A version that is known outranks an older install's. A made-up one comes last.
    sys.meta_path.insert(0, _OwnMetadata(context.root, None))
    sys.meta_path.append(_OwnMetadata(context.root, "0.0.0"))
    for root in context.import_roots[-1:]:
        if any(root.glob("*.dist-info/WHEEL")):
            sys.meta_path.append(_StagedModules(root))
            site.addsitedir(str(root))  # An editable wheel has its own way to them.
    # The project's editable install goes behind the sources, which frontends load in their own way.
    if editable := [each for each in sys.meta_path if "editable" in type(each).__module__]:
        name = _normalised(_project_table(context.root).get("name", "?"))
        sys.meta_path.sort(key=lambda f: f in editable and name in _normalised(type(f).__module__))


@dataclass(frozen=True)
class _StagedModules:
    """Finds the modules that only a wrapped backend's wheel has: extensions and generated ones."""

    root: Path

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(self.root.joinpath(*name.split(".")[:-1]))])


@dataclass(frozen=True)
class _OwnMetadata:
    """Answers `importlib.metadata` for the project. What it reads counts as the module's input."""

    root: Path
    default_version: str | None

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[metadata.Distribution]:
        if not (context and context.name):
            return
        table = _project_table(self.root)
        if _normalised(table.get("name", "")) == _normalised(context.name):
            version = os.environ.get(VERSION_VARIABLE) or table.get("version")
            if version := version or self.default_version:
                yield _Distribution(self.root, table, version)


class _Distribution(metadata.Distribution):
    def __init__(self, root: Path, table: Mapping[str, Any], version: str) -> None:
        self._root = root
        summary = " ".join(table.get("description", "").split())
        self._text = f"Name: {table['name']}\nVersion: {version}\nSummary: {summary}\n"

    def read_text(self, filename: str) -> str | None:
        return f"Metadata-Version: 2.1\n{self._text}" if filename == "METADATA" else None

    def locate_file(self, path: str | os.PathLike[str]) -> Path:
        return self._root / path


def _project_table(root: Path) -> dict[str, Any]:
    try:
        document = tomllib.loads((root / "pyproject.toml").read_text("utf-8-sig"))
    except (OSError, ValueError):  # Loose files are being compiled.
        return {}
    return {**document.get("tool", {}).get("poetry", {}), **document.get("project", {})}


def _normalised(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


class _UnbuiltPackage(Mapping[str, Kernel]):
    def __getitem__(self, key: str) -> Kernel:
        return _UnbuiltKernel(key)

    def __iter__(self) -> Iterator[str]:
        return iter(())

    def __len__(self) -> int:
        return 0


class _UnbuiltKernel(Kernel):
    def __init__(self, name: str) -> None:
        super().__init__()
        self._name = name

    @property
    def name(self) -> str:
        return self._name

    def _resolve(self, backend: str = "") -> NoReturn:
        raise ArtifactError(f"{self._name} cannot be used while its project is being built")

    def _backends(self) -> NoReturn:
        self._resolve()
