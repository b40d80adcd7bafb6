"""A kernel's parameters: those that it declares, and one for each pointer inside a struct."""

from __future__ import annotations

from dataclasses import replace

from gpubuild import ir

from .._llvm.debug import DebugInformation
from .._llvm.refusals import Unsupported
from .members import MAX_POINTERS, member_root, members_of, pointer_parameter
from .pools import Pools

_MAX_BYTES = 32764
"""CUDA's limit for all of a kernel's arguments."""


def kernel_parameters(
    debug: DebugInformation, function: str, symbols: list[str], pools: Pools
) -> dict[str, ir.Parameter]:
    """By the name of each in LLVM's text, or else by its `member_root`."""
    names = debug.parameter_names(function)
    declared: dict[str, ir.Parameter] = {}
    members: dict[str, ir.Parameter] = {}
    for k, (symbol, own) in enumerate(zip(symbols, debug.parameter_types(function), strict=True)):
        name = names.get(k, f"argument{k}")
        if own.target is not None:
            pools.add(symbol, name, own.target)
            declared[symbol] = replace(
                pointer_parameter(name, own.target), restrict=own.is_restrict
            )
            continue
        element = own.element or ir.U8
        if element.size > _MAX_BYTES or own.pointer_count > MAX_POINTERS:
            limit = f"{_MAX_BYTES:,} bytes or {MAX_POINTERS} pointers"
            raise Unsupported(f"`{name}`, since it has more than {limit}", "Pass it in an array.")
        declared[symbol] = ir.value_parameter(name, element)
        for offset, member in members_of(debug, name, own):
            members[member_root(symbol, offset)] = replace(member, inside=(k, offset))
    return declared | members
