"""Follows a function's control flow, and writes a graph of IR for it.

Blocks are visited once each, after all that lead to them. A branch whose condition is known visits
only one side, so code that a constant rules out is never typed.
"""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpubuild import ir

from .._bytecode.flow import Block, Loop, Region
from .._bytecode.instructions import Instruction
from .._library.annotations import conform
from .._library.series import Counter, Forall, Series, all_items
from .._library.text import failure_message, raise_message
from .._values.emitter import Node
from .._values.joins import Join, assign, fits, read
from .._values.kinds import (
    POISON,
    Array,
    Fold,
    Maybe,
    Number,
    Raised,
    Refusal,
    Unusable,
    Value,
    components,
    usable,
)
from .._values.numbers import is_numeric, known, own_value, truth, wrap
from .choices import choice
from .frame import IS_SET, Frame, Variables, detached
from .rebinding import Rebinding
from .row_loops import note_carried, noting

_STEPS_OF_A_CALL = 12
_FOLDED = "the result"


class NeverReturns(Exception):
    """The function that was called has no way back."""


@dataclass
class _Edge:
    """A way into a block, whose node can still be given the assignments that a join needs."""

    node: Node
    stack: list[Value]
    variables: Variables


class Call:
    """The control flow of one call."""

    def __init__(self, frame: Frame, is_kernel: bool = False, fold: Fold | None = None) -> None:
        """With `fold`, the function is a generator expression, and gives its folded items."""
        self.frame, self._out, self._is_kernel, self._fold = frame, frame.out, is_kernel, fold
        self._pending: dict[Block | None, list[_Edge]] = defaultdict(list)
        """The edges into blocks that are still to come. None stands for the function's end."""
        self._homes: Variables = {}
        """The form that each variable has at the start of the loops around here."""

    def run(self) -> Value:
        regions = self.frame.function.body.regions
        first = regions[0]
        self._out.count_steps(_STEPS_OF_A_CALL)
        if self._fold:
            self.frame.variables[_FOLDED] = self._fold.start
        self._go(first.header if isinstance(first, Loop) else first)
        self._visit(regions)
        if not self._arrive(None):
            raise NeverReturns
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
            if not frame.function.body.is_straight:
                out.go_on()
            return True
        nodes, joined = [edge.node for edge in edges], out.new_node()
        live = block.live if block else ()
        choices: dict[int, Callable[[], Value]] = {}

        def join(name: str, values: list[Value], home: Value = None) -> Value:
            form = Join(out, name, nodes).form(values, home)
            if type(form) is Unusable and (made := choice(out, values, nodes)):
                choices[id(form)] = made
            for node, value in zip(nodes, values, strict=True):
                if form is not value:
                    with out.at(node):
                        self._assign(form, value)
            return form

        columns = {
            key: [edge.variables[key] for edge in edges]
            for key in edges[0].variables
            if _is_live(key, live) and all(key in e.variables for e in edges)
        }
        variables = {key: join(name_of(key), columns[key], self._homes.get(key)) for key in columns}
        stack = [join("", list(column)) for column in zip(*(e.stack for e in edges), strict=False)]
        for node in nodes:
            node.targets = (joined,)
        out.enter(joined)
        frame.variables = {key: _settled(form, choices) for key, form in variables.items()}
        frame.stack = [read(out, _settled(form, choices)) for form in stack]
        return True

    def _assign(self, form: Value, value: Value) -> None:
        try:
            assign(self._out, form, value)
        except Refusal as refusal:
            self._out.refuse(refusal)

    def _block(self, block: Block) -> None:
        frame = self.frame
        self._out.count_steps(len(block.instructions))
        last = block.instructions[-1]
        ends = last.operation in ("branch", "return", "end", "raise")
        try:
            for instruction in block.instructions[:-1] if ends else block.instructions:
                if instruction.operation == "yield":
                    self._yield()
                else:
                    frame.execute(instruction)
        except NeverReturns:
            return
        if not ends:
            self._go(block.successors[0])
        elif last.operation == "branch":
            self._branch(last, *block.successors)
        elif last.operation == "raise":
            self._raise(block)
        else:
            self._return(last, frame.stack.pop() if last.operation == "return" else None)

    def _yield(self) -> None:
        out, frame, fold = self._out, self.frame, self._fold
        assert fold is not None
        item, folded, stops = frame.stack.pop(), read(out, frame.variables[_FOLDED]), False
        frame.variables[_FOLDED] = POISON
        try:
            if item is not POISON and folded is not POISON:
                frame.variables[_FOLDED] = folded = fold.step(out, usable(folded), usable(item))
                stops = fold.stops(out, folded) if fold.stops else False
        except Refusal as refusal:
            out.refuse(refusal)
        if (condition := truth(out, stops)) != ir.FALSE:
            leaving, staying = out.fork(condition)
            self._pending[None].append(_Edge(leaving, [folded], dict(frame.variables)))
            out.enter(staying)
        frame.stack.append(None)

    def _return(self, instruction: Instruction, value: Value) -> None:
        frame, hints = self.frame, self.frame.function.hints
        if self._fold:
            value = read(self._out, frame.variables[_FOLDED])
        elif value is not None:
            frame.locate(instruction.span)
        try:
            if self._is_kernel and value is not None:
                self._out.returns_at = self._out.returns_at or self._out.location
            if "return" in hints and value is not POISON and value is not None:
                place = f"the result of `{frame.function.body.code.co_name}`"
                value = conform(
                    self._out,
                    value,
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
            condition = condition if value is POISON else truth(out, value)
        except Refusal as refusal:
            out.refuse(refusal)
        for failing, passing in ((no, yes), (yes, no)):
            if failing.failure and self._is_check(failing.failure, condition):
                if out.checked:
                    holds = condition if failing is no else out.apply("not", condition)
                    self._check(holds, failing.failure, value)
                return self._take(passing, None, value, passing is yes)
        if isinstance(condition, ir.Const):
            return self._take(yes if condition.value else no, None, value, bool(condition.value))
        for target, node, way in zip((yes, no), out.fork(condition), (True, False), strict=True):
            self._take(target, node, value, way)
        return None

    def _is_check(self, failure: Block, condition: ir.Value) -> bool:
        """Whether a branch to a failure can be one statement, which leaves control flow alone."""
        if failure.is_tested:
            return True
        is_assert = failure.instructions[0].operation == "assertion"
        return not isinstance(condition, ir.Const) and (self._out.checked or not is_assert)

    def _take(self, target: Block, node: Node | None, tested: Value, holds: bool) -> None:
        """Go one way from a branch, which may show whether something is None."""
        self._go(target, node)
        if isinstance(tested, Maybe) and holds:
            subject, is_present = tested, True
        elif isinstance(tested, Number) and tested in self._out.none_tests:
            subject, is_negated = self._out.none_tests[tested]
            is_present = holds == is_negated
        else:
            return

        def narrowed(value: Value) -> Value:
            if not subject.is_same(value):
                return value
            return detached(value.value) if is_present else None

        edge = self._pending[target][-1]
        edge.stack = [*map(narrowed, edge.stack)]
        edge.variables = {key: narrowed(value) for key, value in edge.variables.items()}

    def _check(self, holds: ir.Value, failure: Block, tested: Value) -> None:
        """Make an `assert` one statement, so that it does not change the kernel's control flow."""
        out, frame, compared = self._out, self.frame, self._out.last_comparison
        if holds == ir.TRUE:
            return
        saved = frame.stack, frame.variables
        frame.stack, frame.variables = [], dict(frame.variables)
        out.must_not_branch = True
        with out.collect() as statements:
            raised = None
            if failure.instructions[-1].operation == "raise":
                for instruction in failure.instructions[:-1]:
                    frame.execute(instruction)
                raised = frame.stack.pop()
            self._fail(
                failure, compared[1:] if compared and compared[0] is tested else None, raised
            )
        out.must_not_branch = False
        frame.stack, frame.variables = saved
        if len(statements) == 1 and isinstance(check := statements[0], ir.Check):
            out.emit(dataclasses.replace(check, condition=holds))
        else:
            out.emit(ir.If(holds, (), tuple(statements), out.location))

    def _fail(self, block: Block, comparison: Value, raised: Value) -> None:
        out, first = self._out, block.instructions[0]
        is_assert = first.operation == "assertion"
        self.frame.locate((first if is_assert else block.instructions[-1]).span)
        try:
            message = usable(raised.message) if isinstance(raised, Raised) else None
            if is_assert:
                condition = self.frame.function.body.assertion(first.span.line)
                text = failure_message(out, condition, comparison, message)
            else:
                name = getattr(raised, "name", getattr(raised, "__name__", "an exception"))
                text = raise_message(out, name, message)
            out.check(ir.FALSE, text.template, *text.values)
        except Refusal as refusal:
            out.refuse(refusal)

    def _raise(self, block: Block) -> None:
        out, count = self._out, block.instructions[-1].pops
        if out.checked:
            self._fail(block, None, self.frame.stack[-count] if count else None)
        out.ends_early.append(out.node)

    def _loop(self, loop: Loop) -> None:
        out, frame, first = self._out, self.frame, loop.header.instructions[0]
        frame.locate(first.span)
        iterator = frame.stack[-1] if first.operation == "next" else None
        if loop.collects and iterator is not POISON:
            iterator = self._unrollable(iterator)
        source, frozen = iterator.source if isinstance(iterator, Counter) else iterator, out.frozen
        out.frozen += source.copied if isinstance(source, Series) else ()
        outer, out.iterated_outside = out.iterated_outside, len(out.iterated)
        if isinstance(iterator, Series):
            self._unroll(loop, iterator)
        else:
            out.loops.append(out.next_order())
            self._repeat(loop, iterator)
            out.loops.pop()
        del out.iterated[outer:]
        out.frozen, out.iterated_outside = frozen, outer

    def _unrollable(self, iterator: Value) -> Value:
        """What a list comprehension runs over, whose items decide the list's length."""
        out, stack = self._out, self.frame.stack
        try:
            items = all_items(out, iterator.source if isinstance(iterator, Counter) else iterator)
            if items is None:
                raise Refusal(
                    "the length of this list is not known at build time",
                    "Leave out the brackets, to give `sum`, `min` or `max` a generator expression. "
                    "For an array, fill one from `np.empty` in a `for` loop.",
                )
        except Refusal as refusal:
            out.refuse(refusal)
            items = (POISON,)
        stack[-1] = Series(len(items), lambda k: items[int(known(k) or 0)], is_unrolled=True)
        return stack[-1]

    def _repeat(self, loop: Loop, iterator: Value) -> None:
        site = self.frame.site, loop.header.instructions[0].index
        homes = self._enter_homes(rebinding := Rebinding(self._out, site))
        with noting(self._out, site, isinstance(iterator, Forall), self.frame.function.is_ours):
            self._iterate(loop, iterator, rebinding, homes)

    def _enter_homes(self, rebinding: Rebinding) -> Variables:
        """The forms of the variables that a loop gives new arrays."""
        homes = {}
        for key, value in [*self.frame.variables.items()]:
            try:
                if (form := rebinding.enter(key, value)) is not None:
                    homes[key] = form
            except Refusal as refusal:
                self._out.refuse(refusal)
                homes[key] = POISON
        return homes

    def _iterate(self, loop: Loop, iterator: Value, rebinding: Rebinding, homes: Variables) -> None:
        out, frame, header = self._out, self.frame, loop.header
        first = header.instructions[0]
        site = frame.site, first.index
        unset = [name for name in loop.assigned if frame.variables.get(name + IS_SET) is False]
        unset = sorted(unset) if isinstance(iterator, Forall) else []
        forms = self._enter_loop(loop, site, homes)
        note_carried(out, (*forms.values(), iterator))
        outer, self._homes = self._homes, self._homes | forms
        head, current, exhausted = out.go_on(pinned=True), None, None
        head.location = location = out.location
        if first.operation == "next":
            current, exhausted = self._next(iterator, header.successors[0], unset)
        else:
            self._block(header)
        self._visit(loop.body)
        is_sure_to_run = isinstance(iterator, Counter) and iterator.is_sure_to_run
        if repeats := self._arrive(header):
            out.location = location
            try:
                frame.variables |= rebinding.close(forms, frame.variables)
            except Refusal as refusal:
                out.refuse(refusal)
                frame.variables = dict(forms)
            out.go_on(pinned=True)
            self._close_loop(forms, site, head)
            if exhausted and is_sure_to_run:
                self._pass_on_new_locals(exhausted, header.successors[1])
            if isinstance(iterator, Counter) and current is not None:
                iterator.advance(out, current)
            out.node.targets, out.node.location = (head,), location
        elif isinstance(iterator, Forall) and not out.diagnostics:
            message = "this `gb.forall` loop always ends in its first iteration"
            out.refuse(Refusal(message, "Remove the loop, or the `break` or `return`.", location))
        if exhausted and (repeats or not is_sure_to_run):
            self._pending[header.successors[1]].insert(0, exhausted)
        self._homes = outer

    def _enter_loop(self, loop: Loop, site: Hashable, homes: Variables) -> Variables:
        """Put the variables that a loop changes in the forms that they have at its start."""
        out, forms = self._out, {}
        for key, value in self.frame.variables.items():
            if not _is_live(key, loop.header.live):
                continue
            samples = out.findings.samples.get((site, key), [])
            form = value
            if key in homes:
                form = homes[key]
            elif samples or str(key).removesuffix(IS_SET) in loop.assigned or key == _FOLDED:
                form = Join(out, name_of(key)).form([value, *samples], self._homes.get(key), True)
                self._assign(form, value)
            forms[key] = form
        self.frame.variables = dict(forms)
        return forms

    def _pass_on_new_locals(self, exhausted: _Edge, done: Block) -> None:
        """At the end of a loop that is sure to run, give its exit the locals that it has set."""
        for key, value in self.frame.variables.items():
            is_new = key in done.live and key not in exhausted.variables
            if is_new and (value is POISON or _is_numbers(value)):
                form = Join(self._out, name_of(key)).form([value], varies=True)
                self._assign(form, value)
                exhausted.variables[key] = form

    def _close_loop(self, forms: Variables, site: Hashable, head: Node) -> None:
        out = self._out
        for key, form in forms.items():
            value = self.frame.variables.get(key, POISON)
            if value is form:
                continue
            if _made_after(value, head.order):
                name = name_of(key)
                message = f"`{name}` keeps an array that this loop makes for the next iteration"
                remedy = f"Make it before the loop, and assign `{name}[:] = ...`, or swap two."
                if isinstance(value, Array) and -1 in value.makers:
                    remedy = f"Where `{name}` is a part of another array, take a `.copy()` of that."
                out.refuse(Refusal(message, remedy))
            if fits(out, form, value):
                self._assign(form, value)
            else:
                out.findings.add((site, key), value)

    def _next(
        self, iterator: Value, body: Block, unset: Sequence[str]
    ) -> tuple[ir.Value | None, _Edge]:
        """Write the head of a `for` loop, and give its counter's value and its way out.

        Each iteration starts without the locals `unset`.
        """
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
        exhausted = _Edge(after, frame.stack[:-1], dict(frame.variables))
        frame.unset(unset)
        self._go(body, None, item)
        return current, exhausted

    def _forall(self, iterator: Forall, head: Node, after: Node) -> Value:
        out = self._out
        extents = tuple(own_value(out, series.count) for series in iterator.series)
        indices = tuple(ir.Temp(extent.type) for extent in extents)
        head.forall, out.has_forall = (indices, extents), True
        head.independent = iterator.independent
        out.node.pinned = after.pinned = True
        items = tuple(
            series.item(wrap(out.within(index, 0, max(out.bounds(extent)[1] - 1, 0))))
            for series, index, extent in zip(iterator.series, indices, extents, strict=True)
        )
        return items if iterator.gives_tuples else items[0]

    def _unroll(self, loop: Loop, series: Series) -> None:
        frame, site = self.frame, self.frame.site
        body, done = loop.header.successors
        for number in range(int(known(series.count) or 0)):
            frame.site = site, number
            frame.locate(loop.header.instructions[0].span)
            try:
                item = series.item(number)
            except Refusal as refusal:
                self._out.refuse(refusal)
                item = POISON
            self._go(body, None, item)
            self._visit(loop.body)
            frame.site = site
            if not self._arrive(loop.header):
                return
        frame.stack.pop()
        self._go(done)


def _settled(form: Value, choices: Mapping[int, Callable[[], Value]]) -> Value:
    return choices[id(form)]() if id(form) in choices else form


def _is_live(key: Hashable, live: Container[str]) -> bool:
    return not isinstance(key, str) or key.removesuffix(IS_SET) in live or key == _FOLDED


def name_of(key: Any) -> str:
    return key if isinstance(key, str) else str(key[1])


def _is_numbers(value: Value) -> bool:
    items = components(value)
    return is_numeric(value) if items is None else all(map(_is_numbers, items))


def _made_after(value: Value, order: int) -> bool:
    if isinstance(value, Array):
        return max(value.makers) > order
    if isinstance(value, Maybe):
        return _made_after(value.value, order)
    return any(_made_after(item, order) for item in components(value) or ())
