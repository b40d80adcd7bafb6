"""LLVM's types, and how they lie in a GPU's memory."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from gpubuild import ir


class Plain(enum.Enum):
    """The types with no parts, and the constants with no digits."""

    VOID = "void"
    POINTER = "ptr"
    UNDEFINED = "undef"
    ZERO = "zeroinitializer"


@dataclass(frozen=True)
class Wide:
    """An integer of up to 128 bits, of a width that the IR lacks."""

    bits: int


class Layout(NamedTuple):
    size: int
    alignment: int
    description: int = 1
    """How many types it takes to spell it out."""
    scalars: int = 1


@dataclass(frozen=True)
class Array:
    count: int
    element: Type

    @cached_property
    def layout(self) -> Layout:
        size, alignment, description, scalars = layout_of(self.element)
        return Layout(self.count * size, alignment, description + 1, self.count * scalars + 1)


@dataclass(frozen=True)
class Struct:
    members: tuple[Type, ...]
    packed: bool = False

    @cached_property
    def layout(self) -> Layout:
        inner = [layout_of(member) for member in self.members]
        alignment = 1 if self.packed else max((each.alignment for each in inner), default=1)
        end = max((offset + size_of(member) for member, offset in parts(self)), default=0)
        counts = sum(each.description for each in inner) + 1, sum(e.scalars for e in inner) + 1
        return Layout(ir.align(end, alignment), alignment, *counts)


Type: TypeAlias = ir.Scalar | Plain | Wide | Array | Struct
"""LLVM's integers have no sign, and are read as the signed types."""


def layout_of(datatype: Type) -> Layout:
    if isinstance(datatype, Array | Struct):
        return datatype.layout
    if isinstance(datatype, Wide):
        size = max(1 << (datatype.bits - 1).bit_length() >> 3, 1)
    else:
        size = 8 if isinstance(datatype, Plain) else datatype.size
    return Layout(size, size)


def alignment_of(datatype: Type) -> int:
    return layout_of(datatype).alignment


def size_of(datatype: Type) -> int:
    return layout_of(datatype).size


def parts(datatype: Array | Struct) -> Iterator[tuple[Type, int]]:
    """Each member or element, with its offset."""
    if isinstance(datatype, Array):
        size = size_of(datatype.element)
        yield from ((datatype.element, k * size) for k in range(datatype.count))
        return
    end = 0
    for member in datatype.members:
        offset = end if datatype.packed else ir.align(end, alignment_of(member))
        end = offset + size_of(member)
        yield member, offset
