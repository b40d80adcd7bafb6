"""Fully unrolls short loops of constant length, so that later passes see each of their accesses.

libNVVM would do the same, but too late for it to be known which accesses are neighbours.
"""

from __future__ import annotations

from gpubuild import ir
from gpubuild.analysis.alias import is_global
from gpubuild.transforms.loops.full_unroll import unroll_fully

from .unroll import short_length

_MAX_ACCESSES = 64
"""Of global memory, in a whole nest of loops once it is written out."""
_MAX_STATEMENTS = 600


def unroll_short_loops(kernel: ir.Kernel) -> ir.Kernel:
    """Those that reach global memory, and stay small."""
    return unroll_fully(kernel, _is_worth_it)


def _is_worth_it(loop: ir.Loop, length: int) -> bool:
    if isinstance(loop.unroll, int) and loop.unroll < length:
        return False
    touched, size = _weight(loop.body)
    fits = length * size <= _MAX_STATEMENTS and 0 < length * touched <= _MAX_ACCESSES
    return fits and not ir.is_ordered((loop,))


def _weight(body: ir.Body) -> tuple[int, int]:
    """The global accesses and the statements in a body, with its loops written out."""
    touched = size = 0
    for statement in body:
        size += 1
        if not ir.bodies(statement):
            touched += sum(map(is_global, ir.accesses((statement,))))
        times = 1
        if isinstance(statement, ir.Loop):
            times = short_length(statement) or _MAX_STATEMENTS
        for inner_touched, inner_size in map(_weight, ir.bodies(statement)):
            touched, size = touched + times * inner_touched, size + times * inner_size
    return touched, size
