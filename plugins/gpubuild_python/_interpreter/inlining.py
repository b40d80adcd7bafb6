"""Calls of functions that are written in Python, each of which is translated in place."""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import FunctionType

import numpy as np

from .._arrays.elementwise import elementwise
from .._arrays.hazards import note_store
from .._bytecode.instructions import COMPREHENSION, is_generator
from .._library.annotations import Bindings, bind_types, conform
from .._library.functions import Function
from .._limits import DEEPEST_CALL
from .._values.captures import capture
from .._values.emitter import Emitter
from .._values.enums import enum_of
from .._values.kinds import Fold, Generator, Intrinsic, Refusal, Unusable, Value
from .._values.reads import read
from .control import Call, NeverReturns
from .frame import Frame

_CONSTANT = enum.Enum | int | float | str | None


def _run_in_python(out: Emitter, method: FunctionType, arguments: Sequence[Value]) -> Value:
    """An enum's operator on constants, which may use more of Python than a kernel can."""
    try:
        return capture(out, read("call", method, *arguments), method.__name__)
    except Exception as error:
        raise Refusal(f"`{method.__name__}` raised {type(error).__name__}: {error}") from None


class Inliner:
    """Translates the calls of one attempt at a kernel."""

    def __init__(self, out: Emitter, file_of: Callable[[Function], str]) -> None:
        self._out, self._file_of = out, file_of
        self._active: list[tuple[Hashable, Frame]] = []
        out.inline, out.held = self._inline, self._held
        out.elementwise = functools.partial(elementwise, out)
        out.note_store = functools.partial(note_store, out)

    def _held(self) -> Iterator[Value]:
        for _, frame in self._active:
            yield from frame.stack
            is_innermost = frame is self._active[-1][1]  # It has the cells of all.
            yield from (
                v for key, v in frame.variables.items() if isinstance(key, str) or is_innermost
            )

    def run_kernel(
        self, function: Function, arguments: Mapping[str, Value], bindings: Bindings
    ) -> Value:
        frame = Frame(self._out, function, bindings, self._file_of(function), None)
        try:
            return self._run((function.body,), Call(frame, is_kernel=True), arguments)
        except NeverReturns:
            return None

    def _inline(self, callee: Value, /, *arguments: Value, **keywords: Value) -> Value:
        """Call a function. A generator expression takes the `Fold` that consumes it."""
        out, fold = self._out, None
        if isinstance(callee, Generator):
            callee, fold, arguments = callee.function, arguments[0], (callee.iterator,)
        if isinstance(callee, FunctionType):
            is_constant = not keywords and all(isinstance(each, _CONSTANT) for each in arguments)
            if (
                arguments
                and enum_of(arguments[0])
                and callee.__name__.startswith("__")
                and is_constant
            ):
                return _run_in_python(out, callee, arguments)
            callee = Function.of(callee, lambda value, name: capture(out, value, name))
        code = callee.body.code
        if code.co_name in ("<dictcomp>", "<setcomp>"):
            raise Refusal(*COMPREHENSION)
        if code.co_name == "<genexpr>" and fold is None:
            return Generator(callee, arguments[0])
        if is_generator(code) and fold is None:
            raise Refusal(
                f"a kernel cannot call `{code.co_name}`, which is a generator or a coroutine",
                "Write the loop where the values are used.",
            )
        if out.must_not_branch and not callee.body.is_straight:
            raise Refusal("")
        return self._call(callee, callee.bind(arguments, keywords), fold)

    def _call(self, function: Function, bound: dict[str, Value], fold: Fold | None) -> Value:
        out, caller, name = self._out, self._active[-1][1], function.body.code.co_name
        # A helper that is given another function may well be called again by that one.
        others = (
            value.body if isinstance(value, Function) else id(value)
            for value in (*bound.values(), *function.captured.values())
            if isinstance(value, Function | Intrinsic) or callable(value)
        )
        identity = function.body, *others, *function.cells.values()
        self._refuse_recursion(identity, name)
        bindings = bind_types(out, function.hints, bound, caller.bindings)
        for parameter, hint in function.hints.items():
            if parameter in bound and parameter != function.starred:
                place = f"the parameter `{parameter}` of `{name}`"
                bound[parameter] = conform(out, bound[parameter], hint, bindings, place, False)
        location, site, names_f64 = out.location, out.site, out.names_f64
        file = None if function.is_ours else self._file_of(function)
        frame = Frame(out, function, bindings, file, location)
        frame.variables = caller.cells()
        try:
            result = self._run(identity, Call(frame, fold=fold), bound)
        finally:
            out.location, out.site = location, (site, "again")  # It may make another call.
        if function.is_ours:  # The types that it names are not the author's.
            out.names_f64 = names_f64 or any(v is float or v is np.float64 for v in bound.values())
        caller.take_cells(frame, result)
        if isinstance(result, Unusable):
            return result.called(f"`{name.strip('<>')}` returns", location)
        return result

    def _refuse_recursion(self, identity: Hashable, name: str) -> None:
        identities = [active for active, _ in self._active]
        if identity in identities:
            names = [frame.function.body.code.co_name for _, frame in self._active]
            cycle = " calls ".join(f"`{n}`" for n in (*names[identities.index(identity) :], name))
            raise Refusal(
                f"a kernel cannot use recursion, and {cycle}",
                "Write a loop. If it needs a stack, keep one in `gb.local(type, size)`.",
            )
        if len(identities) > DEEPEST_CALL:
            raise Refusal(f"calls are nested more than {DEEPEST_CALL} deep", "Write a loop.")

    def _run(self, identity: Hashable, call: Call, arguments: Mapping[str, Value]) -> Value:
        call.frame.unset()
        for name, value in arguments.items():
            call.frame.set(name, value)
        self._active.append((identity, call.frame))
        try:
            return call.run()
        finally:
            self._active.pop()
