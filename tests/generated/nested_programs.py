"""Writes parallel loops that hold inner loops, or that permute axes, for the loop strategies.

Every value is a small whole number, so that a sum is exact in any order.
"""

import random
from dataclasses import dataclass

_HEAD = """\
import gpubuild as gb

Row, Matrix = gb.Array[gb.{scalar}], gb.Array2D[gb.{scalar}]

@gb.kernel(index={index})
def kernel{seed}(
    x: Matrix, y: Matrix, w: Row, out: Row, starts: gb.Array[gb.i32], n: int, m: int
) -> gb.{scalar}:
    total = gb.{scalar}(0)
"""


@dataclass(frozen=True)
class Program:
    seed: int
    kind: str
    scalar: str
    source: str

    def text(self):
        return self.source


class _Writer:
    def __init__(self, rng, kind, scalar):
        self.rng, self.kind, self.scalar = rng, kind, scalar
        self.known = ["w[i % 3]"]
        self.writes = False

    def element(self, array, j="j"):
        return {"columns": f"{array}[{j}, i]", "ragged": f"{array}[0, {j}]"}.get(
            self.kind, f"{array}[i, {j}]"
        )

    def value(self):
        terms = [self.element("x"), "w[j]", f"gb.{self.scalar}(j & 3)", *self.known]
        if self.writes:
            terms += self.element("y"), self.element("y")
        a, b = self.rng.choice(terms), self.rng.choice([self.element("x"), *terms])
        return self.rng.choice([a, f"({a} + {b})", f"({a} - {b})", f"max({a}, {b})"])

    def inner(self, number):
        """The lines of one inner loop, with the code that uses its result."""
        rng, name, zero = self.rng, f"v{number}", f"gb.{self.scalar}(0)"
        counts = ["m", "m", "m", "range(1, m)", "m // 2"]
        count = "range(starts[i], starts[i + 1])" if self.kind == "ragged" else rng.choice(counts)
        head, kept = f"for j in gb.forall({count}):", f"{name} % 5"
        value = self.value()
        match rng.choice(["sum", "sum", "max", "where", "count", "map", "map", "both"]):
            case "sum":
                lines = [f"{name} = {zero}", head, f"    {name} += {value}"]
            case "max":
                lines = [f"{name} = w[1]", head, f"    {name} = max({name}, {value})"]
            case "where":
                test = f"    if (c := {value}) {rng.choice(['<', '>='])} best{number}:"
                lines = [f"best{number}, {name} = w[0], -1", head, test]
                lines.append(f"        best{number}, {name} = c, j")
                kept = f"gb.{self.scalar}({name} % 5)"
            case "count":
                skip = [f"    if {self.value()} > 1:", "        continue"]
                lines = [f"{name} = {zero}", head, *skip, f"    {name} += {value}"]
            case choice:
                store = f"    {self.element('y')} {rng.choice(['=', '=', '+='])} {value}"
                self.writes = True
                if choice == "map":
                    return [head, store]
                lines = [f"{name} = {zero}", head, store, f"    {name} += {self.element('x')}"]
        self.known.append(f"k{number}")
        return [*lines, f"k{number} = {kept}"]

    def body(self):
        rng, lines = self.rng, []
        if rng.random() < 0.2:
            lines += f"if {rng.choice(['i % 4 == 1', 'w[i % 3] > 2', 'm < 9'])}:", "    continue"
        for number in range(rng.choice([1, 1, 2, 2, 3])):
            lines += self.inner(number)
            if rng.random() < 0.15:
                lines.append(f"out[i] += {self.known[-1]}")
        if rng.random() < 0.3:
            lines.append(f"total += {self.known[-1]}")
        if rng.random() < 0.8:
            lines.append(f"out[i] {rng.choice(['=', '+='])} {' + '.join(self.known)}")
        return ["for i in gb.forall(n):", *(f"    {line}" for line in lines)]


def _flat(rng):
    source = rng.choice(
        ["x[i, j]", "x[j, i]", "x[j, i] + x[i, j]", "x[j, i] - w[i]", "x[i, j] + w[j]"]
    )
    target, sign = rng.choice(["y[i, j]", "y[j, i]"]), rng.choice(["=", "+="])
    rows, columns = (rng.choice([count, count, f"range(1, {count})"]) for count in "nm")
    return [f"for i, j in gb.forall({rows}, {columns}):", f"    {target} {sign} {source} + w[j]"]


def generate(seed):
    rng = random.Random(seed)
    kind = ("rows", "columns", "ragged", "rows", "flat")[seed % 5]
    scalar = rng.choice(["f32", "f32", "f64", "i32"])
    lines = _flat(rng) if kind == "flat" else _Writer(rng, kind, scalar).body()
    head = _HEAD.format(scalar=scalar, seed=seed, index=rng.choice(["int", "int", "gb.i64"]))
    return Program(
        seed, kind, scalar, head + "".join(f"    {s}\n" for s in [*lines, "return total"])
    )
