"""Python functions as the translator sees them: their flow, their names and their annotations."""

from __future__ import annotations
import __future__

import ast
import functools
import inspect
import re
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any

from gpubuild.plugin.python import (
    Source,
    annotations_in,
    definition_in,
    enclosed,
    segment,
    source_of,
)

from .._bytecode.flow import Block, LoopLines, Region, analyse
from .._bytecode.instructions import Span
from .._values.kinds import Described, Refusal, Value, plural
from .._values.reads import read
from .attributes import suggestion
from .scopes import HiddenName, annotated_lines, outer_locals

OWN_MODULES = (
    "gpubuild_python._arrays.arranging",
    "gpubuild_python._arrays.counting",
    "gpubuild_python._arrays.linear_algebra",
    "gpubuild_python._arrays.routines",
    "gpubuild_python._values.complex_prelude",
    "gpubuild_python._values.prelude",
    "gpubuild_runtime._language.random",
)
"""The modules of ours that are written in the kernel language."""

_POSTPONED = __future__.annotations.compiler_flag
_SCOPES = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """A function's own statements, in order, without those of functions inside it."""
    for name in ("body", "orelse", "cases", "handlers", "finalbody"):
        for child in children if isinstance(children := getattr(node, name, None), list) else ():
            yield child
            if not isinstance(child, _SCOPES):
                yield from _statements(child)


class Body:
    """What is read once from a code object and its source."""

    def __init__(self, code: CodeType, source: Source | None) -> None:
        self.code, self.source = code, source
        self._statements = list(_statements(source.node)) if source else []
        self._annotations: dict[str, list[ast.expr]] = {}
        for node in self._statements:
            if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
                self._annotations.setdefault(node.target.id, []).append(node.annotation)
        self._children: dict[int, Body] = {}

    @functools.cached_property
    def regions(self) -> list[Region]:
        loops = [
            LoopLines(node.lineno, node.body[0].lineno, node.body[-1].end_lineno or 0)
            for node in self._statements
            if isinstance(node, ast.For | ast.While)
        ]
        return analyse(self.code, loops)

    @property
    def is_straight(self) -> bool:
        """Whether it has no branch and no loop."""
        first = self.regions[0]
        return isinstance(first, Block) and not first.successors

    @functools.cached_property
    def lost_annotations(self) -> set[int]:
        """The lines whose locals have annotations that cannot be read."""
        return set() if self.source else annotated_lines(self.code)

    @functools.cached_property
    def outer_locals(self) -> set[str]:
        if self.source is None or "<locals>" not in self.code.co_qualname:
            return set()
        return outer_locals("".join(self.source.lines), self.source.node.lineno)

    def annotation_of(self, name: str, line: int) -> ast.expr | None:
        """The annotation that an assignment to a local on some line is under."""
        written = self._annotations.get(name)
        return (
            next((a for a in reversed(written) if a.lineno <= line), written[0])
            if written
            else None
        )

    def child(self, code: CodeType) -> Body:
        """A function that is defined in this one."""
        if id(code) not in self._children:
            node = self.source and definition_in(self.source.node, code)
            source = Source(node, self.source.lines, code) if node and self.source else None
            self._children[id(code)] = Body(code, source)
        return self._children[id(code)]

    def columns(self, span: Span) -> tuple[int, int]:
        """A span's columns as a `Location` counts them."""
        start, end = span.column, span.end_column if span.end_line == span.line else -1
        if self.source and not (line := self.source.lines[span.line - 1]).isascii():
            encoded = line.encode()
            start = len(encoded[:start].decode(errors="ignore"))
            end = end if end < 0 else len(encoded[:end].decode(errors="ignore"))
        return start + 1, end + 1

    def span_of_name(self, name: str, near: Span) -> Span:
        """Where a variable is read. From 3.13, some reads have the place of the one before."""
        spans = [
            span_of(node)
            for node in (ast.walk(self.source.node) if self.source else ())
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
        ]
        return min((s for s in spans if s.line == near.line and s >= near), default=near)

    def is_in_annotation(self, span: Span) -> bool:
        """Whether a place is in the annotations of a function that this one defines."""
        return any(
            span.is_within(span_of(annotation))
            for node in self._statements
            if isinstance(node, ast.FunctionDef)
            for annotation in annotations_in(node).values()
        )

    def assertion(self, line: int) -> str:
        """The condition of the `assert` on a line."""
        for node in self._statements:
            if isinstance(node, ast.Assert) and node.lineno <= line <= (node.end_lineno or 0):
                return segment(self.source.lines, node.test) if self.source else ""
        return ""


def span_of(node: ast.expr | ast.stmt | ast.arg) -> Span:
    return Span(node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0)


