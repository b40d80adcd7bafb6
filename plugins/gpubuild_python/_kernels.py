"""Translates one kernel: its signature, an overload for each choice of types, and its results."""

from __future__ import annotations

import ast
import dataclasses
import inspect
import itertools
import json
import math
import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np

import gpubuild as gb
from gpubuild import ir
from gpubuild.plugin import Diagnostic
from gpubuild.plugin.python import RANKS, Absent, is_record_class

from ._bytecode.instructions import Span, is_generator
from ._interpreter.inlining import Inliner
from ._library.annotations import Bindings, array_form, datatype, plain, type_variables
from ._library.functions import Function, span_of
from ._limits import MAX_ATTEMPTS, MAX_OVERLOADS, MAX_STEPS
from ._values import complexes
from ._values.captures import field_types, is_complex_type, missing_library, scalar_of
from ._values.emitter import Emitter, Findings
from ._values.enums import as_member
from ._values.kinds import (
    POISON,
    Array,
    Complex,
    Record,
    Refusal,
    TooLarge,
    Unusable,
    Value,
    describe,
    items_of,
)
from ._values.numbers import constant, is_numeric, numeric, own_value, widen, wrap

_TYPES = "a scalar type such as `gb.f32` or `int`, `gb.Array[gb.f32]`, or a NamedTuple class"


def _as_passed(kind: ir.DataType) -> ir.DataType:
    """The type in which a value enters or leaves a kernel. An emulated float does as an f32."""
    if isinstance(kind, ir.Scalar):
        return kind.compute if kind.is_emulated else kind
    if not any(leaf.type.is_emulated for leaf in ir.leaves(kind)):
        return kind
    return ir.Record.with_c_layout(kind.name, [(f.name, _as_passed(f.type)) for f in kind.fields])


def _complex_results(result: Value) -> tuple[int, ...]:
    """Where the real parts are among the numbers that a kernel returns."""
    items = enumerate(items_of(result) or (result,))
    found = [position for position, item in items if isinstance(item, Complex)]
    return tuple(position + before for before, position in enumerate(found))


