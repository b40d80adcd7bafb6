"""What the host sees of the frontend. The work is imported only when there is some to do."""

from __future__ import annotations

import importlib
from collections.abc import Sequence
from pathlib import Path

from gpubuild.plugin import Context, Frontend, Option, Tool, Translation, Unit

from ._clang.locating import MISSING, find_clang


class CudaFrontend(Frontend):
    """Translates the `__global__` functions of `.cu` files."""

    name = "cuda"
    interface_version = 1
    options = (
        Option("include-dirs", (), "folders to search for headers, from the project's root"),
        Option("defines", (), 'macros, each as "NAME" or "NAME=value"'),
        Option("instantiate", (), 'template kernels to build, such as "ns::scan<float>"'),
        Option("exclude", (), "globs for the names of kernels to leave out"),
        Option("exact", False, "keep multiplies and adds from fusing"),
    )

    def version(self, context: Context) -> str:
        clang = find_clang()
        return clang.identity if clang else ""

    def tools(self, context: Context) -> Sequence[Tool]:
        clang = find_clang()
        return [Tool("clang", bool(clang), clang.command[0] if clang else MISSING)]

    def claims(self, path: Path, context: Context) -> bool:
        return path.suffix == ".cu"

    def units(self, paths: Sequence[Path], context: Context) -> Sequence[Unit]:
        """Any file may include another, or call its device functions."""
        return [Unit(tuple(paths))]

    def prepare(self, context: Context) -> None:
        importlib.import_module("._translation", __package__)

    def translate(self, unit: Unit, context: Context) -> Translation:
        from ._translation import translate

        return translate(unit.files, context)
