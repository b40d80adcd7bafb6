"""Runs a kernel's body for one gang: branches where its lanes agree, and masks where they do not.

Lanes that jump while others still have code to run leave their bits and their values at the jump's
goal, and wait there. Whenever no lane is active, the code goes to the innermost place where some
may be waiting. At a barrier the gang notes where to resume, and gives way to the next. A failed
check ends the whole gang, so that one which passes costs a branch, and no mask.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.ranges.idioms import Idioms
from gpubuild.transforms.reports import is_failure_exit
from gpubuild_llvm import llvm_type, loop_metadata

from .._passes.survey import Survey, always_returns, fails, usual_path
from .atomics import update_atomically
from .flow import Flow, Place, Region
from .gang import I1, I32, Cell, Gang, Holder, Lanes, Value, held_as
from .memory import GangMemory, Spot
from .operations import apply, compare_run
from .speculation import Speculation
from .warps import apply_to_warp

# Running this many pure statements for nothing costs less than a mispredicted branch.
_SPECULATED = 12
# A loop of up to this many statements gets a second copy, without masks.
_COPIED = 120
# So many levels of an index's arithmetic are done in 64 bits.
_WIDENED = 6
# A scalar loop of a few instructions takes up to twice as long if it straddles two cache lines.
_LOOP_ALIGNMENT = 64


class Surroundings(Protocol):
    """What the code around the body provides."""

    finish: Any
    """The basic block to go to when all the gang's threads have returned."""

    def value(self, value: ir.Value) -> Lanes:
        """An argument, a constant or an allocation."""

    def position(self, operation: str) -> Lanes:
        """The result of an operation that has no operands."""

    def barrier(self, addend: Lanes | None) -> Lanes | None:
        """Wait for the other gangs. With an addend, give the block's sum."""

    def yield_(self) -> None:
        """Let the other gangs run for a while."""


@dataclass
class _Join:
    """A place where paths meet, while the statement that owns it is being emitted."""

    place: Place
    landing: Any
    """The basic block that runs when no lane has anything left to do before this place."""
    waits: bool
    """Whether some lanes may wait here for others."""
    mixes: bool
    """Whether lanes may bring different values, so that one edge must not overwrite another's."""
    arrived: Cell | None
    """The lanes that are here. Without it, all of `entered` will be."""
    entered: Value
    is_loop_exit: bool = False
    edges: int = 0
    metadata: Any = None
    """For the head of a loop, its hints."""