class KernelTranslator:
    """Makes the overloads of one kernel, and collects what there is to say about it."""

    def __init__(
        self, kernel: gb.PythonKernel, name: str, checked: bool, relative: Callable[[str], str]
    ) -> None:
        """`relative` gives the path that a `Location` has for a file."""
        self._kernel, self._name, self._checked = kernel, name, checked
        self._relative = relative
        self._function = Function.of(kernel.definition, lambda value, _: value)
        self._code = self._function.body.code
        self._location = self._place(None)
        self._out: Emitter | None = None
        self.diagnostics: list[Diagnostic] = []

    @property
    def place(self) -> ir.Location:
        """How far the translation has got."""
        return self._out.location if self._out else self._location

    def _file_of(self, function: Function) -> str:
        return self._relative(function.body.code.co_filename)

    def _place(self, parameter: str | None) -> ir.Location:
        """Where the kernel's name is, or one of its parameters."""
        body, code = self._function.body, self._code
        file, span = self._file_of(self._function), None
        if body.source:
            node, given = body.source.node, body.source.node.args
            every = *given.posonlyargs, *given.args, given.vararg, *given.kwonlyargs, given.kwarg
            span = next((span_of(each) for each in every if each and each.arg == parameter), None)
            if span is None and isinstance(node, ast.FunctionDef):
                start = node.col_offset + len("def ")
                span = Span(node.lineno, start, node.lineno, start + len(node.name.encode()))
        if span is None:
            return ir.Location(file, code.co_firstlineno, function=code.co_name)
        return ir.Location(file, span.line, *body.columns(span), code.co_name)

    def overloads(self) -> list[ir.Kernel]:
        """The kernel for each choice of types, or none if it has errors."""
        try:
            overloads = [self._overload(bindings) for bindings in self._choices()]
        except TooLarge:
            self._error(
                f"this kernel has more than {MAX_STEPS:,} instructions once its calls are inlined "
                "and its tuples unrolled",
                "Call large helpers from a loop, and not from many places.",
            )
            return []
        except RecursionError:
            self._error(
                "this kernel's statements, calls or tuples are nested too deeply",
                "Flatten them, as with an early `return` in place of an `if` around the rest.",
            )
            return []
        firsts: dict[object, Diagnostic] = {}
        for found in self.diagnostics:  # Overloads tend to share their mistakes.
            firsts.setdefault((found.location, found.severity), found)
        self.diagnostics = list(firsts.values())
        return [] if None in overloads else [overload for overload in overloads if overload]

    def _error(self, message: str, remedy: str, parameter: str | None = None) -> None:
        self.diagnostics.append(Diagnostic("error", message, self._place(parameter), remedy))

    def _choices(self) -> list[Bindings]:
        code, hints = self._code, self._function.hints
        if is_generator(code):
            self._error(
                "a kernel cannot be a generator or a coroutine", "Store its values in an array."
            )
        for name in code.co_varnames[code.co_argcount : code.co_argcount + 1]:
            if code.co_kwonlyargcount or code.co_flags & (
                inspect.CO_VARARGS | inspect.CO_VARKEYWORDS
            ):
                self._error("a kernel has only plain parameters", "Remove the `*` or `**`.", name)
        names = code.co_varnames[: code.co_argcount]
        variables: dict[TypeVar, str] = {}
        for name in names:
            for variable in type_variables(hints.get(name)):
                variables.setdefault(variable, name)
        for variable, name in variables.items():
            if not variable.__constraints__:
                self._error(
                    f"`{variable.__name__}` does not say which types to build the kernel for",
                    f'List them: `TypeVar("{variable.__name__}", gb.f32, gb.f64)`.',
                    name,
                )
        types = [dict.fromkeys(variable.__constraints__) for variable in variables]
        if (count := math.prod(map(len, types))) > MAX_OVERLOADS:
            message = f"this kernel has {count:,} overloads, and at most {MAX_OVERLOADS} are built"
            self._error(message, "List fewer types.")
        choices = itertools.product(*types)
        return [] if self.diagnostics else [dict(zip(variables, c, strict=True)) for c in choices]

    def _overload(self, bindings: Bindings) -> ir.Kernel | None:
        findings, parameters = Findings(), None
        for _ in range(MAX_ATTEMPTS):
            findings.settled = True
            out = self._out = Emitter(self._location, self._kernel.index, self._checked, findings)
            out.is_exact, out.is_generic = self._kernel.exact, bool(bindings)
            out.is_parallel = not {"forall", "prange"}.isdisjoint(self._code.co_names)
            out.is_parallel |= self._function.hints.get("return") is not None
            out.names_f64 = any(
                scalar_of(kind) is ir.F64 or kind in (complex, np.complex128)
                for variable in bindings
                for kind in variable.__constraints__
            )
            parameters = self._parameters(out, bindings, parameters)
            arguments = self._arguments(out, parameters, bindings)
            result = Inliner(out, self._file_of).run_kernel(self._function, arguments, bindings)
            if more := out.demands.sites() - findings.widened:
                findings.widened |= more
            elif findings.settled:
                break
        else:
            self._error(
                f"the types of this kernel's loop variables still change after {MAX_ATTEMPTS} "
                "passes over it",
                "Give each a type where it starts, as in `total = gb.f32(0)`.",
            )
            return None
        results = self._finish(out, result)
        found = list(out.diagnostics.values())
        if bindings:
            types = ", ".join(
                f"{v.__name__} = {scalar_of(k) or k.__name__}" for v, k in bindings.items()
            )
            found = [
                Diagnostic(d.severity, f"{d.message} (with {types})", d.location, d.remedy)
                for d in found
            ]
        self.diagnostics += found
        if any(diagnostic.severity == "error" for diagnostic in found):
            return None
        if out.unasked_f64 and not out.names_f64:
            self.diagnostics.append(out.unasked_f64)
        out.location = self._location
        return ir.Kernel(
            self._name,
            tuple(parameter for parameter in parameters.values() if parameter),
            out.tree(),
            self._location,
            results,
            returns_tuple=items_of(result) is not None,
            complex_results=_complex_results(result),
            index=self._kernel.index,
            block=self._kernel.block,
            exact=self._kernel.exact,
            doc=inspect.cleandoc(self._kernel.definition.__doc__ or ""),
        )

    def _parameters(
        self, out: Emitter, bindings: Bindings, earlier: Mapping[str, ir.Parameter | None] | None
    ) -> dict[str, ir.Parameter | None]:
        """The parameters, which keep their slots from one attempt to the next."""
        parameters: dict[str, ir.Parameter | None] = {}
        for name in self._code.co_varnames[: self._code.co_argcount]:
            try:
                parameter = self._with_default(self._parameter(out, name, bindings))
                parameters[name] = earlier[name] if earlier else parameter
            except Refusal as refusal:
                out.refuse(Refusal(refusal.message, refusal.remedy, self._place(name)))
                parameters[name] = None
        return parameters

    def _with_default(self, parameter: ir.Parameter) -> ir.Parameter:
        names = self._code.co_varnames[: self._code.co_argcount]
        defaults = dict(zip(reversed(names), reversed(self._function.defaults), strict=False))
        if parameter.name not in defaults:
            return parameter
        value, scalar = defaults[parameter.name], parameter.type
        value = value.item() if isinstance(value, np.generic) else value
        if parameter.kind != "value" or not isinstance(scalar, ir.Scalar) or not is_numeric(value):
            raise Refusal(
                f"the default of `{parameter.name}` must be a number, for a parameter that is one",
                "Pass it at every launch.",
            )
        number = numeric(value)
        assert isinstance(number, int | float)
        if isinstance(number, float) and not scalar.is_float:
            raise Refusal(f"the default of `{parameter.name}` is a float, and its type is {scalar}")
        constant(number, scalar)
        return dataclasses.replace(parameter, default=json.dumps(number))

    def _parameter(self, out: Emitter, name: str, bindings: Bindings) -> ir.Parameter:
        if name not in self._function.hints:
            raise Refusal(f"the parameter `{name}` has no annotation", f"Give it {_TYPES}.")
        hint = plain(self._function.hints[name], bindings)
        if isinstance(hint, Absent):
            raise missing_library(hint, name)
        if isinstance(hint, Exception):
            raise Refusal(
                f"the annotation of `{name}` cannot be evaluated: {hint}",
                "Name a type that the module can see when it runs.",
            )
        if form := array_form(hint, bindings):
            return ir.array_parameter(name, datatype(out, form[0]), form[1], out.integer)
        if scalar_of(hint) or is_record_class(hint) or is_complex_type(hint):
            return ir.value_parameter(name, _as_passed(datatype(out, hint)))
        origin = typing.get_origin(hint) or hint
        remedy = f"Give it {_TYPES}."
        if any(origin is kind for kind in RANKS):
            raise Refusal(
                f"the annotation of `{name}` does not say what the array holds",
                f"Write `gb.{origin.__name__}[gb.f32]`, or another type.",
            )
        if origin is np.ndarray or origin is list or "NDArray" in str(origin):
            remedy = "Write `gb.Array[gb.f32]`, or `gb.Array2D[...]` for two dimensions."
        shown = getattr(origin, "__name__", hint)
        raise Refusal(f"a kernel's parameter cannot have the type `{shown}`", remedy)

    def _arguments(
        self, out: Emitter, parameters: Mapping[str, ir.Parameter | None], bindings: Bindings
    ) -> dict[str, Value]:
        return {name: self._argument(out, name, p, bindings) for name, p in parameters.items()}

    def _argument(
        self, out: Emitter, name: str, parameter: ir.Parameter | None, bindings: Bindings
    ) -> Value:
        if parameter is None:
            return POISON
        hint, slots = plain(self._function.hints[name], bindings), iter(parameter.slots)
        if form := array_form(hint, bindings):
            base, *extents = (next(slots), *(out.within(s, 0, out.integer.maximum) for s in slots))
            return Array.of((base, ir.const(out.integer, 0), *extents), name, form[0])

        def value(kind: Any) -> Value:
            if is_record_class(kind):
                return Record(
                    kind, tuple(value(field_types(kind)[field]) for field in kind._fields)
                )
            if is_complex_type(kind):
                return complexes.from_parts(out, (next(slots), next(slots)))
            slot, scalar = next(slots), scalar_of(kind)
            if scalar and scalar.is_emulated:
                return widen(out, out.convert(slot, scalar))
            return wrap(slot) if kind is int else as_member(widen(out, slot), kind)

        return value(hint)

    def _finish(self, out: Emitter, result: Value) -> tuple[ir.Scalar, ...]:
        """End the kernel, and give the types of its results."""
        values: list[ir.Value] = []
        out.location = out.returns_at or self._location
        try:
            values = self._results(out, result)
        except Refusal as refusal:
            out.refuse(refusal)
        if values:
            out.return_(*values)
        types = tuple(map(ir.scalar_type, values))
        for node in out.ends_early:
            with out.at(node):
                out.return_(*(ir.const(scalar, 0) for scalar in types))
        return types

    def _results(self, out: Emitter, result: Value) -> list[ir.Value]:
        hint = self._function.hints.get("return", ...)
        if result is POISON or (result is None and hint in (None, ...)):
            return []
        if not out.has_forall and (result is not None or not out.diagnostics):
            raise Refusal(
                "a kernel that is launched with a grid cannot return a value",
                "Store it in an array that you pass, or write the kernel with `gb.forall` loops.",
            )
        if result is None or isinstance(result, Unusable):
            raise Refusal("this kernel does not return one kind of value on every path")
        if hint is None:
            raise Refusal("this kernel is annotated `-> None`, but returns a value")
        items = [
            part
            for item in items_of(result) or (result,)
            for part in (
                complexes.made(out, *item.items).items if isinstance(item, Complex) else [item]
            )
        ]
        for item in items:
            if not is_numeric(item):
                raise Refusal(
                    f"a kernel can return only numbers, and this is {describe(item)}",
                    "Store it in an array that you pass.",
                )
        values = [own_value(out, numeric(item)) for item in items]
        if hint is not ...:
            narrow = (getattr(item, "stored", None) for item in items)
            values = [
                out.convert(value, scalar) if scalar and not scalar.is_emulated else value
                for value, scalar in zip(values, narrow, strict=True)
            ]
        return values
