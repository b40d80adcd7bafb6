"""Writes `forall` loops whose iterations may conflict, and that have one sequential result.

Values stay small, so nothing overflows and float sums are exact. The plain stores to elements that
data chooses, of which any may win, all store the same.
"""

from dataclasses import dataclass

from .tree import Dice, Node

PARAMETERS = {
    **dict.fromkeys(("a", "b", "p", "q", "offsets"), "gb.Array[gb.i32]"),
    **dict.fromkeys(("f", "x"), "gb.Array[gb.f32]"),
    "g": "gb.Array2D[gb.i32]",
    "seen": "gb.Array[bool]",
    **dict.fromkeys(("n", "m", "k"), "int"),
}


@dataclass(frozen=True)
class Program:
    seed: int
    body: tuple
    checked: bool

    def text(self):
        parameters = ", ".join(f"{name}: {kind}" for name, kind in PARAMETERS.items())
        lines = [
            "import numpy as np",
            "import gpubuild as gb",
            f"@gb.kernel(checked={self.checked})",
            f"def kernel({parameters}):",
            "    total, best, where, top = 0, -5, -1, x[0]",
            *_lines(self.body, 1),
            "    for _ in gb.forall(1):",
            "        pass",
            "    return total, best, where, top",
        ]
        return "\n".join(lines) + "\n"


def _lines(body, depth):
    if not body:
        yield "    " * depth + "pass"
    for node in body:
        yield from ("    " * depth + line for line in node.text.splitlines())
        for opening, inner in node.bodies:
            yield "    " * depth + opening
            yield from _lines(inner, depth + 1)


