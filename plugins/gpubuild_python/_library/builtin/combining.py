"""The author's own associative operations: `gb.combine`, and over a warp or a block."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gpubuild import ir
from gpubuild.plugin.collectives import Collective, Numbers

from ..._values import prelude
from ..._values.emitter import Emitter
from ..._values.joins import like
from ..._values.kinds import (
    POISON,
    Complex,
    Intrinsic,
    Refusal,
    Value,
    components,
    describe,
    items_of,
)
from ..._values.numbers import Numeric, cast, is_numeric, keep_width, meeting, numeric, typed, wrap


def _numbers(value: Value) -> list[Numeric]:
    items = components(value)
    return [numeric(value)] if items is None else [n for item in items for n in _numbers(item)]


def _shaped(model: Value, numbers: Iterator[Numeric]) -> Value:
    items = components(model)
    return next(numbers) if items is None else like(model, [_shaped(i, numbers) for i in items])


def _as_complex_as(state: Value, item: Value) -> Value:
    """A state that may start as a real number, as in `product = 1.0`, and meet complex ones."""
    if isinstance(item, Complex) and is_numeric(state):
        return Complex((state, 0.0))
    own, others = items_of(state), items_of(item)
    if own is None or others is None or len(own) != len(others):
        return state
    return like(state, map(_as_complex_as, own, others))


def combine(out: Emitter, merge: Value, state: Value, item: Value) -> Value:
    """Call a function between the marks that say that it is associative."""
    state = _as_complex_as(state, item)
    site, states = out.location, _numbers(state)

    def alike(value: Value, role: str) -> list[Numeric]:
        if len(numbers := _numbers(value)) != len(states):
            raise Refusal(
                f"the state of `gb.combine` is {describe(state)}, but {role} is {describe(value)}",
                "`merge` takes two states and gives one: make each item a state of its own.",
            )
        return numbers

    def marked(model: Value, numbers: list[Numeric], others: list[Numeric], role: int) -> Value:
        kinds = [meeting(out, pair) for pair in zip(numbers, others, strict=True)]
        values = [cast(out, number, kind.type) for number, kind in zip(numbers, kinds, strict=True)]
        for number in numbers:
            keep_width(out, number)
        made = out.combine_marks(values, role, site)
        return _shaped(model, map(typed, made, kinds))

    items = alike(item, "the item")
    first, second = marked(state, states, items, 0), marked(item, items, states, 1)
    result = out.inline(prelude.called, merge, first, second)
    return marked(result, alike(result, "the result of `merge`"), _numbers(first), 2)


def collective(name: str, out: Emitter, value: Value, op: Value) -> Value:
    """A method of `Collective`, on a number, a tuple or a record."""
    call = _Collective(name, out, value, op)
    if name.startswith("block"):
        out.note_store(None)
    return call.shaped(getattr(call, name)(call.flat(value)))


class _Collective(Collective):
    def __init__(self, name: str, out: Emitter, model: Value, op: Value) -> None:
        self._name, self._out, self._model, self._op = name, out, model, op
        self._kinds = [meeting(out, [number]) for number in _numbers(model)]

    def shaped(self, numbers: Numbers) -> Value:
        return _shaped(self._model, map(typed, numbers, self._kinds))

    def flat(self, value: Value) -> Numbers:
        out, numbers = self._out, _numbers(value)
        types = [kind.type for kind in self._kinds]
        models = _numbers(self._model)
        if len(numbers) != len(types) or types != [
            meeting(out, pair).type for pair in zip(numbers, models, strict=True)
        ]:
            raise Refusal(
                f"`gb.{self._name}` is given {describe(self._model)}, and its operation makes "
                f"{describe(value)} of two such",
                "Convert the value first, so that the operation gives the type that it takes.",
            )
        for number in numbers:
            keep_width(out, number)
        return [cast(out, number, scalar) for number, scalar in zip(numbers, types, strict=True)]

    def _inline(self, function: Value, *arguments: Value) -> Value:
        if (result := self._out.inline(function, *arguments)) is POISON:
            raise Refusal("")
        return result

    def _values(self, numbers: Value, like: Numbers) -> Numbers:
        pairs = zip(_numbers(numbers), like, strict=True)
        return [cast(self._out, number, ir.scalar_type(each)) for number, each in pairs]

    @property
    def builder(self) -> ir.Builder:
        return self._out

    def merge(self, a: Numbers, b: Numbers) -> Numbers:
        return self.flat(self._inline(prelude.called, self._op, self.shaped(a), self.shaped(b)))

    def choose(self, condition: ir.Value, then: Callable[[], Numbers], other: Numbers) -> Numbers:
        compute = Intrinsic(lambda _: tuple(map(wrap, then())), self._name)
        arguments = wrap(condition), compute, tuple(map(wrap, other))
        return self._values(self._inline(prelude.unless_empty, *arguments), other)

    def repeat(
        self, count: ir.Value, start: Numbers, step: Callable[[Numbers], Numbers]
    ) -> Numbers:
        def advance(out: Emitter, state: Value, k: Value) -> Value:
            return tuple(map(wrap, step(self._values(state, start))))

        arguments = wrap(count), tuple(map(wrap, start)), Intrinsic(advance, self._name)
        return self._values(self._inline(prelude.fold_in_order, *arguments), start)
