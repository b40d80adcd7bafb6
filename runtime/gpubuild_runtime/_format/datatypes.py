"""The types of data in memory, which the IR, the manifest and the argument checks share."""

from __future__ import annotations

import enum
import functools
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np


class Scalar(enum.Enum):
    """A number or a truth value. In memory a `BOOL` is one byte, and any but zero reads as true.

    A row has the type's name, which is its `value`; its family; its bits; NumPy's name for it; the
    type that arithmetic on it is done in; and, for a float, the bits of its fraction, DLPack's code
    for it, and whether it lacks infinities. A float that NumPy has only through ml_dtypes is
    emulated by `transforms.widen_narrow_floats`, so that a new one needs nothing but its row.
    """

    # fmt: off
    BOOL   = "bool",   "bool",     8,  "bool",          "bool"
    I8     = "i8",     "signed",   8,  "int8",          "i32"
    I16    = "i16",    "signed",   16, "int16",         "i32"
    I32    = "i32",    "signed",   32, "int32",         "i32"
    I64    = "i64",    "signed",   64, "int64",         "i64"
    U8     = "u8",     "unsigned", 8,  "uint8",         "i32"
    U16    = "u16",    "unsigned", 16, "uint16",        "i32"
    U32    = "u32",    "unsigned", 32, "uint32",        "u32"
    U64    = "u64",    "unsigned", 64, "uint64",        "u64"
    F16    = "f16",    "float",    16, "float16",       "f32", 10, 2
    F32    = "f32",    "float",    32, "float32",       "f32", 23, 2
    F64    = "f64",    "float",    64, "float64",       "f64", 52, 2
    BF16   = "bf16",   "emulated", 16, "bfloat16",      "f32", 7,  4
    F8E4M3 = "f8e4m3", "emulated", 8,  "float8_e4m3fn", "f32", 3,  10, True
    F8E5M2 = "f8e5m2", "emulated", 8,  "float8_e5m2",   "f32", 2,  12
    # fmt: on

    __hash__ = object.__hash__  # Enum's own runs in Python, and types key most tables.
    _value_: str

    def __new__(cls, name: str, *_: object) -> Self:
        member = object.__new__(cls)
        member._value_ = name
        return member

    def __init__(
        self,
        name: str,
        family: str = "",
        bits: int = 0,
        numpy_name: str = "",
        compute: str = "",
        fraction_bits: int = 0,
        dlpack_code: int | None = None,
        saturates: bool = False,
    ) -> None:
        self.bits: int = bits
        self.size: int = bits // 8
        self.alignment: int = self.size
        self.is_float: bool = family in ("float", "emulated")
        self.is_emulated: bool = family == "emulated"
        self.is_integer: bool = family in ("signed", "unsigned")
        self.is_signed: bool = family == "signed"
        self.is_narrow: bool = compute != name
        """Whether it is only stored and converted, and is computed on as another type."""
        self.fraction_bits: int = fraction_bits
        self.bias: int = (1 << max(bits - fraction_bits - 2, 0)) - 1
        """What a float's exponent is stored with."""
        self.saturates: bool = saturates
        self.dlpack_code: int | None = dlpack_code
        self.numpy_name: str = numpy_name
        self._compute = compute

    @functools.cached_property
    def dtype(self) -> np.dtype[Any]:
        if self.is_emulated:
            import ml_dtypes  # noqa: F401  It adds its names to NumPy's.
        return np.dtype(self.numpy_name)

    def rounded(self, value: float) -> float:
        """The value of an emulated type that is nearest to a number. ml_dtypes rounds twice."""
        most = 2.0 ** (self.bias + self.saturates) * (
            2 - 2.0**-self.fraction_bits * (1 + self.saturates)
        )
        if abs(value) < 2 * most:
            unit = 2.0 ** (max(math.frexp(value)[1] - 1, 1 - self.bias) - self.fraction_bits)
            value = math.copysign(round(value / unit) * unit, value)
        return (
            math.copysign(most if self.saturates else math.inf, value)
            if abs(value) > most
            else value
        )

    def bits_for(self, value: float) -> int:
        """The bits of the value of an emulated type that is nearest to a number."""
        return int(np.array(self.rounded(value), self.dtype).view(f"u{self.size}"))

    @property
    def compute(self) -> Scalar:
        """The type that holds all its values, and that arithmetic on it is done in."""
        return Scalar(self._compute)

    def __str__(self) -> str:
        return self._value_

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
        return cls.named(dtype.name) if dtype.isnative else None

    @classmethod
    def named(cls, numpy_name: str) -> Scalar | None:
        """The scalar type that NumPy, ml_dtypes and PyTorch know by this name."""
        return next((scalar for scalar in cls if scalar.numpy_name == numpy_name), None)


