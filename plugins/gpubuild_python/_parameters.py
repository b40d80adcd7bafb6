"""A kernel's parameters in the IR, and the values that its body sees for them."""

from __future__ import annotations

import dataclasses
import json
import typing
from collections.abc import Mapping
from typing import Any

import numpy as np

from gpubuild import ir
from gpubuild.analysis.shapes import equal_slots
from gpubuild.plugin.python import (
    RANKS,
    Absent,
    Formal,
    Unannotated,
    as_passed,
    field_names,
    is_record_class,
    is_structured,
)

from ._library.annotations import datatype
from ._values import complexes
from ._values.captures import (
    element_class,
    field_types,
    is_complex_type,
    missing_library,
    scalar_of,
)
from ._values.emitter import Emitter
from ._values.enums import as_member
from ._values.kinds import POISON, Array, Record, Refusal, Value, Vector
from ._values.numbers import constant, widen, wrap

_TYPES = "a scalar type such as `gb.f32` or `int`, `gb.Array[gb.f32]`, or a type of record"


def parameter(out: Emitter, formal: Formal, is_only_choice: bool) -> ir.Parameter:
    """The IR's parameter for one that is no bundle."""
    if formal.is_constant:
        made = ir.constant_parameter(formal.name, formal.passing)
    else:
        made = _typed(out, formal)
    if formal.default and is_only_choice and isinstance(scalar := made.type, ir.Scalar):
        number = json.loads(formal.default)
        for step in formal.passing.path:
            number = number[step.position]
        if isinstance(number, float) and not scalar.is_float:
            raise Refusal(f"the default of `{formal.name}` is a float, and its type is {scalar}")
        constant(number, scalar)
    return dataclasses.replace(made, default=formal.default, passing=formal.passing)


def _typed(out: Emitter, formal: Formal) -> ir.Parameter:
    name, hint = formal.name, formal.kind
    if hint is Unannotated:
        raise Refusal(f"the parameter `{name}` has no annotation", f"Give it {_TYPES}.")
    if isinstance(hint, Absent):
        raise missing_library(hint, name)
    if isinstance(hint, Exception):
        raise Refusal(
            f"the annotation of `{name}` cannot be evaluated: {hint}",
            "Name a type that the module can see when it runs.",
        )
    if formal.rank:
        return ir.array_parameter(name, datatype(out, hint), formal.rank, out.integer)
    if scalar_of(hint) or is_record_class(hint) or is_complex_type(hint) or is_structured(hint):
        return ir.value_parameter(name, as_passed(datatype(out, hint)))
    origin = typing.get_origin(hint) or hint
    remedy = f"Give it {_TYPES}."
    if any(origin is kind for kind in RANKS):
        raise Refusal(
            f"the annotation of `{name}` does not say what the array holds",
            f"Write `gb.{origin.__name__}[gb.f32]`, or another type.",
        )
    if origin is np.ndarray or origin is list or "NDArray" in str(origin):
        remedy = "Write `gb.Array[gb.f32]`, or `gb.Array2D[...]` for two dimensions."
    if origin is str:
        remedy = 'List the strings that it can be, as in `Literal["wrap", "clamp"]`.'
    shown = getattr(origin, "__name__", hint)
    subject = f"the member `{name}`" if formal.passing.owner else "a kernel's parameter"
    raise Refusal(f"{subject} cannot have the type `{shown}`", remedy)


class Arguments:
    """The values of one overload's parameters. One that was refused is None, and is poison."""

    def __init__(self, out: Emitter, parameters: Mapping[str, ir.Parameter | None]) -> None:
        self._out, self._parameters = out, parameters
        self._equal = equal_slots([*filter(None, parameters.values())])

    def of(self, formal: Formal) -> Value:
        if formal.members:
            items = tuple(map(self.of, formal.members))
            if any(item is POISON for item in items):
                return POISON
            return items if formal.kind is tuple else Record(formal.kind, items)
        if formal.is_constant:
            return formal.kind
        if (own := self._parameters[formal.name]) is None:
            return POISON
        self._out.given.update(own.slots)
        out, slots = self._out, (self._equal.get(slot, slot) for slot in own.slots)
        if formal.rank:
            base, *extents = (next(slots), *(out.within(s, 0, out.integer.maximum) for s in slots))
            out.roots.add(base)
            return Array.of((base, ir.const(out.integer, 0), *extents), formal.name, formal.kind)

        def value(kind: Any) -> Value:
            if isinstance(kind, np.dtype) and kind.shape:
                row = np.dtype((kind.base, kind.shape[1:]))
                return Vector(value(row) for _ in range(kind.shape[0]))
            if is_structured(kind):
                return Record(element_class(kind), tuple(value(kind[name]) for name in kind.names))
            if is_record_class(kind):
                return Record(
                    kind, tuple(value(field_types(kind)[field]) for field in field_names(kind))
                )
            if is_complex_type(kind):
                return complexes.from_parts(out, (next(slots), next(slots)))
            slot, scalar = next(slots), scalar_of(kind)
            if scalar and scalar.is_emulated:
                return widen(out, out.convert(slot, scalar))
            return wrap(slot) if kind is int else as_member(widen(out, slot), kind)

        return value(formal.kind)
