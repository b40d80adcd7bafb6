"""Warp operations, block sums and votes, made of shared memory and barriers or of subgroups.

Every thread of the block runs this code. `active` says whether it takes part, or only helps.
"""

from __future__ import annotations

from collections.abc import Callable

from gpubuild import ir
from gpubuild.transforms.predication import Collectives

_UNSIGNED = {32: ir.U32, 64: ir.U64}


def thread_number(b: ir.Builder) -> ir.Value:
    """The thread's number in its block, x fastest."""
    number = b.apply("thread_idx.z")
    for axis in "yx":
        width, index = b.apply(f"block_dim.{axis}"), b.apply(f"thread_idx.{axis}")
        number = b.apply("flat_index", number, width, index)
    return number


def _shared(name: str, scalar: ir.Scalar, count: int | None) -> ir.Allocation:
    return ir.Allocation(name, ir.Pointer(scalar, ir.Space.SHARED), count)


class MemoryCollectives(Collectives):
    """Passes values through shared memory. Make it at the start of the kernel."""

    waits_for_returned = True
    _warps_use_memory = True

    def __init__(self, b: ir.Builder, widest: int) -> None:
        super().__init__(b)
        self._word = _UNSIGNED[widest]
        self._values = _shared("lane_values", self._word, None)
        self._presence = _shared("lane_presence", ir.U32, None)
        self.per_thread = frozenset({self._values, self._presence})
        self._has_voted = False
        self._votes = _shared("votes", ir.U32, 2)
        self._round = ir.Variable(ir.U32, "vote_round")
        self._thread = ir.Temp(ir.I32, "thread")
        b.emit(ir.Apply(self._thread, "convert", (thread_number(b),), b.location))
        x, y, z = (b.apply(f"block_dim.{axis}") for axis in "xyz")
        self._threads = b.apply("mul_nowrap", b.apply("mul_nowrap", x, y), z)
        self._lane = b.apply("and", self._thread, ir.WARP_SIZE - 1)
        self._first = b.apply("and", self._thread, -ir.WARP_SIZE)
        self._lanes = b.apply("min", b.apply("sub_nowrap", self._threads, self._first), 32)

    def prologue(self) -> None:
        if not self._has_voted:
            return
        b = self.builder
        b.write(self._round, 0)
        with b.when(b.apply("eq", self._thread, 0)):
            for slot in range(2):
                b.store(ir.Address(self._votes, ir.const(ir.I32, slot)), 0)
        b.perform("shared_barrier")

    def anyone(self, active: ir.Value, body: ir.Body) -> ir.Value:
        """Whether any thread is active.

        Votes alternate between two words and write their own number, so nothing has to be cleared
        and one barrier is enough.
        """
        b, self._has_voted = self.builder, True
        number = b.apply("add", b.read(self._round), 1)
        b.write(self._round, number)
        word = ir.Address(self._votes, b.convert(b.apply("and", number, 1), ir.I32))
        with b.when(active):
            b.store(word, number)
        b.perform("shared_barrier")
        return b.apply("eq", b.load(word), number)

    def emit(self, statement: ir.Apply, active: ir.Value, uniformity: ir.Uniformity) -> None:
        b, name = self.builder, statement.operation
        if statement.result is None:
            b.perform("barrier")
            return
        if name == "ballot":
            value = self._ballot(b.apply("and", active, statement.operands[0]))
        elif name == "warp_sum":
            value = self._warp_sum(self._addend(statement.operands[0], active))
        elif name == "block_sum":
            value = self._block_sum(self._addend(statement.operands[0], active))
        else:
            lane = self._source(name, statement.operands[1])
            value = self._shuffle(statement.operands[0], lane, active)
        b.emit(ir.Apply(statement.result, "convert", (value,), b.location))
        # The next operation must not overwrite what a slower thread has yet to read.
        if name == "block_sum":
            b.perform("barrier")
        elif self._warps_use_memory:
            b.perform("shared_barrier")

    def _put(self, value: ir.Value) -> None:
        b = self.builder
        bits = b.apply("bitcast", value, result=_UNSIGNED[ir.scalar_type(value).bits])
        b.store(ir.Address(self._values, self._thread), b.convert(bits, self._word))

    def _offer(self, value: ir.Value) -> None:
        self._put(value)
        self.builder.perform("shared_barrier")

    def _take(self, thread: ir.Value, scalar: ir.Scalar) -> ir.Value:
        b = self.builder
        bits = b.convert(b.load(ir.Address(self._values, thread)), _UNSIGNED[scalar.bits])
        return b.apply("bitcast", bits, result=scalar)

    def _addend(self, value: ir.Value, active: ir.Value) -> ir.Value:
        return self.builder.apply("select", active, value, _nothing(value))

    def _fold(
        self, start: ir.Value, count: ir.Value, step: Callable[[ir.Value, ir.Value], ir.Value]
    ) -> ir.Value:
        b = self.builder
        total = b.variable(start, "total")
        with b.count(count, "k") as k:
            b.write(total, step(b.read(total), k))
        return b.read(total)

    def _sum(self, like: ir.Value, first: ir.Value, count: ir.Value, stride: int = 1) -> ir.Value:
        b = self.builder

        def add(total: ir.Value, k: ir.Value) -> ir.Value:
            thread = b.apply("add_nowrap", first, b.apply("mul_nowrap", k, stride))
            return b.apply("add", total, self._take(thread, ir.scalar_type(like)))

        return self._fold(_nothing(like), count, add)

    def _block_sum(self, value: ir.Value) -> ir.Value:
        b = self.builder
        self._offer(value)
        with b.when(b.apply("lt", self._thread, ir.WARP_SIZE)):
            after = b.apply("sub_nowrap", self._threads, self._thread)
            count = b.apply("shr", b.apply("add_nowrap", after, ir.WARP_SIZE - 1), 5)
            self._put(self._sum(value, self._thread, count, ir.WARP_SIZE))
        b.perform("shared_barrier")
        return self._sum(value, ir.const(ir.I32, 0), b.apply("min", self._threads, ir.WARP_SIZE))

    def _warp_sum(self, value: ir.Value) -> ir.Value:
        self._offer(value)
        return self._sum(value, self._first, self._lanes)

    def _ballot(self, vote: ir.Value) -> ir.Value:
        b = self.builder
        self._offer(b.apply("shl", b.convert(vote, ir.U32), b.convert(self._lane, ir.U32)))
        return self._sum(ir.const(ir.U32, 0), self._first, self._lanes)

    def _source(self, name: str, n: ir.Value) -> ir.Value:
        """The lane that a shuffle names, or the caller's own if the warp has no such lane."""
        b = self.builder
        if name == "shuffle":
            lane = b.apply("and", n, ir.WARP_SIZE - 1)
        else:
            operation = {"shuffle_up": "sub", "shuffle_down": "add", "shuffle_xor": "xor"}[name]
            lane = b.apply(operation, self._lane, n)
        exists = b.apply("lt", b.convert(lane, ir.U32), b.convert(self._lanes, ir.U32))
        return b.apply("select", exists, lane, self._lane)

    def _shuffle(self, value: ir.Value, lane: ir.Value, active: ir.Value) -> ir.Value:
        b = self.builder
        source = b.apply("add_nowrap", self._first, lane)
        if active != ir.TRUE:
            b.store(ir.Address(self._presence, self._thread), b.convert(active, ir.U32))
        self._offer(value)
        if active != ir.TRUE:
            is_there = b.apply("ne", b.load(ir.Address(self._presence, source)), 0)
            source = b.apply("select", is_there, source, self._thread)
        return self._take(source, ir.scalar_type(value))


