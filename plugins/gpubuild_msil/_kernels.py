"""Translating one kernel, with its overloads, its parameters and its results."""

from __future__ import annotations

import contextlib
import functools
import json
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from gpubuild import ir
from gpubuild.analysis.shapes import equal_slots
from gpubuild.plugin import Diagnostic, SourceError
from gpubuild.transforms import recursion
from gpubuild.transforms.cloning import substitute

from . import _declarations, _generics
from ._discovery import CUSHARP, OURS, Request
from ._interlocked import with_fences
from ._limits import MAX_STEPS
from ._machine import layout
from ._machine.control.flow import PathEnded
from ._machine.machine import Machine
from ._machine.program import Program
from ._machine.recovery import Recovery
from ._machine.sizing import Inconclusive, Sizer
from ._machine.values import (
    POISON,
    Array,
    MemoryRef,
    Refusal,
    Site,
    Struct,
    TooLarge,
    Value,
    number,
)
from ._metadata.blob import Damaged
from ._metadata.types import VOID, ArrayType, Method, PointerType, Type, arguments_of, name_of

_SHARED = 3
"""CuSharp's `ArrayMemoryLocation.SHARED`."""


@dataclass
class _Findings:
    """What one attempt at a kernel leaves for the next, as `Machine` describes them."""

    addressed: set[Hashable] = field(default_factory=set)
    recursive: set[tuple[Site, Method]] = field(default_factory=set)

    def count(self) -> int:
        return len(self.addressed) + len(self.recursive)


def translate(
    request: Request, program: Program, lines_of: Callable[[str], list[str]]
) -> tuple[list[ir.Kernel], list[Diagnostic]]:
    """A kernel's overloads, and what is wrong with them."""
    definition = request.method
    start = next(iter(program.locations(definition.bind(), None).values()))
    location, doc = _declarations.find(request.name.rpartition(".")[2], start, lines_of(start.path))
    attribute = definition.attribute(OURS)
    options = attribute.named if attribute else {}
    kernels, diagnostics = [], []
    try:
        if not definition.is_static or not definition.has_body or "<" in request.name:
            raise Refusal(
                "a kernel must be a static method with a body",
                "declare it as `public static void` in a class",
            )
        template = ir.Kernel(
            request.name,
            (),
            (),
            location,
            block=_block(options.get("Block")),
            exact=bool(options.get("Exact")),
            doc=doc,
        )
        depth = _depth(options.get("RecursionDepth", recursion.DEFAULT_DEPTH))
        for suffix, method in _generics.instances(definition, options.get("For")):
            kernel, found = _overload(
                program, method, replace(template, name=request.name + suffix), depth
            )
            kernels += [_with_shapes(kernel, options.get("Shapes"))] if kernel else []
            diagnostics += found
    except Refusal as refusal:
        raise SourceError(refusal.message, location, refusal.remedy) from None
    return kernels, diagnostics


def _with_shapes(kernel: ir.Kernel, text: object) -> ir.Kernel:
    """A kernel whose launches check its `Shapes`, and whose code relies on that."""
    if text is None:
        return kernel
    arrays = [(p.name, len(p.extents)) for p in kernel.parameters if p.kind == "array"]
    try:
        shapes = ir.Shapes.of(text, arrays)
    except ValueError as error:
        remedy = 'give each array a group, in order, as in `Shapes = "(m,n),(n)->(m)"`'
        raise Refusal(f"`Shapes` does not fit this kernel: {error}", remedy) from None
    parameters = tuple(
        replace(
            p, passing=ir.Passing(shape=shapes.groups.get(p.name), output=p.name in shapes.outputs)
        )
        for p in kernel.parameters
    )
    body = substitute(kernel.body, equal_slots(parameters))
    return replace(kernel, parameters=parameters, body=body)


def _block(given: Any) -> tuple[int, int, int] | None:
    if given is None:
        return None
    sizes = given if isinstance(given, tuple) else ()
    if not 1 <= len(sizes) <= 3 or not all(isinstance(n, int) and n > 0 for n in sizes):
        raise Refusal("`Block` must be one to three positive sizes", "write `Block = [16, 16]`")
    x, y, z, *_ = *sizes, 1, 1
    return x, y, z


def _depth(given: object) -> int:
    if not isinstance(given, int) or not 0 < given <= recursion.MAX_DEPTH:
        raise Refusal(
            f"`RecursionDepth` must be from 1 to {recursion.MAX_DEPTH:,}",
            "give the most calls of one method that a thread may be in at once",
        )
    return given


def _overload(
    program: Program, method: Method, template: ir.Kernel, depth: int
) -> tuple[ir.Kernel | None, list[Diagnostic]]:
    """One overload, unless it has errors, and what there is to say about it."""
    findings = _Findings()
    while True:
        known = findings.count()
        kernel, diagnostics = _attempt(program, method, template, depth, findings)
        if kernel or findings.count() == known:
            return kernel, diagnostics


