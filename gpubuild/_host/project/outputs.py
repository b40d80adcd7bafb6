"""Telling output folders from sources. Those in a project may be stale or drafts: none ships."""

from __future__ import annotations

import os
from pathlib import Path

# As in the runtime's `_manifest`, which cannot be imported without NumPy.
_FOLDER, _MANIFEST = "_gpubuild", "manifest.json"


def is_output(folder: Path) -> bool:
    """Whether a folder is a package's `_gpubuild`, or a single module's `<module>_gpubuild`."""
    if not folder.name.endswith(_FOLDER):
        return False
    if not (module := folder.name.removesuffix(_FOLDER)):
        return True
    is_package = (folder / "__init__.py").exists()
    signs = folder / _MANIFEST, folder.with_name(f"{module}.py")
    return not is_package and any(sign.exists() for sign in signs)


def is_in_output(root: Path, path: str) -> bool:
    """Whether a file, given from the project's root, is in an output folder."""
    return _FOLDER in path and any(is_output(root / folder) for folder in Path(path).parents)


def outputs_under(tree: Path) -> list[Path]:
    """The output folders anywhere in a tree."""
    inner = (Path(folder, name) for folder, names, _ in os.walk(tree) for name in names)
    return [folder for folder in inner if is_output(folder)]
