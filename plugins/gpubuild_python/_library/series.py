"""What a `for` loop can run over, and how it counts."""

from __future__ import annotations

import enum
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from gpubuild import ir

from .._limits import MAX_RANK, MAX_UNPACKED, MAX_UNROLLED
from .._values import integers
from .._values.captures import capture
from .._values.emitter import Emitter
from .._values.kinds import (
    POISON,
    Described,
    Dict,
    Fold,
    Generator,
    Lazy,
    Number,
    Range,
    Refusal,
    Struct,
    Value,
    describe,
    usable,
)
from .._values.methods import iterated_items
from .._values.numbers import (
    UNSIGNED,
    Kind,
    Numeric,
    cast,
    integer,
    is_numeric,
    kind_of,
    known,
    own_value,
    typed,
    wrap,
)
from .arrays import as_array, extent_value, fields_of, subscript


@dataclass(eq=False)
class Series(Described):
    """Items that can be had by position. A loop over a tuple is unrolled, as they may differ."""

    count: Numeric
    item: Callable[[Numeric], Value]
    is_unrolled: bool = False
    exact: ir.Value | None = None
    """If `count` may have been cut down to fit its type, the true one. It is unsigned, as a
    position then may be."""
    copied: tuple[ir.Value, ...] = ()
    """The arrays whose elements Python would have copied before the first item."""
    description = "an iterator"


@dataclass(eq=False)
class Counter(Described):
    """A loop that is under way. It goes on while `counter <comparison> stop`."""

    variable: ir.Variable
    comparison: str
    stop: ir.Value
    step: ir.Value
    item: Callable[[ir.Value], Value]
    source: Value = None
    """What it runs over."""
    is_sure_to_run: bool = False
    description = "an iterator"

    def advance(self, out: Emitter, current: ir.Value) -> None:
        name = "add_nowrap" if ir.scalar_type(current).is_signed else "add"
        out.write(self.variable, out.apply(name, current, self.step))


@dataclass(eq=False)
class Forall(Described):
    """A call of `gb.forall`."""

    series: tuple[Series, ...]
    independent: bool
    gives_tuples: bool
    description = "a `gb.forall` loop"


def make_range(out: Emitter, *bounds: Value) -> Range:
    if not 1 <= len(bounds) <= 3:
        raise Refusal("`range` takes one, two or three arguments")
    numbers = [integer(out, bound, "a bound of `range`") for bound in bounds]
    start, stop, step = (0, *numbers, 1)[:3] if len(numbers) == 1 else (*numbers, 1)[:3]
    if known(step) == 0:
        raise Refusal("the step of a `range` cannot be zero")
    if out.checked and known(step) is None:
        low, high = out.bounds(value := own_value(out, step))
        if low <= 0 <= high:
            out.check(out.convert(value, ir.BOOL), "the step of a range is zero")
    return Range(start, stop, step)


