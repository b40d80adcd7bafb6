"""Tells from a file's text whether importing it makes kernels, so that no other is imported.

It uses `gb.kernel` itself, or its top level calls a factory from elsewhere in the project. Every
file is asked about at every build, so this uses patterns and not a parser.
"""

from __future__ import annotations

import functools
import importlib.util
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ._limits import LARGEST_SOURCE

_PROSE = re.compile(r'""".*?"""|\'\'\'.*?\'\'\'|"[^"\n]*"|\'[^\'\n]*\'|#[^\n]*', re.DOTALL)
_IMPORT = re.compile(r"^[ \t]*(?:from\s+([\w.]+)\s+)?import\s+(\([^)]*\)|[^\n;]*)", re.MULTILINE)
_FUNCTION = re.compile(r"^([ \t]*)def (\w+).*\n((?:(?:\1[ \t)].*|[ \t]*)\n)*)", re.MULTILINE)
_CALL = re.compile(r"(?:@\s*([\w.]+)|(?<![\w.])([\w.]+)\()")


def _text_of(path: Path) -> str:
    """A file's text. Of one that is too large to hold kernels, only enough to see if it tries."""
    data = path.read_bytes() if path.stat().st_size <= LARGEST_SOURCE else _ends_of(path)
    try:
        return importlib.util.decode_source(data)
    except (SyntaxError, ValueError, LookupError):  # Importing it will say what is wrong.
        return data.decode("utf-8-sig", "replace")


def _ends_of(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(1 << 20)
        file.seek(-(1 << 20), os.SEEK_END)
        return start + b"\n" + file.read()


class _Module:
    """What a file imports, defines and calls."""

    def __init__(self, path: Path) -> None:
        self.path = path
        text = _text_of(path)
        self.text = _PROSE.sub("''", text).replace("\\\n", " ") + "\n"
        self.imports: dict[str, str] = {}
        """The dotted name that each name stands for. Relative ones start with dots."""
        self.stars: list[str] = []
        for origin, names in _IMPORT.findall(self.text):
            prefix = origin if origin.endswith(".") or not origin else f"{origin}."
            for name, *alias in filter(None, map(str.split, names.strip("()").split(","))):
                if name == "*":
                    self.stars.append(prefix)
                elif alias or origin:
                    self.imports[alias[-1] if alias else name] = prefix + name
                else:
                    self.imports[name.partition(".")[0]] = name.partition(".")[0]

    @functools.cached_property
    def functions(self) -> dict[str, str]:
        return {name: body for _, name, body in _FUNCTION.findall(self.text)}

    @functools.cached_property
    def assignments(self) -> dict[str, str]:
        return dict(re.findall(r"^(\w+) *= *(.*)", self.text, re.MULTILINE))

    @functools.cached_property
    def top_level_calls(self) -> set[str]:
        return _calls(_FUNCTION.sub("", self.text))

    def uses_decorator(self, text: str) -> bool:
        if "kernel" not in self.text:
            return False
        packages = {"gb", *(n for n, target in self.imports.items() if target == "gpubuild")}
        names = [f"{package}.kernel" for package in packages]
        names += [name for name, target in self.imports.items() if target == "gpubuild.kernel"]
        names += ["kernel"] * ("gpubuild." in self.stars)
        text = _IMPORT.sub("", text)
        return any(re.search(rf"(?<![\w.]){re.escape(name)}\b", text) for name in names)


def _calls(text: str) -> set[str]:
    return {decorator or called for decorator, called in _CALL.findall(text)}


@functools.lru_cache(maxsize=8192)
def _read(path: Path, _stamp: object) -> _Module:
    return _Module(path)


def _module(path: Path) -> _Module:
    status = os.stat(path)
    return _read(path, (status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino))


def _resolve(module: _Module, dotted: str, roots: Sequence[Path]) -> Iterator[tuple[Path, str]]:
    """The project's files that a dotted name may be defined in, each with the rest of the name."""
    parts = dotted.lstrip(".").split(".")
    if level := len(dotted) - len(dotted.lstrip(".")):
        roots = module.path.parents[level - 1 : level]
    for root in roots:
        if not level and not any(os.path.exists(root / f"{parts[0]}{end}") for end in ("", ".py")):
            continue
        for count in range(len(parts)):
            stem = root.joinpath(*parts[:count])
            for path in (stem / "__init__.py", Path(f"{stem}.py")):
                if os.path.isfile(path):
                    yield path, ".".join(parts[count:])


def _is_factory(module: _Module, name: str, roots: Sequence[Path], seen: set[object]) -> bool:
    """Whether calling a dotted name in a module may make a kernel."""
    if (module.path, name) in seen or len(name) > 200:
        return False
    seen.add((module.path, name))
    first, dot, rest = name.partition(".")
    if first in module.imports:
        targets = [module.imports[first] + dot + rest]
    elif body := module.functions.get(name.rpartition(".")[2]) or module.assignments.get(name):
        return module.uses_decorator(body) or any(
            _is_factory(module, called, roots, seen) for called in _calls(body)
        )
    else:
        targets = [prefix + name for prefix in module.stars]
    return "gpubuild.kernel" in targets or any(
        _is_factory(_module(path), inner, roots, seen)
        for target in targets
        for path, inner in _resolve(module, target, roots)
    )


def makes_kernels(path: Path, roots: Sequence[Path]) -> bool:
    module = _module(path)
    seen: set[object] = set()
    return module.uses_decorator(module.text) or any(
        _is_factory(module, called, roots, seen) for called in module.top_level_calls
    )


def statement_makes_kernels(path: Path, text: str, roots: Sequence[Path]) -> bool:
    """Whether running one statement of a file may make a kernel."""
    module, text = _module(path), _PROSE.sub("''", text)
    seen: set[object] = set()
    return module.uses_decorator(text) or any(
        _is_factory(module, called, roots, seen) for called in _calls(text)
    )
