"""Thread coarsening: one real block does the work of several neighbouring ones.

Each thread stands for the thread of the same `thread_idx` in each of those blocks, and takes them
through the kernel a statement at a time. Blocks may run in any order, so that is a schedule which
the GPU could have chosen itself; warps and barriers stay as they were launched. What the blocks
have in common is done once, and their loads are in flight together.

At the edges of the data the blocks part ways. A thread that finds so before it has written anything
starts again, and does them one after another. So does a whole block at the edge of the grid.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial, reduce
from typing import Any, TypeAlias

from gpubuild import ir
from gpubuild.analysis import divergent_barriers
from gpubuild.analysis.alias import is_global
from gpubuild.analysis.control_flow import EXIT, Destination, collective_effects, exit_labels
from gpubuild.transforms import simplify
from gpubuild.transforms.cloning import Cloner
from gpubuild.transforms.coarsening import Coarsener
from gpubuild.transforms.jumps import retarget

from .block_invariance import AXES, Sharing, assume_divisors, assume_interior, assume_whole_blocks
from .predication import lower_collectives

Factors: TypeAlias = tuple[int, int]
"""How many blocks become one, along x and y."""


def _waits_for_other_blocks(kernel: ir.Kernel) -> bool:
    """Whether it might: a block that waits for one which it is merged with would wait for ever."""
    statements = list(ir.walk(kernel.body))
    used = {value for statement in statements for value in ir.operands(statement)}
    return any(
        getattr(s, "volatile", False)
        or (isinstance(s, ir.Atomic) and is_global(s) and s.result in used)
        or (isinstance(s, ir.Apply) and ir.OPERATIONS[s.operation].effect is ir.Effect.FENCE)
        for s in statements
    )


def _without_last_returns(body: ir.Body) -> ir.Body:
    if body and isinstance(body[-1], ir.Return):
        return _without_last_returns(body[:-1])
    if body and isinstance(body[-1], ir.If | ir.Block):
        return (*body[:-1], ir.map_bodies(body[-1], _without_last_returns))
    return body


class Merger:
    """One kernel's blocks, as merged along some axes."""

    def __init__(self, kernel: ir.Kernel, factors: Factors, whole_warps: bool = True) -> None:
        if any(
            isinstance(s, ir.Apply) and s.operation == "block_sum" for s in ir.walk(kernel.body)
        ):
            # Spelled out, the blocks' sums can share their barriers.
            kernel = lower_collectives(kernel, whole_warps)[0]
        self.original, self._factors = kernel, factors
        self._bail = ir.Label("edge")
        self.edge_loop = ir.Label("blocks")
        """The loop over blocks that threads at an edge run."""
        self.cooperates = ir.is_ordered(kernel.body) or any(
            allocation.type.space is ir.Space.SHARED for allocation in ir.allocations(kernel.body)
        )
        """Whether its threads work together, so that none can start again alone."""
        axes = sum(bit for bit, k in zip(AXES.values(), factors, strict=True) if k > 1)
        self.interior = replace(kernel, body=_without_last_returns(kernel.body))
        """The kernel as threads away from the edges run it."""
        self.sharing = Sharing(self.interior, axes, self._bail)
        if self.cooperates:
            self.interior = assume_whole_blocks(self.interior, self.sharing, self._bail)
        else:
            self.interior = assume_interior(self.interior, self.sharing, self._bail)
            self.interior = assume_divisors(self.interior, self._bail)
        self.sharing = Sharing(self.interior, axes, self._bail)
        self._builder = ir.Builder(kernel.location)
        self._grid = [ir.value_parameter(f"<grid {axis}>", ir.I32) for axis in "xy"]

    @property
    def is_possible(self) -> bool:
        sharing, body = self.sharing, self.interior.body
        return not (
            _waits_for_other_blocks(self.original)
            or sharing.of(None)
            or any(allocation.count is None for allocation in ir.allocations(body))
            or any(
                ir.Effect.BARRIER in collective_effects(statement)
                or self._bail in exit_labels(statement)
                for statement in ir.walk(body)
                if sharing.repeats(statement)
            )
        )

    def blocks(self, axes: int) -> list[Factors]:
        """One block for each position along some axes."""
        xs, ys = (
            k if axes & bit else 1 for bit, k in zip(AXES.values(), self._factors, strict=True)
        )
        return [(x, y) for y, x in itertools.product(range(ys), range(xs))]

    def merged(self) -> tuple[ir.Kernel, bool] | None:
        """The kernel for a grid that is smaller by the factors, and whether they must divide it.

        Otherwise it is rounded up. Two more parameters take the x and y of the original grid.
        None if it needs code for the edges, and cannot have it.
        """
        kernel = self._merged(with_edges=True)
        # A thread that skips one block's barriers must not go on to those of the next.
        if not (self.cooperates and divergent_barriers(kernel)):
            return kernel, False
        return (
            None if self._bail in exit_labels(*self.interior.body) else (self._merged(False), True)
        )

    def _merged(self, with_edges: bool) -> ir.Kernel:
        b = self._builder = ir.Builder(self.original.location)
        first = [
            b.apply("mul_nowrap", b.apply(name), k)
            for name, k in zip(AXES, self._factors, strict=True)
        ]
        interleaver = _Interleaver(self.sharing, first, [each.slots[0] for each in self._grid])
        with b.collect() as interior:
            if with_edges:
                self._bail_if_outside(first, [k - 1 for k in self._factors], self._bail)
            copies = [_Block(block) for block in self.blocks(sum(AXES.values()))]
            b.emit(*interleaver.body(self.interior.body, copies))
            b.return_()
        b.emit(ir.Block(self._bail, tuple(interior), b.location))
        if with_edges:
            self._one_by_one(first, interleaver)
        parameters = (*self.original.parameters, *self._grid)
        return simplify(replace(self.original, parameters=parameters, body=b.finish()))

    def _bail_if_outside(self, first: list[ir.Value], steps: list[Any], label: ir.Label) -> None:
        b = self._builder
        for start, step, extent, k in zip(first, steps, self._grid, self._factors, strict=True):
            if k > 1:
                with b.when(b.apply("le", b.apply("sub_nowrap", extent.slots[0], start), step)):
                    b.leave(label)

    def _one_by_one(self, first: list[ir.Value], interleaver: _Interleaver) -> None:
        b, (across, down) = self._builder, self._factors
        b.location = self.original.location

        def memory(thing: Any) -> Any:
            return interleaver.storage(thing, (0, 0)) if isinstance(thing, ir.Allocation) else thing

        counter = b.variable(ir.const(ir.I32, 0))
        with b.collect() as body:
            number = b.read(counter)
            with b.when(b.apply("ge", number, across * down)):
                b.leave(self.edge_loop)
            steps = [b.apply("rem", number, across), b.apply("quot", number, across)]
            with b.block() as done:
                self._bail_if_outside(first, steps, done)
                copy = Cloner(outer=memory).body(self.original.body)
                copy = ir.rewrite(copy, lambda s: (interleaver.placed(s, steps),))
                b.emit(*retarget(copy, EXIT, Destination(done)))
            if any(a.type.space is ir.Space.SHARED for a in ir.allocations(copy)):
                b.perform("barrier")
            b.write(counter, b.apply("add_nowrap", number, 1))
        b.emit(ir.Loop(self.edge_loop, tuple(body), b.location))


