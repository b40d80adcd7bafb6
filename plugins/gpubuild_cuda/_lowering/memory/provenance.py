"""Points-to analysis: which arrays each pointer may point into, and at which offsets."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from gpubuild import ir

from ..._llvm.syntax import Instruction, Operand
from ..._llvm.types import Plain, size_of
from .pointers import steps

UNKNOWN = "?"
"""The root of a pointer that comes from memory which the kernel has not filled with pointers."""

_POINTER_FORWARDING = (
    "getelementptr",
    "addrspacecast",
    "bitcast",
    "phi",
    "select",
    "freeze",
    "inttoptr",
)
_FAR = 2**62
_MAX_CELLS = 256
"""A root with more places that hold pointers is taken to have any of them anywhere."""


class Span(NamedTuple):
    """Byte offsets from `first` to `last`, in strides. One alone has the stride 0."""

    first: int
    last: int
    stride: int = 0

    def plus(self, other: Span) -> Span:
        if ANYWHERE in (self, other):
            return ANYWHERE
        stride = math.gcd(self.stride, other.stride)
        return Span(self.first + other.first, self.last + other.last, stride)

    def meets(self, other: Span) -> bool:
        stride = math.gcd(self.stride, other.stride) or _FAR
        overlap = self.first <= other.last and other.first <= self.last
        return overlap and (self.first - other.first) % stride == 0


START, ANYWHERE = Span(0, 0), Span(-_FAR, _FAR, 1)


@dataclass(frozen=True)
class Provenance:
    roots: frozenset[str] = frozenset()
    """The parameters, allocations and globals."""
    period: int = 0
    phase: int = 0
    """Its offset in bytes is this plus a multiple of the period."""
    span: Span = START
    may_be_null: bool = False

    @property
    def step(self) -> int:
        """Divides its offset in bytes."""
        return math.gcd(self.period, self.phase)

    def __or__(self, other: Provenance) -> Provenance:
        may_be_null = self.may_be_null or other.may_be_null
        if not self.roots or not other.roots:
            return replace(other if other.roots else self, may_be_null=may_be_null)
        period = math.gcd(self.period, other.period, self.phase - other.phase)
        span = self.span if self.span == other.span else ANYWHERE
        return Provenance(self.roots | other.roots, period, self.phase, span, may_be_null)


LOST = Provenance(frozenset({UNKNOWN}), 1, span=ANYWHERE, may_be_null=True)


class Contents(NamedTuple):
    """The pointers that a root's memory starts with, by their offsets."""

    pointers: Mapping[int, Operand]
    in_bits: bool = True
    """Whether the memory's bits say so, so that a copy of them holds the pointers too."""


