"""A convenient way to write IR, for frontends and passes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from gpubuild_runtime._format.datatypes import DataType, Scalar, leaves
from gpubuild_runtime._format.layouts import axis_count, layout_type
from gpubuild_runtime._format.passing import NOTHING, Passing

from . import _nodes as n
from ._constants import TRUE, const, fold
from ._nodes import Value
from ._operations import OPERATIONS, Effect

Operand: TypeAlias = Value | int | float
"""A value, or a Python number that takes the type which its place asks for."""


@dataclass(frozen=True, slots=True)
class View:
    """An array as a frontend holds it: C-contiguous elements, from `base[offset]` on.

    The offset and the extents have the kernel's index type.
    """

    base: Value
    offset: Value
    shape: tuple[Value, ...]

    @property
    def element(self) -> DataType:
        """The type of its elements."""
        return pointer_type(self.base).element

    @classmethod
    def of(cls, parameter: n.Parameter) -> View:
        """The whole of an array parameter."""
        shape = parameter.extents
        return cls(parameter.slots[0], const(scalar_type(shape[0]), 0), shape)


def scalar_type(value: Value | n.Variable) -> Scalar:
    """The type of something that is known to be a scalar."""
    if not isinstance(value.type, Scalar):
        raise TypeError(f"expected a scalar, found {value.type}")
    return value.type


def pointer_type(value: Value | n.Variable) -> n.Pointer:
    """The type of something that is known to be a pointer."""
    if not isinstance(value.type, n.Pointer):
        raise TypeError(f"expected a pointer, found {value.type}")
    return value.type


def suggest_name(value: Value, name: str) -> None:
    """Give a temp that has no name that of the source's local, for those who read the output."""
    if isinstance(value, n.Temp) and not value.name:
        object.__setattr__(value, "name", name)  # Safe, since temps are compared by identity.


def value_parameter(name: str, datatype: DataType) -> n.Parameter:
    """A parameter that takes a scalar or a record."""
    slots = tuple(n.Temp(leaf.type, leaf.name) for leaf in leaves(datatype, name))
    return n.Parameter(name, datatype, "value", slots)


def constant_parameter(name: str, passing: Passing) -> n.Parameter:
    """A parameter that has no slots, since the overload is for one value of it."""
    return n.Parameter(name, NOTHING, "value", (), passing=passing)


def array_parameter(
    name: str, element: DataType, rank: int = 1, index: Scalar = Scalar.I32
) -> n.Parameter:
    """A parameter that takes an array, whose extents have the type `index`."""
    base = n.Temp(n.Pointer(element, n.Space.GLOBAL), name)
    shape = (n.Temp(index, f"{name}.shape{axis}") for axis in range(rank))
    return n.Parameter(name, element, "array", (base, *shape))


def layout_parameter(array: n.Parameter, position: int) -> n.Parameter:
    """The strides of the array at a position. If all arrays have one, last, they may be views."""
    axes = axis_count(len(array.extents), array.passing.shape)
    made = value_parameter(f"{array.name}.layout", layout_type(axes, scalar_type(array.slots[1])))
    return dataclasses.replace(made, passing=Passing(layout_of=position))


def pointer_parameter(name: str, element: DataType, alignment: int = 1) -> n.Parameter:
    """A parameter that takes a contiguous array of any shape, and sees only its address."""
    base = n.Temp(n.Pointer(element, n.Space.GLOBAL), name)
    return n.Parameter(name, element, "pointer", (base,), alignment)


def shortcut(operation: str, operands: Sequence[Value], result: n.Type) -> Value | None:
    """A pure operation's value, if that is a constant or one of its operands."""
    if operation in ("convert", "bitcast", "reinterpret") and operands[0].type == result:
        return operands[0]
    constants = [operand for operand in operands if isinstance(operand, n.Const)]
    if not constants:
        return None
    if operation == "select":
        condition = operands[0]
        return operands[1 if condition.value else 2] if isinstance(condition, n.Const) else None
    if not isinstance(result, Scalar):
        return operands[0] if operation == "advance" and constants[0].value == 0 else None
    if len(constants) == len(operands):
        return fold(operation, constants, result)
    if len(operands) != 2 or result.is_float:
        return None
    name, known = operation.removesuffix("_nowrap"), constants[0]
    other = operands[1] if known is operands[0] else operands[0]
    if known.value == 0 and name in ("mul", "and"):
        return known
    if known.value == 0 and (
        name in ("add", "or", "xor") or (name in ("sub", "shl", "shr") and other is operands[0])
    ):
        return other
    if known == TRUE and name in ("and", "or"):
        return other if name == "and" else known
    return other if known.value == 1 and name == "mul" else None


