"""What an expression in a kernel can be while the kernel is translated.

Whatever is known at build time stands for itself: a Python `int` or `float` is a weak constant, and
modules, functions, types and strings are the objects themselves. A tuple is a tuple of values.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from gpubuild import ir
from gpubuild.plugin.python import is_record_class, is_structured

from .._limits import MAX_ITEMS
from .widening import Origin

Value: TypeAlias = Any


class Refusal(Exception):
    """A mistake in the kernel. Without a location, it is at the present instruction.

    One with no message abandons an expression without adding to what has been reported.
    """

    def __init__(self, message: str, remedy: str = "", location: ir.Location | None = None) -> None:
        super().__init__(message)
        self.message, self.remedy, self.location = message, remedy, location


class TooLarge(Exception):
    """Inlining and unrolling have made more code than is reasonable."""


POISON = object()
"""The result of something that has been refused. Using it is not reported again."""


@dataclass(slots=True, eq=False)
class Number:
    """A scalar in the IR. A weak one is held as an `int` or an f64 until it meets a type."""

    value: ir.Value
    type: ir.Scalar
    weak: bool = False
    stored: ir.Scalar | None = None
    """The narrower type that NumPy would hold it in, and whose range it is in."""
    origin: Origin | None = None
    enum: Any = None
    """The enum whose member it is."""
    is_long: bool = False
    """Whether it is an `int` that has 64 bits. Unlike a `gb.i64`, that never wraps."""


@dataclass(slots=True, eq=False)
class PickedConstant:
    """One of some weak constants, picked at run time. It is built once its type is known."""

    constants: tuple[int | float, ...]
    build: Callable[[Sequence[ir.Const]], ir.Value]
    """Gives the value, from the constants in the type that is wanted."""
    enum: Any = None


@dataclass(slots=True, eq=False)
class Slot:
    """A number that a local has in an IR variable, because several assignments reach here."""

    variable: ir.Variable
    type: ir.Scalar
    weak: bool
    stored: ir.Scalar | None
    origin: Origin
    enum: Any = None
    is_long: bool = False


@dataclass(slots=True, eq=False)
class Array:
    """A view of memory. In a local, some of its parts may be in IR variables."""

    parts: tuple[Any, ...]
    """The base, the offset, and then the extents."""
    name: str
    record: Any = None
    """The class of its elements if they are records, or their dtype if that is structured."""
    is_table: bool = False
    makers: frozenset[int] = frozenset({-1})
    """For each array that it may be, when the kernel made that, in the order of the graph's nodes.
    One that it did not make has -1."""
    enum: Any = None
    """The enum whose members it holds."""
    field: ir.Field | None = None
    """Behind a view such as `z.real`, the part of each element that the view shows."""
    path: tuple[Hashable, ...] = ()
    """The indices by which it was taken from a whole array. A slice's is a pair of bounds."""

    @classmethod
    def of(cls, parts: Iterable[Any], name: str, kind: Any) -> Array:
        """An array whose elements have a Python type."""
        members = kind if isinstance(kind, enum.EnumType) else None
        record = kind if is_record_class(kind) or is_structured(kind) else None
        return cls(tuple(parts), name, record, enum=members)

    @property
    def view(self) -> ir.View:
        return ir.View(self.parts[0], self.parts[1], self.parts[2:])

    @property
    def rank(self) -> int:
        return len(self.parts) - 2

    @property
    def pointer(self) -> ir.Pointer:
        return ir.pointer_type(self.parts[0])

    @property
    def element(self) -> ir.DataType:
        return self.field.type if self.field else self.pointer.element


@dataclass(slots=True, eq=False)
class Record:
    """An instance of a NamedTuple class or of a dataclass."""

    kind: Any
    items: tuple[Value, ...]
    place: tuple[ir.Address, ir.Record] | None = None
    """The element that it has just been read from, whose fields may be assigned."""


@dataclass(slots=True, eq=False)
class Composite:
    """A value that is made of others, as a tuple is, but that cannot be taken apart like one."""

    items: tuple[Value, ...]


class Complex(Composite):
    """Its items are its real and imaginary parts. It has the type in which those two meet."""

    __slots__ = ()


@dataclass(slots=True, eq=False)
class Struct(Composite):
    """An element of a structured array. As in NumPy it is a view, and no copy.

    Its one item is an array of no dimensions, which starts at that element.
    """

    place: ir.Address
    """Where it is, but that its item has the base and the index of the present path."""

    @property
    def array(self) -> Array:
        array: Array = self.items[0]
        return array

    @property
    def address(self) -> ir.Address:
        return replace(self.place, base=self.array.parts[0], index=self.array.parts[1])

    @property
    def kind(self) -> Hashable:
        """What two must share for either to be picked at run time."""
        return self.array.record, self.place.offset, getattr(self.place, "steps", ())


