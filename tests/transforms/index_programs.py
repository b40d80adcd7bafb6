"""Random kernels that are nothing but index arithmetic and checks, and an interpreter for them."""

import contextlib
import itertools
import random

from gpubuild import ir

EDGES = (2**31 - 1, 2**31 - 2, -(2**31), 2**30, 46341, 65536, -65536)


class Program(ir.Builder):
    """Its operations are spelled as Python's and C#'s frontends spell them."""

    def __init__(self, seed):
        super().__init__(ir.Location("program"))
        self.random, self.lines = random.Random(seed), itertools.count(1)
        self.arrays = [ir.array_parameter(name, ir.I32) for name in "ab"]
        scalars = [ir.value_parameter(name, ir.I32) for name in "nm"]
        self.wraps = self.random.random() < 0.5
        thread = self.apply("thread_idx.x")
        start = self.apply("mul", self.apply("block_idx.x"), self.apply("block_dim.x"))
        values = [p.slots[-1] for p in (*self.arrays, *scalars)]
        values += [thread, self.apply("add", start, thread)]
        self.variables = [self.variable(self.pick(values)) for _ in range(2)]
        self.statements(values, 3, [])
        self.kernel = ir.Kernel("k", (*self.arrays, *scalars), self.finish(), self.location)

    def pick(self, values):
        if self.random.random() < 0.25:
            return ir.const(ir.I32, self.random.choice([0, 0, 1, 1, 2, 3, 4, -1, -2, 2**30]))
        return values[-1 - min(int(self.random.expovariate(0.3)), len(values) - 1)]

    def fails_unless(self, condition):
        self.location = ir.Location("program", next(self.lines))
        self.check(condition, "failed")

    def ring(self, name, a, b):
        result = self.apply(name, a, b)
        if not self.wraps and name == "mul":
            sign = self.apply("shr", result, 31)
            self.fails_unless(self.apply("eq", self.apply("mul_high", a, b), sign))
        elif not self.wraps:
            second = self.apply("xor", b, result if name == "add" else a)
            signs = self.apply("and", self.apply("xor", a, result), second)
            self.fails_unless(self.apply("ge", signs, 0))
        return result

    def unsigned(self, name, a, b):
        return self.apply(name, self.convert(a, ir.U32), self.convert(b, ir.U32))

    def floor(self, name, a, b):
        remainder = self.apply("rem", a, b)
        opposed = self.apply("lt", self.apply("xor", remainder, b), 0)
        up = self.apply("and", self.apply("ne", remainder, 0), opposed)
        up = self.random.choice([up, self.apply("lt", remainder, 0)])
        if name == "%":
            return self.apply("select", up, self.apply("add", remainder, b), remainder)
        if self.random.random() < 0.5:
            return self.apply("sub", self.apply("quot", a, b), self.convert(up, ir.I32))
        sign = self.apply("shr", a, 31)
        quotient = self.unsigned("quot", self.apply("xor", a, sign), b)
        return self.apply("xor", self.convert(quotient, ir.I32), sign)

    def element(self, values):
        base, extent = self.random.choice(self.arrays).slots
        index = self.pick(values)
        if self.random.random() < 0.5:
            moved = self.apply("add", index, extent)
            index = self.apply("select", self.apply("lt", index, 0), moved, index)
        self.fails_unless(self.unsigned("lt", index, extent))
        return ir.Address(base, index)

    def condition(self, values):
        a, b, roll = self.pick(values), self.pick(values), self.random.random()
        if roll < 0.15:
            name = self.random.choice(["and", "or"])
            return self.apply(name, self.condition(values), self.condition(values))
        name = self.random.choice(["lt", "lt", "lt", "le", "gt", "ge", "ge", "eq", "ne"])
        return self.unsigned(name, a, b) if roll < 0.25 else self.apply(name, a, b)

    def value(self, values):
        a, b = self.pick(values), self.pick(values)
        others = "min max and or xor shl shr quot rem % // abs not select load read read wide bit"
        match name := self.random.choice(["add", "sub", "mul"] * 5 + others.split()):
            case "add" | "sub" | "mul":
                return self.ring(name, a, b)
            case "%" | "//":
                return self.floor(name, a, b)
            case "abs" | "not":
                return self.apply(name, a)
            case "select":
                return self.apply(name, self.condition(values), a, b)
            case "load":
                return self.load(self.element(values))
            case "read":
                return self.read(self.random.choice(self.variables))
            case "bit":
                return self.convert(self.condition(values), ir.I32)
            case "wide":
                scalar = self.random.choice([ir.I64, ir.U32, ir.U64])
                name = self.random.choice(["add", "sub", "mul", "shr", "quot", "rem", "min"])
                result = self.apply(name, self.convert(a, scalar), self.convert(b, scalar))
                return self.convert(
                    self.convert(result, self.random.choice([ir.U8, scalar])), ir.I32
                )
        return self.apply(name, a, b)

    def statements(self, values, depth, labels):
        values = list(values)
        for _ in range(self.random.randint(2, 6)):
            roll = self.random.random()
            if roll < 0.3:
                values.append(self.value(values))
            elif roll < 0.52:
                self.store(self.element(values), self.pick(values))
            elif roll < 0.56:
                self.fails_unless(self.condition(values))
            elif roll < 0.66:
                variable = self.random.choice(self.variables)
                name = self.random.choice(["add", "add", "sub", "mul"])
                step = self.ring(name, self.read(variable), self.pick(values))
                self.write(variable, self.random.choice([step, step, self.pick(values)]))
                values.append(self.read(variable))
            elif roll < 0.75:
                with self.when(self.condition(values)):
                    ways = [self.return_, lambda: self.fails_unless(ir.FALSE)]
                    ways += [lambda k=k: self.leave(k) for k in labels]
                    self.random.choice(ways + [lambda k=k: self.repeat(k) for k in labels])()
            elif depth and roll < 0.87:
                with self.when(self.condition(values)):
                    self.statements(values, depth - 1, labels)
                if self.random.random() < 0.4:
                    with self.otherwise():
                        self.statements(values, depth - 1, labels)
            elif depth:
                self.counted(values, depth, labels)

    def counted(self, values, depth, labels):
        counter, limit = self.variable(self.pick(values)), self.pick(values)
        step = self.random.choice([ir.const(ir.I32, k) for k in (1, 1, 2, 4)] + [self.pick(values)])
        name, test = self.random.choice(
            [("add", "ge"), ("add", "ge"), ("add", "gt"), ("sub", "lt")]
        )
        with self.loop() as label:
            index = self.read(counter)
            with self.when(self.apply(test, index, limit)):
                self.leave(label)
            inner = [*values, self.read(self.random.choice(self.variables)), index]
            self.statements(inner, depth - 1, [*labels, label])
            self.write(counter, self.ring(name, index, step))


