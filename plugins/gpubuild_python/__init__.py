"""The Python frontend: kernels from the bytecode of CPython 3.11 to 3.14.

`_discovery` finds the modules that make kernels. `_bytecode` turns each function into blocks that
are the same on every Python, and `_interpreter` runs through them with `_values` in place of data,
writing IR. `_library` has the functions and operators that it knows, and `_arrays` those of whole
arrays.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from gpubuild.plugin import Context, Frontend, Translation, Unit, hookimpl


class PythonFrontend(Frontend):
    """Translates the functions that `gb.kernel` decorates."""

    name = "python"
    interface_version = 1

    def claims(self, path: Path, context: Context) -> bool:
        if path.suffix != ".py":
            return False
        from ._discovery import makes_kernels

        return makes_kernels(path, context.import_roots)

    def prepare(self, context: Context) -> None:
        from . import _translation  # noqa: F401

    def translate(self, unit: Unit, context: Context) -> Translation:
        from ._translation import translate_files

        return translate_files(unit.files, context)

    def translate_object(self, kernel: object, context: Context) -> Translation | None:
        from gpubuild import PythonKernel

        from ._translation import translate_kernels

        if not isinstance(kernel, PythonKernel):
            return None
        return translate_kernels({kernel.name: kernel}, context)


@hookimpl
def gpubuild_frontends() -> Sequence[Frontend]:
    return [PythonFrontend()]
