"""The pointers in an array's elements, as in a `float**`, which are indices into other arguments.

An address means nothing to a device that a launch copies its arrays to. So each member that is a
pointer has a pool, which is one more argument, and holds the position in that of what it points to.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

from gpubuild import ir

from ..._llvm.debug import CType, DebugInformation
from .members import MAX_POINTERS, member_root, pointee, pointer_parameter
from .provenance import ANYWHERE, Provenance


class Pool(NamedTuple):
    parameter: ir.Parameter
    unit: int
    """The bytes of what a pointer points to, which its index counts."""


class Pools(dict[str, Pool]):
    """Those that one kernel might use, by their roots."""

    def __init__(self, debug: DebugInformation) -> None:
        self._debug = debug
        self._arrays: dict[str, tuple[int, list[int]]] = {}
        """By an array's root, the size of an element, and the offsets of the pointers in one."""

    def add(self, root: str, name: str, declared: CType) -> None:
        """Make those of an array, if its elements hold pointers."""
        element = replace(declared, shape=())
        if self._debug.is_program:  # Its pointers are real addresses.
            return
        if element.element is None or not 0 < element.pointer_count <= MAX_POINTERS:
            return
        pointers = list(element.pointers(f"{name}[]"))
        self._arrays[root] = element.element.size, [offset for _, offset, _ in pointers]
        for path, offset, node in pointers:
            target = pointee(self._debug, node)
            unit = (target.element or ir.U8).size * math.prod(target.shape)
            self[member_root(root, offset)] = Pool(pointer_parameter(path, target), unit)

    def loaded_from(self, root: str, address: Provenance) -> Provenance | None:
        """For a pointer in an array, if the address can only be of one member."""
        size, offsets = self._arrays.get(root, (0, []))
        period = math.gcd(size, address.period)
        match [offset for offset in offsets if (offset - address.phase) % period == 0]:
            case [offset]:
                pool = member_root(root, offset)
                return Provenance(frozenset({pool}), self[pool].unit, span=ANYWHERE)
        return None
