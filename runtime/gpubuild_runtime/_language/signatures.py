"""What a Python kernel's annotations say that it takes, for the compiler and the simulator alike.

A kernel has an overload for each choice of a `TypeVar`'s types, a `Literal`'s values and a union's
sides. A bundle, which is a tuple or a class that holds more than numbers, is taken apart into one
parameter for each member.
"""

from __future__ import annotations

import dataclasses
import enum
import itertools
import json
import math
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from types import FunctionType, NoneType, UnionType
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from .._format.datatypes import DataType, Record, Scalar, leaves
from .._format.passing import Passing, Step
from .._format.shapes import Shapes
from .layouts import field_names
from .names import RANKS

MAX_OVERLOADS = 256
_MAX_DEPTH = 16
Bindings: TypeAlias = Mapping[TypeVar, Any]


class SignatureError(Exception):
    """A mistake in a kernel's parameter, or in its options if that is None."""

    def __init__(self, parameter: str | None, message: str, remedy: str = "") -> None:
        super().__init__(message)
        self.parameter, self.message, self.remedy = parameter, message, remedy


@dataclass(frozen=True)
class Formal:
    """A parameter, or a member of one, as one overload has it."""

    name: str
    kind: Any
    """The type of a value or of an array's elements, a bundle's class, or a constant itself."""
    passing: Passing
    rank: int = 0
    members: tuple[Formal, ...] = ()
    default: str | None = None
    """The default of the whole parameter, as JSON text."""

    @property
    def is_constant(self) -> bool:
        return self.passing.constant is not None

    def leaves(self) -> Iterator[Formal]:
        """The parameters of the compiled code that it stands for."""
        if not self.members:
            yield self
        for member in self.members:
            yield from member.leaves()

    def map(self, change: Callable[[Formal], Formal]) -> Formal:
        """It with each leaf changed."""
        members = tuple(member.map(change) for member in self.members)
        return replace(self, members=members) if members else change(self)


class Signature(NamedTuple):
    """One overload."""

    formals: tuple[Formal, ...]
    bindings: Bindings
    chosen: frozenset[str]
    """The parameters that other overloads have in another form."""

    def leaves(self) -> Iterator[Formal]:
        return (leaf for formal in self.formals for leaf in formal.leaves())


class Unannotated:
    """The `kind` of a parameter that has no annotation."""


def plain(hint: Any, bindings: Bindings) -> Any:
    """An annotation without its aliases and wrappers, and with a type variable's present type."""
    if isinstance(hint, type):
        return hint
    if isinstance(hint, TypeVar):
        return bindings.get(hint, hint)
    if type(hint).__name__ == "TypeAliasType":
        return plain(hint.__value__, bindings)
    if typing.get_origin(hint) in (typing.Annotated, typing.Final):
        return plain(typing.get_args(hint)[0], bindings)
    return hint


def as_passed(kind: DataType) -> DataType:
    """The type in which a value enters or leaves a kernel. An emulated float does as an f32."""
    if isinstance(kind, Scalar):
        return kind.compute if kind.is_emulated else kind
    if not any(leaf.type.is_emulated for leaf in leaves(kind)):
        return kind
    fields = [replace(field, type=as_passed(field.type)) for field in kind.fields]
    whole = Record.with_c_layout(
        kind.name,
        [(f.name, Record("", (), f.type.size * (f.count or 1), f.type.alignment)) for f in fields],
    )
    placed = (replace(f, offset=p.offset) for f, p in zip(fields, whole.fields, strict=True))
    return replace(whole, fields=tuple(placed))


