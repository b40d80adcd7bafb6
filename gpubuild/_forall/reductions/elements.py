"""Scalar replacement of the elements, such as `out[0]`, that are the same in every iteration.

As variables they can be reductions of any kind: a sum, an extreme with its position, a last value.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, replace

from gpubuild import ir
from gpubuild.analysis.affine import Subscripts
from gpubuild.analysis.alias import changes, fields_overlap
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.transforms.cse import equal_values

from ..arrays import KernelArrays, is_private, is_within
from ..nests import before_loop


@dataclass(frozen=True)
class Replaced:
    """A loop that keeps variables, with the code that loads them and that stores them."""

    before: ir.Body
    loop: ir.Forall
    after: ir.Body
    variables: tuple[ir.Variable, ...]


def replace_fixed_elements(loop: ir.Forall, memory: KernelArrays) -> Replaced | None:
    """It takes the arrays of which a loop uses nothing but such elements."""
    inner = ir.definitions(loop.body)
    impure = [temp for temp, statement in inner.items() if not ir.is_pure(statement)]
    varying = ForwardSlice(loop.body, [*loop.indices, *impure]).values
    subscripts, same = Subscripts(memory.definitions | inner), equal_values(loop.body, memory)

    def element(access: ir.Access) -> Hashable:
        base, index = (same.get(value, value) for value in ir.operands(access)[:2])
        return base, subscripts.of(index), access.address.offset, ir.accessed_type(access)

    def are_told_apart(a: ir.Access, b: ir.Access) -> bool:
        gap = subscripts.of(a.address.index) - subscripts.of(b.address.index)
        return element(a) == element(b) or (
            a.address.base is b.address.base
            and (not fields_overlap(a, b) or bool(gap.terms and not gap.atoms))
        )

    def is_fixed(access: ir.Access) -> bool:
        return (
            not (isinstance(access, ir.Atomic) or access.volatile or is_private(access))
            and varying.isdisjoint(ir.operands(access)[:2])
            and access.address.base not in inner
            and ir.accessed_type(access) is not ir.F16  # A sum of them is kept in a wider type.
        )

    before, after = ir.Builder(loop.location), ir.Builder(loop.location)
    variables: dict[Hashable, ir.Variable] = {}
    for store in filter(is_fixed, changes(loop.body)):
        rivals = [a for a in ir.accesses(loop.body) if memory.may_alias(a, store)]
        own = [access for access in rivals if element(access) == element(store)]
        values = {a.value if isinstance(a, ir.Store) else None for a in own}
        is_flag = len(values) == 1 and varying.isdisjoint(values)  # Any of its stores may win.
        if (
            is_flag
            or element(store) in variables
            or not all(map(is_fixed, rivals))
            or not all(itertools.starmap(are_told_apart, itertools.product([store], rivals)))
            or (length := memory.length(before, store.address.base)) is None
        ):
            continue
        scalar, index = ir.accessed_type(store), before_loop(before, loop, store.address.index)
        address = replace(store.address, index=index)
        variables[element(store)] = variable = before.variable(ir.const(scalar, 0))
        exists = is_within(before, index, length)  # It need not, if no iteration comes to it.
        with before.when(exists):
            before.write(variable, before.load(address, scalar))
        with after.when(exists):
            after.store(address, after.read(variable))

    def change(statement: ir.Statement) -> ir.Body:
        if isinstance(statement, ir.Load | ir.Store) and (
            kept := variables.get(element(statement))
        ):
            if isinstance(statement, ir.Load):
                return (ir.Read(statement.result, kept, statement.location),)
            return (ir.Write(kept, statement.value, statement.location),)
        return (statement,)

    if not variables:
        return None
    changed = replace(loop, body=ir.rewrite(loop.body, change))
    return Replaced(before.finish(), changed, after.finish(), tuple(variables.values()))
