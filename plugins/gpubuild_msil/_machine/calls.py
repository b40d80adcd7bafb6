"""Finding what a call leads to: the library, a delegate's target, or a method to inline."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gpubuild import ir

from .._metadata.types import (
    OBJECT,
    ArrayType,
    Generics,
    Method,
    Named,
    Type,
    arguments_of,
    definition_of,
    name_of,
    plain_name,
)
from . import layout
from .values import (
    NULL,
    Alternatives,
    Array,
    Boxed,
    Closure,
    Delegate,
    MemoryRef,
    Receiver,
    Refusal,
    Text,
    Value,
    misuse,
)

if TYPE_CHECKING:
    from .machine import Machine

_CLOSURE = re.compile(r"(.*[+.])?(<>c|<>f__AnonymousType|_Closure\$__|[^+]*@\d)[^+]*")
"""The classes that the C#, Visual Basic and F# compilers make for lambdas."""


def call(m: Machine, method: Method, arguments: Sequence[Value]) -> Value:
    """As `Machine.call`."""
    has_this = method.signature.has_this and bool(arguments)
    if has_this and method.name == ".ctor":
        if isinstance(arguments[0], Closure) and arguments[0].type != method.owner:
            return NULL  # That of its base class.
        if method.definition is None:
            return m.store(arguments[0], construct(m, method, arguments[1:]), method.owner)
    if has_this and isinstance(this := arguments[0], Receiver):
        method = implementation(this.type, method) if _is_overridable(method) else method
        if is_default_method(method):
            return m.inline(method, arguments)
        arguments = [*this.parts, *arguments[1:]]
    if has_this and isinstance(method.owner, ArrayType):
        return _array_method(m, method, arguments)
    if (result := m.program.library.call(m, method, arguments)) is not None:
        return result
    definition = method.definition
    if definition and definition.has_body and not (has_this and definition.owner.is_interface):
        owner = definition.owner
        is_final = owner.base == "System.ValueType" or _CLOSURE.fullmatch(owner.name)
        if has_this and definition.is_virtual and not is_final:
            raise virtual_call(method)
        return m.inline(method, arguments)
    if has_this and method.name == "Invoke":
        return invoke(m, arguments[0], arguments[1:])
    raise _unavailable(m, method)


def invoke(m: Machine, delegate: Value, arguments: Sequence[Value]) -> Value:
    """As `Machine.invoke`."""

    def call_target(target: Value) -> Value:
        if isinstance(target, Delegate):
            return m.call(target.method, [*target.parts, *arguments])
        if isinstance(target, Closure) and (definition := definition_of(target.type)):
            for method in definition.methods:  # A function value of F#.
                if method.name == "Invoke" and len(method.signature.parameters) == len(arguments):
                    return m.inline(method.bind(target.type), [target, *arguments])
        raise misuse(target, "a delegate")

    return m.with_each(delegate, call_target)


def construct(m: Machine, constructor: Method, arguments: Sequence[Value]) -> Value:
    """The value of `new`."""
    type_, definition = constructor.owner, constructor.definition
    if isinstance(type_, ArrayType):
        return new_array(m, type_.element, arguments[: type_.rank])
    if len(arguments) == 2 and name_of(constructor.signature.parameters[1]) == "System.IntPtr":
        target, pointer = arguments
        if isinstance(pointer, Delegate):
            if isinstance(target, Boxed) and pointer.method.signature.has_this:
                target = m.new_place(target.type, target.parts[0], escapes=True)
            return Delegate(() if target == NULL else (target,), pointer.method)
    if (value := m.program.library.call(m, constructor, arguments)) is not None:
        return value
    if name_of(type_).endswith("Exception") or (
        definition and definition.owner.base.endswith("Exception")
    ):
        return _exception(m, type_, arguments)
    if definition is None:
        raise _unavailable(m, constructor)
    if layout.members(type_) is not None:
        place = m.new_place(type_, layout.default_of(type_))
        m.inline(constructor, [place, *arguments])
        value = m.load(place, type_)
        m.forget(place)
        return value
    if re.search(r"\+<.*>d__", name_of(type_)):
        raise Refusal("a kernel cannot use `yield` or `async`", "write a loop, or take a lambda")
    if not _CLOSURE.fullmatch(name_of(type_)):
        raise layout.unusable(type_)
    fields = [field for field in definition.owner.fields if not field.is_static]
    types = [constructor.generics.close(field.type) for field in fields]
    places = tuple(
        m.new_place(kind, layout.default_of(kind), plain_name(field.name), escapes=True)
        for field, kind in zip(fields, types, strict=True)
    )
    closure = Closure(places, type_, tuple(field.name for field in fields))
    m.inline(constructor, [closure, *arguments])
    return closure


