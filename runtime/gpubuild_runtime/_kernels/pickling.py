"""Sends a kernel that other processes cannot import, such as a notebook's, by value.

joblib and Dask do that for plain functions, with cloudpickle. A kernel also needs its source text,
and the names that only its annotations use, which cloudpickle leaves behind.
"""

from __future__ import annotations

import ast
import functools
import io
import linecache
import marshal
import os
import pickle
import re
import sys
import typing
import uuid
import weakref
from collections.abc import Iterator, Mapping, Sequence
from types import CodeType
from typing import TYPE_CHECKING, Any

from .._language.layouts import is_record_class
from .._loading.source import file_lines

if TYPE_CHECKING:
    from .python_kernel import PythonKernel

_sent: weakref.WeakValueDictionary[tuple[str, int], PythonKernel] = weakref.WeakValueDictionary()


def by_value(kernel: PythonKernel, options: Mapping[str, Any]) -> tuple[Any, ...] | None:
    """What `__reduce__` gives, or None where the program has no cloudpickle that serves."""
    loaded = sys.modules.get("cloudpickle") or sys.modules.get("joblib.externals.cloudpickle")
    if loaded is None:
        return None
    function, names = kernel.definition, kernel.definition.__globals__
    files: set[str] = set()
    records: dict[Any, None] = {}

    class Pickler(loaded.Pickler):  # type: ignore[name-defined,misc]
        def reducer_override(self, value: object) -> Any:
            if isinstance(value, CodeType):  # cloudpickle would drop the name of its file.
                files.add(value.co_filename)
                return marshal.loads, (marshal.dumps(value),)
            if is_record_class(value) and value.__module__ == "__main__":
                records[value] = None
            return super().reducer_override(value)

    def parcel() -> bytes:
        sources = {file: lines for file in sorted(files) if (lines := file_lines(file, names))}
        used = {name for lines in sources.values() for name in _annotation_names(lines)}
        types = {name: names[name] for name in sorted(used & names.keys())}
        fields = {record: typing.get_type_hints(record) for record in [*records]}
        Pickler(stream := io.BytesIO()).dump((function, types, fields, sources, dict(options)))
        return stream.getvalue()

    seen, payload = -1, b""
    try:
        while seen < (seen := len(files) + len(records)):  # Each pass may meet more of both.
            payload = parcel()
    except (TypeError, pickle.PicklingError):  # A script's workers can still import it.
        return None
    token = _process(), id(kernel)
    _sent[token] = kernel
    return _receive, (token, payload)


def _annotation_names(lines: Sequence[str]) -> Iterator[str]:
    for node in ast.walk(ast.parse("".join(lines))):
        if annotation := getattr(node, "annotation", None) or getattr(node, "returns", None):
            yield from re.findall(r"(?<![\w.])\w+", ast.unparse(annotation))


def _process() -> str:
    return _name_of_process(os.getpid())


@functools.cache
def _name_of_process(pid: int) -> str:
    return uuid.uuid4().hex


def _receive(token: tuple[str, int], payload: bytes) -> PythonKernel:
    return (token[0] == _process() and _sent.get(token)) or _made_again(payload)


@functools.lru_cache(maxsize=128)  # So that a worker compiles once, and not once for each task.
def _made_again(payload: bytes) -> PythonKernel:
    from .python_kernel import PythonKernel

    function, types, fields, sources, options = pickle.loads(payload)
    function.__globals__.update(types)
    for record, hints in fields.items():  # As text, they would be looked up in the worker's module.
        record.__annotations__ = hints
    for file, lines in sources.items():
        linecache.cache[file] = len("".join(lines)), None, list(lines), file
    made = PythonKernel(function, **options)
    made._home, made._makers = function.__globals__, {function.__code__.co_filename}
    return made
