"""Writes random C# kernels, whose threads are independent so that .NET can run them in a loop."""

from dataclasses import dataclass

from .tree import Dice, Node

SCALARS = {
    "sbyte": "i8",
    "byte": "u8",
    "short": "i16",
    "ushort": "u16",
    "int": "i32",
    "uint": "u32",
    "long": "i64",
    "ulong": "u64",
    "float": "f32",
    "double": "f64",
}
FLOATS = ("float", "double")
SLOTS = 32

HEADER = f"""\
using System;
using System.Numerics;
using GpuBuild;

public struct Row {{ {" ".join(f"public {name} {field};" for name, field in SCALARS.items())} }}

public struct Pair
{{
    public int N;
    public float X;
    public Pair(int n, float x) {{ N = n; X = x; }}
    public int Bump(int by) {{ N += by; return N; }}
    public static Pair operator +(Pair a, Pair b) => new Pair(a.N ^ b.N, a.X - b.X);
}}

public static class Common
{{
    public static readonly short[] Table = {{ 3, -7, 300, 0, -32768, 9, 77, 1 }};
    public static void Swap<T>(ref T a, ref T b) {{ (a, b) = (b, a); }}
    public static bool Split(int x, out int low) {{ low = x & 7; return x > low; }}
}}
"""

_PARAMETERS = "Row[] rows, long[,] ints, double[,] reals, short[,] own"


@dataclass(frozen=True)
class Program:
    seed: int
    body: tuple

    @property
    def name(self):
        return f"Program{self.seed}"

    def text(self):
        lines = "\n".join(_lines(self.body, "        "))
        return f"""
public static class {self.name}
{{
    [Kernel(Exact = true)]
    public static void Run({_PARAMETERS}) => One(Gpu.GlobalIdx.X, rows, ints, reals, own);

    public static void All({_PARAMETERS})
    {{
        for (int i = 0; i < rows.Length; i++) One(i, rows, ints, reals, own);
    }}

    static void One(int i, {_PARAMETERS})
    {{ unchecked {{
{lines}
    }} }}
}}
"""


def _lines(body, indent):
    for node in body:
        for opening, inner in node.bodies:
            yield f"{indent}{opening} {{"
            yield from _lines(inner, indent + "    ")
            yield f"{indent}}}"
        if node.text:
            yield indent + node.text