class SubgroupCollectives(MemoryCollectives):
    """For hardware whose subgroups are the warps.

    It leaves `ballot`, and `shuffle` of a u32 from a lane that exists. Every lane reaches both.
    """

    _warps_use_memory = False

    def _ballot(self, vote: ir.Value) -> ir.Value:
        return self.builder.apply("ballot", vote)

    def _shuffle(self, value: ir.Value, lane: ir.Value, active: ir.Value) -> ir.Value:
        b, scalar = self.builder, ir.scalar_type(value)
        if active != ir.TRUE:
            bit = b.apply("shr", self._ballot(active), b.convert(lane, ir.U32))
            lane = b.apply("select", b.apply("ne", b.apply("and", bit, 1), 0), lane, self._lane)

        def moved(bits: ir.Value) -> ir.Value:
            return b.convert(b.apply("shuffle", b.convert(bits, ir.U32), lane), unsigned)

        bits = b.apply("bitcast", value, result=(unsigned := _UNSIGNED[scalar.bits]))
        taken = moved(bits)
        if scalar.bits == 64:
            taken = b.apply("or", taken, b.apply("shl", moved(b.apply("shr", bits, 32)), 32))
        return b.apply("bitcast", taken, result=scalar)

    def _warp_sum(self, value: ir.Value) -> ir.Value:
        b = self.builder
        for distance in (16, 8, 4, 2, 1):
            lane = self._source("shuffle_down", ir.const(ir.I32, distance))
            other = self._shuffle(value, lane, ir.TRUE)
            value = b.apply("add", value, self._addend(other, b.apply("ne", lane, self._lane)))
        return self._shuffle(value, ir.const(ir.I32, 0), ir.TRUE)


def _nothing(like: ir.Value) -> ir.Const:
    """The number that changes no sum, not even the sign of a zero."""
    return ir.const(ir.scalar_type(like), -0.0)
