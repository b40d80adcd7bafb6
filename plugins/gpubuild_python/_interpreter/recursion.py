"""A recursive function, which is translated once, where its first call would have been inlined.

Its arguments are like the variables at the start of a loop. Those that every call passes on stay
as they are, and the others get variables, whose types earlier attempts at the kernel have found.
So do its result, and the variables of enclosing functions that it assigns.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping

from gpubuild.transforms import recursion

from .._arrays.elementwise import in_registers
from .._arrays.hazards import nested
from .._values.captures import as_record
from .._values.emitter import Emitter, Node
from .._values.joins import Join, assign, fits, like, read, same
from .._values.kinds import (
    POISON,
    Array,
    Described,
    Lazy,
    Maybe,
    Record,
    Refusal,
    Unusable,
    Value,
    components,
    describe,
)
from .._values.numbers import is_numeric
from .control import NeverReturns, name_of
from .frame import Frame, Variables

_RESULT = "return"


def are_alike(out: Emitter, a: Value, b: Value) -> bool:
    """Whether one translation of a function can serve for either of two arguments."""
    a, b = (value.value if isinstance(value, Maybe) else value for value in (a, b))
    if same(a, b) or a is POISON or b is POISON:
        return True
    a, b = as_record(out, a), as_record(out, b)
    if isinstance(a, Array) and isinstance(b, Array):
        return len({(v.pointer, v.rank, v.record, v.enum, v.field) for v in (a, b)}) == 1
    if (ours := components(a)) is not None and (theirs := components(b)) is not None:
        kinds = {(type(v), getattr(v, "kind", None)) for v in (a, b)}
        is_shaped = len(kinds) == 1 and len(ours) == len(theirs)
        return is_shaped and all(are_alike(out, *pair) for pair in zip(ours, theirs, strict=True))
    if isinstance(a, Described | Unusable):  # No number of translations would be enough.
        return type(a) is type(b)
    return all(value is None or is_numeric(value) for value in (a, b))


def _is_same(a: Value, b: Value) -> bool:
    """Whether two values are sure to be equal."""
    if isinstance(a, Maybe) and isinstance(b, Maybe):
        return same(a.is_present, b.is_present) and _is_same(a.value, b.value)
    if isinstance(a, Array) and isinstance(b, Array):
        return (a.parts, a.is_table) == (b.parts, b.is_table)
    if same(a, b) or (ours := components(a)) is None or (theirs := components(b)) is None:
        return same(a, b)
    is_shaped = type(a) is type(b) and getattr(a, "kind", None) == getattr(b, "kind", None)
    return is_shaped and len(ours) == len(theirs) and all(map(_is_same, ours, theirs))


class Recursion:
    """One recursive function, in one attempt at a kernel."""

    def __init__(self, out: Emitter, name: str, given: Variables) -> None:
        """`given` has the first call's arguments, by name, and the cells that are set by then."""
        self._out, self._given = out, given
        # Once an array has moved between registers and memory, the earlier samples are wrong.
        self._site = out.site, len(out.findings.in_memory), len(out.findings.in_registers)
        self._lends_arrays = False
        """Whether a recursive call is given an array that the function has made."""
        self.function = recursion.Function(name)
        self._entry = out.new_node(pinned=True)
        self._forms = {key: self._form(key, value) for key, value in given.items()}
        if self._samples(_RESULT):
            self._forms[_RESULT] = self._form(_RESULT)

    def _samples(self, key: Hashable) -> list[Value]:
        return self._out.findings.samples.get((self._site, "recursion", key), [])

    def _form(self, key: Hashable, *first: Value) -> Value:
        if not (samples := self._samples(key)):
            return first[0]
        values = [*first, *samples]
        form = Join(self._out, "" if key == _RESULT else name_of(key)).form(values, varies=True)
        if type(form) is not Unusable or not isinstance(values[0], Described):
            return form
        subject = "its result" if key == _RESULT else f"`{name_of(key)}`"
        return Unusable(
            Refusal(
                f"`{self.function.name}` is recursive, and {subject} is {describe(values[0])} that "
                "differs from call to call",
                "Only numbers, tuples, records and contiguous arrays can differ. For a view, pass "
                "the whole array with a start and a step.",
            )
        )

    def _pass(self, values: Variables) -> None:
        """Put values in their variables, or have the next attempt find variables that fit."""
        out, forms = self._out, self._forms
        for key, value in values.items():
            varies = key in forms and self._samples(key)
            if varies and fits(out, forms[key], value):
                assign(out, forms[key], value)
            elif any(each is POISON for each in nested([value])):
                continue  # Its error may be gone in the next attempt, and a sample would stay.
            elif varies or key not in forms or not _is_same(forms[key], value):
                out.findings.add((self._site, "recursion", key), value)

    def _call(self, values: Variables) -> tuple[Node, Variables]:
        """End the present node with a call. Give the next, and what the call leaves."""
        out = self._out
        with out.collect() as send:
            self._pass(values)
        with out.collect() as receive:
            given_back = (k for k in self._forms if k == _RESULT or not isinstance(k, str))
            left = {key: read(out, self._forms[key]) for key in given_back if self._samples(key)}
        call = recursion.Call(self.function, tuple(send), tuple(receive))
        after = out.fork(out.calls.add(call))[1]
        out.node.targets = self._entry, after
        return after, left

    def enter(self) -> Variables:
        """Make the first call, and go on inside the function, which sees these variables."""
        out = self._out
        self._location, self._frozen = out.location, len(out.frozen)
        self._after, self._left = self._call(self._given)
        out.enter(self._entry)
        out.go_on()
        out.recursing.append(self.function)
        forms = {key: self._forms[key] for key in self._given}
        return forms | {key: read(out, form) for key, form in forms.items() if self._samples(key)}

    def call_again(self, caller: Frame, arguments: Mapping[str, Value]) -> Value:
        """Make a recursive call."""
        out = self._out
        if any(getattr(base, "contents", None) is None for base in out.frozen[self._frozen :]):
            raise Refusal(
                "a recursive call cannot be in a loop over `itertools.product` of an array, which "
                "in Python works on a copy",
                "Loop over the array's indices.",
            )
        values = dict([*arguments.items(), *self._changed_cells(caller).items()])
        self._lends_arrays |= any(map(self._is_own, nested(values.values())))
        after, left = self._call(values)
        # Whatever the function writes, even before this call, is now written here too.
        for value in nested((*out.held(), *out.iterated)):
            for watch in value.watches if isinstance(value, Lazy) else ():
                watch.is_spoiled |= watch.made > self._entry.order
        return self._resume(caller, after, left)

    def _is_own(self, value: Value) -> bool:
        return isinstance(value, Array) and max(value.makers) > self._entry.order

    def _by_value(self, value: Value) -> Value:
        """A result with its short arrays in registers, if nothing else can refer to them."""
        if self._is_own(value) and not (self._lends_arrays or value.record):
            return in_registers(self._out, value)
        if isinstance(value, tuple | Record) and any(map(self._is_own, nested([value]))):
            return like(value, map(self._by_value, components(value) or ()))
        return value

    def _changed_cells(self, frame: Frame) -> Variables:
        cells = ((k, v) for k, v in frame.cells().items() if self._forms.get(k, v) is not v)
        return {key: read(self._out, value) for key, value in cells}

    def finish(self, frame: Frame, result: Value, enclosing: Iterable[Frame]) -> None:
        """Return from the function's end."""
        out, cells, paths = self._out, frame.cells(), {each.path for each in enclosing}
        for key in cells.keys() - self._forms.keys():
            if isinstance(key, tuple) and key[0] in paths:
                message = f"the recursive function `{self.function.name}` sets `{name_of(key)}`"
                remedy = "Give it a value before the first call."
                out.refuse(Refusal(f"{message}, which is not set yet", remedy, self._location))
        values = self._changed_cells(frame) | {_RESULT: self._by_value(result)}
        if any(map(self._is_own, nested(values.values()))):
            refusal = Refusal(
                f"the recursive function `{self.function.name}` gives back an array that it makes, "
                "which lasts only until it returns",
                "Make the array in the caller, and pass it in. Or return a tuple.",
                self._location,
            )
            out.refuse(refusal)
        self._pass(values)

    def leave(self, caller: Frame, outer: Iterable[Recursion]) -> Value:
        """Go on after the first call."""
        out = self._out
        out.recursing.pop()
        # Its way back may lead through an outer function, whose own is still to be found.
        is_final = out.findings.settled and all(_RESULT in each._forms for each in outer)
        if is_final and _RESULT not in self._forms:
            if all(each.severity != "error" for each in out.diagnostics.values()):
                message = f"the recursive function `{self.function.name}` has no way to return"
                out.refuse(Refusal(message, "Give it a case that makes no call.", self._location))
            self._left[_RESULT] = POISON
        return self._resume(caller, self._after, self._left)

    def _resume(self, caller: Frame, after: Node, left: Variables) -> Value:
        self._out.enter(after)
        self._out.go_on()
        if _RESULT not in left:
            raise NeverReturns
        result = left.pop(_RESULT)
        caller.variables = caller.variables | left
        return result
