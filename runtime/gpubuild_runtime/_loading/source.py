"""Finds the source that a Python function was compiled from, and what its annotations mean.

A file may have been edited since it was imported, so text counts as a function's source only if
compiling it gives the function's own code.
"""

from __future__ import annotations
import __future__

import ast
import contextlib
import linecache
import os
import sys
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, TypeAlias, TypeVar, get_origin

import numpy as np

Definition: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_TYPES = "_gpubuild_types"
_IMPORTED = time.time()
_NESTED = 0x10  # inspect.CO_NESTED
_FUTURE = __future__.annotations.compiler_flag


@dataclass(frozen=True)
class Source:
    """A function's definition. Its line numbers are those of `lines`, the whole file."""

    node: Definition
    lines: Sequence[str]
    code: CodeType
    """The function's code, with the same line numbers."""

    @property
    def text(self) -> str:
        """The definition without its decorators, its indentation and its place in the file."""
        node = self.node
        if isinstance(node, ast.Lambda):
            return segment(self.lines, node)
        indent = self.lines[node.lineno - 1][: node.col_offset]
        own = self.lines[node.lineno - 1 : node.end_lineno]
        return "\n".join(line.removeprefix(indent).rstrip() for line in own)


def segment(lines: Sequence[str], node: ast.expr | ast.stmt) -> str:
    """A node's text, on one line."""
    own = [line.encode() for line in lines[node.lineno - 1 : node.end_lineno]]
    own[-1] = own[-1][: node.end_col_offset]
    own[0] = own[0][node.col_offset :]
    return " ".join(line.decode().strip() for line in own)


# By identity, because equal code objects may come from different text. Each entry keeps its key
# alive.
_found: dict[int, tuple[CodeType, Source | None]] = {}
_as_imported: dict[str, Sequence[str]] = {}
_loaded: dict[str, tuple[list[str], set[int], CodeType]] = {}


def vouch(module: CodeType, text: str) -> None:
    """Say that a module's code was just compiled from this text, which spares checking it."""
    lines = [f"{line}\n" for line in text.split("\n")]
    _loaded[module.co_filename] = lines, set(map(id, _codes(module))), module


def file_lines(path: str, namespace: Mapping[str, Any]) -> Sequence[str]:
    """The text of a module's file, or nothing if it has none."""
    if path in _loaded:
        return _loaded[path][0]
    if (
        path == "<string>"
        and sys.argv[:1] == ["-c"]
        and len(sys.argv) < len(sys.orig_argv)
        and namespace.get("__name__") == "__main__"
    ):
        return f"{sys.orig_argv[-len(sys.argv)]}\n".splitlines(keepends=True)
    linecache.checkcache(path)
    return linecache.getlines(path, namespace if isinstance(namespace, dict) else None)


def source_of(code: CodeType, namespace: Mapping[str, Any]) -> Source | None:
    """The source of a function with these globals, or None if it is missing or has changed."""
    if id(code) not in _found:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The import has already given them.
            source = _in_place(code, namespace, _as_imported.get(code.co_filename, ()))
            if source is None:
                lines = file_lines(code.co_filename, namespace)
                source = _in_place(code, namespace, lines) or _anywhere(code, lines)
        _found[id(code)] = code, source
    return _found[id(code)][1]


def definition_in(tree: ast.AST, code: CodeType) -> Definition | None:
    """The definition under a node that some code was compiled from."""
    found: Definition | None = None
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            if code.co_name == "<lambda>" and node.lineno == code.co_firstlineno:
                is_better = found is None or _spans(node.body, code)
                found = node if is_better else found  # The innermost comes last.
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            first = node.decorator_list[0] if node.decorator_list else node
            if node.name == code.co_name and first.lineno == code.co_firstlineno:
                return node
    return found


def _spans(body: ast.expr, code: CodeType) -> bool:
    start, stop = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    return any(
        start <= (line, column) and (end_line, end_column) <= stop
        for line, end_line, column, end_column in code.co_positions()
        if line and end_line and column is not None and end_column
    )


