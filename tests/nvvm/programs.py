"""Random kernels whose results do not depend on the order in which threads run."""

import random

import numpy as np

from gpubuild import ir
from gpubuild.transforms import simplify

CELLS = 4
INPUT = 1024
SHARED = 128
"""The most threads in a block."""


def arguments(seed, threads):
    """Two inputs, a few cells for each thread, a tally, and two sizes."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(-50, 50, (2, INPUT), np.int32)
    n, m = int(rng.choice([0, 3, 8, 16, 21, 40])), int(rng.integers(threads // 2, threads + 9))
    return [a.copy(), b.copy(), np.zeros(threads * CELLS, np.int32), np.zeros(8, np.int32), n, m]


def program(seed):
    return _Writer(seed).kernel()


class _Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.name = f"program{seed}"
        self.b = b = ir.Builder(ir.Location("generated", 1))
        self.arrays = [ir.array_parameter(name, ir.I32) for name in ("a", "b", "out", "tally")]
        self.sizes = [ir.value_parameter(name, ir.I32) for name in "nm"]
        self.n, self.m = (size.slots[0] for size in self.sizes)
        self.x, self.y = b.global_idx("x"), b.global_idx("y")
        self.me = b.apply("add", b.apply("mul", self.y, b.global_dim("x")), self.x)
        row = b.apply("mul", b.apply("thread_idx.y"), b.apply("block_dim.x"))
        self.thread = b.apply("add", row, b.apply("thread_idx.x"))
        self.threads = b.apply("mul", b.apply("block_dim.x"), b.apply("block_dim.y"))
        self.cells = [b.apply("add", b.apply("mul", self.me, CELLS), k) for k in range(CELLS)]
        self.values = [self.x, self.y, self.thread, self.n, b.apply("block_idx.x")]
        self.variables = [b.variable(self.random.choice(self.values)) for _ in range(3)]
        self.counters, self.blocks, self.loops = [], [], []
        self.warps, self.barriers = (self.random.random() < 0.3 for _ in range(2))
        self.jumps = self.random.choice([0, 0, 0.2, 0.4])

    def kernel(self):
        b = self.b
        if self.barriers:
            for _ in range(2):
                self.exchange()
                self.body(1, may_return=False)
        if self.random.random() < 0.6:
            with b.when(b.apply("ge", self.me, self.m)):
                b.return_()
        self.body(3)
        if self.barriers and self.random.random() < 0.6:
            self.last_barrier()
        total = ir.const(ir.I32, 0)
        for variable in self.variables:
            total = b.apply("add", b.apply("mul", total, 31), b.read(variable))
        b.store(self.cell(0), b.apply("add", total, b.load(self.cell(0))))
        kernel = ir.Kernel(self.name, (*self.arrays, *self.sizes), b.finish(), b.location)
        ir.verify(kernel)
        return simplify(kernel)

    def cell(self, k):
        return ir.Address(self.arrays[2].slots[0], self.cells[k])

    def value(self, depth=2):
        b, pick, roll = self.b, self.random.choice, self.random.random()
        if depth == 0 or roll < 0.2:
            return pick([*self.values, *self.counters, ir.const(ir.I32, pick([1, 2, 5, -7]))])
        if roll < 0.4:
            return b.read(pick(self.variables))
        if roll < 0.7:
            index = b.apply("and", self.value(depth - 1), INPUT // 2 - 1)
            if self.counters and roll < 0.6:
                index = b.apply("add", pick([index, self.n, 0]), self.counters[-1])
            return b.load(ir.Address(pick(self.arrays[:2]).slots[0], index))
        name = pick(["add", "sub", "mul", "xor", "min", "quot", "shr"])
        return b.apply(name, self.value(depth - 1), self.value(depth - 1))

    def condition(self):
        depth = self.random.choice([0, 0, 1, 2])
        name = self.random.choice(["lt", "ge", "ne", "gt"])
        return self.b.apply(name, self.value(depth), self.value(depth))

    def update(self, value):
        b, variable = self.b, self.random.choice(self.variables)
        b.write(variable, b.apply("add", b.apply("mul", b.read(variable), 3), value))

    def body(self, depth, may_return=True):
        b, pick = self.b, self.random.choice
        for _ in range(self.random.randint(1, 3)):
            roll = self.random.random()
            if depth and roll < 0.25:
                self.loop(depth, may_return)
            elif depth and roll < 0.45:
                with b.when(self.condition()):
                    self.body(depth - 1, may_return)
                with b.otherwise():
                    if self.random.random() < 0.5:
                        self.body(depth - 1, may_return)
            elif depth and roll < 0.5:
                with b.block() as label:
                    self.blocks.append(label)
                    self.body(depth - 1, may_return)
                    self.blocks.pop()
            elif roll < 0.62:
                cell = self.cell(self.random.randrange(CELLS))
                b.store(cell, b.apply("add", b.load(cell), self.value()))
            elif roll < 0.66:
                slot = b.apply("and", self.value(), 7)
                b.atomic("add", ir.Address(self.arrays[3].slots[0], slot), self.value())
            elif roll < 0.85 and self.warps:
                self.warp_operation()
            else:
                self.update(self.value())
            jumps = [ir.Break(label, b.location) for label in self.blocks + self.loops]
            jumps += [ir.Continue(label, b.location) for label in self.loops]
            jumps += [ir.Return((), b.location)] * may_return
            if jumps and self.random.random() < self.jumps:
                with b.when(self.condition()):
                    b.emit(pick(jumps))

    def loop(self, depth, may_return):
        """Its counter stays in 0 to 64."""
        b, pick = self.b, self.random.choice
        few = b.apply("and", self.value(1), 15)
        step = pick([1, 1, 2, b.apply("add", b.apply("and", self.m, 3), 1)])
        downwards = self.random.random() < 0.2
        limit = pick([self.n, self.n, few, ir.const(ir.I32, 40)])
        counter = b.variable(limit if downwards else pick([ir.const(ir.I32, 0)] * 3 + [few]))
        with b.loop() as label:
            k = b.read(counter)
            ended = b.apply("lt", k, 0) if downwards else b.apply(pick(["ge", "gt"]), k, limit)
            with b.when(ended):
                b.leave(label)
            b.write(counter, b.apply("sub" if downwards else "add", k, step))
            self.counters.append(k), self.loops.append(label)
            self.body(min(depth - 1, pick([0, 0, 2])), may_return)
            self.counters.pop(), self.loops.pop()

    def warp_operation(self):
        b = self.b
        name = self.random.choice(
            ["shuffle", "shuffle_up", "shuffle_down", "shuffle_xor", "ballot", "warp_sum"]
        )
        if name == "ballot":
            self.update(b.convert(b.apply(name, self.condition()), ir.I32))
        elif name == "warp_sum":
            self.update(b.apply(name, self.value()))
        else:
            self.update(b.apply(name, self.value(), self.value(1)))

    def exchange(self):
        b = self.b
        shared = ir.Allocation("shared", ir.Pointer(ir.I32, ir.Space.SHARED), SHARED)
        with b.count(b.apply("add", b.apply("and", self.n, 1), 1)) as turn:
            b.store(ir.Address(shared, self.thread), b.apply("add", self.value(), turn))
            b.perform("barrier")
            other = b.apply("rem", b.apply("and", self.value(), 255), self.threads)
            self.update(b.load(ir.Address(shared, other)))
            b.perform("barrier")
        if self.random.random() < 0.4:
            self.update(b.apply("block_sum", self.value()))

    def last_barrier(self):
        """Threads that skip it go on to more work, and to warp operations with the others."""
        b = self.b
        with b.when(self.condition()), b.count(b.apply("and", self.value(1), 3)):
            self.update(b.apply("block_sum", self.value()))
        self.warp_operation()
