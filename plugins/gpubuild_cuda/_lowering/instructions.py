"""Translates the instructions of one kernel, apart from its branches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gpubuild import ir

from .._llvm.debug import UNION, DebugInformation
from .._llvm.refusals import Unsupported
from .._llvm.syntax import CASTS, Instruction, Module, Operand
from .._llvm.types import Array, Plain, Struct, Type, Wide, parts
from . import arithmetic, wide
from .calls import TAKE_TEXT, Calls
from .memory.addresses import Addresses
from .memory.members import member_root
from .memory.pointers import IN_MEMORY, NO_ADDRESS, NULL, Mixed, Pointer, PointerAccess, steps
from .memory.pools import Pools
from .memory.provenance import ANYWHERE, LOST, UNKNOWN, Contents, Provenances, Span
from .memory.recover_pointers import recover_pointers
from .memory.storage import Globals, allocation
from .printing import MAX_CASES, Address, Case
from .scalarise import Numbering, Scalarised, Scalariser


class Instructions:
    """A value is an `ir.Value`, a `Pointer`, a `Mixed`, a tuple of values, or None if undefined."""

    def __init__(
        self,
        module: Module,
        debug: DebugInformation,
        parameters: Mapping[str, ir.Parameter],
        pools: Pools,
        instructions: Sequence[Instruction],
        b: ir.Builder,
    ) -> None:
        """Emits what the kernel does to receive its parameters."""
        self._parameters, self._pools, self._builder = parameters, pools, b
        self._addresses = Addresses() if debug.is_program else None
        recover_pointers(instructions)
        self._locals = {each.result for each in instructions if each.opcode == "alloca"}
        self._addressed = {
            o.value for each in instructions for o in each.operands if o.type is Plain.POINTER
        }
        self._globals = Globals(module, debug, numbering := Numbering(), pools)
        self._provenances = Provenances(
            instructions, self._contents, pools.loaded_from, debug.is_program
        )
        self._tested = self._provenances.tested()
        self._memory = PointerAccess(b)
        self._scalariser = Scalariser(
            b, self._memory, numbering, self._array, self._tested, self._addresses
        )
        self._wide = wide.WideArithmetic(b, self._memory)
        self._calls = Calls(b, self._memory)
        self.values: dict[str, Any] = {}
        self._copies: dict[ir.Value, Mapping[int, ir.Value]] = {}
        """For the local copy of each struct parameter, its scalars by their offsets."""
        self._unwritten: set[ir.Value] = set()
        for name, parameter in sorted(parameters.items(), key=lambda p: not p[1].inside):
            self.values[name] = self._receive(name, parameter)

    def parameters(self) -> tuple[ir.Parameter, ...]:
        """Those that it declares, those that stand for pointers in memory, and its variables."""
        taken = {parameter.name for parameter in self._parameters.values()}
        given = {
            root: replace(each, name=f"::{each.name}") if each.name in taken else each
            for root, each in sorted(self._globals.given.items(), key=lambda pair: pair[1].name)
        }
        given |= {root: pool.parameter for root, pool in self._pools.items() if root in self.values}
        needed = self._provenances.used() - self._tested
        listed = [
            replace(each, optional=each.kind == "pointer" and root not in needed)
            for root, each in {**self._parameters, **given}.items()
        ]
        listed += self._addresses.parameters.values() if self._addresses else ()
        return (*sorted(listed, key=lambda each: bool(each.inside)), *self._globals.states)

    def fill_copies(self, body: ir.Body) -> None:
        """Emit the stores that put struct parameters into memory, for those that need to be."""
        for copy in ir.allocations(body):
            for offset, scalar in self._copies.get(copy, {}).items():
                self._memory.store(Pointer(copy, offset=offset), scalar)

    def _is_variable(self, root: str) -> bool:
        return root[0] == "@" and root not in self._pools and root not in self._parameters

    def _contents(self, root: str) -> Contents | None:
        if self._is_variable(root):
            return self._globals.contents(root)
        if root in self._locals:
            return Contents({})
        if root not in self._parameters or self._parameters[root].kind != "value":
            return None
        offsets = [each.inside[1] for each in self._parameters.values() if each.inside]
        members = {offset: member_root(root, offset) for offset in offsets}
        members = {at: member for at, member in members.items() if member in self._parameters}
        for leaf in ir.leaves(self._parameters[root].type):
            if UNION in leaf.name and leaf.type is ir.U64:
                members[leaf.offset] = UNKNOWN
        return Contents({at: Operand(Plain.POINTER, member) for at, member in members.items()})

    def _receive(self, name: str, parameter: ir.Parameter) -> Any:
        b, record = self._builder, parameter.type
        if parameter.kind == "pointer":
            return self._start_of(name, parameter.slots[0])
        if isinstance(record, ir.Scalar) and name not in self._addressed:
            return b.convert(parameter.slots[0], arithmetic.register_type(record))
        copy = ir.Allocation(parameter.name, ir.Pointer(record, ir.Space.LOCAL), 1)
        slots = zip(ir.leaves(record), parameter.slots, strict=True)
        fields: dict[int, ir.Value] = {leaf.offset: slot for leaf, slot in slots}
        for offset, member in (self._contents(name) or Contents({})).pointers.items():
            fields[offset] = fields[offset] if self._addresses else self._bits_of(member)
        if name not in self._provenances.written():
            self._unwritten.add(copy)
        self._copies[copy] = fields
        return Pointer(copy)

    def _start_of(self, root: str, array: ir.Value) -> Pointer:
        """An argument that the kernel compares with null may be that."""
        if root not in self._tested or not (
            root in self._parameters or root in self._globals.given
        ):
            return Pointer(array)
        b = self._builder
        return Pointer(array, is_null=b.apply("eq", b.apply("address_bits", array), 0))

    def scalarised(self, join: Instruction, datatype: Type) -> Scalarised:
        if datatype is Plain.POINTER:
            return self._scalariser.of_pointer(self._provenances.of(Operand(datatype, join.result)))
        return self._scalariser.of_type(Struct(()) if datatype is Plain.VOID else datatype)

    def _array(self, root: str) -> ir.Value:
        if root in self._pools:
            self.values[root] = Pointer(self._pools[root].parameter.slots[0])
        elif self._is_variable(root):
            return self._globals.address(root)
        elif root == UNKNOWN and self._addresses:
            return self._addresses.heap()
        if root not in self.values:
            raise Unsupported(*IN_MEMORY)
        pointer: Pointer = self.values[root]
        return pointer.array

    def _bits_of(self, pointer: Operand) -> ir.Value:
        return self._scalariser.to_bits(self.value(pointer), self._provenances.of(pointer))

    def _load_pointer(self, load: Instruction, address: Pointer) -> Pointer | Mixed:
        if load.result not in self._addressed:  # As in the copy of a struct, of which part is used.
            return NULL
        b, source = self._builder, self._provenances.of(load.operands[0])
        bits = self._load(address, ir.I64, "volatile" in load.flags)
        loaded = self._provenances.of(Operand(load.type, load.result))
        if self._addresses:
            return self._scalariser.from_bits(bits, loaded)
        if len(loaded.roots) == 1 and not any(map(self._contents, source.roots)):
            return self._in_pool(min(loaded.roots), bits)
        for root in source.roots:
            contents = self._contents(root)
            if contents is None or (not contents.in_bits and len(source.roots) > 1):
                raise Unsupported(*IN_MEMORY)
            if not contents.in_bits:
                bits, at = ir.const(ir.I64, 0), self._memory.count(address, 1, ir.I64)
                for offset, member in contents.pointers.items():
                    if source.span.meets(Span(offset, offset)):
                        bits = b.apply(
                            "select", b.apply("eq", at, offset), self._bits_of(member), bits
                        )
        return self._scalariser.from_bits(bits, loaded)

    def _in_pool(self, root: str, index: ir.Value) -> Pointer:
        array = self._array(root)
        if root in self._tested:
            name = self._pools[root].parameter.name
            remedy = "It is an index there, so mark the missing ones in another way."
            raise Unsupported(f"null as the value of `{name}`, a pointer in an array", remedy)
        return Pointer(array).moved(index, self._pools[root].unit)

    def _store_pointer(self, store: Instruction, address: Pointer) -> None:
        stored = store.operands[0]
        if ir.pointer_type(address.array).space is ir.Space.GLOBAL:
            roots = self._provenances.of(store.operands[1]).roots
            if self._addresses:
                if any(map(self._contents, self._provenances.of(stored).roots)):
                    raise Unsupported(*NO_ADDRESS)
            elif stored.value is not Plain.ZERO or any(map(self._contents, roots)):
                raise Unsupported(*IN_MEMORY)
        self._memory.store(address, self._bits_of(stored), "volatile" in store.flags)

    def value(self, operand: Operand) -> Any:
        datatype, value = operand.type, operand.value
        if isinstance(value, str):
            is_global = value[0] == "@"
            return self._start_of(value, self._array(value)) if is_global else self.values[value]
        if isinstance(value, Instruction):
            return self.emit(value)
        if isinstance(datatype, ir.Scalar):
            return ir.const(datatype, value if isinstance(value, int | float) else 0)
        if isinstance(datatype, Wide):
            return wide.constant(value if isinstance(value, int) else 0, datatype)
        if isinstance(datatype, Plain):
            return NULL
        if isinstance(value, tuple | bytes):
            return tuple(self.value(Operand(ir.I8, v) if isinstance(v, int) else v) for v in value)
        return tuple(self.value(Operand(member, value)) for member, _ in parts(datatype))

    def emit(self, instruction: Instruction) -> Any:
        if instruction.opcode == "unsupported":
            raise Unsupported(*instruction.flags)
        operands = instruction.operands[instruction.opcode == "call" :]
        if instruction.opcode == "call" and instruction.operands[0].value in TAKE_TEXT:
            return self._calls.emit(instruction, [self._printable(each) for each in operands])
        return self._for_each_space(instruction, [self.value(operand) for operand in operands])

    def _printable(self, operand: Operand) -> Address:
        b, pointer, found = self._builder, self.value(operand), self._provenances.of(operand)
        bits = self._for_each_space(Instruction("ptrtoint", type=ir.I64), [pointer])
        strings = []
        for table in map(self._array, sorted(found.roots - {UNKNOWN})):
            contents = table.contents if isinstance(table, ir.Allocation) else None
            if contents is None or found.span == ANYWHERE:
                return Address(bits, ())
            starts = range(found.span.first, found.span.last + 1, found.span.stride or 1)
            for start in starts[: MAX_CASES + 1]:
                text = contents[start:].partition(b"\0")[0].decode(errors="replace")
                is_this = b.apply("eq", bits, self._address_bits(Pointer(table, offset=start)))
                strings.append(Case(text, (), is_this))
        return Address(bits, [Case(strings[0].text)] if len(strings) == 1 else strings)

    def _for_each_space(self, instruction: Instruction, values: Sequence[Any]) -> Any:
        """What uses a `Mixed` becomes a branch for each kind of memory."""
        b, opcode = self._builder, instruction.opcode
        used = range(opcode == "store", len(values))  # A pointer that is stored goes whole.
        at = next((k for k in used if isinstance(values[k], Mixed)), None)
        if at is None or opcode not in ("load", "store", "call", "icmp", "ptrtoint"):
            return self._operate(instruction, values)
        scalars = self.scalarised(instruction, ir.BOOL if opcode == "icmp" else instruction.type)
        variables = scalars.variables("")
        for k, option in enumerate(values[at].options):
            with b.when(b.apply("eq", values[at].tag, k)):
                result = self._for_each_space(
                    instruction, [*values[:at], option, *values[at + 1 :]]
                )
                scalars.write(b, variables, result or ())
        return scalars.read(b, variables)

    def _operate(self, instruction: Instruction, values: Sequence[Any]) -> Any:
        b, opcode, flags = self._builder, instruction.opcode, instruction.flags
        if wide.concerns(instruction):
            return self._wide.operate(instruction, values)
        match opcode:
            case "call":
                if self._provenances.loses_pointers(instruction):
                    raise Unsupported(*NO_ADDRESS if self._addresses else IN_MEMORY)
                return self._calls.emit(instruction, values)
            case "alloca":
                if values:
                    raise Unsupported("an array whose size is not known at build time")
                name, (alignment,) = instruction.result[1:].split(".")[0], instruction.indices
                return Pointer(allocation(name, instruction.type, ir.Space.LOCAL, alignment))
            case "getelementptr":
                pointer = values[0]
                for index, size, count in steps(instruction):
                    value = index if isinstance(index, int) else self.value(index)
                    pointer = pointer.moved(value, size, is_bounded=count > 0)
                return pointer
            case "load" if instruction.type is Plain.POINTER:
                return self._load_pointer(instruction, values[0])
            case "store" if instruction.operands[0].type is Plain.POINTER:
                return self._store_pointer(instruction, values[1])
            case "inttoptr" if values[1:]:
                return values[1].moved(b.apply("sub", values[0], values[2]))
            case "inttoptr" if self._addresses:
                return self._scalariser.from_bits(b.convert(values[0], ir.I64), LOST)
            case "load":
                return self._load(values[0], instruction.type, "volatile" in flags)
            case "store":
                return self._store(
                    values[1], instruction.operands[0].type, values[0], "volatile" in flags
                )
            case "icmp" if isinstance(values[0], Pointer):
                return self._compare_pointers(instruction, *values)
            case "icmp":
                return arithmetic.compare_integers(b, flags[-1], *values)
            case "fcmp":
                return arithmetic.compare_floats(b, flags[-1], *values)
            case "select":
                scalars = self.scalarised(instruction, instruction.operands[1].type)
                pairs = zip(scalars.split(values[1]), scalars.split(values[2]), strict=True)
                return scalars.join(
                    b.apply("select", values[0], x, y) if x and y else x or y or ir.FALSE
                    for x, y in pairs
                )
            case "extractvalue":
                for position in instruction.indices:
                    values = values[0][position : position + 1]
                return values[0]
            case "insertvalue":
                return _inserted(values[0], instruction.indices, values[1])
            case "freeze" | "addrspacecast":
                return values[0]
            case "ptrtoint":
                return self._cast(
                    "trunc", self._address_bits(values[0], *instruction.operands), instruction.type
                )
            case _ if opcode in CASTS:
                return self._cast(opcode, values[0], instruction.type)
        return arithmetic.operate(b, opcode, flags, values)

    def _cast(self, opcode: str, value: ir.Value, target: Type) -> ir.Value:
        if not isinstance(target, ir.Scalar):
            raise Unsupported("a pointer that is made from an integer", "Add to a pointer instead.")
        result = arithmetic.cast(self._builder, opcode, value, target)
        if target is ir.I64 and opcode in ("sext", "zext") and value.type is ir.I32:
            self._memory.note_widening(result, value, is_signed=opcode == "sext")
        return result

    def _address_bits(self, pointer: Pointer, operand: Operand | None = None) -> ir.Value:
        """With its operand, the address is the one that a program's host code knows too."""
        if pointer.base is None:
            return ir.const(ir.I64, pointer.offset)
        if self._addresses and operand and ir.pointer_type(pointer.base).space is ir.Space.GLOBAL:
            return self._scalariser.to_bits(pointer, self._provenances.of(operand))
        b, offset = self._builder, self._memory.count(pointer, 1, ir.I64)
        return b.apply(
            "select",
            pointer.is_null,
            0,
            b.apply("add", b.apply("address_bits", pointer.base), offset),
        )

    def _compare_pointers(self, comparison: Instruction, x: Pointer, y: Pointer) -> ir.Value:
        b, relation = self._builder, comparison.flags[-1][-2:]
        if relation in ("eq", "ne") and None in (x.base, y.base):
            return b.apply(relation, x.is_null, y.is_null)
        if x.base is y.base and x.is_null == y.is_null == ir.FALSE:
            return b.apply(relation, *(self._memory.count(p, 1, ir.I64) for p in (x, y)))
        return b.apply(relation, *map(self._address_bits, (x, y), comparison.operands))

    def _load(self, pointer: Pointer, datatype: Type, volatile: bool) -> Any:
        if isinstance(datatype, Array | Struct):
            return tuple(
                self._load(pointer.moved(at), part, volatile) for part, at in parts(datatype)
            )
        if isinstance(datatype, Plain):
            raise Unsupported(*IN_MEMORY)
        if isinstance(datatype, Wide):
            return self._wide.load(pointer, datatype, volatile)
        if pointer.array in self._unwritten and not pointer.terms:
            field = self._copies[pointer.array].get(pointer.offset)
            if field and ir.scalar_type(field).size == datatype.size:
                return self._memory.retyped(field, datatype)
        return self._memory.load(pointer, datatype, volatile)

    def _store(self, pointer: Pointer, datatype: Type, value: Any, volatile: bool) -> None:
        if isinstance(datatype, Plain):
            raise Unsupported(*IN_MEMORY)
        if isinstance(datatype, ir.Scalar):
            self._memory.store(pointer, value, volatile)
            return
        if isinstance(datatype, Wide):
            self._wide.store(pointer, datatype, value, volatile)
            return
        for (part, at), item in zip(parts(datatype), value, strict=True):
            self._store(pointer.moved(at), part, item, volatile)


def _inserted(whole: tuple[Any, ...], path: Sequence[int], item: Any) -> tuple[Any, ...]:
    k = path[0]
    return (*whole[:k], _inserted(whole[k], path[1:], item) if path[1:] else item, *whole[k + 1 :])