def _exception(m: Machine, type_: Type, arguments: Sequence[Value]) -> Value:
    """An exception is only its report: its type, and the text that it was given."""
    for position, argument in enumerate(arguments):
        if isinstance(argument, Alternatives):
            before, after = arguments[:position], arguments[position + 1 :]
            return m.by_kind(argument, lambda v: _exception(m, type_, [*before, v, *after]))  # noqa: B023
    texts = [Text.of(type_), *(text for text in arguments if isinstance(text, Text))]
    parts = tuple(part for text in texts for part in text.parts)
    return Text(parts, ": ".join(text.template for text in texts))


def new_array(m: Machine, element: Type, shape: Sequence[Value]) -> Array:
    """`new T[n]`: the thread's own and zeroed, or else what CuSharp's attribute asks for."""
    array = m.new_array(element, shape, m.array_space or ir.Space.LOCAL)
    if m.array_space is ir.Space.GLOBAL:
        m.warn(
            "under CuSharp's attribute this is one array for the whole grid, and is not zeroed",
            "for an array of each thread's own, use `stackalloc` or `GpuBuild.KernelAttribute`",
        )
    elif m.array_space is None and isinstance(array.start, MemoryRef):
        m.clear(array.start)
    return array


def _array_method(m: Machine, method: Method, arguments: Sequence[Value]) -> Value:
    array = m.array(arguments[0])
    reference = m.element(array, arguments[1 : len(arguments) - (method.name == "Set")])
    if method.name == "Set":
        return m.store(reference, arguments[-1], array.element)
    return m.load(reference, array.element) if method.name == "Get" else reference


def interfaces_of(type_: Type) -> Iterator[Type]:
    """Every interface that a type declares, which includes those that they extend."""
    if definition := definition_of(type_):
        yield from definition.interfaces(Generics(arguments_of(type_)))


def implementation(type_: Type, wanted: Method) -> Method:
    """The method that a call of an interface's member, or of `object`'s, means for a type."""
    definition = definition_of(type_)
    shape = wanted.declared.close(Generics(arguments_of(wanted.owner)))
    if definition is None or layout.scalar_of(type_):
        return Method(type_, wanted.name, shape, wanted.arguments)
    own = Generics(arguments_of(type_))
    implicit = [
        method.bind(type_)
        for method in definition.methods
        if method.name == wanted.name and method.signature.close(own) == shape
    ]
    inherited = [found for face in interfaces_of(type_) for found in _explicit(face, wanted)]
    # An interface that extends another overrides it, and so lists more.
    inherited.sort(key=lambda method: -len(list(interfaces_of(method.owner))))
    if wanted.owner == OBJECT and wanted.name == "Equals":  # Every struct inherits one.
        inherited.append(Method(type_, wanted.name, shape))
    found = next(iter([*_explicit(type_, wanted), *implicit, *inherited]), wanted)
    return replace(found, arguments=wanted.arguments)


def _explicit(type_: Type, wanted: Method) -> Iterator[Method]:
    definition = definition_of(type_)
    for declaration, body in (
        definition.overrides(Generics(arguments_of(type_))) if definition else ()
    ):
        if body.definition and replace(wanted, arguments=()) == declaration:
            yield body.definition.bind(type_)


def is_default_method(method: Method) -> bool:
    """Whether a method is an interface's, and has a body."""
    definition = method.definition
    return definition is not None and definition.owner.is_interface and definition.has_body


def _is_overridable(method: Method) -> bool:
    return method.definition is None or method.definition.is_virtual


def virtual_call(method: Method) -> Refusal:
    return Refusal(
        f"`{method}` is a virtual call, which a kernel cannot make",
        "call it on a struct, directly or through a type parameter (`where T : struct, IShape`)",
    )


def _unavailable(m: Machine, method: Method) -> Refusal:
    owner, definition = method.owner, method.definition
    if isinstance(owner, Named) and owner.missing:
        return layout.unusable(owner)
    if definition and (definition.is_virtual or definition.owner.is_interface):
        return virtual_call(method)
    if definition:
        return Refusal(
            f"`{method}` is native code, which a kernel cannot call", "write it in C# instead"
        )
    if definition_of(owner) and not layout.scalar_of(owner):
        return Refusal(
            f"the assembly that defines `{owner}` has no `{method}` with these parameters",
            "build both assemblies again from the same sources",
        )
    return m.program.library.refusal(method)
