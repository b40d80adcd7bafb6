"""The `[tool.gpubuild]` table of a checkout, which its artifacts must have been built with."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path

from .._format.manifest import KernelEntry


def checks_are_forced() -> bool:
    """Whether `GPUBUILD_CHECKED` asks for every kernel to have checks, and to wait for them."""
    return os.environ.get("GPUBUILD_CHECKED") == "1"


def missing_checks(entry: KernelEntry) -> str:
    """Says so if a kernel lacks the checks that `GPUBUILD_CHECKED` asks for."""
    if checks_are_forced() and not any(overload.checked for overload in entry.overloads):
        return f"{entry.name} was built without the checks that GPUBUILD_CHECKED=1 asks for"
    return ""


def digest_of(table: object) -> str:
    """What a manifest keeps of the table. Comments and the order of keys do not count."""
    return hashlib.sha256(json.dumps(table, sort_keys=True, default=str).encode()).hexdigest()


def have_changed(project: Path, digest: str) -> bool:
    """Whether a project has other settings now. One that was copied without them has not."""
    try:
        return digest_of(_table(project)) != digest
    except (OSError, ValueError):
        return False


def project_around(file: str | Path) -> Path | None:
    """The nearest folder above a file whose pyproject.toml has the table."""
    for folder in Path(os.path.abspath(file)).parents:
        try:
            return None if _table(folder) is None else folder
        except (OSError, ValueError):
            continue
    return None


def _table(project: Path) -> object:
    import tomllib

    tools = tomllib.loads((project / "pyproject.toml").read_text("utf-8-sig")).get("tool")
    return tools.get("gpubuild") if isinstance(tools, dict) else None
