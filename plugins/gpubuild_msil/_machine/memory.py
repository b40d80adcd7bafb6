"""Reading and writing through references, which lead to cells or into memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from gpubuild import ir

from .._limits import LARGEST_LOCAL
from .._metadata.types import ArrayType, PointerType, Type
from . import layout
from .control.flow import Flow
from .values import (
    NULL,
    Alternatives,
    Array,
    Cell,
    CellRef,
    Compound,
    Growing,
    MemoryRef,
    Null,
    Opaque,
    Refusal,
    Roots,
    Scattered,
    Site,
    Struct,
    Value,
    inside,
    known_integer,
    misuse,
    number,
)

_LARGEST = {ir.Space.LOCAL: LARGEST_LOCAL, ir.Space.SHARED: 2**31 - 1, ir.Space.GLOBAL: 2**31 - 1}
_UNROLLED_STORES = 32
_LOSSY: dict[ir.Scalar | None, int] = {ir.BOOL: -3, ir.F16: -2, ir.F32: -1}
"""A union's members that may not keep every pattern of bits are written before the others."""
_ALIGNMENT = 8
"""That of .NET's arrays, on which code that reinterprets them relies."""


class References(Flow):
    """The operations on references and arrays."""

    def __init__(self, location: ir.Location, checked: bool) -> None:
        super().__init__(location, checked)
        self._allocations: dict[tuple[Site, ir.Pointer, int | None], ir.Allocation] = {}
        self.addressed: set[Hashable] = set()
        """The origins of the variables that have proved to need an address."""
        self.rows: dict[ir.Value, Array] = {}
        """For each jagged table, the items of all its rows."""
        self._literals: dict[tuple[ir.DataType, bytes], MemoryRef] = {}
        self.writes = 0
        """Counts the writes to memory that have been interpreted."""
        self._guards: dict[Cell, tuple[Array, Opaque]] = {}
        self._displacements: dict[ir.Value, ir.Value] = {}
        """For each base that has been reinterpreted, its bytes from the start of its array."""

    def spoil_on_write(self, cell: Cell, array: Array, spoilt: Opaque) -> None:
        """Make it an error to read a cell, which holds a count, after a write to an array.

        Where only the launch decides whether the write is to that array, the count becomes -1.
        """
        self._guards[cell] = array, spoilt

    def guards(self) -> list[Cell]:
        """The cells of the present path that a write may spoil."""
        return [cell for cell in self._guards if cell in self.state]

    def spoil_guards(self, cells: Iterable[Cell]) -> None:
        """Spoil some of those, since there may have been any write."""
        self.state |= {cell: self._guards[cell][1] for cell in cells}

    def note_write(self, reference: MemoryRef) -> None:
        """Refuse a write to a table, and spoil the cells that rely on the memory."""
        if any(isinstance(r, ir.Allocation) and r.contents is not None for r in reference.roots):
            raise Refusal(
                "this writes to a static table, which kernels can only read",
                "pass the array to the kernel as a parameter",
            )
        self.writes += 1
        for cell, (array, spoilt) in self._guards.items():
            if cell not in self.state:
                continue
            roots = {root for p in inside(array) if isinstance(p, Roots) for root in p.members}
            if not roots.isdisjoint(reference.roots):
                self.state[cell] = spoilt
            elif self.checked and _has_parameter(roots) and _has_parameter(reference.roots):
                self._spoil_if_inside(cell, array, reference)

    def _spoil_if_inside(self, cell: Cell, array: Array, reference: MemoryRef) -> None:
        if isinstance(self.state[cell], Opaque):
            return
        size = layout.datatype_of(array.element).size
        extent = self.op("mul", self.convert(self.length(array), ir.U64), size)
        for start in (part for part in inside(array) if isinstance(part, MemoryRef)):
            ends = (
                self.op("address_bits", self._rebase(r, ir.U8).base) for r in (reference, start)
            )
            is_inside = self.op("lt", self.convert(self.op("sub", *ends), ir.U64), extent)
            count = number(self.read(cell, ()))
            self.state[cell] = self.op("select", is_inside, ir.const(ir.I32, -1), count)

    def coerce(self, value: Value, type_: Type) -> Value:
        """A value from the stack, as a place of some type keeps it."""
        if isinstance(value, (ir.Temp, ir.Const)):
            if scalar := layout.scalar_of(type_):
                return self.fit(value, scalar)
            if isinstance(type_, PointerType) and isinstance(value, ir.Const) and not value.value:
                return NULL
        return value

    def allocate(self, name: str, element: Type, count: int | None, space: ir.Space) -> MemoryRef:
        """Memory of undefined contents, which is the same in every iteration of a loop."""
        pointer = ir.Pointer(layout.datatype_of(element), space)
        if count is not None and not 0 <= count * pointer.element.size <= _LARGEST[space]:
            raise Refusal(
                f"an array of {count} `{element}` cannot be made in {space.value} memory",
                f"its size must be from 0 to {_LARGEST[space]} bytes; pass a larger one in",
            )
        key = self.site(), pointer, count if count is None else max(count, 1)
        if key not in self._allocations:
            # Bytes are what code reinterprets as wider types.
            alignment = 16 if pointer.element is ir.U8 else _ALIGNMENT
            self._allocations[key] = ir.Allocation(name, pointer, key[2], alignment=alignment)
        self.born[self._allocations[key]] = self.node.serial
        if self.recursing and space is ir.Space.LOCAL:
            self.recursing[-1].allocations.add(self._allocations[key])
        return MemoryRef.to(self._allocations[key])

    def literal(self, name: str, element: ir.DataType, contents: bytes) -> MemoryRef:
        """Constant data, which is the same each time that its code is interpreted."""
        return self._literals.setdefault((element, contents), table(name, element, contents))

    def clear(self, start: MemoryRef) -> None:
        """Zero a new allocation."""
        allocation = start.base
        assert isinstance(allocation, ir.Allocation)
        leaves = list(ir.leaves(allocation.type.element))
        if len(leaves) * (allocation.count or 0) > _UNROLLED_STORES:
            self.builder.zero(allocation)
            return
        for index in range(allocation.count or 0):
            for leaf in leaves:
                address = ir.Address(allocation, ir.const(ir.I32, index), leaf.offset)
                self.builder.store(address, ir.const(leaf.type, 0))

    def new_place(
        self,
        type_: Type,
        value: Value,
        name: str = "",
        escapes: bool = False,
        origin: Hashable = None,
    ) -> Value:
        """A reference to a new variable, which holds a value. `origin` is as in `Cell`."""
        origin = origin or (type_, name)
        if layout.needs_memory(type_) or origin in self.addressed:
            if layout.is_plain(type_):
                return self._new_memory(type_, value, name)
            if isinstance(value, Struct) and not layout.shares_bytes(type_):
                places = (
                    self.new_place(member.type, part, member.name, escapes, (origin, member))
                    for member, part in zip(layout.members(type_) or (), value.parts, strict=False)
                )
                return Scattered(tuple(places), type_)
            if layout.needs_memory(type_):
                layout.datatype_of(type_)  # It says which member is not made of numbers.
        cell = self.cell(self.site(), "place", name, escapes)
        cell.origin = origin
        self.state[cell], self.born[cell] = self.coerce(value, type_), self.node.serial
        return CellRef((), cell, (), type_)

    def _new_memory(self, type_: Type, value: Value, name: str) -> MemoryRef:
        element, count = layout.inline_array(type_) or (type_, 1)
        start = self.allocate(name, element, count, ir.Space.LOCAL)
        if value is layout.default_of(type_):
            self.clear(start)
        else:
            self.store(start, value, type_)
        return start

    def needs_address(self, reference: CellRef, use: str) -> Refusal:
        """Ask for a variable to be kept in memory, if the kernel is translated again."""
        self.addressed.add(reference.cell.origin)
        return Refusal(
            f"a local `{reference.type}` is used {use}", "use `stackalloc` or `new T[n]`"
        )

    def _require_same_size(self, reference: CellRef, type_: Type) -> None:
        types = (type_, reference.type)
        if type_ == reference.type or not all(map(layout.is_plain, types)):
            return
        if len({layout.datatype_of(each).size for each in types}) > 1:
            raise self.needs_address(reference, f"as a `{type_}`, which has another size")

    def load(self, reference: Value, type_: Type | None, volatile: bool = False) -> Value:
        """What a reference leads to. Without a type, it is whatever a cell holds."""
        if isinstance(reference, CellRef):
            value = self.read(reference.cell, reference.path)
            if type_ is None:
                return value
            self._require_same_size(reference, type_)
            return self.reinterpret(value, reference.type, type_)
        if isinstance(reference, MemoryRef) and reference.pointer.element is layout.ROW:
            return self.load_row(reference)
        if isinstance(reference, MemoryRef) and type_ and (scalar := layout.scalar_of(type_)):
            return self.widen(self.load_scalar(reference, scalar, volatile))
        if isinstance(reference, MemoryRef | Scattered) and type_:
            return Struct(tuple(self.load(*part) for part in self._parts(reference, type_)), type_)
        return self.through(reference, lambda option: self.load(option, type_, volatile))

    def store(
        self, reference: Value, value: Value, type_: Type | None, volatile: bool = False
    ) -> Value:
        """Write through a reference. It gives null, as every action without a result does."""
        if isinstance(reference, CellRef):
            if type_:
                self._require_same_size(reference, type_)
                value = self.reinterpret(self.coerce(value, type_), type_, reference.type)
            old = self.state.get(reference.cell, NULL)
            new = self.coerce(value, reference.type)
            self.state[reference.cell] = _with_member(old, reference.path, new)
        elif isinstance(reference, MemoryRef) and reference.pointer.element is layout.ROW:
            self.store_row(reference, value)
        elif isinstance(reference, MemoryRef) and type_ and (scalar := layout.scalar_of(type_)):
            self.store_scalar(reference, number(value), scalar, volatile)
        elif isinstance(reference, MemoryRef | Scattered) and type_:
            stores = list(self._leaves(reference, value, type_))
            if layout.needs_memory(type_):
                stores.sort(key=lambda store: _LOSSY.get(layout.scalar_of(store[2]), 0))
            for store in stores:
                self.store(*store)
        else:
            self.through(reference, lambda option: self.store(option, value, type_, volatile))
        return NULL

    def load_row(self, reference: MemoryRef) -> Value:
        """The array that an element of a jagged table holds."""
        root, *others = reference.roots
        if others:
            raise Refusal("a kernel cannot choose between jagged tables", "choose between rows")
        start, length = (self.load_scalar(self.offset(reference, k), ir.I32) for k in (0, 4))
        items = self.rows[root]
        first = self.advance(items.start, start, layout.element_datatype(items.element))
        return Array.of(items.element, first, length)

    def store_row(self, reference: MemoryRef, row: Value) -> None:
        self.note_write(reference)

    def through(self, reference: Value, action: Callable[[Value], Value]) -> Value:
        """Run an action on each plain reference that a choice of them, or null, may be."""
        if isinstance(reference, Alternatives | Null):
            return self.with_each(reference, action)
        raise misuse(reference, "a reference to a variable or to an element")

    def _parts(self, reference: MemoryRef | Scattered, type_: Type) -> list[tuple[Value, Type]]:
        """Where each part of a struct is, with its type."""
        if isinstance(reference, Scattered):
            if reference.type != type_:
                raise misuse(reference, f"a `{type_}`")
            return list(zip(reference.parts, layout.part_types(type_), strict=True))
        layout.datatype_of(type_)
        layout.require_few_fields(type_)
        members = enumerate(layout.members(type_) or ())
        placed = [
            *((layout.offset_of(type_, k), m.type) for k, m in members),
            *layout.padding(type_),
        ]
        return [(self.offset(reference, offset), part) for offset, part in placed]

    def _leaves(
        self, reference: MemoryRef | Scattered, value: Value, type_: Type
    ) -> Iterator[tuple[Value, Value, Type]]:
        """The stores that writing a struct is made of."""
        places = self._parts(reference, type_)
        if not isinstance(value, Struct) or len(value.parts) != len(places):
            raise misuse(value, f"a `{type_}`")
        for (place, part), item in zip(places, value.parts, strict=True):
            if isinstance(place, MemoryRef) and not layout.scalar_of(part):
                yield from self._leaves(place, item, part)
            else:
                yield place, item, part

    def member(self, reference: Value, owner: Type, name: str) -> Value:
        """A reference to a field of the struct that a reference leads to."""
        index = layout.member_index(owner, name)
        if isinstance(reference, MemoryRef):
            return self.offset(reference, layout.offset_of(owner, index))
        if isinstance(reference, Scattered):
            return self._parts(reference, owner)[index][0]
        if not isinstance(reference, CellRef):
            return self.through(reference, lambda option: self.member(option, owner, name))
        if reference.type != owner:
            raise self.needs_address(reference, f"in place as a `{owner}`")
        member = (layout.members(owner) or ())[index]
        return CellRef((), reference.cell, (*reference.path, index), member.type)

    def reinterpret(self, value: Value, source: Type, target: Type) -> Value:
        """The bits of a value as another type of its size."""
        if source is target or source == target:
            return value
        if isinstance(source, ArrayType) or isinstance(target, ArrayType):
            raise Refusal(f"a `{source}` is used as a `{target}`", "use `MemoryMarshal.Cast`")
        old, new = layout.scalar_of(source), layout.scalar_of(target)
        if old and new and old.size == new.size:
            if not isinstance(value, ir.Temp | ir.Const) or (old is ir.BOOL and not new.is_float):
                return value
            if old.is_float == new.is_float:
                return self.fit(value, new)
            return self.widen(self.op("bitcast", self.convert(value, old), result=new))
        if not (layout.is_value_type(source) and layout.is_value_type(target)):
            return value
        if layout.datatype_of(source).size != layout.datatype_of(target).size:
            raise Refusal(f"a `{source}` and a `{target}` have different sizes", "use shifts")
        widest = max(source, target, key=lambda type_: layout.datatype_of(type_).alignment)
        scratch = self.allocate("bits", widest, 1, ir.Space.LOCAL)
        self.store(scratch, value, source)
        return self.load(scratch, target)

    def offset(self, reference: MemoryRef, distance: int) -> MemoryRef:
        """The reference that is a known number of bytes further on."""
        steps, offset = divmod(reference.offset + distance, reference.pointer.element.size)
        index = self._add(
            reference.index, ir.const(ir.I32 if abs(steps) < 2**31 else ir.I64, steps)
        )
        return reference.moved(reference.base, index, offset)

    def advance(self, reference: Value, count: ir.Value, element: ir.DataType) -> Value:
        """The reference that is some elements further on."""
        if isinstance(count, ir.Const) and not count.value:
            return reference
        if isinstance(reference, CellRef):
            raise self.needs_address(reference, "as an array")
        if not isinstance(reference, MemoryRef):
            return self.through(reference, lambda option: self.advance(option, count, element))
        if isinstance(count, ir.Const):
            return self.offset(reference, int(count.value) * element.size)
        if element.size != reference.pointer.element.size:
            reference = self._rebase(reference, element)
        return reference.moved(reference.base, self._add(reference.index, count), reference.offset)

    def _add(self, a: ir.Value, b: ir.Value) -> ir.Value:
        if a.type is not b.type:
            a, b = self.convert(a, ir.I64), self.convert(b, ir.I64)
        return self.op("add_nowrap", a, b)

    def _rebase(self, reference: MemoryRef, element: ir.DataType) -> MemoryRef:
        """The same address, as the start of elements of another type."""
        space, base = reference.pointer.space, self.op("advance", reference.base, reference.index)
        if reference.offset:
            as_bytes = self.op("reinterpret", base, result=ir.Pointer(ir.U8, space))
            base = self.op("advance", as_bytes, reference.offset)
        base = self.op("reinterpret", base, result=ir.Pointer(element, space))
        if self.checked and base is not reference.base:
            self._displacements[base] = self._displacement(reference, _ALIGNMENT)
        return reference.moved(base, ir.const(ir.I32, 0), 0)

    def _displacement(self, reference: MemoryRef, modulus: int) -> ir.Value:
        """How many bytes a reference is into its array, but for multiples of a power of two."""
        known = self._displacements.get(reference.base, ir.const(ir.I32, 0))
        total = self.op("add", known, reference.offset)
        if size := reference.pointer.element.size % modulus:
            total = self.op(
                "add", total, self.op("mul", self.convert(reference.index, ir.I32), size)
            )
        return total

    def address(self, reference: MemoryRef, scalar: ir.Scalar) -> tuple[ir.Address, ir.Scalar]:
        """Where a scalar is, and the type of that size which the memory there has."""
        found = _scalars_by_offset(reference.pointer.element).get(reference.offset, ())
        stored = (
            scalar if scalar in found else next((s for s in found if s.size == scalar.size), None)
        )
        if stored is None:
            reference, stored = self._rebase(reference, scalar), scalar
        if scalar.size > 1 and reference.base in self._displacements:
            excess = self.op("and", self._displacement(reference, scalar.size), scalar.size - 1)
            message = f"a reference to {scalar.size} bytes is not aligned: use `MemoryMarshal.Read`"
            self.check(self.op("eq", excess, 0), f"{message} or `Write`")
        return ir.Address(reference.base, reference.index, reference.offset), stored

    def load_scalar(
        self, reference: MemoryRef, scalar: ir.Scalar, volatile: bool = False
    ) -> ir.Value:
        """Read memory. A bool that is asked for as a byte stays a bool."""
        known = self.known_bytes(reference, scalar.size)
        if known is not None and (value := scalar_from_bytes(known, scalar)) is not None:
            return value
        address, stored = self.address(reference, scalar)
        loaded = ir.Temp(stored)
        self.builder.emit(ir.Load(loaded, address, self.location, volatile))
        if stored.is_float != scalar.is_float:
            return self.op("bitcast", loaded, result=scalar)
        return loaded if stored is ir.BOOL else self.convert(loaded, scalar)

    def known_bytes(self, reference: MemoryRef, size: int) -> bytes | None:
        """What a reference leads to, if it is a known place in a table."""
        table, start = reference.base, byte_position(reference)
        if not isinstance(table, ir.Allocation) or table.contents is None or start is None:
            return None
        return table.contents[start : start + size] if 0 <= start <= table.size - size else None

    def store_scalar(
        self, reference: MemoryRef, value: ir.Value, scalar: ir.Scalar, volatile: bool = False
    ) -> None:
        """Write memory."""
        self.note_write(reference)
        address, stored = self.address(reference, scalar)
        if stored.is_float != scalar.is_float:
            value = self.op("bitcast", self.convert(value, scalar), result=stored)
        self.builder.emit(ir.Store(address, self.convert(value, stored), self.location, volatile))

    def initialise(self, target: MemoryRef, data: bytes) -> None:
        """Store known bytes, from the start of an element on."""
        element = target.pointer.element
        if target.offset or len(data) % element.size:
            element = ir.U8
        leaves = list(ir.leaves(element))
        source, count = table("data", element, data), len(data) // element.size

        def copy(index: ir.Value) -> None:
            places = [self.advance(start, index, element) for start in (source, target)]
            for leaf in leaves:
                old, new = (self.offset(p, leaf.offset) for p in places if isinstance(p, MemoryRef))
                self.store_scalar(new, self.load_scalar(old, leaf.type), leaf.type)

        if count * len(leaves) <= _UNROLLED_STORES:
            for k in range(count):
                copy(ir.const(ir.I32, k))
        else:
            with self.builder.count(ir.const(ir.I32, count)) as index:
                copy(index)

    def atomic(self, operation: str, reference: MemoryRef, *operands: ir.Value) -> ir.Value:
        """Update memory indivisibly, and give the old value."""
        self.note_write(reference)
        scalar = ir.scalar_type(operands[0])
        address, stored = self.address(reference, scalar)
        if stored is not scalar:
            address = self.address(self._rebase(reference, scalar), scalar)[0]
        return self.builder.atomic(operation, address, *operands)

    def array(self, value: Value) -> Array:
        """A value that must be an array or a span."""
        array = value if isinstance(value, Array) else self.with_each(value, lambda option: option)
        array = self.load(array.parts[0], None) if isinstance(array, Growing) else array
        if not isinstance(array, Array):
            raise misuse(array, "an array")
        return array

    def length(self, array: Array) -> ir.Value:
        total, *others = array.shape
        for extent in others:
            total = self.op("mul_nowrap", total, extent)
        return total

    def element(self, array: Array, indices: Sequence[Value]) -> Value:
        """A reference to an element, whose indices are checked unless checks are off."""
        if len(indices) != array.rank:
            raise misuse(array, f"an array of {len(indices)} dimensions")
        flat = None
        for given, extent in zip(map(number, indices), array.shape, strict=True):
            if self.checked:
                kind = ir.U64 if given.type is ir.I64 else ir.U32
                self.check(
                    self.op("lt", self.convert(given, kind), self.convert(extent, kind)),
                    "index {} is out of bounds for a length of {}",
                    self.convert(given, ir.I32) if given.type is ir.BOOL else given,
                    extent,
                )
            index = self.convert(given, ir.I32)  # One that is in bounds fits.
            flat = index if flat is None else self.op("flat_index", flat, extent, index)
        assert flat is not None
        return self.advance(array.start, flat, layout.element_datatype(array.element))

    def new_array(self, element: Type, shape: Sequence[Value], space: ir.Space) -> Array:
        """An array of undefined contents, whose shape must be known."""
        remedy = "use a constant length, or pass the array to the kernel"
        extents = [known_integer(extent, "the length of this array", remedy) for extent in shape]
        count = min(extents) if min(extents) < 0 else math.prod(extents)
        start = self.allocate(space.value, element, count, space)
        return Array.of(element, start, *(ir.const(ir.I32, extent) for extent in extents))


