"""Writes random Python kernels. Every variable keeps one type, so CPython can run them too."""

from dataclasses import dataclass, replace

from .tree import Dice, Node

INTEGERS = ("i32", "u32", "i64", "u64")
FLOATS = ("f32", "f64")
TYPES = (*INTEGERS, *FLOATS)
NARROW = ("i8", "u8", "i16", "u16")
STORED = (*TYPES, *NARROW, "f16")
SLOTS = 48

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

HEADER = f"""\
import math
from typing import NamedTuple
import numpy as np
import gpubuild as gb

Row = NamedTuple("Row", [{", ".join(f'("{t}", gb.{t})' for t in STORED)}])
Pair = NamedTuple("Pair", [("n", gb.i32), ("x", gb.f32)])
TABLE = np.arange(7, dtype=np.int32) ** 3 - 30
"""

PARAMETERS = (
    "rows: gb.Array[Row], ints: gb.Array2D[gb.i64], reals: gb.Array2D[gb.f64], "
    "data: gb.Array[int], own: gb.Array2D[gb.i16], totals: gb.Array[gb.u32], given: Row"
)


@dataclass(frozen=True)
class Program:
    seed: int
    threads: int
    helpers: tuple
    body: tuple

    def helper_text(self):
        return "\n".join(_lines(self.helpers, ""))

    def text(self):
        kernel = Node("def", bodies=((f"def kernel({PARAMETERS}):", self.body),))
        lines = [HEADER, self.helper_text(), "@gb.kernel(exact=True)", *_lines([kernel], "")]
        return "\n".join(lines) + "\n"


def _lines(body, indent):
    if not body:
        yield f"{indent}pass"
    for node in body:
        if node.text:
            yield indent + node.text
        for opening, inner in node.bodies:
            yield indent + opening
            yield from _lines(inner, indent + "    ")


@dataclass(frozen=True)
class _Place:
    """Where a statement stands."""

    depth: int
    returns: str = ""
    """A helper's result type."""
    in_loop: bool = False
    whole_block: bool = True
    """Whether all the threads that have not returned get here together."""
    may_jump: bool = True


