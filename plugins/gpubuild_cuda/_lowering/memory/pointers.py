"""C's pointers, as an array and an offset in bytes, and the accesses made through them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gpubuild import ir

from ..._llvm.refusals import Unsupported
from ..._llvm.syntax import Instruction, Operand
from ..._llvm.types import Array, Struct, Type, parts, size_of
from ..arithmetic import register_type

IN_MEMORY = (
    "a pointer that it stores in global memory, finds by way of two others, or makes of an integer",
    "Keep an index in place of the pointer.",
)
NO_ADDRESS = (
    "a pointer to shared, local or `const` memory that it stores in global memory",
    "Keep an index in place of the pointer.",
)

_MAX_UNROLLED = 32
_BY_SIZE = {1: ir.I8, 2: ir.I16, 4: ir.I32, 8: ir.I64}


@dataclass(frozen=True)
class Pointer:
    """`base`, plus each term's value times its bytes, plus `offset` bytes."""

    base: ir.Value | None
    """None for the null pointer."""
    terms: tuple[tuple[ir.Value, int], ...] = ()
    offset: int = 0
    is_null: ir.Value = ir.FALSE
    is_bounded: bool = True
    """Whether each term is an index into an array of a fixed size."""

    @property
    def array(self) -> ir.Value:
        if self.base is None:
            raise Unsupported("a null or unset pointer")
        return self.base

    def moved(self, index: ir.Value | int, size: int = 1, is_bounded: bool = False) -> Pointer:
        if isinstance(index, ir.Const):
            index = int(index.value)
        if isinstance(index, int):
            return replace(self, offset=self.offset + index * size)
        terms = (*self.terms, (index, size))
        return replace(self, terms=terms, is_bounded=self.is_bounded and is_bounded)

    def is_multiple_of(self, unit: int) -> bool:
        return math.gcd(self.offset, *(size for _, size in self.terms)) % unit == 0


NULL = Pointer(None, is_null=ir.TRUE)


@dataclass(frozen=True)
class Mixed:
    """A pointer whose kind of memory is known only at run time. `tag` numbers the one it is."""

    tag: ir.Value
    options: tuple[Pointer, ...]

    def moved(self, index: ir.Value | int, size: int = 1, is_bounded: bool = False) -> Mixed:
        return Mixed(self.tag, tuple(each.moved(index, size, is_bounded) for each in self.options))


def steps(gep: Instruction) -> Iterator[tuple[Operand | int, int, int]]:
    """A `getelementptr`'s moves: an index, the bytes of one step, and the array's length or 0."""
    datatype: Type = Array(0, gep.type)
    for index in gep.operands[1:]:
        if isinstance(datatype, Struct) and isinstance(index.value, int):
            datatype, offset = list(parts(datatype))[index.value]
            yield offset, 1, 0
        elif isinstance(datatype, Array):
            count = datatype.count
            datatype = datatype.element
            yield index.value if isinstance(index.value, int) else index, size_of(datatype), count


def index_type(base: ir.Value) -> ir.Scalar:
    """The type that holds any offset into an array."""
    is_small = isinstance(base, ir.Allocation) or ir.pointer_type(base).space is not ir.Space.GLOBAL
    return ir.I32 if is_small else ir.I64


def _split(pointer: Pointer, unit: int) -> tuple[Pointer, Pointer]:
    """Its offset as two parts, of which the second counts whole units, as an index does."""
    if index_type(pointer.array) is ir.I32:  # Only the whole sum is known to fit.
        return pointer, Pointer(pointer.base)
    odd = tuple(term for term in pointer.terms if term[1] % unit)
    whole = tuple(term for term in pointer.terms if not term[1] % unit)
    rest = pointer.offset % unit
    return Pointer(pointer.base, odd, rest), Pointer(pointer.base, whole, pointer.offset - rest)


def _member_at(datatype: ir.DataType, offset: int) -> ir.Scalar | None:
    """The type of the scalar that starts there."""
    if isinstance(datatype, ir.Scalar):
        return None if offset else datatype
    for field in datatype.fields:
        if 0 <= offset - field.offset < field.type.size * (field.count or 1):
            return _member_at(field.type, (offset - field.offset) % field.type.size)
    return None


