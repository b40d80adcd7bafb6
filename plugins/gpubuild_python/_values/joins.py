"""What a local is where several assignments to it meet, and picking a value at run time."""

from __future__ import annotations

import dataclasses
import enum
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from gpubuild import ir

from .captures import as_record, table
from .complexes import has_complex
from .emitter import Emitter, Node
from .enums import as_member, shared_enum
from .kinds import (
    POISON,
    Array,
    Complex,
    Composite,
    Lazy,
    Maybe,
    Number,
    PickedConstant,
    Record,
    Refusal,
    Selection,
    Slot,
    Unusable,
    Value,
    Vector,
    components,
    describe,
    is_array,
    usable,
)
from .numbers import cast, is_numeric, kind_of, meeting, numeric, one_of, stored_type
from .widening import Origin

_MAX_CHOICES = 32
_MAX_SELECTS = 4


def _form(number: Number | Slot) -> tuple[object, ...]:
    return number.type, number.weak, number.is_long, number.stored, number.enum


def same(a: Value, b: Value) -> bool:
    """Whether two values are sure to be equal."""
    if a is b:
        return True
    if type(a) is not type(b):
        return False
    if isinstance(a, Number):
        return bool(a.value == b.value and _form(a) == _form(b))
    if isinstance(a, Slot):
        return a.variable is b.variable and a.origin is b.origin and _form(a) == _form(b)
    if isinstance(a, float):
        return repr(a) == repr(b)
    return isinstance(a, int | str | np.dtype) and bool(a == b)


def read(out: Emitter, value: Value) -> Value:
    """A local's value, with whatever is in IR variables taken out of them."""
    if isinstance(value, Slot):
        temp = out.read(value.variable)
        return Number(
            temp, value.type, value.weak, value.stored, value.origin, value.enum, value.is_long
        )
    if isinstance(value, Maybe):
        return Maybe(value.refusal, read(out, value.is_present), read(out, value.value), value)
    if isinstance(value, Array) and any(isinstance(part, ir.Variable) for part in value.parts):
        parts = [out.read(part) if isinstance(part, ir.Variable) else part for part in value.parts]
        for part in parts[1:]:
            out.within(part, 0, out.integer.maximum)
        return dataclasses.replace(value, parts=tuple(parts))
    if isinstance(value, tuple | Record | Composite):
        return like(value, [read(out, item) for item in components(value) or ()])
    return value


def like(model: Value, items: Iterable[Value], *others: Value) -> Value:
    """A value of the class of a model, made of other items, to stand for it or for some others."""
    if composite := next((each for each in (model, *others) if isinstance(each, Composite)), None):
        return dataclasses.replace(composite, items=tuple(items))
    if isinstance(model, Record):
        return Record(model.kind, tuple(items))
    made = type(model)(items)
    if isinstance(made, Vector):
        made.identities = model.identities.union(*(other.identities for other in others))
    return made


def _columns(values: Sequence[Value]) -> list[tuple[Value, ...]] | None:
    """The first items of some tuples or records of one shape, then the second, and so on."""
    if has_complex(values):
        pairs = [value.items if isinstance(value, Complex) else (value, 0.0) for value in values]
        are_numbers = all(is_numeric(pair[0]) for pair in pairs)
        return list(zip(*pairs, strict=True)) if are_numbers else None
    rows = [components(value) for value in values]
    shapes = {
        (getattr(value, "kind", isinstance(value, Vector)), None if row is None else len(row))
        for value, row in zip(values, rows, strict=True)
    }
    if len(shapes) > 1 or rows[0] is None:
        return None
    return list(zip(*(row or () for row in rows), strict=True))


def _arrays(out: Emitter, values: Sequence[Value]) -> list[Array] | None:
    """The values as arrays, if they are all arrays of one type."""
    if not all(isinstance(value, Array | np.ndarray) for value in values):
        return None
    arrays = [value if isinstance(value, Array) else table(out, value) for value in values]
    return arrays if len({(array.pointer, array.rank) for array in arrays}) == 1 else None


def _blend(arrays: Sequence[Array], parts: Sequence[Any]) -> Array:
    return dataclasses.replace(
        arrays[0],
        parts=tuple(parts),
        is_table=any(array.is_table for array in arrays),
        makers=frozenset().union(*(array.makers for array in arrays)),
    )


