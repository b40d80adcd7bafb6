"""Follows a function's control flow, writing a graph of IR, and inlines the functions it calls.

Blocks are visited once each, after all that lead to them. A branch whose condition is known visits
only one side, so code that a constant rules out is never typed.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any

import numpy as np

from gpubuild import ir

from ._annotations import Bindings, bind_types, conform
from ._bytecode import COMPREHENSION, Instruction, is_generator
from ._calls import OWN_MODULES
from ._captures import capture
from ._emitter import Emitter, Node
from ._flow import Block, Loop, Region
from ._frame import Frame, Variables
from ._functions import Function
from ._joins import Join, assign, fits, read
from ._numbers import known, own_value, truth, wrap
from ._series import Counter, Forall, Series
from ._text import failure_message
from ._values import POISON, Array, Refusal, Slot, Value, items_of, usable

_MOST_STEPS = 400_000
_DEEPEST_CALL = 48


class TooLarge(Exception):
    """Inlining and unrolling have made more code than is reasonable."""


class _NeverReturns(Exception):
    """The function that was called has no way back."""


@dataclass
class _Edge:
    """A way into a block, whose node can still be given the assignments that a join needs."""

    node: Node
    stack: list[Value]
    variables: Variables


class Inliner:
    """Translates the calls of one attempt at a kernel."""

    def __init__(self, out: Emitter, file_of: Callable[[Function], str]) -> None:
        self._out, self._file_of = out, file_of
        self._active: list[tuple[Hashable, _Call]] = []
        self.must_not_branch = False
        out.inline = self.inline

    def function(self, function: FunctionType) -> Function:
        return Function.of(function, lambda value, name: capture(self._out, value, name))

    def run_kernel(
        self, function: Function, arguments: Mapping[str, Value], bindings: Bindings
    ) -> Value:
        call = _Call(
            self, Frame(self._out, function, bindings, self._file_of(function), None), True
        )
        try:
            return self._run(function.body, call, arguments, {})
        except _NeverReturns:
            return None

    def inline(
        self, callee: FunctionType | Function, /, *arguments: Value, **keywords: Value
    ) -> Value:
        out, caller = self._out, self._active[-1][1].frame
        function = callee if isinstance(callee, Function) else self.function(callee)
        code = function.body.code
        if code.co_name.endswith(("comp>", "<genexpr>")):
            raise Refusal(*COMPREHENSION)
        if is_generator(code):
            raise Refusal(
                f"a kernel cannot call `{code.co_name}`, which is a generator or a coroutine",
                "Write the loop where the values are used.",
            )
        if self.must_not_branch and len(function.body.regions) > 1:
            raise Refusal("")
        bound = function.bind(arguments, keywords)
        # A helper that is given another function may well be called again by that one.
        identity = (
            function.body,
            *(
                value.body if isinstance(value, Function) else value
                for value in (*bound.values(), *function.captured.values())
                if isinstance(value, Function | FunctionType)
            ),
            *function.cells.values(),
        )
        self._refuse_recursion(identity, code.co_name)
        is_ours = function.namespace.get("__name__") in OWN_MODULES
        bindings = caller.bindings
        if function.hints and not is_ours:
            bindings = bind_types(out, function.hints, bound, bindings)
            for name in bound.keys() & function.hints.keys() and list(bound):
                place = f"the parameter `{name}` of `{code.co_name}`"
                hint = function.hints.get(name)
                bound[name] = conform(out, bound[name], hint, bindings, place, fixes=False)
        saved = out.location, out.site, out.checked, out.names_f64
        frame = Frame(
            out, function, bindings, None if is_ours else self._file_of(function), out.location
        )
        out.checked &= not is_ours
        cells = {key: value for key, value in caller.variables.items() if not isinstance(key, str)}
        try:
            result = self._run(identity, _Call(self, frame, False), bound, cells)
        finally:
            out.location, out.site, out.checked = saved[:3]
            if is_ours:  # Its constants are not the author's, but the type of its result is.
                out.names_f64 = saved[3] or any(v is float or v is np.float64 for v in bound.values())
        for key in cells.keys() - frame.variables.keys():
            del caller.variables[key]
        caller.variables.update(
            item for item in frame.variables.items() if not isinstance(item[0], str)
        )
        out.site = out.site, "again"  # One instruction may make several calls.
        return result

    def _refuse_recursion(self, identity: Hashable, name: str) -> None:
        identities = [active for active, _ in self._active]
        if identity in identities or len(identities) > _DEEPEST_CALL:
            start = identities.index(identity) if identity in identities else -3
            names = [call.frame.function.body.code.co_name for _, call in self._active[start:]]
            cycle = " calls ".join(f"`{each}`" for each in (*names, name))
            if identity not in identities and name not in names:
                raise Refusal(f"calls are nested more than {_DEEPEST_CALL} deep")
            raise Refusal(
                f"a kernel cannot use recursion, and {cycle}",
                "Write a loop. If it needs a stack, keep one in `gb.local(type, size)`.",
            )

    def _run(
        self, identity: Hashable, call: _Call, arguments: Mapping[str, Value], cells: Variables
    ) -> Value:
        call.frame.variables = dict(cells)
        for name, value in arguments.items():
            call.frame.set(name, value)
        self._active.append((identity, call))
        try:
            return call.run()
        finally:
            self._active.pop()


class _Call:
    """The control flow of one call."""

    def __init__(self, inliner: Inliner, frame: Frame, is_kernel: bool) -> None:
        self.frame, self._out, self._inliner, self._is_kernel = frame, frame.out, inliner, is_kernel
        self._pending: dict[Block | None, list[_Edge]] = defaultdict(list)
        """The edges into blocks that are still to come. None stands for the function's end."""
        self._homes: Variables = {}
        """The form that each variable has at the start of the loops around here."""

    def run(self) -> Value:
        regions = self.frame.function.body.regions
        first = regions[0]
        self._go(first.header if isinstance(first, Loop) else first)
        self._visit(regions)
        if not self._arrive(None):
            raise _NeverReturns
        return self.frame.stack.pop()

    def _go(self, target: Block | None, node: Node | None = None, *pushed: Value) -> None:
        frame = self.frame
        edge = _Edge(node or self._out.node, [*frame.stack, *pushed], dict(frame.variables))
        self._pending[target].append(edge)

    def _visit(self, regions: Sequence[Region]) -> None:
        for region in regions:
            if isinstance(region, Loop):
                if self._arrive(region.header):
                    self._loop(region)
            elif self._arrive(region):
                self._block(region)

    def _arrive(self, block: Block | None) -> bool:
        """Go on where the edges into a block meet, if there are any."""
        out, frame, edges = self._out, self.frame, self._pending.pop(block, None)
        if not edges:
            return False
        if len(edges) == 1:
            frame.stack, frame.variables = edges[0].stack, edges[0].variables
            out.enter(edges[0].node)
            if (
                block is not self.frame.function.body.regions[0]
                and len(frame.function.body.regions) > 1
            ):
                out.go_on()
            return True
        nodes, joined, live = (
            [edge.node for edge in edges],
            out.new_node(),
            block.live if block else (),
        )

        def join(name: str, values: list[Value], home: Value = None) -> Value:
            form = Join(out, name, nodes).form(values, home)
            for node, value in zip(nodes, values, strict=True):
                if form is not value:
                    with out.at(node):
                        self._assign(form, value)
            return form

        frame.variables = {
            key: join(_name(key), [edge.variables[key] for edge in edges], self._homes.get(key))
            for key in edges[0].variables
            if (key in live or not isinstance(key, str)) and all(key in e.variables for e in edges)
        }
        stack = [join("", list(column)) for column in zip(*(e.stack for e in edges), strict=False)]
        for node in nodes:
            node.targets = (joined,)
        out.enter(joined)
        frame.stack = [read(out, form) for form in stack]
        return True

    def _assign(self, form: Value, value: Value) -> None:
        try:
            assign(self._out, form, value)
        except Refusal as refusal:
            self._out.refuse(refusal)

    def _block(self, block: Block) -> None:
        out, frame = self._out, self.frame
        out.steps += len(block.instructions)
        if out.steps > _MOST_STEPS:
            raise TooLarge
        last = block.instructions[-1]
        ends = last.operation in ("branch", "return", "end", "raise")
        try:
            for instruction in block.instructions[:-1] if ends else block.instructions:
                frame.execute(instruction)
        except _NeverReturns:
            return
        if not ends:
            self._go(block.successors[0])
        elif last.operation == "branch":
            self._branch(last, *block.successors)
        elif last.operation == "raise":
            self._raise(block)
        else:
            self._return(last, frame.stack.pop() if last.operation == "return" else None)

    def _return(self, instruction: Instruction, value: Value) -> None:
        frame, hints = self.frame, self.frame.function.hints
        if value is not None:
            frame.locate(instruction.span)
        try:
            if self._is_kernel and value is not None:
                self._out.returns_at = self._out.returns_at or self._out.location
            if "return" in hints and value is not POISON and value is not None:
                place = f"the result of `{frame.function.body.code.co_name}`"
                value = conform(
                    self._out,
                    usable(value),
                    hints["return"],
                    frame.bindings,
                    place,
                    self._is_kernel,
                )
        except Refusal as refusal:
            self._out.refuse(refusal)
            value = POISON
        frame.stack = []
        self._go(None, None, value)

    def _branch(self, instruction: Instruction, yes: Block, no: Block) -> None:
        out, value = self._out, self.frame.stack.pop()
        self.frame.locate(instruction.span)
        condition: ir.Value = ir.Temp(ir.BOOL)
        try:
            condition = condition if value is POISON else truth(out, usable(value))
        except Refusal as refusal:
            out.refuse(refusal)
        for failing, passing in ((no, yes), (yes, no)):
            if failing.failure and _is_within(instruction, failing.failure.instructions[0]):
                if out.checked:
                    holds = condition if failing is no else out.apply("not", condition)
                    self._check(holds, failing.failure, value)
                return self._go(passing)
        if isinstance(condition, ir.Const):
            return self._go(yes if condition.value else no)
        for target, node in zip((yes, no), out.fork(condition), strict=True):
            self._go(target, node)
        return None

    def _check(self, holds: ir.Value, failure: Block, tested: Value) -> None:
        """Make an `assert` one statement, so that it does not change the kernel's control flow."""
        out, frame, compared = self._out, self.frame, self._out.last_comparison
        if holds == ir.TRUE:
            return
        saved = frame.stack, frame.variables, out.diagnostics
        frame.stack, frame.variables, out.diagnostics = [], dict(frame.variables), {}
        self._inliner.must_not_branch = True
        with out.collect() as statements:
            message = None
            if failure.instructions[-1].operation == "raise" and len(failure.instructions) > 2:
                for instruction in failure.instructions[:-1]:
                    frame.execute(instruction)
                message = frame.stack.pop()
            self._fail(
                failure, compared[1:] if compared and compared[0] is tested else None, message
            )
        self._inliner.must_not_branch = False
        saved[2].update(item for item in out.diagnostics.items() if item[1].message)
        frame.stack, frame.variables, out.diagnostics = saved
        if len(statements) == 1 and isinstance(check := statements[0], ir.Check):
            out.emit(dataclasses.replace(check, condition=holds))
        else:
            out.emit(ir.If(holds, (), tuple(statements), out.location))

    def _fail(self, failure: Block, comparison: Value, message: Value) -> None:
        out, span = self._out, failure.instructions[0].span
        self.frame.locate(span)
        condition = self.frame.function.body.assertion(span.line)
        try:
            text = failure_message(
                out, condition, comparison, None if message is POISON else usable(message)
            )
            out.check(ir.FALSE, text.template, *text.values)
        except Refusal as refusal:
            out.refuse(refusal)

    def _raise(self, block: Block) -> None:
        out, last = self._out, block.instructions[-1]
        if block.failure is None:
            self.frame.locate(last.span)
            # The exception has usually been refused as a call, on the same line.
            for key in [
                k
                for k, d in out.diagnostics.items()
                if d.location
                and d.location.line == last.span.line
                and d.location.path == out.location.path
            ]:
                del out.diagnostics[key]
            out.refuse(
                Refusal(
                    "a kernel cannot raise an exception",
                    "Use `assert`, which a checked build reports as `gb.KernelError`.",
                )
            )
            self._return(last, POISON)
            return
        if out.checked:
            self._fail(block, None, self.frame.stack.pop() if len(block.instructions) > 2 else None)
        # CPython has dropped whatever follows an `assert False`.
        out.ends_early.append(out.node)

    def _loop(self, loop: Loop) -> None:
        out, frame, header = self._out, self.frame, loop.header
        first = header.instructions[0]
        frame.locate(first.span)
        iterator = frame.stack[-1] if first.operation == "next" else None
        if isinstance(iterator, Series):
            self._unroll(loop, iterator)
            return
        site = frame.site, first.index
        forms = self._enter_loop(loop, site)
        outer, self._homes = self._homes, self._homes | forms
        head, current = out.go_on(pinned=True), None
        head.location = location = out.location
        if first.operation != "next":
            self._block(header)
        else:
            current = self._next(iterator, *header.successors)
        self._visit(loop.body)
        if self._arrive(header):
            out.go_on(pinned=True)
            out.location = location
            self._close_loop(forms, site, head)
            if isinstance(iterator, Counter) and current is not None:
                iterator.advance(out, current)
            out.node.targets, out.node.location = (head,), location
        elif isinstance(iterator, Forall) and not out.diagnostics:
            message = "this `gb.forall` loop always ends in its first iteration"
            out.refuse(Refusal(message, "Remove the loop, or the `break` or `return`.", location))
        self._homes = outer

    def _enter_loop(self, loop: Loop, site: Hashable) -> Variables:
        """Put the variables that a loop changes in the forms that they have at its start."""
        out, forms = self._out, {}
        for key, value in self.frame.variables.items():
            if isinstance(key, str) and key not in loop.header.live:
                continue
            samples = out.findings.samples.get((site, key), [])
            form = value
            if samples or key in loop.assigned:
                form = Join(out, _name(key)).form([value, *samples], self._homes.get(key), True)
                if isinstance(form, Slot) and form.weak and form.type.is_integer:
                    form.counters |= {(site, key)}
                self._assign(form, value)
            forms[key] = form
        self.frame.variables = dict(forms)
        return forms

    def _close_loop(self, forms: Variables, site: Hashable, head: Node) -> None:
        out = self._out
        for key, form in forms.items():
            value = self.frame.variables.get(key, POISON)
            if value is form:
                continue
            if _made_after(value, head.order):
                message = f"`{_name(key)}` keeps an array from `gb.local` for the next iteration"
                out.refuse(Refusal(message, "Make the arrays before the loop, and swap them."))
            if fits(out, form, value):
                self._assign(form, value)
            else:
                out.findings.add((site, key), value)

    def _next(self, iterator: Value, body: Block, done: Block) -> ir.Value | None:
        """Write the head of a `for` loop, and give its counter's value."""
        out, frame, current = self._out, self.frame, None
        if isinstance(iterator, Counter):
            current = out.read(iterator.variable)
            inside, after = out.fork(out.apply(iterator.comparison, current, iterator.stop))
        else:
            head, (inside, after) = out.node, out.fork(ir.Temp(ir.BOOL))
        out.enter(inside)
        item = POISON
        try:
            if isinstance(iterator, Counter) and current is not None:
                item = iterator.item(current)
            elif isinstance(iterator, Forall):
                item = self._forall(iterator, head, after)
        except Refusal as refusal:
            out.refuse(refusal)
        self._go(body, None, item)
        frame.stack.pop()
        self._go(done, after)
        return current

    def _forall(self, iterator: Forall, head: Node, after: Node) -> Value:
        out = self._out
        extents = tuple(own_value(out, series.count) for series in iterator.series)
        indices = tuple(ir.Temp(extent.type) for extent in extents)
        head.forall, out.has_forall = (indices, extents), True
        out.node.pinned = after.pinned = True
        items = tuple(
            series.item(wrap(out.within(index, 0, max(out.bounds(extent)[1] - 1, 0))))
            for series, index, extent in zip(iterator.series, indices, extents, strict=True)
        )
        return items[0] if len(items) == 1 else items

    def _unroll(self, loop: Loop, series: Series) -> None:
        frame, site = self.frame, self.frame.site
        body, done = loop.header.successors
        for number in range(int(known(series.count) or 0)):
            frame.site = site, number
            frame.locate(loop.header.instructions[0].span)
            self._go(body, None, series.item(number))
            self._visit(loop.body)
            frame.site = site
            if not self._arrive(loop.header):
                return
        frame.stack.pop()
        self._go(done)


def _name(key: Any) -> str:
    return key if isinstance(key, str) else str(key[1])


def _is_within(inner: Instruction, outer: Instruction) -> bool:
    return outer.span[:2] <= inner.span[:2] and inner.span[2:] <= outer.span[2:]


def _made_after(value: Value, order: int) -> bool:
    if isinstance(value, Array):
        return value.made > order
    return any(_made_after(item, order) for item in items_of(value) or ())
