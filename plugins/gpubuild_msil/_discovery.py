"""Finding the methods of an assembly that are to be kernels."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ._metadata.assembly import Assembly
from ._metadata.definitions import MethodDefinition
from ._metadata.tables import Table

OURS, CUSHARP = "GpuBuild.KernelAttribute", "CuSharp.Kernel.KernelAttribute"
"""The attributes that mark a kernel."""


@dataclass(frozen=True)
class Request:
    """A method that is to be a kernel."""

    name: str
    method: MethodDefinition
    globs: frozenset[str]
    """Those of the `kernels` option that match it."""

    @property
    def wants_checks(self) -> bool:
        """False for `[Kernel(Checked = false)]`."""
        attribute = self.method.attribute(OURS)
        return attribute is None or bool(attribute.named.get("Checked", True))


def find(assembly: Assembly, globs: Sequence[str]) -> Iterator[Request]:
    """The methods that have a kernel attribute, and the static ones that a glob names."""
    marked = {*assembly.attributed(OURS), *assembly.attributed(CUSHARP)}
    methods = [assembly.method_definition(t) for t in marked if t >> 24 == Table.METHOD_DEF]
    if globs:
        methods = [method for type_ in assembly.types() for method in type_.methods]
    for method in sorted(methods, key=lambda method: method.token):
        # Without what the compiler adds to a generic type, a `file` type and a local function.
        owner = re.sub(r"`\d+|<\w*>F[0-9A-F]+__", "", method.owner.name).replace("+", ".")
        own = re.sub(r"<.+>g__(.+)\|.*", r"\1", method.name)
        name = f"{owner}.{own if method.token in marked else method.name}"
        made = re.search(r"[<$@]|^(GpuBuild|CuSharp\.Kernel)\.", name) or method.is_special
        matching = frozenset(
            glob
            for glob in (globs if method.is_static and method.has_body and not made else ())
            if fnmatch.fnmatchcase(name, glob) or fnmatch.fnmatchcase(name, f"*.{glob}")
        )
        if matching or method.token in marked:
            yield Request(name, method, matching)
