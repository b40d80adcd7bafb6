"""Finds the ordinary loops that are better run by one thread, with the array operations in them.

Outside a `forall`, an operation on whole arrays is a launch of its own. That suits a time loop,
whose every step sweeps the same arrays. It does not suit a loop over rows or windows:

    for i in range(n):
        for j in range(n):
            total += np.dot(p[i], p[j])     # n * n launches, of a few elements each
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from gpubuild import ir
from gpubuild.analysis.slices import data_dependents

from .._library.series import Counter
from .._values.emitter import Emitter, Node, OuterLoop
from .._values.kinds import Slot, Value


@contextmanager
def noting(out: Emitter, site: Hashable, is_forall: bool, is_ours: bool) -> Iterator[None]:
    """Around a loop, note what it holds. One of ours comes from an operation on arrays."""
    is_outer, first, start = out.is_outside_threads, out.node, len(out.nodes)
    is_serial = is_outer and not is_forall and site in out.findings.row_loops
    loop = OuterLoop(site)
    out.open_loops.append(loop)
    out.parallel_depth += is_forall
    out.serial_depth += is_serial
    try:
        yield
    finally:
        out.parallel_depth -= is_forall
        out.serial_depth -= is_serial
        out.open_loops.pop()
    if is_outer and is_forall:
        nodes = [first] * bool(first.forall) + out.nodes[start:]
        out.operations.update(node.forall[0][0] for node in nodes if node.forall and is_ours)
        for outer in out.open_loops:
            outer.holds_forall |= not is_ours
            outer.operations.append(nodes)
    elif is_outer and loop.operations and not loop.holds_forall:
        out.outer_loops.append(loop)


def note_carried(out: Emitter, forms: Iterable[Value]) -> None:
    """Note the numbers that the innermost loop changes."""
    out.open_loops[-1].carried |= {f.variable for f in forms if isinstance(f, Slot | Counter)}


def row_loops(out: Emitter) -> set[Hashable]:
    """The loops with an operation that moves from one iteration to the next, and no large one."""
    if not out.outer_loops:
        return set()
    body = _statements(out.nodes)
    return {loop.site for loop in out.outer_loops if _walks_rows(loop, body)}


def _statements(nodes: Sequence[Node]) -> ir.Body:
    return tuple(statement for node in nodes for statement in node.statements)


def _walks_rows(loop: OuterLoop, body: ir.Body) -> bool:
    moving = data_dependents(body, lambda s: isinstance(s, ir.Read) and s.variable in loop.carried)
    any_moves = False
    for nodes in loop.operations:
        extents = [extent for node in nodes if node.forall for extent in node.forall[1]]
        changes_shape = not moving.isdisjoint(extents)
        if len(extents) > 1 and not changes_shape:
            return False
        places = (access.address.index for access in ir.accesses(_statements(nodes)))
        any_moves |= changes_shape or not moving.isdisjoint(places)
    return any_moves
