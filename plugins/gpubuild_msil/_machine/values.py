"""What the evaluation stack and the locals hold while a method is interpreted."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from gpubuild import ir

from .._metadata.types import VOID, Field, Method, Type

Site: TypeAlias = tuple[int, ...]
"""A place in the inlined code. It is the same each time that a loop is interpreted."""


class Refusal(Exception):
    """The code does something that a kernel cannot. The interpreter knows where."""

    def __init__(self, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.remedy = remedy


class TooLarge(Exception):
    """Inlining has made more code than is reasonable."""


@dataclass(eq=False)
class Cell:
    """A local, an argument, a field of a closure, or a slot of the stack where paths meet."""

    name: str
    escapes: bool = False
    """Whether it may outlive the paths on which it was made, as a closure's field does."""
    origin: Hashable = None
    """The declaration that it is an instance of."""
    variables: dict[Hashable, ir.Variable] = field(default_factory=dict)

    def variable(self, path: tuple[int, ...], type_: ir.Type) -> ir.Variable:
        """Where one part of its value is kept when that depends on the path taken."""
        if (path, type_) not in self.variables:
            self.variables[path, type_] = ir.Variable(type_, self.name)
        return self.variables[path, type_]


class Held(NamedTuple):
    """In a cell: a number that is in its variable, and has been read since."""

    variable: ir.Variable
    temp: ir.Temp
    serial: int
    """That of the node which read it."""


@dataclass(frozen=True, slots=True)
class Opaque:
    """A value that kernels cannot have. It is an error only once something needs it."""

    message: str
    remedy: str = ""


POISON = Opaque("this follows from an earlier error")
"""What stands for something that has been refused."""


@dataclass(frozen=True, slots=True)
class Compound:
    """A value with a `kind`, which is fixed at build time, and `parts`, which may vary."""

    parts: tuple[Value, ...]

    @property
    def kind(self) -> Hashable:
        names: tuple[str, ...] = self.__match_args__
        fixed: list[object] = [type(self), *(getattr(self, name) for name in names[1:])]
        return tuple(fixed)


@dataclass(frozen=True, slots=True)
class Null(Compound):
    """The null reference."""


NULL = Null(())


@dataclass(frozen=True, slots=True)
class Struct(Compound):
    """A struct, with a part for each of its members, and then for any `layout.padding`."""

    type: Type


@dataclass(frozen=True, slots=True)
class CellRef(Compound):
    """A reference to a cell, or to the member of the struct in it that `path` leads to."""

    cell: Cell
    path: tuple[int, ...]
    type: Type


@dataclass(frozen=True, slots=True)
class Scattered(Compound):
    """A reference to a struct that is partly in memory. Its parts refer to its members."""

    type: Type


@dataclass(frozen=True, slots=True)
class Roots:
    """The parameters and allocations that a reference may point into."""

    members: frozenset[ir.Value]


@dataclass(frozen=True, slots=True)
class MemoryRef(Compound):
    """A reference into memory: an `ir.Address`. Its parts are the base, the index and the roots."""

    pointer: ir.Pointer
    offset: int

    @classmethod
    def to(cls, root: ir.Value) -> MemoryRef:
        """The start of an array parameter or an allocation."""
        return cls((root, ir.const(ir.I32, 0), Roots(frozenset({root}))), ir.pointer_type(root), 0)

    def moved(self, base: ir.Value, index: ir.Value, offset: int) -> MemoryRef:
        return MemoryRef((base, index, self.parts[2]), ir.pointer_type(base), offset)

    @property
    def base(self) -> ir.Value:
        return number(self.parts[0])

    @property
    def index(self) -> ir.Value:
        return number(self.parts[1])

    @property
    def roots(self) -> frozenset[ir.Value]:
        return self.parts[2].members if isinstance(self.parts[2], Roots) else frozenset()


@dataclass(frozen=True, slots=True)
class Array(Compound):
    """An array or a span. Its parts are a reference to its first element, then its extents."""

    element: Type
    rank: int

    @classmethod
    def of(cls, element: Type, start: Value, *shape: ir.Value) -> Array:
        return cls((start, *shape), element, len(shape))

    @property
    def start(self) -> Value:
        return self.parts[0]

    @property
    def shape(self) -> tuple[ir.Value, ...]:
        return tuple(map(number, self.parts[1:]))


@dataclass(frozen=True, slots=True)
class Growing(Compound):
    """A list in a static initialiser. Its parts refer to its items, as a span, and its capacity."""


@dataclass(frozen=True, slots=True)
class Closure(Compound):
    """An object that a compiler made for captured variables. Its parts refer to its fields."""

    type: Type
    names: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Delegate(Compound):
    """A delegate or a function pointer. Its only part, if it has one, is the first argument."""

    method: Method


@dataclass(frozen=True, slots=True)
class Boxed(Compound):
    """A value as an `object`, as in `(float)(object)x`."""

    type: Type


@dataclass(frozen=True, slots=True)
class Token(Compound):
    """A handle, or the `System.Type` of `typeof`."""

    member: Type | Field | None


@dataclass(frozen=True, slots=True)
class Text(Compound):
    """A string or an exception, which can only be reported. Its parts fill the template."""

    template: str

    @classmethod
    def of(cls, text: object) -> Text:
        """A constant text. It may have braces, as even a type's name may."""
        return cls((), str(text).replace("{", "{{").replace("}", "}}"))


@dataclass(frozen=True, slots=True)
class Query(Compound):
    """A LINQ operator that has not run. Its parts are its arguments, the source first."""

    operator: str
    element: Type = VOID
    """The type of the elements that it has to hold, if it holds any."""


@dataclass(frozen=True, slots=True)
class Receiver(Compound):
    """`this` in an interface's default method. Its part refers to a copy of the struct."""

    type: Type


@dataclass(frozen=True, slots=True)
class Alternatives:
    """One of several values of different kinds. The selector is the number of its kind."""

    selector: Value
    options: tuple[Compound, ...]


Value: TypeAlias = ir.Value | ir.Variable | Held | Roots | Opaque | Compound | Alternatives
"""A `Variable` or a `Held` is found only in the cell that owns it."""


def inside(value: Value) -> Iterator[Value]:
    """A value and all that it is made of."""
    yield value
    if isinstance(value, Compound | Alternatives):
        for part in value.parts if isinstance(value, Compound) else value.options:
            yield from inside(part)


def misuse(value: Value, wanted: str) -> Refusal:
    """The error for a value of the wrong sort."""
    match value:
        case Opaque(message, remedy):
            return Refusal(message, remedy)
        case Text():
            return Refusal(
                "a kernel cannot compute with strings",
                "use numbers or an enum; text can only be thrown, asserted or written to Console",
            )
        case CellRef() | MemoryRef() | Scattered():
            return Refusal(
                f"an address is used as {wanted}, which a kernel cannot do",
                "keep an index into an array or a span",
            )
        case _:
            return Refusal(
                f"{wanted} is needed here, and the assembly supplies something else",
                "avoid casts through `object`; if there are none, build the assembly again",
            )


def number(value: Value) -> ir.Value:
    """A value that must be an IR value."""
    if isinstance(value, ir.Temp | ir.Const | ir.Allocation):
        return value
    raise misuse(value, "a number")


def known_integer(value: Value, what: str, remedy: str = "use a constant") -> int:
    """A number that must be known at build time."""
    if not isinstance(constant := number(value), ir.Const):
        raise Refusal(f"{what} is not known at build time", remedy)
    return int(constant.value)
