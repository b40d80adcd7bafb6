"""A name that is a part of an argument on one path, and a new array on another.

    normal = normals[i]
    if normal @ ray > 0:
        normal = -normal

The two lie in different kinds of memory, so no pointer can stand for both. Each path notes its own
array and its number, and an element is read from whichever was chosen.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Sequence

from gpubuild import ir

from .._arrays.hazards import nested
from .._arrays.views import lazy, made
from .._values import prelude
from .._values.emitter import Emitter, Node
from .._values.joins import Join, assign, read
from .._values.kinds import Array, Indices, Intrinsic, Lazy, Slot, Value, Vector, Watch
from .._values.numbers import wrap


def one_of(out: Emitter, shape: Indices, chosen: ir.Variable, arrays: Sequence[Lazy]) -> Lazy:
    """The array whose number is in a variable. It can only be read."""

    def at(indices: Indices, number: int = 0) -> Value:
        own = Intrinsic(lambda _: arrays[number].at(indices), "")
        if number == len(arrays) - 1:
            return own.handler(out)
        is_own = wrap(out.apply("eq", out.read(chosen), number))
        return out.inline(
            prelude.either, is_own, own, Intrinsic(lambda _: at(indices, number + 1), "")
        )

    mark = Watch([], out.variable(ir.TRUE), frozenset(), True, out.next_order())
    return dataclasses.replace(
        made(out, shape, at),
        reads=tuple(access for array in arrays for access in array.reads),
        watches=(*(watch for array in arrays for watch in array.watches), mark),
        identities=frozenset().union(*(array.identities for array in arrays)),
    )


def _can_be_noted(out: Emitter, value: Value) -> bool:
    if isinstance(value, Array):
        base = value.parts[0]
        return not value.record and (isinstance(base, ir.Allocation) or base in out.given)
    return isinstance(value, Vector)


def choice(
    out: Emitter, values: Sequence[Value], edges: Sequence[Node]
) -> Callable[[], Lazy] | None:
    """Note each path's array. Gives what makes the choice, which is called where they meet."""
    is_given = [isinstance(value, Array) and -1 in value.makers for value in values]
    if len(set(is_given)) == 1 or not all(_can_be_noted(out, value) for value in values):
        return None
    shapes = []
    for value, edge in zip(values, edges, strict=True):
        with out.at(edge):
            shapes.append(lazy(out, read(out, value)).shape)
    if len({*map(len, shapes)}) > 1:
        return None
    chosen = ir.Variable(ir.I32, "chosen")
    extents = [
        column[0]
        if len({*column}) == 1 and isinstance(column[0], ir.Const)
        else ir.Variable(out.integer, "length")
        for column in zip(*shapes, strict=True)
    ]
    forms = [_form(out, value) for value in values]
    held = [part for form in forms if isinstance(form, Array) for part in form.parts[1:]]
    held += (each.variable for each in nested(forms) if isinstance(each, Slot))
    for number, edge in enumerate(edges):
        with out.at(edge):
            out.write(chosen, ir.const(ir.I32, number))
            for extent, own in zip(extents, shapes[number], strict=True):
                if isinstance(extent, ir.Variable):
                    out.write(extent, own)
            for variable in held:  # So an array that is not chosen is empty.
                out.write(variable, ir.const(ir.scalar_type(variable), 0))
            assign(out, forms[number], values[number])

    def chosen_array() -> Lazy:
        most = out.integer.maximum
        shape = (
            e if isinstance(e, ir.Const) else out.within(out.read(e), 0, most) for e in extents
        )
        return one_of(out, tuple(shape), chosen, [lazy(out, read(out, form)) for form in forms])

    return chosen_array


def _form(out: Emitter, value: Value) -> Value:
    if isinstance(value, Vector):
        return Join(out, "").form([value], varies=True)
    parts = (ir.Variable(out.integer, value.name) for _ in value.parts[1:])
    return dataclasses.replace(value, parts=(value.parts[0], *parts))
