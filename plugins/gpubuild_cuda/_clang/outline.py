"""Finds the declarations and statements of C++ text by its brackets, even if it has errors."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

_NOT_CODE = re.compile(
    r"""R"([^\s()]*)\(.*?\)\1"|"(?:\\.|[^"\\\n])*"|(?<![\da-fA-F])'(?:\\.|[^'\\\n])*'|^\#[^\n]*""",
    re.MULTILINE | re.DOTALL,
)
_PUNCTUATION = re.compile(r"[;{(\[]")
_NAMESPACE = re.compile(r"\s*((inline\s+)?namespace\b[\w\s:]*|extern\s*)")
_CLASS = re.compile(r"\b(struct|class|union|enum)\b[^()=]*$")
_BLOCK = re.compile(r"(.*:)?(\s|\b(else|do|try|if|constexpr|for|while|switch|catch)\b|\(\))*", re.S)
_KEYWORDS = re.compile(r"\b(struct|class|union|enum|const|void|char|short|int|long|float|double)\b")


class Item(NamedTuple):
    """A declaration or a statement."""

    start: int
    end: int
    head: str
    """Its text, with all brackets empty, and without a function's or a namespace's body."""
    kind: str = ""
    """What its braces hold, if that is not a value: "namespace", "class" or "code"."""
    body: int = 0

    @property
    def is_function(self) -> bool:
        return "(" in _plain(self.head).partition("=")[0]


class Outline:
    """`code` is the text with its literals and directives blank."""

    def __init__(self, text: str) -> None:
        self.code = _NOT_CODE.sub(lambda found: " " * len(found[0]), text)
        self.closers: dict[int, int] = {}
        opened: list[int] = []
        self.is_balanced = True
        for found in re.finditer(r"[{(\[\])}]", self.code):
            if found[0] in "{([":
                opened.append(found.start())
            elif opened and self.code[opened[-1]] + found[0] in ("{}", "()", "[]"):
                self.closers[opened.pop()] = found.start()
            else:
                self.is_balanced = False
        self.is_balanced &= not opened

    def around(self, at: int) -> Iterator[Item]:
        """The items that hold a position, from the outermost."""
        start, end, in_code = 0, len(self.code), False
        while item := next((i for i in self._items(start, end, in_code) if at < i.end), None):
            if at < item.start:
                return
            yield item
            if not item.kind or not item.body < at <= self.closers[item.body]:
                return
            start, end, in_code = item.body + 1, self.closers[item.body], item.kind == "code"

    def declared_names(self, item: Item) -> list[str]:
        head = re.sub(r"=[^,]*|\(.*|(?<!:):(?!:)[^{]*", "", _plain(item.head))
        names = re.findall(r"(\w+)\s*(?:[{,]|$)", head)
        if re.search(r"\benum\b", head) and item.body:
            names += re.findall(r"[{,]\s*([^\W\d]\w*)", self.code[item.body : item.end])
        return [name for name in names if not _KEYWORDS.fullmatch(name)]

    def _items(self, start: int, end: int, in_code: bool) -> Iterator[Item]:
        at, head, inner = start, "", ("", 0)
        while found := _PUNCTUATION.search(self.code, at, end):
            head += " ".join(self.code[at : found.start()].split()) + " "
            at = self.closers.get(found.start(), found.start()) + 1
            if found[0] == "{" and not inner[0] and (kind := _holds(head, in_code)):
                inner = kind, found.start()
            if found[0] == ";" or (inner[0] and inner[0] != "class"):
                # A system header that lies before a declaration is no part of it.
                first = start if in_code else at - len(self.code[start:at].lstrip())
                yield Item(first, at, head, *inner)
                start, head, inner = at, "", ("", 0)
            else:
                head += found[0] + self.code[at - 1] + " "


def _plain(head: str) -> str:
    """A declaration's start, without attributes and template arguments."""
    head = re.sub(r"\b(__attribute__|__declspec|alignas|decltype)\s*\(\)|\[\]", " ", head)
    head = re.sub(r"\boperator\s*[^\w\s(]+", "operator", head).replace("->", " ")
    while (shorter := re.sub(r"<[^<>]*>", " ", head)) != head:
        head = shorter
    return head


def _holds(head: str, in_code: bool) -> str:
    """What the braces after some text hold, unless it is a value."""
    if in_code:
        return "code" if _BLOCK.fullmatch(head) else ""
    head = _plain(head)
    if _NAMESPACE.fullmatch(head):
        return "namespace"
    if _CLASS.search(head):
        return "class"
    is_member = re.search(r"\)[\w\s]*:(?!:).*\w\s*$", head)  # As in `Point() : x{0} {}`.
    return "code" if "(" in head and "=" not in head and not is_member else ""
