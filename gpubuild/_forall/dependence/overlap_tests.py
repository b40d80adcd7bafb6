"""Folds a kernel's own tests of whether parts of two arguments overlap.

A whole-array assignment such as `y[i] = 2 * x[i]` tests that its two rows are apart, or are the
same. The launch has tested the whole arguments already, and takes another plan if they overlap.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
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

    def place(address: ir.Value) -> tuple[ir.Value | None, Polynomial]:
        """The argument that an address is in, and its offset."""
        whole = subscripts.of(address)
        start = next((atom for atom in whole.atoms if atom in starts), None)
        return (starts[start], whole - Polynomial.of(start)) if start else (None, whole)

    def holds(test: ir.Value) -> bool:
        ordered, alike = set(), set()
        for each in alternatives(test):
            if each.operation in ("le", "eq") and each.operands[0].type is ir.I64:
                (a, a_offset), (b, b_offset) = map(place, each.operands)
                if a and b and a is not b and each.operation == "le":
                    ordered.add((a, b))
                elif a_offset == b_offset:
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
