"""Writing IR into the nodes of a graph, without the conversions that the stack's types imply."""

from __future__ import annotations

from dataclasses import dataclass, field

from gpubuild import ir
from gpubuild.transforms import recursion

from .layout import stack_type
from .values import Site


@dataclass(eq=False)
class Node:
    """A basic block that can still be added to, and whose successors are not yet known."""

    serial: int
    order: Site
    builder: ir.Builder
    targets: list[Node | None] = field(default_factory=list)
    condition: ir.Value | None = None
    iteration: tuple[tuple[ir.Temp, ...], tuple[ir.Value, ...]] | None = None
    """The indices and extents of the `Forall` that it heads."""
    independent: bool = False
    discarded: bool = False


class Emitter:
    """Adds statements to the present node, and remembers how each temp was computed."""

    def __init__(self, location: ir.Location, checked: bool) -> None:
        self.checked = checked
        self.node = Node(0, (), ir.Builder(location))
        self.nodes = [self.node]
        self.calls = recursion.Calls()
        self._serial = 0
        self._definitions: dict[ir.Value, tuple[str, tuple[ir.Value, ...]]] = {}

    @property
    def builder(self) -> ir.Builder:
        return self.node.builder

    @property
    def location(self) -> ir.Location:
        return self.node.builder.location

    def open_node(self, order: Site) -> Node:
        """Go on in a new node."""
        self._serial += 1
        self.node = Node(self._serial, order, ir.Builder(self.location))
        self.nodes.append(self.node)
        return self.node

    def discard(self, first: int) -> None:
        """Drop the nodes from some position on, whose code is to be interpreted again."""
        for node in self.nodes[first:]:
            node.discarded = True
        del self.nodes[first:]

    def definition(self, value: ir.Value) -> tuple[str, tuple[ir.Value, ...]]:
        """The operation and the operands that gave a value, or ("", ())."""
        return self._definitions.get(value, ("", ()))

    def op(self, name: str, *operands: ir.Operand, result: ir.Type | None = None) -> ir.Value:
        """Apply an operation."""
        value = self.node.builder.apply(name, *operands, result=result)
        if isinstance(value, ir.Temp) and all(value is not o for o in operands):
            given = tuple(o for o in operands if not isinstance(o, (int, float)))
            if len(given) == len(operands):
                self._definitions[value] = name, given
        return value

    def convert(self, value: ir.Value, scalar: ir.Scalar) -> ir.Value:
        """The `convert` operation, looking through an earlier one that lost nothing needed."""
        if value.type is scalar:
            return value
        name, operands = self.definition(value)
        if name == "convert":
            first, second = ir.scalar_type(operands[0]), ir.scalar_type(value)
            if first is ir.BOOL or (
                first.is_float and second.is_float and second.bits > first.bits
            ):
                return self.convert(operands[0], scalar)
            if first.is_integer and second.is_integer and scalar.is_integer:
                keeps_value = second.minimum <= first.minimum and first.maximum <= second.maximum
                if keeps_value or scalar.bits <= second.bits:
                    return self.convert(operands[0], scalar)
        return self.op("convert", value, result=scalar)

    def widen(self, value: ir.Value) -> ir.Value:
        """A scalar as the evaluation stack holds it."""
        return self.convert(value, stack_type(ir.scalar_type(value)))

    def fit(self, value: ir.Value, scalar: ir.Scalar) -> ir.Value:
        """What a place of some type gives back after a value from the stack is stored in it."""
        if scalar.bits >= 32 and value.type is stack_type(scalar):
            return value
        return self.widen(self.convert(value, scalar))

    def negate(self, condition: ir.Value) -> ir.Value:
        name, operands = self.definition(condition)
        return operands[0] if name == "not" else self.op("not", condition)

    def check(self, condition: ir.Value, message: str, *values: ir.Value) -> None:
        """Fail the launch unless a condition holds. Callers first ask whether it is `checked`."""
        self.builder.check(condition, message, *values)

    def graph(self) -> ir.BasicBlock:
        """The entry of the finished graph."""
        blocks = {node: ir.BasicBlock(node.order, node.builder.finish()) for node in self.nodes}
        for node, block in blocks.items():
            targets = [blocks[target] for target in node.targets if target is not None]
            location = node.builder.location
            if node.iteration:
                block.terminator = ir.Iterate(
                    *node.iteration, targets[0], targets[1], location, node.independent
                )
            elif node.condition is not None:
                block.terminator = ir.Branch(node.condition, targets[0], targets[1], location)
            elif targets:
                block.terminator = ir.Jump(targets[0], location)
        return blocks[self.nodes[0]]
