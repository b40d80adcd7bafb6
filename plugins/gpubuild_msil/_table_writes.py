"""Finds host code that may write a static array, of which a kernel would keep the old contents.

This is a points-to analysis of the methods that can reach the array. A value is the set of places
that it may refer to. Each assignment to a local is a place, and so is each field, for all objects.
A method is analysed once for each choice of the arguments that lead to the array.
"""

from __future__ import annotations

import contextlib
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import NamedTuple

from ._machine import layout
from ._metadata.blob import Damaged
from ._metadata.code import Instruction
from ._metadata.definitions import FieldDefinition, MethodDefinition
from ._metadata.references import FIELD_INSTRUCTIONS, References
from ._metadata.types import VOID, ArrayType, Method, PointerType, Type, name_of

_Places = frozenset[Hashable]
_TABLE = "the table"
_NOWHERE: _Places = frozenset()
_VARIABLE = re.compile("(ld|st)(loc|arg)a?")
_STORES = ("stind", "stobj", "stelem", "initobj", "cpobj", "cpblk", "initblk")
_KEEPS_REFERENCE = ("add", "sub", "conv", "castclass", "isinst", "box", "unbox", "dup", "ldelema")

# What the base library's methods do with the memory that they are given, by their names.
_VIEW = re.compile(
    r"\.ctor|As\w*|Cast|Create\w*Span|Slice|op_(Im|Ex)plicit|Address|Get\w*(Reference|Enumerator)"
    r"|get_(Item|Span|Current|Array|Value)|(Add|Subtract)(ByteOffset)?|Pop|Peek|Dequeue"
    r"|(First|Last|Single|ElementAt)(OrDefault)?"
)
_KEEPER = re.compile(r"\.ctor|Add|Insert|Push|Enqueue|set_Item")
_READER = re.compile(
    r"(Last)?IndexOf\w*|Contains\w*|Count|BinarySearch|Sequence\w+|(Starts|Ends)With|Overlaps"
    r"|Read(Unaligned)?|Load\w*|AreSame|Is\w+|ByteOffset|CommonPrefixLength"
)
_WRITER_OF_ARRAYS = re.compile(
    r"Fill|Clear|Sort|Reverse|Shuffle|Initialize\w*|Set\w*|set_\w+|Read\w*|Receive\w*|CopyTo"
    r"|(Next|Get|GetNonZero)Bytes|Invoke"
)
_WRITER_OF_ITSELF = re.compile(r"\.ctor|Fill|Clear|Initialize|Set\w*|set_\w+")
_RESIZER = re.compile(r"(Add|Insert|Remove)\w*|Sort|Reverse")
_COPY = re.compile(r"(Block|Constrained)?Copy")
_VIEW_TYPES = ("System.Span`1", "System.Memory`1", "System.ArraySegment`1")


class Write(NamedTuple):
    """An instruction that may write the table."""

    method: MethodDefinition
    offset: int


class _Context(NamedTuple):
    """A method, with the positions of the arguments that lead to the table."""

    method: MethodDefinition
    given: tuple[int, ...] = ()


def find_write(
    fields: Collection[FieldDefinition],
    references: References,
    is_interpreted: Callable[[MethodDefinition], bool],
) -> Write | None:
    """A write to the array that some static fields hold.

    A method that `is_interpreted`, and those that only such methods call, are left to the
    interpreter, which knows exactly what they write.
    """
    return _Analysis(references, is_interpreted).run(fields)


