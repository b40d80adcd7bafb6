"""A Python kernel's trace: what its frontend read and decided, in order, for a launch to replay.

    ["name", [{"object": 0}, "SETTINGS"], "an object"]        It becomes object 1. The kernel is 0.
    ["attribute", [{"object": 1}, "gain"], "1.5", {...}]
    ["truth", [{"object": 1}], "True"]

Each step is a read of `reads.READS`, its operands, and a description of its result. If all results
are described as they were, translating the kernel again would give the same code.
"""

from __future__ import annotations

import enum
import importlib
import operator
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from .._language.names import Position
from .describing import NOT_DEFINED, TABLE, Annotation, Describer, Description, union_of_classes
from .reads import READS, digest, is_library, is_library_module

Step = list[Any]

_SYMBOLS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


class _Untraced(Exception):
    """An operand was made by the frontend, from what the trace already holds."""


def _described(
    describer: Describer, read: str, result: Any, skipped: Collection[int] = ()
) -> Description:
    return describer.describe(Annotation(result) if "annotation" in read else result, skipped)


class Recorder:
    """Makes a frontend's reads, and keeps those whose results the program can change."""

    def __init__(self, kernel: FunctionType) -> None:
        self.steps: list[Step] = []
        self._describer = Describer(kernel)
        self._results: dict[str, Any] = {}

    def read(self, read: str, *operands: Any) -> Any:
        """The result of a read. One that is repeated gives the first result again."""
        try:
            encoded = [self._encode(operand) for operand in operands]
        except _Untraced:
            return READS[read](*operands)
        if "{'object'" not in (key := f"{read}{encoded}"):
            return READS[read](*operands)
        if key not in self._results:
            result = self._results[key] = READS[read](*operands)
            if not (read == "attribute" and _is_fixed(operands[0], result)):
                self._add(read, encoded, _described(self._describer, read, result))
        return self._results[key]

    def _add(self, read: str, operands: list[Any], found: Description) -> None:
        details: dict[str, Any] = {"stand_ins": found.stand_ins} if found.stand_ins else {}
        if floats := found.floats:
            details |= {"form": digest("".join(found.form)), "floats": [f.sketch() for f in floats]}
        self.steps.append([read, operands, found.text, *([details] if details else [])])

    def _encode(self, value: Any) -> Any:
        kind = type(value)
        if kind is str or kind is bool or value is None:
            return value
        if (number := self._describer.numbers.get(id(value))) is not None:
            return {"object": number}
        if isinstance(value, enum.Enum):
            is_named = value._name_ in kind.__members__
            key = value._name_ if is_named else self._encode(value._value_)
            return {"member": [self._encode(kind), key]}
        if isinstance(value, int | float):
            return {"int": hex(value)} if isinstance(value, int) else {"float": value.hex()}
        if kind is tuple:
            return {"tuple": [self._encode(item) for item in value]}
        if classes := union_of_classes(value):
            return self._encode(classes)
        if isinstance(value, np.dtype) and not value.names:
            return {"dtype": value.name if value.isbuiltin == 2 else value.str}  # 2 is ml_dtypes.
        if isinstance(value, type) and is_library(value.__module__):
            place = [value.__module__.partition("._")[0], value.__qualname__]
            if getattr(importlib.import_module(place[0]), place[1], None) is value:
                return {"library": place}
        raise _Untraced


def _is_fixed(owner: object, value: object) -> bool:
    """Whether an attribute is a library's function or type, such as `math.sin`."""
    return is_library_module(owner) and (callable(value) or isinstance(value, Position))


@dataclass(frozen=True)
class Replayed:
    """One step, as it has just come out."""

    read: str
    operands: Sequence[Any]
    result: Any
    mutable: Sequence[Any]


