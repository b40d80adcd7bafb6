"""OpenCL C's names for the IR's types, its literals and its reserved words."""

from __future__ import annotations

import math
import re

import numpy as np

from gpubuild import ir
from gpubuild_clike import Names, Text, fill

VALUES = {
    ir.BOOL: "bool",
    ir.I8: "char",
    ir.I16: "short",
    ir.I32: "int",
    ir.I64: "long",
    ir.U8: "uchar",
    ir.U16: "ushort",
    ir.U32: "uint",
    ir.U64: "ulong",
    ir.F16: "ushort",  # Its bits: values of type `half` are an extension.
    ir.F32: "float",
    ir.F64: "double",
}
STORED = VALUES | {ir.BOOL: "uchar"}
UNSIGNED = {8: "uchar", 16: "ushort", 32: "uint", 64: "ulong"}
SPACES = {ir.Space.GLOBAL: "__global", ir.Space.SHARED: "__local", ir.Space.LOCAL: "__private"}

_KEYWORDS = """
    asm auto break case complex const constant continue default do else enum extern false for
    generic global goto if imaginary inline kernel linux local main pipe private read_only
    read_write register restrict return signed sizeof static struct switch true typedef typeof
    uniform union unix unsigned vec_step void volatile while write_only defined
    abs barrier clz copysign fabs fma fmax fmin max mem_fence min mul_hi popcount printf rotate
"""
_RESERVED = re.compile(
    "|".join([*_KEYWORDS.split(), *ir.OPERATIONS.keys()])
    + r"|(bool|u?char|u?short|u?int|u?long|half|float|double|quad)[\dx]*|[iuf]\d\d?|\w+_t"
    # Every implementation has macros of its own, which by custom are capitals.
    + r"|[A-Z][A-Z\d]+(_\w*)?|[A-Z]_\w*|(as|atom|atomic|cl|cles|clk|convert|gb|get)_\w*"
    + r"|v(load|store)\w*"
)


def new_names() -> Names:
    """An empty scope."""
    return Names(_RESERVED.fullmatch)


def literal(constant: ir.Const) -> Text:
    """A constant, as an expression of exactly its type."""
    scalar, value = constant.type, constant.value
    if scalar is ir.BOOL:
        return Text("true" if value else "false")
    if scalar is ir.F16:
        return Text(f"(ushort){np.float16(value).view(np.uint16):#06x}")
    if scalar.is_float:
        sign = "-" if math.copysign(1, value) < 0 else ""
        if math.isfinite(value):
            return fill(sign + str(scalar.dtype.type(abs(value))) + "f" * (scalar is ir.F32))
        special = "NAN" if math.isnan(value) else "INFINITY"
        return fill(sign + "(double)" * (scalar is ir.F64) + special)
    if scalar.bits < 32:
        return Text(f"({VALUES[scalar]}){value}")
    suffix = "u" * (not scalar.is_signed) + "L" * (scalar.bits == 64)
    if scalar.is_signed and value == scalar.minimum:
        return Text(f"({value + 1}{suffix} - 1)")
    return fill(f"{value}{suffix}")


class Types:
    """Names types, and collects the declarations that those in memory need."""

    def __init__(self, names: Names) -> None:
        self._names = names
        self._declarations: dict[ir.DataType, str] = {}

    @property
    def declarations(self) -> list[str]:
        """The `typedef`s, each after those that it uses."""
        return list(self._declarations.values())

    def of(self, kind: ir.Type, volatile: bool = False) -> str:
        """The type of a value."""
        if isinstance(kind, ir.Scalar):
            return VALUES[kind]
        return f"{'volatile ' * volatile}{SPACES[kind.space]} {self.element(kind.element)}*"

    def element(self, datatype: ir.DataType) -> str:
        """A type in memory. Arguments of any two types may overlap, hence `may_alias`."""
        if isinstance(datatype, ir.Scalar):
            name = "gb_bool" if datatype is ir.BOOL else datatype.value
            text = f"typedef {STORED[datatype]} {name} __attribute__((may_alias));"
        else:
            name = self._names.of(datatype, datatype.name)
            attributes = f"__attribute__((may_alias, aligned({datatype.alignment})))"
            members = "".join(f"    {member};\n" for member in self._members(datatype))
            text = f"typedef struct {attributes} {{\n{members}}} {name};"
        self._declarations.setdefault(datatype, text)
        return name

    def _members(self, record: ir.Record) -> list[str]:
        members, end = [], 0
        for field, name in _named_fields(record):
            if field.offset > end:
                members.append(f"uchar gb_gap{end}[{field.offset - end}]")
            extent = "" if field.count is None else f"[{field.count}]"
            members.append(f"{self.element(field.type)} {name}{extent}")
            end = field.offset + field.type.size * (field.count or 1)
        return members + [f"uchar gb_gap{end}[{record.size - end}]"] * (record.size > end)


def _named_fields(record: ir.Record) -> list[tuple[ir.Field, str]]:
    """The fields that a C struct can have in their places: those of a union may overlap."""
    names, fields, end = new_names(), [], 0
    for field in sorted(record.fields, key=lambda field: field.offset):
        alignment = field.type.alignment
        is_aligned = not (field.offset % alignment or record.alignment % alignment)
        if field.offset >= end and is_aligned and field.count != 0:
            fields.append((field, names.of(field, field.name)))
            end = field.offset + field.type.size * (field.count or 1)
    return fields


def member_path(datatype: ir.DataType, offset: int, scalar: ir.Scalar) -> str | None:
    """What to write after an element to reach the scalar at an offset, if a member is there."""
    if isinstance(datatype, ir.Scalar):
        return "" if (datatype, offset) == (scalar, 0) else None
    for field, name in _named_fields(datatype):
        index, rest = divmod(offset - field.offset, field.type.size)
        if 0 <= index < (field.count or 1):
            path = member_path(field.type, rest, scalar)
            subscript = "" if field.count is None else f"[{index}]"
            return None if path is None else f".{name}{subscript}{path}"
    return None
