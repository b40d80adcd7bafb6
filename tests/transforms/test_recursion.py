"""Recursion as a loop over a stack, on graphs that are written by hand."""

import numpy as np
import pytest

import gpubuild as gb
from gpubuild import ir
from gpubuild.testing import from_ir
from gpubuild.transforms import recursion, simplify

AT = ir.Location("k.txt", 1)


class Program:
    """A kernel of two arrays that calls `f`, whose body is written through this object."""

    def __init__(self, *types):
        self.arrays = [ir.array_parameter(name, ir.I32) for name in "xy"]
        self.x, self.y = (array.slots[0] for array in self.arrays)
        self.function, self.calls = recursion.Function("f"), recursion.Calls()
        self.inputs, self.output = [ir.Variable(t) for t in types], ir.Variable(ir.I32)
        self.entry, self.start = ir.BasicBlock(0), ir.BasicBlock(2)
        self.block, self.b = self.entry, ir.Builder(AT)

    def end(self, terminator, following):
        self.block.body, self.block.terminator = self.b.finish(), terminator
        self.block, self.b = following, ir.Builder(AT)

    def call(self, *arguments):
        send = tuple(map(ir.Write, self.inputs, arguments, [AT] * len(arguments)))
        receive = (ir.Read(result := ir.Temp(ir.I32), self.output, AT),)
        condition = self.calls.add(recursion.Call(self.function, send, receive))
        after = ir.BasicBlock(self.block.order + 1)
        self.end(ir.Branch(condition, self.start, after, AT), after)
        return result

    def enter(self, *arguments):
        """`y[0] = f(x[0], ...)`, and `f` gives 1 if its first argument is below 1."""
        result = self.call(self.b.load(first(self.x)), *arguments)
        self.b.store(first(self.y), result)
        self.end(None, self.start)
        given = [self.b.read(variable) for variable in self.inputs]
        base = ir.BasicBlock(3, (ir.Write(self.output, ir.const(ir.I32, 1), AT),))
        self.end(
            ir.Branch(self.b.apply("lt", given[0], 1), base, rest := ir.BasicBlock(4), AT), rest
        )
        return given

    def kernel(self, result, depth=8):
        self.b.write(self.output, result)
        self.end(None, None)
        recursion.lower_recursion(self.entry, self.calls, depth, "the depth")
        kernel = ir.Kernel("k", tuple(self.arrays), ir.structurise(self.entry, AT), AT)
        ir.verify(kernel)
        return simplify(kernel)


def first(pointer):
    return ir.Address(pointer, ir.const(ir.I32, 0))


def run(kernel, *x):
    x, y = np.array(x, np.int32), np.zeros(len(x), np.int32)
    from_ir(kernel)[1, 1](x, y)
    return x.tolist(), y.tolist()


def frame(kernel, depth=8):
    """How many numbers of each type a frame holds."""
    stacks = filter(recursion.is_stack, ir.allocations(kernel.body))
    return {stack.type.element: stack.count // depth for stack in stacks}


def test_a_frame_holds_only_what_is_needed_after_a_call(device):
    p = Program(ir.I32)
    (n,) = p.enter()
    halved = p.b.apply("mul", p.b.convert(n, ir.F32), 0.5)
    left = p.call(p.b.apply("sub", n, 1))
    right = p.call(p.b.apply("sub", n, p.b.apply("add", p.b.convert(halved, ir.I32), 1)))
    kernel = p.kernel(p.b.apply("add", left, right))
    # The first call keeps `n` and `halved`, and the second `left`, where `n` was.
    assert frame(kernel) == {ir.I32: 2, ir.F32: 1}

    def f(n):
        return 1 if n < 1 else f(n - 1) + f(n - n // 2 - 1)

    assert run(kernel, 7)[1] == [f(7)]
    with pytest.raises(gb.KernelError, match="`f` goes past a depth of 8: raise the depth"):
        run(kernel, 8)


@pytest.mark.long
@pytest.mark.parametrize("unit", [ir.I32, ir.U8])
def test_a_pointer_is_kept_as_its_array_and_its_offset(every_device, unit):
    pointer = ir.Pointer(ir.I32, ir.Space.GLOBAL)
    p = Program(ir.I32, pointer, pointer)
    n, a, b = p.enter(p.x, p.y)
    moved = p.b.apply("reinterpret", a, result=ir.Pointer(unit, ir.Space.GLOBAL))
    moved = p.b.apply("reinterpret", p.b.apply("advance", moved, 4 // unit.size), result=pointer)
    result = p.call(p.b.apply("sub", n, 1), b, moved)
    p.b.store(first(moved), n)
    assert run(p.kernel(result), 5, 0, 0, 0) == ([5, 5, 3, 1], [1, 4, 2, 0])


@pytest.mark.parametrize("is_kept", [True, False])
def test_a_local_array_is_repeated_only_if_it_lasts_through_a_call(cpu, is_kept):
    p, own = Program(ir.I32), ir.Allocation("own", ir.Pointer(ir.I32, ir.Space.LOCAL), 3)
    p.function.allocations.add(own)
    (n,) = p.enter()
    p.b.store(first(own), n)
    early = p.b.load(first(own))
    result = p.call(p.b.apply("sub", n, 1))
    kernel = p.kernel(p.b.apply("mul", result, p.b.load(first(own)) if is_kept else early))
    assert [a.count for a in ir.allocations(kernel.body) if a.name == "own"] == [3 + 21 * is_kept]
    assert run(kernel, 6)[1] == [720]


def test_a_barrier_and_too_large_a_stack_are_refused():
    for depth, operation, message in ((8, "barrier", "a barrier"), (40_000, "fence", "256 KiB")):
        p = Program(ir.I32)
        (n,) = p.enter()
        p.b.perform(operation)
        result = p.call(p.b.apply("sub", n, 1))
        with pytest.raises(recursion.Refused, match=message):
            p.kernel(p.b.apply("add", result, n), depth)
