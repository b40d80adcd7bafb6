"""Unrolls loops that wait for memory, and starts the loads of several iterations together.

The unrolled loop runs for as long as none of its next iterations would leave, and the loop as it
was written does the rest. So no load is made that the source does not make, and every other
operation stays in its order, but for the checks that go with the loads.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from gpubuild import ir
from gpubuild.analysis import dataflow
from gpubuild.analysis.affine import Subscripts
from gpubuild.analysis.alias import Aliases, changes, is_global
from gpubuild.analysis.control_flow import exit_test
from gpubuild.analysis.loops import Bound, bounds
from gpubuild.analysis.ranges.idioms import Idioms
from gpubuild.analysis.slices import backward_slice, defines
from gpubuild.transforms import simplify
from gpubuild.transforms.cloning import Cloner, drop_no_wrap

from .ordering import loads_first, may_be_same_element

_REGISTERS = 32
"""How many words a loop may load ahead. One whose step is unknown gets half: that is the shape of
a loop over a grid which just fills the GPU, so that more registers would leave blocks waiting."""
_MAX_STATEMENTS = 480
_FEWEST_COPIES = 4
"""libNVVM makes this many by itself. An inner loop gets no more, since it is often short."""
_USUAL_COPIES = 16
_MAX_COPIES = 32
_ENOUGH_WORDS = 4
"""A loop that loads more in each iteration needs threads, more than it needs loads ahead."""
_SHORT_LOOP = 32
"""libNVVM unrolls so short a constant loop wholly, which keeps local arrays in registers."""


class Unrolled(NamedTuple):
    """What is known of a new loop."""

    copies: int
    counters: list[tuple[ir.Value, ir.Value]]
    """Each counter's limit and step. In the loop the step is positive, and does not wrap."""
    is_inner: bool

    @property
    def knows_step(self) -> bool:
        return any(isinstance(step, ir.Const) for _, step in self.counters)


class _Groups:
    """Says which checks a load may rely on: those of its own copy of the body, or of all copies.

    Statements are known by the identity of their locations, which other passes hand on.
    """

    def __init__(self) -> None:
        self._groups: dict[int, tuple[ir.Location, object]] = {}

    def marked(self, body: ir.Body, group: object) -> ir.Body:
        def mark(statement: ir.Statement) -> ir.Body:
            if not isinstance(statement, ir.Load | ir.Check):
                return (statement,)
            location = replace(statement.location)
            self._groups[id(location)] = location, group
            return (replace(statement, location=location),)

        return ir.rewrite(body, mark)

    def of(self, statement: ir.Statement) -> object:
        return self._groups[id(statement.location)][1]


def unroll_loads(
    kernel: ir.Kernel,
    noalias: bool,
    spared: frozenset[ir.Label],
    ahead: int | None,
    is_merged: bool,
) -> tuple[ir.Kernel, dict[ir.Label, Unrolled]]:
    """The kernel, and its new loops.

    With `noalias`, no two arguments overlap. Loops inside those of `spared` are left alone.
    """
    made: dict[ir.Label, Unrolled] = {}
    aliases, groups = Aliases(kernel, noalias), _Groups()

    def unroll(body: ir.Body, most: int) -> ir.Body:
        done: list[ir.Statement] = []
        for statement in body:
            if not isinstance(statement, ir.Loop):
                statement = ir.map_bodies(statement, partial(unroll, most=most))
            elif statement.label not in spared:
                loop = _Loop(statement)
                for count in loop.counts(aliases, most, ahead, is_merged):
                    label, before = loop.unrolled(count, groups)
                    made[label] = Unrolled(count, loop.counters(), most < _MAX_COPIES)
                    done += before
                statement = ir.map_bodies(statement, partial(unroll, most=_FEWEST_COPIES))
            done.append(statement)
        return tuple(done)

    def reorder(statement: ir.Statement) -> Iterator[ir.Statement]:
        if isinstance(statement, ir.Loop) and statement.label in made:
            count, counters, _ = made[statement.label]
            steps = [step for _, step in counters]
            conflict = partial(may_be_same_element, aliases, subscripts, steps, count)
            statement = replace(statement, body=loads_first(statement.body, conflict, groups.of))
        yield statement

    body = unroll(kernel.body, _MAX_COPIES)
    if not made:
        return kernel, made
    # Splitting leaves the writes of all but the last copy unread, so that they go.
    kernel = simplify(ir.split_variables(simplify(replace(kernel, body=body))))
    aliases = Aliases(kernel, noalias)
    subscripts = Subscripts(aliases.definitions)
    return replace(kernel, body=ir.rewrite(kernel.body, reorder)), made


