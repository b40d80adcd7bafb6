"""Joins the threads' shares of a loop's reductions, in an order that is the same on every run.

Each block joins its threads' states and stores the result. One block of a later stage joins those.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpubuild import ir

from .. import words
from .kinds import Reduction, State, widened

GPU_BLOCK = 256
"""The largest block."""
MAX_BLOCKS = 4096


class States:
    """All the reductions of one loop. A state has a value for each of their variables."""

    def __init__(self, reductions: Sequence[Reduction]) -> None:
        self._reductions = reductions
        self._variables = [v for reduction in reductions for v in reduction.variables]
        self.types = [ir.scalar_type(variable) for variable in self._variables]
        self._initial = [value for reduction in reductions for value in reduction.initial()]

    def fresh(self, builder: ir.Builder) -> dict[ir.Variable, ir.Variable]:
        """New variables in place of the reductions' own, in their initial state."""
        own = {variable: replace(variable) for variable in self._variables}
        self.reset(builder, own)
        return own

    def reset(self, builder: ir.Builder, own: dict[ir.Variable, ir.Variable]) -> None:
        self.write(builder, own, self._initial)

    @staticmethod
    def write(builder: ir.Builder, own: dict[ir.Variable, ir.Variable], state: State) -> None:
        for variable, value in zip(own.values(), state, strict=True):
            builder.write(variable, value)

    @staticmethod
    def read(builder: ir.Builder, own: dict[ir.Variable, ir.Variable]) -> State:
        return [builder.read(variable) for variable in own.values()]

    def _split(self, state: State) -> list[State]:
        values = iter(state)
        return [[next(values) for _ in reduction.variables] for reduction in self._reductions]

    def join(self, builder: ir.Builder, a: State, b: State) -> list[ir.Value]:
        parts = zip(self._reductions, self._split(a), self._split(b), strict=True)
        return [value for reduction, p, q in parts for value in reduction.join(builder, p, q)]

    def absorb(
        self, builder: ir.Builder, own: dict[ir.Variable, ir.Variable], state: State
    ) -> None:
        """Join a state into the one that some variables hold."""
        self.write(builder, own, self.join(builder, self.read(builder, own), state))

    def _over_lanes(self, builder: ir.Builder, state: State, lanes: ir.Value) -> State:
        """In lane 0, the join of the first lanes."""
        own = {v: builder.variable(value) for v, value in zip(self._variables, state, strict=True)}
        half = builder.apply("shr", lanes, 1)
        with builder.count(builder.apply("sub", 31, builder.apply("clz", lanes)), "step") as step:
            distance = builder.apply("shr", half, step)
            wide = [
                builder.convert(builder.read(v), widened(ir.scalar_type(v))) for v in own.values()
            ]
            theirs = [builder.apply("shuffle_down", value, distance) for value in wide]
            self.absorb(builder, own, [*map(builder.convert, theirs, self.types)])
        return self.read(builder, own)

    def places(self, builder: ir.Builder, number: ir.Value) -> list[ir.Value]:
        """In an array of states, the word at which each value of one starts."""
        places = [builder.apply("mul_nowrap", number, sum(map(words.count, self.types)))]
        for scalar in self.types[:-1]:
            places.append(builder.apply("add_nowrap", places[-1], words.count(scalar)))
        return places

    def deliver(self, builder: ir.Builder, total: State) -> None:
        """Update the kernel's variables."""
        for reduction, part in zip(self._reductions, self._split(total), strict=True):
            reduction.deliver(builder, part)


class Partials(States):
    """The states of a whole grid, which pass through a buffer from one stage to the next."""

    def __init__(self, reductions: Sequence[Reduction], buffer: ir.Value) -> None:
        super().__init__(reductions)
        self._buffer, self._words = buffer, sum(map(words.count, self.types))

    @property
    def size(self) -> int:
        """The bytes that the buffer needs."""
        return 4 * self._words * MAX_BLOCKS

    def _over_block(self, builder: ir.Builder, state: State, block: ir.Value) -> State:
        """The join of a block's states, after which only its first thread goes on."""
        if block == ir.const(ir.I32, 1):
            return state
        state = self._over_lanes(builder, state, ir.const(ir.I32, ir.WARP_SIZE))
        thread, warps = builder.apply("thread_idx.x"), builder.apply("shr", block, 5)
        if warps != ir.const(ir.I32, 1):
            most = GPU_BLOCK // ir.WARP_SIZE
            arrays = [
                ir.Allocation("partial", ir.Pointer(widened(scalar), ir.Space.SHARED), most)
                for scalar in self.types
            ]
            warp = builder.apply("shr", thread, 5)
            with builder.when(builder.apply("eq", builder.apply("and", thread, 31), 0)):
                for array, value in zip(arrays, state, strict=True):
                    wide = builder.convert(value, widened(ir.scalar_type(value)))
                    builder.store(ir.Address(array, warp), wide)
            builder.perform("barrier")
            source = builder.apply("and", thread, builder.apply("sub", warps, 1))
            loaded = [builder.load(ir.Address(array, source)) for array in arrays]
            state = self._over_lanes(builder, [*map(builder.convert, loaded, self.types)], warps)
        with builder.when(builder.apply("ne", thread, 0)):
            builder.return_()
        return state

    def publish(self, builder: ir.Builder, state: State, block: ir.Value) -> None:
        """End the loop's stage."""
        state, number = self._over_block(builder, state, block), builder.apply("block_idx.z")
        for axis in "yx":
            extent, column = builder.apply(f"grid_dim.{axis}"), builder.apply(f"block_idx.{axis}")
            number = builder.apply("flat_index", number, extent, column)
        for at, value in zip(self.places(builder, number), state, strict=True):
            words.store(builder, self._buffer, at, value)

    def gather(self, builder: ir.Builder, blocks: ir.Value, block: int) -> State:
        """Start the stage after the loop's. Only its first thread goes on, with the total."""

        def stored(number: ir.Value) -> State:
            pairs = zip(self.places(builder, number), self.types, strict=True)
            return [words.load(builder, self._buffer, at, scalar) for at, scalar in pairs]

        # A state that does not start from a constant is an extreme, which may count twice.
        own, thread = {v: replace(v) for v in self._variables}, builder.apply("thread_idx.x")
        neutral = stored(ir.const(ir.I32, 0))
        for reduction, some in zip(self._reductions, self._split(neutral), strict=True):
            initial = reduction.initial()
            start = initial if all(isinstance(value, ir.Const) for value in initial) else some
            for variable, value in zip(reduction.variables, start, strict=True):
                builder.write(own[variable], value)
        passes = builder.apply("quot", builder.apply("add", blocks, block - 1), block)
        with builder.count(passes, "step") as step:
            number = builder.apply("add_nowrap", builder.apply("mul_nowrap", step, block), thread)
            with builder.when(builder.apply("lt", number, blocks)):
                self.absorb(builder, own, stored(number))
        return self._over_block(builder, self.read(builder, own), ir.const(ir.I32, block))
