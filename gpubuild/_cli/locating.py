"""Finding the project that a command is about."""

from __future__ import annotations

import os
from pathlib import Path

from gpubuild._host.errors import ConfigError


def project_root(directory: Path | None) -> Path:
    """The nearest folder with a pyproject.toml, from `directory` or the current one upwards."""
    start = Path(os.path.abspath(directory or "."))
    if start.name == "pyproject.toml" and start.is_file():
        return start.parent
    if not start.is_dir():
        problem = (
            "is a file; `gpubuild compile` builds those" if start.exists() else "does not exist"
        )
        raise ConfigError(f"{directory} {problem}")
    for folder in (start, *start.parents):
        if (folder / "pyproject.toml").is_file():
            return folder
    raise ConfigError(
        f"there is no pyproject.toml in {start} or above it. `gpubuild init` starts a project."
    )
