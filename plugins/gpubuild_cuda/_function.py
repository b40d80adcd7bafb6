"""Translates the body of one kernel, into which every call has been inlined."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpubuild import ir
from gpubuild.plugin import SourceError

from . import _arithmetic as arithmetic
from ._calls import Calls
from ._debug import DebugInformation
from ._pointers import NULL, Memory, Mixed, Pointer, index_type, steps
from ._provenance import Provenance, Provenances
from ._storage import Globals, allocation
from ._syntax import (
    CASTS,
    Array,
    Instruction,
    Module,
    Operand,
    Plain,
    Struct,
    Type,
    Unsupported,
    parts,
)

_MOST_POINTERS = 16
_IN_MEMORY = (
    "a pointer that is kept in memory",
    "Pass each array as an argument of its own, and keep indices in place of pointers.",
)


@dataclass(frozen=True)
class _Carrier:
    """Takes a value apart into scalars and puts it together again, to pass it across a join."""

    types: Sequence[ir.Type]
    split: Callable[[Any], Sequence[ir.Value | None]]
    join: Callable[[Iterator[ir.Value]], Any]


class Function:
    """A value is an `ir.Value`, a `Pointer`, a `Mixed`, a tuple of values, or None if undefined."""

    def __init__(
        self, module: Module, debug: DebugInformation, body: str, place: ir.Location
    ) -> None:
        self._debug, self._place = debug, place
        self._code = {
            label: [module.instruction(line) for line in lines]
            for label, lines in module.blocks(body).items()
        }
        described = re.findall(r"#dbg_value\(\w+ (%[\w.]+), (!\d+)", body)
        self._names = {value: debug.node(local).get("name", "") for value, local in described[::-1]}
        """The name of the first of the source's locals that holds each value."""
        self._provenances = Provenances([each for block in self._code.values() for each in block])
        self._builder = ir.Builder(place)
        self._narrower: dict[ir.Value, ir.Value] = {}
        self._memory = Memory(self._builder, self._narrower)
        self._calls = Calls(self._builder, self._memory, module)
        self.globals = Globals(module, debug)
        self._values: dict[str, Any] = {}
        self._fields: dict[ir.Value, Mapping[int, ir.Value]] = {}
        """For a struct parameter that needs no memory, its scalars by their offsets."""
        self._phis: dict[str, tuple[_Carrier, list[ir.Variable]]] = {}
        self._held: dict[str, dict[int, list[ir.Variable]]] = {}
        self._blocks = {label: ir.BasicBlock(k) for k, label in enumerate(self._code)}

    def translate(self, parameters: Mapping[str, ir.Parameter]) -> ir.Body:
        """Raises `SourceError` at the first thing that it cannot translate."""
        b, first = self._builder, next(iter(self._code))
        for name, parameter in parameters.items():
            self._values[name] = self._receive(name, parameter)
        pending, seen = [first], {first}
        try:
            while pending:  # Each block comes after one that leads to it, so after its dominators.
                for label in self._block(pending.pop()):
                    if label not in seen:
                        seen.add(label)
                        pending.append(label)
        except Unsupported as error:
            what, *remedy = error.args
            remedy.append(
                "To build the other kernels, add this one to `exclude` in [tool.gpubuild.cuda]."
            )
            raise SourceError(f"a kernel cannot use {what}", b.location, " ".join(remedy)) from None
        return b.finish() + ir.structurise(self._blocks[first], self._place)

    def _receive(self, name: str, parameter: ir.Parameter) -> Any:
        b, record = self._builder, parameter.type
        if parameter.kind == "pointer":
            return Pointer(parameter.slots[0])
        if isinstance(record, ir.Scalar):
            return b.convert(parameter.slots[0], arithmetic.held(record))
        copy = ir.Allocation(parameter.name, ir.Pointer(record, ir.Space.LOCAL), 1)
        slots = zip(ir.leaves(record), parameter.slots, strict=True)
        fields: dict[int, ir.Value] = {leaf.offset: slot for leaf, slot in slots}
        if self._provenances.only_read_in_parts([name]):
            self._fields[copy] = fields
        for offset, slot in fields.items():
            self._memory.store(Pointer(copy, offset=offset), slot)
        return Pointer(copy)

    def _block(self, label: str) -> Sequence[str]:
        """Translate one basic block, and give the labels that it can go to."""
        b, (*code, last) = self._builder, self._code[label]
        with b.collect() as statements:
            for instruction in code:
                b.location = self._debug.location(instruction.place) or b.location
                value = self._values[instruction.result] = self._instruction(instruction)
                ir.suggest_name(value, self._names.get(instruction.result, ""))
            b.location = self._debug.location(last.place) or b.location
            choices = self._choices(last)
        block = self._blocks[label]
        block.body, order = tuple(statements), block.order
        for condition, target in choices:
            edge = self._edge(label, target)
            if condition == ir.TRUE:
                block.terminator = ir.Jump(edge, b.location)
            else:
                block.terminator = ir.Branch(
                    condition, edge, rest := ir.BasicBlock(order), b.location
                )
                block = rest
        return [target for _, target in choices]

    def _choices(self, last: Instruction) -> list[tuple[ir.Value, str]]:
        """Where a block goes: to the first target whose condition holds. The last one's is true."""
        if last.opcode in ("ret", "unreachable"):
            self._builder.return_()
            return []
        if last.opcode not in ("br", "switch"):
            self._instruction(last)
        tested = [self._value(operand) for operand in last.operands]
        if last.opcode == "br":
            choices = list(zip([*tested, ir.TRUE], last.labels, strict=True))
        else:
            conditions: dict[str, ir.Value] = {}
            for value, label in zip(tested[1:], last.labels[1:], strict=True):
                equal = arithmetic.compare_integers(self._builder, "eq", tested[0], value)
                conditions[label] = self._builder.apply(
                    "or", conditions.get(label, ir.FALSE), equal
                )
            choices = [*((c, label) for label, c in conditions.items()), (ir.TRUE, last.labels[0])]
        choices = [choice for choice in choices if choice[0] != ir.FALSE]
        return choices[: [condition for condition, _ in choices].index(ir.TRUE) + 1]

    def _edge(self, source: str, target: str) -> ir.BasicBlock:
        """The block to jump to, which first sets the target's phis if it has any."""
        b = self._builder
        with b.collect() as statements:
            for phi in (each for each in self._code[target] if each.opcode == "phi"):
                carrier, variables = self._phi(phi)
                values = carrier.split(self._value(phi.operands[phi.labels.index(source)]))
                self._write(variables, values)
        if not statements:
            return self._blocks[target]
        jump = ir.Jump(self._blocks[target], b.location)
        return ir.BasicBlock(self._blocks[source].order, tuple(statements), jump)

    def _write(self, variables: Sequence[ir.Variable], values: Sequence[ir.Value | None]) -> None:
        for variable, value in zip(variables, values, strict=True):
            if value is not None:
                self._builder.write(variable, value)

    def _cells(
        self, address: Operand, pointer: Pointer
    ) -> tuple[_Carrier, list[tuple[ir.Value, list[ir.Variable]]]]:
        """The pointers in a local live in variables: each one's, after whether it is this one."""
        b, roots = self._builder, sorted(self._provenances.of(address).roots)
        offsets = self._provenances.pointer_places(roots[0]) if len(roots) == 1 else []
        if not 0 < len(offsets) <= _MOST_POINTERS:
            raise Unsupported(*_IN_MEMORY)
        carrier = self._pointer_carrier(self._provenances.held_in(roots))
        fresh = {offset: [ir.Variable(each, "") for each in carrier.types] for offset in offsets}
        at = self._memory.count(pointer, 1, ir.I32)
        cells = self._held.setdefault(roots[0], fresh).items()
        tests = [(b.apply("eq", at, offset), variables) for offset, variables in cells]
        return carrier, [test for test in tests if test[0] != ir.FALSE]

    def _phi(self, phi: Instruction) -> tuple[_Carrier, list[ir.Variable]]:
        if phi.result not in self._phis:
            carrier, name = self._carrier(phi, phi.type), self._names.get(phi.result, "")
            variables = [ir.Variable(each, name) for each in carrier.types]
            self._phis[phi.result] = carrier, variables
        return self._phis[phi.result]

    def _carrier(self, join: Instruction | None, datatype: Type) -> _Carrier:
        if isinstance(datatype, ir.Scalar):
            return _Carrier([datatype], lambda value: [value], next)
        if isinstance(datatype, Plain):
            if join is None:
                raise Unsupported(*_IN_MEMORY)
            return self._pointer_carrier(self._provenances.of(Operand(datatype, join.result)))
        members = [self._carrier(None, member) for member, _ in parts(datatype)]
        return _Carrier(
            [each for member in members for each in member.types],
            lambda items: [
                v for m, item in zip(members, items, strict=True) for v in m.split(item)
            ],
            lambda values: tuple(member.join(values) for member in members),
        )

    def _pointer_carrier(self, provenance: Provenance) -> _Carrier:
        """A pointer into several kinds of memory goes as a tag, and a pointer for each kind."""
        groups: dict[ir.Space, list[ir.Value]] = {}
        for base in map(self._root, sorted(provenance.roots)):
            groups.setdefault(ir.pointer_type(base).space, []).append(base)
        carriers = [self._space_carrier(bases, provenance) for bases in groups.values()]
        if len(carriers) < 2:
            return carriers[0] if carriers else _Carrier([], lambda _: [], lambda _: NULL)
        b, spaces = self._builder, list(groups)

        def split(given: Pointer | Mixed) -> list[ir.Value | None]:
            mixed = given if isinstance(given, Mixed) else Mixed(ir.const(ir.I32, 0), (given,))
            tag: ir.Value = ir.const(ir.I32, 0)
            values: list[Sequence[ir.Value | None]] = [[None] * len(c.types) for c in carriers]
            for k, option in enumerate(mixed.options):
                own = spaces.index(ir.pointer_type(option.base).space) if option.base else 0
                tag = b.apply("select", b.apply("eq", mixed.tag, k), ir.const(ir.I32, own), tag)
                values[own] = carriers[own].split(option)
            return [tag, *(value for group in values for value in group)]

        return _Carrier(
            [ir.I32, *(each for carrier in carriers for each in carrier.types)],
            split,
            lambda values: Mixed(next(values), tuple(carrier.join(values) for carrier in carriers)),
        )

    def _space_carrier(self, bases: Sequence[ir.Value], provenance: Provenance) -> _Carrier:
        """A pointer goes as its offset, whether it is null, and its array if that can vary."""
        b, common = self._builder, ir.pointer_type(bases[0])
        unit = math.gcd(provenance.step, common.element.size)
        scalar = max(map(index_type, bases), key=lambda each: each.bits)
        varies = len(bases) > 1

        def split(pointer: Pointer) -> list[ir.Value | None]:
            if pointer.base is None:
                return [None, pointer.is_null, *[None] * varies]
            array = [b.apply("reinterpret", pointer.base, result=common)] if varies else []
            return [self._memory.count(pointer, unit, scalar), pointer.is_null, *array]

        def join(values: Iterator[ir.Value]) -> Pointer:
            offset, is_null = next(values), next(values)
            is_null = is_null if provenance.may_be_null else ir.FALSE
            return Pointer(next(values) if varies else bases[0], is_null=is_null).moved(
                offset, unit
            )

        return _Carrier([scalar, ir.BOOL, *[common] * varies], split, join)

    def _root(self, name: str) -> ir.Value:
        if name[0] == "@":
            return self.globals.address(name)
        if name not in self._values:
            raise Unsupported(*_IN_MEMORY)
        pointer: Pointer = self._values[name]
        return pointer.array

    def _value(self, operand: Operand) -> Any:
        datatype, value = operand.type, operand.value
        if isinstance(value, str):
            return Pointer(self._root(value)) if value[0] == "@" else self._values[value]
        if isinstance(value, Instruction):
            return self._instruction(value)
        if isinstance(datatype, ir.Scalar):
            return ir.const(datatype, value if isinstance(value, int | float) else 0)
        if isinstance(datatype, Plain):
            return NULL
        if isinstance(value, tuple | bytes):
            return tuple(self._value(Operand(ir.I8, v) if isinstance(v, int) else v) for v in value)
        return tuple(self._value(Operand(member, value)) for member, _ in parts(datatype))

    def _instruction(self, instruction: Instruction) -> Any:
        if instruction.opcode == "unsupported":
            raise Unsupported(*instruction.flags)
        if instruction.opcode == "phi":
            carrier, variables = self._phi(instruction)
            return carrier.join(map(self._builder.read, variables))
        operands = instruction.operands[instruction.opcode == "call" :]
        return self._for_each_space(instruction, [self._value(operand) for operand in operands])

    def _for_each_space(self, instruction: Instruction, values: Sequence[Any]) -> Any:
        """What uses a `Mixed` becomes a branch for each kind of memory."""
        b, opcode = self._builder, instruction.opcode
        at = next((k for k, value in enumerate(values) if isinstance(value, Mixed)), None)
        if at is None or opcode not in ("load", "store", "call", "icmp", "ptrtoint"):
            return self._operate(instruction, values)
        if opcode == "store" and at == 0:  # The pointer is what is stored.
            return self._operate(instruction, values)
        datatype = ir.BOOL if opcode == "icmp" else instruction.type
        carrier = self._carrier(None, Struct(()) if datatype is Plain.VOID else datatype)
        variables = [ir.Variable(each, "") for each in carrier.types]
        for k, option in enumerate(values[at].options):
            with b.when(b.apply("eq", values[at].tag, k)):
                result = self._for_each_space(
                    instruction, [*values[:at], option, *values[at + 1 :]]
                )
                self._write(variables, carrier.split(result or ()))
        return carrier.join(map(b.read, variables))

    def _operate(self, instruction: Instruction, values: Sequence[Any]) -> Any:
        b, opcode, flags = self._builder, instruction.opcode, instruction.flags
        match opcode:
            case "call":
                return self._calls.emit(instruction, values)
            case "alloca":
                if values:
                    raise Unsupported("an array whose size is not known at build time")
                name, (alignment,) = instruction.result[1:].split(".")[0], instruction.indices
                return Pointer(allocation(name, instruction.type, ir.Space.LOCAL, alignment))
            case "getelementptr":
                pointer = values[0]
                for index, size in steps(instruction):
                    pointer = pointer.moved(
                        index if isinstance(index, int) else self._value(index), size
                    )
                return pointer
            case "load" if instruction.type is Plain.POINTER:
                carrier, cells = self._cells(instruction.operands[0], values[0])
                results = [ir.Variable(each, "") for each in carrier.types]
                for is_here, variables in cells:
                    with b.when(is_here):
                        for result, variable in zip(results, variables, strict=True):
                            b.write(result, b.read(variable))
                return carrier.join(map(b.read, results))
            case "store" if instruction.operands[0].type is Plain.POINTER:
                carrier, cells = self._cells(instruction.operands[1], values[1])
                for is_here, variables in cells:
                    with b.when(is_here):
                        self._write(variables, carrier.split(values[0]))
                return None
            case "load":
                return self._load(values[0], instruction.type, "volatile" in flags)
            case "store":
                return self._store(
                    values[1], instruction.operands[0].type, values[0], "volatile" in flags
                )
            case "icmp" if isinstance(values[0], Pointer):
                return self._compare_pointers(flags[-1], *values)
            case "icmp":
                return arithmetic.compare_integers(b, flags[-1], *values)
            case "fcmp":
                return arithmetic.compare_floats(b, flags[-1], *values)
            case "select":
                carrier = self._carrier(instruction, instruction.operands[1].type)
                pairs = zip(carrier.split(values[1]), carrier.split(values[2]), strict=True)
                return carrier.join(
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
                return self._cast("trunc", self._address_bits(values[0]), instruction.type)
            case _ if opcode in CASTS:
                return self._cast(opcode, values[0], instruction.type)
        return arithmetic.operate(b, opcode, flags, values)

    def _cast(self, opcode: str, value: ir.Value, target: Type) -> ir.Value:
        if not isinstance(target, ir.Scalar):
            raise Unsupported("a pointer that is made from an integer", "Add to a pointer instead.")
        result = arithmetic.cast(self._builder, opcode, value, target)
        if target is ir.I64 and opcode == "sext" and value.type is ir.I32:
            self._narrower[result] = value
        return result

    def _address_bits(self, pointer: Pointer) -> ir.Value:
        if pointer.base is None:
            return ir.const(ir.I64, pointer.offset)
        b, offset = self._builder, self._memory.count(pointer, 1, ir.I64)
        return b.apply(
            "select",
            pointer.is_null,
            0,
            b.apply("add", b.apply("address_bits", pointer.base), offset),
        )

    def _compare_pointers(self, predicate: str, x: Pointer, y: Pointer) -> ir.Value:
        b, relation = self._builder, predicate[-2:]
        if relation in ("eq", "ne") and None in (x.base, y.base):
            return b.apply(relation, x.is_null, y.is_null)
        if x.base is y.base and x.is_null == y.is_null == ir.FALSE:
            return b.apply(relation, *(self._memory.count(p, 1, ir.I64) for p in (x, y)))
        return b.apply(relation, self._address_bits(x), self._address_bits(y))

    def _load(self, pointer: Pointer, datatype: Type, volatile: bool) -> Any:
        if isinstance(datatype, Array | Struct):
            return tuple(
                self._load(pointer.moved(at), part, volatile) for part, at in parts(datatype)
            )
        if isinstance(datatype, Plain):
            raise Unsupported(*_IN_MEMORY)
        field = self._fields.get(pointer.array, {}).get(pointer.offset)
        if field and not pointer.terms and ir.scalar_type(field).size == datatype.size:
            return self._memory.retyped(field, datatype)
        return self._memory.load(pointer, datatype, volatile)

    def _store(self, pointer: Pointer, datatype: Type, value: Any, volatile: bool) -> None:
        if isinstance(datatype, Plain):
            raise Unsupported(*_IN_MEMORY)
        if isinstance(datatype, ir.Scalar):
            self._memory.store(pointer, value, volatile)
            return
        for (part, at), item in zip(parts(datatype), value, strict=True):
            self._store(pointer.moved(at), part, item, volatile)


def _inserted(whole: tuple[Any, ...], path: Sequence[int], item: Any) -> tuple[Any, ...]:
    k = path[0]
    return (*whole[:k], _inserted(whole[k], path[1:], item) if path[1:] else item, *whole[k + 1 :])
