"""Writes parallel loops that hold inner loops or scans, or that permute axes, for the strategies.

Every value is a small whole number, so that a sum is exact in any order.
"""

import random
from dataclasses import dataclass

KINDS = "rows", "columns", "ragged", "boxes", "flat", "line", "product", "rows", "boxes"
_HEAD = """\
import gpubuild as gb

Row, Grid = gb.Array[gb.{scalar}], gb.Array{rank}D[gb.{scalar}]

def then(f, g):
    return f[0] * g[0] & 255, f[1] * g[0] + g[1] & 255

@gb.kernel(index={index})
def kernel{seed}(
    x: Grid, y: Grid, w: Row, out: Row, starts: gb.Array[gb.i32], n: int, m: int
) -> gb.{scalar}:
    total = gb.{scalar}(0)
"""


@dataclass(frozen=True)
class Program:
    seed: int
    kind: str
    scalar: str
    source: str
    order: tuple[int, ...] = ()
    """For boxes, the axis of `x` that each axis of `y` stands for."""

    @property
    def round(self):
        """How many earlier seeds have had each kind."""
        return self.seed // len(KINDS)

    def text(self):
        return self.source


class _Writer:
    def __init__(self, rng, kind, scalar):
        self.rng, self.kind, self.scalar = rng, kind, scalar
        self.known = ["w[i % 3]"]
        self.writes = False

    def element(self, array, j="j"):
        places = {"columns": f"{j}, i", "ragged": f"0, {j}", "line": f"0, {j}"}
        return f"{array}[{places.get(self.kind, f'i, {j}')}]"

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
        counts += ["(i * 37) % (m + 1)", "range(max(int(w[i % 3]), -m), m)"] * (self.kind == "rows")
        count = "range(starts[i], starts[i + 1])" if self.kind == "ragged" else rng.choice(counts)
        head, kept = f"for j in gb.forall({count}):", f"{name} % 5"
        value = self.value()
        plain = ["sum", "sum", "max", "where", "count", "map", "map", "both"]
        plain += ["key", "first", "ordered max"]
        match rng.choice([*plain, "scan", "scan", "compaction", "combine"]):
            case "key":
                lines = [f"{name} = w[0]", head, f"    if abs(c := {value}) > abs({name}):"]
                lines.append(f"        {name} = c")
            case "first":
                lines = [f"{name} = -1", head, f"    if {name} < 0 and {value} > 3:"]
                lines.append(f"        {name} = j")
                kept = f"gb.{self.scalar}({name} % 5)"
            case "ordered max":
                head = head.replace("gb.forall", "" if count.startswith("range") else "range")
                lines = [f"{name} = w[1]", head, f"    {name} = max({name}, {value} - 4)"]
            case "scan":
                step = rng.choice([f"{name} += {value}", f"{name} = max({name}, {value})"])
                pair = [f"    {step}", f"    {self.element('y')} = {name} % 7"]
                lines = [
                    f"{name} = w[2]",
                    head,
                    *pair[:: 1 if self.writes else rng.choice([1, -1])],
                ]
                self.writes = True
            case "compaction" if self.kind in ("rows", "line") and "-m" not in count:
                keep = f"    if (c := {self.element('x')}) > {rng.choice(self.known)}:"
                lines = [
                    f"{name} = 0",
                    head,
                    keep,
                    f"        y[i, {name}] = c",
                    f"        {name} += 1",
                ]
                kept, self.writes = f"gb.{self.scalar}({name} % 5)", True
            case "combine":
                item = f"(gb.i32({value}) & 6 | 1, gb.i32(j & 7))"
                lines = [f"{name} = gb.i32(1), gb.i32(2)", head]
                lines.append(f"    {name} = gb.combine(then, {name}, {item})")
                kept = f"gb.{self.scalar}({name}[1] % 5)"
            case "sum":
                lines = [f"{name} = {zero}", head, f"    {name} += {value}"]
            case "max":
                pair = ", ".join(rng.sample([name, value], 2))
                lines = [f"{name} = w[1]", head, f"    {name} = max({pair})"]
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

    def line(self):
        """The same loops, as outermost ones."""
        lines = [line for number in range(3) for line in self.inner(number)]
        return ["i = 0", *lines, f"total += {' + '.join(self.known)}"]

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


