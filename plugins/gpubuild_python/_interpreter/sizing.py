"""Finds early that inlining will pass the limit, as when thirty helpers each call the next twice.

Once a function has been inlined many times, a trial translation is made and thrown away. In it, a
call that is like an earlier one is not translated again, but is charged what that one cost.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from types import FunctionType

from gpubuild import ir

from .._library.functions import Function
from .._values.emitter import Emitter
from .._values.kinds import Array, Fold, Number, Record, Slot, Value
from .frame import Frame, Variables
from .inlining import Inliner

_MAX_STEPS_TAKEN = 20_000


class Inconclusive(Exception):
    """So few calls are alike that the trial would cost as much as the translation."""


class Sizer(Inliner):
    """Inlines each kind of call once. The IR that it leaves is not valid."""

    def __init__(self, out: Emitter, file_of: Callable[[Function], str]) -> None:
        super().__init__(out, file_of)
        self._known: dict[Hashable, tuple[int, Value, Variables]] = {}
        self._skipped = 0
        self._kept: list[object] = []
        """Objects that are known by their identity, which must not pass to others."""

    def _call(self, function: Function, bound: dict[str, Value], fold: Fold | None) -> Value:
        out, caller = self._out, self._active[-1][1]
        if (before := out.steps) - self._skipped > _MAX_STEPS_TAKEN:
            raise Inconclusive
        key = self._key(function, bound, caller), fold
        if key not in self._known:
            result = super()._call(function, bound, fold)
            self._known[key] = out.steps - before, result, caller.cells()
            return result
        steps, result, cells = self._known[key]
        self._skipped += steps
        out.count_steps(steps)
        caller.variables.update(cells)
        return result

    def _key(self, function: Function, bound: Mapping[str, Value], caller: Frame) -> Hashable:
        given = function, *bound.items(), *caller.cells().items(), *caller.bindings.items()
        return self._likeness(given)

    def _likeness(self, value: Value) -> Hashable:
        """All about a value that can decide which code is translated."""
        match value:
            case ir.Const() | int() | float() | str() | FunctionType():
                return type(value).__name__, value
            case ir.Temp(ir.Scalar(is_integer=True)):
                return value.type, self._out.bounds(value)
            case ir.Temp() | ir.Variable() | ir.Allocation():
                return value.type
            case Number():
                return self._likeness(value.value), value.weak, value.stored, value.enum
            case Slot():
                return value.type, value.weak
            case Array():
                return self._likeness(value.parts), value.record, value.is_table
            case Record():
                return self._likeness(value.items), value.kind
            case tuple():
                return tuple(map(self._likeness, value))
            case Function():
                around = *value.captured.values(), *value.cells.values()
                return value.body, self._likeness(around)
        self._kept.append(value)
        return id(value)
