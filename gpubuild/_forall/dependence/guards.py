"""The code that makes a loop's run-time tests, and tells whether its iterations are independent."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpubuild import ir

from ..arrays import KernelArrays
from ..formulas.constraints import Constraint, Term
from ..formulas.symbols import Symbols
from ..nests import before_loop, fresh
from .races import Tests


def conflicts_at_launch(
    builder: ir.Builder, loop: ir.Forall, tests: Tests, symbols: Symbols
) -> ir.Value:
    """Whether the arguments are such that iterations may conflict."""

    def number(term: Term) -> ir.Value:
        total: ir.Value = ir.const(ir.I64, 0)
        for monomial, times in term.parts:
            part: ir.Value = ir.const(ir.I64, times)
            for symbol in monomial:
                value = before_loop(builder, loop, symbols.values[symbol])
                part = builder.apply("mul", part, builder.convert(value, ir.I64))
            total = builder.apply("add", total, part)
        return total

    def holds(condition: Sequence[Constraint]) -> ir.Value:
        found: ir.Value = ir.TRUE
        for constraint in condition:
            value = number(constraint.term)
            if constraint.modulus:
                value = builder.apply("rem", value, constraint.modulus)
            test = builder.apply("eq" if constraint.is_equality else "ge", value, 0)
            found = builder.apply("and", found, test)
        return found

    found: ir.Value = ir.FALSE
    for condition in dict.fromkeys(tests.conditions):
        found = builder.apply("or", found, holds(condition))
    for a, b, condition in dict.fromkeys(tests.pointers):
        addresses = (builder.apply("address_bits", before_loop(builder, loop, p)) for p in (a, b))
        same = builder.apply("eq", *addresses)
        found = builder.apply("or", found, builder.apply("and", same, holds(condition)))
    return found


def offsets_test(
    loop: ir.Forall, tests: Tests, memory: KernelArrays, found: ir.Variable
) -> ir.Forall:
    """A loop that sets a flag unless the rows `offsets[i] : offsets[i + 1]` are apart."""
    builder, (index,) = ir.Builder(loop.location), loop.indices
    for base, shift in tests.offsets:
        at = builder.apply("add", index, shift.constant)
        length = memory.length(builder, base)
        assert length is not None
        last = builder.convert(builder.apply("sub", length, 1), ir.scalar_type(at))
        exists = builder.apply("and", builder.apply("ge", at, 0), builder.apply("lt", at, last))
        with builder.when(exists):
            after = builder.apply("add_nowrap", at, 1)
            start, end = (builder.load(ir.Address(base, k)) for k in (at, after))
            # An offset that is wider than the kernel's indices might wrap when it is converted.
            most = min(ir.scalar_type(value).maximum for value in (length, end))
            for test in (("lt", start, 0), ("gt", start, end), ("gt", end, most)):
                raise_flag(builder, found, builder.apply(*test))
        with builder.otherwise():
            raise_flag(builder, found, ir.TRUE)
    return fresh(replace(loop, body=builder.finish()))


def raise_flag(builder: ir.Builder, flag: ir.Variable, condition: ir.Value) -> None:
    builder.write(flag, builder.apply("or", builder.read(flag), condition))