def _boxes(rng, order, scalar):
    """A loop over all four axes, or over some, with nests of loops over the others."""
    outer = sorted(rng.sample(range(4), rng.choice([1, 1, 2, 2, 4, 4, 4])))

    def head(axes):
        extents = ", ".join(f"x.shape[{k}]" for k in axes)
        return f"for {', '.join('abcd'[k] for k in axes)} in gb.forall({extents}):"

    def value():
        return "x[a, b, c, d]" + rng.choice(["", "", f" + w[{rng.choice('abcd')}]"])

    store = f"y[{', '.join('abcd'[k] for k in order)}] {rng.choice(['=', '+='])} {value()}"
    if not (inner := [k for k in range(4) if k not in outer]):
        return [head(outer), f"    {store}"]
    step = rng.choice(
        [
            [f"v += {value()}"],
            [f"if (e := {value()}) > best:", f"    best, v = e, gb.{scalar}({'abcd'[inner[0]]})"],
        ]
    )
    lines = [f"best = v = gb.{scalar}(0)", head(inner), *(f"    {line}" for line in step)]
    lines += rng.choice([[head(inner), f"    {store} + v % 5"], ["total += v % 5"]])
    return [head(outer), *(f"    {line}" for line in lines)]


def _product(rng, scalar):
    """One or two products of parts of `x`, each over `m` terms, and an epilogue."""
    wide = "f32" if scalar == "f16" else scalar

    def total(name):
        flipped = rng.random() < 0.3
        a, b = (
            ("x[k, i]", "x[k, j]") if flipped else ("x[i, k]", rng.choice(["x[j, k]", "x[k, j]"]))
        )
        a = a if scalar == "f16" or rng.random() < 0.7 else f"({a} - w[k])"
        head = f"for k in gb.forall({rng.choice(['m', 'm', 'range(1, m)'])}):"
        step = f"    {name} {rng.choice('++-')}= gb.{wide}({a}) * gb.{wide}({b})"
        return [f"{name} = gb.{wide}({rng.choice(['0', 'w[j]'])})", head, step]

    lines = total("v")
    if rng.random() < 0.3:
        lines += *total("u"), "v -= u"
    lines.append(f"y[{rng.choice(['i, j', 'j, i'])}] {rng.choice(['=', '+='])} gb.{scalar}(v % 7)")
    if rng.random() < 0.3:
        lines.append(f"total = max(total, gb.{scalar}(v % 101))")
    if rng.random() < 0.25:
        lines[:0] = "if j > i:", "    continue"
    return ["for i, j in gb.forall(n, n - 3):", *(f"    {line}" for line in lines)]


def generate(seed):
    rng, order = random.Random(seed), ()
    kind = KINDS[seed % len(KINDS)]
    scalar = rng.choice(["f32", "f32", "f64", "i32"])
    if kind == "boxes":
        order = rng.choice([(0, 1, 2, 3), (0, 1, 2, 3), (0, 2, 3, 1), (0, 2, 1, 3), (1, 0, 3, 2)])
        lines = _boxes(rng, order, scalar)
    elif kind == "product":
        lines = _product(rng, scalar := rng.choice(["f16", "f32", "f64"]))
    elif kind == "line":
        lines = _Writer(rng, kind, scalar).line()
    else:
        lines = _flat(rng) if kind == "flat" else _Writer(rng, kind, scalar).body()
    index, rank = rng.choice(["int", "int", "gb.i64"]), 4 if order else 2
    head = _HEAD.format(scalar=scalar, seed=seed, index=index, rank=rank)
    text = head + "".join(f"    {line}\n" for line in [*lines, "return total"])
    return Program(seed, kind, scalar, text, order)
