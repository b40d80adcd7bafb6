"""Moves the loads of an unrolled loop to its top, past the stores that cannot affect them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from gpubuild import ir

from .cloning import escapes, is_global, written_variables
from .indices import Indices


class Aliases:
    """Which accesses may touch the same memory. With `apart`, no two arguments overlap."""

    def __init__(self, kernel: ir.Kernel, apart: bool) -> None:
        self._roots = ir.pointer_roots(kernel)
        self._overlapping: set[ir.Value] = set() if apart else set(kernel.slots)
        self._indices = Indices(kernel, {})

    def same_memory(self, a: ir.Address, b: ir.Address) -> bool:
        """Whether two addresses may be in one piece of memory."""
        first, second = (set(self._roots[address.base]) for address in (a, b))
        return bool(first & second or (first & self._overlapping and second & self._overlapping))

    def same_element(
        self, a: ir.Address, b: ir.Address, steps: Sequence[ir.Value], count: int
    ) -> bool:
        """Whether they may be one element, given that fewer than `count` of a step are not zero."""
        if a.base is not b.base or a.index.type is not b.index.type:
            return self.same_memory(a, b)
        first, second = self._indices.sum(a.index), self._indices.sum(b.index)
        if first.terms == second.terms:
            return first.constant == second.constant
        gap = dict(first.terms)
        for term, times in second.terms:
            gap[term] = gap.get(term, 0) - times
        found = {pair for pair in gap.items() if pair[1]}, first.constant - second.constant
        return not any(
            found == ({(term, k * times) for term, times in step.terms}, k * step.constant)
            for step in map(self._indices.sum, steps)
            for k in range(1 - count, count)
            if k
        )


def loads_first(body: ir.Body, conflict: Callable[[ir.Address, ir.Address], bool]) -> ir.Body:
    """Move up the global loads after a body's last jump, with what their addresses need."""
    start = max((k + 1 for k, statement in enumerate(body) if escapes(statement)), default=0)
    wanted: set[ir.Value] = set()
    for statement in reversed(body[start:]):
        if isinstance(statement, ir.Load) and is_global(statement):
            wanted.add(statement.result)
        if ir.result(statement) in wanted:
            wanted.update(ir.operands(statement))
    early: list[tuple[int, ir.Statement]] = []
    late: list[ir.Statement] = []
    loads_before: dict[ir.Value | None, int] = {}
    held_back: set[object] = set()
    writes: list[ir.Address] = []
    for statement in body[start:]:
        temp = ir.result(statement)
        moves = temp in wanted and held_back.isdisjoint(ir.operands(statement))
        if isinstance(statement, ir.Load):
            moves = moves and not any(conflict(statement.address, write) for write in writes)
        elif isinstance(statement, ir.Read):
            moves = moves and statement.variable not in held_back
        if moves and not isinstance(statement, ir.Atomic):
            depth = max((loads_before.get(value, 0) for value in ir.operands(statement)), default=0)
            loads_before[temp] = depth + isinstance(statement, ir.Load)
            early.append((depth, statement))
        else:
            late.append(statement)
            held_back |= {temp, *written_variables(statement)}
            writes += (a.address for a in ir.accesses((statement,)) if not isinstance(a, ir.Load))
    early.sort(key=lambda pair: pair[0])
    return (*body[:start], *(statement for _, statement in early), *late)
