"""The metadata tables and heaps, which assemblies and portable PDBs share.

A token is a table's number in its top byte and a row's, from 1, below. Every column that refers to
a row is decoded to a token. Rows are decoded on demand, since a kernel needs few of a library's.
"""

from __future__ import annotations

import struct
from collections import defaultdict
from enum import IntEnum

from .._limits import LONGEST_NAME
from .blob import Blob, Damaged

ROW = 0xFFFFFF
"""The bits of a token that number its row."""
_MAX_STREAMS = 16
_LONGEST_STREAM_NAME = 32


class Table(IntEnum):
    """The tables that are read."""

    MODULE = 0x00
    TYPE_REF = 0x01
    TYPE_DEF = 0x02
    FIELD = 0x04
    METHOD_DEF = 0x06
    PARAM = 0x08
    INTERFACE_IMPL = 0x09
    MEMBER_REF = 0x0A
    CONSTANT = 0x0B
    CUSTOM_ATTRIBUTE = 0x0C
    CLASS_LAYOUT = 0x0F
    FIELD_LAYOUT = 0x10
    STANDALONE_SIG = 0x11
    METHOD_IMPL = 0x19
    TYPE_SPEC = 0x1B
    FIELD_RVA = 0x1D
    ASSEMBLY = 0x20
    ASSEMBLY_REF = 0x23
    NESTED_CLASS = 0x29
    GENERIC_PARAM = 0x2A
    METHOD_SPEC = 0x2B
    GENERIC_PARAM_CONSTRAINT = 0x2C
    DOCUMENT = 0x30
    METHOD_DEBUG_INFORMATION = 0x31
    LOCAL_SCOPE = 0x32
    LOCAL_VARIABLE = 0x33


# A column is a `struct` code, a heap (s, g or b), or the tables that it may refer to, in hex.
_TYPE, _METHOD = "02,01,1b", "06,0a"
_ATTRIBUTED = "06,04,01,02,08,09,0a,00,0e,17,14,11,1a,1b,20,23,26,27,28,2a,2c,2b"
# fmt: off
_COLUMNS = {
    0x00: "H s g g g", 0x01: "00,1a,23,01 s s", 0x02: f"I s s {_TYPE} 04 06", 0x03: "04",
    0x04: "H s b", 0x05: "06", 0x06: "I H H s b 08", 0x07: "08", 0x08: "H H s",
    0x09: f"02 {_TYPE}", 0x0A: "02,01,1a,06,1b s b", 0x0B: "H 04,08,17 b",
    0x0C: f"{_ATTRIBUTED} 3f,3f,{_METHOD},3f b", 0x0D: "04,08 b", 0x0E: "H 02,06,20 b",
    0x0F: "H I 02", 0x10: "I 04", 0x11: "b", 0x12: "02 14", 0x13: "14", 0x14: f"H s {_TYPE}",
    0x15: "02 17", 0x16: "17", 0x17: "H s b", 0x18: "H 06 14,17", 0x19: f"02 {_METHOD} {_METHOD}",
    0x1A: "s", 0x1B: "b", 0x1C: "H 04,06 s 1a", 0x1D: "I 04", 0x1E: "I I", 0x1F: "I",
    0x20: "I H H H H I b s s", 0x21: "I", 0x22: "I I I", 0x23: "H H H H I b s s b", 0x24: "I 23",
    0x25: "I I I 23", 0x26: "I s b", 0x27: "I I s s 26,23,27", 0x28: "I I s 26,23,27",
    0x29: "02 02", 0x2A: "H H 02,06 s", 0x2B: f"{_METHOD} b", 0x2C: f"2a {_TYPE}",
    0x30: "b g b g", 0x31: "30 b", 0x32: "06 35 33 34 I I", 0x33: "H H s",
}
# fmt: on


