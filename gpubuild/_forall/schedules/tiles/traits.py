"""What about a loop bears on its schedule."""

from __future__ import annotations

from collections.abc import Iterator

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Polynomial
from gpubuild.analysis.loops import counted_loop
from gpubuild.analysis.slices import ForwardSlice
from gpubuild.transforms.loops.unroll_and_jam import variation

from ... import words as _words
from ...arrays import KernelArrays, is_private
from ...dependence.inner_loops import as_forall, has_large_stride, walks_own_rows
from ...dependence.parallelise import ParallelLoop
from ...ownership import Ownership
from ..replication import can_repeat
from .non_temporal import Outputs, find_outputs
from .shared_tiling import SharedTiling, find_shared_tilings

SHORT_BODY = 80
"""The most statements of a body that is limited by memory, and is worth copying."""
_TILE_STATEMENTS = 4000
_TILE_WORDS = 64
"""The registers that a thread's running values may fill."""
_DENSE = 6
"""The float operations for each access at which SIMD pays for its gathers."""


def _is_dense(body: ir.Body) -> bool:
    results = (s.result for s in ir.walk(body) if isinstance(s, ir.Apply) and s.result)
    operations = sum(result.type in (ir.F32, ir.F64) for result in results)
    return operations >= _DENSE * sum(not is_private(access) for access in ir.accesses(body))


class Traits:
    """The questions that a loop is asked."""

    def __init__(self, loop: ParallelLoop, memory: KernelArrays) -> None:
        self.loop, self.memory = loop, memory
        self._body = body = loop.nest.body
        self._owners = Ownership(loop.nest, memory.definitions)
        self._own = [variable for reduction in loop.reductions for variable in reduction.variables]
        self.size = size = max(sum(1 for _ in ir.walk(body)), 1)
        self.kept_words = sum(_words.count(ir.scalar_type(variable)) for variable in self._own)
        self.axes = self._order_axes()
        self.is_short = size <= SHORT_BODY and not dataflow.holds(body, ir.Loop)
        self.can_copy = not (
            ir.is_ordered(body)
            or dataflow.holds(body, ir.Print)
            or any(a.type.space is ir.Space.LOCAL for a in ir.allocations(body))
        )
        counting = variation(body, loop.nest.indices[self.axes[0]], self._own).values
        held = [v for v in ir.variables(body) if v in counting and isinstance(v.type, ir.Scalar)]
        words = sum(_words.count(ir.scalar_type(variable)) for variable in held)
        room = max(min(_TILE_WORDS // max(words, 1), _TILE_STATEMENTS // size), 1)
        self.room = 1 << room.bit_length() - 1
        """How many copies of the body fit in a thread: a power of two."""

    def _stride(self, address: ir.Address, axis: int) -> Polynomial:
        polynomial = self._owners.subscripts.of(address.index)
        return polynomial.coefficient(self.loop.nest.indices[axis])

    def _order_axes(self) -> tuple[int, ...]:
        """Neighbouring threads take the index along which most accesses are adjacent."""
        axes = list(reversed(range(len(self.loop.nest.indices))))
        if not any(reduction.needs_order for reduction in self.loop.reductions):
            steps = Polynomial.of(1), Polynomial.of(-1)
            touching = ir.accesses(self._body)
            best = max(
                axes, key=lambda k: sum(self._stride(s.address, k) in steps for s in touching)
            )
            axes.sort(key=lambda axis: axis != best)
        return tuple(axes)

    def streams(self) -> dict[ir.Value, ir.Scalar | ir.Record]:
        """The arrays of numbers whose element `i` iteration `i` always reaches, with its type."""
        own, inner = Polynomial.of(self.loop.nest.indices[0]), ir.definitions(self._body)
        return {
            access.address.base: element
            for access in self._body
            if isinstance(access, ir.Load | ir.Store)
            and isinstance(access.address.base, ir.Temp)
            and access.address.base not in inner
            and (element := ir.pointer_type(access.address.base).element)
            and (element is ir.accessed_type(access) or isinstance(element, ir.Complex))
            and self._owners.subscripts.of(access.address.index) == own
        }

    def outputs(self) -> Outputs | None:
        index = self.loop.nest.indices[self.axes[0]]
        return find_outputs(self._body, index, self._owners.subscripts)

    def tilings(self, directions: int) -> Iterator[SharedTiling]:
        """The inner loops that a tile with so many directions could stage."""
        nest = self.loop.nest
        indices = [nest.indices[axis] for axis in self.axes[:directions]]
        return find_shared_tilings(nest, indices, self._own, self.memory)

    def shares_along(self, direction: int) -> bool:
        """Whether neighbours along x (0) or y (1) run an inner loop in step and share a load."""
        if direction >= len(self.axes):
            return False
        influence = variation(self._body, self.loop.nest.indices[self.axes[direction]], self._own)
        return any(
            isinstance(load, ir.Load)
            and not influence.reaches(load)
            and not influence.controls(load)
            for inner in ir.walk(self._body)
            if isinstance(inner, ir.Loop)
            for load in ir.walk(inner.body)
        )

    @property
    def can_repeat(self) -> bool:
        """Whether an iteration without its stores is harmless, even while the real one runs."""
        return not dataflow.holds(self._body, ir.Atomic) and can_repeat(self._body, self.memory)

    def own_row_length(self) -> ir.Value | None:
        """If inner loops do little but go along rows that lie far apart, the first one's extent."""
        nest = self.loop.nest
        loops = [s for s in ir.walk(self._body) if isinstance(s, ir.Loop)]
        walks = [found[1] for loop in loops if (found := as_forall(loop, nest, self.memory))]
        if any(has_large_stride(walk, self.memory) for walk in walks) or any(
            dataflow.is_slow(s) for loop in loops for s in ir.walk(loop.body)
        ):
            return None
        return next((w.extents[0] for w in walks if walks_own_rows(w, nest, self.memory)), None)

    @property
    def only_scatters(self) -> bool:
        """Whether it does little but store into rows of its own, whose length is not a constant."""
        stores = [
            s for s in ir.accesses(self._body) if isinstance(s, ir.Store) and not is_private(s)
        ]
        strides = [self._stride(store.address, 0) for store in stores]
        operations = (s for s in ir.walk(self._body) if isinstance(s, ir.Apply))
        return (
            len(self.axes) == 1
            and bool(strides)
            and all(stride.atoms for stride in strides)
            and not (any(map(dataflow.is_slow, operations)) or _is_dense(self._body))
        )

    @property
    def is_ragged(self) -> bool:
        """Whether an inner loop that does little but load runs for as long as some data says."""
        loaded = [s.result for s in ir.accesses(self._body) if isinstance(s, ir.Load)]
        by_data = ForwardSlice(self._body, loaded).values
        return len(self.axes) == 1 and any(
            loop.bound in by_data
            and loop.bound in self._owners.varying
            and not any(map(dataflow.is_slow, ir.walk(loop.rest)))
            and not _is_dense(loop.rest)
            and any(access.address.index in by_data for access in ir.accesses(loop.rest))
            for loop in filter(None, map(counted_loop, ir.walk(self._body)))
        )