class Builder:
    """Collects statements, each at the present `location`, and folds constants as it goes.

    Statements after a jump are dropped, so the body is always well formed.
    """

    def __init__(self, location: n.Location) -> None:
        self.location = location
        self._statements: list[n.Statement] = []

    @property
    def ended(self) -> bool:
        """Whether the present body ends in a jump."""
        return bool(self._statements) and isinstance(
            self._statements[-1], n.Break | n.Continue | n.Return
        )

    def emit(self, *statements: n.Statement) -> None:
        """Add statements that are already made."""
        for statement in statements:
            if not self.ended:
                self._statements.append(statement)

    def finish(self) -> n.Body:
        """The statements so far."""
        return tuple(self._statements)

    def apply(self, operation: str, *operands: Operand, result: n.Type | None = None) -> Value:
        """Apply an operation that has a result. Only `R` in its signature needs `result`."""
        signature = OPERATIONS[operation]
        pairs = list(zip(signature.operands, operands, strict=True))
        generic = next(
            (
                operand.type
                for shape, operand in pairs
                if shape in ("T", "pointer") and not isinstance(operand, int | float)
            ),
            result,
        )
        values = tuple(
            _typed(operand, generic if shape == "T" else Scalar.I32 if shape == "index" else shape)
            for shape, operand in pairs
        )
        if isinstance(signature.result, Scalar):
            result = signature.result
        elif signature.result not in ("R", "address"):
            result = generic
        if result is None or signature.result is None:
            raise TypeError(f"cannot tell the type of the result of {operation}")
        if signature.effect is Effect.PURE and (known := shortcut(operation, values, result)):
            return known
        temp = n.Temp(result)
        self.emit(n.Apply(temp, operation, values, self.location))
        return temp

    def perform(self, operation: str) -> None:
        """Apply an operation that has no result: a barrier or a fence."""
        self.emit(n.Apply(None, operation, (), self.location))

    def convert(self, value: Value, scalar: Scalar) -> Value:
        """The `convert` operation."""
        return self.apply("convert", value, result=scalar)

    def combine_marks(self, values: Sequence[Value], role: int, call: n.Location) -> list[Value]:
        """The `combine_mark` of each number of an operand or a result."""
        site = call.line * 1000 + call.column
        return [self.apply("combine_mark", v, 3 * k + role, site) for k, v in enumerate(values)]

    def global_idx(self, axis: str, index: Scalar = Scalar.I32) -> Value:
        """The thread's position in the whole grid along "x", "y" or "z"."""
        block, width, thread = (
            self.convert(self.apply(f"{name}.{axis}"), index)
            for name in ("block_idx", "block_dim", "thread_idx")
        )
        return self.apply("add_nowrap", self.apply("mul_nowrap", block, width), thread)

    def global_dim(self, axis: str, index: Scalar = Scalar.I32) -> Value:
        """The number of threads in the whole grid along an axis."""
        blocks, width = (
            self.convert(self.apply(f"{name}.{axis}"), index) for name in ("grid_dim", "block_dim")
        )
        return self.apply("mul_nowrap", blocks, width)

    def variable(self, initial: Value, name: str = "") -> n.Variable:
        """A new variable, which is set here."""
        variable = n.Variable(initial.type, name)
        self.write(variable, initial)
        return variable

    def read(self, variable: n.Variable) -> n.Temp:
        """A variable's present value."""
        temp = n.Temp(variable.type, variable.name)
        self.emit(n.Read(temp, variable, self.location))
        return temp

    def write(self, variable: n.Variable, value: Operand) -> None:
        """Set a variable."""
        typed = _typed(value, variable.type)
        suggest_name(typed, variable.name)
        self.emit(n.Write(variable, typed, self.location))

    def element(self, view: View, indices: Sequence[Value]) -> n.Address:
        """The address of an element, from one index of the view's index type for each extent."""
        flat = indices[0]
        for extent, index in zip(view.shape[1:], indices[1:], strict=True):
            flat = self.apply("flat_index", flat, extent, index)
        return n.Address(view.base, self.apply("add_nowrap", view.offset, flat))

    def load(self, address: n.Address, scalar: Scalar | None = None) -> n.Temp:
        """Read memory. Only a field of a record needs `scalar`."""
        temp = n.Temp(scalar or _element_scalar(address))
        self.emit(n.Load(temp, address, self.location))
        return temp

    def store(self, address: n.Address, value: Operand) -> None:
        """Write memory."""
        if isinstance(value, int | float):
            value = const(_element_scalar(address), value)
        self.emit(n.Store(address, value, self.location))

    def atomic(self, operation: str, address: n.Address, *operands: Value) -> n.Temp:
        """Update memory indivisibly, and give the old value."""
        temp = n.Temp(operands[0].type)
        self.emit(n.Atomic(temp, operation, address, operands, self.location))
        return temp

    def check(self, condition: Value, message: str, *values: Value) -> None:
        """Fail the launch unless the condition holds."""
        if condition != TRUE:
            self.emit(n.Check(condition, message, values, self.location))

    def leave(self, label: n.Label) -> None:
        """Emit a `Break`."""
        self.emit(n.Break(label, self.location))

    def repeat(self, label: n.Label) -> None:
        """Emit a `Continue`."""
        self.emit(n.Continue(label, self.location))

    def return_(self, *values: Value) -> None:
        """Emit a `Return`."""
        self.emit(n.Return(values, self.location))

    @contextmanager
    def collect(self) -> Iterator[list[n.Statement]]:
        """Send statements to a new list, and not to the present body."""
        outer = self._statements
        self._statements = []
        try:
            yield self._statements
        finally:
            self._statements = outer

    @contextmanager
    def when(self, condition: Value) -> Iterator[None]:
        """The first body of an `If`."""
        location = self.location
        with self.collect() as body:
            yield
        self.emit(n.If(condition, tuple(body), (), location))

    @contextmanager
    def otherwise(self) -> Iterator[None]:
        """The second body of the `If` that `when` has just made."""
        with self.collect() as body:
            yield
        if not self.ended:
            branch = self._statements[-1]
            if not isinstance(branch, n.If):
                raise TypeError("`otherwise` must come straight after `when`")
            self._statements[-1] = dataclasses.replace(branch, otherwise=tuple(body))

    @contextmanager
    def block(self, name: str = "") -> Iterator[n.Label]:
        """The body of a `Block`."""
        label, location = n.Label(name), self.location
        with self.collect() as body:
            yield label
        self.emit(n.Block(label, tuple(body), location))

    @contextmanager
    def loop(self, name: str = "") -> Iterator[n.Label]:
        """The body of a `Loop`."""
        label, location = n.Label(name), self.location
        with self.collect() as body:
            yield label
        self.emit(n.Loop(label, tuple(body), location))

    @contextmanager
    def count(self, stop: Value, name: str = "") -> Iterator[Value]:
        """The body of a loop that counts from 0 to below `stop`, a 32- or 64-bit integer."""
        counter = self.variable(const(scalar_type(stop), 0), name)
        with self.loop() as label:
            index = self.read(counter)
            with self.when(self.apply("ge", index, stop)):
                self.leave(label)
            yield index
            name = "add_nowrap" if scalar_type(stop).is_signed else "add"
            self.write(counter, self.apply(name, index, 1))

    @contextmanager
    def forall(self, *extents: Value) -> Iterator[tuple[n.Label, tuple[n.Temp, ...]]]:
        """The body of a `Forall`, with its label and indices."""
        label, location = n.Label(), self.location
        indices = tuple(n.Temp(extent.type) for extent in extents)
        with self.collect() as body:
            yield label, indices
        self.emit(n.Forall(label, indices, extents, tuple(body), location))

    def zero(self, allocation: n.Allocation) -> None:
        """Set every element of an allocation of fixed size to zero."""
        with self.count(const(Scalar.I32, allocation.count or 0)) as index:
            self.zero_element(allocation, index)

    def zero_element(self, base: Value, index: Value) -> None:
        """Set an element to zero. A packed record's misaligned scalars are set byte by byte."""
        element = pointer_type(base).element
        for _, scalar, start in leaves(element):
            piece = Scalar.U8 if start % scalar.size or element.alignment % scalar.size else scalar
            for offset in range(start, start + scalar.size, piece.size):
                self.store(n.Address(base, index, offset), const(piece, 0))


def _typed(operand: Operand, wanted: object) -> Value:
    if not isinstance(operand, int | float):
        return operand
    if not isinstance(wanted, Scalar):
        raise TypeError(f"cannot tell the type of {operand}")
    return const(wanted, operand)


def _element_scalar(address: n.Address) -> Scalar:
    element = pointer_type(address.base).element
    if not isinstance(element, Scalar):
        raise TypeError(f"an access to a field of {element} must state the field's type")
    return element
