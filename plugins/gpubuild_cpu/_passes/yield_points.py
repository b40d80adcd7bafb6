"""Inserts yield points in loops with a large stride, and in those that may wait for another thread.

A gang that ran a grid-stride loop to its end would use a cache line or two from each of many pages.
If it yields every few iterations, its neighbours use the lines beside those while the pages are
open. And a gang that spins on a flag must let the one that will set it run.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Polynomial, Subscripts
from gpubuild.analysis.control_flow import Destination, has_effect
from gpubuild.analysis.loops import inductions
from gpubuild.transforms.jumps import retarget

from .survey import may_spin

# Lines that lie a power of two apart compete for the few ways of one cache set.
_STRIDES_BETWEEN_YIELDS = 12
_SPINS_BETWEEN_YIELDS = 16
# A distance in elements, which also stands for one that is known only at run time.
_FAR = 4096
_USUAL_BLOCK = 256


def insert_yield_points(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel with yield points in the loops that need them or gain by them."""
    if not dataflow.holds(kernel.body, ir.Loop):
        return kernel
    strides = _Strides(kernel)
    # Yielding keeps all of a block's threads under way at once, each with its local arrays.
    has_locals = any(a.type.space is ir.Space.LOCAL for a in ir.allocations(kernel.body))

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Loop):
            if may_spin(statement):
                statement = _yielding(statement, _SPINS_BETWEEN_YIELDS)
            elif not has_locals and (count := strides.large(statement)):
                statement = _yielding(statement, max(_STRIDES_BETWEEN_YIELDS // count, 4))
        yield statement

    return dataclasses.replace(kernel, body=ir.rewrite(kernel.body, change))


class _Strides:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._uniformity = ir.analyse_uniformity(kernel)
        self._definitions = ir.definitions(kernel.body)
        self._subscripts = Subscripts(self._definitions, widening=True)

    def large(self, loop: ir.Loop) -> int:
        """How many of a loop's accesses are adjacent across lanes, and far across iterations."""
        statements = list(ir.walk(loop.body))
        if any(isinstance(s, ir.Loop) or has_effect(s, ir.Effect.BARRIER) for s in statements):
            return 0
        steps = {each.counter: self._subscripts.of(each.step) for each in inductions(loop)}
        return sum(
            ir.pointer_type(address.base).space is ir.Space.GLOBAL
            and self._uniformity.of(address.index).x in (1, -1)
            and any(
                self._size(self._subscripts.of(address.index).coefficient(counter) * step) >= _FAR
                for counter, step in steps.items()
            )
            for address in {s.address for s in statements if isinstance(s, ir.Load | ir.Store)}
        )

    def _size(self, stride: Polynomial) -> int:
        """A guess at a stride's magnitude."""

        def guess(value: ir.Value) -> int:
            operation = getattr(self._definitions.get(value), "operation", "")
            return _USUAL_BLOCK if operation == "block_dim.x" else _FAR

        sizes = (abs(k) * math.prod(guess(v) ** power for v, power in m) for m, k in stride.terms)
        return max(sizes, default=0)


def _yielding(loop: ir.Loop, iterations: int) -> ir.Loop:
    """The loop, strip-mined so that it yields after so many iterations."""
    builder = ir.Builder(loop.location)
    left = builder.variable(ir.const(ir.I32, iterations))
    with builder.loop() as strip:
        count = builder.read(left)
        with builder.when(builder.apply("eq", count, 0)):
            builder.leave(strip)
        builder.write(left, builder.apply("sub", count, 1))
        again = (Destination(label, repeats=True) for label in (loop.label, strip))
        builder.emit(*retarget(loop.body, *again))
    builder.perform("yield")
    return dataclasses.replace(loop, body=builder.finish())
