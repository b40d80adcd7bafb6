"""Replacing an output folder's content while programs read it.

Code files are named by their content and come first, then the manifest is replaced in one step, and
last goes what it no longer lists. So a reader sees a whole build, even if this one is killed.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gpubuild_runtime._manifest import FILE_NAME, FOLDER, KernelEntry, manifest_json

from . import digests
from .errors import ConfigError

Stamps = Mapping[str, list[int]]

_TEMPORARY = ".gpubuild-partial-"
_CODE_FILE = re.compile(r"(?:.*-)?([0-9a-f]{12})\.[\w.-]+")


@dataclass(frozen=True)
class Output:
    """What one output folder is to hold."""

    kernels: Sequence[KernelEntry] = ()
    code: Mapping[str, bytes] = field(default_factory=dict)
    generated: Mapping[str, str] = field(default_factory=dict)


def publish(folder: Path, output: Output, project: Path | None) -> tuple[list[str], Stamps]:
    """Make a folder hold this output, touching no file that is right.

    Gives the output's file names, and the state in which the folder was left.
    """
    folder.mkdir(parents=True, exist_ok=True)
    way_back = Path(os.path.relpath(project, folder)).as_posix() if project else None
    generated = {name: text.encode() for name, text in sorted(output.generated.items())}
    kernels, code = _sharing_files(output)
    document = manifest_json(kernels, way_back)
    if generated:
        document["generated"] = {name: digests.of_bytes(data) for name, data in generated.items()}
    text = _serialised(document)
    files = {**code, **generated, FILE_NAME: text}
    with _locked(folder):
        old = {} if _read(folder / FILE_NAME) == text else _old_manifest(folder)
        for name, data in generated.items():
            is_ours = name in old.get("generated", ()) or folder.name.endswith(FOLDER)
            if not is_ours and _read(folder / name) not in (None, data):
                raise ConfigError(f"{folder / name} was not written by gpubuild; move it away")
        for name, data in files.items():
            _write(folder, name, data)
        _sweep(folder, old, files)
        return list(files), stamps(folder)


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
        removed = _remove(folder / FILE_NAME) + _sweep(folder, old, {})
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


def _sharing_files(output: Output) -> tuple[list[dict[str, Any]], dict[str, bytes]]:
    """The entries as JSON and the files that they need, with equal files under one name."""
    kernels = [entry.to_json() for entry in sorted(output.kernels, key=lambda entry: entry.name)]
    names: dict[tuple[str, str], str] = {}
    for code in _code_files(kernels):
        code["file"] = names.setdefault((code["sha256"], code["format"]), code["file"])
    return kernels, {name: output.code[name] for name in names.values()}


def _code_files(kernels: Any) -> Iterator[dict[str, Any]]:
    for kernel in kernels:
        for variant in kernel["variants"]:
            for stage in variant["stages"]:
                for files in stage["code"].values():
                    yield from files


def _serialised(document: Mapping[str, Any]) -> bytes:
    """JSON with a line for each kernel: indenting it all would take ten times as long."""
    head = json.dumps({key: value for key, value in document.items() if key != "kernels"})
    lines = ",\n".join(json.dumps(kernel, separators=(",", ":")) for kernel in document["kernels"])
    return f'{head[:-1]}, "kernels": [\n{lines}\n]}}\n'.encode()


def _old_manifest(folder: Path) -> Mapping[str, Any]:
    data = _read(folder / FILE_NAME)
    if data is None:
        return {}
    with contextlib.suppress(ValueError):
        old = json.loads(data)
        if isinstance(old, dict) and {"format", "kernels"} <= old.keys():
            return old if isinstance(old.get("generated", {}), dict) else {**old, "generated": {}}
    if folder.name.endswith(FOLDER) or re.match(rb'\{"format": \d+, "project": ', data):
        return {}  # Ours, but damaged.
    raise ConfigError(f"{folder / FILE_NAME} was not written by gpubuild; choose another folder")


def _sweep(folder: Path, old: Mapping[str, Any], kept: Mapping[str, bytes]) -> int:
    """Remove the files that are provably ours and no longer wanted."""
    listed: set[str] = set()
    with contextlib.suppress(KeyError, TypeError, AttributeError):
        listed.update(code["file"] for code in _code_files(old["kernels"]))
    removed = 0
    for name in set(os.listdir(folder)) - kept.keys():
        path = folder / name
        if found := _CODE_FILE.fullmatch(name):
            # A build that was killed lists its files nowhere, but their names match their content.
            is_ours = name in listed or digests.of_path(path).startswith(found[1])
        elif name in old.get("generated", ()):
            is_ours = old["generated"][name] == digests.of_path(path)
            for compiled in folder.glob("__pycache__/*.pyc") if is_ours else ():
                if compiled.name.startswith(f"{path.stem}."):
                    _remove(compiled)
        else:
            is_ours = name.startswith(_TEMPORARY)
        removed += is_ours and _remove(path)
    return removed


def _read(path: Path | str) -> bytes | None:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError:
        return None


def _write(folder: Path, name: str, data: bytes) -> None:
    if _read(f"{folder}/{name}") == data:
        return
    temporary = folder / f"{_TEMPORARY}{os.getpid()}"
    try:
        temporary.write_bytes(data)
        os.replace(temporary, folder / name)
    except BaseException:
        _remove(temporary)
        raise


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

            from .cache import Cache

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
