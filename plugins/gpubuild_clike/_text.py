"""Expressions as text that knows when it needs parentheses."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cache

_ATOM, _PRODUCT, _SUM, _LOOSE = range(4)
_SPECIFIERS = {"a": _ATOM, "p": _PRODUCT, "s": _SUM, "": _LOOSE}


@dataclass(frozen=True)
class Text:
    """An expression.

    In a format, `{:a}` asks for an atom, `{:p}` for at least a product, and `{:s}` for at least a
    sum. Every other mix of operators gets parentheses, as WGSL demands and readers like.
    """

    text: str
    looseness: int = _ATOM

    def __format__(self, specifier: str) -> str:
        return self.text if self.looseness <= _SPECIFIERS[specifier] else f"({self.text})"


def fill(template: str, *operands: Text, **words: str) -> Text:
    """The expression that a format gives. It must have spaces around its binary operators."""
    return Text(template.format(*operands, **words), _looseness(template))


@cache
def _looseness(template: str) -> int:
    outer, count = template, 1
    while count:
        outer, count = re.subn(r"\([^()]*\)|\[[^\[\]]*\]", "", outer)
    operators = set(outer.split()[1::2])
    if not operators:
        return _PRODUCT if template[0] in "-*&" else _ATOM
    if operators <= {"*", "/"}:
        return _PRODUCT
    return _SUM if operators <= {"*", "/", "+", "-"} else _LOOSE
