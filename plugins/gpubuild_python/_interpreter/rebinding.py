"""Variables that a loop gives a new array in each iteration, as `x = x + dt * f(x)` does.

Such a variable has a home, an array that is made before the loop. At the end of an iteration its
new value is copied there. No other name may see either array, so nothing can tell the difference.
"""

from __future__ import annotations

import graphlib
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass

from gpubuild import ir

from .._arrays.elementwise import assign, common_type, element_type, equal_extent
from .._arrays.hazards import nested
from .._arrays.storage import constant_shape, lack_of_room, local_array
from .._arrays.views import lazy, require
from .._values.emitter import Emitter
from .._values.joins import read
from .._values.kinds import (
    POISON,
    Array,
    Lazy,
    Refusal,
    Unusable,
    Value,
    Vector,
    is_array,
)
from .choices import one_of

_Variables = Mapping[Hashable, Value]


@dataclass
class _Home:
    array: Array
    form: Value
    """What the variable holds at the start of an iteration."""
    is_filled: ir.Variable | None = None
    """If the variable starts as an array that others can see, whether it has moved here yet."""


def _makers(value: Value) -> frozenset[Hashable]:
    """The arrays that a change to this one might change, if it is one."""
    if isinstance(value, Array):
        return value.makers
    if isinstance(value, Lazy) and (value.address or any(w.may_be_view for w in value.watches)):
        return frozenset().union(*(access.array.makers for access in value.reads))
    if isinstance(value, Lazy | Vector):
        return value.identities or frozenset({id(value)})
    return frozenset()


def _holders(value: Value, among: Iterable[Value]) -> int:
    own = _makers(value)
    return sum(not own.isdisjoint(_makers(each)) for each in nested(among, into_vectors=False))


def _is_computed(value: Value) -> bool:
    if isinstance(value, Lazy):
        return not (value.address or any(watch.may_be_view for watch in value.watches))
    return isinstance(value, Vector)


class Rebinding:
    """The homes of one loop's variables."""

    def __init__(self, out: Emitter, site: Hashable) -> None:
        self._out, self._site, self._began = out, site, out.next_order()
        self._homes: dict[Hashable, _Home] = {}

    def enter(self, key: Hashable, value: Value) -> Value:
        """What a variable holds at the start of each iteration, or None if it has no home."""
        out = self._out
        if (self._site, key) not in out.findings.rebound or not is_array(value):
            return None
        kind, lengths = out.findings.rebound[self._site, key]
        source = lazy(out, value := read(out, value))
        shape = source.shape
        if lengths:
            known = (ir.const(out.integer, length) for length in lengths)
            shape = tuple(equal_extent(out, *pair) for pair in zip(shape, known, strict=True))
        out.site, out.target = (self._site, key), key if isinstance(key, str) else ""
        array = local_array(out, common_type(element_type(out, value), kind).dtype, shape)
        is_own = _is_computed(value) or (isinstance(value, Array) and -1 not in value.makers)
        if is_own and _holders(value, out.held()) == 1:
            assign(out, array, value)
            home = _Home(array, array)
        else:
            is_filled = out.variable(ir.const(ir.I32, 0))
            either = one_of(out, array.parts[2:], is_filled, [source, lazy(out, array)])
            home = _Home(array, either, is_filled)
        self._homes[key] = home
        return home.form

    def close(self, forms: _Variables, values: _Variables) -> _Variables:
        """At the end of an iteration, take each new array home. Gives those variables' forms."""
        out, changed = self._out, [key for key in forms if values.get(key) is not forms[key]]
        moves = {}
        for key in changed:
            value, home = values.get(key), self._homes.get(key)
            if (
                self._is_new(value, forms[key], bool(home))
                and _holders(value, map(values.get, forms)) == 1
            ):
                moves[key] = read(out, value)
                self._require_home(key, read(out, forms[key]), moves[key])
            elif home and isinstance(value, Unusable):
                raise value.refusal
            elif value is POISON:
                continue
            elif not home and isinstance(value, Lazy) and _is_computed(value):
                out.findings.move_to_memory(value.identities)  # Then it can be swapped.
            elif home or any(self._is_at_home(each) for each in nested([value])):
                raise Refusal(
                    f"`{key}` is given a new array in each iteration, and another name sees it too",
                    f"Take a `.copy()` where `{key}` is given an array that has another name.",
                )
        # One that is still at another's home must leave before that is overwritten.
        readers = {
            key: [k for k in moves if k != key and _makers(moves[k]) & home.array.makers]
            for key, home in self._homes.items()
            if key in moves
        }
        try:
            order = [*graphlib.TopologicalSorter(readers).static_order()]
        except graphlib.CycleError:
            raise Refusal(
                "this loop both swaps these arrays and gives them new values",
                "Assign the new values in place, as in `x[:] = ...`.",
            ) from None
        for key in (key for key in order if key in readers):
            home, value = self._homes[key], moves[key]
            for own, new in zip(home.array.parts[2:], lazy(out, value).shape, strict=True):
                if own is not new:
                    message = "an array that a loop replaces must keep its length of {}, not {}"
                    require(out, out.apply("eq", own, new), message, own, new)
            out.site = self._site, key, "end"
            assign(out, home.array, value)
            if home.is_filled:
                out.write(home.is_filled, ir.const(ir.I32, 1))
        return {key: forms[key] for key in moves}

    def _is_at_home(self, value: Value) -> bool:
        return any(_makers(value) & home.array.makers for home in self._homes.values())

    def _is_new(self, value: Value, form: Value, has_home: bool) -> bool:
        """Whether a value is an array of this loop's making, which `form` cannot hold as it is."""
        if not is_array(form) or getattr(value, "record", None):
            return False
        if isinstance(value, Vector):  # Joins keep it in registers, if they can.
            is_made = isinstance(form, Array) and form.parts in self._out.made_at
            return not (isinstance(form, Vector) or is_made)
        if isinstance(value, Array):
            # Without a home it may, on some paths, still be the array that the loop began with.
            return -1 not in value.makers and (min if has_home else max)(value.makers) > self._began
        if any(value is home.form for home in self._homes.values()):
            return True
        return _is_computed(value) and any(watch.made > self._began for watch in value.watches)

    def _require_home(self, key: Hashable, form: Value, value: Value) -> None:
        """Have the next attempt give a variable a home, if it has none that suits a value."""
        out, kind, shape = self._out, element_type(self._out, value), lazy(self._out, value).shape
        if len(shape) != len(lazy(out, form).shape):
            raise Refusal(f"`{key}` changes its rank in this loop", "Use two names.")
        if home := self._homes.get(key):
            if common_type(home.array.element, kind) == home.array.element:
                return
        elif refusal := lack_of_room(out, shape):
            raise refusal
        out.findings.rebound[self._site, key] = kind, constant_shape(shape)
