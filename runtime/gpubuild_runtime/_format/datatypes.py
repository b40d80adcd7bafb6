"""The types of data in memory, which the IR, the manifest and the argument checks share."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np


class Scalar(enum.Enum):
    """A number or a truth value. In memory a `BOOL` is one byte, and any but zero reads as true."""

    BOOL = "bool"
    I8 = "i8"
    I16 = "i16"
    I32 = "i32"
    I64 = "i64"
    U8 = "u8"
    U16 = "u16"
    U32 = "u32"
    U64 = "u64"
    F16 = "f16"
    F32 = "f32"
    F64 = "f64"

    __hash__ = object.__hash__  # Enum's own runs in Python, and types key most tables.

    def __init__(self, name: str) -> None:
        self.bits: int = 8 if name == "bool" else int(name[1:])
        self.size: int = self.bits // 8
        self.alignment: int = self.size
        self.is_float: bool = name[0] == "f"
        self.is_integer: bool = name[0] in "iu"
        self.is_signed: bool = name[0] == "i"
        self.dtype: np.dtype[Any] = np.dtype(f"{name[0]}{self.size}")

    def __str__(self) -> str:
        return self.value

    @property
    def minimum(self) -> int:
        """The least value of an integer type."""
        return -(1 << (self.bits - 1)) if self.is_signed else 0

    @property
    def maximum(self) -> int:
        """The greatest value of an integer type."""
        return (1 << (self.bits - self.is_signed)) - 1

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> Scalar | None:
        """The scalar type with this NumPy dtype, if there is one."""
        return next((scalar for scalar in cls if scalar.dtype == dtype), None)


@dataclass(frozen=True, slots=True)
class Field:
    """A member of a record, `offset` bytes from its start. With `count`, an inline array."""

    name: str
    type: DataType
    offset: int
    count: int | None = None


@dataclass(frozen=True, slots=True)
class Record:
    """A struct's layout in memory."""

    name: str
    fields: tuple[Field, ...]
    size: int
    alignment: int

    @classmethod
    def with_c_layout(cls, name: str, members: Iterable[tuple[str, DataType]]) -> Record:
        """Lay the members out in order, as a C compiler does."""
        fields, end, alignment = [], 0, 1
        for member, datatype in members:
            offset = align(end, datatype.alignment)
            fields.append(Field(member, datatype, offset))
            end, alignment = offset + datatype.size, max(alignment, datatype.alignment)
        return cls(name, tuple(fields), align(max(end, 1), alignment), alignment)

    def __str__(self) -> str:
        return self.name

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy structured dtype with this layout."""
        layout: Any = {
            "names": [field.name for field in self.fields],
            "formats": [
                field.type.dtype if field.count is None else (field.type.dtype, field.count)
                for field in self.fields
            ],
            "offsets": [field.offset for field in self.fields],
            "itemsize": self.size,
        }
        try:
            dtype: np.dtype[Any] = np.dtype(layout, align=True)
        except ValueError:  # A packed struct.
            dtype = np.dtype(layout)
        return dtype


DataType: TypeAlias = Scalar | Record


class Leaf(NamedTuple):
    """One scalar inside a value: its dotted path, and its offset in bytes."""

    name: str
    type: Scalar
    offset: int


def align(offset: int, alignment: int) -> int:
    """The least multiple of `alignment` that is not below `offset`."""
    return -(-offset // alignment) * alignment


def leaves(datatype: DataType, name: str = "", offset: int = 0) -> Iterator[Leaf]:
    """Every scalar in a value, in field order, with its path from `name` and its byte offset."""
    if isinstance(datatype, Scalar):
        yield Leaf(name, datatype, offset)
        return
    for field in datatype.fields:
        path = f"{name}.{field.name}" if name else field.name
        for k in range(1 if field.count is None else field.count):
            item = path if field.count is None else f"{path}[{k}]"
            yield from leaves(field.type, item, offset + field.offset + k * field.type.size)


def datatype_to_json(datatype: DataType) -> Any:
    """The form in which a manifest stores a type."""
    if isinstance(datatype, Scalar):
        return datatype.value
    fields = [[f.name, datatype_to_json(f.type), f.offset, f.count] for f in datatype.fields]
    return {
        "name": datatype.name,
        "fields": fields,
        "size": datatype.size,
        "alignment": datatype.alignment,
    }


def datatype_from_json(data: Any) -> DataType:
    """The inverse of `datatype_to_json`."""
    if isinstance(data, str):
        return Scalar(data)
    fields = tuple(
        Field(name, datatype_from_json(member), offset, count)
        for name, member, offset, count in data["fields"]
    )
    return Record(data["name"], fields, data["size"], data["alignment"])