class Metadata:
    """One metadata root."""

    def __init__(self, data: bytes) -> None:
        self.streams = _streams(data)
        self._data = self.streams.get("#~") or self.streams.get("#-", b"")
        header = Blob(self._data)
        wide, present = header.unpack("6xBxQ8x")
        self._counts = [header.integer(4) if present >> table & 1 else 0 for table in range(64)]
        sizes = self._counts.copy()
        if "#Pdb" in self.streams:  # Its columns refer to the assembly's tables too.
            pdb = Blob(self.streams["#Pdb"], 24)
            outside = pdb.integer(8)
            sizes = [pdb.integer(4) if outside >> t & 1 else n for t, n in enumerate(sizes)]
        codes = {heap: "HI"[wide >> bit & 1] for bit, heap in enumerate("sgb")}
        codes |= {"H": "H", "I": "I"}

        self._layouts: dict[int, tuple[int, struct.Struct, list[list[int]]]] = {}
        position = header.position
        for table, columns in _COLUMNS.items():
            layout, references = "<", []
            for column in columns.split():
                targets = [] if column in codes else [int(t, 16) for t in column.split(",")]
                references.append(targets)
                limit = 1 << 16 - (len(targets) - 1).bit_length()
                layout += codes.get(column) or "HI"[any(sizes[t] >= limit for t in targets)]
            self._layouts[table] = position, struct.Struct(layout), references
            position += struct.calcsize(layout) * self._counts[table]
        if position > len(self._data):
            raise Damaged("its tables are larger than the space for them")
        self._indices: dict[tuple[int, int], dict[int, list[int]]] = {}

    def tokens(self, table: Table) -> range:
        """Every row of a table."""
        return range((table << 24) + 1, (table << 24) + 1 + self._counts[table])

    def row(self, token: int, table: Table | None = None) -> list[int]:
        """The columns of a row, which must be in `table` if that is given."""
        number, row = token >> 24, token & ROW
        known = number in self._layouts and table in (None, number)
        if not known or not 0 < row <= self._counts[number]:
            raise Damaged(f"the token {token:#010x} names nothing that can stand there")
        start, layout, references = self._layouts[number]
        values = list(layout.unpack_from(self._data, start + (row - 1) * layout.size))
        for column, targets in enumerate(references):
            if targets:
                bits = (len(targets) - 1).bit_length()
                tag = values[column] & (1 << bits) - 1
                target = targets[tag] if tag < len(targets) else 0x3F
                values[column] = target << 24 | values[column] >> bits & ROW
        return values

    def run(self, token: int, column: int) -> range:
        """The rows that a list column owns: up to where the next row's list starts."""
        start = self.row(token)[column]
        end = self.tokens(Table(start >> 24)).stop
        if token + 1 in self.tokens(Table(token >> 24)):
            end = min(end, self.row(token + 1)[column])
        return range(start, end)

    def where(self, table: Table, column: int, value: int) -> list[int]:
        """The rows of a table that have a value in a column."""
        if (table, column) not in self._indices:
            index = defaultdict(list)
            for token in self.tokens(table):
                index[self.row(token)[column]].append(token)
            self._indices[table, column] = index
        return self._indices[table, column].get(value, [])

    def select(self, table: Table, column: int, value: int) -> list[list[int]]:
        """The columns of the rows that `where` finds."""
        return [self.row(token) for token in self.where(table, column, value)]

    def string(self, offset: int) -> str:
        heap = self.streams.get("#Strings", b"\0")
        end = heap.find(b"\0", offset, offset + LONGEST_NAME + 1)
        if end < 0:
            raise Damaged(f"a name lies outside its heap, or has more than {LONGEST_NAME:,} bytes")
        return heap[offset:end].decode(errors="replace")

    def blob(self, offset: int, heap: str = "#Blob") -> Blob:
        cursor = Blob(self.streams.get(heap, b"\0"), offset)
        return Blob(cursor.take(cursor.compressed()))

    def literal(self, token: int) -> str:
        """The text of a string literal."""
        return self.blob(token & ROW, "#US").data[:-1].decode("utf-16-le", errors="replace")


def _streams(data: bytes) -> dict[str, bytes]:
    root = Blob(data)
    signature, version_length = root.unpack("4s8xI")
    if signature != b"BSJB":
        raise Damaged("its metadata has the wrong signature")
    root.take(version_length + 2)
    streams = {}
    if (count := root.integer(2)) > _MAX_STREAMS:
        raise Damaged(f"its metadata claims to have {count} streams")
    for _ in range(count):
        offset, size = root.unpack("II")
        name = root.take(4)
        while name[-1] and len(name) < _LONGEST_STREAM_NAME:
            name += root.take(4)
        streams[name.rstrip(b"\0").decode(errors="replace")] = Blob(data, offset).take(size)
    return streams
