"""Rewrites what nvcc accepts and clang does not, in the copy that clang reads. No line moves."""

from __future__ import annotations

import re

from .messages import Message

_SPACED_LAUNCH = re.compile(r"(<\s*<\s*<)([^;{}]*?)(>\s*>\s*>)(?=\s*\()")
_UNROLL = re.compile(r"\s*#\s*pragma\s+(?:no)?unroll\b(?!.*(?:/\*|\\\s*$))")
_BAD_UNROLL = re.compile(r"(?:duplicate|incompatible) directives|invalid value .* must be positive")
_STRAY_UNROLL = re.compile(r"expected (?:a for, while, or do-while loop|statement)")
_REWRITES = {
    "a type specifier is required": (r"^(\s*)(?=main\s*\()", r"\1int "),
    "variable-sized object may not be initialized": (
        r"(?<![^;{])(\s*(?:(?:bool|char|short|int|long|unsigned|float|double|size_t)\s+)+"
        r"(\w+)\s*(?:\[[^]]*\]\s*)+)=[\s{]+(?:0\.?0*f?|false)?[\s}]+;",
        r"\1; __builtin_memset(\2, 0, sizeof \2);",
    ),
}
"""A pattern for an error's line and its replacement, by how the message starts."""


def with_whole_chevrons(text: str) -> str:
    """nvcc takes `<< <1, 1 >> >`, as some editors write a launch. No column moves."""

    def joined(found: re.Match[str]) -> str:
        return f"<<<{found[1].replace('<', '')}{found[2]}{found[3].replace('>', '')}>>>"

    return _SPACED_LAUNCH.sub(joined, text)


def repaired(text: str, error: Message) -> str:
    """A file's text without the cause of an error, if nvcc would have taken it."""
    lines, at = text.split("\n"), error.line - 1
    if not 0 <= at < len(lines):
        return text
    if _STRAY_UNROLL.match(error.text):
        code = (k for k in reversed(range(at)) if lines[k].partition("//")[0].strip())
        at = next(code, at)
    if _STRAY_UNROLL.match(error.text) or _BAD_UNROLL.match(error.text):
        lines[at] = "" if _UNROLL.match(lines[at]) else lines[at]
    for start, (pattern, replacement) in _REWRITES.items():
        if error.text.startswith(start):
            lines[at] = re.sub(pattern, replacement, lines[at])
    return "\n".join(lines)
