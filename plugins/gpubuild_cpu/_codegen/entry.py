"""The code around a kernel's body: the entry point, and the loops over blocks and their gangs.

The driver calls `entry(shape, arguments, scratch, first, count)`:

- `shape` is eight i32: the grid, the block, the bytes of dynamic shared memory, and how many
  neighbouring blocks along x make one *unit* (more than 1 only if the kernel's blocks merge).
- `arguments` holds the slots as a C struct does, then the address of the grid's own memory.
- `scratch` is the calling core's, aligned to 64: shared memory, then frames, then local arrays.
- It runs the `count` units from number `first` on, x fastest.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild.ir import Scalar
from gpubuild_llvm import llvm_type

from .._passes.survey import Grouping, Survey, usual_path
from .._targets import InstructionSet
from .control import BodyEmitter
from .gang import I1, I8, I32, I64, POINTER, Cell, Gang, Lanes, Value, held_as
from .layout import Layout
from .memory import GangMemory

# Local arrays this small go on the stack, where LLVM can turn them into registers.
_STACK_BYTES = 2048
# A gang's state is where it resumes: positive after a barrier, and negative after a turn.
_FINISHED = 0


@dataclass(frozen=True)
class EntryPoint:
    """A kernel for one instruction set."""

    text: str
    width: int
    gang_bytes: int
    """The scratch memory of a gang. Unless gangs suspend, only one is under way at a time."""


def emit_entry_point(
    survey: Survey, layout: Layout, level: InstructionSet, symbol: str
) -> EntryPoint:
    """The LLVM module of a kernel."""
    module = ll.Module(symbol)
    versions = [_Blocks(module, survey, layout, level, group) for group in survey.groupings(level)]
    signature = ll.FunctionType(ll.VoidType(), [POINTER, POINTER, POINTER, I64, I64])
    function = ll.Function(module, signature, symbol)
    function.attributes.add("nounwind")
    shape, arguments, scratch, first, count = function.args
    gang = Gang(function, versions[0].grouping.width, level, exact=True)
    builder = gang.builder
    *_, x, y, z, dynamic_bytes, merged = _read_shape(gang, shape)
    rows = builder.mul(y, z)
    shared_bytes = builder.add(dynamic_bytes, I32(layout.block_bytes + 63))
    frames = gang.at(scratch, builder.and_(shared_bytes, I32(-64)))
    gangs = builder.mul(
        builder.udiv(builder.add(builder.mul(x, merged), I32(gang.width - 1)), I32(gang.width)),
        rows,
    )

    def call(version: _Blocks) -> Callable[[], None]:
        def emit() -> None:
            locals_ = gang.at(frames, gangs, ll.ArrayType(I8, version.frame_bytes))
            builder.call(
                version.function, [shape, arguments, scratch, frames, locals_, first, count]
            )

        return emit

    is_full = None
    if len(versions) > 1:
        is_full = builder.icmp_unsigned("==", builder.urem(x, I32(gang.width)), I32(0))
    gang.choose(is_full, call(versions[0]), call(versions[-1]))
    if survey.streaming and level.streams:  # Nothing else orders stores that pass the caches by.
        gang.arithmetic.call("llvm.x86.sse.sfence", ll.VoidType())
    builder.ret_void()
    gang_bytes = max(version.frame_bytes + version.local_bytes for version in versions)
    return EntryPoint(str(module), gang.width, gang_bytes)


def _read_shape(gang: Gang, shape: Value) -> list[Value]:
    return [gang.builder.load(gang.at(shape, 4 * k), typ=I32) for k in range(8)]


class _Blocks:
    """Emits the function that runs some units with one grouping, and is its body's surroundings."""

    def __init__(
        self, module: Any, survey: Survey, layout: Layout, level: InstructionSet, grouping: Grouping
    ) -> None:
        self._survey, self._layout, self.grouping = survey, layout, grouping
        signature = ll.FunctionType(ll.VoidType(), [POINTER] * 5 + [I64, I64])
        self.function = ll.Function(module, signature, "rows" if grouping.in_rows else "warps")
        self.function.linkage = "internal"
        for attribute in ("noinline", "nounwind"):
            self.function.attributes.add(attribute)
        for pointer in self.function.args[:5]:
            pointer.add_attribute("noalias")
        shape, arguments, self._shared, self._frames, self._locals, first, count = (
            self.function.args
        )

        self._gang = gang = Gang(self.function, grouping.width, level, survey.kernel.exact)
        self._builder = builder = gang.builder
        self.frame_bytes = 0
        self.local_bytes = ir.align(layout.local_bytes * gang.width, 64)
        if 0 < self.local_bytes <= _STACK_BYTES and not survey.suspends:
            self._locals = gang.reserve(ll.ArrayType(I8, self.local_bytes))
            self.local_bytes = 0
        self._positions: dict[str, Lanes] = {}
        self._slots: dict[ir.Value, Lanes] = {}
        self._tables: dict[ir.Allocation, Any] = {}
        self._sums: dict[Scalar, tuple[Cell, Cell]] = {}
        self._read_arguments(arguments)

        *extents, dynamic_bytes, merged = _read_shape(gang, shape)
        self._grid, self._block = extents[:3], extents[3:]
        if survey.kernel.block:
            self._block = [I32(extent) for extent in survey.kernel.block]
        self._set_position("grid_dim", self._grid)
        self._set_position("block_dim", self._block)
        self._positions["dynamic_shared_bytes"] = Lanes(ir.I32, dynamic_bytes)
        with gang.count(first, builder.add(first, count)) as unit:
            row_length = self._find_unit(unit, merged if survey.blocks_merge else None)
            if survey.suspends:
                self._run_rounds(row_length)
            else:
                with self._each_gang(row_length):
                    self._run_body(self._locals)
        builder.ret_void()

    def _read_arguments(self, arguments: Value) -> None:
        gang, end = self._gang, 0
        for slot in self._survey.kernel.slots:
            scalar = held_as(slot.type)
            offset = ir.align(end, scalar.size)
            end = offset + scalar.size
            stored = ir.U8 if scalar is ir.BOOL else scalar
            value = self._builder.load(gang.at(arguments, offset), typ=llvm_type(stored), align=1)
            self._slots[slot] = Lanes(scalar, gang.arithmetic.convert(value, stored, scalar))
        if self._layout.grid_bytes:
            address = gang.at(arguments, ir.align(end, 8))
            self._grid_memory = self._builder.load(address, typ=I64, align=1)

    def _set_position(self, name: str, values: list[Value]) -> None:
        for axis, value in zip("xyz", values, strict=True):
            self._positions[f"{name}.{axis}"] = Lanes(ir.I32, value)

    def _find_unit(self, unit: Value, merged: Value | None) -> Value:
        """Work out `block_idx`, and give the number of threads in a row of the unit."""
        builder, per_row = self._builder, self._grid[0]
        if merged is not None:
            per_row = builder.udiv(builder.add(per_row, builder.sub(merged, I32(1))), merged)
        row = builder.udiv(unit, builder.zext(per_row, I64))
        x = builder.trunc(builder.urem(unit, builder.zext(per_row, I64)), I32)
        height = builder.zext(self._grid[1], I64)
        y, z = (builder.trunc(divide(row, height), I32) for divide in (builder.urem, builder.udiv))
        x = x if merged is None else builder.mul(x, merged)
        self._set_position("block_idx", [x, y, z])
        if merged is None:
            return self._block[0]
        blocks = self._gang.arithmetic.generic("min", ir.U32, merged, builder.sub(self._grid[0], x))
        return builder.mul(blocks, self._block[0])

    @contextmanager
    def _each_gang(self, row_length: Value) -> Iterator[None]:
        """The body of the loop over a unit's gangs, with their positions and masks."""
        gang, builder, (width, height, depth) = self._gang, self._builder, self._block
        if not self.grouping.in_rows:
            threads = builder.mul(builder.mul(width, height), depth)
            with gang.count(I32(0), threads, gang.width) as start:
                self._admit(builder.sub(threads, start))
                row, x = self._divide(gang.vector(Lanes(ir.I32, start, 1)), width)
                z, y = self._divide(row, height)
                for axis, vector in zip("xyz", (x, y, z), strict=True):
                    self._positions[f"thread_idx.{axis}"] = Lanes(ir.I32, vector=vector)
                self._positions["lane"] = self._find_lane()
                yield
            return
        with (
            gang.count(I32(0), depth) as z,
            gang.count(I32(0), height) as y,
            gang.count(I32(0), row_length, gang.width) as x,
        ):
            self._admit(builder.sub(row_length, x))
            self._set_position("thread_idx", [x, y, z])
            self._positions["thread_idx.x"] = Lanes(ir.I32, x, int(gang.width > 1))
            self._positions["lane"] = self._find_lane()
            yield

    def _divide(self, threads: Value, extent: Value) -> tuple[Value, Value]:
        divisor = self._gang.vector(Lanes(ir.I32, extent))
        quotient = self._gang.arithmetic.op_quot(ir.I32, threads, divisor)
        return quotient, self._builder.sub(threads, self._builder.mul(quotient, divisor))

    def _admit(self, threads: Value) -> None:
        """Make the first lanes active, as many as there are threads left."""
        gang = self._gang
        gang.mask = gang.everybody if self.grouping.is_full else gang.first_lanes(threads)

    def _run_body(self, locals_: Value) -> None:
        gang, survey = self._gang, self._survey
        self.finish = gang.new_block("finish")
        uniformity = ir.analyse_uniformity(survey.kernel, survey.known_variations(self.grouping))
        results = filter(None, map(ir.result, usual_path(survey.kernel.body)))
        gang.arithmetic.is_scalar = all(
            uniformity.of(temp).is_uniform for temp in results if survey.users[temp]
        )
        roots = {ir.Space.SHARED: self._shared, ir.Space.LOCAL: locals_}
        BodyEmitter(gang, GangMemory(gang, self._layout, roots), self, survey, uniformity).emit()
        gang.resume_at(self.finish)

    def _run_rounds(self, row_length: Value) -> None:
        """Run every gang until it suspends, again and again until all have finished."""
        gang, builder = self._gang, self._builder
        frame, locals_ = gang.cell(POINTER), gang.cell(POINTER)
        started, held, self._anyone_waits, self._anyone_pauses = (gang.cell(I1) for _ in range(4))
        self._state, self._saved_mask = gang.cell(I32, True), gang.cell(gang.mask_type, True)
        begin, round_, release, done = map(gang.new_block, ("begin", "round", "release", "done"))
        builder.branch(begin)
        gang.resume_at(round_)
        gang.put(frame, self._frames)
        gang.put(locals_, self._locals)
        gang.put(self._anyone_pauses, I1(0))
        with self._each_gang(row_length):
            gang.frame, own = gang.get(frame), gang.get(locals_)
            start, resume, self._suspend = map(gang.new_block, ("go", "resume", "suspend"))
            builder.cbranch(gang.get(started), resume, start)
            gang.resume_at(resume)
            state = gang.get(self._state)
            stays = builder.and_(gang.get(held), builder.icmp_signed(">", state, I32(0)))
            state = builder.select(stays, I32(_FINISHED), state)
            self._dispatch = builder.switch(state, self._suspend)
            gang.resume_at(start)
            self._run_body(own)
            gang.put(self._state, I32(_FINISHED))
            builder.branch(self._suspend)
            gang.resume_at(self._suspend)
            self.frame_bytes = ir.align(gang.frame_size, 64)
            gang.put(frame, gang.at(gang.frame, self.frame_bytes))
            gang.put(locals_, gang.at(own, self.local_bytes))
        # A barrier holds its gangs for as long as any other is only between two turns.
        gang.put(started, I1(1))
        gang.put(held, gang.get(self._anyone_pauses))
        builder.cbranch(gang.get(held), round_, release)

        gang.resume_at(release)
        for scalar, (partial, total) in self._sums.items():
            gang.put(total, gang.total(scalar, gang.get(partial)))
        anyone_waits = gang.get(self._anyone_waits)
        self._open_barrier()
        builder.cbranch(anyone_waits, round_, done)

        gang.resume_at(begin)
        self._open_barrier()
        gang.put(started, I1(0))
        gang.put(held, I1(0))
        builder.branch(round_)
        gang.resume_at(done)

    def _open_barrier(self) -> None:
        self._gang.put(self._anyone_waits, I1(0))
        for scalar, (partial, _) in self._sums.items():
            self._gang.put(partial, self._gang.vector(Lanes.of(scalar, -0.0)))

    def barrier(self, addend: Lanes | None) -> Lanes | None:
        gang, builder = self._gang, self._builder
        if addend is not None:
            scalar = addend.scalar
            if scalar not in self._sums:
                partial = gang.cell(llvm_type(scalar, gang.width))
                self._sums[scalar] = partial, gang.cell(llvm_type(scalar))
            partial, total = self._sums[scalar]
            add = builder.fadd if scalar.is_float else builder.add
            gang.put(partial, add(gang.get(partial), gang.addend(addend)))
        self._give_way(self._anyone_waits, 1)
        return None if addend is None else Lanes(addend.scalar, gang.get(total))

    def yield_(self) -> None:
        self._give_way(self._anyone_pauses, -1)

    def _give_way(self, flag: Cell, sign: int) -> None:
        gang = self._gang
        state, resumed = I32(sign * (len(self._dispatch.cases) + 1)), gang.new_block("resumed")
        self._dispatch.add_case(state, resumed)
        gang.put(self._state, state)
        gang.put(self._saved_mask, gang.mask)
        gang.put(flag, I1(1))
        self._builder.branch(self._suspend)
        gang.resume_at(resumed)
        if gang.mask is not gang.everybody:
            gang.mask = gang.get(self._saved_mask)

    def position(self, operation: str) -> Lanes:
        return self._positions[operation]

    def _find_lane(self) -> Lanes:
        if self._survey.needs_warps:
            return Lanes(ir.I32, I32(0), 1)
        gang, builder = self._gang, self._builder
        x, y, z = (self._positions[f"thread_idx.{axis}"].first for axis in "xyz")
        row = builder.add(builder.mul(z, self._block[1]), y)
        numbers = gang.vector(Lanes(ir.I32, builder.add(builder.mul(row, self._block[0]), x), 1))
        last = gang.vector(Lanes.of(ir.I32, ir.WARP_SIZE - 1))
        return Lanes(ir.I32, vector=builder.and_(numbers, last))

    def value(self, value: ir.Value) -> Lanes:
        if isinstance(value, ir.Temp):
            return self._slots[value]
        if isinstance(value, ir.Const):
            if value.type is ir.F16:
                return Lanes.of(ir.U16, int(value.type.dtype.type(value.value).view("u2")))
            return Lanes.of(value.type, value.value)
        if value.contents is not None:
            return Lanes(ir.I64, self._builder.ptrtoint(self._table(value, value.contents), I64))
        offset = Lanes.of(ir.I64, self._layout.offsets[value])
        if value.type.space is not ir.Space.GLOBAL:
            return offset
        return Lanes(ir.I64, self._builder.add(self._grid_memory, offset.first))

    def _table(self, allocation: ir.Allocation, contents: bytes) -> Any:
        if allocation not in self._tables:
            data = ll.Constant(ll.ArrayType(I8, len(contents)), bytearray(contents))
            name = f"{self.function.name}.table{len(self._tables)}"
            table = self._tables[allocation] = ll.GlobalVariable(
                self.function.module, data.type, name
            )
            table.linkage, table.global_constant, table.initializer = "private", True, data
            table.unnamed_addr, table.align = True, max(allocation.alignment, 16)
        return self._tables[allocation]
