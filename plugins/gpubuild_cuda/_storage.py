"""The memory that a kernel declares: local and shared arrays, tables, and a file's variables."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from gpubuild import ir

from ._debug import DebugInformation
from ._syntax import (
    Array,
    Instruction,
    Module,
    Operand,
    Plain,
    Struct,
    Type,
    Unsupported,
    alignment_of,
    parts,
    size_of,
)

_SHARED = 3


def _element(datatype: Type) -> ir.DataType:
    """The type of an array's items. A struct of one type of number counts as several of those."""
    if isinstance(datatype, Array):
        return _element(datatype.element)
    if not isinstance(datatype, Struct):
        return ir.U64 if isinstance(datatype, Plain) else datatype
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


def _bytes(constant: Operand) -> bytes:
    datatype, value = constant.type, constant.value
    data = bytearray(size_of(datatype))
    if isinstance(value, tuple) and isinstance(datatype, Array | Struct):
        for item, (member, offset) in zip(value, parts(datatype), strict=True):
            data[offset : offset + size_of(member)] = _bytes(item)
    elif isinstance(value, int | float) and isinstance(datatype, ir.Scalar):
        return np.array(ir.const(datatype, value).value, datatype.dtype).tobytes()
    elif isinstance(value, str | Instruction):
        raise Unsupported("a table of pointers, or a class with virtual functions")
    return value if isinstance(value, bytes) else bytes(data)


class Globals:
    """The variables outside any function that one kernel uses."""

    def __init__(self, module: Module, debug: DebugInformation) -> None:
        self._module, self._debug = module, debug
        self._made: dict[str, ir.Value] = {}
        self.parameters: list[ir.Parameter] = []
        """One for each that the host or a kernel may write."""

    def address(self, symbol: str) -> ir.Value:
        if symbol not in self._made:
            self._made[symbol] = self._make(symbol)
        return self._made[symbol]

    def _make(self, symbol: str) -> ir.Value:
        if symbol not in self._module.definitions:
            raise Unsupported(
                "a function pointer", "Pass a function object, as a template argument."
            )
        variable, debug = self._module.variable(symbol), self._debug
        described = debug.node(variable.description).get("var", "")
        name = debug.node(described).get("name", "table")
        if variable.space == _SHARED:
            shared = allocation(name, variable.type, ir.Space.SHARED, variable.alignment)
            return shared if variable.initial else replace(shared, name="dynamic", count=None)
        if variable.initial is None:
            raise Unsupported(
                f"the variable {symbol[1:]}, which no .cu file of the package defines"
            )
        contents = _bytes(variable.initial)
        if variable.is_fixed or debug.type(debug.node(described).get("type", "")).is_const:
            table = allocation(name, variable.type, ir.Space.GLOBAL, variable.alignment)
            return replace(table, contents=contents)
        declared = debug.type(debug.node(described)["type"]).as_numbers()
        if declared.holds_pointer or declared.element is None:
            remedy = "Pass the array as an argument."
            raise Unsupported(f"the variable {name}, since it holds a pointer", remedy)
        assert math.prod(declared.shape) * declared.element.size == len(contents)
        name = debug.full_name(described)
        if debug.shares_its_name(described):
            name += symbol
        state = ir.State(
            f"{debug.place_of(described).path}:{name}",
            declared.shape,
            contents if any(contents) else b"",
        )
        parameter = ir.pointer_parameter(f"::{name}", declared.element, variable.alignment)
        self.parameters.append(replace(parameter, state=state))
        return parameter.slots[0]
