"""What neighbouring blocks have in common: which values and statements depend on `block_idx`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gpubuild import ir
from gpubuild.analysis.alias import is_global
from gpubuild.analysis.control_flow import exit_labels
from gpubuild.analysis.slices import data_dependents

AXES = {"block_idx.x": 1, "block_idx.y": 2}
"""A set of axes is the sum of these."""
_SIZE_ARITHMETIC = {"add", "sub", "mul", "quot", "shr", "shl", "convert", "min", "max"}


class Sharing:
    """The axes along which each thing differs between blocks, for threads of one `thread_idx`.

    Control flow that differs is not shared at all: the whole statement is repeated for each block,
    up to the end of whatever it jumps to. An `If` that only jumps to `bail` is an exception.
    """

    def __init__(self, kernel: ir.Kernel, axes: int, bail: ir.Label) -> None:
        self._axes, self._bail = axes, bail
        self._roots = ir.pointer_roots(kernel)
        self._differs: defaultdict[Any, int] = defaultdict(int)
        self._repeated: defaultdict[int, int] = defaultdict(int)
        self._changed = True
        while self._changed:
            self._changed = False
            self._body(kernel.body, 0)

    def of(self, thing: object) -> int:
        """For a value or a variable; for the label that repeated code jumps to, or None if it
        returns."""
        return self._differs.get(thing, 0)

    def repeats(self, statement: ir.Statement) -> int:
        """The axes along which a statement needs a copy for each block."""
        return self._repeated.get(id(statement), 0)

    def is_guard(self, statement: ir.Statement) -> bool:
        return isinstance(statement, ir.If) and any(
            isinstance(s, ir.Break) and s.label is self._bail
            for s in statement.then + statement.otherwise
        )

    def _raise(self, table: defaultdict[Any, int], key: object, axes: int) -> None:
        if axes & ~table[key]:
            table[key] |= axes
            self._changed = True

    def _body(self, body: ir.Body, around: int) -> int:
        """Visit a body that is repeated along some axes, and give all that it depends on."""
        everything = 0
        for statement in body:
            axes = around
            for value in ir.operands(statement):
                axes |= self.of(value)
            if ir.bodies(statement):
                everything |= self._compound(statement, axes, around)
                continue
            match statement:
                case ir.Apply(_, name):
                    axes |= AXES.get(name, 0) & self._axes
                case ir.Read(_, variable):
                    axes |= self.of(variable)
                case ir.Write(variable):
                    axes |= self.of(variable)
                    self._raise(self._differs, variable, axes)
                case ir.Atomic() if is_global(statement):
                    axes = self._axes
                case ir.Store() | ir.Atomic() if not is_global(statement):
                    for root in self._roots[statement.address.base]:
                        self._raise(self._differs, root, axes)
            if (temp := ir.result(statement)) is not None:
                self._raise(self._differs, temp, axes)
            self._raise(self._repeated, id(statement), axes)
            everything |= axes
        return everything

    def _compound(self, statement: ir.Statement, axes: int, around: int) -> int:
        if self.is_guard(statement) and not around:
            return axes
        if isinstance(statement, ir.Block | ir.Loop):
            axes |= self.of(statement.label)
        axes |= self.repeats(statement)
        inside = 0
        for body in ir.bodies(statement):
            inside |= self._body(body, axes)
        if axes:
            self._raise(self._repeated, id(statement), axes | inside)
            if not around:
                for label in exit_labels(statement) - {self._bail}:
                    self._raise(self._differs, label, axes | inside)
        return axes | inside


def assume_interior(kernel: ir.Kernel, sharing: Sharing, bail: ir.Label) -> ir.Kernel:
    """Replace tests of a thread's position by their busier outcome, or else a jump to `bail`.

    That is done only before the thread has written anything, so that it can start again.
    """
    loaded = data_dependents(kernel.body, lambda s: not (ir.is_pure(s) or isinstance(s, ir.Read)))
    likely: dict[int, bool] = {}
    _weigh(kernel.body, 0, {}, likely)
    has_written = False

    def writes(statement: ir.Statement) -> bool:
        return any(
            not isinstance(a, ir.Load)
            and ir.pointer_type(a.address.base).space is not ir.Space.LOCAL
            for a in ir.accesses((statement,))
        )

    def rewritten(body: ir.Body) -> ir.Body:
        statements: list[ir.Statement] = []
        for statement in body:
            statements += change(statement)
            if not ir.falls_through(tuple(statements[-1:])):
                break
        return tuple(statements)

    def change(statement: ir.Statement) -> Iterator[ir.Statement]:
        nonlocal has_written
        differs = isinstance(statement, ir.If) and sharing.of(statement.condition)
        if has_written or not ir.bodies(statement):
            yield statement
        elif isinstance(statement, ir.If) and differs:
            if statement.condition in loaded or id(statement) not in likely:
                yield statement
            else:
                leave, taken = (ir.Break(bail, statement.location),), likely[id(statement)]
                yield replace(statement, then=leave * (not taken), otherwise=leave * taken)
                yield from rewritten(statement.then if taken else statement.otherwise)
                return
        elif isinstance(statement, ir.Loop) and writes(statement):
            yield statement
        else:
            yield ir.map_bodies(statement, arm)
        has_written |= writes(statement)

    def arm(body: ir.Body) -> ir.Body:
        nonlocal has_written
        has_written = False  # As it was before the statement. The caller then counts all its arms.
        return rewritten(body)

    return replace(kernel, body=rewritten(kernel.body))


def assume_whole_blocks(kernel: ir.Kernel, sharing: Sharing, bail: ir.Label) -> ir.Kernel:
    """As `assume_interior`, for threads that work together, and so can only start again together.

    That covers the tests at a kernel's start which all of a block's threads answer alike.
    """
    uniformity = ir.analyse_uniformity(kernel)
    likely: dict[int, bool] = {}
    _weigh(kernel.body, 0, {}, likely)
    done: list[ir.Statement] = []
    rest = kernel.body
    while rest:
        match statement := rest[0]:
            case ir.If(condition, then, otherwise) if (
                sharing.of(condition)
                and uniformity.of(condition).is_uniform
                and id(statement) in likely
            ):
                leave, taken = (ir.Break(bail, statement.location),), likely[id(statement)]
                done.append(replace(statement, then=leave * (not taken), otherwise=leave * taken))
                arm = then if taken else otherwise
                rest = arm + rest[1:] * ir.falls_through(arm)
            case _ if ir.is_pure(statement) or isinstance(statement, ir.Read | ir.Write):
                done.append(statement)
                rest = rest[1:]
            case _:
                break
    return replace(kernel, body=(*done, *rest))


def assume_divisors(kernel: ir.Kernel, bail: ir.Label) -> ir.Kernel:
    """Jump to `bail` at the start if an argument's arithmetic gives a negative divisor.

    The rest then divides without signs, at about half the cost.
    """
    made, arguments = ir.definitions(kernel.body), set(kernel.slots)
    b, copies = ir.Builder(kernel.location), dict[ir.Value, ir.Value | None]()

    def early(value: ir.Value) -> ir.Value | None:
        """The same value, computed from the arguments alone."""
        if isinstance(value, ir.Const) or value in arguments:
            return value
        if value not in copies:
            copies[value], maker = None, made.get(value)
            if isinstance(maker, ir.Apply) and maker.operation in _SIZE_ARITHMETIC:
                operands = [found for each in maker.operands if (found := early(each))]
                if len(operands) == len(maker.operands):
                    copies[value] = b.apply(maker.operation, *operands, result=value.type)
        return copies[value]

    divisors = dict.fromkeys(
        s.operands[1]
        for s in ir.walk(kernel.body)
        if isinstance(s, ir.Apply) and s.operation in ("quot", "rem")
    )
    for divisor in divisors:
        is_signed = ir.scalar_type(divisor).is_signed and not isinstance(divisor, ir.Const)
        if is_signed and (value := early(divisor)) is not None:
            with b.when(b.apply("lt", value, 0)):
                b.leave(bail)
    return replace(kernel, body=(*b.finish(), *kernel.body))


def _weigh(body: ir.Body, ahead: int, goals: dict[object, int], likely: dict[int, bool]) -> int:
    """The accesses on the busiest path from a body's start. It notes each `If`'s busier arm."""
    for statement in reversed(body):
        match statement:
            case ir.If(_, then, otherwise):
                first, second = (_weigh(arm, ahead, goals, likely) for arm in (then, otherwise))
                leaves_loop = any((ir.Continue, label) in goals for label in exit_labels(statement))
                if first != second and not leaves_loop:
                    likely[id(statement)] = first > second
                ahead = max(first, second)
            case ir.Block(label, inner):
                ahead = _weigh(inner, ahead, goals | {(ir.Break, label): ahead}, likely)
            case ir.Loop(label, inner):
                ends = {(ir.Break, label): ahead, (ir.Continue, label): ahead}
                ahead = _weigh(inner, ahead, goals | ends, likely)
            case ir.Break(label) | ir.Continue(label):
                ahead = goals[type(statement), label]
            case ir.Return():
                ahead = 0
            case ir.Load() | ir.Store() | ir.Atomic():
                ahead += 1
    return ahead
