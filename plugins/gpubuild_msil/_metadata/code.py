"""A method's body: its instructions, in basic blocks."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, NamedTuple

from dncil.cil.opcode import OpCodes

from .blob import Blob, Damaged

_FINALLY = 2
# fmt: off
_OPERANDS = {
    "InlineNone": "", "InlinePhi": "", "InlineI": "i", "InlineI8": "q", "InlineR": "d",
    "InlineVar": "H", "InlineBrTarget": "i", "ShortInlineI": "b", "ShortInlineR": "f",
    "ShortInlineVar": "B", "ShortInlineBrTarget": "b",
}
# fmt: on


class Instruction(NamedTuple):
    """An instruction without its short forms: `ldloc.2` is `ldloc` with the operand 2."""

    offset: int
    name: str
    suffix: str
    """What follows the first dot: "ovf.i4" in `conv.ovf.i4`."""
    operand: Any


class _Form(NamedTuple):
    name: str
    suffix: str
    layout: str
    implied: int | None
    branches: bool
    effect: tuple[int, int]


@dataclass(eq=False)
class Block:
    """Instructions that run in a row. Only the last may jump."""

    offset: int
    instructions: list[Instruction] = field(default_factory=list)
    successors: list[Block] = field(default_factory=list)
    """The targets of its last instruction, and then the next block if control may go on to it."""
    live: int = 0
    """A bit for each local whose value at its start may yet be read."""
    stored: int = 0
    """A bit for each local that it assigns."""


@dataclass(frozen=True)
class Code:
    """A decoded body."""

    blocks: list[Block]
    locals: int
    """The token of the signature of its locals, or 0."""
    protected: Mapping[int, list[int | None]]
    """For each offset at which a `try` starts, that of each `finally`, and None for a `catch`."""

    @cached_property
    def endless(self) -> set[Block]:
        """The blocks from which no path leads to a `ret` or a `throw`."""
        sources: dict[Block, list[Block]] = {block: [] for block in self.blocks}
        for block in self.blocks:
            for successor in block.successors:
                sources[successor].append(block)
        pending = [block for block in self.blocks if not block.successors]
        while pending:
            pending += sources.pop(pending.pop(), ())
        return set(sources)


@cache
def _forms() -> dict[int, _Form]:
    opcodes, forms = OpCodes(), {}
    for opcode in (*opcodes.one_byte_op_codes, *opcodes.two_byte_op_codes):
        name, kind, implied = opcode.name.removesuffix(".s"), opcode.operand_type.name, None
        if name.startswith(("UNKNOWN", "prefix")):
            continue
        if short := re.fullmatch(r"(ldarg|ldloc|stloc|ldc\.i4)\.(m?\d)", name):
            name, implied = short[1], int(short[2].replace("m", "-"))
        name, _, suffix = name.partition(".")
        layout = _OPERANDS.get(kind, "I")
        pops, pushes = (
            len(re.findall(r"(?:^|_)p(?:op|ush)(?!0|all)", behaviour.name.lower()))
            for behaviour in (opcode.stack_pop, opcode.stack_push)
        )
        branches = "BrTarget" in kind
        forms[int(opcode.value)] = _Form(name, suffix, layout, implied, branches, (pops, pushes))
    return forms


@cache
def _effects() -> dict[str, tuple[int, int]]:
    return {form.name: form.effect for form in _forms().values()}


def stack_effect(instruction: Instruction) -> tuple[int, int]:
    """How many values an instruction pops and pushes, other than those that a signature gives."""
    return _effects()[instruction.name]


def instruction_bytes(blob: Blob) -> bytes:
    """The instructions of the body that starts at a cursor, undecoded."""
    first = blob.byte()
    return blob.take(first >> 2 if first & 3 == 2 else blob.unpack("3xII")[0])


def read_code(blob: Blob) -> Code:
    """Decode the body that starts at a cursor."""
    start, first = blob.position, blob.byte()
    if first & 3 == 2:
        return Code(_blocks(blob.take(first >> 2)), 0, {})
    if first & 3 != 3:
        raise Damaged("a method has no valid header")
    size, locals_ = blob.unpack("3xII")
    data = blob.take(size)
    protected: dict[int, list[int | None]] = {}
    if first & 8:
        blob.take(-(blob.position - start) % 4)
        kind, length = blob.byte(), blob.integer(3)
        layout, each = ("II4xI8x", 24) if kind & 0x40 else ("HHxH5x", 12)
        for _ in range(length // each):
            flags, offset, handler = blob.unpack(layout)
            protected.setdefault(offset, []).append(handler if flags == _FINALLY else None)
    return Code(_blocks(data), locals_, protected)


def _blocks(data: bytes) -> list[Block]:
    blob, forms = Blob(data), _forms()
    instructions: list[Instruction] = []
    exits: dict[int, list[int]] = {}
    starts = {0}
    while not blob.ended:
        offset, opcode = blob.position, blob.byte()
        form = forms.get(0xFE00 | blob.byte() if opcode == 0xFE else opcode)
        if form is None:
            raise Damaged("a method holds an unknown instruction")
        operand = blob.unpack(form.layout)[0] if form.layout else form.implied
        if form.name == "switch":
            steps = [blob.unpack("i")[0] for _ in range(operand or 0)]
            exits[offset] = [blob.position + step for step in (*steps, 0)]
        elif form.branches:
            steps = [operand] if form.name in ("br", "leave") else [operand, 0]
            exits[offset] = [blob.position + step for step in steps]
        elif form.name in ("ret", "throw", "rethrow", "endfinally", "endfilter", "jmp"):
            exits[offset] = []
        if offset in exits:
            starts.update(exits[offset], [blob.position])
        instructions.append(Instruction(offset, form.name, form.suffix, operand))

    blocks: list[Block] = []
    for instruction in instructions:
        if instruction.offset in starts:
            blocks.append(Block(instruction.offset))
        blocks[-1].instructions.append(instruction)
    at = {block.offset: block for block in blocks}
    for block, following in zip(blocks, [*at, len(data)][1:], strict=True):
        targets = exits.get(block.instructions[-1].offset, [following])
        if any(target not in at for target in targets):
            raise Damaged("a method jumps to no instruction")
        block.successors = [at[target] for target in targets]
    if not blocks:
        raise Damaged("a method has no instructions")
    find_live_locals(blocks)
    return blocks


def find_live_locals(blocks: list[Block]) -> None:
    exposed = 0
    for block in blocks:
        for _, name, _, slot in block.instructions:
            if name == "ldloca":
                exposed |= 1 << slot
            elif name == "ldloc":
                block.live |= 1 << slot & ~block.stored
            elif name == "stloc":
                block.stored |= 1 << slot
    changed = True
    while changed:
        changed = False
        for block in reversed(blocks):
            live = block.live | exposed
            for successor in block.successors:
                live |= successor.live & ~block.stored
            changed |= live != block.live
            block.live = live
