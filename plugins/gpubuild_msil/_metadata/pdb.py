"""Portable PDBs: where each instruction came from, and what the locals are called."""

from __future__ import annotations

from typing import NamedTuple

from .._limits import LONGEST_NAME
from .blob import Damaged
from .tables import ROW, Metadata, Table


class SequencePoint(NamedTuple):
    """The source of the instructions from an offset on."""

    offset: int
    document: str
    line: int
    column: int
    end_column: int
    """0 if it ends on another line."""


class Pdb:
    """The debug information of one assembly."""

    def __init__(self, data: bytes) -> None:
        self._metadata = Metadata(data)
        self.identity = self._metadata.streams.get("#Pdb", b"")[:16]
        self._documents: dict[int, str] = {}

    def _document(self, row: int) -> str:
        if row not in self._documents:
            name = self._metadata.blob(self._metadata.row(Table.DOCUMENT << 24 | row & ROW)[0])
            separator, parts = name.take(1).strip(b"\0"), []
            length = 0
            while not name.ended:
                parts.append(self._metadata.blob(name.compressed()).data)
                if (length := length + len(parts[-1]) + 1) > LONGEST_NAME:
                    raise Damaged("the name of a source file is too long")
            self._documents[row] = separator.join(parts).decode(errors="replace")
        return self._documents[row]

    def sequence_points(self, method: int) -> list[SequencePoint]:
        """A method's points in order, without those that the compiler hides."""
        token = Table.METHOD_DEBUG_INFORMATION << 24 | method & ROW
        if token not in self._metadata.tokens(Table.METHOD_DEBUG_INFORMATION):
            return []
        document, offset = self._metadata.row(token)
        blob = self._metadata.blob(offset)
        if blob.ended:
            return []
        blob.compressed()  # The signature of its locals.
        document = document & ROW or blob.compressed()
        points: list[SequencePoint] = []
        offset = line = column = 0
        first = True
        while not blob.ended:
            step = blob.compressed()
            if step == 0 and not first:
                document = blob.compressed()
                continue
            first, offset = False, offset + step
            lines = blob.compressed()
            columns = blob.signed() if lines else blob.compressed()
            if lines or columns:
                line += blob.signed() if points else blob.compressed()
                column += blob.signed() if points else blob.compressed()
                if not (0 < line < 1 << 29 and 0 <= column < 1 << 16):
                    raise Damaged("a statement has no valid place")
                end = 0 if lines else column + columns
                points.append(SequencePoint(offset, self._document(document), line, column, end))
        return points

    def local_names(self, method: int) -> dict[int, str]:
        """The name of each local that has one, by its slot."""
        return {
            slot: self._metadata.string(name)
            for scope in self._metadata.where(Table.LOCAL_SCOPE, 0, method)
            for _, slot, name in map(self._metadata.row, self._metadata.run(scope, 2))
        }
