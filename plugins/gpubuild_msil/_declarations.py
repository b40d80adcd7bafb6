"""Where a method is declared, and its doc comment. A PDB gives only its first statement."""

from __future__ import annotations

import html
import re
from dataclasses import replace

from gpubuild import ir

_FURTHEST = 40
"""How many lines may lie between a declaration and its first statement."""


def find(name: str, start: ir.Location, lines: list[str]) -> tuple[ir.Location, str]:
    """The place of a method's name at or above `start`, and the summary above that."""
    pattern = re.compile(rf"(?:[\w>\])?]\s+)({re.escape(name)})\b\s*[(<]")
    for number in range(min(start.line, len(lines)), max(start.line - _FURTHEST, 0), -1):
        if found := pattern.search(lines[number - 1].partition("//")[0]):
            place = replace(
                start, line=number, column=found.start(1) + 1, end_column=found.end(1) + 1
            )
            return place, _summary(lines[: number - 1])
    return start, ""


def _summary(above: list[str]) -> str:
    comment: list[str] = []
    for line in map(str.strip, reversed(above)):
        if line.startswith(("///", "'''")):
            comment.insert(0, line[3:])
        elif not line.startswith(("[", "<")):
            break
    text = " ".join(comment)
    summary = re.search(r"<summary>(.*?)</summary>", text)
    text = re.sub(r'<\w+ \w+="([^"]*)"\s*/>', r"\1", summary[1] if summary else text)
    return " ".join(html.unescape(re.sub(r"</?\w[^>]*>", "", text)).split())
