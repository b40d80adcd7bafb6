"""Kernels as JSON, for caches and for passing between processes of one gpubuild version.

The result's "code" holds all that decides what the kernel does. Source places are apart from it, so
that a kernel which only moved has the same "code".
"""

from __future__ import annotations

import base64
import struct
from collections.abc import Callable, Iterator
from typing import Any

from gpubuild_runtime._datatypes import Scalar, datatype_from_json, datatype_to_json
from gpubuild_runtime._manifest import State

from . import _nodes as n

# Each statement's fields in order. `location` is left out: it comes last, or before `volatile`.
# o: an object of the table, or None; O: several; a: an address; b: a body; t: plain JSON.
_LAYOUTS: dict[type, str] = {
    n.Apply: "otO",
    n.Read: "oo",
    n.Write: "oo",
    n.Load: "oat",
    n.Store: "aot",
    n.Atomic: "otaO",
    n.If: "obb",
    n.Block: "ob",
    n.Loop: "ob",
    n.Forall: "oOOb",
    n.Break: "o",
    n.Continue: "o",
    n.Return: "O",
    n.Check: "otO",
    n.Print: "tO",
}
_FIELDS: dict[type, list[tuple[str, str]]] = {
    kind: list(
        zip((f for f in vars(kind)["__match_args__"] if f != "location"), codes, strict=True)
    )
    for kind, codes in _LAYOUTS.items()
}
_KINDS = {kind.__name__: kind for kind in _LAYOUTS}


def kernel_to_json(kernel: n.Kernel) -> dict[str, Any]:
    """A kernel as plain data. Kernels that are built in the same way give equal data."""
    numbers: dict[object, int] = {}
    objects: list[Any] = []
    places: dict[n.Location, int] = {}
    known_places: dict[int, int] = {}
    place_table: list[Any] = []

    def place(location: n.Location) -> int:
        if id(location) not in known_places:  # Hashing a location walks its chain of calls.
            if location not in places:
                caller = location.caller and place(location.caller)
                places[location] = len(place_table)
                at = location
                place_table.append(
                    [at.path, at.line, at.column, at.end_column, at.function, caller]
                )
            known_places[id(location)] = places[location]
        return known_places[id(location)]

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
        "o": number,
        "O": lambda things: [number(thing) for thing in things],
        "a": lambda address: [number(address.base), number(address.index), address.offset],
        "b": body,
        "t": lambda plain: plain,
    }
    order = [place(kernel.location)]
    code = {
        "name": kernel.name,
        "parameters": [
            [
                *(p.name, datatype_to_json(p.type), p.kind, encoders["O"](p.slots), p.alignment),
                *(p.state and p.state.to_json(), p.restrict, p.optional),
                p.inside and list(p.inside),
            ]
            for p in kernel.parameters
        ],
        "body": body(kernel.body),
        "objects": objects,
        "results": [scalar.value for scalar in kernel.results],
        "returns_tuple": kernel.returns_tuple,
        "index": kernel.index.value,
        "block": kernel.block and list(kernel.block),
        "exact": kernel.exact,
        "lenient_barriers": kernel.lenient_barriers,
    }
    return {
        "code": code,
        "places": place_table,
        "order": order,
        "doc": kernel.doc,
        "origin": dict(kernel.origin),
    }


def kernel_from_json(data: dict[str, Any]) -> n.Kernel:
    """The inverse of `kernel_to_json`."""
    code = data["code"]
    objects = [_object_from_json(*item) for item in code["objects"]]
    table: list[n.Location] = []
    for path, line, column, end_column, function, caller in data["places"]:
        above = None if caller is None else table[caller]
        table.append(n.Location(path, line, column, end_column, function, above))
    places: Iterator[n.Location] = (table[number] for number in data["order"])

    def body(encoded: list[Any]) -> n.Body:
        statements = []
        for name, *values in encoded:
            kind, location = _KINDS[name], next(places)
            fields = zip(_FIELDS[kind], values, strict=True)
            statements.append(
                kind(location=location, **{f: decoders[c](v) for (f, c), v in fields})
            )
        return tuple(statements)

    decoders: dict[str, Callable[[Any], Any]] = {
        "o": lambda number: None if number is None else objects[number],
        "O": lambda numbers: tuple(objects[number] for number in numbers),
        "a": lambda address: n.Address(objects[address[0]], objects[address[1]], address[2]),
        "b": body,
        "t": lambda plain: plain,
    }
    return n.Kernel(
        location=next(places),
        name=code["name"],
        parameters=tuple(
            n.Parameter(
                name,
                datatype_from_json(datatype),
                kind,
                decoders["O"](slots),
                alignment,
                state and State.from_json(state),
                restrict=flags[0],
                optional=flags[1],
                inside=inside and tuple(inside),
            )
            for name, datatype, kind, slots, alignment, state, *flags, inside in code["parameters"]
        ),
        body=body(code["body"]),
        results=tuple(map(Scalar, code["results"])),
        returns_tuple=code["returns_tuple"],
        index=Scalar(code["index"]),
        block=code["block"] and tuple(code["block"]),
        exact=code["exact"],
        lenient_barriers=code["lenient_barriers"],
        doc=data["doc"],
        origin=data["origin"],
    )


def _type_to_json(kind: n.Type) -> Any:
    if isinstance(kind, Scalar):
        return kind.value
    return [datatype_to_json(kind.element), kind.space.value]


def _type_from_json(data: Any) -> Any:
    if isinstance(data, str):
        return Scalar(data)
    return n.Pointer(datatype_from_json(data[0]), n.Space(data[1]))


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
        return n.Label(first)
    datatype = _type_from_json(rest[0])
    if kind == "Const":
        is_float = datatype.is_float
        return n.Const(
            datatype, struct.unpack(">d", bytes.fromhex(first))[0] if is_float else first
        )
    if kind == "Allocation":
        _, count, text, alignment = rest
        contents = None if text is None else base64.b64decode(text)
        return n.Allocation(first, datatype, count, contents, alignment)
    return (n.Temp if kind == "Temp" else n.Variable)(datatype, first)
