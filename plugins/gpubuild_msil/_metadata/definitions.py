"""The types, methods and fields that an assembly defines."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from .._limits import DEEPEST_TYPE
from .attributes import Attribute, read_attribute
from .blob import Blob, Damaged
from .code import Code, read_code
from .tables import ROW, Table
from .tail_calls import with_loops
from .types import Generics, Method, Named, Signature, Type, TypeParameter, arguments_of, name_of

if TYPE_CHECKING:
    from .assembly import Assembly

_STATIC = 0x10
_CONSTANTS = dict(enumerate("?HbBhHiIqQfd", 2))
"""The layout of a number, by its type's code."""


@dataclass(frozen=True)
class Constraints:
    """What a generic parameter asks of its argument."""

    name: str
    needs_class: bool
    types: tuple[Type, ...]


class Definition:
    """A row that defines something. An assembly makes one object for each."""

    def __init__(self, assembly: Assembly, token: int, table: Table) -> None:
        self.assembly = assembly
        self.token = token
        self._metadata = assembly.metadata
        self._row = assembly.metadata.row(token, table)

    def attribute(self, name: str) -> Attribute | None:
        """Its custom attribute of the class with this full name."""
        for _, token, value in self._metadata.select(Table.CUSTOM_ATTRIBUTE, 0, self.token):
            constructor = self.assembly.method(token)
            if name_of(constructor.owner) == name:
                return read_attribute(self._metadata.blob(value), constructor.signature)
        return None

    @cached_property
    def generic_parameters(self) -> list[Constraints]:
        found = []
        for token in self._metadata.where(Table.GENERIC_PARAM, 2, self.token):
            _, flags, _, name = self._metadata.row(token)
            rows = self._metadata.select(Table.GENERIC_PARAM_CONSTRAINT, 0, token)
            types = tuple(self.assembly.type(row[1]) for row in rows)
            found.append(Constraints(self._metadata.string(name), bool(flags & 4), types))
        return found


class TypeDefinition(Definition):
    """A class, struct, enum, interface or delegate."""

    def __init__(self, assembly: Assembly, token: int) -> None:
        super().__init__(assembly, token, Table.TYPE_DEF)
        flags = self._row[0]
        self.is_interface = bool(flags & 0x20)
        self.has_explicit_layout = flags & 0x18 == 0x10
        self.has_static_constructor = not flags & 0x100000
        """Whether its author may have written one, and not only initialisers of fields."""

    @cached_property
    def name(self) -> str:
        """As in `Named`."""
        names, token = [], self.token
        while enclosing := self._metadata.select(Table.NESTED_CLASS, 0, token):
            names.append(self._metadata.string(self._metadata.row(token)[1]))
            token = enclosing[0][1]
            if len(names) > DEEPEST_TYPE:
                raise Damaged("a type is nested in itself")
        name, namespace = map(self._metadata.string, self._metadata.row(token)[1:3])
        return "+".join([f"{namespace}.{name}" if namespace else name, *reversed(names)])

    @cached_property
    def base(self) -> str:
        """The full name of the type that it extends."""
        return name_of(self.assembly.type(self._row[3])) if self._row[3] & ROW else ""

    @cached_property
    def fields(self) -> list[FieldDefinition]:
        return [FieldDefinition(self, token) for token in self._metadata.run(self.token, 4)]

    @cached_property
    def methods(self) -> list[MethodDefinition]:
        return [MethodDefinition(self, token) for token in self._metadata.run(self.token, 5)]

    @cached_property
    def packing_and_size(self) -> tuple[int, int]:
        """What its `StructLayout` states, with 0 for what it does not."""
        rows = self._metadata.select(Table.CLASS_LAYOUT, 2, self.token)
        return (rows[0][0], rows[0][1]) if rows else (0, 0)

    def interfaces(self, generics: Generics) -> list[Type]:
        rows = self._metadata.select(Table.INTERFACE_IMPL, 0, self.token)
        return [self.assembly.type(row[1], generics) for row in rows]

    def overrides(self, generics: Generics) -> list[tuple[Method, Method]]:
        """Each interface method that it implements explicitly, with the implementation."""
        return [
            (self.assembly.method(declaration, generics), self.assembly.method(body, generics))
            for _, body, declaration in self._metadata.select(Table.METHOD_IMPL, 0, self.token)
        ]


