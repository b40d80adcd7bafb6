"""The memory that a kernel declares: local and shared arrays, tables, and a file's variables."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gpubuild import ir

from ..._llvm.debug import CType, DebugInformation
from ..._llvm.refusals import Unsupported
from ..._llvm.syntax import Global, Module, Operand, demangled, symbol_name
from ..._llvm.types import Array, Plain, Struct, Type, Wide, alignment_of, parts, size_of
from ..scalarise import Numbering
from .members import MAX_POINTERS, member_root, members_of
from .pools import Pools
from .provenance import Contents, Provenances

_SHARED = 3
_UNSIGNED = {1: ir.U8, 2: ir.U16, 4: ir.U32, 8: ir.U64}
_MAX_BYTES = 64 << 20


def _element(datatype: Type) -> ir.DataType:
    """The type of an array's items. A struct of one type of number counts as several of those."""
    if isinstance(datatype, Array):
        return _element(datatype.element)
    if not isinstance(datatype, Struct):
        return datatype if isinstance(datatype, ir.Scalar) else _UNSIGNED[min(size_of(datatype), 8)]
    members = {_element(member) for member in datatype.members}
    if len(members) == 1:
        return members.pop()
    fields = []
    for k, (member, offset) in enumerate(parts(datatype)):
        element = _element(member)
        fields.append(ir.Field(f"m{k}", element, offset, size_of(member) // element.size))
    return ir.Record("struct", tuple(fields), max(size_of(datatype), 1), alignment_of(datatype))


def allocation(name: str, datatype: Type, space: ir.Space, alignment: int) -> ir.Allocation:
    """Memory for one value of a type."""
    element = _element(datatype)
    count = size_of(datatype) // element.size
    return ir.Allocation(name, ir.Pointer(element, space), count, alignment=alignment)


def _items(constant: Operand, offset: int = 0) -> Iterator[tuple[int, Operand]]:
    """The parts of a constant that are not all zeros, each after its offset."""
    datatype, value = constant.type, constant.value
    if isinstance(value, tuple) and isinstance(datatype, Array | Struct):
        for item, (_, start) in zip(value, parts(datatype), strict=True):
            yield from _items(item, offset + start)
    elif not isinstance(value, Plain):
        yield offset, constant


class Globals:
    """The variables outside any function that one kernel uses."""

    def __init__(
        self, module: Module, debug: DebugInformation, numbering: Numbering, pools: Pools
    ) -> None:
        self._module, self._debug, self._numbering, self._pools = module, debug, numbering, pools
        self._made: dict[str, ir.Value] = {}
        self._contents: dict[str, Contents | None] = {}
        self._members: dict[str, ir.Parameter] = {}
        self.states: list[ir.Parameter] = []
        """A parameter for each variable that the host or a kernel may write."""

    @property
    def given(self) -> dict[str, ir.Parameter]:
        """A parameter for each pointer in those that the kernel reads, by its `member_root`."""
        return {root: each for root, each in self._members.items() if root in self._made}

    def address(self, symbol: str) -> ir.Value:
        if symbol not in self._made:
            member = self._members.get(symbol)
            self._made[symbol] = member.slots[0] if member else self._make(symbol)
        return self._made[symbol]

    def contents(self, symbol: str) -> Contents | None:
        """The pointers that a variable holds. The host gives those that its definition does not."""
        if symbol not in self._contents:
            try:
                self._contents[symbol] = self._find_contents(symbol)
            except Unsupported:  # It is reported where the variable is used.
                self._contents[symbol] = None
        return self._contents[symbol]

    def _find_contents(self, symbol: str) -> Contents | None:
        if symbol not in self._module.definitions:
            return None
        variable, described, declared = self._describe(symbol)
        if variable.space == _SHARED or variable.initial is None:
            return Contents({})
        items = _items(variable.initial)
        pointers = {offset: item for offset, item in items if item.type is Plain.POINTER}
        if variable.is_fixed or declared.is_const:
            return Contents(pointers)
        if self._debug.is_program:
            return None
        if declared.pointer_count > MAX_POINTERS and not pointers:
            self._pools.add(symbol, self._debug.full_name(described), declared)
        if not 0 < declared.pointer_count <= MAX_POINTERS:
            return None
        for offset, member in members_of(self._debug, self._debug.full_name(described), declared):
            self._members[root := member_root(symbol, offset)] = member
            pointers.setdefault(offset, Operand(Plain.POINTER, root))
        return Contents(pointers, in_bits=False)

    def _describe(self, symbol: str) -> tuple[Global, str, CType]:
        variable, debug = self._module.variable(symbol), self._debug
        described = debug.described_variable(variable.description)
        has_type = not variable.is_fixed and variable.space != _SHARED
        declared = debug.type(debug.node(described).get("type", "") * has_type)
        return variable, described, declared.texture_object() or declared

    def _make(self, symbol: str) -> ir.Value:
        if symbol not in self._module.definitions:
            raise Unsupported(
                "a function pointer", "Pass a function object, as a template argument."
            )
        (variable, described, declared), debug = self._describe(symbol), self._debug
        name = debug.node(described).get("name", "table")
        if variable.space == _SHARED:
            shared = allocation(name, variable.type, ir.Space.SHARED, variable.alignment)
            return shared if variable.initial else replace(shared, name="dynamic", count=None)
        if variable.initial is None:
            raise Unsupported(
                f"the variable {demangled(symbol)}, which no .cu file of the package defines"
            )
        is_fixed = variable.is_fixed or declared.is_const
        is_given = declared.points_to is not None and self.contents(symbol) is not None
        if is_fixed or is_given or declared.element is None:
            table = allocation(name, variable.type, ir.Space.GLOBAL, variable.alignment)
            return replace(table, contents=self._bytes(name, variable.initial, is_table=True))
        contents = b"" if debug.is_program else self._bytes(name, variable.initial, is_table=False)
        declared, name = declared.as_numbers(), debug.full_name(described)
        assert declared.element is not None
        if debug.shares_its_name(described):
            name += symbol
        state = ir.State(f"{debug.place_of(described).path}:{name}", declared.shape, contents)
        if debug.is_program:  # The program's image has its first value.
            self.initial_value(symbol)
            state = state._replace(key=symbol_name(symbol))
        parameter = ir.pointer_parameter(f"::{name}", declared.element, variable.alignment)
        self.states.append(replace(parameter, state=state))
        return parameter.slots[0]

    def initial_value(self, symbol: str) -> tuple[bytes, list[tuple[int, str, int]]]:
        """A program's variable: its bytes, and the offset, variable and addend of each pointer."""
        name, initial = demangled(symbol), self._module.variable(symbol).initial
        assert initial is not None
        pointers = []
        for offset, item in _items(initial):
            if item.type is Plain.POINTER:
                found = Provenances((), self.contents, self._pools.loaded_from).of(item)
                root = min(found.roots)
                if root not in self._module.definitions or self.contents(root):
                    raise Unsupported(
                        f"{name}, which starts as a pointer to a function or a constant"
                    )
                pointers.append((offset, symbol_name(root), found.span.first))
        return self._bytes(name, initial, is_table=False), pointers

    def _bytes(self, name: str, constant: Operand, is_table: bool) -> bytes:
        """A variable of zeros needs none. Only a table's pointers are in them."""
        items = [
            (at, item)
            for at, item in _items(constant)
            if is_table or item.type is not Plain.POINTER
        ]
        if not items and not is_table:
            return b""
        if (size := size_of(constant.type)) > _MAX_BYTES:
            remedy = "Pass the array as an argument."
            raise Unsupported(f"{name}, whose initial value is over {_MAX_BYTES:,} bytes", remedy)
        data = bytearray(size)
        for offset, item in items:
            value, scalar = item.value, ir.I64 if item.type is Plain.POINTER else item.type
            if item.type is Plain.POINTER:
                value = self._pointer_bits(item)
            if isinstance(value, int) and isinstance(scalar, Wide):
                value = (value % 2**scalar.bits).to_bytes(size_of(scalar), "little")
            if isinstance(value, int | float) and isinstance(scalar, ir.Scalar):
                value = np.array(ir.const(scalar, value).value, scalar.dtype).tobytes()
            if not isinstance(value, bytes):
                raise Unsupported(f"{name}, which holds an address as a number")
            data[offset : offset + len(value)] = value
        return bytes(data) if is_table or any(data) else b""

    def _pointer_bits(self, pointer: Operand) -> int:
        found = Provenances((), self.contents, self._pools.loaded_from).of(pointer)
        return sum(map(self._numbering.bits, found.roots)) + found.span.first
