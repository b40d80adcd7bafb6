"""Lets an editable install import the modules that are generated into its output folders.

Some backends' editable installs, such as meson-python's, import only the files that they listed.
This file is copied into the editable wheel, so it imports nothing of gpubuild.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False  # This runs whenever Python starts, and `typing` is slow to import.
if TYPE_CHECKING:
    from pathlib import Path


class OutputFinder:
    """Finds output folders, such as `blur._gpubuild`, by their dotted names."""

    def __init__(self, folders: Mapping[str, str]) -> None:
        self.folders = folders

    def install(self) -> None:
        sys.meta_path.append(self)

    def find_spec(self, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if (folder := self.folders.get(name)) is None or not os.path.isdir(folder):
            return None
        if (spec := PathFinder.find_spec(name, [os.path.dirname(folder)])) and not spec.loader:
            spec.submodule_search_locations = [folder]  # A namespace's own follows its parent's.
        return spec


def write_finder(folder: Path, distribution: str, outputs: Mapping[str, Path]) -> list[Path]:
    """Write this module, and the `.pth` file that starts it, into a wheel's folder."""
    module = f"_{distribution.replace('.', '_')}_gpubuild_outputs"
    copy, start = folder / f"{module}.py", folder / f"{module}.pth"
    with open(__file__, "rb") as own:
        copy.write_bytes(own.read())
    folders = {name: str(path) for name, path in outputs.items()}
    start.write_text(f"import {module}; {module}.OutputFinder({folders!a}).install()\n")
    return [copy, start]
