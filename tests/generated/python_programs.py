"""Writes random Python kernels. Every variable keeps one type, so CPython can run them too."""

import math
import re
from dataclasses import dataclass, replace

from .python_expressions import INTEGERS, NARROW, STORED, Expressions
from .tree import Node

SLOTS = 48

_FEATURES = {
    "forall": 0.08,
    "records": 0.15,
    "tuples": 0.2,
    "helpers": 0.2,
    "local arrays": 0.15,
    "rows of four": 0.25,
    "atomics": 0.15,
    "barriers": 0.25,
    "warps": 0.25,
    "jumps": 0.5,
    "long loops": 0.25,
    "guard": 0.5,
    "two axes": 0.25,
}
"""The chance that a program may have each."""

ATOMICS = ("add", "max", "min", "xor", "or", "and")

HEADER = f"""\
import math
from typing import NamedTuple
import numpy as np
import gpubuild as gb

Row = NamedTuple("Row", [{", ".join(f'("{t}", gb.{t})' for t in STORED)}])
Pair = NamedTuple("Pair", [("n", gb.i32), ("x", gb.f32)])
TABLE = np.arange(7, dtype=np.int32) ** 3 - 30
"""

PARAMETERS = {
    "rows": "gb.Array[Row]",
    **{f"column_{kind}": f"gb.Array[gb.{kind}]" for kind in STORED},
    "ints": "gb.Array2D[gb.i64]",
    "words": "gb.Array2D[int]",
    "reals": "gb.Array2D[gb.f64]",
    "data": "gb.Array[int]",
    "own": "gb.Array2D[gb.i16]",
    "totals": "gb.Array2D[gb.u32]",
    "given": "Row",
    "count": "int",
    "steps": "int",
    "width": "int",
    "height": "int",
}


@dataclass(frozen=True)
class Program:
    seed: int
    grid: tuple
    block: tuple
    is_forall: bool
    """Whether it is called without the grid, and loops over as many points."""
    helpers: tuple
    body: tuple
    uses: frozenset = frozenset()

    @property
    def extents(self):
        return tuple(blocks * each for blocks, each in zip(self.grid, self.block, strict=True))

    def parameters(self):
        words = set(re.findall(r"\w+", "\n".join(_lines(self.body, ""))))
        return [name for name in PARAMETERS if name in words]

    def helper_text(self):
        return "\n".join(_lines(self.helpers, ""))

    def body_text(self):
        return "\n".join(_lines(self.body, ""))

    def text(self):
        parameters = ", ".join(f"{name}: {PARAMETERS[name]}" for name in self.parameters())
        kernel = Node("def", bodies=((f"def kernel({parameters}):", self.body),))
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


