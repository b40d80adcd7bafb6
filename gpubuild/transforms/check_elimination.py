"""Removes the checks that cannot fail, and hoists into a launch guard those that a launch decides.

    if i < n:                                       guard: n <= len(y)
        j = i + len(y) if i < 0 else i      into    if i < n:
        check 0 <= j < len(y)                           y[i] = 0
        y[j] = 0

The select with which a negative index counts from the end goes in the same two ways.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis import guards
from gpubuild.analysis.ranges import Proviso, Ranges, as_guard
from gpubuild.analysis.ranges.idioms import Idioms
from gpubuild.analysis.slices import backward_slice

from .cleanup import simplify

_MAX_GUARD_STEPS = 4000
_LEAST_GAIN = 3
"""In checks. Less does not pay for a second version."""


def remove_checks(kernel: ir.Kernel, limits: Mapping[str, int] | None = None) -> ir.Kernel:
    """An equal kernel without the checks that no launch can fail. `Ranges` describes `limits`."""
    return _eliminate(kernel, False, limits)[0]


def hoist_checks(kernel: ir.Kernel) -> tuple[ir.Kernel, list[guards.Term]] | None:
    """A version with fewer checks, and the conditions under which it equals the kernel.

    None if none is worth having. The kernel should have been through `remove_checks`.
    """
    guarded, provisos = _eliminate(kernel, True, None)
    conditions = as_guard(provisos)
    if not conditions or sum(map(guards.size, conditions)) > _MAX_GUARD_STEPS:
        return None
    # A launch of code with no checks at all is cheaper too: it has nothing to report.
    before, after = _cost(kernel), _cost(guarded)
    return (guarded, conditions) if after == 0 or before - after >= _LEAST_GAIN else None


def _cost(kernel: ir.Kernel) -> int:
    """About what its checks cost. An index that may wrap is dearer, as it hides a stride."""
    idioms = Idioms(ir.definitions(kernel.body))

    def of(body: ir.Body) -> int:
        total = 0
        for statement in body:
            temp = ir.result(statement)
            total += isinstance(statement, ir.Check)
            total += _LEAST_GAIN * bool(temp and idioms.wrapped_index(temp))
            times = _LEAST_GAIN if isinstance(statement, ir.Loop | ir.Forall) else 1
            total += times * sum(map(of, ir.bodies(statement)))
        return total

    return of(kernel.body)


def _eliminate(
    kernel: ir.Kernel, may_guard: bool, limits: Mapping[str, int] | None
) -> tuple[ir.Kernel, list[Proviso]]:
    definitions = ir.definitions(kernel.body)
    idioms, statements = Idioms(definitions), list(ir.walk(kernel.body))
    asked: list[ir.Value] = [s.condition for s in statements if isinstance(s, ir.Check)]
    asked += filter(idioms.wrapped_index, definitions)
    if not asked:
        return kernel, []
    asked += (s.condition for s in statements if isinstance(s, ir.If))
    asked += (extent for s in statements if isinstance(s, ir.Forall) for extent in s.extents)
    body = ir.rewrite(kernel.body, lambda s: (replace(s) if isinstance(s, ir.Check) else s,))
    ranges = Ranges(replace(kernel, body=body), may_guard, backward_slice(body, asked), limits)
    provisos: list[Proviso] = []

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        match statement:
            case ir.Check() if (proviso := ranges.passes(statement)) is not None:
                provisos.append(proviso)
                return
            case ir.Apply(ir.Temp() as temp) if (proviso := ranges.is_unwrapped(temp)) is not None:
                provisos.append(proviso)
                statement = replace(statement, operation="convert", operands=statement.operands[2:])
        yield statement

    body = ir.rewrite(body, change)
    return simplify(replace(kernel, body=body)) if provisos else kernel, provisos