def _codes(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _codes(constant)


def _in_place(code: CodeType, namespace: Mapping[str, Any], lines: Sequence[str]) -> Source | None:
    """Look only at the lines that the code names, which is much quicker than reading the file."""
    first = code.co_firstlineno
    if code.co_name == "<lambda>" or not 0 < first <= len(lines):
        return None
    indent = len(lines[first - 1]) - len(lines[first - 1].lstrip())
    end = max((line or first for *_, line in code.co_lines()), default=first)
    while end < len(lines) and lines[end][: indent + 1].lstrip()[:1] in "#)]}":
        end += 1
    header = ""
    if code.co_flags & _NESTED:
        header = f"def _({', '.join(code.co_freevars)}):"
    elif indent:
        header = "class _:" if "." in code.co_qualname else "if 1:"
    text = header + "\n" * (first - 1) + "".join(lines[first - 1 : end])
    try:
        tree = ast.parse(text)
        if (node := definition_in(tree, code)) is None:
            return None
        if code.co_filename in _loaded and id(code) in _loaded[code.co_filename][1]:
            return Source(node, lines, code)
        # CPython compiles a call differently if the module imports the name before the dot. A
        # notebook compiles each statement alone.
        names = {name for part in (code, *_codes(code)) for name in part.co_names}
        modules = [name for name in names if isinstance(namespace.get(name), ModuleType)]
        for imports in ("".join(f"\nimport {name}" for name in modules), ""):
            if code in _codes(_compile(text + imports, code)):
                return Source(node, lines, code)
    except (SyntaxError, ValueError):
        pass
    return None


def _compile(text: str, like: CodeType) -> CodeType:
    flags = like.co_flags & _FUTURE
    module: CodeType = compile(text, like.co_filename, "exec", flags, dont_inherit=True)
    return module


def _moved(code: CodeType, lines: int) -> CodeType:
    constants = tuple(_moved(c, lines) if isinstance(c, CodeType) else c for c in code.co_consts)
    return code.replace(co_firstlineno=code.co_firstlineno + lines, co_consts=constants)


def _anywhere(code: CodeType, lines: Sequence[str]) -> Source | None:
    text = "".join(lines)
    try:
        tree, module = ast.parse(text), _compile(text, code)
    except (SyntaxError, ValueError):
        return None
    # The same text gives other code under an import hook, such as pytest's, and in a `.pyc` from
    # an earlier release of this Python.
    is_unedited = _is_older_than_this_module(code.co_filename)
    is_unedited |= any("@pytest_ar" in part.co_names for part in (code, *_codes(code)))
    namesakes = [other for other in _codes(module) if other.co_qualname == code.co_qualname]
    for other in sorted(namesakes, key=lambda c: abs(c.co_firstlineno - code.co_firstlineno)):
        shift = code.co_firstlineno - other.co_firstlineno
        if _moved(other, shift) == code and (node := definition_in(tree, other)):
            return Source(node, lines, other)
    in_place = [other for other in namesakes if other.co_firstlineno == code.co_firstlineno]
    if is_unedited and len(in_place) == 1 and (node := definition_in(tree, in_place[0])):
        return Source(node, lines, in_place[0])
    return None


def _is_older_than_this_module(path: str) -> bool:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return False
    return max(status.st_mtime, status.st_ctime) < _IMPORTED - 0.05  # A file's clock lags.


def remember(function: FunctionType, frame: FrameType | None) -> None:
    """As a function is defined, keep what may be gone when it is compiled.

    That is its file's text, and the types in the locals of the functions around it. Under
    `from __future__ import annotations`, a name that only annotations use is not closed over. The
    helpers that those functions have defined are given the same types.
    """
    code = function.__code__
    _as_imported[code.co_filename] = file_lines(code.co_filename, function.__globals__)
    seeing = [function]
    while frame is not None and "<locals>" in code.co_qualname:
        if any(constant is code for constant in frame.f_code.co_consts):
            code, names = frame.f_code, frame.f_locals
            given = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
            seeing += (
                value
                for name, value in names.items()
                if type(value) is FunctionType
                and name not in (*given, *code.co_freevars)
                and value.__code__ in code.co_consts
            )
            types = {
                name: value
                for name, value in names.items()
                if issubclass(type(value), type | np.dtype | TypeVar | ModuleType)
                or get_origin(value)
            }
            for each in seeing:
                vars(each)[_TYPES] = types | vars(each).get(_TYPES, {})
        frame = frame.f_back


def enclosed(function: FunctionType) -> dict[str, Any]:
    """The names that a function and its annotations see, other than globals and its own locals."""
    names = dict(vars(function).get(_TYPES, ()))
    names.update((each.__name__, each) for each in getattr(function, "__type_params__", ()))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):  # It is not set yet.
            names[name] = cell.cell_contents
    return names


def evaluate(annotation: Any, namespace: dict[str, Any], names: Mapping[str, Any]) -> Any:
    """What an annotation, as an object, a string or a tree, stands for, or else the exception."""
    try:
        if isinstance(annotation, ast.expr):
            code = compile(ast.Expression(annotation), "<annotation>", "eval")
            annotation = eval(code, namespace, names)
        for _ in range(2):  # A quoted annotation may have been quoted again.
            if isinstance(annotation, str):
                annotation = eval(annotation, namespace, names)
    except Exception as error:
        return error
    return annotation


def annotations_in(node: Definition) -> dict[str, ast.expr]:
    """The annotations of a definition's parameters, and of its result as "return"."""
    parameters = [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs]
    found = {each.arg: each.annotation for each in parameters}
    found["return"] = None if isinstance(node, ast.Lambda) else node.returns
    return {name: annotation for name, annotation in found.items() if annotation}


def annotations_of(function: FunctionType) -> dict[str, Any]:
    """A function's annotations, each as `evaluate` gives it."""
    try:
        written: Mapping[str, Any] = function.__annotations__
    except Exception:  # From Python 3.14 they are evaluated now, all or none.
        source = source_of(function.__code__, function.__globals__)
        written = annotations_in(source.node) if source else {}
    names = enclosed(function) if written else {}
    return {name: evaluate(each, function.__globals__, names) for name, each in written.items()}
