"""Describes the result of a read as text that is the same on every Python and every machine.

Data is described by its contents. A function, a class, a module or any other object only gets a
number, by which later reads name it, so an attribute that no kernel reads may change freely. Wheels
hold these texts, so changing how one is written makes those wheels stale.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import json
import sys
import typing
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from types import FunctionType, MethodType, ModuleType, NoneType, UnionType
from typing import Any

import numpy as np

from .._format.datatypes import datatype_to_json
from .._language.layouts import datatype_of, field_names, is_record_class, is_structured
from .._language.names import Position
from .reads import UNDEFINED, digest, is_library, is_library_module
from .rounding import Floats

TABLE, NOT_DEFINED = "a table", "not defined"
MAX_ITEMS, LARGEST_TABLE = 1 << 19, 64 << 20
"""A frontend refuses a larger value, so its contents are not worth the time to describe."""


@dataclass(frozen=True)
class Annotation:
    """Marks a value of which only its meaning as an annotation counts."""

    hint: Any


class _Text(str):
    """A piece of a description, among the values that are still to be described."""


_NO_TYPE = _Text("not a kernel type")


@dataclass
class Description:
    """What is known of one value."""

    exact: list[str] = field(default_factory=list)
    form: list[str] = field(default_factory=list)
    """The same pieces without their finite floats."""
    tables: list[Floats] = field(default_factory=list)
    scalars: list[Any] = field(default_factory=list)
    has_record: bool = False
    stand_ins: list[int] = field(default_factory=list)
    """The positions, among its parts, of those that came from a library that the build lacked."""
    mutable: list[Any] = field(default_factory=list)
    """Its lists, tables and other parts that can change in place."""

    @property
    def text(self) -> str:
        text = "".join(self.exact)
        return text if len(text) <= 120 else f"{text[:80]}... ({digest(text)})"

    @property
    def floats(self) -> list[Floats]:
        if not self.scalars:
            return self.tables
        return [*self.tables, Floats(np.array(self.scalars), not self.has_record)]

    def add(self, text: str, form: str | None = None) -> None:
        self.exact.append(text)
        self.form.append(text if form is None else form)


def _listed(opening: str, items: Iterable[Any], closing: str = ")") -> Iterator[Any]:
    yield _Text(opening)
    for position, item in enumerate(items):
        yield from (_Text(", "), item) if position else (item,)
    yield _Text(closing)


def _named(items: Iterable[tuple[str, Any]]) -> Iterator[Any]:
    for position, (name, item) in enumerate(items):
        yield from (_Text(f"{', ' if position else ''}{name}: "), item)


class Describer:
    """Describes values, and numbers the objects in them in the order that it meets them."""

    def __init__(self, first: object) -> None:
        self.objects: list[Any] = [first]
        self.numbers = {id(first): 0}

    def describe(self, value: Any, skipped: Collection[int] = ()) -> Description:
        """`skipped` are the `stand_ins` of the description that this will be compared with."""
        found, pending, position = Description(), [value], 0
        if _is_too_large(value):
            pending = [_Text("too large")]
        while pending and position + len(pending) < 8 * MAX_ITEMS:
            if type(value := pending.pop()) is _Text:
                found.add(value)
                continue
            position += 1
            if position in skipped or getattr(type(value), "_stands_in", False):
                found.stand_ins.append(position)
                found.add("from a missing module")
            else:
                pending += reversed([*self._parts(value, found)])
        return found

    def _parts(self, value: Any, found: Description) -> Iterable[Any]:
        """Texts, and values that are still to be described, that together describe a value."""
        kind = type(value)
        if kind is Annotation:
            return _annotation(value.hint)
        if isinstance(value, enum.Enum):
            is_named = value._name_ in kind.__members__
            return kind, _Text(f".{value._name_}" if is_named else f"({value._value_})")
        if (data := _data(value, found)) is not None:
            return data if is_library(kind.__module__) else (kind, *data)
        if name := _library_name(value):
            return (_Text(name),)
        if typing.get_origin(value) or kind.__name__ == "TypeAliasType":
            classes = union_of_classes(value)
            return _listed("any of (", classes) if classes else _annotation(value)
        if id(value) in self.numbers:
            name = value.__name__ if isinstance(value, type | FunctionType) else "the object"
            return (_Text(f"{name} #{self.numbers[id(value)]}"),)
        self.numbers[id(value)] = len(self.objects)
        self.objects.append(value)
        return _object(value)


def _is_too_large(value: Any) -> bool:
    pending: list[Any] = [(value,)]
    count = 0
    while pending and count <= MAX_ITEMS:
        items = pending.pop()
        count += len(items)
        items = items.values() if isinstance(items, dict) else items
        pending += [item for item in items if isinstance(item, (tuple, list, dict))]
    return count > MAX_ITEMS


def _data(value: Any, found: Description) -> Iterable[Any] | None:
    """The parts of a value that has no identity, or None for any other."""
    if isinstance(value, float | np.floating):
        name, number = str(value.dtype) if isinstance(value, np.floating) else "", float(value)
        found.scalars.append(value if name else number)
        text = f"{name}({number!r})" if name else repr(number)
        found.add(text, f"{name}?" if number - number == 0 else text)
        return ()
    if isinstance(value, np.ndarray | np.void):
        return _table(value, found)
    if isinstance(value, np.generic):
        return (_Text(f"{value.dtype}({value.item()!r})"),)
    if isinstance(value, int) and not isinstance(value, bool):
        return (_Text(hex(value) if value.bit_length() > 256 else int(value)),)
    if isinstance(value, list | dict | set | bytearray):
        found.mutable.append(value)
    for plain in (bool, str, complex, range, NoneType, bytes, bytearray):
        if isinstance(value, plain):
            return (_Text(plain.__repr__(value)),)  # type: ignore[call-arg]
    if isinstance(value, np.dtype):
        return (_Text(f"dtype({value})"),)
    if isinstance(value, tuple | list):
        found.has_record |= is_record_class(type(value))
        return _listed("(", value) if isinstance(value, tuple) else _listed("[", value, "]")
    if isinstance(value, frozenset | set):
        return _listed("{", sorted(value, key=repr), "}")
    if isinstance(value, dict):
        return _listed("{", value.items(), "}")
    if isinstance(value, slice):
        return _listed("slice(", (value.start, value.stop, value.step))
    return (_Text(NOT_DEFINED),) if value is UNDEFINED else None


def _table(table: Any, found: Description) -> tuple[()]:
    found.add(f"{TABLE} of {table.dtype} {table.shape} ")
    if table.dtype.hasobject or table.nbytes > LARGEST_TABLE:
        return ()
    found.mutable.append(table)
    columns = [np.asarray(table)]
    for column in columns:
        if column.dtype.names:  # The padding between fields is arbitrary.
            columns += (column[name] for name in column.dtype.names)
        elif column.dtype.kind == "f" and column.size:
            found.tables.append(Floats(column))
            special = np.packbits([np.isnan(column), column == np.inf, column == -np.inf])
            found.add(digest(column.tobytes()), digest(special.tobytes()))
        else:
            found.add(digest(column.tobytes()))
    return ()


def _library_name(value: Any) -> str:
    """The name of a function or a class of Python's, NumPy's or gpubuild's, or nothing."""
    if isinstance(value, np.ufunc):
        return f"numpy.{value.__name__}"
    if isinstance(value, Position) or value is NotImplemented or value is ...:
        return repr(value)
    if not callable(value) or typing.get_origin(value) or isinstance(value, enum.EnumType):
        return ""
    if isinstance(value, MethodType) or is_record_class(value):
        return ""
    module, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
    if not (isinstance(name, str) and is_library(module)):
        return ""
    if isinstance(value, type) and getattr(sys.modules.get(str(module)), name, None) is not value:
        return ""  # The library only made it, as `make_dataclass` does.
    return f"{str(module).partition('.')[0].lstrip('_')}.{name}".removeprefix("builtins.")


