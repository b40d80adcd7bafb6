"""Rewrites a kernel for devices on which every thread of a block must reach every barrier.

The IR lets threads return before a barrier, and lets warp operations stand under any condition.
Here such threads do not jump. They note in a variable where they wait, go on through the same
barriers as the rest while skipping all other work, and wake when control comes to their place.
Control flow that the whole block follows together, or that leads to no barrier, is left as it is.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from gpubuild import ir
from gpubuild.transforms import simplify

from ._collectives import Collectives, SubgroupCollectives, thread_number

_Absent: TypeAlias = frozenset[object]
"""The places where threads may be waiting. If there are none, the whole block is together."""

_Jump: TypeAlias = ir.Break | ir.Continue | ir.Return
_AWAKE = 0


@dataclass(frozen=True)
class Lockstep:
    """A kernel with no `block_sum` or `lane`, whose collective operations all threads reach."""

    kernel: ir.Kernel
    per_thread: frozenset[ir.Allocation]
    """New shared arrays, which have no `count` but need an element for each thread of the block."""


def gains_from_subgroups(kernel: ir.Kernel) -> bool:
    """Whether it has a warp operation that passes values."""
    return any(
        isinstance(s, ir.Apply) and s.result and ir.OPERATIONS[s.operation].effect is ir.Effect.WARP
        for s in ir.walk(kernel.body)
    )


def in_lockstep(kernel: ir.Kernel, subgroups: bool = False) -> Lockstep:
    """The same kernel, in which the only collective operations are barriers of the whole block.

    With `subgroups` there are also `ballot`, and `shuffle` of a u32 from a lane that exists.
    """
    lowered = replace(kernel, body=ir.rewrite(kernel.body, _without_lane))
    collectives = [s for s in ir.walk(lowered.body) if _is_collective(s)]
    if not collectives:
        return Lockstep(simplify(lowered), frozenset())
    widest = max(ir.scalar_type(t).bits if (t := ir.result(s)) else 32 for s in collectives)
    rewriter = _Rewriter(lowered, widest, subgroups)
    lowered = simplify(replace(lowered, body=ir.repair_scopes(rewriter.run())))
    return Lockstep(lowered, rewriter.collectives.per_thread & set(ir.allocations(lowered.body)))


def _without_lane(statement: ir.Statement) -> ir.Body:
    if not isinstance(statement, ir.Apply) or statement.operation != "lane":
        return (statement,)
    b = ir.Builder(statement.location)
    operands = thread_number(b), ir.const(ir.I32, ir.WARP_SIZE - 1)
    return (*b.finish(), replace(statement, operation="and", operands=operands))


def _is_collective(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Apply) and ir.OPERATIONS[statement.operation].effect in (
        ir.Effect.BARRIER,
        ir.Effect.WARP,
    )


def _racing_loads(kernel: ir.Kernel) -> Iterator[ir.Temp]:
    """Loads that may give each warp another value, even from one address."""
    roots, statements = ir.pointer_roots(kernel), list(ir.walk(kernel.body))
    updated = {r for s in statements if isinstance(s, ir.Atomic) for r in roots[s.address.base]}
    for statement in statements:
        if isinstance(statement, ir.Load) and (
            statement.volatile or not updated.isdisjoint(roots[statement.address.base])
        ):
            yield statement.result


def _place(jump: _Jump) -> object:
    return type(jump), None if isinstance(jump, ir.Return) else jump.label


def _escapes(body: Sequence[ir.Statement]) -> set[object]:
    """The places outside some statements that they jump to."""
    return set(map(_place, ir.escapes(tuple(body))))


class _Rewriter:
    """Each method takes who is absent before some code, and gives who is absent after it.

    `followed` says whether a collective operation may come later.
    """

    def __init__(self, kernel: ir.Kernel, widest: int, subgroups: bool) -> None:
        self._kernel = kernel
        self._uniformity = ir.analyse_uniformity(
            kernel, dict.fromkeys(_racing_loads(kernel), ir.VARYING)
        )
        self._b = ir.Builder(kernel.location)
        self.collectives = (SubgroupCollectives if subgroups else Collectives)(self._b, widest)
        self._state = self._b.variable(ir.const(ir.I32, _AWAKE), "waiting_at")
        self._numbers: dict[object, int] = {}
        self._votes = False
        self._holders: set[int] = set()
        self._find_holders(kernel.body)

    def _find_holders(self, body: ir.Body) -> bool:
        """Note the statements that are, or hold, a collective operation."""
        found = False
        for statement in body:
            inside = [self._find_holders(inner) for inner in ir.bodies(statement)]
            if any(inside) or _is_collective(statement):
                self._holders.add(id(statement))
                found = True
        return found

    def _holds(self, body: Sequence[ir.Statement]) -> bool:
        return any(id(statement) in self._holders for statement in body)

    def run(self) -> ir.Body:
        with self._b.collect() as body:
            self._body(self._kernel.body, frozenset(), followed=False)
        if self._votes:
            self.collectives.prepare_votes()
        return (*self._b.finish(), *body)

    def _number(self, place: object) -> ir.Const:
        return ir.const(ir.I32, self._numbers.setdefault(place, len(self._numbers) + 1))

    def _awake(self, absent: _Absent) -> ir.Value:
        return self._b.apply("eq", self._b.read(self._state), _AWAKE) if absent else ir.TRUE

    def _park(self, condition: ir.Value, place: object) -> None:
        b = self._b
        b.write(self._state, b.apply("select", condition, self._number(place), b.read(self._state)))

    def _wake(self, place: object, absent: _Absent) -> _Absent:
        if place in absent:
            b = self._b
            state = b.read(self._state)
            is_here = b.apply("eq", state, self._number(place))
            b.write(self._state, b.apply("select", is_here, _AWAKE, state))
        return absent - {place}

    def _body(self, body: ir.Body, absent: _Absent, followed: bool) -> _Absent:
        holders = [k for k, statement in enumerate(body) if id(statement) in self._holders]
        start = 0
        for k in holders:
            absent = self._plain(body[start:k], absent, followed=True)
            absent = self._holder(body[k], absent, followed or k != holders[-1])
            start = k + 1
        return self._plain(body[start:], absent, followed)

    def _parts(self, statement: ir.Statement) -> bool:
        """Whether some threads of a block may jump out of a statement, and some not."""
        if not ir.bodies(statement) or not _escapes([statement]):
            return False
        found = self._uniformity
        if isinstance(statement, ir.If) and not found.of(statement.condition).is_uniform:
            return True
        if isinstance(statement, ir.Block | ir.Loop) and (
            statement.label in found.divergent_breaks | found.divergent_continues
        ):
            return True
        return any(self._parts(inner) for body in ir.bodies(statement) for inner in body)

    def _plain(self, run: ir.Body, absent: _Absent, followed: bool) -> _Absent:
        """Statements that hold no collective operation."""
        b = self._b
        if not absent:
            parting = (k for k, statement in enumerate(run) if followed and self._parts(statement))
            count = next(parting, len(run))
            b.emit(*run[:count])
            run = run[count:]
        if not run:
            return absent
        b.location = run[0].location
        places = _escapes(run) if followed else set()
        label = ir.Label("parked")

        def park(statement: ir.Statement) -> Iterator[ir.Statement]:
            if isinstance(statement, _Jump) and _place(statement) in places:
                yield ir.Write(self._state, self._number(_place(statement)), statement.location)
                yield ir.Break(label, statement.location)
            else:
                yield statement

        with b.when(self._awake(absent)):
            b.emit(ir.Block(label, ir.rewrite(run, park), b.location))
        return absent | places

    def _holder(self, statement: ir.Statement, absent: _Absent, followed: bool) -> _Absent:
        b = self._b
        b.location = statement.location
        match statement:
            case ir.Apply():
                self.collectives.emit(statement, self._awake(absent))
                return absent
            case ir.If():
                return self._branch(statement, absent, followed)
            case ir.Block(label, body, location):
                with b.collect() as inner:
                    absent = self._body(body, absent, followed)
                b.emit(ir.Block(label, tuple(inner), location))
                return self._wake((ir.Break, label), absent)
            case ir.Loop():
                return self._loop(statement, absent)
        raise TypeError(f"{statement} holds no collective operation")

    def _branch(self, branch: ir.If, absent: _Absent, followed: bool) -> _Absent:
        b, condition = self._b, branch.condition
        if not absent and self._uniformity.of(condition).is_uniform:
            with b.when(condition):
                first = self._body(branch.then, absent, followed)
            with b.otherwise():
                return first | self._body(branch.otherwise, absent, followed)
        # An arm with no barrier goes first, so that the other arm's barriers wait for its work.
        early, late, waits = branch.otherwise, branch.then, condition
        if self._holds(early):
            early, late, waits = late, early, b.apply("not", condition)
        second, end = object(), object()
        if early:
            self._park(b.apply("and", self._awake(absent), waits), second)
            absent = self._body(early, absent | {second}, followed=True)
            self._park(self._awake(absent), end)
            absent = self._wake(second, absent)
        else:
            self._park(b.apply("and", self._awake(absent), b.apply("not", waits)), end)
        return self._wake(end, self._body(late, absent | {end}, followed))

    def _loop(self, loop: ir.Loop, absent: _Absent) -> _Absent:
        b = self._b
        again, end = (ir.Continue, loop.label), (ir.Break, loop.label)
        if not absent:
            with b.collect() as inner:
                left = self._wake(again, self._body(loop.body, absent, followed=True))
            if not left:
                b.emit(ir.Loop(loop.label, tuple(inner), loop.location))
                return absent
        # Threads leave at different times, so the loop goes on while any is left in it.
        self._votes = True
        absent |= {end}
        with b.collect() as inner:
            with b.when(b.apply("not", self.collectives.anyone(self._awake(absent)))):
                b.leave(loop.label)
            absent = self._wake(again, self._body(loop.body, absent, followed=True))
        b.emit(ir.Loop(loop.label, tuple(inner), loop.location))
        return self._wake(end, absent)
