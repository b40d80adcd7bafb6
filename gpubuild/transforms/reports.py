"""Lowers `Check` and `Print` to stores into a buffer that the runtime reads.

It takes two steps, so that a backend can optimise in between, while a check is still one statement
with no effect on memory. `number_reports` takes the texts out. `lower_checks` then turns

    check i < n, "index {}", i      into    block:
    ...                                         if not i < n: number = 1; word = i; break
                                                ...
                                                return
                                            (write number, word and position to the buffer)
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace

from gpubuild import ir
from gpubuild.analysis.waiting import waiting_loops
from gpubuild_runtime._format import reports as layout
from gpubuild_runtime._format.manifest import Message

REPORTS = "<reports>"
"""The name of the parameter that takes the buffer."""

_FAILED = "<failed>"
_ZERO = ir.const(ir.U32, 0)
_POLL_PERIOD = 1024
"""On a GPU the buffer may be in the host's memory, where a read takes a microsecond."""


def is_failure_exit(label: ir.Label) -> bool:
    """Whether a `Break` to a label is a failed check's. It may end other threads too."""
    return label.name == _FAILED


def lower_reports(kernel: ir.Kernel) -> tuple[ir.Kernel, tuple[Message, ...]]:
    """Both steps, for one kernel: the kernel without checks and prints, and their texts."""
    [(kernel, messages)] = number_reports([kernel])
    return lower_checks(kernel), messages


def number_reports(
    stages: Sequence[ir.Kernel], gated: Collection[int] = ()
) -> list[tuple[ir.Kernel, tuple[Message, ...]]]:
    """Lower the prints of a kernel's stages, and give each check its number as its first value.

    A stage that reports gains a last parameter, the buffer, and comes with the texts of all the
    stages, so that they can share one buffer. Those whose positions are in `gated` do nothing once
    a check has failed.
    """
    reports = [[s for s in ir.walk(k.body) if isinstance(s, ir.Check | ir.Print)] for k in stages]
    messages = tuple(dict.fromkeys(_message(report) for own in reports for report in own))
    return [
        (_numbered(stage, messages, k in gated), messages) if own or k in gated else (stage, ())
        for k, (stage, own) in enumerate(zip(stages, reports, strict=True))
    ]


def place_text(at: ir.Location) -> str:
    """A place as a message gives it."""
    return f"{at} in {at.function}" if at.function else str(at)


def _message(report: ir.Check | ir.Print) -> Message:
    places = map(place_text, report.location.chain())
    types = tuple(map(ir.scalar_type, report.values))
    return Message(isinstance(report, ir.Check), report.message, types, tuple(places))


def _numbered(kernel: ir.Kernel, messages: Sequence[Message], is_gated: bool) -> ir.Kernel:
    parameter = replace(ir.pointer_parameter(REPORTS, ir.U32), restrict=True)
    numbers = {message: ir.const(ir.U32, k) for k, message in enumerate(messages, 1)}
    prints_start = layout.prints_start(messages)

    def lower(statement: ir.Statement) -> ir.Body:
        if not isinstance(statement, ir.Check | ir.Print):
            return (statement,)
        values = numbers[_message(statement)], *statement.values
        if isinstance(statement, ir.Check):
            return (replace(statement, message="{}" * len(values), values=values),)
        writer = _Writer(statement.location, parameter.slots[0])
        writer.print(writer.words(values), prints_start)
        return writer.finish()

    gate = _Writer(kernel.location, parameter.slots[0])
    if is_gated:
        gate.return_if_failed(volatile=False)
    body = gate.finish() + ir.rewrite(kernel.body, lower)
    return replace(kernel, parameters=(*kernel.parameters, parameter), body=body)


def lower_checks(
    kernel: ir.Kernel,
    atomics: bool = True,
    positions: bool = True,
    trap: Callable[[ir.Builder], None] | None = None,
) -> ir.Kernel:
    """Lower the checks that `number_reports` has left. Only `atomics` needs a capability.

    Without it, threads that fail at the same moment may mix their values. Without `positions` the
    failing thread is not named. `trap` emits what stops the device, for a backend whose driver maps
    the buffer into the host's memory.
    """
    checks = [s for s in ir.walk(kernel.body) if isinstance(s, ir.Check)]
    if not checks:
        return kernel
    [buffer] = (p.slots[0] for p in kernel.parameters if p.name == REPORTS)
    axes = _axes(kernel) if positions else None

    def record(writer: _Writer, words: Sequence[ir.Value]) -> None:
        writer.record(words, kernel.index, axes, atomics, trap)

    # A thread that breaks to the shared exit gets there only when the rest of its warp does, which
    # is never if they are waiting for it. So where threads wait, each check has an exit of its own.
    waiting, failed = waiting_loops(kernel), ir.Label(_FAILED)
    longest = max(len(_Writer(kernel.location, buffer).words(check.values)) for check in checks)
    turns, kept = ir.Variable(ir.U32, "turns"), [ir.Variable(ir.U32) for _ in range(longest)]

    def lower(statement: ir.Statement) -> Iterator[ir.Statement]:
        writer = _Writer(statement.location, buffer)
        if isinstance(statement, ir.Check):
            with writer.collect() as failure:
                words = writer.words(statement.values)
                if waiting:
                    record(writer, words)
                    writer.return_()
                else:
                    for variable, word in zip(kept, words + [_ZERO] * longest, strict=False):
                        writer.write(variable, word)
                    writer.leave(failed)
            yield ir.If(statement.condition, (), tuple(failure), statement.location)
        elif isinstance(statement, ir.Loop) and statement.label in waiting:
            writer.write(turns, count := writer.apply("add", writer.read(turns), 1))
            with writer.when(writer.apply("eq", writer.apply("and", count, _POLL_PERIOD - 1), 0)):
                writer.return_if_failed(volatile=True)
            yield replace(statement, body=writer.finish() + statement.body)
        else:
            yield statement

    body, whole = ir.rewrite(kernel.body, lower), _Writer(kernel.location, buffer)
    if waiting:
        whole.write(turns, 0)
        whole.emit(*body)
    else:
        ending = (ir.Return((), kernel.location),) * ir.falls_through(body)
        whole.emit(ir.Block(failed, body + ending, kernel.location))
        record(whole, [whole.read(variable) for variable in kept])
    return replace(kernel, body=whole.finish())


