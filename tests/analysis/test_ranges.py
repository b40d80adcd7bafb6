"""The facts that the range analysis gives, and constant intervals beside exhaustive evaluation."""

import itertools

import pytest

from gpubuild import ir
from gpubuild.analysis.ranges import Ranges, intervals

NAMES = "add sub mul min max and or xor shl shr quot rem neg abs"
SPANS = [(0, 0), (0, 3), (2, 5), (-3, 2), (-4, -1), (30, 33), (2**31 - 3, 2**31 - 1)]
SPANS += [(-(2**31), -(2**31) + 2)]


@pytest.mark.parametrize("name", NAMES.split())
def test_an_interval_holds_every_result(name):
    for spans in itertools.product(SPANS, repeat=len(ir.OPERATIONS[name].operands)):
        low, high = intervals.interval(name, spans, ir.I32)
        for values in itertools.product(*(range(a, b + 1) for a, b in spans)):
            result = ir.fold(name, [ir.const(ir.I32, value) for value in values], ir.I32)
            assert low <= result.value <= high, (values, spans)


class Example(ir.Builder):
    def __init__(self):
        super().__init__(ir.Location("example"))
        self.parameters = ir.array_parameter("y", ir.I32), ir.value_parameter("n", ir.I32)
        self.length, self.n = (parameter.slots[-1] for parameter in self.parameters)

    def mark(self):
        self.emit(statement := ir.Print("", (), self.location))
        return statement

    def ranges(self):
        return Ranges(ir.Kernel("k", self.parameters, self.finish(), self.location))


def test_a_branch_orders_two_values_only_inside_it():
    b = Example()
    i = b.global_idx("x")
    with b.when(b.apply("lt", i, b.length)):
        following, doubled, inside = b.apply("add", i, 1), b.apply("mul", i, 2), b.mark()
    outside, ranges = b.mark(), b.ranges()
    assert ranges.fits(following)
    assert not ranges.fits(doubled)
    assert ranges.is_at_most(following, b.length, inside)
    assert ranges.is_at_most(1, b.length, inside)
    assert not ranges.is_at_most(2, b.length, inside)
    assert not ranges.is_at_most(i, b.length, outside)


def test_a_loop_keeps_what_each_iteration_keeps():
    b = Example()
    low, high = b.variable(ir.const(ir.I32, 0)), b.variable(b.length)
    seen = b.variable(ir.const(ir.I32, 0))
    with b.loop() as label:
        first, last, count = map(b.read, (low, high, seen))
        with b.when(b.apply("ge", first, last)):
            b.leave(label)
        middle = b.apply("add", first, b.apply("shr", b.apply("sub", last, first), 1))
        after, inside = b.apply("add", middle, 1), b.mark()
        with b.when(b.apply("lt", b.load(ir.Address(b.parameters[0].slots[0], middle)), b.n)):
            b.write(low, after)
        with b.otherwise():
            b.write(high, middle)
        b.write(seen, b.apply("add", count, b.n))
    ranges = b.ranges()
    assert ranges.is_at_most(0, middle, inside)
    assert ranges.is_at_most(after, b.length, inside)
    assert not ranges.is_at_most(first, 0, inside)
    assert not ranges.is_at_most(0, count, inside)


def test_a_sum_that_may_wrap_says_nothing_about_its_terms():
    b = Example()
    total = b.apply("add", b.length, 5)
    with b.when(b.apply("lt", total, 9)):
        inside = b.mark()
    ranges = b.ranges()
    assert ranges.is_at_most(total, 8, inside)
    assert not ranges.is_at_most(b.length, 3, inside)
