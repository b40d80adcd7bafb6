"""Makes every thread that has not returned reach each barrier, and every such lane each warp
operation.

The hardware promises nothing of which lanes are together, and a thread that waits anywhere but at
a barrier would hang those at it. So where control flow that holds such an operation can diverge,
all threads walk through it in step, and a variable says which of them really take part.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.control_flow import EXIT, Destination, collective_effects
from gpubuild.transforms import simplify
from gpubuild.transforms.jumps import narrow_block, retarget

from .warps import Collectives


def lower_collectives(kernel: ir.Kernel, whole_warps: bool) -> tuple[ir.Kernel, bool]:
    """An equal kernel in the form that `_emit.py` needs, and whether all lanes reach its barriers.

    `whole_warps` says that the block's size is a multiple of 32.
    """
    if not collective_effects(*kernel.body):
        return kernel, True
    kernel = replace(kernel, body=ir.rewrite(kernel.body, _without_continue))
    walker = _Walker(kernel, whole_warps)
    walker.together(walker.with_early_returns(kernel.body))
    body = ir.repair_scopes(walker.builder.finish())
    return simplify(replace(kernel, body=body)), walker.whole_barriers


def _without_continue(statement: ir.Statement) -> ir.Body:
    """Turn a `Continue` into a `Break` from the end of the iteration, where threads meet again."""
    if not isinstance(statement, ir.Loop) or not collective_effects(statement):
        return (statement,)
    label = ir.Label()
    body = retarget(statement.body, Destination(statement.label, repeats=True), Destination(label))
    return (replace(statement, body=narrow_block(ir.Block(label, body, statement.location))),)


class _Walker:
    def __init__(self, kernel: ir.Kernel, whole_warps: bool) -> None:
        self.builder = ir.Builder(kernel.location)
        self.whole_barriers = True
        self._uniformity = ir.analyse_uniformity(kernel)
        self._collectives = Collectives(self.builder, whole_warps)
        self._awaited = ir.Variable(ir.I32, "awaited")
        """0 in a thread that takes part, and else the number of the place where it will again."""
        self._numbers: dict[object, ir.Const] = {}

    def _varies(self, value: ir.Value) -> bool:
        return not self._uniformity.of(value).is_uniform

    def _exits(self, statement: ir.Statement) -> tuple[bool, dict[ir.Label | None, bool]]:
        """Whether threads can part in a statement, and for each way out if only some may take it.

        A `Return` goes to None. It does not make the others part: they no longer wait for it.
        """
        if isinstance(statement, ir.Break | ir.Continue | ir.Return):
            return False, {getattr(statement, "label", None): False}
        exits: dict[ir.Label | None, bool] = {}
        for body in ir.bodies(statement):
            for inner in body:
                for label, divergent in self._exits(inner)[1].items():
                    exits[label] = exits.get(label, False) or divergent
        if isinstance(statement, ir.If):
            parts = self._varies(statement.condition)
        else:
            parts = isinstance(statement, ir.Block | ir.Loop) and exits.pop(statement.label, False)
        return parts, dict.fromkeys(exits, True) if parts else exits

    def with_early_returns(self, body: ir.Body) -> ir.Body:
        """At the kernel's end, threads that skip the last such operation can simply return."""
        if body and isinstance(body[-1], ir.Return):
            return (*self.with_early_returns(body[:-1]), body[-1])
        if not body or not collective_effects(last := body[-1]):
            return body
        leave = (ir.Return((), last.location),)
        if isinstance(last, ir.If):
            then, otherwise = map(self.with_early_returns, (last.then, last.otherwise))
            if not collective_effects(*otherwise):
                skip = otherwise + leave * ir.falls_through(otherwise)
                return (*body[:-1], replace(last, then=(), otherwise=skip), *then)
            if not collective_effects(*then):
                skip = then + leave * ir.falls_through(then)
                return (*body[:-1], replace(last, then=skip, otherwise=()), *otherwise)
            return (*body[:-1], replace(last, then=then, otherwise=otherwise))
        if isinstance(last, ir.Block | ir.Loop):
            inner = retarget(last.body, Destination(last.label), EXIT)
            if isinstance(last, ir.Block):
                return (*body[:-1], *self.with_early_returns(inner))
            return (*body[:-1], replace(last, body=inner))
        return body

    def together(self, body: ir.Body) -> None:
        """Emit a body that all threads which have not returned enter."""
        b, collectives = self.builder, self._collectives
        for statement in body:
            b.location = statement.location
            parts, exits = self._exits(statement)
            thins = exits.get(None, False)
            if not collective_effects(statement):
                b.emit(statement)
            elif isinstance(statement, ir.Apply):
                self._operation(statement, None)
            elif parts:
                collectives.some_returned |= thins
                b.write(self._awaited, 0)
                self._in_step((statement,))
            else:
                collectives.some_returned |= thins and isinstance(statement, ir.Loop)
                b.emit(ir.map_bodies(statement, self._nested))
            collectives.some_returned |= thins

    def _nested(self, body: ir.Body) -> ir.Body:
        with self.builder.collect() as statements:
            self.together(body)
        return tuple(statements)

    def _operation(self, statement: ir.Apply, active: ir.Value | None) -> None:
        if self._collectives.some_returned and ir.Effect.BARRIER in collective_effects(statement):
            self.whole_barriers = False
        uniform = not any(map(self._varies, statement.operands[-1:]))
        value = self._collectives.lower(statement, active, uniform)
        if statement.result is not None and value is not None:
            copy = self.builder.variable(value)
            self.builder.emit(ir.Read(statement.result, copy, statement.location))

    def _number(self, place: object) -> ir.Const:
        return self._numbers.setdefault(place, ir.const(ir.I32, len(self._numbers) + 1))

    def _active(self) -> ir.Value:
        return self.builder.apply("eq", self.builder.read(self._awaited), 0)

    def _resume(self, place: object) -> None:
        b = self.builder
        awaited = b.read(self._awaited)
        b.write(
            self._awaited,
            b.apply("select", b.apply("eq", awaited, self._number(place)), 0, awaited),
        )

    def _suspend(self, place: object, unless: ir.Value = ir.FALSE) -> None:
        b = self.builder
        leaves = b.apply("and", self._active(), b.apply("not", unless))
        b.write(
            self._awaited, b.apply("select", leaves, self._number(place), b.read(self._awaited))
        )

    def _anyone(self, body: ir.Body) -> ir.Value:
        """Whether any thread takes part, of those that must go through a body together."""
        b, active = self.builder, self._active()
        if ir.Effect.BARRIER not in collective_effects(*body):
            return b.convert(b.apply("ballot", active), ir.BOOL)
        count = ir.Temp(ir.I32)
        self._operation(
            ir.Apply(count, "block_sum", (b.convert(active, ir.I32),), b.location), None
        )
        return b.convert(count, ir.BOOL)

    def _in_step(self, body: ir.Body) -> None:
        b = self.builder
        plain: list[ir.Statement] = []
        for statement in body:
            if not collective_effects(statement):
                plain.append(statement)
                continue
            self._only_active(tuple(plain))
            plain.clear()
            b.location = statement.location
            match statement:
                case ir.Apply():
                    self._operation(statement, self._active())
                case ir.If(condition, then, otherwise):
                    second, end = object(), object()
                    self._suspend(second, unless=condition)
                    self._arm(then)
                    self._suspend(end)
                    self._resume(second)
                    self._arm(otherwise)
                    self._resume(end)
                case ir.Block(label, inner):
                    self._in_step(inner)
                    self._resume(label)
                case ir.Loop(label, inner):
                    with b.loop() as again:
                        with b.when(b.apply("not", self._anyone(inner))):
                            b.leave(again)
                        self._in_step(inner)
                    self._resume(label)
        self._only_active(tuple(plain))

    def _arm(self, body: ir.Body) -> None:
        skippable = collective_effects(*body) == {ir.Effect.WARP}
        with self.builder.when(self._anyone(body) if skippable else ir.TRUE):
            self._in_step(body)

    def _only_active(self, body: ir.Body) -> None:
        """Emit statements with no such operation. A jump out of them suspends the thread."""
        if not body:
            return
        b = self.builder
        own = {s.label for s in ir.walk(body) if isinstance(s, ir.Block | ir.Loop)}

        def suspend(statement: ir.Statement) -> Iterator[ir.Statement]:
            if isinstance(statement, ir.Break) and statement.label not in own:
                yield ir.Write(self._awaited, self._number(statement.label), statement.location)
                statement = ir.Break(end, statement.location)
            yield statement

        with b.when(self._active()), b.block() as end:
            b.emit(*ir.rewrite(body, suspend))
