"""Predication: brings all threads to each barrier and warp operation, even those that skip it.

The IR lets such a collective operation stand under any condition; hardware does not. So where
control flow that leads to one can diverge, threads do not jump. They note in a variable the place
where they wait, go on through the same operations as the rest while skipping all other work, and
resume when control comes to their place.

    if c:                  waiting_at = 0 if c else 1
        x[i] = 1      =>   if waiting_at == 0: x[i] = 1
        s = warp_sum(v)    s = warp_sum(v if waiting_at == 0 else 0)
                           if waiting_at == 1: waiting_at = 0

Control flow that the whole block follows together, or that leads to no such operation, stays.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, TypeAlias

from gpubuild import ir
from gpubuild.analysis.control_flow import EXIT, Destination, collective_effects, exits
from gpubuild.analysis.dataflow import Jump

from .cleanup import simplify

_Absent: TypeAlias = frozenset[object]
"""The places where threads may be waiting. If there are none, all threads are active."""

_ACTIVE = 0


class Collectives(ABC):
    """How a target performs collective operations. `active` is false in threads that only help."""

    waits_for_returned: ClassVar[bool]
    """Whether the hardware wants even the threads that have returned at each barrier."""
    some_returned = False
    """If it does not: whether some of the block's threads, but not all, may be gone by now."""

    def __init__(self, builder: ir.Builder) -> None:
        self.builder = builder
        """Where the new kernel's body is written."""

    @abstractmethod
    def emit(self, statement: ir.Apply, active: ir.Value, uniformity: ir.Uniformity) -> None:
        """Emit a barrier or a warp operation, and define its result."""

    @abstractmethod
    def anyone(self, active: ir.Value, body: ir.Body) -> ir.Value:
        """Whether any thread is active, of those that must go through a body together."""

    def is_worth_skipping(self, body: ir.Body) -> bool:
        """Whether to ask `anyone` before an arm of a branch, and jump over it if there is none."""
        return False

    def prologue(self) -> None:  # noqa: B027
        """Emit what the operations so far need to have run at the kernel's start."""


def predicate(
    kernel: ir.Kernel,
    collectives: Collectives,
    known: Mapping[ir.Temp, ir.Variation] | None = None,
) -> ir.Kernel:
    """The kernel with its collective operations as a target emits them.

    `known` overrides what the uniformity analysis would find for some values.
    """
    builder, uniformity = collectives.builder, ir.analyse_uniformity(kernel, known or {})
    predicator = _Predicator(uniformity, collectives, kernel.body)
    with builder.collect() as body:
        predicator.body(kernel.body, frozenset(), followed=False)
    collectives.prologue()
    return simplify(replace(kernel, body=ir.repair_scopes((*builder.finish(), *body))))


