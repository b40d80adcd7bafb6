"""A `.cu` file and the project's headers under it, as texts that NVRTC can take.

Includes are redirected, and declarations can be blanked.
Every edit keeps the lines where they were.
"""

from __future__ import annotations

import codecs
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gpubuild.plugin import Context

from ._headers import PRELUDE, stand_in

_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*([<"])([^>"\n]+)[>"]', re.MULTILINE)
_NOT_CODE = re.compile(
    r'//(?:\\\n|[^\n])*|/\*.*?\*/|R"(\w*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"'
    r"|(?<!\w)'(?:\\.|[^'\\\n])*'|^[ \t]*#(?:\\\n|/\*.*?\*/|[^\n])*",
    re.DOTALL | re.MULTILINE,
)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\n|[^\n])*|[^\n]+", re.MULTILINE)
_OPENS_SCOPE = re.compile(r"\s*(?:(?:inline\s+)?namespace\s*([\w:]*)|extern)\s*")
_ATTRIBUTE = re.compile(
    r"__(?:launch_bounds|cluster_dims|maxnreg|attribute)__\s*\((?:[^()]|\([^()]*\))*\)"
)
_KERNEL = re.compile(r"\b(\w+)\s*(?:<[^(]*>\s*)?\(")
_LAUNCH = re.compile(r"([\w:]+\s*<(?:[^<>;{}]|<[^<>;{}]*>)*>)\s*<\s*<\s*<")
_DEVICE = re.compile(r"\b__(?:global|device|constant|shared|managed)__\b")
_SPECIALISATION = re.compile(
    r"\s*template\s*<[^{]*\b(?:struct|class)\s+[\w:]+\s*<|\s*template\s*<\s*>"
)


@dataclass(frozen=True)
class Declaration:
    """A declaration or a definition outside any function or class."""

    file: str
    start: int
    end: int
    lines: range
    code: str
    """Its text without comments, strings and directives."""
    scope: str

    @property
    def kernel(self) -> str | None:
        """The name of the kernel that it declares, without scopes and template arguments."""
        _, marker, rest = _ATTRIBUTE.sub("", self.code).partition("{")[0].partition("__global__")
        found = _KERNEL.search(rest) if marker else None
        return found[1] if found else None

    @property
    def is_template(self) -> bool:
        return bool(re.match(r"\s*template\s*<\s*[^>\s]", self.code)) and "{" in self.code

    @property
    def is_host_code(self) -> bool:
        """Whether leaving it out can only make a kernel fail to compile, and never change it."""
        return not _DEVICE.search(self.code) and not _SPECIALISATION.match(self.code)


class Sources:
    """One file with all the project's headers that it may include."""

    def __init__(self, path: Path, context: Context, folders: Sequence[Path]) -> None:
        self._context, self._folders = context, [*folders, path.parent]
        self.name = context.relative(path)
        self.files: dict[str, str] = {}
        """By the names that they are included under. The main file is first."""
        self.inputs: list[Path] = []
        """The project's files that were read, or looked for."""
        self.declarations: list[Declaration] = []
        self._read(path)
        self.files["gpubuild/prelude.h"] = PRELUDE
        self.files[self.name] = f'#include "gpubuild/prelude.h"\n#line 1\n{self.files[self.name]}'
        self.declarations += _declarations(self.name, self.files[self.name], -2)

    def _read(self, path: Path) -> str:
        name = self._context.relative(path)
        if name not in self.files:
            self.files[name] = ""
            self.inputs.append(path)
            text = _INCLUDE.sub(lambda found: self._include(found, path.parent), source_text(path))
            self.files[name] = text
            self.declarations += _declarations(name, text, 0) if name != self.name else ()
        return name

    def _include(self, found: re.Match[str], beside: Path) -> str:
        for folder in [beside] * (found[1] == '"') + self._folders:
            if (path := Path(os.path.abspath(folder / found[2]))).is_file():
                return f'#include "{self._read(path)}"'
            self.inputs.append(path)
        if (text := stand_in(found[2])) is None:
            return found[0]
        self.files[f"gpubuild/stand-ins/{found[2]}"] = text
        return f'#include "gpubuild/stand-ins/{found[2]}"'

    def at(self, file: str, line: int) -> list[Declaration]:
        """The declarations that have a part on a line."""
        return [each for each in self.declarations if each.file == file and line in each.lines]

    def launched_templates(self) -> list[str]:
        """Such as "scan<float>", where host code spells out the arguments."""
        launches = (name for each in self.declarations for name in _LAUNCH.findall(each.code))
        return list(dict.fromkeys(" ".join(name.split()) for name in launches))

    def without(self, is_left_out: Callable[[Declaration], bool]) -> dict[str, str]:
        """The files with some declarations blanked. Directives inside those stay."""
        files = dict(self.files)
        for each in sorted(filter(is_left_out, self.declarations), key=lambda d: -d.start):
            text = files[each.file]
            kept = _NOT_CODE.sub(
                lambda m: m[0] if m[0].lstrip()[0] == "#" else _spaces(m),
                text[each.start : each.end],
            )
            kept = _DIRECTIVE.sub(lambda m: m[0] if m[0].lstrip()[:1] == "#" else "", kept)
            files[each.file] = text[: each.start] + kept + text[each.end :]
        return files


def source_text(path: Path) -> str:
    """A file's text, in UTF-8 or in UTF-16 with a byte-order mark."""
    data = path.read_bytes()
    is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return data.decode("utf-16" if is_wide else "utf-8-sig", "replace").replace("\r\n", "\n")


def _spaces(found: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", found[0])


def _declarations(file: str, text: str, first_line: int) -> Iterator[Declaration]:
    """Split a text at the semicolons and closing braces that are in no function or class."""
    code = _NOT_CODE.sub(_spaces, text)
    start, depth, line, counted, scopes = 0, 0, first_line + 1, 0, list[str]()
    for found in re.finditer(r"[{}();]", code):
        mark, end = found[0], found.end()
        opens = _OPENS_SCOPE.fullmatch(code, start, end - 1) if mark == "{" and not depth else None
        if opens or (mark == "}" and not depth):
            scopes = [*scopes, opens[1] or ""] if opens else scopes[:-1]
            start = end
            continue
        depth = max(depth + (mark in "{(") - (mark in "})"), 0)
        if depth or mark not in ";}" or (mark == "}" and not _is_function(code[start:end])):
            continue
        start = end - len(code[start:end].lstrip())
        line, counted = line + code.count("\n", counted, start), start
        lines = range(line, line + code.count("\n", start, end) + 1)
        yield Declaration(file, start, end, lines, code[start:end], "::".join(filter(None, scopes)))
        start = end


def _is_function(code: str) -> bool:
    """Whether a declaration ends at its closing brace, and not at a later semicolon."""
    head = re.sub(
        r"(?:alignas|__align__)\s*\([^)]*\)", "", _ATTRIBUTE.sub("", code.partition("{")[0])
    )
    return bool(re.search(r"\)[^=]*$", head))
