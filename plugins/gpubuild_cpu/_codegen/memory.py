"""Loads and stores: one scalar, one vector, or lane by lane. Inactive lanes leave no trace."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from llvmlite import ir as ll

from gpubuild import ir
from gpubuild.ir import Scalar
from gpubuild_llvm import llvm_type, width_of

from .gang import I1, I8, I32, I64, POINTER, Cell, Gang, Lanes, Value, held_as
from .layout import Layout
from .operations import add_scaled, convert

# Up to this many elements apart, lanes are cheaper to pick out of one long vector than to fetch.
_NEAR = 8
_NEAR_FOR_STORES = 4
# Only so many accesses are spelled out lane by lane, which is fast to run and slow to compile.
_UNROLLINGS = 16
_LINE_BYTES = 64
_PREFETCH_BYTES = 2048


@dataclass(frozen=True)
class Spot:
    """The scalar that each lane reaches: that at `origin + index * scale`."""

    scalar: Scalar
    space: ir.Space
    origin: Value | None
    """None if the index is a whole address."""
    index: Lanes
    scale: int
    volatile: bool = False
    is_output: bool = False
    """Whether it is in global memory that the kernel only writes."""
    is_vast: Value = None
    """If true at run time, the caches will not have it: loads prefetch, and stores pass them by."""


class GangMemory:
    """Emits a gang's accesses."""

    def __init__(self, gang: Gang, layout: Layout, roots: Mapping[ir.Space, Value]) -> None:
        """`roots` has the start of the block's shared memory, and of the gang's local memory."""
        self._gang, self._builder = gang, gang.builder
        self._layout, self._roots = layout, roots
        self._unrollings_left = self._edges_left = _UNROLLINGS

    def locate(
        self, address: ir.Address, base: Lanes, index: Lanes, scalar: Scalar, volatile: bool
    ) -> Spot:
        """Work out an address, given its operands' values."""
        gang, pointer = self._gang, ir.pointer_type(address.base)
        stored = ir.U8 if scalar is ir.BOOL else held_as(scalar)
        space, size = pointer.space, pointer.element.size
        root = self._roots.get(space)
        if space is not ir.Space.LOCAL and base.is_uniform:
            if root is None:
                origin = self._builder.inttoptr(base.first, POINTER)
            else:
                origin = gang.at(root, base.first)
            origin = gang.at(origin, address.offset) if address.offset else origin
            return Spot(stored, space, origin, index, size, volatile)
        kind = ir.I64 if root is None else ir.I32
        place = add_scaled(gang, convert(gang, base, kind), convert(gang, index, kind), size)
        place = add_scaled(gang, place, Lanes.of(kind, address.offset), 1)
        if space is not ir.Space.LOCAL:
            return Spot(stored, space, root, place, 1, volatile)
        if not self._layout.interleaves_locals:
            place = add_scaled(gang, Lanes(kind, I32(0), self._layout.local_bytes), place, 1)
            return Spot(stored, space, root, place, 1)
        interleaved = add_scaled(gang, Lanes(kind, I32(0), stored.size), place, gang.width)
        return Spot(stored, space, root, interleaved, 1)

    def pointer(self, spot: Spot, index: Value) -> Value:
        """The address for an index, or a vector of them for a vector."""
        width = width_of(index)
        datatype = POINTER if width is None else ll.VectorType(POINTER, width)
        if spot.origin is None:
            return self._builder.inttoptr(index, datatype)
        pointer = self._gang.at(spot.origin, index, ll.ArrayType(I8, spot.scale))
        pointer.type = datatype
        return pointer

    def pointer_picker(self, spot: Spot) -> Callable[[Value], Value]:
        """A function that emits the address of one lane, given its number."""
        index_of = self._gang.picker(spot.index)
        return lambda lane: self.pointer(spot, index_of(lane))

    def load(self, spot: Spot, scalar: Scalar) -> Lanes:
        """Read memory."""
        gang = self._gang
        if spot.index.is_uniform:
            value = self._read(spot, self.pointer(spot, spot.index.first))
        elif (step := _step(spot)) and step != 1 and abs(step) <= _NEAR:
            value = gang.choose(
                gang.is_whole(), lambda: self._read_spaced(spot, step), lambda: self._gather(spot)
            )
        else:
            value = self._access(
                spot,
                lambda pointer: self._read_whole(spot, pointer),
                lambda pointer: self._masked_load("load", spot, pointer),
                lambda: self._read_edge(spot),
            )
        if scalar is ir.BOOL:
            value = gang.arithmetic.convert(value, ir.U8, ir.BOOL)
        if spot.index.is_uniform:
            return Lanes(held_as(scalar), value)
        return Lanes(held_as(scalar), vector=value, is_data=True)

    def store(self, spot: Spot, lanes: Lanes) -> None:
        """Write memory. Of several lanes with one address, the last wins."""
        gang = self._gang
        if lanes.scalar is ir.BOOL:
            lanes = convert(gang, lanes, ir.U8)
        if spot.index.is_uniform:
            value = lanes.first if lanes.is_uniform else gang.picker(lanes)(gang.last_lane())
            self._write(spot, self.pointer(spot, spot.index.first), value)
        elif _needs_no_mask(spot):
            pointer, new = self.pointer(spot, spot.index.first), gang.vector(lanes)

            def merged() -> Value:
                return gang.blend(new, self._read(spot, pointer, gang.width))

            self._write(spot, pointer, gang.choose(gang.is_whole(), lambda: new, merged))
        elif gang.level.free_masks and 1 < (step := _step(spot) or 0) <= _NEAR_FOR_STORES:
            gang.choose(
                gang.is_whole(),
                lambda: self._write_spaced(spot, step, gang.vector(lanes)),
                lambda: self._scatter(spot, lanes),
            )
        else:
            self._access(
                spot,
                lambda pointer: self._write_whole(spot, pointer, gang.vector(lanes)),
                lambda pointer: self._masked_store("store", spot, pointer, lanes),
                lambda: self._scatter_quickly(spot, lanes),
            )

    def _access(
        self,
        spot: Spot,
        whole: Callable[[Value], Value],
        masked: Callable[[Value], Value],
        scattered: Callable[[], Value],
    ) -> Value:
        """Emit the cheapest of three ways that is right, choosing at run time if need be."""
        gang, index = self._gang, spot.index
        step, uneven = divmod(spot.scalar.size, spot.scale)
        if index.first is None and not (uneven or index.is_data):
            index = self._suspect_stride(index, step)
        if index.first is None or uneven or index.stride != step:
            return scattered()
        pointer = self.pointer(spot, index.first)
        if _needs_no_mask(spot):
            return whole(pointer)
        can_mask = spot.scalar.size in gang.level.masked_sizes and not spot.volatile
        if index.provided is not None or not can_mask:
            condition = gang.both(index.provided, gang.is_whole())
            return gang.choose(condition, lambda: whole(pointer), scattered)
        # Even where a mask costs no time, a stream of masked accesses is half as fast on a Zen 5.
        return gang.choose(gang.is_whole(), lambda: whole(pointer), lambda: masked(pointer))

    def _suspect_stride(self, index: Lanes, stride: int) -> Lanes:
        """Test for a stride at run time: clamped or wrapped indices mostly have one."""
        gang = self._gang
        guess = Lanes(index.scalar, self._builder.extract_element(index.vector, I32(0)), stride)
        agree = gang.bits(self._builder.icmp_unsigned("==", gang.vector(guess), index.vector))
        return dataclasses.replace(guess, vector=index.vector, provided=gang.all(agree))

    def _read(self, spot: Spot, pointer: Value, width: int | None = None) -> Value:
        datatype = llvm_type(spot.scalar, width)
        load = self._builder.load(pointer, typ=datatype, align=1)
        return _mark_volatile(load) if spot.volatile else load

    def _read_whole(self, spot: Spot, pointer: Value) -> Value:
        gang = self._gang

        def prefetch() -> None:
            for offset in range(0, gang.width * spot.scalar.size, _LINE_BYTES):
                ahead = gang.at(pointer, _PREFETCH_BYTES + offset)
                gang.arithmetic.call(
                    "llvm.prefetch.p0", ll.VoidType(), ahead, I32(0), I32(3), I32(1)
                )

        if spot.is_vast is not None:
            gang.choose(spot.is_vast, prefetch, lambda: None)
        return self._read(spot, pointer, gang.width)

    def _read_spaced(self, spot: Spot, step: int) -> Value:
        """Read from the first lane's scalar to the last's, all of which is in one array."""
        gang = self._gang
        lowest = min(step * (gang.width - 1), 0)
        start = gang.at(self.pointer(spot, spot.index.first), lowest * spot.scalar.size)
        span = self._read(spot, start, abs(step) * (gang.width - 1) + 1)
        return gang.permute(span, (lane * step - lowest for lane in range(gang.width)))

    def _read_edge(self, spot: Spot) -> Value:
        """At a clamped or wrapped edge, all but a few lanes are adjacent. Those few come singly."""
        gang, builder, index = self._gang, self._builder, spot.index
        can_mask = spot.scalar.size in gang.level.masked_sizes and not spot.volatile
        is_suspect = index.first is None and not index.is_data and spot.scale == spot.scalar.size
        if not (can_mask and is_suspect and self._edges_left):
            return self._gather_quickly(spot)
        self._edges_left -= 1
        middle = builder.lshr(gang.last_lane(), I32(1))
        lead = gang.arithmetic.convert(middle, ir.I32, index.scalar)
        run = Lanes(index.scalar, builder.sub(gang.picker(index)(middle), lead), 1)
        differs = builder.icmp_unsigned("!=", gang.vector(run), index.vector)
        mask = gang.mask
        strays = builder.and_(mask, gang.bits(differs))

        def patched() -> Value:
            gang.mask = builder.xor(mask, strays)
            vector = self._masked_load("load", spot, self.pointer(spot, run.first))
            gang.put(found := gang.cell(vector.type), vector)
            gang.choose(gang.any(strays), lambda: fill_in(found), lambda: None, odds=1)
            gang.mask = mask
            return gang.get(found)

        def fill_in(found: Cell) -> None:
            gang.mask, pointer_of = strays, self.pointer_picker(spot)
            with gang.each_lane() as lane:
                item = Lanes(spot.scalar, self._read(spot, pointer_of(lane)))
                gang.mask = builder.trunc(builder.shl(I32(1), lane), gang.mask_type)
                gang.put(found, gang.blend(gang.vector(item), gang.get(found)))

        count = gang.arithmetic.intrinsic("ctpop", builder.zext(strays, I32))
        are_few = builder.icmp_unsigned("<=", count, I32(gang.width // 8 + 1))
        return gang.choose(are_few, patched, lambda: self._gather_quickly(spot), odds=1)

    def _write(self, spot: Spot, pointer: Value, value: Value) -> None:
        store = self._builder.store(value, pointer, align=1)
        if spot.volatile:
            _mark_volatile(store)

    def _write_whole(self, spot: Spot, pointer: Value, vector: Value) -> None:
        """Fill an output a register at a time, upwards. LLVM would shuffle a wide store's parts.

        Any other store stays whole, so that LLVM can pass its value on to a later load.
        """
        if not spot.is_output:
            self._write(spot, pointer, vector)
            return
        gang, builder, size = self._gang, self._builder, spot.scalar.size
        count = min(gang.level.vector_bytes // size, gang.width)

        def write(past_caches: bool) -> None:
            for first in range(0, gang.width, count):
                part = gang.permute(vector, range(first, first + count))
                alignment = count * size if past_caches else 1
                store = builder.store(part, gang.at(pointer, first * size), align=alignment)
                if past_caches:
                    store.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
                if spot.volatile or count < gang.width:
                    _mark_volatile(store)

        if spot.is_vast is None:
            write(False)
            return
        offset = builder.urem(
            builder.ptrtoint(pointer, I64), I64(min(gang.width * size, _LINE_BYTES))
        )
        fills_lines = builder.and_(spot.is_vast, builder.icmp_unsigned("==", offset, I64(0)))
        gang.choose(fills_lines, lambda: write(True), lambda: write(False))

    def _write_spaced(self, spot: Spot, step: int, vector: Value) -> None:
        """Write one long vector, with a mask that leaves what lies between the lanes' scalars."""
        gang, places = self._gang, range(step * self._gang.width)
        pointer, span = self.pointer(spot, spot.index.first), (k // step for k in places)
        mask = ll.Constant(ll.VectorType(I1, len(places)), [k % step == 0 for k in places])
        name = self._masked_name("store", spot, pointer, step)
        gang.arithmetic.call(name, ll.VoidType(), gang.permute(vector, span), pointer, I32(1), mask)

    def _masked_name(self, kind: str, spot: Spot, pointer: Value, step: int = 1) -> str:
        lanes = f"v{self._gang.width * step}"
        element = llvm_type(spot.scalar).intrinsic_name
        return f"llvm.masked.{kind}.{lanes}{element}.{lanes if width_of(pointer) else ''}p0"

    def _masked_load(self, kind: str, spot: Spot, pointer: Value) -> Value:
        gang = self._gang
        zeros = ll.Constant(llvm_type(spot.scalar, gang.width), None)
        operands = pointer, I32(1), gang.active(), zeros
        return gang.arithmetic.call(self._masked_name(kind, spot, pointer), zeros.type, *operands)

    def _masked_store(self, kind: str, spot: Spot, pointer: Value, lanes: Lanes) -> None:
        gang = self._gang
        operands = gang.vector(lanes), pointer, I32(1), gang.active()
        gang.arithmetic.call(self._masked_name(kind, spot, pointer), ll.VoidType(), *operands)

    def _suits_hardware(self, spot: Spot) -> bool:
        return spot.scalar.size >= 4 and self._gang.width >= 8 and not spot.volatile

    def _pointers(self, spot: Spot) -> Value:
        gang, scale = self._gang, spot.scale
        if scale not in (1, 2, 4, 8) and spot.index.vector is None:
            # Steps from the first lane's address are small enough for 32-bit indices.
            step = spot.index.stride * scale
            if 0 < step * gang.width < 1 << 31:
                origin = self.pointer(spot, spot.index.first)
                spot = Spot(spot.scalar, spot.space, origin, Lanes(ir.I32, I32(0), step), 1)
        return self.pointer(spot, gang.vector(spot.index))

    def _unrolls(self, spot: Spot) -> bool:
        """Whether to spell out an access for the case that every lane is active."""
        if self._gang.level.scatters and self._suits_hardware(spot):
            return False
        # With a stride that is all but certain, this is only the way out for an odd gang.
        if not self._unrollings_left or _step(spot, hopefully=True) == 1:
            return False
        self._unrollings_left -= 1
        return True

    def _each_pointer(self, spot: Spot) -> Iterator[tuple[Value, Value]]:
        """Each lane's number and address."""
        gang, index = self._gang, spot.index
        origin = self.pointer(spot, index.first) if index.vector is None else None
        for lane in range(gang.width):
            if origin is None:
                pointer = self.pointer(spot, self._builder.extract_element(index.vector, I32(lane)))
            else:
                pointer = gang.at(origin, lane * index.stride * spot.scale)
            yield I32(lane), pointer

    def _gather_quickly(self, spot: Spot) -> Value:
        def unrolled() -> Value:
            vector = ll.Constant(llvm_type(spot.scalar, self._gang.width), None)
            for lane, pointer in self._each_pointer(spot):
                vector = self._builder.insert_element(vector, self._read(spot, pointer), lane)
            return vector

        if not self._unrolls(spot):
            return self._gather(spot)
        return self._gang.choose(self._gang.is_whole(), unrolled, lambda: self._gather(spot))

    def _scatter_quickly(self, spot: Spot, lanes: Lanes) -> None:
        def unrolled() -> None:
            vector = self._gang.vector(lanes)
            for lane, pointer in self._each_pointer(spot):
                self._write(spot, pointer, self._builder.extract_element(vector, lane))

        if self._unrolls(spot):
            self._gang.choose(self._gang.is_whole(), unrolled, lambda: self._scatter(spot, lanes))
        else:
            self._scatter(spot, lanes)

    def _gather(self, spot: Spot) -> Value:
        if self._gang.level.gathers and self._suits_hardware(spot):
            return self._masked_load("gather", spot, self._pointers(spot))
        pointer_of = self.pointer_picker(spot)
        return self._gang.collect(spot.scalar, lambda lane: self._read(spot, pointer_of(lane)))

    def _scatter(self, spot: Spot, lanes: Lanes) -> None:
        gang = self._gang
        if gang.level.scatters and self._suits_hardware(spot):
            self._masked_store("scatter", spot, self._pointers(spot), lanes)
            return
        pointer_of, value_of = self.pointer_picker(spot), gang.picker(lanes)
        with gang.each_lane() as lane:
            self._write(spot, pointer_of(lane), value_of(lane))


def _step(spot: Spot, hopefully: bool = False) -> int | None:
    """How many scalars apart the lanes are, if that is known. `hopefully` accepts a guess."""
    if spot.index.first is None or spot.volatile or not (hopefully or spot.index.vector is None):
        return None
    step, uneven = divmod(spot.index.stride * spot.scale, spot.scalar.size)
    return None if uneven else step


def _needs_no_mask(spot: Spot) -> bool:
    """Whether lanes are adjacent in memory that no other core sees, and that has room for all."""
    return spot.space is not ir.Space.GLOBAL and _step(spot) == 1


def _mark_volatile(instruction: Value) -> Value:
    """Make a load or a store volatile, for which llvmlite has no flag."""
    describe = instruction.descr

    def describe_volatile(parts: list[str]) -> None:
        describe(parts)
        parts[-1] = parts[-1].replace(" ", " volatile ", 1)

    instruction.descr = describe_volatile
    return instruction
