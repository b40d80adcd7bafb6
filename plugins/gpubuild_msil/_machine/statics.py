"""Running a type's static initialisers at build time, for its constants and tables.

This is the same interpreter with every value known: it follows one path, and its memory is bytes.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, NoReturn

import numpy as np

from gpubuild import ir
from gpubuild.plugin import SourceError

from .._limits import LARGEST_TABLE, MAX_STATIC_BYTES, MAX_STATIC_STEPS
from .._metadata.code import Block
from .._metadata.types import (
    ArrayType,
    Field,
    Generics,
    Method,
    Type,
    arguments_of,
    definition_of,
    name_of,
)
from . import layout
from .control.flow import Edge, Loop
from .control.joins import transform
from .frame import Frame
from .machine import Machine
from .memory import byte_position, table
from .values import (
    NULL,
    Array,
    Cell,
    CellRef,
    Closure,
    Growing,
    MemoryRef,
    Opaque,
    Refusal,
    Site,
    Token,
    Value,
    known_integer,
)

if TYPE_CHECKING:
    from .program import Program

_REMEDY = "initialise it from numbers, arrays and `Math`, or pass it to the kernel as an argument"
_PLAIN = dict.fromkeys(
    ("add", "add_nowrap", "sub", "mul", "and", "or", "xor", "shl", "shr")
) | dict.fromkeys(("eq", "ne", "lt", "le", "gt", "ge"), ir.BOOL)
"""Operations that always fold, with the type of the result if that is not the operands'."""
_NUMPY_NAMES = {"pow": "power"} | {
    name: f"arc{name[1:]}" for name in ("asin", "acos", "atan", "atan2", "asinh", "acosh", "atanh")
}


