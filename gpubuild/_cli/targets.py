"""What `gpubuild inspect` can look into: a project, a wheel, an output folder or a package."""

from __future__ import annotations

import importlib.util
import os
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from gpubuild._host.errors import ConfigError, suggestion
from gpubuild_runtime._format.manifest import FILE_NAME, FOLDER
from gpubuild_runtime._loading.bundle import Folder, folder_of_module, open_folder


def built_folders(target: str) -> Sequence[Folder] | None:
    """The output folders of a wheel, a folder or a package. None if the target is none of them."""
    path = Path(os.path.abspath(target))
    if path.is_file():
        if path.name == "pyproject.toml":
            return None
        return _existing([path.parent]) if path.name == FILE_NAME else _of_wheel(path)
    if (path / "pyproject.toml").exists():
        return None
    return _existing([path]) or _existing([path / FOLDER]) or list(_of_package(target)) or None


def chosen(pattern: str | None, kernels: Mapping[str, object]) -> list[str]:
    """The kernels that a full name, an ending after a dot, or a glob means."""
    if pattern is None:
        return sorted(kernels)
    if pattern in kernels:
        return [pattern]
    found = [name for name in kernels if name.endswith(f".{pattern}")] or [
        name for name in kernels if fnmatchcase(name, pattern) or fnmatchcase(name, f"*.{pattern}")
    ]
    if not found:
        endings = {name if "." in pattern else name.rpartition(".")[2] for name in kernels}
        raise ConfigError(f"no kernel is named {pattern!r}. {suggestion(pattern, endings)}")
    return sorted(found)


def _existing(paths: Sequence[Path]) -> list[Folder]:
    return [folder for path in paths if (folder := open_folder(path))]


def _of_wheel(path: Path) -> list[Folder]:
    try:
        with zipfile.ZipFile(path) as wheel:
            names = [name for name in wheel.namelist() if name.endswith(f"{FOLDER}/{FILE_NAME}")]
    except (zipfile.BadZipFile, OSError):
        raise ConfigError(f"{path} is not a wheel. `gpubuild compile` builds sources.") from None
    if not names:
        raise ConfigError(f"{path} holds no compiled kernels")
    return _existing([(path / name).parent for name in names])


def _of_package(name: str) -> Iterator[Folder]:
    if not all(map(str.isidentifier, name.split("."))):
        return
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return
    if spec is not None:
        places = [os.path.join(p, "__init__.py") for p in spec.submodule_search_locations or ()]
        files = [spec.origin] if spec.origin else places
        yield from filter(None, (folder_of_module(name, file) for file in files))
