"""The types that signatures describe, and the methods and fields that instructions name."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from .definitions import FieldDefinition, MethodDefinition, TypeDefinition

# fmt: off
KEYWORDS = {
    "System.Void": "void", "System.Boolean": "bool", "System.Char": "char", "System.SByte": "sbyte",
    "System.Byte": "byte", "System.Int16": "short", "System.UInt16": "ushort",
    "System.Int32": "int", "System.UInt32": "uint", "System.Int64": "long",
    "System.UInt64": "ulong", "System.Single": "float", "System.Double": "double",
    "System.IntPtr": "nint", "System.UIntPtr": "nuint", "System.String": "string",
    "System.Object": "object", "System.Decimal": "decimal",
}
# fmt: on


@dataclass(frozen=True, slots=True)
class Named:
    """A primitive, an enum, a struct or a class."""

    name: str
    """With its namespace, `+` before a nested type and a generic type's arity: "System.Span`1"."""
    arguments: tuple[Type, ...] = ()
    definition: TypeDefinition | None = None
    """None for a type of the base library, which is never read, or of a missing assembly."""
    missing: str = field(default="", compare=False)
    """The name of its assembly, if that was not found."""

    def __hash__(self) -> int:
        return hash(self.name)  # Types key every table, and this is enough to spread them.

    @property
    def short_name(self) -> str:
        """As C# spells it, without its namespace or type arguments."""
        bare = re.sub(r"`\d+", "", self.name.rpartition(".")[2])
        return KEYWORDS.get(self.name) or bare.replace("+", ".")

    def __str__(self) -> str:
        arguments = ", ".join(map(str, self.arguments))
        if self.name.startswith("System.ValueTuple`"):
            return f"({arguments})"
        return f"{self.short_name}<{arguments}>" if arguments else self.short_name


@dataclass(frozen=True, slots=True)
class ArrayType:
    """`T[]`, or `T[,]` and so on."""

    element: Type
    rank: int = 1

    def __str__(self) -> str:
        return f"{self.element}[{',' * (self.rank - 1)}]"


@dataclass(frozen=True, slots=True)
class PointerType:
    """`ref T` or `T*`, which kernels treat alike."""

    target: Type

    def __str__(self) -> str:
        return f"ref {self.target}"


@dataclass(frozen=True, slots=True)
class TypeParameter:
    """A generic parameter that has not been given its argument."""

    index: int
    of_method: bool

    def __str__(self) -> str:
        return f"T{self.index or ''}"


Type: TypeAlias = Named | ArrayType | PointerType | TypeParameter

VOID, BOOLEAN, BYTE, INT32, UINT32, INT64, SINGLE, DOUBLE, STRING, OBJECT = (
    Named(f"System.{name}")
    for name in (
        *("Void", "Boolean", "Byte", "Int32", "UInt32", "Int64"),
        *("Single", "Double", "String", "Object"),
    )
)


def name_of(type_: Type) -> str:
    """The full name of a `Named` type, and "" for any other."""
    return type_.name if isinstance(type_, Named) else ""


def arguments_of(type_: Type) -> tuple[Type, ...]:
    return type_.arguments if isinstance(type_, Named) else ()


def definition_of(type_: Type) -> TypeDefinition | None:
    return type_.definition if isinstance(type_, Named) else None


def is_larger(types: Iterable[Type], most: int) -> bool:
    """Whether spelling out some types would take more than a number of names."""
    pending = list(types)
    for type_ in pending:
        if len(pending) > most:
            return True
        if isinstance(type_, ArrayType | PointerType):
            pending.append(type_.element if isinstance(type_, ArrayType) else type_.target)
        pending += arguments_of(type_)
    return False


@dataclass(frozen=True, slots=True)
class Generics:
    """The arguments of the generic parameters in scope."""

    of_type: tuple[Type, ...] = ()
    of_method: tuple[Type, ...] = ()

    def close(self, type_: Type) -> Type:
        """A type with these arguments in place of its parameters."""
        match type_:
            case Named(name, arguments, definition, missing) if arguments:
                return Named(name, tuple(map(self.close, arguments)), definition, missing)
            case TypeParameter(index, of_method):
                given = self.of_method if of_method else self.of_type
                return given[index] if index < len(given) else type_
            case ArrayType(element, rank):
                return ArrayType(self.close(element), rank)
            case PointerType(target):
                return PointerType(self.close(target))
            case _:
                return type_


@dataclass(frozen=True, slots=True)
class Signature:
    """A method's types. `this` is not among the parameters."""

    has_this: bool
    arity: int
    """How many generic parameters the method itself has."""
    result: Type
    parameters: tuple[Type, ...]

    def close(self, generics: Generics) -> Signature:
        parameters = tuple(map(generics.close, self.parameters))
        return Signature(self.has_this, self.arity, generics.close(self.result), parameters)


@dataclass(frozen=True, slots=True)
class Method:
    """A method with its generic arguments, as a call names it."""

    owner: Type
    name: str
    declared: Signature
    """In terms of the generic parameters."""
    arguments: tuple[Type, ...] = ()
    definition: MethodDefinition | None = None
    generics: Generics = field(init=False, compare=False)
    signature: Signature = field(init=False, compare=False)

    def __post_init__(self) -> None:
        generics = Generics(arguments_of(self.owner), self.arguments)
        object.__setattr__(self, "generics", generics)
        object.__setattr__(self, "signature", self.declared.close(generics))

    def __str__(self) -> str:
        """The name that its author knows, also for the methods that a compiler makes."""
        if made := re.fullmatch(r"<(.+)>(?:b__.*|g__(.+)\|.*)", self.name):
            return made[2] or f"a lambda in {made[1]}"
        if self.name == ".ctor":
            return f"new {self.owner}"
        return f"{self.owner}.{re.sub('^[gs]et_', '', self.name.rpartition('.')[2])}"


@dataclass(frozen=True, slots=True)
class Field:
    """A field of a type with its generic arguments."""

    owner: Type
    name: str
    type: Type
    definition: FieldDefinition | None = None

    def __str__(self) -> str:
        return f"{self.owner}.{plain_name(self.name)}"


def plain_name(name: str) -> str:
    """The property or variable behind a field that a compiler made, or else the field's name."""
    made = re.match(r"<(\w+)>", name)
    return made[1] if made else name.rstrip("@")
