"""Writes kernels of views and whole-array expressions, on every type of element.

Each value is a small whole number, or a complex number of two, so sums are exact in any order.
Every array is n by n, and an axis of a view has one of a few lengths that follow from n.
"""

from dataclasses import dataclass

from .tree import Dice, Node

NARROW = "f16", "bf16", "f8e4m3", "f8e5m2"
_FLOATS, _COMPLEX = ("f32", "f64", *NARROW), ("c64", "c128")
_SLICES = {
    "n": (":", ":", "::-1", "-n:"),
    "n - 1": ("1:", ":-1", "-2::-1", ":0:-1"),
    "half": ("::2", "::-2", "n // 2 :"),
    "3": (":3", "-3:", "2::-1"),
}
_HEAD = """\
import numpy as np

import gpubuild as gb

INNER = np.dtype([("mark", "u1"), ("w", gb.{inner})], align={aligned})
RECORD = np.dtype([{fields}], align={aligned})
Matrix = gb.Array2D

@gb.kernel(index={index})
def kernel{seed}(
    a: Matrix[gb.{a}], b: Matrix[gb.{b}], c: Matrix[gb.{c}], h: gb.Array5D[gb.{h}],
    t: gb.Array[RECORD], y: Matrix[gb.{y}], z: Matrix[gb.{z}], s: gb.Array[RECORD], n: int,
) -> complex:
    total = gb.c128(0)
"""


@dataclass(frozen=True)
class Program:
    seed: int
    head: str
    body: tuple

    def text(self, after_store=""):
        def lines(body, indent):
            for node in body:
                if node.text:
                    yield indent + node.text + after_store * (node.kind == "store")
                for opening, inner in node.bodies:
                    yield indent + opening
                    yield from lines(inner or [Node("plain", "pass")], indent + "    ")

        return (
            self.head
            + "".join(f"{line}\n" for line in lines(self.body, "    "))
            + "    return total\n"
        )