@dataclass(slots=True, eq=False)
class Text:
    """A string with numbers in it, as a template for `str.format` and its values."""

    template: str
    values: tuple[ir.Value, ...]


@dataclass(slots=True, eq=False)
class Unusable:
    """Something that is a mistake only if it is used, such as a local with two kinds of value."""

    refusal: Refusal

    def called(self, subject: str, location: ir.Location | None = None) -> Unusable:
        """The same, for a value that differs by path and has just been given a name."""
        message = self.refusal.message
        if not message.startswith("this is "):
            return self
        message = subject + message.removeprefix("this is")
        return Unusable(Refusal(message, self.refusal.remedy, location))


@dataclass(slots=True, eq=False)
class Maybe(Unusable):
    """A value on some paths, and None on others. It is usable where a test has shown which."""

    is_present: Value
    value: Value
    origin: Maybe | None = None
    """The one that this is a copy of."""

    def called(self, subject: str, location: ir.Location | None = None) -> Maybe:
        refusal = Unusable.called(self, subject, location).refusal
        return Maybe(refusal, self.is_present, self.value, self)

    def is_same(self, other: Value) -> bool:
        """Whether what a test shows about this holds for another value too."""
        return isinstance(other, Maybe) and (other in (self, self.origin) or other.origin is self)


class List(tuple[Value, ...]):
    """A list. It cannot be changed, so only comparisons and `isinstance` tell it from a tuple."""

    __slots__ = ()


class Vector(tuple[Value, ...]):
    """The short result of an array expression, in registers. Its items are rows or numbers."""

    identities: frozenset[tuple[Hashable, object]] = frozenset()
    """For each NumPy array that it may be: the site that made it, and an object of its own."""


class Described:
    """A value that says what it is in a diagnostic."""

    description = "this"


Indices: TypeAlias = tuple[ir.Value, ...]


@dataclass(frozen=True)
class Access:
    """Memory that a view shows, or that an array expression reads."""

    array: Array
    pattern: tuple[Hashable, ...] | None
    """The steps from a position to its element, or None if it may read any. Accesses with equal
    patterns can meet only at the same position."""

    def after(self, step: Hashable) -> Access:
        is_known = self.pattern is not None and step is not None
        return Access(self.array, (*(self.pattern or ()), step) if is_known else None)


@dataclass(eq=False)
class Watch:
    """Whether the operands of an array expression are as they were where it stands."""

    operands: list[Array]
    is_fresh: ir.Variable
    identities: frozenset[tuple[Hashable, object]]
    may_be_view: bool
    """Whether NumPy might have made a view in its place, as `reshape` does if it can."""
    made: int
    used: int = 0
    """When it was made and last used, in the order of the graph's nodes."""
    is_spoiled: bool = False
    is_sure_to_fit: bool = False
    """Whether there is room for it in memory, whatever its shape turns out to be."""


@dataclass(eq=False)
class Lazy(Described):
    """A strided view, or an array expression. An element is found where it is used."""

    shape: Indices
    at: Callable[[Indices], Value]
    """The element at a position that is in bounds."""
    row: Callable[[Lazy, Value], Value]
    reads: tuple[Access, ...] = ()
    watches: tuple[Watch, ...] = ()
    address: Callable[[Indices], ir.Address] | None = None
    """Only a view has it, and then `reads` is its one array."""
    identities: frozenset[tuple[Hashable, object]] = frozenset()
    """As a `Vector` has them, if it is a result that could be moved to memory, or a view of one."""
    costly: frozenset[tuple[Hashable, object]] = frozenset()
    """Those of the results in it that take a loop for each element, and that have room."""

    @property
    def description(self) -> str:  # type: ignore[override]
        return "a view" if self.address else "an array expression"


@dataclass(eq=False)
class Selection(Described):
    """`values[mask]`. Its length depends on data, so it is kept as the two arrays."""

    items: tuple[Value, Value]
    index: Value
    """The mask as the source gave it. Selections with the same one have the same positions."""
    identities: frozenset[tuple[Hashable, object]] = frozenset()
    """If there is room, the next attempt makes it an array once any use of it has been refused."""
    description = "a selection by a mask"

    @property
    def values(self) -> Value:
        return self.items[0]

    @property
    def mask(self) -> Value:
        return self.items[1]

    @staticmethod
    def refusal() -> Refusal:
        return Refusal(
            "the length of a selection by a mask depends on data, so without checks a thread can "
            "only reduce it, as in `x[x > 0].mean()`, or assign it under the same mask",
            "Write a loop with an `if`: `if x[i] > 0: out[n] = x[i]; n += 1` runs in parallel.",
        )


@dataclass(eq=False)
class Dict(Described):
    """A dict that is never changed."""

    pairs: tuple[tuple[Value, Value], ...]
    description = "a dict"

    @property
    def keys(self) -> tuple[Value, ...]:
        return tuple(key for key, _ in self.pairs)


