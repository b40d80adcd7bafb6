"""Replacing an output folder's content while programs read it.

Everything is first written under temporary names, so a full disk changes nothing. Code files, which
are named by their content, are then moved into place, the manifest is replaced in one step, and
last goes what it no longer lists. So a reader sees a whole build, even if this one is killed. A
journal of the files concerned tells the next build which of those left over are ours.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpubuild_runtime._format.manifest import FILE_NAME, FOLDER, KernelEntry, manifest_json
from gpubuild_runtime._format.manifest_text import DIGEST, is_intact, sealed

from ..cache import digests
from ..errors import ConfigError
from ..project.config import Config

Stamps = Mapping[str, list[int]]
_Ours = Mapping[str, list[str]]
"""The files that builds wrote, each with the digests that it may have."""

_TEMPORARY = ".gpubuild-partial-"
_JOURNAL = ".gpubuild-journal"
_CODE_FILE = re.compile(r"(?:.*-)?([0-9a-f]{12})\.[\w.-]+")


@dataclass(frozen=True)
class Output:
    """What one output folder is to hold."""

    kernels: Sequence[KernelEntry] = ()
    code: Mapping[str, bytes] = field(default_factory=dict)
    generated: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Published:
    """What a build put into a folder, and the state in which it left that."""

    files: Mapping[str, bytes]
    ours: _Ours
    stamps: Stamps


def publish(
    folder: Path, output: Output, project: Config | None, last: Published | None
) -> Published:
    """Make a folder hold this output, touching no file that is right.

    `project` is given for a build in place. While the folder is as `last` left it, none of its
    files has to be read.
    """
    folder.mkdir(parents=True, exist_ok=True)
    generated = {name: text.encode() for name, text in sorted(output.generated.items())}
    kernels, code = _sharing_files(output)
    document = manifest_json(kernels, _way(folder, project.root) if project else None)
    if project:
        document["settings"] = project.digest
        if (real := _way(folder.resolve(), project.root.resolve())) != document["project"]:
            document["real_project"] = real
    written = {name: digests.of_bytes(data) for name, data in generated.items()}
    if written:
        document["generated"] = {**written}
    written |= {each["file"]: each["sha256"] for each in _code_files(kernels)}
    files = {**code, **generated, FILE_NAME: sealed(document)}
    with _locked(folder):
        if last and _JOURNAL not in last.stamps and last.stamps == stamps(folder):
            old, ours = {name: last.files.get(name) for name in files}, last.ours
        else:
            old = {name: _read(folder / name) for name in files}
            ours = _ours(folder, _old_manifest(folder))
        changed = {name: data for name, data in files.items() if old[name] != data}
        for name in changed.keys() & generated.keys():
            is_ours = name in ours or folder.name.endswith(FOLDER)
            if not is_ours and os.path.lexists(folder / name):
                raise ConfigError(f"{folder / name} was not written by gpubuild; move it away")
        if changed:
            _replace(folder, changed, ours)
        _sweep(folder, ours, files)
        return Published(files, {name: [each] for name, each in written.items()}, stamps(folder))


def stamps(folder: Path) -> Stamps:
    """What changes whenever a file in a folder is written, added or removed."""
    try:
        with os.scandir(folder) as scan:
            found = {child.name: child.stat() for child in scan if child.is_file()}
    except OSError:
        return {}
    return {name: [s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns] for name, s in found.items()}


def withdraw(folder: Path, only_in_place: bool = False) -> int:
    """Remove what builds wrote to a folder, and the folder if that was all. Gives the count."""
    if not folder.is_dir():
        return 0
    with _locked(folder):
        old = _old_manifest(folder)
        if only_in_place and old and old.get("project") is None:
            return 0
        ours = _ours(folder, old)
        if ours:
            with contextlib.suppress(OSError):  # A full disk must not stop this.
                _replace(folder, {}, ours)
        removed = _remove(folder / FILE_NAME) + _sweep(folder, ours, ())
        for empty in (folder / "__pycache__", folder):
            with contextlib.suppress(OSError):
                empty.rmdir()
    return removed


def built_in_place(folder: Path) -> Mapping[str, Any]:
    """The manifest that an earlier build in place left in a folder, or an empty mapping."""
    with contextlib.suppress(ConfigError):
        if (old := _old_manifest(folder)).get("project") is not None:
            return old
    return {}


def _way(start: Path, end: Path) -> str:
    try:
        return Path(os.path.relpath(end, start)).as_posix()
    except ValueError:  # A link leads to another drive.
        return end.as_posix()


def _sharing_files(output: Output) -> tuple[list[dict[str, Any]], dict[str, bytes]]:
    """The entries as JSON and the files that they need, with equal files under one name."""
    kernels = [entry.to_json() for entry in sorted(output.kernels, key=lambda entry: entry.name)]
    names: dict[tuple[str, str], str] = {}
    for code in _code_files(kernels):
        code["file"] = names.setdefault((code["sha256"], code["format"]), code["file"])
    return kernels, {name: output.code[name] for name in names.values()}


def _code_files(kernels: Any) -> Iterator[dict[str, Any]]:
    for kernel in kernels:
        for overload in kernel["variants"]:
            for stage in overload["stages"] + overload.get("fallback", {}).get("stages", []):
                for files in stage["code"].values():
                    yield from files


def _old_manifest(folder: Path) -> Mapping[str, Any]:
    data = _read(folder / FILE_NAME)
    if data is None and not os.path.lexists(folder / FILE_NAME):
        return {}
    with contextlib.suppress(ValueError, RecursionError):
        old = json.loads(data or b"")
        if isinstance(old, dict) and {"format", "kernels"} <= old.keys():
            return old if isinstance(old.get("generated", {}), dict) else {**old, "generated": {}}
    if folder.name.endswith(FOLDER) or re.match(rb'\{"format": \d+, "project": ', data or b""):
        return {}  # Ours, but damaged.
    raise ConfigError(f"{folder / FILE_NAME} was not written by gpubuild; choose another folder")


def _ours(folder: Path, manifest: Mapping[str, Any]) -> _Ours:
    """By the manifest, and by the journal of a build that did not finish."""
    ours: dict[str, list[str]] = {}
    with contextlib.suppress(ValueError, TypeError, AttributeError):
        journal = json.loads(_read(folder / _JOURNAL) or b"{}")
        ours.update({name: list(known) for name, known in journal.items()})
    listed, is_sound = list(manifest.get("generated", {}).items()), False
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        listed += ((code["file"], code["sha256"]) for code in _code_files(manifest["kernels"]))
        is_sound = DIGEST in manifest and is_intact(_read(folder / FILE_NAME) or b"", manifest)
    if folder.name.endswith(FOLDER) and not is_sound:
        # Without it, code files are known by names that match their content. Elsewhere, other
        # tools name their files in that way too.
        for found in filter(None, map(_CODE_FILE.fullmatch, os.listdir(folder))):
            digest = digests.of_path(folder / found[0])
            if digest.startswith(found[1]):
                listed.append((found[0], digest))
    for name, digest in listed:
        if digest not in ours.setdefault(str(name), []):
            ours[str(name)].append(digest)
    return ours


def _replace(folder: Path, changed: Mapping[str, bytes], ours: _Ours) -> None:
    """Write the journal and some files, and only then give them their names, in order."""
    new = {name: [*ours.get(name, ()), digests.of_bytes(data)] for name, data in changed.items()}
    files = {_JOURNAL: json.dumps({**ours, **new}).encode(), **changed}
    temporaries = [f"{folder}/{_TEMPORARY}{os.getpid()}-{k}" for k in range(len(files))]
    try:
        for temporary, data in zip(temporaries, files.values(), strict=True):
            with open(temporary, "wb") as file:
                file.write(data)
        for temporary, name in zip(temporaries, files, strict=True):
            os.replace(temporary, folder / name)
    except BaseException:
        for temporary in temporaries:
            _remove(Path(temporary))
        raise


def _sweep(folder: Path, ours: _Ours, kept: Collection[str]) -> int:
    """Remove the files that are provably ours and no longer wanted."""
    removed, is_done = 0, True
    for name in sorted(set(os.listdir(folder)).difference(kept)):
        path = folder / name
        if name.startswith(_TEMPORARY):
            _remove(path)
        # A code file is ours even if it is damaged, but a generated one may have been edited.
        elif name in ours and (_CODE_FILE.fullmatch(name) or digests.of_path(path) in ours[name]):
            for compiled in folder.glob("__pycache__/*.pyc") if path.suffix == ".py" else ():
                if compiled.name.startswith(f"{path.stem}."):
                    _remove(compiled)
            removed += (is_gone := _remove(path))
            is_done &= is_gone
    if is_done:
        _remove(folder / _JOURNAL)
    return removed


def _read(path: Path) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return None


def _remove(path: Path) -> bool:
    try:
        path.unlink()
    except OSError:  # Windows keeps a library that a program has loaded. The next build takes it.
        return False
    return True


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """Keep another build from sweeping away files that this one has yet to list."""
    with contextlib.ExitStack() as stack:
        if not _lock_folder(folder, stack):
            import filelock

            from ..cache.store import Cache

            name = digests.of_json(str(folder.resolve()))
            stack.enter_context(filelock.FileLock(Cache.default().folder / "locks" / name))
        yield


def _lock_folder(folder: Path, stack: contextlib.ExitStack) -> bool:
    """Lock the folder itself where the system can, which needs no file and no shared cache."""
    if sys.platform == "win32":
        return False
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
    except OSError:
        return False
    return True
