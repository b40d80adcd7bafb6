"""Finds the annotations that cannot be honoured, since ignoring one would change a result."""

from __future__ import annotations

import ast
import functools
from collections import defaultdict
from types import CodeType

from .._bytecode.instructions import Instruction, decode


class HiddenName(NameError):
    """An annotation names a local of a function that has returned, which hides a global."""


@functools.lru_cache(maxsize=16)
def _functions(text: str) -> list[ast.FunctionDef]:
    return [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]


def outer_locals(text: str, line: int) -> set[str]:
    """The names that are bound in the functions around the definition on a line of a file."""
    names = set()
    for function in _functions(text):
        pending = [function.args, *function.body]
        while function.lineno < line <= (function.end_lineno or 0) and pending:
            match node := pending.pop():
                case ast.Name(name, ast.Store()) | ast.arg(name) | ast.ClassDef(name):
                    names.add(name)
                case ast.FunctionDef() | ast.Lambda():
                    pass
                case _:
                    pending += ast.iter_child_nodes(node)
    return names


def annotated_lines(code: CodeType) -> set[int]:
    """The lines that look like `name: type = value`, for a function whose source is lost.

    All that bytecode keeps of such an annotation is the gap between the name and the value.
    """
    lines: dict[int, list[Instruction]] = defaultdict(list)
    for instruction in decode(code):
        if instruction.operation not in ("nop", "jump", "end", "return"):
            lines[instruction.span.line].append(instruction)
    found = set()
    for line, instructions in lines.items():
        stores = {one.span for one in instructions if one.operation == "store"}
        if len(stores) != 1 or any(one.operation == "next" for one in instructions):
            continue
        (name,) = stores
        starts = [one.span.column for one in instructions if one.span != name]
        if starts and min(starts) - name.end_column > len(" = ("):
            found.add(line)
    return found
