"""The frontend for `@triton.jit` kernels under `gpubuild.triton.ship`. See docs/triton.md.

Translating gives each overload a recipe: Triton's IR for each architecture and specialisation. The
host then has the recipes compiled on all cores, and caches them, so an edit costs only the kernels
whose IR it changes.
"""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

from gpubuild.plugin import Artifact, Context, Frontend, Tool, Translation, Unit, hookimpl

_SHIPS = re.compile(rb"^[^#\n]*\bship\s*\(", re.MULTILINE)
_SERIES = "3.6."
"""The compiler's stages, which are no public interface of Triton's, are those of these releases."""


@functools.cache
def _release() -> str:
    try:
        return metadata.version("triton")
    except metadata.PackageNotFoundError:
        return ""


def _lack() -> str:
    """Why Triton cannot be used, or nothing."""
    if _release().startswith(_SERIES):
        return ""
    found = f"Triton {_release()} is installed" if _release() else "it is not installed"
    return f"Triton kernels need Triton {_SERIES}x, and {found}: install gpubuild[triton]"


class TritonFrontend(Frontend):
    """Compiles shipped Triton kernels for NVIDIA GPUs, with no GPU."""

    name = "triton"
    interface_version = 1
    reads_options_of = ("nvvm",)
    shares_files = True

    def version(self, context: Context) -> str:
        knobs = sorted(item for item in os.environ.items() if item[0].startswith("TRITON_"))
        return f"{_release()} {knobs}"

    def tools(self, context: Context) -> Sequence[Tool]:
        return [Tool("Triton", not _lack(), _lack() or _release())]

    def claims(self, path: Path, context: Context) -> bool:
        if path.suffix != ".py":
            return False
        text = path.read_bytes()
        return b"triton" in text and bool(_SHIPS.search(text))

    def translate(self, unit: Unit, context: Context) -> Translation:
        from ._translation import translate

        return translate(unit.files, context, _lack())

    def compile(self, recipe: Any, context: Context) -> Sequence[Artifact]:
        from ._compiler import artifacts

        return artifacts(recipe)


@hookimpl
def gpubuild_frontends() -> Sequence[Frontend]:
    return [TritonFrontend()]
