"""Notices at every launch, in tens of nanoseconds a value, that a kernel's trace may have changed.

It compiles the steps into one expression, such as `names["RADIUS"] is radius and ...`. Only when
that is false is the trace replayed. Only our own names go into the expression's source.
"""

from __future__ import annotations

import ast
import contextlib
import enum
import functools
from collections.abc import Callable, Iterator, Sequence
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from .describing import Describer
from .reads import READS, UNDEFINED, is_library, is_library_module
from .trace import Replay, Replayed, Step

_Test = tuple[Any, ...]
"""A template, and the objects that go into it."""


class Watch:
    """Follows what one compiled form of a kernel was made from."""

    __slots__ = ("_kernel", "_steps", "holds")

    def __init__(self, kernel: FunctionType, steps: Sequence[Step], replay: Replay) -> None:
        self._kernel = kernel
        self._steps = steps if replay.change else replay.steps
        self.holds: Callable[[], bool] = _compiled(replay)
        """True if nothing has changed. False may mean only that an equal value has been bound."""

    def renew(self) -> bool:
        """Whether the trace is still the same. If so, `holds` follows the present objects."""
        replay = Replay(self._kernel, self._steps)
        if not replay.change:
            self.holds = _compiled(replay)
        return not replay.change


def _compiled(replay: Replay) -> Callable[[], bool]:
    objects: dict[str, Any] = {}
    names: dict[int, str] = {}
    tests = {"False": None} if replay.change else {}
    for step in replay.replayed:
        in_place = (test for value in step.mutable for test in _contents_tests(value))
        for template, *values in (*_tests(step), *in_place):
            for value in values:
                objects[names.setdefault(id(value), f"k{len(names)}")] = value
            tests[template.format(*(names[id(value)] for value in values))] = None
    exec(_code(" and ".join(tests) or "True"), objects)
    holds: Callable[[], bool] = objects["holds"]
    return holds


@functools.lru_cache(maxsize=256)
def _code(expression: str) -> CodeType:
    source = f"def holds():\n try: return {expression}\n except Exception: return False"
    return compile(source, "<gpubuild watch>", "exec")


def _tests(step: Replayed) -> Iterator[_Test]:
    first, *others = step.operands
    match step.read:
        case "name" | "global":
            yield _name_test(first, others[0], step.read == "name")
        case "attribute":
            yield from _attribute_tests(first, others[0], step.result)
        case "member":
            for base in first.__mro__:
                if is_library(base.__module__):
                    continue
                if others[0] in (members := vars(base)):
                    yield "{}[{}] is {}", members, others[0], members[others[0]]
                    break
                yield "{} not in {}", others[0], members
        case "type":
            yield "type({}) is {}", first, step.result
        case "source":
            yield "{}.__code__ is {}", first, first.__code__
        case "defaults":
            yield "{}.__defaults__ is {}", first, first.__defaults__
            yield "{}.__kwdefaults__ is {}", first, first.__kwdefaults__
        case "annotations":
            with contextlib.suppress(Exception):  # From Python 3.14 it may raise.
                for written in first.__annotations__.values():
                    yield from _annotation_tests(first, written)
        case "annotation":
            yield from _annotation_tests(first, others[0])
        case "call":
            yield "{}(*{}) == {}", first, others, step.result
        case _ if not all(isinstance(each, _CONSTANTS) for each in step.operands):
            yield "{}(*{}) == {}", READS[step.read], step.operands, step.result


_CONSTANTS = enum.Enum, type, tuple, int, float, str


def _name_test(function: FunctionType, name: str, may_be_enclosed: bool = True) -> _Test:
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if may_be_enclosed and name in cells:
        return "{}.cell_contents is {}", cells[name], READS["name"](function, name)
    if name in (names := function.__globals__):
        return "{}[{}] is {}", names, name, names[name]
    return "{} not in {}", name, names


def _attribute_tests(owner: object, name: str, value: object) -> Iterator[_Test]:
    if is_library_module(owner):
        return
    if isinstance(owner, enum.EnumType) and name in owner.__members__:
        return
    if isinstance(value, MethodType):  # Each read makes a new one.
        yield "getattr({}, {}) == {}", owner, name, value
    elif getattr(owner, name, UNDEFINED) is value:
        yield "getattr({}, {}) is {}", owner, name, value
    elif _is_data(value):  # A property computes it.
        yield "{}(getattr({}, {})) == {}", _text, owner, name, _text(value)
    else:
        yield ("False",)


def _is_data(value: object) -> bool:
    (describer := Describer(None)).describe(value)
    return len(describer.objects) == 1


def _text(value: object) -> str:
    return repr(value) if type(value) in (int, float) else Describer(None).describe(value).text


def _annotation_tests(function: FunctionType, written: object) -> Iterator[_Test]:
    """Tests of the names in an annotation that is still text."""
    if not isinstance(written, str):
        return
    try:
        nodes = [*ast.walk(ast.parse(written.strip(), mode="eval"))]
    except SyntaxError:
        return
    values: dict[ast.AST, Any] = {}
    for node in reversed(nodes):
        if isinstance(node, ast.Name):
            values[node] = READS["name"](function, node.id)
            yield _name_test(function, node.id)
        elif isinstance(node, ast.Attribute) and hasattr(values.get(node.value), node.attr):
            values[node] = getattr(values[node.value], node.attr)
            yield from _attribute_tests(values[node.value], node.attr, values[node])
        elif isinstance(node, ast.Constant):
            yield from _annotation_tests(function, node.value)


def _contents_tests(value: Any) -> Iterator[_Test]:
    if not isinstance(value, np.ndarray | np.void):
        yield "{} == {}", value, value.copy()
        return
    table, owners = np.asarray(value), [value]
    while isinstance(owners[-1].base, np.ndarray):
        owners.append(owners[-1].base)
    if not any(owner.flags.writeable for owner in owners):
        yield "not {}.flags.writeable", owners[-1]
    elif table.flags.c_contiguous:  # A `bytearray` compares with any buffer, by `memcmp`.
        yield "{} == {}", bytearray(table.tobytes()), table.reshape(-1).view(np.uint8).data
    else:
        yield "{}.tobytes() == {}", table, table.tobytes()
