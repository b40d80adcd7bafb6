"""Kernels as JSON, for caches and for passing between processes of one gpubuild version.

The result's "code" holds all that decides what the kernel does. Source places are apart from it, so
that a kernel which only moved has the same "code".
"""

from __future__ import annotations

import base64
import struct
from collections.abc import Callable
from typing import Any

from gpubuild_runtime._format.datatypes import (
    DataType,
    Record,
    Scalar,
    datatype_from_json,
    datatype_to_json,
)
from gpubuild_runtime._format.manifest import State
from gpubuild_runtime._format.passing import Passing

from . import _nodes as n
from ._verify import InvalidIR

# Each statement's fields in order. `location` is left out: it comes last, or before a flag.
# t: a temp; r: a temp or None; v: a value; x: a variable; l: a label; T and V: several;
# s: a string; f: a flag; a: an address; b: a body; u: an unrolling hint.
_LAYOUTS: dict[type, str] = {
    n.Apply: "rsV",
    n.Read: "tx",
    n.Write: "xv",
    n.Load: "taf",
    n.Store: "avf",
    n.Atomic: "tsaVff",
    n.If: "vbb",
    n.Block: "lb",
    n.Loop: "lbfu",
    n.Forall: "lTVbf",
    n.Break: "l",
    n.Continue: "l",
    n.Return: "V",
    n.Check: "vsV",
    n.Print: "sV",
}
_FIELDS: dict[type, list[tuple[str, str]]] = {
    kind: list(
        zip((f for f in vars(kind)["__match_args__"] if f != "location"), codes, strict=True)
    )
    for kind, codes in _LAYOUTS.items()
}
_KINDS = {kind.__name__: kind for kind in _LAYOUTS}
_VALUES = n.Temp, n.Const, n.Allocation


def kernel_to_json(kernel: n.Kernel) -> dict[str, Any]:
    """A kernel as plain data. Kernels that are built in the same way give equal data."""
    numbers: dict[object, int] = {}
    objects: list[Any] = []
    places: dict[tuple[Any, ...], int] = {}
    known_places: dict[int, int] = {}

    def place(at: n.Location) -> int:
        if id(at) not in known_places:  # Hashing a location would walk its chain of calls.
            caller = at.caller and place(at.caller)
            key = at.path, at.line, at.column, at.end_column, at.function, caller
            known_places[id(at)] = places.setdefault(key, len(places))
        return known_places[id(at)]

    def number(thing: Any) -> int | None:
        if thing is not None and thing not in numbers:
            numbers[thing] = len(objects)
            objects.append(_object_to_json(thing))
        return numbers.get(thing)

    def body(statements: n.Body) -> list[Any]:
        encoded = []
        for statement in statements:
            order.append(place(statement.location))
            fields = _FIELDS[type(statement)]
            values = [encoders[code](getattr(statement, name)) for name, code in fields]
            encoded.append([type(statement).__name__, *values])
        return encoded

    encoders: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys("trvxl", number),
        **dict.fromkeys("TV", lambda things: [number(thing) for thing in things]),
        **dict.fromkeys("sfu", lambda plain: plain),
        "a": lambda address: [number(address.base), number(address.index), address.offset],
        "b": body,
    }
    order = [place(kernel.location)]
    code = {
        "name": kernel.name,
        "parameters": [
            [
                *(p.name, datatype_to_json(p.type), p.kind, encoders["T"](p.slots), p.alignment),
                *(p.state and p.state.to_json(), p.restrict, p.optional),
                *(p.inside and list(p.inside), p.default, p.passing.to_json()),
            ]
            for p in kernel.parameters
        ],
        "body": body(kernel.body),
        "objects": objects,
        "results": [scalar.value for scalar in kernel.results],
        "returns_tuple": kernel.returns_tuple,
        **({"complex_results": list(kernel.complex_results)} if kernel.complex_results else {}),
        "index": kernel.index.value,
        "block": kernel.block and list(kernel.block),
        "exact": kernel.exact,
        "lenient_barriers": kernel.lenient_barriers,
        "checked": kernel.checked,
        "hints": _hints_to_json(kernel.hints),
    }
    return {
        "code": code,
        "places": [*map(list, places)],
        "order": order,
        "doc": kernel.doc,
        "origin": dict(kernel.origin),
    }


def kernel_from_json(data: dict[str, Any]) -> n.Kernel:
    """The inverse of `kernel_to_json`. It raises `InvalidIR` for data of the wrong form.

    Data of the right form may still break a rule that `verify` checks.
    """
    try:
        return _kernel_from_json(data)
    except (LookupError, TypeError, ValueError, RecursionError, struct.error) as error:
        message = f"a kernel's JSON is damaged: {type(error).__name__}: {error!s:.200}"
        raise InvalidIR(message, n.Location("an unknown place")) from None


def _of(thing: Any, *kinds: type) -> Any:
    if type(thing) not in kinds:
        raise TypeError(f"found {type(thing).__name__} in place of {kinds[0].__name__}")
    return thing


def _size(number: Any, least: int = 0) -> int:
    if type(number) is not int or not least <= number < 1 << 63:
        raise ValueError(f"{number!r:.40} is not an integer from {least} up")
    return number


