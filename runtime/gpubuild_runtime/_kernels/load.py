"""`gb.load`: the kernels of a built package, whatever their language."""

from __future__ import annotations

import importlib.util
import os
from collections.abc import Callable, Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from .._errors import ArtifactError
from .._format.manifest import FILE_NAME, FOLDER
from .._loading.bundle import Bundle, Folder, folder_of_module, open_folder
from .._loading.compilers import WHEEL_WITHOUT_ARTIFACTS, compilers, is_installed
from .._loading.settings import missing_checks, project_around
from .kernel import Kernel

stand_ins: list[Callable[[str], Mapping[str, Kernel] | None]] = []
"""A build answers through this for the project whose modules it is importing."""


def load(target: str | os.PathLike[str]) -> Mapping[str, Kernel]:
    """A read-only mapping of the kernels of a package, given by name, or of an output folder.

    A key is a kernel's full name, or an ending of it, after a dot, that no other kernel has.
    """
    text, path = os.fspath(target), Path(os.path.abspath(target))
    if stand_ins and (unbuilt := stand_ins[-1](text)) is not None:
        return unbuilt
    is_name = isinstance(target, str) and all(map(str.isidentifier, text.split(".")))
    folder = open_folder(path) or (_package_folder(text) if is_name else open_folder(path / FOLDER))
    if folder is None:
        kind = "an importable package, nor " if is_name else ""
        raise ArtifactError(f"{text!r} is not {kind}a folder with a {FILE_NAME}")
    source = text if is_name and folder.path != path else str(folder.path)
    known = _packages.get((source, folder.path))
    if known is None or known._loaded_from is not folder:  # Its kernels would keep their old code.
        known = _packages[source, folder.path] = _Package(source, folder)
    return known


def _package_folder(name: str) -> Folder | None:
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    # An editable install may give a package a search path that is not its folder.
    places = () if spec.origin else spec.submodule_search_locations or ()
    files = [os.path.join(p, "__init__.py") for p in places] or [spec.origin or ""]

    def find() -> Folder | None:
        return next(filter(None, (folder_of_module(name, file) for file in files)), None)

    if folder := find():
        return folder
    problem = f"package {name!r} has no compiled kernels"
    if is_installed(files[0]):
        raise ArtifactError(f"{problem}. If it should have, {WHEEL_WITHOUT_ARTIFACTS}")
    if (project := project_around(files[0])) is None:
        raise ArtifactError(f"{problem}, and no pyproject.toml above it has [tool.gpubuild]")
    compilers(problem, project).rebuild_project(project)
    if folder := find():
        return folder
    raise ArtifactError(f"{problem}: building {project} found none in it")


def _reopen(path: Path) -> Folder:
    if (folder := open_folder(path)) is None:
        raise ArtifactError(f"{path / FILE_NAME} is gone: build the package again")
    return folder


class UnknownKernel(ArtifactError, KeyError):
    """No kernel, or more than one, has the name."""

    __str__ = ArtifactError.__str__


class _Package(Mapping[str, Kernel]):
    def __init__(self, source: str, folder: Folder) -> None:
        self._source, self._path, self._loaded_from = source, folder.path, folder
        self._kernels: dict[str, Kernel] = {}
        self._states = _states.setdefault(folder.path, {})

    def __iter__(self) -> Iterator[str]:
        return iter(_reopen(self._path).kernels)

    def __len__(self) -> int:
        return len(_reopen(self._path).kernels)

    def __repr__(self) -> str:
        return f"<kernels of {self._source}: {', '.join(self)}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return load, (self._source,)

    def __getitem__(self, key: str) -> Kernel:
        if key not in self._kernels:
            name = self._full_name(key)
            self._kernels[key] = self._kernels.setdefault(name, _BuiltKernel(self, name))
        return self._kernels[key]

    def _full_name(self, key: str) -> str:
        folder = _reopen(self._path)
        names = folder.kernels
        if key in names:
            return key
        matches = [name for name in names if name.endswith(f".{key}")]
        if len(matches) == 1:
            return matches[0]
        if matches:
            raise UnknownKernel(f"{key!r} may mean any of {', '.join(matches)}")
        import difflib

        endings = {name.split(".", k)[-1] for name in names for k in range(name.count(".") + 1)}
        close = difflib.get_close_matches(str(key), endings, 1)
        hint = f"did you mean {close[0]!r}?" if close else f"it has {', '.join(names) or 'none'}"
        if folder.project is not None:
            hint += " (if it is new, run `gpubuild build`)"
        raise UnknownKernel(f"{self._source} has no kernel {key!r}; {hint}")


_packages: dict[tuple[str, Path], _Package] = {}
_states: dict[Path, dict[object, Any]] = {}


class _BuiltKernel(Kernel):
    """A kernel that is known only by its manifest entry."""

    def __init__(self, package: _Package, name: str) -> None:
        super().__init__()
        self._package, self._name, self._states = package, name, package._states
        self._folder = _reopen(package._path)
        self.__doc__ = self._folder.kernels[name].get("doc")

    @property
    def name(self) -> str:
        return self._name

    def __reduce__(self) -> tuple[Any, ...]:
        return _Package.__getitem__, (self._package, self._name)

    def _stored(self) -> Bundle:
        self._folder = _reopen(self._package._path)
        if self._name not in self._folder.kernels:
            raise ArtifactError(f"{self._name} is no longer in {self._folder.path}")
        return self._folder.bundle(self._name)

    def _any_bundle(self) -> Bundle:
        return next(iter(self._bundles.values()), None) or self._resolve("")

    def _backends(self) -> Collection[str]:
        return frozenset().union(*(v.backends for v in self._any_bundle().entry.overloads))

    def _was_rebuilt(self) -> bool:
        is_replaced = bool(self._bundles) and not self._folder.is_current
        # After `gpubuild clean` it keeps its code.
        return is_replaced and open_folder(self._folder.path) is not None

    def _resolve(self, backend: str) -> Bundle:
        bundle, project = self._fresh(), self._folder.project
        if not backend or not (problem := missing_checks(bundle.entry)):
            return bundle
        if project is None:
            raise ArtifactError(f"{problem}, and has no sources here: build it again with that set")
        for path in compilers(problem, project).build_aside(project, self._folder):
            if self._name in (folder := _reopen(path)).kernels:
                return folder.bundle(self._name)
        raise ArtifactError(f"{problem}, and a new build of {project} does not have it")

    def _fresh(self) -> Bundle:
        bundle = self._stored()
        project = self._folder.project
        if project is None or self._takes_newest:
            return bundle
        if problem := self._staleness():
            compilers(problem, project).rebuild_project(project)
            bundle = self._stored()
            if problem := self._staleness():
                raise ArtifactError(f"{problem}, even after a build: install the project again")
        return bundle

    def _staleness(self) -> str:
        change = self._folder.changed_settings or self._folder.changed_source(self._name)
        return change and f"{self._name} is stale, since {change}"
