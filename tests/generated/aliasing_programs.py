"""Writes kernels in which names share arrays, are given new ones in loops, and overlap.

All the arrays that have names are n long. The statements stand outside any parallel loop, in one
thread, or in each iteration of a `forall`.
"""

from dataclasses import dataclass

from .tree import Dice, Node

_NAMES = "uvw"
_HEAD = """\
import numpy as np

import gpubuild as gb

@gb.kernel
def kernel(cube: gb.Array3D[gb.i64], out: gb.Array3D[gb.i64], steps: int):
    {opening}:
        a = cube[b]
"""
_OPENINGS = "if not (b := 0)", "if not (b := gb.global_idx.x)", "for b in gb.forall(len(cube))"


@dataclass(frozen=True)
class Program:
    seed: int
    opening: str
    body: tuple

    def text(self):
        def lines(body, indent):
            for node in body:
                yield from [indent + node.text] * bool(node.text)
                for opening, inner in node.bodies:
                    yield indent + opening
                    yield from lines(inner or [Node("plain", "pass")], indent + "    ")

        head = _HEAD.format(opening=self.opening)
        return head + "".join(f"{line}\n" for line in lines(self.body, " " * 8))


class _Writer(Dice):
    def __init__(self, seed):
        super().__init__(seed)
        self.indices, self.has_loops = ["0", "1", "-1"], seed % 7 != 2

    def view(self):
        return self.pick("a[{}]", "a[{}]", "a[:, {}]").format(self.pick(*self.indices))

    def computed(self, names=_NAMES):
        x, y = (self.pick(*names, *names, self.view()) for _ in "xy")
        return self.pick(
            *[f"({x} + 2 * {y}) % 7", f"({x} - {y}) % 5"] * 2,
            f"{x}[::-1] + 1",
            f"{x}.copy()",
            f"np.roll({x}, 1)",
            f"a @ {x} % 9",
            f"{x} - {y}.max()",
        )

    def statement(self, depth):
        x, y = self.random.sample(_NAMES, 2)
        if depth and self.chance(0.45 if depth == 2 else 0.2):
            return self.compound(depth)
        k, target = self.pick(*self.indices), self.pick(x, x, self.view())
        text = self.pick(
            *[f"{x} = {self.computed(x + y)}"] * 5,
            f"{x} = {self.pick(y, y, self.view())}",
            f"{x}, {y} = {y}, {self.pick(x, self.computed())}",
            f"{target} += {self.pick(y, self.computed())}",
            f"{target}[:] = {self.computed()}",
            f"{target}[1:] {self.pick('=', '-=')} {self.pick(target, y)}[:-1]",
            f"{target}[{k}] = {y}[2] + 1",
            f"out[b, 3] += {x}",
        )
        return Node("plain", text)

    def compound(self, depth):
        outer, counter = self.indices, f"k{self.number()}"
        opening = f"if {self.pick(*_NAMES)}[{self.pick(*outer)}] % 2:"
        if self.has_loops and (depth == 2 or self.chance(0.4)):
            opening = f"for {counter} in range(steps):"
            self.indices = [*outer, counter] if self.chance(0.5) else outer
        body = tuple(self.statement(depth - 1) for _ in range(self.pick(1, 2, 3)))
        self.indices = outer
        return Node(opening[:2], bodies=((opening, body),))


def generate(seed):
    writer, body = _Writer(seed), []
    for name in _NAMES:
        view = writer.view()
        made = f"{view}.copy()", "np.zeros(len(a), np.int64)", writer.computed([view])
        body.append(Node("needed", f"{name} = {writer.pick(view, *made, *made)}"))
    body += (writer.statement(2) for _ in range(writer.pick(2, 3)))
    body += (Node("plain", f"out[b, {k}] = {name}") for k, name in enumerate(_NAMES))
    return Program(seed, _OPENINGS[seed % 3], tuple(body))