def parameter_names(function: FunctionType) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def signatures(
    function: FunctionType,
    hints: Mapping[str, Any],
    shapes: str | None,
    attribute: Callable[[Any, str], Any] = getattr,
) -> list[Signature]:
    """A kernel's overloads. `attribute` reads a default's field. Raises `SignatureError`."""
    names = parameter_names(function)
    positional = reversed(names[: function.__code__.co_argcount])
    defaults = dict(zip(positional, reversed(function.__defaults__ or ()), strict=False))
    defaults |= function.__kwdefaults__ or {}

    def choices_with(bindings: Bindings) -> dict[str, list[Formal]]:
        return {n: _formals(n, hints.get(n, Unannotated), bindings, Passing(), 0) for n in names}

    variables = _variables(unbound := choices_with({}))
    _require_few(None, [*variables.values(), *unbound.values()])
    found: dict[object, Signature] = {}
    for types in itertools.product(*variables.values()):
        choices = choices_with(bindings := dict(zip(variables, types, strict=True)))
        outputs = _with_shapes(choices, shapes) if shapes is not None else ()
        for name, value in defaults.items():
            if name not in outputs or not (value is None or value is ...):
                choices[name] = _with_default(choices[name], value, attribute)
        chosen = frozenset(name for name in names if choices[name][1:])
        _require_few(None, [*variables.values(), *choices.values()])
        for formals in itertools.product(*choices.values()):
            signature = Signature(formals, bindings, chosen)
            # Types that only an absent array has make no difference.
            key = ((f.name, f.rank, f.passing.constant or id(f.kind)) for f in signature.leaves())
            found.setdefault(tuple(key), signature)
    return [*found.values()]


def _variables(choices: Mapping[str, Sequence[Formal]]) -> dict[TypeVar, list[Any]]:
    """The type variables of some parameters, each with its types."""
    variables = {}
    for name, formals in choices.items():
        for kind in (leaf.kind for formal in formals for leaf in formal.leaves()):
            if not isinstance(kind, TypeVar):
                continue
            if not kind.__constraints__:
                raise SignatureError(
                    name,
                    f"`{kind.__name__}` does not say which types to build the kernel for",
                    f'List them: `TypeVar("{kind.__name__}", gb.f32, gb.f64)`.',
                )
            variables[kind] = [*dict.fromkeys(kind.__constraints__)]
    return variables


def _require_few(parameter: str | None, choices: Sequence[Sequence[object]]) -> None:
    if (count := math.prod(map(len, choices))) > MAX_OVERLOADS:
        raise SignatureError(
            parameter,
            f"this kernel has {count:,} overloads, and at most {MAX_OVERLOADS} are built",
            "List fewer types or values, or make fewer parameters optional.",
        )


def _formals(name: str, hint: Any, bindings: Bindings, way: Passing, depth: int) -> list[Formal]:
    """The choices for one parameter or member."""
    hint, owner = plain(hint, bindings), way.owner or name
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if depth > _MAX_DEPTH:
        raise SignatureError(
            owner,
            f"the type of `{owner}` holds itself, or is nested more than {_MAX_DEPTH} deep",
            "Keep an index into an array.",
        )
    if origin in (typing.Union, UnionType):
        return [f for each in arguments for f in _formals(name, each, bindings, way, depth)]
    if hint is None or hint is NoneType or origin is typing.Literal:
        return [_constant(name, value, way) for value in arguments or [None]]
    if origin in RANKS:
        return [Formal(name, plain(arguments[0], bindings), way, RANKS[origin])]
    if not is_bundle(hint):
        return [Formal(name, hint, way)]
    kind = origin or hint
    if kind is tuple:
        if not arguments or ... in arguments:
            raise SignatureError(
                owner,
                f"the annotation of `{name}` does not say how long the tuple is",
                "Give each item's type, as in `tuple[int, int]`, or take an array.",
            )
        types = arguments
        steps = [Step(k, len(types)) for k in range(len(types))]
    else:
        fields, given = field_hints(kind), [plain(each, bindings) for each in arguments]
        own_types = zip(getattr(kind, "__parameters__", ()), given, strict=False)
        bindings = {**bindings, **dict(own_types)}
        types = tuple(fields.values())
        steps = [Step(k, tuple(fields)) for k in range(len(types))]
    choices = [
        _formals(f"{name}{step}", own, bindings, Passing(owner, (*way.path, step)), depth + 1)
        for step, own in zip(steps, types, strict=True)
    ]
    _require_few(owner, choices)
    return [Formal(name, kind, way, members=members) for members in itertools.product(*choices)]


def _constant(name: str, value: Any, way: Passing) -> Formal:
    text = value.value if isinstance(value, enum.Enum) else value
    if not isinstance(text := _python_number(text), int | str | None):
        raise SignatureError(
            way.owner or name,
            f"the `Literal` of `{name}` lists {value!r}, and can list integers, bools and strings",
            "Make the parameter a number, or make the kernel in a factory.",
        )
    value = value if isinstance(value, enum.Enum) else text
    return Formal(name, value, replace(way, constant=json.dumps(text)))


