"""What the host sees of the frontend. The work is imported only when there is some to do."""

from __future__ import annotations

import importlib
import json
from collections.abc import Sequence
from pathlib import Path

from gpubuild import ir
from gpubuild.plugin import Context, Frontend, Option, Tool, Translation, Unit

from ._clang.locating import MISSING, find_clang

TRANSLATED = ".cu-ir"
"""A file of kernels that `gpubuild cc` has translated, and hands to `gpubuild compile`."""


class CudaFrontend(Frontend):
    """Translates the `__global__` functions of `.cu` files."""

    name = "cuda"
    interface_version = 1
    options = (
        Option("include-dirs", (), "folders to search for headers, from the project's root"),
        Option("defines", (), 'macros, each as "NAME" or "NAME=value"'),
        Option("instantiate", (), 'template kernels to build, such as "ns::scan<float>"'),
        Option("kernels", (), "globs for the names of the only kernels to build"),
        Option("exclude", (), "globs for the names of kernels to leave out"),
        Option("exact", False, "keep multiplies and adds from fusing"),
        Option("recursion-depth", 64, "how many calls of one function a thread may be in at once"),
    )

    def version(self, context: Context) -> str:
        clang = find_clang()
        return clang.identity if clang else ""

    def tools(self, context: Context) -> Sequence[Tool]:
        clang = find_clang()
        return [Tool("clang", bool(clang), clang.command[0] if clang else MISSING)]

    def claims(self, path: Path, context: Context) -> bool:
        return path.suffix in (".cu", TRANSLATED)

    def units(self, paths: Sequence[Path], context: Context) -> Sequence[Unit]:
        """Any file may include another, or call its device functions."""
        return [Unit(tuple(paths))]

    def prepare(self, context: Context) -> None:
        importlib.import_module("._translation", __package__)

    def translate(self, unit: Unit, context: Context) -> Translation:
        if unit.files[0].suffix == TRANSLATED:
            found = (data for path in unit.files for data in json.loads(path.read_bytes()))
            return Translation(tuple(map(ir.kernel_from_json, found)))
        from ._translation import translate

        return translate(unit.files, context)