class _Analysis:
    def __init__(
        self, references: References, is_interpreted: Callable[[MethodDefinition], bool]
    ) -> None:
        self._references, self._is_interpreted = references, is_interpreted
        self._contents = defaultdict[Hashable, _Places](frozenset)
        self._contexts: dict[_Context, None] = {}
        self._followed: set[FieldDefinition | MethodDefinition] = set()
        self._depths: dict[Hashable, int] = {}
        self._reaching: dict[Hashable, dict[int, _Places]] = {}
        """For each block, the assignments to each local that may reach its start."""
        self._has_changed = False
        self._write: Write | None = None

    def run(self, fields: Collection[FieldDefinition]) -> Write | None:
        for field in fields:
            self._store({field}, frozenset({_TABLE}))
            self._follow(field)
        while self._has_changed and self._write is None:
            self._has_changed = False
            for context in [*self._contexts]:
                with contextlib.suppress(Damaged):
                    self._run_method(context)
        return self._write

    def _follow(self, member: FieldDefinition | MethodDefinition) -> None:
        """Analyse the host's methods that use a member, through which they can reach the table."""
        if member not in self._followed:
            self._followed.add(member)
            for user in filter(self._runs_on_host, self._references.users(member)):
                self._enter(_Context(user))

    def _runs_on_host(self, method: MethodDefinition) -> bool:
        """Whether a chain of callers that are not interpreted starts anywhere and leads to it."""
        callers = [method]
        for caller in callers:
            if not self._is_interpreted(caller):
                if not (users := [u for u in self._references.users(caller) if u is not caller]):
                    return True
                callers += (user for user in users if user not in callers)
        return False

    def _enter(self, context: _Context) -> None:
        self._has_changed |= context not in self._contexts
        self._contexts[context] = None

    def _load(self, places: Collection[Hashable]) -> _Places:
        return _NOWHERE.union(*(self._contents[place] for place in places))

    def _store(self, places: Collection[Hashable], value: _Places) -> None:
        for place in places:
            if place != _TABLE and not value <= self._contents[place]:
                self._contents[place] |= value
                self._has_changed = True

    def _reaches_table(self, value: _Places) -> bool:
        while _TABLE not in value and (more := self._load(value) - value):
            value |= more
        return _TABLE in value

    def _run_method(self, context: _Context) -> None:
        method = context.method
        self._reaching.setdefault((context, method.code.blocks[0]), {})
        for block in method.code.blocks:
            depth = self._depths.get((method, block), 0)
            stack = [self._contents[context, block, k] for k in range(depth)]
            # No jump leads to a `catch` or a `finally`, which any assignment may reach.
            everything = self._reaching.setdefault(context, {})
            assignments = dict(self._reaching.get((context, block), everything))
            for instruction in block.instructions:
                pops, pushes = _effect(method, instruction)
                start = max(len(stack) - pops, 0)
                operands = [_NOWHERE] * (pops - len(stack)) + stack[start:]
                if _VARIABLE.fullmatch(instruction.name):
                    result = self._variable(context, instruction, operands, assignments)
                else:
                    result = self._execute(context, instruction, operands)
                stack[start:] = [result] * pushes
            self._merge(context, assignments)
            for successor in block.successors:
                self._depths[method, successor] = len(stack)
                self._merge((context, successor), assignments)
                for k, value in enumerate(stack):
                    self._store({(context, successor, k)}, value)
        if not context.given:
            count = len(method.signature.parameters) + 1
            outputs = {(context, "result"), *((context, "outside", k) for k in range(count))}
            if self._reaches_table(frozenset(outputs)):
                self._follow(method)

    def _merge(self, key: Hashable, assignments: dict[int, _Places]) -> None:
        known = self._reaching.setdefault(key, {})
        for slot, places in assignments.items():
            self._has_changed |= not places <= known.get(slot, _NOWHERE)
            known[slot] = places | known.get(slot, _NOWHERE)

    def _variable(
        self,
        context: _Context,
        instruction: Instruction,
        operands: Sequence[_Places],
        assignments: dict[int, _Places],
    ) -> _Places:
        """Compilers reuse a local for unrelated values, so its assignments are kept apart."""
        offset, name, _, slot = instruction
        if name == "stloc":
            assignments[slot] = frozenset({(context, "assigned", offset)})
        places: _Places = frozenset({(context, name[2:5], slot)})
        places = assignments.setdefault(slot, places) if "loc" in name else places
        if name.startswith("st"):
            self._store(places, operands[0])
        outside = {(context, "outside", slot)} if name == "ldarg" else set()
        return places if name.endswith("a") else self._load(places) | outside

    def _note_write(self, context: _Context, offset: int, target: _Places) -> None:
        if _TABLE in target and self._write is None:
            self._write = Write(context.method, offset)

    def _execute(
        self, context: _Context, instruction: Instruction, operands: Sequence[_Places]
    ) -> _Places:
        offset, name, _, _ = instruction
        if name in FIELD_INSTRUCTIONS:
            return self._field(context, instruction, operands)
        if name in ("call", "callvirt", "newobj"):
            return self._call(context, instruction, list(operands))
        if name in _STORES:
            self._note_write(context, offset, operands[0])
            self._store(operands[0], operands[-1] if len(operands) > 1 else _NOWHERE)
        elif name == "calli":
            self._note_write(context, offset, _NOWHERE.union(*operands))
        elif name == "ret" and operands:
            self._store({(context, "result")}, operands[0])
        elif name in ("ldind", "ldobj", "ldelem"):
            may_be_row = instruction.suffix == "ref"
            return self._load(operands[0]) | (operands[0] & {_TABLE} if may_be_row else _NOWHERE)
        elif name in ("newarr", "localloc"):
            return frozenset({(context.method, offset)})
        return _NOWHERE.union(*operands) if name in _KEEPS_REFERENCE else _NOWHERE

    def _field(
        self, context: _Context, instruction: Instruction, operands: Sequence[_Places]
    ) -> _Places:
        field = context.method.assembly.field(instruction.operand)
        place = field.definition or (name_of(field.owner), field.name)
        owner = _NOWHERE if instruction.name[2] == "s" else operands[0]
        result = _NOWHERE
        if instruction.name.startswith("st"):
            self._note_write(context, instruction.offset, owner)
            self._store({place}, operands[-1])
            if not field.definition:  # A tuple's users are found through the tuple itself.
                self._store(owner, operands[-1])
        elif instruction.name.endswith("a"):
            result = frozenset({place}) | owner & {_TABLE}
        elif _can_refer(field.type):
            # A struct that holds the table, as a tuple or a static field may, stands for it.
            result = self._contents[place] | {("held by", place)}
            result |= (owner | self._load(owner)) & {_TABLE}
            self._store({place}, frozenset({("held by", place)}))
        if field.definition and self._reaches_table(frozenset({place})):
            self._follow(field.definition)
        return result

    def _call(self, context: _Context, instruction: Instruction, given: list[_Places]) -> _Places:
        callee, offset = context.method.assembly.method(instruction.operand), instruction.offset
        made: _Places = frozenset(
            {(context.method, offset)} if instruction.name == "newobj" else ()
        )
        given = [made, *given] if made else given
        definition = callee.definition
        targets = [definition] if definition and definition.has_body else []
        if definition and definition.is_virtual and callee.name != "Invoke":
            targets += self._references.overrides(callee.name)
        if not targets:
            return self._call_library(context, offset, callee, given, made)
        leading = tuple(k for k, value in enumerate(given) if self._reaches_table(value))
        result = made
        for target in targets:
            if leading or target in self._followed:
                self._enter(inner := _Context(target, leading))
                for k, value in enumerate(given):
                    self._store({(inner, "arg", k)}, value if k in leading else _NOWHERE)
                    self._store(value, self._contents[inner, "outside", k])
                result |= self._contents[inner, "result"]
        return result

    def _call_library(
        self, context: _Context, offset: int, callee: Method, given: list[_Places], made: _Places
    ) -> _Places:
        """A method whose code is not there to be read."""
        has_this, result = callee.signature.has_this, made
        if has_this and callee.name != ".ctor" and name_of(callee.owner).startswith(_VIEW_TYPES):
            given[0] = self._load(given[0])  # It is the address of a variable that holds the view.
        for k, value in enumerate(given):
            if _writes(callee, k - has_this):
                self._note_write(context, offset, value)
        everything = _NOWHERE.union(*given)
        everything |= self._load(everything)
        made_type = callee.owner if callee.name == ".ctor" else callee.signature.result
        if "ReadOnly" in name_of(made_type):
            return result
        if has_this and _KEEPER.fullmatch(callee.name):
            self._store(given[0], _NOWHERE.union(*given[1:]))
        is_container = name_of(callee.owner).startswith("System.Collections")
        if _VIEW.fullmatch(callee.name) and _can_refer(made_type) and not (made and is_container):
            result |= everything
        return result


