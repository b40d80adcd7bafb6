"""Reads an output folder: its manifest, and code files that are checked before they are used."""

from __future__ import annotations

import errno
import functools
import hashlib
import json
import os
import re
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .._errors import ArtifactError
from .._format.manifest import FILE_NAME, FOLDER, FORMAT, CodeFile, KernelEntry, Overload, Stage
from .._format.manifest_text import DIGEST, is_intact
from ..driver import Code, Program
from .settings import have_changed

_REPAIR = "build or install the package again"
_PLAIN_NAME = re.compile(r"[\w-][\w.-]*")
_MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)

UNCOMPILED = "ir"
"""The format of a stage that a first launch has left to be compiled if it ever runs."""


class DamagedArtifact(ArtifactError):
    """A file is not what the build wrote. Trying another device would only hide that."""


@dataclass(frozen=True)
class Bundle:
    """A kernel's manifest entry, with the way to its code."""

    entry: KernelEntry
    read: Callable[[CodeFile], bytes]
    folder: Path | None = None
    """Where the code files are, if they are plain files."""
    compiled: Callable[[int, bool], Overload] | None = None
    """If a first launch made it, its entry may lack code, which this compiles when it is needed."""
    finished: Callable[[Sequence[CodeFile]], Sequence[CodeFile]] = tuple
    """Likewise gives a stage's code, for the files that the entry lists."""

    def overload(self, number: int, with_fallback: bool = False) -> Overload:
        """One of its overloads, with its code."""
        return (
            self.compiled(number, with_fallback) if self.compiled else self.entry.overloads[number]
        )

    def program(self, stage: Stage, backend: str) -> Program:
        """A stage as that backend's driver takes it."""
        code = tuple(
            Code(
                file.format,
                file.target,
                file.symbol,
                file.details,
                functools.partial(self.read, file),
                None if self.folder is None else str(self.folder / file.file),
            )
            for file in self.finished(stage.code[backend])
        )
        return Program(self.entry.name, stage.slots, code, stage.shared_bytes)


def _read(path: Path) -> bytes:
    """A file's bytes, also from a wheel that is on `sys.path`."""
    try:
        if not stat.S_ISREG(path.stat().st_mode):  # Reading a pipe or a device might never end.
            raise OSError(errno.EINVAL, "it is not a plain file")
        return path.read_bytes()
    except (NotADirectoryError, FileNotFoundError):
        if not any(parent.is_file() for parent in path.parents):
            raise
    import zipimport

    try:
        return zipimport.zipimporter(str(path.parent)).get_data(str(path))
    except (ImportError, OSError):
        raise FileNotFoundError(errno.ENOENT, "it is not in the archive", path) from None
    except Exception as error:  # zlib's, for one.
        raise OSError(errno.EIO, f"the archive is damaged ({error})") from None


def _stamp(folder: Path) -> tuple[int, int, int] | None:
    try:
        status = os.stat(folder / FILE_NAME)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_size


def _digest(path: Path) -> str | None:
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None
    except (OSError, ValueError):
        return None


def _project(folder: Path, manifest: Mapping[str, Any]) -> Path:
    """The root of the project that a folder was built in, by whichever links it was reached."""
    as_named = Path(os.path.normpath(folder / manifest["project"]))
    real = (folder / manifest.get("real_project", manifest["project"])).resolve()
    is_other = real != as_named.resolve() and (real / "pyproject.toml").is_file()
    return real if is_other else as_named


class Folder:
    """An output folder, as it was when its manifest was read."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stamp = _stamp(path)
        text = _read(path / FILE_NAME)
        try:
            data = json.loads(text)
            if type(found := data["format"]) is not int:
                raise TypeError("its format is not a number")
            if found not in range(1, FORMAT + 1):
                raise ArtifactError(
                    f"{path / FILE_NAME} has format {found!r}, and this gpubuild reads format "
                    f"{FORMAT}: upgrade gpubuild"
                )
            self._has_digest = DIGEST in data
            if self._has_digest and not is_intact(text, data):
                raise ValueError("its digest does not match")
            self.kernels: dict[str, Any] = {entry["name"]: entry for entry in data["kernels"]}
            if not all(isinstance(name, str) for name in self.kernels):
                raise TypeError("a kernel's name is not a string")
            self.project = None if data["project"] is None else _project(path, data)
            self._settings: str | None = data.get("settings")
        except _MALFORMED as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> DamagedArtifact:
        cause = str(error) if type(error) is ValueError else f"{type(error).__name__}: {error}"
        return DamagedArtifact(f"{self.path / FILE_NAME} is damaged ({cause}): {_REPAIR}")

    @property
    def is_current(self) -> bool:
        """Whether no build has replaced the manifest since."""
        return self._stamp == _stamp(self.path)

    @property
    def changed_settings(self) -> str:
        """Says so if its project's settings are no longer those that it was built with."""
        if self.project and self._settings and have_changed(self.project, self._settings):
            return "[tool.gpubuild] in pyproject.toml has changed"
        return ""

    @property
    def written_ns(self) -> int:
        """When its manifest was written, or 0 in an archive."""
        return self._stamp[1] if self._stamp else 0

    def changed_source(self, name: str) -> str:
        """Says so if a file of its project is no longer the one that a kernel was built from."""
        for path, digest in self.bundle(name).entry.sources.items():
            if self.project and _digest(self.project / path) != digest:
                return f"{path} has changed"
        return ""

    def bundle(self, name: str) -> Bundle:
        """One of `kernels`."""
        try:
            if self._has_digest:
                entry = KernelEntry.from_json(self.kernels[name])
            else:
                from .._format.manifest_checks import checked_entry

                entry = checked_entry(self.kernels[name])
            for overload in entry.overloads:
                for stage in overload.all_stages:
                    for file in (file for files in stage.code.values() for file in files):
                        if not _PLAIN_NAME.fullmatch(file.file):
                            raise ValueError(f"{file.file!r} is not a file of the folder")
            if not entry.overloads:
                raise ValueError(f"{name} has no overload")
        except _MALFORMED as error:
            raise self._damaged(error) from None
        return Bundle(entry, self._code, self.path if self._stamp else None)

    def _code(self, file: CodeFile) -> bytes:
        path = self.path / file.file
        try:
            data = _read(path)
        except OSError as error:
            raise DamagedArtifact(f"cannot read {path} ({error.strerror}): {_REPAIR}") from None
        if hashlib.sha256(data).hexdigest() != file.sha256:
            from .._format.stripping import LOADED_DIGEST, is_stripped_copy

            if not is_stripped_copy(data, file.details.get(LOADED_DIGEST)):
                raise DamagedArtifact(f"{path} is damaged, as its digest shows: {_REPAIR}")
        return data


_folders: dict[Path, Folder] = {}


def open_folder(path: Path) -> Folder | None:
    """The folder as it is now, or None if it has no manifest."""
    folder = _folders.get(path)
    if folder is None or not folder.is_current:
        try:
            folder = _folders[path] = Folder(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            raise ArtifactError(f"cannot read {path / FILE_NAME}: {error.strerror}") from None
    return folder


def folder_of_module(name: str, file: str) -> Folder | None:
    """The output folder of the package that holds a module; a package's file is its `__init__`."""
    path = Path(os.path.abspath(file))
    depth = name.count(".") + (path.stem == "__init__")
    places = [parent / FOLDER for parent in path.parents[:depth]]
    return next(filter(None, map(open_folder, places or [path.with_name(name + FOLDER)])), None)
