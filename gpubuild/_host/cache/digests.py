"""Digests of files, folders and JSON values: what cache keys are made of."""

from __future__ import annotations

import hashlib
import json
import os
import stat

MISSING = "missing"

IGNORED_NAMES = frozenset({"__pycache__", "node_modules", "_gpubuild"})


def of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def of_json(*parts: object) -> str:
    return of_bytes(json.dumps(parts, sort_keys=True).encode())


def of_path(path: str | os.PathLike[str]) -> str:
    """The digest of a file's content or of a folder's names, or `MISSING`."""
    try:
        mode = os.stat(path).st_mode
        if stat.S_ISDIR(mode):
            return "folder:" + of_json(sorted(n for n in os.listdir(path) if not is_ignored(n)))
        if not stat.S_ISREG(mode):  # Reading a pipe or a device might never end.
            return "special"
        with open(path, "rb", buffering=0) as file:
            digest = hashlib.sha256()
            while chunk := file.read(1 << 16):
                digest.update(chunk)
            return digest.hexdigest()
    except (OSError, ValueError):
        return MISSING


def is_ignored(name: str) -> bool:
    """Whether a name in a folder is a tool's own: hidden, a backup, a cache or our output."""
    return name.startswith((".", "#")) or name.endswith("~") or name in IGNORED_NAMES
