"""Runs the kernels of `programs` with NumPy, a whole block at a time.

It also checks what the analyses claim: each stride, and that who skips a barrier reaches none.
"""

import itertools

import numpy as np

from gpubuild import ir

_FUNCTIONS = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "not": np.invert,
    "ctz": np.vectorize(lambda a: (int(a) & -int(a)).bit_length() - 1 if a else 32),
    "flat_index": lambda row, extent, column: row * extent + column,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "rem": np.fmod,
    "min": np.minimum,
    "eq": np.equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "select": np.where,
    "convert": lambda a: a,
    "advance": lambda pointer, index: pointer + 4 * index.astype(np.int64),
}
_SOURCES = {
    "shuffle": lambda lane, n: n % 32,
    "shuffle_up": np.subtract,
    "shuffle_down": np.add,
    "shuffle_xor": np.bitwise_xor,
}


def interpret(kernel, grid, block, table, out, n, machine=None):
    uniformity = ir.analyse_uniformity(kernel)
    for x, y in itertools.product(range(grid[0]), range(grid[1])):
        (machine or Block)(kernel, uniformity, grid, block, (x, y, 0), table, out, n)


class Block:
    def __init__(self, kernel, uniformity, grid, block, index, table, out, n):
        self.uniformity, self.size = uniformity, block[0] * block[1]
        self.threads = threads = np.arange(self.size)
        self.x, self.y = threads % block[0], threads // block[0]
        self.positions = {"thread_idx.x": self.x, "thread_idx.y": self.y, "lane": threads % 32}
        for name, values in (("grid_dim", grid), ("block_dim", block), ("block_idx", index)):
            self.positions |= {f"{name}.{axis}": v for axis, v in zip("xyz", values, strict=True)}
        self.table, self.arrays = table, {kernel.slots[1]: out}
        self.values = {slot: np.zeros(self.size, np.int64) for slot in kernel.slots[:2]}
        self.values[kernel.slots[2]] = np.full(self.size, n, np.int32)
        self.waiting = {}
        self.skipped = np.zeros(self.size, bool)
        self.body(kernel.body, ~self.skipped)

    def get(self, value):
        if isinstance(value, ir.Const):
            return np.full(self.size, value.value, value.type.dtype)
        return self.values.get(value, np.zeros(self.size, np.int64))

    def define(self, temp, values, active):
        dtype = np.int64 if isinstance(temp.type, ir.Pointer) else temp.type.dtype
        self.values[temp] = values = np.broadcast_to(values, self.size).astype(dtype)
        self.check_claim(temp, values, active)

    def check_claim(self, temp, values, active):
        dtype = values.dtype
        claim = self.uniformity.of(temp)
        rest = (values - (claim.x or 0) * self.x - (claim.y or 0) * self.y).astype(dtype)
        groups = (claim.x is None) * self.x + (claim.y is None) * 1000 * self.y
        pairs = set(zip(groups[active].tolist(), rest[active].tolist(), strict=True))
        assert len(pairs) == len({group for group, _ in pairs}), f"{claim} is wrong"

    def place(self, address, active):
        base, index = address.base, self.get(address.index) + self.get(address.base) // 4
        if isinstance(base, ir.Allocation):
            array = self.arrays.setdefault(base, np.zeros(base.count * self.size, np.int32))
            if base.type.space is ir.Space.LOCAL:
                index = index + self.threads * base.count
            return array, np.where(active, index, 0)
        return self.arrays.get(base, self.table), np.where(active, index, 0)

    def body(self, body, active):
        for statement in body:
            if active.any():
                active = self.statement(statement, active)
        return active

    def statement(self, s, active):
        match s:
            case ir.Apply():
                result = self.apply(s.operation, [self.get(v) for v in s.operands], active)
                if s.result:
                    self.define(s.result, result, active)
            case ir.Read():
                self.define(s.result, self.get(s.variable), active)
            case ir.Write():
                self.values[s.variable] = np.where(active, self.get(s.value), self.get(s.variable))
            case ir.Load():
                array, index = self.place(s.address, active)
                self.define(s.result, array[index], active)
            case ir.Store():
                array, index = self.place(s.address, active)
                array[index[active]] = self.get(s.value)[active]
            case ir.If():
                passed = self.get(s.condition)
                return self.body(s.then, active & passed) | self.body(s.otherwise, active & ~passed)
            case ir.Block():
                return self.body(s.body, active) | self.waiting.pop((s.label, ir.Break), False)
            case ir.Loop():
                while active.any():
                    active = self.body(s.body, active)
                    active = active | self.waiting.pop((s.label, ir.Continue), False)
                return active | self.waiting.pop((s.label, ir.Break), False)
            case ir.Break() | ir.Continue():
                self.waiting[s.label, type(s)] = active | self.waiting.get(
                    (s.label, type(s)), False
                )
                return active & False
            case ir.Return():
                return active & False
        return active

    def apply(self, operation, operands, active):
        if operation in ("barrier", "block_sum"):
            assert not (self.skipped & active).any(), (
                "a thread skipped a barrier and reached another"
            )
            self.skipped = ~active
            return operands and operands[0][active].sum()
        warp, lane = np.divmod(self.threads, 32)
        if operation in ("ballot", "warp_sum"):
            terms = operands[0].astype(np.int64) << (lane if operation == "ballot" else 0)
            return np.add.reduceat(terms * active, np.arange(0, self.size, 32))[warp]
        if operation in _SOURCES:
            source = _SOURCES[operation](lane, operands[1].astype(np.int64))
            thread = np.clip(warp * 32 + source, 0, self.size - 1)
            present = (thread // 32 == warp) & (thread % 32 == source) & active[thread]
            return np.where(present, operands[0][thread], operands[0])
        if not operands:
            return self.positions[operation]
        return _FUNCTIONS[operation.removesuffix("_nowrap")](*operands)