def _shape_of(vector: Value) -> tuple[int, ...]:
    if not isinstance(vector, Vector):
        return ()
    return len(vector), *(_shape_of(vector[0]) if vector else ())


def _is_weak_constant(value: Value) -> bool:
    return is_numeric(value) and not isinstance(value, Number | Slot | bool)


def _choice(values: Sequence[Value], build: Callable[[list[Any]], ir.Value]) -> PickedConstant:
    """A choice between weak values. `build` gets a constant, or a function for it, for each."""
    numbers = [numeric(value) for value in values]
    groups = [n.constants if isinstance(n, PickedConstant) else (n,) for n in numbers]

    def regroup(constants: Sequence[ir.Const]) -> ir.Value:
        rest = iter(constants)
        shares = [list(itertools.islice(rest, len(group))) for group in groups]
        return build(
            [
                (lambda n=number, s=share: n.build(s))
                if isinstance(number, PickedConstant)
                else share[0]
                for number, share in zip(numbers, shares, strict=True)
            ]
        )

    return PickedConstant(tuple(itertools.chain(*groups)), regroup)  # type: ignore[arg-type]


def _built(item: Any) -> ir.Value:
    return item() if callable(item) else item  # type: ignore[no-any-return]


class Join:
    """Finds the form of one local, or one stack entry, at a point where paths meet."""

    def __init__(self, out: Emitter, name: str, edges: Sequence[Node] = ()) -> None:
        """Without `edges`, the point is the start of a loop."""
        self._out, self._name, self._edges = out, name, edges

    def form(self, values: Sequence[Value], home: Value = None, varies: bool = False) -> Value:
        """A value that can stand for any of these, once `assign` has filled its variables.

        It uses the variables of `home` if it can. With `varies`, numbers are put in variables
        even if they are all the same.
        """
        first = values[0]
        if not varies and all(same(first, value) for value in values[1:]):
            return first
        if any(value is POISON for value in values):
            return POISON
        if (maybe := self._maybe(values, home, varies)) is not None:
            return maybe
        if unusable := next((value for value in values if isinstance(value, Unusable)), None):
            return unusable
        if all(map(is_numeric, values)):
            return as_member(self._number(values, home), shared_enum(values))
        if not all(value is first for value in values):
            first, *_ = values = [as_record(self._out, value) for value in values]
        if (columns := _columns(values)) is not None:
            homes = _columns([first, home]) or [(None, None)] * len(columns)
            pairs = zip(columns, (own for _, own in homes), strict=True)
            return like(first, [self.form(column, own, varies) for column, own in pairs], *values)
        if all(same(first, value) for value in values[1:]):
            return first
        if arrays := _arrays(self._out, values):
            return _blend(arrays, [*map(self._part, zip(*(a.parts for a in arrays), strict=True))])
        for selection in (value for value in values if isinstance(value, Selection)):
            self._out.findings.move_to_memory(selection.identities)
        if all(map(is_array, values)):
            self._reconcile(values)
        return Unusable(self._mismatch(values))

    def _reconcile(self, arrays: Sequence[Value]) -> None:
        """Have the next attempt keep all of some arrays in registers, or else all in memory."""
        out, findings = self._out, self._out.findings
        if vector := next((each for each in arrays if isinstance(each, Vector)), None):
            shape = _shape_of(vector)
            for each in arrays:
                is_alike = isinstance(each, Array) and each.rank == len(shape)
                sites = {out.made_at.get(each.parts) if is_alike else None} - {None}
                if isinstance(each, Lazy) and len(each.shape) == len(shape):
                    sites = {site for site, _ in each.identities}
                for site in sites:
                    findings.in_registers.setdefault(site, shape)
                if is_alike and -1 not in each.makers and findings.in_memory >= sites:
                    findings.move_to_memory(vector.identities)
        elif self._edges:  # A loop would need two copies.
            for each in arrays:
                findings.move_to_memory(getattr(each, "identities", ()))

    def _maybe(self, values: Sequence[Value], home: Value, varies: bool) -> Value:
        """The form of values of which some may be None. It is None if they are not such."""
        given = [v.value if isinstance(v, Maybe) else v for v in values if v is not None]
        earlier = next((value for value in values if isinstance(value, Maybe)), None)
        if not given or (earlier is None and len(given) == len(values)):
            return None
        edges = [e for e, value in zip(self._edges, values, strict=False) if value is not None]
        homes = (home.is_present, home.value) if isinstance(home, Maybe) else (None, home)
        value = Join(self._out, self._name, edges).form(given, homes[1], varies)
        if value is POISON or isinstance(value, Unusable):
            return value
        flags = [v.is_present if isinstance(v, Maybe) else v is not None for v in values]
        refusal = earlier.refusal if earlier else self._mismatch(values)
        return Maybe(refusal, self.form(flags, homes[0], varies), value)

    def _mismatch(self, values: Sequence[Value]) -> Refusal:
        kinds = [*dict.fromkeys(map(describe, values))]
        other = kinds[1] if len(kinds) > 1 else "a different one"
        remedy = "Give it one kind of value on every path, or use two names."
        if "None" in kinds:
            other = "None" if kinds[0] != "None" else other
            remedy = "Give it a value on every path, or use it only under `if ... is not None`."
        elif all(isinstance(value, enum.Enum) for value in values):
            remedy = "To choose at run time, use an enum whose values are integers."
        elif all(map(is_array, values)) and any(isinstance(v, Lazy | Vector) for v in values):
            name = self._name or "x"
            remedy = f"Where `{name}` is a part of another array, take a `.copy()` of that."
            if all(isinstance(value, Array) or getattr(value, "address", None) for value in values):
                remedy = "Choose the index, and take the view afterwards."
        elif all(isinstance(value, Array) for value in values):
            if len({value.element for value in values}) > 1:
                remedy = "Give the arrays one dtype."
            elif len({value.rank for value in values}) == 1:
                remedy = "Take a `.copy()` of the one that is an argument, or assign in place."
        elif not self._edges and is_numeric(values[0]) and any(map(is_array, values)):
            remedy = "Start from an array, as from `np.zeros`, and not from a number."
        elif len(kinds) == 1:
            remedy = "Move the code that uses it into each branch."
        subject = f"`{self._name}`" if self._name else "this"
        message = f"{subject} is {kinds[0]} on one path, and {other} on another"
        return Refusal(message, remedy)

    def _part(self, parts: Sequence[Any]) -> Any:
        if all(part == parts[0] for part in parts):
            return parts[0]
        held = next((part for part in parts if isinstance(part, ir.Variable)), None)
        return held if held and self._edges else ir.Variable(parts[0].type, self._name)

    def _number(self, values: Sequence[Value], home: Value) -> Value:
        if self._edges and all(map(_is_weak_constant, values)):
            choice = _choice(values, self._variable_of_choice())
            if len(choice.constants) <= _MAX_CHOICES and not isinstance(home, Slot):
                return choice
        numbers = [value if isinstance(value, Slot) else numeric(value) for value in values]
        try:
            kind = meeting(self._out, numbers)
        except Refusal as refusal:
            subject = f"`{self._name}`" if self._name else "this"
            return Unusable(Refusal(f"{subject} has two types: {refusal.message}", refusal.remedy))
        # A loop has variables of its own, so that what is proved of one loop stays true.
        slots = [s for s in ((home, *values) if self._edges else (home,)) if isinstance(s, Slot)]
        if self._edges and len({getattr(value, "variable", value) for value in numbers}) == 1:
            slots.reverse()  # They share one already.
        variable = next((s.variable for s in slots if kind_of(self._out, s) == kind), None)
        origin = Origin.after(getattr(number, "origin", None) for number in numbers)
        variable = variable or ir.Variable(kind.type, self._name)
        return Slot(
            variable, kind.type, kind.weak, stored_type(numbers), origin, None, kind.is_long
        )

    def _variable_of_choice(self) -> Callable[[list[Any]], ir.Value]:
        out = self._out

        def build(items: list[Any]) -> ir.Value:
            variable = None
            for edge, item in zip(self._edges, items, strict=True):
                with out.at(edge):
                    value = _built(item)
                    variable = variable or ir.Variable(value.type, self._name)
                    out.write(variable, value)
            assert variable is not None
            return out.read(variable)

        return build


