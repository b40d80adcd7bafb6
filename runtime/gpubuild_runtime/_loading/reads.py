"""The reads that a frontend makes of a program's Python objects, and the questions it asks them.

A build does them to translate a kernel, and a launch does them again to see if it is stale. Wheels
hold these names, so each must keep its meaning.
"""

from __future__ import annotations

import builtins
import functools
import hashlib
import operator
import sys
from collections.abc import Callable
from types import CodeType, FunctionType, ModuleType
from typing import Any

from .source import annotations_of, enclosed, evaluate, file_lines, source_of

UNDEFINED: Any = object()
"""What reading a name gives if nothing has it."""

_LIBRARIES = sys.stdlib_module_names | {"numpy", "gpubuild_runtime"}


def is_library(module: object) -> bool:
    """Whether a module's name is in the standard library, NumPy or gpubuild's runtime."""
    package = str(module).partition(".")[0]
    if package not in _LIBRARIES:
        return False
    # A project may have its own module called `code` or `test`.
    file = getattr(sys.modules.get(package), "__file__", None)
    home = functools.__file__.removesuffix("functools.py").removesuffix("functools.pyc")
    return (
        package not in sys.stdlib_module_names
        or not file
        or file.startswith(home)
        or (not file.endswith(".py"))
    )


def is_library_module(value: object) -> bool:
    name = vars(value).get("__name__") if isinstance(value, ModuleType) else None
    return name == "gpubuild" or is_library(name)


def digest(data: str | bytes) -> str:
    encoded = data.encode(errors="surrogatepass") if isinstance(data, str) else data
    return hashlib.sha256(encoded).hexdigest()[:24]


def _global(function: FunctionType, name: str) -> Any:
    return function.__globals__.get(name, vars(builtins).get(name, UNDEFINED))


def _name(function: FunctionType, name: str) -> Any:
    """A variable that a function closes over, or else a global."""
    if name in function.__code__.co_freevars:
        return enclosed(function).get(name, UNDEFINED)
    return _global(function, name)


def _member(kind: type, name: str) -> Any:
    """What a class or one of the user's bases defines under a name, or None."""
    owner = next((base for base in kind.__mro__ if name in vars(base)), object)
    member = None if is_library(owner.__module__) else vars(owner)[name]
    is_copied = isinstance(member, FunctionType) and member.__module__ == "enum"  # By `Flag`.
    return None if is_copied else member


def _source(function: FunctionType) -> str:
    """Names a function's text, which every Python shares, or else its bytecode."""
    code = function.__code__
    if source := source_of(code, function.__globals__):
        return f"source {digest(source.text)}"
    file = code.co_filename
    state = "generated" if file[:1] == "<" else "frozen"
    state = "edited" if state == "frozen" and file_lines(file, function.__globals__) else state
    return f"{state} {sys.implementation.cache_tag} {digest(_bytecode(code))}"


def _bytecode(code: object) -> str:
    if not isinstance(code, CodeType):
        return repr(sorted(map(repr, code)) if isinstance(code, frozenset) else code)
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    names = code.co_names, code.co_varnames, code.co_freevars
    return repr((code.co_code, counts, names, [*map(_bytecode, code.co_consts)]))


def _annotation(function: FunctionType, text: str, own: tuple[tuple[str, Any], ...]) -> Any:
    """What an annotation inside a function means. `own` are the function's locals that it names."""
    return evaluate(text, function.__globals__, {**enclosed(function), **dict(own)})


READS: dict[str, Callable[..., Any]] = {
    "name": _name,
    "global": _global,
    "attribute": getattr,
    "member": _member,
    "type": type,
    "source": _source,
    "defaults": lambda function: (function.__defaults__, function.__kwdefaults__),
    "annotations": annotations_of,
    "annotation": _annotation,
    "issubclass": issubclass,
    "truth": bool,
    "format": lambda value, template: template.format(value),
    "call": lambda function, *arguments: function(*arguments),
    **{
        name: lambda left, right, name=name: bool(getattr(operator, name)(left, right))
        for name in ("eq", "ne", "lt", "le", "gt", "ge")
    },
}
