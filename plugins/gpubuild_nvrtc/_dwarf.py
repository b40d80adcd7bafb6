"""Reads the DWARF 2 that NVRTC writes into PTX under `-G`, where it alone gives names and types."""

from __future__ import annotations

import io
import re
from dataclasses import dataclass, field
from typing import Any

TAGS = {
    0x01: "array",
    0x02: "struct",
    0x04: "enum",
    0x05: "parameter",
    0x0D: "member",
    0x0F: "pointer",
    0x10: "pointer",  # A reference.
    0x13: "struct",
    0x16: "alias",
    0x17: "union",
    0x1C: "base class",
    0x21: "extent",
    0x24: "number",
    0x26: "const",
    0x2E: "function",
    0x34: "variable",
    0x35: "alias",  # Volatile.
    0x37: "alias",  # Restrict.
}
ATTRIBUTES = {
    0x03: "name",
    0x0B: "size",
    0x0D: "bits",
    0x2F: "upper bound",
    0x37: "count",
    0x38: "offset",
    0x3A: "file",
    0x3B: "line",
    0x3E: "encoding",
    0x49: "type",
    0x2007: "symbol",
}
_FIXED = {0x01: 8, 0x05: 2, 0x06: 4, 0x07: 8, 0x0B: 1, 0x0C: 1, 0x10: 4, 0x13: 4}
"""The bytes of each form that is a plain number."""
_BLOCKS = {0x03: 2, 0x04: 4, 0x0A: 1}
"""The bytes of each form of block's length."""
_STRING, _UNSIGNED, _SIGNED = 0x08, 0x0F, 0x0D
_HEADER_BYTES = 11


@dataclass(eq=False)
class Entry:
    """A debugging information entry. Its `type` attribute is another entry."""

    tag: str
    attributes: dict[str, Any]
    children: list[Entry] = field(default_factory=list)

    def all(self, tag: str) -> list[Entry]:
        return [child for child in self.children if child.tag == tag]


def _section(ptx: str, name: str) -> io.BytesIO:
    """A section's bytes, with 0 for the labels that ptxas would fill in."""
    body = ptx.rpartition(f".section\t.{name}")[2].partition("}")[0]
    data = bytearray()
    for bits, items in re.findall(r"^\.b(\d+) (.*)", body, re.MULTILINE):
        for item in items.split(","):
            number = int(item) if re.fullmatch(r"-?\d+", item) else 0
            data += (number % (1 << int(bits))).to_bytes(int(bits) // 8, "little")
    return io.BytesIO(data)


def _leb128(data: io.BytesIO) -> int:
    number = shift = 0
    for byte in iter(lambda: data.read(1), b""):
        number, shift = number | (byte[0] & 0x7F) << shift, shift + 7
        if byte[0] < 0x80:
            break
    return number


def _value(data: io.BytesIO, form: int) -> Any:
    if form == _STRING:
        return b"".join(iter(lambda: data.read(1).strip(b"\0"), b"")).decode(errors="replace")
    if form in (_UNSIGNED, _SIGNED):
        return _leb128(data)
    if form in _BLOCKS:
        # The only block that is read is a member's offset: DW_OP_plus_uconst and a number.
        return _leb128(
            io.BytesIO(data.read(int.from_bytes(data.read(_BLOCKS[form]), "little"))[1:])
        )
    return int.from_bytes(data.read(_FIXED[form]), "little")


def entries(ptx: str) -> list[Entry]:
    """Every entry, at any depth."""
    table, shapes = _section(ptx, "debug_abbrev"), {}
    while code := _leb128(table):
        tag, has_children = _leb128(table), table.read(1) != b"\0"
        shapes[code] = (
            tag,
            has_children,
            list(iter(lambda: (_leb128(table), _leb128(table)), (0, 0))),
        )
    data, found, parents = _section(ptx, "debug_info"), dict[int, Entry](), [Entry("", {})]
    data.seek(_HEADER_BYTES)
    while (offset := data.tell()) < len(data.getbuffer()):
        if not (code := _leb128(data)):
            parents = parents[:-1] or parents
            continue
        tag, has_children, forms = shapes[code]
        values = [(ATTRIBUTES.get(attribute), _value(data, form)) for attribute, form in forms]
        entry = found[offset] = Entry(TAGS.get(tag, ""), {k: v for k, v in values if k})
        parents[-1].children.append(entry)
        parents += [entry] * has_children
    for entry in found.values():
        if "type" in entry.attributes:
            entry.attributes["type"] = found[entry.attributes["type"]]
    return list(found.values())
