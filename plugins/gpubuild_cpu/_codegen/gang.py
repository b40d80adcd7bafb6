"""A gang's values, masks and storage, and the small pieces of code that all else is made of."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild.ir import Scalar
from gpubuild_llvm import constant, llvm_type

from .._targets import InstructionSet
from .arithmetic import CpuArithmetic

Value: TypeAlias = Any
"""An `llvmlite.ir` value."""

POINTER = ll.PointerType()
I1, I8, I32, I64 = map(ll.IntType, (1, 8, 32, 64))


def held_as(datatype: ir.Type) -> Scalar:
    """The scalar that stands for a type in registers.

    A global pointer is its address. Any other is an offset into the block's or the thread's memory.
    """
    if isinstance(datatype, ir.Pointer):
        return ir.I64
    return ir.U16 if datatype is ir.F16 else datatype


@dataclass(frozen=True)
class Lanes:
    """A value in each lane. What inactive lanes hold is arbitrary.

    Without a `vector`, lane k holds `first + k * stride`. With one, that may still be known to be
    so whenever `provided` is true at run time.
    """

    scalar: Scalar
    first: Value = None
    stride: int = 0
    vector: Value = None
    provided: Value = None
    known: ir.Const | None = None
    is_data: bool = False
    """Whether it comes from memory, so that a pattern in it is not worth looking for."""

    @property
    def is_uniform(self) -> bool:
        """Whether `first` is the value of every lane."""
        return self.vector is None and self.stride == 0

    @classmethod
    def of(cls, scalar: Scalar, number: float) -> Lanes:
        """A constant."""
        known = ir.const(scalar, number)
        return cls(scalar, constant(known), known=known)


@dataclass(frozen=True)
class Cell:
    """A mutable place: on the stack, or, to outlast barriers, at an offset in the gang's frame."""

    type: Any
    place: Value | int


