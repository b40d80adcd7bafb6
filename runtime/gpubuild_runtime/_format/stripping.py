"""Recognises a shared library after `strip`, which auditwheel and Linux distributions run on it."""

from __future__ import annotations

import hashlib
import struct

LOADED_DIGEST = "loaded_sha256"
"""The key, in a code file's `details`, of its `loaded_digest`."""

_HEADER = struct.Struct("<6s10xH14xQQ6xHHHH2x")
_SEGMENT = struct.Struct("<IIQQ8xQQ8x")
_SECTION = struct.Struct("<4xI")
_ELF64, _SHARED_OBJECT, _LOAD, _SYMBOL_TABLE = b"\x7fELF\x02\x01", 3, 1, 2


def loaded_digest(data: bytes) -> str | None:
    """A digest of what the system's loader maps of an ELF library. None for any other file."""
    try:
        magic, kind, start, _, size, count, _, _ = _HEADER.unpack_from(data)
        if magic != _ELF64 or kind != _SHARED_OBJECT:
            return None
        digest = hashlib.sha256()
        for number in range(count):
            kind, flags, offset, address, stored, mapped = _SEGMENT.unpack_from(
                data, start + number * size
            )
            if kind == _LOAD:  # Without the headers, which say where the symbols are.
                digest.update(f"{flags} {address} {mapped}".encode())
                digest.update(data[max(offset, start + count * size) : offset + stored])
    except (struct.error, OverflowError):
        return None
    return digest.hexdigest()


def is_stripped_copy(data: bytes, digest: object) -> bool:
    """Whether a file is a whole library with no symbol table, and with this `loaded_digest`."""
    if digest is None or loaded_digest(data) != digest:
        return False
    _, _, _, start, _, _, size, count = _HEADER.unpack_from(data)
    return bool(size >= _SECTION.size and start + size * count == len(data)) and all(
        _SECTION.unpack_from(data, start + number * size) != (_SYMBOL_TABLE,)
        for number in range(count)
    )