def _kernel_from_json(data: dict[str, Any]) -> n.Kernel:
    code = data["code"]
    objects = dict(enumerate(_object_from_json(*item) for item in code["objects"]))
    table: dict[int, n.Location] = {}
    for path, line, column, end_column, function, caller in data["places"]:
        numbers = _of(line, int), _of(column, int), _of(end_column, int)
        above = None if caller is None else table[caller]
        table[len(table)] = n.Location(_of(path, str), *numbers, _of(function, str), above)
    places = [table[number] for number in reversed(data["order"])]

    def body(encoded: list[Any]) -> n.Body:
        statements = []
        for name, *values in encoded:
            kind, location = _KINDS[name], places.pop()
            fields = zip(_FIELDS[kind], values, strict=True)
            statements.append(
                kind(location=location, **{f: decoders[c](v) for (f, c), v in fields})
            )
        return tuple(statements)

    def value(number: int) -> Any:
        return _of(objects[number], *_VALUES)

    def temp(number: int) -> Any:
        return _of(objects[number], n.Temp)

    def parameter(name: str, datatype: Any, kind: Any, slots: Any, *rest: Any) -> n.Parameter:
        alignment, state, restrict, optional, inside, default, passing = rest
        if kind not in ("value", "array", "pointer"):
            raise ValueError(f"{kind!r:.40} is not a kind of parameter")
        return n.Parameter(
            _of(name, str),
            _datatype_from_json(datatype),
            kind,
            tuple(map(temp, slots)),
            _size(alignment),
            None if state is None else State.from_json(state),
            restrict=bool(restrict),
            optional=bool(optional),
            inside=None if inside is None else (_size(inside[0]), _size(inside[1])),
            default=None if default is None else _of(default, str),
            passing=Passing.from_json(_of(passing, dict)),
        )

    decoders: dict[str, Callable[[Any], Any]] = {
        "t": temp,
        "r": lambda number: None if number is None else temp(number),
        "v": value,
        "x": lambda number: _of(objects[number], n.Variable),
        "l": lambda number: _of(objects[number], n.Label),
        "T": lambda numbers: tuple(map(temp, numbers)),
        "V": lambda numbers: tuple(map(value, numbers)),
        "s": lambda text: _of(text, str),
        "f": bool,
        "u": lambda hint: hint if hint in (None, "full") else _size(hint, 1),
        "a": lambda address: n.Address(value(address[0]), value(address[1]), _size(address[2])),
        "b": body,
    }
    return n.Kernel(
        location=places.pop(),
        name=_of(code["name"], str),
        parameters=tuple(parameter(*each) for each in code["parameters"]),
        body=body(code["body"]),
        results=tuple(map(Scalar, code["results"])),
        returns_tuple=bool(code["returns_tuple"]),
        complex_results=tuple(map(_size, code.get("complex_results", ()))),
        index=Scalar(code["index"]),
        block=None if code["block"] is None else tuple(map(_size, code["block"])),  # type: ignore[arg-type]
        exact=bool(code["exact"]),
        lenient_barriers=bool(code["lenient_barriers"]),
        checked=bool(code["checked"]),
        hints=_hints_from_json(*code["hints"]),
        doc=_of(data["doc"], str),
        origin=_of(data["origin"], dict),
    )


def _hints_to_json(hints: n.Hints) -> list[Any]:
    stores = hints.non_temporal
    return [
        hints.is_scheduled,
        [stores.condition, *stores.arrays] if stores else [],
        hints.is_fallback,
        hints.max_block,
        hints.min_blocks,
    ]


def _hints_from_json(is_scheduled: Any, stores: Any, is_fallback: Any, *bounds: Any) -> n.Hints:
    slots = tuple(map(_size, stores))
    non_temporal = n.NonTemporal(slots[0], slots[1:]) if slots else None
    max_block, min_blocks = (bound and _size(bound) for bound in bounds)
    return n.Hints(bool(is_scheduled), non_temporal, bool(is_fallback), max_block, min_blocks)


def _datatype_from_json(data: Any) -> DataType:
    datatype = datatype_from_json(data)
    pending = [datatype]
    while pending:
        if isinstance(record := pending.pop(), Record):
            _of(record.name, str), _size(record.size), _size(record.alignment, 1)
            for field in record.fields:
                (
                    _of(field.name, str),
                    _size(field.offset),
                    _size(0 if field.count is None else field.count),
                )
                pending.append(field.type)
    return datatype


def _type_to_json(kind: n.Type) -> Any:
    if isinstance(kind, Scalar):
        return kind.value
    return [datatype_to_json(kind.element), kind.space.value]


def _type_from_json(data: Any) -> Any:
    if isinstance(data, str):
        return Scalar(data)
    return n.Pointer(_datatype_from_json(data[0]), n.Space(data[1]))


def _object_to_json(thing: n.Value | n.Variable | n.Label) -> list[Any]:
    match thing:
        case n.Temp(kind, name) | n.Variable(kind, name):
            return [type(thing).__name__, name, _type_to_json(kind)]
        case n.Label(name):
            return ["Label", name]
        case n.Const(scalar, value):
            exact = struct.pack(">d", value).hex() if scalar.is_float else value
            return ["Const", exact, scalar.value]
        case n.Allocation(name, pointer, count, contents, alignment):
            text = None if contents is None else base64.b64encode(contents).decode()
            return ["Allocation", name, _type_to_json(pointer), count, text, alignment]


def _object_from_json(kind: str, first: Any, *rest: Any) -> Any:
    if kind == "Label":
        return n.Label(_of(first, str))
    datatype = _type_from_json(rest[0])
    if kind == "Const":
        if _of(datatype, Scalar).is_float:
            return n.Const(datatype, struct.unpack(">d", bytes.fromhex(first))[0])
        return n.Const(datatype, _of(first, int, bool))
    if kind == "Allocation":
        _, count, text, alignment = rest
        return n.Allocation(
            _of(first, str),
            _of(datatype, n.Pointer),
            None if count is None else _size(count),
            None if text is None else base64.b64decode(text),
            _size(alignment),
        )
    return {"Temp": n.Temp, "Variable": n.Variable}[kind](datatype, _of(first, str))
