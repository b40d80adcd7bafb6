"""Proves that integer arithmetic does not wrap, which Python and C# cannot promise as C does.

Knowing it lets libNVVM fold constants into addresses, count loops and drop the sign from divisions.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.ranges import Ranges
from gpubuild.transforms import simplify

LIMITS = {
    "block_dim.x": 1024,
    "block_dim.y": 1024,
    "block_dim.z": 64,
    "grid_dim.y": 65535,
    "grid_dim.z": 65535,
}
"""Those of every NVIDIA GPU."""
_UNSIGNED: dict[ir.Type, ir.Scalar] = {ir.I32: ir.U32, ir.I64: ir.U64}


def prove_no_wrap(kernel: ir.Kernel) -> ir.Kernel:
    """Use the `_nowrap` operations wherever that is right, and spell `flat_index` out in them.

    Divisions of what is never negative become unsigned, and lose their corrections.
    """
    ranges, made = Ranges(kernel, limits=LIMITS), ir.definitions(kernel.body)
    whole_arrays = {*kernel.slots, *ir.allocations(kernel.body)}
    has_lost_signs = False

    def are_natural(at: ir.Statement, *values: ir.Value) -> bool:
        return all(v.type in _UNSIGNED and ranges.is_at_most(0, v, at) for v in values)

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        nonlocal has_lost_signs
        match statement:
            case ir.Apply(ir.Temp() as temp, "flat_index", (row, extent, column), location):
                product = ir.Temp(temp.type)
                yield ir.Apply(product, "mul_nowrap", (row, extent), location)
                statement = ir.Apply(temp, "add_nowrap", (product, column), location)
            case ir.Apply(ir.Temp() as temp, "lt" | "shr"):
                value = ranges.idioms.sign_taken(temp)
                if value is not None and are_natural(statement, value):
                    statement = replace(statement, operation="convert", operands=(ir.FALSE,))
                    has_lost_signs = True
            case ir.Apply(ir.Temp() as temp, "quot" | "rem" as name, operands, location):
                if are_natural(statement, *operands):
                    b, scalar = ir.Builder(location), _UNSIGNED[temp.type]
                    answer = b.apply(name, *(b.convert(value, scalar) for value in operands))
                    yield from b.finish()
                    statement = ir.Apply(temp, "convert", (answer,), location)
            case ir.Apply(ir.Temp() as temp, "add" | "sub" | "mul" as name):
                if temp.type in _UNSIGNED and ranges.fits(temp):
                    statement = replace(statement, operation=f"{name}_nowrap")
            case ir.Load() | ir.Store() | ir.Atomic() if statement.address.base in whole_arrays:
                # Adding what is not negative can only wrap to below zero, which is out of bounds.
                terms = ranges.idioms.parts(index := statement.address.index, "add")
                if not ranges.fits(index) and any(are_natural(statement, term) for term in terms):
                    exact = ir.Temp(index.type)
                    yield ir.Apply(exact, "add_nowrap", terms, made[index].location)
                    statement = replace(statement, address=replace(statement.address, index=exact))
        yield statement

    proved = replace(kernel, body=ir.rewrite(kernel.body, change))
    # Where a floor division has lost its correction, its result is known to have no sign either.
    return prove_no_wrap(simplify(proved)) if has_lost_signs else proved


def is_never_subnormal(value: ir.Value, made: Mapping[ir.Value, ir.Statement]) -> bool:
    """Whether an `F32` is a sum of squares and a constant that keeps it normal, or else a NaN.

    The hardware's `rsqrt` then needs none of its three instructions for scaling.
    """

    def least(term: ir.Value, depth: int) -> float:
        match made.get(term, term) if depth else None:
            case ir.Const(_, number):
                return number if number >= 0 else -math.inf
            case ir.Apply(_, "mul", (a, b)) if a is b:
                return 0.0
            case ir.Apply(_, "abs"):
                return 0.0
            case ir.Apply(_, "add", (a, b)):
                return least(a, depth - 1) + least(b, depth - 1)
        return -math.inf

    return value.type is ir.F32 and least(value, 8) >= 2.0**-126
