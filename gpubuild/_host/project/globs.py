"""The globs of `include` and `exclude`."""

from __future__ import annotations

import re
from dataclasses import dataclass

_TOKEN = re.compile(r"\*\*/|\*\*|\*|\?|\[!?[^\]/]+\]|.", re.DOTALL)
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


@dataclass(frozen=True)
class Glob:
    """A glob. With no `/` it matches at any depth, and a folder stands for all its files."""

    text: str
    pattern: re.Pattern[str]
    start: str
    """The path from the root that every match begins with."""

    @classmethod
    def parse(cls, text: str) -> Glob:
        path = text.rstrip("/")
        path = path.removeprefix("./") if "/" in path else "**" if path == "." else f"**/{path}"
        expression = "".join(map(_expression, _TOKEN.findall(path)))
        fixed = []
        for part in path.split("/"):
            if re.search(r"[*?\[]", part):
                break
            fixed.append(part)
        return cls(text, re.compile(f"{expression}(?:/.*)?", re.DOTALL), "/".join(fixed))

    def matches(self, path: str) -> bool:
        return self.pattern.fullmatch(path) is not None


def _expression(token: str) -> str:
    if token in _WILDCARDS:
        return _WILDCARDS[token]
    if len(token) == 1:
        return re.escape(token)
    negated = token[1] == "!" and len(token) > 3
    ranges = re.findall(r"(.)(?:-(.))?", token[1 + negated : -1])
    members = "".join(f"{re.escape(a)}-{re.escape(max(a, b))}" for a, b in ranges)
    return f"[^/{members}]" if negated else f"[{members}]"
