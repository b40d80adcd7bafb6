"""What a kernel asks of the execution model, and so how its threads may be grouped into gangs."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from gpubuild import ir

from ._targets import InstructionSet


def has_effect(statement: ir.Statement, effect: ir.Effect) -> bool:
    """Whether a statement is an operation with this effect."""
    return isinstance(statement, ir.Apply) and ir.OPERATIONS[statement.operation].effect is effect


@dataclass(frozen=True)
class Grouping:
    """Which threads make a gang."""

    width: int
    in_rows: bool = True
    """Whether they differ only in `thread_idx.x`. If not, they are a warp that may span rows."""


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
        self.shared = ir.shared_layout(kernel)
        self.has_barriers = any(has_effect(s, ir.Effect.BARRIER) for s in statements)
        self.needs_warps = any(map(_needs_warp, statements))
        loops = [s for s in statements if isinstance(s, ir.Loop)]
        self.cost = None if loops else len(statements)
        """A bound on the statements that a thread runs, if there is one."""
        self._takes_locks = any(
            isinstance(s, ir.Atomic) and s.operation in ("cas", "exchange") and self.users[s.result]
            for loop in loops
            for s in ir.walk(loop.body)
        )
        self.blocks_merge = (
            not (self.has_barriers or self.needs_warps or self.shared.offsets)
            and "lane" not in self._operations
            and self._sees_only_global_x()
        )
        """Whether neighbouring blocks along x can run as one wider block, unnoticed."""

    def groupings(self, level: InstructionSet) -> list[Grouping]:
        """The groupings to compile. Of two, the first serves blocks whose warps lie in rows."""
        block = self.kernel.block
        if self.needs_warps:
            options = [Grouping(ir.WARP_SIZE), Grouping(ir.WARP_SIZE, in_rows=False)]
            if block is None:
                return options
            lie_in_rows = block[0] % ir.WARP_SIZE == 0 or block[1] * block[2] == 1
            return options[:1] if lie_in_rows else options[1:]
        if self._takes_locks:
            # In lockstep, the lane that holds a lock would wait for ever for those that want it.
            return [Grouping(1)]
        if self.blocks_merge:
            return [Grouping(level.width)]
        if block is not None:
            return [Grouping(min(level.width, 1 << (block[0] - 1).bit_length()))]
        # The rows of a block with several are seldom longer than 16.
        return [
            Grouping(min(level.width, 16) if "thread_idx.y" in self._operations else level.width)
        ]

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
        if operation.startswith("thread_idx"):
            return consecutive if operation == "thread_idx.x" else ir.UNIFORM
        match statement.operands:
            # A gang starts at a multiple of its width, so it straddles no multiple of that.
            case (value, ir.Const(value=int(number))) if self._is(value, "thread_idx.x"):
                divisor = {"shr": 1 << number % 32, "and": number + 1}.get(operation, number)
                if divisor > 0 and divisor % grouping.width == 0:
                    if operation in ("shr", "quot"):
                        return ir.UNIFORM
                    return consecutive if operation in ("and", "rem") else None
        return None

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
                if not isinstance(user, ir.Apply):
                    return False
                roles = {self._role(operand) for operand in user.operands}
                is_sum = user.operation.removesuffix("_nowrap") == "add"
                if not (self._role(user.result) or (is_sum and roles == {"start", "thread_idx.x"})):
                    return False
        return True


def _needs_warp(statement: ir.Statement) -> bool:
    if isinstance(statement, ir.Load | ir.Store):
        # Older CUDA code counts on a warp's lockstep, and marks its shared memory volatile for it.
        space = ir.pointer_type(statement.address.base).space
        return statement.volatile and space is ir.Space.SHARED
    return has_effect(statement, ir.Effect.WARP)