class _Writer(Dice):
    def __init__(self, seed):
        super().__init__(seed)
        self.threads = self.pick(1, 7, 32, 40, 64)
        self.types = sorted({"i32", *self.random.sample(TYPES, 2)})
        self.helpers, self.in_kernel = [], False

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
        return self.pick("given.u8", "given.i16", "gb.block_idx.x", "level", "data[3]", "len(data)")

    def leaf(self, kind):
        choices = [f"gb.{kind}({self.literal(kind)})"]
        choices += [self.variable(kind)] * 5 if kind in self.types else []
        choices += [f"gb.{kind}({self.variable(self.pick(*self.types))})"]
        if self.in_kernel:
            choices += [f"rows[i].{kind}", f"given.{kind}"]
            choices += ["pair.x"] * (kind == "f32")
            if kind == "i32":
                choices += ["t", "i", "pair.n", self.uniform(), f"rows[i].{self.pick(*NARROW)}"]
        return self.pick(*choices)

    def value(self, kind, depth=2):
        if depth <= 0 or self.chance(0.15):
            return self.leaf(kind)
        v, less = self.value, depth - 1
        left, right = self.random.sample(self.pick(*_PAIRS[kind]), 2)
        signs = ["+", "-", "*", "+", "*", "//", "%"]
        signs += ["/"] * 2 if kind[0] == "f" else ["&", "|", "^", "<<", ">>"]
        sign, other = self.pick(*signs), self.pick(*self.types, "f16")
        makers = [
            *[lambda: f"({v(left, less)} {sign} {v(right, less)})"] * 4,
            lambda: f"({v(kind, less)} {sign} {self.right_literal(kind, sign)})",
            lambda: f"({self.literal(kind)} {sign} {v(kind, less)})",
            lambda: f"gb.{kind}({v(other, less)})",
            lambda: f"({v(kind, less)} if {self.condition(less)} else {v(kind, less)})",
            lambda: f"({v(kind, less)} {self.pick('and', 'or')} {v(kind, less)})",
            lambda: f"{self.pick('min', 'max')}({v(kind, less)}, {v(kind, less)})",
            lambda: f"{self.pick('abs', '-')}({v(kind, less)})",
            lambda: f"({v(kind, less)} * ({self.condition(less)}))",
            lambda: f"({v(kind, less)}, {v(kind, less)})[{self.below(2)}]",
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
            makers += [lambda: f"(~{v(kind, less)})", lambda: f"({v(kind, less)}) ** 2"]
        if kind == "i32":
            makers += [
                lambda: f"(+gb.{self.pick(*NARROW)}({v(other, less)}))",
                lambda: f"TABLE[{self.below(7)}]",
            ]
        if kind == "i32" and self.in_kernel:
            makers += [
                lambda: f"data[{self.below('len(data)')}]",
                lambda: f"data[i + {self.pick('1', '2', 'level', 't', 'level * 2')}]",
                lambda: f"own[i, {self.below(4)}]",
                lambda: f"cells[{self.below(3)}]",
            ]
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
        return f"({self.uniform()} + {self.uniform()}) % 3 != {self.pick(0, 1, 2)}"

    def log(self, kind, value):
        slot = self.number() % SLOTS
        if kind[0] == "f":
            return Node("line", f"reals[i, {slot}] = {value}")
        return Node("line", f"ints[i, {slot}] = gb.i64({value})")

    def simple(self, place):
        kind = self.pick(*self.types)
        name, v = self.variable(kind), self.value
        makers = [
            *[lambda: f"{name} = {v(kind)}"] * 3,
            lambda: f"{name} {self.pick('+', '-', '*')}= {v(kind, 2)}",
            lambda: f"{name} = {v(kind, 0)}",
            lambda: f"{kind}_a, {kind}_b = {kind}_b, {v(kind, 1)}",
        ]
        if self.in_kernel:
            narrow = self.pick(*NARROW)
            makers += [
                lambda: f"own[i, {self.below(4)}] {self.pick('=', '+=')} {v('i32', 2)}",
                lambda: f"cells[{self.below(3)}] {self.pick('=', '^=')} {v('i32', 2)}",
                lambda: f"rows[i].{narrow} = {v('i32', 2)}; rows[i].{kind} = {v(kind, 1)}",
                lambda: f"pair = Pair({v('i32', 2)}, {v('f32', 2)})",
                lambda: f"gb.atomic_add(totals, {self.below(3)}, {v('u32', 2)})",
            ]
            if place.whole_block:
                makers.append(lambda: f"level = (level + {self.uniform()}) % 5")
        logged = [self.log(kind, name)] if self.in_kernel and self.chance(0.7) else []
        return [Node("line", self.choose(*makers)), *logged]

    def collective(self, place):
        kind = self.pick(*self.types)
        whole = self.pick(*(each for each in self.types if each in INTEGERS))
        shuffle = self.pick("shuffle", "shuffle_up", "shuffle_down", "shuffle_xor")
        choices = [
            (kind, shuffle, (self.value(kind, 1), self.pick("1", "5", "level", self.below(32)))),
            (whole, "warp_sum", (self.value(whole, 1),)),
            (whole, self.pick("ballot", "warp_any", "warp_all"), (self.condition(1),)),
        ]
        if place.whole_block:
            choices.append((whole, "block_sum", (self.value(whole, 1),)))
            if self.chance(0.4):
                lines = [f"tile[t] = {self.value('i32', 2)}", "gb.barrier()"]
                lines += [f"i32_a = tile[{self.below(self.threads)}]", "gb.barrier()"]
                return [Node("lines", "; ".join(lines), parts=tuple(lines)), self.log("i", "i32_a")]
        kind, operation, operands = self.pick(*choices)
        name = self.variable(kind)
        text = f"{name} = gb.{kind}(gb.{operation}({', '.join(operands)}))"
        return [
            Node("collective", text, parts=(name, kind, operation, operands)),
            self.log(kind, name),
        ]

    def compound(self, place):
        """Under a uniform condition barriers are allowed, and then no lane may jump past one."""
        uniform = self.in_kernel and place.whole_block and self.chance(0.35)
        inner = replace(place, depth=place.depth - 1, whole_block=uniform)
        kind, otherwise = self.pick("if", "if", "for", "while"), inner
        if kind == "if":
            head = self.uniform_condition() if uniform else self.condition()
            opening, parts = f"if {head}:", (head,)
        else:
            inner = replace(inner, in_loop=True, may_jump=not uniform)
            name, bound = f"k{self.number()}", self.uniform() if uniform else self.value("i32", 1)
            if kind == "for":
                step = self.pick("1", "2", "-1", "-3", f"{bound} % 2 * 3 - 1")
                span = self.pick(f"{bound} % 4", f"{bound} % 5, {self.pick(-2, 0, 3, 6)}, {step}")
                head = self.pick("range({})", "range({})", "reversed(range({}))").format(span)
                opening, parts = f"for {name} in {head}:", (name, head)
            else:
                head = f"({name} := {name} - 1) > 0"
                head += "" if uniform else f" and ({self.condition(1)})"
                opening, parts = f"while {head}:", (head,)
        body = self.block(inner)
        if kind == "for":
            body = (Node("line", f"{self.variable('i32')} {self.pick('+=', '=')} {name}"), *body)
        bodies = [(opening, body), *[("else:", self.block(otherwise))] * self.chance(0.35)]
        start = [Node("needed", f"{name} = {bound} % 5")] if kind == "while" else []
        return [*start, Node(kind, bodies=tuple(bodies), parts=parts)]

    def block(self, place, size=None):
        nodes = []
        for _ in range(size or self.pick(1, 1, 2, 3)):
            if place.depth and self.chance(0.4):
                nodes += self.compound(place)
            elif self.in_kernel and self.chance(0.2):
                nodes += self.collective(place)
            elif self.chance(0.2):
                nodes.append(self.jump(place))
            else:
                nodes += self.simple(place)
        return tuple(nodes)

    def jump(self, place):
        word = self.pick("return", *["break", "continue"] * 2 * place.in_loop)
        head = self.condition(1)
        if word == "return":
            head = f"({head}) and {self.below(4)} == 1"
        elif not place.may_jump:
            word, head = (
                (word, self.uniform_condition()) if place.whole_block else ("return", "False")
            )
        value = f" {self.value(place.returns, 1)}" if place.returns and word == "return" else ""
        body = (*self.simple(replace(place, whole_block=False)), Node(word, word + value))
        return Node("if", bodies=((f"if {head}:", body),), parts=(head,))

    def helper(self):
        name, kinds = f"helper{self.number()}", [self.pick(*self.types) for _ in range(3)]
        start = [Node("line", f"{t}_a, {t}_b = gb.{t}(x), gb.{t}(y)") for t in self.types]
        body = self.block(_Place(2, kinds[0], whole_block=False), 2)
        body = (*start, *body, Node("return", f"return {self.value(kinds[0], 1)}"))
        self.helpers.append((name, *kinds))
        return Node("def", bodies=((f"def {name}(x, y):", body),))


def generate(seed):
    writer = _Writer(seed)
    helpers = [writer.helper() for _ in range(writer.pick(0, 0, 1, 2))]
    writer.in_kernel = True
    lines = [
        "t, i, level = gb.thread_idx.x, gb.global_idx.x, given.u8 % 5",
        "pair, cells = Pair(t, given.f32), gb.local(gb.u8, 3)",
        f"tile = gb.shared(gb.i32, {writer.threads})",
        "tile[t] = t",
        "gb.barrier()",
        *(f"{t}_a, {t}_b = rows[i].{t}, given.{t}" for t in writer.types),
    ]
    ending = [writer.log(t, f"{t}_{which}") for t in writer.types for which in "ab"]
    body = (
        *(Node("needed", line) for line in lines),
        *writer.block(_Place(writer.pick(1, 2, 2, 3)), 4),
        *ending,
    )
    return Program(seed, writer.threads, tuple(helpers), body)
