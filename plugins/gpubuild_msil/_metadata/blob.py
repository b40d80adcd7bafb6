"""A cursor over the bytes of a signature, an attribute or a header."""

from __future__ import annotations

import struct
from typing import Any


class Damaged(Exception):
    """A file breaks the format. The message says how, as the end of a sentence."""


class Blob:
    """Reads little-endian values in order, and raises `Damaged` rather than pass the end."""

    def __init__(self, data: bytes, position: int = 0) -> None:
        self.data = data
        self.position = position

    @property
    def ended(self) -> bool:
        return self.position >= len(self.data)

    def take(self, count: int) -> bytes:
        start, self.position = self.position, self.position + count
        if count < 0 or start < 0 or self.position > len(self.data):
            raise Damaged("some of its data ends too soon")
        return self.data[start : self.position]

    def unpack(self, layout: str) -> tuple[Any, ...]:
        layout = "<" + layout
        return struct.unpack(layout, self.take(struct.calcsize(layout)))

    def integer(self, size: int) -> int:
        return int.from_bytes(self.take(size), "little")

    def byte(self) -> int:
        return self.take(1)[0]

    def compressed(self) -> int:
        """An unsigned integer of one, two or four bytes."""
        first = self.byte()
        if first < 0x80:
            return first
        if first < 0xC0:
            return (first & 0x3F) << 8 | self.byte()
        return (first & 0x1F) << 24 | int.from_bytes(self.take(3), "big")

    def signed(self) -> int:
        """A compressed integer whose sign was rotated into its lowest bit."""
        start = self.position
        value = self.compressed()
        bits = {1: 6, 2: 13, 4: 28}[self.position - start]
        return (value >> 1) - ((value & 1) << bits)

    def text(self) -> str | None:
        """A counted UTF-8 string, as attributes hold them."""
        if self.data[self.position : self.position + 1] == b"\xff":
            self.position += 1
            return None
        return self.take(self.compressed()).decode(errors="replace")