def union_of_classes(value: Any) -> tuple[type, ...]:
    """The classes of `A | B`, or nothing for any other value."""
    parts = typing.get_args(value) if typing.get_origin(value) in (typing.Union, UnionType) else ()
    return parts if all(isinstance(part, type) for part in parts) else ()


def _object(value: Any) -> Iterable[Any]:
    """The parts of an object that a frontend sees without a read of their own."""
    match value:
        case FunctionType():
            return (_Text("a function"),)
        case ModuleType():
            return (
                _Text(f"the module {value.__name__}" if is_library_module(value) else "a module"),
            )
        case MethodType():
            return _listed("a method (", (value.__func__, value.__self__))
        case functools.partial():
            return _listed("partial(", (value.func, value.args, value.keywords))
        case property():
            return _listed("a property (", (value.fget,))
        case typing.TypeVar():
            return _listed(f"{value.__name__} of (", map(Annotation, value.__constraints__))
        case typing.NewType():
            return (_Text("a NewType"),)
        case enum.EnumType():
            bases = (int, float, str, enum.Flag)
            base = "".join(f"{each.__name__}, " for each in bases if issubclass(value, each))
            members: Any = value.__members__.items()
            values = _named((name, member._value_) for name, member in members)
            return _Text(f"{value.__name__}({base}"), *values, _Text(")")
        case type() if is_record_class(value):
            return _record_class(value)
        case type():
            return (_Text(f"the class {value.__name__}{_scalar_name(value) and ' of integers'}"),)
    return (_Text("an object"),)


