"""`gb.combine`, which calls a function between the marks that say that it is associative."""

from __future__ import annotations

from collections.abc import Iterator

from .._values import prelude
from .._values.emitter import Emitter
from .._values.joins import like
from .._values.kinds import Refusal, Value, describe, items_of
from .._values.numbers import Numeric, cast, keep_width, meeting, numeric, typed


def _numbers(value: Value) -> list[Numeric]:
    items = items_of(value)
    return [numeric(value)] if items is None else [n for item in items for n in _numbers(item)]


def _shaped(model: Value, numbers: Iterator[Numeric]) -> Value:
    items = items_of(model)
    return next(numbers) if items is None else like(model, [_shaped(i, numbers) for i in items])


def combine(out: Emitter, merge: Value, state: Value, item: Value) -> Value:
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