def _can_refer(type_: Type) -> bool:
    return type_ != VOID and not layout.scalar_of(type_)


def _writes(method: Method, position: int) -> bool:
    """Whether a method without code writes an argument's memory. `this` is at -1."""
    name, owner, types = method.name, name_of(method.owner), method.signature.parameters
    if position < 0:
        is_list = owner.startswith("System.Collections.") and "Immutable" not in owner
        return bool(_WRITER_OF_ITSELF.fullmatch(name) or (is_list and _RESIZER.fullmatch(name)))
    if name == "SetCount":
        return position == 0
    type_ = types[position]
    is_array = isinstance(type_, ArrayType) or name_of(type_) == "System.Array"
    is_reference = isinstance(type_, PointerType) or name_of(type_) in _VIEW_TYPES
    is_native = method.definition is not None or bool(getattr(method.owner, "missing", ""))
    if is_native and not owner.startswith("CuSharp."):
        return is_array or is_reference
    if _COPY.fullmatch(name):
        return position > 0
    if is_array:
        return owner != "System.Linq.Enumerable" and bool(_WRITER_OF_ARRAYS.fullmatch(name))
    is_harmless = _READER.fullmatch(name) or _VIEW.fullmatch(name)
    return is_reference and (not is_harmless or (owner.endswith("Interlocked") and name != "Read"))


def _effect(method: MethodDefinition, instruction: Instruction) -> tuple[int, int]:
    """How many values an instruction pops, and how many it pushes."""
    if instruction.name == "ret":
        return method.signature.result != VOID, 0
    return method.assembly.stack_effect(instruction)