def short_length(loop: ir.Loop) -> int | None:
    """About how many times a loop runs, if it is so short and constant that it will vanish."""
    for bound in () if loop.unroll == 1 else bounds(loop):
        match bound.limit, bound.step:
            case ir.Const(_, limit), ir.Const(_, step) if step > 0:
                if (length := max(int(limit // step), 1)) <= _SHORT_LOOP:
                    return length
    return None


def load_words(load: ir.Load) -> int:
    """The registers that a load fills."""
    return -(-ir.scalar_type(load.result).size // 4)


class _Loop:
    def __init__(self, loop: ir.Loop) -> None:
        self._loop = loop
        self._made = ir.definitions(loop.body)
        self._tests = [test for s in loop.body if (test := exit_test(s))]
        self._work = tuple(s for s in loop.body if not exit_test(s))
        self._bounds = {bound.condition: bound for bound in bounds(loop)}

    def counters(self) -> list[tuple[ir.Value, ir.Value]]:
        return [(bound.limit, bound.step) for bound in self._bounds.values()]

    def _slice(self, values: list[ir.Value]) -> ir.Body | None:
        """The arithmetic that gives these values in every iteration, if nothing else does."""
        wanted = backward_slice(self._work, values)
        found = tuple(s for s in self._work if not wanted.isdisjoint(map(defines, ir.walk((s,)))))
        is_arithmetic = all(ir.is_pure(s) or isinstance(s, ir.Read | ir.Write) for s in found)
        return found if is_arithmetic else None

    def counts(self, aliases: Aliases, most: int, ahead: int | None, is_merged: bool) -> list[int]:
        """How many iterations to run as one, in each new loop."""
        knows_step = any(isinstance(step, ir.Const) for _, step in self.counters())
        words = self._words(aliases)
        if ahead is None and words > _ENOUGH_WORDS and not is_merged:
            return []
        if ahead is None:
            ahead = _REGISTERS if knows_step else _REGISTERS // 2
        size = sum(1 for _ in ir.walk(self._work))
        count = words and min(ahead // words, _MAX_STATEMENTS // size, most)
        count = 1 << max(count, 1).bit_length() - 1
        # A thread that walks one element at a time has a long way to go, and few others beside it.
        if count > _USUAL_COPIES and not any(
            getattr(s, "value", 0) == 1 for _, s in self.counters()
        ):
            count = _USUAL_COPIES
        # libNVVM unrolls what is left over only if it knows the step, and no check can end it.
        has_checks = any(isinstance(statement, ir.Check) for statement in ir.walk(self._work))
        if count > _FEWEST_COPIES and (has_checks or not knows_step):
            return [count, _FEWEST_COPIES]
        return [count] if count >= _FEWEST_COPIES else []

    def _words(self, aliases: Aliases) -> int:
        """How many an iteration could load ahead. 0 if the loop cannot be unrolled."""
        inside = list(ir.walk(self._work))
        if (
            not self._tests
            or any(isinstance(statement, ir.Loop) for statement in inside)
            or ir.escapes(self._work)
            or ir.is_ordered(self._work)
            or self._slice([condition for condition, _ in self._tests]) is None
            or short_length(self._loop)
            or self._has_own_unrolling()
        ):
            return 0
        writes = [access.address for access in changes(self._work)]
        return sum(
            load_words(s)
            for s in self._work
            if isinstance(s, ir.Load)
            and is_global(s)
            and not self._made.keys().isdisjoint(ir.operands(s))
            and all(
                w == s.address or not aliases.same_memory(w.base, s.address.base) for w in writes
            )
        )

    def _has_own_unrolling(self) -> bool:
        """Whether the author's hint decides it. Only a loop of constant length unrolls fully."""
        if self._loop.unroll == "full":
            return any(all(isinstance(v, ir.Const) for v in pair) for pair in self.counters())
        return self._loop.unroll is not None

    def _carries_checks(self) -> bool:
        """Whether a load may be safe only because of a check in an earlier iteration."""
        last = max((k for k, s in enumerate(self._work) if isinstance(s, ir.Load)), default=0)
        kinds = ir.Load | ir.Check
        used = (
            v
            for s in ir.walk(self._work[: last + 1])
            if isinstance(s, kinds)
            for v in ir.operands(s)
        )
        carried = dataflow.writes(self._work).keys() - {b.variable for b in self._bounds.values()}
        return not carried.isdisjoint(backward_slice(self._work, used))

    def unrolled(self, count: int, groups: _Groups) -> tuple[ir.Label, ir.Body]:
        """The loop that goes before this one. Its own counters keep their wider steps known."""
        b = ir.Builder(self._loop.location)
        written = dataflow.writes(self._work)
        variables = [v for v in ir.variables(self._work) if v in written]
        own = {variable: b.variable(b.read(variable), variable.name) for variable in variables}
        limits, others, natural, work = [], [], [], self._work
        for test in self._tests:
            if bound := self._bounds.get(test[0]):
                limit, plain = _last_start(b, bound, count), _without_counter_checks(work, bound)
                if plain is not None:
                    work, extents = plain
                    natural.append(own[bound.variable])
                    for extent in extents:
                        inside = replace(
                            bound, relation="lt", limit=b.convert(extent, ir.scalar_type(limit))
                        )
                        limit = b.apply("min", limit, _last_start(b, inside, count))
                limits.append((own[bound.variable], limit))
            else:
                others.append(test)
        with b.loop() as label:
            whole = self._stays(b, own, others, count)
            for counter, limit in limits:
                whole = b.apply("and", whole, b.apply("lt", b.read(counter), limit))
            for counter in natural:
                whole = b.apply("and", whole, b.apply("ge", b.read(counter), 0))
            with b.when(b.apply("not", whole)):
                b.leave(label)
            shared = self._carries_checks() and label
            for _ in range(count):
                b.emit(*groups.marked(Cloner(dict(own)).body(work), shared or object()))
        for variable in variables:
            b.write(variable, b.read(own[variable]))
        return label, b.finish()

    def _stays(
        self,
        b: ir.Builder,
        own: dict[ir.Variable, ir.Variable],
        tests: list[tuple[ir.Value, bool]],
        count: int,
    ) -> ir.Value:
        """Whether all these tests pass for `count` iterations, by a dry run of their arithmetic."""
        # It may run past the loop's end, where a promise not to wrap no longer holds.
        dry_run = self._slice([condition for condition, _ in tests]) or ()
        trial = {v: b.variable(b.read(own[v])) for v in ir.variables(dry_run) if v in own}
        stays: ir.Value = ir.TRUE
        for _ in range(count):
            cloner = Cloner(dict(trial))
            for statement in cloner.body(dry_run):
                b.emit(*drop_no_wrap(statement))
            for condition, wanted in tests:
                value = cloner.of(condition)
                stays = b.apply("and", stays, value if wanted else b.apply("not", value))
        return stays


def _without_counter_checks(work: ir.Body, bound: Bound) -> tuple[ir.Body, list[ir.Value]] | None:
    """A loop's work for a counter that is at least 0 and below some extents, and those extents.

    None if it gains nothing by that. Where data gives a loop's ends, as in a sparse matrix's row,
    no launch guard can take over the checks of `a[k]`, but the unrolled loop's own test can.
    """
    made, counter = ir.definitions(work), bound.induction.counter
    if not ir.scalar_type(counter).is_signed:
        return None
    idioms = Idioms(made)
    wrapped = {v for v in made if (pair := idioms.wrapped_index(v)) and pair[0] is counter}
    extents: dict[ir.Value, ir.Value] = {}
    for check in (statement for statement in work if isinstance(statement, ir.Check)):
        match idioms.parts(check.condition, "lt"):
            case index, extent if extent not in made and not ir.scalar_type(index).is_signed:
                is_as_wide = ir.scalar_type(index).bits == ir.scalar_type(counter).bits
                sources = idioms.parts(index, "convert")
                if (
                    is_as_wide
                    and ir.scalar_type(index).is_integer
                    and {counter, *wrapped} & {*sources}
                ):
                    extents[check.condition] = extent

    def change(statement: ir.Statement) -> ir.Body:
        if isinstance(statement, ir.Apply) and statement.result in wrapped:
            return (replace(statement, operation="convert", operands=(counter,)),)
        return (
            ()
            if isinstance(statement, ir.Check) and statement.condition in extents
            else (statement,)
        )

    return (ir.rewrite(work, change), [*extents.values()]) if wrapped or extents else None


def _last_start(b: ir.Builder, bound: Bound, count: int) -> ir.Value:
    """What a counter must be below for `count` more iterations to pass its test."""
    limit, step, scalar = bound.limit, bound.step, ir.scalar_type(bound.limit)
    span = b.apply("sub", b.apply("mul", step, count - 1), int(bound.relation == "le"))
    usable = b.apply("and", b.apply("gt", step, 0), b.apply("le", step, scalar.maximum // count))
    usable = b.apply("and", usable, b.apply("ge", limit, b.apply("add", span, scalar.minimum)))
    return b.apply("select", usable, b.apply("sub", limit, span), scalar.minimum)
