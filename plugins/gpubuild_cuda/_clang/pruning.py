"""Leaves out of a preprocessed file what clang refuses, so that its other kernels can be built.

Nothing that is left out can change what a kernel does. A function that loses a statement starts
with a call of `__gb_refused`, so a kernel that reaches it gets the error. Where another declaration
could take the place of one that is lost, as an overload could, their name is poisoned.
"""

from __future__ import annotations

import bisect
import functools
import os
import re
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from gpubuild.plugin import Diagnostic

from .._llvm.syntax import unescape
from .outline import Item, Outline

_MARKER = re.compile(r'^# (\d+) "((?:\\.|[^"\\\n])*)".*\n', re.MULTILINE)
_LINE = re.compile(r"(^# \d.*|^#pragma +pack.*)|.+", re.MULTILINE)
_FOR_DEVICES = re.compile(r"\(\(\s*(device|global|shared|constant)\b|\bconstexpr\b")
_CLASH = re.compile(r"redefinition|redeclar|conflict|previous")
_FAILED_ASSERTION = re.compile(r"static.assert(ion)? failed")
_WORD = re.compile(r"\w*")


@dataclass
class Omissions:
    """Why parts of a file were left out."""

    functions: dict[int, list[Diagnostic]] = field(default_factory=dict)
    """By the argument of `__gb_refused`, which differs between files too."""
    kernels: list[tuple[str, Diagnostic]] = field(default_factory=list)
    """By name, those whose declarations had errors."""


class Pruner:
    """Holds a preprocessed file as Latin-1, so that a position is a byte's, as clang's are."""

    def __init__(self, data: bytes, is_own: Callable[[str], bool]) -> None:
        self._text = text = data.decode("latin-1")
        self._is_own, self._seed = functools.cache(is_own), zlib.crc32(data)
        self._markers = list(_MARKER.finditer(text))
        ends = [*(marker.start() for marker in self._markers), len(text)][1:]
        own = "".join(
            text[m.start() : end] if self._is_own(_path(m)) else "\n".rjust(end - m.start())
            for m, end in zip(self._markers, ends, strict=True)
        )
        self._outline = Outline(own.rjust(len(text)))
        self.is_balanced, self.omissions = self._outline.is_balanced, Omissions()
        self._calls: dict[int, str] = {}
        self._poisons: dict[int, str] = {}
        self._lost: dict[str, Diagnostic] = {}
        """The error in the declaration of each name that was left out."""
        self._removed: set[int] = set()
        """Where each of those declarations starts."""
        self._line_starts: list[int] = []
        self._insertions: list[tuple[int, str]] = []

    def render(self) -> bytes:
        """The text as it now is. Its lines have not moved."""
        self._insertions = sorted([*self._calls.items(), *self._poisons.items()])
        text, start = "", 0
        for at, insertion in self._insertions:
            text, start = text + self._text[start:at] + insertion, at
        text += self._text[start:]
        self._line_starts = [0, *(found.end() for found in re.finditer("\n", text))]
        return text.encode("latin-1")

    def position(self, line: int, column: int) -> int | None:
        """Where a place in the last rendering is, if that is in the project's own files."""
        at = self._line_starts[min(line, len(self._line_starts)) - 1] + column - 1
        for start, insertion in self._insertions:
            at -= max(min(at - start, len(insertion)), 0)
        return at if self._is_own(self.source_of(at)[0]) else None

    def source_of(self, at: int) -> tuple[str, int, int]:
        """The path, the line and the column that a position stands for."""
        marker = self._markers[bisect.bisect(self._markers, at, key=lambda m: m.start()) - 1]
        line = int(marker[1]) + self._text.count("\n", marker.end(), at)
        return _path(marker), line, at - self._text.rfind("\n", 0, at)

    def leave_out(self, at: int, error: Diagnostic, whole_body: bool) -> bool:
        """Leave out what has an error at this position, if that can be done."""
        items, error = list(self._outline.around(at)), self._with_its_cause(at, error)
        if not self._removed.isdisjoint(item.start for item in items):
            return True  # Another error of this run has already taken its declaration out.
        for k, item in enumerate(items):
            if item.kind == "code" and item.body < at:
                self._leave_out_code(items[k : k + 1 if whole_body else None], error)
                return True
        # A class is of no use without one of its members.
        outermost = next((item for item in items if item.kind != "namespace"), None)
        return outermost is not None and self._leave_out_declaration(
            outermost, error, is_in_namespace=outermost is not items[0]
        )

    def _with_its_cause(self, at: int, error: Diagnostic) -> Diagnostic:
        name = found[0] if (found := _WORD.match(self._outline.code, at)) else ""
        cause = self._lost.get(name)
        if cause is None or cause.location is None or cause == error:
            return error
        message = f"`{name}` cannot be used, since a declaration of it has an error"
        notes = ((cause.location, cause.message), *cause.notes)
        return replace(error, message=message, remedy=cause.remedy, notes=notes)

    def _leave_out_code(self, items: Sequence[Item], error: Diagnostic) -> None:
        """The items go from a function to its statement that has the error."""
        function, *statements = items
        number = (self._seed + function.body) % 2**31
        self.omissions.functions.setdefault(number, []).append(error)
        self._calls[function.body + 1] = f"__gb_refused({number});"
        if statements:
            self._blank(statements[-1].start, statements[-1].end)
        else:
            self._blank(function.body + 1, function.end - 1)

    def _leave_out_declaration(self, item: Item, error: Diagnostic, is_in_namespace: bool) -> bool:
        code, names = self._outline.code, self._outline.declared_names(item)
        text = code[item.start : item.body or item.end]
        if item.is_function:
            may_be_shadowed = bool(_FOR_DEVICES.search(text))
        else:
            may_be_shadowed = is_in_namespace or bool(re.search(r"\b(template|using)\b", text))
            may_be_shadowed |= bool(_CLASH.search(error.message))
        if _FAILED_ASSERTION.match(error.message) and not item.kind:  # It may guard any kernel.
            return False
        if may_be_shadowed and (not names or "operator" in names):
            return False
        for name in names:
            self._lost.setdefault(name, error)
            # From its first use, since an earlier template can use a later declaration.
            if may_be_shadowed and (first := re.search(rf"\b{name}\b", code)):
                self._poisons[first.start()] = f' _Pragma("GCC poison {name}") '
        if re.search(r"\(\(\s*global\b", text):
            self.omissions.kernels += ((name, error) for name in names)
        self._calls = {at: c for at, c in self._calls.items() if not item.start < at < item.end}
        self._blank(item.start, item.end)
        self._removed.add(item.start)
        return True

    def _blank(self, start: int, end: int) -> None:
        kept = _LINE.sub(lambda line: line[1] or " " * len(line[0]), self._text[start:end])
        self._text = self._text[:start] + kept + self._text[end:]


def _path(marker: re.Match[str]) -> str:
    escaped = re.sub(r"\\([0-7]{3})", lambda m: f"\\{int(m[1], 8):02x}", marker[2])
    return os.fsdecode(unescape(escaped.replace('\\"', '"')))
