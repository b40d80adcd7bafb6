"""The runtime's one way to the compilers, for kernels whose artifacts are missing or stale."""

from __future__ import annotations

import importlib
import importlib.util
import os
import shlex
from pathlib import Path
from typing import Any

from .._errors import ArtifactError

WHEEL_WITHOUT_ARTIFACTS = (
    'its wheel was built without gpubuild. Its pyproject.toml needs "gpubuild[build]" in '
    "[build-system] requires, and a [tool.gpubuild] table (with hatchling, "
    "[tool.hatch.build.hooks.gpubuild] too)"
)


def _obstacle() -> str | None:
    if os.environ.get("GPUBUILD_JIT") == "0":
        return "GPUBUILD_JIT=0 forbids compiling:"
    if not all(map(importlib.util.find_spec, ("pluggy", "llvmlite", "filelock"))):
        return "the compilers are not installed: install gpubuild[build], then"
    return None


def may_compile() -> bool:
    """Whether the compilers are installed and allowed."""
    return _obstacle() is None


def compilers(problem: str, project: Path | None) -> Any:
    """The module that compiles, or an `ArtifactError` that states the problem and what to run."""
    if obstacle := _obstacle():
        build = "build it with `gpubuild build`"
        if project:
            folder = f'"{project}"' if os.name == "nt" else shlex.quote(str(project))
            build = f"run `gpubuild build {folder}`"
        raise ArtifactError(f"{problem}, and {obstacle} {build}")
    return importlib.import_module("gpubuild._host.build.jit")


def is_installed(file: str) -> bool:
    """Whether a module's file came from a wheel, and not from a checkout, script or notebook."""
    if file.startswith("<"):
        return False
    path = Path(os.path.abspath(file))
    if not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return True
    if not path.exists():
        return any(parent.is_file() for parent in path.parents)
    top = path
    while (top.parent / "__init__.py").exists():
        top = top.parent
    # As `pip install --target` leaves it.
    listed = f"\n{path.relative_to(top.parent).as_posix()},"
    records = top.parent.glob("*.dist-info/RECORD")
    return any(listed in "\n" + record.read_text("utf-8", "replace") for record in records)