@dataclass(frozen=True)
class _Block:
    """One of the blocks that become one."""

    offset: Factors
    values: dict[Any, Any] = field(default_factory=dict)


class _Interleaver(Coarsener[_Block]):
    """`first` is the position of the first block in the original `grid`."""

    def __init__(self, sharing: Sharing, first: list[ir.Value], grid: list[ir.Temp]) -> None:
        self._sharing, self._first, self._grid = sharing, first, grid
        self._storage: dict[Hashable, Any] = {}

    @staticmethod
    def _along(axes: int, offset: Factors) -> Factors:
        return offset[0] * bool(axes & 1), offset[1] * bool(axes & 2)

    def key(self, statement: ir.Statement, copy: _Block) -> Hashable:
        return self._along(self._sharing.repeats(statement), copy.offset)

    def storage(self, thing: Any, offset: Factors) -> Any:
        """A block's own variable or allocation."""
        if not (isinstance(thing, ir.Variable | ir.Allocation) and self._sharing.of(thing)):
            return thing
        key = thing, self._along(self._sharing.of(thing), offset)
        return self._storage.setdefault(key, replace(thing))

    def own(self, statement: ir.Statement, copy: _Block, thing: Any) -> Any:
        return self.storage(thing, copy.offset)

    def placed(self, statement: ir.Statement, offset: Sequence[ir.Value]) -> ir.Statement:
        """A statement that sees the position of the block that it stands for."""
        if isinstance(statement, ir.Apply):
            name, _, axis = statement.operation.partition(".")
            if name in ("block_idx", "grid_dim") and (k := "xyz".index(axis)) < 2:
                terms = self._first[k], offset[k]
                if name == "grid_dim":
                    terms = self._grid[k], ir.const(ir.I32, 0)
                return replace(statement, operation="add_nowrap", operands=terms)
        return statement

    def finish(self, statement: ir.Statement, copy: _Block) -> ir.Statement:
        return self.placed(statement, [ir.const(ir.I32, step) for step in copy.offset])

    def run(self, statements: Sequence[ir.Statement], copies: Sequence[_Block]) -> ir.Body:
        """All blocks leave for the edge's code if any would."""
        guard = statements[0]
        if not (isinstance(guard, ir.If) and self._sharing.is_guard(guard)):
            return super().run(statements, copies)
        b = ir.Builder(guard.location)
        tests = dict.fromkeys(copy.values.get(guard.condition, guard.condition) for copy in copies)
        test = reduce(partial(b.apply, "or" if guard.then else "and"), tests)
        return (*b.finish(), replace(guard, condition=test))

    def runs(self, body: ir.Body, copies: Sequence[_Block]) -> list[list[ir.Statement]]:
        """Each statement alone, except that a block's stores stay together, to become wide ones."""
        if len(copies) == 1:
            return [[statement] for statement in body]
        steps: list[list[ir.Statement]] = []
        for statement in body:
            # Arithmetic between two stores may as well come before the first.
            at = len(steps)
            last = steps[-1][0] if steps else None
            if isinstance(last, ir.Store):
                repeats = self._sharing.repeats
                if isinstance(statement, ir.Store) and repeats(statement) == repeats(last):
                    steps[-1].append(statement)
                    continue
                at -= ir.is_pure(statement)
            steps.insert(at, [statement])
        return steps
