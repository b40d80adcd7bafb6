"""Finds in a module's PTX what each kernel uses: shared memory, variables and functions."""

from __future__ import annotations

import re
from typing import NamedTuple

_FUNCTION = re.compile(
    r"^[\w. ]*\.(entry|func)\s+(?:\.attribute\([^)]*\)+\s*)?(?:\([^)]*\)\s*)?"
    r"([\w$]+)[^;{]*^\{$(.*?)^\}$",
    re.MULTILINE | re.DOTALL,
)
_VARIABLE = re.compile(
    r"^[\w. \t]*?(\.extern )?\.(global|const|shared) [^=\n]*\.[a-z](\d+) "
    r"([\w$]+)(?:\[(\d*)\])?(.*);",
    re.MULTILINE,
)
_NAME = re.compile(r"[\w$]+")


class Variable(NamedTuple):
    space: str
    size: int
    is_extern: bool


class Module:
    """The functions and variables of one PTX text."""

    def __init__(self, ptx: str) -> None:
        text = ptx.partition(".section\t.debug")[0]
        functions = _FUNCTION.findall(text)
        self.kernels = [name for kind, name, _ in functions if kind == "entry"]
        self._bodies = {name: body for _, name, body in functions}
        self._variables = {}
        for extern, space, bits, name, count, initial in _VARIABLE.findall(text):
            self._variables[name] = Variable(space, int(bits) // 8 * int(count or 1), bool(extern))
            self._bodies[name] = initial

    def reached(self, kernel: str) -> set[str]:
        """The functions and variables that a kernel names, directly or not."""
        found, pending = {kernel}, [kernel]
        while pending:
            new = (self._bodies.keys() & _NAME.findall(self._bodies[pending.pop()])) - found
            found |= new
            pending += new
        return found

    def variables(self, kernel: str) -> dict[str, Variable]:
        return {
            name: self._variables[name]
            for name in sorted(self.reached(kernel) & self._variables.keys())
        }

    def has_grid_barrier(self, kernel: str) -> bool:
        """A cooperative launch leaves the barrier's address in two special registers."""
        text = "".join(self._bodies[name] for name in self.reached(kernel))
        return (
            "%envreg1" in text and "%envreg2" in text and bool(re.search(r"\b(?:atom|red)\.", text))
        )
