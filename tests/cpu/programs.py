"""Random kernels with divergent control flow, whose results do not depend on scheduling."""

import random

from cpu.harness import HERE
from gpubuild import ir
from gpubuild.analysis import divergent_barriers

TABLE_SIZE = 1024
MAX_THREADS = 128
OUTPUTS = 4
LOCAL_SIZE = 4


def random_kernel(seed, warps=False, barriers=False):
    """A kernel of (table, out, n), which obeys the rule for barriers."""
    rng = random.Random(seed)
    while True:
        kernel = _Writer(rng, warps, barriers).kernel(f"random{seed}")
        if not divergent_barriers(kernel):
            return kernel


class _Writer:
    def __init__(self, rng, warps, barriers):
        self.rng, self.warps, self.barriers = rng, warps, barriers
        self.b = ir.Builder(HERE)
        self.parameters = (
            ir.pointer_parameter("table", ir.I32),
            ir.pointer_parameter("out", ir.I32),
            ir.value_parameter("n", ir.I32),
        )
        self.table, self.out, self.n = (p.slots[0] for p in self.parameters)
        self.shared = ir.Allocation("shared", ir.Pointer(ir.I32, ir.Space.SHARED), MAX_THREADS)
        self.local = ir.Allocation("local", ir.Pointer(ir.I32, ir.Space.LOCAL), LOCAL_SIZE)
        self.jumps = []
        self.budget = 22
        # Without this, the kernel sees only its place in the grid, and its blocks may merge.
        self.sees_block = warps or barriers or rng.random() < 0.6

    def kernel(self, name):
        b = self.b
        x, y = b.global_idx("x"), b.global_idx("y")
        self.thread = b.apply("add", b.apply("mul", y, b.global_dim("x")), x)
        self.plain = [self.n, b.apply("block_idx.y"), b.apply("block_dim.x")]
        self.varied = [x, y, self.thread]
        if self.sees_block:
            tx, ty = b.apply("thread_idx.x"), b.apply("thread_idx.y")
            self.in_block = b.apply("add", b.apply("mul", ty, b.apply("block_dim.x")), tx)
            self.plain.append(b.apply("block_idx.x"))
            self.varied += [b.apply("shr", x, 5), b.apply("and", x, 63)]
            self.varied += [
                tx,
                tx,
                ty,
                b.apply("lane"),
                b.apply("shr", tx, 5),
                b.apply("rem", tx, 32),
            ]
        self.counters = [b.variable(self.rng.choice(self.plain)) for _ in range(2)]
        self.variables = [b.variable(self.rng.choice(self.varied + self.plain)) for _ in range(3)]
        self.flag = b.variable(ir.TRUE)
        self.cursor = b.variable(self.table)
        b.zero(self.local)
        if self.barriers:
            b.store(ir.Address(self.shared, self.in_block), x)
            b.perform("barrier")
        while self.budget > 0 and not b.ended:
            self.statement(0)
        self.record()
        return ir.Kernel(name, self.parameters, b.finish(), HERE)

    def record(self):
        """Mix every variable into this thread's output."""
        b = self.b
        place = ir.Address(
            self.out,
            b.apply("add", b.apply("mul", self.thread, OUTPUTS), self.rng.randrange(OUTPUTS)),
        )
        total = b.load(place)
        for variable in self.rng.sample(self.counters + self.variables, 4):
            total = b.apply("add", b.apply("mul", total, 31), b.read(variable))
        b.store(place, total)

    def value(self, plain, depth=2):
        """With `plain`, one made only of what starts out uniform."""
        b, rng = self.b, self.rng
        kind = rng.random()
        if depth == 0 or kind < 0.3:
            leaves = self.counters * 2 + self.plain + [ir.const(ir.I32, rng.randrange(-3, 9))]
            leaf = rng.choice(leaves if plain else leaves + self.variables * 3 + self.varied)
            return b.read(leaf) if isinstance(leaf, ir.Variable) else leaf
        a = self.value(plain, depth - 1)
        if kind < 0.55:
            return b.apply(
                rng.choice(["add", "sub", "add", "xor", "min"]), a, self.value(plain, depth - 1)
            )
        if kind < 0.63:
            return b.apply(rng.choice(["mul", "shl", "shr"]), a, rng.randrange(4))
        if kind < 0.68:
            return b.apply("select", self.condition(plain, 0), a, self.value(plain, depth - 1))
        if kind < 0.72:
            # Where 32 bits wrap between two lanes, the wider value is not affine.
            wide = b.convert(b.convert(b.apply("sub", a, 9), ir.U32), ir.I64)
            return b.convert(b.apply("shr", wide, 3), ir.I32)
        if kind < 0.8 or (kind < 0.88 and plain):
            return b.load(ir.Address(self.table, b.apply("and", a, TABLE_SIZE - 1)))
        if plain:
            return a
        if kind < 0.84:
            index = b.apply("mul", rng.choice(self.varied[:2]), rng.choice([1, 1, -1, 2, -3]))
            return b.load(ir.Address(b.read(self.cursor), b.apply("add", index, 500)))
        if kind < 0.88:
            return b.load(ir.Address(self.local, b.apply("and", a, LOCAL_SIZE - 1)))
        return self.across_warp(a) if self.warps else a

    def across_warp(self, a):
        b, rng = self.b, self.rng
        operation = rng.choice(
            ["ballot", "warp_sum", "shuffle", "shuffle_up", "shuffle_down", "shuffle_xor"]
        )
        if operation == "ballot":
            return b.convert(b.apply("ballot", b.apply("eq", b.apply("and", a, 1), 0)), ir.I32)
        if operation == "warp_sum":
            return b.apply(operation, a)
        return b.apply(operation, a, self.value(rng.random() < 0.7, 0))

    def condition(self, plain, depth=1):
        b, rng = self.b, self.rng
        if not plain and rng.random() < 0.1:
            return b.read(self.flag)
        if rng.random() < 0.5:
            pair = [self.value(plain, depth), self.value(plain, 0)]
            if not plain and rng.random() < 0.4:
                # A bounds test, at times across the place where the index wraps.
                shift = rng.choice([0, -20, 2**31 - 20])
                pair = [b.apply("add", x, shift) for x in (self.varied[0], self.value(True, 0))]
                scalar = rng.choice([ir.I32, ir.U32])
                pair = [b.convert(x, scalar) for x in rng.sample(pair, 2)]
            return b.apply(rng.choice(["lt", "le", "gt", "ge"]), *pair)
        return b.apply("eq", b.apply("and", self.value(plain, depth), rng.choice([1, 2, 3, 16])), 0)

    def body(self, depth):
        for _ in range(self.rng.randrange(1, 4)):
            if self.budget > 0:
                self.statement(depth)

    def jump(self):
        if self.jumps and self.rng.random() < 0.85:
            kind, label = self.rng.choice(self.jumps)
            kind(label)
        else:
            self.record()
            self.b.return_()

    def statement(self, depth):
        b, rng = self.b, self.rng
        self.budget -= 1
        kind = rng.random() * (1 if depth < 4 else 0.55)
        plain = rng.random() < (0.7 if self.barriers else 0.4)
        if kind < 0.1:
            b.write(rng.choice(self.counters), self.value(True))
        elif kind < 0.16 and self.barriers:
            self.exchange()
        elif kind < 0.3:
            b.write(rng.choice(self.variables), self.value(plain))
        elif kind < 0.33:
            b.write(self.flag, self.condition(plain))
        elif kind < 0.36:
            b.write(
                self.cursor, b.apply("advance", self.table, b.apply("and", self.value(plain), 63))
            )
        elif kind < 0.39:
            index = b.apply("and", self.value(plain), LOCAL_SIZE - 1)
            b.store(ir.Address(self.local, index), self.value(plain))
        elif kind < 0.43:
            self.record()
        elif kind < 0.55:
            with b.when(self.condition(plain)):
                self.jump()
        elif kind < 0.75:
            self.branch(plain, depth + 1)
        elif kind < 0.83:
            with b.block() as label:
                self.jumps.append((b.leave, label))
                self.body(depth + 1)
                self.jumps.pop()
        elif kind < 0.88 and depth < 2:
            self.leaping_loop(plain)
        else:
            self.loop(plain, depth + 1)

    def leaping_loop(self, plain):
        """A loop whose step is known only at run time, in which gangs take turns."""
        b, variable = self.b, self.rng.choice(self.variables)
        stop = b.apply("add", b.apply("and", self.value(plain), 15), 10)
        with b.count(stop) as k:
            index = b.apply("add", b.apply("mul", k, self.n), self.varied[0])
            b.write(
                variable, b.apply("add", b.read(variable), b.load(ir.Address(self.table, index)))
            )
            self.statement(4)

    def branch(self, plain, depth):
        b, rng = self.b, self.rng
        with b.when(self.condition(plain)):
            self.body(depth)
            if rng.random() < 0.25:
                self.jump()
        if rng.random() < 0.6:
            with b.otherwise():
                self.body(depth)
                if rng.random() < (0.25 if self.jumps else 0.05):
                    self.jump()

    def loop(self, plain, depth):
        b = self.b
        start = self.value(plain, 0)
        turns = b.apply("and", self.value(plain or self.rng.random() < 0.5, 1), 3)
        stop = b.apply("add", start, b.apply("add", turns, 1))
        counter = b.variable(start)
        with b.loop() as label:
            index = b.read(counter)
            with b.when(b.apply("eq", index, stop)):
                b.leave(label)
            b.write(counter, b.apply("add", index, 1))
            visible = self.counters if plain else self.variables
            visible.append(b.variable(index))
            self.jumps += [(b.leave, label), (b.repeat, label)]
            if self.barriers and self.rng.random() < 0.5:
                self.exchange()
            self.body(depth)
            del self.jumps[-2:]
            visible.pop()
        if self.rng.random() < 0.5:
            b.write(self.rng.choice(self.variables), b.read(counter))

    def exchange(self):
        b, variable = self.b, self.rng.choice(self.variables)
        if self.rng.random() < 0.4:
            b.write(self.rng.choice(self.counters), b.apply("block_sum", b.read(variable)))
            return
        threads = b.apply("mul", b.apply("block_dim.x"), b.apply("block_dim.y"))
        other = b.apply("rem", b.apply("add", self.in_block, self.rng.randrange(1, 50)), threads)
        b.store(ir.Address(self.shared, self.in_block), b.read(variable))
        b.perform("barrier")
        b.write(variable, b.load(ir.Address(self.shared, other)))
        b.perform("barrier")
