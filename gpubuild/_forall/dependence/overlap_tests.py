"""Folds a kernel's own tests of whether parts of two arguments overlap.

A whole-array assignment such as `y[i] = 2 * x[i]` tests that its two rows are apart, or are the
same. The launch has tested the whole arguments already, and takes another plan if they overlap.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.transforms import simplify

from ..arrays import KernelArrays


def without_overlap_tests(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel for launches in which two arguments are apart, or are one view given twice."""
    definitions = ir.definitions(kernel.body)
    arrays = {p.slots[0] for p in kernel.parameters if p.kind == "array"}
    starts = {
        value: made.operands[0]
        for value, made in definitions.items()
        if isinstance(made, ir.Apply) and made.operation == "address_bits"
        if made.operands[0] in arrays
    }
    if not starts:
        return kernel
    memory, subscripts = KernelArrays(kernel, {}), Subscripts(definitions, widening=True)

    def alternatives(value: ir.Value) -> Iterator[ir.Apply]:
        if isinstance(made := definitions.get(value), ir.Apply):
            if made.operation == "or":
                yield from itertools.chain(*map(alternatives, made.operands))
            else:
                yield made

    def argument_at(address: ir.Value) -> ir.Value | None:
        return next((starts[atom] for atom in subscripts.of(address).atoms if atom in starts), None)

    def are_alike(a: ir.Value, b: ir.Value, addresses: Sequence[ir.Value]) -> bool:
        """Whether two addresses have one offset if their arguments are one view, with one shape."""
        sizes = zip(memory.shapes[a], memory.shapes[b], strict=False)
        equal = dict(pair for pair in sizes if not isinstance(pair[0], ir.Const))
        first, second = (
            whole - Polynomial.of(next(atom for atom in whole.atoms if atom in starts))
            for whole in map(Subscripts(definitions, widening=True, equal=equal).of, addresses)
        )
        return first == second

    def holds(test: ir.Value) -> bool:
        ordered, alike = set(), set()
        for each in alternatives(test):
            if each.operation in ("le", "eq") and each.operands[0].type is ir.I64:
                a, b = map(argument_at, each.operands)
                if a and b and a is not b and each.operation == "le":
                    ordered.add((a, b))
                elif a and b and are_alike(a, b, each.operands):
                    alike |= {(a, b), (b, a)}
        return any(
            (b, a) in ordered and ((a, b) in alike or not memory.may_overlap(a, b))
            for a, b in ordered
        )

    def fold(statement: ir.Statement) -> ir.Body:
        match statement:
            case ir.Apply(ir.Temp(ir.BOOL) as test, "or") if holds(test):
                return (replace(statement, operation="convert", operands=(ir.TRUE,)),)
        return (statement,)

    return simplify(replace(kernel, body=ir.rewrite(kernel.body, fold)))
