"""What annotations mean: the types of parameters, and conversions of locals and results."""

from __future__ import annotations

import enum
import itertools
import typing
from collections.abc import Iterator, Mapping
from types import UnionType
from typing import Any, TypeVar

import numpy as np

from gpubuild import ir
from gpubuild.plugin.python import (
    RANKS,
    datatype_of,
    field_hints,
    field_names,
    is_record_class,
    is_structured,
)
from gpubuild.plugin.python import Bindings as Bindings
from gpubuild.plugin.python import plain as plain

from .._limits import MAX_FIELDS
from .._values import complexes
from .._values.captures import field_types, is_complex_type, require_few_fields, scalar_of
from .._values.conversions import require_integer, storable, to_int
from .._values.emitter import Emitter
from .._values.enums import as_member, enum_of
from .._values.kinds import (
    Array,
    Complex,
    Lazy,
    Maybe,
    Number,
    PickedConstant,
    Record,
    Refusal,
    Struct,
    Value,
    Vector,
    describe,
    items_of,
    usable,
)
from .._values.numbers import Numeric, common, is_numeric, kind_of, numeric, widen
from .arrays import as_array, fields_of
from .scopes import HiddenName


def array_form(hint: Any, bindings: Bindings) -> tuple[Any, int] | None:
    """The element type and the rank that an annotation gives, if it is an array's."""
    origin = typing.get_origin(hint)
    return (plain(typing.get_args(hint)[0], bindings), RANKS[origin]) if origin in RANKS else None


def datatype(out: Emitter, kind: Any) -> ir.DataType:
    """The layout of a type that the kernel names."""
    if isinstance(kind, str) and kind in np.sctypeDict:
        kind = np.dtype(kind)
    if not isinstance(kind, type | np.dtype):
        raise Refusal(
            f"a type is needed here, and this is {describe(kind)}",
            "Write a scalar type such as `gb.f32`, or a type of record.",
        )
    if is_record_class(kind):
        require_few_fields(kind)
    try:
        found = out.integer if kind is int else datatype_of(kind)
    except (TypeError, NameError) as error:
        raise Refusal(str(error)) from None
    leaves = [*itertools.islice(ir.leaves(found), MAX_FIELDS + 1)]
    if len(leaves) > MAX_FIELDS:
        raise Refusal(
            f"this dtype holds more than {MAX_FIELDS:,} numbers", "Keep them in an array."
        )
    out.names_f64 |= any(leaf.type is ir.F64 for leaf in leaves)
    return found


def type_variables(hint: Any) -> list[TypeVar]:
    hint = plain(hint, {})
    if isinstance(hint, TypeVar):
        return [hint]
    return [found for argument in typing.get_args(hint) for found in type_variables(argument)]


def element_type(array: Array) -> Any:
    """The Python type of an array's elements."""
    return array.record or array.element.dtype.type


def _parts(hint: Any, value: Value) -> Iterator[tuple[Any, Value]]:
    """An annotation with its argument, and then the same for each member of a bundle."""
    yield (hint := plain(hint, {})), value
    origin, members = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, UnionType):
        yield from (part for side in members for part in _parts(side, value))
        return
    if isinstance(value, Record) and origin is value.kind:
        own = dict(zip(origin.__parameters__, members, strict=False))
        members = tuple(_substituted(each, own) for each in field_hints(origin).values())
    elif origin is not tuple:
        return
    for member, item in zip(members, items_of(value) or (), strict=False):
        yield from _parts(member, item)


def _substituted(hint: Any, types: Bindings) -> Any:
    variables = getattr(hint, "__parameters__", ()) if typing.get_origin(hint) else ()
    return hint[tuple(types.get(v, v) for v in variables)] if variables else plain(hint, types)


def bind_types(
    out: Emitter, hints: Mapping[str, Any], arguments: Mapping[str, Value], outer: Bindings
) -> Bindings:
    """The types that a helper's type variables have in one call."""
    bindings = dict(outer)
    scalars: dict[TypeVar, list[Value]] = {}
    elements: dict[TypeVar, Any] = {}
    for hint, value in (part for n, v in arguments.items() for part in _parts(hints.get(n), v)):
        for variable in type_variables(hint):
            bindings.pop(variable, None)
            if array_form(hint, {}) and (array := as_array(out, value)):
                elements[variable] = element_type(array)
            elif array_form(hint, {}) and isinstance(value, Lazy) and value.address:
                elements[variable] = element_type(value.reads[0].array)
            elif hint is variable and isinstance(value, Number | Complex):
                scalars.setdefault(variable, []).append(value)
    for variable, values in scalars.items():
        if complexes.has_complex(values):
            if not complexes.is_weak(out, *values):
                bindings[variable] = complexes.type_of(out, *values).dtype.type
        elif kinds := [kind_of(out, value) for value in values if not value.weak]:
            bindings[variable] = common(kinds).type.dtype.type
    return bindings | elements


