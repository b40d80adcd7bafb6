"""One inlined call of a method."""

from __future__ import annotations

import bisect
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile

from gpubuild import ir

from .._metadata.blob import Damaged
from .._metadata.code import Instruction
from .._metadata.definitions import MethodDefinition
from .._metadata.types import Field, Method, Signature, Type, name_of
from .values import Site, Value

_ENUMERATOR = "System.Collections.Generic.IEnumerator`1"
_MONITOR = "System.Threading.Monitor"
_UNLOCKING = re.compile("ld(loc|arg|sfld|fld|null)|br(false|true)?|call|pop")
_DISPOSAL = re.compile(
    r"(ldloc box brfalse (?=ldloca )|ldloc brfalse (?=ldloc ))?"
    r"(?P<call>ldloca? (constrained )?call(virt)?)"
)
"""A call on a local, which may first be tested for null."""


@dataclass(frozen=True)
class Local:
    """A local or an argument."""

    reference: Value
    type: Type


@dataclass(eq=False)
class Frame:
    """The state of a call that is not part of any one path."""

    method: Method
    definition: MethodDefinition
    site: Site
    identity: Hashable
    """Equal for two calls if the inner one would go on to make another like it."""
    locations: dict[int, ir.Location]
    """Where the code from each of some offsets on was written."""
    arguments: list[Local] = field(default_factory=list)
    locals: list[Local] = field(default_factory=list)
    stack: list[Value] = field(default_factory=list)
    instructions: Sequence[Instruction] = ()
    """Those of the present block."""
    position: int = 0
    """Which of them is being interpreted."""

    @cached_property
    def _offsets(self) -> list[int]:
        return list(self.locations)

    def location(self, offset: int) -> ir.Location:
        """Where the statement that holds an instruction was written."""
        return self.locations[self._offsets[max(bisect.bisect(self._offsets, offset) - 1, 0)]]

    def pop(self) -> Value:
        if not self.stack:
            raise Damaged(f"{self.method} takes a value from an empty stack")
        return self.stack.pop()

    def pop_many(self, count: int) -> list[Value]:
        return [self.pop() for _ in range(count)][::-1]

    def local(self, instruction: Instruction) -> Local:
        """The local or the argument that an instruction names."""
        slots = self.arguments if "arg" in instruction.name else self.locals
        slot: int = instruction.operand
        if slot >= len(slots):
            raise Damaged(f"{self.method} uses a variable that it does not have")
        return slots[slot]

    def _disposal(self, handler: int | None) -> Sequence[Instruction] | None:
        """The call of `Dispose` that is all of a `finally`, or None for any other handler."""
        if handler is None:
            return None
        after = (
            i for b in self.definition.code.blocks for i in b.instructions if i.offset >= handler
        )
        body = [i for i in takewhile(lambda i: i.name != "endfinally", after) if i.name != "nop"]
        called = [self.callee(i.operand) for i in body if i.name.startswith("call")]
        is_unlock = [(name_of(m.owner), m.name) for m in called] == [(_MONITOR, "Exit")]
        if is_unlock and all(_UNLOCKING.fullmatch(i.name) for i in body):
            return ()
        shape = _DISPOSAL.fullmatch(" ".join(i.name for i in body))
        if not shape or not self.callee(body[-1].operand).name.endswith("Dispose"):
            return None
        call = body[-len(shape["call"].split()) :]
        if body[0].operand != call[0].operand:
            return None
        if call[0].name == "ldloca":
            return call
        # Of the things that are no struct, a kernel has only a query's enumerator to dispose of.
        return () if name_of(self.local(call[0]).type) == _ENUMERATOR else None

    def only_disposes(self, start: int) -> bool:
        """Whether a `try` is that of a `using`, a `foreach` or a `lock`."""
        return None not in map(self._disposal, self.definition.code.protected[start])

    def disposals(self, source: int, target: int) -> list[Sequence[Instruction]]:
        """What a jump between two offsets runs on its way, for the innermost `try` first."""
        left = [
            handler
            for start, handlers in self.definition.code.protected.items()
            for handler in handlers
            if handler and start <= source < handler and not start <= target < handler
        ]
        return [self._disposal(handler) or () for handler in sorted(left)]

    def prefix(self, name: str) -> Instruction | None:
        """The prefix with some name, if the present instruction has it."""
        previous = self.instructions[self.position - 1]
        return previous if self.position and previous.name == name else None

    def following(self) -> Sequence[Instruction]:
        return self.instructions[self.position + 1 :]

    def type(self, token: int) -> Type:
        return self.definition.assembly.type(token, self.method.generics)

    def callee(self, token: int) -> Method:
        return self.definition.assembly.method(token, self.method.generics)

    def signature(self, token: int) -> Signature:
        """That of an indirect call."""
        assembly = self.definition.assembly
        return assembly.signatures.method(assembly.metadata.row(token)[0])

    def field(self, token: int) -> Field:
        return self.definition.assembly.field(token, self.method.generics)