class Provenances:
    """The provenance of every pointer. A name that no instruction carries is a root.

    `contents` gives None for a root whose memory is filled by others. For a pointer that is loaded
    from such a root, `pooled` gives its provenance, if it has a pool. With `has_addresses`, a
    pointer into such a root lies in memory as its real address.
    """

    def __init__(
        self,
        instructions: Sequence[Instruction],
        contents: Callable[[str], Contents | None],
        pooled: Callable[[str, Provenance], Provenance | None],
        has_addresses: bool = False,
    ) -> None:
        self._has_addresses = has_addresses
        self._instructions, self._contents, self._pooled = instructions, contents, pooled
        self._cells: dict[str, dict[Span, Provenance]] = {}
        self._known = {i.result: LOST for i in instructions if i.opcode == "extractvalue"}
        forwarding = [
            each
            for each in instructions
            if each.opcode in _POINTER_FORWARDING
            or (each.opcode == "load" and each.type is Plain.POINTER)
        ]
        self._known |= {each.result: Provenance() for each in forwarding}
        writes = list(self._writes())
        while sum(map(self._update, forwarding)) + sum(self._write(*each) for each in writes):
            pass

    def of(self, operand: Operand) -> Provenance:
        value = operand.value
        if value == UNKNOWN:
            return LOST
        if isinstance(value, str):
            return self._known.get(value) or Provenance(frozenset({value}))
        if isinstance(value, Instruction):
            return self._of(value)
        return Provenance(may_be_null=value is Plain.ZERO)

    def written(self) -> set[str]:
        """The roots that may be stored to."""
        return self._roots(
            operand
            for each in self._instructions
            if each.opcode in ("store", "call")
            for operand in each.operands[1 : 2 if _is_copy(each) else None]
        )

    def used(self) -> set[str]:
        """The roots whose memory or address is used."""
        return self._roots(
            operand
            for each in self._instructions
            if each.opcode not in _POINTER_FORWARDING
            for operand in each.operands
        )

    def tested(self) -> set[str]:
        """The roots that are compared with null."""
        return self._roots(
            operand
            for each in self._instructions
            if each.opcode == "icmp" and any(o.value is Plain.ZERO for o in each.operands)
            for operand in each.operands
        )

    def loses_pointers(self, call: Instruction) -> bool:
        """Whether it copies pointers into global memory, or over those of a variable."""
        if not _is_copy(call):
            return False
        _, target, source, size, *_ = call.operands
        contents = [self._contents(root) for root in self.of(target).roots]
        copied = self._copied(self.of(source), size.value if isinstance(size.value, int) else _FAR)
        if self._has_addresses:
            roots = (root for _, held in copied for root in held.roots)
            return None in contents and any(map(self._contents, roots))
        return any(each and not each.in_bits for each in contents) or (
            None in contents
            and any(held.roots - {UNKNOWN} and not at.stride for at, held in copied)
        )

    def _roots(self, operands: Iterator[Operand]) -> set[str]:
        return {root for o in operands if o.type is Plain.POINTER for root in self.of(o).roots}

    def _update(self, instruction: Instruction) -> bool:
        old = self._known[instruction.result]
        self._known[instruction.result] = old | self._of(instruction)
        return old != self._known[instruction.result]

    def _of(self, instruction: Instruction) -> Provenance:
        found = Provenance()
        for operand in instruction.operands:
            if operand.type is Plain.POINTER:
                found |= self.of(operand)
        if instruction.opcode == "load":
            return self._loaded(found)
        if instruction.opcode == "inttoptr":
            return replace(found, period=1, span=ANYWHERE) if instruction.operands[1:] else LOST
        if instruction.opcode == "getelementptr" and found.roots:
            period, phase, span = found.period, found.phase, found.span
            for index, size, count in steps(instruction):
                if isinstance(index, int):
                    phase += size * index
                    span = span.plus(Span(size * index, size * index))
                else:
                    span = span.plus(Span(0, size * (count - 1), size) if count > 1 else ANYWHERE)
                    period = math.gcd(period, size)
            return replace(found, period=period, phase=phase, span=span)
        return found

    def _loaded(self, address: Provenance) -> Provenance:
        held = Provenance()
        for root in address.roots:
            cells = self._held(root)
            if len(address.roots) == 1 and (pooled := self._pooled(root, address)):
                return pooled
            held |= Provenance(may_be_null=True)
            for span, each in cells.items():
                held |= each if span.meets(address.span) else held
        # An address does not say which of several arguments it came from.
        if self._has_addresses and sum(not self._contents(root) for root in held.roots) > 1:
            return held | LOST
        return held

    def _held(self, root: str) -> dict[Span, Provenance]:
        if root not in self._cells:
            contents = self._contents(root)
            self._cells[root] = (
                {Span(at, at): self.of(value) for at, value in contents.pointers.items()}
                if contents
                else {ANYWHERE: LOST}
            )
        return self._cells[root]

    def _writes(self) -> Iterator[tuple[Operand, Operand, int | None]]:
        """Each one's address, and a value or else the address and the size of what is copied."""
        loads = {each.result: each for each in self._instructions if each.opcode == "load"}
        for each in self._instructions:
            if _is_copy(each):
                _, target, source, size, *_ = each.operands
                yield target, source, size.value if isinstance(size.value, int) else _FAR
            elif each.opcode == "store":
                value, target = each.operands
                load = loads.get(value.value) if isinstance(value.value, str) else None
                if value.type is Plain.POINTER or (value.type is ir.I64 and not load):
                    yield target, value, None
                elif load:
                    yield target, load.operands[0], size_of(value.type)

    def _write(self, address: Operand, given: Operand, size: int | None) -> bool:
        target = self.of(address)
        if size is not None:
            stored = list(self._copied(self.of(given), size))
        elif given.type is Plain.POINTER:
            stored = [(START, self.of(given))]
        else:  # A number in a pointer's place, as in a union.
            stored = [(START, LOST)] if given.value and not target.span.stride else []
        changed = False
        for root in filter(self._contents, target.roots) if stored else ():
            cells = self._held(root)
            for within, pointer in stored:
                span = target.span.plus(within)
                span = span if span in cells or len(cells) < _MAX_CELLS else ANYWHERE
                old = cells.get(span, Provenance())
                cells[span] = old | pointer
                changed |= old != cells[span]
        return changed

    def _copied(self, source: Provenance, size: int) -> Iterator[tuple[Span, Provenance]]:
        """The pointers among some bytes, with their offsets from the first of those."""
        start, end = source.span.first, source.span.last + size
        for root in source.roots:
            contents = self._contents(root)
            if (
                contents is None and size <= 8 - self._has_addresses
            ):  # An element of an array of numbers.
                continue
            for span, pointer in list(self._held(root).items()):
                if span.first < end and start < span.last + 8:
                    if span.stride or source.span.stride or size == _FAR:
                        within = Span(-7 * (size < 8), max(size - 8, 0), 1)
                    else:
                        within = Span(span.first - start, span.first - start)
                    yield within, pointer if contents and contents.in_bits else LOST


def _is_copy(call: Instruction) -> bool:
    callee = call.operands[0].value if call.opcode == "call" else None
    return isinstance(callee, str) and callee.startswith(("@llvm.memcpy", "@llvm.memmove"))
