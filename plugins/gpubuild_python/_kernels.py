"""Translates one kernel: its signature, an overload for each choice of types, and its results."""

from __future__ import annotations

import ast
import functools
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

import gpubuild as gb
from gpubuild import ir
from gpubuild.plugin import Diagnostic
from gpubuild.plugin.python import (
    Signature,
    SignatureError,
    signatures,
)
from gpubuild.transforms import recursion

from ._bytecode.instructions import Span, is_generator
from ._interpreter.inlining import Inliner
from ._interpreter.row_loops import row_loops
from ._interpreter.small_loops import with_small_forms
from ._library.functions import Function, span_of
from ._limits import MAX_ATTEMPTS, MAX_STEPS
from ._parameters import Arguments, parameter
from ._values import complexes
from ._values.captures import as_record, scalar_of
from ._values.emitter import Emitter, Findings
from ._values.kinds import (
    POISON,
    Complex,
    Refusal,
    TooLarge,
    Unusable,
    Value,
    describe,
    is_array,
    items_of,
)
from ._values.numbers import is_numeric, numeric, own_value
from ._values.reads import read


def _complex_results(result: Value) -> tuple[int, ...]:
    """Where the real parts are among the numbers that a kernel returns."""
    items = enumerate(items_of(result) or (result,))
    found = [position for position, item in items if isinstance(item, Complex)]
    return tuple(position + before for before, position in enumerate(found))


def _choices_made(signature: Signature) -> Iterator[str]:
    """What tells an overload from the others, for a diagnostic."""
    for variable, kind in signature.bindings.items():
        yield f"{variable.__name__} = {scalar_of(kind) or getattr(kind, '__name__', kind)}"
    yield from (f"{leaf.name} = {leaf.kind!r}" for leaf in signature.leaves() if leaf.is_constant)


def _tells_threads_apart(out: Emitter) -> bool:
    """Whether it could matter to a kernel how many threads run it."""
    body = tuple(statement for node in out.nodes for statement in node.statements)
    return any(array.type.space is ir.Space.SHARED for array in ir.allocations(body)) or any(
        isinstance(s, ir.Atomic) or (isinstance(s, ir.Apply) and not (s.operands and ir.is_pure(s)))
        for s in ir.walk(body)
    )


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
            overloads = [
                kernel for each in self._signatures() for kernel in self._overloads_of(each)
            ]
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

    def _signatures(self) -> list[Signature]:
        code, kernel = self._code, self._kernel
        if is_generator(code):
            self._error(
                "a kernel cannot be a generator or a coroutine", "Store its values in an array."
            )
        if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
            name = code.co_varnames[code.co_argcount + code.co_kwonlyargcount]
            self._error("a kernel has only plain parameters", "Remove the `*` or `**`.", name)
        try:
            attribute = functools.partial(read, "attribute")
            found = signatures(kernel.definition, self._function.hints, kernel.notation, attribute)
        except SignatureError as error:
            self._error(error.message, error.remedy, error.parameter)
        return [] if self.diagnostics else found

    def _overloads_of(self, signature: Signature) -> Iterator[ir.Kernel | None]:
        """The overload for contiguous arrays, and next to it any for views."""
        yield (contiguous := self._overload(signature, ()))
        parameters = enumerate(contiguous.parameters if contiguous and self._kernel.strided else ())
        if layouts := [ir.layout_parameter(p, k) for k, p in parameters if p.kind == "array"]:
            yield self._overload(signature, layouts)

    def _overload(self, signature: Signature, layouts: Sequence[ir.Parameter]) -> ir.Kernel | None:
        findings, parameters, bindings = Findings(), None, signature.bindings
        for _ in range(MAX_ATTEMPTS):
            findings.settled, findings.has_new_types, placements = True, False, findings.placements
            out = self._out = Emitter(self._location, self._kernel.index, self._checked, findings)
            out.is_exact, out.is_generic = self._kernel.exact, bool(bindings)
            out.is_parallel = not {"forall", "prange"}.isdisjoint(self._code.co_names)
            out.is_parallel |= self._function.hints.get("return") is not None
            out.names_f64 = any(
                scalar_of(kind) is ir.F64 or kind in (complex, np.complex128)
                for variable in bindings
                for kind in variable.__constraints__
            )
            parameters = self._parameters(out, signature, parameters)
            arrays = [p.slots[0] for p in parameters.values() if p and p.kind == "array"]
            out.overlaps = {a: layout.slots[0] for a, layout in zip(arrays, layouts, strict=False)}
            values = Arguments(out, parameters)
            arguments = {formal.name: values.of(formal) for formal in signature.formals}
            result = Inliner(out, self._file_of).run_kernel(self._function, arguments, bindings)
            findings.row_loops |= row_loops(out)
            if out.wants_launches and not (out.is_parallel or self._kernel.block):
                findings.has_no_grid |= out.has_forall or not _tells_threads_apart(out)
            if findings.placements != placements:
                findings.samples.clear()
            elif more := out.demands.sites() - findings.widened:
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
        result = as_record(out, result)
        results = self._finish(out, result)
        found = list(out.diagnostics.values())
        if types := ", ".join(_choices_made(signature)):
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
        try:
            body = out.tree(self._kernel.recursion_depth)
        except recursion.Refused as error:
            self.diagnostics.append(
                Diagnostic("error", error.message, error.location, error.remedy)
            )
            return None
        return ir.Kernel(
            self._name,
            (*filter(None, parameters.values()), *layouts),
            with_small_forms(body, out.operations) if out.operations else body,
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
        self,
        out: Emitter,
        signature: Signature,
        earlier: Mapping[str, ir.Parameter | None] | None,
    ) -> dict[str, ir.Parameter | None]:
        """The parameters, which keep their slots from one attempt to the next."""
        parameters: dict[str, ir.Parameter | None] = {}
        for formal in signature.formals:
            for leaf in formal.leaves():
                try:
                    made = parameter(out, leaf, formal.name not in signature.chosen)
                    parameters[leaf.name] = earlier[leaf.name] if earlier else made
                except Refusal as refusal:
                    out.refuse(Refusal(refusal.message, refusal.remedy, self._place(formal.name)))
                    parameters[leaf.name] = None
        return parameters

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
        if out.positions and not out.has_forall and (result is not None or not out.diagnostics):
            raise Refusal(
                "a kernel that is launched with a grid cannot return a value",
                "Store it in an array that you pass, or write the kernel with `gb.forall` loops.",
            )
        if result is None and out.diagnostics:
            return []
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
                    "Make it a parameter, and list it after `->` in `@gb.kernel(shapes=...)`. The "
                    "call then makes it and returns it."
                    if is_array(item)
                    else "Store it in an array that you pass.",
                )
        values = [own_value(out, numeric(item)) for item in items]
        if hint is not ...:
            narrow = (getattr(item, "stored", None) for item in items)
            values = [
                out.convert(value, scalar) if scalar and not scalar.is_emulated else value
                for value, scalar in zip(values, narrow, strict=True)
            ]
        return values