def _python_number(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def field_hints(kind: Any) -> dict[str, Any]:
    """The annotation of each field of a NamedTuple class or a dataclass; of others, nothing."""
    if not (names := field_names(kind)):
        return {}
    try:
        hints = typing.get_type_hints(kind)
    except Exception as error:  # It is reported as the annotation of each.
        return dict.fromkeys(names, error)
    return {name: hints.get(name, Unannotated) for name in names}


def is_bundle(hint: Any) -> bool:
    """Whether an annotation is a tuple, or a class with a field that no record could have."""
    pending, seen = [hint], set()
    while pending:
        kind = plain(pending.pop(), {})
        origin = typing.get_origin(kind)
        if kind is tuple or origin is tuple or (origin and field_names(origin)):
            return True
        if kind is not hint and (origin or isinstance(kind, TypeVar)):
            return True
        if id(kind) not in seen:
            seen.add(id(kind))
            pending += field_hints(kind).values()
    return False


def _with_shapes(choices: dict[str, list[Formal]], text: str) -> tuple[str, ...]:
    """Give each array among the choices its group, and name the outputs, which are never None."""
    arrays = {
        (leaf.name, leaf.rank): leaf.passing.owner
        for formals in choices.values()
        for formal in sorted(formals, key=lambda f: -sum(a.rank > 0 for a in f.leaves()))
        for leaf in formal.leaves()
        if leaf.rank
    }
    try:
        shapes = Shapes.of(text, [*arrays])
    except ValueError as error:
        raise SignatureError(None, f"`shapes` does not fit this kernel: {error}") from None
    for (name, _), owner in arrays.items():
        if owner and name in shapes.outputs:
            raise SignatureError(
                owner,
                f"`{name}` comes after `->` in `shapes`, and a member cannot be an output",
                "Make it a parameter of its own, or put its group before `->`.",
            )

    def shaped(leaf: Formal) -> Formal:
        if not leaf.rank:
            return leaf
        group, is_output = shapes.groups[leaf.name], leaf.name in shapes.outputs
        return replace(leaf, passing=replace(leaf.passing, shape=group, output=is_output))

    for name, formals in choices.items():
        choices[name] = [f.map(shaped) for f in formals if f.rank or name not in shapes.outputs]
    return shapes.outputs


def _with_default(
    choices: list[Formal], value: Any, attribute: Callable[[Any, str], Any]
) -> list[Formal]:
    name, data = choices[0].name, _as_data(value, attribute)
    if not any(_takes(formal, data) for formal in choices):
        is_required = data is None and len(choices) == 1
        raise SignatureError(
            name,
            f"the default of `{name}` does not fit its annotation",
            "Add `| None` to the annotation."
            if is_required
            else "A default is None, a number, a `Literal`'s value, or a tuple or record of those.",
        )
    text = json.dumps(data)
    return [formal.map(lambda leaf: replace(leaf, default=text)) for formal in choices]


def _as_data(value: Any, attribute: Callable[[Any, str], Any]) -> Any:
    """A default as JSON would hold it, as far as it can."""
    value = _python_number(value.value if isinstance(value, enum.Enum) else value)
    if dataclasses.is_dataclass(value):
        value = tuple(attribute(value, name) for name in field_names(type(value)))
    elif isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    if isinstance(value, tuple):
        return [_as_data(item, attribute) for item in value]
    return value if isinstance(value, int | float | str | None) else ...


def _takes(formal: Formal, data: Any) -> bool:
    """Whether a default has a parameter's form. A number's range is checked with its type."""
    if formal.is_constant:
        return isinstance(data, int | str | None) and json.dumps(data) == formal.passing.constant
    fields = field_hints(formal.kind).values()
    members = formal.members or [Formal("", kind, formal.passing) for kind in fields]
    if formal.kind in (complex, np.complex64, np.complex128) and not formal.rank:
        return isinstance(data, int | float | dict)
    if isinstance(data, list) and not formal.rank:
        return len(data) == len(members) and all(map(_takes, members, data))
    return isinstance(data, int | float) and not (members or formal.rank)
