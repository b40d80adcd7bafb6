"""The cache that all of a user's builds share: one self-checking file for each key.

An entry appears by a rename and is never changed, so builds need no lock, and one that is killed
leaves at most a temporary file. An entry that is damaged, or cannot be read or written, is a miss.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import sys
import time
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import ConfigError

_DEFAULT_MEGABYTES = 1024
_TRIMS_PER_FILL = 20
_TOUCH_AFTER_SECONDS = 3600
_PARTS = ("entries", "plugins", "locks")
_PRIVATE = 0o700


class Entry(NamedTuple):
    """JSON, and the bytes that go with it."""

    record: Any
    blobs: Sequence[bytes] = ()


@dataclass(frozen=True)
class Cache:
    """A folder of entries, of which the least recently used go once they pass `limit` bytes."""

    folder: Path
    limit: int

    @classmethod
    def default(cls) -> Cache:
        """The user's cache, or a temporary one if that cannot be written or is not theirs."""
        size = os.environ.get("GPUBUILD_CACHE_MB") or str(_DEFAULT_MEGABYTES)
        if not size.isdecimal():
            raise ConfigError(f"GPUBUILD_CACHE_MB must be a number of megabytes, not {size!r}")
        folder = Path(os.path.abspath(os.environ.get("GPUBUILD_CACHE") or _user_folder()))
        return cls(folder if _prepare(folder) else _temporary_folder(), int(size) << 20)

    def plugin_folder(self, name: str) -> Path:
        return self.folder / "plugins" / name

    def get(self, key: str) -> Entry | None:
        path = self._path(key)
        try:
            with open(path, "rb", buffering=0) as file:
                data = file.read()
                age = time.time() - os.fstat(file.fileno()).st_mtime
        except OSError:
            return None
        if data[:8] != _checksum(key, memoryview(data)[8:]):
            return None
        if age > _TOUCH_AFTER_SECONDS:
            with contextlib.suppress(OSError):
                os.utime(path)
        start = data.index(b"\n") + 1
        record, sizes = json.loads(data[8:start])
        blobs = []
        for size in sizes:
            blobs.append(data[start : start + size])
            start += size
        return Entry(record, blobs)

    def put(self, key: str, entry: Entry) -> None:
        head = json.dumps([entry.record, [len(blob) for blob in entry.blobs]]).encode()
        body = b"".join([head, b"\n", *entry.blobs])
        path = self._path(key)
        temporary = f"{path}.{os.urandom(6).hex()}"
        try:
            if not os.path.isdir(shelf := os.path.dirname(path)):
                _prepare(self.folder)  # The cache may have been deleted during a watch.
                os.makedirs(shelf, exist_ok=True)
            with open(temporary, "xb") as file:
                file.write(_checksum(key, body) + body)
            os.replace(temporary, path)
        except OSError:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
        # Keys are uniform, so this trims once for each twentieth of the limit that is written, on
        # average, with no tally for concurrent builds to agree on.
        if int(key[-8:], 16) * self.limit < (len(body) * _TRIMS_PER_FILL) << 32:
            self.trim(self.limit)

    def size(self) -> int:
        """The bytes that the entries take."""
        return sum(size for _, size, _ in self._files())

    def trim(self, limit: int) -> None:
        """Remove the least recently used entries until the rest fit."""
        total = 0
        for _, size, path in sorted(self._files(), reverse=True):
            total += size
            if total > limit or not limit:
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def _path(self, key: str) -> str:
        return f"{self.folder}/entries/{key[:2]}/{key}"

    def _files(self) -> list[tuple[float, int, Path]]:
        found = []
        for path in self.folder.glob("entries/??/" + "[0-9a-f]" * 64 + "*"):
            with contextlib.suppress(OSError):
                status = path.stat()
                found.append((status.st_mtime, status.st_size, path))
        return found


def _prepare(folder: Path) -> bool:
    """Make a cache's parts, for this user alone: they hold code that will run."""
    try:
        folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
        for part in (folder / name for name in _PARTS):
            if not part.is_dir():
                part.mkdir(_PRIVATE, exist_ok=True)
            status = part.stat()
            if sys.platform != "win32" and status.st_uid != os.geteuid():
                message = f"{part} belongs to another user, so builds will not be cached"
                warnings.warn(
                    f"{message}; set GPUBUILD_CACHE to a folder of your own", stacklevel=1
                )
                return False
            if status.st_mode & 0o077:
                with contextlib.suppress(OSError):  # Some file systems have no modes.
                    part.chmod(_PRIVATE)
    except OSError:
        return False
    return os.access(folder / _PARTS[0], os.W_OK)


def _checksum(key: str, body: bytes | memoryview) -> bytes:
    return b"%08x" % zlib.crc32(body, zlib.crc32(key.encode()))


def _user_folder() -> str:
    if sys.platform == "win32":
        base = os.environ.get("LOCALAPPDATA") or "~/AppData/Local"
    else:
        usual = "~/Library/Caches" if sys.platform == "darwin" else "~/.cache"
        base = os.environ.get("XDG_CACHE_HOME") or usual
    base = os.path.expanduser(base)
    return str(_temporary_folder()) if base.startswith("~") else os.path.join(base, "gpubuild")


@functools.cache
def _temporary_folder() -> Path:
    import shutil
    import tempfile

    folder, owner = tempfile.mkdtemp(prefix="gpubuild-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:
            shutil.rmtree(folder, ignore_errors=True)

    return Path(folder)
