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
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, TypeAlias

from gpubuild import ir
from gpubuild.analysis import divergent_barriers
from gpubuild.analysis.alias import is_global
from gpubuild.analysis.control_flow import collective_effects, exit_labels
from gpubuild.transforms import simplify
from gpubuild.transforms.cloning import Cloner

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
        self._copies: dict[tuple[Any, Factors], Any] = {}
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
        with b.collect() as interior:
            if with_edges:
                self._bail_if_outside(first, [k - 1 for k in self._factors], self._bail)
            self._body(self.interior.body, first)
            b.return_()
        b.emit(ir.Block(self._bail, tuple(interior), b.location))
        if with_edges:
            self._one_by_one(first)
        parameters = (*self.original.parameters, *self._grid)
        return simplify(replace(self.original, parameters=parameters, body=b.finish()))

    def _bail_if_outside(self, first: list[ir.Value], steps: list[Any], label: ir.Label) -> None:
        b = self._builder
        for start, step, extent, k in zip(first, steps, self._grid, self._factors, strict=True):
            if k > 1:
                with b.when(b.apply("le", b.apply("sub_nowrap", extent.slots[0], start), step)):
                    b.leave(label)

    def _placed(self, body: ir.Body, first: list[ir.Value], steps: Any) -> ir.Body:
        """A copy of statements, with the positions of the block that it stands for."""

        def change(statement: ir.Statement) -> Iterator[ir.Statement]:
            if isinstance(statement, ir.Apply):
                name, _, axis = statement.operation.partition(".")
                if name in ("block_idx", "grid_dim") and (k := "xyz".index(axis)) < 2:
                    start, step = first[k], steps[k]
                    if name == "grid_dim":
                        start, step = self._grid[k].slots[0], 0
                    step = ir.const(ir.I32, step) if isinstance(step, int) else step
                    statement = replace(statement, operation="add_nowrap", operands=(start, step))
            yield statement

        return ir.rewrite(body, change)

    def _copy(self, thing: Any, block: Factors) -> Any:
        """A block's own value, variable or allocation."""
        axes = self.sharing.of(thing)
        key = thing, (block[0] * bool(axes & 1), block[1] * bool(axes & 2))
        if axes and isinstance(thing, ir.Variable | ir.Allocation) and key not in self._copies:
            self._copies[key] = replace(thing)
        return self._copies.get(key, thing)

    def _steps(self, body: ir.Body) -> list[list[ir.Statement]]:
        """Each statement alone, except that a block's stores stay together, to become wide ones."""
        steps: list[list[ir.Statement]] = []
        for statement in body:
            # Arithmetic between two stores may as well come before the first.
            at = len(steps)
            last = steps[-1][0] if steps else None
            if isinstance(last, ir.Store):
                repeats = self.sharing.repeats
                if isinstance(statement, ir.Store) and repeats(statement) == repeats(last):
                    steps[-1].append(statement)
                    continue
                at -= ir.is_pure(statement)
            steps.insert(at, [statement])
        return steps

    def _body(self, body: ir.Body, first: list[ir.Value]) -> None:
        b, sharing = self._builder, self.sharing

        def nested(inner: ir.Body) -> ir.Body:
            with b.collect() as statements:
                self._body(inner, first)
            return tuple(statements)

        for statement, *rest in self._steps(body):
            b.location = statement.location
            if isinstance(statement, ir.If) and sharing.is_guard(statement):
                blocks = self.blocks(sharing.of(statement.condition))
                test, *others = (self._copy(statement.condition, block) for block in blocks)
                for other in others:
                    test = b.apply("or" if statement.then else "and", test, other)
                b.emit(replace(statement, condition=test))
            elif ir.bodies(statement) and not sharing.repeats(statement):
                shared = ir.map_operands(statement, lambda value: self._copy(value, (0, 0)))
                b.emit(ir.map_bodies(shared, nested))
            else:
                for block in self.blocks(sharing.repeats(statement)):
                    cloner = Cloner(outer=partial(self._copy, block=block))
                    b.emit(*self._placed(cloner.body((statement, *rest)), first, block))
                    if (temp := ir.result(statement)) is not None:
                        self._copies[temp, block] = cloner.of(temp)

    def _one_by_one(self, first: list[ir.Value]) -> None:
        b, (across, down) = self._builder, self._factors
        b.location = self.original.location

        def next_block(statement: ir.Statement) -> Iterator[ir.Statement]:
            is_return = isinstance(statement, ir.Return)
            yield ir.Break(done, statement.location) if is_return else statement

        def memory(thing: Any) -> Any:
            return self._copy(thing, (0, 0)) if isinstance(thing, ir.Allocation) else thing

        counter = b.variable(ir.const(ir.I32, 0))
        with b.collect() as body:
            number = b.read(counter)
            with b.when(b.apply("ge", number, across * down)):
                b.leave(self.edge_loop)
            steps = [b.apply("rem", number, across), b.apply("quot", number, across)]
            with b.block() as done:
                self._bail_if_outside(first, steps, done)
                copy = self._placed(Cloner(outer=memory).body(self.original.body), first, steps)
                b.emit(*ir.rewrite(copy, next_block))
            if any(a.type.space is ir.Space.SHARED for a in ir.allocations(copy)):
                b.perform("barrier")
            b.write(counter, b.apply("add_nowrap", number, 1))
        b.emit(ir.Loop(self.edge_loop, tuple(body), b.location))