class _Predicator:
    """Each method takes who is absent before some code, and gives who is absent after it.

    `followed` says whether a collective operation may come later.
    """

    def __init__(self, uniformity: ir.Uniformity, collectives: Collectives, whole: ir.Body) -> None:
        self._b, self._uniformity, self._collectives = collectives.builder, uniformity, collectives
        self._state = self._b.variable(ir.const(ir.I32, _ACTIVE), "waiting_at")
        self._real_jumps = set() if collectives.waits_for_returned else {EXIT}
        self._numbers: dict[object, int] = {}
        self._holders: set[int] = set()
        self._find_holders(whole)

    def _find_holders(self, body: ir.Body) -> bool:
        """Note the statements that are, or hold, a collective operation."""
        found = False
        for statement in body:
            inside = [self._find_holders(inner) for inner in ir.bodies(statement)]
            if any(inside) if inside else collective_effects(statement):
                self._holders.add(id(statement))
                found = True
        return found

    def _holds(self, body: Sequence[ir.Statement]) -> bool:
        return any(id(statement) in self._holders for statement in body)

    def _number(self, place: object) -> ir.Const:
        return ir.const(ir.I32, self._numbers.setdefault(place, len(self._numbers) + 1))

    def _active(self, absent: _Absent) -> ir.Value:
        return self._b.apply("eq", self._b.read(self._state), _ACTIVE) if absent else ir.TRUE

    def _suspend(self, condition: ir.Value, place: object) -> None:
        b = self._b
        b.write(self._state, b.apply("select", condition, self._number(place), b.read(self._state)))

    def _resume(self, place: object, absent: _Absent) -> _Absent:
        if place in absent:
            b = self._b
            state = b.read(self._state)
            is_here = b.apply("eq", state, self._number(place))
            b.write(self._state, b.apply("select", is_here, _ACTIVE, state))
        return absent - {place}

    def _divergent_exits(self, statement: ir.Statement) -> set[Destination]:
        """The places outside a statement that some of a block's threads may go to, and some not."""
        if not ir.bodies(statement) or not (ways := exits(statement)):
            return set()
        found = self._uniformity
        if isinstance(statement, ir.If) and not found.of(statement.condition).is_uniform:
            return ways
        if isinstance(statement, ir.Block | ir.Loop) and (
            statement.label in found.divergent_breaks | found.divergent_continues
        ):
            return ways
        inner = (self._divergent_exits(each) for body in ir.bodies(statement) for each in body)
        return ways & set[Destination]().union(*inner)

    def _note_returns(self, statements: ir.Body, absent: _Absent) -> None:
        for each in statements if self._real_jumps else ():
            if EXIT in (exits(each) if absent else self._divergent_exits(each)):
                self._collectives.some_returned = True

    def body(self, body: ir.Body, absent: _Absent, followed: bool) -> _Absent:
        holders = [k for k, statement in enumerate(body) if id(statement) in self._holders]
        start = 0
        for k in holders:
            absent = self._plain(body[start:k], absent, followed=True)
            absent = self._holder(body[k], absent, followed or k != holders[-1])
            start = k + 1
        return self._plain(body[start:], absent, followed)

    def _plain(self, run: ir.Body, absent: _Absent, followed: bool) -> _Absent:
        """Statements that hold no collective operation."""
        b = self._b
        if not absent:
            parting = (
                k
                for k, statement in enumerate(run)
                if followed and self._divergent_exits(statement) - self._real_jumps
            )
            count = next(parting, len(run))
            self._note_returns(run[:count], absent)
            b.emit(*run[:count])
            run = run[count:]
        if not run:
            return absent
        b.location = run[0].location
        places = exits(*run) - self._real_jumps if followed else set()
        self._note_returns(run, absent | places)
        label = ir.Label("suspended")

        def suspend(statement: ir.Statement) -> Iterator[ir.Statement]:
            if isinstance(statement, Jump) and (place := Destination.of(statement)) in places:
                yield ir.Write(self._state, self._number(place), statement.location)
                statement = ir.Break(label, statement.location)
            yield statement

        with b.when(self._active(absent)):
            b.emit(ir.Block(label, ir.rewrite(run, suspend), b.location))
        return absent | places

    def _holder(self, statement: ir.Statement, absent: _Absent, followed: bool) -> _Absent:
        b = self._b
        b.location = statement.location
        match statement:
            case ir.Apply():
                self._collectives.emit(statement, self._active(absent), self._uniformity)
                return absent
            case ir.If():
                return self._branch(statement, absent, followed)
            case ir.Block(label, body, location):
                with b.collect() as inner:
                    absent = self.body(body, absent, followed)
                b.emit(ir.Block(label, tuple(inner), location))
                return self._resume(Destination(label), absent)
            case ir.Loop():
                return self._loop(statement, absent)
        raise TypeError(f"{statement} holds no collective operation")

    def _branch(self, branch: ir.If, absent: _Absent, followed: bool) -> _Absent:
        b, condition = self._b, branch.condition
        if not absent and self._uniformity.of(condition).is_uniform:
            with b.when(condition):
                first = self.body(branch.then, absent, followed)
            with b.otherwise():
                return first | self.body(branch.otherwise, absent, followed)
        # An arm with no barrier goes first, so that the other arm's barriers wait for its work.
        early, late, waits = branch.otherwise, branch.then, condition
        if self._holds(early):
            early, late, waits = late, early, b.apply("not", condition)
        second, end = object(), object()
        if early:
            self._suspend(b.apply("and", self._active(absent), waits), second)
            absent = self._arm(early, absent | {second}, followed=True)
            self._suspend(self._active(absent), end)
            absent = self._resume(second, absent)
        else:
            self._suspend(b.apply("and", self._active(absent), b.apply("not", waits)), end)
        return self._resume(end, self._arm(late, absent | {end}, followed))

    def _arm(self, arm: ir.Body, absent: _Absent, followed: bool) -> _Absent:
        if not self._collectives.is_worth_skipping(arm):
            return self.body(arm, absent, followed)
        with self._b.when(self._collectives.anyone(self._active(absent), arm)):
            return self.body(arm, absent, followed)

    def _loop(self, loop: ir.Loop, absent: _Absent) -> _Absent:
        b = self._b
        again, end = Destination(loop.label, repeats=True), Destination(loop.label)
        if not absent:
            self._note_returns((loop,), absent)
            with b.collect() as inner:
                left = self._resume(again, self.body(loop.body, absent, followed=True))
            if not left:
                b.emit(replace(loop, body=tuple(inner)))
                return absent
        # Threads leave at different times, so the loop goes on while any is left in it.
        absent |= {end}
        self._note_returns((loop,), absent)
        with b.collect() as inner:
            with b.when(b.apply("not", self._collectives.anyone(self._active(absent), loop.body))):
                b.leave(loop.label)
            absent = self._resume(again, self.body(loop.body, absent, followed=True))
        b.emit(replace(loop, body=tuple(inner)))
        return self._resume(end, absent)
