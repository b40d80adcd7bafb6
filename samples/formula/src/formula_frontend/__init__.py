"""A frontend for `.formula` files, in which each line is an element-wise kernel.

    length(x, y) = sqrt(x*x + y*y)  # A comment becomes the kernel's description.

That kernel takes the arrays `x`, `y` and `out`, and fills `out` as far as all three reach.
"""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gpubuild.plugin import (
    Context,
    Frontend,
    Option,
    SourceError,
    Translation,
    Unit,
    hookimpl,
    ir,
)

OPERATORS = {ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow"}
FUNCTIONS = ("abs", "cos", "exp", "log", "max", "min", "sin", "sqrt", "tanh")
SIGNS = str.maketrans("=<", "<?")


class FormulaFrontend(Frontend):
    name = "formula"
    interface_version = 1
    options = (Option("precision", "f32", "The type of the arrays.", choices=("f32", "f64")),)

    def claims(self, path: Path, context: Context) -> bool:
        return path.suffix == ".formula"

    def translate(self, unit: Unit, context: Context) -> Translation:
        (path,) = unit.files
        scalar = ir.Scalar(context.options["precision"])
        kernels, diagnostics = [], []
        for number, text in enumerate(path.read_text("utf-8-sig", "replace").split("\n"), 1):
            if text.partition("#")[0].strip():
                try:
                    kernels.append(Line(context.relative(path), number, text, scalar).kernel())
                except SourceError as error:  # Go on, so that one build shows every mistake.
                    diagnostics.append(error.diagnostic)
        return Translation(tuple(kernels), tuple(diagnostics))


@dataclass(frozen=True)
class Line:
    """One formula, and where it stands."""

    path: str
    number: int
    text: str
    scalar: ir.Scalar

    def kernel(self) -> ir.Kernel:
        name, names, formula = self.parse()
        here = ir.Location(self.path, self.number)
        parameters = [ir.array_parameter(each, self.scalar) for each in [*names, "out"]]
        *inputs, out = arrays = [ir.View.of(parameter) for parameter in parameters]

        b = ir.Builder(here)
        i = b.global_idx("x")
        for array in arrays:
            with b.when(b.apply("ge", i, array.shape[0])):
                b.return_()
        values = {n: b.load(b.element(array, [i])) for n, array in zip(names, inputs, strict=True)}
        result = self.evaluate(formula, b, values)
        b.store(b.element(out, [i]), result)

        doc = self.text.partition("#")[2].strip()
        full_name = f"{Path(self.path).stem}.{name}"
        return ir.Kernel(full_name, tuple(parameters), b.finish(), here, doc=doc)

    def parse(self) -> tuple[str, list[str], ast.expr]:
        """The kernel's name, its inputs' names and the formula. Python's parser does the work."""
        try:  # Python cannot assign to a call, but it can compare with one.
            tree = ast.parse(self.text.translate(SIGNS), mode="eval").body
        except SyntaxError as error:
            place = ir.Location(self.path, self.number, error.offset or 0)
            raise SourceError(error.msg, place) from None
        match tree:
            case ast.Compare(ast.Call(ast.Name(name), arguments, []), [ast.Lt()], [formula]):
                names: list[str] = []
                for argument in arguments:
                    if not isinstance(argument, ast.Name) or argument.id in [*names, "out"]:
                        message = "an input needs a name of its own, other than `out`"
                        raise SourceError(message, self.place(argument))
                    names.append(argument.id)
                return name, names, formula
        remedy = "Write it as in `length(x, y) = sqrt(x*x + y*y)`."
        raise SourceError("this is not a formula", ir.Location(self.path, self.number), remedy)

    def evaluate(self, node: ast.expr, b: ir.Builder, values: Mapping[str, ir.Value]) -> ir.Value:
        match node:
            case ast.Constant(int() | float() as number):
                return ir.const(self.scalar, number)
            case ast.Name(name) if name in values:
                return values[name]
            case ast.Name(name):
                remedy = f"The inputs are: {', '.join(values) or 'none'}."
                raise SourceError(f"{name} is not an input", self.place(node), remedy)
            case ast.UnaryOp(ast.USub(), operand):
                operation, arguments = "neg", [operand]
            case ast.BinOp(left, operator, right) if type(operator) in OPERATORS:
                operation, arguments = OPERATORS[type(operator)], [left, right]
            case ast.Call(ast.Name(operation), arguments, []) if operation in FUNCTIONS:
                if len(arguments) != (wanted := len(ir.OPERATIONS[operation].operands)):
                    raise SourceError(f"{operation} takes {wanted} argument(s)", self.place(node))
            case _:
                remedy = f"Use numbers, inputs, + - * / **, and {', '.join(FUNCTIONS)}."
                raise SourceError("a formula cannot hold this", self.place(node), remedy)
        operands = [self.evaluate(argument, b, values) for argument in arguments]
        b.location = self.place(node)  # A backend that lacks the operation will point here.
        return b.apply(operation, *operands)

    def place(self, node: ast.expr) -> ir.Location:
        # `ast` counts bytes from 0, and a location counts characters from 1.
        offsets = node.col_offset, node.end_col_offset
        start, end = (len(self.text.encode()[:offset].decode()) + 1 for offset in offsets)
        return ir.Location(self.path, self.number, start, end)


@hookimpl
def gpubuild_frontends() -> list[Frontend]:
    return [FormulaFrontend()]
