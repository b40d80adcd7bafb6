"""Reads what `ship` is told, and lists the combinations of types and constants that it asks for."""

from __future__ import annotations

import inspect
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gpubuild_runtime import ArgumentError

from ._types import NUMBERS, OPTIONS, spelled

MAX_COMBINATIONS = 2048
_TYPE = re.compile(r"(\*?)(\w+)(?::(1|16))?")


@dataclass(frozen=True)
class Combination:
    """One overload to build."""

    types: Mapping[str, str]
    """Of the parameters that a launch gives a value, such as "*fp16" or "i32"."""
    hints: tuple[Mapping[str, int], ...]
    """Each way to read the declared hints: an integer is usually 1, or a multiple of 16."""
    values: Mapping[str, Any]
    """The `constexpr` parameters, the pointers that are None, and the compiler's options."""
    declared: tuple[tuple[str, Any], ...]
    """The choices among `ship`'s alternatives that it stands for, whatever its configuration."""

    @property
    def constants(self) -> dict[str, Any]:
        """What the manifest knows it by."""
        return {**self.types, **{name: spelled(value) for name, value in self.values.items()}}


def is_constexpr(parameter: inspect.Parameter) -> bool:
    """As Triton decides it, by the annotation's text."""
    return "constexpr" in str(parameter.annotation)


def without_defaults(values: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Values without the compiler's options that say nothing, so that equal launches look equal."""
    return {
        name: value
        for name, value in values.items()
        if name in parameters or name not in OPTIONS or value not in (None, OPTIONS[name])
    }


def combinations(
    parameters: Mapping[str, inspect.Parameter],
    declared: Mapping[str, Any],
    configurations: Sequence[Mapping[str, Any]],
) -> list[Combination]:
    """All that one `ship` asks for, with each of `autotune`'s configurations."""
    if unknown := [name for name in declared if name not in parameters and name not in OPTIONS]:
        raise ArgumentError(f"it has no parameter {unknown[0]!r}, but {', '.join(parameters)}")
    tuned = {name for configuration in configurations for name in configuration}
    choices: dict[str, list[Any]] = {}
    hints: dict[str, list[int]] = {}
    same: dict[str, str] = {}
    for name in dict.fromkeys([*parameters, *declared]):
        parameter = parameters.get(name)
        if parameter is None or is_constexpr(parameter):
            if name in tuned and name in declared:
                raise ArgumentError(f"{name} is set by its autotune configurations: leave it out")
            if name not in tuned:
                choices[name] = _constants(name, declared, parameter)
        elif isinstance(text := _text(parameter, declared), str) and text in parameters:
            same[name] = text
        else:
            choices[name], hints[name] = _types(name, text)
    for name, other in same.items():
        if other not in hints:
            raise ArgumentError(f"{name} is to have the type of {other}, which is given no type")
    count = math.prod(map(len, choices.values())) * max(len(configurations), 1)
    if count > MAX_COMBINATIONS:
        raise ArgumentError(
            f"it asks for {count:,} combinations, and the limit is {MAX_COMBINATIONS:,}. A "
            'parameter can take the type of another, as in y="x", and `ship` can be stacked'
        )
    hinted = tuple(_product({name: found for name, found in hints.items() if found}))
    found = []
    for chosen, configuration in itertools.product(_product(choices), configurations or [{}]):
        given = {**chosen, **{name: chosen[other] for name, other in same.items()}}
        typed = [n for n in parameters if (n in hints or n in same) and given[n] is not None]
        defaults = {n: p.default for n, p in parameters.items() if p.default is not p.empty}
        values = {n: v for n, v in {**defaults, **given, **configuration}.items() if n not in typed}
        if missing := [n for n in parameters if n not in typed and n not in values]:
            raise ArgumentError(f"one of its autotune configurations lacks {missing[0]}")
        values = without_defaults(
            {n: values[n] for n in parameters if n in values} | values, parameters
        )
        picked = tuple((name, spelled(value)) for name, value in chosen.items())
        found.append(Combination({n: given[n] for n in typed}, hinted, values, picked))
    return found


def _product(choices: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*choices.values()):
        yield dict(zip(choices, values, strict=True))


def _constants(
    name: str, declared: Mapping[str, Any], parameter: inspect.Parameter | None
) -> list[Any]:
    """A constant's values. A list or a range gives several; a tuple is one."""
    if name in declared:
        given = declared[name]
        values = list(given) if isinstance(given, list | range) else [given]
    else:
        values = (
            [] if parameter is None or parameter.default is parameter.empty else [parameter.default]
        )
    if not values:
        raise ArgumentError(
            f"{name} is a constexpr, so `ship` must list the values that launches and heuristics "
            f"give it, as in {name}=[...]"
        )
    try:
        return list({repr(spelled(value)): value for value in values}.values())
    except TypeError as error:
        raise ArgumentError(f"{name}: {error}") from None


def _text(parameter: inspect.Parameter, declared: Mapping[str, Any]) -> Any:
    """What is said of a parameter's type: by `ship`, or by an annotation such as `tl.int64`."""
    if parameter.name in declared:
        return declared[parameter.name]
    annotated = str(parameter.annotation).rpartition(".")[2]
    for name, number in NUMBERS.items():
        if annotated in (name, number.attribute):
            return name
    raise ArgumentError(
        f'`ship` must give the type of {parameter.name}, as in {parameter.name}="*fp32" for an '
        f'array or {parameter.name}="i32" for a number'
    )


def _types(name: str, given: Any) -> tuple[list[str | None], list[int]]:
    """The alternatives in a text such as "*fp16|*bf16|None", and the hints in "i32:1|i32:16"."""
    parts = given if isinstance(given, list) else str(given).split("|")
    types: list[str | None] = []
    hints = []
    for part in (str(part).strip() for part in parts):
        if part == "None":
            types.append(None)
            continue
        found = _TYPE.fullmatch(part)
        number = found and {"u1": "i1"}.get(found[2], found[2])
        if not found or number not in NUMBERS:
            raise ArgumentError(
                f"{name} cannot have the type {part!r}. The types are {', '.join(NUMBERS)}, each "
                'also after "*" for an array, and None; tuples and tensor descriptors are not taken'
            )
        scalar = NUMBERS[number].scalar
        if not found[1] and scalar.is_emulated:
            raise ArgumentError(f"{name} cannot be a {number} number: pass it as fp32")
        if found[3] and not (scalar.is_integer if not found[1] else found[3] == "16"):
            raise ArgumentError(f"{name} cannot have the hint in {part!r}: it is for integers")
        types.append(found[1] + number)
        hints += [int(found[3])] if found[3] and not found[1] else []
    if len({each[0] == "*" for each in types if each}) > 1 or not types:
        raise ArgumentError(f"{name} must be either an array or a number, unlike {given!r}")
    return list(dict.fromkeys(types)), list(dict.fromkeys(hints))
