"""Writes random C# kernels. Common.cs lets .NET run them too, on threads of its own."""

import re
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
THREADS, BLOCKS = 40, 4

_CASES = ("case 1:", "case 2: case 3: case 4:", "case 5:", "default:")
_FEATURES = {
    "records": 0.2,
    "structs": 0.3,
    "closures": 0.3,
    "local arrays": 0.2,
    "rows of four": 0.2,
    "references": 0.35,
    "jumps": 0.5,
    "goto": 0.5,
    "long loops": 0.2,
    "teams": 0.3,
}
"""The chance that a program may have each."""

PARAMETERS = {
    "rows": "Row[]",
    **{f"column_{field}": f"{name}[]" for name, field in SCALARS.items()},
    "ints": "long[,]",
    "reals": "double[,]",
    "own": "short[,]",
    "data": "int[]",
    "steps": "int",
}


@dataclass(frozen=True)
class Program:
    seed: int
    body: tuple
    checked: bool = True

    @property
    def name(self):
        return f"Program{self.seed}"

    def parameters(self):
        words = {"ints", *re.findall(r"\w+", "\n".join(_lines(self.body, "")))}
        return [name for name in PARAMETERS if name in words]

    def text(self):
        lines, names = "\n".join(_lines(self.body, "        ")), ", ".join(self.parameters())
        parameters = ", ".join(f"{PARAMETERS[name]} {name}" for name in self.parameters())
        return f"""
public static class {self.name}
{{
    [Kernel(Exact = true, Checked = {str(self.checked).lower()})]
    public static void Run({parameters}) =>
        One<OnDevice>(Gpu.GlobalIdx.X, Gpu.ThreadIdx.X, Gpu.Shared<int>({THREADS}), {names});

    public static int All({parameters}) =>
        OnThreads.Launch({BLOCKS}, {THREADS}, {str("Team." in lines).lower()},
            (i, t, tile) => One<OnThreads>(i, t, tile, {names}));

    static void One<Team>(int i, int t, int[] tile, {parameters}) where Team : ITeam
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
        self.uses = {name for name, probability in _FEATURES.items() if self.chance(probability)}
        self.types = sorted({"int", *self.random.sample(list(SCALARS), self.pick(1, 2, 2, 3))})
        self.labels = []
        # One thread takes the risks, since among all of them some thread would always fail.
        self.bold = seed * 37 % (BLOCKS * THREADS) if seed % 2 == 0 else None

    def given(self, feature, *choices):
        return choices if feature in self.uses else ()

    def cell(self, kind):
        field = SCALARS[kind]
        return f"rows[i].{field}" if "records" in self.uses else f"column_{field}[i]"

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
        index = f"{self.variable('int')} & 3"
        extra = {
            "int": self.given("structs", "pair.N"),
            "float": self.given("structs", "pair.X"),
            "short": self.given("rows of four", f"own[i, {index}]"),
            "byte": self.given("local arrays", f"cells[{index}]"),
        }
        return self.pick(*choices, self.cell(kind), *extra.get(kind, ()))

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
            *self.given("structs", lambda: f"pair.Bump({v('int', less)})"),
            *self.given("closures", lambda: f"Twist({v('int', less)})"),
            *self.given("rows of four", lambda: self.place("short")),
            *self.given("local arrays", lambda: f"cells[{v('int', 0)} & 3]++"),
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
        if self.bold is not None and kind not in FLOATS:
            makers += [lambda: f"i == {self.bold} ? ({kind})({self.risk(kind)}) : {v(kind, 0)}"] * 3
        return f"(({kind})({self.choose(*makers)}))"

    def risk(self, kind):
        """An integer for which .NET may throw."""
        a, b, number = self.place(kind), self.place(kind), self.place("int")
        index = self.pick(number, f"{number} % 6", f"{number} & 15", f"(long){number} << 32")
        return self.pick(
            f"Common.Table[{index}]",
            f"data[{index}]",
            f"own[{self.pick('i', number)}, {number} % 6]",
            *self.given("local arrays", f"cells[{number} % 6]"),
            f"{a} {self.pick('/', '%')} {b}",
            f"{a} {self.pick('/', '%')} ({kind})({number} % 2)",
            *[f"checked(({kind})({a} {self.pick(*'+-*')} {b}))"] * 2,
            f"checked(({kind}){self.place(self.pick(*SCALARS))})",
            f"checked({a}{self.pick('++', '--')})",
        )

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
        table = "reals[{}, i] = " if kind in FLOATS else "ints[{}, i] = (long)"
        return Node("line", f"{table.format(self.number() % SLOTS)}{value};")

    def simple(self):
        kind, v = self.pick(*self.types), self.value
        name = self.variable(kind)
        text = self.choose(
            *[lambda: f"{name} = {v(kind)};"] * 3,
            lambda: f"{self.place(kind)} {self.pick('', '+', '-', '*')}= {v(kind)};",
            lambda: f"({kind}_a, {kind}_b) = ({kind}_b, {v(kind, 1)});",
            *self.given(
                "references",
                lambda: f"Common.Swap(ref {name}, ref {self.place(kind)});",
                lambda: f"({self.condition(0)} ? ref {kind}_a : ref {kind}_b) += {v(kind, 1)};",
            ),
            *self.given(
                "structs",
                lambda: f"pair {self.pick('', '+')}= new Pair({v('int', 1)}, {v('float', 1)});",
            ),
        )
        return [Node("line", text), *[self.log(kind, name)] * self.chance(0.7)]

    def collective(self):
        """Statements for all the threads of a block that have not returned."""
        kind, v = self.pick(*self.types), self.value
        shuffle = self.pick("Shuffle", "ShuffleUp", "ShuffleDown", "ShuffleXor")
        wide = self.pick("int", "uint", "long", "ulong")
        exchange = f"tile[t] = {v('int', 1)}; Team.Barrier(); "
        exchange += f"int_a = tile[(uint){v('int', 1)} % {THREADS}]; Team.Barrier();"
        value = self.pick(
            *[f"Team.{shuffle}({v(kind, 1)}, {self.pick('1', '5', v('int', 0) + ' & 31')})"] * 2,
            f"Team.{self.pick('WarpSum', 'BlockSum')}({v(wide, 1)})",
            f"Team.Ballot({self.condition(1)})",
        )
        if self.chance(0.3):
            return [Node("line", exchange), self.log("int", "int_a")]
        return [Node("line", f"{kind}_a = ({kind}){value};"), self.log(kind, f"{kind}_a")]

    def long_loop(self):
        kind, k = self.pick(*self.types), f"k{self.number()}"
        index = self.pick(k, f"i + {k}", f"t * steps + {k}", f"{k} * {THREADS} + t")
        total = self.pick(self.variable(kind), self.cell(kind))
        body = [
            Node("line", f"{total} += ({kind})data[{index}];"),
            *self.simple() * self.chance(0.4),
        ]
        return [Node("for", bodies=((f"for (int {k} = 0; {k} < steps; {k}++)", tuple(body)),))]

    def compound(self, depth, in_loop):
        kind, k = self.pick("if", "if", "for", "while", "do", "switch"), f"k{self.number()}"
        if kind == "if":
            bodies = [(f"if {self.condition()}", self.block(depth, in_loop))]
            bodies += [("else", self.block(depth, in_loop))] * self.chance(0.4)
            return [Node("if", bodies=tuple(bodies))]
        if kind == "switch":
            cases = [
                Node("needed", "break;", ((label, self.block(depth, in_loop)),))
                for label in self.random.sample(_CASES, self.pick(2, 2, 3))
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
            elif "jumps" in self.uses and self.chance(0.35):
                goto = self.given("goto", f"if (fuel-- > 0) goto {self.pick(*self.labels)};")
                jump = self.pick("return;", *goto * 3, *["break;", "continue;"] * 2 * in_loop)
                body = (*self.simple(), Node("line", jump))
                nodes.append(Node("if", bodies=((f"if {self.condition(1)}", body),)))
            else:
                nodes += self.simple()
        return tuple(nodes)


def generate(seed):
    writer = _Writer(seed)
    given, in_teams = writer.given, "teams" in writer.uses
    lines = [
        *given("teams", "tile[t] = t; Team.Barrier();"),
        *(f"{t} {t}_a = {writer.cell(t)}, {t}_b = ({t})(i * 5 - 20);" for t in writer.types),
        "int fuel = 9;",
        *given("structs", "var pair = new Pair(i, 0.5f);"),
        *given("local arrays", f"Span<byte> cells = {writer.pick('new', 'stackalloc')} byte[4];"),
        *given("closures", "int Twist(int x) { if (x < int_b) return int_b--; return x + i; }"),
    ]
    body = [Node("needed", line) for line in lines]
    depth, parts = writer.pick(*[(0, 2), (1, 1), (1, 2)] * 3, (2, 1), (2, 2), (2, 3))
    for part in range(parts):
        # No thread may jump past a point where the whole block meets.
        everywhere = [f"part{k}" for k in range(parts + 1)]
        writer.labels = [f"part{part}", f"meet{part}"] if in_teams else everywhere
        body += [Node("needed", f"part{part}: ;"), *writer.block(depth, False)]
        if in_teams:
            body += [Node("needed", f"meet{part}: ;"), *writer.collective()]
    body.append(Node("needed", f"part{parts}: ;"))
    if "long loops" in writer.uses:
        body += writer.long_loop()
    if writer.bold is not None:
        kind = writer.pick(*(t for t in writer.types if t not in FLOATS))
        body.append(
            Node("line", f"if (i == {writer.bold}) {kind}_b = ({kind})({writer.risk(kind)});")
        )
    body += [writer.log(t, f"{t}_{which}") for t in writer.types for which in "ab"]
    return Program(seed, tuple(body), checked=seed % 4 != 3)