def fits(out: Emitter, form: Value, value: Value) -> bool:
    """Whether a form that was found for the start of a loop can hold a value from its end."""
    if same(form, value) or form is POISON or value is POISON:
        return True
    if isinstance(form, Maybe):
        inner = value.value if isinstance(value, Maybe) else value
        return value is None or fits(out, form.value, inner)
    if isinstance(form, Unusable):
        return True
    if isinstance(form, Slot) and is_numeric(value):
        joined = Join(out, "").form([form, value], varies=True)
        return isinstance(joined, Slot) and _form(joined) == _form(form)
    if isinstance(form, Array) and (arrays := _arrays(out, [form, value])):
        return form.is_table >= arrays[1].is_table and all(
            own == other or isinstance(own, ir.Variable)
            for own, other in zip(form.parts, arrays[1].parts, strict=True)
        )
    value = as_record(out, value) if isinstance(form, Record) else value
    columns = _columns([form, value]) if components(form) is not None else None
    return columns is not None and all(fits(out, own, other) for own, other in columns)


def assign(out: Emitter, form: Value, value: Value) -> None:
    """Fill a form's variables from a value that it can hold."""
    if form is value or value is POISON:
        return
    if isinstance(form, Slot):
        if origin := getattr(value, "origin", None):
            form.origin.inputs.append(origin)
        if not (isinstance(value, Slot) and value.variable is form.variable):
            out.write(form.variable, cast(out, numeric(read(out, value)), form.type))
    elif isinstance(form, Maybe):
        is_maybe = isinstance(value, Maybe)
        assign(out, form.is_present, value.is_present if is_maybe else value is not None)
        if value is not None:
            assign(out, form.value, value.value if is_maybe else value)
    elif isinstance(form, Array):
        source = value if isinstance(value, Array) else table(out, value)
        for own, part in zip(form.parts, source.parts, strict=True):
            if isinstance(own, ir.Variable) and own is not part:
                out.write(own, out.read(part) if isinstance(part, ir.Variable) else part)
    elif isinstance(form, tuple | Record | Composite):
        for own, item in _columns([form, as_record(out, value)]) or ():
            assign(out, own, item)


