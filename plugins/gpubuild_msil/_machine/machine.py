"""Interpreting a method's blocks, and inlining the methods that it calls."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from gpubuild import ir
from gpubuild.plugin import SourceError

from .._limits import DEEPEST_CALL, LARGEST_TYPE, MAX_STEPS
from .._metadata.blob import Damaged
from .._metadata.code import Block, Instruction
from .._metadata.definitions import MethodDefinition
from .._metadata.types import VOID, Field, Method, PointerType, Type, is_larger
from . import arithmetic, calls, instructions, layout
from .control.flow import Edge, Loop, PathEnded
from .control.schedule import Cycle
from .frame import Frame, Local
from .memory import References
from .recursion import Given, Recursion
from .values import (
    NULL,
    POISON,
    Cell,
    CellRef,
    Delegate,
    Opaque,
    Refusal,
    Scattered,
    Site,
    TooLarge,
    Value,
    inside,
    number,
)

if TYPE_CHECKING:
    from .program import Program

_MANY_CALLS = 256
_JUMPS = {"ret", "br", "leave", "switch", "brtrue", "brfalse"}
_JUMPS |= {"beq", "bne", "bge", "bgt", "ble", "blt"}
Pending = defaultdict[Block | None, list[Edge]]
"""The edges that lead to each block. Those that return are under None."""


def _bits(mask: int) -> Iterator[int]:
    while mask:
        yield (highest := mask.bit_length() - 1)
        mask ^= 1 << highest


class Machine(References):
    """Translates one kernel."""

    knows_every_value = False

    def __init__(self, program: Program, location: ir.Location) -> None:
        super().__init__(location, program.checked)
        self.program, self.rows = program, program.rows
        self.frames: list[Frame] = []
        self.array_space: ir.Space | None = None
        """Where `new T[n]` is, under CuSharp's attribute."""
        self.uses_cusharp = False
        self.warnings: dict[ir.Location, Refusal] = {}
        self.interlocked: set[ir.Value] = set()
        """The results of the atomic operations that order other accesses."""
        self.steps = 0
        self.on_many_calls: Callable[[], None] = lambda: None
        self.recursive: set[tuple[Site, Method]] = set()
        """The calls whose methods have proved to call themselves."""
        self._recursions: dict[Site, Recursion] = {}
        self._endless: set[MethodDefinition] = set()
        self._calls: Counter[MethodDefinition] = Counter()

    def refuse(self, refusal: Refusal) -> None:
        """Report an error at the present place."""
        raise SourceError(refusal.message, self.location, refusal.remedy) from None

    def call(self, method: Method, arguments: Sequence[Value]) -> Value:
        """Call a method whose target is settled. One that returns nothing gives null."""
        return calls.call(self, method, arguments)

    def invoke(self, delegate: Value, *arguments: Value) -> Value:
        """Call a delegate."""
        return calls.invoke(self, delegate, arguments)

    def inline(self, method: Method, arguments: Sequence[Value]) -> Value:
        """Interpret a method's own instructions."""
        definition = method.definition
        assert definition is not None
        self._calls[definition] += 1
        if self._calls[definition] == _MANY_CALLS:
            self.on_many_calls()
        if is_larger((method.owner, *method.arguments), LARGEST_TYPE):
            raise Refusal(
                f"the type arguments of this call name more than {LARGEST_TYPE:,} types",
                "if a generic method calls itself with a larger type, write a loop",
            )
        identity = self.identity(method, arguments)
        self.program.assemblies.add(definition.assembly)
        twins = [frame for frame in reversed(self.frames) if frame.identity == identity]
        if twins and (result := self._call_again(twins, arguments)) is not None:
            return result
        self._require_shallow(definition)
        interpret = partial(self._interpret, method, site := self.site(), identity)
        if not self.recursive or (site, method) not in self.recursive:
            return interpret(arguments)
        self._recursions[site] = Recursion(self, method, site, Given.of(self, arguments))
        try:
            return self._recursions[site].run(interpret)
        finally:
            del self._recursions[site]

    def _interpret(
        self, method: Method, site: Site, identity: Hashable, arguments: Sequence[Value]
    ) -> Value:
        caller = self.location
        assert method.definition is not None
        locations = self.program.locations(method, caller if self.frames else None)
        frame = Frame(method, method.definition, site, identity, locations)
        place, made = self.place, self.made
        self.place, self.made = (*frame.site, -1), 0
        self.frames.append(frame)
        try:
            self._bind(frame, arguments)
            result = self.run(frame)
        finally:
            self.frames.pop()
            self.place, self.made, self.builder.location = place, made, caller
        for local in (*frame.arguments, *frame.locals):
            self.forget(local.reference)
        return result

    def identity(self, method: Method, arguments: Sequence[Value]) -> Hashable:
        """A method may run inside itself, and still end, if it is given other lambdas."""
        parts = (part for argument in arguments for part in inside(argument))
        targets = [part for part in parts if isinstance(part, Delegate | CellRef)]
        return method, *(t.kind for t in targets if isinstance(t, Delegate) or t.cell.escapes)

    def _call_again(self, twins: Sequence[Frame], arguments: Sequence[Value]) -> Value | None:
        """Call a method that is running. None if no call so far was given its cells alike."""
        given = Given.of(self, arguments)
        for twin in twins:
            if (running := self._recursions.get(twin.site)) is None:
                self.recursive.add((twin.site, twin.method))
                raise Refusal(POISON.message)  # The kernel is translated again.
            if running.pattern == given.pattern:
                return running.call_again(given)
        return None

    def running(self) -> list[Recursion]:
        """The recursive methods that are being interpreted."""
        return [self._recursions[f.site] for f in self.frames if f.site in self._recursions]

    def _require_shallow(self, definition: MethodDefinition) -> None:
        if definition in self._endless:  # Each of its other calls would take as long to refuse.
            raise Refusal(POISON.message)
        if len(self.frames) < DEEPEST_CALL:
            return
        counts = Counter(frame.definition for frame in self.frames)
        if repeated := [frame for frame in self.frames if counts[frame.definition] > 2]:
            self._endless.update(frame.definition for frame in repeated)
            raise Refusal(
                f"`{repeated[0].method}` is inlined into itself more than {DEEPEST_CALL} deep",
                "that happens in a static initialiser, and if each call is given another lambda "
                "or other type arguments; pass on the same ones, or write a loop",
            )
        raise Refusal(f"calls are nested more than {DEEPEST_CALL} deep", "flatten some")

    def _bind(self, frame: Frame, arguments: Sequence[Value]) -> None:
        method, definition = frame.method, frame.definition
        types: list[Type] = list(method.signature.parameters)
        names = list(definition.parameter_names)
        if method.signature.has_this:
            types.insert(0, PointerType(method.owner))
            names.insert(0, "this")
        if len(types) != len(arguments):
            raise Damaged(f"{method} is called with the wrong number of arguments")
        for name, type_, value in zip(names, types, arguments, strict=True):
            reference = self.new_place(type_, value, name, origin=(definition, name, type_))
            frame.arguments.append(Local(reference, type_))
        known = self.program.local_names(definition)
        for slot, type_ in enumerate(
            definition.assembly.locals(definition.code.locals, method.generics)
        ):
            default, name = layout.default_of(type_), known.get(slot, "")
            reference = self.new_place(type_, default, name, origin=(definition, slot, type_))
            frame.locals.append(Local(reference, type_))

    def forget(self, reference: Value) -> None:
        """Drop a variable that has gone out of scope."""
        if isinstance(reference, CellRef):
            self.state.pop(reference.cell, None)
        elif isinstance(reference, Scattered):
            for member in reference.parts:
                self.forget(member)

    def run(self, frame: Frame) -> Value:
        """Interpret every block that can be reached, and give what is returned."""
        entry = frame.definition.code.blocks[0]
        if not entry.successors:
            self.run_instructions(frame, entry)
            return self.result(frame)
        pending: Pending = defaultdict(list, {entry: [self.leave()]})
        self._run_all(frame, self.program.schedule(frame.definition), pending)
        self.merge(pending[None], (*frame.site, 1 << 32))
        return self.take(self.cell(frame.site, "result"))

    def result(self, frame: Frame) -> Value:
        """What a `ret` returns."""
        type_ = frame.method.signature.result
        return NULL if type_ == VOID else self.coerce(frame.pop(), type_)

    def _run_all(self, frame: Frame, items: Sequence[Block | Cycle], pending: Pending) -> None:
        for item in items:
            if isinstance(item, Cycle):
                self._run_cycle(frame, item, pending)
            elif edges := [edge for edge in pending[item] if not edge.node.discarded]:
                self.merge(edges, (*frame.site, item.offset))
                self._run_block(frame, item, pending)

    def _run_cycle(self, frame: Frame, cycle: Cycle, pending: Pending) -> None:
        head = cycle.head
        entries = [edge for edge in pending[head] if not edge.node.discarded]

        def run(reached: bool) -> list[Edge]:
            before = len(pending[head])
            if reached:
                self._run_block(frame, head, pending)
            self._run_all(frame, cycle.rest, pending)
            return pending[head][before:]

        stored = (frame.locals[slot].reference for slot in cycle.stored if slot < len(frame.locals))
        changing = [reference.cell for reference in stored if isinstance(reference, CellRef)]
        self.loop(Loop(entries, (*frame.site, head.offset), run, changing))

    def _stack_cell(self, frame: Frame, block: Block, depth: int) -> Cell:
        return self.cell(frame.site, (block, depth))

    def _run_block(self, frame: Frame, block: Block, pending: Pending) -> None:
        frame.stack = []
        while (cell := self._stack_cell(frame, block, len(frame.stack))) in self.state:
            frame.stack.append(self.take(cell))
        try:
            exits = self.run_instructions(frame, block)
        except PathEnded:
            return
        if not block.successors:
            self.state[self.cell(frame.site, "result")] = self.result(frame)
            pending[None].append(self.leave())
        every = (1 << len(frame.locals)) - 1
        held = (block.live | block.stored) & every if block.offset else every
        for target, edges in zip(block.successors, exits, strict=False):
            dead = [frame.locals[slot].reference for slot in _bits(held & ~target.live)]
            for edge in edges:
                for depth, value in enumerate(frame.stack):
                    edge.state[self._stack_cell(frame, target, depth)] = value
                for reference in dead:
                    if isinstance(reference, CellRef):
                        edge.state.pop(reference.cell, None)
                pending[target].append(edge)

    def run_instructions(self, frame: Frame, block: Block) -> Sequence[list[Edge]]:
        """Interpret a block, and give the edges to each of its successors."""
        locations, site, protected = frame.locations, frame.site, frame.definition.code.protected
        self.builder.location = frame.location(block.offset)
        frame.instructions = block.instructions
        frame.position = 0
        try:
            self.count_steps(len(block.instructions))
            for frame.position, instruction in enumerate(block.instructions):
                offset = instruction.offset
                self.place, self.made = (*site, offset), 0
                if offset in locations:
                    self.builder.location = locations[offset]
                if offset in protected and not frame.only_disposes(offset):
                    remedy = "test for the condition with `if`; `throw` itself is allowed"
                    self.refuse(Refusal("a kernel cannot use `try`", remedy))
                if instruction.name == "leave":
                    self._dispose(frame, offset, block.successors[0].offset)
                if instruction.name in _JUMPS:
                    return self.jump(frame, instruction, len(block.successors))
                self.execute(frame, instruction)
        except Refusal as refusal:
            self.refuse(refusal)
            raise PathEnded from None
        return [[self.leave()]]

    def _dispose(self, frame: Frame, source: int, target: int) -> None:
        """Run the `finally` of each `using` or `foreach` that a jump leaves."""
        block, position = frame.instructions, frame.position
        for call in frame.disposals(source, target):
            frame.instructions = call
            for frame.position, instruction in enumerate(call):
                self.place, self.made = (*frame.site, source, instruction.offset), 0
                self.execute(frame, instruction)
        frame.instructions, frame.position = block, position

    def execute(self, frame: Frame, instruction: Instruction) -> None:
        """Interpret an instruction that does not jump."""
        instructions.execute(self, frame, instruction)

    def jump(self, frame: Frame, instruction: Instruction, count: int) -> Sequence[list[Edge]]:
        """Interpret an instruction that has `count` successors, and give the edges to each."""
        match instruction.name:
            case "ret":
                return []
            case "br" | "leave":
                return [[self.leave()]]
            case "brtrue":
                return self.branch(self.is_set(frame.pop()))
            case "brfalse":
                return self.branch(self.is_set(frame.pop()))[::-1]
            case "switch":
                value, cases = self.convert(number(frame.pop()), ir.I32), []
                for case in range(count - 1):
                    taken, passed = self.branch(self.op("eq", value, case))
                    cases.append(taken)
                    if not passed:
                        return cases
                    self.merge(passed, self.site())
                return [*cases, [self.leave()]]
            case name:
                left, right = frame.pop_many(2)
                unsigned = instruction.suffix == "un"
                return self.branch(arithmetic.compare(self, name[1:], unsigned, left, right))

    def count_steps(self, count: int) -> None:
        self.steps += count
        if self.steps > MAX_STEPS:
            raise TooLarge

    def static(self, field: Field, to_write: bool = False) -> Value:
        """A reference to the value of a static field."""
        definition = field.definition
        if definition is None:
            value = self.program.library.static_field(field)
        elif definition.has_data:
            size = layout.datatype_of(field.type).size
            return self.literal("data", ir.U8, definition.data(size))
        elif to_write or not definition.is_readonly:
            raise Refusal(
                f"`{field}` is a static field that can change, and a kernel cannot share the "
                "host's memory",
                "make it `const` or `static readonly`, or pass it to the kernel as an argument",
            )
        else:
            value = self.program.static_value(field, self.location)
        if isinstance(value, Opaque):
            raise Refusal(value.message, value.remedy)
        return self.new_place(field.type, value, field.name)

    def report(self, message: str, *values: ir.Value) -> Value:
        """Write to the host's output."""
        self.builder.emit(ir.Print(message, values, self.location))
        return NULL

    def warn(self, message: str, remedy: str) -> None:
        self.warnings.setdefault(replace(self.location, caller=None), Refusal(message, remedy))