_bodies: dict[int, tuple[CodeType, Body]] = {}


@dataclass(eq=False)
class Function(Described):
    """A function that can be inlined: one that exists, or one that a kernel defines."""

    body: Body
    origin: FunctionType
    """The function that exists: this one, or the one that defines it."""
    namespace: dict[str, Any]
    captured: Mapping[str, Any]
    """The objects in the scopes around it that exist at build time."""
    hints: Mapping[str, Any]
    defaults: Sequence[Value] = ()
    keyword_defaults: Mapping[str, Value] = field(default_factory=dict)
    cells: Mapping[str, Hashable] = field(default_factory=dict)
    """For each variable of a kernel that it closes over, that variable's key."""
    description = "a function"

    @classmethod
    def of(cls, function: FunctionType, capture: Callable[[Any, str], Value]) -> Function:
        code, is_ours = function.__code__, function.__module__ in OWN_MODULES
        if id(code) not in _bodies:
            source = None if is_ours else source_of(code, function.__globals__)
            _bodies[id(code)] = code, Body(source.code if source else code, source)
        read("source", function)
        has_defaults = function.__defaults__ or function.__kwdefaults__
        defaults, named = read("defaults", function) if has_defaults else (None, None)
        made = cls(
            _bodies[id(code)][1],
            function,
            function.__globals__,
            enclosed(function),
            {} if is_ours else read("annotations", function),
            capture(defaults or (), "a default"),
            {name: capture(value, name) for name, value in (named or {}).items()},
        )
        written = annotations_in(made.body.source.node) if made.body.source else {}
        for name, each in written.items():
            is_text = code.co_flags & _POSTPONED or isinstance(each, ast.Constant)
            if is_text and (hidden := made._hidden(each, made.captured)):
                made.hints = {**made.hints, name: hidden}
        return made

    def _hidden(self, written: ast.expr, names: Mapping[str, Any]) -> HiddenName | None:
        """The error for an annotation that would find a global in place of a factory's local."""
        for name in re.findall(r"(?<![\w.])\w+", ast.unparse(written)):
            if name not in names and name in self.namespace and name in self.body.outer_locals:
                return HiddenName(f"`{name}` was a local of the function that defined it")
        return None

    def meaning(self, written: ast.expr, types: Mapping[str, Any]) -> Any:
        """What an annotation inside it stands for, or else an exception. `types` are its locals."""
        text = ast.unparse(written)
        named = tuple((name, kind) for name, kind in sorted(types.items()) if name in text)
        hidden = self._hidden(written, {**self.captured, **types})
        return hidden or read("annotation", self.origin, text, named)

    @property
    def is_ours(self) -> bool:
        return self.namespace.get("__name__") in OWN_MODULES

    @property
    def starred(self) -> str | None:
        """The name of its `*` parameter."""
        code = self.body.code
        has_one = code.co_flags & inspect.CO_VARARGS
        return code.co_varnames[code.co_argcount + code.co_kwonlyargcount] if has_one else None

    def child(self, code: CodeType, types: Mapping[str, Any]) -> Function:
        body = self.body.child(code)
        written = annotations_in(body.source.node) if body.source else {}
        hints = {name: self.meaning(each, types) for name, each in written.items()}
        return Function(body, self.origin, self.namespace, self.captured, hints)

    def bind(self, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> dict[str, Value]:
        """The value of each parameter in a call."""
        code = self.body.code
        count, end = code.co_argcount, code.co_argcount + code.co_kwonlyargcount
        names, called = code.co_varnames[:end], f"`{code.co_name.strip('<>')}`"
        if code.co_flags & inspect.CO_VARKEYWORDS:
            raise Refusal(
                f"a kernel cannot call {called}, which takes `**` arguments",
                "Give it named parameters. If a decorator wraps it, call the plain function.",
            )
        bound = dict(zip(names[:count], arguments, strict=False))
        if self.starred:
            bound[self.starred] = tuple(arguments[count:])
        elif len(arguments) > count:
            takes = plural(count, "positional argument" if end > count else "argument")
            raise Refusal(f"{called} takes {takes}, but is given {len(arguments)}")
        for name, value in keywords.items():
            if name not in names[code.co_posonlyargcount :]:
                raise Refusal(f"{called} has no parameter `{name}`", suggestion(name, names))
            if name in bound:
                raise Refusal(f"{called} is given `{name}` twice")
            bound[name] = value
        defaults = dict(zip(reversed(names[:count]), reversed(self.defaults), strict=False))
        bound = {**defaults, **self.keyword_defaults, **bound}
        if missing := [name for name in names if name not in bound]:
            raise Refusal(f"{called} needs the argument `{missing[0]}`")
        return bound