def launch(chance):
    """Values for a program's slots, and a number of blocks and of threads."""

    def number(low, high):
        return chance.choice(EDGES) if chance.random() < 0.12 else chance.randint(low, high)

    most = chance.choice([4, 12, 200])
    a, b = (min(abs(number(0, most)), 2**31 - 1) for _ in "ab")
    return [0, a, 1, b, number(-2, 6), number(-2, 6)], chance.randint(1, 3), chance.randint(1, 4)


class _Ended(Exception):
    pass


def run(kernel, slots, positions):
    """What one thread does, up to a limit: its accesses, and then the line of a failed check."""
    known, events, turns = dict(zip(kernel.slots, slots, strict=True)), [], itertools.count()

    def value(operand):
        return operand.value if isinstance(operand, ir.Const) else known[operand]

    def body(statements):
        for s in statements:
            jump = None
            match s:
                case ir.Apply(temp, name, ()):
                    known[temp] = positions[name]
                case ir.Apply(temp, name, operands):
                    given = [ir.Const(operand.type, value(operand)) for operand in operands]
                    known[temp] = ir.fold(name, given, temp.type).value
                case ir.Read(temp, variable):
                    known[temp] = known[variable]
                case ir.Write(variable, operand):
                    known[variable] = value(operand)
                case ir.Load(temp, address):
                    known[temp] = (0, 3, -1, 1, 2**31 - 1, 2, -5)[value(address.index) % 7]
                case ir.Store(address, operand):
                    events.append((value(address.base), value(address.index), value(operand)))
                case ir.Check(condition) if not value(condition):
                    events.append(s.location.line)
                    raise _Ended
                case ir.If(condition, then, otherwise):
                    jump = body(then if value(condition) else otherwise)
                case ir.Block(label, inner):
                    jump = body(inner)
                    jump = None if jump and jump.label is label else jump
                case ir.Loop(label, inner):
                    while not jump or (isinstance(jump, ir.Continue) and jump.label is label):
                        if next(turns) > 40:
                            raise _Ended
                        jump = body(inner)
                    jump = None if jump.label is label else jump
                case ir.Return():
                    raise _Ended
                case ir.Break() | ir.Continue():
                    jump = s
            if jump:
                return jump
        return None

    with contextlib.suppress(_Ended):
        body(kernel.body)
    return events