class Replay:
    """Makes a trace's reads again, up to the first whose result has changed."""

    def __init__(self, kernel: FunctionType, steps: Sequence[Step]) -> None:
        self.change = ""
        """What has changed, if anything has by more than rounding."""
        self.rounding = ""
        """The first floats that differ only as they may on another machine."""
        self.steps: list[Step] = []
        """The trace of this process, in which no rounding is forgiven."""
        self.replayed: list[Replayed] = []
        self._describer = Describer(kernel)
        self._names: list[tuple[str, str]] = [("", "")]
        """For each object, an expression for it, and the helper that has that expression."""
        for step in steps:
            self._replay(*step)
            if self.change:
                break

    def _replay(self, read: str, encoded: list[Any], old: str, details: Any = None) -> None:
        details = details or {}
        subject = self._subject(read, encoded)
        if read not in READS:
            self.change = "a newer gpubuild built it, so upgrade gpubuild"
            return
        try:
            operands = [self._decode(each) for each in encoded]
            result = READS[read](*operands)
        except Exception as error:
            self.change = f"reading {_quoted(*subject)} raises {type(error).__name__}: {error}"
            return
        skipped = details.get("stand_ins", ())
        found = _described(self._describer, read, result, skipped)
        self._names += [subject] * (len(self._describer.objects) - len(self._names))
        self.steps.append([read, encoded, new := found.text, {"stand_ins": skipped}])
        self.replayed.append(Replayed(read, operands, result, found.mutable))
        if new == old or (read == "source" and _cannot_compare(old, new)):
            return
        message = _message(read, *subject, old, new)
        if details.get("form") == digest("".join(found.form)) and all(
            floats.are_near(sketch)
            for floats, sketch in zip(found.floats, details["floats"], strict=True)
        ):
            self.rounding = self.rounding or message
        else:
            self.change = message

    def _decode(self, encoded: Any) -> Any:
        match encoded:
            case {"object": number}:
                return self._describer.objects[number]
            case {"member": [kind, str() as name]}:
                return self._decode(kind)[name]
            case {"member": [kind, value]}:
                return self._decode(kind)(self._decode(value))
            case {"int": text}:
                return int(text, 16)
            case {"float": text}:
                return float.fromhex(text)
            case {"tuple": items}:
                return tuple(map(self._decode, items))
            case {"dtype": text}:
                return np.dtype(text)
            case {"library": [module, name]}:
                return operator.attrgetter(name)(importlib.import_module(module))
        return encoded

    def _shown(self, encoded: Any) -> tuple[str, str]:
        match encoded:
            case {"object": number}:
                value = self._describer.objects[number]
                is_class = isinstance(value, type)
                return (value.__name__, "") if is_class else self._names[number]
            case {"member": [kind, str() as name]}:
                return f"{self._shown(kind)[0]}.{name}", ""
            case {"library": [_, name]}:
                return name, ""
            case {"int": _} | {"float": _} | str():
                return repr(self._decode(encoded)), ""
        return "...", ""

    def _subject(self, read: str, encoded: list[Any]) -> tuple[str, str]:
        """An expression for a step's result, and the helper that it stands in."""
        first, user = self._shown(encoded[0])
        if read in ("name", "global", "annotation"):
            return encoded[1], first
        if read in ("attribute", "member"):
            return f"{first}.{encoded[1]}", user
        if read in ("source", "defaults", "annotations"):
            return first, user
        others = [self._shown(each)[0] for each in encoded[1:]]
        if read in _SYMBOLS:
            return f"{first} {_SYMBOLS[read]} {others[0]}", user
        if read == "call":
            return f"{first}({', '.join(others)})", user
        return f"{'bool' if read == 'truth' else read}({', '.join([first, *others])})", user


def _cannot_compare(old: str, new: str) -> bool:
    """Whether a function has no source here, and the build did not leave this Python's bytecode."""
    (was, *built), (state, python, *_) = old.strip("'").split(), new.strip("'").split()
    is_unread = state == "frozen" or state == was == "generated"
    return is_unread and built[0] != python


def _quoted(expression: str, user: str) -> str:
    return f"`{expression}`" + (f", which `{user}` uses," if user else "")


def _message(read: str, expression: str, user: str, old: str, new: str) -> str:
    subject = _quoted(expression, user)
    if read == "source" and new.startswith("'edited"):
        file = f"the file of {subject}" if expression else "its file"
        return f"{file} changed after it was imported"
    if read == "source":
        return f"the source of {subject} changed" if expression else "its source changed"
    if read in ("defaults", "annotations"):
        whose = f"the {read} of {subject}" if expression else f"its {read}"
        return f"{whose} were {old} and are now {new}"
    if NOT_DEFINED in (old, new):
        return f"{subject} is {'now' if old == NOT_DEFINED else 'no longer'} defined"
    if old.startswith(TABLE) and new.startswith(TABLE):
        return f"the table {subject} changed"
    return f"{subject} was {old} and is now {new}"