class PointerAccess:
    """Loads, stores and copies."""

    def __init__(self, builder: ir.Builder) -> None:
        self._builder = builder
        self._narrower: dict[ir.Value, ir.Value] = {}
        self._low_halves: dict[ir.Value, ir.Value] = {}

    def note_widening(self, wide: ir.Value, narrow: ir.Value, is_signed: bool) -> None:
        """LLVM widens every index to 64 bits, which an access can often do without."""
        self._low_halves[wide] = narrow
        if is_signed:
            self._narrower[wide] = narrow

    def count(self, pointer: Pointer, unit: int, scalar: ir.Scalar) -> ir.Value:
        """A pointer's offset in whole units."""
        b = self._builder
        # Terms may wrap on their way to an offset that fits in 32 bits, and none does in 64.
        may_wrap = scalar is ir.I32 and len(pointer.terms) > 1 and not pointer.is_bounded
        add, mul = ("add", "mul") if may_wrap else ("add_nowrap", "mul_nowrap")
        originals = self._low_halves if scalar is ir.I32 else self._narrower
        total: ir.Value = ir.const(scalar, 0)
        for value, size in pointer.terms:
            term = b.convert(originals.get(value, value), scalar)
            total = b.apply(add, total, b.apply(mul, term, size // unit))
        return b.apply(add, total, pointer.offset // unit)

    def _index(self, pointer: Pointer, unit: int) -> ir.Value:
        match pointer.terms:
            case [(value, size)] if size == unit and not pointer.offset // unit:
                if (narrow := self._narrower.get(value, value)).type is ir.I32:
                    return narrow
        return self.count(pointer, unit, index_type(pointer.array))

    def address(self, pointer: Pointer, scalar: ir.Scalar) -> tuple[ir.Address, ir.Scalar]:
        """The address of a scalar, and the type of that size with which to reach it."""
        base, b = pointer.array, self._builder
        element, space = ir.pointer_type(base).element, ir.pointer_type(base).space
        field = pointer.offset % element.size
        if replace(pointer, offset=0).is_multiple_of(element.size):
            address = ir.Address(base, self._index(pointer, element.size), field)
            if isinstance(element, ir.Scalar):
                if element.size == scalar.size and not field:
                    return address, element
            elif field + scalar.size <= element.size:
                member = _member_at(element, field) or scalar
                return address, member if register_type(member) is scalar else scalar
        if not pointer.is_multiple_of(scalar.size):
            bytes_ = b.apply("reinterpret", base, result=ir.Pointer(ir.U8, space))
            odd, pointer = _split(pointer, scalar.size)
            base = b.apply("advance", bytes_, self._index(odd, 1))
        base = b.apply("reinterpret", base, result=ir.Pointer(scalar, space))
        return ir.Address(base, self._index(pointer, scalar.size)), scalar

    def retyped(self, value: ir.Value, scalar: ir.Scalar) -> ir.Value:
        """The same bits as another type."""
        if ir.scalar_type(value).is_float or scalar.is_float:
            return self._builder.apply("bitcast", value, result=scalar)
        return self._builder.convert(value, scalar)

    def load(self, pointer: Pointer, scalar: ir.Scalar, volatile: bool = False) -> ir.Value:
        address, stored = self.address(pointer, scalar)
        temp = ir.Temp(stored)
        self._builder.emit(ir.Load(temp, address, self._builder.location, volatile))
        return self.retyped(temp, scalar)

    def store(self, pointer: Pointer, value: ir.Value, volatile: bool = False) -> None:
        address, stored = self.address(pointer, ir.scalar_type(value))
        value = self.retyped(value, stored)
        self._builder.emit(ir.Store(address, value, self._builder.location, volatile))

    def atomic(self, name: str, pointer: Pointer, scalar: ir.Scalar, *values: ir.Value) -> ir.Value:
        """`name` is an operation, which ends in `_system` for that scope."""
        b = self._builder
        address, stored = self.address(pointer, scalar)
        if stored is not scalar:
            space = ir.pointer_type(address.base).space
            base = b.apply("reinterpret", address.base, result=ir.Pointer(scalar, space))
            address = replace(address, base=base)
        operands, old = tuple(b.convert(value, scalar) for value in values), ir.Temp(scalar)
        operation, _, scope = name.partition("_")
        b.emit(ir.Atomic(old, operation, address, operands, b.location, system=bool(scope)))
        return old

    def copy(
        self, target: Pointer, source: Pointer | ir.Value, size: ir.Value, aligned: int
    ) -> None:
        """`memcpy`, or with a byte as the source `memset`."""
        b = self._builder
        known = int(size.value) if isinstance(size, ir.Const) else 1
        elements = [
            ir.pointer_type(p.array).element for p in (target, source) if isinstance(p, Pointer)
        ]
        unit = math.gcd(8, aligned, known, *(e.size for e in elements if isinstance(e, ir.Scalar)))
        scalar = next((e for e in elements if isinstance(e, ir.Scalar) and e.size == unit), None)
        if scalar is None or scalar is ir.BOOL:
            scalar = _BY_SIZE[unit]

        def get(index: ir.Value | int) -> ir.Value:
            if isinstance(source, Pointer):
                return self.load(source.moved(index, unit), scalar)
            wide = ir.U64 if unit == 8 else ir.U32
            repeated = b.apply(
                "mul", b.convert(b.convert(source, ir.U8), wide), wide.maximum // 255
            )
            return self.retyped(b.convert(repeated, _BY_SIZE[unit]), scalar)

        if isinstance(size, ir.Const) and known // unit <= _MAX_UNROLLED:
            for k, value in enumerate([get(k) for k in range(known // unit)]):
                self.store(target.moved(k, unit), value)
        else:
            with b.count(b.apply("quot", b.convert(size, ir.I64), unit)) as index:
                self.store(target.moved(index, unit), get(index))
