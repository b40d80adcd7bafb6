"""The author's own associative operations: `Gpu.Combine`, and over a warp or a block."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from gpubuild import ir
from gpubuild.plugin.collectives import Collective, Numbers

from .._machine.layout import stack_type
from .._machine.values import Refusal, Struct, Value
from .._metadata.types import VOID
from .algorithms import count_up
from .gpu import GPU
from .numerics.numbers import promote
from .registry import Call, provides


def _numbers(c: Call, value: Value) -> list[ir.Value]:
    if isinstance(value, Struct):
        return [each for part in value.parts for each in _numbers(c, part)]
    if not isinstance(value, ir.Temp | ir.Const):
        raise Refusal(f"the state of `Gpu.{c.name}` must be a number, or a struct of numbers")
    return [value]


def _shaped(model: Value, numbers: Iterator[ir.Value]) -> Value:
    if isinstance(model, Struct):
        return Struct(tuple(_shaped(part, numbers) for part in model.parts), model.type)
    return next(numbers)


@provides(GPU, "Combine")
def _combine(c: Call) -> Value:
    def marked(value: Value, role: int) -> Value:
        return _shaped(value, iter(c.m.builder.combine_marks(_numbers(c, value), role, site)))

    site, (merge, state, item) = c.m.location, c.arguments
    return marked(c.m.invoke(merge, marked(state, 0), marked(item, 1)), 2)


@provides(GPU, "BlockReduce BlockScan WarpReduce WarpScan")
def _collective(c: Call) -> Value:
    call, name = _Collective(c), c.name.replace("Reduce", "_reduce").replace("Scan", "_scan")
    return call.shaped(getattr(call, name.lower())(call.flat(c.arguments[0])))


class _Collective(Collective):
    def __init__(self, c: Call) -> None:
        self._c = c
        # The result of a comparison is a BOOL here, even where the source has an `int`.
        types = map(ir.scalar_type, _numbers(c, c.arguments[0]))
        self._types = [ir.I32 if each is ir.BOOL else stack_type(each) for each in types]

    def flat(self, value: Value) -> Numbers:
        m = self._c.m
        return [promote(m, m.widen(number)) for number in _numbers(self._c, value)]

    def shaped(self, numbers: Numbers) -> Value:
        return _shaped(self._c.arguments[0], map(self._c.m.convert, numbers, self._types))

    def _together(self, numbers: Numbers) -> Value:
        return Struct(tuple(numbers), VOID)

    @property
    def builder(self) -> ir.Builder:
        return self._c.m.builder

    def merge(self, a: Numbers, b: Numbers) -> Numbers:
        return self.flat(self._c.m.invoke(self._c.arguments[1], self.shaped(a), self.shaped(b)))

    def choose(self, condition: ir.Value, then: Callable[[], Numbers], other: Numbers) -> Numbers:
        chosen = self._c.m.choose(
            condition, lambda: self._together(then()), lambda: self._together(other)
        )
        return _numbers(self._c, chosen)

    def repeat(
        self, count: ir.Value, start: Numbers, step: Callable[[Numbers], Numbers]
    ) -> Numbers:
        m = self._c.m
        cell = m.cell(m.site(), "state")
        m.state[cell] = self._together(start)

        def advance(*_: object) -> None:
            stepped = step(_numbers(self._c, m.read(cell)))
            m.state[cell] = self._together(stepped)

        count_up(m, count, advance)
        return _numbers(self._c, m.take(cell))
