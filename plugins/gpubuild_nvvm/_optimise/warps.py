"""Spells out what warp operations and block sums do when some lanes or warps are absent."""

from __future__ import annotations

from gpubuild import ir
from gpubuild.analysis.control_flow import collective_effects
from gpubuild.transforms.predication import Collectives

_ALL_LANES = ir.const(ir.U32, -1)
_MAX_WARPS = 32
_STEPS = {"shuffle_up": "sub", "shuffle_down": "add", "shuffle_xor": "xor"}


def _nothing(scalar: ir.Scalar) -> ir.Const:
    """What adds nothing to a sum, not even to -0.0."""
    return ir.const(scalar, -0.0 if scalar.is_float else 0)


class WarpCollectives(Collectives):
    """Writes operations that every lane which has not returned runs."""

    waits_for_returned = False

    def __init__(self, builder: ir.Builder, whole_warps: bool, is_scheduled: bool) -> None:
        super().__init__(builder)
        self._whole_warps, self._is_scheduled = whole_warps, is_scheduled
        self.whole_barriers = True
        """Whether no lane returns while others of its warp go on to a barrier."""
        self._scratch = ir.Allocation("sums", ir.Pointer(ir.U64, ir.Space.SHARED), _MAX_WARPS + 1)

    @property
    def _all_lanes(self) -> bool:
        return self._whole_warps and not self.some_returned

    def emit(self, statement: ir.Apply, active: ir.Value, uniformity: ir.Uniformity) -> None:
        uniform = all(uniformity.of(value).is_uniform for value in statement.operands[-1:])
        value = self._lower(statement, active, uniform)
        if statement.result is not None and value is not None:
            copy = self.builder.variable(value)
            self.builder.emit(ir.Read(statement.result, copy, statement.location))

    def anyone(self, active: ir.Value, body: ir.Body) -> ir.Value:
        b = self.builder
        if ir.Effect.BARRIER not in collective_effects(*body):
            return b.convert(b.apply("ballot", active), ir.BOOL)
        return b.convert(self._block_sum(self._warp_sum(b.convert(active, ir.I32))), ir.BOOL)

    def is_worth_skipping(self, body: ir.Body) -> bool:
        return collective_effects(*body) == {ir.Effect.WARP}

    def _lower(self, statement: ir.Apply, active: ir.Value, uniform: bool) -> ir.Value | None:
        """The operation's value. `uniform` says that the last operand is the same in all lanes."""
        b, name, operands = self.builder, statement.operation, statement.operands
        if statement.result is None:
            self.whole_barriers &= not (self.some_returned and name == "barrier")
            b.emit(statement)
            return None
        if name == "ballot":
            return b.apply(name, b.apply("and", operands[0], active))
        if name.startswith("shuffle"):
            return self._shuffle(name, operands[0], operands[1], active, uniform)
        nothing = _nothing(ir.scalar_type(operands[0]))
        total = self._warp_sum(b.apply("select", active, operands[0], nothing))
        return total if name == "warp_sum" else self._block_sum(total)

    def _shuffle(
        self, name: str, value: ir.Value, count: ir.Value, active: ir.Value, uniform: bool
    ) -> ir.Value:
        b = self.builder
        if self._is_scheduled:
            return b.apply(name, value, count)
        if active != ir.TRUE or not self._all_lanes:
            present = b.apply("ballot", active)
            return self._checked_shuffle(name, value, count, present)
        if name == "shuffle":
            return b.apply(name, value, count)
        if not uniform:
            return self._checked_shuffle(name, value, count, _ALL_LANES)
        # The hardware reads only five bits of the count.
        moved = ir.Variable(value.type)
        with b.when(b.apply("lt", b.convert(count, ir.U32), ir.WARP_SIZE)):
            b.write(moved, b.apply(name, value, count))
        with b.otherwise():
            b.write(moved, self._checked_shuffle(name, value, count, _ALL_LANES))
        return b.read(moved)

    def _checked_shuffle(
        self, name: str, value: ir.Value, count: ir.Value, present: ir.Value
    ) -> ir.Value:
        b = self.builder
        lane = b.apply("lane")
        source = b.apply(_STEPS[name], lane, count) if name in _STEPS else b.apply("and", count, 31)
        number = b.convert(source, ir.U32)
        usable = b.apply("lt", number, ir.WARP_SIZE)
        if present != _ALL_LANES:
            usable = b.apply("and", usable, self._has(present, number))
        return b.apply("shuffle", value, b.apply("select", usable, source, lane))

    def _has(self, bits: ir.Value, number: ir.Value) -> ir.Value:
        b = self.builder
        return b.convert(b.apply("and", b.apply("shr", bits, number), 1), ir.BOOL)

    def _warp_sum(self, value: ir.Value) -> ir.Value:
        b = self.builder
        if self._all_lanes:
            return b.apply("warp_sum", value)
        present, total = b.apply("ballot", ir.TRUE), ir.Variable(value.type)
        with b.when(b.apply("eq", present, _ALL_LANES)):
            b.write(total, b.apply("warp_sum", value))
        with b.otherwise():
            self._partial_sum(value, present, total)
        return b.read(total)

    def _partial_sum(self, value: ir.Value, present: ir.Value, total: ir.Variable) -> None:
        """The additions of a whole warp's butterfly, so that both give the same bits.

        Before the step of size s, lanes that are equal modulo 2s hold the same sum, so any of them
        can stand in for an absent partner.
        """
        b = self.builder
        lane = b.apply("lane")
        b.write(total, b.apply("shuffle", value, lane))  # Keeps a product from fusing with the sum.
        step, pattern = b.variable(ir.const(ir.U32, 16)), b.variable(ir.const(ir.U32, 1))
        with b.loop() as label:
            size, equals, mine = b.read(step), b.read(pattern), b.read(total)
            partner = b.apply("xor", b.convert(lane, ir.U32), size)
            residue = b.apply("and", partner, b.apply("sub", b.apply("add", size, size), 1))
            stand_ins = b.apply("and", present, b.apply("shl", equals, residue))
            found = b.convert(stand_ins, ir.BOOL)
            other = b.apply(
                "shuffle", mine, b.apply("select", found, b.apply("ctz", stand_ins), lane)
            )
            b.write(total, b.apply("select", found, b.apply("add", mine, other), mine))
            with b.when(b.apply("eq", size, 1)):
                b.leave(label)
            b.write(pattern, b.apply("or", equals, b.apply("shl", equals, size)))
            b.write(step, b.apply("shr", size, 1))

    def _block_sum(self, warp_total: ir.Value) -> ir.Value:
        """Add the warps' sums in order. A word of bits says which warps are still there."""
        b, scalar = self.builder, ir.scalar_type(warp_total)
        self.whole_barriers &= not self.some_returned

        def slots(element: ir.Scalar) -> ir.Value:
            wanted = ir.Pointer(element, ir.Space.SHARED)
            return b.apply("reinterpret", self._scratch, result=wanted)

        thread: ir.Value = ir.const(ir.I32, 0)
        threads: ir.Value = ir.const(ir.I32, 1)
        for axis in "zyx":
            extent = b.apply(f"block_dim.{axis}")
            thread = b.apply("flat_index", thread, extent, b.apply(f"thread_idx.{axis}"))
            threads = b.apply("mul_nowrap", threads, extent)
        warp, sums = b.apply("shr", thread, 5), slots(scalar)
        living = ir.Address(slots(ir.U32), ir.const(ir.I32, 2 * _MAX_WARPS))
        first = b.apply("ctz", b.apply("ballot", ir.TRUE)) if self.some_returned else 0
        leads = b.apply("eq", b.apply("lane"), first)
        if self.some_returned:
            with b.when(leads):
                b.atomic("exchange", living, ir.const(ir.U32, 0))
            b.perform("barrier")
        with b.when(leads):
            b.store(ir.Address(sums, warp), warp_total)
            if self.some_returned:
                b.atomic("or", living, b.apply("shl", 1, b.convert(warp, ir.U32)))
        b.perform("barrier")
        if self.some_returned:
            there: ir.Value = b.load(living)
        else:
            absent = b.apply("shr", b.apply("sub", _MAX_WARPS * ir.WARP_SIZE, threads), 5)
            there = b.apply("shr", _ALL_LANES, b.convert(absent, ir.U32))
        total = self._add_in_order(sums, there, scalar)
        b.perform("barrier")
        return total

    def _add_in_order(self, sums: ir.Value, there: ir.Value, scalar: ir.Scalar) -> ir.Value:
        """The sum of the elements whose bits are set. They are loaded four at a time."""
        b = self.builder
        total, left = b.variable(_nothing(scalar)), b.variable(there)
        start = b.variable(ir.const(ir.I32, 0))
        with b.loop() as label:
            first, bits = b.read(start), b.read(left)
            so_far: ir.Value = b.read(total)
            for k in range(4):
                value = b.load(ir.Address(sums, b.apply("add_nowrap", first, k)))
                counts = b.convert(b.apply("and", bits, 1 << k), ir.BOOL)
                so_far = b.apply("select", counts, b.apply("add", so_far, value), so_far)
            b.write(total, so_far)
            b.write(start, b.apply("add_nowrap", first, 4))
            b.write(left, rest := b.apply("shr", bits, 4))
            with b.when(b.apply("eq", rest, 0)):
                b.leave(label)
        return b.read(total)