class _Steps:
    """A range whose three parts have one type."""

    def __init__(self, out: Emitter, whole: Range) -> None:
        self._out = out
        parts = whole.start, whole.stop, whole.step
        kinds = [kind_of(out, part) for part in parts]
        spans = [out.bounds(own_value(out, part)) for part in parts]
        low, high = min(low for low, _ in spans), max(high for _, high in spans)
        fits = out.integer.minimum <= low and high <= out.integer.maximum
        # Python's own `range` gives plain integers, so only a signed type is passed on.
        strong = [kind.type for kind in kinds if kind.type.is_signed and not kind.weak]
        scalar = out.integer if fits and ir.I64 not in strong else ir.I64
        if high > ir.I64.maximum and min(spans[0][0], spans[1][0], spans[2][0]) >= 0:
            scalar = ir.U64
        is_weak = not strong and scalar is not ir.U64
        self.scalar, self.kind = scalar, Kind(scalar, is_weak, scalar is ir.I64 and not is_weak)
        self.start, self.stop, self.step = (cast(out, part, scalar) for part in parts)
        self.step_low, self.step_high = out.bounds(self.step)

    def number(self, value: ir.Value) -> Numeric:
        """One of the range's values."""
        out = self._out
        if value is self.start:  # It is also used where the range is empty.
            return typed(value, self.kind)
        (start_low, start_high), (stop_low, stop_high) = (
            out.bounds(self.start),
            out.bounds(self.stop),
        )
        low = start_low if self.step_low >= 0 else min(start_low, stop_low + 1)
        high = start_high if self.step_high <= 0 else stop_high - 1
        if self.step_low < 0 < self.step_high:
            high = max(high, start_high)
        return typed(out.within(value, low, max(low, high)), self.kind)

    def item(self, position: ir.Value) -> Numeric:
        out = self._out
        exact = self.scalar.is_signed and self.step_low > 0 and out.bounds(self.start)[0] >= 0
        suffix = "_nowrap" if exact else ""
        distance = out.apply(f"mul{suffix}", out.convert(position, self.scalar), self.step)
        suffix = (
            "_nowrap"
            if exact
            or (
                self.scalar.is_signed
                and self.step_low == self.step_high == 1
                and position.type is self.scalar
            )
            else ""
        )
        return self.number(out.apply(f"add{suffix}", self.start, distance))

    def count(self) -> ir.Value:
        """How many values there are: in the range's own type if that is sure to hold it."""
        out, scalar, unsigned = self._out, self.scalar, UNSIGNED[self.scalar]
        start, stop, step = self.start, self.stop, self.step
        if self.step_low == self.step_high == 1 and out.bounds(start)[0] >= 0:
            end = integers.extreme(out, "max", stop, start)
            count = out.apply("sub_nowrap" if scalar.is_signed else "sub", end, start)
            return out.within(count, 0, out.bounds(end)[1])
        if self.step_low < 0:
            down = ir.TRUE if self.step_high < 0 else out.apply("lt", step, 0)
            start, stop = (
                out.apply("select", down, stop, start),
                out.apply("select", down, start, stop),
            )
            step = out.apply("abs", step)
        some = out.apply("lt", start, stop)
        if self.step_low <= 0 <= self.step_high:
            some = out.apply("and", some, out.apply("ne", step, 0))
        count = out.apply("sub", out.convert(stop, unsigned), out.convert(start, unsigned))
        if known(wrap(step)) != 1:
            gaps = out.apply("quot", out.apply("sub", count, 1), out.convert(step, unsigned))
            count = out.apply("add", gaps, 1)
        return out.apply("select", some, count, 0)

    def most(self) -> int:
        """A bound on how many values there are."""
        start, stop = self._out.bounds(self.start), self._out.bounds(self.stop)
        up = (stop[1] - start[0] - 1) // max(self.step_low, 1) if self.step_high > 0 else 0
        down = (start[1] - stop[0] - 1) // max(-self.step_high, 1) if self.step_low < 0 else 0
        return max(up, down) + 1

    def is_never_empty(self) -> bool:
        start, stop = self._out.bounds(self.start), self._out.bounds(self.stop)
        return start[1] < stop[0] if self.step_low > 0 else self.step_high < 0 < start[0] - stop[1]

    def counter(self) -> Counter:
        out, scalar = self._out, self.scalar
        stop_low, stop_high = out.bounds(self.stop)
        if self.step_low > 0 and stop_high - 1 + self.step_high <= scalar.maximum:
            return Counter(out.variable(self.start), "lt", self.stop, self.step, self.number)
        if self.step_high < 0 and stop_low + 1 + self.step_low >= scalar.minimum:
            return Counter(out.variable(self.start), "gt", self.stop, self.step, self.number)
        if self.step_low > 0 and scalar.is_signed and out.bounds(self.start)[0] >= 0:
            # The last step may pass the greatest signed integer, but not the greatest unsigned one.
            stop = integers.extreme(out, "max", self.stop, ir.const(scalar, 0))
            start, stop, step = (
                out.convert(v, UNSIGNED[scalar]) for v in (self.start, stop, self.step)
            )
            return Counter(
                out.variable(start), "lt", stop, step, lambda i: self.number(out.convert(i, scalar))
            )
        return _count_to(out, self.count(), self.item)


def _count_to(out: Emitter, count: ir.Value, item: Callable[[ir.Value], Value]) -> Counter:
    zero, one = (ir.const(ir.scalar_type(count), number) for number in (0, 1))
    high = max(out.bounds(count)[1] - 1, 0)
    return Counter(out.variable(zero), "lt", count, one, lambda k: item(out.within(k, 0, high)))


