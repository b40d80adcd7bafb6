"""What is uniform, affine or varying, and which barriers break the rule."""

import contextlib
import dataclasses

import pytest

from cpu.harness import HERE
from gpubuild import ir
from gpubuild.analysis import divergent_barriers

ALONG_X = ir.Variation(None, 0, 0)


class Sketch(ir.Builder):
    """A kernel of a table and a number, in the making."""

    def __init__(self):
        super().__init__(HERE)
        self.parameters = ir.pointer_parameter("table", ir.I32), ir.value_parameter("n", ir.I32)
        self.table, self.n = (parameter.slots[0] for parameter in self.parameters)
        self.x, self.y = self.apply("thread_idx.x"), self.apply("thread_idx.y")
        self.varies, self.agrees = self.apply("lt", self.x, 5), self.apply("lt", self.n, 5)

    def kernel(self, **options):
        return ir.Kernel("sketch", self.parameters, self.finish(), HERE, **options)

    def variations(self, *values, **options):
        uniformity = ir.analyse_uniformity(self.kernel(**options))
        return [uniformity.of(value) for value in values]

    def line(self, number):
        self.location = dataclasses.replace(HERE, line=number)
        return self

    def faults(self):
        return [(a.line, b.line) for a, b in divergent_barriers(self.kernel())]


@pytest.fixture
def b():
    return Sketch()


def test_strides_along_each_axis(b):
    tile = b.apply("flat_index", b.y, 16, b.global_idx("x"))
    assert b.variations(
        tile,
        b.apply("flat_index", b.y, b.n, b.x),
        b.apply("sub", b.n, b.apply("shl", b.x, 2)),
        b.apply("sub", b.apply("add", b.x, b.n), b.x),
        b.apply("advance", b.table, b.x),
        b.global_idx("x", ir.I64),
        b.convert(tile, ir.I64),
        b.load(ir.Address(b.table, b.n)),
        b.load(ir.Address(b.table, b.y)),
    ) == [
        (1, 16, 0),
        (1, None, 0),
        (-4, 0, 0),
        ir.UNIFORM,
        (4, 0, 0),
        (1, 0, 0),
        (None, None, 0),
        ir.UNIFORM,
        (0, None, 0),
    ]


def test_an_axis_of_one_thread_does_not_vary(b):
    assert b.variations(b.x, b.y, block=(64, 1, 1)) == [(1, 0, 0), ir.UNIFORM]


def test_a_variable_varies_only_after_the_paths_meet(b):
    variable = b.variable(b.n)
    with b.when(b.varies):
        b.write(variable, 1)
        in_then = b.read(variable)
    with b.otherwise():
        in_otherwise = b.read(variable)
    after = b.read(variable)
    b.write(variable, 2)
    assert b.variations(in_then, in_otherwise, after, b.read(variable)) == [
        ir.UNIFORM,
        ir.UNIFORM,
        ALONG_X,
        ir.UNIFORM,
    ]


@pytest.mark.parametrize(
    ("jump", "wanted"), [("leave", ALONG_X), ("repeat", ir.UNIFORM), ("return", ir.UNIFORM)]
)
def test_a_counter_after_a_loop_with_a_divergent_jump(b, jump, wanted):
    counter = b.variable(ir.const(ir.I32, 0))
    with b.loop() as loop:
        inside = b.read(counter)
        with b.when(b.apply("ge", inside, b.n)):
            b.leave(loop)
        b.write(counter, b.apply("add", inside, 1))
        with b.when(b.apply("eq", inside, b.x)):
            b.return_() if jump == "return" else getattr(b, jump)(loop)
    assert b.variations(inside, b.read(counter)) == [ir.UNIFORM, wanted]


def test_a_deep_nest_does_not_take_exponential_time(b):
    total = b.variable(b.n)
    with contextlib.ExitStack() as nest:
        for _ in range(40):
            index = nest.enter_context(b.count(b.n))
        b.write(total, b.apply("add", b.read(total), b.x))
    assert b.variations(index, b.read(total)) == [ir.UNIFORM, ALONG_X]


def test_a_barrier_may_be_skipped_by_threads_that_reach_no_other(b):
    b.perform("barrier")
    with b.when(b.varies), b.count(b.n):
        b.perform("barrier")
    b.store(ir.Address(b.table, b.x), 1)
    assert b.faults() == []


def test_threads_that_return_from_a_loop_do_not_part_the_others(b):
    with b.loop() as loop:
        with b.when(b.varies):
            b.return_()
        with b.otherwise():
            with b.when(b.agrees):
                b.leave(loop)
            b.perform("barrier")
    b.perform("barrier")
    assert b.faults() == []


@pytest.mark.parametrize("source", ["shared flag", "block sum", "local array"])
def test_uniform_conditions_from_memory_and_sums(b, source):
    space = ir.Space.LOCAL if source == "local array" else ir.Space.SHARED
    place = ir.Address(ir.Allocation("flag", ir.Pointer(ir.I32, space), 1), ir.const(ir.I32, 0))
    b.store(place, b.n if source == "local array" else b.x)
    with b.count(b.apply("block_sum", b.x) if source == "block sum" else b.load(place)):
        b.perform("barrier")
    b.perform("barrier")
    assert b.faults() == []


@pytest.mark.parametrize("repeats", [False, True])
def test_threads_that_leave_one_arm_are_missed_in_the_other_only_later(b, repeats):
    with b.loop() if repeats else b.block() as around:
        with b.when(b.agrees), b.line(1).when(b.varies):
            b.leave(around)
        with b.otherwise():
            b.line(2).perform("barrier")
    b.line(3).perform("barrier")
    assert b.faults() == [(1, 2)] * repeats


def test_a_skipped_barrier_with_another_after_it(b):
    with b.line(1).when(b.varies):
        b.line(2).perform("barrier")
    b.line(3).apply("block_sum", b.x)
    assert b.faults() == [(1, 2)]


def test_a_barrier_in_each_arm(b):
    with b.line(1).when(b.varies):
        b.line(2).perform("barrier")
    with b.otherwise():
        b.line(3).perform("barrier")
    assert b.faults() == [(1, 2), (1, 3)]


def test_a_barrier_that_continue_skips_comes_round_again(b):
    with b.loop() as loop:
        b.line(1).perform("barrier")
        with b.line(2).when(b.varies):
            b.repeat(loop)
        b.line(3).perform("barrier")
    assert b.faults() == [(2, 3)]


def test_a_barrier_above_the_break_that_parts_the_threads(b):
    with b.loop() as loop:
        b.line(1).perform("barrier")
        with b.line(2).when(b.varies):
            b.leave(loop)
    assert b.faults() == []
    b.line(3).perform("barrier")
    assert b.faults() == [(2, 1)]


def test_a_local_array_that_some_threads_wrote(b):
    flag = ir.Allocation("flag", ir.Pointer(ir.I32, ir.Space.LOCAL), 1)
    place = ir.Address(flag, ir.const(ir.I32, 0))
    with b.count(b.n):
        with b.line(1).when(b.apply("eq", b.load(place), 0)):
            b.line(2).perform("barrier")
        with b.when(b.varies):
            b.store(place, 1)
    assert b.faults() == [(1, 2)]