class BodyEmitter:
    """Emits a kernel that is in the form that `to_phis` gives."""

    def __init__(
        self,
        gang: Gang,
        memory: GangMemory,
        surroundings: Surroundings,
        survey: Survey,
        uniformity: ir.Uniformity,
    ) -> None:
        self._gang, self._builder, self._memory = gang, gang.builder, memory
        self._surroundings, self._survey, self._uniformity = surroundings, survey, uniformity
        self._idioms = Idioms(ir.definitions(survey.kernel.body))
        self._is_plain = gang.arithmetic.is_scalar and not survey.suspends
        at_hand = self._value if self._is_plain and survey.has_checks else None
        self._speculation = Speculation(gang, self._idioms, at_hand)
        self._flow = Flow(survey.kernel, uniformity)
        self._temps: dict[ir.Value, Lanes] = {}
        self._saved: dict[ir.Value, tuple[int, Holder]] = {}
        self._phase = 0
        self._variables: dict[ir.Variable, Holder] = {}
        self._writes: list[ir.Write] = []
        self._joins: list[_Join] = []

    def emit(self) -> None:
        """Emit the whole body."""
        if self._body(self._survey.kernel.body):
            self._builder.branch(self._surroundings.finish)

    def _value(self, value: ir.Value) -> Lanes:
        if (saved := self._saved.get(value)) and saved[0] != self._phase:
            return saved[1].get()
        return self._temps.get(value) or self._surroundings.value(value)

    def _define(self, temp: ir.Temp, lanes: Lanes) -> None:
        self._temps[temp] = lanes
        if temp in self._flow.lasting:
            stride = lanes.stride if lanes.vector is None else None
            holder = Holder(self._gang, lanes.scalar, stride, lasting=True)
            holder.put(lanes)
            self._saved[temp] = self._phase, holder

    def _body(self, body: ir.Body) -> bool:
        """Emit statements, and tell whether control reaches their end."""
        for k, statement in enumerate(body):
            match statement:
                case ir.Apply():
                    self._apply(statement)
                case ir.Load() | ir.Store() | ir.Atomic():
                    self._access(statement)
                case ir.Read(temp, variable):
                    holder = self._variables.get(variable)
                    self._define(temp, holder.get() if holder else Lanes.of(held_as(temp.type), 0))
                case ir.Write():
                    self._writes.append(statement)
                case ir.If() | ir.Block() | ir.Loop():
                    if not self._nest(statement, _leading_reads(body, k + 1)):
                        return False
                case ir.Break() | ir.Continue():
                    place = statement.label, isinstance(statement, ir.Continue)
                    self._jump(next(join for join in self._joins if join.place == place))
                    return False
                case ir.Return():
                    self._builder.branch(self._next_waiting())
                    return False
        return True

    def _apply(self, statement: ir.Apply) -> None:
        gang, operation, result = self._gang, statement.operation, statement.result
        operands = [self._value(operand) for operand in statement.operands]
        effect = ir.OPERATIONS[operation].effect
        if operation == "yield":
            self._surroundings.yield_()
            self._phase += 1
        elif effect is ir.Effect.BARRIER:
            total = self._surroundings.barrier(operands[0] if operands else None)
            self._phase += 1
            if result and total:
                self._define(result, total)
        elif result is None:
            # One core runs the whole block, in order, so only other blocks need a fence.
            if operation in ("fence", "fence_system"):
                self._builder.fence("seq_cst")
        elif operation == "clock":
            now = gang.arithmetic.call("llvm.readcyclecounter", llvm_type(ir.I64))
            self._define(result, Lanes(ir.I64, now, 0))
        elif effect is ir.Effect.WARP:
            self._define(result, apply_to_warp(gang, operation, operands))
        elif self._only_branches(result) and (passed := compare_run(gang, operation, operands)):
            self._define(result, passed)
        elif self._is_running_sum(statement) and self._survey.users[result]:
            # Fused with its product, each step would wait for a multiplication too.
            add = self._builder.fadd if operation == "add" else self._builder.fsub
            self._define(result, Lanes(operands[0].scalar, add(*(x.first for x in operands))))
        elif operands:
            stride = self._uniformity.of(result).x
            usual = self._speculation.shortcut(statement, operands, stride)
            self._define(result, usual or apply(gang, statement, operands, stride))
        else:
            self._define(result, self._surroundings.position(operation))

    def _is_running_sum(self, statement: ir.Apply) -> bool:
        """Whether it adds to a float that a loop carries, in code without vectors."""
        return (
            self._gang.arithmetic.is_scalar
            and statement.operation in ("add", "sub")
            and statement.operands[0].type in (ir.F32, ir.F64)
            and not self._survey.carried.isdisjoint(statement.operands)
        )

    def _only_branches(self, temp: ir.Temp) -> bool:
        return all(isinstance(user, ir.If) for user in self._survey.users[temp])

    def _displaced(self, address: ir.Address) -> ir.Address:
        """With a constant term of its index in its offset, so that neighbours share a register."""
        pointer = ir.pointer_type(address.base)
        if pointer.space is ir.Space.GLOBAL and not self._survey.suspends:
            match self._idioms.parts(address.index, "add_nowrap"):
                case index, ir.Const(scalar, count) if scalar.is_signed and 0 < count < 1 << 16:
                    offset = address.offset + int(count) * pointer.element.size
                    return ir.Address(address.base, index, offset)
        return address

    def _index(self, address: ir.Address) -> Lanes:
        """In scalar code it is computed in 64 bits, where LLVM sees how it moves in a loop."""
        index, space = self._value(address.index), ir.pointer_type(address.base).space
        if (
            self._is_plain
            and index.is_uniform
            and (index.scalar, space) == (ir.I32, ir.Space.GLOBAL)
        ):
            return Lanes(ir.I64, self._widened(address.index, _WIDENED))
        return index

    def _widened(self, value: ir.Value, depth: int) -> Value:
        arithmetic = self._gang.arithmetic
        for operation in ("flat_index", "add_nowrap", "sub_nowrap", "mul_nowrap") if depth else ():
            parts = self._idioms.parts(value, operation)
            if parts and all(self._value(part).is_uniform for part in parts):
                wide = [self._widened(part, depth - 1) for part in parts]
                return arithmetic.apply(operation, wide, [ir.I64] * len(wide), ir.I64)
        return arithmetic.convert(self._value(value).first, ir.I32, ir.I64)

    def _spot(self, statement: ir.Load | ir.Store | ir.Atomic) -> Spot:
        address = self._displaced(statement.address)
        base, index = self._value(address.base), self._index(address)
        volatile = not isinstance(statement, ir.Atomic) and statement.volatile
        spot = self._memory.locate(address, base, index, ir.accessed_type(statement), volatile)
        if spot.space is ir.Space.GLOBAL and address.base not in self._survey.loaded:
            spot = replace(spot, is_output=True)
        if ir.result(statement) in self._survey.large_stride_loads:
            return replace(spot, is_vast=I1(1))
        streaming = self._survey.streaming if self._gang.level.streams else None
        if streaming and (isinstance(statement, ir.Load) or address.base in self._survey.streamed):
            return replace(spot, is_vast=self._value(streaming).first)
        return spot

    def _access(self, statement: ir.Load | ir.Store | ir.Atomic) -> None:
        spot = self._spot(statement)
        if isinstance(statement, ir.Store):
            self._memory.store(spot, self._value(statement.value))
        elif isinstance(statement, ir.Load):
            self._define(statement.result, self._memory.load(spot, ir.accessed_type(statement)))
        else:
            operands = [self._value(operand) for operand in statement.operands]
            used = bool(self._survey.users[statement.result])
            old = update_atomically(self._gang, self._memory, statement, spot, operands, used)
            self._define(statement.result, old)

    def _nest(self, statement: ir.If | ir.Block | ir.Loop, reads: Sequence[ir.Read]) -> bool:
        region = self._flow.region(statement)
        if isinstance(statement, ir.If):
            varies = not self._uniformity.of(statement.condition).is_uniform
            end = self._open(None, region, reads, waits=varies, mixes=varies)
            (self._split if varies else self._branch)(statement, end)
        else:
            place = statement.label, False
            waits = place in self._flow.waiting_places
            mixes = statement.label in self._uniformity.divergent_breaks
            if is_failure_exit(statement.label):  # Just the lanes that failed arrive, all at once.
                region, mixes = Region(partial_exits={place}), False
            end = self._open(place, region, reads, waits, mixes)
            if isinstance(statement, ir.Block):
                self._enter(end, statement.body)
            else:
                self._loop(statement, end)
        return self._close(end)

    def _open(
        self, place: Place, region: Region, reads: Sequence[ir.Read], waits: bool, mixes: bool
    ) -> _Join:
        """Make a join, and the variables that are read after it."""
        gang, lasting = self._gang, waits and region.has_barrier
        for read in reads:
            stride = self._uniformity.of(read.result).x
            holder = Holder(gang, held_as(read.result.type), stride, lasting)
            holder.clear()
            self._variables[read.variable] = holder
        arrived = None
        if region.partial_exits or (region.has_barrier and gang.mask is not gang.everybody):
            arrived = gang.cell(gang.mask_type, lasting)
            gang.put(arrived, gang.nobody)
        return _Join(place, gang.new_block("join"), waits, mixes, arrived, gang.mask)

    def _close(self, join: _Join) -> bool:
        """Go on at a join with the lanes that have arrived, and tell whether any can."""
        gang = self._gang
        gang.resume_at(join.landing)
        if not join.edges:
            self._builder.branch(self._next_waiting())
            return False
        gang.mask = gang.get(join.arrived) if join.arrived else join.entered
        if join.arrived and join.waits:
            self._unless_idle(self._next_waiting())
        return True

    def _unless_idle(self, elsewhere: Any, is_rare: bool = False) -> None:
        """Go elsewhere if no lane is active."""
        busy = self._gang.new_block("active")
        branch = self._builder.cbranch(self._gang.any(self._gang.mask), busy, elsewhere)
        if is_rare:
            branch.set_weights([1, 1000])
        self._gang.resume_at(busy)

    def _next_waiting(self) -> Any:
        waiting = (join.landing for join in reversed(self._joins) if join.waits)
        return next(waiting, self._surroundings.finish)

    def _enter(self, join: _Join, body: ir.Body) -> None:
        """Emit a body whose end leads to a join."""
        self._joins.append(join)
        if self._body(body):
            self._jump(join)
        self._joins.pop()

    def _deposit(self, join: _Join, masked: bool) -> None:
        """Leave the active lanes, and the values just written, at a join."""
        gang = self._gang
        for write in self._writes:
            self._variables[write.variable].put(self._value(write.value), masked)
        self._writes = []
        if join.arrived:
            before = gang.get(join.arrived) if join.waits else gang.nobody
            gang.put(join.arrived, self._builder.or_(before, gang.mask))

    def _jump(self, join: _Join) -> None:
        crossed = self._joins[[id(j) for j in self._joins].index(id(join)) :]
        is_first = not join.edges and not any(inner.is_loop_exit for inner in crossed)
        self._deposit(join, join.mixes and not is_first)
        join.edges += 1
        edge = self._builder.branch(self._next_waiting() if join.waits else join.landing)
        if join.metadata:
            edge.set_metadata("llvm.loop", join.metadata)

    def _branch(self, branch: ir.If, end: _Join) -> None:
        gang = self._gang
        blocks = gang.new_block("then"), gang.new_block("otherwise")
        self._builder.cbranch(self._value(branch.condition).first, *blocks)
        for block, arm in zip(blocks, ir.bodies(branch), strict=True):
            gang.resume_at(block)
            gang.mask = end.entered
            self._enter(end, arm)

    def _split(self, branch: ir.If, end: _Join) -> None:
        """Run each arm for its own lanes."""
        gang, builder = self._gang, self._builder
        passed = gang.bits(gang.vector(self._value(branch.condition)))
        taken = builder.and_(gang.mask, passed)
        others = gang.cell(gang.mask_type, self._flow.region(branch).has_barrier)
        gang.put(others, builder.xor(gang.mask, taken))
        between, after = gang.new_block("otherwise"), end.landing

        def run(arm: ir.Body, mask: Value, landing: Any) -> None:
            gang.mask, end.landing = mask, landing
            if not _is_cheap(arm):
                # A lane returns only once, however many iterations it runs.
                in_loop = any(join.is_loop_exit for join in self._joins)
                self._unless_idle(landing, fails(arm) or (in_loop and always_returns(arm)))
            self._enter(end, arm)

        run(branch.then, taken, between)
        gang.resume_at(between)
        run(branch.otherwise, gang.get(others), after)

    def _loop(self, loop: ir.Loop, end: _Join) -> None:
        gang, writes = self._gang, self._writes
        end.is_loop_exit = True
        self._joins.append(end)
        temps, saved = self._temps, self._saved
        if saved and not self._flow.region(loop).has_barrier:
            # Fetch from the frame once, and not in every iteration.
            used = (
                value
                for s in ir.walk((*writes, loop))
                for value in ir.operands(s)
                if value in saved
            )
            self._temps = temps | {value: self._value(value) for value in dict.fromkeys(used)}
            self._saved = {}
        if end.arrived or end.waits or gang.mask is gang.everybody or not self._deserves_copy(loop):
            self._iterate(loop, end)
        else:
            blocks = gang.new_block("whole"), gang.new_block("partial")
            self._builder.cbranch(gang.all(gang.mask), *blocks).set_weights([16, 1])
            for block, mask in zip(blocks, (gang.everybody, gang.mask), strict=True):
                gang.resume_at(block)
                gang.mask, self._writes = mask, writes
                self._iterate(loop, end)
        self._joins.pop()
        self._temps, self._saved = temps, saved

    def _deserves_copy(self, loop: ir.Loop) -> bool:
        statements = list(itertools.islice(usual_path(loop.body), _COPIED + 1))
        if len(statements) > _COPIED or any(isinstance(s, ir.Loop) for s in statements):
            return False
        accesses = (s for s in statements if isinstance(s, ir.Load | ir.Store))
        return any(self._uniformity.of(access.address.index).x for access in accesses)

    def _iterate(self, loop: ir.Loop, end: _Join) -> None:
        gang, place = self._gang, (loop.label, True)
        region = self._flow.region(loop)
        if end.waits:
            region = Region(region.has_barrier, partial_exits={end.place})
        waits = place in self._flow.waiting_places
        mixes = loop.label in self._uniformity.divergent_continues
        head = self._open(place, region, _leading_reads(loop.body, 0), waits, mixes)
        if gang.arithmetic.is_scalar and not dataflow.holds(loop.body, ir.Loop):
            hint = "llvm.loop.align", I32(_LOOP_ALIGNMENT)
            head.metadata = loop_metadata(self._builder.module, hint)
        self._deposit(head, masked=False)
        self._builder.branch(head.landing)
        self._phase += region.has_barrier
        gang.resume_at(head.landing)
        if head.arrived:
            gang.mask = gang.get(head.arrived)
            if waits:
                self._unless_idle(self._next_waiting())
                gang.put(head.arrived, gang.nobody)
        self._enter(head, loop.body)


def _leading_reads(body: ir.Body, start: int) -> list[ir.Read]:
    reads = []
    for statement in itertools.islice(body, start, None):
        if not isinstance(statement, ir.Read):
            break
        reads.append(statement)
    return reads


def _is_cheap(arm: ir.Body) -> bool:
    """Whether an arm is short, and harmless when no lane is active."""
    return len(arm) <= _SPECULATED and all(
        isinstance(statement, ir.Write) or ir.is_pure(statement) for statement in arm
    )
