"""The maths functions in basic IR operations, for backends whose targets have no maths library.

This is a library for backends, not a plugin. docs/maths.md states each function's error.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Collection, Iterator, Mapping

from gpubuild import ir

from . import _algebraic, _exponential, _logarithmic, _special, _trigonometric
from ._expression import Expression

__all__ = ["FUNCTIONS", "expand"]

_DEFINITIONS: Mapping[str, Callable[..., Expression]] = {
    name: getattr(module, name)
    for module, names in (
        (_algebraic, "rsqrt cbrt hypot fmod"),
        (_exponential, "exp exp2 expm1 sinh cosh tanh"),
        (_logarithmic, "log log2 log10 log1p asinh acosh atanh pow"),
        (_trigonometric, "sin cos tan asin acos atan atan2"),
        (_special, "erf erfc tgamma lgamma"),
    )
    for name in names.split()
}

FUNCTIONS = frozenset(_DEFINITIONS)
"""The operations that `expand` can replace: all those with the `MATHS` capability."""


def expand(
    kernel: ir.Kernel,
    operations: Collection[str] = FUNCTIONS,
    types: Collection[ir.Scalar] = (ir.F32, ir.F64),
) -> ir.Kernel:
    """The kernel with these maths operations, on these types, replaced by basic operations.

    A function needs only its own float type and the integers of that width, and never `fma`. It is
    right whether or not multiplies and adds fuse, but not if the arithmetic is reassociated or
    subnormals are flushed. `sin`, `cos` and `tan` read a table, for large arguments only.
    """
    replaced: dict[ir.Value, ir.Value] = {}

    def expand_statement(statement: ir.Statement) -> Iterator[ir.Statement]:
        statement = ir.map_operands(statement, lambda value: replaced.get(value, value))
        if (
            isinstance(statement, ir.Apply)
            and statement.operation in FUNCTIONS
            and statement.operation in operations
            and statement.result is not None
            and statement.result.type in types
        ):
            builder = ir.Builder(statement.location)
            arguments = (Expression(builder, operand) for operand in statement.operands)
            replaced[statement.result] = _DEFINITIONS[statement.operation](*arguments).value
            yield from builder.finish()
        else:
            yield statement

    body = ir.rewrite(kernel.body, expand_statement)
    return dataclasses.replace(kernel, body=body) if replaced else kernel