class _Writer(Dice):
    def __init__(self, seed):
        super().__init__(seed)
        self.types = sorted({"int", *self.random.sample(list(SCALARS), 3)})

    def variable(self, kind):
        return f"{kind}_{self.pick('a', 'b')}"

    def literal(self, kind):
        if kind in FLOATS:
            text = self.pick("0.0", "-0.0", "1.0", "0.1", "-2.5", "3e9", "double.NaN")
        else:
            text = self.pick(
                "0", "1", "2", "7", "-1", "-4", "255", "32768", "int.MinValue", "1L << 63"
            )
        return f"(({kind})({text}))"

    def place(self, kind):
        """Something of this type that can be assigned."""
        choices = [self.variable(kind)] * 4 if kind in self.types else []
        choices += [f"rows[i].{SCALARS[kind]}"]
        index = f"{self.variable('int')} & 3"
        extra = {
            "int": "pair.N",
            "float": "pair.X",
            "short": f"own[i, {index}]",
            "byte": f"cells[{index}]",
        }
        return self.pick(*choices, *[extra[kind]] if kind in extra else [])

    def value(self, kind, depth=2):
        if depth <= 0 or self.chance(0.15):
            other = f"(({kind}){self.variable(self.pick(*self.types))})"
            return self.pick(self.place(kind), self.place(kind), other, self.literal(kind))
        v, less, other = self.value, depth - 1, self.pick(*self.types, *SCALARS)
        # C# does not mix ulong with a signed type, or apply a bit operator to a float.
        mixed = kind if "ulong" in (kind, other) or (other in FLOATS) > (kind in FLOATS) else other
        signs = "+-*/%" if kind in FLOATS else "+-*&|^"
        makers = [
            *[lambda: f"{v(kind, less)} {self.pick(*signs)} {v(mixed, less)}"] * 4,
            *[lambda: v(other, less)] * 2,
            lambda: f"{self.condition(less)} ? {v(kind, less)} : {v(kind, less)}",
            lambda: f"Math.{self.pick('Min', 'Max')}({v(kind, less)}, {v(kind, less)})",
            lambda: f"{self.place(kind)}{self.pick('++', '--')}",
            lambda: f"{self.place(kind)} {self.pick('', '+', '-')}= {v(kind, less)}",
            lambda: (
                f"{v('int', less)} switch {{ 0 => {v(kind, 0)}, "
                f"> 5 and < 20 => {v(kind, less)}, _ => {v(kind, 0)} }}"
            ),
            lambda: f"{self.pick('pair.Bump', 'Twist')}({v('int', less)})",
            lambda: f"Common.Table[{v('int', less)} & 7]",
        ]
        if kind in FLOATS:
            function = self.pick("Floor", "Ceiling", "Truncate", "Round", "Sqrt", "Abs")
            makers += [lambda: f"{kind}.{function}({v(kind, less)})", lambda: f"-{v(kind, less)}"]
        else:
            divisor = f"({kind})({self.pick('', '-')}(({v('int', 0)} & 31) + 2))"
            makers += [
                lambda: f"{v(kind, less)} {self.pick('<<', '>>', '>>>')} {v('int', less)}",
                lambda: f"{v(kind, less)} {self.pick('/', '%')} {divisor}",
                lambda: f"~{v(kind, less)}",
                lambda: (
                    f"BitOperations.{self.pick('PopCount', 'LeadingZeroCount')}({v('uint', less)})"
                ),
            ]
        return f"(({kind})({self.choose(*makers)}))"

    def condition(self, depth=2):
        kind, less, v = self.pick(*self.types), depth - 1, self.value
        sign = self.pick("<", "<=", ">", ">=", "==", "!=")
        makers = [
            *[lambda: f"{self.place(kind)} {sign} {v(kind, less)}"] * 3,
            lambda: f"({self.place('int')} + i) % 3 == 0",
            lambda: f"{self.place('int')} is 1 or (> 4 and <= 30)",
            lambda: f"Common.Split({v('int', less)}, out {self.variable('int')})",
        ]
        if depth > 0:
            joint = self.pick("&&", "||", "&&", "||", "^", "&", "==")
            makers += [
                lambda: f"!{self.condition(less)}",
                lambda: f"{self.condition(less)} {joint} {self.condition(less)}",
            ]
        return f"({self.choose(*makers)})"

    def log(self, kind, value):
        table = "reals[i, {}] = " if kind in FLOATS else "ints[i, {}] = (long)"
        return Node("line", f"{table.format(self.number() % SLOTS)}{value};")

    def simple(self):
        kind, v = self.pick(*self.types), self.value
        name = self.variable(kind)
        text = self.choose(
            *[lambda: f"{name} = {v(kind)};"] * 3,
            lambda: f"{self.place(kind)} {self.pick('', '+', '-', '*')}= {v(kind)};",
            lambda: f"({kind}_a, {kind}_b) = ({kind}_b, {v(kind, 1)});",
            lambda: f"Common.Swap(ref {name}, ref {self.place(kind)});",
            lambda: f"({self.condition(0)} ? ref {kind}_a : ref {kind}_b) += {v(kind, 1)};",
            lambda: f"pair {self.pick('', '+')}= new Pair({v('int', 1)}, {v('float', 1)});",
        )
        return [Node("line", text), *[self.log(kind, name)] * self.chance(0.7)]

    def compound(self, depth, in_loop):
        kind, k = self.pick("if", "if", "for", "while", "do", "switch"), f"k{self.number()}"
        if kind == "if":
            bodies = [(f"if {self.condition()}", self.block(depth, in_loop))]
            bodies += [("else", self.block(depth, in_loop))] * self.chance(0.4)
            return [Node("if", bodies=tuple(bodies))]
        if kind == "switch":
            cases = [
                Node("needed", "break;", ((label, self.block(depth, in_loop)),))
                for label in ("case 1:", "case 2: case 3:", "case 5:", "default:")
            ]
            return [Node(kind, bodies=((f"switch ({self.value('int', 1)} % 7)", tuple(cases)),))]
        body = self.block(depth, True)
        if kind == "for":
            opening = (
                f"for (int {k} = {self.value('int', 1)} % 3; {k} < 3; {k} += {self.pick(1, 2)})"
            )
            return [Node(kind, bodies=((opening, (Node("line", f"int_a += {k};"), *body)),))]
        test = f"while (fuel-- > 0 && {self.condition(1)})"
        if kind == "do":
            return [Node(kind, test + ";", (("do", body),))]
        return [Node(kind, bodies=((test, body),))]

    def block(self, depth, in_loop):
        nodes = []
        for _ in range(self.pick(1, 1, 2)):
            if depth and self.chance(0.4):
                nodes += self.compound(depth - 1, in_loop)
            elif self.chance(0.25):
                goto = f"if (fuel-- > 0) goto part{self.pick(0, 1, 2)};"
                jump = self.pick("return;", goto, goto, *["break;", "continue;"] * 2 * in_loop)
                body = (*self.simple(), Node("line", jump))
                nodes.append(Node("if", bodies=((f"if {self.condition(1)}", body),)))
            else:
                nodes += self.simple()
        return tuple(nodes)


def generate(seed):
    writer = _Writer(seed)
    lines = [
        *(f"{t} {t}_a = rows[i].{SCALARS[t]}, {t}_b = ({t})(i * 5 - 20);" for t in writer.types),
        "int fuel = 9; var pair = new Pair(i, 0.5f);",
        writer.pick("var cells = new byte[4];", "Span<byte> cells = stackalloc byte[4];"),
        "int Twist(int x) { if (x < int_b) return int_b--; return x + i; }",
    ]
    body = [Node("needed", line) for line in lines]
    for part in range(3):
        body += [Node("needed", f"part{part}: ;"), *writer.block(2, False)]
    body += [writer.log(t, f"{t}_{which}") for t in writer.types for which in "ab"]
    return Program(seed, tuple(body))