def _axes(kernel: ir.Kernel) -> str:
    """The axes along which the kernel can tell its threads apart."""
    used = {s.operation for s in ir.walk(kernel.body) if isinstance(s, ir.Apply)}
    return "".join(a for a in "xyz" if used & {f"thread_idx.{a}", f"block_idx.{a}", "lane"})


class _Writer(ir.Builder):
    """Emits the accesses to the buffer."""

    def __init__(self, location: ir.Location, buffer: ir.Value) -> None:
        super().__init__(location)
        self._buffer = buffer

    def _word(self, index: int) -> ir.Address:
        return ir.Address(self._buffer, ir.const(ir.I32, index))

    def words(self, values: Sequence[ir.Value]) -> list[ir.Value]:
        words = []
        for value in values:
            wide = layout.widened(ir.scalar_type(value))
            unsigned = ir.U64 if wide.bits == 64 else ir.U32
            bits = self.apply("bitcast", self.convert(value, wide), result=unsigned)
            words.append(self.convert(bits, ir.U32))
            if wide.bits == 64:
                words.append(self.convert(self.apply("shr", bits, 32), ir.U32))
        return words

    def return_if_failed(self, volatile: bool) -> None:
        failure = ir.Temp(ir.U32)
        self.emit(ir.Load(failure, self._word(layout.FAILURE), self.location, volatile))
        with self.when(self.apply("ne", failure, 0)):
            self.return_()

    def record(
        self,
        words: Sequence[ir.Value],
        index: ir.Scalar,
        axes: str | None,
        atomics: bool,
        trap: Callable[[ir.Builder], None] | None,
    ) -> None:
        """Write a failure's number and values, unless there has been one already."""
        (number, *values), failure = words, self._word(layout.FAILURE)
        # Millions of threads may fail, and a plain load is far cheaper than their atomics.
        with self.when(self.apply("eq", self.load(failure), 0)):
            is_first: ir.Value = ir.TRUE
            if atomics:
                earlier = self.atomic("cas", failure, ir.const(ir.U32, 0), number)
                is_first = self.apply("eq", earlier, 0)
            else:
                self.store(failure, number)
            with self.when(is_first):
                self._store_position(index, axes)
                for at, word in enumerate(values, layout.VALUES):
                    self.store(self._word(at), word)
                self._raise_alarm(trap)

    def _store_position(self, index: ir.Scalar, axes: str | None) -> None:
        if axes is None:
            self.store(self._word(layout.POSITION), layout.UNKNOWN_POSITION)
        for axis in axes or "":
            # By way of the global index, so that the CPU can still run small blocks as one.
            position = self.global_idx(axis, index)
            width = self.convert(self.apply(f"block_dim.{axis}"), index)
            at = layout.POSITION + "xyz".index(axis)
            for place, name in ((at, "rem"), (at + 3, "quot")):
                part = self.convert(self.apply(name, position, width), ir.U32)
                self.store(self._word(place), part)

    def _raise_alarm(self, trap: Callable[[ir.Builder], None] | None) -> None:
        mark = self.load(self._word(layout.ALARM))
        with self.when(self.apply("lt", signed := self.convert(mark, ir.I32), 0)):
            alarm = ir.Address(self._buffer, self.apply("neg", signed))
            if trap:
                self.perform("fence_system")
            with self.when(self.apply("eq", self.load(alarm), 0)):
                self.store(alarm, mark)
            if trap:
                with self.when(self.apply("ne", self.load(self._word(layout.TRAPS)), 0)):
                    self.perform("fence_system")
                    trap(self)

    def print(self, words: Sequence[ir.Value], start: int) -> None:
        cursor, room = self._word(layout.CURSOR), self.load(self._word(layout.CAPACITY))
        # Adding nothing reads the cursor, which must stop growing before it wraps.
        with self.when(self.apply("le", self.atomic("add", cursor, ir.const(ir.U32, 0)), room)):
            at = self.atomic("add", cursor, ir.const(ir.U32, len(words)))
            with self.when(self.apply("le", self.apply("add", at, len(words)), room)):
                first = self.convert(at, ir.I32)
                for index, word in enumerate(words, start):
                    self.store(ir.Address(self._buffer, self.apply("add", first, index)), word)