def pick(out: Emitter, index: ir.Value, items: Sequence[Value]) -> Value:
    """The item at an index that is in range. A bool picks the second item if it is true."""
    if all(same(items[0], item) for item in items):
        return items[0]
    if isinstance(index, ir.Const) and index.type is ir.BOOL and _columns(items) is not None:
        return items[int(index.value)]

    def select(values: Sequence[ir.Value]) -> ir.Value:
        if index.type is ir.BOOL:
            return out.apply("select", index, values[1], values[0])
        if len(values) > _MAX_SELECTS and all(isinstance(v, ir.Const) for v in values):
            numbers = [value.value for value in values if isinstance(value, ir.Const)]
            contents = np.array(numbers, ir.scalar_type(values[0]).dtype)
            return out.load(ir.Address(table(out, contents).parts[0], index))
        result = values[0]
        for number, value in enumerate(values[1:], 1):
            result = out.apply("select", out.apply("eq", index, number), value, result)
        return result

    if all(map(_is_weak_constant, items)):
        choice = _choice(items, lambda built: select([*map(_built, built)]))
        return as_member(choice, shared_enum(items))
    if all(map(is_numeric, items)):
        numbers = [*map(numeric, items)]
        kind = meeting(out, numbers)
        picked = one_of(select([cast(out, n, kind.type) for n in numbers]), kind, numbers)
        return as_member(picked, shared_enum(items))
    items = [as_record(out, item) for item in items]
    if (columns := _columns(items)) is not None:
        return like(items[0], [pick(out, index, column) for column in columns], *items)
    if arrays := _arrays(out, items):
        columns = list(zip(*(array.parts for array in arrays), strict=True))
        return _blend(arrays, [c[0] if len(set(c)) == 1 else select(c) for c in columns])
    for item in items:
        usable(item)
    raise Refusal(
        "these items are not all numbers, or all arrays of one type, so one cannot be picked at "
        "run time",
        "Use a constant index, or loop over the tuple itself.",
    )
