"""Rewrites pointers as numbers, and every access as accesses to whole cells of a region."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from gpubuild import ir
from gpubuild.transforms import simplify

from ._regions import Region, Root

_UNSIGNED = {8: ir.U8, 16: ir.U16, 32: ir.U32, 64: ir.U64}
_SIGNLESS = ("add", "and", "or", "xor")


class _Pointer(NamedTuple):
    root: ir.Value
    """The number of the argument or allocation that it came from."""
    byte: ir.Value
    """Its place in that root's region."""


def on_cells(kernel: ir.Kernel, roots: Mapping[ir.Value, Root]) -> ir.Kernel:
    """The kernel with no pointers but the regions' arrays. It uses the roots' temps as slots."""
    lowering = _Lowering(kernel, roots)
    return simplify(replace(kernel, body=ir.rewrite(kernel.body, lowering.statement)))


class _Lowering:
    def __init__(self, kernel: ir.Kernel, roots: Mapping[ir.Value, Root]) -> None:
        self._roots, self._reach = roots, ir.pointer_roots(kernel)
        self._pointers = {
            value: _Pointer(ir.const(ir.I32, number), root.start)
            for number, (value, root) in enumerate(roots.items())
        }
        self._variables = {
            variable: [ir.Variable(ir.I32, f"{variable.name} {part}") for part in _Pointer._fields]
            for variable in ir.variables(kernel.body)
            if isinstance(variable.type, ir.Pointer)
        }

    def statement(self, statement: ir.Statement) -> ir.Body:
        b, pointers = ir.Builder(statement.location), self._pointers
        match statement:
            case ir.Read(temp, variable) if variable in self._variables:
                pointers[temp] = _Pointer(*map(b.read, self._variables[variable]))
            case ir.Write(variable, value) if variable in self._variables:
                for part, number in zip(self._variables[variable], pointers[value], strict=True):
                    b.write(part, number)
            case ir.Apply(ir.Temp(ir.Pointer()) as temp, "select", (condition, first, second)):
                pairs = zip(pointers[first], pointers[second], strict=True)
                pointers[temp] = _Pointer(*(b.apply("select", condition, *pair) for pair in pairs))
            case ir.Apply(ir.Temp() as temp, "advance", (base, index)):
                byte = self._byte(b, ir.Address(base, index))
                pointers[temp] = _Pointer(pointers[base].root, byte)
            case ir.Apply(ir.Temp() as temp, "reinterpret", (base,)):
                pointers[temp] = pointers[base]
            case ir.Apply(ir.Temp() as temp, "address_bits", (base,)):
                b.emit(ir.Apply(temp, "convert", (self._address_bits(b, base),), b.location))
            case ir.Load() | ir.Store() | ir.Atomic():
                self._access(b, statement)
            case _:
                return (statement,)
        return b.finish()

    def _is_from(self, b: ir.Builder, pointer: ir.Value, root: ir.Value) -> ir.Value:
        return b.apply("eq", self._pointers[pointer].root, self._pointers[root].root)

    def _address_bits(self, b: ir.Builder, pointer: ir.Value) -> ir.Value:
        identity: ir.Value = ir.const(ir.I32, 0)
        for root in self._reach[pointer]:
            is_this = self._is_from(b, pointer, root)
            identity = b.apply("select", is_this, self._roots[root].identity, identity)
        high = b.apply("shl", b.convert(identity, ir.I64), 32)
        return b.apply("add", high, b.convert(self._pointers[pointer].byte, ir.I64))

    def _byte(self, b: ir.Builder, address: ir.Address) -> ir.Value:
        size = ir.pointer_type(address.base).element.size
        step = b.apply("mul", b.convert(address.index, ir.I32), size)
        return b.apply(
            "add", b.apply("add", self._pointers[address.base].byte, step), address.offset
        )

    def _access(self, b: ir.Builder, access: ir.Access) -> None:
        base, result = access.address.base, ir.result(access)
        found = ir.Variable(ir.accessed_type(access))
        for root in (reach := self._reach[base]):
            region = self._roots[root].region
            assert region is not None
            if region.kind == "tables" and not isinstance(access, ir.Load):
                continue
            with b.when(self._is_from(b, base, root) if len(reach) > 1 else ir.TRUE):
                value = _Cells(b, region, *self._cell(b, access.address, region)).access(access)
                if value is not None:
                    b.write(found, value)
        if result is not None:
            b.emit(ir.Read(result, found, b.location))

    def _cell(
        self, b: ir.Builder, address: ir.Address, region: Region
    ) -> tuple[ir.Value, ir.Value]:
        """The index of the cell that holds an address, and the byte in that cell."""
        element, size = ir.pointer_type(address.base).element, region.cell.size
        shift = size.bit_length() - 1
        if address.base in self._roots and element.alignment >= size:
            first = b.apply("shr", self._pointers[address.base].byte, shift)
            step = b.apply("mul", b.convert(address.index, ir.I32), element.size // size)
            whole, rest = divmod(address.offset, size)
            return b.apply("add", b.apply("add", first, step), whole), ir.const(ir.I32, rest)
        byte = self._byte(b, address)
        return b.apply("shr", byte, shift), b.apply("and", byte, size - 1)


class _Cells:
    """Emits one access, to a scalar that may be narrower or wider than a cell."""

    def __init__(self, b: ir.Builder, region: Region, index: ir.Value, byte: ir.Value) -> None:
        self._b, self._region, self._cell = b, region, region.cell
        self._address = ir.Address(region.cells, index)
        self._byte = byte

    def access(self, access: ir.Access) -> ir.Value | None:
        b, scalar, cell = self._b, ir.accessed_type(access), self._cell
        if isinstance(access, ir.Load):
            return self._load(scalar, access.volatile)
        if isinstance(access, ir.Store):
            self._store(access.value)
            return None
        name, operands = access.operation, access.operands
        is_native = scalar is cell or name in ("exchange", "cas")
        is_native |= scalar.is_integer and name in _SIGNLESS
        if self._region.is_atomic and scalar.bits == cell.bits and is_native:
            words = (self._bitcast(operand, cell) for operand in operands)
            return self._bitcast(b.atomic(name, self._address, *words), scalar)
        return self._update(scalar, lambda old: self._combined(name, old, *operands))

    def _bitcast(self, value: ir.Value, scalar: ir.Scalar) -> ir.Value:
        if scalar is ir.BOOL or value.type is ir.BOOL:
            return self._b.convert(value, scalar)
        return self._b.apply("bitcast", value, result=scalar)

    def _read(self, address: ir.Address, volatile: bool = False) -> ir.Value:
        word = ir.Temp(self._cell)
        self._b.emit(ir.Load(word, address, self._b.location, volatile))
        return word

    def _upper_half(self) -> ir.Address:
        return ir.Address(self._address.base, self._b.apply("add", self._address.index, 1))

    def _shift(self) -> ir.Value:
        return self._b.convert(self._b.apply("mul", self._byte, 8), self._cell)

    def _extracted(self, word: ir.Value, scalar: ir.Scalar) -> ir.Value:
        b = self._b
        if scalar.bits < self._cell.bits:
            word = b.convert(b.apply("shr", word, self._shift()), _UNSIGNED[scalar.bits])
        return self._bitcast(word, scalar)

    def _inserted(self, word: ir.Value, value: ir.Value) -> ir.Value:
        b, bits = self._b, ir.scalar_type(value).bits
        if bits == self._cell.bits:
            return self._bitcast(value, self._cell)
        part = b.convert(self._bitcast(value, _UNSIGNED[bits]), self._cell)
        others = b.apply("not", b.apply("shl", (1 << bits) - 1, self._shift()))
        return b.apply("or", b.apply("and", word, others), b.apply("shl", part, self._shift()))

    def _load(self, scalar: ir.Scalar, volatile: bool = False) -> ir.Value:
        b, word = self._b, self._read(self._address, volatile)
        if scalar.bits <= self._cell.bits:
            return self._extracted(word, scalar)
        high = b.apply("shl", b.convert(self._read(self._upper_half()), ir.U64), 32)
        return self._bitcast(b.apply("or", b.convert(word, ir.U64), high), scalar)

    def _store(self, value: ir.Value) -> None:
        b, scalar = self._b, ir.scalar_type(value)
        if scalar.bits == self._cell.bits:
            b.store(self._address, self._bitcast(value, self._cell))
        elif scalar.bits > self._cell.bits:
            bits = self._bitcast(value, ir.U64)
            b.store(self._address, b.convert(bits, ir.U32))
            b.store(self._upper_half(), b.convert(b.apply("shr", bits, 32), ir.U32))
        elif self._region.is_atomic:
            self._update(scalar, lambda old: value)
        else:
            b.store(self._address, self._inserted(self._read(self._address), value))

    def _update(self, scalar: ir.Scalar, change: Callable[[ir.Value], ir.Value]) -> ir.Value:
        """Change the scalar indivisibly, and give its old value."""
        b = self._b
        if not self._region.is_atomic:
            old = self._load(scalar)
            self._store(change(old))
            return old
        seen = b.variable(self._read(self._address), "seen")
        with b.loop() as retry:
            expected = b.read(seen)
            wanted = self._inserted(expected, change(self._extracted(expected, scalar)))
            found = b.atomic("cas", self._address, expected, wanted)
            b.write(seen, found)
            with b.when(b.apply("eq", found, expected)):
                b.leave(retry)
        return self._extracted(b.read(seen), scalar)

    def _combined(self, name: str, old: ir.Value, *operands: ir.Value) -> ir.Value:
        """What an atomic operation leaves in memory."""
        b, scalar = self._b, ir.scalar_type(old)
        if name == "exchange":
            return operands[0]
        if name == "cas":
            found, expected = (
                b.convert(self._bitcast(v, _UNSIGNED[scalar.bits]), _UNSIGNED[max(scalar.bits, 32)])
                for v in (old, operands[0])
            )
            return b.apply("select", b.apply("eq", found, expected), operands[1], old)
        wide = scalar if scalar.bits >= 32 else ir.F32 if scalar.is_float else ir.I32
        return b.convert(b.apply(name, b.convert(old, wide), b.convert(operands[0], wide)), scalar)