class StaticInitialiser(Machine):
    """Runs the initialisers of one type."""

    knows_every_value = True

    def __init__(self, program: Program, owner: Type, location: ir.Location) -> None:
        super().__init__(program, location)
        self.checked = True
        self._owner = owner
        self._fields: dict[str, Value] = {}
        self._failures: dict[str, Opaque] = {}
        self._buffers: dict[ir.Value, bytearray] = {}
        self._tables: dict[ir.Value, MemoryRef] = {}
        self._rows: dict[tuple[ir.Value, int | None], Value] = {}
        """What the elements of arrays of arrays hold, by their places."""
        self._bytes = 0

    def values(self) -> dict[str, Value]:
        """The value of each static field. One that cannot be computed says why, if it is used."""
        definition, generics = definition_of(self._owner), Generics(arguments_of(self._owner))
        assert definition is not None
        types = {f.name: generics.close(f.type) for f in definition.fields if f.is_static}
        try:
            for method in definition.methods:
                if method.name == ".cctor":
                    self.inline(method.bind(self._owner), [])
        except SourceError as error:
            return {name: self._failure(name, error) for name in types}
        return {name: self._failures.get(name) or self._final(name, t) for name, t in types.items()}

    def _failure(self, name: str, error: SourceError) -> Opaque:
        cause = error.diagnostic
        return Opaque(
            f"`{Field(self._owner, name, self._owner)}` cannot be computed at build time: "
            f"at {cause.location}, {cause.message}",
            _REMEDY,
        )

    def _final(self, name: str, type_: Type) -> Value:
        if name not in self._fields:
            return layout.default_of(type_)
        try:
            return self._frozen(name, self.load(self._fields[name], type_))
        except Refusal as refusal:
            return Opaque(f"the static field `{name}` {refusal.message}", refusal.remedy)

    def _frozen(self, name: str, whole: Value) -> Value:
        """A value whose arrays are tables."""

        def freeze(value: Value) -> Value | None:
            if isinstance(value, CellRef):
                return Opaque(f"the static field `{name}` holds a lambda that captures", _REMEDY)
            if isinstance(value, Closure) and name_of(value.type) == layout.PARALLEL_OPTIONS:
                return Token((), value.type)  # The host may change them.
            if isinstance(value, Growing):
                return self._frozen(name, self.array(value))
            if isinstance(value, Array) and layout.is_row(value.element):
                return replace(value, parts=(self._packed(name, [value]).start, *value.shape))
            if not isinstance(value, MemoryRef) or value.base not in self._buffers:
                return None
            if value.base not in self._tables:
                contents = bytes(self._buffers[value.base])
                self._tables[value.base] = table(name, value.pointer.element, contents)
            start = self._tables[value.base]
            return start.moved(start.base, value.index, value.offset)

        return transform(whole, freeze)

    def _packed(self, name: str, arrays: Sequence[Array], element: Type | None = None) -> Array:
        """One table of the items of some arrays. If those are rows, they are packed in turn."""
        element = element or arrays[0].element
        datatype, sources = layout.element_datatype(element), set[ir.Value]()
        counts = [known_integer(self.length(array), "a row's length") for array in arrays]
        filled = [(array, count) for array, count in zip(arrays, counts, strict=True) if count]
        if datatype is layout.ROW:
            places = (
                self.advance(array.start, ir.const(ir.I32, k), datatype)
                for array, count in filled
                for k in range(count)
            )
            if NULL in (held := [self.load(place, element) for place in places]):
                raise Refusal("has a row that is null", "give it an empty array")
            rows = [self.array(row) for row in held]
            inner = element.element if isinstance(element, ArrayType) else arguments_of(element)[0]
            items = self._packed(name, rows, inner)
            lengths = np.array([known_integer(row.shape[0], "a length") for row in rows], "<i4")
            contents = np.stack([lengths.cumsum(dtype="<i4") - lengths, lengths], 1).tobytes()
            start = table(name, datatype, contents)
            assert isinstance(items.start, MemoryRef)
            self.rows[start.base], sources = items, self.program.copied[items.start.base]
        else:
            pieces = []
            for array, count in filled:
                frozen = self._frozen(name, array.start)
                assert isinstance(frozen, MemoryRef)
                pieces.append(self.known_bytes(frozen, count * datatype.size) or b"")
                sources.add(frozen.base)
            if sum(map(len, pieces)) > LARGEST_TABLE:
                raise Refusal(f"has more than {LARGEST_TABLE >> 20} MiB", "pass it as an argument")
            start = table(name, datatype, b"".join(pieces))
        bases = (array.start.base for array, _ in filled if isinstance(array.start, MemoryRef))
        self.program.copied[start.base] = sources | set(bases)
        return Array.of(element, start, ir.const(ir.I32, sum(counts)))

    def load_row(self, reference: MemoryRef) -> Value:
        if reference.base not in self._buffers:
            return super().load_row(reference)
        return self._rows.get((reference.base, byte_position(reference)), NULL)

    def store_row(self, reference: MemoryRef, row: Value) -> None:
        self.note_write(reference)
        self._rows[reference.base, byte_position(reference)] = row

    def static(self, field: Field, to_write: bool = False) -> Value:
        if field.owner != self._owner or (field.definition and field.definition.has_data):
            return super().static(field, to_write)
        if failure := self._failures.get(field.name):
            raise Refusal(failure.message)
        if field.name not in self._fields:
            self._fields[field.name] = self.new_place(field.type, layout.default_of(field.type))
        return self._fields[field.name]

    def run(self, frame: Frame) -> Value:
        block, endless = frame.definition.code.blocks[0], frame.definition.code.endless
        while True:
            if block in endless:
                raise SourceError("this loop never ends", frame.location(block.offset))
            try:
                exits = self.run_instructions(frame, block)
            except SourceError as error:
                block = self._next_initialiser(frame, error)
                continue
            if not block.successors:
                return self.result(frame)
            block = next(b for b, edges in zip(block.successors, exits, strict=False) if edges)

    def _next_initialiser(self, frame: Frame, error: SourceError) -> Block:
        """Give up on one field, so that host code beside a table does not spoil the table."""
        if len(self.frames) > 1 or frame.definition.owner.has_static_constructor:
            raise error
        failed_at = frame.instructions[frame.position].offset
        for block in frame.definition.code.blocks:
            for position, (offset, name, _, token) in enumerate(block.instructions):
                field = frame.field(token) if offset >= failed_at and name == "stsfld" else None
                if field and field.owner == self._owner:
                    self._failures[field.name] = self._failure(field.name, error)
                    frame.stack.clear()
                    return Block(offset, block.instructions[position + 1 :], block.successors)
        raise error

    def count_steps(self, count: int) -> None:
        self.steps += count
        if self.steps > MAX_STATIC_STEPS:
            raise Refusal(f"it has not ended after {MAX_STATIC_STEPS:,} instructions")

    def identity(self, method: Method, arguments: Sequence[Value]) -> Hashable:
        return object()  # With every value known, recursion ends by itself.

    def cell(self, site: Site, slot: object, name: str = "", escapes: bool = False) -> Cell:
        return Cell(name, escapes)

    def merge(self, edges: Iterable[Edge], order: Site) -> None:
        if not list(edges):
            super().merge((), order)

    def loop(self, loop: Loop) -> None:
        while loop.run(True):
            self.count_steps(1)

    def forall(
        self,
        extents: Sequence[ir.Value],
        body: Callable[[Sequence[ir.Value]], object],
        independent: bool,
    ) -> None:
        sizes = [max(int(extent.value), 0) for extent in extents if isinstance(extent, ir.Const)]
        self.count_steps(0 if math.prod(sizes) <= MAX_STATIC_STEPS else MAX_STATIC_STEPS)
        for indices in np.ndindex(*sizes) if all(sizes) else ():
            body([ir.const(ir.scalar_type(e), k) for e, k in zip(extents, indices, strict=True)])

    def op(self, name: str, *operands: ir.Operand, result: ir.Type | None = None) -> ir.Value:
        constants = [operand for operand in operands if isinstance(operand, ir.Const)]
        if name in _PLAIN and len(constants) == len(operands):  # Most are, so they go first.
            folded = ir.fold(name, constants, _PLAIN[name] or constants[0].type)
            return folded or super().op(name, *operands)
        with self.builder.collect() as emitted:
            value = super().op(name, *operands, result=result)
        if not emitted:
            return value
        (statement,) = emitted
        given = ir.operands(statement)
        numbers = [operand.value for operand in given if isinstance(operand, ir.Const)]
        scalar = value.type
        if isinstance(scalar, ir.Scalar) and given and len(numbers) == len(given):
            if name == "bitcast":
                return ir.const(
                    scalar,
                    np.array(numbers[0], ir.scalar_type(given[0]).dtype).view(scalar.dtype).item(),
                )
            if name == "fma" or ir.OPERATIONS[name].capability is ir.Capability.MATHS:
                return ir.const(scalar, _maths(name, numbers))
        raise Refusal("this has a value only while a kernel runs")

    def check(self, condition: ir.Value, message: str, *values: ir.Value) -> None:
        if condition != ir.TRUE:
            self.fail(message, *values)

    def fail(self, message: str, *values: ir.Value) -> NoReturn:
        raise Refusal(message.format(*(v.value for v in values if isinstance(v, ir.Const))))

    def allocate(self, name: str, element: Type, count: int | None, space: ir.Space) -> MemoryRef:
        pointer = ir.Pointer(layout.element_datatype(element), ir.Space.GLOBAL)
        if count is None or not 0 <= count * pointer.element.size <= LARGEST_TABLE:
            raise Refusal(f"a table must have from 0 to {LARGEST_TABLE >> 20} MiB")
        allocation = ir.Allocation(name, pointer, count)
        self._bytes += allocation.size
        if self._bytes > MAX_STATIC_BYTES:
            raise Refusal(f"its arrays have more than {MAX_STATIC_BYTES >> 20} MiB in all")
        self._buffers[allocation] = bytearray(allocation.size)
        return MemoryRef.to(allocation)

    def clear(self, start: MemoryRef) -> None:
        pass

    def initialise(self, target: MemoryRef, data: bytes) -> None:
        self.note_write(target)
        buffer, start = self._buffers[target.base], byte_position(target) or 0
        if not 0 <= start <= len(buffer) - len(data):
            raise Refusal("this writes outside an array")
        buffer[start : start + len(data)] = data

    def load_scalar(
        self, reference: MemoryRef, scalar: ir.Scalar, volatile: bool = False
    ) -> ir.Value:
        base, start = reference.base, byte_position(reference) or 0
        assert isinstance(base, ir.Allocation)
        data = (base.contents or self._buffers[base])[start : start + scalar.size]
        if start < 0 or len(data) != scalar.size:
            raise Refusal("this reads outside an array")
        return ir.const(scalar, np.frombuffer(data, scalar.dtype)[0].item())

    def store_scalar(
        self, reference: MemoryRef, value: ir.Value, scalar: ir.Scalar, volatile: bool = False
    ) -> None:
        constant = self.convert(value, scalar)
        assert isinstance(constant, ir.Const)
        self.initialise(reference, np.array(constant.value, scalar.dtype).tobytes())

    def atomic(self, operation: str, reference: MemoryRef, *operands: ir.Value) -> NoReturn:
        raise Refusal("this has a value only while a kernel runs")

    def report(self, message: str, *values: ir.Value) -> Value:
        return NULL


def _maths(name: str, numbers: Sequence[float]) -> float:
    """A maths function in double precision."""
    if name == "fma":
        a, b, c = numbers
        exact = all(map(math.isfinite, (a, b, c, a * b + c)))
        return float(Fraction(a) * Fraction(b) + Fraction(c)) if exact else a * b + c
    if name == "rsqrt":
        return _maths("pow", [numbers[0], -0.5])
    # NumPy's last bit differs by machine, so it gives only the special values that `math` refuses.
    try:
        return float(getattr(math, "gamma" if name == "tgamma" else name)(*numbers))
    except (ValueError, OverflowError):
        with np.errstate(all="ignore"):
            return float(getattr(np, _NUMPY_NAMES.get(name, name), lambda _: math.inf)(*numbers))