@dataclass(eq=False)
class Raised(Described):
    """An exception, on its way to `raise` or as the message of an `assert`."""

    name: str
    message: Value = None
    description = "an exception"


@dataclass(eq=False)
class Range(Described):
    """A `range`, whose three parts are integers."""

    start: Value
    stop: Value
    step: Value
    description = "a range"


@dataclass(eq=False)
class Method(Described):
    """A function with its first argument."""

    function: Value
    owner: Value
    description = "a function"


@dataclass(eq=False)
class Intrinsic(Described):
    """A method that the compiler provides. Its handler takes the emitter first."""

    handler: Callable[..., Value]
    name: str
    description = "a function"


@dataclass(eq=False)
class Generator(Described):
    """A generator expression, which is translated where it is consumed."""

    function: Value
    iterator: Value
    description = "a generator expression"


@dataclass(eq=False)
class Fold:
    """How to reduce some items to one value. Both functions take the emitter first."""

    start: Value
    step: Callable[..., Value]
    """Gives the next result, from the result so far and an item."""
    stops: Callable[..., Value] | None = None
    """Tells from the result so far whether it is the final one."""


def usable(value: Value) -> Value:
    """A value that is about to be used."""
    if isinstance(value, Unusable):
        raise value.refusal
    return value


def items_of(value: Value) -> tuple[Value, ...] | None:
    """The items of a tuple or a record."""
    if isinstance(value, Record):
        return value.items
    return value if isinstance(value, tuple) else None


def components(value: Value) -> tuple[Value, ...] | None:
    """The values that one is made of, if it is made of any."""
    return value.items if isinstance(value, Composite) else items_of(value)


def is_array(value: Value) -> bool:
    """Whether Python would have a NumPy array for a value."""
    return isinstance(value, Array | Lazy | Vector | np.ndarray)


def is_data(value: Value) -> bool:
    """Whether a value is made only of numbers and arrays, and so refers to no variable."""
    if (items := components(value)) is not None:
        return all(map(is_data, items))
    return value is None or isinstance(value, Number | Slot | PickedConstant | Array | int | float)


LIST_REMEDY = "For values that change, use an array from `np.zeros`, and a count if it grows."


def require_items(count: int) -> None:
    """Refuse a tuple of this many items, if they are too many."""
    if count > MAX_ITEMS:
        raise Refusal(
            f"this tuple holds more than {MAX_ITEMS:,} items, with those of any inside it",
            "Use a NumPy array.",
        )


def require_small(value: Value) -> None:
    """Refuse a tuple of too many items. One that holds another twice can double at every step."""
    pending, count = [value], 0
    while pending:
        items = pending.pop()
        items = items.items if isinstance(items, Record) else items
        require_items(count := count + len(items))
        pending += [item for item in items if isinstance(item, (tuple, list, Record))]


def _article(word: object) -> str:
    spoken_vowel = str(word)[0] in "aeioAEIO" or str(word)[:2] in ("f1", "f3", "f6", "f8")
    return f"{'an' if spoken_vowel else 'a'} {word}"


def plural(count: int, noun: str, nouns: str = "") -> str:
    """A count with its noun."""
    return f"{count} {noun if count == 1 else nouns or noun + 's'}"


def describe(value: Value) -> str:
    """What a value is, as a phrase for a diagnostic."""
    match value:
        case Number() | Slot() | PickedConstant() if value.enum:
            return _article(value.enum.__name__)
        case Maybe():
            return f"{describe(value.value)} or None"
        case Number() | Slot():
            if value.weak:
                return "a float" if value.type.is_float else "an integer"
            return _article(value.type)
        case PickedConstant():
            return describe(sum(value.constants))
        case Array():
            rank = f"{value.rank}-D " if value.rank > 1 else ""
            space = value.pointer.space
            where = "" if space is ir.Space.GLOBAL else f"{space.value} "
            return _article(f"{where}{rank}array of {value.pointer.element}")
        case Complex():
            types = [getattr(p, "type", None) for p in value.items if not getattr(p, "weak", False)]
            return (
                "a c128" if ir.F64 in types else "a c64" if ir.F32 in types else "a complex number"
            )
        case Struct():
            return f"an element of `{value.array.name}`"
        case Record():
            return _article(value.kind.__name__)
        case Described():
            return value.description
        case None:
            return "None"
        case enum.Enum():
            return f"{type(value).__name__}.{value.name}"
        case bool():
            return "a bool"
        case int():
            return "an integer"
        case str() | Text():
            return "a string"
        case Vector():
            return "an array expression"
        case tuple():
            return f"a {type(value).__name__.lower()} of {plural(len(value), 'item')}"
        case np.ndarray():
            return "an array"
        case ModuleType():
            return f"the module `{value.__name__}`"
        case type():
            return f"the type `{value.__name__}`"
    return (
        "a function"
        if hasattr(value, "__name__") and callable(value)
        else _article(type(value).__name__)
    )
