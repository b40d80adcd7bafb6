"""Telling from pyproject.toml whether a project's wheel would hold its kernels."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from gpubuild._host.project.layout import WRAPPER, setting

HATCH_HOOKS = "tool.hatch.build.hooks.gpubuild", "tool.hatch.build.targets.wheel.hooks.gpubuild"


def obstacle(root: Path, document: Mapping[str, Any]) -> str | None:
    """Why the wheel would hold no kernels and what to do, or None if it would hold them."""
    if cause := _cause(root, document):
        return f"this project's wheel would hold no kernels, because {cause}. Run `gpubuild init`."
    return None


def backend_of(document: Mapping[str, Any]) -> str:
    """The build backend that pyproject.toml names, or the one that installers assume."""
    return setting(document, "build-system.build-backend", str) or "setuptools.build_meta"


def has_hatch_hook(document: Mapping[str, Any]) -> bool:
    return any(setting(document, table, Mapping) is not None for table in HATCH_HOOKS)


def names_gpubuild(requirements: Iterable[object]) -> bool:
    return any(re.match(r"(?i)\s*gpubuild(?![\w.-])", str(each)) for each in requirements)


def _setup_files(root: Path) -> list[bytes]:
    return [path.read_bytes() for name in ("setup.py", "setup.cfg") for path in root.glob(name)]


def _cause(root: Path, document: Mapping[str, Any]) -> str | None:
    backend = backend_of(document)
    if backend == WRAPPER:
        if not setting(document, "tool.gpubuild.wraps", str):
            return "[tool.gpubuild] does not say which backend it `wraps`"
    elif setting(document, "build-system.backend-path", list):
        return None  # The project's own backend, which may do anything.
    elif backend.startswith("hatchling."):
        if not has_hatch_hook(document):
            return f"it has no table [{HATCH_HOOKS[0]}]"
        if any(
            names_gpubuild(setting(document, f"{t}.dependencies", list) or ()) for t in HATCH_HOOKS
        ):
            return None
    elif not backend.startswith("setuptools."):
        return f"{backend} does not build them unless {WRAPPER} wraps it"
    elif any(b"setup_requires" in text and b"gpubuild" in text for text in _setup_files(root)):
        return None
    if not names_gpubuild(setting(document, "build-system.requires", list) or ()):
        return "gpubuild is not in [build-system] requires"
    return None