class FieldDefinition(Definition):
    """A field, static or not."""

    def __init__(self, owner: TypeDefinition, token: int) -> None:
        super().__init__(owner.assembly, token, Table.FIELD)
        self.owner = owner
        self.name = self._metadata.string(self._row[1])
        self.is_static = bool(self._row[0] & _STATIC)
        self.is_readonly = bool(self._row[0] & 0x20)
        self.has_data = bool(self._row[0] & 0x100)
        """Whether it stands for the bytes of an array initialiser."""

    @cached_property
    def type(self) -> Type:
        return self.assembly.signatures.field(self._row[2])

    @property
    def offset(self) -> int:
        """Its `FieldOffset`."""
        rows = self._metadata.select(Table.FIELD_LAYOUT, 1, self.token)
        return rows[0][0] if rows else 0

    def data(self, size: int) -> bytes:
        """The bytes that the file holds for it."""
        for address, _ in self._metadata.select(Table.FIELD_RVA, 1, self.token):
            return self.assembly.image.at(address).take(size)
        raise Damaged("the data of an array initialiser is missing")


class MethodDefinition(Definition):
    """A method."""

    def __init__(self, owner: TypeDefinition, token: int) -> None:
        super().__init__(owner.assembly, token, Table.METHOD_DEF)
        self.owner = owner
        self.name = self._metadata.string(self._row[3])
        self.is_static = bool(self._row[2] & _STATIC)
        self.is_virtual = bool(self._row[2] & 0x40)
        self.is_special = bool(self._row[2] & 0x800)
        """Whether it is a constructor, an operator or part of a property."""
        self.has_body = self._row[0] != 0

    @cached_property
    def signature(self) -> Signature:
        return self.assembly.signatures.method(self._row[4])

    @property
    def body(self) -> Blob:
        return self.assembly.image.at(self._row[0])

    @cached_property
    def code(self) -> Code:
        count = len(self.signature.parameters) + self.signature.has_this
        return with_loops(read_code(self.body), self._is_itself, count, self.assembly.stack_effect)

    def _is_itself(self, token: int) -> bool:
        """Whether a call is of this method, with its own type arguments."""
        callee = self.assembly.method(token)
        return callee.definition is self and all(
            argument == TypeParameter(k, of_method)
            for of_method, given in ((True, callee.arguments), (False, arguments_of(callee.owner)))
            for k, argument in enumerate(given)
        )

    def default(self, position: int) -> bool | int | float | None:
        """The number that a parameter has if it is left out."""
        for token in self._metadata.run(self.token, 5):
            if self._metadata.row(token)[1] == position + 1:
                for kind, _, value in self._metadata.select(Table.CONSTANT, 1, token):
                    if layout := _CONSTANTS.get(kind & 0xFF):
                        number: bool | int | float = self._metadata.blob(value).unpack(layout)[0]
                        return number
        return None

    @cached_property
    def parameter_names(self) -> list[str]:
        rows = map(self._metadata.row, self._metadata.run(self.token, 5))
        names = {sequence: self._metadata.string(name) for _, sequence, name in rows}
        return [names.get(k + 1) or f"arg{k}" for k in range(len(self.signature.parameters))]

    def is_input(self, position: int) -> bool:
        """Whether a parameter is marked `in`."""
        rows = map(self._metadata.row, self._metadata.run(self.token, 5))
        return any(sequence == position + 1 and flags & 3 == 1 for flags, sequence, _ in rows)

    def bind(self, owner: Type | None = None, arguments: tuple[Type, ...] = ()) -> Method:
        """The method, as a member of `owner` and with generic arguments of its own."""
        owner = owner or Named(self.owner.name, (), self.owner)
        return Method(owner, self.name, self.signature, arguments, self)
