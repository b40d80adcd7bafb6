"""A kernel's parameters: the declared ones, its texture references, and its structs' pointers."""

from __future__ import annotations

import re
from dataclasses import replace

from gpubuild import ir

from .._llvm.debug import CType, DebugInformation
from .._llvm.refusals import Unsupported
from .._llvm.syntax import NAME, Module
from .memory.members import MAX_POINTERS, member_root, members_of, pointer_parameter
from .memory.pools import Pools

_MAX_BYTES = 32764
"""CUDA's limit for all of a kernel's arguments."""


def kernel_parameters(
    module: Module, debug: DebugInformation, function: str, symbol: str, pools: Pools
) -> dict[str, ir.Parameter]:
    """By the name of each in LLVM's text, or else by its `member_root`."""
    (header, body), names = module.kernels[symbol], debug.parameter_names(function)
    types = zip(module.parameters(header), debug.parameter_types(function), strict=True)
    listed = [(each, names.get(k, f"argument{k}"), own) for k, (each, own) in enumerate(types)]
    listed += () if debug.is_program else _texture_references(module, debug, body)
    declared: dict[str, ir.Parameter] = {}
    members: dict[str, ir.Parameter] = {}
    for k, (symbol, name, own) in enumerate(listed):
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
        passing = ir.Passing(bits_of=own.bits_of if isinstance(element, ir.Scalar) else None)
        declared[symbol] = replace(ir.value_parameter(name, element), passing=passing)
        for offset, member in members_of(debug, name, own):
            members[member_root(symbol, offset)] = replace(member, inside=(k, offset))
    return declared | members


def _texture_references(
    module: Module, debug: DebugInformation, body: str
) -> list[tuple[str, str, CType]]:
    """The symbol, the name and the type of each that a kernel uses, in the order of their names."""
    found = []
    for symbol in set(re.findall(f"@{NAME}", body)):
        if " global i64 undef" in module.definitions.get(symbol, ""):
            described = debug.described_variable(module.variable(symbol).description)
            if own := debug.type(debug.node(described).get("type", "")).texture_object():
                found.append((symbol, debug.full_name(described), own))
    return sorted(found, key=lambda each: each[1])
