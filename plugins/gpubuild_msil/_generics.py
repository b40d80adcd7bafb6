"""The type arguments that a generic kernel is built for."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence

from ._limits import DEEPEST_TYPE, MAX_OVERLOADS
from ._machine import calls, layout
from ._machine.values import Refusal
from ._metadata.assembly import Assembly
from ._metadata.definitions import Constraints, MethodDefinition
from ._metadata.types import (
    BOOLEAN,
    DOUBLE,
    INT32,
    INT64,
    SINGLE,
    VOID,
    Generics,
    Method,
    Named,
    Type,
    arguments_of,
    definition_of,
    name_of,
)

_DEFAULT = (INT32, INT64, SINGLE, DOUBLE)
_FLOATS_ONLY = re.compile(r"I(Binary)?FloatingPoint.*|I\w+Functions")
_UNORDERED = re.compile(
    r"INumberBase|ISignedNumber|I\w+Identity|"
    r"I(Addition|Subtraction|Multiply|Division|Equality|UnaryNegation|UnaryPlus)Operators"
)


def instances(
    definition: MethodDefinition, names: Sequence[str] | None
) -> Iterator[tuple[str, Method]]:
    """Each instance of a kernel, with what its name needs if the arguments cannot tell them apart.

    `names` are the types of `For`.
    """
    split = len(definition.owner.generic_parameters)
    parameters = [*definition.owner.generic_parameters, *definition.generic_parameters]
    if not parameters:
        if names is not None:
            raise Refusal("`For` is given, but the kernel is not generic", "remove it")
        yield "", definition.bind()
        return
    if names is not None and not (
        isinstance(names, tuple) and all(isinstance(n, str) for n in names)
    ):
        raise Refusal("`For` must list types", "write `For = [typeof(float), typeof(double)]`")
    candidates = _DEFAULT if names is None else [_parse(n, definition.assembly) for n in names]
    candidates = list(dict.fromkeys(candidates))
    if len(candidates) ** len(parameters) > MAX_OVERLOADS**2:
        raise Refusal("the kernel has too many type parameters", "call it from plainer kernels")
    chosen = [
        types
        for types in itertools.product(candidates, repeat=len(parameters))
        if all(
            _meets(type_, parameter, Generics(types[:split], types[split:]))
            for type_, parameter in zip(types, parameters, strict=True)
        )
    ]
    unused = [type_ for type_ in candidates if not any(type_ in types for types in chosen)]
    if not chosen or (names is not None and unused):
        listed = ", ".join(f"`{type_}`" for type_ in unused)
        raise Refusal(
            f"the kernel's constraints are not met by {listed}",
            "list the types to build it for: `[Kernel(For = [typeof(Half), typeof(MyStruct)])]`",
        )
    if len(chosen) > MAX_OVERLOADS:
        message = f"the kernel has {len(chosen):,} overloads, and at most {MAX_OVERLOADS} are built"
        raise Refusal(message, "list fewer types in `For`")
    hidden = [k for k in range(len(parameters)) if _is_hidden(definition, k, split, chosen[0])]
    for types in chosen:
        owner = Named(definition.owner.name, types[:split], definition.owner)
        suffix = f"<{','.join(str(types[k]) for k in hidden)}>" if hidden else ""
        yield suffix, definition.bind(owner, types[split:])


def _is_hidden(
    method: MethodDefinition, position: int, split: int, types: tuple[Type, ...]
) -> bool:
    """Whether a type parameter has no bearing on the types of the kernel's parameters."""
    changed = (*types[:position], VOID, *types[position + 1 :])
    before, after = (
        method.signature.close(Generics(each[:split], each[split:])).parameters
        for each in (types, changed)
    )
    return before == after


def _meets(type_: Type, parameter: Constraints, generics: Generics) -> bool:
    if parameter.needs_class:
        return False
    return all(_implements(type_, generics.close(wanted)) for wanted in parameter.types)


def _implements(type_: Type, wanted: Type) -> bool:
    name, scalar = name_of(wanted), layout.scalar_of(type_)
    if name in ("System.ValueType", "System.Object") or type_ == wanted:
        return True
    if definition := definition_of(type_):
        return name == definition.base or wanted in calls.interfaces_of(type_)
    if not name.startswith(("System.I", "System.Numerics.I")):
        return False
    interface = name.rpartition(".")[2].partition("`")[0]
    # A number's operators are on its own type, apart from the count of a shift and a comparison.
    first, *others = arguments_of(wanted) or (type_,)
    if first != type_ or any(other not in (type_, INT32, BOOLEAN) for other in others):
        return False
    if scalar is None:
        is_complex = name_of(type_) == "System.Numerics.Complex"
        return interface == "IEquatable" or (is_complex and bool(_UNORDERED.fullmatch(interface)))
    if name.startswith("System.Numerics.") and _FLOATS_ONLY.fullmatch(interface):
        return scalar.is_float
    if interface in ("IBinaryInteger", "IShiftOperators"):
        return scalar.is_integer
    if interface in ("ISignedNumber", "IUnsignedNumber"):
        return (scalar.is_signed or scalar.is_float) == (interface == "ISignedNumber")
    return interface != "IDisposable"


def _parse(text: str, assembly: Assembly) -> Type:
    """A type from its name in an attribute: "Name`1[[Argument, Home]], Home, Version=1.0"."""
    name, arguments, depth, start, rest = text, [], 0, 0, ""
    for position, character in enumerate(text):
        if depth == 0 and character in "[,":
            name = name[:position]
            if character == ",":
                rest = text[position + 1 :]
                break
        depth += (character == "[") - (character == "]")
        if depth > 2 * DEEPEST_TYPE:
            raise Refusal(f"a type in `For` nests more than {DEEPEST_TYPE} deep", "simplify it")
        if (character == "[" and depth == 1) or (character in ",]" and depth == (character == ",")):
            if character != "[":
                inner = text[start:position].strip()
                arguments.append(_parse(inner[1:-1] if inner[:1] == "[" else inner, assembly))
            start = position + 1
    home = rest.partition(",")[0].strip() or None
    found = assembly.named(name.strip(), home)
    return Named(found.name, tuple(arguments), found.definition, found.missing)
