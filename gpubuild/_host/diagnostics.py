"""Showing diagnostics to people and to programs."""

from __future__ import annotations

import contextlib
import importlib.util
import linecache
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gpubuild.ir import Location
from gpubuild.plugin import Diagnostic, read_source

_COLOURS = {"error": "1;31", "warning": "1;33", "note": "1;36", "help": "1;32", "bold": "1"}


class Failure(Exception):
    """One piece of work cannot go on, for the reasons given."""

    def __init__(self, *diagnostics: Diagnostic, is_about_source: bool = False) -> None:
        super().__init__(*diagnostics)
        self.diagnostics = diagnostics
        self.is_about_source = is_about_source
        """Whether a plugin raised `SourceError`, and so would do the same again."""


def has_errors(diagnostics: Iterable[Diagnostic]) -> bool:
    return any(diagnostic.severity == "error" for diagnostic in diagnostics)


def settle(diagnostics: Iterable[Diagnostic], warnings: str) -> tuple[Diagnostic, ...]:
    """Diagnostics as the user gets them: each once, in source order, as the setting asks."""

    def order(diagnostic: Diagnostic) -> tuple[str, int, int]:
        place = diagnostic.location or Location("")
        return place.path, place.line, place.column

    found = sorted(dict.fromkeys(diagnostics), key=order)
    if warnings == "error":
        why = ' [warnings = "error"]'
        return tuple(
            d if d.severity == "error" else replace(d, severity="error", message=d.message + why)
            for d in found
        )
    return tuple(found)


def render(diagnostics: Iterable[Diagnostic], root: Path, colour: bool = False) -> str:
    """Diagnostics as text. Paths are from the current folder, so that editors can open them."""
    renderer = _Renderer(root, colour)
    return "\n".join(line for diagnostic in diagnostics for line in renderer.lines(diagnostic))


def paint(text: str, style: str, colour: bool) -> str:
    return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if colour else text


class _Renderer:
    def __init__(self, root: Path, colour: bool) -> None:
        self.root = root
        self.colour = colour
        self.sources: dict[str, list[str]] = {}

    def lines(self, diagnostic: Diagnostic) -> Iterator[str]:
        place = diagnostic.location
        yield from self.located(place, diagnostic.severity, diagnostic.message)
        while place and place.caller:
            callee = f"`{place.function}`" if place.function else "that"
            place = place.caller
            yield from self.located(place, "note", f"{callee} is called from here")
        for other, text in diagnostic.notes:
            yield from self.located(other, "note", text)
        if diagnostic.remedy:
            remedy = diagnostic.remedy.replace("\n", "\n    ")
            yield f"  {paint('help:', 'help', self.colour)} {remedy}"

    def located(self, place: Location | None, severity: str, message: str) -> Iterator[str]:
        where = "gpubuild"
        if place:
            numbers = f":{place.line}:{place.column or 1}" if place.line else ""
            where = self.shown_path(place.path) + numbers
        label = paint(f"{severity}:", severity, self.colour)
        yield f"{paint(f'{where}:', 'bold', self.colour)} {label} {message}"
        if not place or not 0 < place.line <= len(source := self.source(place.path)):
            return
        text = source[place.line - 1].rstrip()
        number = f"{place.line:>5}"
        yield f"{number} | {_printable(text)}"
        indent = text[: len(text) - len(text.lstrip())]
        before = _width(_left_of(place.column, text, place.path) if place.column else indent)
        marks = "^" + "~" * (_width(_left_of(place.end_column, text, place.path)) - before - 1)
        yield f"{' ' * len(number)} | {' ' * before}{paint(marks, severity, self.colour)}"

    def shown_path(self, path: str) -> str:
        whole = self.root / path
        with contextlib.suppress(OSError, ValueError):
            if whole.exists():
                here = Path.cwd()
                return str(whole.relative_to(here) if whole.is_relative_to(here) else whole)
        return path

    def source(self, path: str) -> list[str]:
        if path not in self.sources:
            try:
                lines = _lines(self.root / path)
            except (OSError, ValueError):  # A notebook's cell, perhaps.
                lines = linecache.getlines(path) or linecache.getlines(str(self.root / path))
            self.sources[path] = lines
        return self.sources[path]


def _lines(path: Path) -> list[str]:
    """A file's lines as its compiler counts them, or none if it is not text."""
    text = read_source(path)
    if path.suffix == ".py":
        with contextlib.suppress(SyntaxError, ValueError, LookupError):
            text = importlib.util.decode_source(path.read_bytes())
    ends = "\r\n|[\r\n\x85\u2028\u2029]" if path.suffix in (".cs", ".vb") else "\r\n?|\n"
    return [] if "\0" in text else re.split(ends, text)


def _left_of(column: int, line: str, path: str) -> str:
    count = max(column - 1, 0)
    if path.endswith((".cs", ".vb", ".fs")):  # .NET counts an emoji as two characters.
        return line.encode("utf-16-le")[: 2 * count].decode("utf-16-le", "ignore")
    return line[:count]


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text.expandtabs(4))


def _width(text: str) -> int:
    """The columns that a terminal gives to the start of a line."""
    return sum(
        0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1
        for c in _printable(text)
    )


def location_to_json(place: Location | None) -> dict[str, Any] | None:
    if place is None:
        return None
    return {
        "path": place.path,
        "line": place.line,
        "column": place.column,
        "end_column": place.end_column,
        "function": place.function,
        "caller": location_to_json(place.caller),
    }


def location_from_json(data: Mapping[str, Any]) -> Location:
    return Location(
        data["path"],
        data["line"],
        data["column"],
        data["end_column"],
        data["function"],
        data["caller"] and location_from_json(data["caller"]),
    )


def to_json(diagnostic: Diagnostic) -> dict[str, Any]:
    """A diagnostic as `--json` prints it, and as the cache keeps it."""
    return {
        "severity": diagnostic.severity,
        "message": diagnostic.message,
        "location": location_to_json(diagnostic.location),
        "remedy": diagnostic.remedy,
        "notes": [
            {"location": location_to_json(place), "message": text}
            for place, text in diagnostic.notes
        ],
    }


def from_json(data: Mapping[str, Any]) -> Diagnostic:
    return Diagnostic(
        data["severity"],
        data["message"],
        data["location"] and location_from_json(data["location"]),
        data["remedy"],
        tuple((location_from_json(note["location"]), note["message"]) for note in data["notes"]),
    )