def _has_parameter(roots: Iterable[ir.Value]) -> bool:
    return not all(isinstance(root, ir.Allocation) for root in roots)


def byte_position(reference: MemoryRef) -> int | None:
    """How far a reference is from its base, if that is known."""
    if not isinstance(index := reference.index, ir.Const):
        return None
    return int(index.value) * reference.pointer.element.size + reference.offset


def scalar_from_bytes(data: bytes, scalar: ir.Scalar) -> ir.Const | None:
    """A constant from its bytes, unless it is a NaN, whose bits a constant would not keep."""
    value = np.frombuffer(data, scalar.dtype)[0].item()
    return ir.const(scalar, value) if value == value else None


def table(name: str, element: ir.DataType, contents: bytes) -> MemoryRef:
    """The start of constant data."""
    contents = contents or bytes(element.size)
    pointer, count = ir.Pointer(element, ir.Space.GLOBAL), len(contents) // element.size
    return MemoryRef.to(ir.Allocation(name, pointer, count, contents, _ALIGNMENT))


@lru_cache(maxsize=1024)
def _scalars_by_offset(datatype: ir.DataType) -> dict[int, list[ir.Scalar]]:
    scalars: dict[int, list[ir.Scalar]] = {}
    leaves = list(ir.leaves(datatype))
    # A bool that shares its byte with a number may hold any bits, so that byte counts as a byte.
    shared = {
        leaf.offset + k
        for leaf in leaves
        if leaf.type is not ir.BOOL
        for k in range(leaf.type.size)
    }
    for leaf in leaves:
        is_byte = leaf.type is ir.BOOL and leaf.offset in shared
        scalars.setdefault(leaf.offset, []).append(ir.U8 if is_byte else leaf.type)
    return scalars


def _with_member(whole: Value, path: Sequence[int], value: Value) -> Value:
    if not path:
        return value
    if not isinstance(whole, Compound) or path[0] >= len(whole.parts):
        raise misuse(whole, "a struct")
    parts = list(whole.parts)
    parts[path[0]] = _with_member(parts[path[0]], path[1:], value)
    return replace(whole, parts=tuple(parts))