def series_of(out: Emitter, value: Value) -> Series:
    """Something that can be looped over, by position."""
    if isinstance(value, Series):
        return value
    if isinstance(value, Range):
        steps = _Steps(out, value)
        count, scalar = steps.count(), ir.I64 if steps.scalar is ir.U64 else steps.scalar
        if isinstance(count, ir.Const) and count.value > scalar.maximum:
            scalar = ir.I64
            count = out.convert(count, ir.U64)
        exact = None
        if not ir.scalar_type(count).is_signed:
            if not isinstance(count, ir.Const) and steps.most() > scalar.maximum:
                exact = count
            most = ir.const(ir.scalar_type(count), scalar.maximum)
            count = out.convert(integers.extreme(out, "min", count, most), scalar)
        return Series(
            wrap(count, steps.kind.weak or isinstance(count, ir.Const)),
            lambda k: steps.item(own_value(out, k)),
            exact=exact,
        )
    if isinstance(value, enum.EnumType | str):
        value = tuple(value)
    if isinstance(value, Dict):
        value = value.keys
    if isinstance(value, Struct):
        value = fields_of(out, value)
    if isinstance(value, frozenset):
        value = capture(out, tuple(value), "")
    if (items := iterated_items(value)) is not None:
        is_unrolled = len(items) <= MAX_UNROLLED
        return Series(len(items), lambda k: subscript(out, items, k)[0], is_unrolled)
    if isinstance(value, Lazy):
        out.iterated.append(value)
        return Series(extent_value(value.shape[0]), lambda k: _unchecked_item(out, value, k))
    if array := as_array(out, value):
        owner = value if isinstance(value, np.ndarray) else array
        return Series(extent_value(array.parts[2]), lambda k: _unchecked_item(out, owner, k))
    remedy = "Loop over a `range`, an array or a tuple."
    if isinstance(value, Forall):
        remedy = "Put `gb.forall(...)` directly after `in`."
    elif isinstance(value, Generator):
        remedy = "Loop over what it is made from, or give it to `tuple` first."
    elif is_numeric(usable(value)):
        remedy = "Write `range(...)` around it."
    raise Refusal(f"a kernel cannot loop over {describe(value)} here", remedy)


def _unchecked_item(out: Emitter, array: Value, position: Numeric) -> Value:
    if isinstance(position, Number):
        out.within(position.value, 0, position.type.maximum)
    if isinstance(array, Lazy):  # Its own arithmetic keeps its checks.
        return array.row(array, position)
    checked, out.checked = out.checked, False
    try:
        return subscript(out, array, position)[0]
    finally:
        out.checked = checked


def iterate(out: Emitter, value: Value) -> Counter | Series | Forall:
    """Start a loop."""
    if isinstance(value, Forall | Counter):
        return value
    if isinstance(value, Range):
        steps = _Steps(out, value)
        counter, is_sure_to_run = steps.counter(), steps.is_never_empty()
    elif (series := series_of(out, value)).is_unrolled:
        return series
    else:
        count = series.exact or own_value(out, series.count)
        weak = kind_of(out, series.count).weak and not series.exact
        counter = _count_to(out, count, lambda k: series.item(wrap(k, weak)))
        is_sure_to_run = out.bounds(count)[0] > 0
    counter.source, counter.is_sure_to_run = value, is_sure_to_run
    return counter


def all_items(out: Emitter, value: Value) -> tuple[Value, ...] | None:
    """The items of something whose length is known at build time."""
    if (items := iterated_items(value)) is not None:
        return items
    if isinstance(value, Generator):
        return generated_items(out, value)
    series = series_of(out, value)
    if (count := known(series.count)) is None:
        return None
    if count > MAX_UNPACKED:
        raise Refusal(
            f"this has {count:,} items, and at most {MAX_UNPACKED:,} can be made into a tuple",
            "Loop over it, or index it.",
        )
    return tuple(map(series.item, range(int(count))))


def generated_items(out: Emitter, generator: Generator) -> tuple[Value, ...]:
    """The items of a generator expression, whose first loop is unrolled to get them."""
    iterator = generator.iterator
    items = all_items(out, iterator.source if isinstance(iterator, Counter) else iterator)
    if items is not None:
        unrolled = Series(len(items), lambda k: items[int(known(k) or 0)], is_unrolled=True)
        how = Fold((), lambda out, so_far, item: (*so_far, item))
        result = out.inline(Generator(generator.function, unrolled), how)
        if isinstance(result, tuple):
            return result
        if result is POISON:
            raise Refusal("")
    raise Refusal(
        "the number of this generator's items is not known at build time",
        "Write a `for` loop, and keep the values in `gb.local(type, size)`.",
    )


def forall(out: Emitter, *extents: Value, independent: Value = False) -> Forall:
    if known(independent) is None:
        raise Refusal("`independent` must be known at build time", "Write `True` or `False`.")
    is_shape = len(extents) == 1 and type(extents[0]) is tuple
    extents = extents[0] if is_shape else extents
    if not 1 <= len(extents) <= MAX_RANK:
        raise Refusal("`gb.forall` takes one to six counts or ranges")
    for extent in extents:
        if not isinstance(extent, Range) and not is_numeric(extent):
            raise Refusal(
                f"`gb.forall` takes counts or ranges, and this is {describe(extent)}",
                "For an array, write `gb.forall(len(a))` or `gb.forall(a.shape)`.",
            )
    ranges = (
        e if isinstance(e, Range) else Range(0, integer(out, e, "a count"), 1) for e in extents
    )
    # A loop of 2**63 iterations or more would never end, so there a shorter count does as well.
    return Forall(
        tuple(
            replace(s, count=wrap(s.exact)) if s.exact and s.exact.type is ir.U32 else s
            for s in (series_of(out, whole) for whole in ranges)
        ),
        bool(known(independent)),
        is_shape or len(extents) > 1,
    )
