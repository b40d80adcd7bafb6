"""The entry point that setuptools calls for every project, whether or not it has kernels.

So it imports only the standard library until it has seen `[tool.gpubuild]`.
"""

from __future__ import annotations

import os
from typing import Any


def configure(distribution: Any) -> None:
    """Add the building of kernels to a project that asks for it."""
    if not _has_table(os.path.join(distribution.src_root or "", "pyproject.toml")):
        return
    try:
        from . import setuptools_commands
    except ModuleNotFoundError as error:
        if error.name != "setuptools.command.bdist_wheel":
            raise
        raise SystemExit("error: gpubuild needs setuptools 70.1 or newer") from None
    setuptools_commands.attach(distribution)


def _has_table(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            data = file.read()
        if b"gpubuild" not in data:
            return False
        import tomllib

        tools = tomllib.loads(data.decode("utf-8-sig")).get("tool")
    except (OSError, ValueError):  # setuptools will report it.
        return False
    return isinstance(tools, dict) and "gpubuild" in tools
