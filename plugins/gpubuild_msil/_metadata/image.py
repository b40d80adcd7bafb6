"""The PE file around an assembly: its sections, its metadata and its debug directory."""

from __future__ import annotations

import zlib
from pathlib import Path

from .._limits import LARGEST_FILE
from .blob import Blob, Damaged

_DEBUG_DIRECTORY, _CLI_DIRECTORY = 6, 14
_CODEVIEW, _EMBEDDED_PDB = 2, 17
_MAX_SECTIONS = 96
"""As for Windows' loader."""


def _directories(data: bytes) -> tuple[list[tuple[int, int]], int, int]:
    """The data directories, then the offset and the length of the section table."""
    if data[:2] != b"MZ":
        raise Damaged("it does not start as a DLL does")
    header = Blob(data, Blob(data, 0x3C).integer(4))
    signature, sections, optional_size = header.unpack("4s2xH12xH2x")
    if signature != b"PE\0\0":
        raise Damaged("it has no PE header")
    if sections > _MAX_SECTIONS:
        raise Damaged(f"it claims to have {sections} sections")
    start = header.position
    header.position = start + (108 if header.integer(2) == 0x20B else 92)
    directories = [header.unpack("II") for _ in range(min(header.integer(4), 16))]
    return directories + [(0, 0)] * (16 - len(directories)), start + optional_size, sections


def is_native(path: Path) -> bool:
    """Whether a DLL is plainly machine code. A damaged one is not, so that it gets its error."""
    with path.open("rb") as file:
        start = file.read(4096)
    try:
        return _directories(start)[0][_CLI_DIRECTORY] == (0, 0)
    except Damaged:
        return start.startswith((b"\x7fELF", b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe"))


class Image:
    """The bytes of a managed DLL, by relative virtual address."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self._directories, table, count = _directories(data)
        headers = Blob(data, table)
        self._sections = [headers.unpack("12xIII16x") for _ in range(count)]
        needed = max((size + offset for _, size, offset in self._sections), default=0)
        if needed > len(data):
            raise Damaged(f"it is truncated: it has {len(data)} bytes of {needed}")
        if self._directories[_CLI_DIRECTORY] == (0, 0):
            raise Damaged("it holds machine code, and is not a .NET assembly")

    def at(self, address: int) -> Blob:
        """A cursor at an address."""
        for start, size, offset in self._sections:
            if start <= address < start + size:
                return Blob(self._data, offset + address - start)
        raise Damaged(f"the address {address:#x} is in none of its sections")

    def metadata(self) -> bytes:
        address, size = self.at(self._directories[_CLI_DIRECTORY][0]).unpack("8xII")
        return self.at(address).take(size)

    def _debug_entry(self, wanted: int) -> bytes | None:
        address, size = self._directories[_DEBUG_DIRECTORY]
        for position in range(0, size, 28):
            kind, length, offset = self.at(address + position).unpack("12xII4xI")
            if kind == wanted:
                return Blob(self._data, offset).take(length)
        return None

    def pdb_identity(self) -> bytes | None:
        """The GUID of the PDB that was written with it."""
        entry = self._debug_entry(_CODEVIEW)
        return entry[4:20] if entry else None

    def embedded_pdb(self) -> bytes | None:
        if not (entry := self._debug_entry(_EMBEDDED_PDB)):
            return None
        try:
            size = Blob(entry, 4).integer(4)
            if not 0 < size <= LARGEST_FILE:
                raise Damaged(f"its embedded PDB claims to have {size} bytes")
            return zlib.decompressobj(-zlib.MAX_WBITS).decompress(entry[8:], size)
        except zlib.error as error:
            raise Damaged("its embedded PDB cannot be unpacked") from error
