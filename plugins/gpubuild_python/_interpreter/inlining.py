"""Calls of functions that are written in Python, each translated in place unless it recurs."""

from __future__ import annotations

import contextlib
import enum
import functools
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from types import FunctionType

import numpy as np

from .._arrays.elementwise import elementwise
from .._arrays.hazards import note_store
from .._bytecode.instructions import COMPREHENSION, is_generator
from .._library.annotations import Bindings, bind_types, conform
from .._library.functions import Body, Function
from .._limits import DEEPEST_CALL
from .._values.captures import capture
from .._values.emitter import Emitter
from .._values.enums import enum_of
from .._values.kinds import Fold, Generator, Intrinsic, Refusal, Unusable, Value
from .._values.reads import read
from .control import Call, NeverReturns
from .frame import Frame
from .recursion import Recursion, are_alike

_CONSTANT = enum.Enum | int | float | str | None


def _run_in_python(out: Emitter, method: FunctionType, arguments: Sequence[Value]) -> Value:
    """An enum's operator on constants, which may use more of Python than a kernel can."""
    try:
        return capture(out, read("call", method, *arguments), method.__name__)
    except Exception as error:
        raise Refusal(f"`{method.__name__}` raised {type(error).__name__}: {error}") from None


@dataclass
class _Active:
    """A call that is being translated."""

    frame: Frame
    arguments: Mapping[str, Value]
    identity: Hashable = None
    """Equal for two calls if the inner one would go on to make another like it."""
    recursion: Recursion | None = None


def _identity(function: Function, arguments: Mapping[str, Value]) -> Hashable:
    if function.is_ours or function.body.code.co_name in ("<genexpr>", "<listcomp>"):
        return None  # A cycle through one of these has a function of the author's too.
    # A helper that is given another function may well be called again by that one.
    others = (
        value.body if isinstance(value, Function) else id(value)
        for value in (*map(arguments.get, sorted(arguments)), *function.captured.values())
        if isinstance(value, Function | Intrinsic) or callable(value)
    )
    return function.body, *others, *function.cells.values()


class Inliner:
    """Translates the calls of one attempt at a kernel."""

    def __init__(self, out: Emitter, file_of: Callable[[Function], str]) -> None:
        self._out, self._file_of = out, file_of
        self._active: list[_Active] = []
        self._endless: set[Body] = set()
        out.inline, out.held = self._inline, self._held
        out.elementwise = functools.partial(elementwise, out)
        out.note_store = functools.partial(note_store, out)

    def _held(self) -> Iterator[Value]:
        for frame in (active.frame for active in self._active):
            yield from frame.stack
            is_innermost = frame is self._active[-1].frame  # It has the cells of all.
            yield from (
                v for key, v in frame.variables.items() if isinstance(key, str) or is_innermost
            )

    def run_kernel(
        self, function: Function, arguments: Mapping[str, Value], bindings: Bindings
    ) -> Value:
        frame = Frame(self._out, function, bindings, self._file_of(function), None)
        try:
            return self._run(_Active(frame, arguments), Call(frame, is_kernel=True), arguments)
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
        out, caller, name = self._out, self._active[-1].frame, function.body.code.co_name
        bindings = bind_types(out, function.hints, bound, caller.bindings)
        for parameter, hint in function.hints.items():
            if parameter in bound and parameter != function.starred:
                place = f"the parameter `{parameter}` of `{name}`"
                bound[parameter] = conform(out, bound[parameter], hint, bindings, place, False)
        location, site, names_f64 = out.location, out.site, out.names_f64
        file = None if function.is_ours else self._file_of(function)
        frame = Frame(out, function, bindings, file, location)
        frame.variables = caller.cells()
        active = _Active(frame, bound, _identity(function, bound))
        try:
            if twin := self._twin(active):
                result = self._call_again(twin, caller, bound)
            elif site in out.findings.recursive:
                result = self._run_recursive(active, caller)
            else:
                result = self._run(active, Call(frame, fold=fold), bound)
                caller.take_cells(frame, result)
        finally:
            out.location, out.site = location, (site, "again")  # It may make another call.
        if function.is_ours:  # The types that it names are not the author's.
            out.names_f64 = names_f64 or any(v is float or v is np.float64 for v in bound.values())
        if isinstance(result, Unusable):
            return result.called(f"`{name.strip('<>')}` returns", location)
        return result

    def _twin(self, new: _Active) -> _Active | None:
        """The call under way whose translation can serve for a new one too, if there is one."""
        for active in reversed(self._active) if new.identity else ():
            if active.identity == new.identity and all(
                are_alike(self._out, active.arguments[name], value)
                for name, value in new.arguments.items()
            ):
                return active
        if new.frame.function.body in self._endless:
            raise Refusal("")  # Each of its other calls would take as long to refuse.
        if len(self._active) > DEEPEST_CALL:
            counts = Counter(each.frame.function.body for each in self._active if each.identity)
            if repeated := [each for each, count in counts.items() if count > 2]:
                self._endless.update(repeated)
                raise Refusal(
                    f"`{repeated[0].code.co_name}` is given another type of argument, or another "
                    f"function, at each call of itself, for more than {DEEPEST_CALL} calls",
                    "Such calls are inlined. For recursion that data ends, keep the types, the "
                    "lengths of tuples and the functions the same.",
                )
            raise Refusal(f"calls are nested more than {DEEPEST_CALL} deep", "Write a loop.")
        return None

    def _call_again(self, twin: _Active, caller: Frame, arguments: Mapping[str, Value]) -> Value:
        if twin.recursion:
            return twin.recursion.call_again(caller, arguments)
        self._out.findings.recursive.add(twin.frame.path)
        self._out.findings.settled = False
        raise NeverReturns

    def _run_recursive(self, active: _Active, caller: Frame) -> Value:
        out, frame, function = self._out, active.frame, active.frame.function
        name = function.body.code.co_name.strip("<>")
        active.recursion = Recursion(
            out, name, dict([*active.arguments.items(), *frame.variables.items()])
        )
        frame.variables = active.recursion.enter()
        arguments = {name: frame.variables.pop(name) for name in active.arguments}
        frame.bindings = bind_types(out, function.hints, arguments, caller.bindings)
        with contextlib.suppress(NeverReturns):
            result = self._run(active, Call(frame), arguments)
            active.recursion.finish(frame, result, (each.frame for each in self._active))
        return active.recursion.leave(caller, filter(None, (a.recursion for a in self._active)))

    def _run(self, active: _Active, call: Call, arguments: Mapping[str, Value]) -> Value:
        call.frame.unset()
        for name, value in arguments.items():
            call.frame.set(name, value)
        self._active.append(active)
        try:
            return call.run()
        finally:
            self._active.pop()
