"""A kernel's parameters as the runtime checks them, and how they fill the entry point's own."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gpubuild import ir
from gpubuild.plugin import Parameter

from ._dwarf import Entry

_FAMILIES = {0x04: "f", 0x05: "i", 0x06: "i", 0x07: "u", 0x08: "u", 0x10: "u"}
"""By DWARF's encoding."""
_BOOLEAN = 0x02
_WRAPPERS = {
    "__half": ir.F16,
    "__nv_bfloat16": ir.U16,
    "__nv_fp8_e4m3": ir.U8,
    "__nv_fp8_e5m2": ir.U8,
}
_NARROW_FLOATS = {
    **dict.fromkeys(("__nv_bfloat16", "__nv_bfloat162"), ir.Scalar.BF16),
    "__nv_fp8_e4m3": ir.Scalar.F8E4M3,
    "__nv_fp8_e5m2": ir.Scalar.F8E5M2,
}
_VECTOR = re.compile(r"(?:u?(?:char|short|int|long|longlong)|float|double)[1-4]\w*|__half2")
_MAX_ALIGNMENT = 16


class Unsupported(Exception):
    """A parameter has a type that no launch can give."""


def _bare(entry: Entry | None) -> tuple[Entry | None, bool]:
    """A type without its aliases and qualifiers, and whether it is const."""
    is_const = False
    while entry and entry.tag in ("alias", "const"):
        is_const |= entry.tag == "const"
        entry = entry.attributes.get("type")
    return entry, is_const


def _element(entry: Entry | None) -> tuple[Entry | None, int | None, bool]:
    """An array's element, its count over all axes, and whether it is const."""
    (entry, is_const), count = _bare(entry), None
    while entry and entry.tag == "array":
        extents = (each.attributes for each in entry.all("extent"))
        count = (count or 1) * math.prod(
            e.get("count", e.get("upper bound", -1) + 1) for e in extents
        )
        entry, inner = _bare(entry.attributes.get("type"))
        is_const |= inner
    return entry, count, is_const


def is_constant(variable: Entry) -> bool:
    """Whether a variable can never be written."""
    return _element(variable.attributes.get("type"))[2]


def _members(entry: Entry, start: int = 0) -> Iterator[tuple[int, Entry]]:
    """A struct's data members, with those of its bases, each after its offset."""
    for child in entry.children:
        offset = start + child.attributes.get("offset", 0)
        if child.tag == "base class" and (base := _bare(child.attributes["type"])[0]):
            yield from _members(base, offset)
        elif child.tag == "member" and ("offset" in child.attributes or entry.tag == "union"):
            yield offset, child


def _datatype(entry: Entry | None) -> ir.DataType:
    """A pointer counts as the 64 bits that it takes. Unions and bit fields are plain bytes."""
    about = entry.attributes if entry else {}
    name, size = about.get("name", ""), about.get("size", 0)
    if entry is None or (entry.tag == "number" and not size) or name == "void":
        return ir.U8
    if entry.tag == "pointer":
        return ir.U64
    if entry.tag == "enum":
        own = _bare(entry.attributes.get("type"))[0]
        return _datatype(own) if own else ir.Scalar(f"i{8 * size}")
    if entry.tag == "number" and size <= 8:
        encoding = entry.attributes["encoding"]
        return ir.BOOL if encoding == _BOOLEAN else ir.Scalar(f"{_FAMILIES[encoding]}{8 * size}")
    if entry.tag not in ("struct", "union") or not size:
        raise Unsupported(f"the type {name or 'of a function or a member'}")
    if name in _WRAPPERS:
        return _WRAPPERS[name]
    members, fields = list(_members(entry)), list[ir.Field]()
    if entry.tag == "union" or any("bits" in member.attributes for _, member in members):
        return ir.Record(name or "union", (ir.Field("bytes", ir.U8, 0, size),), size, 1)
    for offset, member in members:
        element, count, _ = _element(member.attributes["type"])
        label = member.attributes.get("name") or f"member{len(fields)}"
        fields.append(ir.Field(label, _datatype(element), offset, count))
    alignment = max((field.type.alignment for field in fields), default=1)
    return ir.Record(name or "struct", tuple(fields), size, math.gcd(alignment, size))


def _pointers(entry: Entry | None, path: str, start: int) -> Iterator[tuple[str, int, Entry]]:
    """Each pointer inside a value, after its path and its offset."""
    element, count, _ = _element(entry)
    if element is None or element.tag not in ("pointer", "struct", "union"):
        return
    size = _datatype(element).size
    for k in range(1 if count is None else count):
        own, offset = path if count is None else f"{path}[{k}]", start + k * size
        if element.tag == "pointer":
            yield own, offset, element
            continue
        inner = [
            found
            for at, member in _members(element)
            for found in _pointers(
                member.attributes["type"], f"{own}.{member.attributes.get('name')}", offset + at
            )
        ]
        if not inner:
            return
        if element.tag == "union" or any("bits" in m.attributes for _, m in _members(element)):
            raise Unsupported(f"`{own}`, which holds a pointer in a union or beside bit fields")
        yield from inner


def _pointer(name: str, pointer: Entry) -> Parameter:
    target, _, is_const = _element(pointer.attributes.get("type"))
    if any(_pointers(target, name, 0)):
        raise Unsupported(f"`{name}`, whose elements hold pointers")
    element = _datatype(target)
    # DWARF 2 has no alignments. None is larger than the powers of two in the size.
    alignment = math.gcd(element.size, _MAX_ALIGNMENT)
    if target and target.attributes.get("name") in _NARROW_FLOATS:
        element = _NARROW_FLOATS[target.attributes["name"]]
    elif isinstance(element, ir.Record) and _VECTOR.fullmatch(element.name):
        element = element.fields[0].type
    return Parameter(name, element, "pointer", 0, not is_const, alignment, optional=True)


def signature(function: Entry) -> tuple[tuple[Parameter, ...], list[Any]]:
    """The parameters, and the `arguments` of the artifacts' details."""
    declared: list[Parameter] = []
    inside: list[tuple[Parameter, list[int]]] = []
    arguments: list[Any] = []
    slot = 0
    for position, entry in enumerate(function.all("parameter")):
        name = entry.attributes.get("name") or f"argument{position}"
        own, _ = _bare(entry.attributes["type"])
        if any(name == other.name for other in declared):  # The members of a parameter pack.
            name = f"{name}{position}"
        if own and own.tag == "pointer":
            declared.append(_pointer(name, own))
            arguments.append(slot)
            slot += 1
            continue
        datatype, narrow = (
            _datatype(own),
            own and _NARROW_FLOATS.get(own.attributes.get("name", "")),
        )
        bits_of = str(narrow) if narrow and isinstance(datatype, ir.Scalar) else None
        declared.append(Parameter(name, datatype, "value", passing=ir.Passing(bits_of=bits_of)))
        members = {
            leaf.offset: [leaf.offset, k] for k, leaf in enumerate(ir.leaves(datatype), slot)
        }
        is_scalar = isinstance(datatype, ir.Scalar)
        arguments.append(
            slot if is_scalar else {"size": datatype.size, "members": [*members.values()]}
        )
        slot += len(members)
        for path, offset, pointer in _pointers(own, name, 0):
            inside.append(
                (replace(_pointer(path, pointer), inside=(position, offset)), members[offset])
            )
    for number, (_, member) in enumerate(inside, slot):
        member[1] = number  # The address comes from the slot of the array that was taken out.
    return (*declared, *(parameter for parameter, _ in inside)), arguments