class _Writer(Dice):
    def __init__(self, seed):
        super().__init__(seed)
        self.indices = ["0", "-1", "2", "n // 2"]
        self.variables = []

    def axis(self, length):
        return self.pick(*_SLICES[length])

    def view(self, shape, is_complex):
        """Part of an input."""
        i, j = self.pick(*self.indices), self.pick(*self.indices)
        reals = "a", "b", "a.T", "c.real", "c.T.imag", "h[1, :, 0, :, 0]", "h[..., -1][0, :, 0]"
        matrix = self.pick("c", "c.T") if is_complex else self.pick(*reals)
        scalars = ['["z"]'] if is_complex else ['["x"]', '["inner"]["w"]', '["z"].imag']
        field, axes = self.pick(*scalars), [self.axis(length) for length in shape]
        if not shape:
            forms = [
                f"{matrix}[{i}, {j}]",
                f"{matrix}[{i}][{j}]",
                f"t[{i}]{field}",
                f"t{field}[{i}]",
            ]
            return self.pick(*forms, *[f't[{i}]["v"][({j}) % 3]'] * (not is_complex))
        if len(shape) == 1:
            forms = [
                f"{matrix}[{i}, {axes[0]}]",
                f"{matrix}[{axes[0]}, {j}]",
                f"t{field}[{axes[0]}]",
            ]
            rows = f't[{i}]["v"]', f't["v"][{i}][::-1]', f't[{i}]["m"][:, 1]'
            return self.pick(*forms, *rows * 2 * (shape == ("3",) and not is_complex))
        if shape[1] == "3" and not is_complex and self.chance(0.5):
            return f't["v"][{axes[0]}]'
        return f"{matrix}[{axes[0]}, {axes[1]}]"

    def value(self, shape, is_complex, depth):
        """An expression of just this shape."""
        known = [name for name, *form in self.variables if form == [shape, is_complex]]
        if not depth:
            return self.pick(*known, *[self.view(shape, is_complex)] * 2)

        def own(kind=is_complex, form=shape):
            return self.value(form, kind, depth - 1)

        def other(kind=is_complex):
            """It is broadcast."""
            if len(shape) == 2 and self.chance(0.3):
                return f"{own(kind, shape[:1])}[:, None]"
            constant = self.pick("2", "-1.0", *["1j", "(2 - 1j)"] * kind)
            return self.choose(lambda: constant, lambda: own(kind), lambda: own(kind, shape[1:]))

        length, either = self.pick(*_SLICES), is_complex and self.chance(0.5)
        makers = [
            lambda: f"({own()} {self.pick('+', '-')} {other(either)})",
            lambda: f"({other(either)} - {own()})",
            lambda: f"({self.view(shape, is_complex)} * {other(either)})",
            lambda: f"(-{own()})",
            lambda: f"np.where({self.view(shape, False)} > 0, {own()}, {other(either)})",
        ]
        if is_complex:
            makers += [lambda: f"np.conj({own()})", lambda: f"({own(False)} * 1j)"]
        else:
            makers += [
                lambda: f"np.{self.pick('real', 'imag')}({own(True)})",
                lambda: f"np.maximum(abs({own()}), {other()})",
            ]
        if len(shape) < 2:
            name = "sum" if is_complex else self.pick("sum", "max")
            makers += [
                lambda: f"{own(form=(length, *shape))}.{name}(axis=0)",
                lambda: f"({self.view((*shape, length), False)} @ {own(form=(length,))})",
            ]
        if len(shape) == 2:
            makers.append(lambda: f"{own(form=shape[::-1])}.T")
        return self.choose(*makers)

    def statement(self, in_loop):
        u, v = self.pick(*_SLICES), self.pick(*_SLICES)
        first, second, k = self.axis(u), self.axis(v), self.pick(*self.indices)
        if in_loop:
            targets = [
                (f"y[i, {first}]", (u,), False),
                (f"z[{first}, i]", (u,), True),
                (f"z.imag[i][{first}]", (u,), False),
                ('s[i]["v"]', ("3",), False),
                (f's[i]["m"][({k}) % 3, 1]', (), False),
                ('s[i]["inner"]["w"]', (), False),
                ('s["z"][i]', (), True),
            ]
        else:
            targets = [
                (f"y[{first}, {second}]", (u, v), False),
                (f"z.T[{first}, {second}]", (u, v), True),
                (f"z.real[{k}, {first}]", (u,), False),
                (f's["v"][{first}]', (u, "3"), False),
                (f's["x"][{first}]', (u,), False),
                (f's[{first}]["z"]', (u,), True),
            ]
        target, shape, is_complex = self.pick(*targets)
        depth, choice = self.pick(1, 2, 2), self.random.random()
        if choice < 0.15:
            return Node("plain", f"total += {self.value((), self.chance(0.5), depth)}")
        if choice < 0.25 and in_loop:
            bin_ = "z[i % 2, i * i % 3]"
            return Node("store", f"{bin_} += {self.value((), True, 1)}")
        if choice < 0.4:
            name, value = f"v{self.number()}", self.value(shape, is_complex, 1)
            self.variables.append((name, shape, is_complex))
            return Node("needed", f"{name} = {value}")
        value = self.value(shape[self.chance(0.2) :], is_complex and self.chance(0.8), depth)
        return Node("store", f"{target} {self.pick('=', '=', '+=', '-=')} {value}")

    def loop(self):
        outer = self.indices, self.variables
        self.indices, self.variables = [*self.indices, "i", "i", "i - 1"], [*self.variables]
        body = tuple(self.statement(True) for _ in range(self.pick(1, 2, 3)))
        self.indices, self.variables = outer
        return Node("for", bodies=(("for i in gb.forall(n):", body),))


def generate(seed):
    writer = _Writer(seed)
    fields = [
        '("flag", "?")',
        f'("x", gb.{writer.pick(*_FLOATS)})',
        f'("z", gb.{writer.pick(*_COMPLEX)})',
        f'("v", gb.{writer.pick(*_FLOATS)}, 3)',
        '("m", gb.f32, (3, 2))',
        '("inner", INNER)',
    ]
    writer.random.shuffle(fields)
    kinds = {name: writer.pick(*_FLOATS, "i8", "u8", "i32") for name in "abh"}
    kinds |= {name: writer.pick(*_COMPLEX) for name in "cz"}
    kinds |= {name: writer.pick(*_FLOATS) for name in ("y", "inner")}
    head = _HEAD.format(
        seed=seed,
        fields=", ".join(fields),
        aligned=writer.chance(0.5),
        index=writer.pick("int", "int", "gb.i64"),
        **kinds,
    )
    statements = (writer.statement(False) for _ in range(writer.pick(1, 2)))
    return Program(seed, head, (*statements, writer.loop()))