class _Writer(Dice):
    def loop(self):
        self.counters, self.has_scatter = ["i"], False
        self.arrays = self.pick(["a"], ["a"], ["a", "b"], ["a", "out"], ["g"], ["a", "g"])
        # Most loops keep to one kind of statement, or few would be parallel.
        self.makers = self.random.sample(
            [self.store] * 4
            + [self.update] * 3
            + [self.float_update, self.flag, self.scatter, self.swap, self.scalar, self.cell],
            self.pick(1, 1, 2, 3),
        )
        extent = self.pick(
            *("n", "n", "n", "range(1, n)", "range(k, n)", "range(n - 1, -1, -1)"),
            *("range(0, n, 2)", "range(k, n, 3)", "n // 2", "abs(k)"),
        )
        head = f"for i in gb.forall({extent}):"
        if self.chance(0.25):
            self.counters.append("j")
            head = f"for i, j in gb.forall({extent}, {self.pick('m', 'm', '3', 'range(1, m)')}):"
        start = f"out = a if {self.pick('k > 0', 'm & 1')} else b" * ("out" in self.arrays)
        loop = Node("loop", start, ((head, self.body(0)),))
        if self.chance(0.15):
            turns = Node("needed", "a, b = b, a") if self.chance(0.5) else Node("needed", "k += 1")
            return Node("loop", "", (("for _ in range(2):", (loop, turns)),))
        return loop

    def body(self, depth):
        return tuple(self.statement(depth) for _ in range(self.pick(1, 1, 2)))

    def statement(self, depth):
        if depth < 2 and self.chance(0.3):
            arms = [(f"if {self.condition()}:", self.body(depth + 1))]
            if self.chance(0.3):
                arms.append(("else:", self.body(depth + 1)))
            return Node("if", "", tuple(arms))
        if depth < 2 and len(self.counters) == 1 and self.chance(0.2):
            bounds = self.pick("m", "3", "1, m", "m - 1, -1, -1", "-k, k + 1", "q[i] & 3")
            is_row = self.chance(0.3)
            self.counters.append("e" if is_row else "j")
            opening = "for e in range(offsets[i], offsets[i + 1]):"
            inner = self.body(depth + 1)
            self.counters.pop()
            return Node("loop", "", ((opening if is_row else f"for j in range({bounds}):", inner),))
        if depth == 0 and self.chance(0.05):
            return Node("skip", f"if {self.condition()}:\n    continue")
        return Node("plain", self.choose(*self.makers))

    def condition(self):
        c = self.pick(*self.counters)
        return self.pick(
            *(f"{c} % 2 == {self.pick(0, 1, 'k')}", f"({' + '.join(self.counters)}) & 1", "k > 0"),
            *(
                f"i {self.pick('<', '>=', '==', '!=')} {self.pick('k', 'n // 2', '3', c)}",
                "i ^ m > i",
            ),
            *("q[i] & 1", "q[i] == 2", "x[i] > 0", f"{self.element()} > 0", "i > 0 and i % 3 == 0"),
        )

    def affine(self):
        """An index that data has no part in."""
        if self.counters[-1] == "e" and self.chance(0.8):
            return self.pick("e", "e", "e", "e - 1")
        if "j" in self.counters and self.chance(0.8):
            return self.pick(
                *("i * m + j", "i * m + j", "i * 3 + j", "j * n + i", "i + j", "i * k + j", "j"),
                *("(i - 1) * m + j", "i * m + j + 1", "i * m + (m - 1 - j)", "i"),
            )
        if self.chance(0.4):
            return "i"
        return self.pick(
            *("i + 1", "i - 1", "i + k", "i - k", "2 * i", "2 * i + 1", "2 * i + k", "i + n", "-i"),
            *("n - 1 - i", "i // 2", "i % 5", "i * k", "(i + k) % (n + 1)", "i ^ m", "i - 40", "k"),
            *(
                "max(i - 1, 0)",
                "(i - 1 if i > 0 else n)",
                "i // (m + 1) * 2 * (m + 1) + i % (m + 1)",
            ),
            *("i % (m + 1)", "abs(i - k)", "i * i % 101", "-1 - i", "i >> 1 << 1", "0"),
        )

    def key(self):
        return self.pick("p[i]", "p[i]", "q[i]", "q[i]", "p[i] + 1", "q[i] - 2", "a[i] & 7")

    def element(self, index=None):
        array = self.pick(*self.arrays)
        if array != "g":
            return f"{array}[{index or (self.key() if self.chance(0.15) else self.affine())}]"
        row = index or self.pick("i", "i", "i", "i - 1", "i + 1", "k", "i + k", "p[i]")
        column = self.pick("j", "j", "j - 1", "j + 1", "k") if "j" in self.counters else "0"
        return self.pick("g[{}, {}]", "g[{}, {}]", "g[{}][{}]").format(row, column)

    def value(self):
        return self.pick("i", "q[i]", "3", "(i * 7 % 11 - 5)", "k", self.counters[-1])

    def store(self):
        target = self.element(self.key() if self.chance(0.2) else None)
        reads = [self.element() for _ in range(self.pick(0, 1, 1, 2))]
        if any(name in target[1:] for name in ("p[", "q[", "a[", "[e")) or self.chance(0.4):
            reads.append(f"{target} * 3")
        return f"{target} = ({' + '.join([self.value(), *reads])}) % 97"

    def scatter(self):
        if self.has_scatter:
            return "pass"
        self.has_scatter, key = True, self.pick("p[i]", "q[i]")
        return f"a[{key}] = {key} % 13"

    def swap(self):
        first, second = self.element(), self.element()
        if any(name in first[1:] + second[1:] for name in ("p[", "q[", "a[", "[e")):
            return f"{first}, {second} = {first} + 1, {second} - {self.value()}"
        return f"{first}, {second} = {second}, {first}"

    def update(self):
        at = self.element(self.key() if self.chance(0.7) else None)
        other = self.element(self.key())
        return self.pick(
            *("{0} += {1}", "{0} -= {1}", "{0} = {1} + {0} - 2", "{0} ^= {1}", "{0} |= {1}"),
            *("{0} = max({0}, {1})", "{0} = min({1}, {0})", "if {1} > {0}:\n    {0} = {1}"),
            *("{0} = {1} if {1} < {0} else {0}", "{0} = min({0} + 1, 12)", "{0} = -{0}"),
            *("if {0} < 9:\n    {0} += 2", "{0} = min({0} + {1}, 12)", "{0} = {1} - {0}"),
            *("{0} = {0} + 1 if x[i] > 0 else {0} - {1}", "{0} = ({0} * 5 + 1) % 64"),
            "old = {0}\nif q[i] & 2:\n    old += {1}\n{0} = old + 1",
            "old = {0}\n{2} += 1\n{0} = old + {1}",
            "old = {0}\n{0} = old + 1\ntotal += old & i",
            "{0}, {2} = {0} + 1, {2} - 1",
            "if {1} > {0}:\n    {0} = {1}\n    b[p[i]] = b[p[i]] % 5 + 1",
        ).format(at, self.value(), other)

    def float_update(self):
        return self.pick(
            *("{0} += {1}", "{0} = np.maximum({0}, {1})", "{0} = np.fmin({0}, {1})"),
            *("{0} = max({0}, {1})", "{0} = max({1}, {0})", "{0} = {1} if {1} > {0} else {0}"),
            *("if not {1} <= {0}:\n    {0} = {1}", "if {1} < {0}:\n    {0} = {1}", "{0} *= -1"),
            *("{0} = {0} if {0} > {1} else {1}", "{0} = {0} - {1} + 1"),
        ).format(f"f[{self.pick(self.key(), self.affine(), '1')}]", "x[i]")

    def flag(self):
        return self.pick(
            *("{0} = {0} or {1}", "{0} = {0} and {1}", "{0} |= {1}", "{0} ^= {1}"),
            *("if {1} and not {0}:\n    {0} = True", "{0} = not {0}"),
        ).format(f"seen[{self.key()}]", self.pick("x[i] > 3", "i % 7 > 0"))

    def scalar(self):
        return self.pick(
            *("total += {0}", "best = max(best, {0})", "if {0} > best:\n    best, where = {0}, i"),
            *("top = max(x[i], top)", "if not x[i] <= top:\n    top = x[i]", "where = i"),
            *("top = max(top, x[i])", "top = top if top < x[i] else x[i]"),
            *("total += q[i]\nb[i] = total", "best = max(best, q[i])\nb[i] = best"),
            *("b[total % 300] = i\ntotal += 1", "b[total] = {0}\ntotal += 1"),
            *("total += 2\na[total - k] = i", "b[i] = where\nwhere = {0}"),
        ).format(self.pick(self.value(), self.element()))

    def cell(self):
        return self.pick(
            *("b[0] += {0}", "b[1] = {0}", "b[0] = max(b[0], {0})", "b[k] = i", "b[2] = 1"),
            *("if {0} > b[0]:\n    b[0] = {0}\n    b[1] = i", "b[0] = (b[0] * 3 + i) % 97"),
        ).format(self.value())


def generate(seed):
    writer = _Writer(seed)
    return Program(seed, (writer.loop(),), writer.chance(0.6))