def _attempt(
    program: Program, method: Method, template: ir.Kernel, depth: int, findings: _Findings
) -> tuple[ir.Kernel | None, list[Diagnostic]]:
    """Translate with what is known so far. It fails if it has to add to that."""
    location, result = template.location, method.signature.result

    def measure() -> None:
        with contextlib.suppress(Inconclusive, SourceError):
            _interpret(Sizer(program, location), method, findings)

    m = Machine(program, location)
    m.on_many_calls = functools.cache(measure)
    kernel, errors = None, []
    try:
        parameters = _interpret(m, method, findings)
        graph = m.graph()
        recursion.lower_recursion(graph, m.calls, depth, "the kernel's `RecursionDepth`")
        kernel = replace(
            template,
            parameters=parameters,
            body=ir.structurise(graph, location),
            results=m.results,
            returns_tuple=result != VOID and not (layout.scalar_of(result) or _is_complex(result)),
            complex_results=tuple(k for k, t in enumerate(_number_types(result)) if _is_complex(t)),
            lenient_barriers=m.uses_cusharp,
        )
        kernel = with_fences(kernel, m.interlocked)
    except recursion.Refused as error:
        remedy = error.remedy[0].lower() + error.remedy[1:].rstrip(".")
        errors = [Diagnostic("error", error.message, error.location, remedy)]
    except TooLarge:
        message = f"the kernel has more than {MAX_STEPS:,} instructions once its calls are inlined"
        remedy = "call large methods from fewer places, such as from one loop"
        errors = [Diagnostic("error", message, location, remedy)]
    except RecursionError:
        message = "the kernel's statements, calls or values are nested too deeply"
        remedy = "flatten them, as with an early `return` in place of an `if` around the rest"
        errors = [Diagnostic("error", message, location, remedy)]
    except SourceError as error:
        recovery = Recovery(program, location)
        with contextlib.suppress(TooLarge, Damaged, RecursionError):
            _interpret(recovery, method, findings)
        errors = list(dict.fromkeys([error.diagnostic, *recovery.errors.values()]))
    warnings = [Diagnostic("warning", w.message, at, w.remedy) for at, w in m.warnings.items()]
    return kernel, errors + warnings


def _interpret(m: Machine, method: Method, findings: _Findings) -> tuple[ir.Parameter, ...]:
    """Run through a kernel, and give its parameters."""
    definition, result = method.definition, method.signature.result
    assert definition is not None
    m.addressed, m.recursive = findings.addressed, findings.recursive
    if cusharp := definition.attribute(CUSHARP):
        m.array_space = ir.Space.SHARED if _SHARED in cusharp.positional else ir.Space.GLOBAL
        m.uses_cusharp = True
    parameters = []
    arguments: list[Value] = []
    for position, type_ in enumerate(method.signature.parameters):
        name = definition.parameter_names[position]
        try:
            parameter, argument = _parameter(m, name, type_, definition.is_input(position))
        except Refusal as refusal:
            m.refuse(Refusal(f"the parameter `{name}`: {refusal.message}", refusal.remedy))
            arguments.append(POISON)
        else:
            default = (
                definition.default(position) if isinstance(parameter.type, ir.Scalar) else None
            )
            if default is not None:
                parameter = replace(parameter, default=json.dumps(default))
            parameters.append(parameter)
            arguments.append(argument)
            m.joiner.arguments.update(parameter.slots)
    try:
        m.results = _results(result)
    except Refusal as refusal:
        m.refuse(refusal)
    try:
        returned = m.inline(method, arguments)
        if m.results:
            m.builder.return_(*map(m.convert, _numbers(returned), m.results))
    except Refusal as refusal:
        m.refuse(refusal)
    except PathEnded:
        pass
    return tuple(parameters)


def _numbers(value: Value) -> Iterator[ir.Value]:
    """The numbers of a result, without any padding."""
    if not isinstance(value, Struct):
        yield number(value)
        return
    for part in value.parts[: len(layout.members(value.type) or ())]:
        yield from _numbers(part)


def _is_complex(type_: Type) -> bool:
    return name_of(type_) == "System.Numerics.Complex"


def _number_types(type_: Type) -> list[Type]:
    """The type of each number of a result. A `Complex` stands in the place of its real part."""
    if (members := layout.members(type_)) is None:
        return [type_]
    types = [each for member in members for each in _number_types(member.type)]
    return [type_, *types[1:]] if _is_complex(type_) else types


def _results(result: Type) -> tuple[ir.Scalar, ...]:
    if result == VOID:
        return ()
    if not layout.is_value_type(result) or name_of(result) in layout.SPANS:
        raise Refusal(
            f"a kernel cannot return a `{result}`",
            "return numbers, or write to an array that is a parameter",
        )
    return tuple(leaf.type for leaf in ir.leaves(layout.datatype_of(result)))


def _parameter(m: Machine, name: str, type_: Type, is_input: bool) -> tuple[ir.Parameter, Value]:
    """A kernel's parameter, and the argument that the method sees for it."""
    if isinstance(type_, PointerType):
        if not is_input:
            raise Refusal(
                "a kernel cannot take a `ref`, an `out` or a pointer",
                f"take a `{type_.target}[]`, or return the value from a kernel with `Gpu.ForAll`",
            )
        parameter, value = _parameter(m, name, type_.target, False)
        return parameter, m.new_place(type_.target, value, name)
    if isinstance(type_, ArrayType) or name_of(type_) in layout.SPANS:
        element = type_.element if isinstance(type_, ArrayType) else arguments_of(type_)[0]
        rank = type_.rank if isinstance(type_, ArrayType) else 1
        parameter = ir.array_parameter(name, layout.datatype_of(element), rank)
        base, *shape = parameter.slots
        return parameter, Array.of(element, MemoryRef.to(base), *shape)
    layout.require_few_fields(type_)
    parameter = ir.value_parameter(name, layout.datatype_of(type_))
    slots = iter(parameter.slots)

    def assemble(part: Type) -> Value:
        if layout.scalar_of(part):
            return m.widen(next(slots))
        fields = [assemble(member.type) for member in layout.members(part) or ()]
        return Struct(
            (*fields, *(layout.default_of(word) for _, word in layout.padding(part))), part
        )

    return parameter, assemble(type_)
