"""Lowers `Check` and `Print` to stores into a buffer that the runtime reads after the launch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gpubuild.ir import _nodes as n
from gpubuild.ir._builder import Builder, pointer_parameter, scalar_type
from gpubuild.ir._constants import const
from gpubuild.ir._traversal import rewrite, walk
from gpubuild_runtime._format import reports as layout
from gpubuild_runtime._format.datatypes import Scalar
from gpubuild_runtime._format.manifest import Message

_POSITIONS = [f"{name}.{axis}" for name in ("thread_idx", "block_idx") for axis in "xyz"]


def lower_reports(kernel: n.Kernel) -> tuple[n.Kernel, tuple[Message, ...]]:
    """The kernel without checks and prints, and their texts.

    If it had any, it gains a last parameter: the address of the buffer.
    """
    reports = [s for s in walk(kernel.body) if isinstance(s, n.Check | n.Print)]
    if not reports:
        return kernel, ()
    messages = tuple(map(_message, reports))
    numbers = {id(report): number for number, report in enumerate(reports)}
    parameter = pointer_parameter("<reports>", Scalar.U32)
    prints_start = layout.prints_start(messages)

    def lower(statement: n.Statement) -> n.Body:
        if not isinstance(statement, n.Check | n.Print):
            return (statement,)
        writer = _Writer(Builder(statement.location), parameter.slots[0])
        if isinstance(statement, n.Check):
            writer.check(statement, numbers[id(statement)])
        else:
            writer.print(statement, numbers[id(statement)], prints_start)
        return writer.builder.finish()

    parameters = (*kernel.parameters, parameter)
    return replace(kernel, parameters=parameters, body=rewrite(kernel.body, lower)), messages


def _message(report: n.Check | n.Print) -> Message:
    places = (
        f"{at} in {at.function}" if at.function else str(at) for at in report.location.chain()
    )
    types = tuple(map(scalar_type, report.values))
    return Message(isinstance(report, n.Check), report.message, types, tuple(places))


class _Writer:
    def __init__(self, builder: Builder, buffer: n.Value) -> None:
        self.builder, self._buffer = builder, buffer

    def _word(self, index: int) -> n.Address:
        return n.Address(self._buffer, const(Scalar.I32, index))

    def _words(self, values: Sequence[n.Value]) -> list[n.Value]:
        b, words = self.builder, []
        for value in values:
            wide = layout.widened(scalar_type(value))
            unsigned = Scalar.U64 if wide.bits == 64 else Scalar.U32
            bits = b.apply("bitcast", b.convert(value, wide), result=unsigned)
            words.append(b.convert(bits, Scalar.U32))
            if wide.bits == 64:
                words.append(b.convert(b.apply("shr", bits, 32), Scalar.U32))
        return words

    def check(self, check: n.Check, number: int) -> None:
        b = self.builder
        with b.when(b.apply("not", check.condition)):
            nothing, mine = const(Scalar.U32, 0), const(Scalar.U32, number + 1)
            earlier = b.atomic("cas", self._word(layout.FAILURE), nothing, mine)
            with b.when(b.apply("eq", earlier, 0)):
                words = self._words([*map(b.apply, _POSITIONS), *check.values])
                for index, word in enumerate(words, layout.FAILURE_RECORD):
                    b.store(self._word(index), word)
            b.return_()

    def print(self, statement: n.Print, number: int, start: int) -> None:
        b = self.builder
        words = [const(Scalar.U32, number + 1), *self._words(statement.values)]
        cursor, room = self._word(layout.CURSOR), b.load(self._word(layout.CAPACITY))
        # Adding nothing reads the cursor, which must stop growing before it wraps.
        with b.when(b.apply("le", b.atomic("add", cursor, const(Scalar.U32, 0)), room)):
            at = b.atomic("add", cursor, const(Scalar.U32, len(words)))
            with b.when(b.apply("le", b.apply("add", at, len(words)), room)):
                first = b.convert(at, Scalar.I32)
                for index, word in enumerate(words, start):
                    b.store(n.Address(self._buffer, b.apply("add", first, index)), word)
