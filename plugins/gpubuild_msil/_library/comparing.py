"""Equality and order for any type, as `Equals`, `CompareTo` and the comparers see them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gpubuild import ir

from .._machine import calls, layout
from .._machine.values import NULL, Boxed, Refusal, Struct, Token, Value, misuse, number
from .._metadata.types import (
    BOOLEAN,
    INT32,
    OBJECT,
    Method,
    Named,
    Signature,
    Type,
    TypeParameter,
    arguments_of,
    definition_of,
    name_of,
)
from .numerics.complexes import COMPLEX
from .numerics.numbers import PRIMITIVES, promote
from .numerics.vectors import MATRICES, QUATERNION, VECTORS
from .registry import Call, provides
from .system import NULLABLE, TUPLES

if TYPE_CHECKING:
    from .._machine.machine import Machine

_COMPARERS = [f"System.Collections.Generic.{kind}Comparer`1" for kind in ("Equality", "")]
_STRUCTS = [NULLABLE, *TUPLES, *VECTORS, *MATRICES, QUATERNION, COMPLEX, "System.ValueType"]
_OBJECT_EQUALS = Method(OBJECT, "Equals", Signature(True, 0, BOOLEAN, (OBJECT,)))


def _through(interface: str, name: str, result: Type, type_: Type) -> Method | None:
    """A struct's implementation of the one method of `IEquatable<T>` or `IComparable<T>`."""
    owner = Named(f"System.{interface}`1", (type_,))
    if owner not in calls.interfaces_of(type_):
        return None
    signature = Signature(True, 0, result, (TypeParameter(0, of_method=False),))
    return calls.implementation(type_, Method(owner, name, signature))


def _fields(type_: Type, a: Value, b: Value) -> Sequence[tuple[Type, Value, Value]]:
    if (members := layout.members(type_)) is None:
        raise layout.unusable(type_)
    if not isinstance(a, Struct) or not isinstance(b, Struct):
        raise misuse(b if isinstance(a, Struct) else a, f"a `{type_}`")
    return list(zip((member.type for member in members), a.parts, b.parts, strict=False))


def _numbers(m: Machine, scalar: ir.Scalar, *values: Value) -> list[ir.Value]:
    return [promote(m, m.convert(number(value), scalar)) for value in values]


def equal(m: Machine, type_: Type, a: Value, b: Value, as_objects: bool = False) -> ir.Value:
    """What `EqualityComparer<T>.Default` says, or else `Equals(object)`. A NaN equals itself."""
    if scalar := layout.scalar_of(type_):
        x, y = _numbers(m, scalar, a, b)
        if not scalar.is_float:
            return m.op("eq", x, y)
        return m.op("or", m.op("eq", x, y), m.op("and", m.op("ne", x, x), m.op("ne", y, y)))
    fields, is_own = _fields(type_, a, b), definition_of(type_) is not None
    if not as_objects and (typed := _through("IEquatable", "Equals", BOOLEAN, type_)):
        return m.is_set(m.call(typed, [m.new_place(type_, a), b]))
    if (override := calls.implementation(type_, _OBJECT_EQUALS)).definition:
        return m.is_set(m.call(override, [m.new_place(type_, a), Boxed((b,), type_)]))
    is_nullable = name_of(type_) == NULLABLE

    def next_field(same: ir.Value, field: tuple[Type, Value, Value]) -> ir.Value:
        if layout.scalar_of(field[0]):
            return m.op("and", same, equal(m, *field))
        # A field's own `Equals` runs only if those before it are equal, and if it has a value.
        runs = m.op("and", same, m.is_set(fields[0][1])) if is_nullable else same
        boxed = is_own or (is_nullable and as_objects)
        return m.is_set(m.choose(runs, lambda: equal(m, *field, boxed), lambda: same))

    same: ir.Value = ir.TRUE
    for field in fields:
        same = next_field(same, field)
    return same


def order(m: Machine, type_: Type, a: Value, b: Value) -> ir.Value:
    """What `Comparer<T>.Default` says: less than 0 if `a` comes first, as null and a NaN do."""
    if scalar := layout.scalar_of(type_):
        x, y = _numbers(m, scalar, a, b)
        if scalar.is_integer and scalar.bits < 32:
            return m.op("sub", x, y)

        def follows(x: ir.Value, y: ir.Value) -> ir.Value:
            greater = m.op("gt", x, y)
            if scalar.is_float:
                greater = m.op("or", greater, m.op("and", m.op("eq", x, x), m.op("ne", y, y)))
            return m.convert(greater, ir.I32)

        return m.op("sub", follows(x, y), follows(y, x))
    if typed := _through("IComparable", "CompareTo", INT32, type_):
        return m.convert(number(m.call(typed, [m.new_place(type_, a), b])), ir.I32)
    if name_of(type_) not in (NULLABLE, *TUPLES):
        raise Refusal(f"`{type_}` has no order", f"make it implement `IComparable<{type_}>`")
    fields = _fields(type_, a, b)

    def next_field(so_far: ir.Value, field: tuple[Type, Value, Value]) -> ir.Value:
        ties = m.op("eq", so_far, 0)
        if name_of(type_) == NULLABLE:
            ties = m.op("and", ties, m.is_set(fields[0][1]))
        return number(m.choose(ties, lambda: order(m, *field), lambda: so_far))

    result = order(m, *fields[0])
    for field in fields[1:]:
        result = next_field(result, field)
    return result


@provides([*PRIMITIVES, *_STRUCTS], "Equals")
def _equals(c: Call) -> Value | None:
    m, type_ = c.m, c.type(0)
    if not c.method.signature.has_this or c.types[1:] not in ((type_,), (OBJECT,)):
        return None
    own = c.value(0)
    if c.types[1] == type_:
        return equal(m, type_, own, c.arguments[1])

    def equals_object(other: Value) -> Value:
        if name_of(type_) == NULLABLE and isinstance(own, Struct):  # It is boxed as its value.
            if other == NULL:
                return m.negate(m.is_set(own.parts[0]))
            if isinstance(other, Boxed) and (other.type,) == arguments_of(type_):
                other = Boxed((Struct((ir.TRUE, *other.parts), type_),), type_)
        if isinstance(other, Boxed) and other.type == type_:
            return equal(m, type_, own, other.parts[0], as_objects=True)
        if other == NULL or isinstance(other, Boxed):
            return ir.FALSE
        raise misuse(other, f"a `{type_}`")

    return m.by_kind(c.arguments[1], equals_object)


@provides([*PRIMITIVES, *TUPLES], "CompareTo")
def _compare_to(c: Call) -> Value | None:
    type_, other = c.type(0), c.arguments[1]
    if isinstance(other, Boxed) and other.type == type_:
        return order(c.m, type_, c.value(0), other.parts[0])
    return order(c.m, type_, c.value(0), other) if c.types[1] == type_ else None


@provides(_COMPARERS, "get_Default")
def _default_comparer(c: Call) -> Value:
    return Token((), c.method.owner)


@provides([*_COMPARERS, "System.Nullable"], "Equals Compare")
def _by_default(c: Call) -> Value | None:
    if c.method.signature.has_this and not isinstance(c.arguments[0], Token):
        return None
    return (equal if c.name == "Equals" else order)(c.m, c.types[-1], *c.arguments[-2:])
