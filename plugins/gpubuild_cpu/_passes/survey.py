"""What a kernel asks of the execution model, and so how its threads may be grouped into gangs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gpubuild import ir
from gpubuild.analysis.alias import is_global
from gpubuild.analysis.control_flow import has_effect
from gpubuild.analysis.slices import data_dependents
from gpubuild.transforms.reports import is_failure_exit

from .._targets import InstructionSet

_SHORT = 250
# The operations that divide, each with the divisor that a constant operand stands for.
_DIVISORS: dict[str, Callable[[int, int], int]] = {
    "quot": lambda number, bits: number,
    "rem": lambda number, bits: number,
    "shr": lambda number, bits: 1 << number % bits,
    "and": lambda number, bits: number + 1,
}


def may_spin(loop: ir.Loop) -> bool:
    """Whether a loop may be waiting for another thread: it branches on a lock or on a flag."""
    statements = list(_recurring(loop.body))
    if not any(map(_polls, statements)) or any(map(_is_barrier, statements)):
        return False
    recurs = set(map(id, statements))
    polled = data_dependents(
        loop.body, lambda s: id(s) in recurs and _polls(s), lambda s: id(s) not in recurs
    )
    return any(isinstance(s, ir.If) and s.condition in polled for s in statements)


def always_returns(body: ir.Body) -> bool:
    """Whether a body is a way out of the kernel and nothing else, as after a failed check."""
    if not (body and isinstance(body[-1], ir.Return)):
        return False
    return not any(isinstance(s, ir.Break | ir.Continue) for s in ir.walk(body))


def fails(body: ir.Body) -> bool:
    """Whether a body is no more than a failed check's way to the code that reports it."""
    *others, last = body or (None,)
    is_exit = isinstance(last, ir.Break) and is_failure_exit(last.label)
    return is_exit and all(isinstance(s, ir.Write) or (s and ir.is_pure(s)) for s in others)


def usual_path(body: ir.Body) -> Iterator[ir.Statement]:
    """The statements, at any depth, but for those that only report a failed check."""
    for statement in () if fails(body) else body:
        yield statement
        for inner in ir.bodies(statement):
            yield from usual_path(inner)
        if isinstance(statement, ir.Block) and is_failure_exit(statement.label):
            return


def _recurring(body: ir.Body) -> Iterator[ir.Statement]:
    """The statements after which a thread may go round again."""
    for statement in () if always_returns(body) else body:
        yield statement
        for inner in ir.bodies(statement):
            yield from _recurring(inner)


def is_yield(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Apply) and statement.operation == "yield"


def _is_barrier(statement: ir.Statement) -> bool:
    return has_effect(statement, ir.Effect.BARRIER) and not is_yield(statement)


def _polls(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Atomic):
        operand = statement.operands[0]
        only_reads = isinstance(operand, ir.Const) and operand.value == 0
        return only_reads or statement.operation in ("cas", "exchange", "or")
    return isinstance(statement, ir.Load) and statement.volatile


@dataclass(frozen=True)
class Grouping:
    """Which threads make a gang."""

    width: int
    in_rows: bool = True
    """Whether they differ only in `thread_idx.x`. If not, they are a warp that may span rows."""
    is_full: bool = False
    """Whether every row of a block is a whole number of gangs."""


