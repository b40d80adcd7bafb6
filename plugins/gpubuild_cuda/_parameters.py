"""A kernel's parameters: those that it declares, and one for each pointer inside a struct."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpubuild import ir

from ._debug import CType, DebugInformation
from ._syntax import Unsupported

MOST_POINTERS = 64
"""In one struct or variable. Each becomes an argument."""
_MOST_BYTES = 32764
"""CUDA's limit for all of a kernel's arguments."""


def member_root(owner: str, offset: int) -> str:
    """The name of the array that a member of a parameter or of a variable points to."""
    return f"{owner}+{offset}"


def pointer_parameter(name: str, target: CType) -> ir.Parameter:
    element = target.element or ir.U8
    return ir.pointer_parameter(name, target.as_numbers().element or element, element.alignment)


def kernel_parameters(
    debug: DebugInformation, function: str, symbols: list[str]
) -> dict[str, ir.Parameter]:
    """By the name of each in LLVM's text, or else by its `member_root`."""
    names = debug.parameter_names(function)
    declared: dict[str, ir.Parameter] = {}
    members: dict[str, ir.Parameter] = {}
    for k, (symbol, own) in enumerate(zip(symbols, debug.parameter_types(function), strict=True)):
        name = names.get(k, f"argument{k}")
        if own.target is not None:
            if own.target.points_to is not None:
                remedy = (
                    "Pass one array and offsets into it, or a struct with an array of pointers."
                )
                raise Unsupported(f"`{name}`, since its elements are pointers", remedy)
            declared[symbol] = replace(
                pointer_parameter(name, own.target), restrict=own.is_restrict
            )
            continue
        element = own.element or ir.U8
        if element.size > _MOST_BYTES or own.pointer_count > MOST_POINTERS:
            limit = f"{_MOST_BYTES:,} bytes or {MOST_POINTERS} pointers"
            raise Unsupported(f"`{name}`, since it has more than {limit}", "Pass it in an array.")
        declared[symbol] = ir.value_parameter(name, element)
        for offset, member in members_of(debug, name, own):
            members[member_root(symbol, offset)] = replace(member, inside=(k, offset))
    return declared | members


def members_of(
    debug: DebugInformation, name: str, whole: CType
) -> Iterator[tuple[int, ir.Parameter]]:
    """A parameter for each pointer in a value, after its offset."""
    for path, offset, target in whole.pointers(name):
        try:
            pointee = debug.type(target)
        except Unsupported:
            pointee = CType(None)
        yield offset, pointer_parameter(path, pointee)