def conform(
    out: Emitter, value: Value, hint: Any, bindings: Bindings, place: str, fixes: bool = True
) -> Value:
    """A value as the type that its place is annotated with. Unknown annotations change nothing.

    Unless the annotation `fixes` the type, a weak constant stays weak as an `int` or a `float`.
    """
    hint = plain(hint, bindings)
    if isinstance(hint, HiddenName):
        raise Refusal(
            f"the annotation of {place} cannot be evaluated: {hint}",
            "Define the helper before the kernel, in the kernel's own factory. Or use the name in "
            "the helper's body too, which keeps it.",
        )
    if isinstance(hint, enum.EnumType) and enum_of(value) is hint:
        return value
    if isinstance(value, Maybe) and (hint in (None, Any) or type(None) in typing.get_args(hint)):
        return value
    usable(value)
    if scalar_of(hint):
        if value is None and not fixes:  # As the default of `limit: int = None`.
            return value
        scalar = datatype(out, hint) if fixes or not _stays_weak(value, hint) else None
        if not isinstance(scalar, ir.Scalar):
            return float(value) if hint is float and isinstance(value, int) else value
        if isinstance(value, Array):
            raise Refusal(f"{place} is annotated as {scalar}, and is given {describe(value)}")
        if hint is int:
            return _as_int(out, require_integer(out, value, scalar, place))
        return as_member(widen(out, storable(out, value, scalar, place)), hint)
    if is_complex_type(hint) and (value is not None or fixes):
        if hint is complex and not fixes and complexes.constant_of(value) is not None:
            return complexes.made(out, *complexes.parts(value))
        return complexes.stored_as(out, value, typing.cast("ir.Complex", datatype(out, hint)))
    items, wanted = items_of(value), typing.get_args(hint)
    if is_record_class(hint):
        if isinstance(value, Struct) and value.array.record.names == field_names(hint):
            return make_record(out, hint, fields_of(out, value) or ())
        if not issubclass(hint, tuple) and not isinstance(value, Record | tuple | Number | Array):
            return value  # A captured object is read only as far as the kernel uses it.
        if isinstance(value, Record) and issubclass(value.kind, hint):
            return value
        if isinstance(value, Record) and field_names(value.kind) == field_names(
            hint
        ):  # From a table.
            return make_record(out, hint, value.items)
        if isinstance(value, tuple) and len(value) == len(field_names(hint)):
            return make_record(out, hint, value)
        raise Refusal(f"{place} is annotated as {hint.__name__}, and is given {describe(value)}")
    if typing.get_origin(hint) is tuple:
        if items is not None and wanted[-1:] == (...,):
            wanted = wanted[:1] * len(items)
        if items is None or len(items) != len(wanted):
            expected = "a tuple" if ... in wanted else describe(wanted)
            raise Refusal(f"{place} is annotated as {expected}, and is given {describe(value)}")
        pairs = zip(items, wanted, strict=True)
        return tuple(conform(out, item, own, bindings, place, fixes) for item, own in pairs)
    if form := array_form(hint, bindings):
        _check_array(out, value, *form, place)
    return value


def _as_int(out: Emitter, number: Numeric) -> Numeric:
    """In Python the annotation `int` changes no value, so neither does it here."""
    result = to_int(out, number)
    if isinstance(number, Number) and isinstance(result, Number):
        result.stored = number.stored
        if result.origin and number.origin:
            result.origin.is_numpy = number.origin.is_numpy
    return result


def _stays_weak(value: Value, hint: Any) -> bool:
    if isinstance(value, Number) or not is_numeric(value) or hint not in (int, float):
        return False
    constants = value.constants if isinstance(value, PickedConstant) else [numeric(value)]
    return all(isinstance(c, hint) for c in constants) or (hint is float and isinstance(value, int))


def _check_array(out: Emitter, value: Value, element: Any, rank: int, place: str) -> None:
    if isinstance(value, Vector) or (isinstance(value, Lazy) and len(value.shape) == rank):
        return
    array = as_array(out, value)
    is_stated = bool(scalar_of(element)) or is_record_class(element) or is_complex_type(element)
    is_stated |= is_structured(element)
    wanted = datatype(out, element) if is_stated else None
    if (
        array is None
        or array.rank != rank
        or (wanted and wanted.dtype != array.pointer.element.dtype)
    ):
        name = f"gb.Array{f'{rank}D' if rank > 1 else ''}[{wanted or element}]"
        raise Refusal(
            f"{place} is annotated as {name}, and is given {describe(value)}",
            "Change the annotation, or leave it out: a helper then takes any type.",
        )


def make_record(out: Emitter, kind: Any, items: tuple[Value, ...]) -> Record:
    hints = field_types(kind)
    typed = (
        conform(out, item, hints.get(name), {}, f"the field `{name}`")
        for name, item in zip(field_names(kind), items, strict=True)
    )
    return Record(kind, tuple(typed))
