"""The pointers inside structs and variables, each of which becomes a parameter."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from gpubuild import ir

from ..._llvm.debug import CType, DebugInformation
from ..._llvm.refusals import Unsupported

MAX_POINTERS = 64
"""In one struct or variable. Each becomes an argument."""


def member_root(owner: str, offset: int) -> str:
    """The name of the array that a member of a parameter or of a variable points to."""
    return f"{owner}+{offset}"


def pointer_parameter(name: str, target: CType) -> ir.Parameter:
    element = target.element or ir.U8
    made = ir.pointer_parameter(name, target.as_numbers().element or element, element.alignment)
    return replace(made, passing=ir.Passing(bits_of=target.bits_of))


def members_of(
    debug: DebugInformation, name: str, whole: CType
) -> Iterator[tuple[int, ir.Parameter]]:
    """A parameter for each pointer in a value, after its offset."""
    for path, offset, target in whole.pointers(name):
        yield offset, pointer_parameter(path, pointee(debug, target))


def pointee(debug: DebugInformation, node: str) -> CType:
    """What a member points to. A type that kernels cannot use counts as `void`."""
    try:
        return debug.type(node)
    except Unsupported:
        return CType(None)
