"""What a measured choice is kept under: a digest of what a kernel computes."""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.ranges.idioms import Idioms
from gpubuild.transforms import simplify

from ..cache import digests


def keys_of(prepared: ir.Kernel) -> tuple[str, str]:
    """A kernel's key, and the one that older tuning files have for it. Checks count in neither.

    The older one is a digest of the printed IR, so renaming a local changes it.
    """
    kernel = _without_checks(prepared)
    return _canonical_digest(kernel), digests.of_bytes(ir.format_kernel(kernel).encode())[:16]


def _canonical_digest(kernel: ir.Kernel) -> str:
    numbers: dict[object, int] = {}

    def canonical(thing: object) -> object:
        match thing:
            case ir.Const(scalar, value):
                return [str(scalar), repr(value)]
            case ir.Temp(datatype) | ir.Variable(datatype):
                return [str(datatype), numbers.setdefault(thing, len(numbers))]
            case ir.Allocation(_, datatype, count):
                return [str(datatype), numbers.setdefault(thing, len(numbers)), count]
            case ir.Label():
                return numbers.setdefault(thing, len(numbers))
            case ir.Address():
                return thing.offset
        return thing

    def spelled(statement: ir.Statement) -> list[object]:
        fields = ("result", "operation", "variable", "label", "address")
        parts = [*(getattr(statement, name, None) for name in fields), *ir.operands(statement)]
        sizes = [len(body) for body in ir.bodies(statement)]
        return [type(statement).__name__, sizes, *map(canonical, parts)]

    signature = [*map(canonical, kernel.slots), kernel.block, kernel.exact]
    return digests.of_json(signature, [*map(spelled, ir.walk(kernel.body))])[:16]


def _without_checks(kernel: ir.Kernel) -> ir.Kernel:
    """It without checks, and without the selects by which an index counts from the end."""
    idioms = Idioms(ir.definitions(kernel.body))

    def change(statement: ir.Statement) -> ir.Body:
        match statement:
            case ir.Check():
                return ()
            case ir.Apply(ir.Temp() as temp) if pair := idioms.wrapped_index(temp):
                statement = replace(statement, operation="convert", operands=pair[:1])
        return (statement,)

    return simplify(replace(kernel, body=ir.rewrite(kernel.body, change)))
