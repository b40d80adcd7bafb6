"""Real addresses, which a whole program's kernels have and a launch from Python does not.

In a program the host sees device addresses, and puts them into structs and arrays. So a pointer
lies in memory as the host's number for it, and one of unknown origin is an offset into the heap:
one more parameter, which covers all of the device's memory.
"""

from __future__ import annotations

from gpubuild import ir

HEAP = "<heap>"
ADDRESS_OF = "&"
"""Starts the name of the parameter that gives the host's address of a pointer parameter."""


class Addresses:
    """The parameters that one kernel needs for them. Each is made when it is first used."""

    def __init__(self) -> None:
        self.parameters: dict[str, ir.Parameter] = {}

    def heap(self) -> ir.Value:
        return self.parameters.setdefault(HEAP, ir.pointer_parameter(HEAP, ir.U8)).slots[0]

    def of(self, array: ir.Temp) -> ir.Value:
        """The host's address of a pointer parameter."""
        name = ADDRESS_OF + array.name
        return self.parameters.setdefault(name, ir.value_parameter(name, ir.I64)).slots[0]
