"""Reads clang's messages, and words them as gpubuild's diagnostics."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from gpubuild.ir import Location
from gpubuild.plugin import Context, Diagnostic

_MESSAGE = re.compile(r"(?:(.+?):(\d+):(\d+)|[\w.+-]+)?(?:: )?(?:fatal )?(error|note): (.*)")
_MAX_NOTES = 3


class Message(NamedTuple):
    path: str
    line: int
    column: int
    text: str


def read_errors(output: str, default_path: str) -> list[list[Message]]:
    """Each error, followed by its notes."""
    errors: list[list[Message]] = []
    for match in filter(None, map(_MESSAGE.fullmatch, output.split("\n"))):
        path, line, column, kind, text = match.groups()
        message = Message(path or default_path, int(line or 0), int(column or 0), text.rstrip())
        if kind == "note" and errors:
            errors[-1].append(message)
        elif kind == "error" and not text.startswith("too many errors"):
            errors.append([message])
    return errors


def diagnostic(
    messages: Sequence[Message],
    context: Context,
    is_own: Callable[[str], bool],
    skipped_headers: Collection[str],
) -> Diagnostic:
    """An error inside a system header is put at the line of the project that leads to it."""
    text, remedy = messages[0].text, ""
    if text.endswith("file not found"):
        remedy = "Add its folder to `include-dirs` in [tool.gpubuild.cuda]."
    elif any("call to __host__ function" in m.text and not is_own(m.path) for m in messages):
        remedy = "Only host code has the library's function of that name: write it in C++."
    elif re.search("reference to __global__ function|kernel launch from", text):
        text, remedy = "a kernel cannot use dynamic parallelism", "Launch both from Python."
    elif text.startswith("initialization is not supported for __shared__"):
        remedy = "Give it no initial value, and its type no default constructor that does anything."
    elif skipped_headers and re.search("undeclared|unknown type|no template", text):
        headers = ", ".join(f"<{name}>" for name in sorted(skipped_headers)[:_MAX_NOTES])
        remedy = f"Kernels cannot use the libraries whose headers were skipped, such as {headers}."
    (place, _), *notes = [
        (Location(context.relative(each.path), each.line, each.column), each.text)
        for each in [each for each in messages if is_own(each.path)] or messages[:1]
    ]
    return Diagnostic("error", text, place, remedy, tuple(notes[:_MAX_NOTES]))