class Survey:
    """Facts about a whole kernel."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.kernel = kernel
        self._statements = statements = list(ir.walk(kernel.body))
        self._definitions = {s.result: s for s in statements if isinstance(s, ir.Apply)}
        self._operations = {s.operation for s in statements if isinstance(s, ir.Apply)}
        self.users: dict[ir.Value, list[ir.Statement]] = defaultdict(list)
        for statement in statements:
            for operand in ir.operands(statement):
                self.users[operand].append(statement)
        self.loaded = {s.address.base for s in statements if isinstance(s, ir.Load)}
        """The pointers that it reads through."""
        hint, slots = kernel.hints.non_temporal, kernel.slots
        self.streaming = slots[hint.condition] if hint else None
        """For a stage of a parallel loop, whether its arrays are far too large for the caches."""
        self.streamed = {slots[k] for k in hint.arrays} if hint else set()
        """The arrays that it only fills."""
        self.shared = ir.shared_layout(kernel)
        stops = [s for s in statements if has_effect(s, ir.Effect.BARRIER)]
        self.suspends = bool(stops)
        """Whether a gang may have to give way to another before it has finished."""
        self.needs_warps = any(map(needs_warp, statements))
        loops = [s for s in statements if isinstance(s, ir.Loop)]
        self.large_stride_loads = {
            access.result
            for loop in loops
            if any(map(is_yield, loop.body))
            for access in ir.accesses(loop.body)
            if isinstance(access, ir.Load) and is_global(access) and not access.volatile
        }
        """The loads of grid-stride loops, which make more streams than the hardware follows."""
        self.carried = {s.result for loop in loops for s in loop.body if isinstance(s, ir.Read)}
        """The values that pass from one iteration of a loop to the next."""
        self.has_checks = any(fails(arm) for s in statements for arm in ir.bodies(s))
        self._may_spin = any(map(may_spin, loops))
        self._length = sum(1 for _ in usual_path(kernel.body))
        self.cost = None if loops else self._length
        """A bound on the statements that a thread runs, if there is one."""
        self.blocks_merge = (
            not any(map(_is_barrier, stops))
            and not (self.needs_warps or self.shared.offsets)
            and "lane" not in self._operations
            and self._sees_only_global_x()
        )
        """Whether neighbouring blocks along x can run as one wider block, unnoticed."""

    def groupings(self, level: InstructionSet) -> list[Grouping]:
        """The groupings to compile. Of two, the first serves blocks whose rows are whole warps."""
        block = self.kernel.block
        if self.needs_warps:
            across_rows = Grouping(ir.WARP_SIZE, in_rows=False)
            if block is None:
                return [Grouping(ir.WARP_SIZE, is_full=True), across_rows]
            is_full = block[0] % ir.WARP_SIZE == 0
            if is_full or block[1] * block[2] == 1:
                return [Grouping(ir.WARP_SIZE, is_full=is_full)]
            return [across_rows]
        if self._may_spin:
            # In lockstep, the lane that holds a lock would wait for ever for those that want it.
            return [Grouping(1, is_full=True)]
        # A short loop is bound by the latency of its chains, and a wider gang has more of them.
        is_short_loop = self.cost is None and self._length <= _SHORT
        width = min(level.width * (1 + is_short_loop), ir.WARP_SIZE)
        if block is not None and not self.blocks_merge:
            width = min(width, 1 << (block[0] - 1).bit_length())
        elif "thread_idx.y" in self._operations and not self.blocks_merge:
            width = min(width, 16)  # The rows of a block that has several are seldom longer.
        return [Grouping(width, is_full=block is not None and block[0] % width == 0)]

    def known_variations(self, grouping: Grouping) -> dict[ir.Temp, ir.Variation]:
        """Where a gang differs from a block. The stride along x stands for that between lanes."""
        known = {}
        for statement in self._statements:
            result = ir.result(statement)
            if result and (variation := self._variation(statement, grouping)):
                known[result] = variation
        return known

    def _variation(self, statement: ir.Statement, grouping: Grouping) -> ir.Variation | None:
        if isinstance(statement, ir.Load):
            is_local = ir.pointer_type(statement.address.base).space is ir.Space.LOCAL
            return ir.VARYING if is_local else None
        if not isinstance(statement, ir.Apply):
            return None
        operation, consecutive = statement.operation, ir.Variation(1, 0, 0)
        if operation in ("ballot", "warp_sum"):
            return ir.UNIFORM
        if operation == "lane" and self.needs_warps:
            return consecutive
        if not grouping.in_rows:
            return ir.VARYING if operation.startswith("thread_idx") else None
        if grouping.width == 1:  # Its code is that of a plain loop, with no vectors or masks.
            return ir.UNIFORM if operation.startswith("thread_idx") else None
        if operation.startswith("thread_idx"):
            return consecutive if operation == "thread_idx.x" else ir.UNIFORM
        match statement.operands:
            case (value, ir.Const(value=int(number))) if operation in _DIVISORS:
                divisor = _DIVISORS[operation](number, ir.scalar_type(value).bits)
                is_multiple = divisor > 0 and divisor % grouping.width == 0
                if is_multiple and self._is_aligned(value, operation, grouping):
                    return ir.UNIFORM if operation in ("shr", "quot") else consecutive
        return None

    def _is_aligned(self, value: ir.Value, operation: str, grouping: Grouping) -> bool:
        """Whether lanes count up from a multiple of the width, and so straddle no other."""
        if self._is(value, "thread_idx.x"):
            return True
        definition = self._definitions.get(value) if isinstance(value, ir.Temp) else None
        if not (grouping.is_full and definition and self._is_global_x(definition)):
            return False
        # Signed division would round a sum that has wrapped to a negative the other way.
        may_wrap = definition.operation == "add" and ir.scalar_type(value) is ir.I32
        return operation in ("shr", "and") or not may_wrap

    def _is_global_x(self, statement: ir.Apply) -> bool:
        roles = {self._role(operand) for operand in statement.operands}
        return statement.operation in ("add", "add_nowrap") and roles == {"start", "thread_idx.x"}

    def _is(self, value: ir.Value, position: str) -> bool:
        """Whether a value is a position, perhaps as another integer type that holds it."""
        definition = self._definitions.get(value) if isinstance(value, ir.Temp) else None
        if definition is None:
            return False
        if definition.operation in ("convert", "bitcast"):
            scalar = ir.scalar_type(value)
            wide_enough = scalar.is_integer and scalar.bits >= 32
            return wide_enough and self._is(definition.operands[0], position)
        return definition.operation == position

    def _role(self, value: ir.Value | None) -> str | None:
        """The part that a value plays in `block_idx.x * block_dim.x + thread_idx.x`."""
        if not isinstance(value, ir.Temp) or value not in self._definitions:
            return None
        for position in ("block_idx.x", "block_dim.x", "thread_idx.x"):
            if self._is(value, position):
                return position
        definition = self._definitions[value]
        if definition.operation.removesuffix("_nowrap") == "mul" and all(
            any(self._is(operand, position) for operand in definition.operands)
            for position in ("block_idx.x", "block_dim.x")
        ):
            return "start"
        return None

    def _sees_only_global_x(self) -> bool:
        for temp in self._definitions:
            if temp is None or self._role(temp) in (None, "block_dim.x"):
                continue
            for user in self.users[temp]:
                if not (
                    isinstance(user, ir.Apply)
                    and (self._role(user.result) or self._is_global_x(user))
                ):
                    return False
        return True


def needs_warp(statement: ir.Statement) -> bool:
    """Whether a statement depends on which threads make up a warp."""
    if isinstance(statement, ir.Load | ir.Store):
        # Older CUDA code counts on a warp's lockstep, and marks its shared memory volatile for it.
        space = ir.pointer_type(statement.address.base).space
        return statement.volatile and space is ir.Space.SHARED
    return has_effect(statement, ir.Effect.WARP)
