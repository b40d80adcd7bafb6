"""The reference meaning of `ir.OPTIONAL_OPERATIONS`, as a lowering to ordinary operations.

With it, code for tensor cores runs on any device. An asynchronous copy fills its target with NaNs
at once and with its data as late as it may, so a missing wait or barrier gives a wrong result.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace

from gpubuild import ir

_QUEUE = 1024
"""The most words that one thread may have under way."""
_SHARED_WORDS = ir.Allocation("words", ir.Pointer(ir.U32, ir.Space.SHARED), None)


def emulate(kernel: ir.Kernel) -> ir.Kernel:
    """The kernel without optional operations. Its copies must be to dynamic shared memory."""
    if not ir.OPTIONAL_CAPABILITIES & ir.needs(kernel).keys():
        return kernel
    emulator = _Emulator(kernel.location)
    body = ir.rewrite(kernel.body, emulator.lower)
    return replace(kernel, body=emulator.finish() + body)


def _number(value: ir.Value) -> int:
    assert isinstance(value, ir.Const)
    return int(value.value)


class _Emulator(ir.Builder):
    def __init__(self, location: ir.Location) -> None:
        super().__init__(location)
        self._head, self._tail, self._group = (self.variable(ir.const(ir.I32, 0)) for _ in range(3))
        self._targets, self._groups, self._words = (
            ir.Allocation("queue", ir.Pointer(scalar, ir.Space.LOCAL), _QUEUE)
            for scalar in (ir.I32, ir.I32, ir.U32)
        )

    def lower(self, statement: ir.Statement) -> ir.Body:
        if not isinstance(statement, ir.Apply) or statement.operation not in ir.OPTIONAL_OPERATIONS:
            return (statement,)
        name, operands = statement.operation, statement.operands
        with self.collect() as made:
            match name:
                case "copy_async":
                    self._copy(*operands)
                case "commit_copies":
                    self.write(self._group, self.apply("add", self.read(self._group), 1))
                case "await_copies":
                    self._await(*operands)
                case "load_matrices":
                    self._load_matrices(*operands)
                case "mma_f16" | "mma_bf16":
                    self._mma(ir.Scalar(name.removeprefix("mma_")), *operands)
                case "mma_f64_8x8" | "mma_f64_16x8":
                    self._mma_f64(2 if name == "mma_f64_8x8" else 4, *operands)
                case "wgmma_f16" | "wgmma_bf16":
                    self._wgmma(*operands)
        return tuple(made)

    def _at(self, pointer: ir.Value, index: int) -> ir.Address:
        return ir.Address(pointer, ir.const(ir.I32, index))

    def _bits(self, value: ir.Value, first: int, count: int) -> ir.Value:
        return self.apply("and", self.apply("shr", value, first), (1 << count) - 1)

    def _join(self, high: ir.Value, size: int, low: ir.Operand) -> ir.Value:
        return self.apply("add", self.apply("mul", high, size), low)

    def _as_words(self, pointer: ir.Value) -> ir.Value:
        words = ir.Pointer(ir.U32, ir.pointer_type(pointer).space)
        return self.apply("reinterpret", pointer, result=words)

    def _word_index(self, pointer: ir.Value) -> ir.Value:
        """Of an address in shared memory."""
        bits = (self.apply("address_bits", each) for each in (pointer, _SHARED_WORDS))
        return self.apply("shr", self.convert(self.apply("sub", *bits), ir.I32), 2)

    def _copy(self, target: ir.Value, source: ir.Value, size: ir.Value, reads: ir.Value) -> None:
        bits = self.apply("or", *(self.apply("address_bits", each) for each in (target, source)))
        is_aligned = self.apply("eq", self.apply("and", bits, _number(size) - 1), 0)
        self.check(is_aligned, "a copy is not aligned")
        with self.count(ir.const(ir.I32, _number(size) // 4)) as k:
            word, tail = self.variable(ir.const(ir.U32, 0)), self.read(self._tail)
            with self.when(reads):
                self.write(word, self.load(ir.Address(self._as_words(source), k)))
            index = self.apply("add", self._word_index(target), k)
            place = self.apply("and", tail, _QUEUE - 1)
            self.store(ir.Address(_SHARED_WORDS, index), -1)
            self.store(ir.Address(self._targets, place), index)
            self.store(ir.Address(self._groups, place), self.read(self._group))
            self.store(ir.Address(self._words, place), self.read(word))
            self.write(self._tail, self.apply("add", tail, 1))

    def _await(self, pending: ir.Value) -> None:
        first_pending = self.apply("sub", self.read(self._group), pending)
        with self.loop() as label:
            head = self.read(self._head)
            with self.when(self.apply("eq", head, self.read(self._tail))):
                self.leave(label)
            place = self.apply("and", head, _QUEUE - 1)
            index, group, word = (
                self.load(ir.Address(array, place))
                for array in (self._targets, self._groups, self._words)
            )
            with self.when(self.apply("ge", group, first_pending)):
                self.leave(label)
            self.store(ir.Address(_SHARED_WORDS, index), word)
            self.write(self._head, self.apply("add", head, 1))

    def _quad(self) -> tuple[ir.Value, ir.Value]:
        """The lane's group of four, and its place in that."""
        lane = self.apply("lane")
        return self._bits(lane, 2, 3), self._bits(lane, 0, 2)

    def _half(self, word: ir.Value, which: ir.Value) -> ir.Value:
        shift = self.convert(self.apply("mul", which, 16), ir.U32)
        return self.apply("and", self.apply("shr", word, shift), 0xFFFF)

    def _load_matrices(self, target: ir.Value, source: ir.Value, transposes: ir.Value) -> None:
        (group, place), own = self._quad(), self._word_index(source)
        with self.count(ir.const(ir.I32, 4)) as matrix:
            halves = []
            for k in range(2):
                row, column = group, self._join(place, 2, k)
                row, column = (column, row) if _number(transposes) else (row, column)
                start = self.apply("shuffle", own, self._join(matrix, 8, row))
                index = self.apply("add", start, self._bits(column, 1, 2))
                word = self.load(ir.Address(_SHARED_WORDS, index))
                halves.append(self._half(word, self._bits(column, 0, 1)))
            self.store(ir.Address(target, matrix), self._join(halves[1], 1 << 16, halves[0]))

    def _accumulate(
        self,
        sums: ir.Value,
        count: int,
        terms: int,
        term: Callable[[ir.Value, ir.Value, ir.Value], ir.Value],
    ) -> None:
        """Add terms to a thread's sums, given each one's row, column and step."""
        group, place = self._quad()
        with self.count(ir.const(ir.I32, count)) as k, self.count(ir.const(ir.I32, terms)) as step:
            row = self._join(self._bits(k, 1, 1), 8, group)
            column = self._join(self._bits(k, 2, 8), 8, self._join(place, 2, self._bits(k, 0, 1)))
            address = ir.Address(sums, k)
            self.store(address, self.apply("add", self.load(address), term(row, column, step)))

    def _from_lane(
        self, array: ir.Value, register: ir.Value, line: ir.Value, place: ir.Value
    ) -> ir.Value:
        """A register of the lane that has a place in a row or column. All lanes want the same."""
        lane = self._join(self._bits(line, 0, 3), 4, place)
        return self.apply("shuffle", self.load(ir.Address(array, register)), lane)

    def _mma(self, scalar: ir.Scalar, sums: ir.Value, a: ir.Value, b: ir.Value) -> None:
        def term(row: ir.Value, column: ir.Value, step: ir.Value) -> ir.Value:
            high, place, half = (self._bits(step, *bits) for bits in ((3, 1), (1, 2), (0, 1)))
            words = (
                self._from_lane(a, self._join(high, 2, self._bits(row, 3, 1)), row, place),
                self._from_lane(b, high, column, place),
            )
            bits = (self.convert(self._half(word, half), ir.U16) for word in words)
            halves = (self.apply("bitcast", each, result=scalar) for each in bits)
            return self.apply("mul", *(self.convert(each, ir.F32) for each in halves))

        self._accumulate(sums, 4, 16, term)

    def _mma_f64(self, count: int, sums: ir.Value, a: ir.Value, b: ir.Value) -> None:
        def term(row: ir.Value, column: ir.Value, step: ir.Value) -> ir.Value:
            first = self._from_lane(a, self._bits(row, 3, 1), row, step)
            return self.apply("mul", first, self._from_lane(b, ir.const(ir.I32, 0), column, step))

        self._accumulate(sums, count, 4, term)

    def _wgmma(
        self, sums: ir.Value, columns: ir.Value, a: ir.Value, b: ir.Value, *transposes: ir.Value
    ) -> None:
        def element(panel: ir.Value, row: ir.Value, step: ir.Value, flag: ir.Value) -> ir.Value:
            line, place = row, step
            if _number(flag):
                line, place = self._join(self._bits(row, 6, 2), 64, step), self._bits(row, 0, 6)
            place = self.apply("xor", place, self.apply("mul", self._bits(line, 0, 3), 8))
            return self.convert(self.load(ir.Address(panel, self._join(line, 64, place))), ir.F32)

        def term(row: ir.Value, column: ir.Value, step: ir.Value) -> ir.Value:
            row = self._join(self._bits(self.apply("thread_idx.x"), 5, 2), 16, row)
            factors = map(element, (a, b), (row, column), itertools.repeat(step), transposes)
            return self.apply("mul", *factors)

        self._accumulate(sums, _number(columns) // 2, 64, term)