class _Writer(Expressions):
    def __init__(self, seed):
        super().__init__(seed, _FEATURES)
        if "forall" in self.uses:
            self.uses -= {"barriers", "warps", "guard"}
        if "two axes" in self.uses:
            self.grid = self.pick((2, 2), (4, 4), (3, 5))
            self.block_shape = self.pick(
                *[(2, 2), (3, 2)] if self.grid[0] > 2 else [(8, 4), (5, 7)]
            )
        else:
            shapes = [(2, 1), (5, 7), (4, 32), (2, 32), (2, 40), (1, 64), (2, 64)]
            self.grid, self.block_shape = ((n, 1) for n in self.pick(*shapes))
        self.threads = math.prod(self.block_shape)

    def log(self, kind, value):
        slot = self.number() % SLOTS
        if kind[0] == "f":
            return Node("line", f"reals[{slot}, i] = {value}")
        if kind == "i32" and "wide logs" not in self.uses:
            return Node("line", f"words[{slot}, i] = {value}")
        return Node("line", f"ints[{slot}, i] = gb.i64({value})")

    def simple(self, place):
        kind = self.pick(*self.types)
        name, v = self.variable(kind), self.value
        makers = [
            *[lambda: f"{name} = {v(kind)}"] * 3,
            lambda: self.update(kind, name, self.pick("+", "-", "*"), v(kind, 2)),
            lambda: f"{name} = {v(kind, 0)}",
            lambda: f"{kind}_a, {kind}_b = {kind}_b, {v(kind, 1)}",
        ]
        if self.in_kernel:
            makers += self.effects(kind)
            if place.whole_block:
                makers.append(lambda: f"level = gb.i32(level + {self.uniform()}) % 5")
        logged = [self.log(kind, name)] if self.in_kernel and self.chance(0.7) else []
        return [Node("line", self.choose(*makers)), *logged, *self.assertions()]

    def assertions(self):
        """None, one that holds, or one that may not."""
        name, pick = f"{self.risks.pick(*self.types)}_a", self.risks.pick
        if self.dares():
            tests = f"{name} != {pick(0, 7, 99)}", f"i32_b < {pick(30, 10**6)}", "i32_a % 64"
            return [Node("line", f"assert {pick(*tests)} {pick('and', 'or')} {pick(*tests)}")]
        holds = f"assert 0 <= i32_b % 5 < 5 and (i32_a != 3 or {name} == {name} or i32_a > 2)"
        return [Node("line", holds)] * self.risks.chance(0.05)

    def effects(self, kind):
        """Makers of statements that change memory, a tuple or a reduction."""
        v, narrow, atomic = self.value, self.pick(*NARROW), self.pick(*ATOMICS)
        by_feature = {
            "rows of four": [
                lambda: f"own[i, {self.index(4)}] {self.pick('=', '+=')} {v('i32', 2)}",
                lambda: "; ".join(
                    f"own[i, {k}] = own[i, {3 - k}] + {v('i32', 0)}" for k in range(4)
                ),
            ],
            "local arrays": [
                lambda: f"cells[{self.index(3)}] {self.pick('=', '^=')} {v('i32', 2)}"
            ],
            "tuples": [lambda: f"pair = Pair({v('i32', 2)}, {v('f32', 2)})"],
            "atomics": [
                lambda: (
                    f"gb.atomic_{atomic}(totals, ({ATOMICS.index(atomic)}, {self.index(3)}), "
                    f"{v('u32', 2)})"
                )
            ],
            "forall": [
                lambda: f"total {self.pick('+', '-')}= {v('i32', 2)}",
                lambda: f"least = min(least, {v('i64', 1)})",
                lambda: f"if (seen := {v('i32', 1)}) > most: most, where = seen, i",
                lambda: f"totals[0, {self.index(3)}] += {v('u32', 1)}",
            ],
        }
        return [
            lambda: f"{self.cell(narrow)} = {v('i32', 2)}; {self.cell(kind)} = {v(kind, 1)}",
            *(make for name, some in by_feature.items() if name in self.uses for make in some * 2),
        ]

    def long_loop(self, place):
        """A loop that loads at every turn, which compilers unroll, hoist from and tile."""
        name, kind = f"k{self.number()}", self.pick(*self.types)
        heads = ["range(steps)"] * 3 + ["range(1, steps + 1, 2)", "range(t % 3, steps)", "range(5)"]
        if "forall" not in self.uses and self.chance(0.25):
            head, load = "range(i, len(data), width * height)", f"data[{name}]"
        else:
            head = self.pick(*heads)
            self.counters.append(name)
            load = self.pick(self.walk(), self.wrapping("i32", f"{self.walk()} * {self.walk()}"))
        total = self.pick(self.variable(kind), self.variable(kind), self.cell(kind))
        body = [Node("line", self.update(kind, total, "+", f"gb.{kind}({load})"))]
        if self.chance(0.4):
            body += self.block(replace(place, depth=0, in_loop=True, whole_block=False), 1)
        self.counters = [other for other in self.counters if other != name]
        return [Node("for", bodies=((f"for {name} in {head}:", tuple(body)),), parts=(name, head))]

    def collective(self, place):
        kind = self.pick(*self.types)
        whole = self.pick(*(each for each in self.types if each in INTEGERS))
        shuffle = self.pick("shuffle", "shuffle_up", "shuffle_down", "shuffle_xor")
        choices = [
            (kind, shuffle, (self.value(kind, 1), self.pick("1", "5", "level", self.below(32)))),
            (whole, "warp_sum", (self.value(whole, 1),)),
            (whole, self.pick("ballot", "warp_any", "warp_all"), (self.condition(1),)),
        ]
        if place.whole_block and "barriers" in self.uses:
            choices = choices * ("warps" in self.uses)
            choices.append((whole, "block_sum", (self.value(whole, 1),)))
            if self.chance(0.5):
                lines = [f"tile[t] = {self.value('i32', 2)}", "gb.barrier()"]
                lines += [f"i32_a = tile[{self.index(self.threads)}]", "gb.barrier()"]
                return [
                    Node("lines", "; ".join(lines), parts=tuple(lines)),
                    self.log("i32", "i32_a"),
                ]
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
            target = self.variable("i32")
            first = self.pick(self.update("i32", target, "+", name), f"{target} = {name}")
            body = (Node("line", first), *body)
        bodies = [(opening, body), *[("else:", self.block(otherwise))] * self.chance(0.35)]
        start = [Node("needed", f"{name} = {bound} % 5")] if kind == "while" else []
        return [*start, Node(kind, bodies=tuple(bodies), parts=parts)]

    def block(self, place, size=None):
        nodes = []
        together = "warps" in self.uses or ("barriers" in self.uses and place.whole_block)
        for _ in range(size or self.pick(1, 1, 2)):
            if place.depth and self.chance(0.5):
                nodes += self.compound(place)
            elif self.in_kernel and together and self.chance(0.45):
                nodes += self.collective(place)
            elif "jumps" in self.uses and self.chance(0.3):
                nodes.append(self.jump(place))
            else:
                nodes += self.simple(place)
        return tuple(nodes)

    def jump(self, place):
        word = self.pick("return", *["break", "continue"] * 2 * place.in_loop)
        if self.in_kernel and "forall" in self.uses:
            word = "continue"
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
        start = [
            Node("line", f"{t}_{own} = {self.conversion(t, kind, given)}")
            for t in self.types
            for own, kind, given in zip("ab", kinds[1:], "xy", strict=True)
        ]
        body = self.block(_Place(1, kinds[0], whole_block=False), 2)
        body = (*start, *body, Node("return", f"return {self.value(kinds[0], 1)}"))
        self.helpers.append((name, *kinds))
        return Node("def", bodies=((f"def {name}(x, y):", body),))

    def opening(self):
        """The lines that every other statement may rely on."""
        if "forall" in self.uses:
            lines = ["i = y * width + x" if "two axes" in self.uses else "x, y = i, gb.i32(0)"]
            lines += ["t = i % 40"]
        else:
            lines = ["x, y = gb.global_idx.x, gb.global_idx.y", "i, t = x, gb.thread_idx.x"]
            if "two axes" in self.uses:
                lines[1] = (
                    "i, t = y * width + x, gb.thread_idx.y * gb.block_dim.x + gb.thread_idx.x"
                )
        lines += ["level = given.u8 % 5"]
        lines += ["pair = Pair(t, given.f32)"] * ("tuples" in self.uses)
        lines += ["cells = gb.local(gb.u8, 3)"] * ("local arrays" in self.uses)
        if "barriers" in self.uses:
            lines += [f"tile = gb.shared(gb.i32, {self.threads})", "tile[t] = t", "gb.barrier()"]
        nodes = [Node("needed", line) for line in lines]
        if "guard" in self.uses:
            head = "x >= width - 1 or y >= height" if "two axes" in self.uses else "i >= count"
            body = (Node("return", "return"),)
            nodes.append(Node("if", bodies=((f"if {head}:", body),), parts=(head,)))
        starts = (f"{t}_a, {t}_b = {self.cell(t)}, given.{t}" for t in self.types)
        return [*nodes, *(Node("needed", line) for line in starts)]

    def kernel(self):
        self.in_kernel, is_forall = True, "forall" in self.uses
        depth, size = self.pick(
            *[(0, 3), (1, 2), (1, 2), (1, 3)] * 3, (2, 2), (2, 2), (2, 4), (3, 4)
        )
        place = _Place(depth, in_loop=is_forall, whole_block=not is_forall)
        body = [*self.opening(), *self.block(place, size)]
        if "long loops" in self.uses:
            body += self.long_loop(place)
        body += [self.log(t, f"{t}_{which}") for t in self.types for which in "ab"]
        if not is_forall:
            return tuple(body)
        head = (
            "y, x in gb.forall(height, width)"
            if "two axes" in self.uses
            else "i in gb.forall(count)"
        )
        start = "total, least, most, where = given.i32, gb.i64(9), gb.i32(0), gb.i32(-1)"
        results = enumerate(("total", "least", "most", "where"), SLOTS)
        return (
            Node("needed", start),
            Node("needed", bodies=((f"for {head}:", tuple(body)),)),
            *(Node("line", f"ints[{slot}, 0] = gb.i64({name})") for slot, name in results),
        )


def generate(seed):
    writer = _Writer(seed)
    helpers = [writer.helper() for _ in range(writer.pick(1, 1, 2) * ("helpers" in writer.uses))]
    body = writer.kernel()
    is_forall = "forall" in writer.uses
    return Program(
        seed,
        writer.grid,
        writer.block_shape,
        is_forall,
        tuple(helpers),
        body,
        frozenset(writer.uses),
    )
