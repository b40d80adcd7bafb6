"""What a kernel needs of a backend."""

from __future__ import annotations

from collections.abc import Iterator

from gpubuild_runtime._format.datatypes import Record, Scalar

from . import _nodes as n
from ._operations import OPERATIONS, Capability
from ._traversal import operands, result, walk

_OF_SCALAR = {
    Scalar.F16: Capability.F16,
    Scalar.F64: Capability.F64,
    **dict.fromkeys((Scalar.I64, Scalar.U64), Capability.INT64),
    **dict.fromkeys((Scalar.I8, Scalar.U8, Scalar.I16, Scalar.U16), Capability.NARROW_INTEGERS),
}
_OF_SPACE = {
    n.Space.LOCAL: Capability.LOCAL_MEMORY,
    n.Space.SHARED: Capability.SHARED_MEMORY,
    n.Space.GLOBAL: Capability.GRID_MEMORY,
}


def needs(kernel: n.Kernel) -> dict[Capability, n.Location]:
    """Each capability that the kernel needs, with the first place that needs it."""
    found: dict[Capability, n.Location] = {}
    for statement in walk(kernel.body):
        for capability in _of_statement(statement):
            found.setdefault(capability, statement.location)
    for slot in kernel.slots:
        for capability in _of_value(slot):
            found.setdefault(capability, kernel.location)
    return found


def _of_statement(statement: n.Statement) -> Iterator[Capability]:
    made = result(statement)
    for value in (*operands(statement), *([made] if made else [])):
        yield from _of_value(value)
    match statement:
        case n.Atomic():
            yield Capability.ATOMICS
        case n.Read(_, n.Variable(n.Pointer())) | n.Apply(n.Temp(n.Pointer()), "select"):
            yield Capability.POINTER_VARIABLES
        case n.Apply(_, name) if capability := OPERATIONS[name].capability:
            yield capability


def _of_value(value: n.Value) -> Iterator[Capability]:
    datatype = value.type.element if isinstance(value.type, n.Pointer) else value.type
    if isinstance(datatype, Record):
        yield Capability.RECORDS
    elif datatype in _OF_SCALAR:
        yield _OF_SCALAR[datatype]
    if isinstance(value, n.Allocation):
        if value.count is None:
            yield Capability.DYNAMIC_SHARED_MEMORY
        yield _OF_SPACE[value.type.space] if value.contents is None else Capability.TABLES
