"""Random functions of two integers, which use every statement that a kernel may."""

import random

NAMES = ("a", "b", "c", "d")


class Writer:
    """Writes one function. Its loops end, and its values stay small."""

    def __init__(self, seed, marker="pass"):
        self.random = random.Random(seed)
        self.marker = marker
        self.loops = 0

    def pick(self, *choices):
        return self.random.choice(choices)

    def value(self, depth=2):
        if depth == 0 or self.random.random() < 0.3:
            return self.pick(*NAMES, *NAMES, "0", "1", "3", "-2")
        x, y = self.value(depth - 1), self.value(depth - 1)
        return self.pick(
            f"({x} {self.pick('+', '-', '^', '&', '|')} {y})",
            f"({x} {self.pick('//', '%')} {self.pick('2', '3', '-4', '5')})",
            f"({x} if {self.condition(depth - 1)} else {y})",
            f"({x} {self.pick('and', 'or')} {y})",
            f"{self.pick('min', 'max', 'nearer')}({x}, {y})",
            f"({x}, {y}, 7)[{self.pick(*NAMES)} % 3]",
            f"({self.pick(*NAMES)} := {x} % 17)",
        )

    def condition(self, depth=2):
        x, y, z = (self.value(max(depth - 1, 0)) for _ in range(3))
        simple = self.pick(
            f"{x} {self.pick('<', '>=', '==', '!=')} {y}",
            f"{x} < {y} <= {z}",
            f"{x} {self.pick('in', 'not in')} (1, {y}, 4)",
            f"{x} & 1",
            self.pick(*NAMES, *NAMES, "YES", "NO"),
        )
        if depth == 0 or self.random.random() < 0.5:
            return simple
        other = self.condition(depth - 1)
        return self.pick(f"not {other}", f"({simple} and {other})", f"({simple} or {other})")

    def block(self, depth, in_loop):
        lines = [
            line for _ in range(self.pick(1, 1, 2, 3)) for line in self.statement(depth, in_loop)
        ]
        if depth < 3 and self.random.random() < 0.3:
            jumps = ("break", "continue") * 2 if in_loop else ()
            lines.append(self.pick(f"return {self.value(1)}", *jumps))
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop):
        x, y = self.random.sample(NAMES, 2)
        if depth == 0 or self.random.random() < 0.35:
            return [
                self.pick(
                    f"{x} = {self.value()} % 101",
                    f"{x} = ({x} * 3 + {y} + 1) % 53",
                    f"{x}, {y} = {y}, {x}",
                    f"{x} -= 1; {y} += 2",
                    f"assert {self.condition(1)} or {x} < 99999, f'{{{x}}}'".replace(":=", "+"),
                    self.marker,
                )
            ]
        kind = self.pick("if", "if", "if", "for", "while", "forever", "match")
        if kind == "if":
            lines = [f"if {self.condition()}:", *self.block(depth - 1, in_loop)]
            if self.random.random() < 0.3:
                lines += [f"elif {self.condition()}:", *self.block(depth - 1, in_loop)]
        elif kind == "match":
            lines = [f"match {self.value(1)} % 4:"]
            for pattern in ("0", "1 | 3", self.pick("_", f"2 if {self.condition(0)}")):
                body = self.block(depth - 1, in_loop)
                lines += [f"    {line}" for line in (f"case {pattern}:", *body)]
            return lines
        else:
            lines = self.loop(kind, x, y, depth)
        if self.random.random() < 0.4:
            lines += ["else:", *self.block(depth - 1, in_loop)]
        return lines

    def loop(self, kind, x, y, depth):
        self.loops += 1
        fuel, body = f"fuel{self.loops}", self.block(depth - 1, True)
        if kind == "for":
            header = self.pick(
                f"{x} in range({y} % 4)",
                f"{x} in range({x} % 7, {y} % 7, {self.pick('2', '-1', '-3', f'{y} % 2 * 3 - 1')})",
                f"{x} in reversed(range({y} % 3, 5, 2))",
                f"{x} in ({y}, 2)",
                f"{x}, {y} in enumerate(range({x} % 3, 4))",
            )
            return [f"for {header}:", *body]
        if kind == "while":
            return [
                f"{fuel} = 4",
                f"while ({fuel} := {fuel} - 1) and ({self.condition(1)}):",
                *body,
            ]
        stop = [f"    {fuel} -= 1", f"    if {fuel} < 0:", "        break"]
        return [f"{fuel} = 3", "while True:", *stop, *body]


def module(seeds, marker="pass"):
    """The text of a module whose `FUNCTIONS` are one for each seed."""
    lines = [
        "import gpubuild as gb",
        "YES, NO = True, 0",
        "def nearer(x, y):",
        "    if abs(x) < abs(y):",
        "        return x",
        "    return y",
    ]
    for seed in seeds:
        body = Writer(seed, marker).block(3, False)
        lines += [f"def f{seed}(a, b):", "    c, d = 1, a - b", *body]
        lines.append("    return a + 3 * b + 5 * c + 7 * d")
    lines += [
        f"FUNCTIONS = ({''.join(f'f{seed}, ' for seed in seeds)})",
        "@gb.kernel",
        "def run(a: gb.Array[int], b: gb.Array[int], out: gb.Array2D[int]):",
        "    i = gb.global_idx.x",
        "    if i < len(a):",
        "        for k, function in enumerate(FUNCTIONS):",
        "            out[i, k] = function(a[i], b[i])",
    ]
    return "\n".join(lines) + "\n"