def _record_class(kind: Any) -> Iterator[Any]:
    hints = {}
    with contextlib.suppress(Exception):  # Then a frontend does not use them either.
        hints = typing.get_type_hints(kind)
    yield _Text(f"{kind.__name__}(")
    yield from _named((name, Annotation(hints.get(name))) for name in field_names(kind))
    yield _Text(")")
    if dataclasses.is_dataclass(kind):
        yield from _listed(" with (", _dataclass_options(kind))
        return
    bases = tuple(filter(is_record_class, kind.__bases__))
    if bases or kind._field_defaults:
        has_new = bool(bases) and "__new__" in vars(kind)
        yield from _listed(" with (", (tuple(kind._field_defaults.items()), bases, has_new))


def _dataclass_options(kind: Any) -> Iterator[Any]:
    options = kind.__dataclass_params__
    yield options.init, options.eq, options.order
    for each in dataclasses.fields(kind):
        defaults = (d for d in (each.default, each.default_factory) if d is not dataclasses.MISSING)
        yield each.init, each.kw_only, each.compare, *defaults


def _scalar_name(kind: Any) -> str:
    try:
        if is_structured(kind):
            return json.dumps(datatype_to_json(datatype_of(kind)))
        return kind.__name__ if kind is int or kind is float else str(datatype_of(kind))
    except (TypeError, ValueError):
        return ""


def _annotation(hint: Any) -> Iterable[Any]:
    """One that means nothing in a kernel may name a missing library, or differ by version."""
    if isinstance(hint, dict):
        return _named(
            (name, Annotation(each))
            for name, each in sorted(hint.items(), key=lambda item: str(item[0]))
        )
    hint = None if hint is NoneType else hint
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if type(hint).__name__ == "TypeAliasType":
        return _annotation(hint.__value__)
    if origin is typing.Annotated or origin is typing.Final:
        return _annotation(arguments[0])
    if origin in (typing.Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        inner = [*_annotation(arguments[arguments[0] is NoneType])]
        return inner if inner[0] is _NO_TYPE else (*inner, _Text(" | None"))
    if origin in (typing.Union, UnionType):
        sides = [[*_annotation(side)] for side in arguments]
        is_known = all(side[0] is not _NO_TYPE for side in sides)
        return _listed("Union[", map(Annotation, arguments), "]") if is_known else (_NO_TYPE,)
    if field_names(origin):
        return origin, *_listed("[", map(Annotation, arguments), "]")
    if origin is typing.Literal:
        return _listed("Literal[", arguments, "]")
    if origin and (origin is tuple or origin.__module__.startswith("gpubuild_runtime")):
        return _listed(f"{origin.__name__}[", map(Annotation, arguments), "]")
    if (
        hint is ...
        or isinstance(hint, typing.TypeVar | enum.EnumType | None)
        or is_record_class(hint)
    ):
        return (hint,)
    name = _scalar_name(hint)
    return (_Text(name) if name else _NO_TYPE,)