@dataclass(frozen=True, slots=True)
class Field:
    """A member of a record, `offset` bytes from its start. With `count`, an inline array."""

    name: str
    type: DataType
    offset: int
    count: int | None = None
    shape: tuple[int, ...] = ()
    """That of an inline array of more than one dimension."""

    @property
    def extents(self) -> tuple[int, ...]:
        return () if self.count is None else self.shape or (self.count,)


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

    @classmethod
    def from_dtype(cls, dtype: np.dtype[Any]) -> Record:
        """A structured dtype's own layout, which may be packed. Raises `TypeError`."""
        fields = []
        described: Any = dtype.fields
        for name in dtype.names or ():
            own, offset, *title = described[name]
            base, count = own.base, math.prod(own.shape) if own.shape else None
            member = cls.from_dtype(base) if base.names else Scalar.of(base) or Complex.of(base)
            if member is None or count == 0 or title:
                problem = "a title" if title else f"the dtype {own}"
                raise TypeError(f"the field `{name}` has {problem}, which a kernel cannot use")
            fields.append(Field(name, member, offset, count, own.shape * (own.ndim > 1)))
        for first, second in itertools.pairwise(sorted(fields, key=lambda field: field.offset)):
            if first.offset + first.type.size * (first.count or 1) > second.offset:
                raise TypeError(f"the fields `{first.name}` and `{second.name}` overlap")
        alignment = math.gcd(max(field.type.alignment for field in fields), dtype.itemsize)
        return cls("record", tuple(fields), dtype.itemsize, alignment)

    def __str__(self) -> str:
        return self.name

    @property
    def complex_twin(self) -> Complex | None:
        """The complex type with the same layout, as `float2` and .NET's `Complex` have one."""
        layout = self.size, [(field.type, field.offset, field.count) for field in self.fields]
        for each in (C64, C128):
            if layout == (each.size, [(field.type, field.offset, None) for field in each.fields]):
                return each
        return None

    @property
    def dtype(self) -> np.dtype[Any]:
        """The NumPy structured dtype with this layout."""
        layout: Any = {
            "names": [field.name for field in self.fields],
            "formats": [
                field.type.dtype if field.count is None else (field.type.dtype, field.extents)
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


@dataclass(frozen=True, slots=True)
class Complex(Record):
    """A complex number. To the IR and the backends it is a record of two floats like any other."""

    @classmethod
    def of_part(cls, part: Scalar) -> Complex:
        """The complex type whose real and imaginary parts have a float type."""
        fields = Field("real", part, 0), Field("imag", part, part.size)
        return cls(f"c{2 * part.bits}", fields, 2 * part.size, part.alignment)

    @classmethod
    def of(cls, dtype: np.dtype[Any]) -> Complex | None:
        """The complex type with this NumPy dtype, if there is one."""
        return next((each for each in (C64, C128) if each.dtype == dtype), None)

    @property
    def part(self) -> Scalar:
        return Scalar.F32 if self.size == 8 else Scalar.F64

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(f"c{self.size}")


C64, C128 = Complex.of_part(Scalar.F32), Complex.of_part(Scalar.F64)

DataType: TypeAlias = Scalar | Record


def number_type(name: str) -> Scalar | Complex:
    """The type of a name such as "f32" or "c64". Raises `ValueError` for any other."""
    return next((each for each in (C64, C128) if each.name == name), None) or Scalar(name)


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
    if isinstance(datatype, Scalar | Complex):
        return str(datatype)
    fields = [
        [f.name, datatype_to_json(f.type), f.offset, [*f.shape] or f.count] for f in datatype.fields
    ]
    return {
        "name": datatype.name,
        "fields": fields,
        "size": datatype.size,
        "alignment": datatype.alignment,
    }


def datatype_from_json(data: Any) -> DataType:
    """The inverse of `datatype_to_json`."""
    if isinstance(data, str):
        return number_type(data)
    fields = tuple(
        Field(name, datatype_from_json(member), offset, math.prod(count), tuple(count))
        if isinstance(count, list)
        else Field(name, datatype_from_json(member), offset, count)
        for name, member, offset, count in data["fields"]
    )
    return Record(data["name"], fields, data["size"], data["alignment"])
