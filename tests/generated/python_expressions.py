"""Writes the expressions of random Python kernels."""

from .tree import Dice

INTEGERS = ("i32", "u32", "i64", "u64")
FLOATS = ("f32", "f64")
TYPES = (*INTEGERS, *FLOATS)
NARROW = ("i8", "u8", "i16", "u16")
STORED = (*TYPES, *NARROW, "f16")

# For each type, the pairs of operand types that combine to it.
_PAIRS = {
    "i32": [("i32", "i32")],
    "u32": [("u32", "u32")],
    "i64": [("i64", "i64"), ("i64", "i32"), ("i32", "u32"), ("u32", "i64")],
    "u64": [("u64", "u64"), ("u64", "u32")],
    "f16": [("f16", "f16")],
    "f32": [("f32", "f32"), ("f32", "f32"), ("f32", "i32"), ("u64", "f32"), ("f16", "f32")],
    "f64": [("f64", "f64"), ("f64", "f32"), ("i64", "f64")],
}


_RISKS = {"faults": 0.3, "overflow": 0.35, "small inputs": 0.3, "wide logs": 0.5}
"""More features, and their chances. Only the first two can make a program fail."""


class Expressions(Dice):
    """`uses` holds the features that this program may have. Few at once get each one further."""

    def __init__(self, seed, chances):
        super().__init__(seed)
        self.uses = {name for name, probability in chances.items() if self.chance(probability)}
        self.types = sorted({"i32", *self.random.sample(TYPES, self.pick(1, 1, 2))})
        self.helpers, self.in_kernel, self.counters = [], False, []
        self.risks = Dice(f"risks {seed}")
        self.uses |= {name for name, chance in _RISKS.items() if self.risks.chance(chance)}

    def dares(self):
        """Whether to leave out the guard of an operation that can fail."""
        return "faults" in self.uses and self.risks.chance(0.15)

    def wrapping(self, kind, text):
        """Arithmetic, which says that an `int` is to wrap unless this program may overflow."""
        return f"({text})" if kind != "i32" or "overflow" in self.uses else f"gb.i32({text})"

    def update(self, kind, target, sign, value):
        if kind == "i32" and "overflow" not in self.uses:
            return f"{target} = gb.i32({target} {sign} {value})"
        return f"{target} {sign}= {value}"

    def binary(self, kind, left, sign, right, right_kind=None):
        """Without a kind, the right side is a literal that is safe."""
        if right_kind and kind[0] != "f" and not self.dares():
            if sign in ("//", "%"):
                right = f"({right} or gb.{right_kind}(3))"
            elif sign in ("<<", ">>") and right_kind[0] == "i":
                right = f"({right} & {self.risks.pick(7, 63, 2**31 - 1)})"
        return self.wrapping(kind, f"{left} {sign} {right}")

    def conversion(self, kind, source, value):
        if source[0] == "f" and kind[0] != "f" and not self.dares():
            limit = 2.0 ** (int(kind[1:]) - (kind[0] == "i"))
            value = f"min(max({-limit if kind[0] == 'i' else 0.0}, {value}), {limit * 0.75})"
        return f"gb.{kind}({value})"

    def index(self, length):
        """An index, which may count from the end."""
        if self.dares():
            return f"{self.below(f'(2 * {length} + 2)')} - {length} - 1"
        if self.risks.chance(0.6):
            return self.below(length)
        return f"{self.below(f'({self.risks.pick(1, 2)} * {length})')} - {length}"

    def cell(self, kind):
        """An input that only this thread touches."""
        return f"rows[i].{kind}" if "records" in self.uses else f"column_{kind}[i]"

    def walk(self):
        """A load that moves with a long loop: one that all, a row or a column share, or none."""
        k = self.pick(*self.counters)
        forms = ["{}", "i + {}", "y * steps + {}", "{} * width + x", "i * 2 + {}", "{} + 1"]
        return f"data[{self.pick(*forms).format(k)}]"

    def variable(self, kind):
        return f"{kind}_{self.pick('a', 'b')}"

    def literal(self, kind):
        if kind[0] == "f":
            return self.pick("0.0", "-0.0", "1.0", "0.1", "-2.5", "3", "1e4", "math.inf")
        bits = int(kind[1:]) - (kind[0] == "i")
        value = self.pick(0, 1, 2, 3, 7, 8, 31, 32, 100, 2**bits - 1, 2 ** (bits - 1))
        return f"({-value})" if kind[0] == "i" and self.chance(0.3) else str(value)

    def below(self, limit):
        return f"{self.value('i32', 1)} % {limit}"

    def uniform(self):
        positions = [] if "forall" in self.uses else ["gb.block_idx.x", "gb.grid_dim.y"]
        return self.pick("given.u8", "given.i16", "level", "data[3]", "len(data)", *positions)

    def leaf(self, kind):
        choices = [f"gb.{kind}({self.literal(kind)})"]
        choices += [self.variable(kind)] * 5 if kind in self.types else []
        source = self.pick(*self.types)
        choices += [self.conversion(kind, source, self.variable(source))]
        if self.in_kernel:
            choices += [self.cell(kind), f"given.{kind}"]
            choices += [f"gb.{kind}({self.walk()})"] * 4 if self.counters else []
            if "tuples" in self.uses:
                choices += {"f32": ["pair.x"], "i32": ["pair.n"]}.get(kind, [])
            if kind == "i32":
                choices += [self.pick("t", "x", "y"), "i", self.uniform()]
                choices += [self.cell(self.pick(*NARROW))]
        return self.pick(*choices)

    def value(self, kind, depth=2):
        if depth <= 0 or self.chance(0.15):
            return self.leaf(kind)
        v, less = self.value, depth - 1
        left, right = self.random.sample(self.pick(*_PAIRS[kind]), 2)
        signs = ["+", "-", "*", "+", "*", "//", "%"]
        signs += ["/"] * 2 if kind[0] == "f" else ["&", "|", "^", "<<", ">>"]
        sign, other = self.pick(*signs), self.pick(*self.types, "f16")

        def mixed(text):
            """An f32 with an integer may give an f64."""
            return f"gb.f32({text})" if kind == "f32" and {left, right} & {*INTEGERS} else text

        makers = [
            *[lambda: mixed(self.binary(kind, v(left, less), sign, v(right, less), right))] * 4,
            lambda: self.binary(kind, v(kind, less), sign, self.right_literal(kind, sign)),
            lambda: self.binary(kind, self.literal(kind), sign, v(kind, less), kind),
            lambda: self.conversion(kind, other, v(other, less)),
            lambda: f"({v(kind, less)} if {self.condition(less)} else {v(kind, less)})",
            lambda: f"({v(kind, less)} {self.pick('and', 'or')} {v(kind, less)})",
            lambda: f"{self.pick('min', 'max')}({v(kind, less)}, {v(kind, less)})",
            lambda: self.wrapping(kind, f"{self.pick('abs', '-')}({v(kind, less)})"),
            lambda: f"({v(kind, less)} * ({self.condition(less)}))",
            lambda: f"({v(kind, less)}, {v(kind, less)})[{self.index(2)}]",
        ]
        makers += [lambda h=h: self.call(h, less) for h in self.callable() if h[1] == kind]
        if kind[0] == "f":
            makers += [
                lambda: (
                    f"np.{self.pick('floor', 'ceil', 'trunc', 'rint', 'sqrt')}({v(kind, less)})"
                ),
                lambda: f"({v(kind, less)} + {v('i32', less)} / {v('i32', less)} * 0.5)",
            ]
        else:
            makers += [
                lambda: f"(~+{v(kind, less)})",  # The plus makes an `int` of a narrow type.
                lambda: self.wrapping(kind, f"({v(kind, less)}) ** 2"),
            ]
        if kind == "i32":
            makers += [
                lambda: f"(+{self.conversion(self.pick(*NARROW), other, v(other, less))})",
                lambda: f"TABLE[{self.index(7)}]",
                lambda: f"gb.{self.pick('popcount', 'clz')}({v(self.pick(*INTEGERS), less)})",
                lambda: f"gb.bitcast({v('u32', less)}, gb.i32)",
            ]
        if kind == "i32" and self.in_kernel:
            makers += [
                lambda: f"data[{self.index('len(data)')}]",
                lambda: f"data[i + {self.pick('1', '2', 'level', 't', 'level * 2')}]",
            ]
            makers += [lambda: f"own[i, {self.index(4)}]"] * ("rows of four" in self.uses)
            makers += [lambda: f"cells[{self.index(3)}]"] * ("local arrays" in self.uses)
        return self.choose(*makers)

    def right_literal(self, kind, sign):
        if sign in ("<<", ">>"):
            return self.pick("0", "1", "5", "31", "32", "64")
        if sign in ("//", "%", "/"):
            return self.pick("1", "2", "7", "32", *["(-1)", "(-4)"] * (kind[0] != "u"))
        return self.literal(kind)

    def callable(self):
        """Helpers seldom call each other, or the inlined kernel would be huge."""
        return self.helpers if self.in_kernel or self.chance(0.2) else []

    def call(self, helper, depth):
        name, _, first, second = helper
        return f"{name}({self.value(first, depth)}, y={self.value(second, depth)})"

    def condition(self, depth=2):
        kind, less = self.pick("i32", *self.types), depth - 1
        left, right = self.pick(*_PAIRS[kind])
        v, sign = self.value, self.pick("<", "<=", ">", ">=", "==", "!=")
        makers = [
            *[lambda: f"{v(left, less)} {sign} {v(right, less)}"] * 2,
            lambda: f"{v(kind, less)} {sign} {self.literal(kind)}",
            lambda: f"{v(kind, less)} < {v(kind, less)} {sign} {v(kind, less)}",
            lambda: f"{self.below(3)} == 0",
            lambda: f"math.{self.pick('isnan', 'isinf')}({v(self.pick(*FLOATS), less)})",
            lambda: f"{self.below(5)} in (1, {v('i32', 0)}, 4)",
        ]
        if self.in_kernel:
            makers += [lambda: f"t {sign} {self.pick('5', '32', 'level')}", self.uniform_condition]
        if depth > 0:
            makers += [
                lambda: f"not ({self.condition(less)})",
                lambda: f"({self.condition(less)} {self.pick('and', 'or')} {self.condition(less)})",
            ]
        return self.choose(*makers)

    def uniform_condition(self):
        return f"gb.i32({self.uniform()} + {self.uniform()}) % 3 != {self.pick(0, 1, 2)}"