class Gang:
    """Emits code for one gang. A mask is an integer with a bit for each lane."""

    def __init__(self, function: Any, width: int, level: InstructionSet, exact: bool) -> None:
        self.width, self.level = width, level
        self._stack = ll.IRBuilder(function.append_basic_block("stack"))
        start = function.append_basic_block("start")
        self._stack.position_before(self._stack.branch(start))
        self.builder = ll.IRBuilder(start)
        self.arithmetic = CpuArithmetic(self.builder, not exact, level)
        self.mask_type = ll.IntType(width)
        self.nobody, self.everybody = self.mask_type(0), self.mask_type(-1)
        self.mask: Value = self.everybody
        """The active lanes. Code that touches memory runs only if there are some."""
        self.frame: Value = None
        self.frame_size = 0

    def numbers(self, scalar: Scalar, numbers: Iterable[int]) -> Value:
        """A vector of integer constants."""
        element = llvm_type(scalar)
        items = [f"{element} {ir.const(scalar, number).value}" for number in numbers]
        value = ll.FormattedConstant(element, f"<{', '.join(items)}>")
        value.type = ll.VectorType(element, len(items))
        return value

    def vector(self, lanes: Lanes) -> Value:
        """A value as a vector."""
        if lanes.vector is not None:
            return lanes.vector
        if lanes.known is not None:
            return constant(lanes.known, self.width)
        builder = self.builder
        blank = ll.Constant(llvm_type(lanes.scalar, self.width), None)
        single = builder.insert_element(blank, lanes.first, I32(0))
        same = self.permute(single, [0] * self.width)
        if lanes.stride == 0:
            return same
        steps = self.numbers(lanes.scalar, (k * lanes.stride for k in range(self.width)))
        return builder.add(same, steps)

    def bits(self, flags: Value) -> Value:
        """A vector of truth values as a mask."""
        return self.builder.bitcast(flags, self.mask_type)

    def flags(self, mask: Value) -> Value:
        """A mask as a vector of truth values."""
        return self.builder.bitcast(mask, llvm_type(ir.BOOL, self.width))

    def active(self) -> Value:
        """The active lanes as a vector of truth values, to blend or to mask an access with."""
        if self.level.free_masks:
            return self.flags(self.mask)
        # Without mask registers, LLVM builds the result of `flags` a lane at a time.
        builder = self.builder
        places = self.numbers(ir.U32, (1 << lane for lane in range(self.width)))
        spread = self.vector(Lanes(ir.U32, builder.zext(self.mask, I32)))
        return builder.icmp_unsigned("==", builder.and_(spread, places), places)

    def any(self, mask: Value) -> Value:
        """Whether a mask has a lane."""
        return self.builder.icmp_unsigned("!=", mask, self.nobody)

    def all(self, mask: Value) -> Value:
        """Whether a mask has every lane."""
        return self.builder.icmp_unsigned("==", mask, self.everybody)

    def first_lanes(self, count: Value) -> Value:
        """The mask of the first `count` lanes, or of all if there are fewer."""
        builder = self.builder
        count = self.arithmetic.generic("min", ir.U64, builder.zext(count, I64), I64(self.width))
        return builder.trunc(builder.not_(builder.shl(I64(-1), count)), self.mask_type)

    def last_lane(self) -> Value:
        """The number of the last active lane."""
        zeros = self.arithmetic.op_clz(ir.U32, self.builder.zext(self.mask, I32))
        return self.builder.sub(I32(31), zeros)

    def both(self, *conditions: Value | None) -> Value | None:
        """The conjunction of some conditions, where None stands for true."""
        result = None
        for condition in conditions:
            if condition is not None:
                result = condition if result is None else self.builder.and_(result, condition)
        return result

    def is_whole(self) -> Value | None:
        """Whether every lane is active, or None if that is certain."""
        return None if self.mask is self.everybody else self.all(self.mask)

    def blend(self, new: Value, old: Value) -> Value:
        """One vector in the active lanes, and another in the rest."""
        if self.mask is self.everybody:
            return new
        return self.builder.select(self.active(), new, old)

    def total(self, scalar: Scalar, vector: Value) -> Value:
        """The sum of a vector's elements, by halves, as a GPU's shuffles would add them."""
        builder = self.builder
        while (half := vector.type.count // 2) > 0:
            low, high = (self.permute(vector, range(start, start + half)) for start in (0, half))
            vector = builder.fadd(low, high) if scalar.is_float else builder.add(low, high)
        return builder.extract_element(vector, I32(0))

    def permute(self, vector: Value, sources: Iterable[int]) -> Value:
        """A vector of some elements of another."""
        unused = ll.Constant(vector.type, ll.Undefined)
        return self.builder.shuffle_vector(vector, unused, _indices(tuple(sources)))

    def addend(self, lanes: Lanes) -> Value:
        """A value as a vector whose inactive lanes add nothing to a sum."""
        return self.blend(self.vector(lanes), self.vector(Lanes.of(lanes.scalar, -0.0)))

    def at(self, pointer: Value, index: Value | int, element: Any = I8) -> Value:
        """A pointer, some elements on."""
        index = I64(index) if isinstance(index, int) else index
        return self.builder.gep(pointer, [index], source_etype=element)

    def reserve(self, datatype: Any) -> Value:
        """The address of some stack memory."""
        slot = self._stack.alloca(datatype)
        slot.type, slot.align = POINTER, min(_size_of(datatype), 32)
        return slot

    def cell(self, datatype: Any, lasting: bool = False) -> Cell:
        """A new cell."""
        if not lasting:
            return Cell(datatype, self.reserve(datatype))
        size = _size_of(datatype)
        offset = ir.align(self.frame_size, min(size, 64))
        self.frame_size = offset + size
        return Cell(datatype, offset)

    def _address(self, cell: Cell) -> Value:
        return self.at(self.frame, cell.place) if isinstance(cell.place, int) else cell.place

    def get(self, cell: Cell) -> Value:
        """Read a cell."""
        align = min(_size_of(cell.type), 32)
        return self.builder.load(self._address(cell), typ=cell.type, align=align)

    def put(self, cell: Cell, value: Value) -> None:
        """Write a cell."""
        self.builder.store(value, self._address(cell), align=min(_size_of(cell.type), 32))

    def new_block(self, name: str) -> Any:
        """A basic block, not yet reached."""
        return self.builder.append_basic_block(name)

    def resume_at(self, block: Any) -> None:
        """Go on emitting in a basic block."""
        self.builder.position_at_end(block)

    def choose(
        self,
        condition: Value | None,
        likely: Callable[[], Value],
        other: Callable[[], Value],
        odds: int = 16,
    ) -> Value:
        """Run one of two pieces of code, and give its value if it has one. None stands for true."""
        if condition is None:
            return likely()
        blocks = [self.new_block(name) for name in ("likely", "other", "chosen")]
        self.builder.cbranch(condition, *blocks[:2]).set_weights([odds, 1])
        results = []
        for block, emit in zip(blocks, (likely, other), strict=False):
            self.resume_at(block)
            results.append((emit(), self.builder.block))
            self.builder.branch(blocks[2])
        self.resume_at(blocks[2])
        if results[0][0] is None:
            return None
        phi = self.builder.phi(results[0][0].type)
        for value, block in results:
            phi.add_incoming(value, block)
        return phi

    @contextmanager
    def _repeat(
        self, start: Value, advance: Callable[[Value], tuple[Value, Value]]
    ) -> Iterator[Value]:
        """A loop that runs at least once. `advance` gives the next state, and whether to go on."""
        builder = self.builder
        before, head, after = builder.block, self.new_block("repeat"), self.new_block("repeated")
        builder.branch(head)
        self.resume_at(head)
        state = builder.phi(start.type)
        state.add_incoming(start, before)
        yield state
        following, goes_on = advance(state)
        state.add_incoming(following, builder.block)
        builder.cbranch(goes_on, head, after)
        self.resume_at(after)

    @contextmanager
    def count(self, start: Value, stop: Value, step: int = 1) -> Iterator[Value]:
        """The body of a loop over a range that is not empty."""

        def advance(index: Value) -> tuple[Value, Value]:
            following = self.builder.add(index, index.type(step), flags=("nuw", "nsw"))
            return following, self.builder.icmp_signed("<", following, stop)

        with self._repeat(start, advance) as index:
            yield index

    @contextmanager
    def each_lane(self) -> Iterator[Value]:
        """The body of a loop over the active lanes, in order. It gets the lane's number."""
        builder = self.builder
        if self.mask is self.everybody:
            with self.count(I32(0), I32(self.width)) as lane:
                yield lane
            return

        def advance(left: Value) -> tuple[Value, Value]:
            rest = builder.and_(left, builder.sub(left, I64(1)))
            return rest, builder.icmp_unsigned("!=", rest, I64(0))

        with self._repeat(builder.zext(self.mask, I64), advance) as left:
            yield builder.trunc(self.arithmetic.intrinsic("cttz", left, constant(ir.TRUE)), I32)

    def twice(self, emit: Callable[[], Value]) -> Value:
        """Emit some code for the case that every lane is active, and again for the rest."""
        mask = self.mask

        def whole() -> Value:
            self.mask = self.everybody
            value = emit()
            self.mask = mask
            return value

        return self.choose(self.is_whole(), whole, emit)

    def picker(self, lanes: Lanes) -> Callable[[Value], Value]:
        """A function that emits the value of one lane, given its number."""
        builder, element = self.builder, llvm_type(lanes.scalar)
        if lanes.is_uniform:
            return lambda lane: lanes.first
        if lanes.vector is None:
            return lambda lane: builder.add(
                lanes.first,
                builder.mul(
                    self.arithmetic.convert(lane, ir.U32, lanes.scalar),
                    constant(ir.const(lanes.scalar, lanes.stride)),
                ),
            )
        buffer = self.cell(lanes.vector.type)
        self.put(buffer, lanes.vector)
        return lambda lane: builder.load(self.at(buffer.place, lane, element), typ=element)

    def collect(self, scalar: Scalar, compute: Callable[[Value], Value]) -> Value:
        """A vector of what `compute` emits for each active lane, given its number."""
        buffer = self.cell(llvm_type(scalar, self.width))
        self.put(buffer, ll.Constant(buffer.type, None))
        with self.each_lane() as lane:
            self.builder.store(compute(lane), self.at(buffer.place, lane, llvm_type(scalar)))
        return self.get(buffer)


@cache
def _indices(sources: tuple[int, ...]) -> Value:
    return ll.Constant(ll.VectorType(I32, len(sources)), list(sources))


def _size_of(datatype: Any) -> int:
    if isinstance(datatype, ll.VectorType | ll.ArrayType):
        return int(datatype.count) * _size_of(datatype.element)
    if isinstance(datatype, ll.IntType):
        return -(-int(datatype.width) // 8)
    return 4 if isinstance(datatype, ll.FloatType) else 8


class Holder:
    """A cell for `Lanes` with a given stride, or for any if that is None."""

    def __init__(self, gang: Gang, scalar: Scalar, stride: int | None, lasting: bool) -> None:
        self._gang, self._scalar, self._stride = gang, scalar, stride
        self._as_mask = stride is None and scalar is ir.BOOL
        datatype = llvm_type(scalar, gang.width if stride is None else None)
        self._cell = gang.cell(gang.mask_type if self._as_mask else datatype, lasting)

    def clear(self) -> None:
        """Set it to zero, so that LLVM never sees an undefined or a stale value in it."""
        self._gang.put(self._cell, ll.Constant(self._cell.type, None))

    def get(self) -> Lanes:
        """Read it."""
        value = self._gang.get(self._cell)
        if self._stride is not None:
            return Lanes(self._scalar, value, self._stride)
        return Lanes(self._scalar, vector=self._gang.flags(value) if self._as_mask else value)

    def put(self, lanes: Lanes, masked: bool = False) -> None:
        """Write it. With `masked`, a vector's inactive lanes keep what they have."""
        gang, builder = self._gang, self._gang.builder
        if self._stride is not None:
            value = lanes.first
        elif self._as_mask:
            value = gang.bits(gang.vector(lanes))
            if masked:
                kept = builder.and_(gang.get(self._cell), builder.not_(gang.mask))
                value = builder.or_(kept, builder.and_(value, gang.mask))
        else:
            value = gang.vector(lanes)
            value = gang.blend(value, gang.get(self._cell)) if masked else value
        gang.put(self._cell, value)
